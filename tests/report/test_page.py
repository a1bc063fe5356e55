"""The page in a real browser."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from medtasks.report import write_report
from tests.support.report import by_sex, erring, forecasts, shareable
from tests.support.results import quiz, run_of
from tests.support.running import answered, prepare

pytestmark = pytest.mark.slow

MARKUP = [
    "<script>document.title = 'ran'</script>",
    "</script></dd></article><img src=missing.png onerror=\"document.title = 'ran'\">",
    "<!-- {{ 7 * 7 }} &amp; </style>",
]


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def written(sample, tmp_path_factory):
    """A page with two models, which has every kind of section."""
    root = sample("gemex", "mimic_cxr")
    boxed = answered(prepare("gemex_closed", root, limit=2), lambda item: item.target)
    common = boxed, shareable(replace(quiz([True] * 3, name="odd"), replies=MARKUP))
    first = shareable(by_sex(quiz([True] * 25 + [False] * 5))), shareable(erring(0.2, name="films"))
    second = shareable(by_sex(quiz([True] * 28 + [False] * 2))), shareable(forecasts([0.2] * 40, name="films"))
    runs = [run_of(*first, *common, model='<b>"first"'), run_of(*second, *common, model="second")]
    runs.append(run_of(shareable(quiz([False] * 30, control="blind", stamps=("control",))), model="second"))
    folder = tmp_path_factory.mktemp("page")
    return write_report(runs, folder / "report.html", data_dir=root, figures=folder)[0]


@pytest.fixture
def events():
    return []


@pytest.fixture
def page(chromium, written, events):
    page = chromium.new_page()
    for event in ("request", "console", "pageerror"):
        page.on(event, lambda what: events.append(getattr(what, "url", what)))
    page.goto(written.as_uri())
    yield page
    page.close()
    assert [event for event in events if isinstance(event, Exception)] == []


def matching(page, **filters):
    for name, value in filters.items():
        (page.fill if name == "text" else page.select_option)(f"#filters [name={name}]", value)
    return int(page.inner_text("#matches").split()[0])


def style(page, selector, name):
    return page.locator(selector).first.evaluate("(each, name) => getComputedStyle(each)[name]", name)


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")


def test_the_filters_find_verdicts_disagreements_missed_labels_and_text(page):
    assert (matching(page), page.locator(".item:visible").count()) == (75, 20)
    page.click("#more")
    assert page.locator(".item:visible").count() == 60
    assert matching(page, task="quiz", agreement="disagree") == 3  # the control has no say
    assert matching(page, agreement="", run='<b>"first"', verdict="wrong") == 5
    assert matching(page, run="second") == 2
    assert matching(page, task="", verdict="", missed="Edema") == 20
    assert matching(page, run='<b>"first"') == 0
    assert matching(page, run="", missed="", text=" DOCUMENT.title") == 2


def test_filters_survive_a_reload_and_can_be_linked(page, chromium):
    assert matching(page, task="quiz", run='<b>"first"', verdict="wrong", text="which?") == 5
    page.reload()
    assert (matching(page), page.input_value("[name=run]")) == (5, '<b>"first"')
    with chromium.new_page() as other:
        other.goto(page.url)
        assert matching(other) == 5
        other.goto(page.url.partition("?")[0] + "?task=absent&run=<img>#%")
        assert matching(other) == 75


def test_the_table_leads_to_a_tasks_figures_and_on_to_its_items(page, written):
    page.click("#overview a >> text=films")
    with page.expect_download() as download:
        page.locator("#task-films .save").first.click()
    assert download.value.path().read_bytes() == (written.parent / download.value.suggested_filename).read_bytes()
    page.click("#task-films .to-items")
    assert matching(page) == 40
    page.go_back()
    assert matching(page) == 75


def test_an_item_has_a_link_and_back_returns_from_it(page):
    assert matching(page, task="quiz", agreement="all_wrong") == 2
    page.locator(".item a").first.click()
    page.reload()
    assert matching(page) == 1
    page.go_back()
    assert matching(page) == 2


def test_the_overview_sorts_by_a_task(page):
    button, names = page.get_by_label("Sort by quiz"), page.locator("#overview tbody th")
    button.click()
    assert [each[:6] for each in names.all_inner_texts()] == ["second", '<b>"fi', "second"]
    button.click()
    assert "blind" in names.first.inner_text()


def test_a_picture_is_enlarged_and_closed_by_keyboard(page):
    matching(page, task="gemex_closed")
    button = page.locator(".enlarge").first
    button.focus()
    page.keyboard.press("Enter")
    fitted = page.locator("#viewer img").bounding_box()["width"]
    assert fitted > 1.5 * button.bounding_box()["width"]
    page.focus("#viewer [name=zoom]")
    page.keyboard.press("End")
    assert page.locator("#viewer img").bounding_box()["width"] == pytest.approx(4 * fitted, abs=1)
    page.select_option("#viewer [name=marks]", label="second")
    assert page.locator("#viewer .answer:visible").count() == 1
    page.keyboard.press("Escape")
    assert not page.is_visible("#viewer")
    assert button.evaluate("(each) => each === document.activeElement")


def test_boxes_that_coincide_differ_in_width_and_dashes(page):
    matching(page, task="gemex_closed")
    gold, answer = (f".picture .{kind} .edge" for kind in ("gold", "answer"))
    assert (style(page, gold, "strokeDasharray"), style(page, answer, "strokeDasharray")) == ("none", "8px, 6px")
    widths = [float(style(page, each, "strokeWidth")[:-2]) for each in (gold, ".picture .answer .casing")]
    assert widths[0] > widths[1] + 2


def test_markup_in_a_reply_stays_text(page):
    matching(page, task="odd")
    assert sorted(page.locator("[data-task=odd] .written").all_text_contents()) == sorted(MARKUP * 2)
    assert (page.title(), page.locator("script").count()) == ("3 runs compared · medtasks", 2)


def test_pictures_load_no_request_leaves_and_no_other_script_runs(page, events, written):
    matching(page, task="gemex_closed")
    page.locator(".item img").last.scroll_into_view_if_needed()
    assert page.locator(".item img").evaluate_all("(all) => Promise.all(all.map((it) => it.decode()))") == [None] * 2
    assert [event for event in events if not str(event).startswith("data:")] == [written.as_uri()]
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert page.evaluate("window.ran") is None


def test_a_phone_need_not_scroll_sideways(page):
    page.set_viewport_size({"width": 340, "height": 700})
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_the_page_is_dark_on_a_dark_screen_and_light_and_unfolded_on_paper(page, tmp_path):
    light = style(page, ".panel", "backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert style(page, ".panel", "backgroundColor") != light
    page.emulate_media(media="print")
    assert (style(page, ".panel", "backgroundColor"), page.is_visible("nav")) == (light, False)
    if shutil.which("pdftotext"):
        page.pdf(path=tmp_path / "page.pdf")
        printed = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"])
        assert all(text in printed for text in (b"Observed share", b"Specificity"))
        assert page.locator(".fold[open]").count() == 0


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
def test_axe_finds_no_serious_fault(page, scheme, width):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    matching(page, verdict="right")
    unfold(page)
    faults = axe.run(page).response["violations"]
    matching(page, task="gemex_closed")
    faults += axe.run(page, "#cards").response["violations"]
    page.locator(".enlarge:visible").first.click()
    faults += axe.run(page, "#viewer").response["violations"]
    serious = (each for each in faults if each["impact"] in ("serious", "critical"))
    assert [(each["id"], each["nodes"][0]["html"], each["nodes"][0]["failureSummary"]) for each in serious] == []
