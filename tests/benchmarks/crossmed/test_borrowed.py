from itertools import combinations
from random import Random

import numpy as np
import pytest

from medtasks.benchmarks.crossmed.library import parted
from medtasks.benchmarks.crossmed.masks import Outline, borrowed, dealt
from tests.support.masks import SIDE, blind_accuracies, ellipse, pneumothorax, tumour

FRAME = np.ones((SIDE, SIDE), bool)


def lenders_of(*patients):
    return [[Outline.of(mask) for mask in masks].copy for masks in patients]


def disc(y, x, radius=10):
    return ellipse(y, x, radius, radius)


def test_only_masks_of_the_true_size_that_lie_apart_and_inside_the_body_are_taken():
    truth, good = disc(40, 40), [disc(40, 90), disc(90, 40), disc(90, 90, 11)]
    unfit = [disc(42, 40), disc(65, 65, 4), disc(65, 65, 20), disc(140, 140), good[0][:-1]]
    lenders = lenders_of(*([mask] for mask in (*unfit, *good)))
    assert np.array_equal(borrowed(truth, ellipse(65, 65, 70, 70), lenders, Random(0)), good)


def test_a_band_s_lenders_are_dealt_evenly_and_once():
    hands = dealt({f"{area}": area for area in range(8, 32)}, {"a": 8, "b": 15, "c": 16, "d": 32})
    assert [len(hand) for hand in hands.values()] == [4, 4, 16, 0]
    assert sorted(map(int, hands["a"] + hands["b"])) == list(range(8, 16))


def test_a_patient_lends_one_mask_and_too_few_lend_none():
    assert borrowed(disc(40, 40), FRAME, lenders_of([disc(40, 90), disc(90, 40)], [disc(90, 90)]), Random(0)) is None


def test_mirror_images_serve_where_the_masks_are_too_few():
    found = borrowed(disc(40, 40), FRAME, lenders_of([disc(40, 40)], [disc(90, 40)], [disc(90, 40)]), Random(0))
    assert sorted(tuple(np.argwhere(mask).mean(axis=0)) for mask in found) == [(40, 119), (90, 40), (90, 119)]


def test_thin_masks_that_would_be_outlined_alike_are_not_offered_together():
    def beside(column):
        lines = np.zeros((4, 1024, 1024), bool)
        lines[range(4), 100:400, [200, column, 400, 600]] = True
        return borrowed(lines[0], lines.any(axis=0), lenders_of(*lines[1:, None]), Random(0))

    assert beside(204) is None
    assert beside(240) is not None


@pytest.mark.slow
@pytest.mark.parametrize("draw", [tumour, pneumothorax])
def test_no_blind_rule_is_far_above_chance(draw):
    rng = np.random.default_rng(0)
    lenders, panels = lenders_of(*([draw(rng)[0]] for _ in range(300))), []
    for seed in range(300):
        truth, body = draw(rng)
        if wrong := borrowed(truth, body, Random(seed).sample(lenders, 300), Random(seed)):
            assert all((a & b).sum() <= (a | b).sum() / 2 for a, b in combinations([truth, *wrong], 2))
            panels.append(([truth, *wrong], body))
    accuracies = blind_accuracies(panels)
    assert len(panels) > 290
    assert max(accuracies.values()) < 0.35, accuracies


def test_patients_are_parted_70_10_20_and_the_last_training_patient_stays():
    splits = list(parted(dict.fromkeys(map(str, range(100)), ""), version=2).values())
    assert [splits.count(split) for split in ("train", "val", "test")] == [70, 10, 20]
    assert sorted(parted({"a": "", "b": ""}, version=2).values()) == ["test", "train"]
