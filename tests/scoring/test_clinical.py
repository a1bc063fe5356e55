import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

import medtasks
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.runs.task_run import estimates_of
from medtasks.scoring import programs
from medtasks.scoring.report import GeneralReportScorer, Report, ReportOptions, ReportScorer
from medtasks.scoring.scored import Scored
from tests.support.scoring import scored

PAIRS = [
    ("The lungs are clear.", "The lungs are clear."),
    ("Small left effusion.", "No left effusion or edema."),
    ("The heart is large, with mild edema.", "The heart is enlarged."),
    ("No pneumothorax.", "A right pneumothorax is seen."),
]


def scorer_with(**options):
    return ReportScorer(ReportOptions(meteor=False, **{name: str(folder) for name, folder in options.items()}))


def score(scorer, pairs=PAIRS):
    return scored(scorer, [Report(reference) for _, reference in pairs], [candidate for candidate, _ in pairs])


@pytest.fixture
def empty_files(tmp_path):
    for name in ("chexbert.pth", "config.json", "vocab.txt", "weights.th", "vocabulary"):
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.slow
@pytest.mark.skipif("MEDTASKS_TEST_RADEVAL" not in os.environ, reason="it names a folder that holds RadEval")
def test_stand_in_models_score_as_they_do_in_radeval(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.environ["MEDTASKS_TEST_RADEVAL"], prepend=os.pathsep)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    program = Path(__file__).parents[1] / "support/radeval_stand_ins.py"
    subprocess.run([sys.executable, "-P", program, tmp_path, json.dumps(PAIRS)], check=True)
    expected = json.loads((tmp_path / "expected.json").read_text())
    values = score(
        scorer_with(chexbert_weights=tmp_path / "chexbert", radgraph_weights=tmp_path / "radgraph-xl")
    ).values
    called, truth = np.array(expected["labels"][::2]), np.array(expected["labels"][1::2])
    assert list(programs.CHEXBERT_LABELS) == expected["names"]
    for name, labels in {"chexbert_f1": list(range(14)), "chexbert_5_f1": expected["five"]}.items():
        present = [label for label in labels if truth[:, label].any()]
        assert values[name] == pytest.approx(f1_score(truth, called, labels=labels, average="micro"))
        assert values[f"{name}_macro"] == pytest.approx(f1_score(truth, called, labels=present, average="macro"))
    assert values["radgraph_f1"] == pytest.approx(expected["radgraph_f1"])
    assert 0 < values["chexbert_f1"] < 1
    assert 0 < values["radgraph_f1"] < 1


def test_a_folder_that_is_not_whole_is_refused_before_inference(empty_files):
    with pytest.raises(OptionError, match="name the folder"):
        scorer_with(radgraph_weights=empty_files).check([])
    (empty_files / "vocab.txt").unlink()
    with pytest.raises(OptionError, match=r"lacks vocab\.txt"):
        scorer_with(chexbert_weights=empty_files).check([])


@pytest.mark.parametrize(("fault", "said"), [("import lost", "needs RadEval.*'lost'"), ("1 / 0", "ZeroDivisionError")])
def test_a_model_that_cannot_run_is_refused_before_inference_and_costs_only_its_scores_after(
    fault, said, empty_files, monkeypatch, caplog
):
    (empty_files / "nltk.py").write_text(fault)
    monkeypatch.setenv("PYTHONPATH", str(empty_files))
    scorer = scorer_with(chexbert_weights=empty_files)
    with pytest.raises(MedtasksError, match=said):
        scorer.check([])
    assert [name for name, value in score(scorer).values.items() if np.isnan(value)] == [*programs.METRICS["chexbert"]]
    assert "chexbert" in caplog.text


def test_empty_replies_name_the_metrics_and_load_nothing(tmp_path):
    values = score(scorer_with(chexbert_weights=tmp_path, radgraph_weights=tmp_path), [("", "Edema.")] * 2).values
    assert {values[name] for names in programs.METRICS.values() for name in names} == {0}


def test_saved_scores_have_intervals_without_the_weights():
    rng, plain = np.random.default_rng(0), score(scorer_with(), PAIRS * 10)
    saved = {"chexbert": rng.integers(0, 4, (40, 14)).astype(float), "radgraph_f1": rng.random(40)}
    again = Scored.of(plain.scorer, plain.items, plain.replies, saved)
    names = [name for names in programs.METRICS.values() for name in names]
    for name, estimate in estimates_of(again, names).items():
        assert estimate.interval[0] < again.values[name] < estimate.interval[1]


def test_a_saved_run_keeps_the_scores_and_its_path_is_never_loaded(sample, empty_files, tmp_path, monkeypatch):
    loaded = []
    monkeypatch.setattr(
        programs, "_run", lambda _, folder, pairs: loaded.append(folder) or np.ones((len(pairs), 2, 14))
    )
    task, options = "motor_report_iu_xray", {"data_dir": sample("iu_xray"), "meteor": False}
    replies = medtasks.load_task(task, **options).items()[["id"]].assign(reply="Edema.")
    medtasks.score(task, replies, chexbert_weights=str(empty_files), out=tmp_path / "run", **options)
    loaded.clear()
    run = medtasks.load_run(tmp_path / "run")
    assert run.results[task]["chexbert_f1"] == 1
    with pytest.raises(OptionError, match="chexbert_weights"):
        run.rescore(cleaning="r2gen")
    assert "chexbert_f1" not in run.rescore(cleaning="r2gen", chexbert_weights=None).results[task]
    assert not loaded
    run.rescore(cleaning="r2gen", chexbert_weights=str(empty_files))
    assert set(loaded) == {empty_files}


@pytest.mark.parametrize(("model", "metric"), [("chexbert", "chexbert_5_f1_macro"), ("radgraph", "radgraph_f1")])
def test_a_chest_model_is_refused_and_its_scores_undefined_on_other_images(tmp_path, monkeypatch, model, metric):
    shape = (len(PAIRS), 2, 14) if model == "chexbert" else len(PAIRS)
    monkeypatch.setattr(programs, "_run", lambda *_: np.ones(shape))
    chest = score(scorer_with(**{f"{model}_weights": tmp_path / model}))
    general = GeneralReportScorer(chest.scorer.options)
    with pytest.raises(OptionError, match="subject: chest radiograph"):
        general.check(chest.items)
    assert chest.values[metric] == 1
    assert np.isnan(general.aggregate(chest.statistics, np.ones((1, len(PAIRS))))[metric]).all()
