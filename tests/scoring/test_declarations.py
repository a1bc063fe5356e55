import numpy as np
import pytest

from medtasks.core.metric import Metric
from medtasks.protocol.catalog import catalog
from medtasks.protocol.setup import scorer_type
from medtasks.protocol.spec import find_class
from medtasks.scoring.base import Scorer
from tests.support.scoring import scored


def test_every_main_metric_is_declared_with_a_meaning():
    for spec in catalog().tasks.values():
        declared = {each.name: each for each in scorer_type(spec).metrics}
        assert declared[spec.metrics[0]].meaning, spec.name


def test_the_scorers_that_runs_of_0_2_name_are_found():
    names = """
        boxes.BoxScorer choice.ChoiceScorer choice.OptionScorer closed.AScoreScorer closed.ClosedAccuracyScorer
        closed_or_open.ClosedOrOpenScorer embeddings.EmbeddingScorer grounded.GroundedScorer labels.LabelScorer
        mask.MaskScorer measurement.MeasurementScorer number.NumberScorer probabilities.ProbabilityScorer
        report.MimicReportScorer report.ReportScorer retrieval.TextRetrievalScorer short_answer.ShortAnswerScorer
        structure.StructureScorer
    """
    assert [name for name in names.split() if not find_class("medtasks.scoring", name, Scorer)] == []


def test_a_scorer_that_declares_nothing_is_shown_by_its_names():
    class Near(Scorer):
        gold_type = int

        def parse(self, reply, gold):
            return float(reply)

        def target(self, gold):
            return str(gold)

        def statistics(self, golds, answers):
            return {"within_one": 100.0 * (abs(np.array(golds) - answers) <= 1)}

        def ceiling(self, golds):
            return {"within_one": 100.0}

    result = scored(Near({}), [1, 5], ["2", "2"])
    metric = result.metrics["within_one"]
    assert (metric.heading, metric.text(result.values["within_one"])) == ("within one", "50.0")
    assert (result.display.show_gold(5), result.display.show_answer(5, 2.0)) == ("5", "2")


@pytest.mark.parametrize(
    ("scale", "value", "text"),
    [("percent", 4.26, "4.3"), ("fraction", 0.5, "0.500"), ("number", 1e300, "1e+300"), ("number", None, "undefined")],
)
def test_the_declared_scale_decides_how_a_value_is_printed(scale, value, text):
    assert Metric("score", "Score", scale=scale).text(value) == text
