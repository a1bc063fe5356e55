"""The entry point. Each command parses, calls the public function of its name, and prints."""

import argparse
import gc
import logging
import sys
from collections.abc import Sequence
from importlib.metadata import version

from medtasks.api import MedtasksError
from medtasks.cli import data, results, running
from medtasks.harness.support import require_supported_harness


def main(arguments: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="%(message)s")
    gc.set_threshold(100_000)  # a run is millions of objects with no cycles, which the default would scan many times
    try:
        require_supported_harness()
        parsed = parse(arguments)
        return int(parsed.run(parsed) or 0)
    except MedtasksError as error:
        print(error.explained, file=sys.stderr)
    except BrokenPipeError:
        pass
    except OSError as error:
        print(f"medtasks: {error}. Check the path, its permissions and the free space.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="medtasks", description="Data, scores and reports around `lm_eval`, which runs the models."
    )
    parser.add_argument("--version", action="version", version=version("medtasks"))
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (data, running, results):
        module.add(subparsers)
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = make_parser()
    try:
        return parser.parse_args(arguments)
    except ValueError as error:  # the harness's reader of --metadata raises this for broken JSON
        parser.error(str(error))
