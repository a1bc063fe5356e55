"""Sees that a run's replies reach the disk. Left to itself, the harness only logs a failure to save."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from medtasks.core.arguments import without_keys
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.files import make_private_folder
from medtasks.core.folders import cache_folder
from medtasks.core.messages import log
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
        self.is_on = bool(tracker and tracker.output_path)
        self._replies: Mapping[str, Callable[[], TaskRun | None]] = {}
        self._samples: Mapping[str, Any] = {}

    def watch(self, replies: Mapping[str, Callable[[], TaskRun | None]]) -> None:
        """Refuse a folder that cannot be written, and check each file that the tracker writes from now on."""
        self._replies, tracker = replies, self._tracker
        if not self.is_on:
            return
        require_writable(self._folder)
        save_results, save_samples = type(tracker).save_results_aggregated, type(tracker).save_results_samples

        def save_results_aggregated(results: dict[str, Any], samples: Any = None) -> None:
            with _for_the_owner_alone():
                save_results(tracker, results, samples)
            self._config = results.get("config", self._config)
            self._require(f"*_{getattr(tracker, 'date_id', None)}.json", lambda text: bool(json.loads(text)))
            for name, rows in self._samples.items():
                save_results_samples(name, rows, may_push=False)

        def save_results_samples(task_name: str, samples: Any, may_push: bool = True) -> None:
            pushes, tracker.push_samples_to_hub = tracker.push_samples_to_hub, may_push and tracker.push_samples_to_hub
            with _for_the_owner_alone():
                save_samples(tracker, task_name, samples)
            tracker.push_samples_to_hub = pushes
            log_name = f"samples_{task_name}_{tracker.date_id}.jsonl"
            self._require(log_name, lambda text: text.count(b"\n") >= len(samples))

        tracker.save_results_aggregated, tracker.save_results_samples = save_results_aggregated, save_results_samples

    def keep(self, samples: Mapping[str, Any]) -> None:
        """Have our tasks' sample logs saved with the results, where the caller will not save them."""
        self._samples = {name: rows for name, rows in samples.items() if name in self._replies}

    @contextmanager
    def rescuing(self) -> Iterator[None]:
        """Save the replies if the block fails or is interrupted."""
        try:
            yield
        except BaseException as error:
            error.add_note(self._rescued())
            raise

    @property
    def _folder(self) -> Path:
        path = Path(self._tracker.output_path)
        return (
            path.parent if path.suffix == ".json" else path / self._tracker.general_config_tracker.model_name_sanitized
        )

    def _require(self, pattern: str, is_whole: Callable[[bytes], bool]) -> None:
        with suppress(OSError, ValueError):
            if any(is_whole(path.read_bytes()) for path in self._folder.glob(pattern)):
                return
        raise MedtasksError(f"lm_eval could not save the run in {self._folder}. {self._rescued()}")

    def _rescued(self) -> str:
        """Write the replies to the first place that takes them, and return a sentence that names it."""
        general = asdict(self._tracker.general_config_tracker) if self._tracker else {}
        config = {**self._config, "model": _named(self._config["model"])}
        tasks = {name: task for name, unscored in self._replies.items() if (task := unscored())}
        run = Run.from_harness(Path("rescued"), tasks, general | {"config": without_keys(config)})
        for parent in cache_folder("rescued"), Path(tempfile.gettempdir()):
            try:
                parent.mkdir(parents=True, exist_ok=True)
                folder = Path(tempfile.mkdtemp(prefix="medtasks-run-", dir=parent))
                write_replies(run, folder)
            except OSError as error:
                log.warning("medtasks: cannot write to %s: %s.", parent, error.strerror)
            else:
                return (
                    f"The replies are safe in {folder}. `medtasks score {folder} --out NEW_RUN` scores and saves them."
                )
        return "No other folder could be written either. Free some space, or set MEDTASKS_CACHE."


def _named(model: object) -> str:
    return model if isinstance(model, str) else type(model).__name__


@contextmanager
def _for_the_owner_alone() -> Iterator[None]:
    """Let nobody else read the files that the harness makes in this block, since they hold patients' data."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)
