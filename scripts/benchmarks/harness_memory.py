"""Peak memory of `lm_eval --model hf-multimodal` at 200 and 2,000 radiographs.

The model is a tiny random one, so that neither its weights nor its time can hide ours.
"""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from medtasks.sources.radiographs import NIH_LABELS
from medtasks.sources.samples.anatomy import radiograph
from tests.support.models import save_tiny_model

SMALL, LARGE = 200, 2000
MAX_MEMORY_RATIO = 1.15


def write_radiographs(folder: Path, count: int) -> None:
    """Separate files of the release's 1024² pixels."""
    (folder / "images").mkdir(parents=True)
    names = [f"{number:08}_000.png" for number in range(count)]
    radiograph("memory", size=1024).image.save(folder / "images" / names[0])
    film = (folder / "images" / names[0]).read_bytes()
    for name in names[1:]:
        (folder / "images" / name).write_bytes(film + name.encode())  # or equal requests would be answered once
    rows = [f"{name},{NIH_LABELS[number % len(NIH_LABELS)]},{number}" for number, name in enumerate(names)]
    (folder / "Data_Entry_2017.csv").write_text("\n".join(["Image Index,Finding Labels,Patient ID", *rows]))
    (folder / "test_list.txt").write_text("\n".join(names))


def run(scratch: Path, count: int) -> float:
    """The peak memory in MB of one `lm_eval` process."""
    line = [sys.executable, "-m", "lm_eval", "--model", "hf-multimodal", "--device", "cpu", "--batch_size", "8"]
    line += ["--model_args", f"pretrained={scratch / 'model'},reply_store=False", "--gen_kwargs", "max_gen_toks=2"]
    line += ["--tasks", "motor_diagnosis_chestxray14", "--metadata", f"data_dir={scratch / str(count)}"]
    line += ["--output_path", str(scratch / "runs")]
    with (scratch / "log").open("w") as log:
        _, status, usage = os.wait4(subprocess.Popen(line, stdout=log, stderr=log).pid, 0)
    if status:
        sys.exit((scratch / "log").read_text())
    return usage.ru_maxrss / 1024


def main() -> bool:
    with TemporaryDirectory() as name:
        scratch = Path(name)
        # In a process of its own: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(save_tiny_model, scratch / "model").result()
        for count in (SMALL, LARGE):
            write_radiographs(scratch / str(count) / "nih_chestxray14", count)
        small, large = run(scratch, SMALL), run(scratch, LARGE)
    print(f"peak memory: {large:,.0f} MB at {LARGE:,}, {small:,.0f} MB at {SMALL}: {large / small:.3f}×")
    return large / small <= MAX_MEMORY_RATIO


if __name__ == "__main__":
    sys.exit(not main())
