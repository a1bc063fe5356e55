"""Overlap between boxes, each (x1, y1, x2, y2)."""

import numpy as np
from numpy.typing import ArrayLike

from medtasks.metrics.arrays import Floats, ratio


def iou_matrix(predicted: ArrayLike, gold: ArrayLike) -> Floats:
    """Intersection over union, a row for each predicted box. A box with no area overlaps nothing."""
    rows = np.asarray(predicted, dtype=float).reshape(-1, 1, 4)
    columns = np.asarray(gold, dtype=float).reshape(1, -1, 4)
    shared = _area(np.maximum(rows[..., :2], columns[..., :2]), np.minimum(rows[..., 2:], columns[..., 2:]))
    union = _area(rows[..., :2], rows[..., 2:]) + _area(columns[..., :2], columns[..., 2:]) - shared
    return ratio(shared, union, otherwise=0)


def matched_overlap(predicted: ArrayLike, gold: ArrayLike) -> float:
    """Return the greatest total IoU of any one-to-one pairing."""
    from scipy.optimize import linear_sum_assignment

    if not (np.size(predicted) and np.size(gold)):
        return 0.0
    ious = iou_matrix(predicted, gold)
    return float(ious[linear_sum_assignment(ious, maximize=True)].sum())


def _area(low: Floats, high: Floats) -> Floats:
    area: Floats = np.maximum(high - low, 0).prod(axis=-1)
    return area
