"""Decides whether a reply gives a short answer, and no rival to it.

Only the one statement that answers the question is compared, so a model gains nothing by naming many things.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, lru_cache
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from medtasks.parsing.answer import ANNOUNCEMENT, last_word, plain, sentences
from medtasks.parsing.spelling import WORD, forms, word_lists, words

Terms = tuple[str, ...]

_MOST_TERMS, _MOST_CHARACTERS = 200, 3_000  # of the statement
_MOST_EXTRA_TERMS, _MOST_IN_A_ROW = 8, 4  # that neither frame the answer nor repeat the question
_MOST_STATEMENTS = 4  # that may come before the answer

_JOINTS = frozenset({*",.;!\n", "and"})
_WORDS = {role: frozenset(words(listed)) for role, listed in word_lists("terms")["words"].items()}
FRAMING = _WORDS["places"] | _WORDS["framing"]
_SPARE = FRAMING | _WORDS["filling"]
_PHRASES = {
    name: re.compile(pattern.replace("\n", ""), re.IGNORECASE)
    for name, pattern in word_lists("terms")["phrases"].items()
}
_SIDE = re.compile(r" on the (?:left|right)(?: side|(?=\.))")
_REMARK = re.compile(r" \((?:see|i\.e|e\.g)\b[^()]*+\)")
_BRACKETS = re.compile(r" \((?!or\b|[-+]\))[^()]*+\)")


@dataclass(frozen=True)
class _Wanted:
    """What a reply must say to one question."""

    question: str
    answer: str
    parts: list[Terms]  # each thing that the answer lists, without the words that go without saying
    own: frozenset[str]  # every term of the answer, and the broader ones
    kinds: frozenset[str | None]
    asked: frozenset[str]  # the question's terms that a reply may repeat
    offered: frozenset[str]  # the question's alternatives, if the answer is one

    @property
    def topic(self) -> set[str]:
        """The stems of the words that a restatement of the question would repeat."""
        return set(map(stem, self.asked - _SPARE - {"which"}))

    def is_addressed(self, said: Terms) -> bool:
        """Return whether the terms hold something of the answer's kind, rightly or wrongly."""
        return not self.kinds.isdisjoint(map(kind, implied(said) - self.asked))

    def is_only_restated(self, text: str) -> bool:
        """Return whether a text adds nothing to the question, as a title does."""
        return set(terms(text)) <= (_SPARE | self.asked | {"\n"}) - set(chain(*self.parts))

    def is_akin(self, term: str) -> bool:
        """Return whether a term is one of the answer's, or broader, or narrower."""
        return term in self.own or any(not implied((term,)).isdisjoint(part) for part in self.parts)

    def is_rival(self, term: str) -> bool:
        """Return whether a term is another answer of the same kind, or another that the question offers."""
        if term in self.offered:
            return not any(term in part for part in self.parts)
        return kind(term) in self.kinds and not (term in self.asked or self.is_akin(term))


def gives_answer(reply: str, answer: str, question: str) -> bool:
    """Return whether the reply claims each thing that the answer lists, with no rival, denial or hedge."""
    if reply.casefold() == answer.casefold():
        return True
    wanted, text = _wanted(answer, question), tidy(reply)
    if not wanted.parts:
        return False
    if terms(text[:_MOST_CHARACTERS].rstrip("."), question) == terms(tidy(answer).rstrip("."), question):
        return True
    statement = last_word(text, lambda passage: _statement(passage, wanted), speaks=bool) or ""
    statement = statement[:_MOST_CHARACTERS]
    return any(_matches(terms(reading, question), wanted) for reading in _readings(statement, wanted))


@lru_cache(maxsize=4096)
def _wanted(answer: str, question: str) -> _Wanted:
    said = terms(_REMARK.sub("", tidy(answer)).rstrip("? "), question)
    kinds = frozenset(map(kind, said)) - {None}
    posed = terms(tidy(question))
    asked, offered = frozenset(term for term in posed if term[0].isalpha()) - _WORDS["reversing"], _offered(posed)
    if set(said) - _SPARE <= asked:  # The question holds its own answer, so the rivals that it names are not spare.
        asked = frozenset(term for term in asked if kind(term) not in kinds)
    offered = frozenset() if offered.isdisjoint(said) else offered
    asked -= offered
    parts = []
    for part in _listed(said):
        # The "a" of "hepatitis A" or "A positive" is no article.
        letter = ("a" in part[1:] and _WORDS["places"].isdisjoint(part)) or part[1:] in (("positive",), ("negative",))
        needed = tuple(term for term in part if term not in _WORDS["implied"] or (letter and term == "a")) or part
        parts.append(tuple(term for term in needed if term not in asked) or needed)
    parts.sort(key=len, reverse=True)
    return _Wanted(question, answer, parts, frozenset(implied(said)), kinds, asked, offered)


def _offered(question: Terms) -> frozenset[str]:
    """Return the terms that stand where a question's alternatives do: before "or", and after that or a comma."""
    pairs = list(pairwise(term for term in question if term not in _SPARE))
    first = {one for one, after in pairs if after == "or" and question.count(one) == 1}  # not "left lung or right lung"
    return frozenset(first | {one for before, one in pairs if before in (",", "or")})


def _statement(text: str, wanted: _Wanted) -> str:
    """Return the last announced answer, or else the sentence that answers."""
    if cues := list(ANNOUNCEMENT.finditer(text)) or list(_PHRASES["favourite"].finditer(text)):
        text = text[cues[-1].end() :]
    elif len(wanted.parts) == 1 and _PHRASES["asks_for_signs"].search(wanted.question):
        text = first[1] if (first := _PHRASES["first_listed"].match(text)) else text
    if _PHRASES["second_guess"].search(text):
        return ""
    found: list[str] = []
    for start, end in sentences(text):
        sentence = _PHRASES["preamble"].sub("", text[start:end], count=1)[:_MOST_CHARACTERS]
        if found and (
            _PHRASES["narrowing"].match(f" {sentence}")
            or not (_PHRASES["verb"].search(sentence) or _PHRASES["no_claim"].match(sentence))
        ):
            found[-1] = f"{found[-1].rstrip('. ')}, {sentence}"  # It goes on with a list, or narrows the answer.
        elif not (
            _PHRASES["no_claim"].match(sentence) or (text[end - 1] == "\n" and wanted.is_only_restated(sentence))
        ):
            found.append(sentence)
    if not found or cues or not _PHRASES["verb"].search(found[0]):
        return "".join(found[:1])
    return _answering(found[:_MOST_STATEMENTS], wanted)


def _answering(found: list[str], wanted: _Wanted) -> str:
    """Return the sentence that completes the answer, or restates the question, or else the first of its kind."""
    claims = [terms(_PHRASES["elaboration"].split(sentence, maxsplit=1)[0]) for sentence in found]
    refer_back = [n > 0 and said[:1] in (("this",), ("these",), ("it",)) for n, said in enumerate(claims)]
    for sentence, said, refers_back in zip(found, claims, refer_back, strict=True):
        whole = wanted.kinds <= set(map(kind, implied(said)))
        if whole and refers_back and len(wanted.kinds) > 1:  # "It is an MRI. This one is T2-weighted."
            return sentence
        if whole or any(map(wanted.is_rival, said)):
            break
    speaking: list[str] = []
    restating: list[str] = []
    for sentence, said, refers_back in zip(found, claims, refer_back, strict=True):
        speaks = wanted.is_addressed(said)
        if 2 * len(wanted.topic.intersection(map(stem, said))) > len(wanted.topic) and not (refers_back and speaking):
            if speaks:
                return sentence
            if speaking:
                break
            restating.append(sentence)
        elif speaks and not restating:
            speaking.append(sentence)
    return (speaking or restating or found)[0]


def _readings(statement: str, wanted: _Wanted) -> list[str]:
    """Return the statement without its explanation: whole, and without a bracket or a "specifically…" that narrows."""
    statement = _PHRASES["names_the_scan"].sub("the ", _PHRASES["not_that_but"].sub(" ", statement))
    if _PHRASES["elaboration"].search(wanted.answer):  # The answer is itself "edema due to a stroke".
        return [statement, _PHRASES["elaboration"].split(statement, maxsplit=1)[0]]
    claim, *rest = _PHRASES["elaboration"].split(statement, maxsplit=1)
    if rest and not wanted.is_addressed(terms(claim)):  # "This is a chest film, used to evaluate the lungs."
        aside = statement[len(claim) :]
        on_topic = wanted.kinds and wanted.topic & set(map(stem, terms(aside)))
        if wanted.is_only_restated(claim) or on_topic or _PHRASES["renaming"].search(aside):
            return [claim, _PHRASES["elaboration"].split(rest[0], maxsplit=1)[0]]
    if "number" in wanted.kinds and wanted.is_addressed(terms(count := claim.partition(": ")[0])):
        claim = count if _PHRASES["verb"].search(count) else claim  # "There are two: a cyst and a stone."
    what, joint, where = claim.rpartition(" in the ")
    if wanted.kinds and not wanted.is_addressed(
        terms(what)
    ):  # "A cyst or an abscess in the liver" is sure of the place.
        claim = re.sub(r" or(?= \w)", "", what) + joint + where
    compared = {term for term in terms(claim) if kind(term) == "comparison"}
    if compared - wanted.asked and "comparison" in map(kind, wanted.asked):
        return rest  # "The liver is larger than the spleen" says which is smaller.
    if not _PHRASES["neighbour"].search(f" {wanted.question} {wanted.answer}"):
        claim = _PHRASES["neighbour"].split(claim, maxsplit=1)[0]
    if (side := _SIDE.search("".join(rest))) and "side" in wanted.kinds - set(map(kind, terms(claim))):
        claim += side[0]  # "A pneumothorax, which is air around the lung, on the left side."
    broad, *narrow = _PHRASES["narrowing"].split(claim, maxsplit=1)
    if any(map(wanted.is_rival, terms(" ".join([*narrow, *_BRACKETS.findall(claim)]), wanted.question))):
        return []
    return [_PHRASES["narrowing"].sub(" in", claim), _BRACKETS.sub("", broad)]


def _listed(said: Terms) -> list[Terms]:
    """Return the parts between commas, full stops and "and"."""
    edges = [-1, *(n for n, term in enumerate(said) if term in _JOINTS), len(said)]
    return [said[start + 1 : end] for start, end in pairwise(edges) if start + 1 < end]


def _matches(said: Terms, wanted: _Wanted) -> bool:
    others = set(said) - wanted.own - _JOINTS
    if len(said) > _MOST_TERMS or others & (_WORDS["reversing"] | (_WORDS["weakening"] - wanted.asked)):
        return False
    spare = _SPARE | wanted.asked | wanted.own
    extra = [len(list(run)) for is_spare, run in groupby(said, (spare | _JOINTS).__contains__) if not is_spare]
    if any(map(wanted.is_rival, said)) or sum(extra) > _MOST_EXTRA_TERMS or max(extra, default=0) > _MOST_IN_A_ROW:
        return False
    listed: list[Terms] = []
    for before, part in zip(("", *_listed(said)), _listed(said), strict=False):
        if before and len(wanted.parts) == 1 and part[0] in _WORDS["places"]:  # "A cyst, in the liver" is one thing.
            part = listed.pop() + part
        listed.append(part)
    for needed in wanted.parts:
        match = next((part for part in listed if _says(part, needed, spare, wanted.offered)), None)
        if match is None:
            return False
        listed.remove(match)
    harmless = _SPARE | _WORDS["describing"] | wanted.asked
    return all(term in harmless or wanted.is_akin(term) for part in listed for term in part)


def _says(said: Terms, needed: Terms, spare: frozenset[str], offered: frozenset[str]) -> bool:
    """Return whether one phrase holds all the needed terms, and not as the adjectives of something else."""
    if needed[0][0].isalpha() and "".join(needed) == "".join(term for term in said if term not in _WORDS["implied"]):
        return True  # "mid brain" for "midbrain"
    stems = list(map(stem, said))
    if not set(map(stem, implied(said))).issuperset(map(stem, needed)):
        return False
    places = [stems.index(stem(term)) for term in needed if stem(term) in stems]
    kinds = list(filter(None, map(kind, needed)))
    if len(set(kinds)) < len(kinds) and places != sorted(places):  # "left over right"
        return False
    after = said[max(places, default=len(said)) + 1 :]
    if not after or offered.issuperset(needed) or after[0] in spare:
        return True
    if after[0].endswith(("ed", "ing", "ly")) or after[1:2] in (("the",), ("a",)):  # A verb follows.
        return True
    return kind(said[max(places)]) not in (None, "disease", "substance")  # "left hemithorax", but not "fat necrosis"


# The terms that answers are compared by, in which "hepatic" is "liver" and "20 mm" is "2 cm".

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
    found = named(tuple(filter(None, spelt.split(" "))))
    no_choice = {n for n in range(1, len(found) - 1) if found[n - 1 : n + 1] == (found[n + 1], "or")}  # "air or gas"
    return tuple(term for n, term in enumerate(found) if n not in no_choice)


def kind(term: str) -> str | None:
    """Return what a term shares with its rivals, such as "side" or "number"."""
    if any(map(str.isdigit, term)) and term not in glossary().kinds:
        if term[0].isalpha():
            return re.sub(r"\d+", "0", term)  # L4's rival is L5.
        return "length" if term.endswith("_mm") else "number"  # "One nodule, of 8 mm" gives one count.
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
