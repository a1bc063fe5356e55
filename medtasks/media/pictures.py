"""Draws the picture that an `ImageRef` names, and those that the controls put in its place."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from pydantic import ValidationError, validate_call

from medtasks.core.errors import DataError
from medtasks.core.files import faults
from medtasks.core.images import ImageRef

Picture = TypeVar("Picture", bound=Callable[..., Image.Image])

PICTURE_FUNCTIONS: dict[str, Callable[..., Image.Image]] = {}


def picture(name: str) -> Callable[[Picture], Picture]:
    """Declare a function that returns an 8-bit RGB image. Saved runs hold its name, and can call no other function."""

    def declare(function: Picture) -> Picture:
        vars(function)["picture_name"] = name
        PICTURE_FUNCTIONS[name] = function
        return function

    return declare


def render(ref: ImageRef) -> Image.Image:
    if ref.picture not in PICTURE_FUNCTIONS:
        raise DataError(f"This release cannot draw a picture of the kind {ref.picture!r}. Upgrade medtasks.")
    function = PICTURE_FUNCTIONS[ref.picture]
    if files := [name for name in ref.parameters if "Path" in str(function.__annotations__.get(name))]:
        raise DataError(f"A picture names its file as the keyword {files[0]}, where no check would see it.")
    try:
        return _checked(function)(*ref.files, **ref.parameters)
    except ValidationError as error:
        raise DataError(
            f"This release cannot draw {ref.picture} as asked: {faults(error)}. Upgrade medtasks."
        ) from error


@cache
def _checked(function: Callable[..., Image.Image]) -> Callable[..., Image.Image]:
    """Make a picture's function check each call against its signature, since a saved run may hold any values."""
    return validate_call(config={"arbitrary_types_allowed": True})(function)


@picture("pictures.blank")
def blank() -> Image.Image:
    return Image.new("RGB", (512, 512), "gray")


BLUR = 0.005  # the Gaussian's radius, as a share of the longer side
CONTRAST = 0.6
NOISE = 0.08  # the standard deviation, as a share of full white
CORRUPTION = (
    f"a Gaussian blur of {BLUR:.1%} of the longer side, contrast cut to {CONTRAST:.0%}, "
    f"and Gaussian noise of {NOISE:.0%} of full white"
)


@picture("corruption.corrupted")
def corrupted(*files: Path, original: str, parameters: Mapping[str, Any], seed: int) -> Image.Image:
    """Draw the picture `original`, and degrade it. The noise is the same in all three channels."""
    image = render(ImageRef(original, files, parameters))
    image = ImageEnhance.Contrast(image.filter(ImageFilter.GaussianBlur(BLUR * max(image.size)))).enhance(CONTRAST)
    noise = np.random.default_rng(seed).normal(0, 255 * NOISE, (image.height, image.width, 1))
    return Image.fromarray(np.clip(np.asarray(image) + noise, 0, 255).round().astype(np.uint8))
