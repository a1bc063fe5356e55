"""A word or a short phrase, right or wrong."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.metrics.overlap import published_recall, token_f1
from medtasks.parsing import answer_text, parse_yes_no
from medtasks.parsing.short_answer import gives_answer
from medtasks.parsing.yes_no import as_yes_no
from medtasks.scoring.base import Statistics
from medtasks.scoring.baselines import MANY_WORDS, MOST_TRAINING_ITEMS, Solved, commonest_words
from medtasks.scoring.choice import ACCURACY
from medtasks.scoring.judge import JUDGE_METRICS, OPEN_JUDGE, JudgedScorer
from medtasks.scoring.judge_client import Brief
from medtasks.scoring.protocols import FittedBaselines, Verdict

METRICS = ("accuracy", "closed_accuracy", "open_accuracy")

_NOT_ASKED = "no question of that kind was asked"
_ACCURACIES = (
    ACCURACY,
    Metric(
        "closed_accuracy",
        "Closed accuracy",
        "the share of closed questions answered rightly",
        "percent",
        undefined=_NOT_ASKED,
    ),
    Metric(
        "open_accuracy",
        "Open accuracy",
        "the share of open questions whose answer matches the reference",
        "percent",
        undefined=_NOT_ASKED,
    ),
)
_LISTS_BOTH = re.compile(r"\b(?:yes\s++no|no\s++yes)\b", re.IGNORECASE)
_gives_answer = lru_cache(maxsize=65536)(gives_answer)  # the baselines ask the same many times


@dataclass(frozen=True)
class ShortAnswer:
    question: str
    answer: str
    closed: bool
    subset: str = ""  # has an accuracy of its own

    @property
    def usual_form(self) -> str:
        return self.answer.rstrip(".").lower()

    @property
    def reference(self) -> str:
        """The answer as a reply would be read."""
        return {True: "yes", False: "no", None: self.answer}[as_yes_no(self.answer)]

    @property
    def yes_or_no(self) -> bool:
        return as_yes_no(self.answer) is not None

    def accepts(self, answer: str | None) -> bool:
        return answer is not None and _gives_answer(answer, self.reference, self.question)


class ShortAnswerScorer(JudgedScorer[ShortAnswer, str], FittedBaselines[ShortAnswer, str]):
    gold_type = ShortAnswer
    judged = OPEN_JUDGE.name
    metrics = (
        *_ACCURACIES,
        Metric("token_f1", "Token F1", "the overlap of the answer's words with the reference's", "percent"),
        Metric(
            "open_recall",
            "Open recall",
            "the share of the reference's words that an open answer holds, as LLaVA-Med counts them",
            "percent",
            undefined=_NOT_ASKED,
        ),
        OPEN_JUDGE,
        *JUDGE_METRICS,
    )

    def describe(self, golds: Sequence[ShortAnswer], statistics: Statistics) -> Sequence[Metric]:
        subsets = {gold.subset for gold in golds}
        return [*self.metrics, *(each.of(part, f"{each.name}_{part}") for each in _ACCURACIES for part in subsets)]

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
        overlaps = {"token_f1": [token_f1(*pair) for pair in pairs], "open_recall": recalls}
        accuracies = {name: np.where(counts, right, np.nan) for name, counts in _metrics(golds).items()}
        return accuracies | {name: 100 * np.array(column) for name, column in overlaps.items()}

    def brief(self, gold: ShortAnswer) -> Brief | None:
        return None if gold.closed else Brief(gold.question, gold.answer)

    def ceiling(self, golds: Sequence[ShortAnswer]) -> dict[str, float]:
        accuracies = {name: 100.0 for name, counts in _metrics(golds).items() if any(counts)}
        return accuracies | {"token_f1": 100.0} | ({"open_recall": 100.0} if "open_accuracy" in accuracies else {})

    def baselines(self, golds: Sequence[ShortAnswer]) -> Mapping[str, Sequence[str]]:
        kinds = [(gold.subset, gold.closed, gold.yes_or_no) for gold in golds]
        answers: dict[object, Counter[str]] = defaultdict(Counter)
        for kind, gold in zip(kinds, golds, strict=True):
            answers[kind][gold.usual_form] += 1
        commonest = {kind: counts.most_common(1)[0][0] for kind, counts in answers.items()}
        return {
            "always yes": ["yes"] * len(golds),
            "always no": ["no"] * len(golds),
            "the commonest answer of each kind": [commonest[kind] for kind in kinds],
        }

    def item_baselines(self, items: Sequence[Item[ShortAnswer]]) -> Mapping[str, Sequence[str | None]]:
        """Fit on the other patients' test items. Their nearest question stands in where there is no training split."""
        references = ["" if item.gold.closed else item.gold.answer for item in items]
        words = commonest_words(references, [item.patient for item in items])
        found = {
            f"the {MANY_WORDS} commonest words": [
                None if i.gold.closed else t for i, t in zip(items, words, strict=True)
            ]
        }
        return (
            found if items[0].guesses else found | {"the nearest question of another patient": _nearest(items, items)}
        )

    def guesses(
        self, training: Iterator[Item[ShortAnswer]], items: Sequence[Item[ShortAnswer]]
    ) -> Mapping[str, Sequence[str]]:
        solved = list(islice(training, MOST_TRAINING_ITEMS))
        return {"the nearest training question": [text or "" for text in _nearest(solved, items)]} if solved else {}

    def verdict(self, gold: ShortAnswer, answer: str | None) -> Verdict:
        return "unread" if answer is None else "right" if gold.accepts(answer) else "wrong"


def _nearest(solved: Sequence[Item[ShortAnswer]], items: Sequence[Item[ShortAnswer]]) -> list[str | None]:
    """Return the answer to each item's nearest question among those of its own subset."""
    answers: dict[int, str | None] = {}
    for subset in {item.gold.subset for item in items}:
        known = Solved(
            (i.gold.question, i.patient, i.gold.reference.lower()) for i in solved if i.gold.subset == subset
        )
        asked = {at: (item.gold.question, item.patient) for at, item in enumerate(items) if item.gold.subset == subset}
        answers |= zip(asked, known.nearest(list(asked.values())), strict=True)
    return [answers[at] for at in range(len(items))]


def _metrics(golds: Sequence[ShortAnswer]) -> dict[str, list[bool]]:
    """Return which items count towards each metric."""
    kinds = [True] * len(golds), [gold.closed for gold in golds], [not gold.closed for gold in golds]
    metrics = dict(zip(METRICS, kinds, strict=True))
    subsets = sorted({gold.subset for gold in golds})
    return metrics | {
        f"{name}_{subset}": [count and gold.subset == subset for count, gold in zip(counts, golds, strict=True)]
        for subset in (subsets if len(subsets) > 1 else ())
        for name, counts in metrics.items()
    }
