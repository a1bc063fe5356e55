"""The commands that run or size a model's work: `demo`, `stress`, `finetune`, `judge-check`, `plan` and `launch`."""

import argparse
from pathlib import Path

from medtasks import api
from medtasks.api import text
from medtasks.cli.flags import Commands, add_command, add_limits, add_list, add_mapping, add_tasks, keywords, show


def add(commands: Commands) -> None:
    parser = add_command(commands, "demo", _demo, "run SmolVLM-256M on a few sample items of each benchmark")
    parser.add_argument("--out", type=Path, default=Path("medtasks-demo"), metavar="DIR", help="(%(default)s)")
    parser.add_argument("--model", metavar="NAME", help="another model that hf-multimodal loads")

    parser = add_command(commands, "stress", _stress, "run tasks under each control, with one load of the model")
    parser.add_argument("--model", required=True, help="a model's name or folder, or a back end with --model_args")
    add_mapping(parser, "--model_args", "the back end's arguments")
    add_mapping(parser, "--gen_kwargs", "generation arguments")
    parser.add_argument("--device", help="by default, a GPU if there is one")
    parser.add_argument("--batch_size", type=_positive, default=1, metavar="N", help="as in lm_eval (%(default)s)")
    parser.add_argument("--system_instruction", metavar="TEXT", help="a system prompt")
    parser.add_argument("--apply_chat_template", action=argparse.BooleanOptionalAction, default=True, help="(on)")
    add_tasks(parser, required=True)
    add_limits(parser)
    add_list(parser, "--controls", "CONTROL", "by default: blind, swap, corrupt, rotate and reword")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also save a run for each control there")
    parser.add_argument("--json", action="store_true", help="print the table as JSON")

    parser = add_command(commands, "finetune", _finetune, "tune a LoRA adapter on an export; run it again to resume")
    parser.add_argument("export", type=Path, metavar="EXPORT", help="from `export --split train`, or its manifest")
    parser.add_argument("--model", required=True, help="the base model's name or folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the adapter")
    parser.add_argument(
        "--validation", type=Path, metavar="DIR", help="from `export --split val`; keeps the best epoch"
    )
    parser.add_argument("--epochs", type=float, default=3, metavar="N", help="(%(default)s)")
    parser.add_argument("--batch_size", type=_positive, default=4, metavar="N", help="on each GPU (%(default)s)")
    parser.add_argument("--learning_rate", type=float, default=2e-4, metavar="RATE", help="(%(default)s)")
    parser.add_argument("--rank", type=_positive, default=16, metavar="N", help="LoRA's (%(default)s)")
    parser.add_argument("--seed", type=_count, default=1234, metavar="N", help="(%(default)s)")
    add_mapping(parser, "--trainer_args", "other fields of TRL's SFTConfig")

    parser = add_command(commands, "judge-check", _judge_check, "measure a judge, and our rules, against people")
    parser.add_argument("file", type=Path, metavar="FILE", help="a table of question, reference, reply and verdict")
    parser.add_argument("--limit", type=_positive, metavar="N", help="only the first rows")
    parser.add_argument("--rating", type=float, metavar="PERCENT", help="check the 1-to-10 judge, crediting from this")
    add_mapping(parser, "--metadata", "judge_url, judge_model and the judge's other options")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")

    parser = add_command(
        commands, "plan", _plan, "size a run before it starts, or find the patients that a study needs"
    )
    add_tasks(parser)
    add_limits(parser)
    parser.add_argument("--from", dest="trial", type=Path, metavar="RUN", help="a short run, to estimate from")
    parser.add_argument("--width", type=float, metavar="W", help="find the patients for a 95%% interval this wide")
    add_list(parser, "--metrics", "METRIC", "apply --width to these, in place of the headlines")
    parser.add_argument("--minutes", type=float, default=240, metavar="N", help="a job's time limit (%(default)s)")
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")

    parser = add_command(
        *(commands, "launch", _launch, "shard a run over Slurm or local processes, wait, and merge it"),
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
    slurm.add_argument("--cpus", type=_positive, metavar="N", help="by default, eight for each GPU")
    slurm.add_argument("--mem", metavar="SIZE", help="such as 64G")
    slurm.add_argument("--partition", metavar="NAME")
    slurm.add_argument("--account", metavar="NAME")
    slurm.add_argument(
        "--sbatch", action="extend", nargs="+", default=[], metavar="NAME[=VALUE]", help="other options of sbatch"
    )


def _demo(arguments: argparse.Namespace) -> None:
    run, page = api.demo(**keywords(arguments))
    print("\n" + run.scores().drop_duplicates("task").round(3).to_string(index=False, na_rep=""))
    print("\nThese are a few invented items for each task: the scores show that it runs, not how good the model is.")
    print(f"The report is {page}")


def _stress(arguments: argparse.Namespace) -> None:
    table = api.stress(**keywords(arguments))
    rows, notes = text.records(table), table.attrs["notes"]
    show(arguments, text.stress_text(rows, notes), {"rows": rows, "notes": notes})


def _finetune(arguments: argparse.Namespace) -> None:
    tuned = api.finetune(**keywords(arguments))
    for entry in tuned.validation:
        print(f"Epoch {entry['epoch']:g}: validation loss {entry['eval_loss']:.4f}")
    print(f"Kept epoch {tuned.kept_epoch:g}. Run the adapter with --model_args peft={tuned.folder}")


def _judge_check(arguments: argparse.Namespace) -> None:
    rows = text.records(api.judge_check(**keywords(arguments)))
    show(arguments, text.judge_check_text(rows), {"rows": rows})


def _plan(arguments: argparse.Namespace) -> None:
    work = api.plan(**keywords(arguments))
    show(arguments, text.plan_text(work, arguments.minutes, arguments.width), text.plan_json(work, arguments.width))


def _launch(arguments: argparse.Namespace) -> None:
    seeds = [seed for given in arguments.seeds for seed in given]
    launched = api.launch(**keywords(arguments, but="seeds"), seeds=seeds)
    if arguments.dry_run:
        print(f"# {len(launched.commands)} jobs, as {launched.where}")
        for name, command in launched.commands.items():
            print(f"# {name}{' (finished)' * (name in launched.finished)}\n{command}")
    for run in launched.runs:
        print(f"{text.run_text(run)}\nThe merged run is in {run.origin}")


def _count(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
    return int(text)


def _positive(text: str) -> int:
    return _count(text, least=1)


def _seeds(text: str) -> list[int]:
    return [_count(seed) for seed in text.split(",")]
