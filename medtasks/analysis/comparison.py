"""`compare`: which results are paired, and the table of their differences with its notes."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from math import nan
from typing import TYPE_CHECKING, Any

from medtasks.analysis.controls import ControlEffect, why_no_effect
from medtasks.analysis.differences import (
    ComparisonTable,
    Difference,
    Pair,
    asked_differently,
    item_ids,
    require_same_items,
)
from medtasks.analysis.outcomes import Outcome, outcomes
from medtasks.core.errors import DataError, OptionError, did_you_mean
from medtasks.runs.frames import frame
from medtasks.runs.run import Run
from medtasks.runs.task_run import RESCORED

if TYPE_CHECKING:
    from pandas import DataFrame


def compare(runs: Sequence[Run], names: Sequence[str] = ()) -> "DataFrame":
    """Return a row for each main metric of every two runs or, given one run, of every two of its tasks."""
    if len(names) > 2 or (len(names) == 2 and len(runs) > 2) or (len(names) == 1 and len(runs) == 1):
        raise OptionError("Give --tasks one name that the runs share, or two names: the first run's and the second's.")
    paired = [pair for two in list(combinations(runs, 2)) or [(runs[0], runs[0])] for pair in _pairs(*two, names)]
    for pair in paired:
        require_same_items(*pair)
    table, rows = ComparisonTable.of(runs, paired), []
    for first, second in paired:
        gaps = [gap for metric in first.metrics if (gap := table.difference(first, second, metric))]
        notes = "\n".join(_notes(first, second, gaps, table))
        undefined = Difference(first.metrics[0], nan, nan, nan, 0, 0, None, "it is undefined", None, None)
        rows += [_row(first, second, gap, notes) for gap in gaps or [undefined]]
    for each in table.joint_gains():
        if not names or each.both.name in names:
            row = _row(each.both, each.better, each.gain, "The gain of both inputs over the better one.")
            rows.append(row | {"better_input": each.better_input})
    numbers = ["first_value", "second_value", "difference", "low", "high", "p", "p_holm", "worse_by"]
    found = frame((list(row.values()) for row in rows), list(rows[0]), numbers)
    alone = {name for run in runs for name in run.tasks} - {each.name for pair in paired for each in pair}
    found.attrs["unpaired"] = sorted(alone) if len(runs) > 1 and not names else []
    return found


def _row(first: Outcome, second: Outcome, gap: Difference, notes: str) -> dict[str, Any]:
    low, high = gap.interval or (None, None)
    loss = gap if gap.metric in first.assessment.lower_is_better else gap.negated()
    return {
        "task": " against ".join(dict.fromkeys((first.name, second.name))),
        "first": first.run.model,
        "second": second.run.model,
        "metric": gap.metric,
        "first_value": gap.first,
        "second_value": gap.second,
        "difference": gap.difference,
        "low": low,
        "high": high,
        "p": gap.p,
        "p_holm": gap.p_holm,
        "tested": gap.p_holm is not None,
        "separated": gap.separates,
        "items": gap.items,
        "patients": gap.patients,
        "notes": notes,
        "verdict": gap.verdict,
        "why_not_tested": gap.no_interval or "",
        "is_headline": gap.metric == first.assessment.headline,
        "worse_by": max(loss.interval[0], 0) if loss.interval and loss.separates and loss.difference > 0 else None,
        "first_task": first.name,
        "second_task": second.name,
        "first_run": str(first.run.origin),
        "second_run": str(second.run.origin),
        "better_input": "",
        "label": first.metric(gap.metric).label,
        "scale": first.metric(gap.metric).scale,
    }


def _pairs(first: Run, second: Run, names: Sequence[str]) -> list[Pair]:
    """Return the results to compare: those named, or else those of one name and any others on the same items."""
    left, right = outcomes(first), outcomes(second)
    if names:
        ours, theirs = _named(left, names[0], first), _named(right, names[-1], second)
        if set(ours.metrics).isdisjoint(theirs.metrics):
            raise OptionError(f"{ours.name} and {theirs.name} share no metric. Name two tasks of one kind.")
        return [(ours, theirs)]
    if first is second:
        found, others = [], list(combinations(left.values(), 2))
    else:
        found = [(left[name], right[name]) for name in left if name in right]
        others = [(left[a], right[b]) for a, b in product(left, right) if a not in right or b not in left]
    found += [
        (a, b)
        for a, b in others
        if a.metrics[0] in b.metrics and item_ids(a) == item_ids(b) and not (a.group or b.group)
    ]
    if not found and first is second:
        found = [(each, each) for each in left.values()]
    if not found:
        held = "; ".join(dict.fromkeys(f"{run.origin} has {', '.join(run.tasks)}" for run in (first, second)))
        raise DataError(f"No two tasks hold the same items: {held}. Run the same --tasks, data and --limit.")
    return found


def _notes(first: Outcome, second: Outcome, found: Sequence[Difference], table: ComparisonTable) -> Iterator[str]:
    is_one_name = first.run.identity.name == second.run.identity.name
    if unlike := first.unlike(second) if is_one_name else asked_differently(first, second):
        yield f"The two differ in {', '.join(unlike)}."
    if first.fingerprints != second.fingerprints:
        yield "The ids agree, but the wording, answers or files of the items do not."
    if stamps := sorted({*first.stamps, *second.stamps} - {"control"}):
        yield f"One or both are marked {', '.join(stamps)}."
    if first.basis != second.basis:
        yield f"The scores rest on {first.assessment.basis} and on {second.assessment.basis}, so they are not alike."
    if outside := [each.metric for each in found if each.metric in first.assessment.outside]:
        yield f"Outside scores, which medtasks did not compute: {', '.join(outside)}."
    for each in dict.fromkeys((first, second)):
        earlier = (warning for warning in each.assessment.warnings if warning.kind in RESCORED)
        yield from (f"{each.run.origin}: {warning.message} This comparison uses the latter." for warning in earlier)
    compared = {each.metric: each for each in found}
    for metric in first.metrics:
        counts = [_counted(each, metric) for each in (first, second)]
        if metric in compared and compared[metric].items < max(counts):
            yield f"{metric} uses the {compared[metric].items:,} items that count in both."
        elif metric not in compared and any(counts):
            yield f"{metric} is not compared: it is undefined for one of the two, or cannot be resampled."
    for run, control in (first, second), (second, first):
        if effect := ControlEffect.of(table, run, control):
            gain = effect.gain
            yield f"The gain over the {effect.control} control is {gain.difference:.4g} {gain.metric}."
            yield effect.meaning
        elif reason := why_no_effect(run, control):
            yield reason


def _counted(outcome: Outcome, metric: str) -> int:
    return sum(
        int(task.scored.counted(metric).sum()) for task in outcome.tasks.values() if metric in task.scored.values
    )


def _named(known: dict[str, Outcome], name: str, run: Run) -> Outcome:
    if name not in known:
        raise OptionError(f"{run.origin} has no {name!r}.{did_you_mean(name, known)} It has: {', '.join(known)}.")
    return known[name]
