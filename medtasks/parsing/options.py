"""Finds where a reply names an option, by its letter or by its text, and lays out the sentences that do."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

from medtasks.parsing.answer import plain, sentences
from medtasks.parsing.spelling import NUMBER_WORDS, Mention, Phrasebook, words
from medtasks.parsing.stance import Stance, stances

_LETTER = re.compile(
    r"(?<![\w.+°\\{^-])(?<!\w')(?<!N/)[A-Za-z]"
    r"(?![\w+]|['-]\w|\.[a-z]\b| ?=|\. (?:coli|difficile|pylori|aureus)| (?:cell|line|wave)s?\b)"
)
_LABEL = re.compile(
    r"\b(?:(?:option|choice|letter|answer|mask|panel|overlay|point|box|image|picture|figure)s?|label+ed(?: as| with)?)"
    r":? [(\[\"']?$",
    re.IGNORECASE,
)
_NAMES_LETTER = re.compile(r"\b(?:option|choice|letter|answer)s?(?: is| are| would be)? $", re.IGNORECASE)
_SMALL_LETTER_LEAD = re.compile(r"(?:\b(?:(?:answer|option|choice) is|or|and|[a-h])|[:,\n]) ?[(\[\"']?$")
_LAST_WORD = re.compile(r"(\w+) $")
_NEXT_WORD = re.compile(r" (\w+)")
# A letter among any other words is part of a term: Kerley B lines, vitamin D, T cells.
_LEADS = re.compile(
    r"is|are|be|s|not|n?or|and|but|n?either|both|choose|select|pick|think|say|with|so|vs|versus|[A-H]|than|of|to|\w+ly|maybe|perhaps"
    r"|therefore|thus|hence|between|out|also|eliminate|exclude|leaves|leaving|matches",
    re.IGNORECASE,
)
_FOLLOWS = re.compile(
    r"is|are|isn|and|n?or|but|because|since|as|which|seems|appears|looks|fits|matches|shows|best|[wc]ould|might|may"
    r"|can|does|given|based|due|not|rather|instead|vs|versus|[A-Zb-h]"
)
_TERM = re.compile(r" [A-Z][- ](?:cell|line|wave)")  # "A T cell"
_CAPTION = re.compile(r"[)\]\"']{0,2}(?:[.:,]| -| —)? ?[(\"']?")
_MARK = re.compile(r"[.):] ?|(?=\()| (?=\()| - ")
_PIECE = re.compile(r"\\[a-z]++|(?P<bare>[^\W_]++)")  # A LaTeX command is no part of the text.
_CAPTION_END = re.compile(r"[?)}]{0,3}+(?![\w+]|[.,]\d)")
_TAKES_NOUN = re.compile(r" (?!is\b|because\b|and\b|or\b)\w")
_COUNTED = re.compile(r"(?:\b(?:image|figure|step|visit) |\d(?:-| to )|\w-)$", re.IGNORECASE)
_ONE_COUNTS = re.compile(r"(?:\A|\b(?:is|only|just) |: )$")  # and is not "the one that"
_RANGE = re.compile(r"(?:-| to )\d")


@dataclass(frozen=True)
class OptionMention(Mention):
    """`key` is the letter, which the question may not offer. "B. Pneumonia" is one mention, lettered and worded."""

    lettered: bool
    worded: bool


def option_mentions(text: str, options: Mapping[str, str]) -> list[OptionMention]:
    """Return every mention, in order. Where a letter is followed by another option's text, the letter wins."""
    phrases = [phrase for phrase in _phrasebook(tuple(options.items())).find(text) if _stands_alone(text, phrase)]
    starts = {phrase.start: phrase for phrase in phrases}
    # A letter just past the last is an option that the model made up. One far past it is part of a term.
    last = chr(ord(max(options, default="A")[:1] or "A") + 1)
    texts = {option.strip("(). ").upper(): key for key, option in reversed(list(options.items()))}
    matches = ((letter.start(), letter[0].upper()) for letter in _LETTER.finditer(text))
    letters = {start: letter for start, letter in matches if letter <= last or letter in texts}
    found: list[OptionMention] = []
    for start in sorted(starts.keys() | letters.keys()):
        if found and start < found[-1].end:
            continue
        key, phrase = letters.get(start, ""), starts.get(start)
        if key in options and (end := _own_caption(text, start + 1, options[key])):
            found.append(OptionMention(key, start, end, lettered=True, worded=True))
        elif phrase:
            found.append(OptionMention(phrase.key, start, phrase.end, lettered=False, worded=True))
        elif key in texts and (mention := _letter_or_text(text, start, texts[key], offered=key in options)):
            found.append(mention)
        elif key and key not in options and found and text[found[-1].end : start] == " (":
            found[-1] = replace(found[-1], end=start + 1)  # The text is offered, and the letter after it is not.
        elif key and (mention := _lettered(text, start, starts)):
            found.append(mention)
    return found


def _own_caption(text: str, start: int, option: str) -> int | None:
    """Return where an option's text ends if it follows its letter's mark, however it is spaced or typeset."""
    if not (mark := _MARK.match(text, start)):
        return None
    said, wanted = "", "".join(_PIECE.findall(plain(option))).casefold()
    for piece in _PIECE.finditer(text, mark.end(), mark.end() + 4 * len(option) + 20):
        said += (piece["bare"] or "").casefold()
        if wanted and said == wanted and (tail := _CAPTION_END.match(text, piece.end())):
            return tail.end()
    return None


def _letter_or_text(text: str, start: int, key: str, *, offered: bool) -> OptionMention | None:
    """Read a capital that is option `key`'s whole text, as in "category C". None leaves it to be read as a letter."""
    before = text[max(0, start - 24) : start]
    is_word = text[start].islower() or (text[start] in "AI" and _NEXT_WORD.match(text, start + 1))
    if is_word or (offered and (_NAMES_LETTER.search(before) or not _LAST_WORD.search(before))):
        return None
    if offered and key != text[start] and _is_letter(text, start, captioned=False):
        key = "?"  # "The density is C" may mean either, so it names no option.
    return OptionMention(key, start, start + 1, lettered=False, worded=True)


def _lettered(text: str, start: int, phrases: Mapping[int, Mention]) -> OptionMention | None:
    """Return the mention that a letter makes, with any option's text that follows it."""
    key, gap = text[start].upper(), _CAPTION.match(text, start + 1)
    caption = phrases.get(gap.end()) if gap else None
    if caption and caption.key != key and ("," in text[start : caption.start] or _NEXT_WORD.match(text, caption.end)):
        caption = None  # Another option, listed next or opening a sentence of its own.
    if not _is_letter(text, start, captioned=caption is not None):
        return None
    return OptionMention(key, start, caption.end if caption else start + 1, lettered=True, worded=caption is not None)


def _is_letter(text: str, at: int, *, captioned: bool) -> bool:
    letter, before = text[at], text[max(0, at - 24) : at]
    following, previous = _NEXT_WORD.match(text, at + 1), _LAST_WORD.search(before)
    labelled = bool(_LABEL.search(before))
    if letter.islower() and before.strip("(\"' ") and not labelled and not _SMALL_LETTER_LEAD.search(before):
        return False
    if letter in "Iia" and following:
        return following[1] in ("and", "or", "is", "b", "c", "d")
    if not (labelled or previous is None or _LEADS.fullmatch(previous[1])):
        return captioned and following is None
    if following is None or _FOLLOWS.fullmatch(following[1]):
        return not _TERM.match(text, at + 1)
    capitalised = following[1][0].isupper()
    if letter == "A":  # The article, unless it is labelled or stands mid-sentence before an option's text.
        return (labelled and ":" not in before[-3:]) or (captioned and capitalised and previous is not None)
    return labelled or captioned or (letter.isupper() and (capitalised or previous is not None))


def _stands_alone(text: str, phrase: Mention) -> bool:
    """Reject the "no" of "no lesion", the "2" of "image 2" or "2-3", and the "mask a" of "mask a lesion"."""
    said = text[phrase.start : phrase.end]
    if said.lower() in ("no", "none", "both", "all", "other") or said.endswith(" a"):
        return not _TAKES_NOUN.match(text, phrase.end)
    if said.lower() == "one":
        return bool(_ONE_COUNTS.search(text, max(0, phrase.start - 8), phrase.start))
    if said[0].isdigit() or said.lower() in NUMBER_WORDS:
        counted = _COUNTED.search(text, max(0, phrase.start - 8), phrase.start)
        return not (counted or _RANGE.match(text, phrase.end))
    return len(said) > 1


@lru_cache(maxsize=16)
def nested_names(names: tuple[str, ...]) -> dict[str, set[str]]:
    """Return the names that hold others, each with those: "memory B cell" holds "B cell"."""
    spelt = {part: f" {' '.join(words(part))} " for name in names for part in (name, *_parts(name))}
    parts = [(spelt[part], name) for name in names for part in _parts(name)]
    held = {name: {other for part, other in parts if other != name and part in spelt[name]} for name in names}
    return {name: others for name, others in held.items() if others}


def without_names(text: str, names: Sequence[str], options: Mapping[str, str]) -> str:
    """Blank out each of these names, unless it is only a part of an option's text."""
    phrases = Phrasebook([*((option, key) for key, option in options.items()), *((name, "") for name in names)])
    for mention in reversed(phrases.find(text)):
        text = text if mention.key else f"{text[: mention.start]}something unlisted{text[mention.end :]}"
    return text


@lru_cache(maxsize=256)
def _phrasebook(options: tuple[tuple[str, str], ...]) -> Phrasebook:
    """List each option's text, and each part of "CT-1 (mild)" or "CT-1: mild" that no other option shares."""
    parts = [(part, key) for key, text in options for part in _parts(text)]
    uses = Counter(words(part) for part, _ in parts)
    return Phrasebook([*((text, key) for key, text in options), *(p for p in parts if uses[words(p[0])] == 1)])


def _parts(text: str) -> list[str]:
    return re.split(r"[()]|: |(?<=^Yes),|(?<=^No),", text)


OPTION = "\ue001"  # Stands for each character of a mention, so that an option's own words are never taken for a cue.
COPULA = (
    r"\b(?:is|are|be|towards?|(?:closest|corresponds|go|matches) (?:to|with)|choose|select|say)(?: \w+ly| therefore)?"
)

_FILLER = r"[\s\"'()\[\]{}.:>•-]"
_NOUN = r"(?:options?|choices?|letters?|masks?|panels?|points?|images?|the|an?|both|either)\b"
_OR = r"(?:or|vs|versus|maybe|possibly|perhaps)\b"
_LEAD_IN = re.compile(rf"(?:{_FILLER}|{_NOUN}){{0,12}}", re.IGNORECASE)
JOINT = re.compile(rf"(?:{_FILLER}|[,;&+]|{_NOUN}|and\b|(?P<either>/|{_OR})){{0,12}}", re.IGNORECASE)
_ASIDE = re.compile(r" \((?!or |[A-Z]\))[^()]*+\)")
_REST_OF_ITEM = re.compile(r"(?::| -| —) [^\n]{0,500}+\n")
_SENTENCE_GOES_ON = re.compile(r"\)? (?!and\b)\w")
_ITEM = re.compile(
    rf"^(?:[-•+] |\d{{1,2}}[.)] )?(?:(?!both|either){_NOUN} |[(\[]){{0,3}}(?={OPTION})", re.IGNORECASE | re.MULTILINE
)
_INTRODUCTION = re.compile(rf"(?:{COPULA}|\bthat):\n\Z")
_LINE_ENDS = re.compile(r"[.)]{0,2}(?:\n|\Z)")


@dataclass(frozen=True)
class Sentence:
    start: int
    end: int
    masked: str
    in_walk: OptionMention | None  # the option that opens its line, where several lines go through the options in turn


class Passage:
    """A stretch of a reply with no self-correction in it."""

    def __init__(self, text: str, options: Mapping[str, str], *, several: bool = False) -> None:
        self.text, self.options, self.several = text, options, several
        self.mentions = option_mentions(text, options)
        self._starts = [mention.start for mention in self.mentions]
        edges = [0, *(edge for mention in self.mentions for edge in (mention.start, mention.end)), len(text)]
        around = text.replace(OPTION, " ")
        self.masked = "".join(OPTION * (b - a) if n % 2 else around[a:b] for n, (a, b) in enumerate(pairwise(edges)))

    @cached_property
    def stance(self) -> dict[OptionMention, Stance]:
        return stances(self.text, self.mentions)

    @cached_property
    def items(self) -> dict[int, OptionMention]:
        """The start of each line that opens with an option, and that option."""
        heads = ((item.start(), self.within(item.end(), item.end() + 1)) for item in _ITEM.finditer(self.masked))
        return {start: head[0] for start, head in heads if head}

    @cached_property
    def sentences(self) -> list[Sentence]:
        walked = self._walked()
        starts = sorted({start for start, _ in sentences(self.masked)} | walked)
        found: list[Sentence] = []
        head = None
        for start, end in pairwise([*starts, len(self.text)]):
            if start == 0 or self.text[start - 1] == "\n":
                head = self.items[start] if start in walked else None
            found.append(Sentence(start, end, self.masked[start:end], head))
        return found

    def _walked(self) -> set[int]:
        """Return the starts of the lines that go through options in turn. To name one again begins another walk."""
        walks: list[dict[str, int]] = [{}]
        for start, head in self.items.items():
            introduced = _INTRODUCTION.search(self.masked, max(0, start - 24), start)
            skips = ord(head.key[0]) > max((ord(key[0]) for key in walks[-1]), default=0) + 1
            if head.key in walks[-1] or introduced or (skips and head.end >= len(self.text) - 2):
                walks.append({})
            walks[-1][head.key] = start
            if introduced and _LINE_ENDS.match(self.masked, head.end):
                walks.append({})
        return {start for walk in walks if len(walk) > 1 for start in walk.values()}

    @property
    def breaks_off(self) -> bool:
        """Whether a long reply stops in the middle of a sentence."""
        return len(self.sentences) > 3 and not self.masked.endswith((*'.!?")', OPTION))

    def sentence_at(self, at: int) -> Sentence:
        return self.sentences[bisect_right(self.sentences, at, key=lambda sentence: sentence.start) - 1]

    def mention_at(self, start: int) -> OptionMention | None:
        """Return the mention that begins at `start`, after any bracket or word such as "option"."""
        n = bisect_left(self._starts, start)
        found = n < len(self._starts) and _LEAD_IN.fullmatch(self.text, start, self._starts[n])
        return self.mentions[n] if found else None

    def within(self, start: int, end: int) -> list[OptionMention]:
        return self.mentions[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def stances_within(self, start: int, part: str) -> dict[OptionMention, Stance]:
        """Return the stance on each mention in a part of `masked`, read alone. Words may be blanked out of it."""
        mentions = [m for m in self.within(start, start + len(part)) if part[m.start - start] == OPTION]
        return dict(zip(mentions, stances(part, [m.moved(-start) for m in mentions]).values(), strict=True))

    def listed_at(self, start: int) -> list[OptionMention]:
        """Return the mentions that are listed together from `start`. A new sentence about an option ends the list."""
        if not (first := self.mention_at(start)):
            return []
        listed = [first]
        while len(listed) <= 2 * len(self.options):  # A longer list repeats itself.
            end = listed[-1].end
            aside = _ASIDE.match(self.text, end) or (self.several and _REST_OF_ITEM.match(self.text, end))
            end = aside.end() if aside else end
            n = bisect_left(self._starts, end)
            joint = JOINT.fullmatch(self.text, end, self._starts[n]) if n < len(self._starts) else None
            if joint is None:
                return listed
            mention = self.mentions[n]
            unlike = (mention.lettered, mention.worded) != (listed[0].lettered, listed[0].worded)
            is_remark = unlike or _SENTENCE_GOES_ON.match(self.text, mention.end)
            if is_remark and not joint["either"] and not set(joint[0]).isdisjoint(".;\n"):
                return listed
            listed.append(mention)
        return listed

    def keys(self, mentions: Sequence[OptionMention]) -> set[str]:
        """Return the letters of these mentions; none if they are offered as alternatives."""
        joints = (JOINT.fullmatch(self.text, a.end, b.start) for a, b in pairwise(mentions) if a.key != b.key)
        return set() if any(joint and joint["either"] for joint in joints) else {mention.key for mention in mentions}
