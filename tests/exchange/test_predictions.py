import json
import random
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy.special import logit, softmax
from sklearn import metrics

import medtasks
from medtasks.core.errors import MedtasksError
from medtasks.exchange.exporting import export_tasks
from medtasks.exchange.predictions import score_predictions
from tests.support.running import prepare, read_rows, write_rows
from tests.support.tables import cohort, table_task

CHOICE, LABELS = "multimed_breast_cancer", "motor_diagnosis_chestxray14"
RELEASED = Path(__file__).parents[1] / "released/0.1/exports/test"


@pytest.fixture
def data(sample):
    return {"data_dir": str(sample("medmnist", "nih_chestxray14"))}


def right_answers(folder, path, *fields):
    rows = read_rows(folder / "items.jsonl")
    return write_rows(path, [{"id": row["id"], "reply": row["target"]} | {f: row[f] for f in fields} for row in rows])


@pytest.mark.parametrize(("options", "shots"), [({"seed": 1}, None), ({"control": "blind"}, None), ({}, 2)])
def test_an_export_s_settings_are_taken_refused_or_stated(data, tmp_path, options, shots):
    export_tasks([CHOICE], data | options, out := tmp_path / "export", 8, shots)
    answers = right_answers(out, tmp_path / "p.jsonl")
    for run in (
        score_predictions(answers, None, data, export=out),
        score_predictions(Path(shutil.copy(answers, out)), [CHOICE], data),
        score_predictions(answers, [CHOICE], data, 8),
    ):
        assert run.results[CHOICE]["accuracy"] == 100
        assert (options | {"shots": shots or 0}).items() <= run.settings(CHOICE).items()
    if "seed" not in options:
        rows = read_rows(right_answers(out, answers, "prompt", "images"))
        with pytest.raises(MedtasksError, match="Name the export with --export"):  # as 0.2 wrote its ids
            score_predictions(write_rows(answers, [row | {"id": row["id"][:16]} for row in rows]), [CHOICE], data, 8)


@pytest.mark.parametrize("control", ["blind", "swap", "corrupt", "reword"])
def test_replies_to_a_control_never_pass_for_the_plain_run_s(data, control):
    items = medtasks.load_task(LABELS, **data, control=control).items()
    rows = items[["id"]].assign(reply=items["target"])
    run = medtasks.score(LABELS, rows, **data)
    assert (run.settings(LABELS)["control"], "control" in run.tasks[LABELS].setup.stamps) == (control, True)
    with pytest.raises(MedtasksError, match=rf"control \({control} against none\)"):
        medtasks.score(LABELS, rows, **data, control="none")


@pytest.mark.parametrize("options", [{"seed": 1}, {"control": "rotate"}])
def test_letters_are_read_in_their_own_order_or_refused(data, options):
    items = medtasks.load_task(CHOICE, **data, **options).items().rename(columns={"target": "reply"})
    assert medtasks.score(CHOICE, items[["id", "reply"]], **data).results[CHOICE]["accuracy"] == 100
    with pytest.raises(MedtasksError, match="made with other settings"):
        medtasks.score(CHOICE, items[["id", "reply"]], **data, seed=2, control="none")
    with pytest.raises(MedtasksError, match="by letter, and the seed decides"):
        medtasks.score(CHOICE, items[["source_id", "reply"]], **data)
    named = medtasks.score(CHOICE, items[["source_id", "reply"]], **data, **{"seed": 1234} | options)
    assert named.results[CHOICE]["accuracy"] == 100


def test_training_rows_may_stand_beside_the_tested_ones(data):
    rows = pandas.concat(medtasks.load_task(CHOICE, **data).items(split) for split in ("train", "test"))
    assert medtasks.score(CHOICE, rows[["id"]].assign(reply=rows["target"]), **data).results[CHOICE]["accuracy"] == 100


def test_letters_under_the_ids_of_a_run_or_an_earlier_export_need_their_seed(data):
    items = medtasks.load_task(CHOICE, **data, seed=1).items().rename(columns={"target": "reply"})
    rows = medtasks.score(CHOICE, items[["id", "reply"]], **data).items()[["id", "reply"]]
    with pytest.raises(MedtasksError, match="by letter, and the seed decides"):
        medtasks.score(CHOICE, rows, **data)
    assert medtasks.score(CHOICE, rows, **data, seed=1).results[CHOICE]["accuracy"] == 100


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
    run = score_predictions(frame, [CHOICE], data | {"seed": 1234}, 3)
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
        (lambda frame: frame.assign(Edema="high"), "row .*: Edema is 'high', but should be a number"),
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


@pytest.fixture
def films(tmp_path):
    """Scores a frame against 120 films with one label, given each film's truth and probability."""
    frame, task = cohort(tmp_path, 120, ["Effusion"], split=False)

    def score(**columns):
        return medtasks.score(task, frame[["source_id"]].assign(**columns), data_dir=tmp_path).assessments["mine"]

    return frame["Effusion"], frame["prob_Effusion"], score


def test_names_alone_earn_balanced_accuracy_and_no_auroc(films):
    truth, chance, score = films
    for given in {"reply": np.where(chance > 0.6, "Effusion", "None")}, {"Effusion": 1 * (chance > 0.6)}:
        found = score(**given)
        assert (found.headline, [name for name in found.values if "auroc" in name]) == ("balanced_accuracy", [])
        expected = metrics.balanced_accuracy_score(truth, chance > 0.6)
        assert found.values["balanced_accuracy"] == pytest.approx(100 * expected)
        assert "`method: likelihood`" in " ".join(found.notes)


@pytest.mark.parametrize("scale", [logit, lambda chance: np.ceil(5 * chance), lambda chance: 100 * chance])
def test_ranking_scores_earn_their_auroc_and_no_calibration(films, scale):
    truth, chance, score = films
    scores = scale(chance)
    for found in score(Effusion=scores), score(reply=[{"Effusion": each} for each in scores]):
        assert found.values["auroc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
        assert found.values["auprc"] == pytest.approx(metrics.average_precision_score(truth, scores))
        assert found.values.keys().isdisjoint({"ece", "brier"})
        assert "thresholds_from" in found.undefined["sensitivity"]


def test_logits_are_ranked_with_probabilities_and_names_apart(tmp_path):
    frame, task = cohort(tmp_path, 40, ["Mass"], split=False)
    forms = {"probabilities": frame.prob_Mass, "logits": logit(frame.prob_Mass), "names": frame.prob_Mass.round()}
    runs = [
        medtasks.score(task, frame[["source_id"]].assign(Mass=scores), data_dir=tmp_path, name=name)
        for name, scores in forms.items()
    ]
    assert ["Ranked apart" in medtasks.table([runs[0], other]) for other in runs[1:]] == [False, True]


def test_a_column_of_truth_beside_the_probabilities_is_not_scored(films):
    truth, chance, score = films
    found = score(Effusion=truth, prob_Effusion=chance)
    assert found.values["auroc"] == pytest.approx(metrics.roc_auc_score(truth, chance))


def test_a_gap_is_refused_or_counts_as_the_worst_score(films):
    truth, chance, score = films
    gaps = chance.mask((truth == 0) & (chance > 0.6))
    objects = [json.dumps({"Effusion": each}) for each in gaps]
    for given in {"Effusion": gaps}, {"reply": objects}, {"reply": [each.replace("NaN", "null") for each in objects]}:
        with pytest.raises(MedtasksError, match=r"row \d+: Effusion is empty, null or NaN"):
            score(**given)
    failed = score(Effusion=gaps, finish=np.where(gaps.isna(), "refused", "stop"))
    blank = score(reply=np.where(gaps.isna(), "", objects))
    worst = metrics.roc_auc_score(truth, gaps.fillna(1))
    assert failed.values["auroc"] == blank.values["auroc"] == pytest.approx(worst)


@pytest.fixture
def grades(tmp_path):
    def scored(count, **columns):
        text = "image,grade\n" + "".join(f"{n},{n % count}\n" for n in range(10))
        classes = dict(enumerate(["normal", "fracture", "other"][:count]))
        task = table_task(tmp_path, text, kind="choice", answer_column="grade", question="Which?", classes=classes)
        frame = pandas.DataFrame({"source_id": range(10), **columns})
        return medtasks.score(task, frame, data_dir=tmp_path).results["mine"]

    return scored


@pytest.mark.parametrize("names", [("normal", "fracture", "other"), ("prob_0", "prob_1", "prob_2")])
def test_classes_take_probabilities_or_logits(grades, names):
    logits, truth = np.random.default_rng(0).normal(size=(10, 3)), np.arange(10) % 3
    for scores in logits, softmax(logits, axis=1):
        found = grades(3, **dict(zip(names, scores.T, strict=True)))
        assert found["auroc"] == pytest.approx(metrics.roc_auc_score(truth, softmax(logits, axis=1), multi_class="ovr"))
        assert found["accuracy"] == pytest.approx(100 * metrics.accuracy_score(truth, logits.argmax(axis=1)))


def test_two_classes_take_one_probability_or_the_table_s_own_labels(grades):
    chance, truth = np.random.default_rng(0).random(10), np.arange(10) % 2
    assert grades(2, fracture=chance)["auroc"] == pytest.approx(metrics.roc_auc_score(truth, chance))
    assert "auroc" not in grades(2, fracture=chance.round())
    assert grades(2, reply=truth)["accuracy"] == 100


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
