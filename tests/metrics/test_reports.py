import json
import random
import subprocess
import sys

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from medtasks.core.errors import MedtasksError, OptionError
from medtasks.metrics import report_scores
from medtasks.metrics.overlap import text_ids
from medtasks.metrics.reports import CLEANINGS, clean, distinct_share, report_aggregates, report_statistics

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def random_texts(rng, count):
    words = ["no", "effusion", "heart", "normal", ".", "", "é", "a\nb"]
    return [" ".join(rng.choices(words, k=rng.choice([0, 1, 2, 3, 8, 12, 80]))) for _ in range(count)]


@pytest.mark.parametrize("cleaning", [None, "r2gen", "motor", "none"])
def test_published_scores(shared, cleaning):
    cases = json.loads((shared / "cases/iu_xray_reports.json").read_text())
    expected, suffix = (cases["expected_from_raw"][cleaning], "_raw") if cleaning else (cases["expected"], "")
    del expected["meteor"]
    texts = ([pair[side + suffix] for pair in cases["pairs"]] for side in ("candidate", "reference"))
    assert report_scores(*texts, cleaning or "none") == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_scores_equal_pycocoevalcap(seed):
    rng = random.Random(seed)
    count = rng.randint(2, 12)
    candidates, references = random_texts(rng, count), [*random_texts(rng, count - 1), "no effusion"]
    theirs = [{place: [text] for place, text in enumerate(texts)} for texts in (references, candidates)]
    bleus = Bleu().compute_score(*theirs, verbose=0)[0]
    expected = {
        "cider": Cider().compute_score(*theirs)[0],
        # There, an empty reply matches a reference's empty token.
        "rouge_l": np.mean(Rouge().compute_score(*theirs)[1] * [bool(text.strip()) for text in candidates]),
        **{f"bleu_{order}": score for order, score in enumerate(bleus, start=1)},
    }
    assert report_scores(candidates, references, "none") == pytest.approx(expected, abs=1e-9)


def test_counts_act_as_repeated_items():
    rng = random.Random(1)
    statistics = report_statistics(random_texts(rng, 6), random_texts(rng, 6))
    counts = [2, 0, 1, 3, 0, 1]
    repeated = report_aggregates(statistics.repeat(counts, axis=0), np.ones((1, 7)))
    for name, values in report_aggregates(statistics, np.array([counts, [0.0] * 6])).items():
        assert values == pytest.approx([repeated[name][0], np.nan], nan_ok=True)


@pytest.mark.parametrize("cleaning", CLEANINGS)
def test_empty_replies_earn_nothing(cleaning):
    assert set(report_scores(["", " \n", ""], ["Clear. .  Stable.", "No mass. ", ""], cleaning).values()) == {0}


def test_undefined_scores_are_nan():
    assert np.isnan(list(report_scores([], []).values())).all()
    single = report_scores(["The lungs are clear."], ["The lungs are clear."])
    assert np.isnan(single.pop("cider"))
    assert list(single.values()) == pytest.approx([1] * 5)


@pytest.mark.parametrize(
    ("candidates", "references", "message"),
    [
        (["a"], ["a", "b"], "1 candidates and 2 references"),
        ("ab", ["a", "b"], "candidates is a str"),
        (["a"], {"id": "a"}, "references is a dict"),
        (["a"], [["a", "b"]], r"references\[0\] is a list"),
    ],
)
def test_bad_input_is_named(candidates, references, message):
    with pytest.raises(MedtasksError, match=message):
        report_scores(candidates, references)


def test_distinct_share():
    weights = np.array([[1.0, 1, 1, 1], [3, 1, 0, 0], [0, 0, 0, 0]])
    assert distinct_share(text_ids("abaa"), weights) == pytest.approx([0.5, 1, np.nan], nan_ok=True)


def test_importing_the_metrics_loads_no_heavy_library():
    code = "import sys, medtasks.metrics; print(*{'evaluate', 'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.parametrize(
    ("cleaning", "text", "expected"),
    [
        ("r2gen", "1. No effusion... 2. Heart's size: top-normal.", "no effusion . hearts size top-normal ."),
        ("r2gen", "Clear. . Stable and/or (old)", "clear .  . stable andor old ."),
        ("r2gen", "Clear.\nStable.", "clear\nstable ."),
        ("r2gen_mimic", "Clear.\n Since ___,  stable..........", "clear . since  stable ."),
        ("motor", 'No "mass";\n(old), top-normal.', "no mass old , top-normal"),
        ("motor", "word " * 100, " ".join(["word"] * 90)),
        ("none", " As  Is. ", " As  Is. "),
    ],
)
def test_cleanings(cleaning, text, expected):
    assert clean(text, cleaning) == expected


def test_a_misspelt_cleaning_is_named():
    with pytest.raises(OptionError, match="Did you mean 'r2gen'"):
        clean("", "R2Gen")
