"""Graded volumes, one for each patient: BraTS 2020's brain MRIs and MosMedData's chest CTs."""

import re
from dataclasses import dataclass
from pathlib import Path

from medtasks.core.errors import DataError, some
from medtasks.core.notices import notify
from medtasks.media.volumes import SUFFIXES
from medtasks.sources import layout
from medtasks.sources.tables import read_table

BRATS_CASES = 369
GRADES = ("HGG", "LGG")
REGIONS = {"whole tumour": (1, 2, 4), "tumour core": (1, 4), "enhancing tumour": (4,)}  # as values of the mask

_ID = "BraTS_2020_subject_ID"
_CASE = re.compile(r"brats20_training_(\d+)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Glioma:
    name: str  # such as "BraTS20_Training_001"
    grade: str
    flair: Path
    t1ce: Path
    seg: Path


def read_brats(folder: Path) -> list[Glioma]:
    """Return BraTS 2020's training set: each patient's grade, tumour mask, and the two sequences that tasks show."""
    table = layout.find(folder, "name_mapping.csv")
    volumes = layout.index(folder, *SUFFIXES, key=_brats_name)

    def volume(name: str, kind: str) -> Path:
        stem = f"{name}_{kind}"
        found = volumes.get(f"{stem.lower()}.nii") or volumes.get(f"{stem.lower()}.nii.gz")
        return found or table.parent / name / f"{stem}.nii.gz"

    gliomas = {}
    for row in read_table(table, ["Grade", _ID], key=_ID):
        if not (found := _CASE.fullmatch(row[_ID])):
            raise row.error(_ID, "a name such as BraTS20_Training_001")
        name = f"BraTS20_Training_{found[1]}"
        paths = [volume(name, kind) for kind in ("flair", "t1ce", "seg")]
        gliomas[name] = Glioma(name, row.choice("Grade", GRADES), *paths)
    on_disk = {f"BraTS20_Training_{found[1]}" for key in volumes if (found := _CASE.match(key))}
    if ungraded := sorted(on_disk - gliomas.keys()):
        raise DataError(f"{table} has no row for {some(ungraded)}. Get the file again.")
    return [gliomas[name] for name in sorted(gliomas)]


def _brats_name(path: Path) -> str:
    """Return a volume's usual name. In Kaggle's copy, case 355's mask is W39_1998.09.19_Segm.nii."""
    return re.sub(r"^.*_segm(?=\.nii)", lambda _: f"{path.parent.name.lower()}_seg", path.name.lower())


MOSMED_STUDIES = 1110

_STUDY = re.compile(r"(study_\d+)\.nii(\.gz)?", re.IGNORECASE)
_GRADE = re.compile(r"ct[-_ ]?([0-4])", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ChestCt:
    name: str  # such as "study_0001"
    grade: int  # 0 to 4: no involvement, under 25%, 25–50%, 50–75%, over 75%
    path: Path


def read_mosmed(folder: Path) -> list[ChestCt]:
    """Return MosMedData's studies, each filed under the share of the lungs that COVID-19 involves."""
    studies: dict[str, ChestCt] = {}
    for path in layout.index(folder, *SUFFIXES, key=_graded_name).values():
        if found := _STUDY.fullmatch(path.name):
            study = ChestCt(found[1].lower(), _grade(path), path)
            first = studies.setdefault(study.name, study)
            if first.grade != study.grade:
                raise DataError(f"{first.path} and {path} give one study two grades. Remove the misplaced one.")
    if not studies:
        raise DataError(f"{folder} has no studies/CT-0/study_0001.nii.gz or the like. Unpack the release there.")
    # The folders are the only list of studies, so a gap in their numbers is the only sign of a lost file.
    numbered = (f"study_{number:04}" for number in range(1, MOSMED_STUDIES + 1))
    last = max(studies)
    if absent := [name for name in numbered if name < last and name not in studies]:
        notify("data", f"{folder} lacks {some(absent)}. Scores will cover only the studies that it has.")
    return [studies[name] for name in sorted(studies)]


def _graded_name(path: Path) -> str:
    return f"{_grade(path)}/{path.name.lower()}" if _STUDY.fullmatch(path.name) else str(path)


def _grade(path: Path) -> int:
    for parent in path.parents[:2]:
        if found := _GRADE.fullmatch(parent.name):
            return int(found[1])
    raise DataError(f"{path} is in none of the folders CT-0 to CT-4, which give a study's grade. Move it back.")
