"""Finding a source's files, however the release was unzipped, linked or copied."""

import filecmp
import os
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from medtasks.core.errors import DataError

MAX_DEPTH = 4  # folders between a source's folder and what `find` looks for
_CROWD = 64  # more sub-folders than this are a release's patients or studies, with no annotation file below
_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})


def find(folder: Path, *names: str) -> Path:
    """Return the file or sub-folder nearest the top that has one of `names`.

    A name is matched in any letter case, and may be a glob or end a path: "Data_Entry*.csv", "test/NORMAL".
    At one depth, an earlier name is preferred. Two different matches of one name are an error.
    """
    if found := find_optional(folder, *names):
        return found
    raise DataError(f"{folder} has no {' or '.join(names)}. Unpack the whole release into that folder.")


def find_optional(folder: Path, *names: str) -> Path | None:
    """As `find`, but None if there is no match."""
    matches = _nearest(folder, names)
    return _only(matches) if matches else None


def contains(folder: Path, *names: str) -> bool:
    """Whether anything has one of `names`, as `find` matches them."""
    return bool(_nearest(folder, names))


def _nearest(folder: Path, names: Sequence[str]) -> list[Path]:
    level = [folder]
    for _ in range(MAX_DEPTH + 1):
        listings = [_entries(parent) for parent in level]
        for name in map(str.lower, names):
            last = name.rpartition("/")[2]
            alike = (entry.path for entries in listings for entry in entries if fnmatchcase(entry.name.lower(), last))
            if matches := [Path(path) for path in alike if Path(path.lower()).match(name)]:
                return matches
        level = [child for family in map(_folders, listings) if len(family) <= _CROWD for child in family]
    return []


def subfolders(folder: Path) -> list[Path]:
    """Return the folders directly in `folder`, sorted."""
    return _folders(_entries(folder))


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
    """Return the files at any depth whose names end in one of `suffixes` (".png", ".nii.gz") in any case, sorted."""
    endings = tuple(suffix.lower() for suffix in suffixes)
    files: list[Path] = []
    waiting = [folder]
    while waiting:
        parent = waiting.pop()
        entries = _entries(parent)
        files += [parent / e.name for e in entries if e.name.lower().endswith(endings) and not _is_folder(e)]
        waiting += _folders(entries)
    return sorted(files, key=lambda path: path.parts)


def index(folder: Path, *suffixes: str, key: Callable[[Path], str] = lambda path: path.name.lower()) -> dict[str, Path]:
    """Return what `walk` finds, by lower-case name or another `key`. Two different files with one key are an error."""
    files: dict[str, Path] = {}
    for path in walk(folder, *suffixes):
        first = files.setdefault(key(path), path)
        if first is not path:
            _only([first, path])
    return files


def inside(folder: Path, relative: str, place: str) -> Path:
    """Return the path that an annotation names. Only its text is judged, so links in `folder` may lead anywhere."""
    text = relative.strip().replace("\\", "/")
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or text.startswith("/") or parts[0][1:2] == ":" or "\0" in text:
        raise DataError(f"{place}: {relative!r} is not a path inside {folder}. Give it relative to that folder.")
    return folder / "/".join(parts)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            kept = [e for e in entries if not e.name.startswith((".", "~$")) and e.name.lower() not in _LITTER]
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}. Check the path and its permissions.") from error
    return sorted(kept, key=lambda entry: entry.name)


def _folders(entries: Sequence[os.DirEntry[str]]) -> list[Path]:
    return [Path(e.path) for e in entries if _is_folder(e) and not (e.is_symlink() and _leads_back(Path(e.path)))]


def _leads_back(link: Path) -> bool:
    """Whether a link leads to or above a folder on the way to it, so that following it would never end."""
    target = link.resolve()
    return any(passed.resolve().is_relative_to(target) for passed in link.parents)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _only(paths: list[Path]) -> Path:
    first, *others = paths
    for other in others:
        copies = first.is_file() and other.is_file() and filecmp.cmp(first, other, shallow=False)
        if not copies and os.path.realpath(first) != os.path.realpath(other):
            raise DataError(f"Cannot choose between {first} and {other}. Move one out of the source's folder.")
    return first
