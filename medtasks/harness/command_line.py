"""The installed `lm_eval`: whether we support its release, what its arguments mean, and running it."""

import argparse
import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import cache
from importlib import import_module
from importlib.metadata import requires, version
from types import ModuleType
from typing import Any

from packaging.requirements import Requirement

from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.notices import notify

TESTED_HARNESS = "0.4.13"


def require_supported_harness() -> None:
    wanted = next(r.specifier for r in map(Requirement, requires("medtasks") or ()) if r.name == "lm-eval")
    installed = version("lm_eval")
    if not wanted.contains(installed, prereleases=True):
        raise MedtasksError(
            f"lm-eval {installed} is installed, and this release supports {wanted}. "
            f'Run `pip install "lm-eval{wanted}"`.'
        )
    if installed != TESTED_HARNESS:
        notify("backend", f"This release was tested on lm-eval {TESTED_HARNESS}, and {installed} is installed.")


@cache
def flag_readers() -> ModuleType:
    """Return the harness's own argparse actions, so that both commands take `--tasks` and `--metadata` alike."""
    require_supported_harness()  # another release may lack them
    return import_module("lm_eval._cli.utils")


def read_arguments(arguments: Sequence[str]) -> dict[str, Any]:
    """Return every setting, with its default and any `--config` file applied.

    `metadata` includes the model's arguments.
    """
    from lm_eval._cli.run import Run
    from lm_eval.config.evaluate_config import EvaluatorConfig

    commands = argparse.ArgumentParser(prog="lm_eval").add_subparsers()
    Run.create(commands)
    try:
        parsed = commands.choices["run"].parse_args(arguments)
        with redirect_stdout(io.StringIO()):  # given --config, it prints every setting, keys too
            return asdict(EvaluatorConfig.from_cli(parsed))
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise OptionError(f"lm_eval cannot use its arguments: {error}") from error


def run_lm_eval(arguments: Sequence[str]) -> None:
    """Turn this process into `lm_eval`. No shell reads the arguments."""
    from lm_eval.__main__ import cli_evaluate

    sys.argv = ["lm_eval", "run", *arguments]
    cli_evaluate()


def count_gpus() -> int:
    import torch

    return int(torch.cuda.device_count())
