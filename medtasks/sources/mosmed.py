"""MosMedData: chest CT studies, each filed under the share of the lungs that COVID-19 involves."""

import re
from dataclasses import dataclass
from pathlib import Path

from medtasks.core.errors import DataError, some
from medtasks.core.notices import notify
from medtasks.media.volumes import SUFFIXES
from medtasks.sources import layout

STUDIES = 1110
_STUDY = re.compile(r"(study_\d+)\.nii(\.gz)?", re.IGNORECASE)
_GRADE = re.compile(r"ct[-_ ]?([0-4])", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Record:
    name: str  # such as "study_0001"; one study is one patient
    grade: int  # 0 to 4: no involvement, under 25%, 25–50%, 50–75%, over 75%
    path: Path


def read(folder: Path) -> list[Record]:
    records: dict[str, Record] = {}
    for path in layout.index(folder, *SUFFIXES, key=_graded_name).values():
        if study := _STUDY.fullmatch(path.name):
            record = Record(study[1].lower(), _grade(path), path)
            first = records.setdefault(record.name, record)
            if first.grade != record.grade:
                raise DataError(f"{first.path} and {path} give one study two grades. Remove the misplaced one.")
    if not records:
        raise DataError(f"{folder} has no studies/CT-0/study_0001.nii.gz or the like. Unpack the release there.")
    # The folders are the only list of studies, so a gap in their numbers is the only sign of a lost file.
    numbered = (f"study_{number:04}" for number in range(1, STUDIES + 1))
    last = max(records)
    if absent := [name for name in numbered if name < last and name not in records]:
        notify("data", f"{folder} lacks {some(absent)}. Scores will cover only the studies that it has.")
    return [records[name] for name in sorted(records)]


def _graded_name(path: Path) -> str:
    return f"{_grade(path)}/{path.name.lower()}" if _STUDY.fullmatch(path.name) else str(path)


def _grade(path: Path) -> int:
    for parent in path.parents[:2]:
        if found := _GRADE.fullmatch(parent.name):
            return int(found[1])
    raise DataError(f"{path} is in none of the folders CT-0 to CT-4, which give a study's grade. Move it back.")
