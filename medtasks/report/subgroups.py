"""Every model's headline in each subgroup of a task, without the subgroups that are too small to be anonymous."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from medtasks.analysis.differences import ALPHA
from medtasks.analysis.subgroups import Breakdown, breakdowns
from medtasks.core.messages import progress
from medtasks.core.metric import Metric
from medtasks.metrics.intervals import MIN_PATIENTS, Interval
from medtasks.report.contents import Contents, Result
from medtasks.report.entries import Entry
from medtasks.report.scores import Axis
from medtasks.runs.subgroups import Subgroup, attributes_of
from medtasks.runs.task_run import TaskRun

MOST_SUBGROUPS = 12


@dataclass(frozen=True)
class Score:
    value: float | None
    interval: Interval | None
    baseline: float | None
    items: int
    patients: int
    gap: float | None  # to the reference subgroup
    p_holm: float | None

    @property
    def differs(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA


@dataclass(frozen=True)
class Split:
    """One task by one attribute, for the models that were scored on the same items."""

    task: str
    attribute: str
    metric: Metric
    reference: str
    scores: Mapping[Entry, Mapping[str, Score]]
    notes: Sequence[str]

    @property
    def subgroups(self) -> Mapping[str, Score]:
        """The first model's scores, whose sizes are every model's."""
        return next(iter(self.scores.values()))

    @property
    def axis(self) -> Axis:
        scores = (each for row in self.scores.values() for each in row.values())
        marks = (mark for each in scores for mark in (each.value, *(each.interval or ())) if mark is not None)
        return Axis.around(marks, self.metric.is_percentage)


def splits_of(contents: Contents, results: Sequence[Result]) -> tuple[list[Split], list[str]]:
    """Return a task's splits, and a sentence on each attribute that has none."""
    alike: dict[object, Split] = {}
    left_out = []
    for entry, outcome in progress(results, "Scoring subgroups"):
        if outcome.group or "control" in outcome.stamps:
            continue
        task = outcome.tasks[outcome.name]
        sizes = {name: _values(task, name) for name in attributes_of(task)}
        wanted = [name for name, size in sizes.items() if 1 < size <= MOST_SUBGROUPS]
        left_out += [
            f"{name} has {size:,} values, which is too many to show. Use `medtasks score RUN --by {name}`."
            for name, size in sizes.items()
            if size > MOST_SUBGROUPS
        ]
        for each in breakdowns(replace(outcome.run, tasks={outcome.name: task}), wanted):
            shown = list(each.subgroups) if contents.may_name_few(outcome) else _anonymous(each.subgroups)
            if not shown:
                left_out.append(f"The subgroups of {each.attribute} are too small to be anonymous, and are hidden.")
                continue
            is_shown = any(group.name == each.reference for group in shown)
            notes = each.notes if len(shown) == len(each.subgroups) else [_hidden(len(each.subgroups) - len(shown))]
            bare = Split(each.task, each.attribute, outcome.metric(each.metric), each.reference * is_shown, {}, [])
            key = each.attribute, each.metric, bare.reference, outcome.fingerprints, *(group.name for group in shown)
            split = alike.get(key, bare)
            scores = {**split.scores, entry: dict(_scores(each, shown, is_shown))}
            alike[key] = replace(split, scores=scores, notes=list(dict.fromkeys([*split.notes, *notes])))
    return list(alike.values()), list(dict.fromkeys(left_out))


def _values(task: TaskRun, attribute: str) -> int:
    """Count an attribute's values. Ages are banded, so theirs are never too many."""
    values = {item.attributes.get(attribute) for item in task.items}
    is_banded = attribute.casefold() == "age" and not any(isinstance(value, str) for value in values)
    return min(len(values), MOST_SUBGROUPS) if is_banded else len(values)


def _anonymous(groups: Sequence[Subgroup]) -> list[Subgroup]:
    """Drop the small subgroups, and more until those dropped are not small together: the total would reveal them."""
    rising = sorted(groups, key=lambda group: group.patients)
    hidden = [group for group in rising if group.is_too_small]
    while hidden and len(hidden) < len(rising) and sum(group.patients for group in hidden) < MIN_PATIENTS:
        hidden.append(rising[len(hidden)])
    return [group for group in groups if all(group is not each for each in hidden)]


def _hidden(count: int) -> str:
    return (
        f"{count} of the subgroups are hidden: those with fewer than {MIN_PATIENTS} patients, and any from which their "
        "scores could be worked out."
    )


def _scores(breakdown: Breakdown, shown: Sequence[Subgroup], with_gaps: bool) -> Iterator[tuple[str, Score]]:
    metric, gaps = breakdown.metric, {gap.subgroup: gap for gap in breakdown.gaps if with_gaps}
    for group in shown:
        interval = None if group.why_no_interval(metric) else group.estimates[metric].interval
        tested = (gap.difference, gap.p_holm) if (gap := gaps.get(group.name)) else (None, None)
        sizes = group.items, group.patients
        yield group.name, Score(group.values[metric], interval, group.baselines.get(metric), *sizes, *tested)
