"""`medtasks submit`"""

import argparse
from pathlib import Path
from typing import get_args

from medtasks.cli.shared import Commands
from medtasks.core.errors import OptionError
from medtasks.core.files import write_text
from medtasks.exchange.submission import MAX_BYTES, Seen
from medtasks.exchange.submitting import submission_of
from medtasks.harness.arguments import SplitArgs
from medtasks.protocol.catalog import is_yaml, select
from medtasks.runs.run import narrowed
from medtasks.runs.storage import read_run


def add(commands: Commands) -> None:
    parser = commands.add_parser("submit", help="write a run's replies and scores as one file that others can verify")
    parser.add_argument("saved", type=Path, metavar="RUN")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON file to write")
    parser.add_argument("--tasks", nargs="+", action=SplitArgs, metavar="TASK", help="only these tasks or groups")
    parser.add_argument("--model", metavar="NAME", help="the model's public name, in place of the run's")
    parser.add_argument("--revision", help="the model's revision, in place of the run's")
    parser.add_argument(
        "--seen",
        nargs="+",
        action=SplitArgs,
        metavar="SOURCE=ANSWER",
        help="whether the model saw a source, or all, in training: yes, no or unknown (the default)",
    )
    parser.add_argument("--share-embeddings", action="store_true", help="include embeddings of credentialed data")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    out, seen = arguments.out, dict(map(_answer, arguments.seen or ()))
    if out.is_dir() or out.suffix.lower() == ".gz" or (out.exists() and out.name.startswith(("results_", "samples_"))):
        raise OptionError(f"Cannot write the submission to {out}. Give --out a new file, such as submission.json.")
    select(filter(is_yaml, arguments.tasks or ()))  # before the run is read, since these may declare its Scorers
    saved = narrowed(read_run(arguments.saved), arguments.tasks)
    submission = submission_of(saved, arguments.model, arguments.revision, seen, arguments.share_embeddings)
    text = submission.model_dump_json(indent=1) + "\n"
    if len(text.encode()) > MAX_BYTES:
        raise OptionError(f"The submission exceeds the limit of {MAX_BYTES // 2**20} MB. Split it with --tasks.")
    write_text(out, text)
    print(f"Wrote {out}: the replies of {submission.model.name} to {', '.join(submission.tasks)}.")
    for name, task in saved.tasks.items():
        if task.setup.stamps:
            print(f"{name} will be unrankable: {', '.join(task.setup.stamps)}.")
    if unknown := [source for source, answer in submission.seen_in_training.items() if answer == "unknown"]:
        print(f"If you know whether the model saw {', '.join(unknown)} in training, pass --seen SOURCE=yes or =no.")


def _answer(pair: str) -> tuple[str, str]:
    source, _, answer = map(str.strip, pair.lower().partition("="))
    if answer not in get_args(Seen):
        raise OptionError(f"Cannot use --seen {pair}. Give SOURCE=yes, SOURCE=no or SOURCE=unknown.")
    return source, answer
