"""What `compare` and `stress` say of pairs of results: their differences, and what a control does to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from math import nan
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from medtasks.analysis.differences import ComparisonTable, Difference, Pair, how_unlike, require_same_items
from medtasks.analysis.outcomes import Outcome, outcomes
from medtasks.core.errors import DataError, OptionError, did_you_mean
from medtasks.core.metric import Metric
from medtasks.runs.run import Run, frame
from medtasks.runs.task_run import TaskRun

if TYPE_CHECKING:
    from pandas import DataFrame

CHANGED = Metric("changed", "Changed", "the share of answers that a control changes", "percent", interval="none")


class Control(NamedTuple):
    given: str  # what the model gets
    tests: str  # what a change shows the answers to depend on
    removes_input: bool = False  # otherwise the question can still be answered


CONTROLS = {
    "blind": Control("blank images", "the image", removes_input=True),
    "swap": Control("another patient's images", "the patient's own image", removes_input=True),
    "masks_only": Control("the masks without the image", "the image under the masks", removes_input=True),
    "corrupt": Control("degraded images", "the image's quality"),
    "rotate": Control("the options moved by one place", "the options' order"),
    "reword": Control("the question in other words", "the wording"),
}


@dataclass(frozen=True)
class ControlEffect:
    """A run against the same model's under one control."""

    run: Outcome
    control: str
    change: Difference  # of the headline: the control's less the run's
    changed: float | None  # `CHANGED`, among the items with an answer in either run

    @classmethod
    def of(cls, table: ComparisonTable, run: Outcome, control: Outcome) -> Self | None:
        """Return the effect, or None unless `control` ran the same model, asked the same way."""
        if not _is_a_control(run, control) or why_no_effect(run, control):
            return None
        if (change := table.difference(control, run, run.assessment.headline)) is None:
            return None
        differ = [
            ours != theirs
            for name, task in run.tasks.items()
            for ours, theirs in zip(_gists(task), _gists(control.tasks[name]), strict=True)
            if ours is not None or theirs is not None
        ]
        return cls(run, control.settings["control"], change, 100 * fmean(differ) if differ else None)

    @property
    def gain(self) -> Difference:
        """The gain over the control, which is positive where the run is the better."""
        return self.change if self.run.metric(self.change.metric).lower_is_better else self.change.negated()

    @property
    def meaning(self) -> str:
        """One plain sentence on what the figures show."""
        given, tests, removes_input = CONTROLS[self.control]
        if self.changed is None:
            return f"With {given}, as without, no reply could be read."
        moved = f"{CHANGED.text(self.changed)}% of the answers" if self.changed else "no answer"
        falls = self.gain.difference > 0
        if self.change.separates:
            score = f"the score is {'worse' if falls else 'better'}"
            found = f"the model uses {tests}" if falls else f"{tests} misleads the model"
        else:
            score = "the score was not " + ("tested" if self.change.p_holm is None else "shown to differ")
            found = f"nothing here shows that the score comes from {tests}"
        if not removes_input:
            matters = self.changed or self.change.separates
            found = f"the answers depend on {tests}" if matters else f"nothing here shows that {tests} matters"
        return f"With {given}, {moved} changed and {score}: {found}."


def effects_frame(plain: Run, *controls: Run) -> "DataFrame":
    """Return a row for each of a run's tasks and groups, each followed by a row for each control's effect."""
    table, rows, notes = ComparisonTable.of([plain, *controls]), list[Sequence[object]](), []
    for name, run in outcomes(plain).items():
        headline = run.assessment.headline
        metric = headline, run.metric(headline).label, run.metric(headline).scale
        rows.append((name, "none", run.assessment.values[headline], *[None] * 5, "", "", *metric))
        notes += [f"{name}: {warning.message}" for warning in run.warnings]
        for control in (outcomes(each)[name] for each in controls):
            if effect := ControlEffect.of(table, run, control):
                gap = effect.change
                figures = gap.first, gap.difference, *(gap.interval or (None, None)), effect.changed
                rows.append((name, effect.control, *figures, gap.p_holm, gap.verdict, effect.meaning, *metric))
            else:
                undefined = f"{name}: {headline} is undefined, plainly or under {control.settings['control']}."
                notes.append(why_no_effect(run, control) or undefined)
    numbers = ["value", "change", "low", "high", "changed", "p_holm"]
    found = frame(rows, ["task", "control", *numbers, "verdict", "meaning", "metric", "label", "scale"], numbers)
    found.attrs["notes"] = notes
    return found


def why_no_effect(run: Outcome, control: Outcome) -> str | None:
    """Say why a control under the same model's name says nothing of this run, if it does not."""
    if not _is_a_control(run, control):
        return None
    kind = control.settings["control"]
    lead = f"No gain over the {kind} control is given for {run.name}"
    unlike = run.unlike(control, but=["control"]) or ["their items"] * (run.fingerprints != control.fingerprints)
    if unlike:
        return f"{lead}: the two runs also differ in {', '.join(unlike)}."
    is_idle = not CONTROLS[kind].removes_input and _inputs(run) == _inputs(control)
    return f"{lead}: the control leaves its items as they are." if is_idle else None


def _is_a_control(run: Outcome, control: Outcome) -> bool:
    is_same = (run.name, run.run.identity.name) == (control.name, control.run.identity.name)
    return is_same and run.settings["control"] == "none" and control.settings["control"] in CONTROLS


def _inputs(outcome: Outcome) -> list[object]:
    return [(item.full_prompt, item.all_images) for task in outcome.tasks.values() for item in task.items]


def _gists(task: TaskRun) -> list[object]:
    gist, pairs = task.scored.display.gist, zip(task.scored.golds, task.scored.answers, strict=True)
    return [None if answer is None else gist(gold, answer) for gold, answer in pairs]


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
    tasks = ((a, b) for a, b in others if not a.group and not b.group)
    found += [(a, b) for a, b in tasks if a.metrics[0] in b.metrics and a.item_ids == b.item_ids]
    if not found and first is second:
        found = [(each, each) for each in left.values()]
    if not found:
        held = "; ".join(dict.fromkeys(f"{run.origin} has {', '.join(run.tasks)}" for run in (first, second)))
        raise DataError(f"No two tasks hold the same items: {held}. Run the same --tasks, data and --limit.")
    return found


def _notes(first: Outcome, second: Outcome, found: Sequence[Difference], table: ComparisonTable) -> Iterator[str]:
    if unlike := how_unlike(first, second):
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
        for warning in each.assessment.warnings:
            if warning.kind == "earlier_release":
                yield f"{each.run.origin}: {warning.message} This comparison uses the latter."
            elif warning.kind == "claimed_verdicts":
                yield f"{each.run.origin}: {warning.message}"
    compared = {each.metric: each for each in found}
    for metric in first.metrics:
        counts = [_counted(each, metric) for each in (first, second)]
        if metric in compared and compared[metric].items < max(counts):
            yield f"{metric} uses the {compared[metric].items:,} items that count in both."
        elif metric not in compared and any(counts):
            yield f"{metric} is not compared: it is undefined for one of the two, or cannot be resampled."
    for run, control in (first, second), (second, first):
        if effect := ControlEffect.of(table, run, control):
            yield f"The gain over the {effect.control} control is {effect.gain.difference:.4g} {effect.gain.metric}."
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
