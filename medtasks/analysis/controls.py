"""What a control does to a model's score and answers, for `compare`, `stress` and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, Self

from medtasks.analysis.differences import ComparisonTable, Difference
from medtasks.analysis.outcomes import Outcome, outcomes
from medtasks.core.metric import Metric
from medtasks.runs.frames import frame
from medtasks.runs.run import Run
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
    def given(self) -> str:
        return CONTROLS[self.control].given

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
