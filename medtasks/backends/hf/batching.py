"""Requests with their keys, what they have in common, and their batches."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Protocol, Self

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from lm_eval.api.instance import Instance
from PIL import Image

from medtasks.backends.budgets import samples
from medtasks.backends.lazy_image import image_digests
from medtasks.backends.tensors import chunks, prepared_ahead
from medtasks.core.errors import MedtasksError
from medtasks.core.hashing import digest
from medtasks.core.messages import log


@dataclass(frozen=True)
class Request:
    instance: Instance
    key: str
    image_keys: tuple[str, ...]
    is_sampled: bool

    @property
    def name(self) -> str:
        """The request as a message names it."""
        task = self.instance.task_name
        return f"Item {self.instance.doc_id} of {task}" if task else "A request"

    @property
    def text(self) -> str:
        text: str = self.instance.args[0]
        return text

    @property
    def images(self) -> Sequence[Image.Image]:
        return _images(self.instance)

    @property
    def continuation(self) -> str | None:
        """The text to score. A request to generate has none."""
        second = self.instance.args[1]
        return second if isinstance(second, str) else None

    @property
    def generation(self) -> Mapping[str, Any]:
        return _generation(self.instance)

    @property
    def kind(self) -> tuple[bool, str]:
        """What requests must have in common to share a batch."""
        return bool(self.images), _json(self.generation)


def keyed(instances: Sequence[Instance]) -> list[Request]:
    """Give each request a key. Equal requests get equal keys, unless they sample: each is then a draw of its own."""
    digests = image_digests(image for instance in instances for image in _images(instance))
    requests = []
    for number, instance in enumerate(instances):
        images = tuple(digests[id(image)] for image in _images(instance))
        is_sampled = samples(_generation(instance))
        key = digest(_json(instance.args[:2]), images, number if is_sampled else None)[:32]
        requests.append(Request(instance, key, images, is_sampled))
    return requests


def _images(instance: Instance) -> Sequence[Image.Image]:
    return (instance.args[2].get("visual") or ()) if len(instance.args) > 2 else ()


def _generation(instance: Instance) -> Mapping[str, Any]:
    return {} if isinstance(instance.args[1], str) else instance.args[1]


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=repr)


@dataclass(frozen=True)
class Repeats:
    """What a prompt has in common with prompts that differ from it before the end of its last image."""

    images: tuple[bool, ...] = ()  # for each of its images, whether one of them shows it
    lead: int = 0  # how many of its images stand in the longest beginning that one of them has too; never all
    lead_key: str = ""  # names that beginning


def find_repeats(requests: Sequence[Request], between_images: Callable[[str], list[str]]) -> dict[str, Repeats]:
    """Return the repeats of each request, by its key."""
    beginnings: dict[str, list[str]] = {}
    starts: dict[object, Request] = {}
    for request in requests:
        names = [""]
        for text, image in zip(between_images(request.text), request.image_keys, strict=False):
            names.append(digest(names[-1], text, image))
        beginnings[request.key] = names
        starts[request.kind, names[-1]] = request
    shown = Counter(image for request in starts.values() for image in set(request.image_keys))
    begun = Counter(name for request in starts.values() for name in beginnings[request.key][:-1])
    found = {}
    for request in requests:
        names = beginnings[request.key]
        lead = max((count for count, name in enumerate(names[:-1]) if begun[name] > 1), default=0)
        found[request.key] = Repeats(tuple(shown[image] > 1 for image in request.image_keys), lead, names[lead])
    return found


def undivided(repeats: Repeats) -> Repeats:
    """Return what is left of them for a model that must read all of a prompt's images in one pass."""
    return Repeats() if len(repeats.images) > 1 else repeats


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
    """What the batches are run by: see `Jobs`."""

    def kin(self, request: Request) -> Hashable: ...
    def lead(self, request: Request) -> str: ...
    def prepare(self, batch: Batch) -> Job: ...
    def release(self) -> bool: ...


def answered(requests: Iterable[Request], size: Size, work: Work, on_a_cpu: bool) -> Iterator[Mapping[str, Any]]:
    """Yield the replies of each batch, as soon as it has run.

    A batch that exhausts the memory is halved. Since the largest prompts run first, the size before it is tried again
    after some batches: after one at first, and twice as many after each failure.
    """
    waiting, larger, patience = {request.key: request for request in requests}, list[Size](), 1
    while waiting:
        batches = prepared_ahead(planned(waiting.values(), size, work), work.prepare, on_a_cpu)
        for done, (batch, job) in enumerate(batches, 1):
            replies = _within_memory(job)
            if replies is None:
                if not work.release():
                    larger, size, patience = [*larger, size], size.below(batch), 2 * patience
                clear_device_cache(garbage_collection=True)
                log.warning(f"medtasks: out of memory. Going on with batches of {size.families} × {size.members}.")
                break
            for key in replies:
                del waiting[key]
            yield replies
            if larger and 2 * done >= patience:
                size = larger.pop()
                break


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


def _within_memory(job: Job) -> Mapping[str, Any] | None:
    """Run a job, or return None if memory runs out. Raising would keep the tensors that the traceback holds."""
    try:
        with torch.inference_mode():
            return job()
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or should_reduce_batch_size(error):
            return None
        raise
