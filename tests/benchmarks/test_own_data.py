"""docs/own-data.md does what it says, and every kind runs through the harness."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas
import pytest
from openpyxl import Workbook
from sklearn.metrics import roc_auc_score

import medtasks
from medtasks.core.errors import DataError
from medtasks.media import render
from tests.support.images import save_image
from tests.support.models import oracle
from tests.support.running import command, evaluate, prepare
from tests.support.tables import save_dicom, table_task

PAGE = (Path(__file__).parents[2] / "docs/own-data.md").read_text()
[WARD, WRISTS], [FOUR, MODEL], [IMAGES] = (
    re.findall(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL) for kind in ("yaml", "sh", "text")
)
LABELS = ["Effusion", "Edema"]
TYPED = {1: ["Y", 1, "yes", True], 0: ["n", 0, "No", 0.0], -1: [None, "?", "#N/A", -1]}


@pytest.fixture
def ward(tmp_path, monkeypatch):
    """The page's files in the working folder, which is the data root too. Returns the truth and the probabilities."""
    draw, count = np.random.default_rng(0), 80
    truth = pandas.DataFrame(draw.choice([1, 0, -1], (count, 2), p=[0.35, 0.45, 0.2]), columns=LABELS)
    scores = (0.25 * (truth == 1) + 0.75 * draw.random((count, 2))).round(2)
    truth["sex"] = np.repeat(draw.choice(["F", "M"], count // 2), 2)
    book = Workbook()
    for row in ["Ward 7, chest films"], [], ["Accession", "File", "MRN", "Sex", "Age", *LABELS]:
        book.active.append(row)
    for n, row in truth.iterrows():
        save_dicom(tmp_path / f"ward/films/f{n}.dcm", draw.integers(0, 999, (8, 8)))
        sex = row["sex"] if n % 3 else {"F": "female", "M": "Male "}[row["sex"]]
        file = [f"f{n}.dcm", f"F{n}", f"films\\f{n}.dcm"][n % 3]
        book.active.append([n, file, f"{n // 2:04}", sex, 20 + n, *(TYPED[row[label]][n % 4] for label in LABELS)])
        book.active.cell(book.active.max_row, 1).number_format = "000000"
    book.save(tmp_path / "ward/labels.xlsx")
    scores.assign(accession=[f"{n:06}" for n in range(count)])[::-1].to_csv(tmp_path / "classifier.csv", index=False)
    (tmp_path / "ward_films.yaml").write_text(WARD)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEDTASKS_DATA", str(tmp_path))
    return truth, scores


def reference(truth, scores):
    known = {label: truth.index[truth[label] >= 0] for label in LABELS}
    return np.mean([roc_auc_score(truth[label][rows], scores[label][rows]) for label, rows in known.items()])


@pytest.mark.slow
def test_the_four_commands_give_scikit_learn_s_auroc(ward, tmp_path, capsys):
    truth, scores = ward
    check, _, by_sex, report = (command(capsys, *shlex.split(line)[1:]) for line in FOUR.splitlines())
    assert (check.code, by_sex.code, report.code) == (0, 0, 0)
    assert f"80 rows make {(truth[LABELS] >= 0).any(axis=1).sum()} items" in check.out
    assert "Does this chest radiograph show effusion?" in check.out
    assert "Its findings: " in check.out
    assert "patients, own task)" in by_sex.out
    assert "ward_films" in (tmp_path / "report.html").read_text()
    run = medtasks.load_run("runs/classifier")
    assert run.results["ward_films"]["auroc"] == pytest.approx(reference(truth, scores))
    found = run.scores(by="sex").query("metric == 'auroc'").set_index("sex")["value"].to_dict()
    assert found == pytest.approx({sex: reference(rows, scores) for sex, rows in truth.groupby("sex")})
    assert all(f"{value:.3f}" in by_sex.out for value in found.values())


def test_ids_that_lost_their_zeros_are_named(ward):
    with pytest.raises(DataError, match="leading zeros"):
        medtasks.score(["ward_films.yaml"], pandas.read_csv("classifier.csv"))


@pytest.mark.slow
def test_the_page_s_lm_eval_line(ward, cli, tiny_model):
    line = shlex.split(MODEL.replace("MODEL", str(tiny_model)))[1:]
    done = cli(*line, "--device", "cpu", "--limit", 6, "--log_samples", "--output_path", "run", program="lm_eval")
    assert done.returncode == 0, done.stderr
    replies = medtasks.load_run("run").items()["reply"]
    assert [list(json.loads(reply)) for reply in replies] == [LABELS] * 6


def test_the_page_s_folders(tmp_path):
    for name in IMAGES.split():
        save_image(tmp_path / name)
    (tmp_path / "wrists.yaml").write_text(WRISTS)
    items = prepare(tmp_path / "wrists.yaml", tmp_path).items
    assert (len({item.patient for item in items}), [item.gold.text for item in items].count("fracture")) == (4, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "answers", "metric", "best"),
    [
        ("labels", ["yes", "no"], "balanced_accuracy", 100),
        ("choice", ["cyst", "mass"], "accuracy", 100),
        ("short_answer", ["TRUE", "left lung"], "accuracy", 100),
        ("number", ["1.5", "12"], "mae", 0),
        ("report", ["The heart is enlarged today.", "There is a left effusion."], "bleu_4", 1),
        ("boxes", ["[]", '"[[0, 0, 2, 2], [4, 4, 8, 8]]"'], "v_f1", 100),
    ],
)
def test_each_kind_runs_through_the_harness_with_an_example(tmp_path, kind, answers, metric, best):
    rows = "".join(f"{n},{answers[n % 2]},{'test' if n < 4 else 'train'}\n" for n in range(6))
    task = table_task(
        tmp_path,
        f"image,Fracture,split\n{rows}",
        kind=kind,
        question="What is shown?",
        answer_column="Fracture",
        split_column="split",
    )
    model = oracle()
    results = evaluate(model, [str(task)], tmp_path, {"meteor": False, "instruction": "Be brief."}, num_fewshot=1)
    assert results["results"]["mine"][f"{metric},none"] == pytest.approx(best)
    assert [(text.count("<image>"), text.count("Be brief.")) for text, *_ in model.seen] == [(2, 2)] * 4


@pytest.mark.slow
def test_labels_run_on_a_dual_encoder_in_the_user_s_words(tmp_path):
    from transformers import AutoModel, AutoProcessor

    from medtasks.backends.clip import MedtasksCLIP
    from tests.support.families import save_clip

    arguments = {"kind": "labels", "answer_column": ["Fracture"], "subject": "wrist film"}
    task = table_task(tmp_path, "image,Fracture\n0,1\n1,0\n", {"method": "likelihood"}, **arguments)
    clip = str(save_clip(tmp_path / "clip"))
    evaluate(MedtasksCLIP(clip, device="cpu"), [str(task)], tmp_path, out=tmp_path / "run")
    run = medtasks.load_run(tmp_path / "run").tasks["mine"]
    captions = ["a wrist film showing fracture", "a wrist film showing no fracture"]
    images = [render(item.images[0]) for item in run.items]
    inputs = AutoProcessor.from_pretrained(clip)(
        images=images, text=captions, padding="max_length", truncation=True, return_tensors="pt"
    )
    expected = AutoModel.from_pretrained(clip)(**inputs).logits_per_image.softmax(-1)[:, 0].tolist()
    assert [json.loads(reply)["Fracture"] for reply in run.replies] == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_a_choice_runs_by_likelihood(tmp_path, tiny_model):
    task = table_task(tmp_path, "image,label\n0,cyst\n1,mass\n", {"method": "likelihood"}, kind="choice", question="Q?")
    results = evaluate("medtasks-hf", [str(task)], tmp_path, model_args=f"pretrained={tiny_model}", device="cpu")
    assert [row["replies"]["reply"] in ("A", "B") for row in results["samples"]["mine"]] == [True, True]
