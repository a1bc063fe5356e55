"""Notices: what a reader of a result must know. Code reads a notice's kind, and only people read its message."""

import logging
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from medtasks.core.messages import log

Level = Literal["note", "warning"]


class Kind(NamedTuple):
    """The declaration of a kind of notice."""

    title: str  # a few words, for a label
    sentence: str  # true of every such notice, so it names no item, file or figure
    level: Level = "warning"
    bars_ranking: bool = False


KINDS = {
    # What was run
    "sample": Kind("sample data", "This is sample data: the scores say nothing about a model.", bars_ranking=True),
    "limited": Kind("some items only", "Only some of the task's items were run.", bars_ranking=True),
    "partial": Kind("partial data", "Some of the task's data or items are missing.", bars_ranking=True),
    "control": Kind("control", "This is a control, in which the input was changed on purpose.", bars_ranking=True),
    "shard": Kind("shard", "This is one shard of a run.", bars_ranking=True),
    "task_left_out": Kind("task left out", "A task was left out, since its data is absent."),
    # The data
    "data": Kind("about the data", "How the data was read, split or shown.", "note"),
    "credentialed": Kind("credentialed data", "The data may be seen only by those with its credentials.", "note"),
    "absent_classes": Kind("absent classes", "Some classes have no test item.", "note"),
    "unofficial_count": Kind("unofficial count", "The data has another number of items than its publishers state."),
    "training_overlap": Kind("training overlap", "Some test images are also in the training split."),
    "patient_overlap": Kind("patient overlap", "Some test patients also have rows for training or validation."),
    # The model and its back end
    "backend": Kind("about the back end", "The back end asked the model otherwise than was requested."),
    "no_chat_template": Kind("no chat template", "The model was asked without its chat template."),
    # The replies
    "unread_replies": Kind("unread replies", "Many replies could not be read, and count as wrong."),
    "unclosed_reasoning": Kind("still reasoning", "Some replies ended before their reasoning did."),
    "truncated": Kind("truncated replies", "Some replies were cut at their token budget."),
    "refused": Kind("refused items", "The server refused some items, which count as wrong."),
    "unanswered": Kind("many unanswered", "Many replies were refused, or cut before answering.", bars_ranking=True),
    "missing_probabilities": Kind("missing probabilities", "Some probabilities are missing.", bars_ranking=True),
    # The scores
    "scoring": Kind("about the scores", "How the replies were scored.", "note"),
    "undefined": Kind("undefined", "The score is undefined on these items."),
    "unjudged_replies": Kind("unjudged replies", "The judge gave no verdict on some replies."),
    "baseline_not_beaten": Kind("baseline not beaten", "The headline is no better than its baseline."),
    "near_baseline": Kind("near the baseline", "The headline's interval reaches its baseline."),
    "earlier_release": Kind("rescored", "An earlier release scored these replies differently."),
    # Predictions and submissions
    "other_split": Kind("not the test", "These are validation or training items, and not the test."),
    "unconfirmed verdicts": Kind(
        "unconfirmed verdicts", "The score rests on the submitter's own judge.", bars_ranking=True
    ),
    "claimed_verdicts": Kind("claimed verdicts", "The judged scores rest on the submitter's own judge."),
    # Commands
    "unused_input": Kind("unused input", "Part of a file or a flag was passed over."),
}


class Notice(BaseModel):
    """One thing that a reader of a result must know, as a run saves it."""

    model_config = ConfigDict(frozen=True)

    kind: str = Field(pattern=r"^[a-z][a-z0-9_ ]{0,59}$")
    message: str  # says what happened, and the remedy; it may name a file or a label
    level: Level = "warning"
    bars_ranking: bool = False

    @classmethod
    def of(cls, kind: str, message: str | None = None) -> Self:
        """Return a notice as `KINDS` declares it. With no message, it has the kind's sentence."""
        declared = declared_kind(kind)
        message = message or declared.sentence
        return cls(kind=kind, message=message, level=declared.level, bars_ranking=declared.bars_ranking)

    @property
    def title(self) -> str:
        return declared_kind(self.kind).title


def declared_kind(kind: str) -> Kind:
    """Return a kind's declaration. One of a user's Scorer, or of a later release, is shown as its words."""
    words = kind.replace("_", " ")
    return KINDS.get(kind) or Kind(words, f"Warning: {words}.")


def barring_kinds(notices: Iterable[Notice]) -> tuple[str, ...]:
    """Return the kinds of those notices that bar a result from ranking, in order."""
    return tuple(sorted({notice.kind for notice in notices if notice.bars_ranking}))


@cache
def notify(kind: str, message: str | None = None) -> Notice:
    """Print a notice to standard error, once in a process, and return it for the run to save."""
    notice = Notice.of(kind, message)
    if log.getEffectiveLevel() <= logging.WARNING:  # `log.warning` would be silenced along with the chatter
        log.handle(log.makeRecord(log.name, logging.WARNING, __file__, 0, "medtasks: %s", (notice.message,), None))
    return notice
