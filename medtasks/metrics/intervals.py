"""The jackknife over patients, and from its resamples a score's interval and the test of a difference.

One patient's items are not independent. Each patient belongs to one of `GROUPS` groups, by a hash of the name alone,
and a resample leaves one group out. Tasks and runs that share patients can thus be resampled apart, and their resamples
averaged or subtracted afterwards. docs/intervals.md gives the reasoning.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from medtasks.core.hashing import digest
from medtasks.metrics.arrays import Floats, Indices

GROUPS = 1000
_BLOCK = 100  # resamples held at once
_LEFT_OUT = 1e-12  # not 0, so that a label keeps its only positive, and a mean over labels stays the same quantity

Aggregate = Callable[[Floats], Mapping[str, Floats]]
"""Gives each metric under each row of weights."""

Interval = tuple[float, float]

MIN_PATIENTS = 10
_SCARCE = 3  # A set of fewer effective patients says almost nothing of its own spread.
_NO_SPREAD = 1e-9
_Z = 1.96


def for_items(weights: Floats, patients: Indices) -> Floats:
    """Give each item its patient's column. An item's weights lie together in memory, so that sums are quick."""
    return weights.T.take(patients, axis=0).T


def resample(aggregate: Aggregate, patients: Sequence[str]) -> dict[str, Floats]:
    """Return each metric's value without each group. `aggregate` takes a column for each item."""
    names, patient_of = np.unique(patients, return_inverse=True)
    return resample_patients(lambda weights: aggregate(for_items(weights, patient_of)), names)


def resample_patients(aggregate: Aggregate, names: Iterable[str]) -> dict[str, Floats]:
    """Return the same where `aggregate` takes a column for each of these patients."""
    groups = np.array([group_of(name) for name in names])
    filled = np.unique(groups)
    left_out = np.append(filled, -1)  # the last resample leaves out nobody, as those of the empty groups do
    starts = range(0, len(left_out), _BLOCK)
    blocks = [aggregate(np.where(groups[:, None] == left_out[at : at + _BLOCK], _LEFT_OUT, 1.0).T) for at in starts]
    rows = np.full(GROUPS, -1)
    rows[filled] = range(len(filled))
    return {metric: np.concatenate([block[metric] for block in blocks])[rows] for metric in blocks[0]}


def group_of(patient: str) -> int:
    return int(digest("resample", patient)[:16], 16) % GROUPS


@dataclass(frozen=True)
class Evidence:
    """A set of items that a score rests on, such as a label's positives or one task of a group."""

    items: Counter[str]  # how many each patient has
    share: float = 1  # of the score
    name: str = ""  # such as "the positives of Hernia"

    @classmethod
    def of(cls, patients: Iterable[str], share: float = 1, name: str = "") -> Self:
        return cls(Counter(patients), share, name)

    @cached_property
    def effective(self) -> float:
        """Kish's count: as many patients of equal size would tell as much."""
        return self.items.total() ** 2 / sum(count**2 for count in self.items.values())


@dataclass(frozen=True)
class Correction:
    """What a metric's resamples do not show in a small sample."""

    least_bias: float = 0  # by how much the score is expected to exceed the truth, where the jackknife cannot tell
    most_bias: float = 0
    tail: float = 0  # for a long tail: how many patients who score all or nothing its variance is pooled with

    @classmethod
    def mean(cls, parts: Sequence[Self]) -> Self:
        return cls(*np.mean([(part.least_bias, part.most_bias, part.tail) for part in parts], axis=0).tolist())


@dataclass(frozen=True)
class ExampleSets:
    """The luck of the few sets of examples that a task's items share."""

    count: float = math.inf
    by_set: Floats | float = 0  # by how much each set's items raise the score
    by_item: Floats | float = 0  # the same of each group of items, whatever their sets

    @classmethod
    def of_sum(cls, parts: Sequence[Self], weights: Sequence[float]) -> Self:
        """Return that of a weighted sum of scores."""
        return cls(
            min(part.count for part in parts),
            sum(weight * part.by_set for weight, part in zip(weights, parts, strict=True)),
            sum(weight * part.by_item for weight, part in zip(weights, parts, strict=True)),
        )

    @property
    def variance(self) -> float:
        """What the sets add to the score's variance: their spread, less what the items alone would give."""
        return max(0, float(np.square(self.by_set).sum() * (1 - 1 / self.count) - np.square(self.by_item).sum()))


@dataclass(frozen=True)
class Estimate:
    """A score, with its value when each group of patients is left out."""

    value: float
    resamples: Floats
    evidence: Sequence[Evidence]
    ceiling: float = math.inf
    bottom: float = 0
    is_difference: bool = False
    correction: Correction = Correction()
    examples: ExampleSets = ExampleSets()

    def __sub__(self, other: Self) -> Self:
        """Return the paired difference of two scores on the same items."""
        ours, theirs = self.correction, other.correction
        # The range holds 0, so that allowing for a bias can weaken a difference, but never make one.
        bias = Correction(min(0, ours.least_bias - theirs.most_bias), max(0, ours.most_bias - theirs.least_bias))
        span = max(self.ceiling, other.ceiling) - min(self.bottom, other.bottom)
        return type(self)(
            self.value - other.value,
            self.resamples - other.resamples,
            # A metric such as precision rests on other items for each model. The scarcer evidence decides.
            min(self, other, key=lambda each: (each._scarcest, each.patients)).evidence,
            span,
            -span,
            is_difference=True,
            correction=bias,
            examples=ExampleSets.of_sum([self.examples, other.examples], [1, -1]),
        )

    @classmethod
    def mean(cls, parts: Sequence[Self]) -> Self:
        """Return the unweighted mean of several scores."""
        return cls(
            float(np.mean([part.value for part in parts])),
            np.mean([part.resamples for part in parts], axis=0),
            [replace(each, share=each.share / len(parts)) for part in parts for each in part.evidence],
            float(np.mean([part.ceiling for part in parts])),
            float(np.mean([part.bottom for part in parts])),
            correction=Correction.mean([part.correction for part in parts]),
            examples=ExampleSets.of_sum([part.examples for part in parts], [1 / len(parts)] * len(parts)),
        )

    @cached_property
    def patients(self) -> int:
        return len({patient for each in self.evidence for patient in each.items})

    @property
    def why_no_interval(self) -> str | None:
        if self.patients < MIN_PATIENTS:
            return f"too few patients count towards it ({self.patients}, where {MIN_PATIENTS} are needed)"
        if 2 * sum(each.effective < _SCARCE for each in self.evidence) >= len(self.evidence):
            scarcest = min(self.evidence, key=lambda each: each.effective)
            items, name = scarcest.items, scarcest.name
            if len(items) < MIN_PATIENTS:
                have = f"{name} come from" if name else "one of its classes or tasks has"
                return f"{have} too few patients ({len(items)})"
            most = f"one has {max(items.values()):,} of {items.total():,}"
            return f"too few patients hold most {f'of {name}' if name else 'items'} ({most})"
        if not np.isfinite(self.resamples).all():
            return "it is undefined in some resamples"
        if self._is_flat and not -math.inf < self.bottom <= self.value <= self.ceiling + _NO_SPREAD < math.inf:
            return "every patient scores the same, so its spread is unknown"
        return None

    @property
    def interval(self) -> Interval | None:
        """The 95% interval."""
        if self.why_no_interval:
            return None
        if self._is_flat:
            t = _critical(self._patients_behind - 1)
            unseen = t**2 / (self._patients_behind + t**2)  # the share that could yet score anything at all
            return self.value + unseen * (self.bottom - self.value), self.value + unseen * (self.ceiling - self.value)
        margin = _critical(self._freedom) * self.error
        low, high = self._bounded(margin) if self._is_share else (self.value - margin, self.value + margin)
        least, most = self._bias
        return max(self.bottom, min(low - most, self.value)), max(self.value, min(self.ceiling, high - least))

    @property
    def p_value(self) -> float | None:
        """Two-sided, against a true value of 0."""
        from scipy.special import stdtr

        if self.why_no_interval:
            return None
        if self._is_flat:
            return 1.0 if abs(self.value) < _NO_SPREAD else sign_test(self._scarcest)
        least, most = self._bias
        return 2 * float(stdtr(self._freedom, -max(0, self.value - most, least - self.value) / self.error))

    @cached_property
    def error(self) -> float:
        """The standard error. A set of one patient shows no spread, and is taken to spread as the others do."""
        shown = self._parts[[len(each.items) > 1 for each in self.evidence]].sum() / self._parts.sum()
        variance = (self._pulls**2).sum() * (1 - 1 / self.patients) / (shown or 1)
        return math.sqrt(variance + self.examples.variance)

    @cached_property
    def _pulls(self) -> Floats:
        """By how much each group of patients raises the score."""
        return self.value - self.resamples

    @property
    def _bias(self) -> tuple[float, float]:
        """The least and the most by which the score may exceed the truth."""
        if self.correction.least_bias or self.correction.most_bias:
            return self.correction.least_bias, self.correction.most_bias
        estimated = -float(self._pulls.sum())
        return min(0, estimated), max(0, estimated)

    @cached_property
    def _freedom(self) -> float:
        """Satterthwaite's degrees of freedom of the variance. They are few where a few patients make most of it."""
        squares, groups = self._pulls**2, min(self.patients, len(self._pulls))
        variance, parts = squares.sum(), squares
        if self._is_share:  # Wilson's interval already allows for the variance's following the score
            above, below = self.value - self.bottom, self.ceiling - self.value
            parts = squares - variance * (below - above) / (above * below) * self._pulls
        spread = (parts**2).sum() - parts.sum() ** 2 / groups
        found = 2 * variance**2 / spread if spread > 0 else math.inf
        return float(min(max(found, 2), self.patients - 1, self.examples.count - 1))

    @property
    def _is_share(self) -> bool:
        return not self.is_difference and -math.inf < self.bottom < self.value < self.ceiling < math.inf

    @property
    def _is_flat(self) -> bool:
        return bool(np.ptp(self.resamples) < _NO_SPREAD)

    @property
    def _scarcest(self) -> float:
        return min(each.effective for each in self.evidence)

    @property
    def _patients_behind(self) -> float:
        """How many patients a score with no spread is worth. Two sets may make one comparison, so each counts half."""
        shares = sum(each.share for each in self.evidence) / 2
        return max(self._scarcest, shares**2 / float(self._parts.sum()))

    @cached_property
    def _parts(self) -> Floats:
        """Each set's expected part in the variance."""
        return np.array([each.share**2 / each.effective for each in self.evidence])

    def _bounded(self, margin: float) -> Interval:
        """Return Wilson's interval. On the side of the farther bound, it allows for a tail that the sample missed."""
        span, tail, seen = self.ceiling - self.bottom, self.correction.tail, self._patients_behind - 1
        share, near = (self.value - self.bottom) / span, margin / span
        all_or_nothing = share * (1 - share) * self._parts.sum()
        far = max(near, _Z * math.sqrt((seen * (self.error / span) ** 2 + tail * all_or_nothing) / (seen + tail)))
        below, above = (near, far) if share < 0.5 else (far, near)
        return self.bottom + _wilson(share, below)[0] * span, self.bottom + _wilson(share, above)[1] * span


def sign_test(patients: float) -> float:
    """The p-value when this many patients differ, all in one direction. No fair test gives less."""
    return min(1.0, math.pow(2, 1 - patients))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """P-values corrected for their number. None, for a test that could not be made, stays None."""
    ordered = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    largest = 0.0
    for rank, (p, position) in enumerate(ordered):
        corrected[position] = largest = min(1.0, max(largest, p * (len(ordered) - rank)))
    return corrected


def _wilson(share: float, margin: float) -> Interval:
    """Wilson's interval for the number of independent items that would give this margin of error."""
    pull = margin**2 / (share * (1 - share))
    centre, half = share + pull / 2, math.sqrt(margin**2 + pull**2 / 4)
    return (centre - half) / (1 + pull), (centre + half) / (1 + pull)


def _critical(freedom: float) -> float:
    """Return Student's t for a two-sided 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
