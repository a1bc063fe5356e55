from collections import Counter, defaultdict
from random import Random

import pytest

from medtasks.benchmarks.crossmed.library import CheXpertFindings
from medtasks.sources.radiographs import CHEXPERT_LABELS

OPACITIES = {"Edema", "Consolidation", "Pneumonia", "Atelectasis", "Lung Lesion"}


def findings(folder, valid, train=()):
    """Each row is a patient's number, a view, and the cells that are not blank."""
    for split, rows in (("valid", valid), ("train", train or [(0, "Frontal", {"Edema": 1})])):
        lines = [",".join(["Path", "Frontal/Lateral", *CHEXPERT_LABELS])]
        for study, (patient, view, cells) in enumerate(rows):
            labels = [f"{cells[label]}.0" if label in cells else "" for label in CHEXPERT_LABELS]
            lines.append(",".join([f"{split}/patient{patient}/study{study}/view.jpg", view, *labels]))
        (folder / f"{split}.csv").write_text("\n".join(lines))
    return CheXpertFindings(folder, version=1)


@pytest.mark.parametrize(
    ("cells", "unfair"),
    [
        ({"Lung Opacity": 1}, OPACITIES),
        ({"Edema": 1, "Fracture": -1}, {"Lung Opacity", "Fracture"}),
        ({"Cardiomegaly": 1}, {"Enlarged Cardiomediastinum"}),
        ({"Enlarged Cardiomediastinum": 1}, {"Cardiomegaly"}),
        ({"Fracture": 1, "Atelectasis": -1}, {"Atelectasis", "Lung Opacity"}),
        ({"Support Devices": 1}, {"No Finding"}),
    ],
)
def test_a_distractor_is_never_a_finding_that_may_hold(tmp_path, cells, unfair):
    cases = findings(tmp_path, [(n, "Frontal", cells) for n in range(1, 60)]).cases("test")
    offered = {label for case in cases for label in case.record.load().wrong}
    assert offered == set(CHEXPERT_LABELS) - unfair - set(cells)


def test_lateral_views_and_test_patients_training_films_are_left_out(tmp_path):
    edema = {"Edema": 1}
    read = findings(
        tmp_path, [(1, "Frontal", edema), (2, "Lateral", edema)], [(1, "Frontal", edema), (3, "Frontal", edema)]
    )
    assert [[case.patient for case in read.cases(split)] for split in ("test", "train")] == [
        ["chexpert/patient1"],
        ["chexpert/patient3"],
    ]


@pytest.mark.parametrize("patients", [200, 9000])
def test_the_options_are_no_clue_where_findings_come_together(tmp_path, patients):
    random = Random(0)
    rates = dict(
        zip(CHEXPERT_LABELS[1:], [0.4, 0.3, 0.5, 0.01, 0.2, 0.15, 0.04, 0.35, 0.03, 0.3, 0.01, 0, 0.5], strict=True)
    )
    films = {}
    for patient in range(1, patients):
        illness = random.choice([0.1, 1, 1.9])
        found = {label for label, rate in rates.items() if random.random() < rate * illness}
        films[patient] = found | ({"Lung Opacity"} if found & OPACITIES else set()) or {"No Finding"}
    cases = findings(tmp_path, [(n, "Frontal", dict.fromkeys(f, 1)) for n, f in films.items()]).cases("test")
    assert min(patients / 2, 4000) < len({case.key for case in cases}) == len(cases) <= 4040
    answers = defaultdict(Counter)
    for case in cases:
        asked, found = case.record.load(), films[int(case.patient.removeprefix("chexpert/patient"))]
        assert found & {asked.right, *asked.wrong} == {asked.right}
        answers[frozenset({asked.right, *asked.wrong})][asked.right] += 1
    # Even the best guess for each set of options is right one time in four.
    assert sum(max(counts.values()) for counts in answers.values()) == len(cases) / 4
    assert len({case.record.label for case in cases}) >= 10
