"""The words that one text shares with its reference: ROUGE-L, recall, and the measures of papers on VQA."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

_BETA = 1.2


def rouge_l(candidate: str, reference: str) -> float:
    """The COCO caption scorer's F. It splits on single spaces, so two in a row hold an empty token, which counts."""
    if not candidate.strip():
        return 0.0
    offered, wanted = candidate.split(" "), reference.split(" ")
    return (1 + _BETA**2) * _longest_common_subsequence(offered, wanted) / (len(offered) + _BETA**2 * len(wanted))


def token_recall(candidate: str, reference: str) -> float:
    """The share of the reference's distinct white-space tokens that the candidate holds. NaN if it has none."""
    wanted = set(reference.split())
    return len(wanted.intersection(candidate.split())) / len(wanted) if wanted else float("nan")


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
