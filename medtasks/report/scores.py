"""A score with its interval and baseline, ready to print."""

from dataclasses import dataclass
from typing import Self

from medtasks.analysis.outcomes import Outcome
from medtasks.core.metric import Metric
from medtasks.exchange.public import PublicResult
from medtasks.metrics.intervals import Interval
from medtasks.protocol.catalog import catalog
from medtasks.report.entries import printable
from medtasks.report.glossary import counted
from medtasks.sources.catalog import SOURCES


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


def patients(outcome: PublicResult) -> str:
    """Return how many patients a result rests on. Unless its sources are known to name them, an image may stand in."""
    count = outcome.assessment.patients
    are_named = all(name in SOURCES and SOURCES[name].names_patients for name in outcome.sources)
    return counted(count, "patient") + f" or {'stand-in' if count == 1 else 'stand-ins'}" * (not are_named)
