"""Writes the sample: small stand-ins for the sources, in their own layouts, with invented findings on real anatomy.

Submissions hash these files, so no change may alter a byte of them.
"""

import pkgutil
import shutil
from collections.abc import Callable, Iterable
from importlib import import_module
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from medtasks.core.errors import DataError
from medtasks.core.files import write_text
from medtasks.core.messages import progress
from medtasks.sources.catalog import SOURCES
from medtasks.sources.root import SAMPLE_MARK, DataRoot

Writer = Callable[[Path], None]

_WRITERS: dict[str, Writer] = {}


def write_sample(root: Path, *names: str) -> None:
    """Write these sources, or all. An earlier sample is replaced, and real data never is."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        import_module(module.name)  # they declare the writers
    names = names or tuple(SOURCES)
    if real := [name for name in names if (root / name).exists() and not DataRoot(root).is_sample(name)]:
        raise DataError(f"{root} already holds {', '.join(real)}. Write the sample to another folder.")
    root.mkdir(parents=True, exist_ok=True)
    for name in progress(names, "Writing the sample"):
        with TemporaryDirectory(dir=root, prefix=".") as scratch:
            folder = Path(scratch, name)
            folder.mkdir()
            _WRITERS[name](folder)
            (folder / SAMPLE_MARK).write_text("Made by `medtasks data sample`. Its findings and labels are invented.\n")
            shutil.rmtree(root / name, ignore_errors=True)
            folder.rename(root / name)


def writes(source: str) -> Callable[[Writer], Writer]:
    """Declare the function that fills a source's folder."""
    return lambda writer: _WRITERS.setdefault(source, writer)


def made(path: Path) -> Path:
    """Return a file's path, having made its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_lines(path: Path, lines: Iterable[str]) -> None:
    write_text(path, "".join(f"{line}\n" for line in lines))


def write_parquet(path: Path, rows: list[dict[str, Any]]) -> None:
    from pyarrow import Table, parquet

    parquet.write_table(Table.from_pylist(rows), made(path))


def encoded(image: Image.Image, kind: str) -> bytes:
    image.save(file := BytesIO(), kind)
    return file.getvalue()
