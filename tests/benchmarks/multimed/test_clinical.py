import os
import shutil
import tarfile
from collections import Counter

import pytest

from medtasks.benchmarks.multimed import clinical
from medtasks.core.errors import NoItemsError
from medtasks.core.item import Item
from medtasks.scoring.choice import HISTORY, Choice, HistoryScorer
from medtasks.sources import iu_xray
from medtasks.sources.studies import Study
from tests.support.images import save_image
from tests.support.running import answered, prepare

TASK = "multimed_clinical"


def coded(history, *codes):
    return clinical.coded(Study("CXR1", "CXR1", (), "", indication=history, codes=codes))


def history_baseline(root):
    """The test's items, and the accuracy that the task states for the history alone. Every study shows one picture."""
    folder = root / "iu_xray"
    picture = save_image(root / "picture.png")
    for study in iu_xray.read_open_i(folder, "findings"):
        for path in study.images:
            path.parent.mkdir(exist_ok=True)
            os.link(picture, path)
    prepared = prepare(TASK, root)
    return prepared.items, answered(prepared, lambda item: "").scored.floors()["the history's words"]["accuracy"]


def test_the_prompt_has_the_history_and_nothing_of_the_report(sample):
    root = sample("iu_xray")
    reports = {study.name: study for study in iu_xray.read_open_i(root / "iu_xray", "both")}
    for item in prepare(TASK, root, shots=1).items:
        study = reports[item.patient.removeprefix("iu_xray/")]
        assert item.prompt.startswith(f"<image>Clinical history: {study.indication}\nWhich of these")
        assert not any(sentence in item.full_prompt for sentence in study.text.split(". ")[:-1])
        assert item.examples[0].patient != item.patient


def test_each_option_is_right_as_often_as_the_others_beside_it(sample):
    items = prepare(TASK, sample("iu_xray")).items
    right, offered = Counter(i.gold.text for i in items), Counter(t for i in items for t in i.gold.options.values())
    assert {text: 4 * count for text, count in right.items()} == offered
    assert len({item.source_id for item in items}) == len(items)


def test_no_study_that_a_report_task_trains_on_is_tested(sample):
    root = sample("iu_xray")
    trained = prepare("motor_report_iu_xray", root, split="train", report_section="impression").items
    assert {item.patient for item in trained}.isdisjoint(item.patient for item in prepare(TASK, root).items)


def test_a_finding_that_the_history_names_is_never_offered():
    study = coded("Follow-up of a pleural EFFUSION, rule out PNA", "Pleural Effusion/left", "Cardiomegaly/mild")
    assert study.present == ("Cardiomegaly",)
    assert {"Pleural effusion", "Pneumonia or airspace disease"}.isdisjoint(study.absent)


@pytest.mark.parametrize(
    ("code", "unfair"),
    [
        ("Opacity/lung/base/left", "Atelectasis"),
        ("Calcified Granuloma/lung", "Lung nodule or mass"),
        ("Costophrenic Angle/right/blunted", "Pleural effusion"),
        ("Cervical Vertebrae/degenerative", "Degenerative change of the spine"),
    ],
)
def test_a_finding_that_another_code_leaves_open_is_no_wrong_answer(code, unfair):
    study = coded("Cough", code)
    assert unfair not in (*study.present, *study.absent)
    assert {"No abnormality", "Cardiomegaly"} <= set(study.absent)


def test_the_real_layouts_give_the_same_history_and_codes(shared):
    folder = shared / "realdata/iu_xray"
    kaggle, open_i = (
        {study.name: (study.indication, study.codes) for study in read(folder / name, "findings")}
        for name, read in [("kaggle", iu_xray.read_kaggle), ("openi", iu_xray.read_open_i)]
    )
    assert kaggle["CXR1002"] == open_i["CXR1002"] == ("History of chest pain", ("Mastectomy/left",))


def test_r2gen_s_copy_alone_is_refused_with_the_remedy(sample, tmp_path):
    shutil.copytree(sample("iu_xray") / "iu_xray", tmp_path / "iu_xray", ignore=shutil.ignore_patterns("*.xml"))
    with pytest.raises(NoItemsError, match=r"NLMCXR_reports\.tgz"):
        prepare(TASK, tmp_path)


def test_a_baseline_learns_what_the_history_tells_and_nothing_where_it_is_withheld():
    def item(history, right):
        gold = Choice.lettered(["Fracture", "Emphysema"], right)
        return Item("", "", f"<image>{HISTORY}{history}\n{gold.asked('Which?')}", (), gold, "")

    training, scorer = [item("fall from a ladder", 0), item("smoker, wheezing", 1)] * 5, HistoryScorer({})
    [picks] = scorer.guesses(iter(training), [item("long-time smoker", 1), item("a fall", 0)]).values()
    [blind] = scorer.guesses(iter(training), [item("(not given)", 1), item("(not given)", 0)]).values()
    assert (picks, len(set(blind))) == (["B", "A"], 1)


def test_the_baseline_earns_what_the_best_rule_on_the_history_does(tmp_path):
    """Each finding has its own history, but a third of the spines come with that of the hearts."""
    histories = {"Fractures": "fall", "Granuloma": "exposure", "Cardiomegaly": "dyspnea", "Scoliosis": "backache"}
    (folder := tmp_path / "iu_xray").mkdir()
    for number in range(360):
        code = list(histories)[number % 4]
        history = "dyspnea" if code == "Scoliosis" and number % 3 == 0 else histories[code]
        (folder / f"{number}.xml").write_text(
            f'<eCitation><uId id="CXR{number}"/><AbstractText Label="INDICATION">{history}</AbstractText>'
            f'<MeSH><major>{code}</major></MeSH><parentImage id="CXR{number}"/></eCitation>'
        )
    items, baseline = history_baseline(tmp_path)
    misled = sum(item.gold.text == "Scoliosis" and "dyspnea" in item.prompt for item in items)
    assert 0 < misled < len(items) / 4
    assert baseline == pytest.approx(100 * (1 - misled / len(items)))


@pytest.mark.slow
@pytest.mark.skipif("MEDTASKS_TEST_OPEN_I" not in os.environ, reason="it names Open-i's NLMCXR_reports.tgz")
def test_the_history_alone_earns_35_percent_on_open_i_s_reports(tmp_path):
    """35.1 is from a separate script's logistic model of the 3,955 reports, which used no item or Scorer."""
    with tarfile.open(os.environ["MEDTASKS_TEST_OPEN_I"]) as reports:
        reports.extractall(tmp_path / "iu_xray", filter="data")
    items, baseline = history_baseline(tmp_path)
    assert (len(items), baseline) == (644, pytest.approx(35.1, abs=0.05))
