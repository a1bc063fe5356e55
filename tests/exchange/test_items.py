import errno

import numpy as np
import pytest
from PIL import Image

from medtasks.benchmarks.crossmed.hooks import CrossMed
from medtasks.media import render
from tests.support.crossmed import CHEXPERT, GRADE, MOSMED, SOURCES, TARGETS, part_of
from tests.support.running import command, prepare, read_rows


@pytest.fixture
def export(capsys, sample):
    def run(out, *options, task="crossmed_zero_shot", target=CHEXPERT, root=None):
        metadata = f"data_dir={root or sample(*SOURCES)}", f"target={target}", *options
        return command(capsys, "export", "--tasks", task, "--limit", 3, "--out", out, "--metadata", *metadata)

    return run


def test_nothing_is_lost_between_the_items_and_their_rows(export, sample, tmp_path):
    assert export(tmp_path / "a b" / "c", task="crossmed_related", target=MOSMED).code == 0
    out, items = tmp_path / "a b" / "c", prepare("crossmed_related", sample(*SOURCES), 3, target=MOSMED).items
    rows = read_rows(out / "items.jsonl")
    for row, item in zip(rows, items, strict=True):
        assert list(row) == ["task", "id", "patient", "prompt", "images", "target", "meta", "source_id"]
        assert (row["id"], row["patient"], row["target"]) == (f"{item.id}-seed1234", item.patient, item.target)
        assert row["prompt"] == item.full_prompt
        assert row["meta"]["triplet"] == TARGETS[MOSMED]
        support = [(each["triplet"], each["patient"]) for each in row["meta"]["support"]]
        assert support == [(TARGETS[CHEXPERT], example.patient) for example in item.examples]
        for name, ref in zip(row["images"], item.all_images, strict=True):
            with Image.open(out / name) as image:
                assert np.array_equal(image, render(ref))
    on_disk = {str(path.relative_to(out)) for path in out.rglob("*")}
    assert on_disk == {"items.jsonl", "export.json", "images", *(name for row in rows for name in row["images"])}


@pytest.mark.parametrize("control", ["none", "blind"])
def test_raw_inputs_are_saved_exactly_unless_a_control_withholds_them(export, monkeypatch, tmp_path, control):
    signal = np.array([[0.1, np.nan], [3, 4]], np.float32)
    monkeypatch.setattr(CrossMed, "raw_input", lambda *_: {"signal": signal, "flipped": signal.T, "rate": 160})
    export(tmp_path, f"control={control}")
    meta = read_rows(tmp_path / "items.jsonl")[0]["meta"]
    if control == "blind":
        assert "signal" not in meta
        assert not (tmp_path / "inputs").exists()
    else:
        assert meta["rate"] == 160
        np.testing.assert_array_equal(np.load(tmp_path / meta["signal"]), signal, strict=True)
        np.testing.assert_array_equal(np.load(tmp_path / meta["flipped"]), signal.T, strict=True)


def test_a_folder_with_files_is_refused_and_left_as_it_was(export, tmp_path):
    (tmp_path / "items.jsonl").write_text("mine")
    assert "is not empty" in export(tmp_path).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_a_place_that_cannot_be_written_is_named_before_any_data_is_read(export, tmp_path, out):
    (tmp_path / "file").write_text("mine")
    result = export(tmp_path / out, root=tmp_path / "no data")
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert f"Cannot write to {tmp_path / out}" in result.err
    assert (tmp_path / "file").read_text() == "mine"


def test_a_full_disk_leaves_nothing_and_the_command_can_be_run_again(export, monkeypatch, tmp_path):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr("medtasks.exchange.exporting.write_json_lines", full)
        assert "No space left" in export(tmp_path).err
    assert not any(tmp_path.iterdir())
    assert export(tmp_path).code == 0


def test_faulty_data_leaves_no_folder(export, sample, tmp_path):
    root = part_of(sample(*SOURCES), tmp_path, "chexpert")
    assert "brats2020/" in export(tmp_path / "out", root=root, target=GRADE).err
    assert not (tmp_path / "out").exists()
