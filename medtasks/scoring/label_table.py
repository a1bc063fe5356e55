"""A label task's truths, scores and calls as arrays, and their metrics under weights."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np

from medtasks.metrics.arrays import Floats, Indices, by_patient, ratio
from medtasks.metrics.calibration import calibration_error, calibration_gaps
from medtasks.metrics.confusion import Confusion, mean_of_defined, outcomes
from medtasks.metrics.ranking import Ranking
from medtasks.scoring.base import Statistics

BASES = NAMES, PROBABILITIES, RANKS = "names alone", "probabilities", "ranking scores"
_LABEL, _SUBSET = "label ", "subset "  # so that no label's name can be taken for another column's


@dataclass(frozen=True)
class LabelTable:
    """Each array has a row for each item and a column for each label."""

    labels: Sequence[str]
    subsets: Mapping[str, np.ndarray]  # which labels each holds
    basis: str  # what the scores are, one of BASES
    truth: Floats  # NaN where the label is masked
    score: Floats
    called: Floats  # NaN where the label has no threshold
    patients: Indices | None = None  # each item's number, if weights have a column for each patient

    @classmethod
    def of(cls, statistics: Statistics, patients: Indices | None = None) -> Self:
        """Read what `statistics` wrote."""
        columns, subsets = (
            {name.removeprefix(kind): column for name, column in statistics.items() if name.startswith(kind)}
            for kind in (_LABEL, _SUBSET)
        )
        truth, score, called = (np.column_stack([each[:, at] for each in columns.values()]) for at in range(3))
        held = {name: rows[0] == 1 for name, rows in subsets.items()}
        return cls(list(columns), held, BASES[int(statistics["basis"][0])], truth, score, called, patients)

    @property
    def statistics(self) -> Statistics:
        columns = zip(self.labels, self.truth.T, self.score.T, self.called.T, strict=True)
        return {
            **{_LABEL + label: np.column_stack(own) for label, *own in columns},
            **{_SUBSET + name: np.broadcast_to(1.0 * held, self.truth.shape) for name, held in self.subsets.items()},
            "basis": np.full(len(self.truth), float(BASES.index(self.basis))),
        }

    @cached_property
    def mixed(self) -> np.ndarray:
        """Which labels have both a positive and a negative."""
        mixed: np.ndarray = (self.truth == 0).any(axis=0) & (self.truth == 1).any(axis=0)
        return mixed

    @cached_property
    def outcomes(self) -> Floats:
        return outcomes(self.truth, self.called)

    def names(self, metric: str) -> list[str]:
        """Return a metric's name for each label, then for each subset. Of two that are alike, one is numbered."""
        names: dict[str, None] = {}
        for label in (*self.labels, *self.subsets):
            # The harness parts its keys at commas, and its table at bars.
            name = f"{metric}_{re.sub(r'[ ,|]', '_', ' '.join(label.lower().split()))}"
            offered = (name if number == 1 else f"{name}_{number}" for number in count(1))
            names[next(each for each in offered if each not in names and not each.endswith("_stderr"))] = None
        return list(names)

    def covered(self, metric: str) -> dict[str, np.ndarray]:
        """Return which labels count towards a metric's mean, each label's own value and each subset's mean."""
        masks = np.ones(len(self.labels), bool), *np.eye(len(self.labels), dtype=bool), *self.subsets.values()
        return dict(zip((metric, *self.names(metric)), masks, strict=True))

    def means(self, metric: str, by_label: Floats) -> dict[str, Floats]:
        """Return the means that `covered` names, of values with a column for each label."""
        return {name: mean_of_defined(by_label[:, held]) for name, held in self.covered(metric).items()}

    def areas(self, metrics: Sequence[str], weights: Floats) -> dict[str, Floats]:
        """Return the means of these properties of a `Ranking`."""
        areas: dict[str, Floats] = {}
        rankings = [Ranking.from_sums(tally @ weights.T) for tally in self._rankings] if metrics else []
        for metric in metrics:
            # All cover the labels that AUROC does: with no negative item, any ranking would earn an AUPRC of 1.
            values = [np.where(each.negatives > 0, getattr(each, metric), np.nan) for each in rankings]
            areas |= self.means(metric, np.column_stack(values))
        return areas

    def confusion(self, weights: Floats) -> Confusion:
        return Confusion.from_sums(self._outcomes @ weights.T)

    def errors(self, weights: Floats) -> dict[str, Floats]:
        """Return the Brier score and the calibration error."""
        squares, gaps, known = (tally @ weights.T for tally in self._errors)
        by_label = {"brier": ratio(squares, known), "ece": calibration_error(gaps, known)}
        return {name: mean_of_defined(values.T) for name, values in by_label.items()}

    # Every metric follows from sums of weights. Each matrix that makes such sums is built once for all resamples.

    @cached_property
    def _rankings(self) -> list[Any]:
        return [self._merged(Ranking.tally(*pair)) for pair in zip(self.truth.T, self.score.T, strict=True)]

    @cached_property
    def _outcomes(self) -> Any:
        return self._merged(Confusion.tally(self.outcomes))

    @cached_property
    def _errors(self) -> list[Any]:
        squares, known = np.nan_to_num((self.truth - self.score) ** 2).T, 1.0 * np.isfinite(self.truth).T
        return list(map(self._merged, (squares, calibration_gaps(self.truth, self.score), known)))

    def _merged(self, tally: Any) -> Any:
        return tally if self.patients is None else by_patient(tally, self.patients)
