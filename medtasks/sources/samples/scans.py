"""Samples of the images that are no chest radiographs: real CT and MRI with invented lesions, and drawings."""

from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from medtasks.core.hashing import digest, stable_random
from medtasks.sources.samples import encoded, made, write_lines, write_parquet, writes
from medtasks.sources.samples.anatomy import brain_mri, brain_plane, chest_ct, noise
from medtasks.sources.scans import GRADES

CT_SPACING = (3.047, 3.047, 10.0)  # millimetres between columns, rows and slices
MRI_SPACING = (2.0, 2.0, 8.0)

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
    write_lines(top / "name_mapping.csv", rows)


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


def write_nifti(path: Path, slices: NDArray[Any], spacing: tuple[float, float, float]) -> None:
    """Save an array that has the axes of `Volume.slices`. Those point left, back and up, as the releases' do."""
    import nibabel

    nibabel.save(nibabel.Nifti1Image(slices.T, np.diag([-spacing[0], -spacing[1], spacing[2], 1])), made(path))


_LUMIERE = "ct1_LUMIERE_images_tumor1200px_256x256"


def lumiere_patients() -> list[dict[str, int]]:
    """Return each patient's images by visit and the tumour's radius in them."""
    return [
        {f"{_LUMIERE}/Patient-{901 + n}/slice_80/week_{w:03}.png": r for w, r in zip((0, 9, 40), radii, strict=True)}
        for n, radii in enumerate([(8, 14, 22), (22, 8, 14), (14, 22, 8), (8, 22, 14)])
    ]


@writes("lumiere")
def _lumiere(folder: Path) -> None:
    """One brain slice of four patients, at three visits."""
    for n, visits in enumerate(lumiere_patients()):
        for name, radius in visits.items():
            image = _dim_brain(6 + n, 256)
            ImageDraw.Draw(image).circle((95, 105), radius, 70, 245, 4)
            image.save(made(folder / name))


_MAMMOGRAM = 144, 192


def embed_patients(training: bool = False) -> list[dict[str, bool]]:
    """Return each patient's images by visit, and whether they show a mass. One appears at some visit, or never."""
    return [
        {f"cohort_1/{90_000_001 + n}/1.2.{visit}/1.3.{visit}/1.4.{visit}.png": visit >= n % 4 for visit in range(3)}
        for n in (range(12, 18) if training else range(12))
    ]


@writes("embed")
def _embed(folder: Path) -> None:
    """Three mammograms of each of twelve test patients and six others, as 16-bit PNG."""
    for visits in (*embed_patients(), *embed_patients(training=True)):
        for name, has_mass in visits.items():
            random, image = stable_random(name), Image.new("L", _MAMMOGRAM)
            pen = ImageDraw.Draw(image)
            pen.ellipse((-120, 8, random.randint(110, 130), 184), 110)
            if has_mass:
                pen.circle((random.randint(30, 70), random.randint(65, 125)), 11, 220)
            grain = 1 + 0.12 * noise(random, _MAMMOGRAM[::-1], 2)
            grey = np.asarray(image.filter(ImageFilter.GaussianBlur(2))) * grain
            Image.fromarray((grey * 16).astype(np.uint16)).save(made(folder / name), compress_level=1)


SIDE = 192  # of the drawings, which stand in where no package ships real anatomy


def _save(drawing: Callable[[Random, int], Image.Image], label: int, path: Path) -> None:
    """Save a drawing that shows its label, a number from 0."""
    drawing(stable_random(path.name), label).save(made(path))


def retina_section(random: Random, label: int) -> Image.Image:
    """A mound under the retina, cysts in it, small bumps, or nothing."""
    image, pen = _canvas("L", 15)
    top, x = random.randint(55, 75), random.randint(80, 110)
    for depth, grey in ((0, 190), (8, 110), (32, 60), (48, 230), (55, 70), (80, 15)):
        pen.rectangle((0, top + depth, SIDE, SIDE), grey)
    pen.ellipse((x - 30, top - 20, x + 30, top + 10), 15)
    if label == 0:
        pen.chord((x - 35, top + 22, x + 35, top + 84), 180, 360, 150, 230, 5)
    for shift in (-36, -4, 30):
        if label == 1:
            pen.circle((x + shift, top + 28), 11, 10)
        elif label == 2:
            pen.circle((x + shift, top + 48), 6, 230)
    return _speckled(image, random)


def brain_slice(random: Random, label: int) -> Image.Image:
    """A ring in the white matter, a mass at the surface, nothing, or a mass at the base."""
    level = random.randint(2, 3) if label == 3 else random.randint(7, 10)
    image = _dim_brain(level, SIDE)
    if mass := {0: (70, 75, 17, 70), 1: (150, 105, 14, 245), 3: (96, 75, 9, 245)}.get(label):
        x, y, radius, core = mass
        ImageDraw.Draw(image).circle((x, y + random.randint(-4, 4)), radius, core, 245, 4)
    return _speckled(image, random, 0.03)


def breast_ultrasound(random: Random, label: int) -> Image.Image:
    """A tall ragged mass with a shadow, or a smooth oval one."""
    image, pen = _canvas("L", 140)
    x, y = random.randint(70, 120), random.randint(65, 95)
    if label == 0:
        pen.rectangle((x - 22, y, x + 22, SIDE), 75)
        for _ in range(9):
            pen.circle((x + random.randint(-20, 20), y + random.randint(-30, 30)), random.randint(9, 18), 30)
    else:
        pen.ellipse((x - 42, y - 20, x + 42, y + 20), 40)
    return _speckled(image, random)


def hand(random: Random, label: int) -> Image.Image:
    """With each label the wrist gains bones and the growth plates narrow."""
    image, pen = _canvas("L", 20)
    for x, top in ((45, 75), (72, 25), (96, 15), (120, 25), (143, 50)):
        length = (135 - top) // 3
        for y in range(top, 135 - length + 1, length):
            pen.rounded_rectangle((x - 5, y, x + 5, y + length - 3), 4, 200)
            pen.rectangle((x - 5, y + length - 8 - (4 - label), x + 5, y + length - 8), 20 if label < 4 else 200)
    for bone in range(min(8, 2 + 2 * label)):
        pen.circle((69 + 18 * (bone % 4), 148 + 18 * (bone // 4)), 4 + label, 200)
    return _speckled(image, random, 0.05)


def fundus(random: Random, label: int) -> Image.Image:
    """More haemorrhages with each label."""
    image, pen = _canvas("RGB", 0)
    pen.circle((96, 96), 92, (190, 90, 45))
    for reach in (30, 55):
        pen.arc((50, 96 - reach, 50 + 3 * reach, 96 + reach), 70, 290, (130, 35, 25), 2)
    pen.circle((50, 96), 12, (250, 215, 140))
    for _ in range(2 * label**2):
        pen.circle((random.randint(65, 155), random.randint(40, 150)), 1 + label / 2, (100, 15, 15))
    return _speckled(image, random, 0.02)


def tissue(random: Random, label: int) -> Image.Image:
    """Nuclei on pink stroma, or fat."""
    image, pen = _canvas("RGB", (230, 160, 200))
    for _ in range(60):
        centre = random.randrange(SIDE), random.randrange(SIDE)
        pen.circle(centre, *((13, "white") if label else (4, (80, 40, 130))))
    return _speckled(image, random, 0.02)


def _dim_brain(level: int, side: int) -> Image.Image:
    """Return a slice that a bright lesion can outshine."""
    return Image.fromarray(brain_plane(level) // 4 * 3).resize((side, side), Image.Resampling.BICUBIC)


def _canvas(mode: str, colour: int | tuple[int, int, int]) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new(mode, (SIDE, SIDE), colour)
    return image, ImageDraw.Draw(image)


def _speckled(image: Image.Image, random: Random, strength: float = 0.15) -> Image.Image:
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(1)))
    speckle = 1 + strength * noise(random, (SIDE, SIDE), 0.8)
    return Image.fromarray((pixels.T * speckle).T.clip(0, 255).astype(np.uint8))


@writes("aptos2019")
def _aptos2019(folder: Path) -> None:
    """Forty eyes, eight of each grade."""
    grades = {digest(number)[:12]: number % 5 for number in range(40)}
    for code, grade in grades.items():
        _save(fundus, grade, folder / "train_images" / f"{code}.png")
    write_lines(folder / "train.csv", ["id_code,diagnosis", *(f"{code},{n}" for code, n in grades.items())])


@writes("brain_tumor_mri")
def _brain_tumor_mri(folder: Path) -> None:
    """Three slices of each class on each side of the split."""
    for number in range(24):
        split = "Testing" if number < 12 else "Training"
        name = ("glioma", "meningioma", "notumor", "pituitary")[number % 4]
        _save(brain_slice, number % 4, folder / split / name / f"{split[:2]}-{name[:2]}_{number:04}.jpg")


@writes("kermany_oct")
def _kermany_oct(folder: Path) -> None:
    """Three patients of each class for testing and for training, and one for validation."""
    for number in range(28):
        name = ("CNV", "DME", "DRUSEN", "NORMAL")[number % 4]
        path = folder / ("test", "train", "val")[number // 12] / name / f"{name}-{1000 + number}-1.jpeg"
        _save(retina_section, number % 4, path)


@writes("medmnist")
def _medmnist(folder: Path) -> None:
    """BreastMNIST at 28 pixels, with twelve images in each split."""
    labels = [0, 1, 1] * 4
    arrays: dict[str, Any] = {}
    for split in ("train", "val", "test"):
        images = [breast_ultrasound(stable_random(split, n), label).resize((28, 28)) for n, label in enumerate(labels)]
        arrays |= {f"{split}_images": np.array(images), f"{split}_labels": np.array(labels, np.uint8)[:, None]}
    np.savez_compressed(folder / "breastmnist.npz", **arrays)


def odir_patients() -> list[dict[str, bool]]:
    """Return each patient's two images and whether they show retinopathy."""
    return [
        {f"Training Images/{n}_left.jpg": n % 2 == 0, f"Training Images/{n}_right.jpg": n % 3 == 0} for n in range(12)
    ]


@writes("odir")
def _odir(folder: Path) -> None:
    """Both eyes of twelve patients."""
    for eyes in odir_patients():
        for name, diseased in eyes.items():
            _save(fundus, 3 * diseased, folder / name)


_BONE_AGE = "boneage-training-dataset"


@writes("rsna_bone_age")
def _rsna_bone_age(folder: Path) -> None:
    """Forty hands, eight in each band of age."""
    rows = ["id,boneage,male"]
    for number in range(40):
        _save(hand, number % 5, folder / _BONE_AGE / _BONE_AGE / f"{1377 + number}.png")
        rows.append(f"{1377 + number},{36 * (1 + number % 5) + number // 2},{number % 2 == 0}")
    write_lines(folder / f"{_BONE_AGE}.csv", rows)


@writes("path_vqa")
def _path_vqa(folder: Path) -> None:
    """Four slides in each split, each with two questions."""
    for split in ("train", "validation", "test"):
        rows = []
        for number in range(4):
            fat = number % 2
            image = {"bytes": encoded(tissue(stable_random(split, number), fat), "JPEG"), "path": None}
            rows += [
                {"image": image, "question": "is fat present?", "answer": "yes" if fat else "no"},
                {"image": image, "question": "what fills this field?", "answer": "fat cells" if fat else "nuclei"},
            ]
        write_parquet(folder / "data" / f"{split}-00000-of-00001.parquet", rows)
