from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medtasks.metrics.overlap import iou_matrix, matched_overlap

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

boxes = st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(3, 8), st.integers(3, 8))


def iou_by_pixels(*pair):
    first, second = (set(product(range(x1, x2), range(y1, y2))) for x1, y1, x2, y2 in pair)
    return len(first & second) / max(len(first | second), 1)


@given(st.lists(boxes, max_size=4), st.lists(boxes, min_size=1, max_size=3))
def test_matching_equals_brute_force(predicted, gold):
    ious = np.reshape([iou_by_pixels(*pair) for pair in product(predicted, gold)], (len(predicted), len(gold)))
    np.testing.assert_allclose(iou_matrix(predicted, gold), ious)
    padded = [*predicted, *[(0, 0, 0, 0)] * len(gold)]
    best = max(sum(map(iou_by_pixels, chosen, gold)) for chosen in permutations(padded, len(gold)))
    assert matched_overlap(predicted, gold) == pytest.approx(best)


def test_the_best_single_pair_is_given_up_for_a_better_total():
    total = matched_overlap([(0, 0, 10, 1), (0, 0, 6, 1)], [(0, 0, 9, 1), (4, 0, 10, 1)])
    assert total == pytest.approx(6 / 10 + 6 / 9)
