"""The base class of every Scorer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np

from medtasks.core.metric import Metric
from medtasks.core.notices import Notice
from medtasks.core.options import Options
from medtasks.metrics.arrays import Floats, weighted_mean

G = TypeVar("G")
A = TypeVar("A")

Statistics = Mapping[str, Floats]
"""Named arrays with a row for each item. A column named as a metric holds NaN where an item does not count."""

Asking = Literal["generation", "options", "labels", "embedding"]


class Scorer(ABC, Generic[G, A]):
    """Reads replies as answers of type A, and scores them against gold of type G.

    The names of the metrics may depend on the gold and the options, but not on the replies: the harness needs them
    before inference. `scoring.protocols` has what a Scorer may add.
    """

    gold_type: ClassVar[Any]
    """G. Saved runs hold it as JSON, so it is a frozen dataclass of JSON values and tuples, with no sets or arrays."""
    unfingerprinted: ClassVar[frozenset[str]] = frozenset()
    """The gold's fields that only guide the scoring, and so do not make an item another one."""
    options_type: ClassVar[type[Options]] = Options
    """The options that can change when a saved run is rescored."""
    metrics: ClassVar[tuple[Metric, ...]] = ()
    """Its metrics and counts. One that is left out is shown by its name, as a plain number of which more is better."""
    reply_files: ClassVar[tuple[str, ...]] = ()
    """Suffixes of files that a prediction may name in place of its text."""
    methods: ClassVar[tuple[Asking, ...]] = ("generation",)
    """How its items can be put to a model. By likelihood, that is `options` or `labels`."""

    def __init__(self, options: Any) -> None:
        self.options: Any = self.options_type.pick(dict(options or {}))

    @abstractmethod
    def parse(self, reply: str, gold: G) -> A | None:
        """Return the answer that a reply gives, or None if it cannot be read."""

    @abstractmethod
    def target(self, gold: G) -> str:
        """Return the best possible reply."""

    @abstractmethod
    def statistics(self, golds: Sequence[G], answers: Sequence[A | None]) -> Statistics:
        """Return all that `aggregate` needs from each item. An answer of None is wrong."""

    def ceiling(self, golds: Sequence[G]) -> dict[str, float]:
        """Return the most that each main metric can reach on these items. By default, the top of its declared scale."""
        blank = self.statistics(golds, [None] * len(golds))
        bounded = (each for each in self.describe(golds, blank) if each.bounds[1] < np.inf and not each.lower_is_better)
        return {m.name: float(m.bounds[1]) for m in bounded if m.name in blank and not np.isnan(blank[m.name]).all()}

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        """Return each metric under each row of item weights; NaN where undefined. By default, each column's mean."""
        return {name: weighted_mean(column, weights) for name, column in statistics.items()}

    def chance(self, golds: Sequence[G]) -> dict[str, float]:
        """Return what a random answer is expected to earn, where that has a meaning."""
        return {}

    def baselines(self, golds: Sequence[G]) -> Mapping[str, Sequence[A | None]]:
        """Return the answers of strategies that use no model, such as "the longest option"."""
        return {}

    def describe(self, golds: Sequence[G], statistics: Statistics) -> Sequence[Metric]:
        """Return `metrics` with those that depend on the items, such as each label's. A later one of a name wins."""
        return self.metrics

    def main_metrics(self, named: Sequence[str], statistics: Statistics) -> Sequence[str]:
        """Return the metrics that lead a result, the headline first, given those that its task names."""
        return named

    def basis(self, statistics: Statistics) -> str | None:
        """Say what the scores rest on, where replies can differ in that. Only equal bases are ranked together."""
        return None

    def notes(self, golds: Sequence[G], statistics: Statistics) -> list[str]:
        """Return sentences that a reader of these scores needs."""
        return []

    def warnings(self, golds: Sequence[G], statistics: Statistics) -> list[Notice]:
        """Return the reasons to doubt these scores."""
        return []


Rows = list[dict[str, str | int | float | None]]
