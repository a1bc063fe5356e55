"""Calls on labels or classes: their counts, and the rates, balanced accuracy and kappa that follow."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, mean_of_defined, ratio, weighted_mean


def _rate(name: str, label: str, meaning: str, undefined: str = "it needs a positive item") -> Metric:
    return Metric(name, label, meaning, "fraction", undefined=undefined)


RATES = (
    _rate("f1", "F1", "the harmonic mean of sensitivity and positive predictive value"),
    _rate("sensitivity", "Sensitivity", "the share of positives that are called"),
    _rate("specificity", "Specificity", "the share of negatives that are not called", "it needs a negative item"),
    _rate(
        "ppv", "PPV", "positive predictive value: the share of calls that are right", "no score reaches the threshold"
    ),
    _rate(
        "npv",
        "NPV",
        "negative predictive value: the share of the items not called that are negative",
        "every score reaches the threshold",
    ),
)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    "Balanced accuracy",
    "the mean of each class's accuracy; for a label, of sensitivity and specificity",
    "percent",
    undefined="it needs items of two classes",
)
MISS, HIT = 2, 3  # the `outcomes` of a positive
_COUNTS = {"tp": "True positives", "fp": "False positives", "fn": "False negatives", "tn": "True negatives"}
COLUMNS = {each.name: each for each in (*RATES, *(Metric(*pair, scale="count") for pair in _COUNTS.items()))}
"""The columns of `confusion_rows`."""


def outcomes(truth: Floats, called: ArrayLike) -> Floats:
    """Return 0 for a true negative, 1 for a false positive, 2 for a miss and 3 for a hit. NaN in `truth` stays."""
    kinds: Floats = 2 * truth + np.asarray(called, dtype=float)
    return kinds


def outcome_tally(found: Floats) -> Floats:
    """Return the matrix that sums the weights of each label's four `outcomes`. It has a column for each item."""
    return np.hstack([found == kind for kind in range(4)], dtype=float).T


def confusion(tally: Floats, weights: Floats) -> dict[str, Floats]:
    """Return each of `COLUMNS`, with a row for each row of weights and a column for each label."""
    tn, fp, fn, tp = np.hsplit((tally @ weights.T).T, 4)
    return {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "ppv": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
    }


def macro_f1(counts: dict[str, Floats]) -> Floats:
    """Return the mean F1 of the labels that have a positive, so that it is the same quantity for every model."""
    return mean_of_defined(counts["f1"], counts["tp"] + counts["fn"] > 0)


def f1_scores(name: str, found: Floats, weights: Floats) -> dict[str, Floats]:
    """Return the F1 of all labels' `outcomes` together under `name`, and the macro F1 beside it."""
    counts = confusion(outcome_tally(found), weights)
    tp, fp, fn = (counts[kind].sum(axis=1) for kind in ("tp", "fp", "fn"))
    return {name: ratio(2 * tp, 2 * tp + fp + fn), f"{name}_macro": macro_f1(counts)}


def confusion_rows(
    found: Floats, title: str, labels: Sequence[str], rates: Sequence[str]
) -> list[dict[str, str | int | float | None]]:
    """Return a table of each label's counts and `rates`, given the items' `outcomes`."""
    counts = confusion(outcome_tally(found), np.ones((1, len(found))))
    return [
        {title: label}
        | {name: int(counts[name][0, column]) for name in _COUNTS}
        | {name: None if np.isnan(rate := counts[name][0, column]) else float(rate) for name in rates}
        for column, label in enumerate(labels)
    ]


def balanced_mean(values: Floats, classes: Floats, weights: Floats) -> Floats:
    """Return the unweighted mean, over the classes that have items, of each class's mean value."""
    from scipy.sparse import csr_array

    members = csr_array((np.ones(len(classes)), (np.arange(len(classes)), classes.astype(int))))
    return mean_of_defined(ratio((weights * values) @ members, weights @ members))


def quadratic_kappa(truth: Floats, named: Floats, weights: Floats) -> Floats:
    """Return Cohen's kappa with quadratic weights, given each item's two places on the scale.

    It is NaN where the truth is all one class, since any answers then earn 0.
    """
    mean, other, square, other_square, disagreement = (
        weighted_mean(each, weights) for each in (truth, named, truth**2, named**2, (truth - named) ** 2)
    )
    by_chance = square + other_square - 2 * mean * other
    return np.where(square - mean**2 > 1e-12, 1 - ratio(disagreement, by_chance), np.nan)
