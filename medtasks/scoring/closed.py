"""A benchmark's closed questions alone, scored as choices under that benchmark's own name for accuracy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from medtasks.core.metric import Metric
from medtasks.scoring.base import Statistics
from medtasks.scoring.choice import ACCURACY, Choice, OptionScorer

CLOSED_ACC = Metric(
    "closed_acc",
    "Closed accuracy",
    "the share of closed questions answered rightly",
    "fraction",
    undefined="no closed item was run",
)
A_SCORE = replace(
    ACCURACY,
    name="a_score",
    label="Answer accuracy",
    meaning="the share of questions answered rightly, whatever the boxes",
)


class _Renamed(OptionScorer):
    def statistics(self, golds: Sequence[Choice], answers: Sequence[str | None]) -> Statistics:
        return self._renamed(super().statistics(golds, answers))

    def ceiling(self, golds: Sequence[Choice]) -> dict[str, float]:
        return self._renamed(super().ceiling(golds))

    def chance(self, golds: Sequence[Choice]) -> dict[str, float]:
        return self._renamed(super().chance(golds))

    def _renamed(self, percentages: Mapping[str, Any]) -> dict[str, Any]:
        [metric] = self.metrics
        return {metric.name: percentages["accuracy"] / (1 if metric.is_percentage else 100)}


class ClosedAccuracyScorer(_Renamed):
    metrics = (CLOSED_ACC,)


class AScoreScorer(_Renamed):
    metrics = (A_SCORE,)
