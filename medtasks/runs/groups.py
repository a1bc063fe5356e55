"""A group's scores from its tasks', as the harness computes them, with their intervals."""

import math
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from medtasks.core.notices import Notice, barring_kinds
from medtasks.metrics.intervals import Estimate, Evidence, ExampleSets, resample
from medtasks.protocol.catalog import catalog
from medtasks.protocol.spec import GroupMetric, GroupSpec
from medtasks.runs.assessment import Assessment
from medtasks.runs.task_run import TaskRun, estimates


def groups_in(tasks: Mapping[str, TaskRun], asked: Collection[str] = ()) -> list[GroupSpec]:
    """Return the groups whose tasks are all here.

    Where some may be absent, two suffice, or one if the group was asked for.
    """

    def needed(group: GroupSpec) -> int:
        return (1 if group.name in asked else 2) if group.members_may_be_absent else len(group.tasks)

    return [group for group in catalog().groups.values() if len(tasks.keys() & group.tasks) >= needed(group)]


def group_weights(group: GroupSpec, metric: GroupMetric, tasks: Mapping[str, TaskRun]) -> dict[str, int]:
    """Return the weight of each task that has a part in a group's metric."""
    scored = {name: tasks[name].scored for name in group.tasks if name in tasks}
    weights = {
        name: int(task.counted(metric.metric).sum()) if metric.weight_by_size else 1
        for name, task in scored.items()
        if metric.metric in tasks[name].values
    }
    return {name: weight for name, weight in weights.items() if weight}


def group_values(tasks: Mapping[str, TaskRun], asked: Collection[str] = ()) -> dict[str, dict[str, float | None]]:
    return {group.name: values for group in groups_in(tasks, asked) if (values := _values(group, tasks))}


def group_estimate(
    group: GroupSpec, metric: GroupMetric, tasks: Mapping[str, TaskRun], kept: Mapping[str, np.ndarray]
) -> Estimate | None:
    """Return a group's metric over each task's `kept` items, or over all. None if a task's part is undefined."""
    parts, sizes = [], []
    for name in group_weights(group, metric, tasks):
        task = tasks[name]
        part = estimates(task, [metric.metric], kept.get(name)).get(metric.metric)
        if part is None:
            return None
        parts.append(part)
        if metric.weight_by_size:
            sizes.append(_resampled_size(task, kept.get(name, task.scored.counted(metric.metric))))
    if not metric.weight_by_size or not parts:
        return Estimate.mean(parts) if parts else None
    items = [sum((each.items for each in part.evidence), Counter()) for part in parts]
    shares = [each.total() / sum(map(Counter.total, items)) for each in items]
    return Estimate(
        float(np.average([part.value for part in parts], weights=shares)),
        np.average([part.resamples for part in parts], axis=0, weights=sizes),
        [Evidence(sum(items, Counter()))],
        max(part.ceiling for part in parts),
        min(part.bottom for part in parts),
        examples=ExampleSets.of_sum([part.examples for part in parts], shares),
    )


def assess_group(group: GroupSpec, tasks: Mapping[str, TaskRun], assessed: Mapping[str, Assessment]) -> Assessment:
    members, values = [name for name in group.tasks if name in tasks], _values(group, tasks)
    metrics = [metric for metric in group.metrics if values.get(metric.metric) is not None]
    absent = [name for name in group.tasks if name not in tasks]
    floors = {}
    for metric in metrics:
        weights = group_weights(group, metric, tasks)
        own = [baseline[1] for name in weights if (baseline := assessed[name].baseline(metric.metric))]
        if len(own) == len(weights):
            floors[metric.metric] = {"each task's baseline": float(np.average(own, weights=list(weights.values())))}
    counted = {task for metric in group.metrics for task in group_weights(group, metric, tasks)}
    partial = Notice.of("partial", f"This score is partial: it lacks {', '.join(absent)}.")
    barred = barring_kinds([*(each for name in members for each in assessed[name].notices), *[partial] * bool(absent)])
    bare = Assessment(
        headline=metrics[0].metric if metrics else next(iter(values)),
        values=values,
        undefined={name: "it is undefined for one of the tasks" for name, value in values.items() if value is None},
        counts={},
        items=sum(len(tasks[name].items) for name in members if name in counted),
        patients=len({item.patient for name in counted for item in tasks[name].items}),
        floors=floors,
        notices=tuple(partial if kind == "partial" and absent else Notice.of(kind) for kind in barred),
    )
    return bare.completed({m.metric: found for m in metrics if (found := group_estimate(group, m, tasks, {}))})


def _values(group: GroupSpec, tasks: Mapping[str, TaskRun]) -> dict[str, float | None]:
    results: dict[str, float | None] = {}
    for metric in group.metrics:
        if weights := group_weights(group, metric, tasks):
            values = [tasks[name].values[metric.metric] for name in weights]
            mean = float(np.average(values, weights=list(weights.values())))
            results[metric.metric] = None if math.isnan(mean) else mean
    return results


def _resampled_size(task: TaskRun, counted: np.ndarray) -> np.ndarray:
    return resample(lambda weights: {"size": weights @ counted}, [item.patient for item in task.items])["size"]
