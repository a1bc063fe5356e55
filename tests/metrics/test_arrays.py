import numpy as np
import pytest

from medtasks.metrics.arrays import pearson

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_counts_act_as_repeated_items():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 30))
    counts = rng.poisson(1, size=(20, 30))
    expected = [np.corrcoef(x.repeat(row), y.repeat(row))[0, 1] for row in counts]
    assert pearson(x, y, counts.astype(float)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("x", "weights"),
    [
        ([0.1, 0.1, 0.1], [1, 1, 1]),
        ([0.1, 0.1, 7], [0.1, 0.7, 0]),
        ([0, 0, 0], [1, 1, 1]),
        ([1, 2, 3], [0, 3, 0]),
        ([1, 2, 3], [0, 0, 0]),
        ([1, 2, np.inf], [1, 1, 1]),
        ([], []),
    ],
)
def test_undefined(x, weights):
    assert np.isnan(pearson(x, np.arange(len(x)), np.array([weights], dtype=float))).all()


def test_a_constant_is_undefined_under_fractional_weights():
    assert np.isnan(pearson(np.full(99, 0.3), np.arange(99), np.random.default_rng(0).random((50, 99)))).all()


def test_huge_values_do_not_overflow():
    assert pearson([1e300, 2e300, 3e300], [3, 2, 1], np.ones((1, 3))) == pytest.approx([-1])
