"""What an answer shares with its reference: words, as in BLEU, CIDEr-D, ROUGE-L and papers on VQA, or a box's area.

BLEU-1 to 4 and CIDEr-D are as the COCO caption scorer computes them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from medtasks.metrics.arrays import Floats, Indices, ratio

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BETA = 1.2


@dataclass(frozen=True)
class Ngrams:
    """The counts of the n-grams of one length: a row a text, and the same columns on both sides."""

    candidates: "csr_array"
    references: "csr_array"

    @property
    def document_frequency(self) -> Indices:
        """How many references hold each n-gram."""
        return np.bincount(self.references.indices, minlength=self.references.shape[1])


def text_ids(texts: Iterable[str]) -> Indices:
    """0, 1, 2… in order of first appearance, equal for equal texts."""
    seen: dict[str, int] = {}
    return np.array([seen.setdefault(text, len(seen)) for text in texts], dtype=np.intp)


def count_ngrams(candidates: Sequence[str], references: Sequence[str], longest: int = 4) -> list[Ngrams]:
    """The counts for n = 1 to `longest`."""
    from scipy.sparse import csr_array

    texts = [text.split() for text in chain(candidates, references)]
    words = text_ids(chain.from_iterable(texts))
    # The -1 stops the last text's n-grams, as a change of owner stops the others'.
    owners = np.append(np.repeat(np.arange(len(texts)), [len(text) for text in texts] or 0), -1)
    starts, grams = np.arange(len(words)), np.zeros_like(words)
    counted = []
    for offset in range(longest):
        fits = owners[starts + offset] == owners[starts]
        starts = starts[fits]
        distinct, grams = np.unique(grams[fits] * len(words) + words[starts + offset], return_inverse=True)
        counts = csr_array((np.ones(len(grams)), (owners[starts], grams)), shape=(len(texts), len(distinct)))
        counted.append(Ngrams(counts[: len(candidates)], counts[len(candidates) :]))
    return counted


# The COCO scorer adds these to each fraction's top and bottom. They show only where no n-gram of some length matches.
_TINY, _SMALL = 1e-15, 1e-9


def bleu_statistics(orders: Sequence[Ngrams]) -> Floats:
    """A row a pair: the matched n-grams of each length, the candidate's n-grams of each, and the reference's words."""
    matched = [ngrams.candidates.minimum(ngrams.references).sum(axis=1) for ngrams in orders]
    offered = [ngrams.candidates.sum(axis=1) for ngrams in orders]
    return np.column_stack([*matched, *offered, orders[0].references.sum(axis=1)])


def bleu(statistics: Floats, weights: Floats, order: int) -> Floats:
    totals = weights @ statistics
    matched, offered = np.split(totals[:, :-1], 2, axis=1)
    precision = ((matched + _TINY) / (offered + _SMALL))[:, :order].prod(axis=1) ** (1 / order)
    brevity = np.exp(np.minimum(1 - (totals[:, -1] + _SMALL) / (offered[:, 0] + _TINY), 0))
    return np.where(weights.any(axis=1), precision * brevity, np.nan)


_LENGTH_SIGMA = 6


def cider(orders: Sequence[Ngrams]) -> Floats:
    """Each pair's score; the corpus score is their mean.

    An n-gram's rarity comes from all the references given, so a single pair is NaN, and resampling these scores holds
    the rarities fixed.
    """
    bigrams = orders[1]
    pairs = bigrams.references.shape[0]
    if pairs < 2:
        return np.full(pairs, np.nan)
    length_gap = bigrams.candidates.sum(axis=1) - bigrams.references.sum(axis=1)
    penalty = np.exp(-(length_gap**2) / (2 * _LENGTH_SIGMA**2))
    scores: Floats = 10 * penalty * np.mean([_clipped_cosine(ngrams) for ngrams in orders], axis=0)
    return scores


def _clipped_cosine(ngrams: Ngrams) -> Floats:
    candidates, references = ngrams.candidates, ngrams.references
    squared_rarity = np.log(references.shape[0] / np.maximum(ngrams.document_frequency, 1)) ** 2
    shared = (candidates.minimum(references) * references) @ squared_rarity
    norms = np.sqrt((candidates**2 @ squared_rarity) * (references**2 @ squared_rarity))
    return ratio(shared, norms, otherwise=0)


def rouge_l(candidate: str, reference: str) -> float:
    """The COCO caption scorer's F. It splits on single spaces, so two in a row hold an empty token, which counts."""
    if not candidate.strip():
        return 0.0
    offered, wanted = candidate.split(" "), reference.split(" ")
    return (1 + _BETA**2) * _longest_common_subsequence(offered, wanted) / (len(offered) + _BETA**2 * len(wanted))


def _longest_common_subsequence(first: Sequence[str], second: Sequence[str]) -> int:
    """Bit-parallel: one integer holds a row of the usual table, with a 0 bit wherever the row steps up."""
    places: dict[str, int] = {}
    for place, token in enumerate(second):
        places[token] = places.get(token, 0) | 1 << place
    row = full = (1 << len(second)) - 1
    for token in first:
        matches = row & places.get(token, 0)
        row = ((row + matches) | (row - matches)) & full
    return len(second) - row.bit_count()


_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS)} | {"none": "0"}
_ARTICLES = ("a", "an", "the")
_MARKS = frozenset(';/[]"{}()=+\\_-><@`,?!')
_THOUSANDS, _FULL_STOP = re.compile(r"\d,\d"), re.compile(r"\.(?!\d)")


def token_recall(candidate: str, reference: str) -> float:
    """The share of the reference's distinct white-space tokens that the candidate holds. NaN if it has none."""
    wanted = set(reference.split())
    return len(wanted.intersection(candidate.split())) / len(wanted) if wanted else float("nan")


def token_f1(candidate: str, reference: str) -> float:
    """Return the F1 of the two texts' words, each counted as often as both have it."""
    offered, wanted = _words(candidate), _words(reference)
    total = offered.total() + wanted.total()
    return 2 * (offered & wanted).total() / total if total else float(bool(candidate.strip()))


def published_recall(candidate: str, reference: str) -> float:
    """Return the recall that LLaVA-Med's evaluation computes, in which a shared word counts each time it is said."""
    offered, wanted = _words(candidate), _words(reference)
    hits = sum(count for word, count in offered.items() if word in wanted)
    return hits / (hits + sum(count for word, count in wanted.items() if word not in offered)) if hits else 0.0


@lru_cache(maxsize=16384)
def _words(text: str) -> Counter[str]:
    return Counter(normalised(text).split())


def normalised(text: str) -> str:
    """Apply the VQA normalisation. A mark that stands beside a space anywhere is dropped, and any other parts words."""
    drops_all = bool(_THOUSANDS.search(text))
    marks = {mark: "" if drops_all or f"{mark} " in text or f" {mark}" in text else " " for mark in _MARKS & {*text}}
    words = _FULL_STOP.sub("", text.translate(str.maketrans(marks))).lower().split()
    return " ".join(_DIGITS.get(word, word) for word in words if word not in _ARTICLES)


def iou_matrix(predicted: ArrayLike, gold: ArrayLike) -> Floats:
    """Intersection over union, a row for each predicted (x1, y1, x2, y2). A box with no area overlaps nothing."""
    rows = np.asarray(predicted, dtype=float).reshape(-1, 1, 4)
    columns = np.asarray(gold, dtype=float).reshape(1, -1, 4)
    shared = _area(np.maximum(rows[..., :2], columns[..., :2]), np.minimum(rows[..., 2:], columns[..., 2:]))
    union = _area(rows[..., :2], rows[..., 2:]) + _area(columns[..., :2], columns[..., 2:]) - shared
    return ratio(shared, union, otherwise=0)


def matched_overlap(predicted: ArrayLike, gold: ArrayLike) -> float:
    """Return the greatest total IoU of any one-to-one pairing."""
    from scipy.optimize import linear_sum_assignment

    if not (np.size(predicted) and np.size(gold)):
        return 0.0
    ious = iou_matrix(predicted, gold)
    return float(ious[linear_sum_assignment(ious, maximize=True)].sum())


def _area(low: Floats, high: Floats) -> Floats:
    area: Floats = np.maximum(high - low, 0).prod(axis=-1)
    return area
