"""Turns text into the terms that answers are compared by, so that "hepatic" is "liver" and "20 mm" is "2 cm"."""

import re
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

from medtasks.parsing.answer import plain
from medtasks.parsing.spelling import WORD, forms, word_lists

Terms = tuple[str, ...]

_RESPELLINGS = [
    (re.compile(pattern, re.IGNORECASE), spelling) for pattern, spelling in word_lists("terms")["respellings"].items()
]
_MARKS = re.compile(r"(?P<star>(?<!\*)\bT2\*(?!\*))|(?<=\d)[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]")  # `plain` would drop or flatten these.
_SUFFIX = re.compile(r"(?<=[a-z]{4})(?:ation|ment|ed|ing|al|ic|ous|um|[aeiy])$")  # sulcal, sulci
_NUMBER = r"-?\d[\d.]*+"
_UNIT = r"(?:[cm]m|m?l|[mkμ]?g|%|°|hu|bpm|year|month|week|day)(?: per \w++)?"
_QUANTITY = re.compile(
    rf"(?<![^ ])(?:[<>≤≥±] )?{_NUMBER}(?: (?:(?:{_UNIT} )?(?:to|x|positive|comma|[:/^]) )?{_NUMBER})*"
    rf"(?: (?:{_UNIT}|positive|[abc](?![^ ]| [a-z])))?(?![^ ])"
)
_CENTIMETRES = re.compile(r"\A([<>≤≥]_|)(\d{1,6}(?:\.\d{1,6})?)_cm\Z")
_UNIT_ASKED = re.compile(rf"(?<!\d )(?<![^ ])(?:{_UNIT}|(?P<percent>percentage))(?![^ ])")
_LONGEST_NAME = 4


class Glossary(NamedTuple):
    """The content of terms.yaml."""

    names: dict[Terms, Terms]  # the terms that each name stands for
    kinds: dict[str, str]  # the kind of each term that has rivals
    broader: dict[Terms, Terms]


def tidy(text: str) -> str:
    """Return a text without markup, keeping the marks that are part of a term, as in T2* and 10²."""
    return plain(_MARKS.sub(lambda mark: "T2 star" if mark["star"] else f"^{mark[0]}", text))


@lru_cache(maxsize=16_384)
def terms(text: str, question: str = "") -> Terms:
    """Return a text's terms in order. A quantity is one term, and a bare number takes the unit that is asked for."""
    asked = _UNIT_ASKED.search(" ".join(_words(question))) if question else None
    unit = "" if asked is None else " %" if asked["percent"] else f" {asked[0]}"

    def quantity(found: re.Match[str]) -> str:
        term = (found[0] + unit * found[0][-1].isdigit()).replace(" ", "_")
        return _CENTIMETRES.sub(lambda length: f"{length[1]}{(Decimal(length[2]) * 10).normalize():f}_mm", term)

    spelt = _QUANTITY.sub(quantity, " ".join(_words(text)))
    return named(tuple(filter(None, spelt.split(" "))))


def kind(term: str) -> str | None:
    """Return what a term shares with its rivals, such as "side" or "number"."""
    if any(map(str.isdigit, term)) and term not in glossary().kinds:
        return re.sub(r"\d+", "0", term) if term[0].isalpha() else "number"  # L4's rival is L5.
    return glossary().kinds.get(term) or ("disease" if term.endswith(("itis", "ose", "oma")) else None)


def implied(said: Terms) -> set[str]:
    """Return the terms, and the broader ones that they imply."""
    found = set(said)
    return found.union(*(broader for narrow, broader in glossary().broader.items() if found.issuperset(narrow)))


def stem(term: str) -> str:
    """Return what a term shares with its adjective or verb."""
    return term if kind(term) else _SUFFIX.sub("", term)


@cache
def glossary() -> Glossary:
    """Read terms.yaml."""
    listed = word_lists("terms")
    names, kinds = dict[Terms, Terms](), {}
    for its_kind, members in listed["kinds"].items():
        for name, others in members.items():
            term = "_".join(_words(name))
            kinds[term] = its_kind
            names |= {_words(other): (term,) for other in (name, *others)}
    for name, others in listed["same"].items():
        names |= dict.fromkeys(map(_words, others), named(_words(name), names))
    broader = {
        named(_words(narrow), names): named(_words(" , ".join(wide)), names)[::2]
        for narrow, wide in listed["narrower"].items()
    }
    return Glossary(names, kinds, broader)


def named(said: Terms, names: dict[Terms, Terms] | None = None) -> Terms:
    """Replace each known name by its terms, the longest name first."""
    names = names or glossary().names
    found: list[str] = []
    at = 0
    while at < len(said):
        name = next((said[at : at + n] for n in range(_LONGEST_NAME, 1, -1) if said[at : at + n] in names), None)
        name = name or said[at : at + 1]
        found += names.get(name, name)
        at += len(name)
    return tuple(found)


def _words(text: str) -> Terms:
    """Return the words, with a name such as HER2 or HER-2 as one, so that its digits are not taken for an answer."""
    for pattern, spelling in _RESPELLINGS:
        text = pattern.sub(spelling, text)
    found: list[str] = []
    for word in WORD.finditer(text):
        in_name = word[0][0].isdigit() and text[max(0, word.start() - 2) : word.start()].rstrip("-")[-1:].isalpha()
        if found and found[-1] != "x" and (in_name or (found[-1][-1].isdigit() and word[0].lower() in ("w", "wi"))):
            found[-1] += "".join(forms(word))
        else:
            found += (word_lists("terms")["ordinals"].get(form, form) for form in forms(word))
    return tuple(found)
