"""The reply store, and the one loop that resumes work from it.

Each writer appends to a file of its own, and nothing is locked, renamed or rewritten, so NFS and Lustre are safe.
A line is one batch, as a JSON object from request keys to replies. One that a kill tore is no JSON, and is skipped.

A reply is any JSON value. Format 2 adds `{"Reply": {…}}`, a text with its finish and token counts.
"""

import json
import os
import uuid
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from medtasks.core.errors import MedtasksError
from medtasks.core.files import make_private_folder
from medtasks.core.messages import say
from medtasks.core.reply import Reply

FORMAT = 2

T = TypeVar("T")
Receive = Callable[[Mapping[str, Any]], None]


class Store(Protocol):
    folder: Path

    def read(self, keys: Collection[str]) -> dict[str, Any]: ...

    def write(self, replies: Mapping[str, Any]) -> None: ...


class ReplyStore:
    """The replies of one model under one set of settings. Only their owner can read them."""

    def __init__(self, root: Path, model: str) -> None:
        self._folders = [root / f"v{version}" / model[:32] for version in range(1, FORMAT + 1)]
        self.folder = self._folders[-1]
        self._own = self.folder / f"{uuid.uuid4().hex}.jsonl"
        with self._explained():
            make_private_folder(self.folder)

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
        with self._explained():
            make_private_folder(self.folder)  # another process with the same work removes it when that is done
        with self._explained(), open(self._own, "a", encoding="ascii", opener=partial(os.open, mode=0o600)) as file:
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


@dataclass(frozen=True)
class Answers:
    replies: dict[str, Any]  # by key; a request that got no reply is absent
    reused: int  # how many came from the store

    @property
    def made(self) -> int:
        return len(self.replies) - self.reused


def answer_missing(
    requests: Mapping[str, T],
    store: Store | None,
    ask: Callable[[dict[str, T], Receive], object],
    unrepeatable: Container[str] = (),
) -> Answers:
    """Return the replies to `requests`, which are given by key, asking only for those that the store lacks.

    `ask(missing, receive)` is called once, unless nothing is missing. It passes replies to `receive` by key, as they
    come, and they are on the disk when that returns. `unrepeatable` holds the keys of sampled requests, which are
    neither looked up nor stored.
    """
    replies = store.read({key for key in requests if key not in unrepeatable}) if store else {}
    reused, missing = len(replies), {key: request for key, request in requests.items() if key not in replies}
    if store and reused:
        say(f"medtasks: {reused:,} replies come from {store.folder}; {len(missing):,} are to make.")

    def receive(made: Mapping[str, Any]) -> None:
        if store and (repeatable := {key: reply for key, reply in made.items() if key not in unrepeatable}):
            store.write(repeatable)
        replies.update(made)

    if missing:
        ask(missing, receive)
    return Answers(replies, reused)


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
