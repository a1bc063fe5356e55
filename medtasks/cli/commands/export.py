"""`medtasks export`"""

import argparse
from pathlib import Path

from medtasks.cli.shared import Commands, add_limits, add_tasks
from medtasks.exchange.items import ITEMS, export_tasks


def add(commands: Commands) -> None:
    parser = commands.add_parser("export", help="write items and images, for a model that runs or trains elsewhere")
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
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    out, split = arguments.out.expanduser(), arguments.split
    exported = export_tasks(
        arguments.tasks, arguments.metadata, out, arguments.limit, arguments.num_fewshot, split, arguments.hide_answers
    )
    print(f"Wrote {exported.rows:,} items to {out / ITEMS}")
    for name, rows in exported.manifests.items():
        print(f"  A {'training' if split == 'train' else 'validation'} set of {rows:,}: {out / name}")
