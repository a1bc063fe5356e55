import json
import random
import shutil
from pathlib import Path

import pandas
import pytest

from medtasks.core.errors import MedtasksError
from medtasks.exchange.exporting import export_tasks
from medtasks.exchange.predictions import score_predictions
from tests.support.running import prepare, read_rows, write_rows
from tests.support.tables import table_task

CHOICE, LABELS = "multimed_breast_cancer", "motor_diagnosis_chestxray14"
RELEASED = Path(__file__).parents[1] / "released/0.1/exports/test"


@pytest.fixture
def data(sample):
    return {"data_dir": str(sample("medmnist", "nih_chestxray14"))}


def right_answers(folder, path, *fields):
    rows = read_rows(folder / "items.jsonl")
    return write_rows(path, [{"id": row["id"], "reply": row["target"]} | {f: row[f] for f in fields} for row in rows])


def kinds(run):
    return {warning.kind for warning in run.assessments[CHOICE].warnings}


@pytest.mark.parametrize(("options", "shots"), [({"seed": 1}, None), ({"control": "blind"}, None), ({}, 2)])
def test_an_export_s_settings_are_taken_refused_or_stated(data, tmp_path, options, shots):
    export_tasks([CHOICE], data | options, out := tmp_path / "export", 8, shots)
    answers = right_answers(out, tmp_path / "p.jsonl")
    for run in (
        score_predictions(answers, None, data, export=out),
        score_predictions(Path(shutil.copy(answers, out)), [CHOICE], data),
    ):
        assert run.results[CHOICE]["accuracy"] == 100
        assert (options | {"shots": shots or 0}).items() <= run.settings(CHOICE).items()
        assert "assumed_settings" not in kinds(run)
    assert "assumed_settings" in kinds(score_predictions(answers, [CHOICE], data, 8))
    with pytest.raises(MedtasksError, match="Name the export with --export"):
        score_predictions(right_answers(out, answers, "prompt", "images"), [CHOICE], data, 8)


@pytest.mark.parametrize(
    ("tasks", "options", "limit", "shots", "said"),
    [
        (None, {"seed": 2}, None, None, r"seed \(1 against 2\)"),
        (None, {"item_version": 1}, None, None, r"item_version \(2 against 1\)"),
        (None, {}, 3, None, r"limit \(4 against 3\)"),
        (None, {}, None, 1, r"num_fewshot \(0 against 1\)"),
        (None, {"sede": 1}, None, None, "Did you mean 'seed'"),
        ([LABELS], {}, None, None, f"has no {LABELS}"),
    ],
)
def test_settings_that_differ_from_the_export_s_are_refused(data, tmp_path, tasks, options, limit, shots, said):
    export_tasks([CHOICE], data | {"seed": 1}, out := tmp_path / "export", 4)
    with pytest.raises(MedtasksError, match=said):
        score_predictions(right_answers(out, tmp_path / "p.jsonl"), tasks, data | options, limit, shots, out)


def test_a_record_holds_no_path_and_a_later_format_is_refused(data, tmp_path):
    export_tasks([CHOICE], data, out := tmp_path / "export", 2)
    text = (out / "export.json").read_text()
    assert data["data_dir"] not in text
    (out / "export.json").write_text(json.dumps(json.loads(text) | {"format": 4}))
    with pytest.raises(MedtasksError, match="format 4, not 2"):
        score_predictions(right_answers(out, tmp_path / "p.jsonl"), None, data, export=out)


def test_a_released_export_confirms_or_refutes_the_settings(data, tmp_path):
    answers = right_answers(RELEASED, tmp_path / "p.jsonl", "task")
    run = score_predictions(answers, None, data, export=RELEASED)
    assert (run.results[CHOICE]["accuracy"], run.settings(CHOICE)["version"]) == (100, 1)
    for options in {"seed": 1}, {"control": "blind"}:
        with pytest.raises(MedtasksError, match=r"items\.jsonl, line \d has"):
            score_predictions(answers, None, data | options, export=RELEASED)


def test_a_row_may_say_how_its_reply_ended(data):
    items = prepare(CHOICE, data["data_dir"], 3).items
    frame = pandas.DataFrame({"ID": [i.id for i in items], "Reply": ["A", None, "B"], "finish": ["length", "", None]})
    run = score_predictions(frame, [CHOICE], data, 3)
    assert list(run.items()["finish"]) == ["length", "unknown", "unknown"]
    assert (run.results[CHOICE]["truncated"], run.results[CHOICE]["unparsed"]) == (1, 1)


@pytest.fixture
def perfect(data):
    items = prepare(LABELS, data["data_dir"], 12).items
    return pandas.DataFrame(
        {"source_id": item.source_id} | {k.replace("_", " "): 0.1 + 0.7 * v for k, v in item.gold.present.items()}
        for item in items
    )


@pytest.mark.parametrize("form", ["frame", "index", "csv", "comma", "xlsx", "parquet", "jsonl", "object"])
def test_probabilities_read_alike_in_every_form(data, perfect, tmp_path, form):
    path = tmp_path / f"p.{ {'comma': 'csv', 'object': 'jsonl'}.get(form, form) }"
    objects = [{"id": row.pop("source_id"), "reply": row} for row in perfect.to_dict("records")]
    given = {
        "frame": lambda: perfect,
        "index": lambda: perfect.set_index("source_id"),
        "csv": lambda: perfect.to_csv(path),
        "comma": lambda: perfect.to_csv(path, sep=";", decimal=",", index=False),
        "xlsx": lambda: perfect.to_excel(path),
        "parquet": lambda: perfect.to_parquet(path),
        "jsonl": lambda: perfect.to_json(path, orient="records", lines=True),
        "object": lambda: write_rows(path, objects),
    }[form]()
    results = score_predictions(path if given is None else given, [LABELS], data, 12).results[LABELS]
    assert (results["auroc"], results["unparsed"]) == (1, 0)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda frame: frame.assign(Edema=2.5), "row .*: Edema is '2.5', but should be a probability"),
        (lambda frame: frame.assign(Edema=[None, *frame["Edema"][1:]]), "row 1: Edema is empty"),
        (lambda frame: frame.drop(columns="Edema"), "It lacks 'Edema', and has 'source_id', 'Atelectasis'"),
        (lambda frame: frame.rename(columns={"source_id": "file"}), "no column 'id' or 'source_id'. It has 'file'"),
        (lambda frame: frame[1:], r"1 missing \(\d+_\d+\.png\)"),
        (lambda frame: pandas.concat([frame, frame[:1]]), r"1 repeated \(\d+_\d+\.png\)"),
        (lambda frame: frame[:0], "no rows"),
    ],
)
def test_a_fault_in_probabilities_is_named(data, perfect, edit, said):
    with pytest.raises(MedtasksError, match=said):
        score_predictions(edit(perfect), [LABELS], data, 12)


def test_a_damaged_file_is_scored_or_named(tmp_path):
    task = table_task(tmp_path, "image,Mass\n0,1\n1,0\n", kind="labels", answer_column="Mass")
    draw, outcomes = random.Random(0), set()
    sound = {
        "csv": "source_id,Mass,finish\n0,0.9,stop\n1,0.1,\n",
        "jsonl": '{"id":0,"Mass":0.9}\n{"id":1,"reply":{"Mass":0}}',
    }
    for _ in range(120):
        suffix, text = draw.choice(list(sound.items()))
        place = draw.randrange(len(text))
        (path := tmp_path / f"p.{suffix}").write_text(
            text[:place] + draw.choice('",;\n 9[\0') + text[place + draw.randrange(2) :]
        )
        try:
            score_predictions(path, [str(task)], {"data_dir": str(tmp_path)})
            outcomes.add("scored")
        except MedtasksError as error:
            outcomes.add("named" if path.name in str(error) else str(error))
    assert outcomes == {"scored", "named"}
