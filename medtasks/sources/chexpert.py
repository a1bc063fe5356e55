"""CheXpert: radiographs with 14 observations, mined from reports in train.csv and read by radiologists in valid.csv."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from medtasks.core.errors import DataError
from medtasks.core.item import Attributes
from medtasks.sources import attributes, layout
from medtasks.sources.catalog import SOURCES
from medtasks.sources.tables import Row, read_table

LABELS = (
    "No Finding",
    "Enlarged Cardiomediastinum",
    "Cardiomegaly",
    "Lung Opacity",
    "Lung Lesion",
    "Edema",
    "Consolidation",
    "Pneumonia",
    "Atelectasis",
    "Pneumothorax",
    "Pleural Effusion",
    "Pleural Other",
    "Fracture",
    "Support Devices",
)
COMPETITION = ("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Pleural Effusion")
VALID_IMAGES = 234
Split = Literal["train", "valid"]

_SPLITS: tuple[Split, ...] = ("train", "valid")
_VERDICTS = {"1.0": 1, "0.0": 0, "-1.0": -1, "": None}
_VIEWS = {"Frontal": True, "Lateral": False}
_PATIENT = re.compile(r"patient\d+", re.IGNORECASE)
# Kaggle's copy lacks the top folder that the tables name.
_PATH = re.compile(r"(?:[\w. -]*\w/)*?((?:train|valid)/(patient\d+)/.+)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Record:
    name: str  # such as "train/patient00001/study1/view1_frontal.jpg"
    patient: str
    path: Path
    frontal: bool
    positive: frozenset[str]  # of LABELS. A label in none of the three sets is one that the report does not mention.
    uncertain: frozenset[str]
    negative: frozenset[str]
    split: Split
    attributes: Attributes = field(default_factory=dict, compare=False)  # sex, age and view


def read(folder: Path, splits: Iterable[Split] = _SPLITS) -> list[Record]:
    _refuse_chexpert_plus(folder)
    records: dict[str, Record] = {}
    for split in splits:
        table = layout.find(folder, f"{split}.csv")
        top = (layout.find_optional(table.parent, split) or layout.find_optional(folder, split) or table).parent
        batches = _batches(folder) if split == "train" else {}
        for row in read_table(
            table, ["Path", "Frontal/Lateral", *LABELS], optional=["Sex", "Age", "AP/PA"], key="Path"
        ):
            record = _record(row, top, batches, split)
            if records.setdefault(record.name, record) != record:
                raise DataError(f"{row.place} repeats {record.name} with other values. Keep one row.")
    return [records[name] for name in sorted(records)]


def copy_notes(folder: Path) -> tuple[str, ...]:
    """Say which copy the folder holds, if its pixels are not those of the full release."""
    rows = read_table(layout.find(folder, "valid.csv"), ["Path"])
    is_small = any("chexpert-v1.0-small" in row["Path"].lower() for row in rows)
    return ("This copy is CheXpert-v1.0-small, whose images are smaller than the full release's.",) * is_small


def _refuse_chexpert_plus(folder: Path) -> None:
    if not layout.contains(folder, "valid.csv") and layout.contains(folder, "df_chexpert_plus*.csv"):
        raise DataError(
            f"{folder} holds CheXpert Plus, which is another release and lacks the radiologists' labels of valid.csv. "
            f"Move it away, get CheXpert v1.0 from {SOURCES['chexpert'].where}, and run "
            "`medtasks data fetch chexpert --from LINK_OR_ARCHIVE`."
        )


def _batches(folder: Path) -> dict[str, Path]:
    """Return the folder that holds each patient in Stanford's download, whose batches have no train/ in them."""
    found = (
        (home, patients) for home, patients in layout.holders(folder, _PATIENT) if home.name.lower() not in _SPLITS
    )
    return {patient.name.lower(): home for home, patients in found for patient in patients}


def _record(row: Row, top: Path, batches: Mapping[str, Path], split: Split) -> Record:
    found = _PATH.fullmatch(row["Path"].replace("\\", "/").removeprefix("./"))
    if not found:
        raise row.error("Path", f"a path inside the release, such as {split}/patient00001/study1/view1_frontal.jpg")
    name, patient = found.groups()
    positive, uncertain, negative = _observations(tuple([row.choice(label, _VERDICTS) for label in LABELS]))
    batch = batches.get(patient.lower())
    path = layout.inside(batch, name.partition("/")[2], row.place) if batch else layout.inside(top, name, row.place)
    frontal = row.choice("Frontal/Lateral", _VIEWS)
    known = attributes.of_cells(row["Sex"], row["Age"], row["AP/PA"] if frontal else "lateral")
    return Record(name, patient.lower(), path, frontal, positive, uncertain, negative, split, known)


@cache  # rows with the same labels share their sets
def _observations(verdicts: tuple[int | None, ...]) -> tuple[frozenset[str], ...]:
    given = list(zip(LABELS, verdicts, strict=True))
    return tuple(frozenset(label for label, verdict in given if verdict == wanted) for wanted in (1, -1, 0))
