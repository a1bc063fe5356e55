import pytest
from PIL import ExifTags, Image

from medtasks.media.images import filled_share, letterbox


@pytest.mark.parametrize(
    ("size", "orientation", "box", "share"),
    [
        ((20, 40), 1, (20, 0, 60, 80), (0.5, 1)),
        ((160, 40), 1, (0, 30, 80, 50), (1, 0.25)),
        ((40, 20), 6, (20, 0, 60, 80), (0.5, 1)),
    ],
)
def test_the_image_keeps_its_shape_at_the_centre_of_a_black_square(tmp_path, size, orientation, box, share):
    exif, path = Image.Exif(), tmp_path / "a.jpg"
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("L", size, 200).save(path, exif=exif)
    shown = letterbox(path, side=80)
    assert (shown.size, shown.mode, shown.getbbox()) == ((80, 80), "RGB", box)
    assert filled_share(path) == share
