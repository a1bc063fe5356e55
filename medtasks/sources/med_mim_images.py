"""From the image names in Med-MIM's rows to their sources, patients and files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from medtasks.core.errors import DataError
from medtasks.sources import mimic_cxr, vqa_rad
from medtasks.sources.catalog import SOURCES
from medtasks.sources.layout import find, find_optional, holders, inside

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
            return vqa_rad.image_locator(folder)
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
