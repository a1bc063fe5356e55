import re
from dataclasses import replace

import pytest

from medtasks.scoring.labels import Labels
from tests.support.results import made_task, quiz, run_of


def findings(positives):
    """200 patients, and a model that is right on three in four."""
    golds = [Labels({label: number < count for label, count in positives.items()}) for number in range(200)]
    replies = [
        ", ".join(label for label, present in gold.present.items() if present == (number % 4 != 3)) or "None"
        for number, gold in enumerate(golds)
    ]
    return made_task(golds, replies, spec={"scorer": "labels.LabelScorer", "metrics": ["auroc"]})


def test_a_good_score_has_an_interval_a_baseline_and_no_warning():
    task = quiz([number % 5 > 0 for number in range(100)], [number // 2 for number in range(100)])
    assessment = task.assessment
    assert (assessment.items, assessment.patients, assessment.warnings) == (100, 50, ())
    assert assessment.intervals["accuracy"][0] < 80 < assessment.intervals["accuracy"][1]
    assert assessment == task.assessment
    assert "accuracy 80.0%, 95% interval" in task.summary()
    assert "baseline 25.0%" in task.summary()


def test_a_percentage_below_one_cannot_be_read_as_a_fraction():
    run = run_of(quiz([number < 2 for number in range(250)]))
    assert re.search(r"accuracy 0\.8%, 95% interval 0\.\d% to \d\.\d%", repr(run))
    assert "accuracy (%)" in run._repr_html_()
    assert re.search(r"auroc 0\.\d{3}, 95% interval 0\.\d{3} to", findings({"Mass": 80}).summary())


def test_too_few_patients_is_said():
    task = quiz([True] * 100, [number % 3 for number in range(100)])
    assert "no interval: too few patients count towards it (3," in task.summary()


@pytest.mark.parametrize(
    ("right", "flag"), [(8, "is not above its baseline"), (13, "is not shown to be above its baseline")]
)
def test_a_score_near_its_floor_is_flagged(right, flag):
    [found] = quiz([number < right for number in range(40)]).assessment.warnings
    assert flag in found.message


def test_unread_and_unfinished_replies_are_flagged():
    task = quiz([True] * 40)
    flags = replace(task, replies=["<think>Hm"] * 2 + [""] * 4 + task.replies[6:]).assessment.warnings
    assert [flag.message[:16] for flag in flags] == ["6 of 40 replies ", "2 replies ended "]


def test_auroc_counts_its_positives():
    assessment = (findings({"Edema": 80, "Hernia": 1})).assessment
    assert {"auroc", "auroc_edema"} <= assessment.intervals.keys()
    assert assessment.no_interval["auroc_hernia"] == "the positives of Hernia come from too few patients (1)"


def test_a_rare_label_stays_in_every_resample_of_the_mean():
    assessment = (findings({"Edema": 80, "Hernia": 8})).assessment
    widths = {metric: high - low for metric, (low, high) in assessment.intervals.items()}
    assert widths["auroc_edema"] < widths["auroc"] < widths["auroc_hernia"]
