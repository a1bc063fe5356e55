"""Med-MIM's benchmark and instruction set, and where their images lie in six other sources."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from medtasks.core.errors import DataError, row_fault
from medtasks.core.files import Prose
from medtasks.core.item import IMAGE_MARK
from medtasks.sources import mimic_cxr, questions
from medtasks.sources.catalog import SOURCES
from medtasks.sources.layout import find, find_optional, holders, inside
from medtasks.sources.records import Released, json_values, sound_rows
from medtasks.sources.rows import numbered_repeats

Locator = Callable[[str, str], Path]
"""From an image's name and the place that names it to its path, which may be missing."""

_NAMES = {
    source: re.compile(rf"{pattern}\.[a-z]+", re.ASCII | re.IGNORECASE)
    for source, pattern in {
        "embed": r"cohort_\d+/(?P<patient>\d+)(?:/\d[\d.]*){3}",
        "lumiere": r"\w*LUMIERE\w*/Patient-(?P<patient>\d+)/slice_\d+/week_(?P<week>\d{1,4})(?:-(?P<scan>\d{1,4}))?",
        "mimic_cxr": r"p\d\d/p(?P<patient>\d+)/s\d+/[\w-]+",
        "odir": r"Training Images/(?P<patient>\d+)_(?:left|right)",
        "vqa_rad": r"(?P<patient>synpic\d+)",
    }.items()
}
_COHORT = re.compile(r"cohort_\d+", re.IGNORECASE)
IMAGE_SOURCES = (*_NAMES, "pmc_15m")


@dataclass(frozen=True)
class ImageName:
    text: str
    source: str
    patient: str  # for VQA-RAD, which has no patient ids, the image
    visit: tuple[int, ...]  # the week, and the scan within it; empty where the name does not say


def image_name(text: str, place: str) -> ImageName:
    name = text.strip().replace("\\", "/").removeprefix("./")
    for source, pattern in _NAMES.items():
        if match := pattern.fullmatch(name):
            visit = (int(match["week"]), int(match["scan"] or 0)) if source == "lumiere" else ()
            return ImageName(name, source, match["patient"].lower(), visit)
    raise DataError(
        f"{place}: {text[:300]!r} is not named as an image of {', '.join(_NAMES)} is. "
        "Keep the names of the released file."
    )


def figure_name(text: str) -> ImageName:
    """Return the name of one of PMC-15M's figures, such as 34630837_F2.jpg. Its article stands in for a patient."""
    name = text.strip().replace("\\", "/").rpartition("/")[2]
    return ImageName(name, "pmc_15m", name.partition("_")[0].lower(), ())


def locator(source: str, folder: Path) -> Locator:
    match source:
        case "mimic_cxr":
            return mimic_cxr.Files(folder).image
        case "vqa_rad":
            return questions.vqa_rad_locator(folder)
        case "odir":
            images = _odir_images(folder)
            return lambda name, place: inside(images, name.partition("/")[2], place)
        case "embed":
            return _embed_locator(folder)
        case "pmc_15m":
            figures = find_optional(folder, "images") or folder
            return lambda name, place: inside(figures, name, place)
    return _under_top_folder(folder)


def _under_top_folder(folder: Path) -> Locator:
    """Return a locator that finds a name's first folder at any depth."""
    top_folder = cache(lambda top: find_optional(folder, top) or folder / top)

    def locate(name: str, place: str) -> Path:
        top, _, rest = name.partition("/")
        return inside(top_folder(top), rest, place)

    return locate


def _embed_locator(folder: Path) -> Locator:
    """Return a locator for EMBED's images/ and png_images/, which prefers the PNG."""
    homes = [home for home, _ in holders(folder, _COHORT)] or [folder]

    def locate(name: str, place: str) -> Path:
        paths = [inside(home, name, place).with_suffix(suffix) for suffix in (".png", ".dcm") for home in homes]
        return next(filter(Path.is_file, paths), paths[0])

    return locate


def _odir_images(folder: Path) -> Path:
    names = "Training Images", "ODIR-5K_Training_Dataset"
    if not find_optional(folder, *names) and find_optional(folder, "Training Set/Images"):
        raise DataError(
            f"{folder} holds OIA-ODIR, whose files may be numbered otherwise than Med-MIM's rows. Put ODIR-5K, "
            f"which Med-MIM used, in its place: {SOURCES['odir'].where}"
        )
    return find(folder, *names)


Part = Literal["temporal", "reasoning", "comparison", "coreference", "odir", "rad"]

FILES: Mapping[Part, str] = {
    "temporal": "Med_MIM_benchmark_Held_in_Temporal.json",
    "reasoning": "Med_MIM_benchmark_Held_in_Reasoning.json",
    "comparison": "Med_MIM_benchmark_Held_in_Comparison.json",
    "coreference": "Med_MIM_benchmark_Held_in_Coreference.json",
    "odir": "Med_MIM_benchmark_Held_out_ODIR.json",
    "rad": "Med_MIM_benchmark_Held_out_RAD.json",
}
ROWS: Mapping[Part, int] = {
    "temporal": 933,
    "reasoning": 484,
    "comparison": 344,
    "coreference": 1_463,
    "odir": 600,
    "rad": 366,
}
_COMPOSED = "Med_MIM_train_Composed.json"  # unrelated figures side by side, with a question on one of them
TRAINING_FILES: Mapping[Part, tuple[str, ...]] = {
    "temporal": ("Med_MIM_train_inherent_Temporal.json",),
    "reasoning": ("Med_MIM_train_inherent_Reasoning.json",),
    "comparison": ("Med_MIM_train_inherent_Comparison.json",),
    "coreference": ("Med_MIM_train_inherent_Coreference.json", _COMPOSED),
}

_OPTION = re.compile(r"^[^\S\n]*+([A-Z]):", re.MULTILINE)


@dataclass(frozen=True)
class Row:
    place: str
    id: str  # repeats
    images: tuple[ImageName, ...]
    question: str  # with a mark for each image, and without its options
    options: Mapping[str, str]  # none if it is open-ended
    letter: str | None
    answer: str  # without its letter
    name: str = ""  # its id, made unique in its file

    @property
    def source(self) -> str:
        return self.images[0].source

    @property
    def contradicts_itself(self) -> bool:
        return self.letter is not None and self.options[self.letter].lower() != self.answer.lower()


class _Turn(Released, str_strip_whitespace=True):
    role: str
    content: Prose = Field(min_length=1)


class _Dialogue(Released):
    id: str
    images: list[str] = Field(min_length=1)
    conversation: list[_Turn] = Field(min_length=2)


def read(folder: Path, part: Part) -> list[Row]:
    path = find(folder, FILES[part])
    if rows := [_row(value, place, FILES[part]) for place, value in json_values(path)]:
        return _named(rows)
    raise DataError(f"{path} has no rows. Get the file again.")


def read_training(folder: Path, file: str) -> tuple[list[Row], list[str]]:
    """Return the sound rows of one of `TRAINING_FILES`, which may be absent, and the faults of the others."""
    rows, faults = sound_rows(find_optional(folder, file), partial(_row, file=file))
    return _named(rows), faults


def _named(rows: Sequence[Row]) -> list[Row]:
    return [replace(row, name=name) for row, name in zip(rows, numbered_repeats(row.id for row in rows), strict=True)]


def _row(value: object, place: str, file: str) -> Row:
    released = _Dialogue.of(value, place)
    asked, answered, *later = released.conversation
    if later and file in FILES.values():  # a training dialogue gives its first exchange
        raise row_fault(place, "its conversation has more than two turns")
    if (asked.role.lower(), answered.role.lower()) != ("user", "assistant"):
        raise row_fault(place, "its conversation is not a user's turn and then an assistant's")
    images = tuple(figure_name(name) if file == _COMPOSED else image_name(name, place) for name in released.images)
    visits = [image.visit for image in images]
    if "Temporal" in file and visits != sorted(visits):
        raise row_fault(place, f"its visits are out of order ({', '.join(Path(image.text).stem for image in images)})")
    if len({image.source for image in images}) > 1:
        raise row_fault(place, "its images come from different sources")
    question, *listed = (part.strip() for part in _OPTION.split(asked.content))
    if (marks := asked.content.count(IMAGE_MARK)) != len(images):
        raise row_fault(place, f"it has {marks} {IMAGE_MARK} marks for {len(images)} images")
    if any(IMAGE_MARK in text for text in listed):
        raise row_fault(place, f"an option holds an {IMAGE_MARK} mark")
    if not listed:
        if _OPTION.match(answered.content):
            raise row_fault(place, "its answer has a letter, but its question has no lines such as 'A: text'")
        return Row(place, released.id, images, question, {}, None, answered.content)
    options = dict(zip(listed[::2], listed[1::2], strict=True))
    if len(options) < max(2, len(listed) // 2) or not all(options.values()):
        raise row_fault(place, "it needs two or more options, each with its own letter and a text")
    letter, _, answer = (part.strip() for part in answered.content.partition(":"))
    if letter not in options or not answer:
        raise row_fault(place, f"its answer is not one of {', '.join(options)}, then a colon and a text")
    return Row(place, released.id, images, question, options, letter, answer)
