import pytest

from medtasks.core.errors import DataError
from medtasks.sources.scans import read_brats, read_mosmed


def brats_release(folder, rows):
    case = folder / "BraTS20_Training_355"
    case.mkdir()
    for name in ["BraTS20_Training_355_flair.nii", "W39_1998.09.19_Segm.nii"]:
        (case / name).touch()
    (folder / "name_mapping.csv").write_text(f"Grade,BraTS_2019_subject_ID,BraTS_2020_subject_ID\n{rows}")
    return folder


def test_kaggles_misnamed_mask_is_found_and_an_absent_volume_is_expected(tmp_path):
    (record,) = read_brats(brats_release(tmp_path, "lgg,NA,BraTS20_Training_355"))
    assert (record.grade, record.seg.name) == ("LGG", "W39_1998.09.19_Segm.nii")
    assert [path.exists() for path in (record.flair, record.t1ce)] == [True, False]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("GBM,NA,BraTS20_Training_355", "Grade is 'GBM'"),
        ("HGG,NA,../355", "BraTS_2020_subject_ID is"),
        ("HGG,NA,BraTS20_Training_001", "no row for BraTS20_Training_355"),
    ],
)
def test_brats_s_faults_are_named(tmp_path, rows, message):
    with pytest.raises(DataError, match=message):
        read_brats(brats_release(tmp_path, rows))


def mosmed_release(folder, *names):
    for name in ["masks/study_0001_mask.nii.gz", *names]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def test_the_folder_gives_the_grade(tmp_path):
    mosmed_release(tmp_path, "top/studies/CT-0/study_0002.nii.gz", "top/studies/ct-4/study_0001.nii")
    assert [(record.name, record.grade) for record in read_mosmed(tmp_path)] == [("study_0001", 4), ("study_0002", 0)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "has no studies"),
        (["studies/study_0001.nii.gz"], "none of the folders"),
        (["CT-0/study_0001.nii.gz", "CT-1/study_0001.nii.gz"], "two grades"),
    ],
)
def test_mosmed_s_faults_are_named(tmp_path, names, message):
    with pytest.raises(DataError, match=message):
        read_mosmed(mosmed_release(tmp_path, *names))


def test_a_gap_in_the_numbers_is_reported(tmp_path, caplog):
    read_mosmed(mosmed_release(tmp_path, "CT-0/study_0001.nii.gz", "CT-1/study_0003.nii.gz"))
    assert "lacks study_0002. Scores" in caplog.text
