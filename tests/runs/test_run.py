import json
import math
import shutil

import pytest

from medtasks.core.errors import DataError, OptionError
from medtasks.runs.run import write_run
from medtasks.runs.storage import read_run
from tests.support.models import Scripted
from tests.support.running import evaluate

TASK = "motor_diagnosis_chestxray14"
MODEL = Scripted(lambda doc: doc["target"] if doc["id"] < "8" else "Edema\u2028\n")


@pytest.fixture(scope="module")
def saved(sample, tmp_path_factory):
    """A run whose data is gone."""
    data, run = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("run")
    shutil.copytree(sample("nih_chestxray14") / "nih_chestxray14", data / "nih_chestxray14")
    results = evaluate(MODEL, [TASK], data, out=run, num_fewshot=1)
    shutil.rmtree(data)
    return run, results["results"][TASK]


@pytest.fixture
def run(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "run")


def test_a_run_opens_with_no_data_and_gives_the_harness_s_scores(saved):
    folder, table = saved
    scores = read_run(folder).results[TASK]
    assert 0.5 < scores["auroc"] < 1
    printed = {metric: table[f"{metric},none"] for metric in scores}
    assert scores == {metric: None if math.isnan(value) else value for metric, value in printed.items()}


def test_a_written_run_reads_back_whole(run, tmp_path):
    original = read_run(run)
    copy = read_run(write_run(original, tmp_path / "copy").parent)
    assert copy.tasks[TASK].items == original.tasks[TASK].items
    assert (copy.tasks[TASK].replies, copy.results) == (original.tasks[TASK].replies, original.results)


@pytest.mark.parametrize("edit", [lambda rows: rows[:-1], lambda rows: rows + rows[:1]])
def test_lost_and_repeated_rows_are_refused(run, edit):
    [log] = run.rglob("samples_*")
    log.write_bytes(b"".join(edit(log.read_bytes().splitlines(keepends=True))))
    with pytest.raises(DataError, match="lacks or repeats items"):
        read_run(run)


def test_a_run_without_its_replies_says_to_log_samples(run):
    next(run.rglob("samples_*")).unlink()
    with pytest.raises(DataError, match="--log_samples"):
        read_run(run)


def test_two_runs_in_one_folder_are_not_mixed(run, sample):
    evaluate(MODEL, [TASK], sample("nih_chestxray14"), out=run, limit=2)
    with pytest.raises(DataError, match="several runs"):
        read_run(run)
    assert len(read_run(max(run.rglob("results_*"))).tasks[TASK].items) == 2


def test_a_later_format_asks_for_an_upgrade(run):
    [path] = run.rglob("results_*")
    results = json.loads(path.read_text())
    results["configs"][TASK]["medtasks"]["format"] = 4
    path.write_text(json.dumps(results))
    with pytest.raises(DataError, match=r"format 4.*Upgrade"):
        read_run(run)


def test_an_option_that_changes_the_items_cannot_rescore(run):
    with pytest.raises(OptionError, match="seed cannot change"):
        read_run(run).rescored({"seed": 3})
