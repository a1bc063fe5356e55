import numpy as np
import pytest
from PIL import Image

from medtasks.core.errors import DataError
from medtasks.sources.radiographs import CHEXPERT_LABELS, Film, chexpert_notes, read_chexpert, read_nih, read_siim


def chexpert_release(folder, prefix="CheXpert-v1.0-small/", cells=",1.0,-1.0,0.0"):
    for split in ("train", "valid"):
        (folder / split).mkdir(parents=True)
        row = f"{prefix}{split}/patient00007/study1/view2_lateral.jpg,Lateral,{cells}{',' * 10}"
        (folder / f"{split}.csv").write_text(f"Path,Frontal/Lateral,{','.join(CHEXPERT_LABELS)}\n{row}\n")
    return folder


@pytest.mark.parametrize("prefix", ["", "./", "CheXpert-v1.0-small/", "CheXpert-v1.0\\"])
@pytest.mark.parametrize("top", [".", "CheXpert-v1.0-small"])
def test_paths_resolve_with_or_without_the_top_folder(tmp_path, top, prefix):
    chexpert_release(tmp_path / top, prefix)
    train, valid = read_chexpert(tmp_path)
    assert train.path == tmp_path / top / "train/patient00007/study1/view2_lateral.jpg"
    assert (train.patient, train.frontal, train.split, valid.split) == ("patient00007", False, "train", "valid")
    assert train.positive == {"Enlarged Cardiomediastinum"}
    assert train.uncertain == {"Cardiomegaly"}


@pytest.mark.parametrize(
    ("change", "message"), [({"prefix": "../"}, "Path is"), ({"cells": ",2,,"}, "Enlarged Cardiomediastinum is '2'")]
)
def test_chexpert_s_faults_are_named(tmp_path, change, message):
    with pytest.raises(DataError, match=f"train.csv, line 2: {message}"):
        read_chexpert(chexpert_release(tmp_path, **change))


def test_another_release_or_copy_is_named(tmp_path):
    (tmp_path / "PNG").mkdir()
    (tmp_path / "df_chexpert_plus_240401.csv").touch()
    with pytest.raises(DataError, match=r"CheXpert Plus, which is another release.*data fetch chexpert --from"):
        read_chexpert(tmp_path)
    assert "v1.0-small" in chexpert_notes(chexpert_release(tmp_path / "kaggle"))[0]
    assert chexpert_notes(chexpert_release(tmp_path / "stanford", "CheXpert-v1.0/")) == ()


HEADER = "Image Index,Finding Labels,Patient ID,OriginalImage[Width,Height],\n"


def nih_release(folder, rows="b.png,Mass|pleural thickening,02,1,1,\na.png,No Finding,1,1,1\n", tested="b.png"):
    (folder / "images_002/images").mkdir(parents=True)
    (folder / "images_002/images/b.png").touch()
    (folder / "Data_Entry_2017.csv").write_text(HEADER + rows)
    (folder / "test_list.txt").write_text(tested)
    return folder


def test_kaggles_layout_with_an_absent_image(tmp_path):
    top = nih_release(tmp_path / "archive")
    assert read_nih(tmp_path) == [
        Film("a.png", "1", top / "images/a.png", "train", frozenset()),
        Film("b.png", "2", top / "images_002/images/b.png", "test", frozenset({"Mass", "Pleural_Thickening"})),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tested": "b.png\nc.png"}, r"test_list\.txt, line 2: 'c\.png' has no row"),
        ({"tested": "\n"}, "lists no images"),
        ({"rows": "b.png,Mas,1,1,1"}, "line 2: Finding Labels is 'Mas'"),
        ({"rows": "b.png,,1,1,1"}, "Finding Labels is empty"),
        ({"rows": "b.png,Mass|No Finding,1,1,1"}, "Finding Labels is"),
        ({"rows": "b.png,Mass,1,1,1\nB.PNG,Mass,1,1,1"}, "line 3 repeats B.PNG from line 2"),
        ({"rows": "../b.png,Mass,1,1,1"}, "not a path inside"),
    ],
)
def test_nih_s_faults_are_named(tmp_path, change, message):
    with pytest.raises(DataError, match=message):
        read_nih(nih_release(tmp_path, **change))


def test_the_real_excerpt(shared):
    records = read_nih(shared / "realdata/nih_chestxray14")
    assert sum(record.split == "test" for record in records) == 40
    assert records[1].positive == {"Cardiomegaly", "Emphysema"}
    assert all(record.path.is_file() for record in records)


def siim_release(folder, rows):
    (folder / "train-rle.csv").write_text(f"ImageId, EncodedPixels\n{rows}")
    return folder


def test_an_images_rows_are_united(tmp_path):
    positive, negative = read_siim(siim_release(tmp_path, "1.3, -1\n1.2, 1 2\n1.2,1024 1\n1.2,1  2"))
    assert np.argwhere(positive.mask()).tolist() == [[0, 1], [1, 0], [2, 0]]
    assert (len(positive.regions), positive.area, negative.regions) == (2, 3, ())
    assert positive.path == tmp_path / "dicom-images-train/1.2.dcm"


@pytest.mark.parametrize("rows", ["1.2,", "1.2,7", "1.2,1 2 3", "1.2,1048576 1", "1.2,-1\n1.2,1 2"])
def test_siim_s_faults_are_named(tmp_path, rows):
    with pytest.raises(DataError, match=r"train-rle\.csv, line 2"):
        read_siim(siim_release(tmp_path, rows))


def test_masks_equal_those_that_were_encoded(laid_out):
    records = read_siim(laid_out / "siim_acr")
    masks = {record.name: record.mask() for record in records if record.regions}
    truths = {path.stem: np.asarray(Image.open(path)) > 0 for path in (laid_out / "_truth/siim_acr").iterdir()}
    assert (len(records), masks.keys()) == (15, truths.keys())
    assert all((masks[name] == truth).all() for name, truth in truths.items())


def test_the_second_stage_s_table_and_both_folders_are_read(tmp_path):
    (siim_release(tmp_path, "1.2,-1") / "stage_2_train.csv").write_text(",ImageId,EncodedPixels\n0,1.2,-1\n1,1.3,-1\n")
    (tmp_path / "dicom-images-test/a").mkdir(parents=True)
    (tmp_path / "dicom-images-test/a/1.3.dcm").touch()
    assert [record.path.parent.name for record in read_siim(tmp_path)] == ["dicom-images-train", "a"]
