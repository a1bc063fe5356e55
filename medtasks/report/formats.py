"""Tables as CSV, Markdown and LaTeX. Whatever a cell's text holds, it stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import TypeVar

from medtasks.analysis.tables import Cell, Table
from medtasks.report.entries import printable
from medtasks.runs.assessment import number

T = TypeVar("T")
Row = Sequence[Sequence[str]]  # each cell's lines of LaTeX

LATEX_NEEDS = r"% Needs \usepackage{booktabs}"
_PAGE_WIDTH, _GAP = 345, 6  # in points: the text of LaTeX's article class, and the space between two columns
_LINES_A_PAGE = 40
_LONGEST_LINE, _MOST_LINES = 14, 8  # of a cell

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore within a word is plain
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # `\\` and the rules would take these for arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "·": r"\textperiodcentered{}", '"': r"\texttt{\char34}"}
    | {"±": r"$\pm$", "×": r"$\times$", "↓": r"$\downarrow$", "≤": r"$\leq$", "≥": r"$\geq$", "†": r"$\dagger$"}
    | {"µ": r"$\mu$", "λ": r"$\lambda$", "Λ": r"$\Lambda$"}
    | {character: character for character in "–—‘’“”…ßæÆœŒøØłŁ°"}
    | {letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"}
    | {letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"}
)
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text)).translate(_HTML)


def latex_text(text: str) -> str:
    """Escape a text for any TeX engine. A character that LaTeX's own fonts lack is written as its code point."""

    def escaped(character: str) -> str:
        if character in _LATEX or character.isascii():
            return _LATEX.get(character, character)
        parts = unicodedata.normalize("NFD", character)
        if (letter := parts[0]).isascii() and letter.isalpha() and parts[1:] in _ACCENTS:
            return f"\\{_ACCENTS[parts[1:]]}{{{letter}}}"
        return f"{{[}}U+{ord(character):04X}{{]}}"

    return re.sub("-(?=-)", "-{}", "".join(map(escaped, unicodedata.normalize("NFC", printable(text)))))


def cell_text(cell: Cell) -> str:
    return number(cell) if isinstance(cell, float) else "" if cell is None else str(cell)


def as_csv(table: Table) -> str:
    """Return a table with its numbers' full precision. Text that a spreadsheet would run gains a leading apostrophe."""
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in (table.columns, *table.rows):
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
    return text.getvalue()


def as_markdown(tables: Iterable[Table]) -> str:
    def one(table: Table) -> str:
        table, notes = notes_apart(table)
        head, *body = ([markdown_text(cell_text(cell)) for cell in row] for row in (table.columns, *table.rows))
        laid_out = markdown_table(head, body, numeric_columns(table))
        return "\n".join([f"## {markdown_text(table.caption)}\n", laid_out, *(f"{markdown_text(n)}\n" for n in notes)])

    return "\n".join(map(one, tables))


def as_latex(tables: Iterable[Table]) -> str:
    def floats(table: Table) -> Iterator[str]:
        table, notes = notes_apart(table)
        numeric = numeric_columns(table)
        head, *body = ([stacked(cell_text(cell)) for cell in row] for row in (table.columns, *table.rows))
        alignment = "".join("r" if is_numeric else "l" for is_numeric in numeric)
        keys = min(4, [*numeric, True].index(True))
        return latex_floats(table.caption, alignment, head, body, keys=keys, notes=latex_text(" ".join(notes)))

    made = (each for table in tables for each in floats(table))  # LaTeX can hold back only a few dozen
    return "\n".join("\\clearpage\n" * (not at % 10) + each for at, each in enumerate(made, 1))


def stacked(text: str, width: int = _LONGEST_LINE) -> list[str]:
    """Return a text as lines of LaTeX, broken at spaces and within names."""
    lines = re.findall(rf"\S.{{0,{width - 1}}}(?:(?<=[_/-])|(?= |$))|\S{{{width}}}", printable(text))
    return list(map(latex_text, lines[:_MOST_LINES] + ["…"] * (len(lines) > _MOST_LINES)))


def markdown_table(head: Sequence[str], body: Iterable[Sequence[str]], numeric: Iterable[bool]) -> str:
    """Lay out cells that are Markdown already."""
    rule = ["--:" if is_numeric else "---" for is_numeric in numeric]
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))


def latex_floats(
    caption: str,
    alignment: str,
    head: Row,
    body: Sequence[Row],
    foot: Sequence[Row] = (),
    keys: int = 1,
    notes: str = "",
) -> Iterator[str]:
    """Lay a table out at 8 pt, in as many floats as it needs. Each repeats the head, the foot and `keys` columns."""
    widths = [_GAP + max(map(_points, chain(*cells)), default=0) for cells in zip(head, *body, *foot, strict=True)]
    across = _runs(range(keys, len(head)), widths[keys:], _PAGE_WIDTH - sum(widths[:keys]))
    room = _LINES_A_PAGE - sum(map(_height, [head, *foot])) - len(notes) / 90
    for position, (columns, rows) in enumerate(product(across, _runs(body, map(_height, body), room))):
        shown = [*range(keys), *columns]
        filled = [row for row in foot if any(any(row[at]) for at in columns)]
        blocks = (
            "\n".join(" & ".join(_cell(row[at], alignment[at]) for at in shown) + r" \\" for row in block)
            for block in ([head], rows, filled)
        )
        lines = [
            *(r"\begin{table*}[tp]", r"\centering\fontsize{8}{9.5}\selectfont\setlength{\tabcolsep}{3pt}"),
            rf"\caption{{{latex_text(caption)}{' (continued)' * bool(position)}}}\smallskip",
            *(rf"\begin{{tabular}}{{{''.join(alignment[at] for at in shown)}}}", r"\toprule"),
            *("\n\\midrule\n".join(filter(None, blocks)), r"\bottomrule", r"\end{tabular}"),
            *[rf"\par\smallskip\parbox{{\linewidth}}{{\raggedright {notes}}}"] * bool(notes),
            r"\end{table*}",
        ]
        yield "\n".join(lines) + "\n"


def _cell(lines: Sequence[str], alignment: str) -> str:
    joined = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{alignment}@{{}}}}{joined}\end{{tabular}}" if len(lines) > 1 else joined


def _height(row: Row) -> int:
    return max(1, *map(len, row))


def _points(line: str) -> float:
    """Estimate the width of a line of LaTeX, on the generous side."""
    printed = re.sub(r"\\text(?:bf|superscript)|[{}$]", "", re.sub(r"\\(?!textbf|textsup)(?:[a-z]+|.)", "n", line))
    return sum(2.9 if each in " .,:;iljft()" else 6.6 if each.isupper() or each in "mw%&#" else 4.3 for each in printed)


def _runs(things: Iterable[T], sizes: Iterable[float], room: float) -> list[list[T]]:
    """Return things in runs, each of which fills the room or has one thing."""
    runs, used = [list[T]()], 0.0
    for thing, size in zip(things, sizes, strict=True):
        if runs[-1] and used + size > room:
            runs, used = [*runs, []], 0
        runs[-1].append(thing)
        used += size
    return runs


def notes_apart(table: Table) -> tuple[Table, list[str]]:
    """Return a table without a last column called `notes`, and that column's distinct texts, to print below it."""
    if table.columns[-1] != "notes":
        return table, []
    notes = dict.fromkeys(line for row in table.rows for line in str(row[-1] or "").splitlines())
    return replace(table, columns=table.columns[:-1], rows=[row[:-1] for row in table.rows]), list(notes)


def numeric_columns(table: Table) -> list[bool]:
    return [not any(isinstance(cell, str) for cell in column) for column in zip(*table.rows, strict=True)]
