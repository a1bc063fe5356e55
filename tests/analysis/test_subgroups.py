import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_ind

from medtasks.analysis.subgroups import breakdowns
from medtasks.core.errors import OptionError
from medtasks.runs.run import write_run
from tests.support.results import quiz, run_of
from tests.support.running import command


def described(right, **attributes):
    task = quiz(right)
    rows = [
        {name: column[at] for name, column in attributes.items() if column[at] is not None} for at in range(len(right))
    ]
    return run_of(
        replace(task, items=[replace(item, attributes=row) for item, row in zip(task.items, rows, strict=True)])
    )


RIGHT = [n % 10 < 9 for n in range(200)] + [n % 10 < 7 for n in range(100)] + [True] * 4
SEX = ["M"] * 200 + ["F"] * 100 + [None] * 4


def test_each_subgroup_is_scored_and_the_gap_agrees_with_welch_s_test():
    [found] = breakdowns(described(RIGHT, sex=SEX), ["Sex"])
    assert [(g.name, g.values["accuracy"], g.patients, g.is_too_small) for g in found.subgroups] == [
        ("F", 70, 100, False),
        ("M", 90, 200, False),
        ("missing", 100, 4, True),
    ]
    women, missing = found.gaps
    welch = ttest_ind(100 * np.array(RIGHT[200:300]), 100 * np.array(RIGHT[:200]), equal_var=False)
    assert (found.reference, women.difference) == ("M", -20)
    assert women.interval == pytest.approx(tuple(welch.confidence_interval()), abs=0.7)
    assert women.p < 0.001
    assert (missing.interval, missing.p_holm) == (None, None)


def test_gaps_are_corrected_over_all_attributes_and_ages_are_banded():
    ages = [(17.9, 18, 59, 80)[n % 4] for n in range(304)]
    by_sex, by_age = breakdowns(described(RIGHT, sex=SEX, age=ages), ["sex", "age"])
    assert [group.name for group in by_age.subgroups] == ["0-17", "18-39", "40-59", "80+"]
    assert by_sex.gaps[0].p_holm == pytest.approx(4 * by_sex.gaps[0].p)


@pytest.mark.slow
def test_gaps_that_are_only_chance_are_seldom_called():
    draws = np.random.default_rng(0).random((100, 60)) < 0.7
    p_values = [breakdowns(described(row, sex=list("FM") * 30), ["sex"])[0].gaps[0].p for row in draws]
    assert np.mean(np.array(p_values) < 0.05) <= 0.1


def test_an_unknown_attribute_gets_those_that_there_are():
    with pytest.raises(OptionError, match=r"Did you mean 'sex'\? They have: sex"):
        breakdowns(described(RIGHT, sex=SEX), ["sexe"])


def test_the_command_and_the_frame(tmp_path, capsys):
    write_run(run := described(RIGHT, sex=SEX), tmp_path)
    text = command(capsys, "score", tmp_path, "--by", "sex").out
    assert "the subgroup is too small (4 of the 10 patients needed)" in text
    assert "-20.0 points (" in text
    [saved] = json.loads(command(capsys, "score", tmp_path, "--by", "sex", "--json").out)["subgroups"]
    assert [group["value"] for group in saved["subgroups"]] == [70, 90, 100]
    frame = run.scores(by="sex").query("metric == 'accuracy'")
    assert frame[["sex", "value", "patients", "remark"]].values.tolist()[::2] == [
        ["F", 70, 100, ""],
        ["missing", 100, 4, "too small"],
    ]
