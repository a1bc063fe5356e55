"""Reads a run: the folder that `lm_eval --log_samples --output_path RUN` makes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from medtasks.core.errors import DataError, some
from medtasks.core.files import faults, read_json, read_json_lines, validated
from medtasks.core.notices import KINDS, Notice
from medtasks.core.options import Role
from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.setup import fingerprint
from medtasks.protocol.spec import CommonOptions
from medtasks.runs.identity import RunRecord, Settings, differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import CARRIER, RUN_FORMAT, ReplyRecord, TaskRecord, TaskRun, item_from_doc
from medtasks.scoring.report import report_scorer
from medtasks.sources.catalog import SOURCES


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


_RECORD = TypeAdapter(TaskRecord)

# Formats 1 and 2 saved no roles. Their releases took an option whose name ended so for a location.
_LOCATIONS = ("_dir", "_file", "_folder", "_path", "_url", "_key", "_weights", "_trained_on")
_ABSENT_CLASSES = "No test image is of the class"  # the one note of theirs that quotes a table's cells
_SECRET_SEEDS = range(2**32, 2**52)  # medtasks 0.2 saved a challenge's derived seed as if it had been given


class _EarlierPart(BaseModel):
    """A setup or an assessment of format 1 or 2, which kept three lists where there is now one."""

    model_config = ConfigDict(extra="allow")

    stamps: list[str] = []
    notes: list[str] = []
    warnings: list[Notice] = []

    def migrated(self, setup: "_EarlierPart") -> dict[str, Any]:
        stamps = [Notice.of(kind) for kind in setup.stamps if kind in KINDS]
        said = {stamp.message for stamp in stamps}
        notes = [Notice.of(setup.kind_of(note), note) for note in self.notes if note not in said]
        return {**(self.model_extra or {}), "notices": [*stamps, *self.warnings, *notes]}

    def kind_of(self, note: str) -> str:
        return "absent_classes" if note.startswith(_ABSENT_CLASSES) else "data" if note in self.notes else "scoring"


class _EarlierSetup(_EarlierPart):
    options: dict[str, Any]
    facts: dict[str, Any] = {}

    @property
    def part(self) -> dict[str, str]:
        """The fact `part`, for a run of some of CrossMed's five targets or of `multimed_vqa`'s three sets."""
        task = (self.model_extra or {}).get("task")
        is_vqa = isinstance(task, dict) and task.get("name") == "multimed_vqa"
        names, whole = (self.facts.get("sets"), 3) if is_vqa else (self.facts.get("targets"), 5)
        if not isinstance(names, list | dict) or not 0 < len(names) < whole:
            return {}
        titles = (SOURCES[name].title if name in SOURCES else name for name in map(str, names))
        return {"part": f"{' and '.join(titles)} only"}


class _EarlierRecord(BaseModel):
    setup: _EarlierSetup
    assessment: _EarlierPart | None = None


def migrated(saved: dict[str, Any], place: str) -> TaskRecord:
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
    record = validated(_RECORD, saved if format_ == RUN_FORMAT else saved | _to_format_3(saved, place), place)
    if format_ == 1 and record.assessment:
        record.assessment = record.assessment.with_warnings()
    return record


def with_privacy(task: TaskRun, is_predicted: bool) -> TaskRun:
    """Return a task of format 1 or 2 with its own data and its challenge declared, as format 3 has them."""
    setup, items = task.setup, task.items
    own = setup.sources.keys() - SOURCES.keys()
    if own and not all(item.shareable or item.credentialed for item in items):
        items = [replace(item, private=not item.shareable) for item in items]
        setup = setup.model_copy(update={"sources": setup.sources | dict.fromkeys(own, "private")})
    task = replace(task, setup=setup, items=items)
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


def _to_format_3(saved: dict[str, Any], place: str) -> dict[str, Any]:
    earlier = validated(TypeAdapter(_EarlierRecord), saved, place)
    setup = earlier.setup
    roles: dict[str, Role] = {name: "location" for name in setup.options if f"_{name}".endswith(_LOCATIONS)}
    task = with_general_scorer((setup.model_extra or {}).get("task"))
    changed = {"task": task, "options": setup.options, "roles": roles, "facts": setup.facts | setup.part}
    return {
        "format": 3,
        "setup": setup.migrated(setup) | changed,
        "assessment": earlier.assessment and earlier.assessment.migrated(setup),
    }
