"""What the metrics share: array types, a division that can be undefined, and means and Pearson's r under weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from medtasks.core.errors import MedtasksError

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: float = np.nan) -> Floats:
    """`top / bottom`, with `otherwise` and no warning where `bottom` is 0."""
    quotient = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), otherwise, dtype=float)
    np.divide(top, bottom, out=quotient, where=np.asarray(bottom) != 0)
    return quotient


class MetricInputError(MedtasksError, ValueError):
    """Arrays or texts have the wrong shape, or hold values that are not finite."""


def weighted_mean(values: ArrayLike, weights: Floats) -> Floats:
    """An item whose value is NaN does not count. NaN where no item counts."""
    column = np.asarray(values, dtype=float)
    counts = ~np.isnan(column)
    return ratio(weights @ np.where(counts, column, 0), weights @ counts.astype(float))


def mean_of_defined(values: Floats, counted: ArrayLike = True) -> Floats:
    """Return each row's unweighted mean over the columns that are `counted` and whose value is defined."""
    kept = ~np.isnan(values) & np.asarray(counted)
    return ratio(np.where(kept, values, 0).sum(axis=1), kept.sum(axis=1))


def first_values(metrics: Mapping[str, Floats]) -> dict[str, float]:
    """Return each metric's value under the first row of weights."""
    return {name: float(values[0]) for name, values in metrics.items()}


def by_patient(tally: Any, patients: Indices) -> Any:
    """Add up the columns of each patient's items, in a dense or a sparse matrix. Patients are numbered from 0."""
    from scipy.sparse import csr_array

    return tally @ csr_array((np.ones(len(patients)), patients, np.arange(len(patients) + 1)))


def pearson(x: ArrayLike, y: ArrayLike, weights: Floats) -> Floats:
    """One r for each row of `weights`. NaN where either side is constant, or an item with weight is not finite."""
    if weights.shape[1] == 0:
        return np.full(len(weights), np.nan)
    dx, dy = _deviations(x, weights), _deviations(y, weights)
    spread = np.sqrt((weights * dx**2).sum(axis=1)) * np.sqrt((weights * dy**2).sum(axis=1))
    return np.clip(ratio((weights * dx * dy).sum(axis=1), spread), -1, 1)


def _deviations(values: ArrayLike, weights: Floats) -> Floats:
    rows = np.where(weights > 0, np.asarray(values, dtype=float), 0)
    rows[np.isinf(rows)] = np.nan
    # Scaling keeps a reply of 1e300 from overflowing. It also makes a constant row exactly ±1, so that rounding in its
    # mean cannot pass for variance.
    rows = ratio(rows, np.abs(rows).max(axis=1, keepdims=True))
    return rows - ratio((weights * rows).sum(axis=1, keepdims=True), weights.sum(axis=1, keepdims=True))
