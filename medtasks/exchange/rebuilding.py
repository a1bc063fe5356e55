"""Builds again the items that an export showed, and refuses settings or data that would give others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.item import IMAGE_MARK, Item
from medtasks.core.options import refuse_unknown
from medtasks.exchange.hiding import secret_seed
from medtasks.exchange.items import ITEMS
from medtasks.exchange.record import RECORD, ExportedTask, ExportRecord, digest_of_all, image_names
from medtasks.exchange.rows import Rows
from medtasks.protocol.catalog import catalog, declared_options, open_task, select
from medtasks.protocol.pipeline import Pipeline, Prepared
from medtasks.protocol.selection import limit_to_count
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.identity import differences, names_a_place
from medtasks.sources.rows import Row

Tasks = list[tuple[Pipeline, Prepared]]

_FREE = ("regime", "skip_missing")  # they describe the model or the machine


def from_record(
    record: ExportRecord,
    folder: Path,
    names: Sequence[str] | None,
    options: Mapping[str, Any],
    limit: float | None,
    shots: int | None,
) -> Tasks:
    """Return an export's tasks, or those of them that `names` selects, under the settings that it records."""
    exported = {task.task.name: task for task in record.tasks}
    specs = _specs({name: _declared(task.task) for name, task in exported.items()}, names, folder)
    refuse_unknown(options, declared_options(*specs))
    tasks = []
    for spec in specs:
        task = exported[spec.name]
        settings = _settings(task, spec, options)
        pipeline = open_task(spec, settings, record.split)
        if found := _conflicts(task, pipeline, options, limit, shots):
            raise OptionError(
                f"{folder} was exported with other settings than these: {some(found)}. Leave them out, and the "
                "export's are used."
            )
        if record.hides_answers:
            pipeline = open_task(spec, settings | {"seed": secret_seed(spec, settings)}, record.split)
        prepared = pipeline.prepare(pipeline.first(task.limit), task.shots)
        if digest_of_all(prepared.items) != task.shown:
            raise DataError(
                f"{folder} does not hold the items that {spec.name} has here ({task.items:,} there, "
                f"{len(prepared.items):,} here): the data or the task's file has changed since. Use the data and the "
                "file that were exported, or export again."
            )
        tasks.append((pipeline, prepared))
    return tasks


def from_items(
    folder: Path, names: Sequence[str] | None, options: Mapping[str, Any], limit: float | None, shots: int | None
) -> Tasks:
    """Return the tasks of an export of format 1. It has no record, so its rows must confirm the given options."""
    if not (folder / ITEMS).is_file():
        raise OptionError(f"{folder} has no {RECORD} or {ITEMS}. Give --export a folder that `medtasks export` wrote.")
    exported: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in Rows.read(folder / ITEMS).rows:
        exported[row.text("task")][row.text("id")] = row
    specs = _specs({name: catalog().tasks.get(name) for name in exported}, names, folder)
    refuse_unknown(options, declared_options(*specs))
    tasks = []
    for spec in specs:
        rows = exported[spec.name]
        pipeline = open_task(spec, ({} if spec.benchmark == "own" else {"item_version": 1}) | dict(options))
        prepared = pipeline.prepare(pipeline.first(len(rows) if limit is None else limit), shots)
        if rows.keys() != {item.id for item in prepared.items}:
            raise DataError(f"{folder} has other items of {spec.name}. Give the data and options that were exported.")
        for item in prepared.items:
            refuse_other_input(rows[item.id], item)
        tasks.append((pipeline, prepared))
    return tasks


def refuse_other_input(row: Row, item: Item[Any]) -> None:
    """Raise if a row holds an exported prompt or exported images that are not the item's."""
    is_exported = row["images"].startswith('["images/')
    other_images = is_exported and row["images"].split('"')[1::2] != image_names(item)
    is_copied = is_exported or row["prompt"].endswith(item.prompt.rpartition("\n")[2])  # and not the user's own wording
    other_prompt = is_copied and IMAGE_MARK in row["prompt"] and not _is_within(item.full_prompt, row["prompt"])
    if other_images or other_prompt:
        raise DataError(
            f"{row.place} has {'another prompt' if other_prompt else 'other images'} than its item has under these "
            "settings. Name the export with --export, or give the seed, control and --num_fewshot that made it."
        )


def _is_within(prompt: str, sent: str) -> bool:
    """Whether `sent` is the prompt with no further examples. A chat template may have been put around it."""
    return prompt.count(IMAGE_MARK) == sent.count(IMAGE_MARK) and all(
        part.strip() in sent for part in prompt.split(IMAGE_MARK)
    )


def _declared(recorded: TaskSpec) -> TaskSpec:
    """Return a shipped task as this release declares it, and a user's as it was recorded, which imports nothing."""
    return recorded if recorded.benchmark == "own" else catalog().tasks.get(recorded.name, recorded)


def _specs(exported: Mapping[str, TaskSpec | None], names: Sequence[str] | None, folder: Path) -> list[TaskSpec]:
    if not names:
        if unknown := [name for name, spec in exported.items() if spec is None]:
            raise OptionError(f"{folder} holds {some(unknown)}. Give --tasks the YAML file that declares it.")
        return [spec for spec in exported.values() if spec]
    own = {name: spec for name in names if (spec := exported.get(name))}
    selection = select(name for name in names if name not in own)
    if absent := selection.tasks.keys() - exported.keys() - selection.optional:
        raise OptionError(f"{folder} has no {some(sorted(absent))}. It has {some(exported, 20)}.")
    return [spec for name, spec in {**own, **selection.tasks}.items() if name in exported]


def _settings(task: ExportedTask, spec: TaskSpec, given: Mapping[str, Any]) -> dict[str, Any]:
    if task.options.get("shard"):
        raise OptionError(f"This export is one shard of {spec.name}. Score all shards' rows without --export.")
    recorded = {name: value for name, value in task.options.items() if not names_a_place(name)}
    if task.task.version != spec.version:
        recorded["item_version"] = task.task.version
    if given.get("prompt_file"):
        recorded["prompt_template"] = None
    return recorded | dict(given)


def _conflicts(
    task: ExportedTask, pipeline: Pipeline, given: Mapping[str, Any], limit: float | None, shots: int | None
) -> list[str]:
    """Return phrases such as `seed (1 against 2)`, with the export's value first."""
    parsed = pipeline.context.common.model_dump(mode="json") | pipeline.hooks.options.model_dump(mode="json")
    asked = {name: value for name, value in parsed.items() if name in given}
    recorded = task.options | {"item_version": task.task.version, "num_fewshot": task.shots}
    if shots is not None:
        asked["num_fewshot"] = shots
    if limit is not None:
        total = len(pipeline.cases)
        recorded["limit"], asked["limit"] = task.limit or total, limit_to_count(limit, total)
    return differences(recorded, asked, but=_FREE)
