"""Chest radiographs that one table labels: CheXpert, NIH ChestX-ray14 and SIIM-ACR Pneumothorax."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from medtasks.core.errors import DataError
from medtasks.core.item import Attributes
from medtasks.media import rle
from medtasks.sources import layout
from medtasks.sources.catalog import SOURCES
from medtasks.sources.rows import Row, of_cells
from medtasks.sources.tables import plain, read_list, read_table


@dataclass(frozen=True, slots=True)
class Film:
    name: str  # such as "00000001_000.png", or "train/patient00001/study1/view1_frontal.jpg"
    patient: str
    path: Path
    split: str  # "train", and CheXpert's "valid" or NIH's "test"
    positive: frozenset[str]  # of its source's labels. NIH's do not include "No Finding".
    uncertain: frozenset[str] = frozenset()
    frontal: bool = True
    attributes: Attributes = field(default_factory=dict, compare=False)  # sex, age and view


CHEXPERT_LABELS = (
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
CHEXPERT_COMPETITION = ("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Pleural Effusion")
CHEXPERT_VALID_IMAGES = 234
# A blank is a label that the report does not mention.
VERDICTS = {"1.0": "positive", "0.0": "negative", "-1.0": "uncertain", "": "negative"}

_CHEXPERT_SPLITS = ("train", "valid")
_IS_FRONTAL = {"Frontal": True, "Lateral": False}
_PATIENT = re.compile(r"patient\d+", re.IGNORECASE)
# Kaggle's copy lacks the top folder that the tables name.
_PATH = re.compile(r"(?:[\w. -]*\w/)*?((?:train|valid)/(patient\d+)/.+)", re.IGNORECASE)


def read_chexpert(folder: Path, splits: Iterable[str] = _CHEXPERT_SPLITS) -> list[Film]:
    """Return CheXpert's films. Labels were mined from reports in train.csv, and read by radiologists in valid.csv."""
    if not layout.contains(folder, "valid.csv") and layout.contains(folder, "df_chexpert_plus*.csv"):
        raise DataError(
            f"{folder} holds CheXpert Plus, which is another release and lacks the radiologists' labels of valid.csv. "
            f"Move it away, get CheXpert v1.0 from {SOURCES['chexpert'].where}, and run "
            "`medtasks data fetch chexpert --from LINK_OR_ARCHIVE`."
        )
    films: dict[str, Film] = {}
    columns = ["Path", "Frontal/Lateral", *CHEXPERT_LABELS]
    for split in splits:
        table = layout.find(folder, f"{split}.csv")
        top = (layout.find_optional(table.parent, split) or layout.find_optional(folder, split) or table).parent
        batches = _batches(folder) if split == "train" else {}
        for row in read_table(table, columns, optional=["Sex", "Age", "AP/PA"], key="Path"):
            film = _chexpert_film(row, top, batches, split)
            if films.setdefault(film.name, film) != film:
                raise DataError(f"{row.place} repeats {film.name} with other values. Keep one row.")
    return [films[name] for name in sorted(films)]


def chexpert_notes(folder: Path) -> tuple[str, ...]:
    """Say which copy the folder holds, if its pixels are not those of the full release."""
    rows = read_table(layout.find(folder, "valid.csv"), ["Path"])
    is_small = any("chexpert-v1.0-small" in row["Path"].lower() for row in rows)
    return ("This copy is CheXpert-v1.0-small, whose images are smaller than the full release's.",) * is_small


def _batches(folder: Path) -> dict[str, Path]:
    """Return the folder that holds each patient in Stanford's download, whose batches have no train/ in them."""
    return {
        patient.name.lower(): home
        for home, patients in layout.holders(folder, _PATIENT)
        if home.name.lower() not in _CHEXPERT_SPLITS
        for patient in patients
    }


def _chexpert_film(row: Row, top: Path, batches: Mapping[str, Path], split: str) -> Film:
    found = _PATH.fullmatch(row["Path"].replace("\\", "/").removeprefix("./"))
    if not found:
        raise row.error("Path", f"a path inside the release, such as {split}/patient00001/study1/view1_frontal.jpg")
    name, patient = found[1], found[2].lower()
    verdicts = tuple([row.choice(label, VERDICTS) for label in CHEXPERT_LABELS])
    batch = batches.get(patient)
    path = layout.inside(batch, name.partition("/")[2], row.place) if batch else layout.inside(top, name, row.place)
    frontal = row.choice("Frontal/Lateral", _IS_FRONTAL)
    about = of_cells(row["Sex"], row["Age"], row["AP/PA"] if frontal else "lateral")
    return Film(name, patient, path, split, _with("positive", verdicts), _with("uncertain", verdicts), frontal, about)


@cache  # rows with the same labels share their sets
def _with(wanted: str, verdicts: tuple[str, ...]) -> frozenset[str]:
    return frozenset(label for label, verdict in zip(CHEXPERT_LABELS, verdicts, strict=True) if verdict == wanted)


NIH_LABELS = (
    "Atelectasis",
    "Cardiomegaly",
    "Effusion",
    "Infiltration",
    "Mass",
    "Nodule",
    "Pneumonia",
    "Pneumothorax",
    "Consolidation",
    "Edema",
    "Emphysema",
    "Fibrosis",
    "Pleural_Thickening",
    "Hernia",
)
NIH_TEST_IMAGES = 25_596

_NIH_COLUMNS = ("Image Index", "Finding Labels", "Patient ID")
_NIH_OPTIONAL = ("Patient Gender", "Patient Sex", "Patient Age", "View Position")  # copies differ in the first two


def read_nih(folder: Path) -> list[Film]:
    """Return ChestX-ray14's films, whose findings were mined from their reports, in its official split."""
    table = layout.find(folder, "Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv", "Data_Entry_2017*.csv")
    tested = {name.lower(): place for name, place in read_list(layout.find(folder, "test_list.txt")).items()}
    images = layout.index(folder, ".png")
    films = {}
    for row in read_table(table, _NIH_COLUMNS, optional=_NIH_OPTIONAL, key="Image Index"):
        name, findings = row["Image Index"].lower(), _nih_findings(row["Finding Labels"])
        if findings is None:
            raise row.error("Finding Labels", f"'No Finding', or some of {', '.join(NIH_LABELS)} joined by '|'")
        path = images.get(name) or layout.inside(table.parent / "images", name, row.place)
        split = "test" if name in tested else "train"
        about = of_cells(row["Patient Gender"] or row["Patient Sex"], row["Patient Age"], row["View Position"])
        films[name] = Film(name, str(row.integer("Patient ID")), path, split, findings, attributes=about)
    for name, place in tested.items():
        if name not in films:
            raise DataError(f"{place}: {name!r} has no row in {table}. Remove the line, or get both files again.")
    return [films[name] for name in sorted(films)]


@lru_cache(maxsize=1024)  # the release has 112,120 rows but under a thousand combinations
def _nih_findings(cell: str) -> frozenset[str] | None:
    names = {plain(name) for name in cell.split("|")}
    findings = frozenset(label for label in NIH_LABELS if plain(label) in names)
    return findings if len(findings) == len(names) or names == {plain("No Finding")} else None


SIIM_IMAGES = 12_047  # with a row in the table


@dataclass(frozen=True, slots=True)
class MaskedFilm:
    """One of SIIM-ACR's films. Each DICOM's PatientID is a random UUID, so the image stands in for the patient."""

    name: str
    path: Path
    regions: tuple[str, ...]  # the run-length codes of the radiologists' masks; none if there is no pneumothorax
    area: int  # the pixels of its regions. Any that two regions share count twice.
    place: str = field(compare=False)  # of its first row

    def mask(self) -> NDArray[np.bool_]:
        united = np.zeros(rle.SHAPE, bool, order="F")  # as the code is, or uniting takes ten times as long
        for code in self.regions:
            united |= rle.decode(code, self.place)
        return united


def read_siim(folder: Path) -> list[MaskedFilm]:
    """Return SIIM-ACR's labelled films. An image with no row is unlabelled, not negative."""
    table = layout.find(folder, "stage_2_train.csv", "train-rle.csv")  # the first stage's has fewer images
    images = layout.index(folder, ".dcm")
    places: defaultdict[str, dict[str, str]] = defaultdict(dict)  # of each image's codes
    for row in read_table(table, ["ImageId", "EncodedPixels"]):
        words = row.text("EncodedPixels").split()
        code = " ".join(words) if len(words) > 1 else row.choice("EncodedPixels", ["-1"])
        places[row.text("ImageId")][code] = row.place
    films = []
    for name, codes in sorted(places.items()):
        file, place = f"{name}.dcm", next(iter(codes.values()))
        path = images.get(file.lower()) or layout.inside(table.parent / "dicom-images-train", file, place)
        regions = tuple(sorted(codes.keys() - {"-1"}))
        if regions and "-1" in codes:
            raise DataError(
                f"{codes['-1']} gives {name} no pneumothorax, but {codes[regions[0]]} gives it a mask. Keep one row."
            )
        area = sum(sum(rle.runs(code, codes[code])[1::2]) for code in regions)
        films.append(MaskedFilm(name, path, regions, area, place))
    return films
