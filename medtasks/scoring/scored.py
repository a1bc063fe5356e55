"""One task's replies after scoring."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.core.reply import Finish, Reply, finish_of
from medtasks.metrics.arrays import Floats, Indices, first_values, weighted_mean
from medtasks.metrics.intervals import Aggregate, for_items
from medtasks.parsing import reasoning_is_unclosed
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.protocols import Display, External, FittedBaselines, display, resampling, without_refusals

UNREAD = ("unparsed", "unclosed_reasoning")
ENDINGS: dict[str, Finish] = {"truncated": "length", "refused": "refused"}  # the count of each finish
_OUTSIDE = "an outside score, which medtasks did not compute"
UNPARSED = Metric.count("unparsed", "Unread", "replies in which no answer could be found; they count as wrong")
COUNTS = (
    UNPARSED,
    Metric.count("unclosed_reasoning", "Still reasoning", "replies that ended before their reasoning did"),
    Metric.count("truncated", "Truncated", "replies that were cut at their token budget"),
    Metric.count("refused", "Refused", "items that the server would not answer; they count as wrong"),
    Metric.count("ties", "Ties", "replies whose two likeliest options are equally likely"),
)


@dataclass(frozen=True)
class Scored:
    scorer: Scorer[Any, Any]
    items: Sequence[Item[Any]]
    replies: Sequence[str]
    answers: Sequence[Any]
    statistics: Statistics  # with the external scores
    consulted: Statistics  # the external scores, from a judge or a program
    outside: Statistics = field(default_factory=dict)  # scores that the user brought in

    @classmethod
    def of(
        cls,
        scorer: Scorer[Any, Any],
        items: Sequence[Item[Any]],
        replies: Sequence[str],
        consulted: Statistics | None = None,
        outside: Statistics | None = None,
    ) -> Self:
        """Score a reply for each item. Given `consulted`, as a saved run holds it, no judge or program is called."""
        golds = [item.gold for item in items]
        pairs = zip(replies, golds, strict=True)
        answers = [None if finish_of(reply) == "refused" else scorer.parse(reply, gold) for reply, gold in pairs]
        own = scorer.statistics(golds, answers)
        if consulted is None:
            consulted = scorer.consult(items, without_refusals(replies)) if isinstance(scorer, External) else {}
        elif consulted:
            _check_external(scorer, golds, consulted)
        scored = cls(scorer, items, replies, answers, {**own, **consulted}, consulted)
        return scored.with_outside(outside) if outside else scored

    def with_outside(self, outside: Statistics) -> Self:
        """Add scores that were made elsewhere, a number for each item. None may take a metric's name."""
        taken = {name.casefold() for name in (*self.statistics, *self.values, *UNREAD, *ENDINGS)}
        if clashes := [name for name in outside if name.casefold() in taken]:
            raise DataError(f"The outside score {some(clashes)} has the name of a built-in metric. Rename it.")
        if any(column.shape != (len(self.items),) for column in outside.values()):
            raise DataError("An outside score does not have one number for each item. Bring it in again.")
        return replace(self, outside=outside)

    @cached_property
    def golds(self) -> list[Any]:
        return [item.gold for item in self.items]

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The declaration of each value and count."""
        declared = {each.name: each for each in (*COUNTS, *self.scorer.describe(self.golds, self.statistics))}
        declared |= {name: Metric(name, f"{name} (outside)", _OUTSIDE) for name in self.outside}
        return {name: declared.get(name) or Metric.undeclared(name) for name in (*self.values, *self.counts)}

    def main(self, named: Sequence[str]) -> tuple[str, ...]:
        """Return the metrics that lead the result, given those that its task names. If there is none, raise."""
        if main := tuple(name for name in self.scorer.main_metrics(named, self.statistics) if name in self.values):
            return main
        raise OptionError(f"The task gives none of its `metrics:` ({some(named)}). It gives: {some(self.values, 20)}.")

    @property
    def display(self) -> Display[Any, Any]:
        return display(self.scorer)

    def aggregate(self, weights: Floats, statistics: Statistics | None = None) -> dict[str, Floats]:
        """Each metric but the counts, under each row of weights, from these replies' statistics or from others."""
        metrics = self.scorer.aggregate(self.statistics if statistics is None else statistics, weights)
        if statistics is None:
            metrics |= self._of_outside(weights)
        return {name: values for name, values in metrics.items() if name not in self._totals}

    def aggregator(self, patients: Indices, metrics: Collection[str]) -> Aggregate:
        """Return `metrics` as a function of weights with a column for each patient, given each item's."""
        own = resampling(self.scorer).aggregator(self.statistics, patients, metrics)
        if not self.outside:
            return own
        return lambda weights: {**own(weights), **self._of_outside(for_items(weights, patients))}

    @cached_property
    def values(self) -> dict[str, float]:
        """Each metric over all items; NaN where undefined."""
        return self._over_all(None, len(self.items))

    def part(self, kept: np.ndarray) -> Self:
        """Return some of the items with the statistics, the ceiling and the metrics that they have in the whole."""

        def rows(statistics: Statistics) -> Statistics:
            return {name: column[kept] for name, column in statistics.items()}

        items, replies = list(compress(self.items, kept)), list(compress(self.replies, kept))
        columns = map(rows, (self.statistics, self.consulted, self.outside))
        part = type(self)(self.scorer, items, replies, list(compress(self.answers, kept)), *columns)
        vars(part).update(ceiling=self.ceiling, metrics=self.metrics)
        return part

    @property
    def item_scores(self) -> Statistics:
        """Each item's part in the metrics that are means over items."""
        own = {name: column for name, column in self.statistics.items() if name in self.values and column.ndim == 1}
        return own | dict(self.outside)

    @cached_property
    def counts(self) -> dict[str, int]:
        """The replies that were unread, cut short and so on. Those by finish are left out where none is known."""
        finishes = Counter(map(finish_of, self.replies))
        endings = {} if finishes.keys() <= {"unknown"} else {name: finishes[end] for name, end in ENDINGS.items()}
        unread = sum(answer is None for answer in self.answers), sum(map(reasoning_is_unclosed, self.replies))
        totals = {name: int(np.nansum(self.statistics[name])) for name in self._totals if name in self.statistics}
        chances = [sorted(r.probabilities.values()) for r in self.replies if isinstance(r, Reply) and r.probabilities]
        ties = {"ties": sum(each[-2:-1] == each[-1:] for each in chances)} if chances else {}
        return dict(zip(UNREAD, unread, strict=True)) | endings | ties | totals

    @property
    def unanswered(self) -> int:
        """How many replies were refused, ended in a thought, or were cut before any answer."""
        pairs = zip(self.replies, self.answers, strict=True)
        return sum(
            reasoning_is_unclosed(reply) or (answer is None and finish_of(reply) in ENDINGS.values())
            for reply, answer in pairs
        )

    @cached_property
    def ceiling(self) -> dict[str, float]:
        """The most that each main metric can reach on these items."""
        return self.scorer.ceiling(self.golds)

    def counted(self, metric: str) -> np.ndarray:
        """Which items count towards a metric."""
        column = self.statistics.get(metric, self.outside.get(metric))
        return ~np.isnan(column) if column is not None and column.ndim == 1 else np.ones(len(self.items), bool)

    def floors(self, kept: np.ndarray | None = None) -> dict[str, dict[str, float]]:
        """Return what chance and each baseline earn without the image, over the `kept` items or over all."""
        golds = self.golds if kept is None else list(compress(self.golds, kept))
        rows = slice(None) if kept is None else kept
        earned = {
            name: self._over_all({key: column[rows] for key, column in statistics.items()}, len(golds))
            for name, statistics in self._baselines.items()
        }
        return {"chance": self.scorer.chance(golds)} | earned

    @property
    def _totals(self) -> list[str]:
        return [each.name for each in self.scorer.metrics if each.scale == "count"]

    def _of_outside(self, weights: Floats) -> dict[str, Floats]:
        return {name: weighted_mean(column, weights) for name, column in self.outside.items()}

    def _over_all(self, statistics: Statistics | None, items: int) -> dict[str, float]:
        return first_values(self.aggregate(np.ones((1, items)), statistics))

    @cached_property
    def _baselines(self) -> dict[str, Statistics]:
        scorer = self.scorer
        fitted = {
            name: [scorer.parse(item.guesses.get(name, ""), item.gold) for item in self.items]
            for name in dict.fromkeys(name for item in self.items for name in item.guesses)
        }
        from_items = scorer.item_baselines(self.items) if isinstance(scorer, FittedBaselines) else {}
        answers = {**scorer.baselines(self.golds), **from_items, **fitted}
        return {name: scorer.statistics(self.golds, given) for name, given in answers.items()}


def _check_external(scorer: Scorer[Any, Any], golds: Sequence[Any], external: Statistics) -> None:
    """Refuse saved columns that no judge or program of this Scorer gives, since they could stand in for a score."""
    allowed = scorer.external_names(golds) if isinstance(scorer, External) else ()
    if foreign := [name for name, column in external.items() if name not in allowed or len(column) != len(golds)]:
        raise DataError(
            f"Its external scores (`consulted`) hold {some(foreign)}, which no judge or program gives for these "
            "items. The file was edited: get it again."
        )
