from dataclasses import replace
from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medtasks.core.errors import OptionError
from medtasks.scoring.grounded import Grounded, GroundedOptions, GroundedScorer
from tests.support import scoring

OPTIONS = {"A": "Effusion", "B": "Mass", "C": "Edema", "D": "Free air"}
CLOSED = Grounded("closed", "Is it?", {}, "Yes.", "It is.", ((0, 0, 0.5, 0.25),), (0.8, 1), "size", "Report.")
SINGLE = replace(CLOSED, form="single", options=OPTIONS, answer="C")
MULTI = replace(SINGLE, form="multi", answer="A, C")


def scored(golds, replies, **options):
    return scoring.scored(GroundedScorer(GroundedOptions(**options)), golds, replies)


@pytest.mark.parametrize(
    ("gold", "reply"),
    [
        (CLOSED, "<answer> Yes. <reason> No other cause is seen. <location> [[0, 0, 112, 56]]"),
        (CLOSED, '```json\n{"answer": "yes", "reason": "No doubt.", "location": [[0, 0, 112, 56]]}\n```'),
        (CLOSED, "Yes, at (0, 0), (112, 56)."),
        (CLOSED, "Yes [[0, 0, 112, 56]]"),
        (CLOSED, "[[0, 0, 112, 56]] Yes."),
        (CLOSED, "<answer> Yes [0, 0, 112, 56]"),
        (CLOSED, "<|box_start|>(0,0),(112,56)<|box_end|> Yes"),
        (replace(CLOSED, answer="No."), "No <box>[[0, 0, 112, 56]]</box>"),
        (replace(CLOSED, answer="No."), "No<loc0000><loc0000><loc0112><loc0056>"),
        (SINGLE, "C [[0, 0, 112, 56]]"),
        (SINGLE, "<answer> C <reason> Not a mass, so not B. <location> [[0, 0, 112, 56]]"),
        (SINGLE, "**Answer:** Edema\n**Reason:** No effusion.\n**Location:** [0, 0, 112, 56]"),
        (MULTI, "<answer> [C, A] <reason> B is absent. <location> [[0, 0, 112, 56]]"),
        (MULTI, '{"answer": ["A", "C"], "bbox_2d": [0, 0, 112, 56]}'),
        (MULTI, "A, C [0, 0, 112, 56]"),
        (MULTI, "There is effusion and edema, in [0, 0, 112, 56]."),
    ],
)
def test_formatting_costs_no_right_answer(gold, reply):
    values = scored([gold], [reply]).values
    assert (values["a_score"], values["v_score"]) == (100, 100)


@pytest.mark.parametrize(("gold", "reply"), [(MULTI, "A"), (MULTI, "A, B, C"), (SINGLE, "A"), (CLOSED, "No.")])
def test_only_the_exact_answer_is_right(gold, reply):
    result = scored([gold], [reply])
    assert (result.values["a_score"], result.counts["unparsed"], result.counts["without_boxes"]) == (0, 0, 1)


def test_boxes_count_without_an_answer_and_extra_ones_lower_only_precision():
    result = scored([CLOSED], ["<location> [[0, 0, 112, 56], [200, 200, 230, 230]]"])
    assert [result.values[name] for name in ("a_score", "v_score", "box_precision")] == [0, 100, 50]
    assert (result.counts["unparsed"], result.counts["clipped_boxes"]) == (1, 1)


def test_topics_and_floors():
    result = scored([MULTI, MULTI, replace(MULTI, topic="view", answer="B")], ["A, C", "B", "B [0, 0, 56, 56]"])
    topics = {name: value for name, value in result.values.items() if name.endswith(("size", "view"))}
    assert topics == {"a_score_size": 50, "a_score_view": 100, "v_score_size": 0, "v_score_view": 50}
    floors = result.floors()
    assert floors["chance"]["a_score"] == pytest.approx(100 / 15)
    assert floors["the commonest answer"]["a_score"] == pytest.approx(200 / 3)
    assert floors["the whole frame"]["v_score"] == 12.5


def test_a_copy_whose_images_are_all_square_is_noted():
    square = replace(CLOSED, filled=(1, 1))
    for golds, noted in (([square, square], True), ([square, CLOSED], False)):
        result = scored(golds, ["", ""])
        assert ("is square" in " ".join(result.scorer.notes(golds, result.statistics))) == noted


def test_a_gold_box_with_no_area_lowers_the_ceiling():
    gold = replace(CLOSED, boxes=(*CLOSED.boxes, (0, 0, 0, 0)))
    assert GroundedScorer(GroundedOptions()).ceiling([gold]) == {"a_score": 100, "v_score": 50, "v_f1": 50}


@pytest.mark.parametrize("name", ["qwen", "xy-0", "zx-10", "1000"])
def test_an_unknown_convention_lists_the_presets(name):
    with pytest.raises(OptionError, match="paligemma"):
        GroundedOptions.pick({"box_convention": name})


spans = st.lists(st.integers(0, 8), min_size=2, max_size=2, unique=True).map(sorted)
boxes = st.tuples(spans, spans).map(lambda axes: (axes[0][0], axes[1][0], axes[0][1], axes[1][1]))


@given(st.lists(boxes, min_size=1, max_size=3), st.lists(boxes, max_size=4))
def test_v_score_is_the_best_of_all_matchings(golds, said):
    def iou(*pair):
        first, second = (set(product(range(x1, x2), range(y1, y2))) for x1, y1, x2, y2 in pair)
        return len(first & second) / len(first | second)

    padded = said + [(0, 0, 0, 0)] * len(golds)
    best = max(sum(map(iou, golds, picked)) for picked in permutations(padded, len(golds)))
    gold = replace(CLOSED, boxes=tuple(tuple(edge / 8 for edge in box) for box in golds))
    values = scored([gold], [f"Yes. {said}"], box_convention="xy-8").values
    assert values["v_score"] == pytest.approx(100 * best / len(golds))
