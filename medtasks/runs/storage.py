"""Reads a run: the folder that `lm_eval --log_samples --output_path RUN` makes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from medtasks.core.errors import DataError, some
from medtasks.core.files import faults, read_json, read_json_lines, validated
from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.settings import CommonOptions
from medtasks.protocol.setup import fingerprint
from medtasks.runs.identity import RunRecord, Settings, differences
from medtasks.runs.migrations import migrated, with_privacy
from medtasks.runs.record import CARRIER, RUN_FORMAT, ReplyRecord, TaskRecord, item_from_doc
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun


class _Results(BaseModel):
    """The parts of the harness's results file that we rely on."""

    configs: dict[str, dict[str, Any]]
    config: dict[str, Any] = {}
    results: dict[str, Any] = {}
    medtasks: dict[str, Any] | None = None  # the run's record, which `lm_eval` itself does not write


_Samples = tuple[str, Iterable[tuple[str, Any]]]  # a sample log's name, and each of its rows with its place
_RESULTS, _REPLY, _OPTIONS = TypeAdapter(_Results), TypeAdapter(ReplyRecord), TypeAdapter(CommonOptions)
_RUN = TypeAdapter(RunRecord)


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
        if not _are_one_run(run, other):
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


def _are_one_run(first: Run, second: Run) -> bool:
    """Whether two results files hold different tasks of one model, asked alike."""
    asked = differences(*(Settings.from_harness(run.harness).shown() for run in (first, second)))
    return first.tasks.keys().isdisjoint(second.tasks) and not (asked or first.identity.differences(second.identity))


def _read_file(path: Path) -> Run:
    stamp = path.stem.rpartition("_")[2]

    def samples(task: str) -> _Samples:
        if not (file := path.with_name(f"samples_{task}_{stamp}.jsonl")).exists():
            raise DataError(f"{file} is missing, and it holds the replies. Run `lm_eval` with --log_samples.")
        return str(file), read_json_lines(file)

    return _read(path, read_json(path), samples)


def _read(origin: Path, harness: Any, samples: Callable[[str], _Samples]) -> Run:
    parts = validated(_RESULTS, harness, f"{origin} is not a results file of lm_eval")
    saved = {name: each["medtasks"] for name, each in parts.configs.items() if isinstance(each.get("medtasks"), dict)}
    records = {name: migrated(record, str(origin)) for name, record in saved.items()}
    tasks = {name: _read_task(record, origin, *samples(record.setup.task.name)) for name, record in records.items()}
    earlier = (name for name, record in saved.items() if record["format"] != RUN_FORMAT)
    tasks |= {name: with_privacy(tasks[name], is_predicted=not parts.config) for name in earlier}
    if parts.medtasks:
        return Run(origin, tasks, validated(_RUN, parts.medtasks, str(origin)), harness)
    try:
        return Run.from_harness(origin, tasks, harness)
    except ValidationError as error:
        raise DataError(f"{origin} is not a results file of lm_eval: {faults(error)}. Copy the run again.") from error


def _read_task(record: TaskRecord, results: Path, samples: str, rows: Iterable[tuple[str, Any]]) -> TaskRun:
    spec, items, replies = record.setup.task, [], []
    validated(_OPTIONS, record.setup.options, f"{results}, in the options of {spec.name}")
    for place, row in rows:
        row = row if isinstance(row, dict) else {}
        if row.get(CARRIER, "") is None:  # a rank that had no item of its own repeated another's
            continue
        items.append(item_from_doc(spec, row.get("doc"), place))
        replies.append(validated(_REPLY, row.get(CARRIER), place).row())
    if fingerprint(items) != record.setup.fingerprint:
        raise DataError(f"{samples} lacks or repeats items that {results.name} was scored on. Copy the run again.")
    try:
        scores = record.scores(len(items))
    except DataError as error:
        raise DataError(f"{results}, under {spec.name}: {error}. Copy the run again.") from error
    return TaskRun.joined(Prepared(record.setup, items), replies, samples, **scores)
