"""Splits text into words, gives the spellings of one word one form, and finds known phrases.

Case, hyphens, plurals and British spelling are ignored. Signs, comparisons and the marks between numbers are words, so
that "HER2-" is not "HER2", and "1:2" is not "1/2".
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

import yaml

from medtasks.parsing.answer import plain


@cache
def word_lists(name: str) -> dict[str, Any]:
    """Return the content of one of the YAML files beside this module."""
    return dict(yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_text(encoding="utf-8")))


WORD = re.compile(
    r"""
    [-+]ve\b | [^\W\d_]++
    | (?:(?<![\w)+])[-+])?                                          # a number's own sign
      (?:[1-9]\d{0,2}(?:,\d{3}){1,5}(?!,?\d)(?:\.\d++)? | \d++(?:\.\d++)*+ | (?<![\w.])\.\d++)
    | (?<=\d)[-/](?=\.?\d) | (?<=\d[ ])[-/](?=[ ]\.?\d)             # a range or a fraction
    | (?<=[\w(])-(?![^\s,;./)]) | (?<![^ ])-(?![^\n,;./)])          # the minus of HER2-
    | [<>]= | [<>≤≥≠±+×^%°↑↓,.;:!?\n]
    """,
    re.VERBOSE,
)
NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve"),
)
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_SAME = {
    **{word: str(n) for n, word in enumerate(NUMBER_WORDS)},
    **{numeral: str(n) for n, numeral in enumerate(_ROMAN, 1)},
    **{numeral + part: f"{n} {part}" for n, numeral in enumerate(_ROMAN[:4], 1) for part in "abc"},
    **{other: form for form, others in word_lists("terms")["forms"].items() for other in others},
}
_VARIANT = re.compile(r"[ao](?=e\w)|(?<=\wo)u(?=rs?$)|(?<=ss)es$|(?<=\w\w[^siu])s$|(?<=\w{4}a)e$")
_ENDINGS = (("ie", "y"), ("us", "i"), ("sis", "se"))  # arteries, embolus and metastasis meet their other number
_DECIMAL = re.compile(r"([-+]?)0*+(\d*+)(?:\.(\d++))?")


def words(phrase: str) -> tuple[str, ...]:
    """Return a phrase's words in the form in which they are compared."""
    text = plain(phrase).rstrip(".;,!? ")
    return tuple(part for word in WORD.finditer(text) for part in forms(word))


def forms(word: re.Match[str]) -> tuple[str, ...]:
    """Return the compared form of one match of `WORD`. It is two words only for a stage such as "IIIa"."""
    before, after = word.string[max(0, word.start() - 2) : word.start()], word.string[word.end() : word.end() + 2]
    if word[0] == "-" and before.strip()[-1:].isdigit() and after.strip(" .")[:1].isdigit():
        return ("to",)
    if "." in word[0][1:] and before[-1:].isalpha():  # A code: C50.10 is not C50.1.
        return (word[0],)
    return _forms(word[0].casefold())


@lru_cache(maxsize=4096)
def _forms(word: str) -> tuple[str, ...]:
    if word[-1].isdigit() and (number := _DECIMAL.fullmatch(word.replace(",", ""))):
        sign, whole, fraction = number.groups("")
        return (f"{sign.strip('+')}{whole or 0}.{fraction}".rstrip("0").rstrip("."),)
    stem = _VARIANT.sub("", word)
    for ending, other in _ENDINGS:
        if stem.endswith(ending) and len(stem) > len(ending) + 2:
            stem = stem.removesuffix(ending) + other
    return tuple(_SAME.get(stem, stem).split(" "))


@dataclass(frozen=True)
class Mention:
    """A stretch of text that names `key`."""

    key: str
    start: int
    end: int

    def moved(self, by: int) -> Self:
        return replace(self, start=self.start + by, end=self.end + by)


class Phrasebook:
    """Phrases and the keys that they name. Of two equal phrases, the first is kept."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._keys: dict[tuple[str, ...], str] = {}
        for phrase, key in entries:
            whole = words(phrase)
            self._keys.setdefault(whole, key)
            self._keys.setdefault(tuple(word for word in whole if word not in ",.;:"), key)
        self._prefixes = {phrase[:n] for phrase in self._keys for n in range(1, len(phrase) + 1)}

    def find(self, text: str) -> list[Mention]:
        """Return the mentions from left to right. The longest phrase wins: "no pneumonia" hides "pneumonia"."""
        spelt = [(token, form) for token in WORD.finditer(text) for form in forms(token)]
        tokens, stems = [token for token, _ in spelt], [form for _, form in spelt]
        found: list[Mention] = []
        for first, token in enumerate(tokens):
            start, longest, last = token.start(), None, first
            if (stems[first],) not in self._prefixes:
                continue
            if (found and start < found[-1].end) or text[start - 1 : start].isalnum():
                continue
            while last < len(tokens) and (phrase := tuple(stems[first : last + 1])) in self._prefixes:
                end = tokens[last].end()
                if phrase in self._keys and not text[end : end + 1].isalnum():
                    longest = Mention(self._keys[phrase], start, end)
                last += 1
            if longest:
                found.append(longest)
        return found
