from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from medtasks.core.errors import OptionError
from medtasks.exchange.public_parts import calibration_points, roc_points
from medtasks.report.charts import curve_charts
from medtasks.report.contents import Contents
from medtasks.report.figures import look
from tests.support.report import by_sex, forecasts, scoring
from tests.support.results import quiz, run_of


def figures(*tasks):
    contents = Contents([run_of(task, model=f"model{n}") for n, task in enumerate(tasks)])
    return list(curve_charts(contents.results["quiz"]))


def pairs(points):
    return [(point.x, point.value) for point in points]


@pytest.fixture
def drawn():
    draw = np.random.default_rng(0)
    truths = (draw.random(1500) < 0.3).astype(float)
    return truths, 0.7 * draw.random(1500) + 0.3 * truths


def test_a_labels_panel_holds_every_models_curve_with_its_corners():
    [roc] = figures(*(forecasts(chances, [0, 0, 1, 1]) for chances in ([0.1, 0.4, 0.35, 0.8], [0.1, 0.2, 0.3, 0.4])))
    [panel] = roc.panels
    assert pairs(panel.series[0].points) == [(0, 0), (0, 0.5), (0.5, 0.5), (0.5, 1), (1, 1)]
    assert [(each.label, each.remark) for each in panel.series] == [("model0", "0.750"), ("model1", "1.000")]


def test_a_long_curve_is_thinned_and_keeps_its_area(drawn):
    x, y = np.transpose(pairs(roc_points(*drawn)))
    assert len(x) < 410
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(*drawn), abs=1e-3)


def test_calibration_is_scikit_learns_by_quantile(drawn):
    shares, means = calibration_curve(*drawn, n_bins=10, strategy="quantile")
    assert np.transpose(pairs(calibration_points(*drawn))) == pytest.approx(np.array([means, shares]))


def test_equal_probabilities_share_a_bin_and_no_bin_is_small():
    truths, chances = np.arange(33) % 2, np.repeat([0.2, 0.8], [30, 3])
    assert pairs(calibration_points(truths, chances)) == [pytest.approx((chances.mean(), truths.mean()))]
    assert calibration_points(truths[:9], chances[:9]) == []


def test_a_curve_is_drawn_only_where_it_has_a_meaning():
    assert figures(forecasts([0.1, 0.4], [1, 1])) == []
    assert [each.title for each in figures(forecasts([0, 1] * 20))] == ["ROC curves"]
    assert [each.title for each in figures(forecasts([0.2, 0.7] * 20))] == ["ROC curves", "Calibration"]


def test_no_two_of_many_models_look_alike():
    assert len(set(map(look, range(100)))) == 100


@pytest.mark.slow
def test_figures_are_written_as_pdf_and_svg_with_names_as_text(report, tmp_path):
    tasks = by_sex(quiz([True] * 30 + [False] * 10, stamps=("limited",))), forecasts([0.2, 0.7] * 20, name="films")
    runs = [run_of(*tasks, model=name) for name in ("_a $frac{$ <b>", "b")]
    report(*runs, figures=(folder := tmp_path / "new" / "figures"))
    stems = ["calibration_films", "confusion_quiz", "roc_films", "scores", "subgroups_quiz"]
    assert sorted(path.name for path in folder.iterdir()) == [f"{s}.{kind}" for s in stems for kind in ("pdf", "svg")]
    for stem in stems:
        text = " ".join(" ".join(ElementTree.parse(folder / f"{stem}.svg").getroot().itertext()).split())
        assert "_a $frac{$ <b>" in text
        assert ("Only some of the task's items" in text) == ("films" not in stem)
        assert b"/Type3" not in (folder / f"{stem}.pdf").read_bytes()


def test_a_file_is_no_folder_for_figures(report, tmp_path):
    (taken := tmp_path / "taken").touch()
    with pytest.raises(OptionError, match="is a file"):
        report(scoring(50), figures=taken)
