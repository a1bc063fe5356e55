"""Time `data check` and the scoring of a classifier's CSV on a user's table of 200,000 rows, and of a tenth."""

import contextlib
import io
import os
import sys
import tempfile
from pathlib import Path
from random import Random

from PIL import Image

from medtasks.cli.app import main as medtasks

ROWS = 200_000
MAX_GROWTH = 20  # in time and in memory, for ten times the rows
TASK = """
task: ward
medtasks:
  hooks: table.Table
  sources: [ward]
  arguments: {table: labels.csv, kind: labels, answer_column: [Effusion, Edema], id_column: accession,
              patient_column: mrn, attribute_columns: [sex, age]}
"""


def write(root: Path, count: int) -> None:
    random, image = Random(0), io.BytesIO()
    Image.new("L", (8, 8)).save(image, "PNG")
    (root / "ward").mkdir()
    labels, predictions = ["image,accession,mrn,sex,age,Effusion,Edema"], ["accession,Effusion,Edema"]
    for n in range(count):
        (root / f"ward/{n}.png").write_bytes(image.getvalue())
        found = ",".join(random.choices(["1", "0", ""], [2, 7, 1], k=2))
        labels.append(f"{n},{n:08},p{n // 3},{random.choice('FM')},{random.randrange(100)},{found}")
        predictions.append(f"{n:08},{random.random():.6f},{random.random():.6f}")
    for name, lines in ("ward/labels.csv", labels), ("predictions.csv", predictions), ("ward.yaml", [TASK]):
        (root / name).write_text("\n".join(lines))


def measured(*arguments: str) -> tuple[float, float]:
    """Run a command in a child process. Return its seconds of processor time, and its peak megabytes."""
    if not (child := os.fork()):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            os._exit(medtasks(list(arguments)))
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit(f"`medtasks {' '.join(arguments)}` failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def costs(count: int) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as root:
        write(Path(root), count)
        task = "--tasks", f"{root}/ward.yaml", "--metadata", f"data_dir={root}"
        return {
            "checked": measured("data", "check", *task),
            "scored": measured("score", "--predictions", f"{root}/predictions.csv", *task),
        }


def main(rows: int) -> bool:
    tenth, growths = costs(rows // 10), []
    for name, (seconds, peak) in costs(rows).items():
        slower, larger = seconds / tenth[name][0], peak / tenth[name][1]
        print(
            f"{rows:,} rows {name}: {seconds:.0f} s, {slower:.1f}× a tenth; {peak:,.0f} MB, {larger:.1f}× "
            f"(targets: under {MAX_GROWTH}×)"
        )
        growths += [slower, larger]
    return max(growths) < MAX_GROWTH


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else ROWS))
