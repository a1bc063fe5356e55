"""Time CrossMed's listing and scoring on generated data of the true size and of a tenth, and take their peak memory."""

import sys
from pathlib import Path
from random import Random

import numpy as np
from _scale import Work, grows_in_step, limited

from medtasks.core.item import Item
from medtasks.core.options import Options
from medtasks.media.panels import CORNERS
from medtasks.scoring.choice import Choice
from medtasks.scoring.mask import Candidate, MaskScorer, Pick
from medtasks.scoring.scored import Scored
from medtasks.sources.chexpert import LABELS
from medtasks.sources.samples.anatomy import write_nifti


def chexpert_pool(root: Path, count: int) -> Work:
    random = Random(0)
    (root / "chexpert").mkdir()
    for split, numbers in (("train", range(count)), ("valid", range(2 * count, 2 * count + 234))):
        rows = [",".join(["Path", "Frontal/Lateral", *LABELS])]
        for n in numbers:
            cells = random.choices(["", "1.0", "-1.0"], [82, 16, 2], k=len(LABELS))
            rows.append(",".join([f"{split}/patient{n // 3}/study{n % 3}/view1_frontal.jpg", "Frontal", *cells]))
        (root / "chexpert" / f"{split}.csv").write_text("\n".join(rows))
    return limited("crossmed_related", root, split="train", target="xray_chest_segmentation")


def brats_masks(root: Path, count: int) -> Work:
    (root / "brats2020").mkdir()
    rows = [f"{'HGG' if n % 5 else 'LGG'},BraTS20_Training_{n:03}" for n in range(count)]
    (root / "brats2020/name_mapping.csv").write_text("\n".join(["Grade,BraTS_2020_subject_ID", *rows]))
    z, y, x = np.ogrid[:155, :240, :240]
    brain = 300 * (((z - 77) / 65) ** 2 + ((y - 120) / 85) ** 2 + ((x - 120) / 68) ** 2 < 1).astype(np.int16)
    write_nifti(root / "brain.nii.gz", brain, (1, 1, 1))
    for place in range(9):
        tumour = (z - 80) ** 2 + (y - 90 - place // 3 * 30) ** 2 + (x - 90 - place % 3 * 30) ** 2 < 22**2
        write_nifti(root / f"{place}.nii.gz", 4 * tumour.astype(np.uint8), (1, 1, 1))
    for n in range(count):  # any training patient may lend a wrong mask
        for kind, file in (("seg", n % 9), ("flair", "brain"), ("t1ce", "brain")):
            (root / f"brats2020/BraTS20_Training_{n:03}_{kind}.nii.gz").hardlink_to(root / f"{file}.nii.gz")
    return limited("crossmed_related", root, lambda _: None, target="mri_brain_segmentation")


def scorer(_: Path, count: int) -> Work:
    masks = tuple(Candidate(iou, 0.3, 0.3) for iou in (1, 0.3, 0, 0))
    golds = [Pick("mri_brain", Choice.lettered(CORNERS, 0), f"region {n % 3}", masks) for n in range(count)]
    items = [Item(str(n), str(n), "", (), gold, "A") for n, gold in enumerate(golds)]

    def work() -> object:
        scored = Scored.of(MaskScorer(Options()), items, ["ABCD"[n % 4] for n in range(count)])
        return scored.values, scored.floors()

    return work


def main() -> bool:
    cases = [
        ("CheXpert training rows, for --limit 8", chexpert_pool, 223_414),
        ("BraTS cases, for --limit 8", brats_masks, 369),
        ("masks scored", scorer, 20_200),
    ]
    met = [grows_in_step(*case) for case in cases]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
