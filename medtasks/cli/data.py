"""The commands `list`, `data` and `export`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from medtasks import api
from medtasks.api import text
from medtasks.cli.flags import Commands, add_command, add_limits, add_metadata, add_tasks, keywords


def add(commands: Commands) -> None:
    add_tasks(add_command(commands, "list", _list, "show the tasks and their sources; with --tasks, their options too"))

    data = commands.add_parser("data", help="download data, check a data root, or write the sample")
    actions = data.add_subparsers(title="actions", metavar="ACTION", required=True)

    parser = add_command(actions, "fetch", _fetch, "download the data of sources, tasks or groups")
    parser.add_argument("names", nargs="*", metavar="SOURCE_OR_TASK", help="by default, all that need no account")
    parser.add_argument("--out", dest="root", type=Path, metavar="DIR", help="the data root, if not the usual one")
    parser.add_argument("--dry-run", "--dry_run", action="store_true", help="list sizes, terms and routes, and stop")
    parser.add_argument("--accept-terms", "--accept_terms", action="store_true", help="accept the sources' terms")
    parser.add_argument(
        "--from",
        dest="given",
        nargs="+",
        action="extend",
        metavar="URL_OR_ARCHIVE",
        help="links or archives from the owner; with several sources, write SOURCE=URL_OR_ARCHIVE",
    )
    parser.add_argument("--split", choices=["test", "train", "val"], default="test", help="whose MIMIC-CXR images")
    parser.add_argument("--mirror", metavar="URL", help="take each file from URL/SOURCE/NAME instead")
    add_metadata(parser)

    parser = add_command(actions, "check", _check, "read every file of the sources present, or of --tasks")
    parser.add_argument("root", nargs="?", type=Path, metavar="DIR", help="the data root, if not the usual one")
    add_tasks(parser)

    parser = add_command(actions, "sample", _sample, "write a small data root that needs no account")
    parser.add_argument("root", nargs="?", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the same as DIR")

    parser = add_command(
        commands, "export", _export, "write items and images, for a model that runs or trains elsewhere"
    )
    add_tasks(parser, required=True)
    add_limits(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--split",
        choices=["test", "train", "val"],
        default="test",
        help="train and val add TRL's chat format, and train a manifest",
    )
    parser.add_argument(
        "--hide-answers",
        "--hide_answers",
        action="store_true",
        help="for a challenge: write no test answer, patient or source id",
    )


def _list(arguments: argparse.Namespace) -> None:
    found = api.task_list(**keywords(arguments))
    print(f"Data root: {found.root.path or 'not set (MEDTASKS_DATA)'}\n")
    print(*(text.task_details(found) if arguments.tasks else text.task_table(found)), sep="\n")


def _fetch(arguments: argparse.Namespace) -> int:
    def asked(source: Any) -> bool:
        print(
            f"The terms of {source.title} ({source.where}):\n  {source.terms}\nAccept them? [y/N] ", end="", flush=True
        )
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    outcomes = api.fetch(
        [name for given in arguments.names for name in given.split(",") if name],
        accept_terms=arguments.accept_terms or (sys.stdin.isatty() and asked),
        **keywords(arguments, but="names accept_terms root") | _root(arguments),
    )
    print(*outcomes, sep="\n")
    return any(each.is_lacking for each in outcomes)


def _check(arguments: argparse.Namespace) -> int:
    findings = api.check_data(**keywords(arguments, but="root") | _root(arguments))
    print(*findings, sep="\n")
    return any(each.state == "failed" for each in findings)


def _sample(arguments: argparse.Namespace) -> None:
    if not (out := arguments.root or arguments.out):
        raise api.MedtasksError("Name a new folder for the sample: `medtasks data sample DIR`.")
    root = api.write_sample(out, quiet=arguments.quiet)
    print(f"Wrote the sample to {root}. Use it with --metadata data_dir={root}")


def _export(arguments: argparse.Namespace) -> None:
    exported = api.export(**keywords(arguments))
    out, kind = arguments.out.expanduser(), "training" if arguments.split == "train" else "validation"
    print(f"Wrote {exported.rows:,} items to {out / 'items.jsonl'}")
    for name, rows in exported.manifests.items():
        print(f"  A {kind} set of {rows:,}: {out / name}")


def _root(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"data_dir": str(arguments.root)} if arguments.root else {}
