"""A word or a short phrase, right or wrong."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats
from medtasks.metrics.overlap import published_recall, token_f1
from medtasks.parsing import answer_text, parse_yes_no
from medtasks.parsing.short_answer import gives_answer
from medtasks.parsing.yes_no import as_yes_no
from medtasks.scoring.base import Statistics
from medtasks.scoring.baselines import COMMONEST_WORDS, NEAREST, Solved, by_kind, commonest_words, nearest_answers
from medtasks.scoring.choice import ACCURACY
from medtasks.scoring.judge import JUDGE_METRICS, OPEN_JUDGE, Brief, JudgedScorer
from medtasks.scoring.protocols import FittedBaselines, Verdict


def percent(name: str, label: str, meaning: str, undefined: str = "no question of that kind was asked") -> Metric:
    return Metric(name, label, meaning, "percent", undefined=undefined)


_ACCURACIES = (
    ACCURACY,
    percent("closed_accuracy", "Closed accuracy", "the share of closed questions answered rightly"),
    percent("open_accuracy", "Open accuracy", "the share of open questions whose answer matches the reference"),
)
TOKEN_F1 = Metric("token_f1", "Token F1", "the overlap of the answer's words with the reference's", "percent")
_RECALL = percent(
    "open_recall",
    "Open recall",
    "the share of the reference's words that an open answer holds, as LLaVA-Med counts them",
)
_MOST_TRAINING_ITEMS = 25_000
_LISTS_BOTH = re.compile(r"\b(?:yes\s++no|no\s++yes)\b", re.IGNORECASE)
_gives_answer = lru_cache(maxsize=65536)(gives_answer)  # the baselines ask the same many times


@dataclass(frozen=True)
class ShortAnswer:
    question: str
    answer: str
    closed: bool
    subset: str = ""  # has an accuracy of its own

    @property
    def reference(self) -> str:
        """The answer as a reply would be read."""
        return {True: "yes", False: "no", None: self.answer}[as_yes_no(self.answer)]

    @property
    def yes_or_no(self) -> bool:
        return as_yes_no(self.answer) is not None

    def solved(self, patient: str) -> Solved[str]:
        return Solved(self.question, patient, self.reference.lower(), self.subset)

    def accepts(self, answer: str | None) -> bool:
        return answer is not None and _gives_answer(answer, self.reference, self.question)


class ShortAnswerScorer(JudgedScorer[ShortAnswer, str], FittedBaselines[ShortAnswer, str]):
    gold_type = ShortAnswer
    judged = OPEN_JUDGE.name
    metrics = (*_ACCURACIES, TOKEN_F1, _RECALL, OPEN_JUDGE, *JUDGE_METRICS)

    def describe(self, golds: Sequence[ShortAnswer], statistics: Statistics) -> Sequence[Metric]:
        subsets, means = {gold.subset for gold in golds}, super().describe(golds, statistics)
        return [*means, *(each.of(part, f"{each.name}_{part}") for each in _ACCURACIES for part in subsets)]

    def parse(self, reply: str, gold: ShortAnswer) -> str | None:
        if gold.yes_or_no:
            said = None if _LISTS_BOTH.search(answer_text(reply) or "") else parse_yes_no(reply, gold.question)
            return {True: "yes", False: "no", None: None}[said]
        if reply.strip() == gold.answer:  # which may itself look like wrapping, or have no letter
            return gold.answer
        text = answer_text(reply)
        return text if text and any(map(str.isalnum, text)) else None

    def target(self, gold: ShortAnswer) -> str:
        return gold.answer

    def statistics(self, golds: Sequence[ShortAnswer], answers: Sequence[str | None]) -> Statistics:
        right = 100.0 * np.array(list(map(ShortAnswer.accepts, golds, answers)))
        pairs = [(answer or "", gold.reference) for gold, answer in zip(golds, answers, strict=True)]
        recalls = [np.nan if gold.closed else published_recall(*pair) for gold, pair in zip(golds, pairs, strict=True)]
        columns = accuracies(right, np.array([gold.closed for gold in golds]))
        subsets = np.array([gold.subset for gold in golds])
        by_subset = {
            f"{name}_{subset}": np.where(subsets == subset, column, np.nan)
            for subset in (np.unique(subsets) if len(set(subsets)) > 1 else ())
            for name, column in columns.items()
        }
        f1s = [token_f1(*pair) for pair in pairs]
        return columns | by_subset | {"token_f1": 100 * np.array(f1s), "open_recall": 100 * np.array(recalls)}

    def brief(self, gold: ShortAnswer) -> Brief | None:
        return None if gold.closed else Brief(gold.question, gold.answer)

    def baselines(self, golds: Sequence[ShortAnswer]) -> Mapping[str, Sequence[str | None]]:
        commonest = by_kind(golds, ((gold.subset, gold.closed, gold.yes_or_no) for gold in golds), _commonest)
        return {"always yes": ["yes"] * len(golds), "always no": ["no"] * len(golds), **commonest}

    def item_baselines(self, items: Sequence[Item[ShortAnswer]]) -> Mapping[str, Sequence[str | None]]:
        """Fit on the other patients' test items. Their nearest question stands in where there is no training split."""
        references = ["" if item.gold.closed else item.gold.answer for item in items]
        found = {COMMONEST_WORDS: commonest_words(references, [item.patient for item in items])}
        if not items[0].guesses:
            solved = [item.gold.solved(item.patient) for item in items]
            found[NEAREST] = nearest_answers(solved, solved)
        return found

    def guesses(
        self, training: Iterator[Item[ShortAnswer]], items: Sequence[Item[ShortAnswer]]
    ) -> Mapping[str, Sequence[str]]:
        return nearest_training((i.gold.solved(i.patient) for i in training), [i.gold.solved(i.patient) for i in items])

    def verdict(self, gold: ShortAnswer, answer: str | None) -> Verdict:
        return "unread" if answer is None else "right" if gold.accepts(answer) else "wrong"


def accuracies(right: Floats, closed: np.ndarray) -> dict[str, Floats]:
    """Return the items' marks for all questions, for the closed ones and for the open ones."""
    of_closed, of_open = np.where(closed, right, np.nan), np.where(closed, np.nan, right)
    return {"accuracy": right, "closed_accuracy": of_closed, "open_accuracy": of_open}


def nearest_training(training: Iterable[Solved[str]], asked: Sequence[Solved[str]]) -> dict[str, list[str]]:
    """Return the baseline that answers as for the nearest training question, if there is any."""
    if not (solved := list(islice(training, _MOST_TRAINING_ITEMS))):
        return {}
    return {"the nearest training question": [text or "" for text in nearest_answers(solved, asked)]}


def _commonest(golds: Sequence[ShortAnswer]) -> dict[str, list[str]]:
    [(answer, _)] = Counter(gold.answer.rstrip(".").lower() for gold in golds).most_common(1)
    return {"the commonest answer of each kind": [answer] * len(golds)}
