"""The back ends, which answer a task's requests, and the wrapper with which they adapt other code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any


@contextmanager
def wrapped(owner: Any, name: str, around: Callable[..., Any]) -> Iterator[None]:
    """Within this block, send calls of `owner.name` to `around`, which gets the original and then the arguments."""
    method, is_own = getattr(owner, name), name in vars(owner)

    @wraps(method, updated=())  # transformers reads signatures
    def call(*arguments: Any, **keywords: Any) -> Any:
        return around(method, *arguments, **keywords)

    setattr(owner, name, call)
    try:
        yield
    finally:
        if is_own:
            setattr(owner, name, method)
        else:
            delattr(owner, name)
