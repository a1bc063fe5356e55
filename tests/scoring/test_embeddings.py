import json

import pytest

from medtasks.core.errors import DataError
from medtasks.core.item import Item
from medtasks.scoring.report import CleaningOptions, Report
from medtasks.scoring.retrieval import EmbeddingScorer
from medtasks.scoring.scored import Scored

SCORER = EmbeddingScorer(CleaningOptions())


def scored(replies, texts=("clear", "edema", "mass")):
    return Scored.of(SCORER, [Item(str(n), str(n), "", (), Report(text), "") for n, text in enumerate(texts)], replies)


def reply(image, text, **more):
    return json.dumps({"image": image, "text": text, **more})


def test_ranks_follow_the_cosine_in_each_direction():
    # The third image is nearest to the first report; each report is nearest to its own image.
    result = scored([reply([9, 0], [1, 0]), reply([0, 1], [0, 9]), reply([3, 1], [1, 0.9], truncated=True)])
    assert (result.values["i2r_r1"], result.values["r2i_r1"]) == pytest.approx((2 / 3, 1))
    assert result.counts["truncated_texts"] == 1


def test_leaving_out_a_rival_report_gains_nothing():
    result = scored([reply([1, 0], [1, 0.1]), reply([0, 1], [0, 1]), ""])
    assert result.values["i2r_r1"] == 0
    assert "lower bounds" in SCORER.notes(result.golds, result.statistics)[-1]


def test_copies_of_a_report_tie_however_they_were_rounded():
    result = scored([reply([1, 0], [1, 1]), reply([0, 1], [1, 1.00001])], ["clear", "clear"])
    assert result.statistics["i2r_r1"].tolist() == [0.5, 0.5]


def test_targets_reach_the_ceiling_where_reports_repeat():
    texts = ["Clear.", "clear.", "Edema.", "Mass."]
    result = scored([SCORER.target(Report(text)) for text in texts], texts)
    assert result.values == pytest.approx(SCORER.ceiling(result.golds))
    assert result.values["i2r_r1"] == 0.75


@pytest.mark.parametrize("text", ["", "[1, 2]", reply([], []), reply([1], [1, 2]), reply([float("nan")], [1])])
def test_anything_but_two_like_vectors_is_unparsed(text):
    assert SCORER.parse(text, Report("clear")) is None


def test_vectors_of_two_models_are_refused():
    with pytest.raises(DataError, match="one model"):
        scored([reply([1], [1]), reply([1, 0], [1, 0]), ""])
