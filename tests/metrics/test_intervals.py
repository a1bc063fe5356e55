import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

from medtasks.metrics.arrays import weighted_mean
from medtasks.metrics.intervals import Correction, Estimate, Evidence, holm, resample
from tests.support.simulation import accuracy_study, coverage, label_study


def mean_of(values, patients=None, ceiling=math.inf):
    names = list(map(str, range(len(values)) if patients is None else patients))
    resamples = resample(lambda weights: {"mean": weighted_mean(values, weights)}, names)["mean"]
    return Estimate(
        float(np.mean(values)), resamples, [Evidence.of(names)], ceiling, 0 if min(values) >= 0 else -math.inf
    )


@pytest.mark.slow
@pytest.mark.parametrize(("study", "metric", "most"), [(accuracy_study, "accuracy", 97), (label_study, "auroc", 99)])
def test_intervals_cover_the_truth_where_those_over_items_do_not(study, metric, most):
    covered, given = coverage(study, patients=20, trials=600)[metric]
    assert 93 <= covered <= most
    assert given > 95
    assert coverage(study, patients=20, trials=100, by_item=True)[metric][0] < 88


def test_an_unbounded_mean_gets_students_interval_and_test():
    values = np.random.default_rng(0).normal(0.4, 1, 15)
    reference = stats.ttest_1samp(values, 0)
    assert mean_of(values).interval == pytest.approx(reference.confidence_interval(), abs=0.001)
    assert mean_of(values).p_value == pytest.approx(reference.pvalue, abs=0.001)


@pytest.mark.parametrize("right", [0, 3, 100, 200])
def test_a_share_of_independent_items_gets_wilsons_interval(right):
    wilson = stats.binomtest(right, 200).proportion_ci(method="wilson")
    assert mean_of(np.arange(200) < right, ceiling=1).interval == pytest.approx(wilson, abs=0.005)


def test_the_error_is_the_jackknifes():
    values, patients = np.random.default_rng(0).gamma(1, 1, 60), np.random.default_rng(1).integers(12, size=60)
    left_out = np.array([values[patients != each].mean() for each in range(12)])
    assert mean_of(values, patients).error == pytest.approx(np.sqrt(11 / 12 * ((left_out - values.mean()) ** 2).sum()))


def test_one_patient_who_makes_most_of_the_variance_leaves_few_degrees_of_freedom():
    estimate = mean_of(np.append(np.random.default_rng(0).normal(size=99), 60))
    assert (estimate.interval[1] - estimate.value) / estimate.error > stats.t.ppf(0.975, 4)


@pytest.mark.slow
@pytest.mark.parametrize("sets", [4, 16])
def test_intervals_allow_for_the_luck_of_a_few_sets_of_examples(sets):
    study = partial(accuracy_study, sets=sets, spread=0.05)
    assert coverage(study, patients=900, trials=120, items_each=1)["accuracy"][0] >= 91


def test_a_perfect_score_is_only_as_certain_as_its_patients_are_many():
    assert mean_of(np.ones(1200), np.arange(1200) % 12, ceiling=1).interval[0] < 0.75


@pytest.mark.parametrize(
    ("patients", "reason"),
    [
        (np.arange(900) % 9, "too few patients count towards it (9,"),
        (np.maximum(np.arange(900), 850), "one has 851 of 900"),
        (np.arange(900), "every patient scores the same"),
    ],
)
def test_a_missing_interval_has_a_reason(patients, reason):
    estimate = mean_of(np.ones(900), patients)
    assert (estimate.interval, estimate.p_value) == (None, None)
    assert reason in estimate.why_no_interval


def test_equal_scores_do_not_differ_but_might():
    same = mean_of(np.arange(20) % 2, ceiling=1)
    low, high = (same - same).interval
    assert (same - same).p_value == 1
    assert low == -high < -0.1


def test_holm():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.9]) == [1, 1]


def test_a_bias_moves_the_interval_which_still_holds_the_score():
    plain = mean_of(np.arange(200) % 2, ceiling=1)
    low, high = plain.interval
    assert replace(plain, correction=Correction(0.01, 0.03)).interval == pytest.approx(
        (low - 0.03, high - 0.01), abs=1e-3
    )
    assert replace(plain, correction=Correction(0.2, 0.2)).interval == pytest.approx((low - 0.2, 0.5), abs=1e-3)


@pytest.mark.parametrize("bias", [-0.5, -0.05, 0.05, 0.2, 0.5])
def test_a_bias_never_makes_a_difference_and_the_test_agrees_with_the_interval(bias):
    first, second = (mean_of(np.random.default_rng(0).random(200) < share, ceiling=1) for share in (0.6, 0.5))
    difference = replace(first, correction=Correction(bias, bias)) - second
    assert difference.p_value >= 0.95 * (first - second).p_value
    assert (difference.p_value < 0.05) == (difference.interval[0] > 0) == (bias <= 0.05)


def test_a_long_tail_widens_only_the_far_side_and_only_in_a_small_sample():
    def widening(size):
        plain = mean_of(np.random.default_rng(0).gamma(2, 0.1, size), ceiling=10)
        return np.subtract(replace(plain, correction=Correction(tail=16)).interval, plain.interval)

    assert widening(50)[0] == 0
    assert widening(50)[1] > 0.1 > 0.003 > widening(2000)[1]


def test_a_set_of_one_patient_is_named_where_the_others_cannot_stand_in():
    plain = mean_of(np.arange(40) % 2, ceiling=1)
    lone = Evidence.of(["0"], name="the positives of Hernia")
    assert "positives of Hernia" in replace(plain, evidence=[*plain.evidence, lone]).why_no_interval
    low, high = replace(plain, evidence=[*plain.evidence * 3, lone]).interval
    assert low < plain.interval[0] < plain.interval[1] < high


def test_a_difference_rests_on_the_scarcer_evidence_in_either_order():
    ample, other = (mean_of(np.arange(40) % step == 0, ceiling=1) for step in (2, 3))
    scarce = replace(other, evidence=[Evidence.of("abcdefghijkl")])
    assert (ample - scarce).p_value == (scarce - ample).p_value > (ample - other).p_value
