from medtasks.report.contents import Contents
from medtasks.report.overview import Overview
from medtasks.report.prose import summary
from tests.support.report import erring, on_tasks, scoring
from tests.support.results import quiz, run_of


def said(*runs):
    return list(summary(Overview(Contents(runs))))


def test_it_says_who_leads_on_what_and_whether_that_is_real():
    assert said(on_tasks("weak", 40, 79, 30), on_tasks("strong", 90, 80, 25)) == [
        "strong leads, with a mean rank of 1.33 over 3 tasks.",
        "strong has the best score on quiz0 and quiz1. "
        "The lead holds in paired tests against every rival on quiz0; it may be chance on quiz1.",
        "weak has the best score on quiz2. The lead may be chance.",
        "strong beats the baseline, which sees no image, on quiz0 and quiz1.",
        "strong is not shown to beat the baseline, which sees no image, on quiz2.",
    ]


def test_no_lead_is_claimed_for_a_tie_an_untested_gap_or_runs_that_are_not_ranked():
    assert said(scoring(60, "a"), scoring(60, "b"))[0] == "a and b tie for the best score on quiz."
    assert "The lead was not tested." in said(*(run_of(quiz([it] * 6), model=str(it)) for it in (True, False)))[0]
    [only] = said(*(scoring(percent, str(percent), stamps=("sample",)) for percent in (20, 90)))
    assert only.startswith("No model leads")


def test_a_task_that_is_ranked_apart_leaves_the_mean_rank_of_the_others():
    apart = [run_of(quiz([True] * 20, name="odd", seed=1), model=name) for name in "ab"]
    overview = Overview(Contents([on_tasks("a", 50, 50), on_tasks("b", 90, 80), on_tasks("c", 70, 60), *apart]))
    assert [overview.mean_ranks.get(row) for row in overview.best_first] == [1, 2, 3, None, None]


def test_a_task_with_several_columns_is_spoken_of_once():
    runs = [run_of(erring(by), model=model) for model, by in (("sharp", 0.1), ("dull", 0.4))]
    assert list(summary(Overview(Contents(runs), ["brier", "auroc"]))) == said(*runs)


def test_a_model_with_its_controls_is_set_against_the_baseline():
    assert said(scoring(30, control="blind", stamps=("control",)), scoring(80)) == [
        "org/model beats the baseline, which sees no image, on quiz."
    ]
