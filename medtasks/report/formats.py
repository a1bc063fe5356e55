"""Tables as CSV, Markdown and LaTeX. Whatever a cell's text holds, it stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple, TypeVar

from medtasks.analysis.tables import Cell, Table
from medtasks.report.glossary import printable
from medtasks.runs.assessment import number

T = TypeVar("T")

_PAGE_WIDTH, _GAP = 345, 6  # in points: the text of LaTeX's article class, and the space between two columns
_LINES_A_PAGE = 40
_MOST_LINES = 8  # of a span
_FLOATS_AT_ONCE = 10  # LaTeX can hold back only a few dozen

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


class Span(NamedTuple):
    """A piece of a printed cell, which LaTeX starts on a line of its own."""

    text: str
    marks: str = ""  # raised after it
    is_bold: bool = False
    width: int = 14  # the most characters in a line of LaTeX


Row = Sequence[Sequence[Span]]


class Printed(NamedTuple):
    """A table for people. If LaTeX must split it, each part repeats the head, the foot and the first `keys` columns."""

    caption: str
    alignment: str  # "l", "c" or "r" for each column
    head: Row
    body: Sequence[Row]
    foot: Sequence[Row] = ()
    notes: Row = ()
    keys: int = 1


def cell_text(cell: Cell) -> str:
    return number(cell) if isinstance(cell, float) else "" if cell is None else str(cell)


def as_csv(table: Table) -> str:
    """Return a table with its numbers' full precision. Text that a spreadsheet would run gains a leading apostrophe."""
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in (table.columns, *table.rows):
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
    return text.getvalue()


def as_markdown(table: Printed) -> str:
    """Return a table with its notes, and no caption."""

    def marked_up(span: Span) -> str:
        text = _MARKDOWN.sub(r"\\\g<0>", printable(span.text)).translate(_HTML)
        return (f"**{text}**" if span.is_bold else text) + (f"<sup>{span.marks}</sup>" if span.marks else "")

    rows = table.notes, table.head, *table.body, *table.foot
    notes, head, *body = ([" ".join(map(marked_up, cell)) for cell in row] for row in rows)
    rule = ["---" if each == "l" else "--:" for each in table.alignment]
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body)) + "".join(f"\n{n}\n" for n in notes)


def as_latex(tables: Iterable[Printed]) -> str:
    floats = enumerate(chain.from_iterable(map(_floats, tables)), start=1)
    spaced = ("\\clearpage\n" * (count % _FLOATS_AT_ONCE == 0) + each for count, each in floats)
    return "\n".join([r"% Needs \usepackage{booktabs}", *spaced])


def _floats(table: Printed) -> Iterator[str]:
    """Lay a table out at 8 pt, in as many floats as it needs."""
    [head], body, foot = ([list(map(_lines, row)) for row in rows] for rows in ([table.head], table.body, table.foot))
    notes = " ".join(_latex_text(span.text) + _raised(span.marks) for note in table.notes for span in note)
    widths = [_GAP + max(map(_points, chain(*cells)), default=0) for cells in zip(head, *body, *foot, strict=True)]
    across = _runs(range(table.keys, len(head)), widths[table.keys :], _PAGE_WIDTH - sum(widths[: table.keys]))
    room = _LINES_A_PAGE - sum(map(_height, [head, *foot])) - len(notes) / 90
    for position, (columns, rows) in enumerate(product(across, _runs(body, map(_height, body), room))):
        shown = {at: table.alignment[at] for at in (*range(table.keys), *columns)}
        filled = [row for row in foot if any(row[at] for at in columns)]
        blocks = (
            "\n".join(" & ".join(_stacked(row[at], side) for at, side in shown.items()) + r" \\" for row in block)
            for block in ([head], rows, filled)
        )
        lines = [
            *(r"\begin{table*}[tp]", r"\centering\fontsize{8}{9.5}\selectfont\setlength{\tabcolsep}{3pt}"),
            rf"\caption{{{_latex_text(table.caption)}{' (continued)' * bool(position)}}}\smallskip",
            *(rf"\begin{{tabular}}{{{''.join(shown.values())}}}", r"\toprule"),
            *("\n\\midrule\n".join(filter(None, blocks)), r"\bottomrule", r"\end{tabular}"),
            *[rf"\par\smallskip\parbox{{\linewidth}}{{\raggedright {notes}}}"] * bool(notes),
            r"\end{table*}",
        ]
        yield "\n".join(lines) + "\n"


def _lines(cell: Sequence[Span]) -> list[str]:
    """Return a cell as lines of LaTeX, broken at spaces and within names."""
    lines = []
    for text, marks, is_bold, width in cell:
        found = re.findall(rf"\S.{{0,{width - 1}}}(?:(?<=\w[_/-])|(?= |$))|\S{{{width}}}", printable(text))
        shown = map(_latex_text, found[:_MOST_LINES] + ["…"] * (len(found) > _MOST_LINES))
        lines += [rf"\textbf{{{line}}}" if is_bold else line for line in shown]
        if lines:
            lines[-1] += _raised(marks)
    return lines


def _latex_text(text: str) -> str:
    """Escape a text for any TeX engine. A character that LaTeX's own fonts lack is written as its code point."""

    def escaped(character: str) -> str:
        if character in _LATEX or character.isascii():
            return _LATEX.get(character, character)
        parts = unicodedata.normalize("NFD", character)
        if (letter := parts[0]).isascii() and letter.isalpha() and parts[1:] in _ACCENTS:
            return f"\\{_ACCENTS[parts[1:]]}{{{letter}}}"
        return f"{{[}}U+{ord(character):04X}{{]}}"

    latex = re.sub("-(?=-)", "-{}", "".join(map(escaped, unicodedata.normalize("NFC", printable(text)))))
    return re.sub(r"(?<![^ (])-(?=\d)", "$-$", latex)


def _raised(marks: str) -> str:
    return marks and rf"\textsuperscript{{{_latex_text(marks)}}}"


def _stacked(lines: Sequence[str], alignment: str) -> str:
    joined = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{alignment}@{{}}}}{joined}\end{{tabular}}" if len(lines) > 1 else joined


def _height(row: Sequence[Sequence[str]]) -> int:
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
