"""Brings a task's record from the format that it was saved in to today's. The files are never changed."""

from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter

from medtasks.core.arguments import Role
from medtasks.core.errors import DataError
from medtasks.core.files import validated
from medtasks.core.notices import KINDS, Notice
from medtasks.runs.record import RUN_FORMAT, TaskRecord

_RECORD = TypeAdapter(TaskRecord)

# Formats 1 and 2 saved no roles. Their releases took an option whose name ended so for a location.
_LOCATIONS = ("_dir", "_file", "_folder", "_path", "_url", "_key", "_weights", "_trained_on")


class _EarlierPart(BaseModel):
    """A setup or an assessment of format 1 or 2, which kept three lists where there is now one."""

    model_config = ConfigDict(extra="allow")

    stamps: list[str] = []
    notes: list[str] = []
    warnings: list[Notice] = []

    def migrated(self, setup: "_EarlierPart") -> dict[str, Any]:
        stamps = [Notice.of(kind) for kind in setup.stamps if kind in KINDS]
        said = {stamp.message for stamp in stamps}
        notes = [Notice.of("data" if n in setup.notes else "scoring", n) for n in self.notes if n not in said]
        return {**(self.model_extra or {}), "notices": [*stamps, *self.warnings, *notes]}


class _EarlierSetup(_EarlierPart):
    options: dict[str, Any]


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


def _to_format_3(saved: dict[str, Any], place: str) -> dict[str, Any]:
    earlier = validated(TypeAdapter(_EarlierRecord), saved, place)
    setup = earlier.setup
    roles: dict[str, Role] = {name: "location" for name in setup.options if f"_{name}".endswith(_LOCATIONS)}
    return {
        "format": 3,
        "setup": setup.migrated(setup) | {"options": setup.options, "roles": roles},
        "assessment": earlier.assessment and earlier.assessment.migrated(setup),
    }
