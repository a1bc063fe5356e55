"""What an `lm_eval` command line asks for, and the size, time, tokens and shards that it will take."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from medtasks.core.errors import OptionError, some
from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.core.options import argument_role, refuse_near_misses, without_keys
from medtasks.core.reply import Reply
from medtasks.harness.command_line import read_arguments
from medtasks.protocol.catalog import declared_options, prepare_tasks, select
from medtasks.protocol.pipeline import Prepared
from medtasks.runs.identity import differences, settings_of
from medtasks.runs.run import Run
from medtasks.scoring.protocols import candidates, check_external
from medtasks.sources.root import DataRoot

_REFUSED = {
    "output_path": "Name the folder with --out, before the `--`.",
    "samples": "Use --limit.",
    "predict_only": "A shard saves replies and no scores in any case.",
}
_MODEL_FOLDERS = ("pretrained", "peft", "delta")

USED_SHARE = 0.75  # of a job's time limit; the rest is for error in the estimate

Whole = Mapping[str, Prepared]  # a run's tasks, as one process has them


@dataclass(frozen=True)
class Evaluation:
    arguments: tuple[str, ...]  # as the user typed them
    settings: Mapping[str, Any]  # as the harness reads them

    @classmethod
    def of(cls, arguments: Sequence[str]) -> Self:
        given = tuple(dropwhile(("lm_eval", "lm-eval", "run").__contains__, arguments))
        settings = read_arguments(["--output_path", "-", *given])  # --log_samples wants a path
        if settings["output_path"] == "-":
            settings["output_path"] = None
        for flag, remedy in _REFUSED.items():
            if settings[flag]:
                raise OptionError(f"`medtasks launch` cannot pass --{flag} on. {remedy}")
        if "shard" in settings["metadata"]:
            raise OptionError("`medtasks launch` sets the option `shard` itself. Remove it from --metadata.")
        if not settings["tasks"]:
            raise OptionError("Give lm_eval's arguments after `--`, with --tasks among them.")
        return cls(given, settings)

    def seeded(self, seed: int) -> Self:
        if "seed" in self.settings["metadata"] or self.settings["seed"] != read_arguments([])["seed"]:
            raise OptionError("--seeds sets the seed. Remove --seed and seed= from lm_eval's arguments.")
        return self.of([*self.arguments, "--seed", str(seed)])

    def prepared(self) -> Whole:
        """Build the tasks' items, and raise whatever would stop every job, short of the model itself."""
        given, folder = self.settings["tasks"], self.settings["include_path"]
        files: dict[str, str] = {}  # of the tasks under --include_path
        for path in sorted(Path(folder).rglob("*.y*ml")) if folder else ():
            with suppress(OptionError):  # another suite's file
                files |= dict.fromkeys(select([str(path)]).tasks, str(path))
        names = [files.get(name, name) for name in (given if isinstance(given, str) else ",".join(given)).split(",")]
        declared = declared_options(*select(names).tasks.values())
        refuse_near_misses(self.metadata, declared)
        options = {name: value for name, value in self.metadata.items() if name in declared}
        whole = {}
        for pipeline, task in prepare_tasks(names, options, self.settings["limit"], self.settings["num_fewshot"]):
            check_external(task.setup.scorer(), task.items)
            whole[pipeline.spec.name] = task
        return whole

    @property
    def metadata(self) -> dict[str, Any]:
        """What each task receives: the options, among the model's arguments."""
        seeds = self.settings["seed"]
        return {**({"seed": seeds[-1]} if seeds and seeds[-1] is not None else {}), **self.settings["metadata"]}

    @property
    def gpus(self) -> int | None:
        """The GPUs that a job needs: none for a server or a CPU, and those named for vLLM. None leaves it open."""
        given = self.settings["model_args"]
        is_served = "base_url" in given or "completions" in self.settings["model"]
        if is_served or given.get("device", self.settings["device"]) == "cpu":
            return 0
        sizes = [given.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "data", "pipeline")]
        count = math.prod(size for size in sizes if isinstance(size, int))
        return count if count > 1 else None

    def identity(self) -> dict[str, Any]:
        """Return what a rerun must not change, as JSON values. The flags' order, the keys and the pace may change."""
        model_args = self.settings["model_args"]
        folders = [Path(str(model_args[name])) for name in _MODEL_FOLDERS if model_args.get(name)]
        files = [(str(file.resolve()), file.stat()) for top in folders for file in top.glob("*") if file.is_file()]
        identity = without_pace(json.loads(json.dumps(without_keys(self.settings), default=str)))
        return identity | {
            "the data root": str(DataRoot.named(self.metadata.get("data_dir")).path),
            "the model's files": digest(sorted((name, status.st_size, status.st_mtime_ns) for name, status in files)),
        }

    def of_shard(self, index: int, count: int) -> tuple[str, ...]:
        """Return a shard's arguments, all but its --output_path."""
        added = ["--log_samples", "--metadata", f"shard={index}/{count}"]
        if self.settings["config"]:  # the flag replaces the file's options, where a second flag adds to the first
            options = {k: v for k, v in self.settings["metadata"].items() if self.settings["model_args"].get(k) != v}
            added += ["--metadata", json.dumps(options)]
        if cache := self.settings["use_cache"]:  # SQLite cannot be shared among nodes
            added += ["--use_cache", f"{cache}_seed{self.metadata.get('seed')}_shard{index}"]
        return (*self.arguments, *added)


def without_pace(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings without the arguments of the role `machine`. A `seed` stays, since the tasks read it too."""
    return {
        name: without_pace(value) if name in ("model_args", "metadata") and isinstance(value, dict) else value
        for name, value in settings.items()
        if name == "seed" or argument_role(name) != "machine"
    }


@dataclass(frozen=True)
class Size:
    task: str
    items: int
    images: int  # as shown, with the examples'
    distinct_images: int
    requests: int
    budget: int | None  # the tokens that one reply may take; None where nothing is generated

    @classmethod
    def of(cls, prepared: Prepared) -> Self:
        spec, scorer, items = prepared.setup.task, prepared.setup.scorer(), prepared.items
        requests = len(items)
        if spec.method == "likelihood":  # a request for each option, or for each label's yes and no
            requests = sum(len(candidates(scorer, item.gold)) for item in items) * (1 + ("labels" in scorer.methods))
        budget = spec.max_gen_toks if spec.method == "generation" else None
        distinct = len({repr(image) for item in items for image in item.all_images})
        return cls(spec.name, len(items), _images(items), distinct, requests, budget)


@dataclass(frozen=True)
class Forecast:
    """The whole of some tasks, at the pace of a short run of them."""

    seconds: float  # of inference, if each image shown costs what it did
    start_up: float  # the rest of the short run's time, most of which each shard spends again
    prompt_tokens: int | None  # None where the back end did not count them
    completion_tokens: int | None
    notes: Sequence[str]
    shards: int  # the jobs that would each end well within the time limit

    @classmethod
    def of(cls, tasks: Sequence[Prepared], trial: Run, minutes: float) -> Self:
        """Scale a short run's time by the images shown, and its tokens by each task's items."""
        if absent := [each.setup.task.name for each in tasks if each.setup.task.name not in trial.tasks]:
            raise OptionError(f"{trial.origin} did not run {some(absent)}. Give --from a short run of the same tasks.")
        if (spent := trial.record.timing.inference) is None:
            raise OptionError(f"{trial.origin} does not record the time of its inference. Make it with this release.")
        start_up = max((trial.record.timing.total or 0) - spent, 0)
        if (room := USED_SHARE * 60 * minutes - start_up) <= 0:
            raise OptionError(f"--minutes {minutes:g} leaves a job no time once it has started. Give more.")
        seconds = spent * sum(_work(each.items) for each in tasks) / sum(_work(t.items) for t in trial.tasks.values())
        read, written = (_tokens(tasks, trial, kind) for kind in ("prompt_tokens", "completion_tokens"))
        return cls(seconds, start_up, read, written, _notes(tasks, trial), max(1, math.ceil(seconds / room)))


def _images(items: Sequence[Item[Any]]) -> int:
    return sum(len(item.all_images) for item in items)


def _work(items: Sequence[Item[Any]]) -> int:
    return _images(items) or len(items)


def _tokens(tasks: Sequence[Prepared], trial: Run, kind: str) -> int | None:
    counts = [[getattr(Reply.of(reply), kind) for reply in trial.tasks[t.setup.task.name].replies] for t in tasks]
    if any(None in each for each in counts):
        return None
    return round(sum(fmean(each) * len(task.items) for each, task in zip(counts, tasks, strict=True)))


def _notes(tasks: Sequence[Prepared], trial: Run) -> list[str]:
    notes = []
    for task in tasks:
        name = task.setup.task.name
        if unlike := differences(settings_of(trial.tasks[name].setup), settings_of(task.setup)):
            notes.append(f"On {name}, the short run and this plan differ in {', '.join(unlike)}.")
    if trial.config.get("replies_reused"):
        notes.append("The short run took some replies from its store, so the time is too low. Use reply_store=False.")
    if len(trial.tasks) > 1:
        notes.append("The tasks were timed together. If their replies differ in length, plan each from its own run.")
    return notes
