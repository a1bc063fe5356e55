"""Carries replies through the harness's per-item metrics, so that they are scored once, over all items."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

from medtasks.core.reply import Reply
from medtasks.protocol.pipeline import Prepared
from medtasks.runs.assessment import described, summary
from medtasks.runs.groups import assess_group, group_weights, groups_in
from medtasks.runs.record import CARRIER, ReplyRecord, TaskRecord, carried
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.protocols import ModelAware, check_external
from medtasks.scoring.scored import COUNTS, Scored

Guard = Callable[[], AbstractContextManager[None]]  # stands around the scoring

_ROUNDING = 1e-9  # where every patient scores the same, an error of 0 would claim too much


class Recorder:
    """Collects one task's replies, and scores them when the harness aggregates its first metric.

    The harness gathers each metric's per-item values from all ranks, and aggregates them in `entry`'s order.
    """

    def __init__(self, prepared: Prepared, predict_only: bool, guard: Guard, model: str = "") -> None:
        """`model` is its architecture and name, for a Scorer that reads replies by the habits of its family."""
        self._model = model
        self.record = TaskRecord(setup=prepared.setup)
        self.scored: TaskRun | None = None
        self._guard = guard
        self._replies: dict[str, str] = {}
        self._prepared = prepared
        self._scorer = prepared.setup.scorer()
        self._scores = not predict_only and "shard" not in prepared.setup.stamps
        self._weight = len(prepared.items)
        self._metrics = self._rehearse() if self._scores else []

    def entry(self, id_: str, reply: str) -> dict[str, Any]:
        self._replies[id_] = reply
        return carried(id_, reply) | dict.fromkeys(self._metrics)

    def unscored(self) -> TaskRun | None:
        """Return the task with its replies, if this process has them all."""
        is_whole = len(self._replies) == len(self._prepared.items)
        return TaskRun.joined(self._prepared, self._replies.items(), "The replies") if is_whole else None

    def aggregators(self) -> dict[str, Callable[[list[Any]], float]]:
        return {CARRIER: self._score} | {metric: partial(self._look_up, metric) for metric in self._metrics}

    def higher_is_better(self) -> dict[str, bool]:
        return {metric: metric not in self._lower_is_better for metric in self._metrics}

    def _rehearse(self) -> list[str]:
        """Score empty replies before inference, which names the metrics and shows that scoring works."""
        check_external(self._scorer, self._prepared.items)
        blank = Scored.of(self._scorer, self._prepared.items, [Reply("", "stop")] * len(self._prepared.items))
        blank.main(self._prepared.setup.task.metrics)
        self._lower_is_better = {each.name for each in (*COUNTS, *blank.metrics.values()) if each.lower_is_better}
        is_choice = self._prepared.setup.task.method == "likelihood" and "options" in self._scorer.methods
        metrics = [*blank.values, *blank.counts, *["ties"] * is_choice]
        if weighed := self._prepared.setup.task.group_weight:
            if weight := int(blank.counted(weighed).sum()):
                self._weight = weight
            else:
                metrics.remove(weighed)  # its NaN would spread to a group that is well defined without this task
        return metrics

    def _score(self, entries: list[dict[str, Any] | None]) -> float:
        replies = [ReplyRecord(**entry).row() for entry in entries if entry]
        run = TaskRun.joined(self._prepared, replies, "The ranks' replies (for several nodes, use `medtasks launch`)")
        self._replies = dict(replies)
        if self._scores:
            with self._guard():
                if isinstance(self._scorer, ModelAware):
                    run = replace(run, setup=run.setup.with_options(self._scorer.options_for(self._model, run.replies)))
                self.record = TaskRecord.of(run)
            self.scored = run
        self._weigh(entries)
        return len(replies)

    def _look_up(self, metric: str, entries: list[None]) -> float:
        assert self.record.assessment is not None
        self._weigh(entries)
        value = self.record.assessment.metrics.get(metric)
        return math.nan if value is None else value

    def _weigh(self, entries: list[Any]) -> None:
        """Cut a metric's list to the task's weight, since a group weighs a task by that list's length."""
        del entries[self._weight :]


def conclude(results: Mapping[str, Any], runs: Mapping[str, TaskRun]) -> list[str]:
    """Put standard errors over patients in place of "N/A", and return a summary of each task and group."""
    assessed = {name: run.assessment for name, run in runs.items()}
    summaries = [summary(run.setup, assessed[name]) for name, run in runs.items()]
    for group in groups_in(runs, asked := results["results"]):
        if group.name in asked and any(group_weights(group, metric, runs) for metric in group.metrics):
            whole = assessed[group.name] = assess_group(group, runs, assessed)
            summaries.append(described(group.name, ["group"], whole, whole.values, others=False))
    for table in results["results"], results.get("groups", {}):
        for name in table.keys() & assessed.keys():
            values = {key: value for key, value in table[name].items() if value != "N/A"}
            known = {metric: value for metric, value in assessed[name].values.items() if value is not None}
            values |= {f"{m},none": known[m] for m in assessed[name].main if m in known}  # some depend on the replies
            errors = {metric: error for metric, error in assessed[name].errors.items() if error > _ROUNDING}
            table[name] = values | {f"{metric}_stderr,none": error for metric, error in errors.items()}
    return summaries
