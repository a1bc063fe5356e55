"""Subgroup scores and gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from medtasks.metrics.intervals import Interval, holm
from medtasks.runs.run import Run
from medtasks.runs.subgroups import MISSING, Subgroup, subgroups, tasks_with
from medtasks.scoring.labels import OPERATING_POINT


@dataclass(frozen=True)
class Gap:
    """A subgroup's headline score less the reference's."""

    subgroup: str
    difference: float
    interval: Interval | None
    p: float | None  # None if it was not tested
    p_holm: float | None = None  # corrected for all the gaps that were tested with it


@dataclass(frozen=True)
class Breakdown:
    """One task by one attribute."""

    task: str
    attribute: str
    metric: str
    subgroups: Sequence[Subgroup]
    reference: str  # the subgroup with the most patients
    gaps: Sequence[Gap]
    notes: Sequence[str]


def breakdowns(run: Run, attributes: Sequence[str], with_rates: bool = False) -> list[Breakdown]:
    """Break each task down by each attribute that it has, with one correction over all the gaps.

    `with_rates` adds sensitivity, specificity, PPV and NPV to the headline, where thresholds were chosen.
    """
    found = []
    for attribute in attributes:
        for name, (task, spelt) in tasks_with(run.tasks, attribute).items():
            rates = OPERATING_POINT if with_rates and task.setup.options.get("thresholds") else ()
            groups = subgroups(task, spelt, metrics := list(dict.fromkeys([task.assessment.headline, *rates])))
            found += [_breakdown(name, spelt, metric, groups) for metric in metrics]
    corrected = iter(holm([gap.p for each in found for gap in each.gaps]))
    return [replace(each, gaps=[replace(gap, p_holm=next(corrected)) for gap in each.gaps]) for each in found]


def _breakdown(task: str, attribute: str, metric: str, groups: Sequence[Subgroup]) -> Breakdown:
    reference = max(groups, key=lambda group: (metric in group.estimates, group.name != MISSING, group.patients))
    gaps = [gap for group in groups if group is not reference and (gap := _gap(group, reference, metric))]
    return Breakdown(task, attribute, metric, groups, reference.name, gaps, list(_notes(groups, reference, metric)))


def _gap(group: Subgroup, reference: Subgroup, metric: str) -> Gap | None:
    """Return a subgroup's gap to the reference. A patient who is in both has one weight in a resample."""
    ours, theirs = group.estimates.get(metric), reference.estimates.get(metric)
    if ours is None or theirs is None:
        return None
    if ours.interval is None or theirs.interval is None:
        return Gap(group.name, ours.value - theirs.value, None, None)
    gap = replace(ours - theirs, evidence=[*ours.evidence, *theirs.evidence])
    return Gap(group.name, gap.value, gap.interval, gap.p_value)


def _notes(groups: Sequence[Subgroup], reference: Subgroup, metric: str) -> Iterator[str]:
    def parts(group: Subgroup) -> set[str]:
        return {name for name, value in group.values.items() if name.startswith(f"{metric}_") and value is not None}

    if unlike := [group.name for group in groups if metric in group.estimates and parts(group) != parts(reference)]:
        yield (
            f"In {', '.join(unlike)}, {metric} covers other labels or kinds of item than in {reference.name}, which "
            "may explain a gap."
        )
