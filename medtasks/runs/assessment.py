"""A task's or a group's scores with their intervals, baselines and notices, and their summary as text."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict, computed_field

from medtasks.core.metric import Metric
from medtasks.core.notices import Notice
from medtasks.metrics.intervals import Estimate, Interval
from medtasks.scoring.base import Rows

MANY = 0.1  # the share of the items above which unread replies get a warning, and unanswered ones bar ranking
_RAISE_THE_BUDGET = "Raise --gen_kwargs max_gen_toks=N."


class Assessment(BaseModel):
    model_config = ConfigDict(frozen=True)

    headline: str
    main: tuple[str, ...] = ()  # the metrics that lead the result; formats 1 and 2 have only the task's own
    values: dict[str, float | None]
    undefined: dict[str, str]  # why a value is None
    counts: dict[str, int]
    items: int
    patients: int
    intervals: dict[str, Interval] = {}
    errors: dict[str, float] = {}  # the standard error of each metric that has an interval
    no_interval: dict[str, str] = {}  # why a metric that should have one has none
    patients_counted: dict[str, int] = {}  # for each metric of those two
    items_counted: dict[str, int] = {}  # for each metric that only some items count towards
    floors: dict[str, dict[str, float]]  # the baselines: for each metric, what each strategy earns without the image
    lower_is_better: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    details: dict[str, Rows] = {}  # small tables from the Scorer, such as each finding's counts
    basis: str | None = None  # what the scores rest on, where runs can differ in that
    outside: tuple[str, ...] = ()  # the metrics that were made elsewhere

    def completed(self, resampled: Mapping[str, Estimate]) -> Self:
        """Add the intervals of these estimates, and the warnings that follow from the figures."""
        update = {
            "intervals": {name: bounds for name, each in resampled.items() if (bounds := each.interval)},
            "errors": {name: each.error for name, each in resampled.items() if each.interval},
            "no_interval": {name: reason for name, each in resampled.items() if (reason := each.why_no_interval)},
            "patients_counted": {name: each.patients for name, each in resampled.items()},
        }
        return self.model_copy(update=update).with_warnings()

    def with_warnings(self) -> Self:
        """Add the warnings that follow from the figures."""
        return self.with_notices(*(Notice.of(kind, message) for kind, message in self._warnings()))

    def with_notices(self, *notices: Notice) -> Self:
        return self.model_copy(update={"notices": tuple(dict.fromkeys([*self.notices, *notices]))})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(notice for notice in self.notices if notice.level == "warning")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(notice.message for notice in self.notices if notice.level == "note")

    @property
    def metrics(self) -> dict[str, float | None]:
        """The values and the counts, as the harness's table lists them."""
        return {**self.values, **self.counts}

    def baseline(self, metric: str) -> tuple[str, float] | None:
        """Return the strongest strategy that sees no image, and its score."""
        return _strongest(self.floors.get(metric, {}), metric in self.lower_is_better)

    def _warnings(self) -> Iterator[tuple[str, str]]:
        value, baseline, counts = self.values[self.headline], self.baseline(self.headline), self.counts
        if value is not None and baseline:
            sign, better = (-1, "better than") if self.headline in self.lower_is_better else (1, "above")
            earned = f"its baseline: {baseline[0]} earns {baseline[1]:.4g}."
            if sign * (value - baseline[1]) <= 1e-9:
                yield "baseline_not_beaten", f"{self.headline} is not {better} {earned}"
            elif any(sign * (end - baseline[1]) <= 1e-9 for end in self.intervals.get(self.headline, ())):
                yield "near_baseline", f"{self.headline} is not shown to be {better} {earned}"
        if (unparsed := counts.get("unparsed", 0)) > MANY * self.items:
            yield "unread_replies", f"{unparsed:,} of {self.items:,} replies could not be read, and count as wrong."
        if unclosed := counts.get("unclosed_reasoning"):
            yield "unclosed_reasoning", f"{unclosed:,} replies ended while still reasoning. {_RAISE_THE_BUDGET}"
        if truncated := counts.get("truncated"):
            yield "truncated", f"{truncated:,} of {self.items:,} replies were cut at their budget. {_RAISE_THE_BUDGET}"
        if refused := counts.get("refused"):
            yield "refused", f"The server refused {refused:,} of {self.items:,} items, which count as wrong."


def strongest_baseline(
    floors: Mapping[str, Mapping[str, float]], metric: str, lower_is_better: bool
) -> tuple[str, float] | None:
    """Return the strategy that earns the best value of a metric, and that value, given all that each earns."""
    return _strongest(baselines_of(metric, floors), lower_is_better)


def _strongest(earned: Mapping[str, float], lower_is_better: bool) -> tuple[str, float] | None:
    return (min if lower_is_better else max)(earned.items(), key=lambda each: each[1], default=None)


def baselines_of(metric: str, floors: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """Return what each strategy earns of one metric, given all that each earns."""
    return {name: values[metric] for name, values in floors.items() if not math.isnan(values.get(metric, math.nan))}


def number(value: float | None) -> str:
    return Metric.undeclared("").text(value)


def described(
    title: str, about: Iterable[str], assessment: Assessment, metrics: Sequence[Metric], others: Sequence[Metric] = ()
) -> str:
    """Return a task's or a group's `metrics` in full, the values of any `others`, and its notices."""
    size = _counted(assessment.items, "item"), _counted(assessment.patients, "patient")
    lines = [f"{title} ({', '.join([*size, *about])})"]
    lines += [f"  {in_full(each, assessment)}" for each in metrics if each.name in assessment.values]
    rest = ", ".join(f"{each.name}={each.with_unit(assessment.metrics[each.name])}" for each in others)
    lines += textwrap.wrap(rest, 100, initial_indent="  Also: ", subsequent_indent="    ")
    lines += [f"  Warning: {warning.message}" for warning in assessment.warnings]
    lines += [f"  Note: {note}" for note in assessment.notes]
    return "\n".join(lines)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_full(metric: Metric, assessment: Assessment) -> str:
    """Return a metric's name and value, with its interval and its baseline."""
    name, shown = metric.name, metric.with_unit
    if name in assessment.undefined:
        return f"{name} undefined: {assessment.undefined[name]}"
    parts = [f"{name} {shown(assessment.values[name])}"]
    if bounds := assessment.intervals.get(name):
        counted = assessment.patients_counted.get(name, assessment.patients)
        whose = f" from {counted:,} patients" if counted < assessment.patients else ""
        parts.append(f"95% interval {shown(bounds[0])} to {shown(bounds[1])}{whose}")
    if baseline := assessment.baseline(name):
        parts.append(f"baseline {shown(baseline[1])} ({baseline[0]})")
    if reason := assessment.no_interval.get(name):
        parts.append(f"no interval: {reason}")
    return ", ".join(parts)
