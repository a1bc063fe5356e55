import json

import numpy as np
import pytest

from medtasks.core.errors import MedtasksError
from medtasks.metrics.reports import clean, meteor
from medtasks.scoring import programs
from medtasks.scoring.programs import meteor_statistics, why_no_meteor

needs_java = pytest.mark.skipif(why_no_meteor() is not None, reason=str(why_no_meteor()))

PAIRS = [
    ("the lungs are clear", "the lungs are clear"),
    ("effusions are little and the heart is big", "the heart is large with a small effusion"),
    ("there is no sign of pneumonia", "no evidence of pneumonia is seen"),
    ("", "no acute disease"),
    ("mass", ""),
]


def corpus_score(statistics):
    return meteor(statistics, np.ones((1, len(statistics))))[0]


@pytest.mark.slow
@needs_java
def test_published_scores(shared):
    cases = json.loads((shared / "cases/iu_xray_reports.json").read_text())
    pairs = [(pair["candidate"], pair["reference"]) for pair in cases["pairs"]]
    for name in cases["expected_from_raw"]:
        pairs += [(clean(pair["candidate_raw"], name), clean(pair["reference_raw"], name)) for pair in cases["pairs"]]
    expected = [row["meteor"] for row in (cases["expected"], *cases["expected_from_raw"].values())]
    statistics = meteor_statistics(*zip(*pairs, strict=True))
    assert list(map(corpus_score, np.split(statistics, len(expected)))) == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@needs_java
def test_the_aggregate_equals_the_jars_own():
    from pycocoevalcap.meteor.meteor import Meteor

    counts = [2, 1, 3, 1, 1]
    candidates, references = np.repeat(PAIRS, counts, axis=0).T
    corpus, each = Meteor().compute_score(
        *(dict(enumerate(texts[:, None].tolist())) for texts in (references, candidates))
    )
    weights = np.vstack([counts, np.eye(len(PAIRS)).repeat(counts, axis=0)])
    assert meteor(meteor_statistics(*zip(*PAIRS, strict=True)), weights) == pytest.approx([corpus, *each])


@pytest.mark.slow
@needs_java
def test_awkward_text_in_an_italian_locale(monkeypatch):
    monkeypatch.setenv("_JAVA_OPTIONS", "-Duser.language=it -Duser.country=IT")  # this overrules the command line
    monkeypatch.setenv("LC_ALL", "C")
    same = ["lungs\nare\r\nclear", "lungs ||| are\u2028clear\x85", "|||lungs are clear"]
    odd = ["|||", "", "\x00", "\ud800 肺 |", "EVAL ||| 1", "no " * 300]
    statistics = meteor_statistics([*same, "é", *odd], ["lungs |||\nare clear"] * 3 + ["è", *reversed(odd)])
    assert meteor(statistics, np.eye(len(statistics))[:4]) == pytest.approx([1, 1, 1, 0])


def test_empty_candidates_score_nothing_without_java(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    statistics = meteor_statistics(["", " \n"], ["no mass", "clear"])
    assert meteor(statistics, np.array([[1.0, 1], [0, 0]])) == pytest.approx([0, np.nan], nan_ok=True)


def test_what_is_missing_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MedtasksError, match="needs Java"):
        meteor_statistics(["a"], ["a"])
    monkeypatch.setattr(programs, "find_spec", lambda name: None)
    assert ".[meteor]" in why_no_meteor()


def test_a_java_that_fails_is_quoted(monkeypatch, tmp_path):
    java = tmp_path / "java"
    java.write_text("#!/bin/sh\necho 'Could not reserve enough space' >&2\nexit 1\n")
    java.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MedtasksError, match=r"0 of 1 pairs \(Could not reserve enough space\)"):
        meteor_statistics(["a"], ["a"])
