"""Sees that a run's replies reach the disk. Left to itself, the harness only logs a failure to save."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.files import make_private_folder
from medtasks.core.folders import cache_folder
from medtasks.core.messages import log
from medtasks.core.options import without_keys
from medtasks.runs.run import Run, write_replies
from medtasks.runs.task_run import TaskRun


def require_writable(folder: Path) -> None:
    """Raise unless files can be written in a folder, which is made if need be."""
    try:
        make_private_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\n")
    except OSError as error:
        raise OptionError(
            f"Cannot write the results to {folder}: {error.strerror}. Give --output_path another folder."
        ) from error


class Saving:
    """Watches one evaluation's tracker, and writes the replies elsewhere if scoring or saving fails."""

    def __init__(self, tracker: Any, config: Mapping[str, Any]) -> None:
        self._tracker, self._config = tracker, config
        self.samples: Mapping[str, Any] = {}  # logs to save with the results, where the caller will not save them
        self._answered: Callable[[], dict[str, TaskRun]] = dict

    @property
    def is_on(self) -> bool:
        return bool(self._tracker and self._tracker.output_path)

    def watch(self, answered: Callable[[], dict[str, TaskRun]]) -> None:
        """Refuse a folder that cannot be written, and check each file that the tracker writes from now on."""
        self._answered, tracker = answered, self._tracker
        if self.is_on:
            require_writable(self._folder)
            tracker.save_results_aggregated, tracker.save_results_samples = self._save_results, self._save_samples

    def _save_results(self, results: dict[str, Any], samples: Any = None) -> None:
        tracker = self._tracker
        with _for_the_owner_alone():
            type(tracker).save_results_aggregated(tracker, results, samples)
        self._config = results.get("config", self._config)
        self._require(f"*_{getattr(tracker, 'date_id', None)}.json", lambda text: bool(json.loads(text)))
        pushes, tracker.push_samples_to_hub = tracker.push_samples_to_hub, False  # nobody asked for these logs
        for name, rows in self.samples.items():
            self._save_samples(name, rows)
        tracker.push_samples_to_hub = pushes

    def _save_samples(self, task_name: str, samples: Any) -> None:
        tracker = self._tracker
        with _for_the_owner_alone():
            type(tracker).save_results_samples(tracker, task_name, samples)
        self._require(f"samples_{task_name}_{tracker.date_id}.jsonl", lambda text: text.count(b"\n") >= len(samples))

    @property
    def _folder(self) -> Path:
        path, name = Path(self._tracker.output_path), self._tracker.general_config_tracker.model_name_sanitized
        return path.parent if path.suffix == ".json" else path / name

    def _require(self, pattern: str, is_whole: Callable[[bytes], bool]) -> None:
        with suppress(OSError, ValueError):
            if any(is_whole(path.read_bytes()) for path in self._folder.glob(pattern)):
                return
        raise MedtasksError(f"lm_eval could not save the run in {self._folder}. {self.rescue()}")

    def rescue(self) -> str:
        """Write the replies to the first place that takes them, and return a sentence that names it."""
        general = asdict(self._tracker.general_config_tracker) if self._tracker else {}
        run = Run.from_harness(Path("rescued"), self._answered(), general | {"config": without_keys(self._config)})
        for parent in cache_folder("rescued"), Path(tempfile.gettempdir()):
            try:
                parent.mkdir(parents=True, exist_ok=True)
                folder = Path(tempfile.mkdtemp(prefix="medtasks-run-", dir=parent))
                write_replies(run, folder)
                return f"The replies are safe in {folder}. `medtasks score {folder} --out NEW` scores and saves them."
            except OSError as error:
                log.warning("medtasks: cannot write to %s: %s.", parent, error.strerror)
        return "No other folder could be written either. Free some space, or set MEDTASKS_CACHE."


@contextmanager
def _for_the_owner_alone() -> Iterator[None]:
    """Let nobody else read the files that the harness makes in this block, since they hold patients' data."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)
