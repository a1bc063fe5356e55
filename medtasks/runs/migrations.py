"""Brings a task's record from the format that it was saved in to today's. The files are never changed."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter

from medtasks.core.arguments import Role
from medtasks.core.errors import DataError
from medtasks.core.files import validated
from medtasks.core.notices import KINDS, Notice
from medtasks.runs.record import RUN_FORMAT, TaskRecord
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.report import report_scorer
from medtasks.sources.catalog import SOURCES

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
