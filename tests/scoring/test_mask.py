import math

import numpy as np
import pytest

from medtasks.core.item import Item
from medtasks.core.options import Options
from medtasks.media.panels import CORNERS
from medtasks.scoring.choice import Choice
from medtasks.scoring.mask import Candidate, MaskScorer, Pick
from medtasks.scoring.scored import Scored


def masks(domain, region):
    """A is true and highest, and B overlaps it by 0.4."""
    offered = Candidate(1, 0.3, 0.2), Candidate(0.4, 0.3, 0.3), Candidate(0, 0.7, 0.4), Candidate(0, 0.7, 0.5)
    return Pick(domain, Choice.lettered(CORNERS, 0), region, offered)


GOLDS = [
    Pick("mri_brain", Choice.lettered(["High", "Low"], 0)),
    Pick("ct_chest", Choice.lettered(["Clear", "Mild", "Moderate", "Severe"], 2)),
    masks("xray_chest", "pneumothorax"),
    *[masks("mri_brain", "whole tumour")] * 3,
    masks("mri_brain", "tumour core"),
]


def scored(golds, replies):
    items = [Item(str(n), str(n), "", (), gold, "") for n, gold in enumerate(golds)]
    return Scored.of(MaskScorer(Options()), items, replies)


def test_scores_worked_by_hand():
    result = scored(GOLDS, ["A", "D", "B", "A", "A", "", "C"])
    assert result.values == pytest.approx(
        {
            "top1_acc": 50,
            "top1_acc_mri_brain": 100,
            "top1_acc_ct_chest": 0,
            "iou": 2.4 / 5,
            "ciou": (0.4 + 2 / 3 + 0) / 3,
            "ciou_xray_chest": 0.4,
            "ciou_mri_brain": (2 / 3 + 0) / 2,
            "iou_pneumothorax": 0.4,
            "iou_whole_tumour": 2 / 3,
            "iou_tumour_core": 0,
        }
    )
    assert result.counts["unparsed"] == 1


def test_weights_count_as_repeats_and_a_class_with_none_drops_out():
    replies, weights = ["A", "D", "B", "A", "B", "", "C"], [1, 2, 3, 2, 1, 0, 0]
    repeated = scored(list(np.repeat(GOLDS, weights)), list(np.repeat(replies, weights))).values
    weighted = scored(GOLDS, replies).aggregate(np.array([weights], float))
    assert {name: weighted[name][0] for name in repeated} == pytest.approx(repeated)


def test_floors_include_a_random_pick_and_a_mask_s_place():
    floors = scored(GOLDS, [""] * 7).floors()
    assert (floors["chance"]["top1_acc"], floors["chance"]["ciou"]) == pytest.approx((37.5, 0.35))
    assert (floors["the highest mask"]["iou"], floors["the lowest mask"]["iou"]) == (1, 0)


def test_a_metric_with_no_item_is_undefined_and_not_zero():
    labels, outlines = scored(GOLDS[:2], ["A", "A"]).values, scored(GOLDS[2:3], ["A"]).values
    assert all(map(math.isnan, (labels["ciou"], labels["iou"], outlines["top1_acc"])))


@pytest.mark.parametrize("reply", ["B", "Mask B", "The mask in panel B marks it.", "top right", "The top-right mask."])
def test_a_mask_is_named_by_its_letter_or_its_corner(reply):
    assert MaskScorer(Options()).parse(reply, GOLDS[2]) == "B"
