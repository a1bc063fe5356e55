"""What the decoders of every format share: limits, errors and grey scales."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from medtasks.core.errors import DataError, MedtasksError

MAX_PIXELS = 80_000_000  # the largest mammograms have under 30 million
MAX_VOXELS = 2**30  # a whole-body CT of 2,000 slices has half as many
REPLACE = "Replace it with a sound copy."

_FEW_LEVELS = 16


def require_file(path: Path) -> None:
    try:
        if not path.is_file():
            raise DataError(f"{path} is missing. Put the file there, or correct the name that refers to it.")
        if path.stat().st_size == 0:
            raise DataError(f"{path} is empty. {REPLACE}")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error


@contextmanager
def decoding(path: Path, kind: str = "an image", is_folder: bool = False) -> Iterator[None]:
    """Name the file in whatever its decoder raises. On damaged input, decoders raise errors of nearly every type."""
    if not is_folder:
        require_file(path)
    try:
        yield
    except MedtasksError:
        raise
    except PermissionError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except Exception as error:
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        raise DataError(f"{path} is truncated, corrupt or not {kind} ({reason}). {REPLACE}") from error


def limit_pixels(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(path)


def limit_voxels(path: Path, *sides: int) -> None:
    if math.prod(sides) > MAX_VOXELS:
        raise DataError(f"{path} has more than the limit of {MAX_VOXELS:,} voxels. Resample it.")


def _too_large(path: Path) -> DataError:
    return DataError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")


def windowed(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    """Return grey levels: black at `low` and below, white at `high` and above. NaN is black."""
    shares = (values.astype(np.float32) - low) / (high - low) if high > low else values > low
    grey: NDArray[np.uint8] = np.rint(np.nan_to_num(np.clip(shares, 0, 1)) * 255).astype(np.uint8)
    return grey


def auto_windowed(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Return grey levels from the least value to the greatest, but let no burnt-in label take the contrast."""
    finite = values[np.isfinite(values)].astype(np.float32)
    return windowed(values, -_highest(-finite), _highest(finite)) if finite.size else windowed(values, 0, 1)


def _highest(values: NDArray[np.float32]) -> float:
    """Return the greatest value, unless one value far above the rest makes up much of what lies that far out.

    A label is one value. Sparse signal, such as a few bright cells, has many, and a mask has too few levels below.
    """
    top = values.max()
    rest = values[values < top]
    sample = rest[:: 1 + rest.size // 100_000]
    if len(np.unique(sample)) < _FEW_LEVELS:
        return float(top)
    low, high = np.percentile(sample, [2, 98])
    near = values <= high + (high - low)
    is_label = high > low and 3 * (values.size - rest.size) >= np.count_nonzero(~near)
    return float(values[near].max() if is_label else top)


def square_size(columns: int, rows: int, across: float, down: float) -> tuple[int, int]:
    """Return the width and height at which a slice whose pixels measure `across` by `down` has square ones."""
    pixel = min(across, down)
    return round(columns * across / pixel), round(rows * down / pixel)
