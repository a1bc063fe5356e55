"""Hashes and random draws that are the same on every machine and in every process."""

import hashlib
import json
import random
from functools import lru_cache
from pathlib import Path

_JSON = json.JSONEncoder(sort_keys=True)


def digest(*parts: object) -> str:
    """Return the SHA-256 of JSON values, in hexadecimal."""
    return hashlib.sha256(_JSON.encode(parts).encode()).hexdigest()


def stable_random(*parts: object) -> random.Random:
    """Return a generator that depends on `parts` alone."""
    return random.Random(digest(*parts))


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content. A file is read again only if it has changed."""
    status = path.stat()
    return _file_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=2**16)  # a large test's files, so that a second submission or a store's keys read none again
def _file_digest(path: Path, *_status: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
