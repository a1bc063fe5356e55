"""Writes items as files, for models that run or train outside the harness. A training set gets a manifest."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TypeVar, cast

import numpy as np

from medtasks.core.errors import OptionError
from medtasks.core.files import make_private_folder, write_json_lines, write_text
from medtasks.core.hashing import digest, file_digest
from medtasks.core.images import ImageRef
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
from medtasks.protocol.pipeline import Pipeline, Prepared
from medtasks.protocol.setup import Setup
from medtasks.protocol.spec import CommonOptions
from medtasks.sources.catalog import SOURCES

T = TypeVar("T")

_FIRST_FEW = 16  # items that are built to learn which of a group's tasks have data


Tasks = Sequence[tuple[Pipeline, Prepared]]
Row = dict[str, Any]

CHATS = "train.jsonl"
VALIDATION_CHATS = "val.jsonl"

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
    if not hide_answers:
        return export(lambda: prepare_tasks(names, options, limit, shots, split), folder, split)
    with _filled_whole(folder) as scratch:
        specs = [pipeline.spec for pipeline, _ in prepare_tasks(names, options, _FIRST_FEW, 0, split)]
        pipelines = [open_task(spec, {**options, "seed": secret_seed(spec, options)}, split) for spec in specs]
        tasks = [(pipeline, pipeline.prepare(pipeline.first(limit), shots)) for pipeline in pipelines]
        rows = [row for pipeline, prepared in tasks for row in _hidden_rows(pipeline, prepared, split, scratch)]
        _write(tasks, rows, scratch, split, given_seed=CommonOptions.pick(options).seed)
    return Exported(len(rows), {})


def export(prepare: Callable[[], Tasks], folder: Path, split: Split) -> Exported:
    """Write `items.jsonl` and the files that it names. The folder is checked before any data is read."""
    with _filled_whole(folder) as scratch:
        tasks = prepare()
        sets = [
            (task.setup, [_row(pipeline, item, scratch) for item in _in_progress(pipeline, task.items)])
            for pipeline, task in tasks
        ]
        manifests = {} if split == "test" else write_training_sets(sets, scratch, split)
        rows = [row for _, task_rows in sets for row in task_rows]
        _write(tasks, rows, scratch, split)
    return Exported(len(rows), manifests)


def _write(tasks: Tasks, rows: Sequence[Row], folder: Path, split: Split, given_seed: int | None = None) -> None:
    """Write the rows and the record. With hidden answers, the record has the given seed in place of the secret one."""
    seed = {} if given_seed is None else {"seed": given_seed}
    exported = tuple(ExportedTask.of(prepared, seed) for _, prepared in tasks)
    record = ExportRecord(split=split, hides_answers=bool(seed), tasks=exported)
    write_text(folder / RECORD, record.model_dump_json(indent=2))
    write_json_lines(folder / ITEMS, rows)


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


def _in_progress(pipeline: Pipeline, things: Collection[T]) -> Iterable[T]:
    return progress(things, f"Exporting {pipeline.spec.name}")


def _row(pipeline: Pipeline, item: Item[Any], folder: Path) -> Row:
    support = [{**example.meta, "id": example.id, "patient": example.patient} for example in item.examples]
    return {
        "task": pipeline.spec.name,
        "id": pipeline.exported_id(item),
        "patient": item.patient,
        "prompt": item.full_prompt,
        "images": _saved_images(item, folder),
        "target": item.target,
        "meta": {**item.meta, **_raw_input(pipeline, item, folder), "support": support},
        "source_id": item.source_id,
    }


def _hidden_rows(pipeline: Pipeline, prepared: Prepared, split: Split, folder: Path) -> Iterator[Row]:
    """Yield only what a model is shown, and for the training split its answers."""
    if split == "train":
        refuse_telling_training(pipeline, prepared.items)
    refuse_telling_options(pipeline)
    refuse_telling_examples(pipeline.spec.name, prepared.items)
    for id_, item in _in_progress(pipeline, hidden_ids(prepared.items).items()):
        row = {"task": pipeline.spec.name, "id": id_, "prompt": item.full_prompt, "images": _saved_images(item, folder)}
        yield row | ({"target": item.target} if split == "train" else {}) | {"meta": _raw_input(pipeline, item, folder)}


def _saved_images(item: Item[Any], folder: Path) -> list[str]:
    named = zip(image_names(item), item.all_images, strict=True)
    return [_saved(folder, name, partial(_save_image, ref)) for name, ref in named]


def _save_image(ref: ImageRef, path: Path) -> None:
    render(ref).save(path, compress_level=1)


def _raw_input(pipeline: Pipeline, item: Item[Any], folder: Path) -> dict[str, Any]:
    """Arrays become .npy files, named by their paths. A control withholds them, as it does the picture."""
    if pipeline.context.common.control in ("blind", "swap"):
        return {}
    raw = pipeline.hooks.raw_input(pipeline.cases[item.id])
    return {key: _saved_array(value, folder) if isinstance(value, np.ndarray) else value for key, value in raw.items()}


def _saved_array(array: np.ndarray, folder: Path) -> str:
    name = f"inputs/{digest(array.dtype.str, array.shape, sha256(array.tobytes()).hexdigest())[:20]}.npy"
    return _saved(folder, name, lambda path: np.save(path, array, allow_pickle=False))


def _saved(folder: Path, name: str, write: Callable[[Path], None]) -> str:
    if not (path := folder / name).exists():
        make_private_folder(path.parent)
        path.touch(0o600)
        write(path)
    return name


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
