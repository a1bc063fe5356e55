import json

import pyarrow
import pytest
from pyarrow import parquet

from medtasks.core.errors import DataError
from medtasks.sources.questions import read_parquet, read_slake, read_vqa_rad, vqa_rad_locator
from medtasks.sources.tables import embedded_images
from tests.support.images import save_image


def save_parquet(path, *rows):
    parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)
    return path


@pytest.fixture
def row(tmp_path):
    content = save_image(tmp_path / "a.png").read_bytes()
    return {"image": {"bytes": content, "path": None}, "question": "is it?", "answer": "yes"}


def test_the_hubs_copy_is_read_but_has_no_names(tmp_path, row):
    save_parquet(tmp_path / "test-00000-of-00001.parquet", row, row | {"answer": "lung"})
    first, second = read_vqa_rad(tmp_path, "test")
    assert (first.closed, second.closed, first.path) == (True, False, second.path)
    assert first.path.read_bytes() == row["image"]["bytes"]
    assert list(read_vqa_rad(tmp_path, "train")) == []
    with pytest.raises(DataError, match="no file names"):
        vqa_rad_locator(tmp_path)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("test-00000-of-00003-ab.parquet", {}, "should have 3 test files"),
        ("train.parquet", {}, "no test"),
        ("test.parquet", {"answer": " "}, "row 1: answer"),
        ("test.parquet", {"image": "a.png"}, "row 1: image"),
    ],
)
def test_an_incomplete_copy_is_refused(tmp_path, row, name, change, message):
    save_parquet(tmp_path / name, row | change)
    with pytest.raises(DataError, match=message):
        list(read_parquet(tmp_path, "test"))


def test_a_truncated_parquet_file_is_named(tmp_path, row):
    path = save_parquet(tmp_path / "test.parquet", row)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match=r"test\.parquet is truncated"):
        list(read_parquet(tmp_path, "test"))


def test_vqa_rads_oddities_are_read(tmp_path):
    entry = {"image_name": "synpic1.jpg", "image_organ": "ABD", "question": "How many?", "answer": 2, "qid": 7.0}
    rows = [entry | {"phrase_type": kind, "answer_type": "CLOSED "} for kind in ("test_para", "para")]
    (tmp_path / "VQA_RAD Dataset Public.json").write_text(json.dumps(rows))
    image = save_image(tmp_path / "images/SYNPIC1.JPG")
    [asked] = read_vqa_rad(tmp_path, "test")
    assert (asked.path, asked.answer, asked.closed, asked.organ) == (image, "2", True, "abdomen")
    assert asked.source_id == "7"


def test_slake_gives_english_questions_inside_its_folder(tmp_path):
    entry = {"img_name": "x/source.jpg", "question": "Q?", "answer": "A", "answer_type": "OPEN", "q_lang": "en"}
    rows = [entry | {"location": place} for place in ("Brain_Tissue", "Chest_heart", "Lung", "Pelvic Cavity", "Neck")]
    save_image(tmp_path / "imgs/x/source.jpg")
    (tmp_path / "train.json").write_text(json.dumps([*rows, rows[0] | {"q_lang": "zh"}, rows[0] | {"answer": ""}]))
    assert [asked.organ for asked in read_slake(tmp_path, "train")] == ["head", "chest", "chest", "pelvis", "neck"]
    (tmp_path / "test.json").write_text(json.dumps([rows[0] | {"img_name": "../other.jpg"}]))
    with pytest.raises(DataError, match="not a path inside"):
        list(read_slake(tmp_path, "test"))


def test_accents_and_spaces_read_alike_however_they_were_saved(tmp_path, row):
    save_parquet(tmp_path / "test.parquet", row | {"question": "is\xa0it?", "answer": "Sjo\u0308gren"})
    [asked] = read_parquet(tmp_path, "test")
    assert (asked.question, asked.answer) == ("is it?", "Sj\xf6gren")


def test_a_slake_row_in_no_known_language_is_not_dropped_silently(tmp_path):
    (tmp_path / "imgs").mkdir()
    (tmp_path / "test.json").write_text(json.dumps([{"q_lang": "en.", "answer": "yes"}]))
    with pytest.raises(DataError, match=r"row 0 .*: q_lang"):
        list(read_slake(tmp_path, "test"))


def test_embedded_images_are_the_copies_that_items_show(tmp_path, row):
    save_parquet(tmp_path / "test.parquet", row)
    save_parquet(tmp_path / "other.parquet", {"scan": b"raw", "bytes": 3})
    save_parquet(tmp_path / "plain.parquet", {"text": "binary"})
    raw, image = embedded_images(tmp_path)
    assert (raw.read_bytes(), [image]) == (b"raw", [asked.path for asked in read_parquet(tmp_path, "test")])
