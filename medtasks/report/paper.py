"""The table of models by tasks for a paper, as LaTeX, Markdown or CSV."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from medtasks.analysis import tables
from medtasks.core.errors import OptionError, some
from medtasks.report.contents import Contents
from medtasks.report.formats import (
    LATEX_NEEDS,
    as_csv,
    latex_floats,
    latex_text,
    markdown_table,
    markdown_text,
    stacked,
)
from medtasks.report.overview import Cell, Column, Overview, Row
from medtasks.runs.run import Run


@dataclass(frozen=True)
class _Markup:
    """How a format writes text, and the templates of its bold text and superscripts."""

    text: Callable[[str], str]
    bold: str
    raised: str
    minus: str = "-"

    def marked(self, markup: str, marks: str) -> str:
        return markup + (self.raised.format(self.text(marks)) if marks else "")

    def number(self, column: Column, value: float | None) -> str:
        return column.metric.text(value).replace("-", self.minus)


_MARKDOWN = _Markup(markdown_text, "**{}**", "<sup>{}</sup>")
_LATEX = _Markup(latex_text, r"\textbf{{{}}}", r"\textsuperscript{{{}}}", "$-$")


def paper_table(
    runs: Sequence[Run],
    format: str = "markdown",
    *,
    metrics: Sequence[str] = (),
    replicates: bool = False,
    published: bool = False,
) -> str:
    """Return a table with a row for each model and a column for each task, as "latex", "markdown" or "csv".

    A column holds the task's headline, unless `metrics` names others. `replicates` says that the runs repeat one
    experiment, whatever their models are called. `published` adds the papers' rows.
    """
    if format not in FORMATS:
        raise OptionError(f"There is no format {format!r}. Choose one of {some(FORMATS)}.")
    return FORMATS[format](Overview.of(Contents.of(runs, replicates), metrics, published))


def _as_markdown(overview: Overview) -> str:
    def joined(value: str, spread: str) -> str:
        return f"{value} {spread}".strip()

    columns, ranked = overview.columns, bool(overview.mean_ranks)
    titles = (
        _MARKDOWN.marked(markdown_text(f"{each.title}: {each.metric.heading}"), overview.marks(column=each))
        for each in columns
    )
    head = ["Model", *titles, *["Mean rank"] * ranked]
    body = [[joined(*cell) for cell in _line(overview, row, columns, ranked, _MARKDOWN)] for row in overview.rows]
    body += ([markdown_text(label), *cells] for label, *cells in _references(overview, ranked, _MARKDOWN))
    table = markdown_table(head, body, [bool(position) for position in range(len(head))])
    return "\n".join([table, *(f"{each}\n" for each in _notes(overview, _MARKDOWN))])


def _as_latex(overview: Overview) -> str:
    """Put each interval under its score."""

    def named(text: str, width: int, marks: str) -> list[str]:
        *lines, last = stacked(text, width) or [""]
        return [*lines, _LATEX.marked(last, marks)]

    columns, ranked = overview.columns, bool(overview.mean_ranks)
    titles = (named(c.title, 13, overview.marks(column=c)) + stacked(c.metric.heading, 13) for c in columns)
    head, body = [["Model"], *titles, *[["Mean", "rank"]] * ranked], []
    for row in overview.rows:
        _, *cells = _line(overview, row, columns, ranked, _LATEX)
        body.append([named(row.label, 24, overview.marks(row)), *(list(filter(None, each)) for each in cells)])
    foot = [
        [stacked(label, 24), *([each] for each in cells)] for label, *cells in _references(overview, ranked, _LATEX)
    ]
    notes, alignment = " ".join(_notes(overview, _LATEX)), "l" + "c" * (len(head) - 1)
    floats = latex_floats("Scores by model and task", alignment, head, body, foot, notes=notes)
    return "\n".join([LATEX_NEEDS, *floats])


def _as_csv(overview: Overview) -> str:
    def fields(cell: Cell | None) -> list[tables.Cell]:
        if cell is None:
            return [None] * 6
        return [cell.value, *(cell.interval or (None, None)), cell.sd, cell.standing, " ".join(cell.cautions)]

    ends = "", " low", " high", " sd", " standing", " notes"
    names = (c.task + f" ({', '.join(c.part)})" * bool(c.part) + f" {c.metric.name}" for c in overview.columns)
    head = ["model", *(name + end for name in names for end in ends), "mean_rank"]
    rows: list[list[tables.Cell]] = [
        [
            row.label,
            *(each for c in overview.columns for each in fields(c.cells.get(row))),
            overview.mean_ranks.get(row),
        ]
        for row in overview.rows
    ]
    for label, own in overview.reported:
        values = (own.get((column.task, column.metric.name)) for column in overview.columns)
        cells = (
            [value, *[None] * 3, "reported", " ".join(overview.sources)] if value else [None] * 6 for value in values
        )
        rows.append([label, *(each for cell in cells for each in cell), None])
    baselines = (column.baseline or (None, None) for column in overview.columns)
    rows.append(["baseline", *(each for name, value in baselines for each in (value, *[None] * 4, name)), None])
    return as_csv(tables.Table("models", "", head, rows))


FORMATS: dict[str, Callable[[Overview], str]] = {"latex": _as_latex, "markdown": _as_markdown, "csv": _as_csv}


def _line(
    overview: Overview, row: Row, columns: Sequence[Column], ranked: bool, markup: _Markup
) -> Iterator[tuple[str, str]]:
    """Yield each of a model's cells as its value and its spread."""
    yield markup.marked(markup.text(row.label), overview.marks(row)), ""
    for column in columns:
        if (cell := column.cells.get(row)) is None:
            yield "–", ""
            continue
        value = markup.number(column, cell.value)
        value = markup.bold.format(value) if cell.standing == "best" else value
        bounds = ", ".join(markup.number(column, end) for end in cell.interval or ())
        spread = f"{markup.text('±')} {markup.number(column, cell.sd)}" if cell.sd is not None else ""
        yield markup.marked(value, overview.cell_marks(row, column)), f"({bounds})" if bounds else spread
    if ranked:
        yield f"{overview.mean_ranks[row]:.2f}" if row in overview.mean_ranks else "", ""


def _references(overview: Overview, ranked: bool, markup: _Markup) -> list[list[str]]:
    """Return the papers' rows and the baseline's. Their labels are plain text."""
    columns = overview.columns
    rows = [(label, [own.get((c.task, c.metric.name)) for c in columns]) for label, own in overview.reported]
    rows.append(("Baseline", [column.baseline[1] if column.baseline else None for column in columns]))
    return [
        [label, *("" if v is None else markup.number(c, v) for c, v in zip(columns, row, strict=True))] + [""] * ranked
        for label, row in rows
        if any(value is not None for value in row)
    ]


def _notes(overview: Overview, markup: _Markup) -> Iterator[str]:
    if said := [*overview.shared_cautions, *overview.key, *overview.differences, *overview.sources]:
        yield markup.text(" ".join(said))
    for caution, letter in overview.letters.items():
        yield markup.marked("", letter) + markup.text(caution)
