"""A gene's level, scored by one Pearson r over all items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, pearson, ratio
from medtasks.parsing import parse_number
from medtasks.scoring.base import Scorer, Statistics

PEARSON = Metric(
    "pearson",
    "Pearson's r",
    "the correlation of the predicted with the true values",
    "correlation",
    undefined="r needs two different readable replies, and two different true values",
)


@dataclass(frozen=True)
class Level:
    value: float
    typical: float  # the gene's mean in training cells


class NumberScorer(Scorer[Level, float]):
    gold_type = Level
    metrics = (PEARSON,)

    def parse(self, reply: str, gold: Level) -> float | None:
        return parse_number(reply)

    def target(self, gold: Level) -> str:
        return str(gold.value)

    def statistics(self, golds: Sequence[Level], answers: Sequence[float | None]) -> Statistics:
        truth, stated = np.array([gold.value for gold in golds]), np.array(answers, dtype=float)
        return {"truth": truth, "stated": stated, "counted": _filled_at_worst(stated, truth)}

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        return {"pearson": pearson(statistics["counted"], statistics["truth"], weights)}

    def ceiling(self, golds: Sequence[Level]) -> dict[str, float]:
        return {"pearson": 1.0}

    def chance(self, golds: Sequence[Level]) -> dict[str, float]:
        return {"pearson": 0.0}

    def baselines(self, golds: Sequence[Level]) -> Mapping[str, Sequence[float]]:
        return {"each gene's mean": [gold.typical for gold in golds]}

    def notes(self, golds: Sequence[Level], statistics: Statistics) -> list[str]:
        if np.isnan(statistics["stated"]).any():
            return ["An unreadable reply counts as the least or the greatest value stated, whichever lowers r more."]
        return []


def _filled_at_worst(stated: Floats, truth: Floats) -> Floats:
    """Fill each NaN so that no values within the range of the others would give a lower positive r.

    Leaving such items out, or filling in a mean, would reward a model that skips what it finds hard. The worst filling
    puts the greatest value on the k lowest truths and the least on the rest, so only k is to be found.
    """
    unread = np.flatnonzero(np.isnan(stated))
    if len(unread) in (0, len(stated)):
        return stated
    unread = unread[np.argsort(truth[unread], kind="stable")]
    low, high = np.nanmin(stated), np.nanmax(stated)
    # From 0 to 1, with the unread at 0. Halving first keeps the range of two huge replies finite.
    x = np.nan_to_num(ratio(stated / 2 - low / 2, high / 2 - low / 2))
    y, k = truth - truth.mean(), np.arange(len(unread) + 1)
    covariance = x @ y + np.append(0, np.cumsum(y[unread]))
    variance = x @ x + k - (x.sum() + k) ** 2 / len(x)
    worst = np.argmin(ratio(covariance, np.sqrt(variance), otherwise=0))
    filled = stated.copy()
    filled[unread[:worst]], filled[unread[worst:]] = high, low
    return filled
