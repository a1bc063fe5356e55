"""Finding a source's files, however the release was unzipped, linked or copied."""

import filecmp
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from medtasks.core.errors import DataError

MAX_DEPTH = 4  # folders between a source's folder and what `find` looks for
_CROWD = 64  # more sub-folders than this are a release's patients or studies, with no annotation file below
_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})


def find(folder: Path, *names: str) -> Path:
    """The file or sub-folder nearest the top that has one of `names`.

    A name is matched in any letter case, and may be a glob or end a path: "Data_Entry*.csv", "test/NORMAL".
    At one depth, an earlier name is preferred. Two different matches of one name are an error.
    """
    found = find_optional(folder, *names)
    if found is None:
        raise DataError(f"{folder} has no {' or '.join(names)}. Unpack the whole release into that folder.")
    return found


def find_optional(folder: Path, *names: str) -> Path | None:
    """As `find`, but None if there is no match."""
    matches = _nearest(folder, names)
    return _only(matches) if matches else None


def contains(folder: Path, *names: str) -> bool:
    """Whether anything has one of `names`, as `find` matches them."""
    return bool(_nearest(folder, names))


def _nearest(folder: Path, names: Sequence[str]) -> list[Path]:
    level = [_Folder.at(folder)]
    for _ in range(MAX_DEPTH + 1):
        listings = [(parent, parent.entries()) for parent in level]
        for name in names:
            if matches := [
                Path(entry.path) for _, entries in listings for entry in entries if _matches(entry, name.lower())
            ]:
                return matches
        families = (list(parent.children(entries)) for parent, entries in listings)
        level = [child for family in families if len(family) <= _CROWD for child in family]
    return []


def subfolders(folder: Path) -> list[Path]:
    """The folders directly in `folder`, sorted."""
    top = _Folder.at(folder)
    return [child.path for child in top.children(top.entries())]


def holders(folder: Path, name: re.Pattern[str], depth: int = MAX_DEPTH + 1) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each folder that holds sub-folders with such a `name`, with those. A release may come in several parts."""
    named, others = list[Path](), list[Path]()
    for child in subfolders(folder):
        (named if name.fullmatch(child.name) else others).append(child)
    if named:
        yield folder, named
    for child in others if depth else ():
        yield from holders(child, name, depth - 1)


def walk(folder: Path, *suffixes: str) -> list[Path]:
    """The files at any depth whose names end in one of `suffixes` (".png", ".nii.gz") in any case, sorted."""
    endings = tuple(suffix.lower() for suffix in suffixes)
    files: list[Path] = []
    waiting = [_Folder.at(folder)]
    while waiting:
        parent = waiting.pop()
        entries = parent.entries()
        files += [parent.path / e.name for e in entries if e.name.lower().endswith(endings) and not _is_folder(e)]
        waiting += parent.children(entries)
    return sorted(files, key=lambda path: path.parts)


def index(folder: Path, *suffixes: str, key: Callable[[Path], str] = lambda path: path.name.lower()) -> dict[str, Path]:
    """What `walk` finds, by lower-case name or another `key`. Two different files with one key are an error."""
    files: dict[str, Path] = {}
    for path in walk(folder, *suffixes):
        first = files.setdefault(key(path), path)
        if first is not path:
            _only([first, path])
    return files


def inside(folder: Path, relative: str, place: str) -> Path:
    """The path that an annotation file names. Only its text is judged, so links in `folder` may lead anywhere."""
    text = relative.strip().replace("\\", "/")
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or text.startswith("/") or parts[0][1:2] == ":" or "\0" in text:
        raise DataError(f"{place}: {relative!r} is not a path inside {folder}. Give it relative to that folder.")
    return folder / "/".join(parts)


class _Folder(NamedTuple):
    path: Path
    trail: tuple[str, ...]  # the real paths of the folders that led here, this one last

    @classmethod
    def at(cls, path: Path) -> "_Folder":
        return cls(path, (os.path.realpath(path),))

    def entries(self) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.path) as entries:
                kept = [e for e in entries if not e.name.startswith((".", "~$")) and e.name.lower() not in _LITTER]
        except OSError as error:
            raise DataError(
                f"Cannot list {self.path}: {error.strerror}. Check the path and its permissions."
            ) from error
        return sorted(kept, key=lambda entry: entry.name)

    def children(self, entries: Iterable[os.DirEntry[str]]) -> Iterator["_Folder"]:
        for entry in filter(_is_folder, entries):
            real = f"{self.trail[-1]}{os.sep}{entry.name}"
            if entry.is_symlink():
                real = os.path.realpath(real)
                if any(Path(passed).is_relative_to(real) for passed in self.trail):
                    continue
            yield _Folder(self.path / entry.name, (*self.trail, real))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _matches(entry: os.DirEntry[str], pattern: str) -> bool:
    if not fnmatchcase(entry.name.lower(), pattern.rpartition("/")[2]):
        return False
    return Path(entry.path.lower()).match(pattern)


def _only(paths: list[Path]) -> Path:
    first, *others = paths
    for other in others:
        copies = first.is_file() and other.is_file() and filecmp.cmp(first, other, shallow=False)
        if not copies and os.path.realpath(first) != os.path.realpath(other):
            raise DataError(f"Cannot choose between {first} and {other}. Move one out of the source's folder.")
    return first
