"""Writes the sample: a data root that needs no download."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from medtasks.core.errors import DataError
from medtasks.core.messages import progress
from medtasks.sources.catalog import SOURCES
from medtasks.sources.root import SAMPLE_MARK, DataRoot


def write_sample(root: Path, *names: str) -> None:
    """Write these sources, or all. An earlier sample is replaced, and real data never is."""
    from medtasks.sources.samples import WRITERS, questions, signals  # noqa: F401  They declare every writer.

    names = names or tuple(SOURCES)
    if real := [name for name in names if (root / name).exists() and not DataRoot(root).is_sample(name)]:
        raise DataError(f"{root} already holds {', '.join(real)}. Write the sample to another folder.")
    root.mkdir(parents=True, exist_ok=True)
    for name in progress(names, "Writing the sample"):
        with TemporaryDirectory(dir=root, prefix=".") as scratch:
            folder = Path(scratch, name)
            folder.mkdir()
            WRITERS[name](folder)
            (folder / SAMPLE_MARK).write_text("Made by `medtasks data sample`. Its findings and labels are invented.\n")
            shutil.rmtree(root / name, ignore_errors=True)
            folder.rename(root / name)
