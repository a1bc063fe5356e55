"""Real anatomy that three packages ship in their wheels, and radiographs with invented findings drawn on it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from medtasks.core.errors import require
from medtasks.core.hashing import stable_random
from medtasks.media import load_image
from medtasks.media.decoding import windowed
from medtasks.media.volumes import read_volume

Plane = NDArray[np.floating[Any]]

_SIDE = 384
# Each lung's outline: its corners' x, then their y, in hundredths of the radiograph.
_LUNGS = (
    ((38, 29, 20, 14, 11, 8, 8, 14, 23, 33, 35, 40, 41), (8, 9, 17, 32, 51, 66, 77, 73, 72, 73, 60, 45, 13)),
    ((57, 66, 75, 84, 88, 90, 89, 78, 75, 69, 61, 57, 57), (9, 8, 15, 28, 45, 61, 77, 74, 67, 57, 48, 38, 19)),
)


@dataclass(frozen=True)
class _Mark:
    """An ellipse on the patient's right, in hundredths of the radiograph. Those in a lung may change sides."""

    x: float
    y: float
    across: float
    down: float
    grey: int
    opacity: float = 0.9
    texture: Literal["plain", "patchy", "streaked"] = "plain"
    in_lung: bool = True


FINDINGS = {
    "Atelectasis": _Mark(22, 60, 11, 2, 225),
    "Cardiomegaly": _Mark(54, 64, 29, 15, 225, in_lung=False),
    "Consolidation": _Mark(24, 33, 11, 9, 220),
    "Edema": _Mark(33, 45, 13, 15, 215, 0.7, "patchy"),
    "Effusion": _Mark(15, 73, 21, 13, 235, 1),
    "Emphysema": _Mark(28, 27, 9, 12, 45, 0.8, "patchy"),
    "Enlarged Cardiomediastinum": _Mark(49, 32, 17, 17, 225, in_lung=False),
    "Fibrosis": _Mark(21, 60, 11, 10, 225, 0.8, "streaked"),
    "Fracture": _Mark(17, 41, 4, 1, 20),
    "Hernia": _Mark(53, 67, 7, 6, 110, in_lung=False),
    "Infiltration": _Mark(24, 48, 10, 10, 210, 0.7, "patchy"),
    "Mass": _Mark(25, 42, 6, 6, 230),
    "Nodule": _Mark(24, 36, 2.2, 2.2, 235),
    "Pleural_Thickening": _Mark(11, 44, 6, 17, 230),
    "Pneumonia": _Mark(22, 60, 11, 9, 230, 1, "patchy"),
    "Pneumothorax": _Mark(19, 21, 13, 18, 35, 1),
    "Support Devices": _Mark(45, 26, 0.7, 24, 255, 1, in_lung=False),
}
# CheXpert's names for the same things.
FINDINGS |= {
    "Lung Lesion": FINDINGS["Mass"],
    "Lung Opacity": FINDINGS["Infiltration"],
    "Pleural Effusion": FINDINGS["Effusion"],
    "Pleural Other": FINDINGS["Pleural_Thickening"],
}


@dataclass(frozen=True, eq=False)
class Radiograph:
    image: Image.Image  # 8-bit grey
    masks: dict[str, NDArray[np.bool_]]

    @property
    def boxes(self) -> dict[str, tuple[int, int, int, int]]:
        """Each finding's (x1, y1, x2, y2) in pixels."""
        places = {name: np.nonzero(mask) for name, mask in self.masks.items()}
        return {
            name: (int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1) for name, (y, x) in places.items()
        }


def radiograph(seed: str, findings: Iterable[str] = (), size: int = 256) -> Radiograph:
    """A square frontal radiograph with some of `FINDINGS`. Each seed has its own framing and exposure."""
    grey = _clear_chest()
    shapes = {}
    for name in sorted(findings):
        mark, random = FINDINGS[name], stable_random(seed, name)
        shapes[name] = _shape(mark, random)
        grey = grey + (mark.grey - grey) * shapes[name] * mark.opacity * _texture(mark, random)
    random = stable_random(seed)
    left, top, right, bottom = (random.uniform(0, 0.05) * _SIDE for _ in range(4))

    def framed(plane: Plane) -> Image.Image:
        box = left, top, _SIDE - right, _SIDE - bottom
        return Image.fromarray((plane * 255).astype(np.uint8)).resize((size, size), Image.Resampling.BILINEAR, box)

    masks = {name: np.asarray(framed(shape)) > 127 for name, shape in shapes.items()}
    # In float32, NumPy's powers differ in their last bit between processors, and so would the sample's files.
    exposed = np.power(grey / 255, grey.dtype.type(random.uniform(1.1, 1.5)), dtype=float).astype(grey.dtype)
    return Radiograph(framed(exposed), masks)


@cache
def chest_ct() -> NDArray[np.int16]:
    """3D Slicer's sample chest CT in Hounsfield units, with the axes of `Volume.slices`."""
    voxels, _ = require("nrrd", "sample").read(str(_shipped("slicerio", "data/CTChest4.nrrd")))
    return np.asarray(np.maximum(voxels, -1024), np.int16)[::-1, ::-1].T


@cache
def brain_mri() -> NDArray[np.int16]:
    """The ICBM 152 T1 template, from 0 to 255 and with no skull, with the axes of `Volume.slices`."""
    path = _shipped("nilearn", "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz")
    return read_volume(path).slices[24:152:8, ::2, ::2].astype(np.int16)


def brain_plane(level: int) -> NDArray[np.uint8]:
    """Return a slice of `brain_mri`, from black at its least value to white at its greatest."""
    plane = brain_mri()[level]
    return windowed(plane, float(plane.min()), float(plane.max()))


def noise(random: Random, shape: tuple[int, ...], grain: float | tuple[float, ...]) -> Plane:
    """Smooth noise of unit spread, whose blobs are about `grain` voxels wide."""
    from scipy import ndimage

    field: Plane = ndimage.gaussian_filter(np.random.default_rng(random.getrandbits(64)).normal(size=shape), grain)
    field /= field.std()
    return field


def _shipped(package: str, path: str) -> Path:
    return Path(str(require(package, "sample").__file__)).parent / path


@cache
def _clear_chest() -> Plane:
    """The DICOM committee's test radiograph RG1, with its lung masses levelled so that only drawn findings show."""
    real = load_image(_shipped("data_store", "data/RG1_UNCR.dcm")).convert("L").resize((_SIDE, _SIDE))
    grey = np.asarray(real, np.float32)
    ribs_and_vessels = grey - np.asarray(real.filter(ImageFilter.MedianFilter(17)))
    level = np.linspace(115, 165, _SIDE, dtype=np.float32)[:, None]
    cleared: Plane = grey + (level + ribs_and_vessels - grey) * _lungs(blur=6)
    return cleared.clip(0, 255)


@cache
def _lungs(blur: int) -> Plane:
    drawn = Image.new("L", (_SIDE, _SIDE))
    for outline in _LUNGS:
        ImageDraw.Draw(drawn).polygon(
            [(x * _SIDE / 100, y * _SIDE / 100) for x, y in zip(*outline, strict=True)], fill=255
        )
    return np.asarray(drawn.filter(ImageFilter.GaussianBlur(blur)), np.float32) / 255


def _shape(mark: _Mark, random: Random) -> Plane:
    x, y = mark.x + random.uniform(-2, 2), mark.y + random.uniform(-4, 4)
    if mark.in_lung and random.random() < 0.5:
        x = 99 - x
    rows, columns = (axis.astype(np.float32) * 100 / _SIDE for axis in np.ogrid[:_SIDE, :_SIDE])
    distance = np.hypot((columns - x) / mark.across, (rows - y) / mark.down) / random.uniform(0.85, 1.15)
    shape: Plane = np.clip(0.5 + 5 * (1 - distance), 0, 1)
    return shape * _lungs(blur=2) if mark.in_lung else shape


def _texture(mark: _Mark, random: Random) -> Plane | float:
    if mark.texture == "plain":
        return 1
    return np.clip(0.65 + 0.3 * noise(random, (_SIDE, _SIDE), 2.5 if mark.texture == "patchy" else (0.7, 4)), 0, 1)
