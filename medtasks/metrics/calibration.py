"""Expected calibration error: how far probabilities lie from the share of such items that are positive.

`truth` and `probabilities` have a row for each item and a column for each label. NaN in `truth` masks a cell.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from medtasks.metrics.arrays import Floats, Indices, by_patient, ratio

if TYPE_CHECKING:
    from scipy.sparse import csc_array

BINS = 10  # of equal width; each holds its lower edge, and the last holds 1 too
_LEAST_MULTIPLE, _MOST_MULTIPLE = 0.5, 3


def calibration_error(gaps: Floats, known: Floats) -> Floats:
    """Return a row for each label's error, from the weighted sums of `calibration_gaps` and of its unmasked cells."""
    return ratio(abs(gaps).reshape(len(known), BINS, -1).sum(axis=1), known)


def calibration_bias(truth: Floats, probabilities: Floats, patients: Indices) -> tuple[float, float]:
    """Return the least and the most by which chance raises the labels' mean error, as a gap counts whichever its sign.

    It is a multiple of what chance would add to the gaps that were seen. Those already hold noise, so in simulation
    the multiple runs from under 1 for a badly calibrated model to about 2.5 for a perfect one.
    """
    from scipy.special import ndtr

    gaps = by_patient(calibration_gaps(truth, probabilities), patients)
    noise = np.sqrt(gaps.power(2).sum(axis=1))
    z = ratio(abs(gaps.sum(axis=1)), noise, otherwise=0)
    added = 2 * noise * (np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z))
    mean = float(np.nanmean(ratio(added.reshape(-1, BINS).sum(axis=1), np.isfinite(truth).sum(axis=0))))
    return _LEAST_MULTIPLE * mean, _MOST_MULTIPLE * mean


def calibration_gaps(truth: Floats, probabilities: Floats) -> "csc_array":
    """Return truth less probability, with a row for each bin of each label and a column for each item."""
    from scipy.sparse import csc_array

    items, labels = truth.shape
    bins = np.minimum(np.nan_to_num(probabilities) * BINS, BINS - 1).astype(np.intp) + BINS * np.arange(labels)
    cells = np.nan_to_num(truth - probabilities).ravel(), bins.ravel(), labels * np.arange(items + 1)
    return csc_array(cells, shape=(BINS * labels, items))
