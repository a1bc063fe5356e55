"""What a Scorer may add to the few methods of `Scorer`. It inherits those that it needs, and overrides their parts."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, NamedTuple

import numpy as np

from medtasks.core.item import Item
from medtasks.core.reply import finish_of
from medtasks.metrics.arrays import Floats, Indices
from medtasks.metrics.intervals import Aggregate, Correction, for_items
from medtasks.parsing.boxes import Box
from medtasks.scoring.base import A, G, Rows, Scorer, Statistics

Verdict = Literal["right", "wrong", "unread", "graded"]  # a graded answer has a score, but is not right or wrong


class Classes(NamedTuple):
    """An answer's cell in a confusion matrix."""

    part: str  # of a task that asks several questions
    offered: Sequence[str]
    truth: str
    named: str | None  # None if the reply was unread
    scale: Sequence[str] = ()  # all the classes from the lowest, if they are ordered


class LabelScores(NamedTuple):
    metric: str  # the name of this label's AUROC
    truth: Floats  # NaN where the label is masked
    score: Floats
    called: Floats  # 1 where the score reaches the threshold


class Display(ABC, Generic[G, A]):
    """Shows answers to people, on the page and in data frames."""

    @abstractmethod
    def target(self, gold: G) -> str: ...

    def verdict(self, gold: G, answer: A | None) -> Verdict:
        return "unread" if answer is None else "graded"

    def missed(self, gold: G, answer: A | None) -> Sequence[str]:
        """Return the labels or findings that the gold has and the answer lacks."""
        return ()

    def added(self, gold: G, answer: A) -> Sequence[str]:
        """Return those that the answer has and the gold lacks."""
        return ()

    def classes(self, gold: G, answer: A | None) -> Classes | None:
        """Return an answer's place in a confusion matrix, if the options are classes."""
        return None

    def boxes(self, gold: G, answer: A | None) -> tuple[Sequence[Box], Sequence[Box]]:
        """Return the gold's boxes and the answer's, as fractions of the picture."""
        return (), ()

    def label_scores(self, statistics: Statistics) -> dict[str, LabelScores]:
        """Return each label's truths and scores, for ROC and calibration curves."""
        return {}

    def details(self, golds: Sequence[G], statistics: Statistics) -> dict[str, Rows]:
        """Return small named tables that explain the scores, such as each finding's counts. They hold no item."""
        return {}

    def show_gold(self, gold: G) -> str:
        return self.target(gold)

    def show_answer(self, gold: G, answer: A) -> str:
        return f"{answer:g}" if isinstance(answer, float) else str(answer)

    def gist(self, gold: G, answer: A) -> object:
        """Return what an answer claims. Two gists are equal if only the wording or the options' order differs."""
        return " ".join(self.show_answer(gold, answer).casefold().split()).rstrip(".")

    def show_reply(self, reply: str) -> str:
        return reply


class External(ABC, Generic[G]):
    """Takes scores from a judge or a program. A saved run keeps them, so that they are paid for once."""

    consult_options: ClassVar[tuple[str, ...] | None] = None
    """The options that `consult` depends on, or None for all."""

    @abstractmethod
    def consult(self, items: Sequence[Item[G]], replies: Sequence[str]) -> Statistics:
        """Return the external scores."""

    @abstractmethod
    def external_names(self, golds: Sequence[G]) -> Collection[str]:
        """Return the names of the columns that `consult` may give under these options."""

    @abstractmethod
    def check(self, items: Sequence[Item[G]]) -> None:
        """Raise, before inference, whatever would later stop `consult`."""

    def check_replies(self, items: Sequence[Item[G]], replies: Sequence[str]) -> None:
        """Raise as `check` does, but only for what these replies need and no cache holds."""
        self.check(items)


class Likelihood(ABC, Generic[G]):
    """Lets a model answer by the likelihood of each option or label."""

    @abstractmethod
    def candidates(self, gold: G) -> Sequence[str]:
        """Return the replies among which the method `options` picks the likeliest, or the labels for `labels`."""


class FittedBaselines(Generic[G, A]):
    """Has baselines that need more than the gold."""

    def item_baselines(self, items: Sequence[Item[G]]) -> Mapping[str, Sequence[A | None]]:
        """Return the answers of strategies that are fitted on other patients' items."""
        return {}

    def guesses(self, training: Iterator[Item[G]], items: Sequence[Item[G]]) -> Mapping[str, Sequence[str]]:
        """Return the replies to `items` of strategies that are fitted on the training split.

        The training items are built as they are taken, in a fixed shuffle. The replies are saved as `Item.guesses`.
        """
        return {}


class ModelAware(ABC):
    """Reads replies by the habits of the model's family, where the user has named none."""

    @abstractmethod
    def options_for(self, model: str, replies: Sequence[str]) -> Mapping[str, Any]:
        """Return the scoring options that these replies call for. `model` holds its architecture and its name."""


class Resampling(ABC):
    """Tells the intervals more of a metric that is no plain mean over items."""

    @abstractmethod
    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]: ...

    def aggregator(self, statistics: Statistics, patients: Indices, metrics: Collection[str]) -> Aggregate:
        """Return `aggregate` for weights with a column for each patient. Only `metrics` are read of its result."""
        return lambda weights: self.aggregate(statistics, for_items(weights, patients))

    def evidence(self, statistics: Statistics, metric: str) -> Sequence[np.ndarray] | Mapping[str, np.ndarray]:
        """Return masks of the sets of items that a metric compares, if it does, such as "the positives of Edema"."""
        return ()

    def correction(self, statistics: Statistics, metric: str, patients: Indices) -> Correction:
        """Return what resamples do not show of a metric on these items, each of which has its patient's number."""
        return Correction()


class _Plain(Display[Any, Any], Resampling):
    """The defaults, for a Scorer that inherits neither."""

    def __init__(self, scorer: Scorer[Any, Any]) -> None:
        self._scorer = scorer

    def target(self, gold: Any) -> str:
        return self._scorer.target(gold)

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        return self._scorer.aggregate(statistics, weights)


def display(scorer: Scorer[Any, Any]) -> Display[Any, Any]:
    return scorer if isinstance(scorer, Display) else _Plain(scorer)


def resampling(scorer: Scorer[Any, Any]) -> Resampling:
    return scorer if isinstance(scorer, Resampling) else _Plain(scorer)


def candidates(scorer: Scorer[Any, Any], gold: Any) -> Sequence[str]:
    return scorer.candidates(gold) if isinstance(scorer, Likelihood) else ()


def check_external(scorer: Scorer[Any, Any], items: Sequence[Item[Any]], replies: Sequence[str] | None = None) -> None:
    """Raise whatever would stop a Scorer's judge or program, on these replies or on any."""
    if isinstance(scorer, External):
        scorer.check(items) if replies is None else scorer.check_replies(items, without_refusals(replies))


def without_refusals(replies: Sequence[str]) -> list[str]:
    """Return the replies as a judge or a program gets them. A refused one is blank, so that its text earns nothing."""
    return ["" if finish_of(reply) == "refused" else reply for reply in replies]
