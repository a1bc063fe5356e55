"""Four masks side by side on an image, outlined so that each is legible in a panel of 384 pixels."""

from collections.abc import Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from medtasks.core.errors import DataError
from medtasks.media import rle
from medtasks.media.decoding import MAX_PIXELS
from medtasks.media.images import load_image
from medtasks.media.pictures import picture
from medtasks.media.volumes import mri_slice, windowed_mri_slice

Mask = NDArray[np.bool_]

CORNERS = ("Top left", "Top right", "Bottom left", "Bottom right")  # of a panel, lettered A to D
TILE = 512
_RED = (255, 0, 0)
_FILL = 0.2  # faint, so that the finding shows through


@picture("masks.mask_panel")
def mask_panel(path: Path, index: int | None, masks: Sequence[str]) -> Image.Image:
    """Draw an image, or slice `index` of an MRI, four times: each with a letter and one run-length coded mask."""
    image = load_image(path) if index is None else mri_slice(path, index)
    width, height = (max(1, round(side * TILE / max(image.size))) for side in image.size)
    tile = image.resize((width, height), Image.Resampling.LANCZOS)
    panel = Image.new("RGB", (2 * width, 2 * height))
    draw, font = ImageDraw.Draw(panel), ImageFont.load_default(44)
    for place, (letter, code) in enumerate(zip("ABCD", masks, strict=True)):
        left, top = place % 2 * width, place // 2 * height
        panel.paste(overlay(tile, rle.decode(code, str(path), (image.height, image.width))), (left, top))
        draw.rectangle((left, top, left + 52, top + 56), fill="black")
        draw.text((left + 27, top + 29), letter, fill="white", font=font, anchor="mm", stroke_width=1)
        draw.rectangle((left, top, left + width - 1, top + height - 1), outline="white")
    return panel


def overlay(image: Image.Image, mask: Mask) -> Image.Image:
    """Draw the mask, scaled to the image, as a tint with an outline around it. A mask of one pixel still shows."""
    scaled = Image.fromarray(mask.astype(np.float32)).resize(image.size, Image.Resampling.BOX)
    inside = Image.fromarray(np.asarray(scaled) > 0).convert("L")
    opacity = inside.filter(ImageFilter.MaxFilter(5))
    opacity.paste(round(255 * _FILL), mask=inside)
    return Image.composite(Image.new("RGB", image.size, _RED), image, opacity)


def body_in(values: NDArray[Any]) -> Mask:
    """Return where a radiograph or a slice shows the patient: tissue, and whatever has tissue on both sides."""
    from scipy import ndimage

    values = np.nan_to_num(values)
    low, high = np.percentile(values[::2, ::2], [1, 99])
    bright = values > low + 0.1 * (high - low)
    side = 2 * (min(values.shape) // 100) + 1  # wider than the strokes of burnt-in letters
    tissue = ndimage.maximum_filter(ndimage.minimum_filter(bright, side), side)
    body: Mask = np.logical_or.accumulate(tissue, axis=1) & np.logical_or.accumulate(tissue[:, ::-1], axis=1)[:, ::-1]
    return body


Square = tuple[int, int, int]  # left, top and side, in the image's pixels

GAP, LINE = 6, 4  # pixels of a tile: the clearance around a mask, and the outline beyond that
_TINT = 28  # of 255. It runs on to the outline, so it draws no edge of its own where the lesion ends.
_MARGIN = 0.06  # of the crop's side, all round
_MOST_ZOOM = 2.5


@picture("panels.cropped_panel")
def cropped_panel(
    path: Path,
    masks: Sequence[str],
    crop: Square,
    index: int | None = None,
    window: tuple[float, float] | None = None,
) -> Image.Image:
    """Draw a crop of an image, or of an MRI's slice, four times: each with a letter and one run-length coded mask."""
    image = load_image(path) if index is None or window is None else windowed_mri_slice(path, index, window)
    shape = image.height, image.width
    tile = image.getchannel(0).crop(_box(crop, shape)).resize((TILE, TILE), Image.Resampling.BICUBIC)
    return _panel(tile.convert("RGB"), masks, crop, shape)


@picture("panels.bare_panel")
def bare_panel(masks: Sequence[str], crop: Square, shape: tuple[int, int]) -> Image.Image:
    """Draw the same panel with plain grey in place of the image."""
    return _panel(Image.new("RGB", (TILE, TILE), "gray"), masks, crop, shape)


def square_around(masks: Sequence[Mask]) -> Square:
    """Return a square that holds all these masks with a margin, and keeps within the image where it can."""
    shown = reduce(np.logical_or, masks)
    spans = [np.flatnonzero(shown.any(axis))[[0, -1]] + (0, 1) for axis in (0, 1)]
    wanted = max(last - first for first, last in spans) / (1 - 2 * _MARGIN)
    side = round(np.clip(wanted, max(shown.shape) / _MOST_ZOOM, max(shown.shape)))
    left, top = (
        int(np.clip((span.sum() - side) // 2, min(0, size - side), max(0, size - side)))
        for span, size in zip(spans, shown.shape[::-1], strict=True)
    )
    return left, top, side


def footprint(mask: Mask) -> Mask:
    """Return, on a coarse grid, about what a mask's outline encloses. Thin masks side by side have much the same."""
    coarse = Image.fromarray(mask.T).convert("L").resize((128, 128), Image.Resampling.BOX)
    return _grown(np.asarray(coarse).T > 0, 1)


def _panel(tile: Image.Image, masks: Sequence[str], crop: Square, shape: tuple[int, int]) -> Image.Image:
    panel, (left, top, right, bottom) = Image.new("RGB", (2 * TILE, 2 * TILE)), _box(crop, shape)
    for place, (letter, code) in enumerate(zip("ABCD", masks, strict=True)):
        marked = tile.copy()
        marked.paste(_label(letter))  # before the outline, which it must not hide
        ImageDraw.Draw(marked).rectangle((0, 0, TILE - 1, TILE - 1), outline="white", width=2)
        # The code runs down the columns, so the mask is quickest to scale while it lies transposed.
        mask = Image.fromarray(rle.decode(code, "A panel", shape).T).crop((top, left, bottom, right)).convert("L")
        _outline(marked, mask.resize((TILE, TILE), Image.Resampling.BOX).transpose(Image.Transpose.TRANSPOSE))
        panel.paste(marked, (place % 2 * TILE, place // 2 * TILE))
    return panel


def _outline(tile: Image.Image, mask: Image.Image) -> None:
    if box := mask.getbbox():
        clear = _grown(np.pad(np.asarray(mask.crop(box)) > 0, GAP + LINE), GAP)
        opacity = _grown(clear, LINE) * np.uint8(255) - clear * np.uint8(255 - _TINT)
        tile.paste("red", (box[0] - GAP - LINE, box[1] - GAP - LINE), Image.fromarray(opacity))


def _grown(mask: Mask, steps: int) -> Mask:
    """Dilate by an octagon. Shifted views are quicker than SciPy's filters."""
    for step in range(steps):
        grown = mask.copy()
        grown[1:] |= mask[:-1]
        grown[:-1] |= mask[1:]
        across = grown.copy() if step % 2 else mask
        grown[:, 1:] |= across[:, :-1]
        grown[:, :-1] |= across[:, 1:]
        mask = grown
    return mask


@cache
def _label(letter: str) -> Image.Image:
    label = Image.new("RGB", (52, 56))
    font = ImageFont.load_default(44)
    ImageDraw.Draw(label).text((27, 29), letter, fill="white", font=font, anchor="mm", stroke_width=1)
    return label


def _box(crop: Square, shape: tuple[int, int]) -> tuple[int, int, int, int]:
    left, top, side = crop
    if not (min(*shape, side) > 0 and max(abs(left), abs(top), side) <= max(shape) <= MAX_PIXELS**0.5):
        raise DataError(f"A panel cannot crop {crop} from an image of {shape[1]}×{shape[0]}. Has the file changed?")
    return left, top, left + side, top + side
