"""Tables and charts as plain data, which the terminal, the page and LaTeX only format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from medtasks.metrics.intervals import Interval

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]  # a last column called `notes` holds what qualifies a row

    @classmethod
    def pivot(
        cls, name: str, caption: str, records: Iterable[Mapping[str, Cell]], index: Sequence[str], by: str
    ) -> Self:
        """Return a row for each distinct `index`, with each record's `value` in the column that its `by` names."""
        rows: dict[tuple[Cell, ...], dict[str, Cell]] = {}
        spread: dict[str, None] = {}
        for record in records:
            spread[str(record[by])] = None
            row = rows.setdefault(tuple(record[column] for column in index), dict(record))
            row[str(record[by])] = record["value"]
        columns = [*index, *spread, "notes"]
        return cls(name, caption, columns, [list(map(row.get, columns)) for row in rows.values()])

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class Point:
    x: str | float  # a category, or a number
    value: float
    interval: Interval | None = None


@dataclass(frozen=True)
class Series:
    model: str  # as `Run.model` names it; a model keeps one colour and marker throughout a report
    points: Sequence[Point]
    variant: str = ""  # tells one model's series apart


@dataclass(frozen=True)
class Chart:
    """One panel. Those of one `figure` are drawn side by side."""

    figure: str  # its file's name
    caption: str  # of the figure
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    top: float  # the best possible score
    chance: float | None = None
