"""One row of a table, whose cells are read as text, ids, numbers or choices."""

import math
import re
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, overload
from unicodedata import normalize

from medtasks.core.errors import DataError, some
from medtasks.core.files import prose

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
