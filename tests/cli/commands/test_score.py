import json

import pytest

from medtasks.benchmarks.crossmed.triplets import TRIPLETS
from medtasks.runs.run import write_run
from tests.support.results import quiz, run_of, saved_run
from tests.support.running import command, prepare, write_rows

TASK = "motor_diagnosis_chestxray14"


def saved(folder, right, **options):
    write_run(run_of(*(quiz([n < right for n in range(20)], name=name, **options) for name in ("a", "b"))), folder)
    return folder


def test_a_run_can_be_narrowed_and_saved_again_untouched(tmp_path, capsys):
    run = saved(tmp_path / "run", 15)
    before = {path: path.read_bytes() for path in run.iterdir()}
    assert "unparsed=0" in command(capsys, "score", run, "--tasks", "b", "--out", tmp_path / "new").out
    results = json.loads(command(capsys, "score", tmp_path / "new", "--json").out)["results"]
    assert results == {"b": {"accuracy": 75, "balanced_accuracy": 75, "unparsed": 0, "unclosed_reasoning": 0}}
    assert {path: path.read_bytes() for path in run.iterdir()} == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--limit", "3"], "cannot change in a saved run"),
        (["--num_fewshot", "0"], "cannot change in a saved run"),
        (["--out", "run/new"], "would change run"),
        (["--pairs", "run/pairs.jsonl"], "would change run"),
        (["--pairs", "pairs.jsonl"], "no report task"),
        (["--tasks", "gemex"], "has no 'gemex'"),
        (["run"], "the same run"),
    ],
)
def test_no_flag_is_ignored(tmp_path, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(saved(tmp_path / "run", 15).parent)
    assert cause in command(capsys, "score", "run", *flags).err


def test_replicates_keep_the_shape_of_the_results(tmp_path, capsys):
    runs = [saved(tmp_path / str(right), right, seed=right) for right in (14, 16, 18)]
    assert json.loads(command(capsys, "score", *runs, "--json").out)["results"]["a"]["accuracy"] == pytest.approx(80)
    assert "accuracy 80.0% ± 10.0% (70.0%, 80.0%, 90.0%)" in command(capsys, "score", *runs).out


def test_different_models_are_shown_apart_unless_declared_replicates(tmp_path, capsys):
    for model, right in ("resnet", 18), ("llava", 10):
        write_run(run_of(quiz([n < right for n in range(20)]), model=model), tmp_path / model)
    runs = tmp_path / "resnet", tmp_path / "llava"
    said = command(capsys, "score", *runs).out
    assert "±" not in said
    assert said.index("resnet in") < said.index("accuracy 90.0") < said.index("llava in") < said.index("accuracy 50.0")
    found = json.loads(command(capsys, "score", *runs, "--json").out)["runs"]
    assert [each["results"]["quiz"]["accuracy"] for each in found] == [90, 50]
    assert "accuracy 70.0% ± 28.3%" in command(capsys, "score", *runs, "--replicates").out


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda rows: rows[::-1], "auroc 1.000"),
        (lambda rows: [{**row, "reply": None} for row in rows], "unparsed=20"),
        (lambda rows: rows[1:], "1 missing"),
        (lambda rows: rows + rows[:2], "2 repeated"),
        (lambda rows: [*rows, {**rows[0], "id": "x"}], "1 unknown (x)"),
        (lambda rows: [{"task": TASK, "id": row["id"]} for row in rows], "needs the column `reply`"),
        (lambda rows: [rows], "on each line, one object"),
    ],
)
def test_predictions(sample, tmp_path, capsys, edit, said):
    root = sample("nih_chestxray14")
    rows = [{"task": TASK, "id": item.id, "reply": item.target} for item in prepare(TASK, root, limit=20).items]
    flags = ["--predictions", write_rows(tmp_path / "p.jsonl", edit(rows)), "--metadata", f"data_dir={root}"]
    result = command(capsys, "score", "--tasks", TASK, "--limit", 20, *flags)
    assert said in result.out + result.err
    assert result.code == bool(result.err)


@pytest.mark.slow
def test_crossmeds_targets_merge_into_a_run_that_verifies(sample, tmp_path, capsys):
    root, task = sample("chexpert", "siim_acr", "brats2020", "mosmed"), "crossmed_zero_shot"
    parts = [saved_run(tmp_path / target, root, [task], target=target) for target in TRIPLETS]
    whole = saved_run(tmp_path / "whole", root, [task])
    merged = command(capsys, "score", *parts, "--json", "--out", tmp_path / "merged")
    assert json.loads(merged.out)["results"] == json.loads(command(capsys, "score", whole, "--json").out)["results"]
    command(capsys, "submit", tmp_path / "merged", "--out", tmp_path / "s.json")
    assert "Verified" in command(capsys, "verify", tmp_path / "s.json", "--metadata", f"data_dir={root}").out
