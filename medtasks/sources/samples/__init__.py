"""Small stand-ins for the sources, in their own layouts: invented findings on real anatomy."""

from collections.abc import Callable
from pathlib import Path

Writer = Callable[[Path], None]

WRITERS: dict[str, Writer] = {}


def writes(source: str) -> Callable[[Writer], Writer]:
    """Declare the function that fills a source's folder."""
    return lambda writer: WRITERS.setdefault(source, writer)
