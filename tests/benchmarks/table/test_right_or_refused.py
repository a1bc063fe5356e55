"""Tables that would give a plausible wrong score if they were taken at their word."""

import io
import json
import random
from contextlib import suppress

import numpy as np
import openpyxl
import pandas
import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet
from sklearn.metrics import f1_score, roc_auc_score

import medtasks
from medtasks.core.errors import MedtasksError
from medtasks.media import render
from tests.support.images import own_task, save_image
from tests.support.running import answered, prepare

LABELS = {"kind": "labels", "answer_column": "fracture"}
TRUTH = np.arange(200) % 2
CHANCES = np.where(np.arange(200) < 160, TRUTH, np.random.default_rng(0).random(200) * 0.7 + 0.3 * TRUTH)


def task_on(root, columns, table="t.csv", **arguments):
    """The task whose image N has row N of these columns."""
    frame = pandas.DataFrame(columns)
    frame.insert(0, "image", [save_image(root / f"mine/{n}.png").name for n in frame.index])
    (frame.to_excel if table.endswith("xlsx") else frame.to_csv)(root / "mine" / table, index=False)
    return own_task(root, "table.Table", {"table": table} | arguments)


def edit_sheet(root, edit):
    book = openpyxl.load_workbook(root / "mine/t.xlsx")
    edit(book.active)
    book.save(root / "mine/t.xlsx")


def auroc(root, **arguments):
    task = own_task(root, "table.Table", LABELS | arguments, method="likelihood")
    run = answered(prepare(task, root), lambda item: json.dumps({"fracture": CHANCES[int(item.source_id[:-4])]}))
    return run.values["auroc"]


@pytest.mark.parametrize(
    ("column", "learnt", "tested", "more"),
    [
        ("split", "train", "test", {}),
        ("Usage", "Training", "PublicTest", {}),
        ("cohort", "ｔｒａｉｎ", "hold-out", {}),
        ("is_test", 0, 1, {"test_values": [1]}),
        ("is_train", True, False, {"test_values": [0]}),
        ("test set", "", "x", {"test_values": ["x"]}),
        ("fold", 1, 5, {"test_values": 5}),
    ],
)
def test_a_column_that_marks_learnt_rows_must_be_named(tmp_path, column, learnt, tested, more):
    task = task_on(tmp_path, {"fracture": TRUTH, column: [learnt] * 160 + [tested] * 40}, **LABELS)
    with pytest.raises(MedtasksError, match=f"`split_column: {column}`"):
        prepare(task, tmp_path)
    right = roc_auc_score(TRUTH[160:], CHANCES[160:])
    assert auroc(tmp_path, table="t.csv", split_column=column, **more) == pytest.approx(right)
    assert auroc(tmp_path, table="t.csv", split_column=None) == pytest.approx(roc_auc_score(TRUTH, CHANCES))


def test_hidden_rows_are_skipped_or_read_as_the_task_says(tmp_path):
    task = task_on(tmp_path, {"fracture": TRUTH}, "t.xlsx", **LABELS)
    edit_sheet(tmp_path, lambda sheet: [setattr(sheet.row_dimensions[n], "hidden", True) for n in range(2, 162)])
    with pytest.raises(MedtasksError, match=r"hides 160 rows.*`hidden_rows: skip`"):
        prepare(task, tmp_path)
    for choice, first in ("skip", 160), ("read", 0):
        right = roc_auc_score(TRUTH[first:], CHANCES[first:])
        assert auroc(tmp_path, table="t.xlsx", hidden_rows=choice) == pytest.approx(right)


def test_a_formula_that_was_never_computed_is_no_blank(tmp_path):
    assert prepare(task_on(tmp_path, {"fracture": [0, 1], "sum": "=1+1"}, "t.xlsx", **LABELS), tmp_path).items
    with pytest.raises(MedtasksError, match="row 4 has a formula with no value"):
        prepare(task_on(tmp_path, {"fracture": [0, 1, "=B3"]}, "t.xlsx", **LABELS), tmp_path)


def test_a_pattern_reads_every_shard(tmp_path):
    task_on(tmp_path, {"fracture": [0, 1, 0]})
    for name, rows in ("test-0", "0,0,a\n1,1,a"), ("test-1", "2,0,b"), ("train-0", "3,1,c"):
        (tmp_path / f"mine/{name}.csv").write_text(f"image,fracture,patient\n{rows}")
    items = prepare(own_task(tmp_path, "table.Table", LABELS | {"table": "test-*.csv"}), tmp_path).items
    assert {item.source_id: item.patient for item in items} == {"0": "mine/a", "1": "mine/a", "2": "mine/b"}


@pytest.mark.parametrize("column", ["patient_id", "Patient ID", "MRN", "subject", "study_id"])
def test_an_unnamed_column_of_patients_widens_the_interval(tmp_path, column):
    columns = {"answer": "yes", column: np.arange(200) // 10, "patient_name": "ANONYMOUS"}
    task = task_on(tmp_path, columns, kind="short_answer", question="Is it?")
    replies = pandas.DataFrame({"source_id": [f"{n}.png" for n in range(200)], "reply": ["yes"] * 140 + ["no"] * 60})
    scores = medtasks.score(str(task), replies, data_dir=tmp_path, quiet=True).scores().set_index("metric")
    assert scores.loc["accuracy", ["value", "low", "high"]].tolist() == pytest.approx([70, 46, 86], abs=2.5)


@pytest.mark.parametrize(
    ("columns", "patients"),
    [
        ({"patient": ["007", "7", "P-1", "p1"]}, 2),
        ({"patient": ["1-23", "12-3", "70", "7"]}, 4),
        ({"subject": ["chest", "chest", "brain", "brain"]}, 4),
        ({"mrn": [1, 1, 1, 2], "study_id": [1, 1, 2, 3]}, 2),
    ],
)
def test_patients_are_counted(tmp_path, columns, patients):
    prepared = prepare(task_on(tmp_path, {"fracture": [0, 1, 0, 1]} | columns, **LABELS), tmp_path)
    assert len({item.patient for item in prepared.items}) == patients


@pytest.mark.parametrize(
    ("question", "cells", "replies"),
    [
        ("What is the ejection fraction, in percent?", ["45%", "60 %", "55"], ["45%", "60", "55%"]),
        ("What is the ejection fraction?", ["45%", "60%", "12,5%"], ["45%", "60", "12.5"]),
        ("How wide is it, in mm?", ["12 mm", "1.5cm", "7"], ["12", "15 mm", "7"]),
        ("What is the volume?", ["1,250.75", "1.250,5", "1\xa0250"], ["1250.75", "1250.5", "1250"]),
        ("How old is the patient, in years?", ["12 years", "3", "40"], ["12", "3", "40"]),
    ],
)
def test_a_number_may_have_the_question_s_unit(tmp_path, question, cells, replies):
    prepared = prepare(task_on(tmp_path, {"answer": cells}, kind="number", question=question), tmp_path)
    assert answered(prepared, lambda item: replies[int(item.source_id[0])]).values["mae"] == 0


@pytest.mark.parametrize(
    ("kind", "metric", "best", "replies"),
    [("number", "mae", 0, ["45%", "60"]), ("short_answer", "accuracy", 100, ["45%", "60"])],
)
def test_a_cell_in_percent_format_is_read_as_it_is_shown(tmp_path, kind, metric, best, replies):
    task = task_on(tmp_path, {"answer": [0.45, 0.6]}, "t.xlsx", kind=kind, question="What is the stenosis, in percent?")
    edit_sheet(tmp_path, lambda sheet: [setattr(cell, "number_format", "0%") for cell in sheet["B"]])
    assert answered(prepare(task, tmp_path), lambda item: replies[int(item.source_id[0])]).values[metric] == best


def test_fractions_under_a_question_in_percent_are_refused(tmp_path):
    with pytest.raises(MedtasksError, match=r"Write 0\.45 as 45%"):
        prepare(task_on(tmp_path, {"answer": [0.45, 0.6]}, kind="number", question="How much, in %?"), tmp_path)


@pytest.mark.parametrize("replies", [["No", "Yes"], ["0", "1"]])
@pytest.mark.parametrize("more", [{"kind": "short_answer"}, {"kind": "choice"}, {"kind": "choice", "classes": [0, 1]}])
def test_one_and_zero_are_yes_and_no(tmp_path, more, replies):
    arguments = {"answer_column": "fracture"} | more
    prepared = prepare(task_on(tmp_path, {"fracture": [0, 1]}, question="Is there a fracture?", **arguments), tmp_path)
    assert answered(prepared, lambda item: replies[int(item.source_id[0])]).values["accuracy"] == 100
    with pytest.raises(MedtasksError, match=r"1 or 0|0 and 1"):
        prepare(task_on(tmp_path, {"fracture": [0, 1]}, question="Fracture status:", **arguments), tmp_path)


@pytest.mark.parametrize("tick", ["x", "X", "✓"])
def test_a_blank_among_ticks_is_absent(tmp_path, tick):
    truth = np.array([[1, 0, 0, 1, 0, 0], [0, 1, 0, 1, 0, 0]])
    columns = dict(zip(["effusion", "edema"], np.where(truth, tick, ""), strict=True))
    prepared = prepare(task_on(tmp_path, columns, kind="labels", answer_column=list(columns)), tmp_path)
    right = f1_score(truth.T, np.ones((6, 2)), average="macro")
    assert answered(prepared, lambda item: "effusion, edema").values["f1"] == pytest.approx(right) == 0.5


def test_a_blank_among_ones_may_mean_either(tmp_path):
    with pytest.raises(MedtasksError, match="no row of fracture says absent"):
        prepare(task_on(tmp_path, {"fracture": ["1", "", "1"]}, **LABELS), tmp_path)


def test_a_json_list_is_a_table(tmp_path):
    task_on(tmp_path, {"fracture": [0, 1]})
    pandas.read_csv(tmp_path / "mine/t.csv").to_json(tmp_path / "mine/t.json", orient="records", indent=2)
    items = prepare(own_task(tmp_path, "table.Table", LABELS | {"table": "t.json"}), tmp_path).items
    assert {item.source_id: item.gold.present["fracture"] for item in items} == {"0.png": False, "1.png": True}


def test_none_of_the_above_is_last(tmp_path):
    classes = ["cyst", "mass", "stone", "None of the above"]
    prepared = prepare(
        task_on(tmp_path, {"label": classes * 10}, kind="choice", question="Q?", classes=classes), tmp_path
    )
    assert {item.gold.options["D"] for item in prepared.items} == {"None of the above"}
    assert {item.gold.options["A"] for item in prepared.items} == set(classes[:3])
    assert all(item.gold.text == classes[int(item.source_id[:-4]) % 4] for item in prepared.items)


def png(level):
    Image.new("L", (4, 4), level).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.mark.parametrize("names", [[None] * 3, ["a.png", "b.png", "c.png"], ["image.png"] * 3])
def test_a_hugging_face_parquet_gives_its_images_and_class_names(tmp_path, names):
    import datasets

    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["cyst", "mass", "stone"]))
    rows = [{"image": {"bytes": png(n), "path": name}, "label": n} for n, name in enumerate(names)]
    (tmp_path / "mine").mkdir()
    parquet.write_table(pyarrow.Table.from_pylist(rows, features.arrow_schema), tmp_path / "mine/t.parquet")
    task = own_task(tmp_path, "table.Table", {"table": "t.parquet", "kind": "choice", "question": "Q?"})
    items = prepare(task, tmp_path).items
    assert {render(item.images[0]).getpixel((0, 0))[0]: item.gold.text for item in items} == {
        0: "cyst",
        1: "mass",
        2: "stone",
    }
    assert items[0].images[0].files[0].parent.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("table", ["t.xlsx", "t.parquet"])
def test_a_damaged_table_gives_items_or_a_message(tmp_path, table):
    task = task_on(tmp_path, {"fracture": [0, 1]}, table, **LABELS)
    if table == "t.parquet":
        pandas.DataFrame({"image": [{"bytes": png(0), "path": "a"}], "fracture": 0}).to_parquet(
            tmp_path / "mine" / table
        )
    sound, draw = (tmp_path / "mine" / table).read_bytes(), random.Random(table)
    for _ in range(40):
        damaged = bytearray(sound)
        damaged[draw.randrange(len(sound))] = draw.randrange(256)
        (tmp_path / "mine" / table).write_bytes(damaged)
        with suppress(MedtasksError):
            assert prepare(task, tmp_path).items


@pytest.mark.parametrize(
    ("declared", "f1"), [({}, np.nan), ({"subject": "abdominal MRI"}, np.nan), ({"subject": "chest radiograph"}, 1)]
)
def test_findings_are_scored_only_on_declared_chest_radiographs(tmp_path, declared, f1):
    task = task_on(tmp_path, {"answer": ["A mass is seen on the left."] * 3}, kind="report", **declared)
    run = answered(prepare(task, tmp_path, meteor=False), lambda item: "A nodule is seen.")
    assert run.values["finding_f1"] == pytest.approx(f1, nan_ok=True)
