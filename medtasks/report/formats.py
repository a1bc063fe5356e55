"""Tables as CSV, Markdown and LaTeX. Whatever a cell's text holds, it stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from medtasks.analysis.tables import Cell, Table
from medtasks.report.entries import printable
from medtasks.runs.assessment import number

LATEX_NEEDS = r"% Needs \usepackage{booktabs,graphicx}"
_ROWS_A_PAGE = 35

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
        head, *body = _texts(table, markdown_text)
        laid_out = markdown_table(head, body, numeric_columns(table))
        return "\n".join([f"## {markdown_text(table.caption)}\n", laid_out, *(f"{markdown_text(n)}\n" for n in notes)])

    return "\n".join(map(one, tables))


def as_latex(tables: Iterable[Table]) -> str:
    def floats(table: Table) -> Iterator[str]:
        table, notes = notes_apart(table)
        head, *body = _texts(table, latex_text)
        for start in range(0, len(body), _ROWS_A_PAGE):
            caption = latex_text(table.caption + " (continued)" * bool(start))
            alignment = "".join("r" if is_numeric else "l" for is_numeric in numeric_columns(table))
            yield latex_table(
                caption, alignment, [[head], body[start : start + _ROWS_A_PAGE]], latex_text(" ".join(notes))
            )

    return "\n".join(each for table in tables for each in floats(table))


def markdown_table(head: Sequence[str], body: Iterable[Sequence[str]], numeric: Iterable[bool]) -> str:
    """Lay out cells that are Markdown already."""
    rule = ["--:" if is_numeric else "---" for is_numeric in numeric]
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))


def latex_table(caption: str, alignment: str, blocks: Iterable[Sequence[Sequence[str]]], notes: str = "") -> str:
    """Lay out cells that are LaTeX already, with a rule between the blocks. A table that is too wide is scaled down."""
    ruled = "\n\\midrule\n".join("\n".join(" & ".join(row) + r" \\" for row in block) for block in blocks if block)
    lines = [
        *(r"\begin{table*}[tp]", r"\centering\small\setlength{\tabcolsep}{4pt}", rf"\caption{{{caption}}}\smallskip"),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", ruled, r"\bottomrule", r"\end{tabular}}"),
        *[rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {notes}}}"] * bool(notes),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def notes_apart(table: Table) -> tuple[Table, list[str]]:
    """Return a table without a last column called `notes`, and that column's distinct texts, to print below it."""
    if table.columns[-1] != "notes":
        return table, []
    notes = dict.fromkeys(str(row[-1]) for row in table.rows if row[-1])
    return replace(table, columns=table.columns[:-1], rows=[row[:-1] for row in table.rows]), list(notes)


def numeric_columns(table: Table) -> list[bool]:
    return [not any(isinstance(cell, str) for cell in column) for column in zip(*table.rows, strict=True)]


def _texts(table: Table, escaped: Callable[[str], str]) -> list[list[str]]:
    return [[escaped(cell_text(cell)) for cell in row] for row in (table.columns, *table.rows)]
