"""Draws a run's pictures from the reader's data root. A run may come from anyone, and may name any file."""

import base64
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from medtasks.core.errors import MedtasksError
from medtasks.core.images import ImageRef
from medtasks.core.messages import progress
from medtasks.exchange.public import PublicResult
from medtasks.media import load_image, render
from medtasks.sources.catalog import SOURCES
from medtasks.sources.root import DataRoot
from medtasks.sources.tables import embedded_images

T = TypeVar("T")

MOST_IN_THE_PAGE = 300
SIDES = (1024, 704)  # a grainy picture takes the second, or it would fill the room of several items
_STARTS = {".png": re.compile(rb"\x89PNG.{20}\x08[\x00\x02]", re.DOTALL), ".jpg": re.compile(rb"\xff\xd8\xff")}
_USUAL_BYTES = 60_000
_LARGEST = {"side": 4096, "rows": 16, "columns": 16}  # of the keywords that set a picture's size
_LONGEST = {"genes": 500, "levels": 500, "sequence": 10_000, "masks": 16}
_MOST_CHARACTERS = 2_000_000  # of all a picture's keywords


class Omission(Enum):
    """Why a picture is left out."""

    NO_ROOT = "no data root is set (set MEDTASKS_DATA, or pass --metadata data_dir=DIR)"
    ELSEWHERE = "the file is not under your data root"
    OTHER_DATA = "only one of the run and your data root holds sample data"
    OTHER_FILE = "the file under your data root is not known to be the one that the model saw"
    RESTRICTED = "the source is your own, or may not be passed on (--include-restricted adds it)"
    UNDRAWABLE = "the file is faulty, or this release cannot draw it"


Addresses = dict[ImageRef, str | Omission]


class Pictures:
    """Up to `MOST_IN_THE_PAGE` pictures go into the page. More than that all go into `folder`, beside it."""

    def __init__(self, root: DataRoot, restricted: bool, folder: Path) -> None:
        self._root, self._restricted, self.folder = root, restricted, folder
        self._source = cache(DataRoot.source)
        self._extracted: dict[Path, tuple[dict[str, Path], Iterator[Path]]] = {}  # by source: so far, and the rest

    def addresses(self, wanted: Sequence[tuple[ImageRef, PublicResult, str | None]]) -> list[str | Omission]:
        """Return each picture's address, or why it is left out. Each comes with the run's hash of its files."""
        self._clear()
        copies = [self._own_ref(ref, result) for ref, result, _ in wanted]
        found = list(_in_threads("Checking pictures", _if_same, copies, wanted))
        refs = {ref: result for ref, (_, result, _) in zip(found, wanted, strict=True) if isinstance(ref, ImageRef)}
        are_many = len({ref for ref, _, _ in wanted}) > MOST_IN_THE_PAGE
        made = self._beside_the_page(refs) if are_many and refs else _within_the_page(list(refs))
        return [made[each] if isinstance(each, ImageRef) else each for each in found]

    def _beside_the_page(self, refs: Mapping[ImageRef, PublicResult]) -> Addresses:
        """Fill the folder. A release's own file is linked, if a browser shows it as the model saw it."""
        self.folder.mkdir(0o700 if self._restricted else 0o777, parents=True, exist_ok=True)
        self.folder.chmod(self.folder.stat().st_mode & (0o700 if self._restricted else 0o777))
        made, address = Addresses(), quote(self.folder.name)
        for ref, result in refs.items():
            if _is_released(result) and (suffix := _browser_suffix(ref)):
                name = f"picture-{len(made)}{suffix}"
                os.symlink(ref.files[0].absolute(), f"{self.folder}/{name}")  # noqa: PTH211 (quicker than pathlib)
                made[ref] = f"{address}/{name}"
        for ref, encoded in _drawn([ref for ref in refs if ref not in made]):
            if isinstance(encoded, Omission):
                made[ref] = encoded
            else:
                name = f"picture-{len(made)}.webp"
                (self.folder / name).write_bytes(encoded)
                made[ref] = f"{address}/{name}"
        return made

    def _clear(self) -> None:
        """Remove an earlier report's pictures, which this one's readers may not be meant to see."""
        for path in self.folder.glob("picture-*"):
            path.unlink()
        with suppress(OSError):
            self.folder.rmdir()

    def _own_ref(self, ref: ImageRef, result: PublicResult) -> ImageRef | Omission:
        """Return a picture as drawn from the reader's files."""
        files = []
        for path in ref.files:
            if isinstance(found := self._own_copy(path, result), Omission):
                return found
            files.append(found)
        if ref.parameters and _is_absurd(ref.parameters):
            return Omission.UNDRAWABLE
        return ImageRef(ref.picture, tuple(files), ref.parameters)

    def _own_copy(self, path: Path, result: PublicResult) -> Path | Omission:
        if self._root.path is None:
            return Omission.NO_ROOT
        if not (found := next(self._candidates(self._root.path, path, result), None)):
            return Omission.ELSEWHERE
        root, source, own = found
        if own != path and root.is_sample(source) != ("sample" in result.stamps):
            return Omission.OTHER_DATA  # the sample's invented files may bear real files' names
        return own if self._restricted or self._source(root, source).shareable else Omission.RESTRICTED

    def _candidates(self, root: Path, path: Path, result: PublicResult) -> Iterator[tuple[DataRoot, str, Path]]:
        """Yield each of the reader's files that a path may stand for, after its source's root and name.

        As in an annotation file, only the path's text is judged: the links under the root are the reader's own.
        """
        parts, top = path.parts, len(root.parts)
        sources = [at for at, part in enumerate(parts[:-1]) if at and (part in SOURCES or part in result.sources)]
        if parts[:top] == root.parts and len(parts) > top and _is_there(root, parts[top:]):
            start = next((at for at in sources if at >= top), top)  # the run's root may lie within the reader's
            yield DataRoot(Path(*parts[:start])) if start > top else self._root, parts[start], path
        for start in sources:
            if _is_there(root, parts[start:]):
                yield self._root, parts[start], root.joinpath(*parts[start:])
        is_source = len(parts) - 2 in sources and _is_there(root, parts[-2:-1])
        if is_source and (copy := self._embedded(root / parts[-2], path.name)):
            yield self._root, parts[-2], copy

    def _embedded(self, folder: Path, name: str) -> Path | None:
        """Return the cache's copy of an image in the reader's Parquet files, whose name is its content's hash."""
        found, rest = self._extracted.setdefault(folder, ({}, embedded_images(folder)))
        with suppress(MedtasksError, OSError):
            while name not in found and (copy := next(rest, None)):
                found[copy.name] = copy
        return found.get(name)


def _within_the_page(refs: Sequence[ImageRef]) -> Addresses:
    return {
        ref: each if isinstance(each, Omission) else f"data:image/webp;base64,{base64.b64encode(each).decode()}"
        for ref, each in _drawn(refs)
    }


def _drawn(refs: Sequence[ImageRef]) -> Iterator[tuple[ImageRef, bytes | Omission]]:
    return zip(refs, _in_threads("Drawing pictures", _encoded, refs), strict=True)


def _in_threads(doing: str, work: Callable[..., T], *columns: Sequence[Any]) -> Iterator[T]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from progress(pool.map(work, *columns), doing, len(columns[0]))


def _if_same(own: ImageRef | Omission, wanted: tuple[ImageRef, PublicResult, str | None]) -> ImageRef | Omission:
    """Return the reader's copy of a picture, unless its files may differ from those that the model saw."""
    ref, result, contents = wanted
    if isinstance(own, Omission):
        return own
    if not (contents and own.files):  # Without a hash, only a release's names mean the same files under every root.
        return own if own.files == ref.files or _is_released(result) else Omission.OTHER_FILE
    try:
        return own if own.files_digest() == contents else Omission.OTHER_FILE
    except OSError:
        return Omission.UNDRAWABLE


def _is_there(root: Path, parts: Sequence[str]) -> bool:
    return ".." not in parts and os.path.exists("/".join([str(root), *parts]))  # noqa: PTH110 (quicker than pathlib)


def _is_absurd(parameters: Mapping[str, Any]) -> bool:
    """Whether drawing would take far more time or memory than any task's picture does."""

    def exceeds(name: str, value: Any) -> bool:
        if isinstance(value, Mapping):
            return _is_absurd(value)
        if name in _LARGEST:
            return not (isinstance(value, int) and 0 < value <= _LARGEST[name])
        return name in _LONGEST and isinstance(value, str | list | tuple) and len(value) > _LONGEST[name]

    is_long = len(json.dumps(dict(parameters), default=str)) > _MOST_CHARACTERS
    return is_long or any(exceeds(*each) for each in parameters.items())


def _is_released(result: PublicResult) -> bool:
    return result.sources.keys() <= SOURCES.keys()


def _browser_suffix(ref: ImageRef) -> str | None:
    """Return the suffix of a picture that is one opaque 8-bit PNG or JPEG file, or else None."""
    if len(ref.files) == 1 and ref == ImageRef.of(load_image, *ref.files):
        with suppress(OSError), ref.files[0].open("rb", buffering=0) as file:
            file_start = file.read(26)
            return next((suffix for suffix, start in _STARTS.items() if start.match(file_start)), None)
    return None


def _encoded(ref: ImageRef) -> bytes | Omission:
    try:
        image = render(ref).copy()
    except (MedtasksError, OSError, ValueError, TypeError, LookupError, ArithmeticError):  # a keyword may hold anything
        return Omission.UNDRAWABLE
    for side in SIDES:
        image.thumbnail((side, side))
        image.save(encoded := io.BytesIO(), "WEBP", quality=70, method=1)
        if encoded.tell() <= _USUAL_BYTES:
            break
    return encoded.getvalue()
