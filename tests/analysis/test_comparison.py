import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import medtasks
from medtasks.analysis.comparison import ControlEffect
from medtasks.analysis.differences import ComparisonTable
from medtasks.core.errors import DataError
from tests.support.results import quiz, run_of

DRAWS = np.random.default_rng(0).random((2, 120))
GOOD, WORSE = DRAWS[0] < 0.7, DRAWS[1] < 0.58


def compared(first, second):
    [row] = medtasks.compare(run_of(first), run_of(second)).itertuples()
    return row


def test_independent_items_get_the_paired_t_test():
    gap, reference = compared(quiz(GOOD), quiz(WORSE)), stats.ttest_rel(100.0 * GOOD, 100.0 * WORSE)
    assert gap.difference == pytest.approx(100 * (GOOD.mean() - WORSE.mean()))
    assert (gap.low, gap.high) == pytest.approx(reference.confidence_interval(), abs=0.8)
    assert gap.p == pytest.approx(reference.pvalue, abs=0.03)


def test_pairing_finds_a_small_steady_gain_but_not_one_of_five_patients():
    def gap(changed):
        return compared(quiz(np.arange(400) < 200 + changed), quiz(np.arange(400) < 200))

    assert gap(12).separated
    assert not gap(5).separated
    assert gap(5).p == pytest.approx(stats.binomtest(5, 5).pvalue)


def test_a_comparison_names_whatever_bars_a_run_from_ranking():
    whole = quiz(GOOD)
    cut = replace(whole, replies=[medtasks.Reply("First, the", "length")] * 30 + whole.replies[30:])
    assert "marked unanswered" in compared(whole, cut).notes


def test_conditions_pair_on_ids_and_their_tests_are_corrected_together():
    run = run_of(quiz(GOOD, name="related"), quiz(WORSE, name="unrelated"), quiz(~GOOD, name="none"), quiz([1] * 9))
    gaps = list(medtasks.compare(run).itertuples())
    smallest = min(gaps, key=lambda gap: gap.p)
    assert len(gaps) == 3
    assert smallest.p_holm == pytest.approx(3 * smallest.p)
    assert compared(quiz(GOOD, name="related"), quiz(WORSE, name="unrelated")).task == "related against unrelated"


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (quiz(GOOD[:100]), "120 and 100, with 100 in common"),
        (quiz(GOOD, data="other"), "questions, answers or image files"),
        (quiz(GOOD, data="other", control="blind"), "questions, answers or image files"),
        (quiz(GOOD, data="other", spec={"version": 2}), "different versions"),
        (quiz(GOOD, stamps=("sample",)), "only one is on sample data"),
        (quiz(GOOD[:100], name="other"), "No two tasks hold the same items"),
    ],
)
def test_different_items_are_refused(other, cause):
    with pytest.raises(DataError, match=cause):
        compared(quiz(GOOD), other)


def test_different_settings_are_said():
    other = quiz(GOOD, regime="finetuned", judge_model="b", data_dir="/b", spec={"method": "likelihood"})
    assert compared(quiz(GOOD, judge_model="a"), other).notes == (
        "The two differ in method (generation against likelihood), regime (zero_shot against finetuned), "
        "judge_model (a against b)."
    )


def test_the_image_earns_what_its_own_control_loses():
    def gain(model="m", **options):
        runs = run_of(quiz(np.arange(100) < 80), model="m"), run_of(quiz(np.arange(100) < 60, **options), model=model)
        table = ComparisonTable.of(runs)
        return ControlEffect.of(table, *table.results)

    found = gain(control="blind")
    assert found.gain.difference == pytest.approx(20)
    assert [gain(), gain(control="rotate"), gain("other", control="blind")] == [None] * 3


def test_two_versions_with_the_same_items_are_compared_and_named():
    assert compared(quiz(GOOD), quiz(GOOD, spec={"version": 2})).notes == "The two differ in version (1 against 2)."


@pytest.mark.parametrize(("others", "p_holm"), [([], 2 / 2**6), ([75, 74], 6 * 2 / 2**6)])
def test_compare_the_ranks_the_table_and_the_page_give_one_verdict(others, p_holm, tmp_path):
    """Two models differ on six items of one of three tasks. Further runs join the family, ranked or not."""

    def model(name, right, **settings):
        tasks = zip("abc", (right, 70, 70), strict=True)
        return run_of(*(quiz(np.arange(100) < n, name=task, data=task, **settings) for task, n in tasks), model=name)

    runs = [model("new", 76), model("old", 70), *(model(f"m{n}", n, control="blind") for n in others)]
    row, separated = next(medtasks.compare(*runs).itertuples()), not others
    assert (row.task, row.separated) == ("a", separated)
    assert row.p_holm == pytest.approx(p_holm)
    assert ComparisonTable.of(runs).boards()[0].places[1].rank_best == 1 + separated
    standings = pd.read_csv(io.StringIO(medtasks.table(runs, "csv")), index_col="model")["a accuracy standing"]
    assert standings["old"] == ("below the best" if separated else "not told apart")
    medtasks.write_report(runs, tmp_path / "r.html", items=False)
    assert pd.read_csv(tmp_path / "r.leaderboard.csv")["rank_best"][1] == 1 + separated


def test_a_difference_reads_the_same_from_either_side():
    table = ComparisonTable.of([run_of(quiz(GOOD)), run_of(quiz(WORSE))])
    back, direct = table.difference(*table.results[::-1], "accuracy"), compared(quiz(WORSE), quiz(GOOD))
    assert (back.first, back.difference, *back.interval, back.p) == pytest.approx(
        (direct.first_value, direct.difference, direct.low, direct.high, direct.p)
    )
