import json
import math

import numpy as np
import pytest

from medtasks.core.errors import MedtasksError
from medtasks.scoring import programs
from medtasks.scoring.report import GeneralReportScorer, MimicReportScorer, Report, ReportOptions, ReportScorer
from tests.support.scoring import scored

TEXTS = ["The lungs are clear today.", "A small left effusion is seen.", "The lungs are clear today.", "Edema."]
GOLDS = [Report(text) for text in TEXTS]
needs_java = pytest.mark.skipif(bool(programs.why_no_meteor()), reason="METEOR is not installed")


def score(replies, golds=GOLDS, kind=ReportScorer, **options):
    return scored(kind(ReportOptions(**{"meteor": False} | options)), golds, replies)


def notes(result):
    return result.scorer.notes(result.golds, result.statistics)


@pytest.fixture(scope="module")
def published(shared):
    return json.loads((shared / "cases/iu_xray_reports.json").read_text())


def score_published(published, form, **options):
    pairs = published["pairs"]
    return score([p[f"candidate{form}"] for p in pairs], [Report(p[f"reference{form}"]) for p in pairs], **options)


@pytest.mark.parametrize(
    ("cleaning", "with_meteor"),
    [
        *((cleaning, False) for cleaning in ("motor", "r2gen", "none", None)),
        pytest.param("motor", True, marks=[pytest.mark.slow, needs_java]),
    ],
)
def test_the_published_outputs(published, cleaning, with_meteor):
    result = score_published(published, "_raw" if cleaning else "", cleaning=cleaning or "none", meteor=with_meteor)
    expected = dict(published["expected_from_raw"][cleaning] if cleaning else published["expected"])
    expected_meteor = pytest.approx(expected.pop("meteor"), abs=1e-4)
    assert {name: result.values[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert result.values.get("meteor") == (expected_meteor if with_meteor else None)


def test_both_ciders_and_the_distinct_outputs_are_shown(published):
    result = score_published(published, "_raw", cleaning="none")
    for cleaning in ("motor", "r2gen"):
        assert result.values[f"cider_{cleaning}"] == pytest.approx(published["expected_from_raw"][cleaning]["cider"])
    assert result.values["distinct_share"] == 4 / 590
    assert "0.502 under `motor`, and 0.690 under `r2gen`" in notes(result)[1]


def test_targets_reach_the_ceiling_which_a_one_word_report_lowers():
    result = score(TEXTS)
    assert result.values["cider"] == pytest.approx((10 + 10 + 10 + 2.5) / 4)
    assert result.scorer.ceiling(GOLDS).items() <= result.values.items()


def test_reasoning_and_line_ends_are_no_part_of_a_report():
    replies = ["<think>Hmm.</think>\n" + text.replace(" ", " \r\n", 1) for text in TEXTS]
    assert score(replies, cleaning="none").values == score(TEXTS, cleaning="none").values


@pytest.mark.parametrize("cleaning", ["motor", "r2gen", "none"])
def test_replies_with_no_word_earn_nothing(cleaning):
    result = score(["", " \n", ". . .", "<think>The lungs are clear"], cleaning=cleaning)
    assert result.counts["unparsed"] == 4
    assert [result.values[name] for name in ("cider", "bleu_1", "rouge_l")] == [0, 0, 0]


def test_the_floor_writes_the_commonest_report():
    assert score(TEXTS).floors()["the commonest test report"]["cider"] == pytest.approx(5)


def test_mimic_has_its_own_r2gen_cleaning():
    golds = [Report("The lungs.  Are clear since ___."), GOLDS[1]]
    replies = ["The lungs.................. Are clear since ___.", TEXTS[1]]
    assert score(replies, golds, MimicReportScorer).values["cider_r2gen"] == pytest.approx(10)
    assert "`r2gen_mimic`" in notes(score(replies, golds, MimicReportScorer))[1]


def test_one_report_has_no_cider():
    assert math.isnan(score(TEXTS[:1], GOLDS[:1]).values["cider"])


def test_without_java_meteor_is_absent_and_one_note_says_why(monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = score(TEXTS, meteor=True)
    assert "meteor" not in result.values
    assert [note[:12] for note in notes(result) if "METEOR" in note] == ["METEOR needs"]


def test_a_failing_java_costs_only_meteor(monkeypatch, caplog):
    def fail(*_):
        raise MedtasksError("METEOR stopped.")

    monkeypatch.setattr(programs, "why_no_meteor", lambda: None)
    monkeypatch.setattr(programs, "meteor_statistics", fail)
    result = score(TEXTS, meteor=True)
    assert [name for name, value in result.values.items() if np.isnan(value)] == ["meteor"]
    assert "METEOR stopped." in caplog.text


def test_findings_are_read_from_the_reply_as_written_under_any_cleaning():
    replies = ["No edema\nCardiomegaly", "<think>Edema?</think>No edema\nLeft effusion", "Clear lungs.", "No edema."]
    result = score(replies)
    assert (result.values["finding_f1"], result.values["finding_f1_macro"]) == (0.5, 0.5)
    assert score(replies, cleaning="r2gen").values["finding_f1"] == 0.5
    rows = {row["finding"]: row for row in result.scorer.details(GOLDS, result.statistics)["findings"]}
    counts = {name: [row[kind] for kind in ("tp", "fp", "fn")] for name, row in rows.items() if row["f1"] is not None}
    assert counts == {"Cardiomegaly": [0, 1, 0], "Edema": [0, 0, 1], "Pleural Effusion": [1, 0, 0]}
    assert list(map(result.scorer.missed, GOLDS, result.answers)) == [[], [], [], ["Edema"]]
    assert any("1 of the references' 2 findings" in note and "not CheXbert" in note for note in notes(result))


def test_the_baselines_name_findings_without_the_image():
    golds = [Report("Edema." if n % 2 else "A fracture." if n == 0 else "Normal.") for n in range(40)]
    earned = score([""] * 40, golds).floors()
    assert earned["naming the common findings"]["finding_f1"] == pytest.approx(2 * 20 / (40 + 21))
    assert earned["naming every finding"]["finding_f1_macro"] == pytest.approx((2 * 20 / 60 + 2 / 41) / 2)


def test_finding_f1_is_undefined_outside_chest_radiographs():
    golds, replies = [Report("A renal mass is seen on the left. There is an effusion.")], ["An effusion is seen."]
    assert score(replies, golds).values["finding_f1"] == 1
    values = score(replies, golds, GeneralReportScorer).values
    assert np.isnan([values["finding_f1"], values["finding_f1_macro"]]).all()
    assert values["rouge_l"] > 0
