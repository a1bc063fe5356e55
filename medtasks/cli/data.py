"""The commands `list`, `data` and `export`."""

import argparse
import sys
from pathlib import Path

from medtasks import api
from medtasks.cli import text
from medtasks.cli.flags import Commands, add_command, add_limits, add_metadata, add_tasks, keywords
from medtasks.core.errors import DataError, OptionError, did_you_mean
from medtasks.sources.catalog import SOURCES
from medtasks.sources.fetch.fetching import fetch
from medtasks.sources.fetch.releases import RELEASES


def add(commands: Commands) -> None:
    add_tasks(add_command(commands, "list", _list, "show the tasks and their sources; with --tasks, their options too"))

    data = commands.add_parser("data", help="download the open sources, check a data root, or write the sample")
    actions = data.add_subparsers(title="actions", metavar="ACTION", required=True)

    parser = add_command(actions, "fetch", _fetch, "download the sources that need no account, and explain the others")
    sizes = ", ".join(f"{name} ({release.size})" for name, release in RELEASES.items())
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=f"by default, all of {sizes}")
    parser.add_argument("--out", dest="root", type=Path, metavar="DIR", help="the data root, if not the usual one")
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
    found = api.task_list(**keywords(arguments, "tasks"))
    print(f"Data root: {found.root.path or 'not set (MEDTASKS_DATA)'}\n")
    print(*(text.task_details(found) if arguments.tasks else text.task_table(found)), sep="\n")


def _fetch(arguments: argparse.Namespace) -> int:
    names = [name for given in arguments.sources for name in given.lower().split(",") if name] or [*RELEASES, *SOURCES]
    for name in names:
        if name not in SOURCES:
            advice = did_you_mean(name, SOURCES) or f" The sources are: {', '.join(SOURCES)}."
            raise OptionError(f"There is no source {name!r}.{advice}")
    root, failed = api.task_list(**keywords(arguments) | _root(arguments)).root, False
    for name in dict.fromkeys(names):
        if name not in RELEASES:
            print(f"Get this yourself, and put it in {root.path or 'the data root'}: {SOURCES[name].directions()}")
        elif root.path is None:
            raise OptionError("No data root is set. Set MEDTASKS_DATA, or pass --out DIR.")
        else:
            failed |= not _download(root.path, name, arguments.mirror)
    return int(failed)


def _download(root: Path, name: str, mirror: str | None) -> bool:
    try:
        fetched = fetch(root, name, RELEASES[name], mirror)
    except DataError as error:
        print(f"medtasks: {error}\nTo get it by hand: {SOURCES[name].directions()}", file=sys.stderr)
        return False
    left = f"{root / name} is not empty, so it was left as it is. To download it afresh, move it away."
    print(f"Fetched {root / name}." if fetched else left, flush=True)
    return True


def _check(arguments: argparse.Namespace) -> int:
    findings = api.check_data(**keywords(arguments, "tasks") | _root(arguments))
    print(*findings, sep="\n")
    return any(each.state == "failed" for each in findings)


def _sample(arguments: argparse.Namespace) -> None:
    if not (out := arguments.root or arguments.out):
        raise OptionError("Name a new folder for the sample: `medtasks data sample DIR`.")
    root = api.write_sample(out)
    print(f"Wrote the sample to {root}. Use it with --metadata data_dir={root}")


def _export(arguments: argparse.Namespace) -> None:
    exported = api.export(**keywords(arguments, "tasks out limit num_fewshot split hide_answers"))
    out, kind = arguments.out.expanduser(), "training" if arguments.split == "train" else "validation"
    print(f"Wrote {exported.rows:,} items to {out / 'items.jsonl'}")
    for name, rows in exported.manifests.items():
        print(f"  A {kind} set of {rows:,}: {out / name}")


def _root(arguments: argparse.Namespace) -> dict[str, str]:
    return {"data_dir": str(arguments.root)} if arguments.root else {}
