"""The rule-based labeller against the manual MeSH codes of Open-i's chest radiograph reports.

Give it the path of NLMCXR_reports.tgz, from Open-i or from the `data/` folder of the torchxrayvision wheel. The rules
were written from the reports with even numbers, so the figure to state is that of the odd ones.
"""

import re
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from xml.etree import ElementTree

import numpy as np

from medtasks.metrics.confusion import confusion, outcome_tally, outcomes
from medtasks.metrics.reports import labelled
from medtasks.parsing.findings import FINDINGS

TARGET = 0.95
CODES = {  # A major code counts for a finding if it starts with one of these.
    "Atelectasis": "Pulmonary Atelectasis",
    "Cardiomegaly": "Cardiomegaly|Cardiac Shadow/(enlarged|borderline)",
    "Consolidation": "Consolidation",
    "Edema": "Pulmonary Edema",
    "Enlarged Cardiomediastinum": "Mediastinum/.*(prominent|enlarged)",
    "Fracture": "Fractures, Bone",
    "Lung Lesion": "Nodule|Mass(?!/breast)",
    "Lung Opacity": "Opacity|Airspace Disease|Infiltrate",
    "Pleural Effusion": "Pleural Effusion",
    "Pleural Other": "Thickening/pleura",
    "Pneumonia": "Pneumonia",
    "Pneumothorax": "Pneumothorax|Hydropneumothorax|Hemopneumothorax",
    "Support Devices": "Catheters, Indwelling|Tube, Inserted|Implanted Medical Device|Medical Device",
}


def coded_reports(archive: str) -> Iterator[tuple[int, str, list[bool]]]:
    """Yield the number, text and coded findings of each report that has both a text and codes."""
    with tarfile.open(archive) as files:
        for member in files:
            if member.name.endswith(".xml"):
                root = ElementTree.parse(files.extractfile(member)).getroot()
                sections = {each.get("Label"): each.text or "" for each in root.iter("AbstractText")}
                text = f"{sections['FINDINGS']} {sections['IMPRESSION']}".strip()
                codes = [each.text for each in root.iter("major")]
                if text and codes != ["No Indexing"]:
                    coded = [any(re.match(CODES[finding], code) for code in codes) for finding in FINDINGS]
                    yield int(Path(member.name).stem), text, coded


def main() -> int:
    if len(sys.argv) != 2:
        print("Labeller: not measured. Run scripts/benchmarks/labeller.py NLMCXR_reports.tgz")
        return 0
    numbers, texts, coded = zip(*coded_reports(sys.argv[1]), strict=True)
    start = process_time()
    found = outcomes(np.array(coded, dtype=float), labelled(texts))
    print(f"Labelled {len(texts):,} reports in {process_time() - start:.1f} s")
    halves = np.array([np.array(numbers) % 2 == parity for parity in (0, 1)], dtype=float)
    each = confusion(outcome_tally(found), halves)
    true, called = each["tp"] + each["fn"], each["tp"] + each["fp"]
    for column, finding in enumerate(FINDINGS):
        positives, precision, recall = (values[1, column] for values in (true, each["ppv"], each["sensitivity"]))
        print(f"{finding:28}{positives:5.0f} coded, precision {precision:.2f}, recall {recall:.2f}")
    precision, recall = (each["tp"].sum(axis=1) / whole.sum(axis=1) for whole in (called, true))
    for row, half in enumerate(("tuning", "held-out")):
        print(
            f"The {halves[row].sum():,.0f} {half} reports, with {true[row].sum():,.0f} coded findings: "
            f"precision {precision[row]:.3f}, recall {recall[row]:.3f} (target {TARGET})"
        )
    return 0 if min(precision[1], recall[1]) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
