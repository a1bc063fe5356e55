"""Strategies that answer without the image. None is fitted on the patient whose item it answers."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress, product
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.metrics.arrays import Floats, ratio
from medtasks.metrics.overlap import iou_matrix
from medtasks.metrics.retrieval import text_similarity
from medtasks.parsing.boxes import Box

T = TypeVar("T")
A = TypeVar("A")

FOLDS = 5


def by_kind(
    things: Sequence[T], kinds: Iterable[Hashable], strategies: Callable[[list[T]], Mapping[str, Sequence[A]]]
) -> dict[str, list[A | None]]:
    """Apply strategies to the golds or items of each kind apart. Where a kind lacks a strategy, its answer is None."""
    positions = defaultdict(list)
    for position, kind in enumerate(kinds):
        positions[kind].append(position)
    answers: dict[str, list[A | None]] = defaultdict(lambda: [None] * len(things))
    for own in positions.values():
        for name, given in strategies([things[position] for position in own]).items():
            for position, answer in zip(own, given, strict=True):
                answers[name][position] = answer
    return dict(answers)


def patient_folds(patients: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a mask of the items to fit on and one of the items to answer, which share no patient.

    Each item is answered once. Patients are dealt out in a fixed shuffle, whatever the order of the items. With a
    single patient there is nothing to fit on, and nothing is yielded.
    """
    shuffled = sorted(set(patients), key=lambda patient: digest("fold", patient))
    fold_of = {patient: place % FOLDS for place, patient in enumerate(shuffled)}
    folds = np.array([fold_of[patient] for patient in patients])
    for fold in range(min(FOLDS, len(shuffled)) if len(shuffled) > 1 else 0):
        yield folds != fold, folds == fold


_MOST_VALUES = 20  # of one attribute; rarer ones share the intercept
_KNOTS = 6  # of the broken line that a number is fitted with
_RIDGE = 10  # in items: how hard a value that few items have is drawn towards the mean


def from_attributes(items: Sequence[Item[Any]], truth: Floats) -> Floats | None:
    """Return each item's probability for each label, by a ridge regression that was fitted on other patients.

    `truth` has a column for each label, and NaN where it is masked. None if no attribute tells the items apart.
    """
    names = sorted({name for item in items for name in item.attributes})
    columns = [column for name in names for column in _columns([item.attributes.get(name) for item in items])]
    varied, folds = [each for each in columns if np.ptp(each)], list(patient_folds([item.patient for item in items]))
    if not (varied and folds):
        return None
    features, known = np.column_stack(varied), ~np.isnan(truth)
    scores = np.zeros_like(truth)
    for fitted, answered in folds:
        centre = features[fitted].mean(axis=0)
        given = features[fitted] - centre
        prevalence = ratio(np.nansum(truth[fitted], axis=0), known[fitted].sum(axis=0), otherwise=0)
        residuals = np.nan_to_num(truth[fitted] - prevalence)  # A masked label pulls neither way.
        slopes = np.linalg.solve(given.T @ given + _RIDGE * np.eye(len(varied)), given.T @ residuals)
        scores[answered] = prevalence + (features[answered] - centre) @ slopes
    return scores.clip(0, 1)


def _columns(values: Sequence[str | float | None]) -> Iterator[Floats]:
    """Yield an attribute as features: one for each common text, and a tent about each of a few quantiles."""
    texts = np.array([value if isinstance(value, str) else "" for value in values], dtype=object)
    for text, _ in Counter(sorted(filter(None, texts))).most_common(_MOST_VALUES):
        yield (texts == text).astype(float)
    numbers = np.array([np.nan if isinstance(value, str | None) else value for value in values], dtype=float)
    if (known := np.isfinite(numbers)).any():
        knots = np.unique(np.quantile(numbers[known], np.linspace(0.02, 0.98, _KNOTS)))
        for heights in np.eye(len(knots)):
            yield np.where(known, np.interp(numbers, knots, heights), 0)


Offer = tuple[str, ...]  # one item's options

_PARTS = re.compile(r"[,;]|\b(?:while|whereas)\b")
_MOST_FITTED = 2000  # items in one fit
_MOST_CLASSES = 30
_WORD_RIDGE = 1.0


@lru_cache(maxsize=4096)
def most_shared(offer: Offer) -> int:
    """Return the option that shares most of its parts with the others, and of several such the longest.

    Wrong options are often made by changing one part of the right one, which leaves it in the middle of them.
    """
    parts = [{part.strip(" .").casefold() for part in _PARTS.split(text)} for text in offer]
    counts = Counter(part for each in parts for part in each)
    return max(range(len(offer)), key=lambda at: (sum(counts[part] - 1 for part in parts[at]), len(offer[at])))


def by_words(offers: Sequence[Offer], rights: Sequence[int], patients: Sequence[str]) -> list[int] | None:
    """Return the options that a logistic model of their words picks. None if there are no two patients."""
    from scipy.sparse import csr_array

    if not (folds := list(patient_folds(patients))):
        return None
    texts = _numbered(text for offer in offers for text in offer)
    held = [sorted(set(re.findall(r"\w+", text.casefold()))) for text in texts]
    words = _numbered(word for each in held for word in each)
    pairs = [(row, words[word]) for row, each in enumerate(held) for word in each]
    has_word = csr_array((np.ones(len(pairs)), np.array(pairs, int).reshape(-1, 2).T), (len(texts), len(words) + 1))
    offered = np.full((len(offers), max(map(len, offers))), -1)
    for row, offer in zip(offered, offers, strict=True):
        row[: len(offer)] = [texts[text] for text in offer]
    picks = np.zeros(len(offers), int)
    for fitted, answered in folds:
        rows = np.flatnonzero(fitted)[:_MOST_FITTED]
        weights = _fitted(has_word, offered[rows], np.array(rights)[rows])
        picks[answered] = _logits(has_word @ weights, offered[answered]).argmax(axis=1)
    return list(map(int, picks))


def by_attributes(offers: Sequence[Offer], rights: Sequence[int], items: Sequence[Item[Any]]) -> list[int] | None:
    """Return the options that are likeliest given the attributes. None if there are none, or options are no classes."""
    classes = _numbered(text for offer in offers for text in offer)
    if len(classes) > _MOST_CLASSES:
        return None
    truth = np.eye(len(classes))[[classes[offer[right]] for offer, right in zip(offers, rights, strict=True)]]
    if (chances := from_attributes(items, truth)) is None:
        return None
    pairs = zip(chances.tolist(), offers, strict=True)
    return [max(range(len(offer)), key=[row[classes[text]] for text in offer].__getitem__) for row, offer in pairs]


def _numbered(texts: Iterable[str]) -> dict[str, int]:
    return {text: number for number, text in enumerate(dict.fromkeys(texts))}


def _logits(by_text: np.ndarray, offered: np.ndarray) -> np.ndarray:
    return np.where(offered < 0, -np.inf, by_text[offered])


def _fitted(has_word: Any, offered: np.ndarray, rights: np.ndarray) -> np.ndarray:
    """Return each word's weight in a softmax over an item's options, with a ridge penalty."""
    from scipy.optimize import minimize

    rows, texts = np.arange(len(offered)), has_word.shape[0]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = _logits(has_word @ weights, offered)
        errors = np.exp(logits - logits.max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        surprise = -np.log(errors[rows, rights]).sum()
        errors[rows, rights] -= 1
        by_text = np.bincount(offered.clip(0).ravel(), errors.ravel(), texts)
        return surprise + _WORD_RIDGE * (weights @ weights) / 2, by_text @ has_word + _WORD_RIDGE * weights

    found = minimize(loss, np.zeros(has_word.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 15})
    return np.asarray(found.x)


_STEPS = 20  # of the grid along each side: about the finest whose boxes all fit in one reply
GRID_BOXES = math.comb(_STEPS + 1, 2) ** 2
_MOST_CANDIDATES, _MOST_BOXES = 200, 1000


def fixed_boxes(golds: Sequence[Sequence[Box]], patients: Sequence[str], count: int) -> list[tuple[Box, ...]]:
    """Return, for each item, those of other patients' boxes that together cover the rest best, the best first."""
    answers: list[tuple[Box, ...]] = [()] * len(golds)
    for fitted, answered in patient_folds(patients):
        known = [box for boxes in compress(golds, fitted) for box in boxes][:_MOST_BOXES]
        overlaps, covered, chosen = iou_matrix(known[:_MOST_CANDIDATES], known), np.zeros(len(known)), []
        for _ in range(count if known else 0):
            best = int(np.maximum(overlaps, covered).sum(axis=1).argmax())
            covered = np.maximum(overlaps[best], covered)
            chosen.append(known[best])
        for position in np.flatnonzero(answered):
            answers[position] = tuple(dict.fromkeys(chosen))
    return answers


def grid_boxes_near(gold: Sequence[Box]) -> tuple[Box, ...]:
    """Return those of the grid's boxes that can be matched with these. Giving all the others too matches no more."""
    near = set()
    for box in gold:
        edges = [{math.floor(edge * _STEPS) / _STEPS, math.ceil(edge * _STEPS) / _STEPS} for edge in box]
        near |= {(x1, y1, x2, y2) for x1, y1, x2, y2 in product(*edges) if x1 < x2 and y1 < y2}
    return tuple(sorted(near))


NEAREST, COMMONEST_WORDS = "the nearest question of another patient", "the 60 commonest words"
_BLOCK = 512  # questions compared at once
_TRIED = 20  # of the nearest questions, since the very nearest may be the same patient's


class Solved(NamedTuple, Generic[A]):
    question: str
    patient: str
    answer: A
    kind: Hashable = None


def nearest_answers(solved: Iterable[Solved[A]], asked: Sequence[Solved[A]]) -> list[A | None]:
    """Return, for each that is asked, other patients' commonest answer to the question of its kind most like it."""
    answers: dict[Hashable, dict[str, Counter[A]]] = defaultdict(lambda: defaultdict(Counter))
    by_patient: dict[Hashable, Counter[A]] = defaultdict(Counter)
    for question, patient, answer, kind in solved:
        answers[kind][terms := _terms(question)][answer] += 1
        by_patient[kind, terms, patient][answer] += 1
    near = {kind: _most_like([q.question for q in asked if q.kind == kind], list(answers[kind])) for kind in answers}

    def first_answer(each: Solved[A]) -> A | None:
        for terms in near[each.kind][each.question] if each.kind in near else ():
            own = by_patient.get((each.kind, terms, each.patient), Counter())
            if others := Counter(dict(answers[each.kind][terms].most_common(len(own) + 1))) - own:
                return others.most_common(1)[0][0]
        return None

    return list(map(first_answer, asked))


def _most_like(questions: Iterable[str], known: Sequence[str]) -> dict[str, list[str]]:
    """Return those of the `known` terms that are most like each question's, the nearest first."""
    distinct, tried = list(dict.fromkeys(questions)), min(_TRIED, len(known))
    similarity, closest = text_similarity(list(map(_terms, distinct)), known), []
    for start in range(0, len(distinct), _BLOCK):
        unlike = -similarity(slice(start, start + _BLOCK))
        best = np.sort(np.argpartition(unlike, tried - 1)[:, :tried])
        closest += np.take_along_axis(best, np.take_along_axis(unlike, best, 1).argsort(kind="stable"), 1).tolist()
    return {question: [known[at] for at in places] for question, places in zip(distinct, closest, strict=True)}


def commonest_words(references: Sequence[str], patients: Sequence[str], count: int = 60) -> list[str | None]:
    """Return, for each item, the words that most of other patients' references hold. An empty reference gets None."""
    by_patient: dict[str, Counter[str]] = defaultdict(Counter)
    for reference, patient in zip(references, patients, strict=True):
        by_patient[patient].update(dict.fromkeys(plain_words(reference).split(), 1))
    total: Counter[str] = Counter()
    for own in by_patient.values():
        total.update(own)
    ranked = total.most_common()

    def without(own: Counter[str]) -> str:
        return " ".join(word for word, _ in (Counter(dict(ranked[: count + len(own)])) - own).most_common(count))

    answers = {patient: without(own) for patient, own in by_patient.items()}
    return [answers[patient] if reference else None for reference, patient in zip(references, patients, strict=True)]


def plain_words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _terms(question: str) -> str:
    """Return a question's words without those of one letter, such as the x of "x-ray", which tell little."""
    return " ".join(word for word in plain_words(question).split() if len(word) > 1)
