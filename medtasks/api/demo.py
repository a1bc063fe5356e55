"""Runs a small model on the sample, to show that everything works."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tqdm import tqdm

from medtasks.api.arguments import Place, as_path
from medtasks.api.results import write_report
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.messages import say, silenced
from medtasks.harness.command_line import count_gpus
from medtasks.harness.one_tile import save_one_tile_model
from medtasks.protocol.catalog import catalog
from medtasks.runs.run import Run
from medtasks.runs.storage import read_run
from medtasks.sources.catalog import SOURCES
from medtasks.sources.root import DataRoot
from medtasks.sources.sampling import write_sample

REPLY_TOKENS = 24  # with each task's `demo_items`, this keeps the demo under ten minutes on two cores
_BAR = re.compile(r"Running generate_until.*?(\d+)/\d+")  # the harness's own, in its log


def demo(out: Place = "medtasks-demo", *, model: str | None = None, quiet: bool = False) -> tuple[Run, Path]:
    """Run SmolVLM-256M on a few sample items of every task. Return the run and its report's page.

    Parameters
    ----------
    out : path, default "medtasks-demo"
        A new folder, or an earlier demo's.
    model : str, optional
        Another model that `hf-multimodal` loads.
    """
    folder = as_path(out).absolute()
    data, saved = folder / "data", folder / "run"
    if folder.exists() and any(folder.iterdir()) and not any(map(DataRoot(data).is_sample, SOURCES)):
        raise OptionError(f"{folder} holds something other than an earlier demo. Give --out a new folder.")
    with silenced(quiet):
        say(f"Writing the sample to {data}")
        write_sample(data)
        model = model or str(save_one_tile_model(folder / "SmolVLM-256M-one-tile"))
        shutil.rmtree(saved, ignore_errors=True)
        items = {name: spec.demo_items for name, spec in catalog().tasks.items() if spec.method == "generation"}
        _follow(_lm_eval(model, items, data, saved), sum(items.values()), folder / "lm_eval.log")
        run = read_run(saved)
        return run, write_report(run, folder / "report.html", data_dir=data)[0]


def _lm_eval(model: str, items: dict[str, int], data: Path, saved: Path) -> list[str]:
    return [
        *(sys.executable, "-m", "lm_eval", "--model", "hf-multimodal", "--apply_chat_template"),
        *("--model_args", json.dumps({"pretrained": model, "dtype": "float32"})),
        *("--device", "cuda" if count_gpus() else "cpu", "--gen_kwargs", f"max_gen_toks={REPLY_TOKENS}"),
        *("--tasks", ",".join(items), "--metadata", json.dumps({"data_dir": str(data)})),
        *("--samples", json.dumps({name: list(range(count)) for name, count in items.items()})),
        *("--log_samples", "--output_path", str(saved)),
    ]


def _follow(command: list[str], items: int, log: Path) -> None:
    """Run the harness with its output in a file, and show one progress bar in its place."""
    say(f"Running lm_eval, which writes to {log}")
    with (
        log.open("w", encoding="utf-8") as file,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8") as process,
        tqdm(total=items, desc="Items", mininterval=1 if sys.stderr.isatty() else 60) as bar,
    ):
        for line in process.stdout or ():
            file.write(line)
            if found := _BAR.search(line):
                bar.update(int(found[1]) - bar.n)
    if process.returncode:
        raise MedtasksError(f"lm_eval failed. Its log, {log}, ends:\n{log.read_text('utf-8')[-1000:]}")
