import pytest

from medtasks.protocol.catalog import catalog
from tests.support.running import command


@pytest.mark.slow
def test_the_demo_scores_every_task_and_writes_the_report(capsys, tiny_model, tmp_path):
    done = command(capsys, "demo", "--out", tmp_path / "a dëmo, too", "--model", tiny_model)
    assert done.code == 0, done.err
    assert len(done.out.splitlines()) <= 35
    assert "Items: 100%" in done.err
    assert "leaves out" not in done.err
    assert set(done.out.split()) >= {name for name, spec in catalog().tasks.items() if spec.method == "generation"}
    assert "multimed_protein" in (tmp_path / "a dëmo, too/report.html").read_text()


def test_the_demo_leaves_other_files_alone(capsys, tmp_path):
    (tmp_path / "run").mkdir()
    done = command(capsys, "demo", "--out", tmp_path)
    assert (done.code, [path.name for path in tmp_path.iterdir()]) == (1, ["run"])
    assert "Give --out a new folder" in done.err
