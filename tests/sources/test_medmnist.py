import numpy as np
import pytest

from medtasks.core.errors import DataError
from medtasks.media import images
from medtasks.sources import medmnist


def save(path, side=28, **arrays):
    images = np.stack([np.full((side, side), grey, np.uint8) for grey in (10, 200)])
    np.savez_compressed(path, **{"test_images": images, "test_labels": np.array([[0], [1]])} | arrays)
    return path


def read(folder):
    return medmnist.read(folder, "breastmnist", "test", 2)


def test_the_largest_size_is_read_wherever_it_lies(tmp_path):
    (tmp_path / "deeper").mkdir()
    save(tmp_path / "breastmnist.npz"), save(tmp_path / "breastmnist_64.npz", 64)
    save(tmp_path / "deeper/breastmnist_128.npz", 128)
    assert [(record.label, record.side) for record in read(tmp_path)] == [(0, 128), (1, 128)]


def test_a_small_image_is_enlarged(tmp_path):
    image = images.stacked_image(save(tmp_path / "breastmnist.npz"), "test_images", 1)
    assert (image.size, image.getpixel((100, 100))) == ((224, 224), (200, 200, 200))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"test_labels": np.array([{}, {}])}, "would need pickle"),
        ({"test_labels": np.array([0, 2])}, "from 0 to 1"),
        ({"test_labels": np.array([0])}, "each of the 2 images"),
        ({"test_images": np.zeros((2, 28, 28))}, "not 8-bit images"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, message):
    save(tmp_path / "breastmnist.npz", **arrays)
    with pytest.raises(DataError, match=f"breastmnist.npz.*{message}"):
        read(tmp_path)


def test_a_truncated_or_oversized_archive_is_named(tmp_path, monkeypatch):
    path = save(tmp_path / "breastmnist.npz", 29)
    monkeypatch.setattr(images, "MAX_ARRAY_BYTES", 100)
    with pytest.raises(DataError, match="over the limit"):
        read(tmp_path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match=r"breastmnist\.npz is truncated"):
        read(tmp_path)
