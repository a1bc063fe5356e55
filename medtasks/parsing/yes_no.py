"""Reads yes or no, said outright or by restating the question."""

import re
from functools import partial

from medtasks.parsing.answer import ANNOUNCEMENT, answer_field, last_word, plain
from medtasks.parsing.short_answer import FRAMING, named
from medtasks.parsing.spelling import WORD, Mention, forms, words
from medtasks.parsing.stance import Stance, stances

# "No" before a noun is a determiner: "No lesion is seen" answers "Is it normal?" and "Is there a lesion?" oppositely.
_WORD = (
    r"(?:(?P<yes>yes\b(?!-\w)|(?:true|yeah|yep)(?=[.,!]|$))|(?:no|nope|false)"
    r"(?=[.,;:!)\]\"'—]|$| [-(—]| (?:it|there|the|this|they|i|because|as|since|based|not)\b))(?![\"')]?\?)"
)
_FLAGS = re.IGNORECASE | re.MULTILINE
_AT_START = re.compile(rf"[ \"'(\[>-]{{0,4}}(?:[AB][.:)] )?{_WORD}", _FLAGS)
_ANYWHERE = re.compile(rf"(?:^|[.,:;?!] |\b(?:would say|I'd say|so|probably|likely|definitely) )[\"']?{_WORD}", _FLAGS)
_BOTH = re.compile(
    r"""\b(?:yes["']?(?:,? (?:or|and) | ?/ ?|[,.]?[ \n])(?:with )?["']?no(?! (?!answer|only|question)\w)"""
    r"""|yes["']? (?:or|and) ["']?no|no["']?(?: (?:or|and) | ?/ ?)["']?yes|true(?: or |/)false)\b""",
    re.IGNORECASE,
)
DIGITS = {"1": True, "0": False}  # as a classifier answers
_SPELLINGS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
# Chinese answers with the question's verb, and denies it with the word before it.
_CHINESE = re.compile(
    r"(?:(?<![^,.:;!\s])|答案[是为])(?:(?P<yes>[是有对對能会]|包含|存在|可以)|[不没沒](?:[是有对對能会]|包含|存在|可以)?|[否无無])"
    r"的?(?![^,.;!\s。])"
)
_CHINESE_QUESTION = re.compile(r"((?<![不没])(?:有(?!没)|包含|存在)[^吗?？]{1,20}+)")


def parse_yes_no(reply: str, question: str = "") -> bool | None:
    """Return True for yes, False for no, and None if the reply says neither or both.

    Given the `question`, a reply that only restates it is read too: "The liver looks normal."
    """
    text = _in_english(plain(answer_field(reply)))
    if asked := _CHINESE_QUESTION.search(question):  # 图中没有骨折 restates 有骨折吗.
        restating = rf"(?:\A|图[中片像]中?)([不没]?){re.escape(asked[1])}(?=\.?\Z)"
        text = re.sub(restating, lambda said: " no" if said[1] else " yes", text).strip()
    said = DIGITS.get(text.strip(), read_yes_no(text))
    if said is not None or _BOTH.search(text):
        return said
    restated = partial(_restated_answer, question=question)
    return last_word(text, restated, speaks=lambda passage: restated(passage) is not None)


def as_yes_no(answer: str) -> bool | None:
    """Return what a whole answer such as "Yes.", "N" or "TRUE" means, or None for any other text."""
    return _SPELLINGS.get(_in_english(answer).strip().rstrip(".。").casefold())


def _in_english(text: str) -> str:
    """Return the text with each Chinese yes or no that stands by itself translated."""
    return _CHINESE.sub(lambda word: " yes" if word["yes"] else " no", text).lstrip()


def read_yes_no(text: str) -> bool | None:
    """Return the yes or no that a text says outright. The text is already unwrapped and plain."""
    return last_word(_BOTH.sub("either", text), _read, speaks=lambda passage: _read(passage) is not None)


def _read(text: str) -> bool | None:
    if (whole := as_yes_no(text)) is not None:
        return whole
    for start in reversed([0, *(cue.end() for cue in ANNOUNCEMENT.finditer(text))]):
        if word := _AT_START.match(text, start):
            return bool(word["yes"])
    said = {bool(word["yes"]) for word in _ANYWHERE.finditer(text)}
    return said.pop() if len(said) == 1 else None


_MOST_WORDS = 30
_SPARE = FRAMING | frozenset(
    words("a an the any some you see evidence sign indication evident detected found described as did x ray ct mri")
)
_NEGATIONS = frozenset(words("no not isn aren doesn t never without absent absence free negative"))
# Any other word narrows a denial: "no large pneumothorax" leaves room for a small one.
_BEFORE_DENIED = _SPARE | _NEGATIONS | frozenset(words("or nor and , significant obvious definite apparent clear for"))
_AFTER = _SPARE | frozenset(words("or nor and , . ; : ! cannot isn aren")) | {"\n"}
_OF_NORMAL_SIZE = re.compile(r"\b(?:size (?:is|appears) normal|(?:is|appears) (?:normal in|of normal) size)\b")
_SENTENCE = re.compile(r"(?:[^.?!\n]|\.\d)++[.?!]?")
_NO_CLAIM = re.compile(
    r"\A\s*+(?:is|are|was|were|do|does|has|have|can)\b|\A.*\b(?:would|typically|usually)\b"
    r"|,? (?:which|such as|because|(?:is|are) used)\b",
    re.IGNORECASE,
)
# The sentence goes on to define the thing, or to deny something else of it.
_SAYS_OTHERWISE = re.compile(
    r" (?:(?:is|are) (?:an?|the|when|\w+ly)|can(?! be seen)|appears as|looks like|(?:of|in) [^,;]{0,60} not"
    r"|(?:is|are|does|do) not (?!(?:\w+ly )?(?:seen|visible|present|identified|evident|shown))\w+)\b",
    re.IGNORECASE,
)


def _restated_answer(text: str, question: str) -> bool | None:
    """Return what the sentences that repeat all of the question's own words say, if they agree."""
    asked = [term for word in words(question) for term in named((word,)) if term not in _SPARE]
    text = _OF_NORMAL_SIZE.sub("is not enlarged", text) if "enlarged" in asked else text
    if not 0 < len(asked) <= _MOST_WORDS or _NEGATIONS.intersection(asked):
        return None
    claims = (_NO_CLAIM.split(sentence, maxsplit=1)[0] for sentence in _SENTENCE.findall(text))
    said = {answer for claim in claims for answer in _answers(claim, asked)}
    return said.pop() if len(said) == 1 else None


def _answers(claim: str, asked: list[str]) -> list[bool | None]:
    """Return the answer of each restatement in a sentence; None for one that hedges."""
    spelt = [(word, term) for word in WORD.finditer(claim) for term in named(forms(word)[:1])]
    kept = [n for n, (_, form) in enumerate(spelt) if form not in _SPARE and form not in _NEGATIONS]
    wanted, mentions, readings = _meanings(asked), list[Mention](), []
    for at in range(len(kept) - len(asked) + 1):
        first, last = kept[at], kept[at + len(asked) - 1]
        said = [spelt[n][1] for n in kept[at : at + len(asked)]]
        word = spelt[last][0]
        ends = last + 1 == len(spelt) or spelt[last + 1][1] in _AFTER
        if _meanings(said) == wanted and ends and not _SAYS_OTHERWISE.match(claim, word.end()):
            mentions.append(Mention("", *word.span()))
            opposite = [*said, *asked].count("abnormal") % 2 == 1
            readings.append((opposite, first == 0 or spelt[first - 1][1] in _BEFORE_DENIED))
    answers: list[bool | None] = []
    for stance, (opposite, unqualified) in zip(stances(claim, mentions).values(), readings, strict=True):
        if stance is Stance.POSSIBLE:
            answers.append(None)
        elif stance is not Stance.RAISED and (unqualified or (stance is Stance.AFFIRMED and not opposite)):
            answers.append((stance is Stance.AFFIRMED) != opposite)
    return answers


def _meanings(said: list[str]) -> list[str]:
    """Two words mean the same in either order ("enlarged heart"); more may not ("liver larger than spleen")."""
    meanings = ["normal" if term == "abnormal" else term for term in said]
    return sorted(meanings) if len(meanings) == 2 else meanings
