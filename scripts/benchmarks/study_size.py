"""How wide the intervals come out in studies of the size that `plan --width` asks for, drawn from real predictions."""

import argparse
import runpy
from pathlib import Path

import numpy as np

from medtasks.analysis.sizing import growth
from medtasks.core.item import Item
from medtasks.runs.task_run import estimates_of
from medtasks.scoring.labels import LabelOptions, Labels, ProbabilityScorer
from medtasks.scoring.scored import Scored

WIDTHS = {"auroc": 0.05, "auroc_effusion": 0.05, "auprc": 0.08, "sensitivity": 0.05}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs=2, type=Path, metavar=("PREDICTIONS", "LABELS"), help="as coverage.py --real takes"
    )
    parser.add_argument("--pilot", type=int, default=500, help="patients")
    parser.add_argument("--trials", type=int, default=50)
    given = parser.parse_args()
    truth, scores, patient_of = runpy.run_path(str(Path(__file__).with_name("coverage.py")))["real_films"](*given.files)
    golds, answers = list(map(Labels, truth.to_dict("records"))), scores.to_dict("records")
    films = list(patient_of.groupby(patient_of).indices.values())
    scorer, rng = ProbabilityScorer(LabelOptions()), np.random.default_rng(1)

    def study(patients: int, metrics: list[str]) -> dict:
        rows = [(unit, row) for unit, each in enumerate(rng.integers(len(films), size=patients)) for row in films[each]]
        items = [Item(str(n), str(unit), "", (), golds[row], "") for n, (unit, row) in enumerate(rows)]
        said = [answers[row] for _, row in rows]
        statistics = scorer.statistics([item.gold for item in items], said)
        return estimates_of(Scored(scorer, items, [], said, statistics, {}), metrics)

    found: dict[str, list] = {metric: [] for metric in WIDTHS}
    for _ in range(given.trials):
        for metric, estimate in study(given.pilot, list(WIDTHS)).items():
            patients = round(given.pilot * growth(estimate, WIDTHS[metric]))
            low, high = study(patients, [metric])[metric].interval
            found[metric].append((patients, (high - low) / WIDTHS[metric]))
    for metric, rows in found.items():
        patients, ratios = np.percentile(rows, [10, 50, 90], axis=0).T
        print(f"{metric} {WIDTHS[metric]}: patients {patients.round()}, width over that asked {ratios.round(2)}")
    print("Each is the 10th, 50th and 90th percentile.")


if __name__ == "__main__":
    main()
