import json
import re
import shutil
from pathlib import Path

from medtasks.report import paper_table
from medtasks.runs.storage import read_run
from tests.support.results import saved_run
from tests.support.running import command


def test_the_command_prints_the_table_and_nothing_else(capsys, sample, tmp_path):
    saved = saved_run(tmp_path / "run", sample("vqa_rad"), ["multimed_vqa"])
    done = command(capsys, "table", saved, "--format", "LaTeX", "--metrics", "closed_accuracy,open_accuracy")
    assert done.out == paper_table([read_run(saved)], "latex", metrics=["closed_accuracy", "open_accuracy"])
    assert command(capsys, "table", saved).out.startswith("| Model |")
    assert "has the metric 'bleu'" in command(capsys, "table", saved, "--metrics", "bleu").err


def test_a_part_never_stands_under_the_wholes_heading(capsys, sample, tmp_path):
    whole = sample("vqa_rad", "slake", "path_vqa")
    shutil.copytree(whole / "vqa_rad", tmp_path / "one/vqa_rad")
    runs = [
        saved_run(tmp_path / name, root, ["multimed_vqa"], harness={"model": name}, limit=12)
        for name, root in (("all", whole), ("part", tmp_path / "one"))
    ]
    head, _, first, second, *_ = command(capsys, "table", *runs).out.splitlines()
    assert re.search(r"\| Medical VQA: .* \| Medical VQA, VQA-RAD only: ", head)
    assert (first.endswith("| – |"), second.split(" | ")[1]) == (True, "–")
    assert "multimed_vqa (VQA-RAD only) accuracy" in command(capsys, "table", *runs, "--format", "csv").out


def test_an_earlier_releases_part_is_headed_as_one(capsys, tmp_path):
    run = shutil.copytree(Path(__file__).parents[2] / "released/0.2/runs/every_scorer", tmp_path / "run")
    [file] = run.rglob("results*.json")
    saved = json.loads(file.read_text())
    del saved["configs"]["multimed_vqa"]["medtasks"]["setup"]["facts"]["sets"]["path_vqa"]
    file.write_text(json.dumps(saved))
    assert "VQA-RAD and SLAKE only" in command(capsys, "table", run, "--tasks", "multimed_vqa").out
