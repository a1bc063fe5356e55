"""A run: the record of one model's replies to some tasks, with their scores."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.options import refuse_unknown
from medtasks.protocol.catalog import declared_options, select
from medtasks.protocol.setup import scorer_type
from medtasks.runs import frames
from medtasks.runs.assessment import Assessment
from medtasks.runs.groups import assess_group, group_values, groups_in
from medtasks.runs.identity import Model, inference_settings, settings_of
from medtasks.runs.summary import summary
from medtasks.runs.task_run import TaskRun

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class Run:
    """One model's replies to some tasks, with their scores.

    `medtasks.evaluate`, `medtasks.score` and `medtasks.load_run` each return one.
    """

    origin: Path
    tasks: Mapping[str, TaskRun]
    harness: Mapping[str, Any]  # the harness's results file; empty for predictions

    @classmethod
    def from_harness(cls, origin: Path, tasks: Mapping[str, TaskRun], harness: Mapping[str, Any]) -> Self:
        """Return a run whose model, settings and timing are read from the harness's results."""
        return cls(origin, tasks, harness)

    @property
    def model(self) -> str:
        """The model's name for people. `identity` says which model it is."""
        return str(self.harness.get("model_name") or self.origin.stem)

    @cached_property
    def identity(self) -> Model:
        return Model.of(self.harness, self.origin.stem)

    def settings(self, task: str) -> dict[str, Any]:
        """Return all that shaped a task's replies, beside the model. What the run does not record is left out."""
        setup = self.tasks[task].setup
        return settings_of(setup) | inference_settings(self.harness, setup)

    @property
    def config(self) -> Mapping[str, Any]:
        """The harness's record of the back end and its arguments."""
        config: Mapping[str, Any] = self.harness.get("config", {})
        return config

    @property
    def is_submission(self) -> bool:
        return "seen_in_training" in self.harness

    @property
    def seconds(self) -> float:
        return float(self.harness.get("total_evaluation_time_seconds") or 0)

    @property
    def inference_seconds(self) -> float | None:
        """The time from the last task's requests being built to the first task's being answered, if it is known."""
        timed = [
            each for each in self.harness.get("configs", {}).values() if {"asked_at", "answered_at"} <= each.keys()
        ]
        spent = min(each["answered_at"] for each in timed) - max(each["asked_at"] for each in timed) if timed else None
        seconds = self.harness.get("inference_seconds", spent)  # merged shards state their sum
        return float(seconds) if seconds is not None and seconds >= 0 else None

    @cached_property
    def assessments(self) -> dict[str, Assessment]:
        """Each task's scores, intervals, baselines and warnings."""
        return {name: task.assessment for name, task in self.tasks.items()}

    @cached_property
    def group_assessments(self) -> dict[str, Assessment]:
        """The same for each group whose tasks are here."""
        found = groups_in(self.tasks, asked=self.harness.get("results", ()))
        return {g.name: assess_group(g, self.tasks, self.assessments) for g in found if g.name in self.groups}

    @cached_property
    def groups(self) -> dict[str, dict[str, float | None]]:
        """The metrics of each group whose tasks are here."""
        return group_values(self.tasks, asked=self.harness.get("results", ()))

    @property
    def results(self) -> dict[str, dict[str, float | None]]:
        """The metrics of each task and group."""
        return {name: assessment.metrics for name, assessment in self.assessments.items()} | self.groups

    def scores(self, by: str | Sequence[str] | None = None) -> "DataFrame":
        """Return a row for each task and metric: task, metric, value, low, high, baseline, items and patients.

        `low` and `high` bound the 95% interval, and `baseline` is the best score of a strategy that sees no image.
        With `by`, an attribute such as "sex" or several, there is a row for each subgroup, and a column for each
        attribute.
        """
        if by:
            return frames.subgroup_scores(self.current().tasks, [by] if isinstance(by, str) else list(by))
        return frames.scores(self.assessments | self.group_assessments)

    def items(self, task: str | None = None) -> "DataFrame":
        """Return a row for each item: id, source_id, patient, each attribute, reply, finish, answer, gold, each score.

        A run of one task needs no `task`. The frame holds patient data, on the terms of the task's sources.
        """
        name = next(iter(self.tasks)) if task is None and len(self.tasks) == 1 else task
        if name is None or name not in self.tasks:
            advice = did_you_mean(name or "", self.tasks)
            raise OptionError(f"Name one of this run's tasks: {', '.join(self.tasks)}.{advice}")
        return frames.items(self.tasks[name])

    def rescore(self, **options: Any) -> Self:
        """Return a new run of the same replies, as this release scores them under these options.

        No model is run, so an option that would change the items is refused.
        """
        return self.current().rescored(options)

    def rescored(self, options: Mapping[str, Any]) -> Self:
        """Return the run with those tasks rescored that take one of these options."""
        if not options:
            return self
        setups = [task.setup for task in self.tasks.values()]
        free = {name for setup in setups for name in scorer_type(setup.task).options_type.model_fields}
        refuse_unknown(options, declared_options() | free | {name for setup in setups for name in setup.options})
        for name in options.keys() - free - {"data_dir"}:
            if any(setup.options.get(name) != options[name] for setup in setups):
                raise OptionError(
                    f"{name} cannot change in a saved run: run the model again. "
                    f"The options that rescore {self.origin} are: {', '.join(sorted(free)) or 'none'}."
                )
        return replace(self, tasks={name: task.rescored(options) for name, task in self.tasks.items()})

    def current(self) -> Self:
        """Return the run as this release scores it: itself, unless another release saved its scores."""
        return self._current

    @cached_property
    def _current(self) -> Self:
        tasks = {name: task.current() for name, task in self.tasks.items()}
        return self if all(tasks[name] is task for name, task in self.tasks.items()) else replace(self, tasks=tasks)

    def save(self, folder: Path | str) -> Path:
        """Write the run into a new or empty folder, which `medtasks.load_run` opens. Return its results file."""
        from medtasks.runs.storage import write_run

        require_empty(folder := Path(folder).expanduser())
        return write_run(self, folder)

    def __repr__(self) -> str:
        return "\n".join([f"Run of {self.model}", *map(self._summary, self.tasks)])

    def _repr_html_(self) -> str:
        if any("shard" in task.setup.stamps for task in self.tasks.values()):
            return f"<pre>{escape(repr(self))}</pre>"
        scores = self.scores()
        main = {(name, metric) for name, task in self.tasks.items() for metric in task.setup.task.metrics}
        rows = scores[[pair in main for pair in zip(scores["task"], scores["metric"], strict=True)]]
        warnings = "".join(
            f"<li>{escape(name)}: {escape(warning.message)}</li>"
            for name, task in self.tasks.items()
            for warning in (*task.setup.barring_warnings, *task.assessment.warnings)
        )
        table = rows.to_html(index=False, na_rep="", float_format="{:.3f}".format)
        return f"<p><b>Run of {escape(self.model)}</b></p>{table}<ul>{warnings}</ul>"

    def _summary(self, name: str) -> str:
        task = self.tasks[name]
        return (
            f"{name} (a shard, with no scores)"
            if "shard" in task.setup.stamps
            else summary(task.setup, task.assessment)
        )


def narrowed(run: Run, names: Sequence[str] | None) -> Run:
    """Return the run with only the tasks that `--tasks` names, or whole if it names none."""
    if not names:
        return run
    kept: set[str] = set()
    for name in names:
        if not (found := fnmatch.filter(run.tasks, name) or run.tasks.keys() & select([name]).tasks.keys()):
            raise OptionError(f"{run.origin} has no {name!r}. It has: {', '.join(run.tasks)}.")
        kept.update(found)
    return replace(run, tasks={name: task for name, task in run.tasks.items() if name in kept})


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OptionError(f"{folder} is not an empty folder. Give --out a new one.")
