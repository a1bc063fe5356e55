"""Validation splits, thresholds and readers."""

import json
import re
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap
from sklearn import metrics

import medtasks
from medtasks import MedtasksError
from medtasks.metrics.ranking import against_reader
from medtasks.runs.identity import Model
from tests.support.running import command
from tests.support.tables import cohort

LABELS = ["Edema", "Mass"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    frame, task = cohort(root, 240, LABELS)
    predictions = frame[["source_id", "prob_Edema", "prob_Mass"]]

    def score(given=predictions, **options):
        return medtasks.score(task, given, data_dir=root, **options)

    return frame, score, score(split="val"), score()


def test_one_file_covers_both_splits_and_validation_is_headed_so(study):
    frame, _, val, test = study
    for run, (_, rows) in zip((test, val), frame.groupby("split"), strict=True):
        assert run.results["mine"]["auroc_mass"] == pytest.approx(metrics.roc_auc_score(rows.Mass, rows.prob_Mass))
    assert ("validation" in repr(val), "validation" in repr(test)) == (True, False)
    with pytest.raises(MedtasksError, match="items"):
        medtasks.compare(val, test)


def test_a_column_parts_the_splits_where_their_ids_repeat(sample):
    name, data = "multimed_breast_cancer", {"data_dir": sample("medmnist")}
    task = medtasks.load_task(name, **data)
    rows = pd.concat(task.items(split).assign(split=split) for split in ("val", "test"))
    rows = rows.assign(reply=rows["target"])
    for columns in ["id", "reply"], ["source_id", "split", "reply"]:
        for split in "val", "test":
            assert medtasks.score(name, rows[columns], split=split, seed=1234, **data).results[name]["accuracy"] == 100
    larger_test = pd.DataFrame({"source_id": range(len(task.items("val")) + 1), "reply": "A"})
    with pytest.raises(MedtasksError, match=r"\d+ (unknown|missing)"):
        medtasks.score(name, larger_test, split="val", seed=1234, **data)


def expected_threshold(truth, scores, at):
    false, true, cuts = metrics.roc_curve(truth, scores, drop_intermediate=False)
    return {
        "sensitivity=0.9": cuts[true >= 0.9][0],
        "specificity=0.8": cuts[false <= 0.2 + 1e-9][-1],
        None: cuts[np.argmax((true - false).round(9))],
        "f1": max(cuts, key=lambda cut: metrics.f1_score(truth, scores >= cut)),
    }[at]


@pytest.mark.parametrize("at", ["sensitivity=0.9", "specificity=0.8", None, "f1"])
def test_thresholds_come_from_validation_and_the_rates_from_the_test(study, at):
    frame, _, val, test = study
    run, (tested, validated) = test.rescore(thresholds_from=val, at=at), (rows for _, rows in frame.groupby("split"))
    cut = expected_threshold(validated.Mass, validated.prob_Mass, at)
    assert run.tasks["mine"].setup.options["thresholds"]["Mass"] == cut
    for scores, rows in (run.scores(), tested), (run.scores(by="sex").query("sex == 'F'"), tested.query("sex == 'F'")):
        scores, pair = scores.set_index("metric"), (rows.Mass, rows.prob_Mass >= cut)
        (npv, ppv), (specificity, sensitivity), *_ = metrics.precision_recall_fscore_support(*pair)
        names = [f"{name}_mass" for name in ("sensitivity", "specificity", "ppv", "npv")]
        assert list(scores.value[names]) == pytest.approx([sensitivity, specificity, ppv, npv])
        assert (scores.low < scores.high)[["sensitivity", "specificity", "ppv", "sensitivity_mass"]].all()


def test_a_baseline_is_not_cut_at_the_model_s_thresholds(study):
    frame, _, _, test = study
    found = test.rescore(thresholds={"Edema": 0.01, "Mass": 0.99}).assessments["mine"]
    prevalence = frame.query("split == 'test'")[LABELS].mean().mean()
    assert found.floors["ppv"] == pytest.approx({"naming every label": prevalence})
    assert found.floors["auroc"]["attributes alone"] == test.assessments["mine"].floors["auroc"]["attributes alone"]


def test_thresholds_are_saved_without_their_run_and_give_way_to_a_fixed_one(study, tmp_path):
    _, _, val, test = study
    run = test.rescore(thresholds_from=val)
    opened = medtasks.load_run(run.save(tmp_path).parent)
    assert (opened.results, opened.tasks["mine"].setup.options["thresholds_from"]) == (run.results, None)
    assert opened.rescore(threshold=0.5).results == test.results


def test_thresholds_are_never_chosen_on_the_test_s_patients_or_on_other_scores(study):
    frame, score, val, test = study
    logits = score(frame[["source_id"]].assign(Edema=frame.prob_Edema - 1, Mass=frame.prob_Mass - 1), split="val")
    for options, said in (
        ({"thresholds_from": test}, "60 of the test's patients"),
        ({"thresholds_from": logits}, "holds ranking scores, and the test probabilities"),
        ({"at": "f1"}, "Add thresholds_from"),
        ({"thresholds": {"Mass": 0.3, "oedema": 0.4}}, "names oedema, and lacks Edema"),
        ({"thresholds_from": val, "at": "sensitivity=90"}, "such as sensitivity=0.9"),
    ):
        with pytest.raises(MedtasksError, match=said):
            test.rescore(**options).scores()


@pytest.mark.slow
def test_the_harness_takes_the_split_and_the_thresholds(tmp_path):
    _, task = cohort(tmp_path, 48, ["Mass"])

    def model(prompt, images):
        return json.dumps({"Mass": images[0].convert("L").getpixel((0, 0)) / 256})

    val = medtasks.evaluate(model, task, split="val", data_dir=tmp_path, out=tmp_path / "val")
    rows = val.items()
    assert {int(name.removesuffix(".png")) // 2 % 2 for name in rows.source_id} == {1}
    cut = expected_threshold(rows.gold_Mass, rows.score_Mass, "f1")
    for given in val, tmp_path / "val":
        test = medtasks.evaluate(model, task, thresholds_from=given, at="f1", data_dir=tmp_path)
        assert test.tasks["mine"].setup.options["thresholds"] == {"Mass": cut}
    for name, run, said in ("model", test, "the test's patients"), ("other", val, "name .model against other"):
        with pytest.raises(MedtasksError, match=said):
            medtasks.evaluate(lambda *_: pytest.fail("asked"), task, name=name, thresholds_from=run, data_dir=tmp_path)


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"name": "org/other", "weights_hash": "b"}, "name .org/model against org/other"),
        ({"adapter": "tuned", "weights_hash": "b"}, "adapter"),
        ({"weights_hash": "b"}, "weights_hash"),  # the same folder, trained further
        ({"backend": "hf-multimodal", "weights_hash": "b"}, "weights_hash"),
        ({"commit": "c2", "dtype": "bfloat16", "weights_hash": "b"}, "commit"),
        ({"name": "./a copy", "commit": None}, None),
        ({"dtype": "bfloat16", "weights_hash": "b"}, None),
        ({"backend": "medtasks-api", "commit": "org/model", "weights_hash": None}, None),
        ({"name": "test.csv", "backend": None, "weights_hash": None}, None),
    ],
)
def test_thresholds_of_a_model_that_is_known_to_be_another_are_refused(study, other, said):
    def by(run, **changes):
        loaded = {"backend": "medtasks-hf", "dtype": "float32", "weights_hash": "a"}
        model = Model(**{"name": "org/model", "commit": "c1", "adapter": "", **loaded, **changes})
        return replace(run, record=run.record.model_copy(update={"model": model}))

    _, _, val, test = study
    with pytest.raises(MedtasksError, match=f"another model.*{said}") if said else nullcontext():
        assert by(test, **other).rescore(thresholds_from=by(val)).results == test.rescore(thresholds_from=val).results


@pytest.mark.slow
def test_changed_weights_get_no_thresholds_from_before_the_change(tmp_path, tiny_model):
    from transformers import AutoModelForImageTextToText, AutoProcessor

    _, task = cohort(tmp_path, 16, ["Mass"])
    task.write_text(task.read_text().replace("medtasks:\n", "medtasks:\n  method: likelihood\n"))
    model = AutoModelForImageTextToText.from_pretrained(tiny_model)
    given = {"processor": AutoProcessor.from_pretrained(tiny_model), "data_dir": tmp_path}
    val = medtasks.evaluate(model, task, split="val", **given)
    assert medtasks.evaluate(model, task, thresholds_from=val, **given).tasks["mine"].setup.options["thresholds"]
    model.lm_head.weight.data *= 2
    with pytest.raises(MedtasksError, match=r"another model.*weights_hash"):
        medtasks.evaluate(model, task, thresholds_from=val, **given)


def test_the_command_prints_rates_by_subgroup_and_readers(tmp_path, capsys):
    frame, task = cohort(tmp_path, 120, ["Mass"])
    frame[["source_id", "prob_Mass"]].to_csv(scores := tmp_path / "p.csv")
    frame[["source_id", "Mass"]].to_csv(reader := tmp_path / "ann.csv")
    score = "score", "--tasks", task, "--predictions", scores, "--metadata", f"data_dir={tmp_path}"
    assert command(capsys, *score, "split=val", "--out", tmp_path / "val").code == 0
    rule, flags = (f"thresholds_from={tmp_path / 'val'}", "at=sensitivity=0.9"), ("--by", "sex", "--readers", reader)
    printed = command(capsys, *score, *rule, *flags, "--out", tmp_path / "test").out
    assert re.search(r"ppv [\d.]+, 95% interval.*sex +npv.*Mass +ann +1.000.*curve: 0.0 of 1", printed, re.DOTALL)
    run = medtasks.load_run(tmp_path / "test")
    assert list(run.against_readers().reader) == ["ann"]
    page, *_ = medtasks.write_report(run, tmp_path / "report.html")
    medtasks.submit(run, entry := tmp_path / "entry.json")
    thresholds = run.tasks["mine"].setup.options["thresholds"]
    assert f"Thresholds: Mass {thresholds['Mass']}" in printed
    text, (low, high) = page.read_text(), run.against_readers().loc[0, ["sensitivity_low", "sensitivity_high"]]
    assert "%3EReaders%3C" in text
    assert re.search(
        rf'Reader 1<td class="n">1.000\D+1.000\s+<td class="n"> \({low:+.2f} to {high:+.2f}\)\s+<td>above', text
    )
    assert not re.search(r"\bann\b|threshold = 0.5", text)
    assert run.settings("mine")["threshold"] == "each label's own"
    assert f'"Mass": {thresholds["Mass"]}' not in entry.read_text()
    assert medtasks.verify(entry, tasks=task, data_dir=tmp_path, thresholds=thresholds).results == run.results
    with pytest.raises(MedtasksError, match=r"""--metadata '{"thresholds": """):
        medtasks.verify(entry, tasks=task, data_dir=tmp_path)
    given = json.dumps({"thresholds": thresholds, "data_dir": str(tmp_path)})
    assert command(capsys, "verify", entry, "--tasks", task, "--metadata", given).code == 0


def test_a_reader_is_set_beside_the_model_on_the_items_that_they_read(study):
    frame, _, _, test = study
    noisy = frame.Mass ^ (np.random.default_rng(1).random(len(frame)) < 0.4)
    readers = [frame.assign(reader="exact"), frame.assign(reader="noisy", Mass=noisy)[:200]]
    table = test.against_readers(pd.concat(readers)[["source_id", "reader", "Mass"]]).set_index("reader")
    assert (list(table.under_curve), list(table["items"])) == ([False, True], [120, 100])
    rows, found = frame.assign(called=noisy)[:200].query("split == 'test'"), table.loc["noisy"]
    false, true, _ = metrics.roc_curve(rows.Mass, rows.prob_Mass)
    assert [found.specificity, found.sensitivity] == pytest.approx(
        metrics.recall_score(rows.Mass, rows.called, average=None)
    )
    assert found.model_sensitivity == pytest.approx(np.interp(1 - found.specificity + 1e-12, false, true))
    assert found.model_specificity == pytest.approx(1 - np.interp(found.sensitivity - 1e-12, true, false))
    with pytest.raises(MedtasksError, match=r"Mass is '0\.\d+', but should be"):
        test.against_readers(frame[["source_id"]].assign(Mass=frame.prob_Mass))


def test_a_reader_may_write_words_but_not_leave_absent_blank(study):
    frame, _, _, test = study

    def read(present, absent):
        return test.against_readers(frame[["source_id"]].assign(Mass=np.where(frame.Mass, present, absent)))

    for words in ("Y", "N"), ("Present", "absent"):
        assert read(*words).loc[0, ["sensitivity", "specificity"]].tolist() == [1, 1]
    with pytest.raises(MedtasksError, match="never says that Mass is absent"):
        read("1", "")


def test_the_paired_interval_is_scipy_s_bootstrap():
    draw = np.random.default_rng(0)
    truth = 1.0 * draw.integers(2, size=300)
    scores, called = truth + draw.normal(size=300), 1.0 * (truth + draw.normal(size=300) > 0.5)

    def gain(truth, scores, called):
        cut = np.sort(scores[truth == 0])[::-1][int(called[truth == 0].sum())]
        return (scores[truth == 1] > cut).mean() - called[truth == 1].mean()

    expected = bootstrap((truth, scores, called), gain, paired=True, n_resamples=2000, method="percentile", rng=0)
    found = against_reader(truth, scores, called, np.arange(300))
    assert found["sensitivity_gain"] == pytest.approx(gain(truth, scores, called))
    assert (found["sensitivity_low"], found["sensitivity_high"]) == pytest.approx(
        expected.confidence_interval, abs=0.02
    )
