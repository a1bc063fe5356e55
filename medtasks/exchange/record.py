"""The record of an export's settings, from which `score --export` builds the same items again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from medtasks.core.errors import DataError
from medtasks.core.files import read_json, validated
from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.protocol.hooks import Split
from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.identity import names_a_place
from medtasks.runs.task_run import RELEASE

RECORD = "export.json"
EXPORT_FORMAT = 2  # format 1 had no record

_MAX_BYTES = 2**24


class ExportedTask(BaseModel):
    model_config = ConfigDict(frozen=True)

    task: TaskSpec
    options: dict[str, Any]  # those that can change the items, without paths
    shots: int = Field(ge=0)
    limit: int | None = Field(ge=0)  # a number of items, or None for all
    items: int
    shown: str  # a digest of all that a model was shown, and of nothing else

    @classmethod
    def of(cls, prepared: Prepared, options: dict[str, Any]) -> Self:
        """Record a task. `options` replace the setup's own."""
        setup = prepared.setup
        selected = len(prepared.items) + len(setup.skipped)
        scoring = setup.scorer().options_type.model_fields
        kept = {name: value for name, value in setup.options.items() if not (name in scoring or names_a_place(name))}
        return cls(
            task=setup.task,
            options=kept | options,
            shots=setup.shots,
            limit=selected if selected < setup.total else None,
            items=len(prepared.items),
            shown=digest_of_all(prepared.items),
        )


class ExportRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[2] = 2
    medtasks_version: str = RELEASE
    split: Split
    hides_answers: bool
    tasks: tuple[ExportedTask, ...] = Field(min_length=1)


def read_record(folder: Path) -> ExportRecord | None:
    """Return an export's record, or None if it has none."""
    if not (path := folder / RECORD).is_file():
        return None
    saved = read_json(path, _MAX_BYTES)
    if isinstance(saved, dict) and saved.get("format", EXPORT_FORMAT) != EXPORT_FORMAT:
        raise DataError(f"{path} has export format {saved['format']}, not {EXPORT_FORMAT}. Upgrade medtasks.")
    return validated(TypeAdapter(ExportRecord), saved, f"{path} is not the record of an export")


def image_names(item: Item[Any]) -> list[str]:
    """Return the paths of an item's images in an export. Each is a hash of what is drawn, so it tells no label."""
    return [f"images/{ref.content_digest()[:20]}.png" for ref in item.all_images]


def shown_digest(item: Item[Any]) -> str:
    return digest(item.full_prompt, image_names(item))


def digest_of_all(items: Sequence[Item[Any]]) -> str:
    return digest(sorted(map(shown_digest, items)))[:16]
