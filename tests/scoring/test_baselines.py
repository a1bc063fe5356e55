from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

from medtasks.core.item import Item
from medtasks.core.options import Options
from medtasks.scoring.baselines import GRID_BOXES, Solved, commonest_words, fixed_boxes, nearest_answers, patient_folds
from medtasks.scoring.choice import Choice, ChoiceScorer, OptionScorer
from medtasks.scoring.closed_or_open import ClosedOrOpen, ClosedOrOpenScorer
from medtasks.scoring.grounded import Grounded, GroundedAnswer, GroundedScorer
from medtasks.scoring.scored import Scored
from medtasks.scoring.short_answer import ShortAnswer, ShortAnswerScorer
from tests.support.running import prepare


def earned(scorer, golds, metric, patients=None, attributes=None):
    rows = zip(golds, patients or range(len(golds)), attributes or [{}] * len(golds), strict=True)
    items = [Item("", str(patient), "", (), gold, "", attributes=known) for gold, patient, known in rows]
    floors = Scored.of(scorer(Options()), items, [""] * len(items)).floors()
    return {name: values.get(metric) for name, values in floors.items()}


def shuffled(right, wrong, turn):
    place = turn % (len(wrong) + 1)
    return Choice.lettered([*wrong[:place], right, *wrong[place:]], place)


def test_an_option_that_the_others_were_made_from_is_found():
    golds = [shuffled(f"1: a{n}, 2: b{n}", [f"1: a{n}, 2: other", f"1: other, 2: b{n}"], n) for n in range(12)]
    assert earned(OptionScorer, golds, "accuracy")["the option most like the others"] == 100


def test_a_word_that_marks_the_right_option_is_found():
    golds = [shuffled(f"stable {n}", [f"much worse {n}", f"better {n}"], n) for n in range(30)]
    assert earned(OptionScorer, golds, "accuracy")["the options' words"] == 100
    mixed = [ClosedOrOpen("?", f"{gold.answer}: {gold.text}", gold) for gold in golds] + [ClosedOrOpen("?", "open")]
    assert earned(ClosedOrOpenScorer, mixed, "closed_acc")["the options' words"] == 1


def test_a_patient_s_own_items_teach_no_strategy():
    golds = [shuffled(f"w{n // 6}", [f"x{n // 6}", f"y{n // 6}"], n) for n in range(60)]
    assert earned(OptionScorer, golds, "accuracy")["the options' words"] > 90
    assert earned(OptionScorer, golds, "accuracy", [n // 6 for n in range(60)])["the options' words"] < 40
    assert commonest_words(["left left lung", "heart", "heart valve"], "abb", 1) == ["heart", "left", "left"]
    assert fixed_boxes([[(0, 0, 1, 1)], [(0, 0, 0.5, 0.5)]], "ab", 2) == [((0, 0, 0.5, 0.5),), ((0, 0, 1, 1),)]
    solved = [Solved("Is the heart large?", "a", "yes"), Solved("Is the heart small?", "b", "no")]
    asked = [Solved("is the heart LARGE", "c", "?"), solved[0], Solved("Is the heart large?", "c", "?", "other kind")]
    assert nearest_answers([*solved, Solved("Where?", "c", "left")], asked) == ["yes", "no", None]


def test_attributes_that_tell_the_class_are_found():
    golds = [shuffled(*(("prostate", ["ovary"]), ("ovary", ["prostate"]))[n % 2], n // 2) for n in range(80)]
    sexes = [{"sex": "MF"[n % 2]} for n in range(80)]
    assert earned(ChoiceScorer, golds, "accuracy", attributes=sexes)["attributes alone"] == 100


def test_the_commonest_words_earn_recall_and_little_f1():
    golds = [
        ShortAnswer(f"Where is {n}?", f"{side} {organ}", False)
        for n in range(3)
        for side, organ in product(("left", "right"), ("lung", "kidney", "lobe"))
    ]
    assert earned(ShortAnswerScorer, golds, "open_recall")["the 60 commonest words"] == 100
    assert earned(ShortAnswerScorer, golds, "token_f1")["the 60 commonest words"] == pytest.approx(100 * 4 / 7)


def test_the_nearest_training_question_travels_with_the_items(sample):
    prepared = prepare("multimed_vqa", sample("vqa_rad", "slake", "path_vqa"))
    assert all(item.guesses["the nearest training question"] for item in prepared.items)
    sure = [replace(item, guesses=dict.fromkeys(item.guesses, item.target)) for item in prepared.items]
    floors = Scored.of(prepared.setup.scorer(), sure, [""] * len(sure)).floors()
    assert floors["the nearest training question"]["accuracy"] == 100


def test_the_grid_earns_what_all_its_boxes_would_and_more_than_other_fixed_sets():
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 0.5, (6, 2, 2))
    boxes = [tuple(map(tuple, np.hstack([low, low + rng.uniform(0.1, 0.5, (2, 2))]))) for low in corners]
    golds = [Grounded("open", "?", {}, "a", "", each, (1, 1), "size", "") for each in boxes]
    sides = list(combinations(np.arange(21) / 20, 2))
    grid = tuple((x1, y1, x2, y2) for (x1, x2), (y1, y2) in product(sides, sides))
    statistics = GroundedScorer(Options()).statistics(golds, [GroundedAnswer(None, grid)] * 6)
    assert len(grid) == GRID_BOXES
    for metric in "v_f1", "v_score":
        found = earned(GroundedScorer, golds, metric)
        assert found["a grid of 44,100 boxes"] == pytest.approx(statistics[metric].mean())
    assert max(filter(None, found.values())) == found["a grid of 44,100 boxes"]


@pytest.mark.parametrize("count", [2, 3, 40])
def test_each_item_is_answered_once_from_other_patients_in_any_order(count):
    patients = (np.arange(100) % count).astype(str)
    folds = list(patient_folds(patients))
    assert (sum(answered for _, answered in folds) == 1).all()
    for (fitted, answered), (_, backwards) in zip(folds, patient_folds(patients[::-1]), strict=True):
        assert fitted.any()
        assert set(patients[fitted]).isdisjoint(patients[answered])
        assert (answered == backwards[::-1]).all()


def test_one_patient_has_no_folds():
    assert not list(patient_folds(["a", "a"]))
