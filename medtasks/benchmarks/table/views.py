"""From a cell to its files, and from those to the pictures that a model is shown."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from medtasks.core.errors import DataError, some
from medtasks.core.images import ImageRef
from medtasks.media import load_image
from medtasks.media.dicom import MAX_SERIES_FILES, is_dicom, ordered, slice_files
from medtasks.media.images import slice_count, value_kind, volume_slice
from medtasks.media.volumes import is_nifti
from medtasks.protocol.hooks import Context
from medtasks.sources import layout
from medtasks.sources.rows import quoted

MAX_SLICES = 64
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".jp2", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm"),
    *(".dcm", ".dicom", ".nii", ".nii.gz"),
)


class Window(NamedTuple):
    level: float
    width: float

    @property
    def limits(self) -> list[float]:
        """The values that are shown as black and as white."""
        return [self.level - self.width / 2, self.level + self.width / 2]

    def __str__(self) -> str:
        return "level {:g} and width {:g} ({:g} to {:g})".format(*self, *self.limits)


WINDOWS = {
    "lung": Window(-600, 1500),
    "soft_tissue": Window(40, 400),
    "abdomen": Window(40, 400),
    "mediastinum": Window(50, 350),
    "liver": Window(30, 150),
    "bone": Window(400, 1800),
    "brain": Window(40, 80),
}
_DEFAULT_WINDOW = (
    f"the default window: a DICOM's own; otherwise, for a CT, {WINDOWS['lung']} if the middle slice shows lung and "
    f"{WINDOWS['soft_tissue']} if not; for any other scan, the range of its values"
)


def as_window(given: object) -> Window | None:
    """Read a window's name, `[level, width]` or `{level: …, width: …}`."""
    match given:
        case None:
            return None
        case str() if (name := given.strip().lower().replace(" ", "_").replace("-", "_")) in WINDOWS:
            return WINDOWS[name]
        case [int() | float() as level, int() | float() as width] | {
            "level": int() | float() as level,
            "width": int() | float() as width,
        } if 0 < width < float("inf") and abs(level) < float("inf"):
            return Window(level, width)
    raise ValueError(f"Give [level, width], with a width above 0, or one of {', '.join(WINDOWS)}")


class Scan(NamedTuple):
    """What one cell names: an image, a volume, or the slices of a series."""

    name: str  # the same for each spelling of its case and suffix
    files: tuple[Path, ...]


class ScanFinder:
    """Finds the file or series' folder that a cell names: a path or a bare name, in any case, suffix or none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        images = layout.walk(folder, *SUFFIXES)
        self._images = self._index(images)
        self._usual_suffix = max(counts := Counter(_suffix(p.name) for p in images), key=counts.__getitem__, default="")

    def find(self, cell: str, place: str) -> Scan:
        """Return the scan. A missing file is returned too, and is reported or skipped with the other faulty ones."""
        try:
            return self._find(cell, place)
        except OSError as error:
            raise DataError(f"{place}: cannot look for {quoted(cell)}: {error.strerror}. Check that cell.") from error

    def _find(self, cell: str, place: str) -> Scan:
        written = layout.inside(self._folder, cell, place)
        *parents, name = (part.lower() for part in written.parts[len(self._folder.parts) :])
        keys = ["/" + "/".join([*parents, name]), *([] if parents else [name])]
        found = _first(self._images, keys)
        if written in found or (not found and written.exists()):
            found = [written]
        found = found or _first(self._others, keys)
        if not found and name.endswith(".0") and name[:-2].isdecimal():  # a spreadsheet took the id for a decimal
            return self._find(cell.strip().removesuffix(".0"), place)
        if len(found) > 1:
            raise DataError(f"{place}: {cell!r} could be {some(found, separator=' or ')}. Give its path and suffix.")
        path = found[0] if found else written.with_name(written.name + ("" if _suffix(name) else self._usual_suffix))
        if path.is_dir():
            return Scan(keys[0][1:], _slices(path, place))
        return Scan("/".join([*parents, path.name]), (path,))

    @cached_property
    def _others(self) -> Mapping[str, list[Path]]:
        """The index of the folders, and of the files with no image's suffix."""
        files, depth = layout.walk(self._folder, ""), len(self._folder.parts)
        folders = {folder for file in files for folder in file.parents[: len(file.parts) - depth - 1]}
        return self._index([*sorted(folders), *(file for file in files if not _suffix(file.name))])

    def _index(self, paths: Sequence[Path]) -> Mapping[str, list[Path]]:
        """Return these paths by each spelling: "/folder/name" or "name", in lower case, with and without the suffix."""
        index = defaultdict(list)
        for path in paths:
            whole = "/".join(("", *path.parts[len(self._folder.parts) :])).lower()
            for spelling in {whole, whole.removesuffix(_suffix(whole))}:
                index[spelling].append(path)
                index[spelling.rpartition("/")[2]].append(path)
        return index


def _first(index: Mapping[str, list[Path]], keys: Sequence[str]) -> list[Path]:
    return next(filter(None, map(index.get, keys)), [])


def _suffix(name: str) -> str:
    return next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), "")


def _slices(folder: Path, place: str) -> tuple[Path, ...]:
    files = slice_files(layout.walk(folder, ""))
    if len(files) > MAX_SERIES_FILES:
        raise DataError(
            f"{place}: {folder} has {len(files):,} files, and the limit for a series is {MAX_SERIES_FILES:,}. "
            "Name one series' folder, or convert it to NIfTI."
        )
    if len(folders := {path.parent for path in files}) != 1:
        found = f"files in {some(sorted(folders), 3)}" if files else "no DICOM file"
        raise DataError(f"{place}: {folder} has {found}. Name an image, or the folder of one DICOM series.")
    return tuple(files)


class View:
    """Chooses a scan's slices and window, and names them in the result."""

    def __init__(self, context: Context, slices: int | Sequence[int] | None, window: Window | None) -> None:
        self._context = context
        self._slices = slices or 1
        self._window = window
        self._is_stated = slices is not None or window is not None
        self._scans: list[Scan] = []
        self._counted = lru_cache(maxsize=64)(_counted)  # a case's question is built several times in a row

    def announce(self, scans: Sequence[Scan]) -> None:
        """Name the view if it is stated, or if any of these is a volume by its name. No file is opened."""
        self._scans += scans
        if self._is_stated:
            self._context.facts["view"] = {"slices": self._slices, "window": self._window and self._window.limits}
        if self._is_stated or any(len(scan.files) > 1 or is_nifti(scan.files[0]) for scan in scans):
            self._context.note(self._description)

    def pictures(self, scans: Sequence[Scan]) -> list[ImageRef]:
        return [picture for scan in scans for picture in self._pictures(scan)]

    def _pictures(self, scan: Scan) -> list[ImageRef]:
        if not self._is_stated and len(scan.files) == 1 and scan.files[0].suffix.lower() in (".png", ".jpg", ".jpeg"):
            return [ImageRef.of(load_image, *scan.files)]
        files, count = self._counted(scan.files)
        window = self._limits(files[0])
        if count > 1:
            self._context.note(self._description)
        is_plain = not (window or count > 1 or is_nifti(files[0]) or is_dicom(files[0]))
        if len(files) == 1 and (is_plain or not self._is_stated):
            return [ImageRef.of(load_image, *files)]
        return [ImageRef.of(volume_slice, *files, index=i, window=window) for i in self._indices(files, count)]

    def _limits(self, path: Path) -> list[float] | None:
        """Return the stated window's values for black and white, or None if there is none or the file has 8 bits."""
        if self._window is None:
            return None
        kind = value_kind(path)
        if kind == "display" and not self._has_values:
            raise DataError(f"{path} has 8 bits, so its window was applied when it was saved. Leave out `window`.")
        is_hounsfield = self._window in WINDOWS.values() or self._window.level < self._window.width / 4
        if kind == "unsigned" and is_hounsfield:
            raise DataError(
                f"{path} holds no negative values, so they are not Hounsfield units. Give `window: [level, width]` in "
                "its own values: add the offset with which it was saved, such as 1024 or 32768, to the level."
            )
        return None if kind == "display" else self._window.limits

    @cached_property
    def _has_values(self) -> bool:
        """Whether any scan can be windowed. Photographs may stand beside such scans."""
        return any(scan.files[0].is_file() and value_kind(scan.files[0]) != "display" for scan in self._scans)

    def _indices(self, files: Sequence[Path], count: int) -> Sequence[int]:
        if isinstance(self._slices, int):
            shown = min(self._slices, count)
            return [(2 * part + 1) * count // (2 * shown) for part in range(shown)]
        if count > 1 and max(self._slices) >= count:
            raise DataError(
                f"{files[0].parent if len(files) > 1 else files[0]} has {count} slices, counted from 0, so no slice "
                f"{max(self._slices)}. Give `slices` a number, and that many are spread over each volume."
            )
        return self._slices if count > 1 else [0]

    @property
    def _description(self) -> str:
        if isinstance(self._slices, int):
            slices = "its middle slice" if self._slices == 1 else f"{self._slices} evenly spaced slices"
        else:
            slices = f"the slices {', '.join(map(str, self._slices))}, counted from 0"
        window = f"the window of {self._window}" if self._window else _DEFAULT_WINDOW
        return f"Each volume or clip is shown as {slices}, in {window}."


def _counted(files: tuple[Path, ...]) -> tuple[tuple[Path, ...], int]:
    return ordered(files) if len(files) > 1 else files, slice_count(files)
