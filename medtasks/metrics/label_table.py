"""A label task's truths, scores and calls as arrays, and their metrics under weights."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np

from medtasks.metrics.arrays import Floats, Indices, by_patient, mean_of_defined, ratio
from medtasks.metrics.confusion import confusion, outcome_tally, outcomes
from medtasks.metrics.ranking import areas, rank_tally

BASES = NAMES, PROBABILITIES, RANKS = "names alone", "probabilities", "ranking scores"
_LABEL, _SUBSET = "label ", "subset "  # so that no label's name can be taken for another column's
_BINS = 10  # of probabilities, of equal width; each holds its lower edge, and the last holds 1 too
_LEAST_MULTIPLE, _MOST_MULTIPLE = 0.5, 3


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
    def of(cls, statistics: Mapping[str, Floats], patients: Indices | None = None) -> Self:
        """Read what `statistics` wrote."""
        columns, subsets = (
            {name.removeprefix(kind): column for name, column in statistics.items() if name.startswith(kind)}
            for kind in (_LABEL, _SUBSET)
        )
        truth, score, called = (np.column_stack([each[:, at] for each in columns.values()]) for at in range(3))
        held = {name: rows[0] == 1 for name, rows in subsets.items()}
        return cls(list(columns), held, BASES[int(statistics["basis"][0])], truth, score, called, patients)

    @property
    def statistics(self) -> dict[str, Floats]:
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
        """Return the `means` of AUROC, or of AUROC and AUPRC."""
        by_label = [areas(tally, weights, metrics) for tally in self._rankings] if metrics else []
        means: dict[str, Floats] = {}
        for metric in metrics:
            means |= self.means(metric, np.column_stack([each[metric] for each in by_label]))
        return means

    def confusion(self, weights: Floats) -> dict[str, Floats]:
        return confusion(self._outcomes, weights)

    def errors(self, weights: Floats) -> dict[str, Floats]:
        """Return the Brier score, and how far probabilities lie from the share of such items that are positive."""
        squares, gaps, known = (tally @ weights.T for tally in self._errors)
        by_label = {"brier": squares, "ece": abs(gaps).reshape(len(known), _BINS, -1).sum(axis=1)}
        return {name: mean_of_defined(ratio(sums, known).T) for name, sums in by_label.items()}

    def calibration_bias(self) -> tuple[float, float]:
        """Return the least and the most by which chance raises the mean `ece`, as a gap counts whichever its sign.

        It is a multiple of what chance would add to the gaps that were seen. Those already hold noise, so in simulation
        the multiple runs from under 1 for a badly calibrated model to about 2.5 for a perfect one.
        """
        from scipy.special import ndtr

        _, gaps, known = self._errors
        noise = np.sqrt(gaps.power(2).sum(axis=1))
        z = ratio(abs(gaps.sum(axis=1)), noise, otherwise=0)
        added = 2 * noise * (np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z))
        mean = float(np.nanmean(ratio(added.reshape(-1, _BINS).sum(axis=1), known.sum(axis=1))))
        return _LEAST_MULTIPLE * mean, _MOST_MULTIPLE * mean

    # Every metric follows from sums of weights. Each matrix that makes such sums is built once for all resamples.

    @cached_property
    def _rankings(self) -> list[Any]:
        return [self._merged(rank_tally(*pair)) for pair in zip(self.truth.T, self.score.T, strict=True)]

    @cached_property
    def _outcomes(self) -> Any:
        return self._merged(outcome_tally(self.outcomes))

    @cached_property
    def _errors(self) -> list[Any]:
        """Truth less probability: its square for each label, itself for each bin of each, and whether it is known."""
        from scipy.sparse import csc_array

        (items, labels), gaps = self.truth.shape, np.nan_to_num(self.truth - self.score)
        bins = np.minimum(np.nan_to_num(self.score) * _BINS, _BINS - 1).astype(np.intp) + _BINS * np.arange(labels)
        by_bin = csc_array((gaps.ravel(), bins.ravel(), labels * np.arange(items + 1)), shape=(_BINS * labels, items))
        return list(map(self._merged, ((gaps**2).T, by_bin, 1.0 * np.isfinite(self.truth).T)))

    def _merged(self, tally: Any) -> Any:
        return tally if self.patients is None else by_patient(tally, self.patients)
