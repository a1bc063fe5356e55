import numpy as np
import pytest

from medtasks.metrics.intervals import GROUPS, group_of, resample


def means(values, patients):
    return resample(lambda weights: {"mean": weights @ values / weights.sum(axis=1)}, patients)["mean"]


def test_a_patient_is_left_out_whole_and_in_the_same_resample_in_any_company():
    found = means(np.array([1.0, 2, 3, 10]), ["a", "b", "a", "c"])
    expected = np.full(GROUPS, 4.0)
    expected[list(map(group_of, "abc"))] = 6, 14 / 3, 2
    assert found == pytest.approx(expected)
    assert means(np.array([5.0, 7]), ["d", "b"])[group_of("b")] == pytest.approx(5)


def test_many_patients_share_groups_and_still_give_the_error_of_a_mean():
    values = np.random.default_rng(0).normal(size=5000)
    found = means(values, list(map(str, range(5000))))
    assert np.sqrt(((found - values.mean()) ** 2).sum()) == pytest.approx(values.std() / 5000**0.5, rel=0.06)
