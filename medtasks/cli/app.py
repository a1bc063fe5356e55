"""The commands. Each parses, calls the public function of its name, and prints."""

import atexit
import gc
import logging
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from medtasks import api
from medtasks.api import MedtasksError, text
from medtasks.api.text import Output
from medtasks.cli.flags import Command, count, counts, margin, positive

_ROOT = "the data root, if not the usual one"
_REPLICATES = "average the runs, though their checkpoints differ"
_SPLITS = {"choices": ["test", "train", "val"], "default": "test"}


def main(arguments: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="%(message)s")
    gc.set_threshold(100_000)  # a run is millions of objects with no cycles, which the default would scan many times
    atexit.register(gc.freeze)  # and once more on the way out
    try:
        parsed = parse(arguments)
        return int(parsed.command.run(parsed))
    except MedtasksError as error:
        print(error.explained, file=sys.stderr)
    except BrokenPipeError:
        pass
    except OSError as error:
        print(f"medtasks: {error}. Check the path, its permissions and the free space.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def parse(arguments: Sequence[str] | None) -> Namespace:
    parser = make_parser()
    try:
        return parser.parse_args(arguments)
    except ValueError as error:  # the harness's reader of --metadata raises this for broken JSON
        parser.error(str(error))


def make_parser() -> ArgumentParser:
    about = "Data, scores and reports around `lm_eval`, which runs the models."
    parser = ArgumentParser(prog="medtasks", description=about)
    parser.add_argument("--version", action="version", version=api.__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _add_data_commands(commands)
    _add_running_commands(commands)
    _add_result_commands(commands)
    return parser


def _add_data_commands(commands: Any) -> None:
    Command(commands, "list", _list, "show the tasks and their sources; with --tasks, their options too").tasks()

    data = commands.add_parser("data", help="download data, check a data root, or write the sample")
    actions = data.add_subparsers(title="actions", metavar="ACTION", required=True)

    add = Command(actions, "fetch", _fetch, "download the data of sources, tasks or groups")
    add.value("names", str, "SOURCE_OR_TASK", "by default, all that need no account", nargs="*")
    add.value("--out", Path, "DIR", _ROOT, dest="root")
    add.switch("--dry-run --dry_run", "list sizes, terms and routes, and stop")
    add.switch("--accept-terms --accept_terms", "accept the sources' terms")
    owners = "links or archives from the owner; with several sources, write SOURCE=URL_OR_ARCHIVE"
    add.value("--from", str, "URL_OR_ARCHIVE", owners, dest="given", nargs="+", action="extend")
    add.value("--split", str, None, "whose MIMIC-CXR images", **_SPLITS)
    add.value("--mirror", str, "URL", "take each file from URL/SOURCE/NAME, or from a copy of the hub at URL")
    add.mapping("--metadata", "task options")

    add = Command(actions, "check", _check, "read every file of the sources present, or of --tasks")
    add.value("root", Path, "DIR", _ROOT, nargs="?")
    add.tasks()

    add = Command(actions, "sample", _sample, "write a small data root that needs no account")
    add.value("root", Path, "DIR", nargs="?")
    add.value("--out", Path, "DIR", "the same as DIR")

    add = Command(commands, "export", _export, "write items and images, for a model that runs or trains elsewhere")
    add.tasks(required=True)
    add.limits()
    add.value("--out", Path, "DIR", "a new or empty folder", required=True)
    add.value("--split", str, None, "train and val add TRL's chat format, and train a manifest", **_SPLITS)
    add.switch("--hide-answers --hide_answers", "for a challenge: write no test answer, patient or source id")


def _list(tasks: list[str] | None, **keywords: Any) -> Output:
    specs, root = api.task_list(tasks, **keywords)
    lines = text.task_details(specs, root) if tasks else text.task_table(specs, root)
    return Output([f"Data root: {root.path or 'not set (MEDTASKS_DATA)'}\n", *lines])


def _fetch(names: list[str], accept_terms: bool, root: Path | None, **keywords: Any) -> Output:
    def asked(source: Any) -> bool:
        print(f"The terms of {source.title} ({source.where}):\n  {source.terms}")
        print("Accept them? [y/N] ", end="", flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    names = [name for given in names for name in given.split(",") if name]
    keywords |= {"data_dir": root} if root else {}
    outcomes = api.fetch(names, accept_terms=accept_terms or (sys.stdin.isatty() and asked), **keywords)
    return Output(outcomes, has_failed=any(each.is_lacking for each in outcomes))


def _check(root: Path | None, **keywords: Any) -> Output:
    keywords |= {"data_dir": root} if root else {}
    findings = api.check_data(**keywords)
    return Output(findings, has_failed=any(each.state == "failed" for each in findings))


def _sample(root: Path | None, out: Path | None, quiet: bool) -> Output:
    if not (folder := root or out):
        raise MedtasksError("Name a new folder for the sample: `medtasks data sample DIR`.")
    folder = api.write_sample(folder, quiet=quiet)
    return Output([f"Wrote the sample to {folder}. Use it with --metadata data_dir={folder}"])


def _export(out: Path, **keywords: Any) -> Output:
    exported = api.export(out=out, **keywords)
    out, kind = out.expanduser(), "training" if keywords["split"] == "train" else "validation"
    sets = [f"  A {kind} set of {rows:,}: {out / name}" for name, rows in exported.manifests.items()]
    return Output([f"Wrote {exported.rows:,} items to {out / 'items.jsonl'}", *sets])


def _add_running_commands(commands: Any) -> None:
    add = Command(commands, "demo", _demo, "run SmolVLM-256M on a few sample items of each benchmark")
    add.value("--out", Path, "DIR", default=Path("medtasks-demo"))
    add.value("--model", str, "NAME", "another model that hf-multimodal loads")

    add = Command(
        commands, "stress", api.stress, "run tasks under each control, with one load of the model", text.stress
    )
    add.value("--model", str, "MODEL", "a model's name or folder, or a back end with --model_args", required=True)
    add.mapping("--model_args", "the back end's arguments")
    add.mapping("--gen_kwargs", "generation arguments")
    add.value("--device", str, "DEVICE", "by default, a GPU if there is one")
    add.value("--batch_size", positive, "N", "as in lm_eval", default=1)
    add.value("--system_instruction", str, "TEXT", "a system prompt")
    add.switch("--apply_chat_template", "(on)", action=BooleanOptionalAction, default=True)
    add.tasks(required=True)
    add.limits()
    add.words("--controls", "CONTROL", "by default: blind, swap, corrupt, rotate and reword")
    add.value("--out", Path, "DIR", "also save a run for each control there")
    add.switch("--json", "print the table as JSON")

    add = Command(commands, "finetune", _finetune, "tune a LoRA adapter on an export; run it again to resume")
    add.value("export", Path, "EXPORT", "from `export --split train`, or its manifest")
    add.value("--model", str, "MODEL", "the base model's name or folder", required=True)
    add.value("--out", Path, "DIR", "a new folder for the adapter", required=True)
    add.value("--validation", Path, "DIR", "from `export --split val`; keeps the best epoch")
    add.value("--epochs", float, "N", default=3)
    add.value("--batch_size", positive, "N", "on each GPU", default=4)
    add.value("--learning_rate", float, "RATE", default=2e-4)
    add.value("--rank", positive, "N", "LoRA's", default=16)
    add.value("--seed", count, "N", default=1234)
    add.mapping("--trainer_args", "other fields of TRL's SFTConfig")

    about = "measure a judge, and our rules, against people"
    add = Command(commands, "judge-check", api.judge_check, about, text.judge_check)
    add.value("file", Path, "FILE", "a table of question, reference, reply and verdict")
    add.value("--limit", positive, "N", "only the first rows")
    add.value("--rating", float, "PERCENT", "check the 1-to-10 judge, crediting from this")
    add.mapping("--metadata", "judge_url, judge_model and the judge's other options")
    add.switch("--json", "print the figures as JSON")

    add = Command(commands, "plan", _plan, "size a run before it starts, or find the patients that a study needs")
    add.tasks()
    add.limits()
    add.value("--from", Path, "RUN", "a short run, to estimate from", dest="trial")
    add.value("--width", float, "W", "find the patients for a 95%% interval this wide")
    add.words("--metrics", "METRIC", "apply --width to these, in place of the headlines")
    add.value("--minutes", float, "N", "a job's time limit", default=240)
    add.switch("--json", "print the plan as JSON")

    add = Command(commands, "launch", _launch, "shard a run over Slurm or local processes, wait, and merge it")
    add.parser.usage = "medtasks launch --shards N [--local] --out RUN [options] -- LM_EVAL_ARGS"
    add.parser.description = "The same command, run again, does only the unfinished shards."
    add.value("--shards", positive, "N", "jobs for each seed", required=True)
    add.value("--out", Path, "RUN", "a folder that every node can reach", required=True)
    add.switch("--local", "use this machine, as happens where there is no Slurm")
    add.value("--seeds", counts, "S", "a run in RUN/seed_S for each", nargs="+", default=[])
    add.value("--gpus", count, "N", "for each job (1; 0 on CPU and for a served model)")
    add.value("--parallel", positive, "N", "the most jobs at a time")
    add.switch("--dry-run", "check the tasks and their data, and print the jobs")
    add.value("lm_eval", str, "LM_EVAL_ARGS", "passed on unchanged", nargs="*")
    add.section = add.parser.add_argument_group("Slurm's resources for each job")
    add.value("--minutes", positive, "N", "its time limit", default=240)
    add.value("--cpus", positive, "N", "by default, eight for each GPU")
    add.value("--mem", str, "SIZE", "such as 64G")
    add.value("--partition", str, "NAME")
    add.value("--account", str, "NAME")
    add.value("--sbatch", str, "NAME[=VALUE]", "other options of sbatch", action="extend", nargs="+", default=[])


def _demo(**keywords: Any) -> Output:
    run, page = api.demo(**keywords)
    caveat = "These are a few invented items for each task: the scores show that it runs, not how good the model is."
    return Output(["", *text.headlines(run), "", caveat, f"The report is {page}"])


def _finetune(**keywords: Any) -> Output:
    tuned = api.finetune(**keywords)
    losses = [f"Epoch {entry['epoch']:g}: validation loss {entry['eval_loss']:.4f}" for entry in tuned.validation]
    return Output([*losses, f"Kept epoch {tuned.kept_epoch:g}. Run the adapter with --model_args peft={tuned.folder}"])


def _plan(**keywords: Any) -> Output:
    return text.plan(api.plan(**keywords), keywords["minutes"], keywords["width"])


def _launch(seeds: list[list[int]], **keywords: Any) -> Output:
    launched = api.launch(seeds=[seed for given in seeds for seed in given], **keywords)
    lines: list[object] = []
    if keywords["dry_run"]:
        lines.append(f"# {len(launched.commands)} jobs, as {launched.where}")
        for name, command in launched.commands.items():
            lines += [f"# {name}{' (finished)' * (name in launched.finished)}", command]
    for run in launched.runs:
        lines += [*text.scored(run).lines, f"The merged run is in {run.origin}"]
    return Output(lines)


def _add_result_commands(commands: Any) -> None:
    add = Command(commands, "score", _score, "score predictions or saved runs, with no model")
    add.value("runs", Path, "RUN", "a saved run, or several", nargs="*")
    add.value("--predictions", Path, "FILE", "replies or probabilities, as JSON Lines or CSV")
    add.value("--export", Path, "DIR", "the export that the predictions answer")
    add.tasks()
    add.limits()
    add.words("--by", "ATTRIBUTE", "score subgroups, such as by sex", default=[])
    add.switch("--replicates", _REPLICATES)
    add.value("--readers", Path, "FILE", "people's calls, 1 or 0, to set beside the model", nargs="+")
    add.value("--item-scores", Path, "FILE", "add scores made elsewhere, a row an item")
    add.switch("--json", "print every metric as JSON")
    add.value("--out", Path, "NEW_RUN", "also save the result as a run")
    add.value("--pairs", Path, "FILE", "also save written reports beside their references")

    add = Command(commands, "compare", _compare, "paired differences between runs or submissions")
    add.value("runs", Path, "RUN", "given one, its own tasks are paired", nargs="+")
    add.tasks("one task, or one from each run")
    add.switch("--json", "print the comparisons as JSON")
    gate = "exit with 1 if the first of two runs is shown to be worse on a headline, by more than MARGIN"
    add.value("--fail-if-worse", margin, "MARGIN", gate, nargs="?", const=0.0)

    add = Command(commands, "table", _table, "print a paper's table, with a row for each model")
    _add_runs(add)
    add.value("--format", str.lower, None, choices=("latex", "markdown", "csv"), default="markdown")
    add.words("--metrics", "METRIC", "these columns, in place of the headlines")

    add = Command(commands, "report", _report, "write one offline page, and tables, for runs or submissions")
    _add_runs(add)
    add.value("--out", Path, "FILE.html", "the tables go beside it", required=True)
    add.value("--figures", Path, "DIR", "also write PDF and SVG figures there")
    add.switch("--include-restricted", "add the images and text that may not be passed on")
    add.switch("--no-items", "leave out all item-level data, and small subgroups", dest="items", action="store_false")

    add = Command(commands, "submit", _submit, "write a run's replies and scores as a file that others can verify")
    add.value("run", Path, "RUN")
    add.value("--out", Path, "FILE", "the JSON file to write", required=True)
    add.words("--tasks", "TASK", "only these tasks or groups")
    add.value("--model", str, "NAME", "the model's public name, in place of the run's")
    add.value("--revision", str, "REVISION", "the model's revision, in place of the run's")
    add.words("--seen", "SOURCE=ANSWER", "whether the model saw a source, or all, in training: yes, no or unknown")
    add.switch("--share-embeddings", "include embeddings of credentialed data")

    about = "recompute a submission's scores from its replies and your data"
    add = Command(commands, "verify", api.verify, about, text.verified)
    add.value("submission", Path, "FILE")
    add.tasks("the YAML files of your own tasks")
    add.switch("--json", "print the recomputed metrics as JSON")


def _add_runs(add: Command) -> None:
    add.value("runs", Path, "RUN", "runs or submissions", nargs="+")
    add.tasks("only these tasks or groups")
    add.switch("--replicates", _REPLICATES)
    add.switch("--published", "add the papers' rows, where the protocol is the same")


def _score(by: list[str], **keywords: Any) -> Output:
    scored: api.Run | api.Study = api.score(**keywords)
    if isinstance(scored, api.Run):
        return text.scored(scored, by, with_readers=bool(keywords["readers"]))
    if by:
        raise MedtasksError("--by takes one run, and these runs do not merge into one. Score each alone.")
    return text.study(scored)


def _compare(runs: list[Path], fail_if_worse: float | None, **keywords: Any) -> Output:
    if fail_if_worse is not None and len(runs) != 2:
        raise MedtasksError("--fail-if-worse takes two runs: the new one, and then the old one.")
    return text.comparison(api.compare(*runs, **keywords), fail_if_worse)


def _table(**keywords: Any) -> Output:
    return Output([api.table(**keywords).removesuffix("\n")])


def _report(**keywords: Any) -> Output:
    page, *others = api.write_report(**keywords)
    tables = [path.name for path in others if path.suffix not in (".pdf", ".svg")]
    lines = [f"Wrote {page}, and beside it {', '.join(tables)}."]
    if figures := [path.stem for path in others if path.suffix == ".pdf"]:
        lines.append(f"Wrote these to {keywords['figures']}, as PDF and SVG: {', '.join(figures)}.")
    return Output(lines)


def _submit(seen: list[str] | None, **keywords: Any) -> Output:
    answers = (pair.lower().partition("=") for pair in seen or ())
    submitted = api.submit(seen={source.strip(): answer.strip() for source, _, answer in answers}, **keywords)
    submission = submitted.submission
    lines = [f"Wrote {keywords['out']}: the replies of {submission.model.name} to {', '.join(submission.tasks)}."]
    lines += [f"{name} will be unrankable: {', '.join(reasons)}." for name, reasons in submitted.unrankable.items()]
    if unknown := ", ".join(source for source, answer in submission.seen_in_training.items() if answer == "unknown"):
        lines.append(f"If you know whether the model saw {unknown} in training, pass --seen SOURCE=yes or =no.")
    return Output(lines)
