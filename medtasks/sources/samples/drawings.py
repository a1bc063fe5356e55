"""Samples for which no package ships real anatomy. Each drawing shows its label, a number from 0."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from medtasks.core.files import write_text
from medtasks.core.hashing import digest, stable_random
from medtasks.media.decoding import stretched
from medtasks.sources.samples import writes
from medtasks.sources.samples.anatomy import brain_mri, noise

SIDE = 192

Drawing = Callable[[Random, int], Image.Image]


def save(drawing: Drawing, label: int, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    drawing(stable_random(path.name), label).save(path)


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
    image = Image.fromarray(stretched(brain_mri()[level]) // 4 * 3).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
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
        save(fundus, grade, folder / "train_images" / f"{code}.png")
    write_text(folder / "train.csv", "id_code,diagnosis\n" + "".join(f"{code},{n}\n" for code, n in grades.items()))


@writes("brain_tumor_mri")
def _brain_tumor_mri(folder: Path) -> None:
    """Three slices of each class on each side of the split."""
    for number in range(24):
        split = "Testing" if number < 12 else "Training"
        name = ("glioma", "meningioma", "notumor", "pituitary")[number % 4]
        path = folder / split / name / f"{split[:2]}-{name[:2]}_{number:04}.jpg"
        save(brain_slice, number % 4, path)


@writes("kermany_oct")
def _kermany_oct(folder: Path) -> None:
    """Three patients of each class for testing and for training, and one for validation."""
    for number in range(28):
        name = ("CNV", "DME", "DRUSEN", "NORMAL")[number % 4]
        path = folder / ("test", "train", "val")[number // 12] / name / f"{name}-{1000 + number}-1.jpeg"
        save(retina_section, number % 4, path)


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
    """For each, the two images' names and whether they show retinopathy."""
    return [
        {f"Training Images/{n}_left.jpg": n % 2 == 0, f"Training Images/{n}_right.jpg": n % 3 == 0} for n in range(12)
    ]


@writes("odir")
def _odir(folder: Path) -> None:
    """Both eyes of twelve odir_patients."""
    for eyes in odir_patients():
        for name, diseased in eyes.items():
            save(fundus, 3 * diseased, folder / name)


_BONE_AGE = "boneage-training-dataset"


@writes("rsna_bone_age")
def _rsna_bone_age(folder: Path) -> None:
    """Forty hands, eight in each band of age."""
    rows = ["id,boneage,male"]
    for number in range(40):
        save(hand, number % 5, folder / _BONE_AGE / _BONE_AGE / f"{1377 + number}.png")
        rows.append(f"{1377 + number},{36 * (1 + number % 5) + number // 2},{number % 2 == 0}")
    write_text(folder / f"{_BONE_AGE}.csv", "\n".join(rows) + "\n")


@writes("path_vqa")
def _path_vqa(folder: Path) -> None:
    """Four slides in each split, each with two questions."""
    import pyarrow
    from pyarrow import parquet

    (folder / "data").mkdir(parents=True)
    for split in ("train", "validation", "test"):
        rows = []
        for number in range(4):
            fat, jpeg = number % 2, BytesIO()
            tissue(stable_random(split, number), fat).save(jpeg, "JPEG")
            image = {"bytes": jpeg.getvalue(), "path": None}
            rows += [
                {"image": image, "question": "is fat present?", "answer": "yes" if fat else "no"},
                {"image": image, "question": "what fills this field?", "answer": "fat cells" if fat else "nuclei"},
            ]
        parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "data" / f"{split}-00000-of-00001.parquet")
