"""A measurement, such as a size or an age, scored by its mean absolute error and by Pearson's r."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, weighted_mean
from medtasks.parsing import parse_number
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.baselines import from_attributes
from medtasks.scoring.number import PEARSON, Level, NumberScorer
from medtasks.scoring.protocols import FittedBaselines

_BEYOND_ANY = 1e15  # no measurement is so large, and sums of larger ones overflow
_FEW = 5  # a median of fewer answers would nearly be each item's own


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
        columns = NumberScorer(self.options).statistics([Level(gold.value, 0) for gold in golds], answers)
        truth, stated = columns["truth"], columns["stated"]
        values = np.append(truth, stated)
        worst = np.maximum(truth - np.nanmin(values), np.nanmax(values) - truth)
        return {"mae": np.where(np.isnan(stated), worst, np.abs(stated - truth)), **columns}

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        error = weighted_mean(statistics["mae"], weights)
        if np.isnan(statistics["stated"]).all():
            error = np.full_like(error, np.nan)
        return {"mae": error} | NumberScorer(self.options).aggregate(statistics, weights)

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
