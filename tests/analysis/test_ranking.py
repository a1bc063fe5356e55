import numpy as np

from medtasks.analysis.differences import ComparisonTable
from tests.support.results import quiz, run_of


def rank(runs):
    table = ComparisonTable.of(runs)
    return table.boards(), [each for each in table.results if each.why_unranked]


def entry(model, right, **settings):
    return run_of(quiz(np.arange(100) < right, **settings), model=model)


def test_models_that_the_test_cannot_separate_tie():
    [board], unranked = rank([entry("weak", 30), entry("best", 80), entry("close", 78)])
    places = [
        (p.outcome.run.model, p.rank, p.rank_best, [each.run.model for each in p.tied_with]) for p in board.places
    ]
    assert places == [("best", 1, 1, ["close"]), ("close", 2, 1, ["best"]), ("weak", 3, 3, [])]
    assert not unranked


def test_unlike_runs_are_kept_apart():
    unlike = [{"regime": "finetuned"}, {"data": "other"}, {"spec": {"method": "likelihood"}}, {"spec": {"version": 2}}]
    unlike += [{"judge_model": "a"}, {"cleaning": "none"}]
    alike = [entry("a", 50), entry("b", 50, data_dir="/elsewhere", judge_url="http://127.0.0.1/v1", judge_workers=2)]
    boards, [apart] = rank([*alike, *(entry("c", 50, **each) for each in unlike), entry("d", 99, stamps=("limited",))])
    assert sorted(len(board.places) for board in boards) == [1] * len(unlike) + [2]
    assert (apart.run.model, apart.why_unranked) == ("d", ("limited",))
