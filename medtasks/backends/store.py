"""Replies on disk, written as they are made.

Each writer appends to a file of its own, and nothing is locked, renamed or rewritten, so NFS and Lustre are safe.
A line is one batch, as a JSON object from request keys to replies. One that a kill tore is no JSON, and is skipped.

A reply is any JSON value. Format 2 adds `{"Reply": {…}}`, a text with its finish and token counts.
"""

import json
import os
import uuid
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from medtasks.core.errors import MedtasksError
from medtasks.core.reply import Reply

FORMAT = 2


class ReplyStore:
    """The replies of one model under one set of settings."""

    def __init__(self, root: Path, model: str) -> None:
        self._folders = [root / f"v{version}" / model[:32] for version in range(1, FORMAT + 1)]
        self.folder = self._folders[-1]
        self._own = self.folder / f"{uuid.uuid4().hex}.jsonl"
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)

    def read(self, keys: Container[str]) -> dict[str, Any]:
        """Return the stored replies among `keys`, from this format and the earlier ones."""
        found: dict[str, Any] = {}
        with self._explained():
            for path in (path for folder in self._folders for path in sorted(folder.glob("*.jsonl"))):
                for batch in _batches(path):
                    found |= {key: _decoded(reply) for key, reply in batch.items() if key in keys}
        return found

    def write(self, replies: Mapping[str, Any]) -> None:
        """Append a batch, and return once it is on the disk."""
        with self._explained(), self._own.open("a", encoding="ascii") as file:
            file.write(json.dumps({key: _encoded(reply) for key, reply in replies.items()}) + "\n")
            file.flush()
            os.fsync(file.fileno())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MedtasksError(
                f"Cannot use the reply store at {error.filename or self.folder}: {error.strerror}. "
                "Give --model_args reply_store=FOLDER, or reply_store=False to keep no replies."
            ) from error


def _batches(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        for line in file:
            with suppress(ValueError):
                if isinstance(batch := json.loads(line), dict):
                    yield batch


def _encoded(reply: Any) -> Any:
    return {"Reply": {"text": str(reply), **vars(reply)}} if isinstance(reply, Reply) else reply


def _decoded(stored: Any) -> Any:
    return Reply(**stored["Reply"]) if isinstance(stored, dict) and "Reply" in stored else stored
