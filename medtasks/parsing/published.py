"""How MedEvalKit (commit 9b12e3b) reads a reply, quirks included. Only the tasks that follow it use these rules."""

import re
from collections.abc import Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from string import ascii_lowercase, ascii_uppercase

_CUES = (
    *("**answer**:", "**answer**", "*answer*:", "**answer:**"),
    *("answer is", "answer:", "答案:", "final answer", "final answer is"),
)
_MMMU_CUES = ("could be ", "so ", "is ", "thus ", "therefore ", "final ", "answer ", "result ")
_MMMU_MARKS = ",.!?;:'"
_MMMU_NUMBERS = (
    re.compile(r"-?\b\d{1,3}(?:,\d{3})+\b"),
    re.compile(r"-?\d+(?:\.\d+)?[eE][+-]?\d+"),
    re.compile(r"-?(?:\d+\.\d+|\.\d+|\d+\b)(?![eE][+-]?\d+)(?![,\d])"),
)


def tagged(text: str, tag: str = "answer") -> str:
    """Return all that stands in such tags, or else the whole text."""
    closed = "".join(text.rpartition(f"</{tag}>")[:2])
    return " ".join(re.findall(f"<{tag}>(.*?)</{tag}>", closed, re.DOTALL)).strip() or text


def _boxed(text: str) -> str:
    r"""Return what the last \boxed{} holds, or else "None"."""
    _, opened, rest = text.rpartition("\\boxed{")
    depth = 0
    for brace in re.finditer("[{}]", rest if opened else ""):
        if (depth := depth + (1 if brace[0] == "{" else -1)) < 0:
            return rest[: brace.start()].strip()
    return "None"


def unwrapped(reply: str) -> str:
    """Return a reply's boxed part, or else its tagged part."""
    return tagged(reply) if (inside := _boxed(reply)) == "None" else inside


def after_cues(reply: str) -> str:
    """Return the lower-cased text that follows a cue such as "answer is", with its spaces."""
    text = reply.lower()
    text = _boxed(text) if "boxed" in text else tagged(text)
    for cue in _CUES:
        text = text.rpartition(cue)[2]
    return text


def phrase(reply: str) -> str:
    return after_cues(reply).replace("\n", "").replace(".", "")


def yes_or_no(reply: str) -> str | None:
    """Return the one of the two that occurs as a substring, so that "normal" says no."""
    found = [word for word in ("yes", "no") if word in phrase(reply)]
    return found[0] if len(found) == 1 else None


def chosen(reply: str, listed: Sequence[str], answer: str) -> tuple[bool, bool]:
    """Return whether a reply is right, and whether it named no option, so that the likest one was taken."""
    letters, options = list(ascii_lowercase[: len(listed)]), [option.lower() for option in listed]
    paragraphs = reply.lower().split("\n\n")
    lone = [part for part in (paragraphs[0], paragraphs[-1].partition(".")[0]) if part in letters]
    text = after_cues(lone[0] if lone else reply).strip().lower().replace("\n", "")
    head = text.partition(".")[0].rpartition(":")[2]
    answer = answer.strip().lower()
    if head in (*letters, answer):
        return head == answer, False
    if head in options:
        return letters[options.index(head)] == answer, False
    likeness = [SequenceMatcher(None, option, text).ratio() for option in options]
    return letters[likeness.index(max(likeness))] == answer, True


def mmmu_chosen(reply: str, options: Sequence[str]) -> int | None:
    """Return the position of the option that MMMU's rules find last in a reply."""
    text = (tagged(reply) if "<answer>" in reply else _boxed(reply) if "\\boxed" in reply else reply).strip()
    for mark in _MMMU_MARKS:
        text = text.strip(mark)
    text, letters = f" {text} ", ascii_uppercase[: len(options)]
    searches = [[text.rfind(form.format(letter)) for letter in letters] for form in ("({})", " {} ")]
    if len(text.split()) > 5:
        searches.append([text.lower().rfind(option.lower()) for option in options])
    return next((places.index(max(places)) for places in searches if max(places) >= 0), None)


def mmmu_accepts(reply: str, answer: str) -> bool:
    """Return whether the end of one of a reply's lines holds an open answer, or its number to two decimals."""
    text = reply.strip().strip(".").lower()
    lines, ends = text.split("\n"), []
    for number, line in enumerate(lines, start=1):
        end = ""
        for cue in (*_MMMU_CUES, *["="] * (number == len(lines))):
            if cue in line:
                tail = line.rpartition(cue)[2].strip()
                end = tail if not end or len(tail) < len(end) else end
        if end and end not in tuple(_MMMU_MARKS):
            ends.append(end)
    ends = ends or [text]
    ends += [number for end in ends for pattern in _MMMU_NUMBERS for number in pattern.findall(end)]
    return any(
        wanted in said if isinstance(wanted, str) and isinstance(said, str) else wanted == said
        for end in ends
        for said in _mmmu_forms(end)
        for wanted in _mmmu_forms(answer)
    )


def _mmmu_forms(text: str) -> Sequence[str | float]:
    with suppress(ValueError):
        return [round(float(text.replace(",", "")), 2)]
    text = text.strip().lower()
    return [f" {text}", f"{text} "] if len(text) == 1 else [text]
