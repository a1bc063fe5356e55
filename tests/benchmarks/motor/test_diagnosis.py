import csv
import gzip
import json
import shutil

import pytest
from sklearn.metrics import roc_auc_score

from medtasks.core.hashing import stable_random
from medtasks.sources.samples.chest import studies
from tests.support.running import answered, prepare

MIMIC = "motor_diagnosis_mimic_cxr"
TESTED = [study for study in studies() if study.split == "test"]


def test_each_image_has_its_studys_labels(sample):
    prepared = prepare(MIMIC, sample("mimic_cxr"), shots=1)
    found = {i.patient: {label for label, present in i.gold.present.items() if present} for i in prepared.items}
    assert found == {f"mimic_cxr/{study.subject}": set(study.findings or ["No Finding"]) for study in TESTED}
    assert answered(prepared, lambda item: item.target).scored.values["auroc"] == 1


@pytest.mark.parametrize(("policy", "truth"), [("mask", None), ("positive", True), ("negative", False)])
def test_uncertain_labels(sample, policy, truth):
    [hedged] = [f"mimic_cxr/{study.subject}" for study in TESTED if study.findings == ("Consolidation",)]
    items = prepare(MIMIC, sample("mimic_cxr"), uncertain_labels=policy).items
    assert [item.gold.present["Pneumonia"] for item in items if item.patient == hedged] == [truth]


def test_lateral_and_unlabelled_images_are_counted(sample, tmp_path):
    folder = shutil.copytree(sample("mimic_cxr") / "mimic_cxr", tmp_path / "mimic_cxr")
    for name, old, new in [("metadata", f"{TESTED[0].study},PA", "1,LL"), ("chexpert", f"{TESTED[1].study}", "1")]:
        table = folder / f"mimic-cxr-2.0.0-{name}.csv.gz"
        table.write_bytes(gzip.compress(gzip.decompress(table.read_bytes()).replace(old.encode(), new.encode())))
    assert prepare(MIMIC, tmp_path).setup.total == 25
    setup = prepare(MIMIC, tmp_path, mimic_views="frontal").setup
    assert setup.facts["left_out"] == {"test images without a frontal view": 1, "test images without labels": 1}
    assert setup.total == 24


def test_chexpert_s_means_are_over_all_findings_and_the_competition_s_five(sample):
    root = sample("chexpert")
    with (root / "chexpert/valid.csv").open() as file:
        rows = {row["Path"].partition("/")[2]: row for row in csv.DictReader(file)}
    labels = list(next(iter(rows.values())))[5:]
    scores = {name: {label: stable_random(name, label).random() for label in labels} for name in rows}
    areas = {
        label: roc_auc_score([float(row[label]) for row in rows.values()], [scores[name][label] for name in rows])
        for label in labels
    }
    prepared = prepare("motor_diagnosis_chexpert_ll", root)
    values = answered(prepared, lambda item: json.dumps(scores[item.source_id])).scored.values
    five = ["Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Pleural Effusion"]
    assert values["auroc"] == pytest.approx(sum(areas.values()) / 14)
    assert values["auroc_competition"] == pytest.approx(sum(areas[label] for label in five) / 5)
    for item in prepared.items:
        row = rows[item.source_id]
        assert item.attributes == {"sex": row["Sex"][0], "age": int(row["Age"]), "view": row["AP/PA"]}


def test_chexpert_is_tested_without_its_training_table_and_can_leave_out_lateral_views(sample, tmp_path):
    folder = tmp_path / "chexpert"
    shutil.copytree(sample("chexpert") / "chexpert", folder, ignore=shutil.ignore_patterns("train*"))
    (folder / "valid.csv").write_text((folder / "valid.csv").read_text().replace(",Frontal,AP,", ",Lateral,,", 1))
    items = prepare("motor_diagnosis_chexpert", tmp_path).items
    assert (len(items), sum(item.attributes["view"] == "lateral" for item in items)) == (28, 1)
    assert prepare("motor_diagnosis_chexpert", tmp_path, chexpert_views="frontal").setup.total == 27


def test_chexpert_s_hedged_training_labels_are_masked(sample):
    items = prepare("motor_diagnosis_chexpert", sample("chexpert"), split="train").items
    assert [item.gold.present["Pneumonia"] for item in items if item.gold.present["Consolidation"]] == [None] * 3
