"""Text for people. Warnings and progress go to standard error, so that standard output stays a result."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")

log = logging.getLogger("medtasks")


def say(text: str) -> None:
    """Print chatter, unless it is `silenced`."""
    if log.isEnabledFor(logging.WARNING):
        print(text, file=sys.stderr, flush=True)


@contextmanager
def silenced(quiet: bool = True) -> Iterator[None]:
    """Hide every progress bar and all logging short of errors, those of the harness included, and restore both."""
    if not quiet:
        yield
        return
    level, start_bar = logging.root.manager.disable, tqdm.__init__

    def start_hidden(*arguments: Any, **keywords: Any) -> None:
        start_bar(*arguments, **keywords | {"disable": True})

    logging.disable(max(level, logging.WARNING))
    tqdm.__init__ = start_hidden  # The harness's bars take no option.
    try:
        yield
    finally:
        tqdm.__init__ = start_bar
        logging.disable(level)


def progress(things: Iterable[T], doing: str, total: int | None = None) -> Iterable[T]:
    """Show a bar once the work has lasted two seconds."""
    bar: Iterable[T] = tqdm(things, desc=doing, total=total, delay=2, mininterval=1, leave=False)
    return bar


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a line for each row, with its cells in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
