import doctest
import json
import math
import re

import numpy as np
import pytest
from sklearn.metrics import f1_score

from medtasks.metrics import finding_scores, reports
from medtasks.metrics.arrays import MetricInputError
from medtasks.parsing.findings import FINDINGS


def written(rows):
    return [" ".join(f"{'' if has else 'No '}{name}." for name, has in zip(FINDINGS, row, strict=True)) for row in rows]


def test_the_scores_are_scikit_learns_over_the_findings_that_some_reference_has():
    truth, called = np.random.default_rng(0).random((2, 60, len(FINDINGS))) < 0.2
    truth[:, 0] = False
    assert finding_scores(written(called), written(truth)) == pytest.approx(
        {
            "finding_f1": f1_score(truth, called, average="micro"),
            "finding_f1_macro": f1_score(truth[:, 1:], called[:, 1:], average="macro"),
        }
    )


@pytest.mark.parametrize("texts", [[], ["The lungs are clear."]])
def test_with_nothing_to_find_there_is_no_score(texts):
    assert all(map(math.isnan, finding_scores(texts, texts).values()))


@pytest.mark.parametrize(("candidates", "cause"), [("Edema.", "is a str"), ([None], r"\[0\]"), ([], "0 candidates")])
def test_texts_that_do_not_pair_are_refused(candidates, cause):
    with pytest.raises(MetricInputError, match=cause):
        finding_scores(candidates, ["Edema."])


def test_the_examples_run():
    failed, attempted = doctest.testmod(reports)
    assert attempted
    assert not failed


def test_real_reports_earn_little_once_their_denials_are_reversed(shared):
    pairs = json.loads((shared / "cases/iu_xray_reports.json").read_text())["pairs"]
    references = [pair["reference_raw"] for pair in pairs]
    opposites = {"no": "", "not": "", "without": "with", "negative for": "positive for", "free of": "with"}
    denial = re.compile(rf"\b({'|'.join(opposites)})\b", re.IGNORECASE)
    reversed_ = [denial.sub(lambda found: opposites[found[0].lower()], text) for text in references]
    assert finding_scores(reversed_, references)["finding_f1"] < 0.3
    assert finding_scores(references, references)["finding_f1"] == 1
