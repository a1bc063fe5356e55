"""Labelled images, in a folder for each class or named by a table's cells."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from medtasks.core.errors import DataError, did_you_mean, some
from medtasks.core.item import Attributes
from medtasks.core.messages import warn_once
from medtasks.core.prose import prose
from medtasks.media.dicom import is_dicom
from medtasks.sources import layout
from medtasks.sources.tables import Row, read_table

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".jp2", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm"),
    *(".dcm", ".dicom", ".nii", ".nii.gz"),
)


class ImageFinder:
    """Finds the image that a cell names: a path or a bare name, in any letter case, with or without its suffix."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_path, self._by_name = defaultdict(list), defaultdict(list)
        depth, suffixes = len(folder.parts), Counter[str]()
        for path in layout.walk(folder, *SUFFIXES):
            relative, suffix = "/".join(path.parts[depth:]).lower(), _suffix(path.name)
            suffixes[suffix] += 1
            for spelling in (relative, relative.removesuffix(suffix)):
                self._by_path[spelling].append(path)
                self._by_name[spelling.rpartition("/")[2]].append(path)
        self._usual_suffix = max(suffixes, key=suffixes.__getitem__, default="")

    def find(self, cell: str, place: str) -> tuple[str, Path]:
        """Return a name that is the same for each spelling of the cell, and the file's path, which may be missing."""
        written = layout.inside(self._folder, cell, place)
        *parents, name = (part.lower() for part in written.parts[len(self._folder.parts) :])
        found = self._by_path.get("/".join([*parents, name])) or self._by_name.get("" if parents else name, [])
        if not found and name.endswith(".0") and name[:-2].isdecimal():  # a spreadsheet took the id for a decimal
            return self.find(cell.strip().removesuffix(".0"), place)
        if written in found or (not found and (_suffix(name) or written.is_file())):
            found = [written]
        if len(found) > 1:
            raise DataError(f"{place}: {cell!r} could be {some(found, separator=' or ')}. Give its path and suffix.")
        path = found[0] if found else written.with_name(written.name + self._usual_suffix)
        return "/".join([*parents, path.name]), path


def _suffix(name: str) -> str:
    return next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), "")


Split = Literal["train", "val", "test"]

SPLITS: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
}


@dataclass(frozen=True, slots=True)
class Labelled:
    name: str
    path: Path
    label: str
    patient: str = ""  # empty where the source has no ids
    split: Split = "test"
    attributes: Attributes = field(default_factory=dict, kw_only=True)


def split_folder(folder: Path, name: str, classes: Sequence[str]) -> Path | None:
    """Return one split's folder. Its classes tell it from a folder of that name that holds another data set."""
    tails = [glob.escape(f"{name}/{label}") for label in classes]
    found = layout.find_optional(folder, *tails)
    return found.parent if found else layout.find_optional(folder, glob.escape(name))


def read_class_folders(
    folder: Path, split: Split, classes: Sequence[str], patient: re.Pattern[str] | None
) -> Iterator[Labelled]:
    """Yield the images at any depth in each sub-folder. With `classes`, a sub-folder must be one of them."""
    known = {prose(label).casefold(): label for label in classes}
    subfolders = layout.subfolders(folder)
    if not subfolders:
        raise DataError(f"{folder} has no sub-folders. Put each class's images in a folder that is named after it.")
    for subfolder in subfolders:
        name = prose(subfolder.name)
        if known and name.casefold() not in known:
            raise DataError(
                f"{subfolder} is not one of the classes {some(classes, 20)}.{did_you_mean(subfolder.name, known)} "
                "Rename it, or move it out."
            )
        label = known.get(name.casefold(), name)
        for path in _images(subfolder):
            relative = "/".join(path.parts[len(subfolder.parts) :])
            yield Labelled(f"{split}/{label}/{relative}", path, label, _patient(path, relative, patient), split)


def image_rows(
    folder: Path, table: str, images: str | None, image_column: str, columns: Sequence[str]
) -> Iterator[tuple[Row, str, Path]]:
    """Yield each row with its image's name and path. An image may have one row."""
    path = layout.find(folder, glob.escape(table))
    finder = ImageFinder(layout.find(path.parent, glob.escape(images)) if images else path.parent)
    for row in read_table(path, [image_column, *columns], key=image_column):
        yield row, *finder.find(row[image_column], row.place)


def _images(folder: Path) -> list[Path]:
    files = layout.walk(folder, "")
    images = [path for path in files if path.name.lower().endswith(SUFFIXES) or _is_bare_dicom(path)]
    if others := sorted(set(files) - set(images)):
        warn_once(f"{folder} has files with no image's suffix, which are left out: {some(p.name for p in others)}.")
    return images


def _is_bare_dicom(path: Path) -> bool:
    with suppress(OSError):
        return path.name.upper() != "DICOMDIR" and is_dicom(path)
    return False


def _patient(path: Path, relative: str, pattern: re.Pattern[str] | None) -> str:
    if pattern is None:
        return ""
    match = pattern.search(relative)
    if not (match and match[1]):
        raise DataError(f"{path} has no patient id that fits {pattern.pattern}. Rename the file, or move it out.")
    return match[1]
