"""Takes a launch from wherever it stands to its merged runs."""

import shutil
from collections.abc import Mapping, Sequence

from medtasks.cluster.local import Local
from medtasks.cluster.merge import merge, refuse_other_items
from medtasks.cluster.plan import Plan, PlannedRun
from medtasks.cluster.shard import Shard
from medtasks.cluster.slurm import Slurm
from medtasks.core.errors import DataError, MedtasksError, some
from medtasks.core.messages import warn_once
from medtasks.protocol.pipeline import Prepared
from medtasks.runs.run import Run, write_run
from medtasks.runs.storage import read_run

Whole = Mapping[str, Prepared]


def finish(plan: Plan, wholes: Sequence[Whole], runner: Local | Slurm) -> list[Run]:
    """Run the unfinished shards and merge them. `wholes` are each run's tasks, as one process has them."""
    runs = list(zip(plan.runs, wholes, strict=True))
    with plan.claimed():
        if undone := [shard for run, whole in runs for shard in run.shards if not _can_keep(shard, whole)]:
            runner.run(undone)
        plan.jobs_ended()
        if failed := [shard for shard in undone if not shard.finished]:
            listed = some(map(_failure, failed), 10, "\n  ")
            raise MedtasksError(
                f"{len(failed)} of {len(plan.shards)} shards did not finish:\n  {listed}\n"
                "Run the same command again to do only those."
            )
        return [_merged(run, whole) for run, whole in runs]


def _can_keep(shard: Shard, whole: Whole) -> bool:
    """Whether a shard is finished and sound. A damaged one is removed, and one from other data is refused."""
    if not shard.finished:
        return False
    try:
        saved = read_run(shard.folder)
    except DataError as error:
        warn_once(f"{shard.name} is damaged, and will be run again. ({error})")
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
