import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from medtasks.core.errors import DataError, OptionError
from medtasks.core.reply import Reply
from medtasks.runs.storage import read_run
from medtasks.runs.task_run import TaskRecord
from tests.support.report import erring, on_tasks, scoring
from tests.support.results import quiz, run_of


def test_the_page_opens_on_one_table_whose_columns_lead_to_the_tasks(report):
    written = report(on_tasks("weak", 30, 40), on_tasks("best", 80, 90))
    assert re.findall(r'<section id="(\w+)"', written.page)[:2] == ["overview", "tasks"]
    assert re.search(r"best 1.00 80.0 .* 90.0 .* weak 2.00 30.0 .* Baseline 25.0 25.0", written.words("overview"))
    assert re.findall(r'href="#(task-\w+)"', written.page) == re.findall(r'id="(task-\w+)"', written.page) != []
    assert written.page.count("saw this data in training is unknown") == 1


def test_a_tasks_ranks_follow_the_score_with_the_places_that_the_tests_allow(report):
    runs = [scoring(30, "weak"), scoring(80, "best"), scoring(78, "close"), scoring(90, "tuned", regime="finetuned")]
    written = report(*runs, scoring(99, "cut", stamps=("limited",)))
    ranked = r"task not declared .* 1 could be 1–2 best .* 2 could be 1–2 close .* 3 weak .* task yes .* 1 alone tuned"
    assert re.search(f"{ranked} .* Not ranked .* cut .* some items only", written.words("tasks"))
    names = "rank", "rank_best", "rank_worst", "tested", "tied_with", "unranked"
    ranks = {row["run"]: tuple(map(row.get, names)) for row in written.table("leaderboard")}
    assert ranks["close"] == ("2", "1", "2", "true", "best", "")
    assert (ranks["weak"], ranks["cut"]) == (("3", "3", "3", "true", "", ""), ("", "", "", "false", "", "limited"))
    assert not written.words("gains")


def test_too_few_patients_are_not_tested_and_not_tied(report):
    written = report(run_of(quiz([True] * 6), model="right"), run_of(quiz([False] * 6), model="wrong"))
    assert re.search(r"1 not tested right .* 2 not tested wrong .* no interval: .*patients", written.words("tasks"))
    assert {(row["tested"], row["tied_with"]) for row in written.table("leaderboard")} == {("false", "")}


def test_the_released_tables_keep_their_columns(report):
    seeds = [replace(scoring(60 + seed, seed=seed), origin=Path(f"seed{seed}")) for seed in range(2)]
    written = report(*seeds, scoring(50, seed=0, control="blind", stamps=("control",)))
    released = {
        "leaderboard": "task class rank run metric value low high tied_with seen_in_training unranked",
        "scores": "run task metric value low high floor items patients fidelity stamps flags",
        "controls": "run task metric control value control_value gain low high stamps p_holm changed notes",
        "seeds": "runs varying task metric mean sd stamps",
        "items": "run task id verdict scores withheld patient gold answer reply source_id",
    }
    released["leaderboard"] += " rank_best rank_worst tested"
    assert {name: " ".join(written.table(name)[0]) for name in released} == released


def test_a_report_written_again_keeps_no_table_of_the_earlier_one(report):
    page = report(scoring(30, "weak"), scoring(80, "best")).path
    page.with_name("report.notes.csv").write_text("mine")
    assert page.with_name("report.leaderboard.csv").exists()
    report(scoring(50, "other"), items=False)
    assert {path.name for path in page.parent.glob("*.csv")} == {"report.scores.csv", "report.notes.csv"}


def test_boards_name_what_keeps_them_apart(report):
    rows = report(scoring(50, "a"), scoring(50, "b", cleaning="none"), scoring(50, "c", data="x")).table("leaderboard")
    classes = {row["run"]: row["class"] for row in rows}
    assert len(set(classes.values())) == 3
    assert "cleaning=none" in classes["b"]


def test_one_run_has_its_score_interval_baseline_and_warnings(report):
    written = report(scoring(20))
    shown = re.search(r"Accuracy \(%\) 20.0 (\S+) to (\S+) 25.0 baseline not beaten", written.words("overview"))
    assert tuple(map(float, shown.groups())) == pytest.approx((13.3, 28.9), abs=1)  # Wilson's, for 20 of 100
    assert "Accuracy is not above its baseline" in written.words("tasks")
    assert not re.search("floor|regime|stamp", written.words("overview") + written.words("tasks"))


def test_a_caution_that_all_scores_share_is_said_once_and_any_other_marks_its_cells(report):
    tasks = [quiz([True] * 4, name=f"quiz{n}", stamps=("sample", *("limited",) * (n > 0))) for n in range(3)]
    words = report(run_of(*tasks)).words("overview")
    assert (words.count("This is sample data"), words.count("Only some")) == (1, 1)
    assert re.findall(r"(quiz\d) Accuracy \(%\) 100.0 a", words) == ["quiz1", "quiz2"]


def test_truncated_and_refused_replies_are_counted_and_unknown_where_not_recorded(report):
    replies = [Reply("A", "length"), Reply("B", "length"), Reply("", "refused"), Reply("D", "stop")]
    runs = run_of(replace(quiz([True] * 4), replies=replies), model="served"), run_of(quiz([True] * 4), model="plain")
    words = report(*runs).words("tasks")
    assert re.search(r"Unread Truncated Refused .* plain 100.0 0 unknown unknown .* served 75.0 1 2 1", words)


def test_each_labels_counts_and_outside_scores_are_shown(report):
    written = report(run_of(replace(erring(0.1), outside={"radgraph": np.linspace(0, 1, 40)})))
    assert re.search(r"True positives False positives .* Edema 20 0 0 20", written.words("tasks"))
    assert re.search(r"radgraph \(outside\) .* did not compute 0.500", written.words("tasks"))
    assert [row["metric"] for row in written.table("scores") if row["flags"] == "outside"] == ["radgraph"]


def test_a_run_that_an_earlier_release_scored_shows_both_figures(report):
    task = quiz([True] * 8 + [False] * 2)
    then = task.assessment.model_copy(update={"values": task.assessment.values | {"accuracy": 70.0}})
    written = report(
        run_of(replace(task, saved=TaskRecord(medtasks_version="0.1.0", setup=task.setup, assessment=then)))
    )
    assert re.search(r"Accuracy \(%\) 80.0 .* rescored", written.words("overview"))
    assert "accuracy was 70 and is now 80" in written.words("tasks")


@pytest.mark.slow
def test_the_first_releases_runs_of_every_scorer_make_a_page(report):
    runs = [read_run(path) for path in sorted((Path(__file__).parents[1] / "released/0.1/runs").iterdir())]
    written = report(*runs, restricted=True)
    assert set(re.findall(r'id="task-(\w+)"', written.page)) >= {name for run in runs for name in run.tasks}
    assert len(written.table("items")) == sum(len(task.items) for run in runs for task in run.tasks.values())
    assert "medtasks 0.1.0" in written.words("methods")


def test_the_gain_over_a_control_is_what_the_control_loses(report):
    written = report(scoring(80), scoring(60, control="blind", stamps=("control",)), scoring(70, "other"))
    assert re.search(r"60.0 blind 80.0 -20.0 \S+ to \S+ differs 20.0% With blank", written.words("gains"))
    assert [(row["run"], float(row["gain"])) for row in written.table("controls")] == [("org/model", 20)]


def test_each_difference_of_model_or_settings_is_named(report):
    def run(task, revision, **generation):
        return run_of(task, config={"model": "hf", "model_revision": revision, "gen_kwargs": generation})

    blind = run(quiz([False] * 20, control="blind", stamps=("control",)), "v2")
    written = report(run(quiz([True] * 20), "v1"), blind, run(quiz([True] * 20), "v1", temperature=1))
    assert re.search(r"No gain over the blind control .* revision \(v1 against v2\)", written.words("gains"))
    assert "differ in generation.temperature (none against 1)" in written.words("overview")
    assert not written.path.with_suffix(".controls.csv").exists()


def test_the_gain_of_both_inputs_is_over_the_better_one(report):
    written = report(scoring(90, inputs="both"), scoring(40, inputs="image"), scoring(70, inputs="text"))
    assert re.search(r"Gain of both inputs .* 90.0 70.0 text \+20.0 \S+ to \S+ differs", written.words("gains"))
    assert "org/model (image only)" in written.words("overview")
    assert [(row["better_input"], float(row["gain"])) for row in written.table("inputs")] == [("text", 20)]


def test_the_lower_brier_score_wins_and_is_the_gain(report):
    blind = run_of(erring(0.5, control="blind", stamps=("control",)), model="sharp")
    written = report(run_of(erring(0.4), model="dull"), run_of(erring(0.1), model="sharp"), blind)
    assert [row["run"] for row in written.table("leaderboard")][:2] == ["sharp", "dull"]
    assert float(written.table("controls")[0]["gain"]) == pytest.approx(0.25 - 0.01)
    flags = {row["run"]: row["flags"] for row in written.table("scores") if row["metric"] == "brier"}
    assert flags == {"dull": "", "sharp": "", "sharp (blind)": "floor not beaten"}


def test_seeds_of_one_model_are_averaged_and_other_models_only_when_asked(report):
    runs = [replace(scoring(60 + 10 * seed, seed=seed), origin=Path(f"seed{seed}")) for seed in range(3)]
    written = report(*runs, scoring(10, "other", seed=7))
    assert "Mean over 3 seeds org/model · seed0" in written.words("gains")
    assert [(float(row["mean"]), float(row["sd"])) for row in written.table("seeds")] == [(70, 10)]
    assert "Mean over 2 checkpoints" in report(scoring(60, "a"), scoring(70, "b"), replicates=True).words("gains")
    with pytest.raises(DataError, match="not replicates"):
        report(scoring(60), scoring(60, control="blind"), replicates=True)
    with pytest.raises(OptionError, match="two runs"):
        report(scoring(60), replicates=True)


def test_runs_get_distinct_names_with_no_local_path(report):
    configs = [{"model_args": {"peft": f"/home/someone/adapter{n}"}} for n in range(2)]
    written = report(*(run_of(quiz([True] * 4), model="/home/someone/tuned", config=config) for config in configs))
    assert "someone" not in written.everything
    assert "adapter (…/adapter0 against …/adapter1)" in written.words("overview")
    assert len({row["run"] for row in written.table("scores")}) == 2
