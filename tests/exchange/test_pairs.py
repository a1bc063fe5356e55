import pytest

from medtasks.core.errors import OptionError
from medtasks.exchange.predictions import write_pairs
from medtasks.runs.run import Run
from tests.support.running import answered, prepare, read_rows


def run_of(root, names, replies):
    return Run.from_harness(
        root,
        {name: answered(prepare(name, root, limit=2, meteor=False), lambda _: next(replies)) for name in names},
        {},
    )


def test_uncleaned_pairs_are_saved_with_the_unread_ones(sample, tmp_path):
    replies = iter(["<think>So.</think>No\nedema!", "", "a", "b"])
    run = run_of(sample("mimic_cxr"), ["motor_report_mimic_cxr", "motor_retrieval_mimic_cxr"], replies)
    assert write_pairs(run, tmp_path / "pairs.jsonl") == 2
    assert read_rows(tmp_path / "pairs.jsonl") == [
        {"task": "motor_report_mimic_cxr", "id": item.id, "reference": item.target, "candidate": candidate}
        for item, candidate in zip(run.tasks["motor_report_mimic_cxr"].items, ["No edema!", ""], strict=True)
    ]


def test_a_run_with_no_reports_is_refused(sample, tmp_path):
    with pytest.raises(OptionError, match="no report task"):
        write_pairs(run_of(sample("mimic_cxr"), ["motor_diagnosis_mimic_cxr"], iter("ab")), tmp_path / "pairs.jsonl")
