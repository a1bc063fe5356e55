"""Exported rows as training sets: for each, the conversations that TRL reads, and a manifest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from medtasks.core.errors import OptionError
from medtasks.core.files import write_json_lines, write_text
from medtasks.core.hashing import file_digest
from medtasks.core.item import IMAGE_MARK
from medtasks.core.notices import notify
from medtasks.protocol.hooks import Split
from medtasks.protocol.manifest import MANIFEST, Manifest
from medtasks.protocol.setup import Setup
from medtasks.sources.catalog import SOURCES

Row = dict[str, Any]

CHATS = "train.jsonl"
VALIDATION_CHATS = "val.jsonl"
_OF_THIS_MACHINE = ("data_dir", "trained_on")


def write_training_sets(
    tasks: Sequence[tuple[Setup, Sequence[Row]]], folder: Path, split: Split = "train"
) -> dict[str, int]:
    """Return each manifest's name and rows. Of several sets, each one's files begin with its task and target.

    A validation set has no manifest, since no run is trained on it, and goes by the name of its conversations.
    """
    sets = [(setup, *part) for setup, rows in tasks for part in _by_target(setup, rows)]
    used = {name for setup, _ in tasks for name in setup.sources}
    if terms := "\n".join(s.training_terms for s in SOURCES.values() if s.name in used and s.training_terms):
        write_text(folder / "TERMS.txt", f"{notify('credentialed', terms).message}\n")
    written = {}
    for setup, target, rows in sets:
        several = len(tasks) > 1 or len(setup.facts.get("targets", ())) > 1
        prefix = "".join(f"{name}." for name in (setup.task.name, target) if name and several)
        last = chats = folder / f"{prefix}{CHATS if split == 'train' else VALIDATION_CHATS}"
        write_json_lines(chats, map(_chat, rows))
        if split == "train":
            last = folder / f"{prefix}{MANIFEST}"
            write_text(last, _manifest(setup, target, rows, chats).model_dump_json(indent=2))
        written[last.name] = len(rows)
    return written


def _by_target(setup: Setup, rows: Sequence[Row]) -> list[tuple[str | None, list[Row]]]:
    if "shard" in setup.stamps:
        raise OptionError("A training set is exported whole. Leave out the option shard.")
    parts = defaultdict(list)
    for row in rows:
        parts[row["meta"]["target"] if "targets" in setup.facts else None].append(row)
    return sorted(parts.items(), key=lambda part: part[0] or "")


def _manifest(setup: Setup, target: str | None, rows: Sequence[Row], chats: Path) -> Manifest:
    options = {name: value for name, value in setup.options.items() if name not in _OF_THIS_MACHINE}
    return Manifest(
        task=setup.task.name,
        task_version=setup.task.version,
        target=target,
        options=options | ({"target": [target]} if target else {}),
        stamps=cast(Any, setup.stamps),  # the model checks them
        rows=len(rows),
        triplets=Counter(row["meta"]["part"] for row in rows if "part" in row["meta"]),
        chat_file=chats.name,
        chat_sha256=file_digest(chats),
        patients=tuple(sorted({row["patient"] for row in rows})),
    )


def _chat(row: Row) -> Row:
    """Return a row as a conversation, with no `prompt` beside `messages`: TRL tells formats apart by columns."""
    messages = [
        {"role": "user", "content": list(_content(row["prompt"]))},
        {"role": "assistant", "content": [{"type": "text", "text": row["target"]}]},
    ]
    return {"id": row["id"], "messages": messages, "images": row["images"]}


def _content(prompt: str) -> Iterator[dict[str, str]]:
    for position, text in enumerate(prompt.split(IMAGE_MARK)):
        if position:
            yield {"type": "image"}
        if text:
            yield {"type": "text", "text": text}
