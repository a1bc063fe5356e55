"""A score with its interval and baseline, ready to print and to draw."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from medtasks.analysis.outcomes import Outcome
from medtasks.core.metric import Metric
from medtasks.exchange.public import PublicResult
from medtasks.metrics.intervals import Interval
from medtasks.protocol.catalog import catalog
from medtasks.report.entries import printable


@dataclass(frozen=True)
class Reading:
    metric: Metric
    value: float | None
    interval: Interval | None
    baseline: tuple[str, float] | None
    remark: str  # why there is no value, or no interval

    @classmethod
    def of(cls, outcome: Outcome, metric: str | None = None) -> Self:
        """Read the headline, unless a metric is named."""
        assessment = outcome.assessment
        metric = metric or assessment.headline
        return cls(
            outcome.metric(metric),
            assessment.metrics.get(metric),
            assessment.intervals.get(metric),
            assessment.baseline(metric),
            assessment.undefined.get(metric) or assessment.no_interval.get(metric, ""),
        )

    @property
    def marks(self) -> list[float]:
        return [each for each in (self.value, *(self.interval or ()), *(self.baseline or ())[1:]) if each is not None]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, marks: Iterable[float], is_percentage: bool = False) -> Self:
        """Return an axis from 0, or from -1 for a correlation, so that no difference looks larger than it is."""
        least, most = min(spread := [0, 100 * is_percentage, *marks]), max(spread)
        high = next((end for end in (1, 2, 5, 10, 20, 50, 100, 200) if most <= end + 1e-9), most)
        return cls(min(-1, least) if least < -1e-9 else 0, high)

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> Self:
        return cls.around((mark for each in readings for mark in each.marks), readings[0].metric.is_percentage)

    @property
    def ticks(self) -> list[float]:
        return [self.low + (self.high - self.low) * step / 4 for step in range(5)]

    def at(self, value: float) -> float:
        """Return a value's place, from 0 to 100."""
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 1)


def main_metrics(outcome: Outcome) -> list[str]:
    """Return the headline, and then the other main metrics."""
    names = dict.fromkeys([outcome.assessment.headline, *outcome.metrics])
    return [name for name in names if name in outcome.assessment.values]


def title_of(outcome: PublicResult) -> str:
    """Return the title of a task or group. A run that recorded none takes that of this release's task."""
    if outcome.group:
        return f"{outcome.group.title or outcome.name}, overall"
    specs = outcome.specs[outcome.name], catalog().tasks.get(outcome.name)
    return printable(next((spec.title for spec in specs if spec and spec.title), outcome.name))


def fidelity(outcome: PublicResult) -> str:
    """Return a task's fidelity, or those of a group's tasks."""
    return ", ".join(sorted({spec.fidelity for spec in outcome.specs.values()}))
