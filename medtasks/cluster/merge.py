"""Shards into one ordinary run."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations
from pathlib import Path
from typing import Any

from medtasks.core.arguments import without_keys
from medtasks.core.errors import DataError, some
from medtasks.core.item import Item
from medtasks.protocol.pipeline import Prepared
from medtasks.runs.identity import Settings, differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun

_COUNTS = ("replies_made", "replies_reused", "first_tokens")
_REMEDY = "Restore what changed, or give --out a new folder."


def merge(whole: Mapping[str, Prepared], shards: Sequence[Run], origin: Path) -> Run:
    """Return the run that one process would have made of `whole`. Only the replies come from the shards."""
    for shard in shards:
        refuse_other_items(whole, shard)
    _refuse_missing(shards, origin)
    _refuse_other_models(shards)
    tasks = {}
    for name, prepared in whole.items():
        replies = [row for shard in shards for row in shard.tasks[name].rows]
        tasks[name] = TaskRun.joined(prepared, replies, f"The shards of {origin}")
    seconds = sum(shard.record.timing.total or 0 for shard in shards)
    config = without_keys(reduce(_joined, (dict(shard.config) for shard in shards)))
    inference = sum(shard.record.timing.inference or 0 for shard in shards)
    times = {"total_evaluation_time_seconds": str(seconds), "inference_seconds": inference}
    return Run.from_harness(origin, tasks, {**shards[0].harness, "config": config, **times})


def refuse_other_items(whole: Mapping[str, Prepared], run: Run) -> None:
    """Raise unless a shard, or a merged run, asked what the data and the settings give now."""
    if run.tasks.keys() != whole.keys():
        raise DataError(f"{run.origin} holds other tasks ({some(run.tasks)}) than {some(whole)}. {_REMEDY}")
    for name, task in run.tasks.items():
        if unlike := list(_differences(whole[name], task)):
            raise DataError(f"{run.origin} ran {name} with other settings or data: {some(unlike)}. {_REMEDY}")


def _joined(first: dict[str, Any], second: dict[str, Any], adding: bool = False) -> dict[str, Any]:
    """Join two shards' records of their back end. Counts add up, and what one shard lacks comes from the other."""
    joined = dict(first)
    for key, value in second.items():
        is_count = adding or key in _COUNTS
        if isinstance(value, dict) and isinstance(joined.get(key), dict):
            joined[key] = _joined(joined[key], value, is_count)
        elif is_count and isinstance(value, int):
            joined[key] = joined.get(key, 0) + value
        elif isinstance(value, list) and all(isinstance(each, dict) for each in value):  # notices
            joined[key] = [*joined.get(key, ()), *(each for each in value if each not in joined.get(key, ()))]
        elif joined.get(key) in (None, ""):
            joined[key] = value
    return joined


def _differences(whole: Prepared, part: TaskRun) -> Iterator[str]:
    ours, theirs = whole.setup, part.setup
    for option in sorted((ours.options.keys() | theirs.options.keys()) - {"shard"}):
        if ours.options.get(option) != theirs.options.get(option):
            yield f"{option} was {theirs.options.get(option)!r}"
    if ours.task.model_dump(mode="json") != theirs.task.model_dump(mode="json"):
        yield "the task's declaration differs"
    if ours.shots != theirs.shots:
        yield f"--num_fewshot was {theirs.shots}"
    if (ours.total, ours.selection) != (theirs.total, theirs.selection):
        yield "other items were selected"
    asked = {item.id: _asked(item) for item in whole.items}
    if changed := sum(asked.get(item.id) != _asked(item) for item in part.items):
        yield f"{changed:,} of its items had other files, prompts or answers"
    if repaired := len(asked.keys() & theirs.skipped):
        yield f"{repaired:,} items were skipped whose files are now sound"


def _asked(item: Item[Any]) -> tuple[str, ...]:
    """Return what an item asked, with no path, since an image may lie in a cache of the node's own."""
    return item.fingerprint, item.full_prompt, *(example.id for example in item.examples)


def _refuse_missing(shards: Sequence[Run], origin: Path) -> None:
    given = sorted(str(next(iter(shard.tasks.values())).setup.options["shard"]) for shard in shards)
    count = given[0].partition("/")[2] if given else ""
    if not count or given != sorted(f"{index}/{count}" for index in range(int(count))):
        raise DataError(
            f"{origin} needs each of its shards once, and has: {some(given, 20) or 'none'}. "
            "Run the same `medtasks launch` command again."
        )


def _refuse_other_models(shards: Sequence[Run]) -> None:
    """Raise unless all shards ran one model alike. Every two are compared, since some may record no commit."""
    distinct = {json.dumps([repr(shard.identity), _asked_with(shard)], default=str): shard for shard in shards}
    for one, other in combinations(distinct.values(), 2):
        if unlike := one.identity.differences(other.identity) + differences(_asked_with(one), _asked_with(other)):
            raise DataError(f"{other.origin} and {one.origin} differ in {some(unlike)}. {_REMEDY}")


def _asked_with(shard: Run) -> dict[str, Any]:
    setup = next(iter(shard.tasks.values())).setup
    return Settings.from_harness(shard.harness, setup).shown() | {"torch_seed": shard.record.torch_seed}
