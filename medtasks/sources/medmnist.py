"""MedMNIST: each set is one NumPy archive of images and labels, in up to four sizes."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from medtasks.core.errors import DataError
from medtasks.media.images import read_array
from medtasks.sources import layout


@dataclass(frozen=True, slots=True)
class Record:
    path: Path
    array: str
    index: int
    label: int
    side: int
    pixels: str  # a digest


def read(folder: Path, name: str, split: str, classes: int) -> list[Record]:
    """One split of a set such as "breastmnist", at the largest size present."""
    larger = (layout.find_optional(folder, f"{name}_{side}.npz") for side in (224, 128, 64))
    path = next(filter(None, larger), None) or layout.find(folder, f"{name}.npz")
    array = f"{split}_images"
    images, labels = read_array(path, array), read_array(path, f"{split}_labels")
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (3,)):
        raise DataError(f"{path}: {array} is {images.dtype} {images.shape}, not 8-bit images. Download it again.")
    if labels.size != len(images) or not np.isin(labels, range(classes)).all():
        raise DataError(
            f"{path}: {split}_labels should give each of the {len(images):,} images a label from 0 to {classes - 1}. "
            "Download it again."
        )
    return [
        Record(path, array, index, int(label), len(image), sha256(image.tobytes()).hexdigest()[:16])
        for index, (image, label) in enumerate(zip(images, labels.flat, strict=True))
    ]
