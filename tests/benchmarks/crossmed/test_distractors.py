from random import Random

import numpy as np
import pytest

from medtasks.benchmarks.crossmed.masks import distractors
from tests.support.masks import SIDE, blind_accuracies, ellipse, pneumothorax, tumour

BRAIN, FRAME = ellipse(80, 80, 62, 48), np.ones((SIDE, SIDE), bool)
AWKWARD = {
    "one voxel": (ellipse(70, 60, 0.5, 0.5), BRAIN),
    "in the very middle": (ellipse(80, 80, 12, 12), BRAIN),
    "a third of the brain": (ellipse(80, 80, 36, 28), BRAIN),
    "both sides alike": (ellipse(50, 60, 8, 8) | ellipse(50, 100, 8, 8), BRAIN),
    "a whole lung": (ellipse(80, 45, 70, 30), FRAME),
    "in a corner": (ellipse(0, 0, 20, 20), FRAME),
}
_RNG = np.random.default_rng(0)
USUAL = {f"{draw.__name__} {number}": draw(_RNG) for draw in (tumour, pneumothorax) for number in range(8)}


@pytest.mark.parametrize("name", AWKWARD | USUAL)
def test_distractors_have_the_truth_s_area_and_lie_apart_inside_the_body(name):
    truth, body = (AWKWARD | USUAL)[name]
    masks = distractors(truth, body, Random(0))
    assert len({mask.tobytes() for mask in masks}) == 3
    for mask in masks:
        assert mask.sum() == truth.sum()
        assert (mask & truth).sum() / (mask | truth).sum() <= 0.5
        assert not (mask & ~body & ~truth).any()


@pytest.mark.slow
def test_a_mask_that_fills_the_body_has_none():
    assert distractors(BRAIN, BRAIN, Random(0)) is None


@pytest.mark.slow
@pytest.mark.parametrize("draw", [tumour, pneumothorax])
def test_no_blind_rule_is_far_above_chance(draw):
    rng = np.random.default_rng(0)
    scenes = [draw(rng) for _ in range(300)]
    panels = [([truth, *distractors(truth, body, Random(seed))], body) for seed, (truth, body) in enumerate(scenes)]
    accuracies = blind_accuracies(panels)
    assert max(accuracies.values()) < 0.35, accuracies


def test_the_blind_rules_do_catch_masks_that_are_merely_shifted():
    panels = [
        ([truth, *(np.roll(truth, step, (0, 1)) for step in [(14, 0), (-7, 12), (-7, -12)])], body)
        for truth, body in USUAL.values()
    ]
    assert blind_accuracies(panels)["least off the others"] > 0.9
