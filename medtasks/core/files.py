"""Reading text and JSON within stated limits, making text read the same, and writing files whole or not at all."""

import gzip
import json
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated, Any, TypeVar
from unicodedata import normalize

from pydantic import AfterValidator, TypeAdapter, ValidationError
from pydantic_core import from_json

from medtasks.core.errors import DataError, some

T = TypeVar("T")

MAX_TEXT_BYTES = 2**30
_PIECE = 2**16


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A UTF-8 file, gzipped if its name says so, with line ends as `\\n`."""
    too_large = DataError(f"{path} is larger than the limit of {max_bytes // 2**20:,} MB. Is it the right file?")
    try:
        if path.stat().st_size > max_bytes:
            raise too_large
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            # In pieces, since one read up to the limit would reserve that much memory for the smallest file.
            text = "".join(islice(iter(partial(file.read, _PIECE), ""), max_bytes // _PIECE + 1))
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path} is a damaged gzip file ({error}). Download it again.") from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(text) > max_bytes:
        raise too_large
    return text


def read_json(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> Any:
    return _parse_json(read_text(path, max_bytes), str(path))


def read_json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each row with its place, such as "rows.jsonl, line 3". Empty lines are passed over."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            place = f"{path}, line {number}"
            yield place, _parse_json(line, place)


def _parse_json(text: str, place: str) -> Any:
    try:
        return from_json(text)  # refuses nesting past 200 levels
    except ValueError as error:
        raise DataError(f"{place} is not valid JSON: {error}. Correct it, or get the file again.") from error


def validated(shape: TypeAdapter[T], value: object, place: str) -> T:
    """`value` as the type `shape`, or an error that names each field at fault."""
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        raise DataError(f"{place}: {faults(error)}. Correct it, or get the file again.") from error


def faults(error: ValidationError) -> str:
    return some((f"{'.'.join(map(str, e['loc'])) or 'the value'}: {e['msg']}" for e in error.errors()), 3, "; ")


def make_private_folder(folder: Path) -> None:
    """Make a folder and its missing parents, for their owner alone. One that exists is left as it is."""
    for each in reversed([folder, *takewhile(lambda parent: not parent.exists(), folder.parents)]):
        each.mkdir(0o700, exist_ok=True)


@contextmanager
def written_whole(path: Path, public: bool = False) -> Iterator[Path]:
    """Give a scratch path that becomes `path` only when the block ends well. Safe beside other processes.

    Only its owner can read the file, unless it is `public`: then the umask decides.
    """
    if public:
        path.parent.mkdir(parents=True, exist_ok=True)
    else:
        make_private_folder(path.parent)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    scratch.touch(0o666 if public else 0o600)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str, public: bool = False) -> None:
    with written_whole(path, public) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json_lines(path: Path, rows: Iterable[object]) -> None:
    with written_whole(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def prose(text: str) -> str:
    """Join accents to their letters, and make no-break spaces plain. Not for paths, which must keep their bytes."""
    return normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


Prose = Annotated[str, AfterValidator(prose)]
