"""Opens whatever a user names as a result: a run, or a submission."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from medtasks.core.errors import OptionError
from medtasks.core.files import read_json
from medtasks.exchange.submission import MAX_BYTES
from medtasks.exchange.verification import Verifier
from medtasks.runs.identity import names_a_place
from medtasks.runs.run import Run
from medtasks.runs.storage import read_run


def open_runs(paths: Iterable[Path], tasks: Iterable[str], options: Mapping[str, Any]) -> list[Run]:
    """Open runs and verify submissions. One that is named twice is opened once.

    The YAML files among `tasks` declare the user's own tasks, and `options` are those that verifying takes.
    """
    verifier = Verifier.of(tasks, options)
    runs = [open_run(path, verifier) for path in {path.resolve(): path for path in paths}.values()]
    if not any(run.is_submission for run in runs) and not all(map(names_a_place, options)):
        raise OptionError("Here --metadata serves only submissions. Rescore a run with `medtasks score RUN --out NEW`.")
    return runs


def open_run(path: Path, verifier: Verifier | None = None) -> Run:
    """Open a run or a submission. A submission holds no items, so it is verified, which needs the data."""
    return (verifier or Verifier()).verify(path) if _is_submission(path) else read_run(path)


def _is_submission(path: Path) -> bool:
    if not path.is_file():
        return False
    content = read_json(path, MAX_BYTES)
    return not (isinstance(content, dict) and "configs" in content)  # the harness's results file names a run too
