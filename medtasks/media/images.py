"""An image file of any format as a picture, and a check that it will decode."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence

from medtasks.core.errors import DataError, some
from medtasks.core.hashing import digest, file_digest
from medtasks.core.images import ImageRef
from medtasks.media import dicom, volumes
from medtasks.media.decoding import auto_windowed, decoding, limit_pixels, require_file, windowed
from medtasks.media.pictures import picture

# Pillow knows these by name, but needs another program to draw them.
_NOT_DRAWN = frozenset({"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"})
_EIGHT_BIT_GREY_OR_RGB = (b"\x08\x00", b"\x08\x02")  # a PNG's depth and colour type
_NEVER_APPLIED = (b"cHRM", b"gAMA", b"iCCP", b"pHYs", b"sRGB", b"tIME")  # chunks that change nothing in `_draw_page`
_DARK = 72  # ink below this grey level is hard to see on black
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


@picture("images.load_image")
def load_image(path: Path | str) -> Image.Image:
    """Return a DICOM, a NIfTI or any image that Pillow reads, as 8-bit RGB. Of a volume or clip, return the middle."""
    path = Path(path)
    if volumes.is_nifti(path):
        volume = volumes.read_volume(path)
        return volumes.draw_slice(volume, len(volume.slices) // 2)
    return _draw(path)


@picture("series.volume_slice")
def volume_slice(*files: Path, index: int, window: Sequence[float] | None = None) -> Image.Image:
    """Draw one slice of a series, whose files are `dicom.ordered`, or of one file.

    `window` holds the values for black and white. By default it is the DICOM's own, or else `draw_slice`'s.
    """
    limits = None if window is None else (window[0], window[1])
    if len(files) == 1 and not volumes.is_nifti(files[0]):
        return _draw(files[0], index, limits)
    for path in files:
        require_file(path)
    volume = _volume(files, tuple(path.stat().st_mtime_ns for path in files))
    volumes.require_slice(files[0], index, len(volume.slices))
    return volumes.draw_slice(volume, index, limits)


@lru_cache(maxsize=1)  # an item's slices are drawn one after another
def _volume(files: tuple[Path, ...], _modified: tuple[int, ...]) -> volumes.Volume:
    return dicom.read_series(files) if len(files) > 1 else volumes.read_volume(files[0])


def _draw(path: Path, page: int | None = None, window: tuple[float, float] | None = None) -> Image.Image:
    with decoding(path):
        return (dicom.draw if dicom.is_dicom(path) else _draw_page)(path, page, window)


def _draw_page(path: Path, page: int | None, window: tuple[float, float] | None) -> Image.Image:
    """Draw a page of a plain image, by default the middle one. `window` applies to more than 8 bits."""
    with _open(path) as image:
        if len(pages := _pages(image)) > 1:
            image.seek(pages[len(pages) // 2 if page is None else page])
        shown = _eight_bit(path, image, window) if _is_deep(image) else image
        ImageOps.exif_transpose(shown, in_place=True)
        shown = (_flattened(shown.convert("RGBA")) if shown.has_transparency_data else shown).convert("RGB")
    shown.info = {}  # text chunks and EXIF can name the patient, and would follow the picture into an export
    return shown


def plain_png(ref: ImageRef) -> bytes | None:
    """Return a picture's own file without its metadata, if that is a PNG of exactly the pixels that would be drawn."""
    if len(ref.files) != 1 or ref != ImageRef.of(load_image, *ref.files) or ref.files[0].suffix.lower() != ".png":
        return None
    with decoding(ref.files[0]):
        data = ref.files[0].read_bytes()
    kept, start = [data[:8]], 8
    while data.startswith(b"\x89PNG") and data[24:26] in _EIGHT_BIT_GREY_OR_RGB:
        end, name = start + 12 + int.from_bytes(data[start : start + 4]), data[start + 4 : start + 8]
        if name in (b"IHDR", b"IDAT", b"IEND"):
            kept.append(data[start:end])
        elif name not in _NEVER_APPLIED:
            break
        if name == b"IEND":
            return b"".join(kept)
        start = end
    return None


def slice_count(files: Sequence[Path]) -> int:
    """Return the number of slices, frames or pages."""
    if len(files) > 1:
        return len(files)
    if volumes.is_nifti(path := files[0]):
        return volumes.slice_count(path)
    with decoding(path):
        if dicom.is_dicom(path):
            return dicom.frame_count(dicom.header(path))
        with _open(path) as image:
            return len(_pages(image))


def value_kind(path: Path) -> Literal["display", "unsigned", "measured"]:
    """Return what a file's values are: 8-bit levels for display, deeper ones that cannot be negative, or a scan's."""
    with decoding(path):
        if volumes.is_nifti(path) or dicom.is_dicom(path):
            return "measured"
        with _open(path) as image:
            return "measured" if image.mode in ("I", "F") else "unsigned" if _is_deep(image) else "display"


def store_key(ref: ImageRef) -> str:
    """Return a picture's key in a reply store. It changes with the files, and with the way in which they are drawn."""
    return digest(ref.content_digest(), revision) if (revision := _revision(ref)) else ref.content_digest()


def _revision(ref: ImageRef) -> int:
    """Return 0 if release 0.2 drew this picture as it is drawn now. A change to the drawing must raise it."""
    if not ref.files or volumes.is_nifti(path := ref.files[0]):
        return 0
    with suppress(DataError), decoding(path):  # a faulty file is reported when it is drawn
        if dicom.is_dicom(path):
            data = dicom.header(ref.files[len(ref.files) // 2])
            is_as_stored = dicom.geometry(data) == dicom.Geometry((data.Columns, data.Rows))
            is_stretched = data.BitsAllocated > 8 and not dicom.stated_window(data)
            is_enhanced = "PerFrameFunctionalGroupsSequence" in data
            is_changed = len(ref.files) == 1 and (is_stretched or is_enhanced or not is_as_stored)
            return int(is_changed or dicom.padding(data) is not None)
        if path.suffix.lower() in _image_suffixes() or not path.suffix:
            with _open(path) as image:
                return int(_is_deep(image) or image.has_transparency_data or len(_pages(image)) > 1)
    return 0


def check_file(path: Path) -> None:
    """Raise a DataError if the file is missing or empty, or is an image or volume that will not decode."""
    if volumes.is_nifti(path):
        volumes.read_volume(path)
        return
    with decoding(path):
        if dicom.is_dicom(path):
            dicom.draw(path)
        elif path.suffix.lower() in _image_suffixes():
            _check_image(path)


def geometry(path: Path) -> tuple[tuple[int, int], dicom.Geometry]:
    """Return the width and height in which boxes on an image are given, and how that frame is shown.

    A DICOM's boxes are in its stored pixels, and a plain image's in those of the upright picture.
    """
    with decoding(path):
        if dicom.is_dicom(path):
            data = dicom.header(path)
            return (data.Columns, data.Rows), dicom.geometry(data)
        with _open(path) as image:
            is_turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            size = (image.height, image.width) if is_turned else image.size
            return size, dicom.Geometry(size)


def _check_image(path: Path) -> None:
    with _open(path) as image:
        if image.format == "PNG":
            image.verify()  # every chunk has a checksum
            return
        image.draft(None, (1, 1))  # a JPEG is still read to its end, at an eighth of its size
        for page in _pages(image):
            image.seek(page)
            image.load()
        image.getexif()


@cache
def _image_suffixes() -> frozenset[str]:
    formats = Image.registered_extensions()
    drawn = Image.OPEN.keys() - _NOT_DRAWN
    return frozenset({*dicom.SUFFIXES, *(suffix for suffix, name in formats.items() if name in drawn)})


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    with Image.open(path) as image:
        limit_pixels(path, *image.size)
        yield image


def _pages(image: Image.Image) -> list[int]:
    """Return the frames that are slices or a clip's. A thumbnail, a pyramid's level or a camera's preview is none."""
    if image.format != "TIFF":
        return list(range(1 if image.format == "MPO" else getattr(image, "n_frames", 1)))
    sizes = [page.size for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return [page for page, size in enumerate(sizes) if size == sizes[0]]


def _is_deep(image: Any) -> bool:
    """Whether an image that is not yet loaded has more than 8 bits a channel."""
    if image.mode not in ("RGB", "RGBA"):
        return bool(image.mode.startswith(("I", "F")))
    if image.format == "TIFF":
        return bool(image.tag_v2[ExifTags.Base.BitsPerSample][0] > 8)
    return image.format == "PNG" and ";16" in str(image.tile)


def _eight_bit(path: Path, image: Any, window: tuple[float, float] | None) -> Image.Image:
    """Return a deep image at 8 bits. Pillow would clip grey values at 255, and keep only a colour's high byte."""
    alpha = None
    if image.mode in ("RGB", "RGBA"):
        import SimpleITK

        values = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path), imageIO=f"{image.format}ImageIO"))
        values = values[image.tell()] if values.ndim == 4 else values
        if values.shape[2] in (2, 4):
            values, alpha = values[..., :-1], windowed(values[..., -1], 0, 65535)
        values = np.broadcast_to(values, (*values.shape[:2], 3))
    else:
        values = np.asarray(image)
    levels = windowed(values, *window) if window else auto_windowed(values)
    is_negative = image.format == "TIFF" and image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0
    shown = Image.fromarray(255 - levels if is_negative else levels)
    if alpha is not None:
        shown.putalpha(Image.fromarray(alpha))
    shown.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return shown


def _flattened(image: Image.Image) -> Image.Image:
    """Lay an image on black, or a line drawing on a ground that shows all its ink: white, or grey if some is white."""
    inked, ground = np.asarray(image.getchannel("A")) > 0, "black"
    ink = np.asarray(image.convert("L"))[inked]
    if ink.size and (inked.mean() < 0.5 or ink.max() < _DARK) and np.mean(ink < _DARK) > 0.01:
        ground = "gray" if np.mean(ink > 224) > 0.01 else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, ground), image)


@picture("letterbox.letterbox")
def letterbox(path: Path, side: int) -> Image.Image:
    return ImageOps.pad(load_image(path), (side, side), Image.Resampling.BICUBIC, color="black")


def filled_share(path: Path) -> tuple[float, float]:
    """Return the shares of the square's width and height that an image fills."""
    width, height = geometry(path)[1].size
    return width / max(width, height), height / max(width, height)


MAX_ARRAY_BYTES = 2**28  # BreastMNIST's largest array has 27 MB
SHOWN_SIDE = 224


@picture("npz.stacked_image")
def stacked_image(path: Path, array: str, index: int) -> Image.Image:
    """One image of a stack, enlarged smoothly if it is too small to read."""
    image = Image.fromarray(read_array(path, array)[index]).convert("RGB")
    scale = max(1, SHOWN_SIDE / max(image.size))
    return image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BICUBIC)


def read_array(path: Path, name: str) -> NDArray[Any]:
    with decoding(path):
        return _read_array(path, name, file_digest(path))


@lru_cache(maxsize=4)
def _read_array(path: Path, name: str, _content: str) -> NDArray[Any]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            if name not in archive:
                raise DataError(f"{path} has no array {name!r}, only {some(archive, 10)}. Download it again.")
            if archive.zip.getinfo(f"{name}.npy").file_size > MAX_ARRAY_BYTES:
                raise DataError(f"{path}: {name} is over the limit of {MAX_ARRAY_BYTES >> 20} MB. Use a smaller size.")
            array: NDArray[Any] = archive[name]
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise DataError(
            f"{path} is not plain arrays: reading it would need pickle, which can run code. Download it again."
        ) from error
    array.flags.writeable = False
    return array
