import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from pydantic import TypeAdapter
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from medtasks.core.options import Options
from medtasks.scoring.labels import LabelOptions, Labels, LabelScorer, ProbabilityScorer
from medtasks.scoring.scored import Scored
from medtasks.sources.radiographs import CHEXPERT_LABELS
from tests.support.scoring import scored

SCORER = LabelScorer(Options())
NAMES = ("Edema", "Pleural Effusion", "Mass")


def golds_of(truth):
    return [Labels({n: None if np.isnan(t) else bool(t) for n, t in zip(NAMES, row, strict=True)}) for row in truth]


def notes(result):
    return " ".join(SCORER.notes(result.golds, result.statistics))


def test_probabilities_masks_and_weights_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth, scores = rng.choice([0, 1, np.nan], (60, 3)), rng.integers(0, 11, (60, 3)) / 10
    replies = [", ".join(f"{name}: {score}" for name, score in zip(NAMES, row, strict=True)) for row in scores]
    replies[:5], scores[:5] = ["I cannot say."] * 5, 1 - np.nan_to_num(truth[:5])
    result, weights = scored(SCORER, golds_of(truth), replies), rng.exponential(size=60)
    kept = ~np.isnan(truth.T)
    areas = [
        roc_auc_score(t[k], s[k], sample_weight=weights[k]) for t, s, k in zip(truth.T, scores.T, kept, strict=True)
    ]
    names = ["auroc", "auroc_edema", "auroc_pleural_effusion", "auroc_mass"]
    values = {name: value[0] for name, value in result.aggregate(weights[None]).items()}
    assert [values[name] for name in names] == pytest.approx([np.mean(areas), *areas])
    assert result.counts["unparsed"] == 5
    assert notes(result) == ""


def test_names_alone_give_balanced_accuracy_and_one_class_is_left_out():
    truth = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, np.nan], [1, 0, 0]])
    replies = ["Edema, mass", "There is an effusion, but no edema.", "None", "Edema", "Edema"]
    result = scored(SCORER, golds_of(truth), replies)
    expected = map(balanced_accuracy_score, truth.T[:2], [[1, 0, 0, 1, 1], [0, 1, 0, 0, 0]])
    assert result.values["auroc"] == pytest.approx(np.mean(list(expected)))
    assert np.isnan(result.values["auroc_mass"])
    assert "one class only: Mass." in notes(result)
    assert "equals balanced accuracy" in notes(result)


@pytest.mark.parametrize(
    ("no_finding", "device", "others"), list(product([True, False], [True, False, None], [0, 1, 12]))
)
def test_a_target_is_read_back_as_its_gold(no_finding, device, others):
    findings = {label: place < others for place, label in enumerate(CHEXPERT_LABELS[1:-1])}
    gold = Labels({"No Finding": no_finding, **findings, "Support Devices": device})
    assert SCORER.parse(SCORER.target(gold), gold) == {label: bool(present) for label, present in gold.present.items()}


def objects(scores, names=NAMES):
    return [json.dumps(dict(zip(names, row, strict=True))) for row in np.asarray(scores).tolist()]


def binned_error(truth, scores):
    observed, predicted = calibration_curve(truth, scores, n_bins=10)
    sizes = np.histogram(scores, bins=10, range=(0, 1))[0]
    return np.average(abs(observed - predicted), weights=sizes[sizes > 0])


@pytest.mark.parametrize("threshold", [0.5, 0.2])
def test_the_rates_and_the_calibration_error_are_means_of_scikit_learns(threshold):
    rng = np.random.default_rng(0)
    truth, scores, copies = rng.choice([0, 1, np.nan], (90, 3)), rng.random((90, 3)), rng.integers(1, 4, 90)
    result = scored(LabelScorer(LabelOptions(threshold=threshold)), golds_of(truth), objects(scores))
    columns = zip(truth.repeat(copies, axis=0).T, scores.repeat(copies, axis=0).T, strict=True)
    pairs = [(t[~np.isnan(t)], s[~np.isnan(t)]) for t, s in columns]
    oracles = {
        "f1": lambda t, s: metrics.f1_score(t, s >= threshold),
        "sensitivity": lambda t, s: metrics.recall_score(t, s >= threshold),
        "specificity": lambda t, s: metrics.recall_score(t, s >= threshold, pos_label=0),
        "ppv": lambda t, s: metrics.precision_score(t, s >= threshold),
        "npv": lambda t, s: metrics.precision_score(t, s >= threshold, pos_label=0),
        "balanced_accuracy": lambda t, s: 100 * balanced_accuracy_score(t, s >= threshold),
        "ece": binned_error,
    }
    values = result.aggregate(copies[None].astype(float))
    for name, oracle in oracles.items():
        assert values[name][0] == pytest.approx(np.mean([oracle(*pair) for pair in pairs])), name
    [rows] = result.scorer.details(result.golds, result.statistics).values()
    known = ~np.isnan(truth[:, 0])
    counts = metrics.confusion_matrix(truth[known, 0], scores[known, 0] >= threshold).ravel()
    assert [rows[0][name] for name in ("label", "tn", "fp", "fn", "tp")] == ["Edema", *counts]


def test_an_unread_reply_is_wrong_for_positives_and_negatives_alike():
    values = scored(SCORER, golds_of([[1, 0, 0], [0, 1, 1]]), ["", ""]).values
    assert [values[name] for name in ("f1", "sensitivity", "specificity", "ppv")] == [0, 0, 0, 0]


def test_a_label_that_is_never_called_has_no_ppv():
    golds = golds_of([[1, 1, 0], [0, 0, 1]])
    result = scored(SCORER, golds, ["Edema", "Edema"])
    assert result.values["ppv"] == 0.5
    assert "threshold: Pleural Effusion, Mass." in notes(result)
    assert np.isnan(scored(SCORER, golds, ["None", "None"]).values["ppv"])


def test_names_and_hedges_are_another_basis_than_probabilities():
    golds = golds_of([[1, 1, 0], [0, 0, 1], [0, 0, 0]])
    named, graded = (
        scored(SCORER, golds, replies)
        for replies in (["Edema", "Possible mass", "Mass: 0.3"], ["Edema: 0,8", "Mass: 0.3", ""])
    )
    assert [SCORER.basis(each.statistics) for each in (named, graded)] == ["names alone", "probabilities"]
    assert "ece" not in named.values
    assert [each.metrics["auroc"].label for each in (named, graded)] == ["AUROC of yes/no answers", "AUROC"]
    assert graded.values["ece"] > 0


def test_a_subset_has_its_own_mean_and_no_subset_changes_no_fingerprint():
    rng = np.random.default_rng(0)
    golds = [replace(gold, subsets={"key": NAMES[::2]}) for gold in golds_of(rng.integers(0, 2, (20, 3)))]
    result = scored(SCORER, golds, objects(rng.random((20, 3))))
    assert result.values["auroc_key"] == pytest.approx((result.values["auroc_edema"] + result.values["auroc_mass"]) / 2)
    assert sum(mask.any() for mask in SCORER.evidence(result.statistics, "auroc_key").values()) == 4
    adapter = TypeAdapter(Labels)
    assert adapter.dump_python(Labels({"Mass": True}), mode="json") == {"present": {"Mass": True}}
    assert adapter.validate_json(adapter.dump_json(golds[0])) == golds[0]
    with pytest.raises(ValueError, match="Hernia"):
        Labels({"Mass": True}, {"key": ("Hernia",)})


def test_any_names_are_kept_apart():
    names = ["ER", "er", "a b", "a_b", "a,b", "HER2+", "HER2-", "气胸", "Ödem", "stderr", "unread", "None", "?", "1"]
    truth = np.vstack([np.eye(len(names), dtype=bool), np.random.default_rng(0).random((20, len(names))) < 0.3])
    golds = [Labels(dict(zip(names, row, strict=True))) for row in truth.tolist()]
    best = scored(SCORER, golds, [SCORER.target(gold) for gold in golds])
    metric_names = [each.metric for each in SCORER.label_scores(best.statistics).values()]
    assert [best.values[name] for name in set(metric_names)] == [1] * len(names)
    assert not any("," in name or name.endswith("_stderr") for name in metric_names)


def baseline_of(attributes, truth, patients):
    result = scored(SCORER, [Labels({"Edema": bool(each)}) for each in truth], ["None"] * len(truth))
    items = [
        replace(item, attributes=known, patient=str(patient))
        for item, known, patient in zip(result.items, attributes, patients, strict=True)
    ]
    return Scored.of(SCORER, items, result.replies).floors().get("attributes alone")


def test_attributes_alone_earn_what_they_tell():
    rng = np.random.default_rng(0)
    portable, age = rng.random(2000) < 0.4, rng.uniform(0, 90, 2000)
    risk = 0.05 + 0.3 * portable + age / 300
    truth = rng.random(2000) < risk
    attributes = [{"view": "AP" if ap else "PA", "age": years} for ap, years in zip(portable, age, strict=True)]
    attributes[0] = {}
    assert baseline_of(attributes, truth, range(2000))["auroc"] == pytest.approx(roc_auc_score(truth, risk), abs=0.02)


def test_attributes_are_never_fitted_on_the_items_own_patient():
    patients = np.arange(400) // 20
    assert baseline_of([{"bed": f"bed {each}"} for each in patients], patients % 2, patients)["auroc"] < 0.55
    assert baseline_of([{"sex": "F"}] * 400, patients % 2, patients) is None
    assert baseline_of([{"age": 1.0}, {"age": 2.0}], [0, 1], [0, 0]) is None


class WithAMetricOfItsOwn(LabelScorer):
    def aggregate(self, statistics, weights):
        return super().aggregate(statistics, weights) | {"weight": weights.mean(axis=1)}


@pytest.mark.parametrize("kind", [LabelScorer, ProbabilityScorer, WithAMetricOfItsOwn])
def test_weights_by_patient_give_what_the_same_weights_by_item_do(kind):
    rng = np.random.default_rng(0)
    truth, patients = rng.choice([0, 1, np.nan], (90, 3)), rng.permutation(np.arange(90) % 25)
    replies = [json.dumps(dict(zip(NAMES, row, strict=True))) for row in rng.random((89, 3)).round(1).tolist()]
    result, weights = scored(kind(Options()), golds_of(truth), [*replies, "?"]), rng.exponential(size=(4, 25))
    expected = result.aggregate(weights[:, patients])
    for wanted in (expected, ["auroc", "auroc_mass"]):
        found = result.aggregator(patients, wanted)(weights)
        np.testing.assert_allclose([found[name] for name in wanted], [expected[name] for name in wanted])
