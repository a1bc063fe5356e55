"""`medtasks launch`"""

import argparse
import re
import shlex
import shutil
from pathlib import Path

from medtasks.cli.shared import Commands
from medtasks.cli.text import run_text
from medtasks.cluster.evaluation import Evaluation
from medtasks.cluster.finish import Whole, finish
from medtasks.cluster.local import Local
from medtasks.cluster.plan import Plan
from medtasks.cluster.slurm import Slurm
from medtasks.core.errors import OptionError
from medtasks.core.keys import hide_keys
from medtasks.core.options import refuse_near_misses
from medtasks.protocol.catalog import declared_options, prepare_tasks, select

_SET_BY_LAUNCH = ("array", "job-name", "output", "error", "time", "signal", "nodes", "ntasks", "ntasks-per-node")


def add(commands: Commands) -> None:
    parser = commands.add_parser(
        "launch",
        help="shard a run over Slurm or local processes, wait, and merge it",
        usage="medtasks launch --shards N [--local] --out RUN [options] -- LM_EVAL_ARGS",
        description="The same command, run again, does only the unfinished shards.",
    )
    parser.add_argument("--shards", type=_positive, required=True, metavar="N", help="jobs for each seed")
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="a folder that every node can reach")
    parser.add_argument("--local", action="store_true", help="use this machine, as happens where there is no Slurm")
    parser.add_argument("--seeds", type=_seeds, nargs="+", default=[], metavar="S", help="a run in RUN/seed_S for each")
    parser.add_argument("--gpus", type=_count, metavar="N", help="for each job (1; 0 on CPU and for a served model)")
    parser.add_argument("--parallel", type=_positive, metavar="N", help="the most jobs at a time")
    parser.add_argument("--dry-run", action="store_true", help="check the tasks and their data, and print the jobs")
    parser.add_argument("lm_eval", nargs="*", metavar="LM_EVAL_ARGS", help="passed on unchanged")
    slurm = parser.add_argument_group("Slurm's resources for each job")
    slurm.add_argument("--minutes", type=_positive, default=240, metavar="N", help="its time limit (%(default)s)")
    slurm.add_argument("--cpus", type=_positive, metavar="N")
    slurm.add_argument("--mem", metavar="SIZE", help="such as 64G")
    slurm.add_argument("--partition", metavar="NAME")
    slurm.add_argument("--account", metavar="NAME")
    slurm.add_argument(
        "--sbatch", action="extend", nargs="+", default=[], metavar="NAME[=VALUE]", help="other options of sbatch"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    evaluation = Evaluation.of(arguments.lm_eval)
    plan = Plan.of(evaluation, arguments.shards, [seed for given in arguments.seeds for seed in given], arguments.out)
    plan.refuse_another()
    runner = _runner(arguments, evaluation, plan.logs)
    where = runner.describe(len(plan.shards))
    wholes = [_prepared(planned.evaluation) for planned in plan.runs]
    if arguments.dry_run:
        print(f"# {len(plan.shards)} jobs, as {where}")
        for shard in plan.shards:
            line = ["lm_eval", *shard.arguments, "--output_path", str(shard.folder)]
            print(f"# {shard.name}{' (finished)' if shard.finished else ''}")
            print(shlex.join(hide_keys(word, evaluation.settings) for word in line))
        return
    for merged in finish(plan, wholes, runner):
        print(f"{run_text(merged)}\nThe merged run is in {merged.origin}")


def _prepared(evaluation: Evaluation) -> Whole:
    """Prepare the tasks, and raise whatever would stop every job, short of the model itself."""
    tasks, settings = evaluation.tasks, evaluation.settings
    declared = declared_options(*select(tasks).tasks.values())
    refuse_near_misses(evaluation.metadata, declared)
    options = {name: value for name, value in evaluation.metadata.items() if name in declared}
    found = prepare_tasks(tasks, options, settings["limit"], settings["num_fewshot"])
    whole = {pipeline.spec.name: prepared for pipeline, prepared in found}
    for prepared in whole.values():
        prepared.setup.scorer().check(prepared.items)
    return whole


def _runner(arguments: argparse.Namespace, evaluation: Evaluation, logs: Path) -> Local | Slurm:
    gpus = 0 if arguments.gpus is None and not evaluation.needs_gpu else arguments.gpus
    if arguments.local or not shutil.which("sbatch"):
        return Local(logs, gpus, arguments.parallel)
    others = dict(map(_sbatch_option, arguments.sbatch))
    if gpus is None and not any(name.startswith(("gres", "gpus")) for name in others):
        gpus = 1
    named = {"gres": gpus and f"gpu:{gpus}", "cpus-per-task": arguments.cpus, "mem": arguments.mem}
    named |= {"partition": arguments.partition, "account": arguments.account}
    options = {name: str(value) for name, value in named.items() if value}
    return Slurm(logs, arguments.minutes, arguments.parallel, {**options, **others})


def _sbatch_option(text: str) -> tuple[str, str | bool]:
    if not (match := re.fullmatch(r"([a-z][a-z_-]*)(?:=(.+))?", text)):
        raise OptionError(f"Cannot use --sbatch {text!r}. Give a long option without its dashes, such as qos=high.")
    if (name := match[1].replace("_", "-")) in _SET_BY_LAUNCH:
        raise OptionError(f"`medtasks launch` sets sbatch's --{name} itself. See `medtasks launch --help`.")
    return name, match[2] or True


def _count(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
    return int(text)


def _positive(text: str) -> int:
    return _count(text, least=1)


def _seeds(text: str) -> list[int]:
    return [_count(seed) for seed in text.split(",")]
