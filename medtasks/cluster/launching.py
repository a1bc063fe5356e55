"""A launch's folder, from the first job to the merged runs."""

import json
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from medtasks.cluster.evaluation import Evaluation, Whole, without_pace
from medtasks.cluster.jobs import Local, Shard, Slurm
from medtasks.core.errors import DataError, MedtasksError, OptionError, some
from medtasks.core.files import make_private_folder, read_json, validated, write_text
from medtasks.core.item import Item
from medtasks.core.messages import say
from medtasks.core.options import hide_keys, without_keys
from medtasks.protocol.pipeline import Prepared
from medtasks.runs.identity import Settings, differences
from medtasks.runs.run import Run, write_run
from medtasks.runs.storage import read_run
from medtasks.runs.task_run import TaskRun

MAX_SHARDS = 1000  # Slurm's default limit on an array
_COUNTS = ("replies_made", "replies_reused", "first_tokens")
_REMEDY = "Restore what changed, or give --out a new folder."


@dataclass(frozen=True)
class Launch:
    """The jobs of a launch and their merged runs, as `launch` returns them."""

    where: str  # such as "a Slurm array"
    commands: dict[str, str]  # each shard's `lm_eval` line, without keys
    finished: Sequence[str]  # the shards that an earlier launch finished
    runs: Sequence[Run]  # one for each seed; none after a dry run


class Plan:
    """A run for each seed, each in `count` shards. Runs are known by their sub-folder, which is "" without seeds."""

    def __init__(self, evaluation: Evaluation, count: int, seeds: Sequence[int], out: Path) -> None:
        self.out = out = out.resolve()
        if "%" in str(out):
            raise OptionError(f"{out} has a % in it, which would be read as a pattern for a job's id. Change --out.")
        if count * max(len(seeds), 1) > MAX_SHARDS:
            raise OptionError(f"One launch takes at most {MAX_SHARDS:,} jobs. Give fewer --shards or --seeds.")
        self._work = self.out / "launch"
        self.logs, self._file = self._work / "logs", self._work / "plan.json"
        self._settings = evaluation.settings
        self._identity = evaluation.identity() | {"shards": count, "seeds": sorted(set(seeds))}
        self._runs = {f"seed_{seed}": evaluation.seeded(seed) for seed in seeds} or {"": evaluation}
        self._shards = {run: list(self._sharded(run, count)) for run in self._runs}
        self._all = [shard for shards in self._shards.values() for shard in shards]
        self._refuse_another()

    def launch(self, runner: Local | Slurm, dry_run: bool) -> Launch:
        """Check the tasks and their data. Then, unless it is a dry run, run the unfinished shards and merge all."""
        where = runner.describe(len(self._all))
        wholes = {run: evaluation.prepared() for run, evaluation in self._runs.items()}
        commands = {}
        for shard in self._all:
            line = ["lm_eval", *shard.arguments, "--output_path", str(shard.folder)]
            commands[shard.name] = shlex.join(hide_keys(word, self._settings) for word in line)
        finished = [shard.name for shard in self._all if shard.finished]
        if dry_run:
            return Launch(where, commands, finished, [])
        with self._lock():
            self._refuse_another()  # one may have come since
            write_text(self._file, json.dumps(self._identity, indent=2))
            self._run(wholes, runner)
            return Launch(where, commands, finished, [self._merged(run, whole) for run, whole in wholes.items()])

    def _sharded(self, run: str, count: int) -> Iterator[Shard]:
        for index in range(count):
            name = f"shard {index}/{count}" + (f" of {run}" if run else "")
            yield Shard(name, self._runs[run].of_shard(index, count), self._work / run / f"shard_{index}")

    def _refuse_another(self) -> None:
        """Raise unless the folder is new, or this very launch's."""
        if self._file.exists():
            saved = without_pace(validated(TypeAdapter(dict[str, Any]), read_json(self._file), str(self._file)))
            if changed := [name for name, value in self._identity.items() if saved.get(name) != value]:
                raise OptionError(
                    f"{self.out} belongs to a launch that differs in: {some(changed)}. "
                    f"Give --out a new folder, or repeat the settings in {self._file}."
                )
        elif self.out.exists() and any(path != self._work for path in self.out.iterdir()):
            raise OptionError(f"{self.out} is not empty, and is no launch's folder. Give --out a new folder.")
        elif any(self._work.glob("**/results_*.json")):
            raise OptionError(f"{self.out} holds shards, and {self._file} is missing. Give --out a new folder.")

    def _lock(self) -> Any:
        """Hold the folder against other launches. Only its owner may enter it: jobs and logs hold any keys."""
        make_private_folder(self.logs)
        self._work.chmod(0o700)
        try:
            return FileLock(self._work / "launch.lock").acquire(timeout=0)
        except Timeout as error:
            raise OptionError(
                f"Another `medtasks launch` is at work on {self.out}. Wait for it, or stop it."
            ) from error

    def _run(self, wholes: dict[str, Whole], runner: Local | Slurm) -> None:
        """Run the unfinished shards, and raise if any of them fails."""
        undone = []
        for run, shards in self._shards.items():
            make_private_folder(self._work / run)
            undone += [shard for shard in shards if not _can_keep(shard, wholes[run])]
        if undone:
            runner.run(undone)
        for pickle in self.logs.glob("*.pkl"):  # the jobs' arguments
            pickle.unlink()
        if not any(shard.finished for shard in self._all):  # the folder is free for corrected arguments
            self._file.unlink()
        if failed := [shard for shard in undone if not shard.finished]:
            logs = (f"{each.name}: see {each.job.log}" if each.job else f"{each.name}: not started" for each in failed)
            listed = some(logs, 10, "\n  ")
            raise MedtasksError(
                f"{len(failed)} of {len(self._all)} shards did not finish:\n  {listed}\n"
                "Run the same command again to do only those."
            )

    def _merged(self, run: str, whole: Whole) -> Run:
        folder = self.out / run
        merged = merge(whole, [read_run(shard.folder) for shard in self._shards[run]], folder)
        if any(folder.glob("results_*.json")):
            return read_run(folder)  # with its judge's verdicts, which are paid for once
        write_run(merged, folder)
        return merged


def _can_keep(shard: Shard, whole: Whole) -> bool:
    """Whether a shard is finished and sound. A damaged one is removed, and one from other data is refused."""
    if not shard.finished:
        return False
    try:
        saved = read_run(shard.folder)
    except DataError as error:
        say(f"{shard.name} is damaged, and will be run again. ({error})")
        shutil.rmtree(shard.folder)
        return False
    _refuse_other_items(whole, saved)
    return True


def merge(whole: Whole, shards: Sequence[Run], origin: Path) -> Run:
    """Return the run that one process would have made of `whole`. Missing and repeated replies are refused."""
    for shard in shards:
        _refuse_other_items(whole, shard)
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


def _refuse_other_items(whole: Whole, run: Run) -> None:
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


def _refuse_other_models(shards: Sequence[Run]) -> None:
    """Raise unless all shards ran one model alike. Every two are compared, since some may record no commit."""
    distinct = {json.dumps([repr(shard.identity), _asked_with(shard)], default=str): shard for shard in shards}
    for one, other in combinations(distinct.values(), 2):
        if unlike := one.identity.differences(other.identity) + differences(_asked_with(one), _asked_with(other)):
            raise DataError(f"{other.origin} and {one.origin} differ in {some(unlike)}. {_REMEDY}")


def _asked_with(shard: Run) -> dict[str, Any]:
    setup = next(iter(shard.tasks.values())).setup
    return Settings.from_harness(shard.harness, setup).shown() | {"torch_seed": shard.record.torch_seed}
