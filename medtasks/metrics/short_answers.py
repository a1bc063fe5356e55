"""The words that a short answer shares with its reference, counted as papers on visual question answering do."""

import re
from collections import Counter
from functools import lru_cache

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
