"""Samples of the CT, MRI and mammography sources."""

from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from medtasks.core.files import write_text
from medtasks.core.hashing import stable_random
from medtasks.media.decoding import stretched
from medtasks.sources.brats2020 import GRADES
from medtasks.sources.samples import writes
from medtasks.sources.samples.anatomy import CT_SPACING, MRI_SPACING, brain_mri, chest_ct, noise, write_nifti

_HEADER = "Grade,BraTS_2017_subject_ID,BraTS_2018_subject_ID,TCGA_TCIA_subject_ID,BraTS_2019_subject_ID"
_CORE, _OEDEMA, _ENHANCING = 1, 2, 4
# Each sequence's brightness for fluid, grey matter and white matter, then for core, oedema and enhancing tumour.
_SEQUENCES = {
    "flair": ((30, 210, 160), (280, 400, 340)),
    "t1": ((60, 170, 230), (90, 150, 140)),
    "t1ce": ((60, 170, 230), (80, 150, 400)),
    "t2": ((400, 220, 140), (420, 340, 270)),
}


@writes("brats2020")
def _brats2020(folder: Path) -> None:
    """Twenty-four tumours in a template brain. High-grade ones are larger, with an enhancing rim around a dead core."""
    top, brain = folder / "MICCAI_BraTS2020_TrainingData", brain_mri()
    healthy = {
        kind: np.interp(brain, (70, 170, 220), tissues) * (brain > 0) for kind, (tissues, _) in _SEQUENCES.items()
    }
    healthy["t1ce"][_sinus()] = 400  # as in a real scan, something outshines white matter even if no tumour does
    rows = [f"{_HEADER},BraTS_2020_subject_ID"]
    for number in range(1, 25):
        name, grade = f"BraTS20_Training_{number:03}", GRADES[number % 2]
        labels = _tumour(stable_random(name), grade)
        write_nifti(top / name / f"{name}_seg.nii.gz", labels, MRI_SPACING)
        for kind, (_, tumour) in _SEQUENCES.items():
            voxels = healthy[kind].astype(np.int16)
            for label, brightness in zip((_CORE, _OEDEMA, _ENHANCING), tumour, strict=True):
                voxels[labels == label] = 0.8 * brightness + 0.2 * voxels[labels == label]
            write_nifti(top / name / f"{name}_{kind}.nii.gz", voxels, MRI_SPACING)
        rows.append(f"{grade},NA,NA,NA,NA,{name}")
    write_text(top / "name_mapping.csv", "\n".join(rows) + "\n")


def _sinus() -> NDArray[np.bool_]:
    """The superior sagittal sinus: the last few voxels of the midline."""
    brain = brain_mri() > 0
    midline = np.abs(np.arange(brain.shape[2]) - brain.shape[2] // 2) <= 1
    sinus: NDArray[np.bool_] = brain & midline & (brain[:, ::-1].cumsum(axis=1)[:, ::-1] <= 3)
    return sinus


def _tumour(random: Random, grade: str) -> NDArray[np.uint8]:
    brain = brain_mri()
    depth, height, width = brain.shape
    z, y, x = np.ogrid[:depth, :height, :width]
    right = (x - width / 2) * MRI_SPACING[0] - random.choice([-1, 1]) * random.uniform(22, 36)
    back = (y - height / 2) * MRI_SPACING[1] - random.uniform(-35, 40)
    up = (z - depth / 2) * MRI_SPACING[2] - random.uniform(0, 16)
    radius = random.uniform(20, 27) if grade == "HGG" else random.uniform(15, 21)
    distance = np.sqrt(right**2 + back**2 + up**2) / radius + 0.08 * noise(random, brain.shape, (1, 3, 3))
    rim = _ENHANCING if grade == "HGG" else _CORE
    labels = np.select([brain == 0, distance < 0.4, distance < 0.65, distance < 1], [0, _CORE, rim, _OEDEMA])
    return labels.astype(np.uint8)


_CT_GRADES = [0] * 9 + [1] * 9 + [2] * 9 + [3] * 6 + [4] * 3
_GROUND_GLASS = 420  # Hounsfield units above aerated lung


@writes("mosmed")
def _mosmed(folder: Path) -> None:
    """Thirty-six studies of one real chest, with ground glass over the share of the lungs that each grade means."""
    chest = chest_ct()[8:32]
    lungs = _lungs(chest)
    for number, grade in enumerate(_CT_GRADES, start=1):
        name = f"study_{number:04}"
        random = stable_random(name)
        voxels = chest.copy()
        if grade:
            field = noise(random, chest.shape, (1.5, 4, 4))
            share = (grade - random.uniform(0.3, 0.7)) / 4
            voxels[lungs & (field < np.quantile(field[lungs], share))] += _GROUND_GLASS
        # Each study has its own framing, so that no two are one picture.
        top, left = divmod(number - 1, 6)
        framed = voxels[:, top + 8 : top + 112, left : left + 122]
        write_nifti(folder / "studies" / f"CT-{grade}" / f"{name}.nii.gz", framed, CT_SPACING)


def _lungs(chest: NDArray[np.int16]) -> NDArray[np.bool_]:
    """The largest pocket of air that the body encloses."""
    from scipy import ndimage

    air = chest < -500
    pockets, _ = ndimage.label(air & np.array([ndimage.binary_fill_holes(~plane) for plane in air]))
    lungs: NDArray[np.bool_] = pockets == np.bincount(pockets[pockets > 0]).argmax()
    return lungs


_LUMIERE = "ct1_LUMIERE_images_tumor1200px_256x256"


def lumiere_patients() -> list[dict[str, int]]:
    """For each, the images' names by visit and the tumour's radius in them."""
    return [
        {f"{_LUMIERE}/Patient-{901 + n}/slice_80/week_{w:03}.png": r for w, r in zip((0, 9, 40), radii, strict=True)}
        for n, radii in enumerate([(8, 14, 22), (22, 8, 14), (14, 22, 8), (8, 22, 14)])
    ]


@writes("lumiere")
def _lumiere(folder: Path) -> None:
    """One brain slice of four lumiere_patients, at three visits."""
    for n, visits in enumerate(lumiere_patients()):
        for name, radius in visits.items():
            image = Image.fromarray(stretched(brain_mri()[6 + n]) // 4 * 3).resize((256, 256), Image.Resampling.BICUBIC)
            ImageDraw.Draw(image).circle((95, 105), radius, 70, 245, 4)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            image.save(folder / name)


_MAMMOGRAM = 144, 192


def embed_patients(training: bool = False) -> list[dict[str, bool]]:
    """For each, the images' names by visit and whether they show a mass. One appears at some visit, or never."""
    return [
        {f"cohort_1/{90_000_001 + n}/1.2.{visit}/1.3.{visit}/1.4.{visit}.png": visit >= n % 4 for visit in range(3)}
        for n in (range(12, 18) if training else range(12))
    ]


@writes("embed")
def _embed(folder: Path) -> None:
    """Three mammograms of each of twelve test embed_patients and six others, as 16-bit PNG."""
    for visits in (*embed_patients(), *embed_patients(training=True)):
        for name, has_mass in visits.items():
            random, image = stable_random(name), Image.new("L", _MAMMOGRAM)
            pen = ImageDraw.Draw(image)
            pen.ellipse((-120, 8, random.randint(110, 130), 184), 110)
            if has_mass:
                pen.circle((random.randint(30, 70), random.randint(65, 125)), 11, 220)
            grey = np.asarray(image.filter(ImageFilter.GaussianBlur(2))) * (
                1 + 0.12 * noise(random, _MAMMOGRAM[::-1], 2)
            )
            (folder / name).parent.mkdir(parents=True)
            Image.fromarray((grey * 16).astype(np.uint16)).save(folder / name, compress_level=1)
