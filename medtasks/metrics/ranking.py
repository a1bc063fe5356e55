"""How well scores put one label's positives above its negatives, and the points on its ROC curve.

`truth` is 1, 0, or NaN for a masked item. `weights` is (B, n), and an aggregate is (B,). One sparse product sums all B
rows of weights between the positives' scores, which is what makes resampling cheap.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, Indices, ratio

_BOTH = "it needs both a positive and a negative item"
AUROC = Metric(
    "auroc",
    "AUROC",
    "the chance that a positive outscores a negative, averaged over labels; 0.5 is chance",
    "fraction",
    undefined=_BOTH,
)
AUPRC = Metric(
    "auprc", "AUPRC", "the area under the precision–recall curve, averaged over labels", "fraction", undefined=_BOTH
)

_RESAMPLES = 2000
_ROUNDING = 1e-12


def rank_tally(truth: ArrayLike, scores: ArrayLike) -> Any:
    """Return the sparse matrix that sums weights for `areas`. A NaN score has no rank, and makes every area NaN.

    It has a column for each item, and three blocks of rows. Each has a row for each distinct score of a positive, best
    first: the positives at that score, the negatives at it, and the negatives just above it. The last row has the rest.
    """
    from scipy.sparse import csc_array

    known, keys = np.asarray(truth, dtype=float), -np.asarray(scores, dtype=float)
    counts = ~np.isnan(known)
    positive, keys = known[counts] == 1, keys[counts]
    steps = np.unique(keys[positive])
    place, size = np.searchsorted(steps, keys), len(steps)
    is_tied = np.append(steps, np.nan)[place] == keys
    rows = place + size * np.where(positive, 0, np.where(is_tied, 1, 2))
    starts = np.append(0, np.cumsum(counts))
    each = np.full(len(rows), np.nan if np.isnan(keys).any() else 1.0)
    return csc_array((each, rows, starts), shape=(3 * size + 1, len(known)))


def areas(tally: Any, weights: Floats, wanted: Collection[str] = ()) -> dict[str, Floats]:
    """Return `auroc`, in which a tie counts half, and if it is `wanted`, `auprc`, with no interpolation.

    Both are NaN without both classes: with no negative item, any ranking would earn an AUPRC of 1.
    """
    size = tally.shape[0] // 3
    positives, tied, between = np.split(tally @ weights.T, [size, 2 * size])
    between[:-1] += tied
    running = np.cumsum(between, axis=0)
    passed, negatives, total = running[:-1], running[-1], positives.sum(axis=0)
    lost = np.einsum("ij,ij->j", positives, passed) - np.einsum("ij,ij->j", positives, tied) / 2
    found = {"auroc": 1 - ratio(lost, total * negatives)}
    if "auprc" in wanted:
        hits = np.cumsum(positives, axis=0)
        precision = hits / np.maximum(hits + passed, np.finfo(float).tiny)
        found["auprc"] = np.where(negatives > 0, ratio(np.einsum("ij,ij->j", positives, precision), total), np.nan)
    return found


def roc_curve(truth: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Return the false and true positive rates at (0, 0) and at each distinct score. An absent class's are NaN."""
    known = ~np.isnan(truth)
    false, true = _calls(truth[known], np.unique(-scores[known], return_inverse=True)[1])
    return ratio(false, false[-1]), ratio(true, true[-1])


def threshold_at(truth: Floats, scores: Floats, rule: str) -> float:
    """Return the score from which to call a label that has both positives and negatives.

    `sensitivity=S` gives the highest threshold that reaches S, and `specificity=S` the lowest. `youden` and `f1` give
    the highest of those at which Youden's J or F1 is greatest.
    """
    steps, places = np.unique(-scores, return_inverse=True)
    false, true = _calls(truth, places)
    cuts = np.append(np.nextafter(-steps[0], np.inf), -steps)
    name, _, share = rule.partition("=")
    if name == "sensitivity":
        return float(cuts[true / true[-1] >= float(share) - _ROUNDING][0])
    if name == "specificity":
        return float(cuts[1 - false / false[-1] >= float(share) - _ROUNDING][-1])
    merit = true / true[-1] - false / false[-1] if name == "youden" else 2 * true / (true + false + true[-1])
    return float(cuts[merit >= merit.max() - _ROUNDING][0])


def against_reader(truth: Floats, scores: Floats, called: Floats, patients: Indices) -> dict[str, float]:
    """Return a reader's rates, the model's at the reader's other rate, and the model's gains with 95% intervals.

    The curve is straight between its points. The intervals are percentiles over resampled patients, with the reader's
    point found anew in each resample: a point on a curve is too uneven a statistic for the jackknife.
    """
    places, count = np.unique(-scores, return_inverse=True)[1], patients.max() + 1

    def rates(weights: Floats) -> tuple[float, ...]:
        false, true = _calls(truth, places, weights)
        if not (false[-1] and true[-1]):
            return (np.nan,) * 4
        false_calls, hits = weights @ (called * (1 - truth)), weights @ (called * truth)
        found = np.interp(false_calls, false, true)  # at the top of an upright stretch
        spared = np.interp(-hits, -true[::-1], false[-1] - false[::-1])  # at the left of a level one
        return hits / true[-1], 1 - false_calls / false[-1], found / true[-1], spared / false[-1]

    draw, point = np.random.default_rng(0), rates(np.ones(len(truth)))
    draws = (np.bincount(draw.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES))
    resampled = np.array([rates(each[patients].astype(float)) for each in draws])
    figures: dict[str, float] = {}
    for own, name in enumerate(("sensitivity", "specificity")):
        low, high = np.nanpercentile(resampled[:, own + 2] - resampled[:, own], [2.5, 97.5])
        figures |= {name: point[own], f"model_{name}": point[own + 2], f"{name}_gain": point[own + 2] - point[own]}
        figures |= {f"{name}_low": low, f"{name}_high": high}
    return figures


def _calls(truth: Floats, places: Indices, weights: Floats | float = 1.0) -> tuple[Floats, Floats]:
    """Return the false and the true calls, from none at all down through each distinct score."""
    false, true = (np.append(0, np.bincount(places, weights * (truth == kind)).cumsum()) for kind in (0, 1))
    return false, true
