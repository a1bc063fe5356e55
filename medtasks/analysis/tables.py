"""Tables and charts as plain data, which the terminal, the page and LaTeX only format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from medtasks.core.metric import Metric
from medtasks.metrics.intervals import Interval

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]  # a last column called `notes` holds what qualifies a row
    metrics: Sequence[Metric] = ()  # of a table that is printed: whose figures each row holds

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
    label: str  # a model as `Run.model` names it or, in a matrix, a row
    points: Sequence[Point]
    variant: str = ""  # tells one model's series apart
    remark: str = ""  # such as the area under a ROC curve
    number: int | None = None  # the model's in the report, which sets its colour and marker; people have none


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    top: float = 1  # the axis runs from 0 to here at least, so that no difference looks larger than it is
    baseline: float | None = None


@dataclass(frozen=True)
class Chart:
    name: str  # of its file
    title: str
    panels: Sequence[Panel]
    kind: Literal["lines", "curves", "scores", "subgroups", "matrices"] = "lines"
    notes: Sequence[str] = ()  # how to read it, and then whatever would make it mislead on its own
