"""A task's scores for each subgroup of its items, such as women or patients of 80 and over."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from medtasks.core.errors import OptionError, did_you_mean
from medtasks.metrics.intervals import MIN_PATIENTS, Estimate
from medtasks.runs.assessment import strongest_baseline
from medtasks.runs.task_run import TaskRun, estimates_of
from medtasks.scoring.scored import Scored

MISSING = "missing"
AGE_BANDS = ((18, "0-17"), (40, "18-39"), (60, "40-59"), (80, "60-79"), (float("inf"), "80+"))
MAX_SUBGROUPS = 100


@dataclass(frozen=True, eq=False)
class Subgroup:
    name: str
    items: int
    patients: int
    values: Mapping[str, float | None]  # of each metric; None where it is undefined in this subgroup
    estimates: Mapping[str, Estimate]
    _whole: Scored
    _kept: np.ndarray

    @cached_property
    def baselines(self) -> dict[str, float]:
        floors, metrics = self._whole.floors(self._kept), self._whole.metrics
        best = {m: strongest_baseline(floors, m, metrics[m].lower_is_better) for m in self.values}
        return {metric: found[1] for metric, found in best.items() if found}

    @property
    def is_too_small(self) -> bool:
        return self.patients < MIN_PATIENTS

    def why_no_interval(self, metric: str) -> str | None:
        if self.is_too_small:
            return f"the subgroup is too small ({self.patients} of the {MIN_PATIENTS} patients needed)"
        if metric in self.estimates:
            return self.estimates[metric].why_no_interval
        return "it is undefined in this subgroup" if self.values[metric] is None else "it cannot be resampled"


def attributes_of(task: TaskRun) -> list[str]:
    """Return the attributes that any of a task's items has."""
    return list(dict.fromkeys(name for item in task.items for name in item.attributes))


def tasks_with(tasks: Mapping[str, TaskRun], attribute: str) -> dict[str, tuple[TaskRun, str]]:
    """Return the tasks that have an attribute, each with its own spelling of it. If none has, raise."""
    spelt = {name: {each.casefold(): each for each in attributes_of(task)} for name, task in tasks.items()}
    wanted = attribute.strip().casefold()
    if found := {name: (task, spelt[name][wanted]) for name, task in tasks.items() if wanted in spelt[name]}:
        return found
    known = sorted({each for names in spelt.values() for each in names.values()})
    advice = f"They have: {', '.join(known)}." if known else "They have none. A run of medtasks 0.1 recorded none."
    raise OptionError(f"No item has the attribute {attribute!r}.{did_you_mean(attribute, known)} {advice}")


def subgroups(task: TaskRun, attribute: str, metrics: Collection[str] = ()) -> list[Subgroup]:
    """Score each subgroup of an attribute. Ages are banded, and the items that lack a value are a subgroup too.

    Only `metrics` get intervals, or else all that get one in the whole task.
    """
    labels = _labels(attribute, [item.attributes.get(attribute) for item in task.items])
    names = sorted(set(labels), key=lambda name: (name == MISSING, name))
    if len(names) > MAX_SUBGROUPS:
        raise OptionError(f"{attribute} has {len(names):,} values, and the limit is {MAX_SUBGROUPS}. Band it first.")
    column = np.array(labels)
    return [_subgroup(task, name, column == name, metrics) for name in names]


def _labels(attribute: str, values: Sequence[str | float | None]) -> list[str]:
    def label(value: str | float | None) -> str:
        if isinstance(value, str):
            return value or MISSING
        if value is None or not np.isfinite(value):
            return MISSING
        return next(band for end, band in AGE_BANDS if value < end) if attribute.casefold() == "age" else f"{value:g}"

    return list(map(label, values))


def _subgroup(task: TaskRun, name: str, kept: np.ndarray, metrics: Collection[str]) -> Subgroup:
    scored, part = task.scored, task.scored.part(kept)
    values = {
        m: None if np.isnan(value) else value
        for m, value in (dict.fromkeys(scored.values, np.nan) | part.values).items()
    }
    return Subgroup(
        name=name,
        items=int(kept.sum()),
        patients=len({item.patient for item in compress(task.items, kept)}),
        values=values,
        estimates=estimates_of(part, metrics or {*task.assessment.main, *scored.ceiling, *task.outside}),
        _whole=scored,
        _kept=kept,
    )
