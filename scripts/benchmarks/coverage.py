"""How often the 95% intervals hold the truth, in simulated studies or in studies drawn from real predictions."""

import argparse
import json
import os
import sys
from functools import partial
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.support import simulation
from tests.support.simulation import CHESTXRAY14, accuracy_study, cider_study, coverage, finding_study, label_study

LEAST = 93  # percent, less two standard errors
RATES = ("f1", "sensitivity", "specificity", "ppv")
STUDIES = [  # a name, the study, its patients, and their mean number of items
    *(("accuracy", accuracy_study, patients, 4) for patients in (20, 50, 200)),
    *(("one label", label_study, patients, 4) for patients in (20, 50, 200)),
    ("one label's rates", partial(label_study, prevalences=(0.2,), metrics=(*RATES, "ece"), exact=False), 100, 2),
    ("an AUROC of 0.95, 10 positives", partial(label_study, prevalences=(0.05,), auroc=0.95), 200, 1),
    (
        "ChestX-ray14's prevalences",
        partial(label_study, prevalences=CHESTXRAY14, auroc=0.8, metrics=("auroc", "auprc", *RATES), exact=False),
        400,
        1.25,
    ),
    ("short answers", simulation.short_answer_study, 100, 2),
    ("four grades", simulation.grade_study, 100, 2),
    ("boxes", simulation.box_study, 100, 2),
    ("IU-Xray's prevalences", finding_study, 590, 1),
    *((f"{sets} example sets", partial(accuracy_study, spread=0.05, sets=sets), 900, 1) for sets in (4, 16)),
]
if (published := Path(os.environ.get("MEDTASKS_TEST_DATA", ""), "cases/iu_xray_reports.json")).is_file():
    pairs = tuple((pair["candidate_raw"], pair["reference_raw"]) for pair in json.loads(published.read_text())["pairs"])
    STUDIES.append(("published IU-Xray reports", partial(cider_study, pairs=pairs), 50, 1))


def real_films(predictions: Path, labels: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Read two tables whose first column names a film of NIH or a study of CheXpert, and so its patient."""
    scores = pd.read_csv(predictions, index_col=0).rename(columns=lambda name: name.removeprefix("prob_"))
    truth = pd.read_csv(labels, index_col=0).loc[scores.index]
    if "Finding Labels" in truth:
        truth = truth["Finding Labels"].str.get_dummies("|")
    return truth[scores.columns] == 1, scores, scores.index.str.extract(r"(\d{5,})")[0]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the simulated studies whose names hold one of these")
    parser.add_argument("--real", nargs=2, type=Path, metavar=("PREDICTIONS", "LABELS"))
    parser.add_argument("--patients", type=int, default=150, help="in a study that is drawn from real predictions")
    parser.add_argument("--trials", type=int, default=1000)
    given = parser.parse_args()
    if given.real:
        metrics = ("auroc", "auprc", "brier", *RATES)
        drawn = partial(simulation.real_coverage, *real_films(*given.real), metrics, given.patients, given.trials)
        studies = {f"{given.real[0].name}, {given.patients} patients": drawn}
    else:
        studies = {
            f"{name}, {patients} patients": partial(coverage, study, patients, given.trials, items_each)
            for name, study, patients, items_each in STUDIES
            if not given.names or any(wanted in name for wanted in given.names)
        }
    met = bool(studies)
    for name, study in studies.items():
        for metric, (covered, with_interval) in study().items():
            print(f"{name}, {metric}: {covered:.1f}% covered, {with_interval:.0f}% given an interval", flush=True)
            met &= covered >= LEAST - 2 * (95 * 5 / (given.trials * with_interval / 100)) ** 0.5
    return met


if __name__ == "__main__":
    sys.exit(not main())
