"""A pretrained model, the `lm_eval` command and real radiographs, checked with none of our code."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from medtasks.sources.radiographs import NIH_LABELS
from tests.support.running import read_rows

TASK, FILMS = "motor_diagnosis_chestxray14_ll", 6


@pytest.mark.slow
def test_scikit_learn_gives_the_same_auroc_from_the_logged_likelihoods(shared, smolvlm, cli, tmp_path):
    done = cli(
        *("--model", "hf-multimodal", "--model_args", f"pretrained={smolvlm},dtype=float32", "--device", "cpu"),
        *("--tasks", TASK, "--metadata", json.dumps({"data_dir": str(shared / "realdata")})),
        *("--limit", FILMS, "--apply_chat_template", "--log_samples", "--output_path", tmp_path),
        program="lm_eval",
    )
    assert done.returncode == 0, done.stderr
    rows = read_rows(next(tmp_path.glob("*/samples_*.jsonl")))
    results = json.loads(next(tmp_path.glob("*/results_*.json")).read_text())["results"][TASK]
    with (shared / "realdata/nih_chestxray14/Data_Entry_2017_v2020.csv").open() as file:
        findings = {row["Image Index"]: row["Finding Labels"].split("|") for row in csv.DictReader(file)}
    images = [Path(row["doc"]["images"][0]["files"][0]).name for row in rows]
    truth = np.array([[label in findings[image] for label in NIH_LABELS] for image in images])
    yes_and_no = np.array([[float(each[0][0]) for each in row["resps"]] for row in rows]).reshape(
        FILMS, len(NIH_LABELS), 2
    )
    scores = yes_and_no[..., 0] - yes_and_no[..., 1]
    areas = {
        f"auroc_{label.lower()},none": roc_auc_score(present, score)
        for label, present, score in zip(NIH_LABELS, truth.T, scores.T, strict=True)
        if 0 < present.sum() < FILMS
    }

    assert len(set(images)) == FILMS
    assert len(set(areas.values())) > 1, "constant scores earn 0.5 whatever the scorer does"
    assert {name: results[name] for name in areas} == pytest.approx(areas)
    assert results["auroc,none"] == pytest.approx(np.mean(list(areas.values())))
