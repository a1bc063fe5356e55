"""Writes items as files, for models that run or train outside the harness. A training set gets a manifest."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, cast

import numpy as np

from medtasks.core.errors import OptionError
from medtasks.core.files import make_private_folder, write_json_lines, write_text
from medtasks.core.hashing import digest, file_digest
from medtasks.core.item import IMAGE_MARK, Item
from medtasks.core.messages import progress
from medtasks.core.notices import notify
from medtasks.exchange.hiding import (
    hidden_ids,
    image_names,
    refuse_telling_examples,
    refuse_telling_options,
    refuse_telling_training,
    secret_seed,
)
from medtasks.exchange.rebuild import ITEMS, RECORD, ExportedTask, ExportRecord
from medtasks.media import render
from medtasks.protocol.catalog import open_task, prepare_tasks
from medtasks.protocol.hooks import Split
from medtasks.protocol.manifest import MANIFEST, Manifest
from medtasks.protocol.pipeline import Pipeline
from medtasks.protocol.setup import Setup
from medtasks.protocol.spec import CommonOptions
from medtasks.sources.catalog import SOURCES

Row = dict[str, Any]

CHATS = "train.jsonl"
VALIDATION_CHATS = "val.jsonl"

_FIRST_FEW = 16  # items that are built to learn which of a group's tasks have data
_SCRATCH = re.compile(r"unfinished-[a-z0-9_]{8}")
_EXPORTED = ("images", "inputs", "TERMS.txt", RECORD, ITEMS, f"*{CHATS}", f"*{VALIDATION_CHATS}", f"*{MANIFEST}")
_TORN = re.compile(r"\.[0-9a-f]{32}\.\w+")  # a file that `written_whole` had begun


@dataclass(frozen=True)
class Exported:
    rows: int
    manifests: dict[str, int]  # the file name of each training or validation set's, with its rows


def export_tasks(
    names: Sequence[str],
    options: Mapping[str, Any],
    folder: Path,
    limit: float | None = None,
    shots: int | None = None,
    split: Split = "test",
    hide_answers: bool = False,
) -> Exported:
    """Write the items of the named tasks, with a record of their settings. `hide_answers` is for a challenge."""
    if split != "test" and shots:
        raise OptionError(f"The items of the {split} split have no examples before them. Leave out --num_fewshot.")
    with _filled_whole(folder) as scratch:  # which checks the folder before any data is read
        if hide_answers:
            specs = [pipeline.spec for pipeline, _ in prepare_tasks(names, options, _FIRST_FEW, 0, split)]
            pipelines = [open_task(spec, {**options, "seed": secret_seed(spec, options)}, split) for spec in specs]
            tasks = [(pipeline, pipeline.prepare(pipeline.first(limit), shots)) for pipeline in pipelines]
        else:
            tasks = prepare_tasks(names, options, limit, shots, split)
        rows_of = _hidden_rows if hide_answers else _rows
        sets = [(prepared.setup, list(rows_of(pipeline, prepared.items, scratch))) for pipeline, prepared in tasks]
        manifests = {} if split == "test" or hide_answers else _write_training_sets(sets, scratch, split)
        given = {"seed": CommonOptions.pick(options).seed} if hide_answers else {}  # in place of the secret one
        exported = tuple(ExportedTask.of(prepared, given) for _, prepared in tasks)
        record = ExportRecord(split=split, hides_answers=hide_answers, tasks=exported)
        write_text(scratch / RECORD, record.model_dump_json(indent=2))
        write_json_lines(scratch / ITEMS, (row for _, rows in sets for row in rows))
    return Exported(sum(len(rows) for _, rows in sets), manifests)


@contextmanager
def _filled_whole(folder: Path) -> Iterator[Path]:
    """Give a scratch folder whose content moves into `folder` if all goes well, so a failed export can be run again."""
    is_new = not folder.exists()
    try:
        make_private_folder(folder)
        was_killed = _clear_killed_export(folder)
        if any(_is_exported(path) or not was_killed for path in folder.iterdir()):
            raise OptionError(f"{folder} is not empty. Give --out a new folder.")
        scratch = Path(mkdtemp(prefix="unfinished-", dir=folder))
    except OSError as error:
        raise OptionError(f"Cannot write to {folder}: {error.strerror}. Give --out another folder.") from error
    try:
        yield scratch
        for path in sorted(scratch.iterdir(), key=lambda path: path.name == ITEMS):
            path.rename(folder / path.name)
    finally:
        shutil.rmtree(scratch)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _clear_killed_export(folder: Path) -> bool:
    """Remove what a killed export left in a folder, and return whether there was any."""
    named = (path for path in folder.iterdir() if _SCRATCH.fullmatch(path.name) and path.is_dir())
    left = [each for each in named if all(_is_exported(p) or _TORN.fullmatch(p.name) for p in each.iterdir())]
    for scratch in left:
        if (scratch / ITEMS).exists() and not (folder / ITEMS).exists():  # it was moving its files out, this one last
            for path in filter(_is_exported, list(folder.iterdir())):
                if not (scratch / path.name).exists():
                    path.rename(scratch / path.name)
        shutil.rmtree(scratch)
    return bool(left)


def _is_exported(path: Path) -> bool:
    return any(map(path.match, _EXPORTED))


def _rows(pipeline: Pipeline, items: Sequence[Item[Any]], folder: Path) -> Iterator[Row]:
    for item in progress(items, f"Exporting {pipeline.spec.name}"):
        support = [{**example.meta, "id": example.id, "patient": example.patient} for example in item.examples]
        yield {
            "task": pipeline.spec.name,
            "id": pipeline.exported_id(item),
            "patient": item.patient,
            "prompt": item.full_prompt,
            "images": _saved_images(item, folder),
            "target": item.target,
            "meta": {**item.meta, **_raw_input(pipeline, item, folder), "support": support},
            "source_id": item.source_id,
        }


def _hidden_rows(pipeline: Pipeline, items: Sequence[Item[Any]], folder: Path) -> Iterator[Row]:
    """Yield only what a model is shown, and for the training split its answers."""
    if is_training := pipeline.context.common.split == "train":
        refuse_telling_training(pipeline, items)
    refuse_telling_options(pipeline)
    refuse_telling_examples(pipeline.spec.name, items)
    for id_, item in progress(hidden_ids(items).items(), f"Exporting {pipeline.spec.name}"):
        row = {"task": pipeline.spec.name, "id": id_, "prompt": item.full_prompt, "images": _saved_images(item, folder)}
        yield row | ({"target": item.target} if is_training else {}) | {"meta": _raw_input(pipeline, item, folder)}


def _saved_images(item: Item[Any], folder: Path) -> list[str]:
    for name, ref in zip(names := image_names(item), item.all_images, strict=True):
        if _created(folder / name):
            render(ref).save(folder / name, compress_level=1)
    return names


def _raw_input(pipeline: Pipeline, item: Item[Any], folder: Path) -> dict[str, Any]:
    """Arrays become .npy files, named by their paths. A control withholds them, as it does the picture."""
    if pipeline.context.common.control in ("blind", "swap"):
        return {}
    raw = dict(pipeline.hooks.raw_input(pipeline.cases[item.id]))
    for key, value in raw.items():
        if isinstance(value, np.ndarray):
            raw[key] = f"inputs/{digest(value.dtype.str, value.shape, sha256(value.tobytes()).hexdigest())[:20]}.npy"
            if _created(folder / raw[key]):
                np.save(folder / raw[key], value, allow_pickle=False)
    return raw


def _created(path: Path) -> bool:
    """Make an empty file for its owner alone, unless another item has. Return whether it is new."""
    if is_new := not path.exists():
        make_private_folder(path.parent)
        path.touch(0o600)
    return is_new


def _write_training_sets(tasks: Sequence[tuple[Setup, Sequence[Row]]], folder: Path, split: Split) -> dict[str, int]:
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
    options = {name: value for name, value in setup.options.items() if setup.role(name) != "location"}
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
    asked = []
    for position, text in enumerate(row["prompt"].split(IMAGE_MARK)):
        if position:
            asked.append({"type": "image"})
        if text:
            asked.append({"type": "text", "text": text})
    answer = [{"type": "text", "text": row["target"]}]
    messages = [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]
    return {"id": row["id"], "messages": messages, "images": row["images"]}
