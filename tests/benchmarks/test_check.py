import shutil
from collections import Counter

import pytest

from medtasks.protocol import pipeline
from tests.support.images import own_task, save_image
from tests.support.running import command, prepare

ARGUMENTS = {"question": "Q?", "test": "test", "train": "train", "patient_pattern": r"^(p\d)"}


@pytest.fixture
def check(tmp_path, capsys):
    """Checks two tasks on the same four images."""
    for name in ("test/a/p1.png", "test/b/p2.png", "train/a/p3.png", "train/b/p4.png"):
        save_image(tmp_path / "mine" / name)
    tasks = [own_task(tmp_path, "labelled.ClassFolders", ARGUMENTS, name) for name in ("first", "second")]
    return lambda *more: command(capsys, "data", "check", tmp_path, "--tasks", *tasks, *more)


def test_a_sound_root_has_the_fingerprint_of_a_run_and_each_file_is_read_once(check, tmp_path, monkeypatch):
    fingerprint, read = prepare(tmp_path / "first.yaml", tmp_path).setup.fingerprint, []
    monkeypatch.setattr(pipeline, "check_file", read.append)
    done = check()
    assert done.code == 0
    assert done.out.splitlines()[0] == f"ok     first: 2 items, 2 patients, fingerprint {fingerprint}"
    assert "both sides" not in done.out
    assert list(Counter(read).values()) == [1] * 4


def test_two_wordings_of_one_benchmark_have_their_own_fingerprints(check, tmp_path):
    for name in ("first", "second"):
        own_task(tmp_path, "labelled.ClassFolders", ARGUMENTS | {"question": f"The {name}?"}, name, benchmark="ward")
    printed = [line.split()[-1] for line in check().out.splitlines() if line.startswith("ok")]
    assert printed == [prepare(tmp_path / f"{name}.yaml", tmp_path).setup.fingerprint for name in ("first", "second")]
    assert len(set(printed)) == 2


def test_renamed_copies_and_shared_patients_are_reported_once(check, tmp_path):
    shutil.copy(tmp_path / "mine/test/a/p1.png", tmp_path / "mine/train/a/p9.png")
    save_image(tmp_path / "mine/train/b/p2_later.png")
    done = check()
    assert done.code == 0
    assert done.out.count("1 of 2 test patients are on both sides of the split: mine/p2.") == 1
    assert done.out.count(f"{tmp_path}/mine/test/a/p1.png = {tmp_path}/mine/train/a/p9.png") == 1


@pytest.mark.parametrize(("name", "count"), [("test/a/p1.png", "1 more items"), ("train/a/p3.png", "1 training files")])
def test_a_faulty_file_fails_each_task_and_is_named_once(check, tmp_path, name, count):
    (tmp_path / "mine" / name).write_text("no image")
    done = check()
    assert (done.code, done.out.count("failed "), done.out.count(count)) == (1, 2, 2)
    assert done.out.count(f"{name} is truncated") == done.out.count("See first above.") == 1
    assert check("--metadata", "skip_missing=true").code == 0


def test_an_absent_source_fails_only_a_named_task(sample, tmp_path, capsys):
    assert "medtasks data fetch" in command(capsys, "data", "check", tmp_path).err
    (tmp_path / "medmnist").symlink_to(sample("medmnist") / "medmnist")
    done = command(capsys, "data", "check", tmp_path)
    assert done.code == 0
    assert "ok     multimed_breast_cancer: 12 items" in done.out
    assert "absent multimed_disease: no kermany_oct" in done.out
    assert command(capsys, "data", "check", tmp_path, "--tasks", "multimed_disease").code == 1


def test_the_sample_needs_a_folder_and_replaces_no_data(tmp_path, capsys):
    assert "Name a new folder" in command(capsys, "data", "sample").err
    image = save_image(tmp_path / "vqa_rad/mine.png")
    assert "already holds vqa_rad" in command(capsys, "data", "sample", tmp_path).err
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [image]


@pytest.mark.slow
def test_the_written_sample_passes_with_every_tasks_own_fingerprint(tmp_path, capsys):
    assert command(capsys, "data", "sample", tmp_path).code == 0
    done = command(capsys, "data", "check", tmp_path)
    heads = [line.split() for line in done.out.splitlines() if not line.startswith(" ")]
    assert (done.code, {head[0] for head in heads}) == (0, {"ok"})
    for _, task, *_, fingerprint in heads:
        assert prepare(task.rstrip(":"), tmp_path, shots=0).setup.fingerprint == fingerprint
