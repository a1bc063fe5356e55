"""Strategies that write an answer from other patients' questions and answers."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

import numpy as np

from medtasks.metrics.retrieval import text_similarity

T = TypeVar("T", bound=Hashable)

MANY_WORDS = 60
MOST_TRAINING_ITEMS = 25_000
_BLOCK = 512  # questions compared at once
_TRIED = 20  # of the nearest questions, since the very nearest may be the same patient's


class Solved(Generic[T]):
    """Questions with their answers, and whose each one was."""

    def __init__(self, rows: Iterable[tuple[str, str, T]]) -> None:
        """Take (question, patient, answer) rows."""
        self._answers: dict[str, Counter[T]] = defaultdict(Counter)
        self._own: dict[tuple[str, str], Counter[T]] = defaultdict(Counter)
        for question, patient, answer in rows:
            self._answers[words := _terms(question)][answer] += 1
            self._own[words, patient][answer] += 1

    def nearest(self, asked: Sequence[tuple[str, str]]) -> list[T | None]:
        """Return, for each (question, patient), other patients' commonest answer to the question most like it."""
        known, questions = list(self._answers), [_terms(question) for question, _ in asked]
        if not (known and asked):
            return [None] * len(asked)
        distinct, tried = list(dict.fromkeys(questions)), min(_TRIED, len(known))
        similarity, closest = text_similarity(distinct, known), []
        for start in range(0, len(distinct), _BLOCK):
            unlike = -similarity(slice(start, start + _BLOCK))
            best = np.sort(np.argpartition(unlike, tried - 1)[:, :tried])
            closest += np.take_along_axis(best, np.take_along_axis(unlike, best, 1).argsort(kind="stable"), 1).tolist()
        near = dict(zip(distinct, closest, strict=True))
        pairs = zip(questions, asked, strict=True)
        return [self._answer((known[at] for at in near[question]), patient) for question, (_, patient) in pairs]

    def _answer(self, questions: Iterable[str], patient: str) -> T | None:
        for question in questions:
            own: Counter[T] = self._own.get((question, patient), Counter())
            if others := Counter(dict(self._answers[question].most_common(len(own) + 1))) - own:
                return others.most_common(1)[0][0]
        return None


def commonest_words(references: Sequence[str], patients: Sequence[str], count: int = MANY_WORDS) -> list[str]:
    """Return, for each item, the words that most of other patients' references hold. Empty references add none."""
    by_patient: dict[str, Counter[str]] = defaultdict(Counter)
    for reference, patient in zip(references, patients, strict=True):
        by_patient[patient].update(dict.fromkeys(_words(reference).split(), 1))
    total: Counter[str] = Counter()
    for own in by_patient.values():
        total.update(own)
    ranked = total.most_common()

    def without(own: Counter[str]) -> str:
        return " ".join(word for word, _ in (Counter(dict(ranked[: count + len(own)])) - own).most_common(count))

    answers = {patient: without(own) for patient, own in by_patient.items()}
    return [answers[patient] for patient in patients]


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _terms(question: str) -> str:
    """Return a question's words without those of one letter, such as the x of "x-ray", which tell little."""
    return " ".join(word for word in _words(question).split() if len(word) > 1)
