"""TM-score, with the TMscore program's search over superpositions."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from medtasks.metrics.arrays import Floats, MetricInputError

Selections = NDArray[np.bool_]
"""A row for each superposition, marking the residues that it is fitted on."""

_REFITS = 20
_SHORTEST_WINDOW = 4
_BATCH_CELLS = 2**17
# In Å from the chain's middle. A residue this far out adds nothing, and one much further would overflow or, by
# rounding, spoil the distances of the rest.
_FARTHEST = 1e5


def tm_score(predicted: ArrayLike, reference: ArrayLike) -> float:
    """The best TM-score, 0–1, over rotations and translations of two (n, 3) arrays of Cα coordinates in Å.

    Residue i pairs with residue i, and the reference's length divides the sum. So residues that the prediction lacks
    add nothing, and those past the reference's end are ignored.
    """
    moving, fixed = _coordinates(predicted, "predicted"), _coordinates(reference, "reference")
    if not len(fixed):
        raise MetricInputError("The reference structure has no residues. Give at least one.")
    paired = min(len(moving), len(fixed))
    if not paired:
        return 0.0
    d0 = max(1.24 * float(np.cbrt(len(fixed) - 15)) - 1.8, 0.5)
    return _search(_terms(moving[:paired], fixed[:paired]), d0) / len(fixed)


def _terms(moving: Floats, fixed: Floats) -> Floats:
    """For each residue pair (x, y): 1, x, y, the nine products yxᵀ, and |x|² + |y|².

    Both a fit's sums and its squared distances are linear in these terms, so each is one matrix product for a whole
    batch of superpositions.
    """
    x, y = _centred(moving), _centred(fixed)
    products = (y[:, :, None] * x[:, None, :]).reshape(-1, 9)
    return np.column_stack([np.ones(len(x)), x, y, products, (x**2 + y**2).sum(axis=1)])


def _squared_distances(terms: Floats, selections: Selections) -> Floats:
    """|Rx + t − y|² for all pairs, after the Kabsch fit on each selection."""
    sums = selections.astype(float) @ terms
    means = sums / sums[:, :1]
    x, y = means[:, 1:4], means[:, 4:7]
    u, _, vt = np.linalg.svd(means[:, 7:16].reshape(-1, 3, 3) - y[:, :, None] * x[:, None, :])
    u[:, :, 2] *= np.sign(np.linalg.det(u @ vt))[:, None]  # no reflections
    rotation = u @ vt
    shift = y - np.einsum("bij,bj->bi", rotation, x)
    factors = [
        (shift**2).sum(axis=1),
        2 * np.einsum("bi,bij->bj", shift, rotation),
        -2 * shift,
        -2 * rotation.reshape(-1, 9),
        np.ones(len(shift)),
    ]
    squared: Floats = np.column_stack(factors) @ terms.T
    return np.maximum(squared, 0, out=squared)


def _search(terms: Floats, d0: float) -> float:
    """The greatest sum found by fitting on each window, then again and again on the pairs that came out near."""
    reach = min(max(d0, 4.5), 8)
    batch = 1 + _BATCH_CELLS // len(terms)
    selections, cutoff, best = _windows(len(terms)), reach - 1, 0.0
    seen: set[bytes] = set()
    for _ in range(1 + _REFITS):
        unseen = []
        for start in range(0, len(selections), batch):
            squared = _squared_distances(terms, selections[start : start + batch])
            best = max(best, float((d0**2 / (d0**2 + squared)).sum(axis=1).max()))
            unseen.append(_not_yet_seen(_near(squared, cutoff), seen))
        selections, cutoff = np.concatenate(unseen), reach + 1
        if not len(selections):
            break
    return best


def _windows(length: int) -> Selections:
    shortest = min(_SHORTEST_WINDOW, length)
    widths = {max(length >> halvings, shortest) for halvings in range(5)} | {shortest}
    steps = np.arange(length) - np.arange(length)[:, None]  # from each first residue
    return np.concatenate([((steps >= 0) & (steps < width))[: length - width + 1] for width in sorted(widths)])


def _near(squared: Floats, cutoff: float) -> Selections:
    """The pairs within the cutoff, which widens in steps of 0.5 Å until it holds three, if there are more."""
    near = squared < cutoff**2
    if squared.shape[1] <= 3:
        return near[np.flatnonzero(near.any(axis=1))]
    short = np.count_nonzero(near, axis=1) < 3
    needed = np.sqrt(np.partition(squared[short], 2, axis=1)[:, 2:3])
    widened = cutoff + 0.5 * (np.floor((needed - cutoff) / 0.5) + 1)
    near[short] = np.sqrt(squared[short]) <= widened
    return near


def _not_yet_seen(selections: Selections, seen: set[bytes]) -> Selections:
    """Most windows soon lead to the same few selections, and each needs following only once."""
    unseen = []
    for row, key in enumerate(map(bytes, np.packbits(selections, axis=1))):
        if key not in seen:
            seen.add(key)
            unseen.append(row)
    return selections[unseen]


def _centred(points: Floats) -> Floats:
    middle = np.sort(points, axis=0)[len(points) // 2]  # a stray residue would drag the mean away
    with np.errstate(over="ignore"):
        centred: Floats = np.clip(points - middle, -_FARTHEST, _FARTHEST)
    return centred


def _coordinates(values: ArrayLike, name: str) -> Floats:
    remedy = "Give a finite x, y and z for each residue."
    try:
        points = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise MetricInputError(f"The {name} coordinates are not an array of numbers. {remedy}") from error
    if points.shape != (0,) and points.shape[1:] != (3,):
        raise MetricInputError(f"The {name} coordinates have shape {points.shape}, not (n, 3). {remedy}")
    if not np.isfinite(points).all():
        residue = np.argwhere(~np.isfinite(points))[0, 0] + 1
        raise MetricInputError(f"The {name} coordinates of residue {residue} are not finite. {remedy}")
    return points
