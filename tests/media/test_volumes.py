from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from nibabel import orientations

from medtasks.core.errors import DataError
from medtasks.media import load_image
from medtasks.media.volumes import ct_montage, mri_slice, read_labels, read_volume

CODES = ["".join(code) for axes in permutations(["RL", "AP", "SI"]) for code in product(*axes)]


def written(path, ras, code="RAS", spacing=(1, 1, 1), kind=nibabel.Nifti1Image):
    turn = orientations.ornt_transform(orientations.axcodes2ornt("RAS"), orientations.axcodes2ornt(code))
    nibabel.save(kind(ras, np.diag([*spacing, 1])).as_reoriented(turn), path)
    return path


def marked():
    """One bright voxel at the patient's front right, in the second slice from the feet."""
    ras = np.zeros((4, 6, 5), np.int16)
    ras[-1, -1, 1] = 4
    return ras


@pytest.mark.parametrize("code", CODES)
def test_every_storage_order_shows_front_right_at_top_left(tmp_path, code):
    image = written(tmp_path / "a.nii", marked(), code, (2, 1, 5))
    mask = written(tmp_path / "m.nii.gz", marked(), "LPS", (2, 1, 5))
    assert np.argwhere(read_volume(image).slices).tolist() == [[1, 0, 0]]
    shown = np.asarray(mri_slice(image, 1))[..., 0] > 127
    assert shown.shape == (6, 8)
    assert np.argwhere(shown).tolist() == [[0, 0], [0, 1]]
    assert (read_labels(mask, image).mask(1, [1, 4]) == shown).all()


def test_second_version_series_and_flat_files_load(tmp_path):
    series = np.stack([marked(), marked() * 0], axis=-1)
    path = written(tmp_path / "a.nii.gz", series, kind=nibabel.Nifti2Image).rename(tmp_path / "A.NII.GZ")
    assert np.argwhere(read_volume(path).slices).tolist() == [[1, 0, 0]]
    nibabel.save(nibabel.Nifti1Image(marked()[..., 1], np.eye(4)), tmp_path / "flat.nii")
    assert load_image(tmp_path / "flat.nii").getpixel((0, 0)) == (255, 255, 255)


def test_the_headers_scale_is_applied(tmp_path):
    image = nibabel.Nifti1Image(marked(), np.eye(4))
    image.header.set_slope_inter(2, -1024)
    nibabel.save(image, tmp_path / "a.nii")
    assert np.unique(read_volume(tmp_path / "a.nii").slices).tolist() == [-1024, -1016]


def test_a_mask_that_does_not_fit_is_named(tmp_path):
    image = written(tmp_path / "a.nii", marked(), "LPS")
    with pytest.raises(DataError, match=r"m\.nii has the shape \(3, 6, 5\), but .*a\.nii has \(4, 6, 5\)"):
        read_labels(written(tmp_path / "m.nii", marked()[1:]), image)
    nibabel.save(nibabel.Nifti1Image(marked(), np.eye(4)[[1, 0, 2, 3]]), tmp_path / "turned.nii")
    with pytest.raises(DataError, match=r"has the shape \(6, 4, 5\), but .* has \(4, 6, 5\)"):
        read_labels(tmp_path / "turned.nii", image)
    with pytest.raises(DataError, match="another orientation"):
        read_labels(written(tmp_path / "m.nii", marked(), spacing=(3, 3, 3)), image)


def test_mri_contrast_ignores_the_background_and_a_hot_voxel(tmp_path):
    ras = np.zeros((200, 200, 40), np.float32)
    ras[:20, :20, :10], ras[:10, :10, :10], ras[0, 0, 0], ras[-1, -1, 5] = 100, 300, 30_000, np.nan
    assert np.unique(mri_slice(written(tmp_path / "a.nii", ras), 5)).tolist() == [0, 85, 255]
    with pytest.raises(DataError, match="no slice 40"):
        mri_slice(tmp_path / "a.nii", 40)


@pytest.mark.parametrize("code", ["RAS", "LPI"])
def test_a_montage_runs_down_the_lungs_alone(tmp_path, code):
    ras = np.full((64, 64, 40), -1000, np.int16)
    ras[4:60, 8:56] = 40
    ras[16:48, 16:48, 20:29] = -900 + 50 * np.arange(9)
    ras[28:36, 28:36, 3:6] = -1000  # gas in the bowel
    montage = np.asarray(ct_montage(written(tmp_path / "a.nii", ras, code)).resize((27, 27), 0))
    hounsfield = montage[4::9, 4::9, 0].ravel() / 255 * 1500 - 1350
    assert hounsfield == pytest.approx(np.arange(-500, -901, -50), abs=4)


def test_a_montage_needs_hounsfield_units(tmp_path):
    with pytest.raises(DataError, match="not a CT"):
        ct_montage(written(tmp_path / "a.nii", marked()))


def test_too_many_voxels_are_refused_from_the_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(DataError, match="limit"):
        read_volume(tmp_path / "a.nii")


def test_a_real_ct_lies_as_its_dicom_does(shared):
    import pydicom

    folder = shared / "realdata/ibsi_lung_ct"
    data = pydicom.dcmread(folder / "dicom/image/DCM_IMG_00030.dcm")
    hounsfield = pydicom.pixels.apply_modality_lut(data.pixel_array, data)
    assert any((plane == hounsfield).all() for plane in read_volume(folder / "nifti/image/phantom.nii.gz").slices)
