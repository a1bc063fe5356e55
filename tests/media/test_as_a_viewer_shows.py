"""A file in an awkward form gives the picture that the same image gives in a plain one."""

import random
from contextlib import suppress

import numpy as np
import pydicom
import pytest
import SimpleITK
from PIL import Image, ImageDraw
from pydicom import Dataset, encaps, uid

from medtasks.core.errors import DataError
from medtasks.core.images import ImageRef
from medtasks.media import load_image, store_key
from medtasks.media.dicom import ordered
from medtasks.media.images import check_file, volume_slice
from tests.support.tables import AXIAL, save_dicom, save_series

PRONE = [-1, 0, 0, 0, -1, 0]


@pytest.fixture(params=["drawn", "real"])
def film(request):
    """A radiograph of 12 bits."""
    if request.param == "drawn":
        return (np.add.outer(np.arange(100), np.arange(156)) * 16).astype(np.uint16)
    path = request.getfixturevalue("shared") / "realdata/nih_chestxray14/images/00000001_000.png"
    return np.asarray(Image.open(path).convert("L"))[::4, ::4].astype(np.uint16) * 16


@pytest.fixture(params=["drawn", "real"])
def ct(request):
    """A slice in Hounsfield units, with padding and metal."""
    if request.param == "drawn":
        values = np.full((64, 64), -1000, np.int16)
        values[8:56, 4:60], values[16:40, 10:26], values[44:50, 28:36] = 40, -800, 700
    else:
        data = pydicom.dcmread(
            next((request.getfixturevalue("shared") / "realdata/ibsi_lung_ct/dicom/image").iterdir())
        )
        values = pydicom.pixels.apply_modality_lut(data.pixel_array, data)[:200:2, ::2].astype(np.int16)
    values[:4, :4], values[30, 40] = -3024, 3071
    return values


def grey(picture):
    return np.asarray(picture if isinstance(picture, Image.Image) else load_image(picture))[..., 0].astype(int)


def stretched(values):
    return np.rint((values - values.min()) / np.ptp(values) * 255)


def lung_window(values):
    return np.rint(np.clip((values + 1350) / 1500, 0, 1) * 255)


def assert_alike(picture, expected, where=...):
    np.testing.assert_allclose(grey(picture)[where], expected[where], atol=1)


def unsigned_dicom(path, pixels, kind="MONOCHROME2", **tags):
    data = Dataset()
    data.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    data.set_pixel_data(pixels, kind, 16)
    for name, value in tags.items():
        data.add_new(name, "US" if "Padding" in name else "DS", value)
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bit_colour_is_shown_as_grey_is(tmp_path, film, name):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(np.dstack([film] * 3), isVector=True), tmp_path / name)
    assert_alike(tmp_path / name, stretched(film))


@pytest.mark.parametrize("share", [0.0001, 0.006, 0.05])
def test_a_burnt_in_label_takes_no_contrast(tmp_path, film, share):
    label = np.zeros(film.shape, bool)
    label.flat[film.size // 3 : film.size // 3 + 1 + int(share * film.size)] = True
    Image.fromarray(labelled := np.where(label, np.uint16(65535), film)).save(tmp_path / "a.png")
    for path in tmp_path / "a.png", unsigned_dicom(tmp_path / "a.dcm", labelled):
        assert_alike(path, np.where(label, 255, stretched(film)))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", ["black", "#333333", "white"])
def test_a_trace_on_a_transparent_ground_is_visible(tmp_path, ink, mode):
    image = Image.new("RGBA", (40, 20), (0, 0, 0, 0))
    ImageDraw.Draw(image).line((0, 10, 40, 10), ink)
    image.convert(mode).save(tmp_path / "a.png")
    assert abs(grey(tmp_path / "a.png")[10, 5] - grey(tmp_path / "a.png")[0, 5]) > 200


def test_a_sixteen_bit_white_is_zero_tiff_is_no_negative(tmp_path, film):
    Image.fromarray(65535 - film).save(tmp_path / "a.tif", tiffinfo={262: 0})
    assert Image.open(tmp_path / "a.tif").tag_v2[262] == 0
    assert_alike(tmp_path / "a.tif", stretched(film))


def test_one_ct_slice_is_shown_as_its_series_is(tmp_path, ct):
    files = save_series(tmp_path, [ct[::-1, ::-1]] * 3, PRONE)
    for picture in files[1], volume_slice(*ordered(files), index=1):
        assert_alike(picture, lung_window(ct))


@pytest.mark.parametrize("tag", ["PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio"])
def test_pixels_are_square(tmp_path, tag):
    assert load_image(save_dicom(tmp_path / "a.dcm", np.eye(10, 20), **{tag: [2, 1]})).size == (20, 20)


def test_an_enhanced_ct_is_upright_and_in_proportion(tmp_path, ct):
    group, measures, plane = Dataset(), Dataset(), Dataset()
    measures.PixelSpacing, plane.ImageOrientationPatient = [2, 1], PRONE
    group.PixelMeasuresSequence, group.PlaneOrientationSequence = [measures], [plane]
    clip = save_dicom(
        tmp_path / "a.dcm", [ct[::2][::-1, ::-1]] * 3, Modality="CT", SharedFunctionalGroupsSequence=[group]
    )
    expected = Image.fromarray(lung_window(ct[::2]).astype(np.uint8)).resize(ct.shape[::-1])
    assert_alike(clip, np.asarray(expected).astype(int))


@pytest.mark.parametrize(
    ("kind", "pad", "tags"),
    [
        ("MONOCHROME2", 65535, {"PixelPaddingValue": 65535, "WindowCenter": 2041, "WindowWidth": 4081}),
        ("MONOCHROME1", 65535, {"PixelPaddingValue": 65535}),
        ("MONOCHROME1", 65100, {"PixelPaddingValue": 65535, "PixelPaddingRangeLimit": 65000}),
    ],
)
def test_padding_is_black_and_takes_no_contrast(tmp_path, film, kind, pad, tags):
    stored = np.pad(4095 - film if kind == "MONOCHROME1" else film, 9, constant_values=pad)
    shown = film / 16 if "WindowWidth" in tags else stretched(film)
    assert_alike(unsigned_dicom(tmp_path / "a.dcm", stored, kind, **tags), np.pad(shown, 9))


def test_a_series_padding_is_black(tmp_path):
    files = save_series(tmp_path, [[[32000, 128]] * 2] * 2, WindowCenter=127.5, WindowWidth=255)
    for path in files:
        (data := pydicom.dcmread(path)).add_new("PixelPaddingValue", "SS", 32000)
        data.save_as(path)
    assert grey(volume_slice(*ordered(files), index=0)).tolist() == [[0, 128]] * 2


def test_a_video_is_refused_as_one(tmp_path):
    data = pydicom.dcmread(save_dicom(tmp_path / "a.dcm", np.eye(4)))
    data.file_meta.TransferSyntaxUID, data.PixelData = uid.MPEG4HP41, encaps.encapsulate([bytes(64)])
    data.save_as(tmp_path / "a.dcm", implicit_vr=False, little_endian=True)
    with pytest.raises(DataError, match=r"is a video \(MPEG-4"):
        check_file(tmp_path / "a.dcm")


def test_stored_replies_are_kept_only_for_pictures_that_are_drawn_as_before(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "plain.png")
    Image.new("RGBA", (4, 4)).save(tmp_path / "transparent.png")
    own = {"WindowCenter": 40, "WindowWidth": 400}
    save_dicom(tmp_path / "plain.dcm", np.eye(4), ImageOrientationPatient=AXIAL, **own)
    save_dicom(tmp_path / "prone.dcm", np.eye(4), ImageOrientationPatient=PRONE, **own)
    refs = {path.name: ImageRef.of(load_image, path) for path in tmp_path.iterdir()}
    assert {name for name, ref in refs.items() if store_key(ref) == ref.content_digest()} == {"plain.png", "plain.dcm"}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["deep.png", "pages.tif", "turned.dcm"])
def test_a_damaged_file_gives_a_picture_or_a_message(tmp_path, name):
    path, values = tmp_path / name, np.arange(192, dtype=np.uint16).reshape(3, 8, 8)
    if name == "turned.dcm":
        save_dicom(path, values, ImageOrientationPatient=PRONE, PixelSpacing=[2, 1])
    else:
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(values.T if "png" in name else values, "png" in name), path)
    sound, draw = path.read_bytes(), random.Random(name)
    for _ in range(100):
        damaged = bytearray(sound)
        damaged[draw.randrange(len(sound))] = draw.randrange(256)
        path.write_bytes(damaged)
        store_key(ImageRef.of(load_image, path))
        with suppress(DataError):
            assert load_image(path).mode == "RGB"
