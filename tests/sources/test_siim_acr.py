import numpy as np
import pytest
from PIL import Image

from medtasks.core.errors import DataError
from medtasks.sources.siim_acr import read


def release(folder, rows):
    (folder / "train-rle.csv").write_text(f"ImageId, EncodedPixels\n{rows}")
    return folder


def test_an_images_rows_are_united(tmp_path):
    positive, negative = read(release(tmp_path, "1.3, -1\n1.2, 1 2\n1.2,1024 1\n1.2,1  2"))
    assert np.argwhere(positive.mask()).tolist() == [[0, 1], [1, 0], [2, 0]]
    assert (len(positive.regions), negative.regions) == (2, ())
    assert positive.path == tmp_path / "dicom-images-train/1.2.dcm"


@pytest.mark.parametrize("rows", ["1.2,", "1.2,7", "1.2,1 2 3", "1.2,1048576 1", "1.2,-1\n1.2,1 2"])
def test_faults_are_named(tmp_path, rows):
    with pytest.raises(DataError, match=r"train-rle\.csv, line 2"):
        read(release(tmp_path, rows))


def test_masks_equal_those_that_were_encoded(laid_out):
    records = read(laid_out / "siim_acr")
    masks = {record.name: record.mask() for record in records if record.regions}
    truths = {path.stem: np.asarray(Image.open(path)) > 0 for path in (laid_out / "_truth/siim_acr").iterdir()}
    assert (len(records), masks.keys()) == (15, truths.keys())
    assert all((masks[name] == truth).all() for name, truth in truths.items())


def test_the_second_stage_s_table_and_both_folders_are_read(tmp_path):
    (release(tmp_path, "1.2,-1") / "stage_2_train.csv").write_text(",ImageId,EncodedPixels\n0,1.2,-1\n1,1.3,-1\n")
    (tmp_path / "dicom-images-test/a").mkdir(parents=True)
    (tmp_path / "dicom-images-test/a/1.3.dcm").touch()
    assert [record.path.parent.name for record in read(tmp_path)] == ["dicom-images-train", "a"]
