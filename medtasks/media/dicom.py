"""A DICOM file as a viewer shows it: rescaled, windowed, upright, in true proportions and with bone white."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from medtasks.core.errors import DataError
from medtasks.media.decoding import REPLACE, auto_windowed, limit_pixels, limit_voxels, square_size, windowed
from medtasks.media.volumes import ct_window

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm", ".dicom")

# The patient's axes (to the left, the back and the head) that run across and down a sagittal, coronal and axial view.
_VIEWS = np.array([[[0, 1, 0], [0, 0, -1]], [[1, 0, 0], [0, 0, -1]], [[1, 0, 0], [0, 1, 0]]])
_RADIOGRAPHS = ("CR", "DX", "MG", "XA", "RF")  # stored as they are hung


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
    """Return the values that a file shows as black and as white, if it states them."""
    centre, width = _first(data, "WindowCenter"), _first(data, "WindowWidth")
    return None if centre is None or width is None or width <= 0 else (centre - width / 2, centre + width / 2)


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
    if syntax == uid.JPEGBaseline8Bit:
        return "pillow"
    if syntax in (uid.JPEG2000, uid.JPEG2000Lossless) and (data.SamplesPerPixel == 1 or data.BitsStored <= 8):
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
    centre, width = _first(view, "WindowCenter"), _first(view, "WindowWidth")
    pad = padding(data)
    is_padding = (stored >= pad[0]) & (stored <= pad[1]) if pad else np.zeros(stored.shape, bool)
    unpadded = np.where(is_padding, np.nan, values)
    scan = values if data.get("Modality") == "CT" else unpadded  # a CT's padding may be all the air that it has
    if window:
        grey = windowed(values, *window)
    elif view.get("VOILUTSequence"):
        grey = _looked_up(values, view.VOILUTSequence[0], data.file_meta.TransferSyntaxUID.is_little_endian)
    elif centre is not None and width is not None and width > 0:
        grey = _window(values, centre, width, view.get("VOILUTFunction"))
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


def _first(data: "Dataset", name: str) -> float | None:
    if name not in data or data[name].is_empty:
        return None
    return float(data[name].value[0] if data[name].VM > 1 else data[name].value)


def _numbers(value: Any) -> list[float]:
    """Return the values of a tag that should hold several numbers, or none if it does not."""
    with suppress(TypeError, ValueError):
        return list(map(float, value))
    return []
