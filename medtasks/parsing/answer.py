"""Finds the answer in a reply: inside its tags, JSON or markdown, and after any announcement or self-correction.

A radiology report's wording is left alone, since the cleaning is part of the metric.
"""

import json
import re
import unicodedata
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

from medtasks.parsing.reasoning import final_answer

_OTHER_FIELD = r"(?:reason(?:ing|s)?|explanation|rationale|justification|locations?)"
_ANSWER_TAG = re.compile(r"<(?:final_)?answer>(?!\s*+</):?", re.IGNORECASE)
_CLOSED_FIELD = re.compile(rf"<({_OTHER_FIELD})>[^<]*+</\1>", re.IGNORECASE)
_FIELD_END = re.compile(rf"</(?:final_)?answer>|<{_OTHER_FIELD}>", re.IGNORECASE)
# A model that fails to stop makes up the next question, and answers that too.
_NEXT_QUESTION = re.compile(r"\A(\s*+(?:Answer:[^\n]*+|[^\n]{1,40}+))\n\s*+(?:Question|User):.*", re.DOTALL)
_GROUNDING = re.compile(r"(?:</?obj> ?|<box>(?:<[xy][0-9]++>){4}</box> ?)++")  # MAIRA-2's marks around a finding
_JSON_FIELD = re.compile(
    r"""["'](?:(?:final|correct)[_ ]?)?answers?["']\s*+:\s*+"""
    r"""(?:"(?P<string>(?:[^"\\]|\\.)*+)"?|'(?P<quoted>[^']*+)'|(?P<other>\[[^\[\]]*+\]|[\w.+-]++))""",
    re.IGNORECASE,
)
_ANSWER_HEADING = re.compile(
    r"\banswer(?: is)?\*{0,2} ?:(?:\*\*(?=\s))?|^#{1,6} (?:final )?answer$|\Aassistant:|答案(?:[是为][:：]?|[:：])",
    re.IGNORECASE | re.MULTILINE,
)
_OTHER_HEADING = re.compile(rf"(?:^|(?<=[.;,] ))[-#* ]{{0,8}}{_OTHER_FIELD}\*{{0,2}}:", re.IGNORECASE | re.MULTILINE)
_STRING = r"""(?:"[^"]*+"|'[^']*+')"""
_STRING_LIST = re.compile(rf"\[(?:\s*+{_STRING},?)++\s*+\]")
_LATEX_STYLE = re.compile(r"\\(?:text|math)[a-z]{0,4}\{([^{}]*+)\}")
_BOXED = re.compile(r"\\boxed\{([^{}]*+)\}")
_GLM_BOX = re.compile(r"<\|begin_of_box\|>((?:[^<\[]|<(?!\|))++)<\|end_of_box\|>")  # unless it holds coordinates
_MARKUP = re.compile(r"```[a-z]*+|[*`$#]|\\[()\[\]]|\\(?=[%$])|\\[,!]|</?(?:b|i|p|em|strong)>|[\u200b\ufeff]")
_NOT_ASCII = re.compile(r".?[^\x00-\x7f]{1,64}")  # In short runs, as normalising a pile of accents is quadratic.
_OPENING, _ENDING = 6_000, 10_000  # characters
_PART_SENTENCE = re.compile(r"\A.{0,1000}?(?:\n|\. | \.)")
_TYPOGRAPHY = str.maketrans("‘’“”−–‐‑。_\r", "''\"\"----. \n")

_WORD = re.compile(r"[^\W_]")
_OTHER_SPACE = re.compile(r"[^\S ]")


def answer_text(reply: str) -> str | None:
    """Return the free-text answer alone, without reasoning, justification or location; or None."""
    text = answer_field(reply)
    marked = _GLM_BOX.findall(reply.rpartition("</think>")[2]) if text else []
    if boxed := marked or _BOXED.findall(_LATEX_STYLE.sub(r"\1", text)):
        text = boxed[-1]
    *headed, text = _ANSWER_HEADING.split(text)
    justification = _OTHER_HEADING.search(text, 0 if headed else 1)
    text = text[: justification.start() if justification else None].replace("**", "").strip()
    if _STRING_LIST.fullmatch(text):
        text = ", ".join(item[1:-1] for item in re.findall(_STRING, text))
    return text or None


def answer_field(reply: str) -> str:
    """Return what the reply's answer tag or JSON field holds, or else all that follows its reasoning."""
    text = _GROUNDING.sub(" ", final_answer(reply) or "")
    text = _CLOSED_FIELD.sub("\n", _NEXT_QUESTION.sub(r"\1", text))
    text = _FIELD_END.split(_ANSWER_TAG.split(text)[-1], maxsplit=1)[0]
    fields = list(_JSON_FIELD.finditer(text))
    if not fields:
        return text
    field = fields[-1]
    if field["string"] is None:
        return "" if field["other"] == "null" else field["quoted"] or field["other"] or ""
    try:
        return str(json.loads(f'"{field["string"]}"', strict=False))
    except ValueError:
        return field["string"]


def plain(text: str) -> str:
    """Return text without markdown, LaTeX or typographic variants, with single spaces and line breaks.

    Of a text far longer than any real reply, only the opening and the end are kept, which bounds every parser's time.
    """
    if len(text) > _OPENING + _ENDING:
        text = f"{_PART_SENTENCE.sub('', text[:_OPENING][::-1])[::-1]}\n{_PART_SENTENCE.sub('', text[-_ENDING:])}"
    text = _NOT_ASCII.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text).translate(_TYPOGRAPHY)
    text = _BOXED.sub(r"\nAnswer: \1\n", _LATEX_STYLE.sub(r"\1", _LATEX_STYLE.sub(r"\1", text)))  # Styles may nest.
    lines = (" ".join(line.split()) for line in _MARKUP.sub("", text.replace("\\(", " ")).split("\n"))
    return "\n".join(line for line in lines if line)


T = TypeVar("T")

_ADVERBS = r"(?: (?:most|very|[a-z]{3,12}ly|therefore|thus|then|still|indeed|here)\b,?){0,3}"
ANNOUNCEMENT = re.compile(
    r"(?<!incorrect )(?<!wrong )(?<!other )(?<!possible )(?<!alternative )"
    r"\b(?:(?:answers?|(?:correct|best|right|final|appropriate|accurate|my) (?:options?|choices?|letters?|mask|panel)"
    r"|(?:most likely|final|correct) (?:diagnosis|finding|option|choice))"
    r"(?: (?:to|for) (?:the|this|your) questions?)?"
    rf"{_ADVERBS}(?: ?[:=]| -| (?:is|are|(?:would|should|must|will) be|(?:seems|appears) to be)\b|(?=\n))"
    r"|I(?:'d|'ll| would| will)? (?:choose|select|pick|go with)\b)"
    rf"{_ADVERBS}[\s:]{{0,3}}",
    re.IGNORECASE,
)
CONCLUSION = re.compile(
    r"(?:(?:however|but|so),? )?"
    r"(?:therefore|thus|hence|so|consequently|overall|in (?:conclusion|summary|short)|to (?:conclude|sum\w*)"
    r"|conclusion|final\w*|based on|given|considering|of these|among|after (?:compar|consider|analy|examin)\w+)\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!^\d)[.!?][\"')]{0,2}[ \n]|(?<!:)\n", re.MULTILINE)
_CORRECTION = re.compile(
    r"(?:(?<=[.!?,;:—-] )|(?<=[\n—.]))(?:but |oh,? |no,? |hmm,? )?"
    r"(?:wait(?=[,.!:—]| no| -)|actually|sorry|correction(?=[:,])|I mean[t]?|(?=scratch that)"
    r"|on (?:second thoughts?|reflection|closer (?:look|inspection))|let me (?:reconsider|correct (?:that|myself)))\b"
    r"(?![^.\n]{0,40}\balso\b)[,.!: ]{0,3}"
    r"|(?:\.\.\.|—) ?(?=no,)",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"no[.,!]|no$|scratch that|(?:that|this|I)(?:'s|'m| is| was| am)? (?:wrong|incorrect|not|unsure|cannot|\w+n't)\b",
    re.IGNORECASE,
)


def sentences(text: str) -> list[tuple[int, int]]:
    """Return where each sentence of a plain text starts and ends. A line that ends in a colon runs on into the next."""
    edges = [0, *(end.end() for end in _SENTENCE_END.finditer(text)), len(text)]
    return [(start, end) for start, end in pairwise(edges) if start < end]


def last_word(text: str, read: Callable[[str], T | None], speaks: Callable[[str], bool]) -> T | None:
    """Read the last self-correction that `speaks` of an answer or takes one back, or else the opening."""
    end = len(text)
    for correction in reversed(list(_CORRECTION.finditer(text))):
        passage = text[correction.end() : end]
        if speaks(passage) or _RETRACTION.match(passage):
            return read(passage)
        end = correction.start()
    return read(text[:end])


class OneLine(str):
    """A report on one line. It keeps the text as written, in which a line's end may be all that ends a denial."""

    as_written: str


def parse_report(reply: str) -> str | None:
    """Return the reply without its reasoning, on one line; None if it has no word."""
    text = answer_field(reply)
    report = OneLine(unwrapped(text))
    report.as_written = text
    return report or None


def as_written(report: str | None) -> str:
    """Return a report from `parse_report` with its line ends."""
    return report.as_written if isinstance(report, OneLine) else report or ""


def unwrapped(text: str) -> str:
    """Return a text on one line, or nothing if it has no word. Spaces within a line stay, since ROUGE-L counts them."""
    lines = filter(None, map(str.strip, text.splitlines()))
    return _OTHER_SPACE.sub(" ", " ".join(lines)) if _WORD.search(text) else ""
