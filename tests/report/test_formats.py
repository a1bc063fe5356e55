import csv
import io

import pytest

from medtasks.analysis.tables import Table
from medtasks.core.metric import Metric
from medtasks.report.formats import Printed, Span, as_csv, as_latex, as_markdown
from medtasks.report.tables import in_plain_words

PLAIN = Metric.undeclared("value")


def table(*cells):
    return Table("t", "A caption", [f"c_{n}" for n in range(len(cells))], [cells], [PLAIN])


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\r=1", "\n=1", "＝1"])
def test_a_formula_stays_text_and_a_negative_number_a_number(text):
    _, row = csv.reader(io.StringIO(as_csv(table(text, -1.25, 'a,"b";=1\r\n=2', None)), newline=""))
    assert row == [f"'{text}", "-1.25", 'a,"b";=1\r\n=2', ""]


def test_markdown_keeps_text_in_its_cell():
    last = as_markdown(in_plain_words(table("a|b\\|\n<img> [x](y) *z* _w_ top1_acc", 0.5, None))).splitlines()[-1]
    assert last == r"| a\|b\\\| &lt;img&gt; \[x\](y) \*z\* \_w\_ top1_acc | 0.500 |"


def test_latex_runs_no_command_of_a_cell():
    latex = as_latex([in_plain_words(table("[1] \\input{x}\n\n50% & $a_b^c$ #~", -12.34))])
    assert r"\begin{tabular}{lr}" in latex
    assert "$-$12.3" in latex
    cell = r"{[}1{]} \textbackslash{}input\{x\} 50\% \& \$a\_b\textasciicircum{}c\$ \#\textasciitilde{}"
    assert cell in latex.replace(r" \\ ", " ")


def test_a_papers_row_is_only_in_the_floats_where_it_has_a_figure():
    def row(*texts):
        return [[Span(text, width=60)] * bool(text) for text in texts]

    head, body, foot = row("Model", "a" * 60, "b" * 60), [row("Ours", "1", "2")], [row("Theirs", "", "61.8")]
    _, *floats = as_latex([Printed("Scores", "lcc", head, body, foot)]).split(r"\begin{table*}")
    assert [("Ours" in each, "Theirs" in each) for each in floats] == [(True, False), (True, True)]


def test_notes_are_printed_once_below_their_table():
    noted = Table("t", "A caption", ["name", "notes"], [["a", "Few items."], ["b", "Few items."]], [PLAIN] * 2)
    texts = as_markdown(in_plain_words(noted)), as_latex([in_plain_words(noted)]), as_csv(noted)
    assert [text.count("Few items.") for text in texts] == [1, 1, 2]
