"""A shard's job, and the two ways to run jobs: as local processes, or as a Slurm array."""

import os
import re
import shutil
import subprocess
import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter

from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.files import read_json, validated, write_text
from medtasks.core.hashing import digest
from medtasks.core.messages import say
from medtasks.harness.command_line import count_gpus, run_lm_eval
from medtasks.runs.storage import read_run

_NO_TIME_LIMIT = 365 * 24 * 60  # minutes
_CORES_A_PROCESS = 4
_MOST_WITHOUT_GPUS = 4  # each process holds a copy of the model

_CPUS_A_GPU, _CPUS_WITHOUT_GPUS = 8, 2  # Slurm's own default is one, which cannot prepare images fast enough
_TIMEOUTS = 3  # how often a job that runs out of time is requeued
_PATIENCE = 600  # seconds for which squeue may fail, as it does while the controller restarts
_LONGEST_PAUSE = 30
_SET_BY_LAUNCH = ("array", "job-name", "output", "error", "time", "signal", "nodes", "ntasks", "ntasks-per-node")
_VARIABLES = {"array": "ARRAY_INX", "time": "TIMELIMIT", "mem": "MEM_PER_NODE"}  # where it is not the option's name


class Job(BaseModel):
    id: str
    log: Path
    clusters: str = ""  # where Slurm was asked to run it, if not on the local cluster


@dataclass(frozen=True)
class Shard:
    name: str  # for people
    arguments: tuple[str, ...]
    folder: Path  # exists only once it holds a whole run

    @property
    def finished(self) -> bool:
        return self.folder.is_dir()

    @property
    def job(self) -> Job | None:
        """The last job that was started for it."""
        note = self.folder.with_suffix(".job")
        return validated(TypeAdapter(Job), read_json(note), str(note)) if note.exists() else None

    def started(self, job: Any, clusters: str = "") -> None:
        note = Job(id=job.job_id, log=job.paths.stdout, clusters=clusters)
        write_text(self.folder.with_suffix(".job"), note.model_dump_json())
        say(f"Submitted {self.name} as job {note.id}. Log: {note.log}")

    def __call__(self) -> None:
        """Run the shard in the job's own process, so that Slurm's signals reach submitit's handlers alone."""
        if self.finished:
            return
        scratch = self.folder.with_name(f".{uuid.uuid4().hex}")
        try:
            run_lm_eval([*self.arguments, "--output_path", str(scratch / "results.json")])
            read_run(scratch)  # the harness only warns when it cannot save
            scratch.rename(self.folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def checkpoint(self) -> Any:
        """Let submitit requeue a job that times out."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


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
                    running[slot] = executor.submit(_work, shard, slots[slot])
                    shard.started(running[slot])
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
        shard()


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
        queued = self._queue(shards)
        if new := [shard for shard in shards if not (shard.finished or (shard.job and shard.job.id in queued))]:
            self._submit(new)
        if len(new) < len(shards):
            say(f"{len(shards) - len(new)} jobs were submitted earlier, and are not submitted again.")
        say("Waiting. If you stop this command, the jobs go on: run it again to merge them.")
        self._wait(shards)

    @property
    def _name(self) -> str:
        """The name of this run's jobs, by which they are found, since ids are reused."""
        return f"medtasks-{digest(str(self.logs))[:10]}"

    def _submit(self, shards: Sequence[Shard]) -> None:
        import submitit

        executor = submitit.SlurmExecutor(self.logs, max_num_timeout=_TIMEOUTS)
        cpus, environment = self.options.get("cpus-per-task"), self._environment()
        clusters = self.options.get("clusters") or os.getenv("SBATCH_CLUSTERS") or os.getenv("SLURM_CLUSTERS") or ""
        executor.update_parameters(
            job_name=self._name,
            time=self.minutes,
            ntasks_per_node=1,
            array_parallelism=self.parallel or len(shards),
            stderr_to_stdout=True,
            srun_args=[f"--cpus-per-task={cpus}"] if cpus else [],  # Slurm 22.05's srun does not inherit it
            additional_parameters={"requeue": True, **self.options},
        )
        try:
            with submitit.helpers.clean_env():  # or the jobs inherit the settings of a job that this command runs in
                os.environ.update(environment)
                jobs = executor.submit_array(list(shards))
        except submitit.core.utils.FailedJobError as error:
            for unsubmitted in self.logs.glob(f"{'?' * 32}.pkl"):  # submitit renames a job's file once it has an id
                unsubmitted.unlink()
            raise OptionError(f"sbatch refused the jobs. Correct the resources that they ask for.\n{error}") from error
        for shard, job in zip(shards, jobs, strict=True):
            shard.started(job, str(clusters))

    def _environment(self) -> dict[str, str]:
        """Return the user's variables for sbatch, without those that would overrule an option of the script."""
        options = (*_SET_BY_LAUNCH, "open-mode", *self.options)
        ours = {f"SBATCH_{_VARIABLES.get(name, name).upper().replace('-', '_')}" for name in options}
        theirs = (name for name in os.environ if name.startswith(("SBATCH_", "SLURM_CONF", "SLURM_CLUSTERS")))
        return {name: os.environ[name] for name in theirs if name not in {*ours, "SBATCH_NO_REQUEUE"}}

    def _wait(self, shards: Sequence[Shard]) -> None:
        """Wait until squeue lists none of the jobs. submitit would ask sacct, which some clusters lack."""
        started = answered = time.monotonic()
        shown: Counter[str] = Counter()
        while True:
            time.sleep(min(1 + (time.monotonic() - started) / 30, _LONGEST_PAUSE))
            try:
                states = Counter(self._queue(shards).values())
            except MedtasksError:
                if time.monotonic() - answered > _PATIENCE:
                    raise
                continue
            if not states:
                return
            if states != shown:
                say("In the queue: " + ", ".join(f"{count} {state}" for state, count in states.items()))
            answered, shown = time.monotonic(), states

    def _queue(self, shards: Sequence[Shard]) -> dict[str, str]:
        """Return the state of each of this run's jobs that has not ended, on the clusters that they were sent to."""
        command = ["squeue", "--me", "--all", "--array", "--noheader", f"--name={self._name}", "--format=%i %T (%r)"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SLURM_CLUSTERS"))}
        lines = []
        for clusters in {job.clusters for shard in shards if (job := shard.job)} or {""}:
            line = [*command, f"--clusters={clusters}"] if clusters else command
            answer = subprocess.run(line, capture_output=True, text=True, check=False, env=environment)
            if answer.returncode:
                raise MedtasksError(
                    f"Slurm does not answer. Try again later, or pass --local.\n{answer.stderr.strip()}"
                )
            lines += [row for row in answer.stdout.splitlines() if row[:1].isdigit()]  # others name a cluster
        return dict(row.removesuffix(" (None)").split(" ", 1) for row in lines)


def sbatch_options(gpus: int | None, named: Mapping[str, object], given: Sequence[str]) -> dict[str, str | bool]:
    """Return sbatch's options: the `named` and the `given` ones, then a GPU and its CPUs unless those are asked for."""
    others = dict(map(_sbatch_option, given))
    inherited = {
        name.removeprefix("SBATCH_").lower(): v for name, v in os.environ.items() if name.startswith("SBATCH_")
    }
    asked = [str(value) for name, value in (inherited | others).items() if name.startswith(("gres", "gpus"))]
    count = 1 if gpus is None and not asked else gpus or 0
    options = {
        name: str(value) for name, value in {"gres": count and f"gpu:{count}", **named}.items() if value
    } | others
    if not count and asked:
        count = int(number) if (number := asked[-1].rpartition(":")[2]).isdecimal() else 1
    if not {"cpus-per-task", "cpus-per-gpu", "cpus_per_gpu"} & {*options, *inherited}:
        options["cpus-per-task"] = str(_CPUS_A_GPU * count or _CPUS_WITHOUT_GPUS)
    return options


def _sbatch_option(text: str) -> tuple[str, str | bool]:
    if not (match := re.fullmatch(r"([a-z][a-z_-]*)(?:=(.+))?", text)):
        raise OptionError(f"Cannot use --sbatch {text!r}. Give a long option without its dashes, such as qos=high.")
    if (name := match[1].replace("_", "-")) in _SET_BY_LAUNCH:
        raise OptionError(f"`medtasks launch` sets sbatch's --{name} itself. See `medtasks launch --help`.")
    return name, match[2] or True
