import json

import pytest

from medtasks.runs.run import write_run
from tests.support.results import quiz, run_of
from tests.support.running import answered, command, prepare
from tests.support.servers import stub


def test_a_control_and_two_conditions(tmp_path, capsys):
    def task(right, **settings):
        return quiz([number < right for number in range(50)], **settings)

    write_run(run_of(task(40, name="related"), task(39, name="unrelated")), tmp_path / "plain")
    write_run(run_of(task(20, name="related", control="blind")), tmp_path / "blind")
    control = command(capsys, "compare", tmp_path / "plain", tmp_path / "blind", "--tasks", "related").out
    assert "accuracy 80.0% against 40.0%: difference 40.0 points, 95% interval" in control
    assert "gain over the blind control is 40 accuracy." in control
    for runs in [tmp_path / "plain"], [tmp_path / "plain"] * 2:
        conditions = command(capsys, "compare", *runs).out
        assert conditions.count("against") == 2
        assert "difference 2.0 points," in conditions
        assert "not separated" in conditions


def test_a_score_with_too_many_gaps_is_not_compared_on_the_rest(sample, tmp_path, capsys):
    with stub(lambda text: "no idea" if "mumble" in text else "8 8" if "fine" in text else "8 4") as judge:
        prepared = prepare("gemex_open", sample("gemex", "mimic_cxr"), judge_url=judge.url, judge_model="j")
        some = {item.id for item in prepared.items[::3]}
        write_run(run_of(answered(prepared, lambda item: "fine" if item.id in some else "poor")), tmp_path / "a")
        write_run(run_of(answered(prepared, lambda item: "mumble" if item.id in some else "poor")), tmp_path / "b")
    [found] = json.loads(command(capsys, "compare", tmp_path / "a", tmp_path / "b", "--json").out)["comparisons"]
    assert "ar_score is not compared" in " ".join(found["notes"])
    assert [gap for gap in found["differences"] if gap["metric"] == "ar_score" and gap["difference"] is not None] == []


@pytest.mark.parametrize(
    ("new", "margin", "code"),
    [(260, [], 1), (260, [5], 1), (260, [8], 0), (297, [], 0), (300, [], 0), (340, [], 0), (260, [-1], 2)],
)
def test_fail_if_worse_needs_the_whole_interval_beyond_the_margin(tmp_path, capsys, new, margin, code):
    """SciPy's paired t interval for 40 items lost of 400 is 7.0 to 13.0 points."""
    for name, right in ("new", new), ("old", 300):
        write_run(run_of(quiz([number < right for number in range(400)]), model=name), tmp_path / name)
    done = command(capsys, "compare", tmp_path / "new", tmp_path / "old", "--fail-if-worse", *margin)
    assert done.code == code
    assert ("quiz is worse: accuracy by at least" in done.err) == (code == 1)
