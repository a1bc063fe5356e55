import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from medtasks.metrics.ranking import areas, rank_tally, roc_curve

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

scores = st.sampled_from([0, 0.5, 1]) | st.floats(-5, 5)
weights = st.sampled_from([0, 0.25, 1, 3])
items = st.lists(st.tuples(st.sampled_from([0, 1, np.nan]), scores, weights, weights), min_size=1, max_size=30)


@given(items)
def test_aggregates_equal_scikit_learn(rows):
    truth, score, *weighting = np.array(rows, dtype=float).T
    ranking = areas(rank_tally(truth, score), np.array(weighting), ["auprc"])
    for weight, area, precision in zip(weighting, ranking["auroc"], ranking["auprc"], strict=True):
        kept = ~np.isnan(truth) & (weight > 0)
        given_to = {"y_true": truth[kept], "y_score": score[kept], "sample_weight": weight[kept]}
        classes = set(truth[kept])
        assert area == pytest.approx(metrics.roc_auc_score(**given_to) if classes == {0, 1} else np.nan, nan_ok=True)
        assert precision == pytest.approx(
            metrics.average_precision_score(**given_to) if classes == {0, 1} else np.nan, nan_ok=True
        )


@given(items)
def test_curve_equals_scikit_learn(rows):
    truth, score = np.array([*rows, (0, 0, 1, 1), (1, 1, 1, 1)], dtype=float).T[:2]
    kept = ~np.isnan(truth)
    expected = metrics.roc_curve(truth[kept], score[kept], drop_intermediate=False)[:2]
    np.testing.assert_allclose(roc_curve(truth, score), expected)


@pytest.mark.parametrize("name", ["auroc", "auprc"])
def test_no_items_or_a_nan_score_is_undefined(name):
    def metric(truth, scores, weights):
        return areas(rank_tally(truth, scores), weights, [name])[name]

    assert np.isnan(metric([], [], np.ones((1, 0)))).all()
    assert np.isnan(metric([0, 1, 0], [0.1, 0.9, np.nan], np.ones((1, 3)))).all()
    assert metric([0, 1, np.nan], [-np.inf, np.inf, np.nan], np.ones((1, 3))) == [1]
