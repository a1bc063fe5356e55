import copy
import io
import os
import pickle
import weakref

import numpy as np
import pytest
from PIL import Image

from medtasks.backends.lazy_image import LazyImage, _drawn
from medtasks.core.images import ImageRef
from medtasks.media import load_image

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)


def lazy(path):
    Image.fromarray(PIXELS).save(path)
    return LazyImage(ImageRef.of(load_image, path))


def encoded(image):
    image.save(buffer := io.BytesIO(), "PNG")
    return Image.open(buffer)


@pytest.mark.parametrize(
    "use",
    [
        lambda image: image,
        lambda image: image.resize((9, 7)),
        lambda image: image.convert("RGB"),
        lambda image: image.convert("L"),
        lambda image: image.crop((1, 2, 8, 9)),
        lambda image: pickle.loads(pickle.dumps(image)),
        copy.deepcopy,
        encoded,
    ],
)
def test_it_behaves_as_the_image_itself(tmp_path, use):
    assert np.array_equal(use(lazy(tmp_path / "a.png")), use(Image.fromarray(PIXELS)))


@pytest.mark.parametrize("change", [lambda i: i.paste("red", (0, 0, 5, 5)), lambda i: i.thumbnail((8, 8))])
def test_a_change_in_place_stays_with_that_image(tmp_path, change):
    image, expected = lazy(tmp_path / "a.png"), Image.fromarray(PIXELS)
    change(image)
    change(expected)
    assert np.array_equal(pickle.loads(pickle.dumps(image)), expected)
    assert np.array_equal(LazyImage(image.ref), PIXELS)


def test_pixels_and_files_are_let_go(tmp_path):
    images = [lazy(tmp_path / f"{number}.png") for number in range(40)]
    open_files = len(os.listdir("/dev/fd"))  # noqa: PTH208
    first = weakref.ref(_drawn(images[0].ref))
    assert all(np.array_equal(image, PIXELS) for image in images)
    assert first() is None
    assert all(image._im is None for image in images)
    assert len(os.listdir("/dev/fd")) <= open_files  # noqa: PTH208
