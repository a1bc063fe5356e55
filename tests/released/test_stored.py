"""What the first release stored opens whole. The files here were written by it, and are never regenerated."""

import json
import math
from pathlib import Path

import pytest

from medtasks.exchange.verification import Verifier
from medtasks.protocol.manifest import read_manifest
from medtasks.runs.storage import read_run

HERE = Path(__file__).parent / "0.1"


@pytest.mark.parametrize("name", ["every_scorer", "judged", "tiny_model"])
def test_runs_open_with_the_scores_that_were_saved(name):
    saved = json.loads((HERE / "runs" / name / "results_saved.json").read_text())["results"]
    opened = read_run(HERE / "runs" / name).results
    assert opened.keys() == saved.keys()
    for task, metrics in opened.items():
        found = {f"{metric},none": math.nan if value is None else value for metric, value in metrics.items()}
        assert found == pytest.approx({key: saved[task][key] for key in found}, nan_ok=True)
        assert not [
            key
            for key in saved[task].keys() - found.keys()
            if key.endswith(",none") and "_stderr" not in key and key != "replies,none"
        ]


def test_what_format_1_never_recorded_is_unknown():
    run = read_run(HERE / "runs/tiny_model")
    items = run.items("multimed_vqa")
    assert set(items["finish"]) == {"unknown"}
    assert items["source_id"].isna().all()
    assert "truncated" not in run.results["multimed_vqa"]
    assert (run.identity.backend, run.identity.dtype, run.identity.weights_hash) == ("medtasks-hf", "float32", None)


def test_format_1_s_warnings_get_their_types():
    assessment = read_run(HERE / "runs/tiny_model").assessments["multimed_vqa"]
    assert {"baseline_not_beaten", "unread_replies"} <= {warning.kind for warning in assessment.warnings}


def test_a_run_of_format_1_is_saved_again_with_its_scores_and_their_release(tmp_path):
    run = read_run(HERE / "runs/every_scorer")
    copy = read_run(run.save(tmp_path))
    assert copy.results == run.results
    assert {task.saved.release for task in copy.tasks.values()} == {"0.1.0"}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(HERE.glob("submissions/*.json")), ids=lambda path: path.stem)
def test_submissions_verify_with_unchanged_scores(path, sample):
    """The sample's released test files must therefore stay as they are, byte for byte."""
    verified = Verifier({"data_dir": str(sample())}).verify(path)
    for name, task in json.loads(path.read_text())["tasks"].items():
        main = [metric for metric in verified.tasks[name].setup.task.metrics if metric in task["scores"]]
        assert main
        assert {m: verified.results[name][m] for m in main} == pytest.approx({m: task["scores"][m] for m in main})


def test_a_training_set_s_manifest_opens():
    manifest = read_manifest(HERE / "exports/train/manifest.json")
    assert (manifest.task, manifest.task_version, manifest.rows) == ("multimed_breast_cancer", 1, 3)
