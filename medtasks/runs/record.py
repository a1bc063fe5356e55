"""The run format: what we add to the harness's results file and sample logs, so that a run opens with no data."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, TypeAdapter

from medtasks.core.errors import DataError
from medtasks.core.files import validated
from medtasks.core.item import Item
from medtasks.core.reply import Finish, Reply
from medtasks.protocol.setup import Setup
from medtasks.protocol.spec import TaskSpec, find_class
from medtasks.runs.assessment import Assessment
from medtasks.runs.task_run import RELEASE, SavedScores, TaskRun
from medtasks.scoring.base import Scorer, Statistics

RUN_FORMAT = 3
CARRIER = "replies"  # the metric whose value in a sample log is a `ReplyRecord`; its aggregate is their number

Columns = dict[str, Sequence[float | Sequence[float | None] | None]]  # a row for each item, in the order of their ids


class TaskRecord(BaseModel):
    """Stands under `configs.<task>.medtasks` in the results file."""

    format: Literal[3] = 3
    medtasks_version: str = RELEASE  # the release that computed the scores
    setup: Setup
    assessment: Assessment | None = None  # a shard has none
    consulted: Columns | None = None  # the external scores
    item_scores: Columns | None = None
    outside_scores: Columns = {}

    @classmethod
    def of(cls, run: TaskRun) -> Self:
        """Record a task with its scores. Without its Scorer, those that it was opened with stay as they were."""
        if run.saved and not run.setup.has_scorer:
            saved = run.saved
        else:
            saved = SavedScores(RELEASE, run.assessment, run.scored.item_scores)
        return cls(
            medtasks_version=saved.release,
            setup=run.setup,
            assessment=saved.assessment,
            consulted=_columns(run.scored.consulted if run.consulted is None else run.consulted),
            item_scores=None if saved.by_item is None else _columns(saved.by_item),
            outside_scores=_columns(run.outside),
        )

    def statistics(self) -> Statistics | None:
        """Return the external scores, or None if they were never computed."""
        return None if self.consulted is None else _arrays(self.consulted)

    def scores(self, items: int) -> dict[str, Any]:
        """Return the fields of a `TaskRun` that hold saved scores."""
        by_item = None if self.item_scores is None else _arrays(self.item_scores)
        if any(column.shape != (items,) for column in (by_item or {}).values()):
            raise DataError("its item_scores do not have one number for each item")
        saved = self.assessment and SavedScores(self.medtasks_version, self.assessment, by_item)
        return {"consulted": self.statistics(), "saved": saved, "outside": _arrays(self.outside_scores)}


class ReplyRecord(BaseModel):
    """Stands under `replies` in each row of a sample log."""

    id: str
    reply: str
    finish: Finish = "unknown"
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    probabilities: dict[str, float] | None = None

    def row(self) -> tuple[str, Reply]:
        return self.id, Reply(self.reply, self.finish, self.prompt_tokens, self.completion_tokens, self.probabilities)


def carried(id_: str, reply: str) -> dict[str, Any]:
    """Return the entry of a sample log's row that holds a reply."""
    whole = Reply.of(reply)
    return {CARRIER: {"id": id_, "reply": str(whole)} | {k: v for k, v in vars(whole).items() if v is not None}}


def item_to_doc(spec: TaskSpec, item: Item[Any]) -> dict[str, Any]:
    """Return an item as the `doc` of a sample log."""
    doc: dict[str, Any] = _item_type(_gold_type(spec)).dump_python(item, mode="json")
    return doc


def item_from_doc(spec: TaskSpec, doc: object, place: str) -> Item[Any]:
    return validated(_item_type(_gold_type(spec)), doc, place)


def _gold_type(spec: TaskSpec) -> Any:
    """Return the type of a task's gold. Without its Scorer, a gold stays as the JSON that was saved."""
    scorer = find_class("medtasks.scoring", spec.scorer, Scorer)
    return scorer.gold_type if scorer else Any


@cache
def _item_type(gold_type: Any) -> TypeAdapter[Item[Any]]:
    return TypeAdapter(Item[gold_type])


def _columns(statistics: Statistics) -> Columns:
    return {name: np.where(np.isnan(column), np.array(None), column).tolist() for name, column in statistics.items()}


def _arrays(columns: Columns) -> Statistics:
    try:
        return {name: np.array(column, dtype=float) for name, column in columns.items()}
    except ValueError as error:
        raise DataError("a column of its scores has rows of unequal length") from error
