import math

import pytest
from scipy.stats import pearsonr
from sklearn.metrics import mean_absolute_error

from medtasks.core.item import Item
from medtasks.core.options import Options
from medtasks.scoring.number import Measurement, MeasurementScorer
from medtasks.scoring.scored import Scored

TRUTH = [4, 11, 12.5, 30]
GOLDS = [Measurement(value, "How wide is the nodule, in mm?") for value in TRUTH]


def values(*replies):
    items = [Item(str(n), str(n), "", (), gold, "") for n, gold in enumerate(GOLDS)]
    return Scored.of(MeasurementScorer(Options()), items, replies).values


def test_replies_are_scored_in_the_question_s_unit():
    stated = [5, 11, 10, 22]
    expected = {"mae": mean_absolute_error(TRUTH, stated), "pearson": pearsonr(TRUTH, stated).statistic}
    assert values("5", "1.1 cm", "About 10 mm.", "22") == pytest.approx(expected)


def test_an_unread_reply_gains_nothing():
    assert values("4", "11", "12.5", "I cannot say")["mae"] == (30 - 4) / 4
    assert values("4", "11", "12.5", "1e308")["mae"] == (30 - 4) / 4
    assert math.isnan(values("", "", "", "")["mae"])


def test_the_baseline_is_the_median():
    assert MeasurementScorer(Options()).baselines(GOLDS) == {"the median answer": [11.75] * 4}


def test_an_attribute_that_tells_the_answer_is_a_baseline():
    golds = [Measurement(20 + 10 * (n % 2), "Q?") for n in range(400)]
    items = [Item(str(n), str(n), "", (), gold, "", attributes={"sex": "FM"[n % 2]}) for n, gold in enumerate(golds)]
    guesses = MeasurementScorer(Options()).item_baselines(items)["attributes alone"]
    assert guesses == pytest.approx([gold.value for gold in golds], abs=1)
