"""One row of a table, whose cells are read as text, ids, numbers, choices or a patient's attributes."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, overload
from unicodedata import normalize

from medtasks.core.errors import DataError, some
from medtasks.core.files import prose
from medtasks.core.item import Attributes

T = TypeVar("T")

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,'\s])\d{3}(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,]\d+)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?e\+\d+")
_WHOLE = re.compile(r"^(\d+)[.,]0$")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, slots=True)
class Row:
    """One row's cells, under the names that were given to `read_table`."""

    path: Path
    line: int
    cells: Mapping[str, str]
    unit: str = "line"  # what `line` counts, such as "sheet 'Labels', row"
    hidden: bool = False  # by a workbook's filter
    files: Mapping[str, Path] = field(default_factory=dict)  # by column: the cache's copy of a Parquet file's image
    classes: Mapping[str, str] = field(default_factory=dict)  # by column: the name that Parquet gives a class's number

    @property
    def place(self) -> str:
        return f"{self.path}, {self.unit} {self.line}"

    def __getitem__(self, column: str) -> str:
        """The cell without the spaces around it. It may be empty, as is any cell of an absent optional column."""
        return self.cells.get(column, "").strip()

    def text(self, column: str) -> str:
        """A cell that must not be empty."""
        if not self[column]:
            raise self.error(column, "a value")
        return self[column]

    def identifier(self, column: str) -> str:
        """An id in one spelling, so that "P7" equals "p7" and a spreadsheet's "12.0" equals "12"."""
        cell = one_spelling(self.text(column))
        if _ROUNDED.fullmatch(cell):
            raise self.error(column, "an id with all its digits, which a spreadsheet keeps in a column of text")
        return cell

    def number(self, column: str) -> float:
        """A finite number, with a decimal point or comma."""
        cell = self[column]
        number = as_number(cell)
        if number is None:
            raise self.error(column, "a number")
        if "," in cell:
            self._refuse_thousands(column)
        return number

    def integer(self, column: str) -> int:
        cell = self[column]
        if cell.isdecimal() and len(cell) < 100:
            return int(cell)
        number = as_number(cell)
        # A spreadsheet that shows a long id as 1.2E+07 has dropped its last digits.
        if number is None or not number.is_integer() or "e" in cell.lower():
            raise self.error(column, "a whole number")
        self._refuse_thousands(column)
        return int(number)

    @overload
    def choice(self, column: str, choices: Mapping[str, T]) -> T: ...
    @overload
    def choice(self, column: str, choices: Sequence[str] | Set[str]) -> str: ...
    def choice(self, column: str, choices: Collection[str]) -> object:
        """The choice that the cell spells or, from a mapping, its value. Case is ignored, and "1,0" spells "1"."""
        cell = self[column]
        if cell not in choices:
            spelt = next((choice for choice in choices if _spells(cell, choice)), None)
            if spelt is None:
                raise self.error(column, f"one of {some(map(repr, choices), 20)}")
            cell = spelt
        return choices[cell] if isinstance(choices, Mapping) else cell

    def error(self, column: str, expected: str) -> DataError:
        found = quoted(self[column]) if self[column] else "empty"
        return DataError(f"{self.place}: {column} is {found}, but should be {expected}. Correct that cell.")

    def _refuse_thousands(self, column: str) -> None:
        if _MAYBE_THOUSANDS.fullmatch(self[column]):
            raise self.error(column, "written so that it cannot be read both as thousands and as a decimal")


def one_spelling(identifier: str) -> str:
    """Return an id without its letter case, or the ".0" that a spreadsheet adds. Leading zeros stay."""
    return _WHOLE.sub(r"\1", normalize("NFKC", identifier).strip().casefold())


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 100 else f"{cell[:100]}…")


def as_number(cell: str) -> float | None:
    cell = cell.replace("−", "-")
    if not _NUMBER.fullmatch(cell):
        if not (grouped := _GROUPED.fullmatch(cell)):
            return None
        cell = cell.replace(grouped["mark"], "")
    number = float(cell.replace(",", "."))
    return number if math.isfinite(number) else None


def _spells(cell: str, choice: str) -> bool:
    number = as_number(cell)
    return prose(cell).casefold() == prose(choice).casefold() if number is None else number == as_number(choice)


_OLDEST = 120  # ChestX-ray14 gives a few patients ages of 148 to 414

_SEXES = {"f": "F", "female": "F", "m": "M", "male": "M"}
_VIEWS = {"pa": "PA", "ap": "AP"} | dict.fromkeys(["lateral", "ll", "rl"], "lateral")
_AGE = re.compile(r"(\d{1,3}(?:[.,]\d+)?) ?([ymwd]?)")  # as DICOM writes it too: 058Y, 011M
_IN_A_YEAR = {"": 1, "y": 1, "m": 12, "w": 52, "d": 365}


def known(**values: str | float | None) -> Attributes:
    """Return those of these attributes that have a value."""
    return {name: value for name, value in values.items() if value not in (None, "")}


@lru_cache(maxsize=4096)  # a table's rows share a few hundred combinations
def of_cells(sex: str = "", age: str = "", view: str = "") -> Attributes:
    """Return the attributes that these cells state. One that cannot be read is unknown, and stops no run."""
    sex, age, view = (normalize("NFKC", cell).lower().rstrip(".") for cell in (sex, age, view))
    return known(sex=_SEXES.get(sex), age=_years(age), view=_VIEWS.get(view))


def numbered_repeats(names: Iterable[str]) -> Iterator[str]:
    """Make a release's ids unique: "a", then "a#2" where "a" comes again."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}#{seen[name]}"


def _years(cell: str) -> float | None:
    if not (match := _AGE.fullmatch(cell)):
        return None
    years = round(float(match[1].replace(",", ".")) / _IN_A_YEAR[match[2]], 2)
    return years if years <= _OLDEST else None
