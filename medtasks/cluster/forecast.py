"""What a run will take, known before it starts: its size, and from a short run its time, tokens and shards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

from medtasks.core.errors import OptionError, some
from medtasks.core.item import Item
from medtasks.core.reply import Reply
from medtasks.protocol.pipeline import Prepared
from medtasks.runs.identity import differences, settings_of
from medtasks.runs.run import Run
from medtasks.scoring.protocols import candidates

USED_SHARE = 0.75  # of a job's time limit; the rest is for error in the estimate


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

    @classmethod
    def of(cls, tasks: Sequence[Prepared], trial: Run) -> Self:
        """Scale a short run's time by the images shown, and its tokens by each task's items."""
        if absent := [each.setup.task.name for each in tasks if each.setup.task.name not in trial.tasks]:
            raise OptionError(f"{trial.origin} did not run {some(absent)}. Give --from a short run of the same tasks.")
        if (spent := trial.record.timing.inference) is None:
            raise OptionError(f"{trial.origin} does not record the time of its inference. Make it with this release.")
        seconds = spent * sum(_work(each.items) for each in tasks) / sum(_work(t.items) for t in trial.tasks.values())
        read, written = (_tokens(tasks, trial, kind) for kind in ("prompt_tokens", "completion_tokens"))
        return cls(seconds, max((trial.record.timing.total or 0) - spent, 0), read, written, _notes(tasks, trial))

    def shards(self, minutes: float) -> int:
        """Return the number of jobs that would each end well within a time limit."""
        if (room := USED_SHARE * 60 * minutes - self.start_up) <= 0:
            raise OptionError(f"--minutes {minutes:g} leaves a job no time once it has started. Give more.")
        return max(1, math.ceil(self.seconds / room))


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
