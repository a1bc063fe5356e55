"""A number: a gene's level, scored by one Pearson r over all items, or a measurement, which has an error too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, pearson, ratio, weighted_mean
from medtasks.parsing import parse_number
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.baselines import from_attributes
from medtasks.scoring.protocols import FittedBaselines

_BEYOND_ANY = 1e15  # no measurement is so large, and sums of larger ones overflow
_FEW = 5  # a median of fewer answers would nearly be each item's own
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
        return _values(golds, answers)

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


@dataclass(frozen=True)
class Measurement:
    value: float
    question: str  # names the unit, to which a reply in another is converted


class MeasurementScorer(Scorer[Measurement, float], FittedBaselines[Measurement, float]):
    gold_type = Measurement
    metrics = (
        Metric(
            "mae",
            "Mean absolute error",
            "the mean distance of the predicted from the true value",
            lower_is_better=True,
            undefined="no reply could be read",
        ),
        PEARSON,
    )

    def parse(self, reply: str, gold: Measurement) -> float | None:
        value = parse_number(reply, gold.question)
        return value if value is not None and abs(value) < _BEYOND_ANY else None

    def target(self, gold: Measurement) -> str:
        return np.format_float_positional(gold.value, trim="-")

    def statistics(self, golds: Sequence[Measurement], answers: Sequence[float | None]) -> Statistics:
        columns = _values(golds, answers)
        truth, stated = columns["truth"], columns["stated"]
        values = np.append(truth, stated)
        worst = np.maximum(truth - np.nanmin(values), np.nanmax(values) - truth)
        return {"mae": np.where(np.isnan(stated), worst, np.abs(stated - truth)), **columns}

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        error = weighted_mean(statistics["mae"], weights)
        if np.isnan(statistics["stated"]).all():
            error = np.full_like(error, np.nan)
        return {"mae": error, "pearson": pearson(statistics["counted"], statistics["truth"], weights)}

    def ceiling(self, golds: Sequence[Measurement]) -> dict[str, float]:
        return {"mae": 0.0, "pearson": 1.0}

    def chance(self, golds: Sequence[Measurement]) -> dict[str, float]:
        return {"pearson": 0.0}

    def baselines(self, golds: Sequence[Measurement]) -> Mapping[str, Sequence[float]]:
        """Return the median answer to each question that is asked often, and otherwise the median of all."""
        answers: dict[str, list[float]] = {}
        for gold in golds:
            answers.setdefault(gold.question, []).append(gold.value)
        overall = float(np.median([gold.value for gold in golds]))
        medians = {asked: float(np.median(values)) for asked, values in answers.items() if len(values) >= _FEW}
        return {"the median answer": [medians.get(gold.question, overall) for gold in golds]}

    def item_baselines(self, items: Sequence[Item[Measurement]]) -> Mapping[str, Sequence[float]]:
        truth = np.array([[item.gold.value] for item in items])
        low, span = truth.min(), np.ptp(truth) or 1
        shares = from_attributes(items, (truth - low) / span)
        return {} if shares is None else {"attributes alone": (low + span * shares[:, 0]).tolist()}

    def notes(self, golds: Sequence[Measurement], statistics: Statistics) -> list[str]:
        notes = []
        if np.isnan(statistics["stated"]).any():
            notes.append("An unreadable reply counts as the worst one within the range of the answers and replies.")
        if len({gold.question for gold in golds}) > 1:
            notes.append("The questions differ, and mae and pearson pool them. Give each unit a task of its own.")
        return notes


def _values(golds: Sequence[Level | Measurement], answers: Sequence[float | None]) -> Statistics:
    truth, stated = np.array([gold.value for gold in golds]), np.array(answers, dtype=float)
    return {"truth": truth, "stated": stated, "counted": _filled_at_worst(stated, truth)}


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
