"""A pretrained model, the `lm_eval` command and real radiographs, checked with none of our code."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from medtasks.sources.radiographs import NIH_LABELS
from tests.support.running import read_rows

TASK = "motor_diagnosis_chestxray14"


def named(reply):
    """SmolVLM answers with a few names, or copies the prompt's list, which says nothing."""
    found = [label.replace("_", " ").lower() in reply.lower() for label in NIH_LABELS]
    return found if sum(found) < 10 else [False] * len(NIH_LABELS)


@pytest.mark.slow
def test_scikit_learn_gives_the_same_auroc_from_the_logged_replies(shared, smolvlm, cli, tmp_path):
    done = cli(
        *("--model", "hf-multimodal", "--model_args", f"pretrained={smolvlm},dtype=float32", "--device", "cpu"),
        *("--tasks", TASK, "--metadata", json.dumps({"data_dir": str(shared / "realdata")})),
        *("--gen_kwargs", "max_gen_toks=48", "--apply_chat_template", "--log_samples", "--output_path", tmp_path),
        program="lm_eval",
    )
    assert done.returncode == 0, done.stderr
    rows = read_rows(next(tmp_path.glob("*/samples_*.jsonl")))
    results = json.loads(next(tmp_path.glob("*/results_*.json")).read_text())["results"][TASK]
    with (shared / "realdata/nih_chestxray14/Data_Entry_2017_v2020.csv").open() as file:
        findings = {row["Image Index"]: row["Finding Labels"].split("|") for row in csv.DictReader(file)}
    images = [Path(row["doc"]["images"][0]["files"][0]).name for row in rows]
    truth = np.array([[label in findings[image] for label in NIH_LABELS] for image in images])
    scores = np.array([named(row["resps"][0][0]) for row in rows])
    areas = {
        f"auroc_{label.lower()},none": roc_auc_score(present, score)
        for label, present, score in zip(NIH_LABELS, truth.T, scores.T, strict=True)
        if present.any()
    }

    assert len(set(images)) == 40
    assert set(areas.values()) != {0.5}, "a constant reply earns 0.5 whatever the scorer does"
    assert {name: results[name] for name in areas} == pytest.approx(areas)
    assert results["auroc,none"] == pytest.approx(np.mean(list(areas.values())))
