import json

import pytest

from tests.support.results import saved_run
from tests.support.running import command


@pytest.fixture
def saved(sample, tmp_path):
    return saved_run(tmp_path / "run", sample("vqa_rad"), ["multimed_vqa"])


def test_a_submission_is_verified_and_says_what_its_model_saw(capsys, sample, saved, tmp_path):
    file, page = tmp_path / "submission.json", tmp_path / "new folder" / "page.html"
    command(capsys, "submit", saved, "--out", file, "--seen", "vqa_rad=yes", "--model", "submitted")
    line = ["report", saved, file, saved, "--out", page, "--metadata", f"data_dir={sample('vqa_rad')}"]
    assert "page.tables.tex" in command(capsys, *line).out
    assert all(words in page.read_text() for words in ("2 runs compared", "vqa_rad yes", "Sample data."))

    edited = json.loads(file.read_text())
    edited["tasks"]["multimed_vqa"]["scores"]["accuracy"] += 1
    file.write_text(json.dumps(edited))
    assert "edited score" in command(capsys, *line).err


@pytest.mark.parametrize(
    ("out", "flags", "cause"),
    [
        ("results.json", [], "no HTML file"),
        ("page.html", ["--tasks", "multimed_disease"], "has no 'multimed_disease'"),
        ("page.html", ["--metadata", "cleaning=r2gen"], "Rescore a run"),
    ],
)
def test_a_mistake_gets_one_message_and_no_file(capsys, saved, tmp_path, out, flags, cause):
    done = command(capsys, "report", saved, "--out", tmp_path / out, *flags)
    assert (done.code, cause in done.err, list(tmp_path.iterdir())) == (1, True, [saved])


def test_pictures_come_from_the_root_that_the_reader_names(capsys, sample, saved, tmp_path):
    line, page = ["report", saved, "--out", tmp_path / "page.html"], tmp_path / "page.html"
    root = ["--metadata", f"data_dir={sample('vqa_rad')}"]
    for flags, has_pictures in ([], False), (root, True), ([*root, "--no-items"], False):
        assert command(capsys, *line, *flags).code == 0
        assert ("data:image/webp" in page.read_text()) == has_pictures


@pytest.mark.slow
def test_figures_are_written_and_named(capsys, saved, tmp_path):
    done = command(capsys, "report", saved, "--out", tmp_path / "page.html", "--figures", tmp_path / "figures")
    assert "as PDF and SVG: scores" in done.out
    assert (tmp_path / "figures" / "scores.pdf").read_bytes().startswith(b"%PDF")
