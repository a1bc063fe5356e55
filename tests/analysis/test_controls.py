"""What the controls do to models whose behaviour is known."""

import json

import pandas as pd
import pytest
from scipy import stats

import medtasks
from medtasks.analysis.comparison import effects_frame
from medtasks.backends.hf import MedtasksHF
from tests.support.results import run_of
from tests.support.running import answered, command, prepare

CHOICE = "multimed_breast_cancer"


def effects(task, root, control, reply, limit=24, **options):
    tasks = (answered(prepare(task, root, limit, control=kind, **options), reply) for kind in ("none", control))
    return effects_frame(*map(run_of, tasks))


@pytest.mark.parametrize(
    ("task", "sources", "options"),
    [
        (CHOICE, ["medmnist"], {}),
        ("crossmed_zero_shot", ["chexpert", "siim_acr"], {"target": "xray_chest_segmentation", "limit": 4}),
        ("gemex_single", ["gemex", "mimic_cxr"], {}),
    ],
)
@pytest.mark.slow
def test_rotation_moves_every_answer_of_a_letter_and_none_of_a_reader(sample, task, sources, options):
    def changed(reply):
        return effects(task, sample(*sources), "rotate", reply, **options)["changed"][1]

    assert (changed(lambda item: "A"), changed(lambda item: item.target)) == (100, 0)


def test_the_change_is_scipys_paired_one_and_unread_replies_are_no_steady_answers(sample):
    root = sample("medmnist")
    plain, blind = (prepare(CHOICE, root, control=kind) for kind in ("none", "blind"))
    runs = run_of(answered(plain, lambda item: item.target)), run_of(answered(blind, lambda item: "A"))
    [_, row] = effects_frame(*runs).itertuples()
    lost = [-100.0 * (item.target != "A") for item in blind.items]
    assert (row.change, row.changed) == pytest.approx((sum(lost) / len(lost), -sum(lost) / len(lost)))
    assert (row.low, row.high) == pytest.approx(stats.ttest_1samp(lost, 0).confidence_interval(), abs=2)
    assert row.meaning.endswith("the score is worse: the model uses the image.")
    assert "no reply could be read" in effects(CHOICE, root, "blind", lambda item: "")["meaning"][1]


def test_labels_change_with_their_calls(sample):
    root, task, scores = sample("nih_chestxray14"), "motor_diagnosis_chestxray14", iter([0.1, 0.1, 0.2, 0.9])

    def reply(item):
        return json.dumps(dict.fromkeys(item.gold.present, next(scores, 0.1) if item.id in two else 0.1))

    two = [item.id for item in prepare(task, root, 2).items]
    assert effects(task, root, "corrupt", reply, limit=10)["changed"][1] == 10


def test_a_control_that_changes_no_item_gets_no_row(sample):
    idle = effects("multimed_vqa", sample("vqa_rad", "slake", "path_vqa"), "rotate", lambda item: "yes")
    assert (list(idle["control"]), "leaves its items as they are" in idle.attrs["notes"][-1]) == (["none"], True)


@pytest.mark.slow
def test_stress_loads_once_and_the_report_has_its_table(sample, tiny_model, tmp_path, capsys, monkeypatch, no_survey):
    loads, load = [], MedtasksHF.__init__
    monkeypatch.setattr(MedtasksHF, "__init__", lambda *given, **named: loads.append(load(*given, **named)))
    task = "--tasks", f"{CHOICE}_ll", "--limit", 12, "--metadata", f"data_dir={sample('medmnist')}"
    done = command(capsys, "stress", "--model", tiny_model, *task, "--out", tmp_path / "runs", "--json", "--quiet")
    rows = json.loads(done.out)["rows"]
    assert len(loads) == 1
    assert [row["control"] for row in rows] == ["none", "blind", "swap", "corrupt", "rotate", "reword"]
    alone = medtasks.evaluate(tiny_model, f"{CHOICE}_ll", limit=12, control="swap", data_dir=sample("medmnist"))
    saved = medtasks.load_run(tmp_path / "runs/swap")
    assert (saved.identity, saved.results) == (alone.identity, alone.results)
    page, *_ = medtasks.write_report(sorted(tmp_path.glob("runs/*")), tmp_path / "r.html", items=False)
    reported = pd.read_csv(tmp_path / "r.controls.csv", index_col="control")
    for row in rows[1:]:
        found = reported.loc[row["control"]]
        assert (found.changed, found.p_holm) == pytest.approx((row["changed"], row["p_holm"]), abs=1e-3)
        assert row["meaning"].partition(", ")[2].replace("'", "&#39;") in page.read_text()
