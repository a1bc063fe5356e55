"""NIfTI volumes as a radiologist views them: axial, anterior up, and the patient's right on the viewer's left."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip
from numpy.typing import NDArray
from PIL import Image

from medtasks.core.errors import DataError
from medtasks.media.decoding import decoding, limit_pixels, limit_voxels, square_size, windowed
from medtasks.media.pictures import picture

SUFFIXES = (".nii", ".nii.gz")

LUNG_WINDOW = (-1350, 150)  # Hounsfield units: level -600, width 1500
SOFT_TISSUE_WINDOW = (-160, 240)  # level 40, width 400
_AIR = -400  # aerated lung and ground glass lie below this
_TILE = 384


@dataclass(frozen=True, eq=False)
class Volume:
    slices: NDArray[Any]  # slice (from the feet up), row (from the front), column (from the patient's right)
    size: tuple[int, int]  # the width and height at which a slice has square pixels

    def shown(self, grey: NDArray[np.uint8]) -> Image.Image:
        """Return one slice's grey levels as a picture with the body's true proportions."""
        return Image.fromarray(grey).resize(self.size, Image.Resampling.BICUBIC).convert("RGB")

    def mask(self, index: int, labels: Collection[int]) -> NDArray[np.bool_]:
        """Return where a slice of a label volume has one of `labels`, pixel for pixel with that slice's picture."""
        return self.resized(np.isin(self.slices[index], list(labels)))

    def resized(self, inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return a mask of one slice's voxels, pixel for pixel with that slice's picture."""
        return np.array(Image.fromarray(inside).resize(self.size, Image.Resampling.NEAREST))


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def read_volume(path: Path) -> Volume:
    """Return the volume, or the first of a series, turned as its affine says."""
    from nibabel import orientations
    from nibabel.arrayproxy import ArrayProxy

    with decoding(path):
        header = _header(path)
        with _opened(path) as file:
            voxels = np.asarray(ArrayProxy(file, header, mmap=False))
            file.seek(0, os.SEEK_END)  # gzip tests its checksum only at the end of the stream
        voxels = voxels.reshape((*_shape(header), -1), order="F")[..., 0]
        if voxels.dtype.kind not in "iuf":
            raise DataError(f"{path} holds colour or complex voxels. Convert it to one number a voxel.")
        turn = orientations.io_orientation(header.get_best_affine())
        slices = orientations.apply_orientation(voxels, turn)[::-1, ::-1].T
        size = _size(*_grid(header))
        limit_pixels(path, *size)
        return Volume(slices, size)


def read_slice(path: Path, index: int) -> Volume:
    """Return axial slice `index` as a volume of one. A file that is stored in axial slices is read only that far."""
    from nibabel import orientations
    from nibabel.arrayproxy import ArrayProxy

    with decoding(path):
        header = _header(path)
        turn, grid = orientations.io_orientation(header.get_best_affine()), _grid(header)
        if not 0 <= index < (count := grid[0][2]):
            raise DataError(f"{path} has {count} slices, so no slice {index}. Has the file changed?")
        if turn[2, 0] != 2 or len(header.get_data_shape()) != 3 or header.get_data_dtype().kind not in "iuf":
            whole = read_volume(path)
            return Volume(whole.slices[index : index + 1], whole.size)
        limit_pixels(path, *_size(*grid))
        stored = index if turn[2, 1] > 0 else count - 1 - index
        with _opened(path) as file:
            voxels = ArrayProxy(file, header, mmap=False)[:, :, stored : stored + 1]
        return Volume(orientations.apply_orientation(voxels, turn)[::-1, ::-1].T, _size(*grid))


def read_labels(path: Path, image: Path) -> Volume:
    """Return a label volume, whose slices are those of `read_volume(image)`."""
    from nibabel import orientations

    labels = read_volume(path)
    with decoding(image):
        drawn_on = _header(image)
        shape, affine = _grid(drawn_on)
    own = _header(path)
    own_shape, own_affine = _grid(own)
    remedy = "Get the two files from the same release."
    if own_shape != shape:
        raise DataError(f"The mask {path} has the shape {_shape(own)}, but {image} has {_shape(drawn_on)}. {remedy}")
    # A mask saved without its image's affine would be shown mirrored.
    turned = orientations.aff2axcodes(own.get_best_affine()) != orientations.aff2axcodes(drawn_on.get_best_affine())
    if turned and not np.allclose(own_affine, affine, atol=0.5):
        raise DataError(f"The mask {path} lies in another orientation and place than {image}. {remedy}")
    return Volume(np.rint(labels.slices) if labels.slices.dtype.kind == "f" else labels.slices, _size(shape, affine))


@picture("volumes.mri_slice")
def mri_slice(path: Path, index: int) -> Image.Image:
    """Draw axial slice `index`, counted from the feet."""
    volume = read_volume(path)
    if not 0 <= index < len(volume.slices):
        raise DataError(f"{path} has {len(volume.slices)} slices, so no slice {index}. Has the file changed?")
    return _mri(volume, index)


@picture("volumes.windowed_mri_slice")
def windowed_mri_slice(path: Path, index: int, window: tuple[float, float]) -> Image.Image:
    """Draw what `mri_slice` draws, given the volume's `mri_window`, without reading the whole volume."""
    return _mri(read_slice(path, index), 0, window)


def mri_window(volume: Volume) -> tuple[float, float]:
    """Return the values that are black and white, from the non-zero voxels: most of a skull-stripped scan is zero."""
    voxels = volume.slices.ravel(order="K")
    tissue = voxels[(voxels != 0) & np.isfinite(voxels)]
    low, high = np.percentile(tissue, [0.1, 99.9]) if tissue.size else (0, 0)
    return min(low, 0), high


@picture("volumes.ct_montage")
def ct_montage(path: Path, rows: int = 3, columns: int = 3, phase: float = 0.5) -> Image.Image:
    """Draw evenly spaced slices in a lung window, in reading order from the top of the lungs to their base.

    Each tile stands for a slab of the lungs, and `phase` says how far down its slab the slice lies.
    """
    volume = read_volume(path)
    if not _is_ct(volume.slices):
        raise DataError(f"{path} is not a CT in Hounsfield units: it has no air. Use the release's own file.")
    lowest, highest = _lung_range(volume)
    width, height = (max(1, round(side * _TILE / max(volume.size))) for side in volume.size)
    montage = Image.new("L", (columns * width, rows * height))  # a third of the work of scaling in colour
    for tile in range(rows * columns):
        index = round(highest - (highest - lowest) * (tile + phase) / (rows * columns))
        shown = volume.shown(windowed(volume.slices[index], *LUNG_WINDOW)).getchannel(0)
        corner = tile % columns * width, tile // columns * height
        montage.paste(shown.resize((width, height), Image.Resampling.LANCZOS), corner)
    return montage.convert("RGB")


def middle_slice(path: Path) -> Image.Image:
    """Draw the middle axial slice. A NIfTI file does not name its modality, so its values choose the window."""
    volume = read_volume(path)
    return draw_slice(volume, len(volume.slices) // 2)


def draw_slice(volume: Volume, index: int, window: tuple[float, float] | None = None) -> Image.Image:
    """Draw a slice from black at `window[0]` to white at `window[1]`, or else in `ct_window` or `mri_window`."""
    window = window or ct_window(volume.slices)
    return volume.shown(windowed(volume.slices[index], *window)) if window else _mri(volume, index)


def ct_window(slices: NDArray[Any]) -> tuple[float, float] | None:
    """Return the lung window if a CT's middle slice shows lung, else the soft-tissue one, or None if it is no CT."""
    if not _is_ct(slices):
        return None
    return LUNG_WINDOW if _lung_share(slices[len(slices) // 2]) > 0.03 else SOFT_TISSUE_WINDOW


def slice_count(path: Path) -> int:
    """Return the number of axial slices, from the header alone."""
    with decoding(path):
        return _grid(_header(path))[0][2]


def _mri(volume: Volume, index: int, window: tuple[float, float] | None = None) -> Image.Image:
    plane = volume.slices[index]
    grey = windowed(plane, *(window or mri_window(volume)))
    grey[plane == 0] = 0
    return volume.shown(grey)


def _is_ct(slices: NDArray[Any]) -> bool:
    return bool(np.mean(slices[:, ::4, ::4] < -700) > 0.01)


def _lung_range(volume: Volume) -> tuple[int, int]:
    """Return the lowest and highest of the unbroken run of slices that hold lung; all slices if none does."""
    shares = np.array([_lung_share(plane) for plane in volume.slices])
    widest = int(shares.argmax())
    gaps = np.flatnonzero(shares < 0.15 * shares[widest])
    return int(max(gaps[gaps < widest], default=-1)) + 1, int(min(gaps[gaps > widest], default=len(shares))) - 1


def _lung_share(plane: NDArray[Any]) -> float:
    """Return the share of a slice that is air with body to its left and right. The air in the couch has none."""
    from scipy import ndimage

    step = max(1, min(plane.shape) // 128)
    tissue = plane[::step, ::step] > _AIR
    body = ndimage.binary_opening(tissue, iterations=2)
    between = np.logical_or.accumulate(body, axis=1) & np.logical_or.accumulate(body[:, ::-1], axis=1)[:, ::-1]
    return float(np.mean(between & ~tissue))


def _opened(path: Path) -> IO[bytes]:
    """Open a volume. ISA-L unpacks it three times as fast as zlib, and unpacking is most of a slice's time."""
    return igzip.open(path, "rb") if path.suffix.lower() == ".gz" else path.open("rb")


def _header(path: Path) -> Any:
    import nibabel

    with _opened(path) as file:
        second_version = nibabel.Nifti2Header.may_contain_header(file.read(nibabel.Nifti2Header.sizeof_hdr))
        file.seek(0)
        header = (nibabel.Nifti2Header if second_version else nibabel.Nifti1Header).from_fileobj(file)
    limit_voxels(path, *header.get_data_shape())
    return header


def _shape(header: Any) -> tuple[int, ...]:
    return (*header.get_data_shape(), 1, 1)[:3]


def _grid(header: Any) -> tuple[tuple[int, ...], NDArray[np.float64]]:
    """Return the shape and affine that the volume has once its axes point right, forward and up."""
    from nibabel import orientations

    affine, shape = header.get_best_affine(), _shape(header)
    turn = orientations.io_orientation(affine)
    return tuple(shape[axis] for axis in np.argsort(turn[:, 0])), affine @ orientations.inv_ornt_aff(turn, shape)


def _size(shape: tuple[int, ...], affine: NDArray[np.float64]) -> tuple[int, int]:
    return square_size(shape[0], shape[1], *np.linalg.norm(affine[:3, :2], axis=0))
