"""Refuses a harness that we do not support."""

from functools import cache
from importlib import import_module
from importlib.metadata import requires, version
from types import ModuleType

from packaging.requirements import Requirement

from medtasks.core.errors import MedtasksError
from medtasks.core.notices import notify

TESTED_HARNESS = "0.4.13"


def require_supported_harness() -> None:
    wanted = next(r.specifier for r in map(Requirement, requires("medtasks") or ()) if r.name == "lm-eval")
    if not wanted.contains(version("lm_eval"), prereleases=True):
        raise MedtasksError(
            f"lm-eval {version('lm_eval')} is installed, and this release supports {wanted}. "
            f'Run `pip install "lm-eval{wanted}"`.'
        )
    if version("lm_eval") != TESTED_HARNESS:
        notify(
            "backend", f"This release was tested on lm-eval {TESTED_HARNESS}, and {version('lm_eval')} is installed."
        )


@cache
def flag_readers() -> ModuleType:
    """Return the harness's own argparse actions, so that both commands take `--tasks` and `--metadata` alike."""
    require_supported_harness()  # another release may lack them
    return import_module("lm_eval._cli.utils")
