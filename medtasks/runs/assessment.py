"""A task's or a group's scores with what a reviewer needs beside them: intervals, baselines and warnings."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, ConfigDict, computed_field

from medtasks.core.errors import OptionError, some
from medtasks.core.notices import Notice
from medtasks.metrics.intervals import Estimate, Interval
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.estimates import estimates
from medtasks.scoring.base import Rows
from medtasks.scoring.judge import REFERENCE

if TYPE_CHECKING:
    from medtasks.runs.task_run import TaskRun

MANY = 0.1  # the share of the items above which unread replies and unscored verdicts get a warning
MIDDLE_RATING = 5.5  # of 1 to 10. The references are right, so a sound judge puts them above it.
_RAISE_THE_BUDGET = "Raise --gen_kwargs max_gen_toks=N."


class Assessment(BaseModel):
    model_config = ConfigDict(frozen=True)

    headline: str
    values: dict[str, float | None]
    undefined: dict[str, str]  # why a value is None
    counts: dict[str, int]
    items: int
    patients: int
    intervals: dict[str, Interval] = {}
    no_interval: dict[str, str] = {}  # why a metric that should have one has none
    patients_counted: dict[str, int] = {}  # for each metric of those two
    items_counted: dict[str, int] = {}  # for each metric that only some items count towards
    floors: dict[str, dict[str, float]]  # the baselines: for each metric, what each strategy earns without the image
    lower_is_better: tuple[str, ...] = ()
    notes: tuple[str, ...]
    warnings: tuple[Notice, ...] = ()
    details: dict[str, Rows] = {}  # small tables from the Scorer, such as each finding's counts
    basis: str | None = None  # what the scores rest on, where runs can differ in that
    outside: tuple[str, ...] = ()  # the metrics that were made elsewhere

    @classmethod
    def of(cls, run: "TaskRun") -> Self:
        """Score a run afresh."""
        scored, main = run.scored, run.setup.task.metrics
        scorer, golds, statistics = scored.scorer, scored.golds, scored.statistics
        known = main_metrics(run.setup.task, scored.values)
        defined = {name: value for name, value in scored.values.items() if not math.isnan(value)}
        floors, counted = scored.floors(), {name: int(scored.counted(name).sum()) for name in scored.values}
        outside = [f"Outside scores, which medtasks did not compute: {', '.join(run.outside)}."] * bool(run.outside)
        bare = cls(
            headline=next((name for name in known if name in defined), known[0]),
            values={name: defined.get(name) for name in scored.values},
            undefined={name: scorer.why_undefined(name) for name in scored.values if name not in defined},
            counts=scored.counts,
            items=len(run.items),
            patients=len({item.patient for item in run.items}),
            items_counted={name: count for name, count in counted.items() if count < len(run.items)},
            floors={name: found for name in defined if (found := _baselines_of(name, floors)) or name in main},
            lower_is_better=scorer.lower_is_better,
            notes=(*run.setup.notes, *scorer.notes(golds, statistics), *outside),
            warnings=(*run.setup.warnings, *scorer.warnings(golds, statistics)),
            details=scorer.details(golds, statistics),
            basis=scorer.basis(statistics),
            outside=tuple(run.outside),
        )
        return bare.completed(estimates(run, {*main, *scored.ceiling, *run.outside}))

    def completed(self, resampled: Mapping[str, Estimate]) -> Self:
        """Add the intervals of these estimates, and the warnings that follow from the figures."""
        update = {
            "intervals": {name: bounds for name, each in resampled.items() if (bounds := each.interval)},
            "no_interval": {name: reason for name, each in resampled.items() if (reason := each.why_no_interval)},
            "patients_counted": {name: each.patients for name, each in resampled.items()},
        }
        return self.model_copy(update=update).with_warnings()

    def with_warnings(self) -> Self:
        found = [Notice(kind=kind, message=message) for kind, message in self._warnings()]
        return self.model_copy(update={"warnings": (*found, *self.warnings)})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flags(self) -> tuple[str, ...]:
        """The warnings' messages, under the key that the first release gave them."""
        return tuple(warning.message for warning in self.warnings)

    @property
    def metrics(self) -> dict[str, float | None]:
        """The values and the counts, as the harness's table lists them."""
        return {**self.values, **self.counts}

    def baseline(self, metric: str) -> tuple[str, float] | None:
        """Return the strongest strategy that sees no image, and its score."""
        return _strongest(self.floors.get(metric, {}), metric in self.lower_is_better)

    floor = baseline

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
        if (unscored := counts.get("unscored", 0)) > MANY * self.items:
            left = f"The judge left {unscored:,} of {self.items:,} replies unscored, and its score leaves them out."
            yield "unjudged_replies", left
        if (rating := self.values.get(REFERENCE)) is not None and rating < MIDDLE_RATING:
            rates = f"The judge rates the right answers {rating:.1f} out of 10"
            yield "weak_judge", f"{rates}, so a score relative to them means little. Use a stronger judge."


def main_metrics(spec: TaskSpec, given: Collection[str]) -> list[str]:
    """Return those of a task's main metrics that its Scorer gives. If it gives none, raise."""
    if known := [name for name in spec.metrics if name in given]:
        return known
    raise OptionError(f"{spec.name} gives none of its `metrics:` ({some(spec.metrics)}). It gives: {some(given, 20)}.")


def strongest_baseline(
    floors: Mapping[str, Mapping[str, float]], metric: str, lower_is_better: bool
) -> tuple[str, float] | None:
    """Return the strategy that earns the best value of a metric, and that value, given all that each earns."""
    return _strongest(_baselines_of(metric, floors), lower_is_better)


def _strongest(earned: Mapping[str, float], lower_is_better: bool) -> tuple[str, float] | None:
    return (min if lower_is_better else max)(earned.items(), key=lambda each: each[1], default=None)


def _baselines_of(metric: str, floors: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    return {name: values[metric] for name, values in floors.items() if not math.isnan(values.get(metric, math.nan))}
