"""How a task's items were prepared. Saved runs hold it, so a change to it needs a new run format."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict

from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.core.notices import Notice
from medtasks.protocol.plugins import find_class
from medtasks.protocol.plugins import named_class as named_class
from medtasks.protocol.spec import TaskSpec
from medtasks.scoring.base import Scorer

_BARS = {
    "sample": "This is sample data, so the scores say nothing about a model.",
    "partial": "Some of the task's data or items are missing.",
    "limited": "Only some of the task's items were run.",
    "control": "This is a control, in which the input was changed on purpose.",
    "shard": "This is one shard of a run.",
    "unconfirmed verdicts": "The score rests on the submitter's own judge.",
}


class Setup(BaseModel):
    model_config = ConfigDict(frozen=True)

    task: TaskSpec
    options: dict[str, Any]  # every declared option, with its default where none was given
    shots: int
    sources: dict[str, str]  # the access of each one used
    total: int  # the items of the whole task
    selection: str  # a digest of the ids within the limit, before sharding and skipping
    skipped: tuple[str, ...]  # the ids left out by skip_missing
    fingerprint: str
    stamps: tuple[str, ...]  # sample, partial, limited, control, shard: the warnings that bar ranking
    facts: dict[str, Any]
    notes: tuple[str, ...]
    warnings: tuple[Notice, ...] = ()  # about the data

    @property
    def has_scorer(self) -> bool:
        """Whether its Scorer is at hand. One from a user's package is, once the user has named its task's file."""
        return find_class("medtasks.scoring", self.task.scorer, Scorer) is not None

    @property
    def barring_warnings(self) -> list[Notice]:
        return barring_warnings(self.stamps)

    def scorer(self) -> Scorer[Any, Any]:
        kind = scorer_type(self.task)
        return kind(kind.options_type.pick(self.options))


def barring_warnings(stamps: Iterable[str]) -> list[Notice]:
    """Return a warning of each of these kinds, which bars a result from ranking."""
    return [Notice(kind=kind, message=_BARS.get(kind, f"It is {kind}."), bars_ranking=True) for kind in stamps]


def selection_digest(ids: Iterable[str]) -> str:
    return digest(sorted(ids))[:16]


def fingerprint(items: Iterable[Item[Any]]) -> str:
    return digest(sorted((item.id, item.fingerprint) for item in items))[:16]


def scorer_type(spec: TaskSpec) -> type[Scorer[Any, Any]]:
    kind: type[Scorer[Any, Any]] = named_class("medtasks.scoring", spec.scorer, Scorer)
    return kind
