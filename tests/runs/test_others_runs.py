"""A run from someone else, or from another release, can neither reach out nor pass for what it is not."""

import json
import shutil
from pathlib import Path

import pytest

from medtasks.analysis.comparison import compare
from medtasks.core.errors import DataError, OptionError
from medtasks.core.images import ImageRef
from medtasks.core.reply import Reply
from medtasks.media import render
from medtasks.protocol.spec import import_declared
from medtasks.runs.run import write_run
from medtasks.runs.storage import read_run
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.choice import ChoiceScorer
from tests.support.results import quiz, run_of
from tests.support.running import command, read_rows, write_rows
from tests.support.servers import stub

RELEASED = Path(__file__).parents[1] / "released/0.1/runs"


def edited(folder, change):
    [path] = folder.glob("results_*.json")
    results = json.loads(path.read_text())
    for config in results["configs"].values():
        change(config["medtasks"])
    path.write_text(json.dumps(results))
    return folder


def with_judge(name, url, tmp_path):
    folder = shutil.copytree(RELEASED / name, tmp_path / name)
    return edited(folder, lambda record: record["setup"]["options"].update(judge_url=url, judge_trusted_url=url))


@pytest.fixture
def saved(tmp_path):
    return write_run(run_of(quiz([number < 15 for number in range(20)])), tmp_path / "run").parent


@pytest.mark.parametrize("name", ["predict_only", "judged"])
@pytest.mark.parametrize(
    "words",
    [
        ["report", "--out", "page.html"],
        ["score"],
        ["score", "--metadata", "box_convention=gemini"],
        ["score", "--metadata", "judge_both_orders=true"],
        ["score", "--metadata", "judge_model=other"],
        ["compare"],
        ["submit", "--out", "entry.json", "--model", "m"],
    ],
)
def test_a_judge_that_only_the_run_names_is_never_called(name, words, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with stub(lambda text: "8 6") as judge:
        done = command(capsys, words[0], with_judge(name, judge.url, tmp_path), *words[1:])
    assert judge.requests == []
    assert done.code == 0 or "judge_url" in done.err


def test_nor_is_it_called_for_a_part_of_the_run(tmp_path):
    with stub(lambda text: "8 6") as judge:
        task = read_run(with_judge("judged", judge.url, tmp_path)).tasks["gemex_open"]
        assert "ar_score" not in TaskRun(task.setup, task.items[:2], task.replies[:2]).scored.values
    assert judge.requests == []


def test_the_reader_s_own_judge_is_called_and_the_run_s_opt_in_is_dropped(tmp_path):
    with stub(lambda text: "8 4") as judge:
        run = read_run(with_judge("judged", "http://127.0.0.1:1/v1", tmp_path))
        with pytest.raises(OptionError, match="needs judge_url"):
            run.rescore(judge_both_orders=True)
        task = run.rescore(judge_url=judge.url).tasks["gemex_open"]
        assert task.assessment.values["judge_reference_rating"] == 8
    assert task.setup.options["judge_trusted_url"] is None


@pytest.mark.parametrize("column", ["accuracy", "unparsed", "anything"])
def test_a_column_among_the_external_scores_is_refused(saved, column):
    edited(saved, lambda record: record["consulted"].update({column: [100] * 20}))
    with pytest.raises(DataError, match=f"hold {column}, which no judge"):
        read_run(saved).scores()


@pytest.mark.parametrize("column", ["v_score", "ar_score_nothing"])
def test_nor_may_a_judged_run_hold_other_columns(tmp_path, column):
    folder = shutil.copytree(RELEASED / "judged", tmp_path / "run")
    edited(folder, lambda record: record["consulted"].update({column: [100] * 4}))
    with pytest.raises(DataError, match=column):
        read_run(folder).scores()


def test_an_outside_score_cannot_stand_in_for_a_metric(saved):
    edited(saved, lambda record: record["outside_scores"].update(accuracy=[100] * 20))
    with pytest.raises(DataError, match="built-in metric"):
        read_run(saved).scores()


def test_an_edited_score_is_refused(saved):
    edited(saved, lambda record: record["assessment"]["values"].update(accuracy=99))
    with pytest.raises(DataError, match="accuracy is claimed as 99, and the replies give 75"):
        read_run(saved).scores()


@pytest.mark.parametrize("words", [["score"], ["table"], ["report", "--out", "p.html"], ["submit", "--out", "s.json"]])
def test_edited_replies_earn_no_score(saved, words, capsys, monkeypatch):
    monkeypatch.chdir(saved.parent)
    [log] = saved.glob("samples_*.jsonl")
    rows = read_rows(log)
    for number, row in enumerate(rows):
        row["replies"]["reply"] = "ABCD"[number % 4]
    write_rows(log, rows)
    done = command(capsys, words[0], saved, *words[1:])
    assert (done.code != 0, done.out) == (True, "")
    assert "accuracy is claimed as 75, and the replies give 100. Copy the run again" in done.err


class Stricter(ChoiceScorer):
    def parse(self, reply, gold):
        return None if reply == "A" else super().parse(reply, gold)


def test_a_run_outlives_a_change_to_the_user_s_own_scorer(saved):
    import_declared(name := f"{__name__}.Stricter")
    edited(saved, lambda record: record["setup"]["task"].update(scorer=name))
    assessment = read_run(saved).assessments["quiz"]
    assert assessment.values["accuracy"] == 55  # four of the fifteen right replies are "A"
    [warning] = [each for each in assessment.warnings if each.kind == "earlier_release"]
    assert "its Scorer scored these replies differently: accuracy was 75 and is now 55" in warning.message


def test_saved_scores_are_read_back_without_resampling(saved, monkeypatch):
    expected = read_run(saved).scores()
    monkeypatch.setattr("medtasks.runs.task_run.estimates", None)
    assert read_run(saved).scores().equals(expected)
    assert expected["low"].notna().any()


def test_an_earlier_release_s_scores_stand_beside_today_s(saved, tmp_path):
    def as_earlier(record):
        record["medtasks_version"] = "0.1.0"
        record["assessment"]["values"]["accuracy"] = 60

    earlier = read_run(edited(shutil.copytree(saved, tmp_path / "earlier"), as_earlier))
    for run in earlier, earlier.rescore(), read_run(earlier.save(tmp_path / "copy")):
        assessment = run.assessments["quiz"]
        [warning] = [each for each in assessment.warnings if each.kind == "earlier_release"]
        assert (assessment.values["accuracy"], warning.bars_ranking) == (75, False)
        assert "accuracy was 60 and is now 75" in warning.message
    row = compare([earlier, read_run(saved)]).iloc[0]
    assert row["difference"] == 0
    assert "was 60 and is now 75" in row["notes"]


def test_a_reply_s_finish_and_tokens_are_kept_and_counted(tmp_path):
    task = quiz([True] * 20)
    ends = ["length"] * 3 + ["refused"] * 2 + ["stop"] * 15
    replies = [Reply(text, end, 7, 1, {"A": 0.5}) for text, end in zip(task.replies, ends, strict=True)]
    run = read_run(write_run(run_of(TaskRun(task.setup, task.items, replies)), tmp_path))
    assert list(map(vars, run.tasks["quiz"].replies)) == list(map(vars, replies))
    assert {key: run.results["quiz"][key] for key in ("accuracy", "truncated", "refused")} == {
        "accuracy": 90,
        "truncated": 3,
        "refused": 2,
    }
    warnings = {each.kind: each.message for each in run.assessments["quiz"].warnings}
    assert "--gen_kwargs max_gen_toks" in warnings["truncated"]
    assert "2 of 20" in warnings["refused"]


@pytest.mark.parametrize(
    "ref",
    [
        ImageRef("pictures.blank", (), {"colour": "red"}),
        ImageRef("letterbox.letterbox", (Path("a.png"),), {"side": "wide"}),
        ImageRef("letterbox.letterbox", (Path("a.png"),)),
        ImageRef("images.load_image", (), {"path": __file__}),
        ImageRef("..os.system"),
        ImageRef("blank"),
    ],
)
def test_a_picture_that_cannot_be_drawn_as_named_gets_a_message(ref):
    with pytest.raises(DataError, match=r"cannot draw|keyword"):
        render(ref)
