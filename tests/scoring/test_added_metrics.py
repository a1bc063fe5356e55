"""Balanced accuracy, kappa, the overlap of short answers, and F1 over boxes."""

from itertools import combinations, permutations

import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score

from medtasks.core.options import Options
from medtasks.metrics.overlap import iou_matrix, published_recall, token_f1
from medtasks.scoring.choice import Choice, ChoiceScorer
from medtasks.scoring.grounded import BoxScorer, Grounded, GroundedAnswer, GroundedScorer
from medtasks.scoring.judge import JudgeOptions
from medtasks.scoring.short_answer import ShortAnswer, ShortAnswerScorer
from tests.support.scoring import scored
from tests.support.servers import stub

SCALE = ("none", "mild", "moderate", "severe")


def graded(truth, named):
    orders = [np.random.default_rng(n).permutation(4).tolist() for n in range(len(truth))]
    pairs = list(zip(orders, truth, strict=True))
    golds = [
        Choice(dict(zip("ABCD", (SCALE[g] for g in order), strict=True)), "ABCD"[order.index(t)], SCALE)
        for order, t in pairs
    ]
    replies = ["" if grade is None else "ABCD"[order.index(grade)] for order, grade in zip(orders, named, strict=True)]
    return scored(ChoiceScorer(Options()), golds, replies)


@pytest.mark.parametrize("seed", range(5))
def test_balanced_accuracy_and_kappa_equal_scikit_learn_s_under_any_weights(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice(4, 80, p=(0.5, 0.2, 0.2, 0.1))
    named, weights = np.clip(truth + rng.integers(-1, 2, 80), 0, 3), rng.exponential(size=80)
    found = graded(truth.tolist(), named.tolist()).aggregate(weights[None])
    assert found["balanced_accuracy"] == pytest.approx(
        100 * balanced_accuracy_score(truth, named, sample_weight=weights)
    )
    assert found["kappa"] == pytest.approx(cohen_kappa_score(truth, named, weights="quadratic", sample_weight=weights))


def test_an_unread_grade_counts_as_the_farthest_and_one_answer_for_all_earns_chance():
    truth = [0, 0, 0, 1, 2, 3]
    assert graded(truth, [None, 0, 0, 1, None, 3]).values == graded(truth, [3, 0, 0, 1, 0, 3]).values
    assert graded(truth, [0] * 6).values == {"accuracy": 50, "balanced_accuracy": 25, "kappa": pytest.approx(0)}
    assert np.isnan(graded([1, 1], [1, 2]).values["kappa"])


@pytest.mark.parametrize(
    ("reply", "answer", "f1", "recall"),
    [
        ("The left lung.", "Left Lung", 1, 1),
        ("It is a computed tomography (CT) scan.", "CT", 2 / 7, 1),
        ("two", "2", 1, 1),
        ("lung lung lung", "left lung", 2 / 5, 3 / 4),
        ("x-ray", "X ray", 1, 1),
        ("2.5 cm", "25 cm", 1 / 2, 1 / 2),
        ("", "lung", 0, 0),
    ],
)
def test_the_overlap_of_short_answers(reply, answer, f1, recall):
    assert (token_f1(reply, answer), published_recall(reply, answer)) == pytest.approx((f1, recall))


def test_token_f1_equals_rouge_1_on_plain_words():
    words = np.random.default_rng(0).choice(["Left", "right", "lung", "lobe", "mass."], (60, 7))
    for reply, answer in ((" ".join(row[:4]), " ".join(row[4:])) for row in words):
        assert token_f1(reply, answer) == pytest.approx(RougeScorer(["rouge1"]).score(answer, reply)["rouge1"].fmeasure)


def test_a_judge_rates_only_the_open_answers():
    golds = [ShortAnswer("Is it?", "yes", True), ShortAnswer("Where?", "left lung", False)]
    with stub(lambda text: "10 4") as judge:
        scorer = ShortAnswerScorer(JudgeOptions(judge_url=judge.url, judge_model="m"))
        values = scored(scorer, golds, ["Yes, it is.", "the lung"]).values
    assert len(judge.requests) == 1
    assert [values[name] for name in ("open_judge", "open_recall", "token_f1")] == pytest.approx([40, 50, 250 / 3])


def located(*boxes):
    return Grounded("open", "Where?", {}, "", "", boxes, (1, 1), "", "")


@pytest.mark.parametrize("seed", range(5))
def test_v_f1_equals_the_best_of_all_pairings(seed):
    low = np.random.default_rng(seed).uniform(0, 0.4, (7, 2))
    boxes = tuple(map(tuple, np.hstack([low, low + 0.5])))
    overlaps = iou_matrix(boxes[:4], boxes[4:])
    best = max(overlaps[rows, range(3)].sum() for rows in permutations(range(4), 3))
    [found] = GroundedScorer(Options()).statistics([located(*boxes[4:])], [GroundedAnswer("", boxes[:4])])["v_f1"]
    assert found == pytest.approx(100 * 2 * best / 7)


def test_a_grid_of_boxes_ranks_below_one_rough_box():
    golds, sides = [located((0.2, 0.2, 0.6, 0.6))], [(a / 10, b / 10) for b in range(11) for a in range(b)]
    grid = tuple((x1, y1, x2, y2) for x1, x2 in sides for y1, y2 in sides)
    found = GroundedScorer(Options()).statistics(
        golds * 2, [GroundedAnswer("", each) for each in (grid, ((0.2, 0.2, 0.6, 0.4),))]
    )
    assert list(found["v_score"]) == pytest.approx([100, 50])
    assert list(found["v_f1"]) == pytest.approx([200 / (1 + len(grid)), 50])


def test_an_item_with_no_box_counts_towards_v_f1_alone():
    golds = [located((0, 0, 0.5, 0.5)), located(), located(), located()]
    found = scored(BoxScorer(Options()), golds, ["[[0, 0, 112, 112]]", "[]", "[[0, 0, 9, 9]]", "I cannot tell."])
    assert (found.values["v_score"], found.values["v_f1"], found.counts["unparsed"]) == (100, 50, 1)
    assert found.floors()["no box"]["v_f1"] == 75
    assert scored(BoxScorer(Options()), golds[1:], ["None."] * 3).ceiling == {"v_f1": 100}


@pytest.mark.parametrize(("scale", "named"), [(1, "xy-1"), (896, "xy-896"), (1000, "qwen3-vl")])
def test_exact_boxes_on_another_scale_have_no_score_until_it_is_named(scale, named):
    golds, replies = [located((1 / 3, 1 / 3, 2 / 3, 0.5))], [str([[scale / 3, scale / 3, scale * 2 / 3, scale / 2]])]
    assumed = scored(BoxScorer({}), golds, replies)
    assert np.isnan([assumed.values[name] for name in ("v_score", "v_f1", "box_precision")]).all()
    assert "box_convention=xy-1000" in assumed.metrics["v_f1"].undefined
    assert scored(BoxScorer({"box_convention": named}), golds, replies).values["v_f1"] == pytest.approx(100)
    assert scored(BoxScorer({"box_convention": "xy-224"}), golds, replies).values["v_f1"] == 0


@pytest.mark.parametrize(
    ("model", "reply", "convention"),
    [
        ("qwen2_5_vl /models/mine", "[299, 299, 597, 448]", "qwen2.5-vl"),
        ("Qwen/Qwen3-VL-8B-Instruct", "[333, 333, 667, 500]", "qwen3-vl"),
        ("qwen2_5_vl tuned", "[75, 75, 149, 112]", "prompted"),
        ("qwen2_5_vl", "[0.3, 0.3, 0.7, 0.5]", "prompted"),
        ("microsoft/maira-2", "<x33><y33><x66><y49>", "maira-2"),
        ("smolvlm", "[299, 299, 597, 448]", None),
    ],
)
def test_a_family_s_convention_is_taken_where_the_replies_bear_it_out(model, reply, convention):
    assert BoxScorer({}).options_for(model, [reply]).get("box_convention") == convention


def test_a_grid_of_boxes_does_not_lead_a_rough_model():
    golds, edges = [located((0.2, 0.2, 0.6, 0.7))], list(combinations(range(0, 225, 28), 2))
    grid = str([[x1, y1, x2, y2] for x1, x2 in edges for y1, y2 in edges])
    many, rough = (scored(BoxScorer({}), golds, [reply]) for reply in (grid, "[[60, 60, 160, 180]]"))
    headline, *_ = many.main(["v_score"])
    assert many.values["v_score"] > rough.values["v_score"]
    assert many.values[headline] < 1 < rough.values[headline]
