"""What earlier releases stored opens whole. The files here were written by them, and are never regenerated."""

import json
import math
import shutil
from pathlib import Path

import pytest

import medtasks
from medtasks.core.store import ReplyStore
from medtasks.protocol.manifest import read_manifest

HERE = Path(__file__).parent
OWN = HERE / "0.2/own"
RUNS = [path.parent for path in sorted(HERE.glob("*/runs/*/results_*.json")) if path.parent.name != "predict_only"]


def short(path):
    return str(path.relative_to(HERE))


def assert_kept_or_named(claimed, task):
    """A main score is as it was, or else a warning gives both figures."""
    main = [metric for metric in task.setup.task.metrics if metric in claimed and metric in task.assessment.values]
    assert main
    said = " ".join(each.message for each in task.assessment.warnings if each.kind == "earlier_release")
    for metric in main:
        then, now = (math.nan if v is None else v for v in (claimed[metric], task.assessment.values[metric]))
        assert now == pytest.approx(then, nan_ok=True) or f"{metric} was {then:.4g}" in said


@pytest.mark.parametrize("path", RUNS, ids=short)
def test_a_run_opens_with_its_saved_scores_and_is_saved_again(path, tmp_path):
    saved, run = json.loads((path / "results_saved.json").read_text()), medtasks.load_run(path)
    assert run.results.keys() == saved["results"].keys()
    for name, task in run.tasks.items():
        claimed = saved["configs"][name]["medtasks"]["assessment"]["values"]
        assert task.saved.assessment.values == claimed
        assert_kept_or_named(claimed, task)
    copy = medtasks.load_run(run.save(tmp_path))
    assert (copy.results, copy.identity, copy.record.settings) == (run.results, run.identity, run.record.settings)


@pytest.mark.parametrize("release", ["0.1", "0.2"])
@pytest.mark.parametrize(("subject", "is_defined"), [("abdominal MRI", False), ("chest radiograph", True)])
def test_an_own_table_s_findings_are_scored_only_on_the_chest(release, subject, is_defined, tmp_path):
    """The stored report task is declared again as a table."""
    file = shutil.copytree(HERE / release / "runs/every_scorer", tmp_path / "run") / "results_saved.json"
    saved, name = json.loads(file.read_text()), "motor_report_iu_xray"
    saved["configs"][name]["medtasks"]["setup"]["task"] |= {"hooks": "table.Table", "arguments": {"subject": subject}}
    file.write_text(json.dumps(saved))
    assert (medtasks.load_run(file.parent).assessments[name].values["finding_f1"] is not None) == is_defined


def test_what_format_1_never_recorded_is_unknown():
    run = medtasks.load_run(HERE / "0.1/runs/tiny_model")
    items = run.items("multimed_vqa")
    assert set(items["finish"]) == {"unknown"}
    assert items["source_id"].isna().all()
    assert "truncated" not in run.results["multimed_vqa"]
    assert (run.identity.backend, run.identity.dtype, run.identity.weights_hash) == ("medtasks-hf", "float32", None)
    assert {"baseline_not_beaten", "unread_replies"} <= {w.kind for w in run.assessments["multimed_vqa"].warnings}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(HERE.glob("*/submissions/*.json")), ids=short)
def test_a_submission_verifies(path, sample):
    """The sample's released test files must therefore stay as they are, byte for byte."""
    verified = medtasks.verify(path, data_dir=sample())
    for name, task in json.loads(path.read_text())["tasks"].items():
        assert_kept_or_named(task["scores"], verified.tasks[name])


def test_a_submission_on_an_own_table_verifies():
    verified = medtasks.verify(OWN / "submission.json", tasks=OWN / "ward_films.yaml", data_dir=OWN)
    claimed = json.loads((OWN / "submission.json").read_text())["tasks"]["ward_films"]["scores"]
    assert verified.results["ward_films"]["accuracy"] == pytest.approx(claimed["accuracy"])


@pytest.mark.parametrize("path", sorted(HERE.glob("*/exports/test")), ids=short)
def test_an_export_s_own_answers_score_in_full(path, sample, tmp_path):
    rows = [json.loads(line) for line in (path / "items.jsonl").read_text().splitlines()]
    (file := tmp_path / "p.jsonl").write_text(
        "\n".join(json.dumps({"id": r["id"], "reply": r["target"]}) for r in rows)
    )
    run = medtasks.score(None, file, export=path, data_dir=sample("medmnist"))
    assert run.results["multimed_breast_cancer"]["accuracy"] == 100


def test_a_challenge_under_way_scores_as_it_did():
    run = medtasks.score(None, OWN / "entry.jsonl", export=HERE / "0.2/exports/hidden", data_dir=OWN)
    assert run.items()[["id", "gold"]].equals(medtasks.load_run(HERE / "0.2/runs/entry").items()[["id", "gold"]])


@pytest.mark.parametrize("path", sorted(HERE.glob("*/exports/train/manifest.json")), ids=short)
def test_a_training_set_s_manifest_opens(path):
    manifest = read_manifest(path)
    assert (manifest.task, manifest.rows) == ("multimed_breast_cancer", 3)


@pytest.mark.parametrize("folder", sorted(HERE.glob("*/reply_store/v*/*")), ids=short)
def test_a_reply_store_gives_every_reply(folder, tmp_path):
    keys = {key for file in folder.iterdir() for line in file.read_text().splitlines() for key in json.loads(line)}
    (tmp_path / folder.parent.name).mkdir()
    (tmp_path / folder.parent.name / folder.name).symlink_to(folder)
    assert ReplyStore(tmp_path, folder.name).read(keys).keys() == keys
