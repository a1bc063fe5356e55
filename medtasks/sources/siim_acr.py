"""SIIM-ACR Pneumothorax: radiographs with radiologists' masks.

The table names no patients and each DICOM's PatientID is a random UUID, so the image stands in for the patient.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from medtasks.core.errors import DataError
from medtasks.media import rle
from medtasks.sources import layout
from medtasks.sources.tables import Row, read_table

IMAGES = 12_047  # with a row in the table


@dataclass(frozen=True, slots=True)
class Region:
    code: str  # for `medtasks.media.rle.decode`
    place: str = field(compare=False)


@dataclass(frozen=True, slots=True)
class Record:
    name: str
    path: Path
    regions: tuple[Region, ...]  # empty if there is no pneumothorax

    @property
    def area(self) -> int:
        """The pixels of its regions, without decoding them. Any that two regions share count twice."""
        return sum(sum(map(int, region.code.split()[1::2])) for region in self.regions)

    def mask(self) -> NDArray[np.bool_]:
        united = np.zeros(rle.SHAPE, bool, order="F")  # as the code is, or uniting takes ten times as long
        for region in self.regions:
            united |= rle.decode(region.code, region.place)
        return united


def read(folder: Path) -> list[Record]:
    """Read the labelled images. An image with no row is unlabelled, not negative."""
    table = layout.find(folder, "stage_2_train.csv", "train-rle.csv")  # the first stage's has fewer images
    images = layout.index(folder, ".dcm")
    rows = defaultdict(list)
    for row in read_table(table, ["ImageId", "EncodedPixels"]):
        rows[row.text("ImageId")].append(row)
    records = []
    for name in sorted(rows):
        file = f"{name}.dcm"
        path = images.get(file.lower()) or layout.inside(table.parent / "dicom-images-train", file, rows[name][0].place)
        records.append(Record(name, path, _regions(rows[name])))
    return records


def _regions(rows: list[Row]) -> tuple[Region, ...]:
    negative = [row for row in rows if _is_negative(row)]
    places = {" ".join(row["EncodedPixels"].split()): row.place for row in rows if not _is_negative(row)}
    if negative and places:
        raise DataError(
            f"{negative[0].place} gives {rows[0]['ImageId']} no pneumothorax, "
            f"but {next(iter(places.values()))} gives it a mask. Keep one of them."
        )
    for code, place in places.items():
        rle.runs(code, place)
    return tuple(Region(code, places[code]) for code in sorted(places))


def _is_negative(row: Row) -> bool:
    cell = row.text("EncodedPixels")
    return len(cell.split(maxsplit=1)) == 1 and row.choice("EncodedPixels", {"-1": True})
