"""One run's result on one task or group. Comparisons, rankings and replicates treat both alike."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from medtasks.core.metric import Metric
from medtasks.core.notices import Notice, barring_kinds
from medtasks.metrics.intervals import Estimate
from medtasks.metrics.label_table import PROBABILITIES, RANKS
from medtasks.protocol.catalog import catalog
from medtasks.protocol.spec import GroupSpec
from medtasks.runs.assessment import Assessment, described
from medtasks.runs.groups import group_estimate, group_weights
from medtasks.runs.identity import differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun, declaration, estimates


@dataclass(frozen=True, eq=False)
class Outcome:
    run: Run
    name: str
    group: GroupSpec | None = None

    @cached_property
    def tasks(self) -> dict[str, TaskRun]:
        """The task itself, or those that have a part in the group's scores."""
        if not (group := self.group):
            return {self.name: self.run.tasks[self.name]}
        return {name: self.run.tasks[name] for m in group.metrics for name in group_weights(group, m, self.run.tasks)}

    @cached_property
    def assessment(self) -> Assessment:
        return self.run.group_assessments[self.name] if self.group else self.run.tasks[self.name].assessment

    @property
    def metrics(self) -> tuple[str, ...]:
        """The main ones, and then any that were made elsewhere."""
        if self.group:
            return tuple(each.metric for each in self.group.metrics)
        return (*(self.assessment.main or self.tasks[self.name].setup.task.metrics), *self.tasks[self.name].outside)

    def metric(self, name: str) -> Metric:
        """Return the declaration of one of its values or counts."""
        return declaration(name, self.tasks.values())

    @cached_property
    def stamps(self) -> tuple[str, ...]:
        """The kinds of the warnings that bar it from ranking, such as "limited". A group bears those of its tasks."""
        return barring_kinds(self.assessment.notices)

    @property
    def warnings(self) -> list[Notice]:
        return list(self.assessment.warnings)

    @property
    def why_unranked(self) -> tuple[str, ...]:
        """Its stamps, and "undefined" if its headline is."""
        return self.stamps + (("undefined",) if self.assessment.values[self.assessment.headline] is None else ())

    @property
    def basis(self) -> str | None:
        """What its scores rest on, for comparing. Ranking scores earn the same areas as probabilities."""
        return PROBABILITIES if self.assessment.basis == RANKS else self.assessment.basis

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return tuple(task.setup.fingerprint for task in self.tasks.values())

    @cached_property
    def item_ids(self) -> tuple[tuple[str, ...], ...]:
        return tuple(tuple(item.id for item in task.items) for task in self.tasks.values())

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What made the score, beside the model. Where a group's tasks differ, a setting is given for each."""
        each = {name: self.run.settings(name) for name in self.tasks}
        merged = {}
        for key in dict.fromkeys(key for settings in each.values() for key in settings):
            values = {name: settings[key] for name, settings in each.items() if key in settings}
            first = next(iter(values.values()))
            merged[key] = first if all(value == first for value in values.values()) else values
        return merged

    def unlike(self, other: "Outcome", but: Collection[str] = ()) -> list[str]:
        """Return a phrase for each way in which two results' models, or the ways they were asked, differ."""
        return self.run.identity.differences(other.run.identity, but) + differences(self.settings, other.settings, but)

    def estimate(self, metric: str, kept: Mapping[str, np.ndarray] | None = None) -> Estimate | None:
        """Return a main metric with its resamples, over each task's `kept` items or over all."""
        return (self._estimates(kept) if kept else self._over_all).get(metric)

    def summary(self) -> str:
        if self.group:
            return described(
                f"{self.name}, a group", self.stamps, self.assessment, list(map(self.metric, self.metrics))
            )
        return self.tasks[self.name].summary(every_metric=True)

    @cached_property
    def _over_all(self) -> dict[str, Estimate]:
        return self._estimates({})

    def _estimates(self, kept: Mapping[str, np.ndarray]) -> dict[str, Estimate]:
        if not (group := self.group):
            return estimates(self.tasks[self.name], self.metrics, kept.get(self.name))
        return {m.metric: found for m in group.metrics if (found := group_estimate(group, m, self.tasks, kept))}


def outcomes(run: Run) -> dict[str, Outcome]:
    """Return a run's tasks, then its groups."""
    groups = {name: Outcome(run, name, catalog().groups[name]) for name in run.groups}
    return {name: Outcome(run, name) for name in run.tasks} | groups
