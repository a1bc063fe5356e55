from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from medtasks.core.errors import DataError
from medtasks.media import rle
from medtasks.media.panels import TILE, bare_panel, cropped_panel, square_around
from medtasks.media.volumes import mri_slice, mri_window, read_volume, windowed_mri_slice


def block(top, left, height=20, width=40, shape=(400, 400)):
    mask = np.zeros(shape, bool)
    mask[top : top + height, left : left + width] = True
    return mask


def tiles_of(panel):
    return [tile for half in np.vsplit(np.asarray(panel).astype(int), 2) for tile in np.hsplit(half, 2)]


def test_each_outline_surrounds_its_own_lesion_and_keeps_off_its_edge(tmp_path):
    masks = [block(80, 100), block(70, 240), block(200, 110, 40, 20), block(220, 250)]
    Image.fromarray((100 + 100 * sum(masks)).astype(np.uint8)).save(tmp_path / "image.png")
    panel = cropped_panel(tmp_path / "image.png", list(map(rle.encode, masks)), (64, 32, 256))
    for tile, mask in zip(tiles_of(panel), masks, strict=True):
        lesion, line = mask[32:288, 64:320].repeat(2, 0).repeat(2, 1), (tile == (255, 0, 0)).all(axis=2)
        distance = ndimage.distance_transform_edt(~lesion)
        assert 6 < distance[line].min() < distance[line].max() < 12
        assert ndimage.binary_fill_holes(line)[lesion].all()
        assert np.median(tile[lesion, 1]) - np.median(tile[(distance > 2) & (distance < 6), 1]) > 85


def test_one_pixel_under_the_letter_still_shows_at_384_pixels():
    code = rle.encode(block(41, 41, 1, 1, (1024, 1024)))
    small = bare_panel([code] * 4, (0, 0, 1024), (1024, 1024)).resize((384, 384), Image.Resampling.BICUBIC)
    assert all(((tile[..., 0] - tile[..., 1]) > 150).sum() > 15 for tile in tiles_of(small))


@pytest.mark.parametrize(
    ("masks", "crop"),
    [
        ([block(100, 112), block(150, 248)], (100, 35, 200)),
        ([block(0, 0)], (0, 0, 160)),
        ([block(0, 0), block(380, 360)], (0, 0, 400)),
        ([block(40, 0, shape=(100, 400)), block(40, 360, shape=(100, 400))], (0, -150, 400)),
    ],
)
def test_the_crop_holds_every_mask_whichever_is_true(masks, crop):
    assert {square_around(order) for order in permutations(masks)} == {crop}


@pytest.mark.parametrize(("crop", "shape"), [((0, 0, 10**6), (8, 8)), ((0, 0, 0), (8, 8)), ((0, 0, 8), (10**6,) * 2)])
def test_a_saved_run_cannot_ask_for_an_absurd_crop(crop, shape):
    with pytest.raises(DataError, match="cannot crop"):
        bare_panel(["0 1"] * 4, crop, shape)


def test_a_panel_has_four_square_tiles():
    assert bare_panel(["0 1"] * 4, (0, -2, 8), (4, 8)).size == (2 * TILE, 2 * TILE)


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
def test_a_slice_read_alone_is_that_of_the_whole_volume_in_every_orientation(tmp_path, name):
    voxels = np.random.default_rng(0).integers(0, 900, (5, 6, 7)).astype(np.int16)
    for axes, signs in product(permutations(range(3)), [(1, 1, 1), (-1, 1, -1), (1, -1, -1)]):
        affine = np.eye(4)
        affine[:3, :3] = np.eye(3)[list(axes)] * signs * (1, 2, 3)
        nibabel.save(nibabel.Nifti1Image(voxels, affine), path := tmp_path / name)
        window = tuple(map(float, mri_window(read_volume(path))))
        assert windowed_mri_slice(path, 1, window) == mri_slice(path, 1)
    with pytest.raises(DataError, match="no slice 7"):
        windowed_mri_slice(path, 7, window)
