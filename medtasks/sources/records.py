"""The rows of a release's JSON, Parquet or text file, each checked against the fields that it must have."""

import glob
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, TypeAdapter

from medtasks.core.errors import DataError, some
from medtasks.core.files import read_json, read_json_lines, validated
from medtasks.core.folders import cache_folder
from medtasks.media.decoding import decoding
from medtasks.sources import layout
from medtasks.sources.root import fetch_again
from medtasks.sources.tables import read_table

T = TypeVar("T")
RowId = Annotated[str, AfterValidator(lambda text: text.strip().removesuffix(".0"))]  # pandas writes 12 as 12.0

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Released(BaseModel, coerce_numbers_to_str=True):
    """A row as its release stores it. A subclass declares the fields, of which ids and answers may be numbers."""

    @classmethod
    def of(cls, value: object, place: str) -> Self:
        row: Self = validated(_adapter(cls), value, place)
        return row

    @classmethod
    def read(cls, *paths: Path | None) -> Iterator[tuple[str, Self]]:
        """Yield the place and values of each row in these files, with its text exactly as stored."""
        for path in filter(None, paths):
            for place, value in cls._values(path):
                yield place, cls.of(value, place)

    @classmethod
    def _values(cls, path: Path) -> Iterator[tuple[str, object]]:
        """`datasets` reads only Parquet, since elsewhere it turns a text such as "None" or "1.0" into others."""
        if path.suffix.lower() in (".json", ".jsonl"):
            return json_values(path)
        if path.suffix.lower() == ".parquet":
            return _parquet_values(path, cls)
        columns = [column.alias or name for name, column in cls.model_fields.items()]
        return ((row.place, row.cells) for row in read_table(path, columns, keep_spaces=True))


def json_values(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the place and value of each row of JSON Lines, or of a JSON list."""
    if path.suffix.lower() == ".jsonl":
        return read_json_lines(path)
    values = validated(_adapter(list[Any]), read_json(path), str(path))
    return ((f"{path}, row {number} (counting from 0)", value) for number, value in enumerate(values))


def sound_rows(path: Path | None, make: Callable[[Any, str], T | None]) -> tuple[list[T], list[str]]:
    """Return what `make` gives for the values and places of a training file, and the faults of the rows it refuses."""
    rows, faults = [], []
    for place, value in json_values(path) if path else ():
        try:
            rows.append(make(value, place))
        except DataError as error:
            faults.append(str(error))
    return [row for row in rows if row is not None], faults


def shards(folder: Path, split: str) -> list[Path]:
    """Return a split's Parquet files, which must be as many as names like test-00001-of-00003-….parquet say."""
    files = layout.index(folder, ".parquet", key=lambda path: "/".join(path.parts[-2:]))
    found = [path for path in files.values() if path.name.lower().startswith(split) or path.parent.name == split]
    if not found and split == "test":
        raise DataError(
            f"{folder} has no test*.parquet file, and pickles and Arrow caches are not read. {fetch_again(folder)}"
        )
    for path in found:
        stated = path.stem.partition("-of-")[2].partition("-")[0]
        if stated.isdecimal() and int(stated) != len(found):
            raise DataError(
                f"{folder} should have {int(stated)} {split} files, and has {some((p.name for p in found), 10)}. "
                "Download the rest, and remove any copies."
            )
    return found


def _parquet_values(path: Path, shape: type[Released]) -> Iterator[tuple[str, object]]:
    """Yield a Parquet file's rows, a few at a time. Images are not decoded."""
    from datasets import IterableDataset
    from pyarrow import parquet

    with decoding(path, "Parquet"):
        names, fields = parquet.read_schema(path).names, shape.model_fields
        if absent := [name for name, column in fields.items() if column.is_required() and name not in names]:
            raise DataError(f"{path} needs the columns {some(absent)}, and has {some(names, 20)}. Get it again.")
        present = [name for name in names if name in fields]
        cached = str(cache_folder("datasets"))
        rows = IterableDataset.from_parquet(glob.escape(str(path)), columns=present, batch_size=16, cache_dir=cached)
        values = (value for batch in rows.with_format("arrow").iter(16) for value in batch.to_pylist())
        yield from ((f"{path}, row {number}", value) for number, value in enumerate(values, start=1))
