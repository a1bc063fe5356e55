"""What every kind of answer provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from medtasks.core.item import Item
from medtasks.core.notices import Notice
from medtasks.core.options import Options
from medtasks.metrics.arrays import Floats, Indices
from medtasks.metrics.intervals import Correction
from medtasks.metrics.resampling import Aggregate, for_items
from medtasks.metrics.weighted import weighted_mean
from medtasks.parsing.boxes import Box

G = TypeVar("G")
A = TypeVar("A")

Statistics = Mapping[str, Floats]
"""Named arrays with a row for each item. A column named as a metric holds NaN where an item does not count."""

Verdict = Literal["right", "wrong", "unread", "graded"]  # a graded answer has a score, but is not right or wrong
Asking = Literal["generation", "options", "labels", "embedding"]
Rows = list[dict[str, str | int | float | None]]


class Classes(NamedTuple):
    """Return an answer as a cell of a confusion matrix."""

    part: str  # of a task that asks several questions
    offered: Sequence[str]
    truth: str
    named: str | None  # None if the reply was unread


class LabelScores(NamedTuple):
    metric: str  # the name of this label's AUROC
    truth: Floats  # NaN where the label is masked
    score: Floats


class Scorer(ABC, Generic[G, A]):
    """Reads replies as answers of type A, and scores them against gold of type G.

    The names of the metrics may depend on the gold and the options, but not on the replies: the harness needs them
    before inference.
    """

    gold_type: ClassVar[Any]
    """G. Saved runs hold it as JSON, so it is a frozen dataclass of JSON values and tuples, with no sets or arrays."""
    unfingerprinted: ClassVar[frozenset[str]] = frozenset()
    """The gold's fields that only guide the scoring, and so do not make an item another one."""
    options_type: ClassVar[type[Options]] = Options
    """The options that can change when a saved run is rescored."""
    consult_options: ClassVar[tuple[str, ...] | None] = None
    """The options that `consult` depends on, or None for all."""
    totals: ClassVar[tuple[str, ...]] = ()
    """Columns that are reported as counts of items, not as means."""
    without_interval: ClassVar[tuple[str, ...]] = ()
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    reply_files: ClassVar[tuple[str, ...]] = ()
    """Suffixes of files that a prediction may name in place of its text."""
    judged: ClassVar[str | None] = None
    """The metric that a judge gives, if it can have one."""
    methods: ClassVar[tuple[Asking, ...]] = ("generation",)
    """How its items can be put to a model. By likelihood, that is `options` or `labels`."""

    def __init__(self, options: Any) -> None:
        is_own = isinstance(options, self.options_type)  # a program may give the plain Options that it once took
        self.options: Any = options if is_own else self.options_type.pick(dict(options or {}))

    @abstractmethod
    def parse(self, reply: str, gold: G) -> A | None:
        """Return the answer that a reply gives, or None if it cannot be read."""

    @abstractmethod
    def target(self, gold: G) -> str:
        """Return the best possible reply."""

    @abstractmethod
    def statistics(self, golds: Sequence[G], answers: Sequence[A | None]) -> Statistics:
        """Return all that `aggregate` needs from each item. An answer of None is wrong."""

    @abstractmethod
    def ceiling(self, golds: Sequence[G]) -> dict[str, float]:
        """Return the most that each main metric can reach on these items."""

    def consult(self, items: Sequence[Item[G]], replies: Sequence[str]) -> Statistics:
        """Return external scores, from a judge or a program. A saved run keeps them, so they are paid for once."""
        return {}

    def external_names(self, golds: Sequence[G]) -> Collection[str] | None:
        """Return the names of the columns that `consult` may give under these options, or None for any new name."""
        return () if type(self).consult is Scorer.consult else None

    def check(self, items: Sequence[Item[G]]) -> None:
        """Raise, before inference, whatever would later stop `consult`."""
        return None

    def check_replies(self, items: Sequence[Item[G]], replies: Sequence[str]) -> None:
        """Raise as `check` does, but only for what these replies need and no cache holds."""
        self.check(items)

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        """Return each metric under each row of item weights; NaN where undefined. By default, each column's mean."""
        return {name: weighted_mean(column, weights) for name, column in statistics.items()}

    def aggregator(self, statistics: Statistics, patients: Indices, metrics: Collection[str]) -> Aggregate:
        """Return `aggregate` for weights with a column for each patient, given each item's patient.

        Resampling calls it many times and reads only `metrics`, which a Scorer can override this to make use of.
        """
        return lambda weights: self.aggregate(statistics, for_items(weights, patients))

    def chance(self, golds: Sequence[G]) -> dict[str, float]:
        """Return what a random answer is expected to earn, where that has a meaning."""
        return {}

    def baselines(self, golds: Sequence[G]) -> Mapping[str, Sequence[A | None]]:
        """Return the answers of strategies that use no model, such as "the longest option"."""
        return {}

    def item_baselines(self, items: Sequence[Item[G]]) -> Mapping[str, Sequence[A | None]]:
        """Return the answers of strategies that need more than the gold, such as the patients or their attributes."""
        return {}

    def guesses(self, training: Iterator[Item[G]], items: Sequence[Item[G]]) -> Mapping[str, Sequence[str]]:
        """Return the replies to `items` of strategies that are fitted on the training split.

        The training items are built as they are taken, in a fixed shuffle. The replies are saved as `Item.guesses`.
        """
        return {}

    def basis(self, statistics: Statistics) -> str | None:
        """Say what the scores rest on, where replies can differ in that. Only equal bases are ranked together."""
        return None

    def evidence(self, statistics: Statistics, metric: str) -> Sequence[np.ndarray] | Mapping[str, np.ndarray]:
        """Return masks of the sets of items that a metric compares, if it does, such as "the positives of Edema"."""
        return ()

    def correction(self, statistics: Statistics, metric: str, patients: Indices) -> Correction:
        """Return what resamples do not show of a metric on these items, each of which has its patient's number."""
        return Correction()

    def why_undefined(self, metric: str) -> str:
        return "no item counts towards it"

    def notes(self, golds: Sequence[G], statistics: Statistics) -> list[str]:
        """Return sentences that a reader of these scores needs."""
        return []

    def warnings(self, golds: Sequence[G], statistics: Statistics) -> list[Notice]:
        """Return the reasons to doubt these scores."""
        return []

    def details(self, golds: Sequence[G], statistics: Statistics) -> dict[str, Rows]:
        """Return small named tables that explain the scores, such as each finding's counts. They hold no item."""
        return {}

    def candidates(self, gold: G) -> Sequence[str]:
        """Return the replies among which the method `options` picks the likeliest, or the labels for `labels`."""
        return ()

    def reference_text(self, gold: G) -> str | None:
        """Return the written report that an answer is compared with, which the method `embedding` embeds."""
        return None

    def written_report(self, answer: A | None) -> str | None:
        """Return the report that an answer holds, if this Scorer scores written reports."""
        return None

    def verdict(self, gold: G, answer: A | None) -> Verdict:
        return "unread" if answer is None else "graded"

    def missed(self, gold: G, answer: A | None) -> Sequence[str]:
        """Return the labels or findings that the gold has and the answer lacks."""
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

    def show_gold(self, gold: G) -> str:
        """Return the right answer as a short text for people."""
        return self.target(gold)

    def show_answer(self, gold: G, answer: A) -> str:
        """Return an answer for people, with whatever the gold adds to it, such as an option's text."""
        return self.show(answer)

    def show_reply(self, reply: str) -> str:
        """Return a reply for people."""
        return reply

    def show(self, answer: A) -> str:
        """Return an answer as a short text for people."""
        return str(answer)
