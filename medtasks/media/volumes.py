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
    window: tuple[float, float] | None = None  # the values for black and white, if its files state them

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


class _Nifti:
    """A file's header, with the shape and affine that its volume has once the axes point right, forward and up."""

    def __init__(self, path: Path) -> None:
        from nibabel import Nifti1Header, Nifti2Header, orientations

        self.path = path
        with self.opened() as file:
            second_version = Nifti2Header.may_contain_header(file.read(Nifti2Header.sizeof_hdr))
            file.seek(0)
            self.header: Any = (Nifti2Header if second_version else Nifti1Header).from_fileobj(file)
        limit_voxels(path, *self.header.get_data_shape())
        self.stored_shape = (*self.header.get_data_shape(), 1, 1)[:3]
        self.turn = orientations.io_orientation(self.header.get_best_affine())
        self.shape = tuple(self.stored_shape[axis] for axis in np.argsort(self.turn[:, 0]))
        self.affine = self.header.get_best_affine() @ orientations.inv_ornt_aff(self.turn, self.stored_shape)
        self.size = square_size(self.shape[0], self.shape[1], *np.linalg.norm(self.affine[:3, :2], axis=0))

    def opened(self) -> IO[bytes]:
        """Open the file. ISA-L unpacks it three times as fast as zlib, and unpacking is most of a slice's time."""
        return igzip.open(self.path, "rb") if self.path.suffix.lower() == ".gz" else self.path.open("rb")

    def read(self, plane: int | None = None) -> Volume:
        """Return the volume or, reading only that far, one `plane` along the last of its three stored axes."""
        from nibabel import arrayproxy, orientations

        limit_pixels(self.path, *self.size)
        with self.opened() as file:
            stored = arrayproxy.ArrayProxy(file, self.header, mmap=False)
            if plane is None:
                voxels = np.asarray(stored).reshape((*self.stored_shape, -1), order="F")[..., 0]
                file.seek(0, os.SEEK_END)  # gzip tests its checksum only at the end of the stream
            else:
                voxels = stored[:, :, plane : plane + 1]
        if voxels.dtype.kind not in "iuf":
            raise DataError(f"{self.path} holds colour or complex voxels. Convert it to one number a voxel.")
        return Volume(orientations.apply_orientation(voxels, self.turn)[::-1, ::-1].T, self.size)


def read_volume(path: Path) -> Volume:
    """Return the volume, or the first of a series, turned as its affine says."""
    with decoding(path):
        return _Nifti(path).read()


def slice_count(path: Path) -> int:
    """Return the number of axial slices, from the header alone."""
    with decoding(path):
        return int(_Nifti(path).shape[2])


def require_slice(path: Path, index: int, count: int) -> None:
    if not 0 <= index < count:
        raise DataError(f"{path} has {count} slices, so no slice {index}. Has the file changed?")


def read_labels(path: Path, image: Path) -> Volume:
    """Return a label volume, whose slices are those of `read_volume(image)`."""
    labels = read_volume(path).slices
    with decoding(image):
        own, other = _Nifti(path), _Nifti(image)
    remedy = "Get the two files from the same release."
    if own.shape != other.shape:
        raise DataError(f"The mask {path} has the shape {own.shape}, but {image} has {other.shape}. {remedy}")
    # A mask saved without its image's affine would be shown mirrored.
    if (own.turn != other.turn).any() and not np.allclose(own.affine, other.affine, atol=0.5):
        raise DataError(f"The mask {path} lies in another orientation and place than {image}. {remedy}")
    return Volume(np.rint(labels) if labels.dtype.kind == "f" else labels, other.size)


@picture("volumes.mri_slice")
def mri_slice(path: Path, index: int) -> Image.Image:
    """Draw axial slice `index`, counted from the feet."""
    volume = read_volume(path)
    require_slice(path, index, len(volume.slices))
    return _mri(volume, index, mri_window(volume))


@picture("volumes.windowed_mri_slice")
def windowed_mri_slice(path: Path, index: int, window: tuple[float, float]) -> Image.Image:
    """Draw what `mri_slice` draws, given its `mri_window`. A file in axial slices is read only as far as this one."""
    with decoding(path):
        nifti = _Nifti(path)
        require_slice(path, index, count := nifti.shape[2])
        axis, direction = nifti.turn[2]
        if axis != 2 or len(nifti.header.get_data_shape()) != 3:
            return _mri(nifti.read(), index, window)
        return _mri(nifti.read(index if direction > 0 else count - 1 - index), 0, window)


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


def draw_slice(volume: Volume, index: int, window: tuple[float, float] | None = None) -> Image.Image:
    """Draw a slice in `window` or its volume's. A NIfTI file names no modality, so its values choose the window."""
    if window := window or volume.window or ct_window(volume.slices):
        return volume.shown(windowed(volume.slices[index], *window))
    return _mri(volume, index, mri_window(volume))


def ct_window(slices: NDArray[Any]) -> tuple[float, float] | None:
    """Return the lung window if a CT's middle slice shows lung, else the soft-tissue one, or None if it is no CT."""
    if not _is_ct(slices):
        return None
    return LUNG_WINDOW if _lung_share(slices[len(slices) // 2]) > 0.03 else SOFT_TISSUE_WINDOW


def _mri(volume: Volume, index: int, window: tuple[float, float]) -> Image.Image:
    grey = windowed(volume.slices[index], *window)
    grey[volume.slices[index] == 0] = 0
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
