"""Declares a command's flags, and passes them to its function as keywords."""

import json
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any

from medtasks.api import MedtasksError
from medtasks.api.arguments import flag_readers
from medtasks.api.text import Output


class Command:
    """A command, with `--quiet`. In each method, `names` holds a flag's spellings, and `more` is argparse's."""

    def __init__(
        self, commands: Any, name: str, call: Callable[..., Any], help: str, show: Callable[[Any], Output] | None = None
    ) -> None:
        """`call` gets the flags and the task options. It returns an `Output`, or a result that `show` makes one of."""
        self._call, self._show = call, show
        self.parser = self.section = commands.add_parser(name, help=help)
        self.parser.set_defaults(command=self)
        self.switch("--quiet", "show no progress or chatter")

    def value(self, names: str, kind: Callable[[str], Any], metavar: str | None, help: str = "", **more: Any) -> None:
        if more.get("default"):
            help = f"{help} (%(default)s)".lstrip()
        self.section.add_argument(*names.split(), type=kind, metavar=metavar, help=help, **more)

    def switch(self, names: str, help: str, **more: Any) -> None:
        self.section.add_argument(*names.split(), help=help, **{"action": "store_true"} | more)

    def words(self, names: str, metavar: str, help: str, **more: Any) -> None:
        """Add a flag that takes several values, with spaces or commas between them."""
        self.value(names, str, metavar, help, nargs="+", action=flag_readers().SplitArgs, **more)

    def mapping(self, names: str, help: str) -> None:
        self.value(names, str, "KEY=VALUE", help, nargs="+", action=flag_readers().MergeDictAction, default={})

    def tasks(self, help: str = "tasks, groups or YAML files", required: bool = False) -> None:
        self.words("--tasks", "TASK", help, required=required)
        self.mapping("--metadata", "task options")

    def limits(self) -> None:
        self.value("--limit", float, "N", "the first N items of each task, or a share below 1")
        self.value("--num_fewshot --num-fewshot", int, "K", "examples before each item")

    def run(self, arguments: Namespace) -> int:
        """Call the function, print what it gives, and return the exit status."""
        options = getattr(arguments, "metadata", {})
        if taken := sorted(options.keys() & vars(arguments).keys()):
            raise MedtasksError(
                f"{taken[0]} is no task option. Leave it out of --metadata, and see --help for its flag."
            )
        flags = {name: value for name, value in vars(arguments).items() if name not in ("command", "metadata", "json")}
        result = self._call(**flags, **options)
        output: Output = self._show(result) if self._show else result
        print(*[json.dumps(output.json, indent=2)] if getattr(arguments, "json", False) else output.lines, sep="\n")
        for remark in output.remarks:
            print(remark, file=sys.stderr)
        return int(output.has_failed)


def count(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
    return int(text)


def positive(text: str) -> int:
    return count(text, least=1)


def counts(text: str) -> list[int]:
    return [count(each) for each in text.split(",")]


def margin(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ArgumentTypeError(f"{text!r} is not a number of 0 or more")
    return float(text)
