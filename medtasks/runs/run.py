"""A run: one model's replies to some tasks with their scores, as data frames and as files."""

import fnmatch
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import TypeAdapter

from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.files import write_json_lines, write_text
from medtasks.core.notices import Notice
from medtasks.core.options import as_mapping, refuse_unknown
from medtasks.core.reply import Reply
from medtasks.protocol.catalog import declared_options, select
from medtasks.protocol.setup import scorer_type
from medtasks.runs.assessment import Assessment
from medtasks.runs.groups import assess_group, group_values, groups_in
from medtasks.runs.identity import Model, RunRecord, settings_of
from medtasks.runs.operating_points import Reading, readings_of, require_same_model, threshold_options, with_readers
from medtasks.runs.subgroups import attributes_of, subgroups, tasks_with
from medtasks.runs.task_run import TaskRecord, TaskRun, carried, declaration, item_to_doc

if TYPE_CHECKING:
    from pandas import DataFrame

Place = str | PathLike[str]
_NOTICES = TypeAdapter(list[Notice])
_FIGURES = ("value", "low", "high", "baseline")
_NONE = (None, None)  # in place of an interval, or of a baseline with its name


@dataclass(frozen=True, repr=False)
class Run:
    """One model's replies to some tasks, with their scores.

    `medtasks.evaluate`, `medtasks.score` and `medtasks.load_run` each return one.
    """

    origin: Path
    tasks: Mapping[str, TaskRun]
    record: RunRecord
    harness: Mapping[str, Any] = field(default_factory=dict)  # the harness's own results, kept to be saved again

    @classmethod
    def from_harness(cls, origin: Path, tasks: Mapping[str, TaskRun], harness: Mapping[str, Any]) -> Self:
        """Return a run whose model, settings, timing and back end's notices are read from the harness's results."""
        config = harness.get("config", {})
        for name, task in tasks.items():
            own = as_mapping(config.get("task_notices")).get(name) or []
            if notices := [*_NOTICES.validate_python(config.get("notices") or []), *_NOTICES.validate_python(own)]:
                tasks = {**tasks, name: task.with_notices(*notices)}
        setups = {name: task.setup for name, task in tasks.items()}
        return cls(origin, tasks, RunRecord.from_harness(harness, setups, origin.stem), harness)

    @property
    def model(self) -> str:
        """The model's name for people. `identity` says which model it is."""
        return self.record.name or self.origin.stem

    @property
    def identity(self) -> Model:
        return self.record.model

    def named(self, name: str) -> Self:
        """Return the run under another name. Where no back end identified the model, that is its identity too."""
        is_known = self.identity.backend or self.identity.name != self.model
        model = self.identity if is_known else self.identity.model_copy(update={"name": name})
        return replace(self, record=self.record.model_copy(update={"name": name, "model": model}))

    def settings(self, task: str) -> dict[str, Any]:
        """Return all that shaped a task's replies, beside the model. What the run does not record is left out."""
        asked = self.record.settings.get(task)
        return settings_of(self.tasks[task].setup) | (asked.shown() if asked else {})

    @property
    def config(self) -> Mapping[str, Any]:
        """What the back end reported to the harness, such as its counts of replies made and reused."""
        return as_mapping(self.harness.get("config"))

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
            return _subgroup_scores(self.tasks, [by] if isinstance(by, str) else list(by))
        rows = []
        for name, each in (self.assessments | self.group_assessments).items():
            for metric, value in each.metrics.items():
                figures = value, *each.intervals.get(metric, _NONE), (each.baseline(metric) or _NONE)[1]
                size = each.items_counted.get(metric, each.items), each.patients_counted.get(metric, each.patients)
                rows.append((name, metric, *figures, *size))
        return frame(rows, ["task", "metric", *_FIGURES, "items", "patients"], _FIGURES)

    def items(self, task: str | None = None) -> "DataFrame":
        """Return a row for each item: id, source_id, patient, each attribute, reply, finish, answer, gold, each score.

        A run of one task needs no `task`. The frame holds patient data, on the terms of the task's sources.
        """
        return _items(self.tasks[self._only(task)])

    def against_readers(
        self, readers: "Place | DataFrame | Sequence[Place] | None" = None, task: str | None = None
    ) -> "DataFrame":
        """Return a row for each label and human reader, with the model beside them.

        `readers` has the predictions' form, with a column `reader` and 1 or 0 for each label. Without it, those that
        `score` was given are returned. The columns are label, reader, sensitivity, specificity, `under_curve` (or on
        it) and items. `model_sensitivity` is the model's at the reader's specificity, and `sensitivity_gain` its
        lead, with a paired 95% interval from `sensitivity_low` to `sensitivity_high`. Specificity has the same four.
        """
        run = self if readers is None else self.with_readers(readers, task)
        rows = (each.model_dump().values() for each in readings_of(run.tasks[self._only(task)]))
        columns = list(Reading.model_fields)
        return frame(map(list, rows), columns, [name for name in columns if name.endswith(("_low", "_high"))])

    def with_readers(self, readers: "Place | DataFrame | Sequence[Place]", task: str | None = None) -> Self:
        """Return the run with the readers' figures, which are saved with it and drawn on its ROC curves."""
        given = readers if isinstance(readers, list | tuple) else [readers]
        files: list[Any] = [Path(each).expanduser() if isinstance(each, str | PathLike) else each for each in given]
        return replace(self, tasks={**self.tasks, (name := self._only(task)): with_readers(self.tasks[name], files)})

    def _only(self, task: str | None) -> str:
        name = next(iter(self.tasks)) if task is None and len(self.tasks) == 1 else task
        if name is None or name not in self.tasks:
            advice = did_you_mean(name or "", self.tasks)
            raise OptionError(f"Name one of this run's tasks: {', '.join(self.tasks)}.{advice}")
        return name

    def rescore(self, **options: Any) -> Self:
        """Return a new run of the same replies, as this release scores them under these options.

        No model is run, so an option that would change the items is refused.
        """
        return self.rescored(options)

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
        if not isinstance(validation := options.get("thresholds_from"), Run | None):
            raise OptionError("Here thresholds_from takes a Run. Open it with `medtasks.load_run`.")
        if validation:
            require_same_model(validation.identity, self.identity)
        tasks = {}
        for name, task in self.tasks.items():
            basis = task.scored.scorer.basis(task.scored.statistics) if validation else None
            chosen = threshold_options(options, validation.tasks if validation else None, task.setup, task.items, basis)
            tasks[name] = task.rescored({**options, **chosen})
        return replace(self, tasks=tasks)

    def save(self, folder: Path | str) -> Path:
        """Write the run into a new or empty folder, which `medtasks.load_run` opens. Return its results file."""
        require_empty(folder := Path(folder).expanduser())
        return write_run(self, folder)

    def __repr__(self) -> str:
        lines = [f"Run of {self.model}"]
        for name, task in self.tasks.items():
            is_shard = "shard" in task.setup.stamps
            lines.append(f"{name} (a shard, with no scores)" if is_shard else task.summary())
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        if any("shard" in task.setup.stamps for task in self.tasks.values()):
            return f"<pre>{escape(repr(self))}</pre>"
        scores = self.scores()
        main = {(name, metric) for name, task in self.tasks.items() for metric in task.assessment.main}
        rows = scores[[pair in main for pair in zip(scores["task"], scores["metric"], strict=True)]]
        warnings = "".join(
            f"<li>{escape(name)}: {escape(warning.message)}</li>"
            for name, task in self.tasks.items()
            for warning in task.assessment.warnings
        )
        pairs = zip(rows["task"], rows["metric"], strict=True)
        units = [" (%)" * declaration(metric, [self.tasks[name]]).is_percentage for name, metric in pairs]
        table = rows.assign(metric=rows["metric"] + units).to_html(index=False, na_rep="", float_format="{:.3f}".format)
        return f"<p><b>Run of {escape(self.model)}</b></p>{table}<ul>{warnings}</ul>"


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


def write_run(run: Run, folder: Path) -> Path:
    """Save a run as the harness would, and return its results file."""
    results = {
        name: {"alias": name} | {f"{metric},none": math.nan if v is None else v for metric, v in metrics.items()}
        for name, metrics in run.results.items()
    }
    records = {name: TaskRecord.of(task) for name, task in run.tasks.items()}
    return _write(run, records, results, folder)


def write_replies(run: Run, folder: Path) -> Path:
    """Save a run without scoring it, and return its results file."""
    return _write(run, {name: TaskRecord(setup=task.setup) for name, task in run.tasks.items()}, {}, folder)


def _write(run: Run, records: Mapping[str, TaskRecord], results: Mapping[str, Any], folder: Path) -> Path:
    """Write the sample logs and then the results file, which thus marks a whole run."""
    stamp = datetime.now().isoformat().replace(":", "-")
    configs = {}
    for name, task in run.tasks.items():
        record = records[name].model_dump(mode="json", round_trip=True)
        configs[name] = {**run.harness.get("configs", {}).get(name, {}), "medtasks": record}
        rows = (
            {"doc_id": number, "doc": item_to_doc(task.setup.task, item), "target": item.target}
            | {"resps": [[reply]], "filtered_resps": [reply], **carried(item.id, reply)}
            for number, (item, reply) in enumerate(zip(task.items, task.replies, strict=True))
        )
        write_json_lines(folder / f"samples_{name}_{stamp}.jsonl", rows)
    sizes = {name: {"original": task.setup.total, "effective": len(task.items)} for name, task in run.tasks.items()}
    outdated = ("groups", "task_hashes", "higher_is_better")
    kept = {key: value for key, value in run.harness.items() if key not in outdated} | {"model_name": run.model}
    kept["medtasks"] = run.record.model_copy(update={"name": run.model}).model_dump()
    path = folder / f"results_{stamp}.json"
    whole = kept | {"results": results, "configs": configs, "n-samples": sizes}
    write_text(path, json.dumps(whole, indent=2, default=str))
    return path


def frame(rows: Iterable[Sequence[Any]], columns: Sequence[str], floats: Sequence[str] = ()) -> "DataFrame":
    """Return rows as a frame. The columns in `floats` hold NaN where a row has None."""
    import pandas as pd

    return pd.DataFrame(list(rows), columns=list(columns)).astype(dict.fromkeys(floats, float))


def _subgroup_scores(tasks: Mapping[str, TaskRun], attributes: Sequence[str]) -> "DataFrame":
    """Return a row for each subgroup and metric. Each attribute is taken alone, so a row fills one's column."""
    rows = []
    for attribute in attributes:
        for name, (task, spelt) in tasks_with(tasks, attribute).items():
            for group in subgroups(task, spelt):
                which = [group.name if each == attribute else None for each in attributes]
                for metric, value in group.values.items():
                    estimate = group.estimates.get(metric)
                    figures = value, *((estimate and estimate.interval) or _NONE), group.baselines.get(metric)
                    remark = "too small" if group.is_too_small else ""
                    rows.append((name, *which, metric, *figures, group.items, group.patients, remark))
    return frame(rows, ["task", *attributes, "metric", *_FIGURES, "items", "patients", "remark"], _FIGURES)


def _items(task: TaskRun) -> "DataFrame":
    import pandas as pd

    replies = list(map(Reply.of, task.replies))
    said: dict[str, Any] = {"reply": list(map(str, replies)), "finish": [reply.finish for reply in replies]}
    said |= _answers(task)
    for name in ("prompt_tokens", "completion_tokens", "probabilities"):
        if any(getattr(reply, name) is not None for reply in replies):
            said[name] = [getattr(reply, name) for reply in replies]
    columns = {name: [getattr(item, name) for item in task.items] for name in ("id", "source_id", "patient")}
    for name in attributes_of(task):
        column = f"attribute_{name}" if name in columns or name in said else name
        columns[column] = [item.attributes.get(name) for item in task.items]
    return pd.DataFrame(columns | said)


def _answers(task: TaskRun) -> dict[str, Any]:
    """Return the columns that a Scorer gives. Without it, only the saved scores are known."""
    if not task.setup.has_scorer:
        saved = task.saved and task.saved.item_scores
        return {"answer": None, "gold": [item.target for item in task.items], **(saved or {})}
    scored, scorer = task.scored, task.scored.display
    pairs = zip(scored.golds, scored.answers, strict=True)
    columns = {
        "answer": [None if answer is None else scorer.show_answer(gold, answer) for gold, answer in pairs],
        "gold": list(map(scorer.show_gold, scored.golds)),
        **scored.item_scores,
    }
    for label, each in scorer.label_scores(scored.statistics).items():
        columns |= {f"gold_{label}": each.truth, f"score_{label}": each.score}
    return columns
