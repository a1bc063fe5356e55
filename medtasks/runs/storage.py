"""Reads a run: the folder that `lm_eval --log_samples --output_path RUN` makes.

Earlier formats are migrated as they are read. The files are never changed.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from medtasks.core.errors import DataError, some
from medtasks.core.files import faults, read_json, read_json_lines, validated
from medtasks.core.notices import KINDS, Notice
from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.setup import fingerprint, part_heading
from medtasks.protocol.spec import CommonOptions
from medtasks.runs.identity import RunRecord, Settings, differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import CARRIER, RUN_FORMAT, ReplyRecord, TaskRecord, TaskRun, item_type
from medtasks.scoring.report import report_scorer
from medtasks.sources.catalog import SOURCES

_Samples = tuple[str, Iterable[tuple[str, Any]]]  # a sample log's name, and each of its rows with its place

# Formats 1 and 2 saved no roles. Their releases took an option whose name ended so for a location.
_LOCATIONS = ("_dir", "_file", "_folder", "_path", "_url", "_key", "_weights", "_trained_on")
_ABSENT_CLASSES = "No test image is of the class"  # the one note of theirs that quotes a table's cells
_SECRET_SEEDS = range(2**32, 2**52)  # medtasks 0.2 saved a challenge's derived seed as if it had been given


class _Results(BaseModel):
    """The parts of the harness's results file that we rely on."""

    configs: dict[str, dict[str, Any]]
    config: dict[str, Any] = {}
    results: dict[str, Any] = {}
    medtasks: RunRecord | None = None  # which `lm_eval` itself does not write


def read_run(path: Path | str) -> Run:
    """Open a folder, or one results file in it. Several files are one run if they hold one model's different tasks."""
    path = Path(path).expanduser()
    if not path.exists():
        raise DataError(f"{path} does not exist. Give the folder that `lm_eval --output_path` wrote.")
    files = [path] if path.is_file() else sorted([*path.glob("results_*.json"), *path.glob("*/results_*.json")])
    if not files:
        raise DataError(f"{path} has no results_*.json. Run `lm_eval` with --log_samples --output_path {path}.")
    run, *others = map(_read_file, files)
    for other in others:
        asked_otherwise = differences(*(Settings.from_harness(each.harness).shown() for each in (run, other)))
        if run.tasks.keys() & other.tasks.keys() or asked_otherwise or run.identity.differences(other.identity):
            raise DataError(f"{path} holds several runs. Name one of them:\n  {some(files, 10, chr(10) + '  ')}")
        record = run.record.model_copy(update={"settings": run.record.settings | other.record.settings})
        harness = {**run.harness, "configs": run.harness["configs"] | other.harness["configs"]}
        run = Run(path, {**run.tasks, **other.tasks}, record, harness)
    if not run.tasks:
        raise DataError(f"{path} holds no medtasks task. `medtasks list` shows them.")
    return replace(run, origin=path)


def run_in_memory(origin: Path, harness: Mapping[str, Any], samples: Mapping[str, Iterable[Any]]) -> Run:
    """Open the results and sample logs that the harness returned, as `read_run` would once they were saved."""
    return _read(origin, harness, lambda task: (task, ((task, row) for row in samples[task])))


def _read_file(path: Path) -> Run:
    def samples(task: str) -> _Samples:
        if not (file := path.with_name(f"samples_{task}_{path.stem.rpartition('_')[2]}.jsonl")).exists():
            raise DataError(f"{file} is missing, and it holds the replies. Run `lm_eval` with --log_samples.")
        return str(file), read_json_lines(file)

    return _read(path, read_json(path), samples)


def _read(origin: Path, harness: Any, samples: Callable[[str], _Samples]) -> Run:
    parts, tasks = validated(TypeAdapter(_Results), harness, f"{origin} is not a results file of lm_eval"), {}
    for name, config in parts.configs.items():
        if isinstance(saved := config.get("medtasks"), dict):
            record = _migrated(saved, str(origin))
            task = _read_task(record, origin, *samples(record.setup.task.name))
            tasks[name] = task if saved["format"] == RUN_FORMAT else _with_privacy(task, is_predicted=not parts.config)
    if parts.medtasks:
        return Run(origin, tasks, parts.medtasks, harness)
    try:
        return Run.from_harness(origin, tasks, harness)
    except ValidationError as error:
        raise DataError(f"{origin} is not a results file of lm_eval: {faults(error)}. Copy the run again.") from error


def _read_task(record: TaskRecord, results: Path, samples: str, rows: Iterable[tuple[str, Any]]) -> TaskRun:
    spec, items, replies = record.setup.task, [], []
    validated(TypeAdapter(CommonOptions), record.setup.options, f"{results}, in the options of {spec.name}")
    doc_type, reply_type = item_type(spec), TypeAdapter(ReplyRecord)
    for place, row in rows:
        row = row if isinstance(row, dict) else {}
        if row.get(CARRIER, "") is None:  # a rank that had no item of its own repeated another's
            continue
        items.append(validated(doc_type, row.get("doc"), place))
        replies.append(validated(reply_type, row.get(CARRIER), place).row())
    if fingerprint(items) != record.setup.fingerprint:
        raise DataError(f"{samples} lacks or repeats items that {results.name} was scored on. Copy the run again.")
    if any(column.shape != (len(items),) for column in (record.item_scores or {}).values()):
        raise DataError(f"{results}: the item_scores of {spec.name} are not one number an item. Copy the run again.")
    known = {"consulted": record.consulted, "outside": record.outside_scores, "saved": record.assessment and record}
    return TaskRun.joined(Prepared(record.setup, items), replies, samples, **known)


def _migrated(saved: dict[str, Any], place: str) -> TaskRecord:
    """Return a task's record in today's format.

    Format 1 recorded no finish, token count, source id, attribute or item's score, and those stay unknown. It had only
    the sentences of its warnings, so they are made again from its figures.
    """
    format_ = saved.get("format")
    if format_ not in (1, 2, RUN_FORMAT):
        release = saved.get("medtasks_version", "an unknown release")
        raise DataError(
            f"{place} has run format {format_}, from medtasks {release}, and this release reads formats 1 to "
            f"{RUN_FORMAT}. Upgrade medtasks."
        )
    try:
        saved = saved if format_ == RUN_FORMAT else _to_format_3(saved)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{place} is not a run of format {format_} ({error!r}). Copy the run again.") from error
    record = validated(TypeAdapter(TaskRecord), saved, place)
    if format_ == 1 and record.assessment:
        record.assessment = record.assessment.with_warnings()
    return record


def _to_format_3(saved: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 kept stamps, warnings and notes where there are now notices, and no roles and no `part`."""
    setup, assessment = saved["setup"], saved.get("assessment")
    stamps = [Notice.of(kind) for kind in setup.get("stamps", ()) if kind in KINDS]

    def with_notices(part: dict[str, Any]) -> dict[str, Any]:
        notices = [*stamps, *part.get("warnings", ())]
        for note in part.get("notes", ()):
            if all(note != stamp.message for stamp in stamps):
                kind = "data" if note in setup.get("notes", ()) else "scoring"
                notices.append(Notice.of("absent_classes" if note.startswith(_ABSENT_CLASSES) else kind, note))
        return {key: part[key] for key in part if key not in ("stamps", "warnings", "notes")} | {"notices": notices}

    facts = setup.get("facts", {})
    names, whole = (facts.get("sets"), 3) if setup["task"]["name"] == "multimed_vqa" else (facts.get("targets"), 5)
    if names and len(names) < whole:  # of that task's sets of questions, or of CrossMed's targets
        facts = facts | {"part": part_heading(names)}
    roles = {name: "location" for name in setup["options"] if f"_{name}".endswith(_LOCATIONS)}
    migrated = with_notices(setup) | {"task": with_general_scorer(setup["task"]), "roles": roles, "facts": facts}
    return saved | {"format": 3, "setup": migrated, "assessment": assessment and with_notices(assessment)}


def _with_privacy(task: TaskRun, is_predicted: bool) -> TaskRun:
    """Return a task of format 1 or 2 with its own data and its challenge declared, as format 3 has them."""
    own = task.setup.sources.keys() - SOURCES.keys()
    if own and not all(item.shareable or item.credentialed for item in task.items):
        setup = task.setup.model_copy(update={"sources": task.setup.sources | dict.fromkeys(own, "private")})
        task = replace(task, setup=setup, items=[replace(item, private=not item.shareable) for item in task.items])
    return with_secret_seed_hidden(task) if is_predicted else task


def with_secret_seed_hidden(task: TaskRun) -> TaskRun:
    """Return predictions as a challenge's, if their seed is of the size that only a derived one has."""
    is_secret = not task.setup.challenge and task.setup.options.get("seed", 0) in _SECRET_SEEDS
    return replace(task, setup=task.setup.without_secret_seed()) if is_secret else task


def with_general_scorer(task: Any) -> Any:
    """Return a table's saved declaration without the chest's Scorer, which 0.1 and 0.2 gave to reports on any image."""
    match task:
        case {"hooks": "table.Table", "scorer": "report.ReportScorer", "arguments": dict(arguments)}:
            return task | {"scorer": report_scorer(arguments.get("subject"))}
    return task
