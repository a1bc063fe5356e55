"""Slices of a DICOM series, a multi-frame file or a NIfTI volume. SimpleITK orders and assembles a series."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from medtasks.core.errors import DataError, some
from medtasks.media import dicom, images, volumes
from medtasks.media.decoding import decoding, limit_pixels, limit_voxels, require_file, square_size
from medtasks.media.pictures import picture

MAX_SERIES_FILES = 2_000

_ONE_SERIES = "Give each series a folder of its own, and name that folder in the table."


def slice_files(files: Sequence[Path]) -> list[Path]:
    """Return a folder's files without what discs and viewers leave beside the slices, such as an index or a README.

    Files whose names differ only in their digits stay or go together, so a damaged slice is never passed over.
    """
    families = defaultdict(list)
    for path in files:
        families[path.parent, re.sub(r"\d+", "0", path.name)].append(path)
    kept = {path for family in families.values() if any(map(_may_be_slice, family)) for path in family}
    return [path for path in files if path in kept]


def _may_be_slice(path: Path) -> bool:
    with path.open("rb") as file:
        begins_with_a_tag = file.read(2) in (b"\x02\x00", b"\x08\x00")  # old scanners write no preamble
    return path.name.upper() != "DICOMDIR" and (begins_with_a_tag or dicom.is_dicom(path))


def ordered(files: Sequence[Path]) -> tuple[Path, ...]:
    """Return the files of one series in the order of their positions, having checked that they form one volume."""
    folder, headers = files[0].parent, []
    for path in files:
        with decoding(path, "DICOM"):
            headers.append(dicom.header(path))
    with decoding(folder, "a DICOM series", is_folder=True):  # a tag is decoded only when it is read
        _check_alike(folder, headers)
        found = [Path(name).name for name in _itk().ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))]
    by_name = {path.name: path for path in files}
    if strays := sorted(by_name.keys() - set(found)):
        raise DataError(f"{folder} has files that are no part of its series: {some(strays)}. {_ONE_SERIES}")
    return tuple(by_name[name] for name in found if name in by_name)


def slice_count(files: Sequence[Path]) -> int:
    """Return the number of slices, frames or pages."""
    if len(files) > 1:
        return len(files)
    if volumes.is_nifti(path := files[0]):
        return volumes.slice_count(path)
    with decoding(path):
        return dicom.frame_count(dicom.header(path)) if dicom.is_dicom(path) else images.page_count(path)


@picture("series.volume_slice")
def volume_slice(*files: Path, index: int, window: Sequence[float] | None = None) -> Image.Image:
    """Draw one slice of a series, whose files are `ordered`, or of one file.

    `window` holds the values for black and white. By default it is the DICOM's own, or else `draw_slice`'s.
    """
    limits = None if window is None else (window[0], window[1])
    if len(files) == 1 and not volumes.is_nifti(files[0]):
        with decoding(files[0]):
            return (dicom.draw if dicom.is_dicom(files[0]) else images.draw_page)(files[0], index, limits)
    for path in files:
        require_file(path)
    volume, stated = _volume(files, tuple(path.stat().st_mtime_ns for path in files))
    if not 0 <= index < len(volume.slices):
        raise DataError(f"{files[0]} has {len(volume.slices)} slices, so no slice {index}. Has the file changed?")
    return volumes.draw_slice(volume, index, limits or stated)


def _check_alike(folder: Path, headers: Sequence[Any]) -> None:
    first = headers[0]
    if (count := len({str(data.get("SeriesInstanceUID")) for data in headers})) > 1:
        raise DataError(f"{folder} holds {count} series. {_ONE_SERIES}")
    if any(dicom.frame_count(data) > 1 or data.get("PhotometricInterpretation") != "MONOCHROME2" for data in headers):
        raise DataError(f"{folder} holds radiographs, colour images or clips, not slices. Name one file in the table.")
    planes = np.array([data.get("ImageOrientationPatient") or [0] * 6 for data in headers], float)
    if len({(data.Rows, data.Columns) for data in headers}) > 1 or np.ptp(planes, axis=0).max() > 0.01:
        raise DataError(f"{folder} holds slices of several sizes or planes, such as a localiser's. {_ONE_SERIES}")
    if 1 < len({tuple(data.get("ImagePositionPatient") or ()) for data in headers}) < len(headers):
        raise DataError(f"{folder} has several slices at one position: copies, phases or echoes. Keep one of each.")
    limit_voxels(folder, first.Rows, first.Columns, len(headers))


@lru_cache(maxsize=1)  # an item's slices are drawn one after another
def _volume(files: tuple[Path, ...], _modified: tuple[int, ...]) -> tuple[volumes.Volume, tuple[float, float] | None]:
    """Return a volume, and the window that its middle file states."""
    if len(files) == 1:
        return volumes.read_volume(files[0]), None
    with decoding(files[0].parent, "a DICOM series", is_folder=True):
        middle = dicom.header(files[len(files) // 2])
        limit_voxels(files[0].parent, middle.Rows, middle.Columns, len(files))
        volume = _assembled(files)
        limit_pixels(files[0], *volume.size)
        if padding := dicom.padding(middle):
            low, high = np.array(padding) * float(middle.get("RescaleSlope") or 1) + (
                middle.get("RescaleIntercept") or 0
            )
            if low > 0:  # lower padding is black as it is, and may be all that marks a CT
                volume.slices[(volume.slices >= low - 0.01) & (volume.slices <= high + 0.01)] = np.nan
        return volume, dicom.stated_window(middle)


def _assembled(files: Sequence[Path]) -> volumes.Volume:
    """Return a series in the plane that it was acquired in, turned as a radiologist views that plane."""
    itk = _itk()
    reader = itk.ImageSeriesReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileNames(list(map(str, files)))
    reader.SetOutputPixelType(itk.sitkFloat32)  # each slice may have a rescale of its own
    image = reader.Execute()
    normal = np.abs(image.GetDirection()[2::3]).argmax()
    image = itk.DICOMOrient(image, ("PIL", "LIP", "LPS")[normal])  # sagittal, coronal, axial
    return volumes.Volume(itk.GetArrayFromImage(image), square_size(*image.GetSize()[:2], *image.GetSpacing()[:2]))


def _itk() -> Any:
    import SimpleITK

    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    return SimpleITK
