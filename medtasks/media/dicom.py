"""A DICOM file or series as a viewer shows it: rescaled, windowed, upright, in true proportions and with bone white."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from medtasks.core.errors import DataError, some
from medtasks.media.decoding import REPLACE, auto_windowed, decoding, limit_pixels, limit_voxels, square_size, windowed
from medtasks.media.volumes import Volume, ct_window

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm", ".dicom")
MAX_SERIES_FILES = 2_000

# The patient's axes (to the left, the back and the head) that run across and down a sagittal, coronal and axial view.
_VIEWS = np.array([[[0, 1, 0], [0, 0, -1]], [[1, 0, 0], [0, 0, -1]], [[1, 0, 0], [0, 1, 0]]])
_RADIOGRAPHS = ("CR", "DX", "MG", "XA", "RF")  # stored as they are hung
_ONE_SERIES = "Give each series a folder of its own, and name that folder in the table."


class Geometry(NamedTuple):
    """How stored pixels become the picture: first transposed, then mirrored, then resized."""

    size: tuple[int, int]  # the picture's width and height
    transposed: bool = False
    mirrored_across: bool = False
    mirrored_down: bool = False

    def applied(self, pixels: NDArray[np.uint8]) -> Image.Image:
        pixels = pixels.swapaxes(0, 1) if self.transposed else pixels
        pixels = pixels[:: -1 if self.mirrored_down else 1, :: -1 if self.mirrored_across else 1]
        return Image.fromarray(pixels).resize(self.size, Image.Resampling.BICUBIC).convert("RGB")

    def point(self, x: float, y: float) -> tuple[float, float]:
        """Return where a stored point is shown. Both are in shares of the width and height."""
        x, y = (y, x) if self.transposed else (x, y)
        return 1 - x if self.mirrored_across else x, 1 - y if self.mirrored_down else y


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM. Scanners often write files with no suffix, and old ones write none of the preamble."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or path.suffix.lower() in SUFFIXES


def header(path: Path) -> "Dataset":
    """Return an image's tags, without reading its pixels."""
    import pydicom

    data = pydicom.dcmread(path, force=True, stop_before_pixels=True)
    if "Rows" not in data:
        raise _no_image(path, data)
    limit_pixels(path, data.Columns, data.Rows)
    limit_voxels(path, data.Columns, data.Rows, frame_count(data))
    return data


def frame_count(data: "Dataset") -> int:
    return int(data.get("NumberOfFrames") or 1)


def stated_window(data: "Dataset") -> tuple[float, float] | None:
    """Return the centre and width of the first window that these tags state, if any."""
    tags = [data[name] for name in ("WindowCenter", "WindowWidth") if name in data and not data[name].is_empty]
    values = [float(tag.value[0] if tag.VM > 1 else tag.value) for tag in tags]
    return (values[0], values[1]) if len(values) == 2 and values[1] > 0 else None


def geometry(data: "Dataset", frame: int | None = None) -> Geometry:
    """Return what shows a frame, by default the middle one, as a radiologist views its plane, with square pixels."""
    frame = frame_count(data) // 2 if frame is None else frame
    spacing = _settings(data, frame, "PixelMeasuresSequence").get("PixelSpacing")
    stated = map(_numbers, (spacing, data.get("ImagerPixelSpacing"), data.get("PixelAspectRatio")))
    down, across = next((pair for pair in stated if len(pair) == 2 and min(pair) > 0), (1, 1))
    size = (data.Columns, data.Rows)
    if abs(down / across - 1) > 0.01:
        size = square_size(*size, across, down)
    plane = _numbers(_settings(data, frame, "PlaneOrientationSequence").get("ImageOrientationPatient"))
    if len(plane) != 6 or data.get("Modality") in _RADIOGRAPHS:
        return Geometry(size)
    axes = np.reshape(plane, (2, 3))
    agreement = _VIEWS[np.abs(np.cross(*axes)).argmax()] @ axes.T
    if transposed := bool(np.abs(agreement[::-1]).trace() > np.abs(agreement).trace()):
        size, agreement = (size[1], size[0]), agreement[:, ::-1]
    return Geometry(size, transposed, *map(bool, agreement.diagonal() < 0))


def padding(data: "Dataset") -> tuple[int, int] | None:
    """Return the least and greatest stored value that pads the image, if the file states any."""
    ends = [data.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Writers confuse the tags' signed and unsigned forms.
    values = np.array([end for end in ends if isinstance(end, int)])
    values = values.astype(np.int16 if data.get("PixelRepresentation") else np.uint16)
    return (int(values.min()), int(values.max())) if values.size else None


def draw(path: Path, frame: int | None = None, window: tuple[float, float] | None = None) -> Image.Image:
    """Draw a frame, by default the middle one. `window`, the values for black and white, replaces the file's own."""
    import pydicom
    from pydicom import uid
    from pydicom.pixels.processing import apply_color_lut
    from pydicom.pixels.utils import pixel_array

    data = pydicom.dcmread(path, force=True)
    if "Rows" not in data or not any(f"{kind}PixelData" in data for kind in ("", "Float", "DoubleFloat")):
        raise _no_image(path, data)
    limit_pixels(path, data.Columns, data.Rows)
    data.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    frame = frame_count(data) // 2 if frame is None else frame
    stored = pixel_array(data, index=frame, decoding_plugin=_decoder(path, data))
    turned = geometry(data, frame)
    limit_pixels(path, *turned.size)
    if data.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, data)[..., :3]
        shown = windowed(colours, 0, 255 if colours.max() <= 255 else 65535)
    elif stored.ndim == 3:
        shown = windowed(stored, 0, 2**data.BitsStored - 1)
    else:
        shown = _grey(stored, data, frame, window)
    return turned.applied(shown)


def _no_image(path: Path, data: "Dataset") -> DataError:
    if "DirectoryRecordSequence" in data or "FileSetID" in data:
        return DataError(f"{path} is a disc's index, and no image. Name an image, or the folder of one series.")
    return DataError(f"{path} holds no DICOM image: it is truncated, or another kind of file. {REPLACE}")


def _decoder(path: Path, data: "Dataset") -> str:
    """Return the decoder's name: Pillow wherever it serves, so that installing others changes no pixel."""
    from pydicom import uid
    from pydicom.pixels.decoders.base import get_decoder

    syntax = data.file_meta.TransferSyntaxUID
    if syntax in uid.MPEGTransferSyntaxes:
        raise DataError(f"{path} is a video ({syntax.name}). Save its frames as a multi-page TIFF, and name that.")
    if not syntax.is_compressed:
        return ""
    is_jpeg_2000 = syntax in (uid.JPEG2000, uid.JPEG2000Lossless)
    if syntax == uid.JPEGBaseline8Bit or (is_jpeg_2000 and (data.SamplesPerPixel == 1 or data.BitsStored <= 8)):
        return "pillow"
    installed = set(get_decoder(syntax).available_plugins)
    if syntax == uid.JPEGExtended12Bit and data.BitsStored > 8:
        installed &= {"pylibjpeg"}
    if not installed:
        raise DataError(
            f'No installed decoder reads {path}, which is {syntax.name}. Run `pip install "pylibjpeg[all]"`.'
        )
    return ""


def _grey(stored: NDArray[Any], data: "Dataset", frame: int, window: tuple[float, float] | None) -> NDArray[np.uint8]:
    from pydicom.pixels.processing import apply_modality_lut

    values = apply_modality_lut(stored, _settings(data, frame, "PixelValueTransformationSequence"))
    view = _settings(data, frame, "FrameVOILUTSequence")
    pad = padding(data)
    is_padding = (stored >= pad[0]) & (stored <= pad[1]) if pad else np.zeros(stored.shape, bool)
    unpadded = np.where(is_padding, np.nan, values)
    scan = values if data.get("Modality") == "CT" else unpadded  # a CT's padding may be all the air that it has
    if window:
        grey = windowed(values, *window)
    elif view.get("VOILUTSequence"):
        grey = _looked_up(values, view.VOILUTSequence[0], data.file_meta.TransferSyntaxUID.is_little_endian)
    elif stated := stated_window(view):
        grey = _window(values, *stated, view.get("VOILUTFunction"))
    elif values.dtype == np.uint8:
        grey = windowed(values, 0, 2**data.BitsStored - 1)
    elif data.PhotometricInterpretation == "MONOCHROME2" and (window := ct_window(scan[None])):
        grey = windowed(values, *window)
    else:
        grey = auto_windowed(unpadded)
    if data.PhotometricInterpretation == "MONOCHROME1" or data.get("PresentationLUTShape") == "INVERSE":
        grey = 255 - grey
    grey[is_padding] = 0
    return grey


def _looked_up(values: NDArray[Any], table: "Dataset", little_endian: bool) -> NDArray[np.uint8]:
    """Apply a VOI look-up table. pydicom's `apply_voi` wraps round in an 8-bit table of more than 256 entries."""
    entries, first, bits = table.LUTDescriptor
    levels = table.LUTData
    if isinstance(levels, bytes):
        levels = np.frombuffer(levels, "u1" if len(levels) == entries else "<u2" if little_endian else ">u2")
    positions = np.rint(values.astype(np.float32) - first).astype(np.intp)
    return windowed(np.take(levels, positions, mode="clip"), 0, 2**bits - 1)


def _window(values: NDArray[Any], centre: float, width: float, function: str | None) -> NDArray[np.uint8]:
    """Apply one of the three window functions of DICOM PS3.3, C.11.2.1."""
    if function == "SIGMOID":
        return windowed(np.tanh(2 * (values - centre) / width), -1, 1)
    if function == "LINEAR_EXACT":
        return windowed(values, centre - width / 2, centre + width / 2)
    return windowed(values, centre - width / 2, centre + width / 2 - 1)


def _settings(data: "Dataset", frame: int, name: str) -> Any:
    """Return the tags that hold for a frame. Enhanced DICOM keeps them in groups, for one frame or for all."""
    own = data.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    groups = [*own, *data.get("SharedFunctionalGroupsSequence", [])]
    return next((group.get(name)[0] for group in groups if group.get(name)), data)


def _numbers(value: Any) -> list[float]:
    """Return the values of a tag that should hold several numbers, or none if it does not."""
    with suppress(TypeError, ValueError):
        return list(map(float, value))
    return []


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
    return path.name.upper() != "DICOMDIR" and (begins_with_a_tag or is_dicom(path))


def ordered(files: Sequence[Path]) -> tuple[Path, ...]:
    """Return the files of one series in the order of their positions, having checked that they form one volume."""
    folder, headers = files[0].parent, []
    for path in files:
        with decoding(path, "DICOM"):
            headers.append(header(path))
    with decoding(folder, "a DICOM series", is_folder=True):  # a tag is decoded only when it is read
        _check_alike(folder, headers)
        found = [Path(name).name for name in _itk().ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))]
    by_name = {path.name: path for path in files}
    if strays := sorted(by_name.keys() - set(found)):
        raise DataError(f"{folder} has files that are no part of its series: {some(strays)}. {_ONE_SERIES}")
    return tuple(by_name[name] for name in found if name in by_name)


def _check_alike(folder: Path, headers: Sequence["Dataset"]) -> None:
    first = headers[0]
    if (count := len({str(data.get("SeriesInstanceUID")) for data in headers})) > 1:
        raise DataError(f"{folder} holds {count} series. {_ONE_SERIES}")
    if any(frame_count(data) > 1 or data.get("PhotometricInterpretation") != "MONOCHROME2" for data in headers):
        raise DataError(f"{folder} holds radiographs, colour images or clips, not slices. Name one file in the table.")
    planes = np.array([data.get("ImageOrientationPatient") or [0] * 6 for data in headers], float)
    if len({(data.Rows, data.Columns) for data in headers}) > 1 or np.ptp(planes, axis=0).max() > 0.01:
        raise DataError(f"{folder} holds slices of several sizes or planes, such as a localiser's. {_ONE_SERIES}")
    if 1 < len({tuple(data.get("ImagePositionPatient") or ()) for data in headers}) < len(headers):
        raise DataError(f"{folder} has several slices at one position: copies, phases or echoes. Keep one of each.")
    limit_voxels(folder, first.Rows, first.Columns, len(headers))


def read_series(files: Sequence[Path]) -> Volume:
    """Return an `ordered` series in the plane that it was acquired in, turned as a radiologist views that plane."""
    itk = _itk()
    with decoding(files[0].parent, "a DICOM series", is_folder=True):
        middle = header(files[len(files) // 2])
        limit_voxels(files[0].parent, middle.Rows, middle.Columns, len(files))
        # As floats, since each slice may have a rescale of its own.
        image = itk.ReadImage(list(map(str, files)), itk.sitkFloat32, "GDCMImageIO")
        normal = np.abs(image.GetDirection()[2::3]).argmax()
        image = itk.DICOMOrient(image, ("PIL", "LIP", "LPS")[normal])  # sagittal, coronal, axial
        slices, size = itk.GetArrayFromImage(image), square_size(*image.GetSize()[:2], *image.GetSpacing()[:2])
        limit_pixels(files[0], *size)
        if pad := padding(middle):
            low, high = np.array(pad) * float(middle.get("RescaleSlope") or 1) + (middle.get("RescaleIntercept") or 0)
            if low > 0:  # lower padding is black as it is, and may be all that marks a CT
                slices[(slices >= low - 0.01) & (slices <= high + 0.01)] = np.nan
        stated = stated_window(middle)
        return Volume(slices, size, (stated[0] - stated[1] / 2, stated[0] + stated[1] / 2) if stated else None)


def _itk() -> Any:
    import SimpleITK

    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    return SimpleITK
