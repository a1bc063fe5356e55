import json

import numpy as np
import pytest
from scipy.stats import ttest_rel

from medtasks.runs.run import write_run
from medtasks.runs.storage import read_run
from tests.support.results import quiz, run_of, saved_run
from tests.support.running import command, prepare

IDS = [f"{number:016x}" for number in range(60)]


@pytest.fixture
def run(tmp_path):
    return write_run(run_of(quiz([True] * 60)), tmp_path / "run").parent


def table(path, header, cells, ids=IDS):
    path.write_text("\n".join([header, *(f"{id_},{cell}" for id_, cell in zip(ids, cells, strict=False))]))
    return path


def test_outside_scores_get_intervals_and_paired_tests_and_are_marked(run, tmp_path, capsys):
    ratings = np.random.default_rng(0).normal([[3], [2.6]], 1, (2, 60)).round(2)
    for name, row in zip("ab", ratings, strict=True):
        file = table(tmp_path / "scores.csv", "id,Radiologist rating", row[::-1], IDS[::-1])
        text = command(capsys, "score", run, "--item-scores", file, "--out", tmp_path / name).out
        assert f"radiologist_rating {row.mean():.3f}, 95% interval" in text
        assert "Outside scores, which medtasks did not compute: radiologist_rating" in text
    assert read_run(tmp_path / "b").items()["radiologist_rating"].tolist() == ratings[1].tolist()
    [found] = json.loads(command(capsys, "compare", tmp_path / "a", tmp_path / "b", "--json").out)["comparisons"]
    assert found["differences"][1]["interval"] == pytest.approx(ttest_rel(*ratings).confidence_interval(), abs=0.04)


def test_a_blank_leaves_its_item_out(run, tmp_path, capsys):
    file = table(tmp_path / "scores.csv", "id,green,Remarks", ["0.5,checked", ",", "0.5,", "NaN,odd"] * 15)
    found = json.loads(command(capsys, "score", run, "--item-scores", file, "--json").out)
    assert (found["results"]["quiz"]["green"], found["details"]["quiz"]["items_counted"]) == (0.5, {"green": 30})


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("id,Accuracy", [1] * 60, "built-in metric"),
        ("id,CIDEr", [1] * 60, "built-in metric"),
        ("id,unparsed", [1] * 60, "built-in metric"),
        ("id,green", [1] * 59, "1 missing"),
        ("id,green", [1] * 59 + ["good"], "line 61"),
        ("id,reply", ["A"] * 60, "no column of scores"),
    ],
)
def test_faults_are_named(run, tmp_path, capsys, header, cells, cause):
    assert cause in command(capsys, "score", run, "--item-scores", table(tmp_path / "s.csv", header, cells)).err


def test_they_enter_no_submission_and_nor_do_attributes(sample, tmp_path, capsys):
    task, root = "motor_diagnosis_chestxray14", sample("nih_chestxray14")
    names = [item.source_id for item in prepare(task, root).items]
    file = table(tmp_path / "scores.csv", "source_id,green", [1] * len(names), names)
    command(
        capsys, "score", saved_run(tmp_path / "run", root, [task]), "--item-scores", file, "--out", tmp_path / "new"
    )
    assert command(capsys, "submit", tmp_path / "new", "--out", entry := tmp_path / "entry.json").code == 0
    assert not any(word in entry.read_text() for word in ("green", names[0], '"sex"', '"age"'))
    assert command(capsys, "verify", entry, "--metadata", f"data_dir={root}").code == 0
