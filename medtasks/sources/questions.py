"""A question about one image, and the Parquet files in which the Hugging Face hub keeps such questions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, TypeAdapter

from medtasks.core.errors import DataError, some
from medtasks.core.files import validated
from medtasks.core.item import Attributes
from medtasks.core.prose import prose
from medtasks.sources import layout
from medtasks.sources.root import fetch_again
from medtasks.sources.tables import cached_image

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Tidied = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


@dataclass(frozen=True, slots=True)
class Asked:
    image: str  # a name that is the same wherever the source lies
    path: Path
    question: str
    answer: str
    closed: bool
    organ: str = ""  # empty where the source does not say, as is the patient
    patient: str = ""
    source_id: str | None = None
    attributes: Attributes = field(default_factory=dict, compare=False)  # besides its kind and organ


class Entry(BaseModel):
    """What every release's rows have. A few of their answers are numbers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    question: Annotated[Text, AfterValidator(prose)]
    answer: Annotated[Text, AfterValidator(prose)]
    qid: str | None = None


class _Embedded(BaseModel):
    content: bytes = Field(alias="bytes", min_length=1)


class _ParquetEntry(Entry):
    image: _Embedded


_PARQUET_ENTRY = TypeAdapter(_ParquetEntry)


def is_yes_or_no(answer: str) -> bool:
    return answer.rstrip(".").lower() in ("yes", "no")


def read_parquet(folder: Path, split: str) -> Iterator[Asked]:
    """Yield a split's questions. Each image is named by its content and copied, undecoded, to the cache."""
    split = "validation" if split == "val" else split
    positions = count()
    for path in _shards(folder, split):
        for number, row in enumerate(_rows(path), start=1):
            entry = validated(_PARQUET_ENTRY, row, f"{path}, row {number}")
            image = cached_image(entry.image.content, folder.name)
            source_id = f"{folder.name}/{split}/{next(positions)}"  # its index in the hub's split
            yield Asked(
                image.stem, image, entry.question, entry.answer, is_yes_or_no(entry.answer), source_id=source_id
            )


def _shards(folder: Path, split: str) -> list[Path]:
    """Return a split's files, which must be as many as names like test-00001-of-00003-….parquet say."""
    files = layout.index(folder, ".parquet", key=lambda path: "/".join(path.parts[-2:]))
    shards = [path for path in files.values() if path.name.lower().startswith(split) or path.parent.name == split]
    if not shards and split == "test":
        raise DataError(
            f"{folder} has no test*.parquet file, and pickles and Arrow caches are not read. {fetch_again(folder)}"
        )
    for path in shards:
        stated = path.stem.partition("-of-")[2].partition("-")[0]
        if stated.isdecimal() and int(stated) != len(shards):
            raise DataError(
                f"{folder} should have {int(stated)} {split} files, and has {some((p.name for p in shards), 10)}. "
                "Download the rest, and remove any copies."
            )
    return shards


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    columns = ["question", "answer", "image"]
    try:
        with ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            names = file.schema_arrow.names
            if not set(columns) <= set(names):
                raise DataError(f"{path} needs the columns {some(columns)}, and has {some(names, 20)}. Get it again.")
            for batch in file.iter_batches(16, columns=columns, use_threads=False):
                yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(f"{path} is truncated, corrupt or not Parquet ({error}). Download it again.") from error
