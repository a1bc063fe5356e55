import json
import shutil

import pytest
from PIL import Image

from medtasks.core.errors import MedtasksError
from medtasks.exchange.exporting import export_tasks
from medtasks.exchange.predictions import score_predictions
from tests.support.images import own_task, save_image
from tests.support.running import command, prepare, read_rows, write_rows

CLASSES = ("cyst", "mass", "scar", "void")


@pytest.fixture
def task(tmp_path):
    for number in range(28):
        split = "test" if number < 24 else "train"
        save_image(tmp_path / f"mine/{split}/{CLASSES[number % 4]}/MRN{number}_.png")
    arguments = {"question": "Q?", "test": "test", "train": "train", "patient_pattern": r"(MRN\d+)"}
    return own_task(tmp_path, "labelled.ClassFolders", arguments)


def hide(task, out="challenge", **keywords):
    export_tasks([str(task)], {"data_dir": str(task.parent)}, task.parent / out, hide_answers=True, **keywords)
    return task.parent / out


def expert(folder):
    """The right reply to each row, found by looking at its picture."""
    known = {Image.open(path).tobytes(): path.parent.name for path in folder.parent.glob("mine/*/*/*.png")}
    for row in read_rows(folder / "items.jsonl"):
        truth = known[Image.open(folder / row["images"][-1]).convert("L").tobytes()]
        yield {"id": row["id"], "reply": row["prompt"].rpartition(f". {truth}\n")[0][-1]}


def test_nothing_in_the_export_tells_an_answer_or_a_patient(task, tmp_path):
    folder, plain = hide(task, shots=1), prepare(task, tmp_path, shots=1)
    rows, record = read_rows(folder / "items.jsonl"), (folder / "export.json").read_text()
    assert {tuple(row) for row in rows} == {("task", "id", "prompt", "images", "meta")}
    assert [row["id"] for row in rows] == sorted(row["id"] for row in rows)
    text = json.dumps(rows) + record + " ".join(path.name for path in folder.rglob("*"))
    secrets = [secret for item in plain.items for secret in (item.id, item.fingerprint, f"{item.patient[5:]}_")]
    assert not [secret for secret in (*secrets, plain.setup.fingerprint, str(tmp_path)) if secret in text.lower()]
    # The recorded seed must not be the one that placed the options.
    assert json.loads(record)["tasks"][0]["options"]["seed"] == plain.setup.options["seed"]
    assert sorted(row["prompt"] for row in rows) != sorted(item.full_prompt for item in plain.items)


@pytest.mark.slow
def test_the_organiser_scores_and_ranks_the_entries(task, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MEDTASKS_DATA", str(tmp_path))
    folder = tmp_path / "challenge"
    assert command(capsys, "export", "--tasks", task, "--hide-answers", "--out", folder).code == 0
    right = list(expert(folder))
    for team, rows, accuracy in ("good", right, 100), ("lazy", [row | {"reply": "A"} for row in right], 25):
        flags = "--predictions", write_rows(tmp_path / f"{team}.jsonl", rows), "--out", tmp_path / team, "--json"
        assert (
            json.loads(command(capsys, "score", "--export", folder, *flags).out)["results"]["mine"]["accuracy"]
            == accuracy
        )
    assert command(capsys, "report", tmp_path / "good", tmp_path / "lazy", "--out", tmp_path / "board.html").code == 0
    assert command(capsys, "submit", tmp_path / "good", "--out", tmp_path / "good.json").code == 0
    assert "Verified" in command(capsys, "verify", tmp_path / "good.json", "--tasks", task).out


def test_an_entry_is_refused_once_an_answer_has_changed(task, tmp_path):
    entry = write_rows(tmp_path / "entry.jsonl", expert(folder := hide(task, limit=20)))
    assert score_predictions(entry, None, {"data_dir": str(tmp_path)}, export=folder).results["mine"]["accuracy"] == 100
    shutil.move(tmp_path / "mine/test/cyst/MRN0_.png", tmp_path / "mine/test/mass")
    with pytest.raises(MedtasksError, match="has changed since"):
        score_predictions(entry, None, {"data_dir": str(tmp_path)}, export=folder)


def test_a_validation_phase_is_hidden_and_named(task, tmp_path):
    for name in "cyst/MRN50_", "mass/MRN51_":
        save_image(tmp_path / f"mine/dev/{name}.png")
    task.write_text(task.read_text().replace("test: test", "test: test\n    val: dev"))
    entry = write_rows(tmp_path / "entry.jsonl", expert(folder := hide(task, split="val")))
    assert "target" not in (folder / "items.jsonl").read_text()
    result = score_predictions(entry, None, {"data_dir": str(tmp_path)}, export=folder).assessments["mine"]
    assert (result.items, result.values["accuracy"]) == (2, 100)
    assert "other_split" in [warning.kind for warning in result.warnings]
    export_tasks([str(task)], {"data_dir": str(tmp_path)}, tmp_path / "open", split="val")
    assert len(read_rows(tmp_path / "open/val.jsonl")) == 2


@pytest.mark.parametrize("keywords", [{"shots": 3}, {"split": "train"}])
def test_a_training_copy_of_a_test_image_is_refused(task, tmp_path, keywords):
    assert ("target" in read_rows(hide(task, "sound", **keywords) / "items.jsonl")[0]) == ("split" in keywords)
    shutil.copy(tmp_path / "mine/test/cyst/MRN0_.png", tmp_path / "mine/train/cyst/MRN99_.png")
    with pytest.raises(MedtasksError, match="of a test item's patient or image"):
        hide(task, **keywords)
    assert not (tmp_path / "challenge").exists()
