"""Calls on labels or classes: their counts, and the rates, balanced accuracy and kappa that follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, ratio, weighted_mean

_POSITIVE = "it needs a positive item"
RATES = (
    Metric(
        "f1", "F1", "the harmonic mean of sensitivity and positive predictive value", "fraction", undefined=_POSITIVE
    ),
    Metric(
        "sensitivity",
        "Sensitivity",
        "the share of positives that are called",
        "fraction",
        undefined=_POSITIVE,
    ),
    Metric(
        "specificity",
        "Specificity",
        "the share of negatives that are not called",
        "fraction",
        undefined="it needs a negative item",
    ),
    Metric(
        "ppv",
        "PPV",
        "positive predictive value: the share of calls that are right",
        "fraction",
        undefined="no score reaches the threshold",
    ),
    Metric(
        "npv",
        "NPV",
        "negative predictive value: the share of the items not called that are negative",
        "fraction",
        undefined="every score reaches the threshold",
    ),
)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    "Balanced accuracy",
    "the mean of each class's accuracy; for a label, of sensitivity and specificity",
    "percent",
    undefined="it needs items of two classes",
)
_COUNTS = {"tp": "True positives", "fp": "False positives", "fn": "False negatives", "tn": "True negatives"}
COLUMNS = {each.name: each for each in (*RATES, *(Metric(*pair, scale="count") for pair in _COUNTS.items()))}
"""The columns of `Confusion.rows`."""


def outcomes(truth: Floats, called: ArrayLike) -> Floats:
    """Return 0 for a true negative, 1 for a false positive, 2 for a miss and 3 for a hit. NaN in `truth` stays."""
    kinds: Floats = 2 * truth + np.asarray(called, dtype=float)
    return kinds


def mean_of_defined(values: Floats, counted: ArrayLike = True) -> Floats:
    """Return each row's unweighted mean over the labels that are `counted` and whose value is defined."""
    kept = ~np.isnan(values) & np.asarray(counted)
    return ratio(np.where(kept, values, 0).sum(axis=1), kept.sum(axis=1))


@dataclass(frozen=True)
class Confusion:
    """Weighted counts. Each has a row for each row of weights, and a column for each label."""

    true_negatives: Floats
    false_positives: Floats
    misses: Floats
    hits: Floats

    @classmethod
    def of(cls, outcomes: Floats, weights: Floats) -> Self:
        return cls.from_sums(cls.tally(outcomes) @ weights.T)

    @staticmethod
    def tally(outcomes: Floats) -> Floats:
        """Return the matrix, with a column for each item, whose product with weights `from_sums` takes."""
        return np.hstack([outcomes == kind for kind in range(4)], dtype=float).T

    @classmethod
    def from_sums(cls, sums: Floats) -> Self:
        return cls(*np.hsplit(sums.T, 4))

    @property
    def pooled(self) -> Self:
        """The counts of all labels together, as one label's."""
        return type(self)(*(counts.sum(axis=1, keepdims=True) for counts in vars(self).values()))

    @property
    def positives(self) -> Floats:
        return self.hits + self.misses

    @property
    def negatives(self) -> Floats:
        return self.true_negatives + self.false_positives

    @property
    def sensitivity(self) -> Floats:
        return ratio(self.hits, self.positives)

    @property
    def specificity(self) -> Floats:
        return ratio(self.true_negatives, self.negatives)

    @property
    def ppv(self) -> Floats:
        return ratio(self.hits, self.hits + self.false_positives)

    @property
    def npv(self) -> Floats:
        return ratio(self.true_negatives, self.true_negatives + self.misses)

    @property
    def f1(self) -> Floats:
        return ratio(2 * self.hits, 2 * self.hits + self.false_positives + self.misses)

    def rows(
        self, title: str, labels: Sequence[str], rates: Sequence[str]
    ) -> list[dict[str, str | int | float | None]]:
        """Return a table of each label's counts and `rates`, under the first row of weights."""
        counts = {"tp": self.hits, "fp": self.false_positives, "fn": self.misses, "tn": self.true_negatives}
        return [
            {title: label}
            | {name: int(values[0, column]) for name, values in counts.items()}
            | {name: None if np.isnan(rate := getattr(self, name)[0, column]) else float(rate) for name in rates}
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
