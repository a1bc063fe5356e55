import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.fileset import FileSet

from medtasks.core.errors import MedtasksError
from medtasks.media import render
from tests.support.running import prepare
from tests.support.tables import save_dicom, save_series, table_task

GREY = [127.5, 255]  # the window in which a value is its own grey level
BODY = np.arange(6 * 4 * 5).reshape(6, 4, 5)  # from the feet, from the front, from the patient's right


def shown(root, cell, **arguments):
    task = table_task(root, f"image,answer\n{cell},yes\n", kind="short_answer", question="Q?", **arguments)
    prepared = prepare(task, root)
    return np.array([render(ref).getchannel(0) for ref in prepared.items[0].images]), prepared


def test_a_series_a_clip_and_a_nifti_show_the_same_slices(tmp_path):
    files = save_series(tmp_path / "mine/ct/A1", BODY + 1000, RescaleIntercept=-1000, RescaleSlope=1)
    (tmp_path / "mine/ct/A1/README.txt").write_text("exported by a viewer")
    save_dicom(tmp_path / "mine/clip.dcm", BODY)
    nibabel.Nifti1Image(BODY.T.astype(np.int16), np.diag([-1, -1, 5, 1])).to_filename(tmp_path / "mine/v.nii.gz")
    for cell in "v", "clip", "a1":
        pictures, prepared = shown(tmp_path, cell, slices=3, window=GREY)
        np.testing.assert_array_equal(pictures, BODY[[1, 3, 5]])
        assert "3 evenly spaced slices, in the window of level 127.5 and width 255" in " ".join(prepared.setup.notes)
    assert prepared.items[0].images[0].files == tuple(files)
    unshown = pydicom.dcmread(files[0])
    unshown.PixelData = bytes(len(unshown.PixelData))
    unshown.save_as(files[0])
    assert shown(tmp_path, "a1", slices=3, window=GREY)[1].setup.fingerprint != prepared.setup.fingerprint


@pytest.mark.parametrize(
    ("plane", "stored", "expected"),
    [
        ([-1, 0, 0, 0, -1, 0], BODY[:, ::-1, ::-1], BODY),  # prone
        ([-1, 0, 0, 0, 1, 0], BODY[::-1, :, ::-1], BODY),  # feet first
        ([1, 0, 0, 0, 0, -1], BODY[::-1].transpose(1, 0, 2), BODY[::-1].transpose(1, 0, 2)),
        ([0, 1, 0, 0, 0, -1], BODY[::-1].transpose(2, 0, 1)[::-1], BODY[::-1].transpose(2, 0, 1)),
    ],
    ids=["prone", "mirrored", "coronal", "sagittal"],
)
def test_a_series_is_shown_upright_in_its_own_plane(tmp_path, plane, stored, expected):
    save_series(tmp_path / "mine/s", stored, plane, ".dcm")
    np.testing.assert_array_equal(shown(tmp_path, "s", slices=[0, 2], window=GREY)[0], expected[[0, 2]])


@pytest.mark.parametrize("cell", ["s", "clip.dcm", "v.nii"])
def test_the_defaults_are_named(tmp_path, cell):
    own = {"WindowCenter": 128, "WindowWidth": 256}
    save_series(tmp_path / "mine/s", BODY, **own), save_dicom(tmp_path / "mine/clip.dcm", BODY, **own)
    nibabel.Nifti1Image(BODY.T.astype(np.int16), np.eye(4)).to_filename(tmp_path / "mine/v.nii")
    pictures, prepared = shown(tmp_path, cell)
    assert "its middle slice, in the default window" in " ".join(prepared.setup.notes)
    if cell != "v.nii":
        np.testing.assert_array_equal(pictures, BODY[[3]])


def test_a_window_applies_to_one_dicom_and_a_plain_image_is_refused(tmp_path):
    save_dicom(tmp_path / "mine/study/IM1", [[-1000, 20, 500]], WindowCenter=0, WindowWidth=4000)
    assert shown(tmp_path, "study", window="brain", slices=3)[0].tolist() == [[[0, 64, 255]]]
    with pytest.raises(MedtasksError, match=r"has 8 bits.*Leave out `window`"):
        shown(tmp_path, "0", window="lung")


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda folder: save_series(folder, BODY, suffix="b"), "holds 2 series"),
        (lambda folder: save_series(folder / "other", BODY), "has files in"),
        (lambda folder: (folder / "copy").write_bytes((folder / "IM1").read_bytes()), "several slices at one position"),
        (lambda folder: (folder / "IM1").write_bytes((folder / "IM1").read_bytes()[:-9]), "IM1 is truncated"),
        (lambda folder: (folder / "IM2").write_text("seen on the ward"), "IM2"),
        (lambda folder: [(folder / f"IM1{n}").touch() for n in range(2000)], "the limit for a series is 2,000"),
        (lambda folder: [path.unlink() for path in folder.iterdir()], "has no DICOM file"),
    ],
)
def test_a_folder_that_is_not_one_series_is_refused(tmp_path, spoil, said):
    save_series(tmp_path / "mine/s", BODY)
    spoil(tmp_path / "mine/s")
    with pytest.raises(MedtasksError, match=said):
        shown(tmp_path, "s")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"slices": [6]}, "so no slice 6"),
        ({"slices": 65}, "64"),
        ({"window": "lungs"}, "one of lung"),
        ({"window": [40, 0]}, "above 0"),
    ],
)
def test_a_view_that_cannot_be_shown_is_refused(tmp_path, arguments, said):
    save_series(tmp_path / "mine/s", BODY)
    with pytest.raises(MedtasksError, match=said):
        shown(tmp_path, "s", **arguments)


def test_images_follow_their_columns_order(tmp_path):
    text = "current,prior,answer\n1,2,yes\n3,,no\n"
    prepared = prepare(
        table_task(tmp_path, text, kind="short_answer", question="Q?", image_column=["prior", "current"]), tmp_path
    )
    assert {item.source_id: [ref.files[0].stem for ref in item.images] for item in prepared.items} == {
        "1": ["2", "1"],
        "3": ["3"],
    }
    assert "1 items lack one of their images, and show only the others." in prepared.setup.notes


def test_a_tiff_s_pages_are_a_volume(tmp_path):
    first, *rest = (Image.new("L", (4, 4), 10 * page) for page in range(9))
    (tmp_path / "mine").mkdir()
    first.save(tmp_path / "mine/v.tif", save_all=True, append_images=rest)
    assert shown(tmp_path, "v.tif", slices=3)[0][:, 0, 0].tolist() == [10, 40, 70]
    pictures, prepared = shown(tmp_path, "v.tif")
    assert (pictures[:, 0, 0].tolist(), "its middle slice" in " ".join(prepared.setup.notes)) == ([40], True)


def test_a_window_applies_to_a_sixteen_bit_png_in_its_own_values(tmp_path):
    (tmp_path / "mine").mkdir()
    Image.fromarray((32768 + np.array([[-1000, 20, 500]])).astype(np.uint16)).save(tmp_path / "mine/ct.png")
    assert shown(tmp_path, "ct.png", window=[32768 + 40, 80])[0].tolist() == [[[0, 64, 255]]]
    with pytest.raises(MedtasksError, match="not Hounsfield units"):
        shown(tmp_path, "ct.png", window="brain")


def test_a_disc_is_read_as_its_one_series(tmp_path):
    disc, slices = tmp_path / "mine/disc", tmp_path / "mine/disc/DICOM/ST1"
    save_series(slices, BODY)
    FileSet().write(disc)
    (disc / "AUTORUN.INF").write_text("[autorun]")
    (slices / "VERSION").write_text("1.0")
    np.testing.assert_array_equal(shown(tmp_path, "disc", window=GREY)[0], BODY[[3]])
    with pytest.raises(MedtasksError, match="is a disc's index"):
        shown(tmp_path, "disc/DICOMDIR")


def test_a_file_that_is_named_by_its_uid_is_found_in_any_folder(tmp_path):
    save_dicom(tmp_path / "mine/films/1.2.840.99.17", [[0, 100]])
    assert shown(tmp_path, "1.2.840.99.17")[0].tolist() == [[[0, 255]]]
