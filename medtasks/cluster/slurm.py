"""Runs shards as a Slurm job array."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medtasks.cluster.shard import Shard
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.hashing import digest
from medtasks.core.messages import log

TIMEOUTS = 3  # how often a job that runs out of time is requeued
_PATIENCE = 600  # seconds for which squeue may fail, as it does while the controller restarts
_LONGEST_PAUSE = 30


@dataclass(frozen=True)
class Slurm:
    logs: Path
    minutes: int
    parallel: int | None
    options: Mapping[str, str | bool]  # sbatch's long options; True for one that takes no value

    def __post_init__(self) -> None:
        if "\\" in str(self.logs) or "\n" in str(self.logs):
            raise OptionError("Slurm cannot write logs under a path with a backslash or a line break. Change --out.")

    def describe(self, jobs: int) -> str:
        options = {"time": self.minutes, **self.options}
        flags = " ".join(f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items())
        return f"a Slurm job array, {min(jobs, self.parallel or jobs)} at a time, with {flags}"

    def run(self, shards: Sequence[Shard]) -> None:
        """Submit the shards that are not queued already, and return when the queue holds none of them."""
        queued = self._queue()
        if new := [shard for shard in shards if not (shard.finished or (shard.job and shard.job.id in queued))]:
            self._submit(new)
        if len(new) < len(shards):
            log.warning("%d jobs were submitted earlier, and are not submitted again.", len(shards) - len(new))
        log.warning("Waiting. If you stop this command, the jobs go on: run it again to merge them.")
        self._wait()

    @property
    def _name(self) -> str:
        """The name of this run's jobs, by which they are found, since ids are reused."""
        return f"medtasks-{digest(str(self.logs))[:10]}"

    def _submit(self, shards: Sequence[Shard]) -> None:
        import submitit

        executor = submitit.SlurmExecutor(self.logs, max_num_timeout=TIMEOUTS)
        cpus = self.options.get("cpus-per-task")
        executor.update_parameters(
            job_name=self._name,
            time=self.minutes,
            ntasks_per_node=1,
            array_parallelism=self.parallel or len(shards),
            stderr_to_stdout=True,
            srun_args=[f"--cpus-per-task={cpus}"] if cpus else [],  # Slurm 22.05's srun does not inherit it
            additional_parameters={"requeue": True, **self.options},
        )
        meant = {name: value for name, value in os.environ.items() if name.startswith(("SBATCH_", "SLURM_CONF"))}
        try:
            with submitit.helpers.clean_env():  # or the jobs inherit the settings of a job that this command runs in
                os.environ.update(meant)
                jobs = executor.map_array(_Requeued(), shards)
        except submitit.core.utils.FailedJobError as error:
            for unsubmitted in self.logs.glob(f"{'?' * 32}.pkl"):  # submitit renames a job's file once it has an id
                unsubmitted.unlink()
            raise OptionError(f"sbatch refused the jobs. Correct the resources that they ask for.\n{error}") from error
        for shard, job in zip(shards, jobs, strict=True):
            shard.started(job.job_id, job.paths.stdout)
            log.warning("Submitted %s as job %s. Log: %s", shard.name, job.job_id, job.paths.stdout)

    def _wait(self) -> None:
        """Wait until squeue lists none of the jobs. submitit would ask sacct, which some clusters lack."""
        started = answered = time.monotonic()
        shown: Counter[str] = Counter()
        while True:
            time.sleep(min(1 + (time.monotonic() - started) / 30, _LONGEST_PAUSE))
            try:
                states = Counter(self._queue().values())
            except MedtasksError:
                if time.monotonic() - answered > _PATIENCE:
                    raise
                continue
            if not states:
                return
            if states != shown:
                log.warning("In the queue: %s", ", ".join(f"{count} {state}" for state, count in states.items()))
            answered, shown = time.monotonic(), states

    def _queue(self) -> dict[str, str]:
        """Return the state of each of this run's jobs that has not ended, with Slurm's reason for it."""
        command = ["squeue", "--me", "--all", "--array", "--noheader", f"--name={self._name}", "--format=%i %T (%r)"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        answer = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
        if answer.returncode:
            raise MedtasksError(f"Slurm does not answer. Try again later, or pass --local.\n{answer.stderr.strip()}")
        return dict(line.removesuffix(" (None)").split(" ", 1) for line in answer.stdout.splitlines())


class _Requeued:
    """Runs a shard, and has the `checkpoint` without which submitit does not requeue a job that times out."""

    def __call__(self, shard: Shard) -> None:
        shard.run()

    def checkpoint(self, shard: Shard) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, shard)
