import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from medtasks.core.item import Item
from medtasks.core.options import Options
from medtasks.scoring.labels import Labels, ProbabilityScorer
from medtasks.scoring.scored import Scored

NAMES = ("Edema", "Mass", "Hernia")
SCORER = ProbabilityScorer(Options())


def scored(truths, replies):
    items = [
        Item(str(n), str(n), "", (), Labels(dict(zip(NAMES, row, strict=True))), "") for n, row in enumerate(truths)
    ]
    return Scored.of(SCORER, items, replies)


def test_the_metrics_equal_scikit_learn_s_without_masked_items_and_one_class_labels():
    draw = np.random.default_rng(0)
    truth, scores = draw.random((60, 3)) < [0.3, 0.5, 0], draw.random((60, 3)) ** 40
    rows = [[None if n < 10 else row[0], *row[1:]] for n, row in enumerate(truth.tolist())]
    values = scored(rows, [json.dumps(dict(zip(NAMES, row, strict=True))) for row in scores.tolist()]).values
    pairs = [(truth[10:, 0], scores[10:, 0]), (truth[:, 1], scores[:, 1]), (truth[:, 2], scores[:, 2])]
    assert values["auroc"] == pytest.approx(np.mean([roc_auc_score(*pair) for pair in pairs[:2]]))
    assert values["auprc"] == pytest.approx(np.mean([average_precision_score(*pair) for pair in pairs[:2]]))
    assert values["brier"] == pytest.approx(np.mean([brier_score_loss(*pair, pos_label=True) for pair in pairs]))


def test_knowing_only_the_prevalence_earns_the_floors_and_no_reply_earns_less():
    truths = [[True, True, False], [False, True, False], [False, False, False], [False, False, False]]
    knowing = scored(truths, ['{"Edema": 0.25, "Mass": 0.5, "Hernia": 0}'] * 4)
    floors = {"auroc": 0.5, "auprc": 0.375, "brier": (0.1875 + 0.25) / 3, "ece": 0}
    floors["balanced_accuracy"] = 50
    assert knowing.floors()["chance"] == pytest.approx(floors)
    assert {name: knowing.values[name] for name in floors} == pytest.approx(floors)
    assert scored(truths, [""] * 4).values["brier"] == 1


@pytest.mark.parametrize("edema", ['"Oedema": 0.5,', ""])
def test_an_object_needs_a_probability_for_every_label(edema):
    assert SCORER.parse(f'{{{edema} "Mass": 0.5, "Hernia": 0.5}}', Labels(dict.fromkeys(NAMES, True))) is None


@pytest.mark.parametrize(
    "key", ["Pleural_Thickening", "Pleural Thickening", "pleural-thickening ", "PLEURAL THICKENING"]
)
@pytest.mark.parametrize("value", [0.8, "0.8", "0,8"])
def test_a_key_may_be_spelt_as_in_the_prompt(key, value):
    gold = Labels({"Mass": True, "Pleural_Thickening": False})
    assert SCORER.parse(json.dumps({key: value, "mass": 0}), gold) == {"Mass": 0, "Pleural_Thickening": 0.8}


@pytest.mark.parametrize("reply", ['{"Er": 0.1, "eR": 0.2}', '{"Er": 0.1}', '{"ER": 0.1, "er": 0.2, "Er": 0.3}'])
def test_a_key_that_fits_two_labels_is_not_read(reply):
    assert SCORER.parse(reply, Labels({"ER": True, "er": False})) is None


def test_a_probability_that_was_not_given_is_the_worst_and_is_counted():
    truths = [[True, True, None], [False, False, None], [True, False, None]]
    rows = [[0.9, 0.9, None], [0.1, 0.1, 0.5], [float("nan"), 0.95, 0.5]]
    result = scored(truths, [json.dumps(dict(zip(NAMES, row, strict=True))) for row in rows])
    assert (result.values["auroc_edema"], result.values["auroc_mass"]) == (0.5, 0.5)
    assert (result.counts["missing_probabilities"], result.counts["unparsed"]) == (1, 0)
    [warning] = SCORER.warnings(result.golds, result.statistics)
    assert warning.bars_ranking
    assert "1 probabilities were not given" in warning.message
