"""The samples that are drawn on real anatomy, read back by their sources' readers."""

import os

import numpy as np
import pytest

from medtasks.media import load_image
from medtasks.media.volumes import read_labels, read_volume
from medtasks.sources.radiographs import CHEXPERT_LABELS, NIH_LABELS, read_chexpert, read_nih, read_siim
from medtasks.sources.samples.anatomy import FINDINGS, chest_ct, radiograph
from medtasks.sources.scans import read_brats, read_mosmed


@pytest.mark.parametrize("finding", FINDINGS)
def test_a_finding_shows_in_its_box_and_nowhere_far_from_it(finding):
    drawn = radiograph(finding, [finding])
    change = np.abs(np.asarray(drawn.image, int) - np.asarray(radiograph(finding).image))
    x1, y1, x2, y2 = drawn.boxes[finding]
    assert change[drawn.masks[finding]].mean() > 15
    change[max(0, y1 - 12) : y2 + 12, max(0, x1 - 12) : x2 + 12] = 0
    assert change.max() < 5


def test_the_seed_alone_decides_the_radiograph():
    assert radiograph("a", ["Mass", "Edema"]).image == radiograph("a", ["Edema", "Mass"]).image
    assert radiograph("a").image != radiograph("b").image


def test_the_ct_has_its_liver_on_the_viewers_left():
    left, right = np.hsplit(chest_ct()[10, 40:90, 24:104], 2)
    assert left.mean() > right.mean() + 100


@pytest.mark.parametrize(
    ("source", "read", "labels"),
    [("nih_chestxray14", read_nih, NIH_LABELS), ("chexpert", read_chexpert, CHEXPERT_LABELS)],
)
def test_held_out_radiographs_have_both_classes_of_every_label(sample, source, read, labels):
    records = read(sample(source) / source)
    held_out = [record.positive for record in records if record.split != "train"]
    assert all(0 < sum(label in positive for positive in held_out) < len(held_out) for label in labels)
    assert len({load_image(record.path).tobytes() for record in records}) == len(records)


def test_a_pneumothorax_is_dark_under_its_mask(sample):
    positives = [record for record in read_siim(sample("siim_acr") / "siim_acr") if record.regions]
    assert len(positives) == 24
    assert all(np.asarray(load_image(record.path))[record.mask()].mean() < 45 for record in positives[:4])


def test_only_high_grade_tumours_enhance(sample):
    for record in read_brats(sample("brats2020") / "brats2020"):
        labels, flair = read_labels(record.seg, record.flair).slices, read_volume(record.flair).slices
        assert set(np.unique(labels)) == ({0, 1, 2, 4} if record.grade == "HGG" else {0, 1, 2})
        assert flair[labels == 2].mean() > flair[labels == 0].max()


def test_ground_glass_grows_with_the_grade(sample):
    studies = {record.grade: read_volume(record.path).slices for record in read_mosmed(sample("mosmed") / "mosmed")}
    hazy = [np.mean((studies[grade] > -600) & (studies[grade] < -300)) for grade in range(5)]
    assert (np.diff(hazy) > 0).all()


@pytest.mark.slow
def test_the_sample_is_the_same_without_the_processor_s_vector_instructions(sample, cli, tmp_path):
    """Submissions hash its files, so it must be the same on every machine."""
    optional = " ".join(np._core._multiarray_umath.__cpu_dispatch__)
    assert cli("data", "sample", tmp_path, env=os.environ | {"NPY_DISABLE_CPU_FEATURES": optional}).returncode == 0
    usual, names = sample(), [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    assert len(names) > 100
    assert [name for name in names if (tmp_path / name).read_bytes() != (usual / name).read_bytes()] == []
