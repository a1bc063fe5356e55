"""A launch's runs and shards in its folder, from the first job to the merged runs."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from medtasks.cluster.evaluation import Evaluation
from medtasks.cluster.jobs import Local, Shard, Slurm
from medtasks.cluster.merge import merge, refuse_other_items
from medtasks.core.errors import DataError, MedtasksError, OptionError, some
from medtasks.core.files import make_private_folder, read_json, validated, write_text
from medtasks.core.messages import say
from medtasks.protocol.pipeline import Prepared
from medtasks.runs.run import Run, write_run
from medtasks.runs.storage import read_run

MAX_SHARDS = 1000  # Slurm's default limit on an array
WORK = "launch"

Whole = Mapping[str, Prepared]  # a run's tasks, as one process has them


@dataclass(frozen=True)
class PlannedRun:
    evaluation: Evaluation
    folder: Path  # for the merged run
    shards: Sequence[Shard]


@dataclass(frozen=True)
class Plan:
    out: Path
    runs: Sequence[PlannedRun]  # one for each seed
    identity: Mapping[str, Any]

    @classmethod
    def of(cls, evaluation: Evaluation, count: int, seeds: Sequence[int], out: Path) -> Self:
        out = out.expanduser().resolve()
        if "%" in str(out):
            raise OptionError(f"{out} has a % in it, which would be read as a pattern for a job's id. Change --out.")
        if count * max(len(seeds), 1) > MAX_SHARDS:
            raise OptionError(f"One launch takes at most {MAX_SHARDS:,} jobs. Give fewer --shards or --seeds.")
        runs = []
        for place, each in ({f"seed_{seed}": evaluation.seeded(seed) for seed in seeds} or {"": evaluation}).items():
            names = [f"shard {index}/{count}" + (f" of {place}" if place else "") for index in range(count)]
            shards = [
                Shard(name, each.of_shard(index, count), out / WORK / place / f"shard_{index}")
                for index, name in enumerate(names)
            ]
            runs.append(PlannedRun(each, out / place, shards))
        return cls(out, runs, evaluation.identity() | {"shards": count, "seeds": sorted(set(seeds))})

    @property
    def shards(self) -> list[Shard]:
        return [shard for run in self.runs for shard in run.shards]

    @property
    def logs(self) -> Path:
        return self.out / WORK / "logs"

    def refuse_another(self) -> None:
        """Raise unless the folder is new, or this very launch's."""
        if self._file.exists():
            saved = validated(TypeAdapter(dict[str, Any]), read_json(self._file), str(self._file))
            if changed := [name for name, value in self.identity.items() if saved.get(name) != value]:
                raise OptionError(
                    f"{self.out} belongs to a launch that differs in: {some(changed)}. "
                    f"Give --out a new folder, or repeat the settings in {self._file}."
                )
        elif self.out.exists() and any(path.name != WORK for path in self.out.iterdir()):
            raise OptionError(f"{self.out} is not empty, and is no launch's folder. Give --out a new folder.")
        elif any((self.out / WORK).glob("**/results_*.json")):
            raise OptionError(f"{self.out} holds shards, and {self._file} is missing. Give --out a new folder.")

    def finish(self, wholes: Sequence[Whole], runner: Local | Slurm) -> list[Run]:
        """Run the unfinished shards, and return the merged runs."""
        runs = list(zip(self.runs, wholes, strict=True))
        with self._claimed():
            if undone := [shard for run, whole in runs for shard in run.shards if not _can_keep(shard, whole)]:
                runner.run(undone)
            for pickle in self.logs.glob("*.pkl"):  # the jobs' arguments
                pickle.unlink()
            if not any(shard.finished for shard in self.shards):  # the folder is free for corrected arguments
                self._file.unlink()
            if failed := [shard for shard in undone if not shard.finished]:
                listed = some(map(_failure, failed), 10, "\n  ")
                raise MedtasksError(
                    f"{len(failed)} of {len(self.shards)} shards did not finish:\n  {listed}\n"
                    "Run the same command again to do only those."
                )
            return [_merged(run, whole) for run, whole in runs]

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        """Hold the folder against other launches. Only its owner may enter it: jobs and logs hold any keys."""
        make_private_folder(self.logs)
        (self.out / WORK).chmod(0o700)
        try:
            held = FileLock(self.out / WORK / "launch.lock").acquire(timeout=0)
        except Timeout as error:
            raise OptionError(
                f"Another `medtasks launch` is at work on {self.out}. Wait for it, or stop it."
            ) from error
        with held:
            self.refuse_another()
            write_text(self._file, json.dumps(self.identity, indent=2))
            for run in self.runs:
                make_private_folder(run.shards[0].folder.parent)
            yield

    @property
    def _file(self) -> Path:
        return self.out / WORK / "plan.json"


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
    refuse_other_items(whole, saved)
    return True


def _failure(shard: Shard) -> str:
    return f"{shard.name}: see {job.log}" if (job := shard.job) else f"{shard.name}: it was not started"


def _merged(run: PlannedRun, whole: Whole) -> Run:
    merged = merge(whole, [read_run(shard.folder) for shard in run.shards], run.folder)
    if any(run.folder.glob("results_*.json")):
        return read_run(run.folder)  # with its judge's verdicts, which are paid for once
    write_run(merged, run.folder)
    return merged
