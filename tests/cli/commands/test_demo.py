import re

import pytest

from medtasks.protocol.catalog import catalog
from tests.support.running import command


@pytest.mark.slow
def test_the_demo_scores_each_benchmark_as_it_goes_and_writes_the_report(capsys, tiny_model, tmp_path):
    done = command(capsys, "demo", "--out", tmp_path / "a dëmo, too", "--model", tiny_model)
    assert done.code == 0, done.err
    scored = [word for word in done.out.split() if word in catalog().tasks]
    assert {catalog().tasks[name].benchmark for name in scored} >= {"crossmed", "gemex", "med_mim", "motor", "multimed"}
    assert sorted(re.findall(r"\[\d/\d\] (\w+)", done.err)) == sorted(scored)
    assert "leaves out" not in done.err
    page = (tmp_path / "a dëmo, too/report.html").read_text()
    assert all(name in page for name in scored)


def test_the_demo_leaves_other_files_alone(capsys, tmp_path):
    (tmp_path / "run").mkdir()
    done = command(capsys, "demo", "--out", tmp_path)
    assert (done.code, [path.name for path in tmp_path.iterdir()]) == (1, ["run"])
    assert "Give --out a new folder" in done.err
