"""Jobs that start together on an empty cache."""

import os
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet
from scipy import sparse

from tests.support.signals import counts, write_cells

JOBS = 4
JOB = """
import sys
from hashlib import sha256
from pathlib import Path

import anndata, pyarrow.parquet
from medtasks.sources.questions import read_parquet
from medtasks.sources.single_cell import CellFile

print("ready", flush=True)
input()
file = CellFile(Path(sys.argv[1]))
print(round(sum(file.expression.of(row).sum() for row in range(len(file.names)))))
print(*(sha256(asked.path.read_bytes()).hexdigest() for asked in read_parquet(Path(sys.argv[2]), "test")))
"""


@pytest.mark.slow
def test_each_job_reads_whole_copies_and_one_of_each_remains(tmp_path):
    matrix, images = counts(), [np.random.default_rng(seed).bytes(2**18) for seed in range(40)]
    cells = write_cells(tmp_path, sparse.csc_matrix(matrix))
    rows = [{"image": {"bytes": image}, "question": "is it?", "answer": "yes"} for image in images]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "test.parquet")

    line, pipes = [sys.executable, "-c", JOB, cells, tmp_path], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    jobs = [subprocess.Popen(line, text=True, **pipes) for _ in range(JOBS)]
    assert [job.stdout.readline() for job in jobs] == ["ready\n"] * JOBS
    for job in jobs:
        print(file=job.stdin, flush=True)

    expected = [str(round(matrix.sum())), *(sha256(image).hexdigest() for image in images)]
    assert [job.communicate()[0].split() for job in jobs] == [expected] * JOBS
    kept = [path for path in Path(os.environ["MEDTASKS_CACHE"]).rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert len(kept) == len(images) + 1
