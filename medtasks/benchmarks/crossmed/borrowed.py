"""Three wrong masks that are other training patients' real ones, of the true mask's class and size.

Sizes are matched in fixed bands, and not around the true area, which would then be the middle one of the four. So the
four are drawn alike, and nothing in the masks themselves says which is true.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random

import numpy as np

from medtasks.benchmarks.crossmed.distractors import MAX_IOU
from medtasks.benchmarks.crossmed.entries import Lender
from medtasks.core.hashing import stable_random
from medtasks.media.panels import Mask, footprint

WRONG = 3
_INSIDE = 0.9  # the share of a borrowed mask that must lie in the body; the rest is cut off
_Views = tuple[Mask, Mask]  # a mask as it is scored, and as it looks in a panel


def borrowed(truth: Mask, body: Mask, lenders: Sequence[Lender], random: Random) -> list[Mask] | None:
    """Return masks of the first three lenders that fit and lie apart, or None if too few have one.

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
            if (area := int(np.count_nonzero(kept))) >= _INSIDE * outline.area and area in areas:
                yield kept


def _views(mask: Mask) -> _Views:
    return mask, footprint(mask)


def _is_apart(views: _Views, others: Iterable[_Views]) -> bool:
    pairs = (pair for other in others for pair in zip(views, other, strict=True))
    return all(np.count_nonzero(a & b) <= MAX_IOU * np.count_nonzero(a | b) for a, b in pairs)
