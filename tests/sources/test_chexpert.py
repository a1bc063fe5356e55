import pytest

from medtasks.core.errors import DataError
from medtasks.sources.chexpert import LABELS, copy_notes, read


def release(folder, prefix="CheXpert-v1.0-small/", cells=",1.0,-1.0,0.0"):
    for split in ("train", "valid"):
        (folder / split).mkdir(parents=True)
        row = f"{prefix}{split}/patient00007/study1/view2_lateral.jpg,Lateral,{cells}{',' * 10}"
        (folder / f"{split}.csv").write_text(f"Path,Frontal/Lateral,{','.join(LABELS)}\n{row}\n")
    return folder


@pytest.mark.parametrize("prefix", ["", "./", "CheXpert-v1.0-small/", "CheXpert-v1.0\\"])
@pytest.mark.parametrize("top", [".", "CheXpert-v1.0-small"])
def test_paths_resolve_with_or_without_the_top_folder(tmp_path, top, prefix):
    release(tmp_path / top, prefix)
    train, valid = read(tmp_path)
    assert train.path == tmp_path / top / "train/patient00007/study1/view2_lateral.jpg"
    assert (train.patient, train.frontal, train.split, valid.split) == ("patient00007", False, "train", "valid")
    assert train.positive == {"Enlarged Cardiomediastinum"}
    assert (train.uncertain, train.negative) == ({"Cardiomegaly"}, {"Lung Opacity"})


@pytest.mark.parametrize(
    ("change", "message"), [({"prefix": "../"}, "Path is"), ({"cells": ",2,,"}, "Enlarged Cardiomediastinum is '2'")]
)
def test_faults_are_named(tmp_path, change, message):
    with pytest.raises(DataError, match=f"train.csv, line 2: {message}"):
        read(release(tmp_path, **change))


def test_another_release_or_copy_is_named(tmp_path):
    (tmp_path / "PNG").mkdir()
    (tmp_path / "df_chexpert_plus_240401.csv").touch()
    with pytest.raises(DataError, match=r"CheXpert Plus, which is another release.*data fetch chexpert --from"):
        read(tmp_path)
    assert "v1.0-small" in copy_notes(release(tmp_path / "kaggle"))[0]
    assert copy_notes(release(tmp_path / "stanford", "CheXpert-v1.0/")) == ()
