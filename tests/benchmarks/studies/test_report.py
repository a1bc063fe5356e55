"""The report's section on CrossMed."""

import csv
import re

import pytest

from medtasks.report import write_report
from medtasks.report.charts import confusion_charts, study_charts
from medtasks.report.contents import Contents
from tests.support.crossmed import GRADE, TARGETS


@pytest.mark.slow
def test_the_report_has_the_conditions_and_the_low_data_curve(tuned, untuned, tmp_path):
    runs = [tuned(GRADE), tuned(GRADE, lambda item: "", "zero_overlap"), tuned(GRADE, lambda item: "", fraction=0.1)]
    contents = Contents([*runs, untuned])
    conditions, low_data = (
        [p for p in figure.panels if len(p.series[0].points) > 1] for figure in study_charts(contents)
    )
    assert [[(point.x, point.value) for point in panel.series[0].points] for panel in (*conditions, *low_data)] == [
        [("zero shot", 50), ("related", 100), ("zero overlap", 0)],
        [(0, 50), (10, 0), (100, 100)],
    ]
    assert low_data[0].series[0].number == contents.entry(untuned).number

    page = write_report([*runs, untuned], tmp_path / "report.html")[0]
    [section] = re.findall(r'<section id="studies">(.*?)</section>', page.read_text(), re.DOTALL)
    assert all(
        words in section
        for words in ("loses 100.0 points of accuracy", "zero overlap", "CrossMed by target and condition")
    )
    rows = list(csv.DictReader(page.with_suffix(".crossmed.csv").read_text().splitlines()))
    assert " ".join(rows[0]) == "model target learning condition fraction value low high chance zero_shot items notes"
    write_report([untuned], page)
    assert not page.with_suffix(".crossmed.csv").exists()


def test_the_runs_of_a_conditions_targets_are_merged(tuned, whole):
    runs = [tuned(target, condition=condition) for condition in ("related", "unrelated") for target in TARGETS]
    merged = {each.name: each.assessment.items for each in Contents(runs).outcomes}
    assert merged == dict.fromkeys(["crossmed_related", "crossmed_unrelated"], len(whole.items))


def test_a_mask_is_marked_by_its_quarter_of_the_panel(tuned):
    run = tuned("xray_chest_segmentation", lambda item: "B")
    shown = [row.disclosed for _, row in Contents([run]).rows]
    assert {tuple(each.answer_boxes) for each in shown} == {((0.5, 0, 1, 0.5),)}
    assert {tuple(each.gold_boxes) for each in shown if each.gold.startswith("C")} == {((0, 0.5, 0.5, 1),)}


def test_the_grades_of_lung_involvement_keep_their_order(tuned):
    [chart] = confusion_charts(Contents([tuned("ct_chest_classification")]).results["crossmed_related"])
    assert [row.label for row in chart.panels[0].series] == ["No involvement", "Under 25%", "25% to 50%", "Over 50%"]
