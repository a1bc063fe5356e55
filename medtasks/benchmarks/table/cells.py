"""What people type in a cell for nothing, for yes and no, for a split, a number, and a patient's id, sex and age."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import cast
from unicodedata import normalize

from medtasks.core.errors import DataError
from medtasks.core.files import prose
from medtasks.parsing import parse_number
from medtasks.parsing.spelling import words
from medtasks.protocol.hooks import Split
from medtasks.sources.rows import Row, as_number, of_cells
from medtasks.sources.tables import column_key, plain

Truth = bool | None

# "None" is left out because it is a grade, and "Na" is sodium.
_NOTHING = frozenset({"", "na", "n/a", "n.a", "nan", "null", "<na>", "nat", "?", "missing", "not available", "\\n"})
_SPREADSHEET_ERROR = re.compile(r"#(?:n/a|nv|null!|div/0!|value!|ref!|name\?|num!|spill!|calc!)")
_DASHES = ("-", "--", "–", "—", "−")
_UNSTATED = frozenset({*_DASHES, "none", "unknown", "unk", "not known", "not recorded", "not stated", "tbd"})
_DITTO = frozenset({'"', "''", "〃", "”", "“", "ditto"})

_TICKS = ("x", "✓", "✔", "☑", "✅")
_PRESENT = ("1", "yes", "y", "true", "t", "positive", "pos", "+ve", "+", "present", *_TICKS[1:])
_ABSENT = ("0", "no", "n", "false", "f", "negative", "neg", "-ve", "absent", "nil", "☐")
_UNCERTAIN = ("-1", "u", "uncertain", "unsure", "unclear", "equivocal", "indeterminate", "possible", "maybe", "+/-")
_TRUTHS: dict[str, Truth] = {
    **dict.fromkeys((*_PRESENT, "ja", "wahr", "oui", "vrai", "sí", "si", "verdadero"), True),
    **dict.fromkeys((*_ABSENT, "nein", "falsch", "non", "faux", "falso"), False),
    **dict.fromkeys((*_UNCERTAIN, "±", "unknown", "not assessed", "not recorded"), None),
}

_SPLIT = re.compile(
    r"(?:(?P<train>train(?:ing|val|andval)?)|(?P<val>val|valid(?:ation)?|dev|tun(?:e|ing))"
    r"|(?P<test>(?:public|private|internal|external)?test(?:ing)?|holdout|heldout))(?:set|data|cohort|images)?\d?"
)
_QUANTITY = re.compile(r"(?P<number>[-+−]?[\d.,]+) ?(?P<unit>[%°]|[^\W\d_]+(?:[²³23]|/[^\W_]+)?)\.?")
_YES_NO_QUESTION = re.compile(
    r"(?:^|[.:,] )(?:is|are|was|were|do|does|did|has|have|can|could|should|will|would|any)\b[^.?]*\??$", re.IGNORECASE
)

_ATTRIBUTES = {
    **dict.fromkeys(("sex", "gender", "patientsex", "patientgender"), "sex"),
    **dict.fromkeys(("age", "patientage", "ageyears", "ageyrs", "agey", "ageinyears"), "age"),
}
_SEXES = {"woman": "f", "w": "f", "girl": "f", "man": "m", "boy": "m"}
_AGE = re.compile(
    r"[>≥]?=? ?(\d+(?:[.,]\d+)?)\+? ?(?:(?P<unit>[mwd])(?:o|onth|eek|k|ay)?s?|y(?:/?o|rs?|ears?)?)?(?: old)?"
)
_WHOLE = re.compile(r"(?<![\w.,])(\d+)[.,]0{1,2}(?![\d.,])")


@lru_cache(maxsize=2**16)
def spelling(cell: str) -> str:
    """Return one form for cells that certainly say the same: in any case or spacing, and with 1.0 as 1."""
    text = normalize("NFC", cell).casefold().replace("_", " ").replace("−", "-").replace("\ufe0f", "")
    return _WHOLE.sub(r"\1", " ".join(text.split()).removesuffix("."))


def filled(row: Row, column: str) -> str:
    """Return a cell's text, or "" if it says that there is none, as NA and #N/A do."""
    cell = row[column]
    if len(cell) > len("not available."):
        return prose(cell)
    if (spelt := spelling(cell)) in _DITTO:
        raise row.error(column, "written out: a ditto mark changes its meaning when the rows are sorted")
    return "" if (spelt in _NOTHING and cell != "Na") or _SPREADSHEET_ERROR.fullmatch(spelt) else prose(cell)


def stated(row: Row, column: str) -> str:
    """Return a cell as `filled` does, for a column in which a dash or "unknown" cannot be a value either."""
    cell = filled(row, column)
    return "" if spelling(cell) in _UNSTATED else cell


def truths(rows: Sequence[Row], columns: Sequence[str], declared: Mapping[str, Truth]) -> Iterator[list[Truth]]:
    """Yield, for each column, whether each row has its label: None where the cell is blank or uncertain."""
    spellings = {column: {spelling(row[column]) for row in rows} for column in columns}
    has_ticks = any(not found.isdisjoint(_TICKS) for found in spellings.values())
    for column, found in spellings.items():
        marks = _marks(found, has_ticks) | {spelling(cell): truth for cell, truth in declared.items()}
        known = _TRUTHS | marks
        for row in rows if found - known.keys() else ():
            if spelling(row[column]) not in known and filled(row, column):
                raise row.error(column, "yes, no, 1, 0, uncertain or blank, or be given a meaning under `values`")
        said = set(map(known.get, found))
        if True in said and False not in said and (unclear := sorted(found & {"", "-1"} - marks.keys())):
            raise DataError(
                f"{rows[0].path}: no row of {column} says absent, so {unclear[-1] or 'a blank'} may mean that. Add "
                f'`values: {{"{unclear[-1]}": absent}}` or `values: {{"{unclear[-1]}": unknown}}` under `arguments:`.'
            )
        yield [known.get(spelling(row[column])) for row in rows]


def _marks(found: set[str], has_ticks: bool) -> dict[str, Truth]:
    """Return the marks whose meaning the rest of their column settles.

    An x is a tick unless another yes stands beside it, and in a column of ticks alone a blank means absent.
    """
    marks: dict[str, Truth] = {} if any(map(_TRUTHS.get, found)) else {"x": True}
    if has_ticks and all(cell in _TICKS or _TRUTHS.get(cell) is None for cell in found):
        marks[""] = False
    return marks | {dash: False for dash in _DASHES if "+" in found}


def is_flag(cell: str) -> bool:
    """Whether a cell says yes or no, as a word, a digit or a tick."""
    return spelling(cell) == "x" or _TRUTHS.get(spelling(cell)) is not None


def same_flag(cell: str) -> str | bool:
    """Return one value for all spellings of yes, another for those of no, and any other cell's `spelling`."""
    truth = _TRUTHS.get(spelling(cell))
    return spelling(cell) if truth is None else truth


def asks_yes_or_no(question: str) -> bool:
    """Whether an English question takes yes or no, and does not itself offer other answers, as "0 or 1" does."""
    return bool(_YES_NO_QUESTION.search(question.strip())) and not asks_for_a_value(question)


def asks_for_a_value(question: str) -> bool:
    """Whether a question asks for a count or a grade, or says what 0 and 1 stand for."""
    asks = re.search(
        r"(?:^|[.:,] )how many\b|\b(?:what|which)\b.*\b(?:number|count|grade|score|stage)\b", question, re.I
    )
    return bool(asks) or {"0", "1"} <= set(re.findall(r"\d+(?:\.\d+)?", question))


@lru_cache(maxsize=4096)
def split_of(cell: str) -> Split | None:
    """Return the split that a cell names, as "Training" and "PublicTest" do, or that a path's folder names."""
    parts = re.split(r"[/\\]", cell) if len(cell) < 300 else []
    for part in parts[:-1] or parts:
        if match := _SPLIT.fullmatch(plain(normalize("NFKC", part))):
            return cast(Split, match.lastgroup)
    return None


def quantity(row: Row, column: str, question: str) -> float:
    """Return a cell's number. One with a unit, such as "1.2 cm", is converted to the unit that the question names."""
    if as_number(row[column]) is not None or not (match := _QUANTITY.fullmatch(prose(row[column]))):
        return row.number(column)
    number, unit = Row(row.path, row.line, {column: match["number"]}, row.unit).number(column), match["unit"]
    size = parse_number(f"1 {unit}", question)
    if size not in (None, 1):
        return float(f"{number * (size or 1):.12g}")
    if (size and unit == "%") or set(words(unit)) <= set(words(question)):
        return number
    raise DataError(
        f"{row.place}: {column} is in {unit}, and the question does not ask for that unit. Name the unit in the "
        f'question, as in "…, in {unit}?", or correct that cell.'
    )


def first_alike(cells: Iterable[str], sameness: Callable[[str], object]) -> dict[str, str]:
    """Map each cell to the first, in sorted order, of those that have its `sameness`."""
    first: dict[object, str] = {}
    return {cell: first.setdefault(sameness(cell), cell) for cell in sorted(set(cells))}


def id_parts(name: str) -> object:
    """Return one value for ids that differ only in leading zeros or punctuation."""
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", name)) or name


def attribute_name(column: str) -> str:
    """Return `sex` or `age` for the usual names of those columns, and any other name as it is."""
    return _ATTRIBUTES.get(column_key(column), column.strip())


def attribute_values(rows: Sequence[Row], name: str, column: str) -> Sequence[str | float | None]:
    """Return each row's value of an attribute, in one spelling, or None where it is unknown."""
    cells = [stated(row, column) for row in rows]
    distinct = set(cells) - {""}
    values: Mapping[str, str | float | None] = first_alike(distinct, spelling)
    if name == "sex":
        values = {cell: _sex(cell) or values[cell] for cell in distinct if spelling(cell) != "u"}
    elif name == "age":
        ages = {cell: _age(cell) for cell in distinct}
        values = ages if sum(age is not None for age in ages.values()) * 2 >= len(ages) else values  # or else bands
    elif all(as_number(cell.rstrip("%")) is not None and not re.match(r"0\d", cell) for cell in distinct):
        values = {cell: as_number(cell.rstrip("%")) for cell in distinct}
    return list(map(values.get, cells))


def _sex(cell: str) -> str | float | None:
    return of_cells(sex=_SEXES.get(spelling(cell), spelling(cell))).get("sex")


def _age(cell: str) -> str | float | None:
    """Return an age in years. De-identified tables write ">89" or "90+", which count as that age."""
    number = as_number(cell := normalize("NFKC", cell))
    match = _AGE.fullmatch(spelling(cell) if number is None else f"{number:.2f}")
    return of_cells(age=match[1] + (match["unit"] or "")).get("age") if match else None
