import json

import pytest
from PIL import Image

from medtasks.core.errors import MedtasksError, OptionError
from medtasks.media import render
from medtasks.runs.run import Run
from medtasks.runs.storage import read_run
from medtasks.scoring.grounded import PRESETS
from medtasks.sources import gemex
from tests.support.models import Scripted, oracle
from tests.support.running import answered, command, evaluate, prepare
from tests.support.servers import SMOLLM, served, stub
from tests.support.vqa import REPORT, gemex_row, write_gemex

# The box [70, 28, 98, 112] of 224, as each model would write it.
THOUSANDTHS = "312.5, 125, 437.5, 500"
WRITTEN = {
    "prompted": "<location> [[70, 28, 98, 112]]",
    "qwen2-vl": "<|box_start|>(312.5,125),(437.5,500)<|box_end|>",
    "qwen2.5-vl": '{"bbox_2d": [280, 112, 392, 448]}',
    "qwen3-vl": f'{{"bbox_2d": [{THOUSANDTHS}]}}',
    "internvl": f"<box>[[{THOUSANDTHS}]]</box>",
    "florence-2": "<loc_312><loc_125><loc_437><loc_500>",
    "medgemma-1.5": '[{"box_2d": [125, 312.5, 500, 437.5]}]',
    "gemini": '{"box_2d": [125, 312.5, 500, 437.5]}',
    "paligemma": "<loc0128><loc0320><loc0512><loc0448>",
    "llava-1.5": "[0.3125, 0.125, 0.4375, 0.5]",
    "maira-2": "<obj> Opacity.<box><x31><y12><x43><y49></box></obj>",
}


@pytest.fixture
def root(tmp_path):
    """Two open questions, then three, four and five of the other formats."""
    for size, form in enumerate(gemex.FILES, start=2):
        write_gemex(tmp_path, form, [gemex_row(form, n) for n in range(size)])
    return tmp_path


def with_a_bright_box(root, box):
    """One question on a 112×224 radiograph, and the bright box's place in the picture shown, in 224ths."""
    image = Image.new("L", (112, 224))
    image.paste(255, box)
    write_gemex(root, "open", [gemex_row("open")], image)
    shown = render(*prepare("gemex_open", root).items[0].images).convert("L").point(lambda grey: grey > 127)
    return [round(224 * edge / shown.width) for edge in shown.getbbox()]


def v_score(root, reply, **options):
    return answered(prepare("gemex_open", root, **options), reply).scored.values["v_score"]


@pytest.mark.parametrize("preset", PRESETS)
def test_each_convention_finds_the_box_on_a_non_square_image(tmp_path, preset):
    assert with_a_bright_box(tmp_path, (14, 28, 42, 112)) == [70, 28, 98, 112]
    assert v_score(tmp_path, lambda _: WRITTEN[preset], box_convention=preset) > 94  # MAIRA-2 has hundredths
    assert v_score(tmp_path, lambda item: item.target, box_convention=preset) == pytest.approx(100)
    assert v_score(tmp_path, lambda _: WRITTEN[preset], box_convention="yx-224") < 25


def test_stretched_gold_boxes_are_moved_onto_the_picture_shown(tmp_path):
    seen = with_a_bright_box(tmp_path, (35, 28, 49, 112))  # stretched to 224 wide, this is the gold box
    assert v_score(tmp_path, lambda _: str(seen), box_frame="stretch") == pytest.approx(100)
    assert v_score(tmp_path, lambda _: str(seen)) == pytest.approx(100 * 7 / 35)


def test_the_prompt_gives_the_format_the_choices_and_the_range(root):
    plain, rotated = (prepare("gemex_multi", root, control=control).items[0] for control in ("none", "rotate"))
    assert "multi-choice" in plain.prompt
    assert "from 0 to 224" in plain.prompt
    assert "? <choices>: [A: Effusion, B: Mass, C: Edema, D: Free air]\n" in plain.prompt
    assert "? <choices>: [A: Free air, B: Effusion, C: Mass, D: Edema]\n" in rotated.prompt
    assert plain.target == "<answer> ['A', 'C'] <reason> The angle is blunt. <location> [[70, 28, 98, 112]]"
    assert rotated.target.startswith("<answer> ['B', 'D'] <reason>")


def test_the_public_sample_is_stamped(root, monkeypatch):
    assert prepare("gemex_open", root).setup.stamps == ()
    monkeypatch.setattr(gemex, "is_public_sample", lambda rows: True)
    setup = prepare("gemex_open", root).setup
    assert (setup.stamps, setup.facts) == (("partial",), {"public_sample": True})


def test_an_opt_in_does_not_follow_a_saved_run_to_another_judge(root, monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("A connection began."))
    trusted = {"judge_url": "https://a.invalid/v1", "judge_trusted_url": "https://a.invalid/v1", "judge_model": "m"}
    run = Run.from_harness(
        root, {"gemex_open": answered(prepare("gemex_open", root, **trusted), lambda item: item.target)}, {}
    )
    with pytest.raises(OptionError, match="PhysioNet's terms"):
        run.rescored({"judge_url": "https://b.invalid/v1"})


def test_the_report_is_in_no_export(root, capsys):
    assert (
        command(capsys, "export", "--tasks", "gemex", "--out", root / "out", "--metadata", f"data_dir={root}").code == 0
    )
    text = (root / "out/items.jsonl").read_text()
    assert (text.count("\n"), REPORT in text) == (14, False)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def score(capsys, run, *arguments):
    done = command(capsys, "score", run, "--json", *arguments)
    assert done.code == 0, done.err
    return json.loads(done.out)["results"]


@pytest.mark.slow
def test_a_run_is_judged_later_and_then_rescored_with_no_judge(root, capsys, monkeypatch):
    monkeypatch.setenv("MEDTASKS_JUDGE_KEY", "sk-s3cret")
    model = Scripted(lambda doc: "" if doc["gold"]["form"] == "closed" else doc["target"])
    table = evaluate(model, ["gemex"], root, out=root / "run")["results"]
    assert (table["gemex"]["a_score,none"], table["gemex"]["v_score,none"]) == pytest.approx((200 / 3, 75))
    assert REPORT not in repr(model.seen)
    assert "To add ar_score" in command(capsys, "score", root / "run").out
    before = contents(root / "run")
    with stub(lambda prompt: "10 8") as judge:
        options = f"judge_url={judge.url}", "judge_model=stub"
        judged = score(capsys, root / "run", "--out", root / "judged", "--metadata", *options)
    assert judged["gemex"]["ar_score"] == 60
    assert [judged[f"gemex_{form}"]["unscored"] for form in gemex.FILES] == [0] * 4
    assert REPORT in judge.requests[-1].text
    moved = score(capsys, root / "judged", "--metadata", "box_convention=paligemma")
    assert (moved["gemex"]["ar_score"], moved["gemex"]["v_score"]) == (60, 0)
    assert contents(root / "run") == before
    assert not any(b"s3cret" in content for content in contents(root).values())


@pytest.mark.slow
def test_the_judge_is_checked_before_inference_and_scores_in_the_harness(root):
    model = oracle()
    with stub(lambda prompt: (404, {}, "{}")) as judge, pytest.raises(MedtasksError, match="does not answer"):
        evaluate(model, ["gemex"], root, {"judge_url": judge.url, "judge_model": "stub"})
    assert model.seen == []
    with stub(lambda prompt: "8 10") as judge:
        table = evaluate(model, ["gemex"], root, {"judge_url": judge.url, "judge_model": "stub"}, root / "run")[
            "results"
        ]
    assert table["gemex"]["ar_score,none"] == read_run(root / "run").results["gemex"]["ar_score"] == 125


@pytest.mark.slow
def test_a_real_server_is_asked_once_for_each_reply(root):
    """This model is too small to give a rating, so its verdicts may all be unscored. None may become a 0."""
    with served(SMOLLM, root / "server.log") as url:
        prepared = prepare("gemex_closed", root, judge_url=url, judge_model=SMOLLM, judge_budget=16)
        prepared.setup.scorer().check(prepared.items)
        scored = answered(prepared, lambda item: item.target).scored
    assert scored.counted("ar_score").sum() + scored.counts["unscored"] == 3
    assert not (scored.statistics["ar_score"] == 0).any()
    assert (root / "server.log").read_text().count('"POST /v1/chat/completions HTTP/1.1" 200') == 1 + 3
