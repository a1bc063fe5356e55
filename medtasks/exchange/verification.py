"""Recomputing a submission's scores from its replies and the verifier's own data."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.options import refuse_unknown
from medtasks.exchange.submission import Submission, SubmittedTask, read_submission
from medtasks.exchange.submitted_items import rebuilt
from medtasks.exchange.submitting import SETTINGS
from medtasks.exchange.verdicts import confirmed, with_submitted_verdicts
from medtasks.protocol.catalog import catalog, declared_options, is_yaml, select
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.groups import group_values
from medtasks.runs.run import Run
from medtasks.runs.task_run import RELEASE, TaskRun, both_figures, changed_scores

_OF_A_PROGRAM = "meteor"  # needs Java, which either side may lack


@dataclass(frozen=True)
class Verifier:
    metadata: Mapping[str, Any] = field(default_factory=dict)  # the data root, a judge, and any withheld option
    tasks: Mapping[str, TaskSpec] = field(default_factory=dict)  # declared beside the catalog's

    @classmethod
    def of(cls, tasks: Iterable[str], metadata: Mapping[str, Any]) -> Self:
        """Return a verifier that also knows the tasks of the YAML files among these names."""
        own = select(filter(is_yaml, tasks)).tasks
        refuse_unknown(metadata, declared_options(*own.values()))
        return cls(metadata, own)

    def verify(self, path: Path) -> Run:
        """Return the submission as a run on our items, or an error that names the first cause against it."""
        submission = read_submission(path)
        known = {**catalog().tasks, **self.tasks}
        if unknown := sorted(submission.tasks.keys() - known.keys()):
            raise OptionError(
                f"{path} has unknown tasks: {some(unknown)}. Upgrade medtasks, or pass --tasks FILE.yaml."
            )
        release = submission.release
        places = {name: f"{path}: {name}" for name in submission.tasks}
        tasks = {
            name: self._checked(known[name], task, release, places[name]) for name, task in submission.tasks.items()
        }
        if release == RELEASE:
            groups = group_values(tasks)
            for name in sorted({*groups, *submission.groups}):
                _refuse_edits(
                    changed_scores(submission.groups.get(name, {}), groups.get(name, {}), True), f"{path}: {name}"
                )
        for name, task in submission.tasks.items():
            if task.judge:
                tasks[name] = confirmed(tasks[name], task.judge, self.metadata, places[name])
        sources = sorted({source for task in tasks.values() for source in task.setup.sources})
        seen = {source: submission.seen_in_training.get(source, "unknown") for source in sources}
        return Run(path, tasks, _as_results(submission) | {"seen_in_training": seen})

    def _checked(self, spec: TaskSpec, submitted: SubmittedTask, release: str, place: str) -> TaskRun:
        task = rebuilt(spec, submitted, self.metadata, place)
        if submitted.judge:
            task = with_submitted_verdicts(task, submitted.judge, place)
        claimed, ours = dict(submitted.scores), task.scored.values | task.scored.counts
        if claimed.get(_OF_A_PROGRAM) is None:
            ours.pop(_OF_A_PROGRAM, None)
        elif task.setup.options.get(_OF_A_PROGRAM) and math.isnan(ours.get(_OF_A_PROGRAM, math.nan)):
            note = f"The claimed {_OF_A_PROGRAM} of {claimed.pop(_OF_A_PROGRAM):.4g} cannot be computed here."
            task = task.amended(notes=(*task.setup.notes, note))
        changes = changed_scores(claimed, ours, release == RELEASE)
        if release == RELEASE:
            _refuse_edits(changes, place)
        elif changes:  # another release may read replies differently, so this proves no edit
            task = task.amended(warnings=(*task.setup.warnings, both_figures(changes, release, spec.metrics)))
        return task


def _as_results(submission: Submission) -> dict[str, Any]:
    """Return what a submission says of its model, where the harness's results file would say it."""
    model = submission.model
    parts: dict[str, dict[str, Any]] = {
        part: {k: v for k, v in model.settings.items() if k in names} for part, names in SETTINGS.items()
    }
    config = parts["config"] | {
        "model": model.backend,
        "model_revision": model.revision,
        "gen_kwargs": parts["gen_kwargs"],
    }
    config["model_args"] = parts["model_args"] | ({"peft": model.adapter} if model.adapter else {})
    configs = {name: {"generation_kwargs": task.generation} for name, task in submission.tasks.items()}
    return parts["harness"] | {"model_name": model.name, "config": config, "configs": configs}


def _refuse_edits(changes: Mapping[str, tuple[float | None, float | None]], place: str) -> None:
    shown = {name: ["none" if value is None else f"{value:.7g}" for value in pair] for name, pair in changes.items()}
    if edited := [f"{name} is claimed as {a}, and the replies give {b}" for name, (a, b) in shown.items()]:
        raise DataError(f"{place} has an edited score or reply: {some(edited, 3, '; ')}.")
