import json

import numpy as np
import pytest
from scipy import stats

import medtasks
from tests.support.results import quiz, run_of
from tests.support.running import command

RIGHT = np.arange(200) % 10 < 7


@pytest.mark.parametrize("each", [1, 4])
def test_the_size_is_that_of_scipys_interval_whatever_each_patient_repeats(each):
    pilot = run_of(quiz(RIGHT.repeat(each), np.arange(200).repeat(each)))
    [size] = medtasks.plan(trial=pilot, width=5).patients
    low, high = stats.binomtest(round(0.7 * size.patients), size.patients).proportion_ci(method="wilson")
    assert 100 * (high - low) == pytest.approx(5, rel=0.02)


@pytest.mark.parametrize(
    ("right", "flags", "said"),
    [
        (RIGHT, "--width 5", "accuracy 5 wide needs about 1,"),
        (RIGHT, "--width 5 --metrics auroc", "no main metric auroc"),
        (RIGHT, "--width 200", "only from 0 to 100"),
        (RIGHT, "--width 0", "above 0"),
        (RIGHT, "", "--tasks to size a run"),
        (RIGHT[:8], "--width 5", "too few patients"),
        ([1] * 50, "--width 5", "scores the same"),
    ],
)
def test_the_command_needs_no_data_and_says_what_it_cannot_plan(tmp_path, capsys, right, flags, said):
    run_of(quiz(right)).save(tmp_path / "run")
    done = command(capsys, "plan", "--from", tmp_path / "run", *flags.split())
    assert said in done.out + done.err
    if not done.code:
        assert json.loads(command(capsys, "plan", "--from", tmp_path / "run", *flags.split(), "--json").out)["studies"]
