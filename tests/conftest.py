import gc
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from tempfile import mkdtemp

import pytest
import submitit  # noqa: F401  Importing it closes all log handlers, and under `capsys` absl's would close pytest's stream.
from filelock import FileLock
from hypothesis import settings

from medtasks.core.hashing import digest, file_digest
from medtasks.core.notices import notify
from medtasks.sources import samples
from medtasks.sources.catalog import SOURCES
from medtasks.sources.samples import write_sample

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Put the files with the greatest share of slow tests first, so that no worker is left with them at the end."""
    marks = defaultdict(list)
    for item in items:
        marks[item.path].append(item.get_closest_marker("slow") is not None)
    shares = {path: fmean(slow) for path, slow in marks.items()}
    items.sort(key=lambda item: -shares[item.path])


def pytest_collection_finish():
    gc.freeze()  # or every full collection scans all of torch and transformers


@pytest.fixture(scope="session")
def shared():
    """The folder of real files and reference cases, which is not part of the repository."""
    if not os.environ.get("MEDTASKS_TEST_DATA"):
        pytest.skip("MEDTASKS_TEST_DATA is not set")
    return Path(os.environ["MEDTASKS_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """`built(name, build, *files)` is a folder that `build` fills once for all workers. Tests only read it.

    MEDTASKS_TEST_CACHE names a place that keeps these between runs, until one of their `files` changes.
    """
    own = tmp_path_factory.getbasetemp()
    home = Path(os.environ.get("MEDTASKS_TEST_CACHE") or (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own))

    def once(name, build, *files):
        folder = home / digest(*map(file_digest, map(Path, files)))[:8] / name
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not (done := folder.with_suffix(".done")).exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                done.touch()
        return folder

    return once


@pytest.fixture(scope="session")
def laid_out(shared, built):
    """A data root with every source in its release's layout."""
    tool = shared / "tools/lay_out_sources.py"
    return built("laid_out", lambda root: subprocess.run([sys.executable, tool, root], check=True), tool)


@pytest.fixture(scope="session")
def sample(built):
    """`sample("chexpert", …)` is a data root with the sample of those sources, or of all."""
    root = built("sample", lambda _: None, *sorted(Path(samples.__file__).parent.glob("*.py")))

    def with_sources(*names):
        with FileLock(root.with_suffix(".lock")):
            if absent := [name for name in names or SOURCES if not (root / name).exists()]:
                write_sample(root, *absent)
        return root

    return with_sources


@pytest.fixture(scope="session")
def tiny_model(built):
    """The folder of a one-layer random model that `hf-multimodal` loads."""
    from tests.support import models

    return built("tiny_model", models.save_tiny_model, models.__file__)


@pytest.fixture(scope="session")
def cli():
    """`cli("list")` runs the installed `medtasks`, or another of this environment's programs, in a new process."""

    def run(*arguments, program="medtasks", **keywords):
        line = [Path(sys.executable).with_name(program), *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, check=False, **keywords)

    return run


@pytest.fixture
def no_survey(monkeypatch):
    """After each run the harness starts pip and the compilers, to record their versions. This spares a test that."""
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda _: None)


@pytest.fixture(scope="session")
def _caches(tmp_path_factory):
    """The home of each test's cache. `mktemp` would list all the earlier ones for each test."""
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, _caches):
    """No test sees the user's data or caches, or another test's warnings."""
    monkeypatch.delenv("MEDTASKS_DATA", raising=False)
    monkeypatch.setenv("MEDTASKS_CACHE", mkdtemp(dir=_caches))
    notify.cache_clear()


@pytest.fixture(scope="session")
def smolvlm(built):
    """The folder of the pretrained SmolVLM-256M, at one tile."""
    from tests.support.models import save_one_tile_model

    return built("smolvlm", save_one_tile_model)
