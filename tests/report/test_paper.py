import csv
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from medtasks.core.errors import OptionError
from medtasks.report import paper_table
from medtasks.report.contents import Contents
from medtasks.report.formats import as_markdown
from medtasks.report.tables import for_people, in_plain_words
from tests.support.report import erring, on_tasks, scoring
from tests.support.results import quiz, run_of


def rows(*runs, **flags):
    return {row["model"]: row for row in csv.DictReader(paper_table(runs, "csv", **flags).splitlines())}


def column(table, name):
    return {model: row[name] for model, row in table.items() if model != "baseline"}


def test_the_best_is_bold_and_those_not_told_from_it_are_marked():
    lines = paper_table([scoring(30, "weak"), scoring(80, "best"), scoring(78, "close")]).splitlines()
    assert [re.sub(r" \([\d., ]+\)", " (…)", line) for line in lines[:6]] == [
        "| Model | quiz: Accuracy (%) |",
        "| --- | --: |",
        "| weak | 30.0 (…) |",
        "| best | **80.0** (…) |",
        "| close | 78.0<sup>†</sup> (…) |",
        "| Baseline | 25.0 |",
    ]


def test_what_was_not_tested_is_not_marked_as_equal():
    runs = [run_of(quiz([right] * 6), model=str(right)) for right in (True, False)]
    assert column(rows(*runs), "quiz accuracy standing") == {"True": "best", "False": "not tested"}
    assert "†" not in paper_table(runs)
    assert "Not tested for a difference" in paper_table(runs)


def test_a_footnote_stands_once_on_the_row_or_column_that_bears_it_throughout():
    runs = [run_of(quiz([right] * 6, name="few"), quiz([right] * 40), model=str(right)) for right in (True, False)]
    lines = paper_table([*runs, on_tasks("cut", 10, 20, stamps=("limited",))]).splitlines()
    assert [re.findall(r"(\S+)<sup>(.*?)</sup>", line) for line in lines[:5]] == [
        [("(%)", "a")],
        *([], [], []),
        [("cut", "b")],
    ]


def test_the_lowest_error_is_the_best():
    table = rows(run_of(erring(0.4), model="dull"), run_of(erring(0.1), model="sharp"))
    assert column(table, "quiz brier standing")["sharp"] == "best"


def test_a_result_is_compared_only_with_its_like():
    runs = [scoring(60, "a"), scoring(30, "b"), scoring(90, "tuned", regime="finetuned")]
    table = rows(*runs, scoring(99, "cut", stamps=("limited",)))
    assert list(column(table, "quiz accuracy standing").values()) == ["best", "below the best", *["not ranked"] * 2]
    assert table["tuned"]["quiz accuracy notes"] == "Ranked apart, with tuned for the task: yes."
    assert table["cut"]["quiz accuracy notes"] == "Only some of the task's items were run; not ranked."


def test_mean_rank_is_over_the_tasks_that_all_have_and_shares_equal_ranks():
    runs = on_tasks("a", 90, 50, 10), on_tasks("b", 80, 50), on_tasks("c", 70, 60, 99)
    assert column(rows(*runs), "mean_rank") == {"a": "1.75", "b": "2.25", "c": "2.0"}
    assert "Mean rank is over the 2 tasks" in paper_table(runs)


def test_one_models_runs_on_different_tasks_share_a_row_unless_the_weights_differ():
    first, second = (run_of(quiz([True] * 4, name=name), config={"model_revision": "v1"}) for name in "xy")
    assert list(rows(first, second)) == ["org/model", "baseline"]
    assert len(rows(first, run_of(*second.tasks.values(), config={"model_revision": "v2"}))) == 3


def test_runs_with_other_options_keep_their_own_rows_and_are_named_by_them():
    runs = (run_of(quiz([True] * 4, name=name, fraction=fraction)) for name, fraction in (("x", 0.1), ("y", 1.0)))
    assert list(rows(*runs)) == ["org/model · fraction 0.1", "org/model · fraction 1.0", "baseline"]


def test_replicates_are_one_row_with_their_spread():
    scores = {"good": (80, 85, 90), "uneven": (50, 60, 79), "poor": (10, 20, 30)}
    runs = [
        replace(scoring(percent, model, seed=seed), origin=Path(f"seed{seed}"))
        for model, percents in scores.items()
        for seed, percent in enumerate(percents)
    ]
    table = rows(*runs)
    assert list(column(table, "quiz accuracy standing").items()) == [
        ("good (3 replicates)", "best"),
        ("uneven (3 replicates)", "not told apart"),
        ("poor (3 replicates)", "below the best"),
    ]
    assert "| good (3 replicates) | **85.0** ± 5.0 |" in paper_table(runs)
    assert "tuned-… (2 replicates)" in rows(scoring(60, "tuned-1"), scoring(70, "tuned-2"), replicates=True)


def test_other_metrics_can_be_columns_and_an_outside_score_says_so():
    task = replace(erring(0.1), outside={"radgraph": np.linspace(0, 1, 40)})
    head = paper_table([run_of(task)], metrics=["auroc", "brier", "radgraph"]).splitlines()[0]
    assert head == "| Model | quiz: AUROC | quiz: Brier score ↓ | quiz: radgraph (outside) |"
    with pytest.raises(OptionError, match="Did you mean 'auroc'"):
        paper_table([run_of(task)], metrics=["AUROC"])
    with pytest.raises(OptionError, match="latex, markdown, csv"):
        paper_table([run_of(task)], "word")


def test_a_models_name_stays_text():
    run = scoring(50, "=a|b <i>")
    assert "'=a|b <i>" in rows(run)
    assert "| =a\\|b &lt;i&gt; |" in paper_table([run])


def test_a_printed_table_gives_a_small_percentage_its_unit_and_digits():
    [scores, *_] = for_people(Contents([run_of(quiz([1] + [0] * 124))]))
    assert "| Accuracy (%) | 0.8 |" in as_markdown(in_plain_words(scores))


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler")
@pytest.mark.parametrize("options", ["", "twocolumn"])
def test_the_latex_compiles_within_the_page_and_prints_names_as_they_are(report, tmp_path, options):
    names = ["[1] 50% & $x^2$ #{a}", '*Médecin-β--模型_~|"', "plain"]
    runs = [on_tasks(name, *range(50 + n, 60 + n), stamps=("limited",) * (n == 2)) for n, name in enumerate(names)]
    beside = report(*runs).path.with_suffix(".tables.tex").read_text()
    assert beside.startswith(paper_table(runs, "latex"))
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}Text.{beside}\end{{document}}")
    for line in ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"], ["pdftotext", "paper.pdf"]:
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, check=False)
        assert done.returncode == 0, (tmp_path / "paper.log").read_text(errors="replace")[-2000:]
    assert not re.search("Overfull|Float too large", (tmp_path / "paper.log").read_text(errors="replace"))
    assert not re.search("resizebox|scriptsize|tiny", beside)
    printed = (tmp_path / "paper.txt").read_text()
    assert all(text in printed for text in ("[1] 50% & $x", "#{a}", "β--[U+6A21]", "quiz9", "Baseline"))
