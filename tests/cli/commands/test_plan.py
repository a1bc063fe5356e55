import json
import time

import pytest

from medtasks.core.reply import Reply
from medtasks.runs.run import write_run
from tests.support.models import Scripted
from tests.support.oracles import LikelihoodOracle
from tests.support.results import run_of, saved_run
from tests.support.running import answered, command, evaluate, prepare

pytestmark = pytest.mark.slow

TASK = "motor_diagnosis_chestxray14"


@pytest.fixture
def root(sample):
    return sample("nih_chestxray14", "medmnist")


def plan(capsys, root, task, *flags):
    return command(capsys, "plan", "--tasks", task, "--metadata", f"data_dir={root}", *flags)


@pytest.mark.parametrize("task", [TASK, f"{TASK}_ll", "multimed_breast_cancer_ll"])
def test_the_counts_are_those_of_the_real_run(root, capsys, task):
    [size] = json.loads(plan(capsys, root, task, "--limit", 3, "--num_fewshot", 1, "--json").out)["tasks"]
    evaluate(model := LikelihoodOracle(), [task], root, limit=3, num_fewshot=1)
    assert (size["items"], size["images"], size["requests"]) == (3, 6, len(model.seen))
    assert size["budget"] == (model.seen[0][1]["max_gen_toks"] if task == TASK else None)


def test_a_short_run_gives_the_time_tokens_and_shards(root, capsys, tmp_path, monkeypatch):
    clock = [time.time()]

    def reply(doc):
        clock[0] += 600
        return Reply("None", "stop", 90, 3)

    monkeypatch.setattr("medtasks.harness.task.time", lambda: clock[0])
    evaluate(Scripted(reply), [TASK], root, limit=4, out=tmp_path)
    found = json.loads(plan(capsys, root, TASK, "--limit", 20, "--from", tmp_path, "--minutes", 60, "--json").out)
    assert found["estimate"] == {
        "seconds": pytest.approx(12_000),
        "start_up": 0,
        "prompt_tokens": 1800,
        "completion_tokens": 60,
        "shards": 5,
        "notes": [],
    }
    assert "Tokens: 1,800 read, 60 written." in plan(capsys, root, TASK, "--limit", 20, "--from", tmp_path).out
    assert "differ in shots (0 against 2)" in plan(capsys, root, TASK, "--num_fewshot", 2, "--from", tmp_path).out
    assert "did not run multimed_breast_cancer" in plan(capsys, root, "multimed_breast_cancer", "--from", tmp_path).err


def test_the_time_follows_the_images_shown(root, capsys, tmp_path):
    saved = tmp_path / "run"
    trial = answered(prepare(TASK, root, limit=1, shots=2, example_sets=1), lambda item: "None")
    write_run(run_of(trial, inference_seconds=600), saved)
    out = plan(capsys, root, TASK, "example_sets=1", "--limit", 10, "--num_fewshot", 2, "--from", saved).out
    assert "inference takes 1:40:00" in out  # 30 images for 3
    assert "Tokens: the short run did not count them." in out


def test_a_run_with_no_timing_is_refused(root, capsys, tmp_path):
    assert "does not record" in plan(capsys, root, TASK, "--from", saved_run(tmp_path, root, [TASK])).err
