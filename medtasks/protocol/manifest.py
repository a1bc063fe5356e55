"""The manifest of one exported training set. A run that declares it is checked against it."""

from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from medtasks.core.errors import DataError
from medtasks.core.files import read_json, validated
from medtasks.core.hashing import file_digest
from medtasks.protocol.hooks import Stamp

MANIFEST = "manifest.json"
MANIFEST_FORMAT = 1
_MAX_BYTES = 2**26


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    medtasks_version: str = Field(default_factory=lambda: version("medtasks"))
    task: str
    task_version: int
    target: str | None  # where a task has one training set for each target
    options: dict[str, Any]
    stamps: tuple[Stamp, ...]
    rows: int = Field(gt=0)
    triplets: dict[str, int]  # the rows of each part of the set, where the items' meta names a `part`
    chat_file: str = Field(pattern=r"^\w[\w.-]*$")  # beside the manifest
    chat_sha256: str
    patients: tuple[str, ...] = Field(min_length=1)


def manifest_file(path: Path) -> Path:
    """Return the path itself, or the manifest in that folder."""
    if not path.is_dir():
        return path
    if not (path / MANIFEST).exists():
        names = "".join(f"\n  {found}" for found in sorted(path.glob(f"*.{MANIFEST}")))
        raise DataError(f"{path} has no {MANIFEST}. Name one that `medtasks export --split train` wrote.{names}")
    return path / MANIFEST


def read_manifest(path: Path) -> Manifest:
    """Read a manifest. If the set's chat file lies beside it, that file must be as it was exported."""
    saved = read_json(path, _MAX_BYTES)
    if isinstance(saved, dict) and saved.get("format", MANIFEST_FORMAT) != MANIFEST_FORMAT:
        raise DataError(f"{path} has manifest format {saved['format']}, not {MANIFEST_FORMAT}. Upgrade medtasks.")
    manifest = validated(TypeAdapter(Manifest), saved, f"{path} is not the manifest of a training set")
    chats = path.with_name(manifest.chat_file)
    if chats.is_file() and file_digest(chats) != manifest.chat_sha256:
        raise DataError(f"{chats} has changed since {path.name} was written. Export the training set again.")
    return manifest
