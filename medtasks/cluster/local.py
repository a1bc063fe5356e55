"""Runs shards as processes on this machine."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from medtasks.cluster.shard import Shard
from medtasks.core.errors import OptionError
from medtasks.core.messages import log
from medtasks.harness.command_line import count_gpus

_NO_TIME_LIMIT = 365 * 24 * 60  # minutes
_CORES_A_PROCESS = 4
_MOST_WITHOUT_GPUS = 4  # each process holds a copy of the model


@dataclass(frozen=True)
class Local:
    logs: Path
    gpus: int | None  # for each process; by default one, if the machine has any
    parallel: int | None

    def describe(self, jobs: int) -> str:
        slots = self.slots(jobs)
        gpus = " ".join(slot["CUDA_VISIBLE_DEVICES"] for slot in slots).strip()
        return f"local processes, {len(slots)} at a time, {f'on the GPUs {gpus}' if gpus else 'with no GPU'}"

    def slots(self, jobs: int) -> list[dict[str, str]]:
        """Return the environment of each process that may run at once."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        devices = self._devices() or [""] * (self.parallel or min(cores // _CORES_A_PROCESS, _MOST_WITHOUT_GPUS) or 1)
        devices = devices[: self.parallel][:jobs]
        threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, cores // len(devices)))
        return [{"CUDA_VISIBLE_DEVICES": device, "OMP_NUM_THREADS": threads} for device in devices]

    def run(self, shards: Sequence[Shard]) -> None:
        """Return when every shard's process has ended, well or not."""
        import submitit

        executor = submitit.LocalExecutor(self.logs)
        executor.update_parameters(timeout_min=_NO_TIME_LIMIT, stderr_to_stdout=True)
        waiting, slots = list(shards), self.slots(len(shards))
        running: dict[int, Any] = {}
        try:
            while (running := {slot: job for slot, job in running.items() if not job.done()}) or waiting:
                for slot in sorted(set(range(len(slots))) - running.keys())[: len(waiting)]:
                    shard = waiting.pop(0)
                    job = running[slot] = executor.submit(_work, shard, slots[slot])
                    shard.started(job.job_id, job.paths.stdout)
                    log.warning("Started %s. Log: %s", shard.name, job.paths.stdout)
                time.sleep(0.2)
        finally:
            for job in running.values():
                job.cancel()

    def _devices(self) -> list[str]:
        """Return each process's value of CUDA_VISIBLE_DEVICES; none where no GPU is used."""
        count, each = 0 if self.gpus == 0 else count_gpus(), self.gpus or 1
        if self.gpus and count < self.gpus:
            raise OptionError(f"--gpus {self.gpus} asks for more than the {count} that this machine shows.")
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = [name.strip() for name in visible.split(",")] if visible else list(map(str, range(count)))
        return [",".join(names[start : start + each]) for start in range(0, count - each + 1, each)]


def _work(shard: Shard, environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    with FileLock(shard.folder.with_suffix(".lock")):  # the process of a killed launch may still be at it
        shard.run()
