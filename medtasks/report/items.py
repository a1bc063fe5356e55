"""Items as a reader may see them. Nothing else in a report reads a prompt, a reply or a patient's id."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from medtasks.core.images import ImageRef
from medtasks.core.item import Attributes, Item
from medtasks.core.reply import Finish, Reply
from medtasks.parsing.boxes import Box
from medtasks.report.entries import Entry
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.protocols import Verdict


@dataclass(frozen=True)
class Disclosed:
    """All of an item and its reply that is subject to its source's terms."""

    patient: str
    source_id: str | None
    attributes: Attributes
    prompt: str
    examples: int
    reply: str
    answer: str
    gold: str
    images: Sequence[ImageRef]
    gold_boxes: Sequence[Box]
    answer_boxes: Sequence[Box]


@dataclass(frozen=True, slots=True)
class Row:
    """One model's reply to one item."""

    entry: Entry
    run: TaskRun
    position: int
    is_open: bool

    @property
    def task(self) -> str:
        return self.run.setup.task.name

    @property
    def id(self) -> str:
        return self._item.id

    @property
    def key(self) -> tuple[str, str, str]:
        """What is the same in every model's row for this item."""
        return self.task, self._item.id, self._item.fingerprint

    @property
    def is_control(self) -> bool:
        return "control" in self.run.setup.stamps

    @property
    def verdict(self) -> Verdict:
        return self.run.scored.display.verdict(self._item.gold, self._answer)

    @property
    def finish(self) -> Finish:
        return Reply.of(self.run.replies[self.position]).finish

    @property
    def scores(self) -> Mapping[str, float]:
        """The item's part in the main and outside metrics or, where those belong to the corpus, in the others."""
        own = self.run.scored.item_scores
        names = [name for name in self.run.setup.task.metrics if name in own] or own
        values = {name: float(own[name][self.position]) for name in (*names, *self.run.outside)}
        return {name: value for name, value in values.items() if not math.isnan(value)}

    @property
    def labels(self) -> Sequence[str]:
        """The gold's labels, findings or class."""
        return self._missed(None)

    @property
    def missed(self) -> Sequence[str]:
        """Those of the gold's labels that the answer lacks."""
        return self._missed(self._answer)

    @property
    def stance(self) -> object:
        """What two models must share to agree on the item. Written answers agree if they miss the same findings."""
        cell = self.run.scored.display.classes(self._item.gold, self._answer)
        return self.verdict, cell and cell.named, tuple(self.missed)

    def disclosed(self) -> Disclosed | None:
        if not self.is_open:
            return None
        scorer, item, answer = self.run.scored.display, self._item, self._answer
        return Disclosed(
            *(item.patient, item.source_id, item.attributes, item.prompt, len(item.examples)),
            scorer.show_reply(self.run.replies[self.position]),
            "" if answer is None else scorer.show_answer(item.gold, answer),
            scorer.show_gold(item.gold),
            item.images,
            *scorer.boxes(item.gold, answer),
        )

    @property
    def _item(self) -> Item[Any]:
        return self.run.items[self.position]

    @property
    def _answer(self) -> Any:
        return self.run.scored.answers[self.position]

    def _missed(self, answer: Any) -> Sequence[str]:
        scorer, gold = self.run.scored.display, self._item.gold
        if cell := scorer.classes(gold, answer):
            return [cell.truth] * (cell.named != cell.truth)
        return scorer.missed(gold, answer)


def rows_of(entries: Sequence[Entry], restricted: bool) -> Iterator[Row]:
    for entry in entries:
        for task in (task for run in entry.runs for task in run.tasks.values()):
            for position, item in enumerate(task.items):
                yield Row(entry, task, position, restricted or item.shareable)
