"""Radiographs with their report, as IU-Xray and MIMIC-CXR give them, and R2Gen's annotation of both."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from medtasks.core.errors import DataError
from medtasks.core.files import read_json
from medtasks.parsing.answer import unwrapped
from medtasks.sources.records import Released

Section = Literal["findings", "impression", "both"]

R2GEN_ANNOTATION = "annotation.json"


@dataclass(frozen=True, slots=True)
class Study:
    name: str
    patient: str
    images: tuple[Path, ...]
    text: str  # the wanted section, on one line; empty if the report has none
    absent_report: Path | None = None  # where its report belongs, if that file is missing
    indication: str = ""  # why it was ordered
    codes: tuple[str, ...] = ()  # Open-i's manual MeSH codes, such as "Cardiomegaly/mild"


class Annotated(Released):
    """A row of R2Gen's annotation."""

    id: str = Field(min_length=1)
    report: str
    image_path: list[str] = Field(min_length=1)


def read_r2gen(path: Path, split: str) -> Iterator[tuple[str, Annotated]]:
    """Yield a split's rows, with their places."""
    splits = read_json(path)
    if not (isinstance(splits, dict) and isinstance(splits.get(split), list)):
        raise DataError(f"{path} has no list named {split!r}, as R2Gen's annotation has. Get the file again.")
    for number, row in enumerate(splits[split], start=1):
        place = f"{path}, {split} row {number}"
        yield place, Annotated.of(row, place)


def section_text(sections: Mapping[str, str], section: Section) -> str:
    """Return one section, or for "both" whichever of the two the report has."""
    names = ("findings", "impression") if section == "both" else (section,)
    return " ".join(filter(None, dict.fromkeys(unwrapped(sections.get(name, "")) for name in names)))
