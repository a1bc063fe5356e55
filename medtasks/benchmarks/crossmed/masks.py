"""A segmentation question: the true mask among three wrong ones, and the panel that shows the four.

The wrong masks are other training patients' real ones of its class and size, so that none stands out. Version 1 moves
copies of the true mask instead. Later versions do so only where no real mask fits.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from random import Random
from typing import NamedTuple, Self

import numpy as np

from medtasks.benchmarks.common import grouped
from medtasks.core.errors import DataError
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.media import rle
from medtasks.media.panels import Mask, bare_panel, cropped_panel, footprint, mask_panel, square_around
from medtasks.scoring.mask import Candidate

MAX_IOU = 0.5
WRONG = 3
_IN_BODY = 0.9  # the share of a borrowed mask that must lie in the body; the rest is cut off
_QUESTION = "The panel shows one image four times, each with another mask {drawn}. Which mask marks the {region}?"


class Outline(NamedTuple):
    """A mask, run-length coded so that a release's worth can be held."""

    code: str
    shape: tuple[int, int]
    area: int

    @classmethod
    def of(cls, mask: Mask) -> Self:
        return cls(rle.encode(mask), (mask.shape[0], mask.shape[1]), int(np.count_nonzero(mask)))

    def mask(self) -> Mask:
        return rle.decode(self.code, "A mask", self.shape)


Lender = Callable[[], Sequence[Outline]]  # reads a training patient's masks of one class, and never an image
_Views = tuple[Mask, Mask]  # a mask as it is scored, and as it looks in a panel


@dataclass(frozen=True)
class Panel:
    """A question with its four masks, before they are put in order. It holds no pixels."""

    picture: ImageRef
    without_image: ImageRef
    question: str
    region: str
    options: Sequence[tuple[str, Candidate]]  # each one's run-length code; the true one is first
    are_copies: bool  # whether the wrong masks are the true one, moved

    def showing(self, codes: Sequence[str]) -> list[ImageRef]:
        """Return its two pictures with the masks in this order."""
        pictures = self.picture, self.without_image
        return [replace(each, parameters={**each.parameters, "masks": list(codes)}) for each in pictures]


@dataclass(frozen=True, eq=False)
class Outlining:
    """A region of an image, with all that its wrong masks are made from."""

    name: str  # seeds the draws
    path: Path
    region: str
    truth: Mask
    body: Mask
    origin: str  # where the true mask was read, for messages
    lenders: Mapping[str, Lender]  # the other patients
    hand: Collection[str] = ()  # those among them to try first
    index: int | None = None  # the slice, if the file is a volume
    window: tuple[float, float] | None = None  # that volume's

    def wrong_masks(self, version: int) -> tuple[list[Mask], bool]:
        """Return three wrong masks, and whether they are moved copies of the true one."""
        random = stable_random("lenders", self.name)
        names = sorted(random.sample(list(self.lenders), len(self.lenders)), key=lambda name: name not in self.hand)
        if version > 1 and (real := borrowed(self.truth, self.body, [self.lenders[name] for name in names], random)):
            return real, False
        if copies := distractors(self.truth, self.body, stable_random("masks", self.name)):
            return copies, True
        raise DataError(f"{self.origin}: the mask leaves no room in the body for a wrong one. Check it.")

    def panel(self, version: int) -> Panel:
        wrong, are_copies = self.wrong_masks(version)
        masks = [self.truth, *wrong]
        # The crop treats the four masks alike, so it tells nothing. It shows a whole brain, and a chest around them.
        crop = list(square_around([*masks, self.body] if self.window else masks))
        if version == 1:
            drawn, picture = "in red", ImageRef.of(mask_panel, self.path, index=self.index)
        else:
            of_a_volume = {"index": self.index, "window": list(self.window)} if self.window else {}
            drawn, picture = "outlined in red", ImageRef.of(cropped_panel, self.path, crop=crop, **of_a_volume)
        bare = ImageRef.of(bare_panel, crop=crop, shape=list(self.truth.shape))
        options = [(rle.encode(mask), _candidate(mask, self.truth)) for mask in masks]
        return Panel(picture, bare, _QUESTION.format(drawn=drawn, region=self.region), self.region, options, are_copies)


def _candidate(mask: Mask, truth: Mask) -> Candidate:
    y, x = (round(float(places.mean() / side), 4) for places, side in zip(mask.nonzero(), mask.shape, strict=True))
    return Candidate(float(np.count_nonzero(mask & truth) / np.count_nonzero(mask | truth)), x, y)


def borrowed(truth: Mask, body: Mask, lenders: Sequence[Lender], random: Random) -> list[Mask] | None:
    """Return masks of the first three lenders that fit and lie apart, or None if too few have one.

    Sizes are matched in fixed bands, and not around the true area, which would then be the middle one of the four.
    Where the true mask's band has too few, any from half to twice its area serves, and so does its mirror image.
    """
    area, room = int(np.count_nonzero(truth)), np.asfortranarray(body | truth)
    chosen = {-1: _views(np.asfortranarray(truth))}
    for areas, mirrors in (_band(area), False), (range((area + 1) // 2, 2 * area + 1), True):
        for position, lender in enumerate(lenders):
            offers = _offers(lender, room, areas, mirrors, random) if position not in chosen else ()
            if offer := next((each for each in map(_views, offers) if _is_apart(each, chosen.values())), None):
                chosen[position] = offer
                if len(chosen) > WRONG:
                    return [mask for mask, _ in chosen.values()][1:]
    return None


def dealt(lenders: Mapping[str, int], borrowers: Mapping[str, int]) -> dict[str, list[str]]:
    """Return the lenders that each borrower tries first, given everyone's area. Each band's are shared out evenly.

    Drawn at random, most wrong masks would recur within a split, and a mask that is seen twice is known to be wrong.
    """
    stock = grouped(stable_random("deal").sample(sorted(lenders), len(lenders)), lambda name: _band(lenders[name]))
    queues = grouped(sorted(borrowers), lambda name: _band(borrowers[name]))
    return {name: stock[band][turn :: len(names)] for band, names in queues.items() for turn, name in enumerate(names)}


def _band(area: int) -> range:
    return range(2 ** area.bit_length() // 2, 2 ** area.bit_length())


def _offers(lender: Lender, room: Mask, areas: range, mirrors: bool, random: Random) -> Iterator[Mask]:
    """Yield a patient's masks that have one of these areas and fit into the room."""
    sized = [each for each in lender() if each.area in areas and each.shape == room.shape]
    for outline in random.sample(sized, len(sized)):
        mask = outline.mask()
        for placed in (mask, mask[:, ::-1]) if mirrors else (mask,):
            kept = placed & room
            if (area := int(np.count_nonzero(kept))) >= _IN_BODY * outline.area and area in areas:
                yield kept


def _views(mask: Mask) -> _Views:
    return mask, footprint(mask)


def _is_apart(views: _Views, others: Iterable[_Views]) -> bool:
    pairs = (pair for other in others for pair in zip(views, other, strict=True))
    return all(np.count_nonzero(a & b) <= MAX_IOU * np.count_nonzero(a | b) for a, b in pairs)


_TRIES = 120  # of each kind of figure
_INSIDE = (0.9, 0.7, 0.0)  # the share of a moved mask that must land in the body: the first that can be met


@dataclass(frozen=True, eq=False)
class _Patch:
    """A mask cut to its bounding box, so that trying a place costs little."""

    pixels: Mask
    top: int
    left: int

    def moved(self, down: float, right: float) -> "_Patch":
        return _Patch(self.pixels, self.top + round(down), self.left + round(right))

    def mirrored(self, midline: float) -> "_Patch":
        return _Patch(self.pixels[:, ::-1], self.top, round(2 * midline) - self.left - self.pixels.shape[1] + 1)

    def common(self, other: "_Patch") -> int:
        return int(np.count_nonzero(self._within(other) & other._within(self)))

    def drawn(self, frame: "_Patch") -> Mask:
        canvas = np.zeros_like(frame.pixels)
        _Patch(canvas, frame.top, frame.left)._within(self)[...] = self._within(frame)
        return canvas

    def _within(self, other: "_Patch") -> Mask:
        down, right = other.top - self.top, other.left - self.left
        height, width = other.pixels.shape
        return self.pixels[max(down, 0) : max(down + height, 0), max(right, 0) : max(right + width, 0)]


def distractors(truth: Mask, body: Mask, random: Random) -> list[Mask] | None:
    """Return masks of the truth's area, in the body, that overlap it by MAX_IOU at most. None if there is no room.

    They are moved copies, in a figure that looks the same from each corner: a step, then the mirror images of both. The
    step goes round the body's middle, not towards it, or the outermost mask would more often be true.
    """
    rows, columns = np.nonzero(truth)
    top, left, area = int(rows.min()), int(columns.min()), len(rows)
    true = _Patch(truth[top : rows.max() + 1, left : columns.max() + 1], top, left)
    room = _Patch(body | truth, 0, 0)
    most = 2 * area * MAX_IOU / (1 + MAX_IOU)  # the pixels that two masks of one area may have in common
    for inside in _INSIDE:
        for figure in _figures(true, (rows.mean(), columns.mean()), room.pixels, random):
            apart = (one.common(other) <= most for one, other in combinations([true, *figure], 2))
            if all(patch.common(room) > inside * area for patch in figure) and all(apart):
                masks = [_fitted(patch.drawn(room), room.pixels, area) for patch in figure]
                if all(np.count_nonzero(mask & truth) <= most for mask in masks):
                    return masks
    return None


def _figures(true: _Patch, centre: tuple[float, float], body: Mask, random: Random) -> Iterator[list[_Patch]]:
    """Yield places for the three, the best kind of figure first, with steps that grow until the masks come apart."""
    middle, spread = np.transpose([_moments(body.sum(axis=1)), _moments(body.sum(axis=0))])
    place = complex(*(centre - middle) / spread)  # in these units the body is about a circle of radius 2
    least = 0.25 * spread.mean()
    most = max(3 * least, *true.pixels.shape)
    lengths = [least + (most - least) * (attempt + 30 * random.random()) / _TRIES for attempt in range(_TRIES)]

    def step(length: float) -> tuple[float, float]:
        angle = random.uniform(0, math.tau)
        return length * math.sin(angle), length * math.cos(angle)

    def with_mirror_images(stepped: _Patch) -> list[_Patch]:
        return [stepped, true.mirrored(middle[1]), stepped.mirrored(middle[1])]

    for length in lengths:
        if (chord := length / spread.mean()) < 2 * abs(place):
            shift = place * (np.exp(2j * random.choice([-1, 1]) * math.asin(chord / 2 / abs(place))) - 1)
            yield with_mirror_images(true.moved(shift.real * spread[0], shift.imag * spread[1]))
    for length in lengths:
        yield with_mirror_images(true.moved(*step(length)))
    for length in lengths * 3:  # a mask on the midline is its own mirror image, so these are parallelograms
        one, other = step(length), step(random.uniform(least, length))
        yield [true.moved(*one), true.moved(*other), true.moved(*one).moved(*other)]


def _moments(counts: np.ndarray) -> tuple[float, float]:
    places = np.arange(len(counts))
    mean = np.average(places, weights=counts)
    return float(mean), max(1.0, math.sqrt(np.average((places - mean) ** 2, weights=counts)))


def _fitted(mask: Mask, body: Mask, area: int) -> Mask:
    """Cut off what lies outside the body, and grow the mask by as much inside it."""
    from scipy import ndimage

    kept = mask & body
    if not (lost := area - np.count_nonzero(kept)):
        return kept
    free = np.flatnonzero(body & ~kept)
    distances = ndimage.distance_transform_edt(~kept).ravel()[free]
    kept.flat[free[np.argsort(distances, kind="stable")[:lost]]] = True
    return kept
