"""Reads the arguments that the public functions share: paths, task names, options and runs."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from medtasks.core.errors import OptionError
from medtasks.exchange.verification import open_runs
from medtasks.harness.command_line import flag_readers as flag_readers
from medtasks.protocol.catalog import is_yaml, select
from medtasks.runs.run import Run, narrowed
from medtasks.runs.storage import read_run

Place = str | PathLike[str]
Names = Place | Iterable[Place]
Runs = Run | Place | Iterable[Run | Place]


def as_path(place: Place) -> Path:
    return Path(place).expanduser()


def as_names(names: Names | None) -> list[str]:
    """Return a list of names. One string may hold several, with commas between them."""
    if isinstance(names, str) and not Path(names).is_file():
        return [name.strip() for name in names.split(",")]
    return list(map(str, [names] if isinstance(names, str | PathLike) else names or ()))


def without_files(tasks: Names | None) -> list[str]:
    """Return the names among some tasks. The others are YAML files, which declare the user's own."""
    return [name for name in as_names(tasks) if not is_yaml(name)]


def as_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: str(value) if isinstance(value, PathLike) else value for name, value in options.items()}


def as_list(runs: Runs) -> list[Run | Path]:
    listed = [runs] if isinstance(runs, Run | str | PathLike) else runs
    return [run if isinstance(run, Run) else as_path(run) for run in listed]


def as_runs(runs: Runs, tasks: Names | None, options: Mapping[str, Any]) -> list[Run]:
    """Open the folders and verify the submissions among some runs. A path that is given twice is opened once."""
    given = {id(run) if isinstance(run, Run) else run.resolve(): run for run in as_list(runs)}.values()
    if not given:
        raise OptionError("Give one run or more.")
    opened = iter(open_runs([run for run in given if isinstance(run, Path)], as_names(tasks), as_options(options)))
    return [run if isinstance(run, Run) else next(opened) for run in given]


def as_narrowed(runs: Runs, tasks: Names, options: Mapping[str, Any]) -> list[Run]:
    """Open some runs, and keep only the tasks that are named, if any are."""
    return [narrowed(run, without_files(tasks)) for run in as_runs(runs, tasks, options)]


def as_saved(run: Run | Place, tasks: Names | None = None) -> Run:
    """Open a run that is no submission, and keep only the tasks that are named, if any are."""
    select(filter(is_yaml, as_names(tasks)))  # before the run is read, since these may declare its Scorers
    return narrowed(run if isinstance(run, Run) else read_run(as_path(run)), as_names(tasks))
