import re
from pathlib import Path

import pytest
from lm_eval.loggers import EvaluationTracker

from medtasks.core.errors import MedtasksError, OptionError
from medtasks.runs.storage import read_run
from medtasks.scoring.choice import ChoiceScorer
from tests.support.models import Scripted, oracle
from tests.support.running import evaluate

pytestmark = pytest.mark.slow

TASKS = ["multimed_breast_cancer", "motor_diagnosis_chestxray14"]


@pytest.fixture
def root(sample):
    return sample("medmnist", "nih_chestxray14")


def rescued(message):
    results = read_run(re.search(r"safe in (\S+)\. ", message)[1]).results
    return results[TASKS[0]]["accuracy"], results[TASKS[1]]["auroc"]


def test_a_folder_that_cannot_be_written_is_refused_before_inference(root, tmp_path):
    (tmp_path / "file").write_text("")
    model = oracle()
    with pytest.raises(OptionError, match=r"Cannot write the results to .*file/run"):
        evaluate(model, TASKS, root, out=tmp_path / "file/run")
    assert model.seen == []


def test_replies_survive_a_folder_that_goes_away(root, tmp_path):
    def reply(doc):
        if (tmp_path / "run").is_dir():
            (tmp_path / "run").rename(tmp_path / "moved")
            (tmp_path / "run").write_text("")
        return doc["target"]

    with pytest.raises(MedtasksError, match="could not save") as raised:
        evaluate(Scripted(reply), TASKS, root, out=tmp_path / "run")
    assert rescued(str(raised.value)) == (100, 1)


def test_replies_survive_a_sample_log_that_is_cut_short(root, tmp_path, monkeypatch):
    save = EvaluationTracker.save_results_samples
    monkeypatch.setattr(EvaluationTracker, "save_results_samples", lambda self, name, rows: save(self, name, rows[:2]))
    with pytest.raises(MedtasksError, match="could not save") as raised:
        evaluate(oracle(), TASKS, root, out=tmp_path)
    assert rescued(str(raised.value)) == (100, 1)


def test_replies_survive_an_interrupt_while_scoring(root, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ChoiceScorer, "notes", interrupt)
        with pytest.raises(KeyboardInterrupt) as raised:
            evaluate(oracle(), TASKS, root)
    assert rescued(raised.value.__notes__[0]) == (100, 1)


def test_half_an_emoji_does_not_cut_the_log(root, tmp_path):
    evaluate(Scripted(lambda doc: "A \ud83d"), TASKS[:1], root, out=tmp_path)
    assert set(read_run(tmp_path).tasks[TASKS[0]].replies) == {"A \ufffd"}


def test_the_entry_point_s_module_has_the_tasks_in_its_folder():
    from importlib.metadata import entry_points

    [folder] = entry_points(group="lm_eval.tasks")["medtasks"].load().__path__
    assert (Path(folder) / "crossmed/crossmed_zero_overlap.yaml").is_file()
