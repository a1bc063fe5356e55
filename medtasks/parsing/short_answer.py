"""Decides whether a reply gives a short answer, and no rival to it.

Only what the reply first claims is compared, so a model gains nothing by naming many things.
"""

import re
from decimal import Decimal
from itertools import takewhile

from medtasks.parsing.answer import last_word, plain
from medtasks.parsing.spelling import WORD, forms, words

Words = tuple[str, ...]

_MOST_WORDS = 200
_JOINTS = frozenset({*",.;!\n", "and"})
_OFFERS = frozenset(words(", or versus vs"))
_PLACES = frozenset(words("in on at within of"))
FRAMING = _PLACES | frozenset(
    words(
        "answer final it s this that these they there is are was were be been can has have do does image picture scan "
        "film study view shows shown showing seen visible present presence located appears seems looks to by from "
        "using used taken obtained side sided area region shaped weighted includes contains depicts demonstrates "
        "reveals observed noted identified considered consistent with most likely clearly significantly patient person "
        "human provided given case only primarily features visualizes represented belongs obtain create quadrant organ "
        "found displays"
    )
)
# These change what a reply claims, even where they only repeat the question.
_NEVER_SPARE = frozenset(words("no not non t without absent positive negative or versus vs what which where how why"))
_NOT_IN_PLACES = _NEVER_SPARE | {"is", "are", "situ"}
_IMPLIED = frozenset(words("side sided scan image weighted"))  # An answer means the same without these.
_SIDES = frozenset(words("left right bilateral"))
_MODALITIES = frozenset(words("ct mri xray ultrasound pet"))
_KINDS_OF_SCAN = frozenset(
    (*words("chest head cranial brain neck abdomen abdominal pelvis pelvic spine diffusion contrast"), "t1", "t2")
)

# Other spellings of one thing, which take more than a word to write.
_SAME = {
    r"comput(?:eri[sz])?ed (?:axial )?tomography|cat(?= scan)": "CT",
    r"magnetic resonance(?: imag(?:ing|e))?|mr": "MRI",
    r"x[- ]?rays?|radiograph[sy]?|plain films?|xr": "xray",
    r"(?<!\()cxr": "chest xray",
    r"cxr": "xray",
    r"(?:ultra)?sonogra(?:phy|m)": "ultrasound",
    r"postero-?anterior": "PA",
    r"antero-?posterior": "AP",
    r"transverse(?= plane|\.?$)": "axial",
    r"thorax|thoracic(?= region| area)": "chest",
    r"bigger": "larger",
    r"biggest": "largest",
    r"close-up(?: view)?(?= of)": "image",
    r"(upper|middle|lower) (left|right)": r"\2 \1",
    r"(\w{1,30})s/\1": r"\1",
    r"(?:(?:less|fewer) than|under|below) (?=\.?\d)": "<",
    r"(?:(?:more|greater) than|over|above) (?=\.?\d)": ">",
    r"(?:at most|up to) (?=\.?\d)": "≤",
    r"at least (?=\.?\d)": "≥",
    r"\A(?:true|y)(?=\.?\Z)": "yes",
    r"\A(?:false|n)(?=\.?\Z)": "no",
}
_RESPELLINGS = [
    (re.compile(pattern, re.IGNORECASE), spelling)
    for pattern, spelling in [
        *((rf"\b(?:{pattern})(?:\b|(?=\.))", spelling) for pattern, spelling in _SAME.items()),
        (r"\b([CTLS])(\d\d?)[-/]\1?(\d\d?)\b", r"\1\2 \1\3"),  # L4-5, L4/5 and L4-L5
        (r"(?<=[-+])/", ","),  # ER+/PR-
        (r"(?<!\d)(?<!\d )/|/(?! ?\.?\d)", " or "),
        (r"&", " and "),
        (r"(?<=\d) by (?=\d)", " x "),
        (r"(?<=\d),(?=\d\d?(?!\d))", " comma "),  # It may be a decimal comma, so the order counts.
        (r"(?<!\d)(?<!\d ):|:(?! ?\d)", " "),  # Only a ratio's colon is a word.
    ]
]
_MARKS = re.compile(r"(?P<star>(?<!\*)\bT2\*(?!\*))|(?<=\d)[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]")  # `plain` would drop or flatten these.
_CENTIMETRES = re.compile(r"\A([<>≤≥]?)(\d{1,6}(?:\.\d{1,6})?)cm\Z")
_GLOSS = re.compile(r" \(([A-Za-z]{2,6})\)")

_PREAMBLE = re.compile(
    r"(?:(?:based on|according to|looking at|in|on|from) (?:the|this|these) [^,.\n]{0,40}?"
    r"(?:images?|pictures?|scans?|films?|xray|CT|MRI)(?: provided)?, )?"
    r"(?:I (?:think|believe|would say)(?: that)? )?"
    r"(?:(?:the|this) (?:[\w-]++ ){0,2}(?:xray|CT|MRI)(?: image| scan)? (?=shows|reveals|demonstrates))?",
    re.IGNORECASE,
)
_VERB = r"\b(?:is|are|was|were|has|have|shows?|appears?|contains?|includes?|can|means|suggests?|indicates?)\b"
_ELABORATION = re.compile(
    r",? (?:because|as (?:it|the|there|indicated|evidenced|shown|seen))\b"
    r"|, (?:which|specifically|particularly|where|meaning|also (?:known|called)|as)\b|(?<=er) (?:than|compared)\b"
    rf"|(?:[.!;] |\n| [-—] )(?=[^.\n]{{0,80}}{_VERB}|(?:[\w-]++ ){{6}})",
    re.IGNORECASE,
)
_SECOND_GUESS = re.compile(
    r"\b(?:(?:could|may|might|can) also be|alternatively|(?:it|image|there is|there are) also)\b", re.IGNORECASE
)


def gives_answer(reply: str, answer: str, question: str) -> bool:
    """Whether the reply claims each thing that the answer lists, in words that otherwise only frame it."""
    if reply.casefold() == answer.casefold():
        return True
    wanted = [_without_place(part) for part in _listed(_respelt(answer))]
    if not wanted:
        return False
    asked = _subject(question)
    is_modality = any(_MODALITIES.intersection(part) for part in wanted)
    spare = FRAMING | asked | (_KINDS_OF_SCAN if is_modality else _MODALITIES)
    if not any(_SIDES.intersection(part) for part in wanted):
        spare |= _SIDES  # The left kidney is a kidney.
    spellings = [_spellings(part, asked | _IMPLIED) for part in sorted(wanted, key=len, reverse=True)]
    text = _respelt(reply)
    claim = last_word(text, _claim, speaks=bool) or ""
    readings = dict.fromkeys(reading for said in (text, claim) for reading in _without_gloss(said))
    return any(_matches(_listed(reading), spellings, spare) for reading in readings)


def _respelt(text: str) -> str:
    text = plain(_MARKS.sub(lambda mark: "T2 star" if mark["star"] else f"^{mark[0]}", text))
    for pattern, spelling in _RESPELLINGS:
        text = pattern.sub(spelling, text)
    return text


def _claim(text: str) -> str:
    """Return the first statement, without its preamble or the explanation that follows it."""
    preamble = _PREAMBLE.match(text)
    start = preamble.end() if preamble else 0
    rest = _ELABORATION.search(text, start)
    return text[start : rest.start() if rest and not _SECOND_GUESS.search(text, rest.start()) else None]


def _without_gloss(text: str) -> list[str]:
    """Return the text as it is and, for "pulmonary embolism (PE)", with each of the two names alone."""
    gloss = _GLOSS.search(text)
    if gloss is None:
        return [text]
    before, short, after = text[: gloss.start()], gloss[1], text[gloss.end() :]
    long = re.search(r"\b" + r"\w*+[ -]".join(short) + rf"\w*+$|\b{short}$", before[-120:], re.IGNORECASE)
    return [text, before + after, before.removesuffix(long[0]) + short + after] if long else [text]


def _listed(text: str) -> list[Words]:
    """Return the parts between commas, full stops and "and", without articles."""
    parts: list[list[str]] = [[]]
    for word in _terms(text.rstrip("? ")):
        if word in _JOINTS:
            parts.append([])
        else:
            parts[-1].append(word)
    return [tuple(word for n, word in enumerate(part) if not _is_article(part, n)) for part in parts if part]


def _terms(text: str) -> list[str]:
    """Return the words, with a name such as HER2 or HER-2 as one, so that its digits are not taken for an answer."""
    terms: list[str] = []
    for word in WORD.finditer(text):
        in_name = word[0][0].isdigit() and text[max(0, word.start() - 2) : word.start()].rstrip("-")[-1:].isalpha()
        if in_name and terms:
            terms[-1] += "".join(forms(word))
        else:
            terms += forms(word)
    return terms


def _is_article(part: list[str], n: int) -> bool:
    """The "a" of "hepatitis A", "4a" or "A positive" is not."""
    if part[n] not in ("a", "an", "the") or n == len(part) - 1:
        return False
    return part[n] != "a" or ((n == 0 or part[n - 1] in FRAMING) and part[n + 1] not in ("positive", "negative"))


def _without_place(part: Words) -> Words:
    return part[1:] if len(part) > 1 and part[0] in _PLACES else part


def _subject(question: str) -> frozenset[str]:
    """Return the question's words that a reply may repeat: not its numbers, nor the alternatives that it offers."""
    asked = _terms(_respelt(question))
    before = list(takewhile(lambda word: word not in _OFFERS, asked))
    listed_after_comma = before[:1] in (["which"], ["what"]) and asked[len(before) :][:1] == [","]
    if before != asked and not listed_after_comma:
        # The first alternative precedes the word that reveals it, and is taken to be as long as the last.
        last = [word for word in asked[len(before) + 1 :] if word.isalnum()]
        before = before[: -1 if len(last) == 1 else -2]
    return frozenset(word for word in before if word[0].isalpha()) - _NEVER_SPARE


def _matches(said: list[Words], wanted: list[set[str]], spare: frozenset[str]) -> bool:
    if sum(map(len, said)) > _MOST_WORDS:
        return False
    for spellings in wanted:
        match = next((candidate for candidate in said if _frames(candidate, spellings, spare)), None)
        if match is None:
            return False
        said.remove(match)
    return all(FRAMING.issuperset(part) for part in said)


def _spellings(part: Words, implied: frozenset[str]) -> set[str]:
    """Return the answer whole, and without the words at its ends that the question implies: "coronal (plane)"."""
    lead, tail = _edges(part, implied)
    if lead == len(part):
        return {_spelt(part)}
    return {_spelt(part[start:end]) for start in (0, lead) for end in (len(part) - tail, len(part))}


def _frames(said: Words, spellings: set[str], spare: frozenset[str]) -> bool:
    """Whether `said` is one of the spellings, with only spare words before it, and those or a place after it."""
    lead, _ = _edges(said, spare)
    longest = max(map(len, spellings))
    places = (n for n, word in enumerate(said) if word in _PLACES and _is_place(said[n + 1 :]))
    ends = {end for stop in (len(said), *places) for end in range(stop - _edges(said[:stop], spare)[1], stop + 1)}
    return any(
        _spelt(said[start:end]) in spellings for start in range(lead + 1) for end in ends if 0 < end - start <= longest
    )


def _is_place(rest: Words) -> bool:
    """As "the brain" is in "MRI of the brain"."""
    return 0 < len(rest) <= 4 and all(word.isalpha() and word not in _NOT_IN_PLACES for word in rest)


def _edges(part: Words, spare: frozenset[str]) -> tuple[int, int]:
    """Count the spare words at each end."""
    return len(list(takewhile(spare.__contains__, part))), len(list(takewhile(spare.__contains__, reversed(part))))


def _spelt(part: Words) -> str:
    """Only numbers keep the space between them, so that "gall bladder" is "gallbladder" but "1 2" is not "12"."""
    text = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(part))
    return _CENTIMETRES.sub(lambda length: f"{length[1]}{(Decimal(length[2]) * 10).normalize():f}mm", text)
