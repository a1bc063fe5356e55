"""An item's three wrong masks: other training patients' real ones of its class and size, so that none stands out.

Version 1 moves copies of the true mask instead. Later versions do so only where no real mask fits.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from random import Random

import numpy as np

from medtasks.benchmarks.crossmed.entries import Lender, Outlining
from medtasks.core.errors import DataError
from medtasks.core.hashing import stable_random
from medtasks.media.panels import Mask, footprint

MAX_IOU = 0.5
WRONG = 3
_IN_BODY = 0.9  # the share of a borrowed mask that must lie in the body; the rest is cut off
_Views = tuple[Mask, Mask]  # a mask as it is scored, and as it looks in a panel


def wrong_masks(subject: Outlining, name: str, patient: str, version: int) -> tuple[list[Mask], bool]:
    """Return an entry's three wrong masks, and whether they are moved copies of the true one."""
    others, random = [lender for lender in subject.lenders if lender.patient != patient], stable_random("lenders", name)
    lenders = sorted(random.sample(others, len(others)), key=lambda lender: lender.patient not in subject.hand)
    if version > 1 and (real := borrowed(subject.truth, subject.body, lenders, random)):
        return real, False
    if copies := distractors(subject.truth, subject.body, stable_random("masks", name)):
        return copies, True
    raise DataError(f"{subject.origin}: the mask leaves no room in the body for a wrong one. Check it.")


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
    stock, queues = defaultdict(list), defaultdict(list)
    for name in stable_random("deal").sample(sorted(lenders), len(lenders)):
        stock[_band(lenders[name])].append(name)
    for name in sorted(borrowers):
        queues[_band(borrowers[name])].append(name)
    return {name: stock[band][turn :: len(names)] for band, names in queues.items() for turn, name in enumerate(names)}


def _band(area: int) -> range:
    return range(2 ** area.bit_length() // 2, 2 ** area.bit_length())


def _offers(lender: Lender, room: Mask, areas: range, mirrors: bool, random: Random) -> Iterator[Mask]:
    """Yield a patient's masks that have one of these areas and fit into the room."""
    sized = [each for each in lender.outlines() if each.area in areas and each.shape == room.shape]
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
