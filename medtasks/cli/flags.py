"""The flags that several commands take, with the harness's meaning."""

import argparse
import json
from collections.abc import Callable
from typing import Any, TypeAlias

from medtasks.api import MedtasksError
from medtasks.harness.arguments import MergeDictAction, SplitArgs

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int | None], help: str, **keywords: Any
) -> argparse.ArgumentParser:
    """Add a command, with `--quiet`. `run` returns its exit status, or None for success."""
    parser = commands.add_parser(name, help=help, **keywords)
    parser.add_argument("--quiet", action="store_true", help="show no progress or chatter")
    parser.set_defaults(run=run)
    return parser


def add_list(parser: argparse.ArgumentParser, flag: str, metavar: str, help: str, required: bool = False) -> None:
    """Add a flag that takes several values, with spaces or commas between them."""
    parser.add_argument(flag, nargs="+", action=SplitArgs, required=required, metavar=metavar, help=help)


def add_mapping(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, nargs="+", action=MergeDictAction, default={}, metavar="KEY=VALUE", help=help)


def add_metadata(parser: argparse.ArgumentParser) -> None:
    add_mapping(parser, "--metadata", "task options")


def add_tasks(
    parser: argparse.ArgumentParser, help: str = "tasks, groups or YAML files", required: bool = False
) -> None:
    add_list(parser, "--tasks", "TASK", help, required)
    add_metadata(parser)


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=float, metavar="N", help="the first N items of each task, or a share below 1")
    parser.add_argument("--num_fewshot", "--num-fewshot", type=int, metavar="K", help="examples before each item")


def keywords(arguments: argparse.Namespace, but: str = "") -> dict[str, Any]:
    """Return the flags and the task options as keywords of the command's function. It handles `but` itself."""
    options = getattr(arguments, "metadata", {})
    if flags := sorted(options.keys() & vars(arguments).keys()):
        raise MedtasksError(f"{flags[0]} is no task option. Leave it out of --metadata, and see --help for its flag.")
    own = {"run", "metadata", "json", *but.split()}
    return {name: value for name, value in vars(arguments).items() if name not in own} | options


def show(arguments: argparse.Namespace, lines: str, values: dict[str, Any]) -> None:
    print(json.dumps(values, indent=2) if arguments.json else lines)
