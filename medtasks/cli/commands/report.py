"""`medtasks report`"""

import argparse
from pathlib import Path

from medtasks.cli.shared import Commands, add_metadata
from medtasks.core.errors import OptionError
from medtasks.exchange.opening import open_runs
from medtasks.harness.arguments import SplitArgs
from medtasks.runs.run import Run, narrowed


def add(commands: Commands) -> None:
    parser = commands.add_parser("report", help="write one offline page, and tables, for runs or submissions")
    add_runs(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html", help="the tables go beside it")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="also write PDF and SVG figures there")
    parser.add_argument(
        "--include-restricted", action="store_true", help="add the images and text that may not be passed on"
    )
    parser.add_argument("--no-items", action="store_true", help="leave out all item-level data, and small subgroups")
    parser.set_defaults(run=run)


def add_runs(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `report` and `table` share."""
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="runs or submissions")
    parser.add_argument("--tasks", nargs="+", action=SplitArgs, metavar="TASK", help="only these tasks or groups")
    add_metadata(parser)
    parser.add_argument("--replicates", action="store_true", help="average the runs, though their checkpoints differ")


def named_runs(arguments: argparse.Namespace) -> list[Run]:
    tasks = arguments.tasks or ()
    names = [name for name in tasks if not name.endswith(".yaml")]
    return [narrowed(each, names) for each in open_runs(arguments.runs, tasks, arguments.metadata)]


def run(arguments: argparse.Namespace) -> None:
    from medtasks.report import write_report

    out, figures, data_dir = arguments.out, arguments.figures, arguments.metadata.get("data_dir")
    if out.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"--out names the page, and {out} is no HTML file. Give a name such as report.html.")
    page, *others = write_report(
        *(named_runs(arguments), out, arguments.include_restricted, arguments.replicates),
        data_dir=data_dir and str(data_dir),
        figures=figures,
        items=not arguments.no_items,
    )
    tables = [path.name for path in others if path.suffix not in (".pdf", ".svg")]
    print(f"Wrote {page}, and beside it {', '.join(tables)}.")
    if figures:
        print(f"Wrote these to {figures}, as PDF and SVG: {', '.join(p.stem for p in others if p.suffix == '.pdf')}.")
