"""Runs requests in batches: the next one is prepared meanwhile, and one that exhausts memory is halved."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Protocol, Self, TypeVar

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

from medtasks.backends.request import Request
from medtasks.core.errors import MedtasksError
from medtasks.core.messages import log

T = TypeVar("T")
U = TypeVar("U")

Family = Sequence[Request]
"""Requests whose images are encoded once for all."""
Batch = Sequence[Family]
Job = Callable[[], Mapping[str, Any]]
"""Runs the model on a prepared batch, and gives the replies by their requests' keys."""


@dataclass(frozen=True)
class Size:
    families: int
    members: int = 32  # holds a Yes and a No for each of 14 labels

    def below(self, batch: Batch) -> Self:
        """Return half of a batch that did not fit."""
        if len(batch) > 1:
            return replace(self, families=len(batch) // 2)
        if len(batch[0]) > 1:
            return replace(self, families=1, members=len(batch[0]) // 2)
        raise MedtasksError(
            "A single request exhausts the memory. Give the model fewer pixels (image_max_side=N), a smaller dtype or "
            "more devices (parallelize=True) in --model_args, or lower --num_fewshot."
        )


class Work(Protocol):
    def kin(self, request: Request) -> Hashable:
        """Requests for which this is equal form a family."""

    def lead(self, request: Request) -> str:
        """Requests for which this is equal begin alike, and run one after another."""

    def prepare(self, batch: Batch) -> Job: ...

    def release(self) -> bool:
        """Free what is only kept for speed, and return whether there was any."""


def answered(requests: Iterable[Request], size: Size, work: Work, on_a_cpu: bool) -> Iterator[Mapping[str, Any]]:
    """Yield the replies of each batch, as soon as it has run."""
    waiting = {request.key: request for request in requests}
    while waiting:
        for batch, job in prepared_ahead(planned(waiting.values(), size, work), work.prepare, on_a_cpu):
            replies = _within_memory(job)
            if replies is None:
                size = size if work.release() else size.below(batch)
                clear_device_cache(garbage_collection=True)
                log.warning(f"medtasks: out of memory. Going on with batches of {size.families} × {size.members}.")
                break
            for key in replies:
                del waiting[key]
            yield replies


def planned(requests: Iterable[Request], size: Size, work: Work) -> Iterator[Batch]:
    """Yield batches, the largest first, so that a prompt that is too long or too large shows early.

    The plan depends on content alone, and what is left of it after some batches is planned the same again. A resumed
    run thus has the same batches, and so the same rounding.
    """

    def order(request: Request) -> tuple[Any, ...]:
        return request.kind, -len(request.images), work.lead(request), -len(request.text), request.text, request.key

    by_kin = defaultdict(list)
    for request in sorted(requests, key=order):
        by_kin[request.kind, work.kin(request)].append(request)
    families = [family for members in by_kin.values() for family in chunks(members, size.members)]
    families.sort(key=lambda family: order(family[0]))
    for _, alike in groupby(families, lambda family: family[0].kind):
        yield from chunks(list(alike), size.families)


def prepared_ahead(batches: Iterable[T], prepare: Callable[[T], U], on_a_cpu: bool = False) -> Iterator[tuple[T, U]]:
    """Prepare each batch in another thread: one ahead and no more, so that memory does not grow with the images.

    A model on a CPU leaves no core for that, and a second team of OpenMP threads would slow its every step.
    """
    if on_a_cpu:
        yield from ((batch, prepare(batch)) for batch in batches)
        return
    with ThreadPoolExecutor(1) as pool:
        started = ((batch, pool.submit(prepare, batch)) for batch in batches)
        current = next(started, None)
        while current:
            following = next(started, None)
            yield current[0], current[1].result()
            current = following


def chunks(things: Sequence[T], size: int) -> list[Sequence[T]]:
    return [things[start : start + size] for start in range(0, len(things), size)]


def _within_memory(job: Job) -> Mapping[str, Any] | None:
    """Run a job, or return None if memory runs out. Raising would keep the tensors that the traceback holds."""
    try:
        with torch.inference_mode():
            return job()
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or should_reduce_batch_size(error):
            return None
        raise
