"""Measure how often boosted trees pick the true pneumothorax from the four masks alone, on SIIM-ACR's real masks.

Give a data root, or set MEDTASKS_DATA. Only siim_acr/train-rle.csv is needed: without an image, the body is the frame.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold

from medtasks.benchmarks.crossmed.library import Pneumothoraces, parted
from medtasks.media import load_image, rle
from medtasks.media.panels import Mask, body_in, square_around
from medtasks.sources.radiographs import MaskedFilm, read_siim

TARGET = 0.32
RELEASED_ITEMS = 500  # enough to show that the trees find the clue in version 1's masks
INPUT = 384


def panels(folder: Path, version: int, records: Sequence[MaskedFilm]) -> Iterator[tuple[list[Mask], bool]]:
    """Yield each image's masks with the true one first, and whether the wrong ones are moved copies."""
    collection, frame = Pneumothoraces(folder, version), np.ones(rle.SHAPE, bool, "F")
    for record in records:
        body = body_in(np.asarray(load_image(record.path))[..., 0]) if record.path.exists() else frame
        subject = collection.outlining(record, body)
        wrong, are_copies = subject.wrong_masks(version)
        yield [subject.truth, *wrong], are_copies


def cut(mask: Mask) -> tuple[Mask, np.ndarray]:
    """Return the mask within its bounding box, and that box's top left corner."""
    (top, bottom), (left, right) = (np.flatnonzero(mask.any(axis))[[0, -1]] for axis in (1, 0))
    return np.pad(mask[top : bottom + 1, left : right + 1], 1), np.array([top, left])


def shape_and_place(mask: Mask) -> list[float]:
    patch, corner = cut(mask)
    points = np.argwhere(patch) + corner
    area, centre, offsets = len(points), points.mean(0), points - points.mean(0)
    outward = offsets * (1, np.sign(centre[1] - mask.shape[1] / 2)) / area**0.5  # the two lungs then look alike
    moments = [np.mean(outward[:, 0] ** a * outward[:, 1] ** b) for a in range(4) for b in range(4) if 1 < a + b < 4]
    edge = sum(np.count_nonzero(np.diff(patch, axis=axis)) for axis in (0, 1))
    place = *centre, *corner, *(corner + patch.shape), abs(centre[1] - mask.shape[1] / 2)
    return [*place, *patch.shape, np.log(area), area / patch.size, edge / area**0.5, ndimage.label(patch)[1], *moments]


def features(masks: Sequence[Mask]) -> np.ndarray:
    """Return a row for each mask: its own features, and how it stands among the four."""
    own, coarse = np.array(list(map(shape_and_place, masks))), np.array([m[::4, ::4].ravel() for m in masks], "f")
    distances = np.linalg.norm(own[:, None, :2] - own[:, :2], axis=2)
    among = np.c_[np.sort(distances)[:, 1:], np.sort(coarse @ coarse.T / (1 + coarse.sum(1)[:, None]))[:, :-1]]
    return np.c_[own, own - own.mean(0), (own[:, None] > own).sum(1), among]


def picks(learnt: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Return each tested panel's credit, from trees fitted on the others. Ties share it."""
    trees = HistGradientBoostingClassifier(max_iter=150, learning_rate=0.05, random_state=0)
    trees.fit(np.concatenate(learnt), np.tile([1, 0, 0, 0], len(learnt)))
    scores = trees.decision_function(np.concatenate(tested)).reshape(-1, 4)
    best = scores == scores.max(1, keepdims=True)
    return best[:, 0] / best.sum(1)


def across_folds(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([picks(rows[a], rows[b]) for a, b in KFold(5, shuffle=True, random_state=0).split(rows)])


def shown(credit: np.ndarray) -> str:
    return f"{credit.mean():.1%} ± {1.96 * credit.std() / len(credit) ** 0.5:.1%} of {len(credit):,}"


def main(folder: Path) -> bool:
    records = [record for record in read_siim(folder) if record.regions]
    split = np.array(list(parted({record.name: "" for record in records}, 2).values()))
    released = np.array([features(masks) for masks, _ in panels(folder, 1, records[:RELEASED_ITEMS])])
    print(f"version 1, five folds of patients: {shown(across_folds(released))}", flush=True)
    found, copies, widths = [], 0, []
    for (masks, are_copies), part in zip(panels(folder, 2, records), split, strict=True):
        found.append(features(masks))
        copies += are_copies
        if part == "test":
            width = 2 * ndimage.distance_transform_edt(cut(masks[0])[0]).max() * INPUT / 2
            widths.append((width / rle.SHAPE[0], width / square_around(masks)[2]))
    rows = np.array(found)
    credits = {
        "five folds of patients": across_folds(rows),
        "fitted on the training items, on the test items": picks(rows[split == "train"], rows[split == "test"]),
        "five folds of the test items": across_folds(rows[split == "test"]),
    }
    for name, credit in credits.items():
        print(f"version 2, {name}: {shown(credit)} (target: under {TARGET:.0%}; chance is 25%)")
    before, after = np.median(widths, axis=0)
    print(f"{copies} of {len(rows):,} items fall back on moved copies.")
    print(f"In a {INPUT}-pixel input, the median pneumothorax is {after:.1f} pixels thick, and was {before:.1f}.")
    return all(credit.mean() < TARGET for credit in credits.values())


if __name__ == "__main__":
    if given := sys.argv[1] if len(sys.argv) > 1 else os.environ.get("MEDTASKS_DATA"):
        sys.exit(not main(Path(given, "siim_acr")))
    print("Skipped: give a data root that has siim_acr/train-rle.csv.")
