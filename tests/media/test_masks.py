import numpy as np
from PIL import Image

from medtasks.media import rle
from medtasks.media.panels import TILE, body_in, mask_panel, overlay


def test_each_mask_is_drawn_alike_in_its_own_tile(tmp_path):
    Image.new("L", (128, 64), 100).save(tmp_path / "image.png")
    corners, masks = [(20, 30), (20, 90), (44, 30), (44, 90)], np.zeros((4, 64, 128), bool)
    for mask, (y, x) in zip(masks, corners, strict=True):
        mask[y : y + 10, x : x + 20] = True
    panel = np.asarray(mask_panel(tmp_path / "image.png", None, list(map(rle.encode, masks)))).astype(int)
    assert panel.shape == (TILE, 2 * TILE, 3)
    tiles = [tile for half in np.vsplit(panel, 2) for tile in np.hsplit(half, 2)]
    patches = set()
    for tile, (y, x) in zip(tiles, corners, strict=True):
        red = tile[..., 0] > tile[..., 1]
        assert np.allclose(np.argwhere(red).mean(axis=0), (4 * y + 19.5, 4 * x + 39.5))
        patches.add(tile[red].tobytes())
    assert len(patches) == 1
    assert len({tile[:56, :52].tobytes() for tile in tiles}) == 4  # the letters


def test_one_pixel_survives_scaling_down():
    mask = np.zeros((1024, 1024), bool)
    mask[501, 303] = True
    assert (np.asarray(overlay(Image.new("RGB", (512, 512)), mask)) == (255, 0, 0)).all(axis=2).any()


def test_the_body_takes_in_dark_lungs_but_not_the_air_or_a_marker():
    image = np.zeros((400, 400))
    image[40:, 60:340] = 200
    image[100:250, 90:180] = 5
    image[50:80, 370:374] = 255
    expected = np.zeros(image.shape, bool)
    expected[40:, 60:340] = True
    assert np.array_equal(body_in(image), expected)
