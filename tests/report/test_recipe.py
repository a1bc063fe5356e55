import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from transformers import GenerationConfig

PAGE = Path(__file__).resolve().parents[2] / "docs/report.md"


@pytest.mark.slow
def test_the_documented_commands_go_from_two_models_to_a_leaderboard(laid_out, tiny_model, tmp_path):
    _, *recipe = re.findall(r"```sh\n(.*?)```", PAGE.read_text().partition("## From two models")[2], re.DOTALL)
    models = {size: str(shutil.copytree(tiny_model, tmp_path / size.lower())) for size in ("SMALL", "LARGE")}
    for folder in models.values():  # a random model would write until it is cut, and so get no rank
        GenerationConfig.from_pretrained(folder, exponential_decay_length_penalty=(2, 9.0)).save_pretrained(folder)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | models | {"PATH": path, "MEDTASKS_DATA": str(laid_out), "DEVICE": "cpu"}
    line = ["bash", "-euc", "".join(recipe)]
    done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("Verified:") == 3

    places, [credit] = (
        list(csv.DictReader((tmp_path / f"leaderboard.{name}.csv").read_text().splitlines()))
        for name in ("leaderboard", "controls")
    )
    assert {row["run"]: (row["rank"], row["tested"], row["unranked"]) for row in places} == {
        "small": ("1", "false", ""),
        "large": ("1", "false", ""),
        "small (blind)": ("", "false", "control"),
    }
    assert (credit["run"], credit["control"]) == ("small", "blind")
    assert str(tmp_path) not in (tmp_path / "leaderboard.html").read_text()
