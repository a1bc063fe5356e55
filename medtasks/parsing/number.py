"""Reads the one number that a reply gives as its answer, or a chain of 3-D points."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from itertools import dropwhile

import numpy as np
from numpy.typing import NDArray

from medtasks.parsing.answer import ANNOUNCEMENT, CONCLUSION, answer_field, last_word, plain, sentences
from medtasks.parsing.spelling import NUMBER_WORDS, Mention, words
from medtasks.parsing.stance import HELD, stances

NUMBER = r"[-+]?(?:[0-9]++(?:\.[0-9]++)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"

# What each unit measures, and its size.
_UNITS = {
    **{"mm": ("length", 1), "cm": ("length", 10), "ml": ("volume", 1), "l": ("volume", 1000)},
    **{"month": ("age", 1), "year": ("age", 12), "day": ("time", 1), "week": ("time", 7)},
    **{"g": ("mass", 1), "kg": ("mass", 1000), "%": ("share", 1), "fraction": ("share", 100)},
}
_UNIT = r"[cm]m|m?l|cc|[mk]?g|hu|bpm|ms|(?:milli|centi)?(?:met|lit)(?:er|re)s?|(?:year|yr|month|week|day)s?|percent"
# Other digits that touch a word are part of a name: CD8A, IL-32, log1p, 10x.
_VALUE = re.compile(
    rf"(?<![\w.])(?<!\w-)(?P<number>(?>{NUMBER}))(?:[ -]?(?P<unit>%|(?:{_UNIT})\b)|(?!\w|-[^\W\d]|\.\d))", re.IGNORECASE
)
_SMALLER_UNIT = re.compile(r"(?:,? (?:and )?)(\d{1,2}) (months?|days?)\b")  # "10 years and 6 months"
_UNIT_ASKED = re.compile(rf"(?:\b(?:in|as an?|how many) |[(\[])(%|(?:{_UNIT}|fraction)\b|percent(?=age))", re.I)
_SPELT_OUT = re.compile(
    rf"(?:\A|(?<=\bis )|(?<=\bare )|(?<=: )|(?<=\bshows ))({'|'.join(NUMBER_WORDS)})\b(?! of|-)", re.I
)
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:(?:,|\{,\})\d{3}){1,5}(?!,?\d)")
_NOT_VALUES = re.compile(
    rf"\b(?:scale (?:of|from)|on an?) {NUMBER}(?: to | ?- ?){NUMBER}|\({NUMBER}(?: to |-){NUMBER} scale\)"
    r"|\b(?:out of|top|per|step|image|figure|slice) \d++(?!\.\d)|\blog\d{0,2} ?\([^()]{0,20}\)"
    r"|(?:\A1|(?<=\n)\d{1,2})[.)] (?=[^\W\d])"
    r"|(?<![\w.])\d[\d.() cm]{0,20}[-+/×x÷][-+/×x÷\d.() cm]{1,40}(?=[=≈])"  # the working before a result
    # What is normal, or only an example, is not said of this patient.
    r"|(?:^|(?<=[.;,] )|(?<=\())(?:(?:an? |the )?(?:normal|reference)|for (?:example|instance))\b"
    r"(?:[^.;)\n]|\.\d){0,200}",
    re.IGNORECASE | re.MULTILINE,
)
_STATED = re.compile(
    r"(?:\A|\b(?:is|are|was|be|about|around|approximately|roughly|at|measures?|measuring)|[:=≈~]|\\approx) ?$", re.I
)
_BOUND = re.compile(
    r"(?:[<>≤≥]=?|\b(?:above|below|over|under|between|least|most|up to|than|exceeds?)"
    r"|\d ?(?:%|[a-z]{2})? ?(?:to|or|and|[-/×x^:±]|by)) ?$",
    re.IGNORECASE,
)
_CONTINUED = re.compile(
    r"(?: ?[-/,×x^:] ?|,? (?:to|or|and|by) | )[-+]?\.?\d| or (?:more|less)| (?:[mb]illion|thousand)"
)
_COUNTS = re.compile(r" (?!for|in|on|as|units?\b)[^\W\d]")
_STANDS_ALONE = re.compile(r"(?:\.? ?\n|\. )(?![-+]?\.?\d)")
_MARGIN = re.compile(rf" ?(?:±|\+/-) ?{NUMBER}")


@dataclass(frozen=True)
class _Value(Mention):
    number: float | None  # None for one end of a range, a bound, or a unit that cannot be converted
    stated: bool  # It follows a word such as "is" or "about".
    counts: bool  # It only counts something that was not asked for, as in "50 genes".


def parse_number(reply: str, question: str = "") -> float | None:
    """Return the one finite value that the reply gives. A range, a bound or a list is None.

    Given the `question`, a value is converted to the unit that it asks for, and its own numbers are no rivals.
    """
    text = _THOUSANDS.sub(lambda digits: re.sub(r"\D", "", digits[0]), plain(answer_field(reply)))
    text = _MARGIN.sub("", _NOT_VALUES.sub("", text))
    if not _VALUE.search(text):
        text = _SPELT_OUT.sub(lambda word: "".join(words(word[0])), text)
    asked = plain(question)
    return last_word(text, lambda passage: _read(passage, asked), speaks=lambda passage: bool(_VALUE.search(passage)))


def _read(text: str, question: str) -> float | None:
    """Read the last announcement, an opening value, the last conclusion or the whole text: the first with a value."""
    values = _values(text, question)
    given = {value["number"] for value in _VALUE.finditer(question)}
    cues = {cue.end() for cue in ANNOUNCEMENT.finditer(text)}
    announced = [value for value in values if not cues.isdisjoint((value.start, value.start - 1))]
    if announced and announced[-1].key in given and announced[-1].counts:  # "Answer: 8 nodules measure 12 mm."
        announced = []
    alone = [value for value in values[:1] if value.start == 0 and _STANDS_ALONE.match(text, value.end)]
    if decisive := announced[-1:] or alone or _conclusion(text, values):
        return _one([value for value in decisive if value.key not in given] or decisive)
    return _one([value for value in values if value.stated or not (value.counts or value.key in given)])


def _conclusion(text: str, values: list[_Value]) -> list[_Value]:
    """Return the values of the last sentence that has any, if it announces, concludes or ends the working."""
    if not values:
        return []
    start, end = next((start, end) for start, end in sentences(text) if values[-1].start < end)
    concludes = CONCLUSION.match(text, start) or ANNOUNCEMENT.search(text, start, end)
    last = [value for value in values if value.start >= start]
    results = [value for value in values if text.endswith(("=", "= "), 0, value.start)]
    ends_working = bool(results) and text.endswith(".") and results[-1].number in {value.number for value in last}
    if not (concludes or (ends_working and end == len(text))):
        return []
    return [result for result in results if result.start >= start] or last


def _one(values: list[_Value]) -> float | None:
    numbers = {value.number for value in [value for value in values if value.stated] or values}
    return numbers.pop() if len(numbers) == 1 else None


def _values(text: str, question: str) -> list[_Value]:
    """Return the values that the text affirms or allows."""
    units = {unit for asked in _UNIT_ASKED.findall(question) for unit in words(asked)} & _UNITS.keys()
    unit = units.pop() if len(units) == 1 else None
    count_asked = "how many" in question.lower() or "number of" in question.lower()
    values: list[_Value] = []
    for found in _VALUE.finditer(text):
        if values and found.start() < values[-1].end:
            continue
        start, end = found.span()
        number = _converted(float(found["number"]), found["unit"], unit)
        if found["unit"] and (rest := _SMALLER_UNIT.match(text, end)):
            end, small = rest.end(), _converted(float(rest[1]), rest[2], unit)
            number = number + small if unit and number is not None and small is not None else None
        if _CONTINUED.match(text, end) or _BOUND.search(text, max(0, start - 12), start):
            number = None
        stated = _STATED.search(text, max(0, start - 16), start)
        counts = not (count_asked or (unit and found["unit"])) and _COUNTS.match(text, end)
        values.append(_Value(found["number"], start, end, number, bool(stated), bool(counts)))
    return [value for value, stance in stances(text, values).items() if stance in HELD]


def _converted(number: float, written: str | None, asked: str | None) -> float | None:
    unit = "".join(words(written or ""))
    if asked and unit in _UNITS and unit != asked:
        (measure, size), (measure_asked, size_asked) = _UNITS[unit], _UNITS[asked]
        if measure != measure_asked or abs(number) > 1e100:
            return None
        return float(Fraction(repr(number)) * size / size_asked)
    return number if math.isfinite(number) else None


_BRACKETED = re.compile(r"[\[({]([^\[\](){}]*+)[\])}]")
_FIELD_BREAK = re.compile(r"""[\s,;|:="'`*\[\](){}Å]++""")
_COORDINATE = re.compile(rf"{NUMBER}|[-+]?(?:nan|inf|infinity)", re.IGNORECASE)
_MAX_WORDS = 7  # "Residue 1 ALA CA x=… y=… z=…" has six; a sentence that happens to hold numbers has more.


def parse_coordinates(reply: str) -> NDArray[np.float64] | None:
    """An (n, 3) array from lines of x y z or from JSON lists. Only the last row may be incomplete."""
    rows = parse_coordinate_rows(reply)
    return None if rows is None else rows[:, -3:]


def parse_coordinate_rows(reply: str) -> NDArray[np.float64] | None:
    """The same, with the residues' numbers as a first column where the reply gives them."""
    text = answer_field(reply).replace("−", "-")
    rows = _rows(_BRACKETED.findall(text))
    if not any(len(row) >= 3 for row in rows):
        rows = _rows(re.split(r"[\n;]", text))
    rows = list(dropwhile(lambda row: len(row) < 3, rows))  # Headings, such as "76 residues:".
    if rows and len(rows[-1]) < len(rows[0]):
        rows.pop()
    if {len(row) for row in rows} not in ({3}, {4}):
        return None
    table = np.array(rows, dtype=np.float64)
    numbered = table.shape[1] == 4
    if not np.isfinite(table).all() or (numbered and (table[:, 0] % 1).any()):
        return None
    return table


def _rows(lines: list[str]) -> list[list[float]]:
    rows = []
    for line in lines:
        fields = [field.rstrip(".") for field in _FIELD_BREAK.split(line) if field]
        values = [float(field) for field in fields if _COORDINATE.fullmatch(field)]
        if values and len(fields) - len(values) <= (_MAX_WORDS if len(values) >= 3 else 2):
            rows.append(values)
    return rows
