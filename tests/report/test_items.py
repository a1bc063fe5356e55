import re
from dataclasses import replace

import pytest

from medtasks.exchange.public_parts import rows_of
from medtasks.report import browser
from medtasks.scoring.choice import Choice
from tests.support.report import forecasts, shareable
from tests.support.results import made_task, quiz, run_of
from tests.support.running import answered, prepare


@pytest.fixture(scope="module")
def root(sample):
    return sample("gemex", "mimic_cxr")


@pytest.fixture(scope="module")
def gemex(root):
    prepared = prepare("gemex_closed", root, limit=2)
    items = [replace(item, gold=replace(item.gold, report="For the judge alone.")) for item in prepared.items]
    return answered(replace(prepared, items=items), lambda item: "No. A private reply [[0, 0, 112, 56]]")


def test_restricted_images_and_text_appear_only_when_asked_for(report, gemex, root):
    private = replace(gemex, items=[replace(item, shareable=False) for item in gemex.items])
    secrets = ["data:image", "A private reply"]
    secrets += [text for item in gemex.items for text in (item.patient, item.gold.reason, item.prompt)]
    plain, asked = (report(run_of(private), restricted=each, data_dir=root) for each in (False, True))
    assert [secret for secret in secrets if secret in plain.everything] == []
    assert "2 items are left out" in plain.words("items")
    assert all(secret in asked.everything for secret in secrets)
    assert ("Do not pass this page on" in asked.page, "Do not pass this page on" in plain.page) == (True, False)
    assert "For the judge alone" not in asked.everything


def test_without_items_no_file_holds_any_part_of_one(report, gemex, root, caplog):
    secrets = ["data:image", "A private reply"]
    secrets += [text for item in gemex.items for text in (item.id, item.patient, item.gold.reason, item.prompt)]
    assert all(secret in report(run_of(gemex), data_dir=root).everything for secret in secrets[:3])
    written = report(run_of(gemex), restricted=True, items=False, data_dir=root)
    assert [secret for secret in secrets if secret in written.everything] == []
    assert not written.path.with_suffix(".items.csv").exists()
    assert "--include-restricted adds nothing" in caplog.text


def test_gold_and_predicted_boxes_are_drawn(report, gemex, root):
    page = report(run_of(gemex), data_dir=root).page
    assert page.count('<rect class="edge" x="0%" y="0%" width="50%" height="25%"/>') == 2
    golds = re.findall(r'alt="Image 1 of the item".*?<g class="gold">(.*?)</g>', page, re.DOTALL)
    assert sorted(each.count('"edge"') for each in golds) == sorted(len(item.gold.boxes) for item in gemex.items)


def test_an_item_appears_once_with_every_reply_and_a_reworded_one_with_its_own_prompt(report):
    plain, reworded = shareable(quiz([True])), shareable(quiz([False]), prompt="Which one?")
    written = report(run_of(plain, model="a"), run_of(plain, model="b"), run_of(reworded, model="c"))
    assert written.page.count('class="panel item"') == 1
    assert re.search(
        r"Which\? Gold A. w a right .* b right .* c wrong .* own prompt and gold Which one", written.words("items")
    )


def test_other_data_under_the_same_id_is_another_item(report):
    runs = (run_of(shareable(quiz([True], data=data)), model=data) for data in "ab")
    assert report(*runs).page.count('class="panel item"') == 2


def test_verdicts_and_replies_reach_the_table_of_items_as_text(report):
    task = made_task([Choice.lettered(["cat", "dog"], 0)] * 3, ["A", "B", "=HYPERLINK(1)"])
    rows = report(run_of(shareable(task))).table("items")
    assert [(row["verdict"], row["answer"], row["reply"]) for row in rows] == [
        ("right", "A. cat", "A"),
        ("wrong", "B. dog", "B"),
        ("unread", "", "'=HYPERLINK(1)"),
    ]


def test_a_diagnosis_is_right_on_the_right_side_of_a_half():
    rows = rows_of(forecasts([0.2, 0.7, 0.6, 0.4, 2]), restricted=False)
    assert [row.verdict for row in rows] == ["right", "right", "wrong", "wrong", "unread"]


def test_capped_items_are_the_same_for_all_runs_and_rare_verdicts_appear(report, monkeypatch):
    monkeypatch.setattr(browser, "MOST_ITEMS", 12)
    first = run_of(shareable(quiz([True] * 97 + [False] * 3)), quiz([True] * 5, name="private"), model="first")
    written = report(first, run_of(shareable(quiz([True] * 100)), model="second"))
    replies = re.findall(r'data-number="(\d)" data-verdict="(\w+)"', written.page)
    assert [number for number, _ in replies] == ["0", "1"] * 12
    assert replies.count(("0", "wrong")) == written.page.count('data-agreement="disagree"') == 3
    assert "12 of 105 items" in written.words("items")
    assert len(written.table("items")) == 205


def test_long_replies_cannot_swell_the_page(report, monkeypatch):
    monkeypatch.setattr(browser, "MOST_BYTES", 200_000)
    written = report(run_of(shareable(replace(quiz([True] * 40), replies=["&" * 5000] * 40))))
    assert len(written.page.encode()) < 260_000
    assert "(1,000 more characters)" in written.words("items")
