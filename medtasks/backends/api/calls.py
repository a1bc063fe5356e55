"""Turns the harness's requests into calls to a chat server, each with a key that names its content."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self

from lm_eval.api.instance import Instance
from lm_eval.models.api_models import JsonChatStr
from lm_eval.models.utils import resize_image

from medtasks.backends.budgets import THINKING, DefaultBudget
from medtasks.backends.served import API, Messages, Part, as_png, image_part, is_for_a_server
from medtasks.chat.client import Turns
from medtasks.core.errors import OptionError
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.core.messages import progress
from medtasks.media import plain_png, render, store_key

Fields = Mapping[str, Any]

_THREADS = min(os.cpu_count() or 1, 16)
_DRAWING = threading.Semaphore(_THREADS)  # hundreds of requests may start at once, and each would hold a decoded image


@dataclass(frozen=True, slots=True)
class Call:
    """One request to the server. For a likelihood, one call weighs all the answers to a prompt."""

    key: str
    task: str
    item: int | None
    messages: Messages
    image_keys: tuple[str, ...]
    fields: Fields
    answers: tuple[str, ...]
    is_repeatable: bool  # a draw with no seed is not, and is never stored
    is_ours: bool  # and not of another suite's task

    def with_room_to_think(self) -> Self:
        fields = {**self.fields, "max_tokens": DefaultBudget(self.fields["max_tokens"] + THINKING)}
        return replace(self, key=digest(self.key, fields)[:32], fields=fields)


class Picture:
    """An image as it is sent. The first call that shows it encodes it, in that call's thread."""

    def __init__(self, image: ImageRef, key: str, max_side: int | None) -> None:
        self.key, self.was_sent = key, False
        self._image, self._max_side, self._lock = image, max_side, threading.Lock()
        self._part: Part = {}

    @property
    def part(self) -> Part:
        with self._lock:
            if not self._part:
                with _DRAWING:
                    self._part = image_part((not self._max_side and plain_png(self._image)) or self._encoded())
        return self._part

    def _encoded(self) -> bytes:
        """Encode a grey image as one channel, which has the same pixels in less than half the bytes."""
        image = resize_image(render(self._image).convert("RGB"), max_dimension=self._max_side)
        first, *others = image.split()
        grey = first.tobytes()
        return as_png(first if all(other.tobytes() == grey for other in others) else image)


def calls_of(instances: Sequence[Instance], fields_of: Callable[[Fields, Sequence[str]], Fields]) -> list[Call]:
    """Return each request's call. Requests that are equal, or differ only in their answer, get the same one.

    `fields_of` is given a request's generation arguments, or else the answers to weigh.
    """
    prompts = [list(group) for _, group in groupby(instances, _prompt_of)]
    conversations = [_messages(first) for first, *_ in prompts]
    images = list(dict.fromkeys(image for messages in conversations for image in messages.images))
    with ThreadPoolExecutor(_THREADS) as pool:
        keys = progress(pool.map(store_key, images), "Identifying images", len(images))
        image_keys = dict(zip(images, keys, strict=True))
    distinct: dict[str, Call] = {}
    calls: list[Call] = []
    for group, messages in zip(prompts, conversations, strict=True):
        first, shown = group[0], tuple(image_keys[image] for image in messages.images)
        answers = tuple(instance.args[1] for instance in group) if _weighs(first) else ()
        fields = fields_of({} if answers else first.args[1], answers)
        is_repeatable = bool(answers) or fields.get("temperature") == 0 or "seed" in fields
        key = digest(messages.turns, shown, fields, answers, None if is_repeatable else len(calls))[:32]
        task, is_ours = first.task_name or "", messages is first.args[0]
        call = Call(key, task, first.doc_id, messages, shown, fields, answers, is_repeatable, is_ours)
        calls += [distinct.setdefault(key, call)] * len(group)
    return calls


def is_guarded(request: Instance) -> bool:
    """Whether a request holds credentialed or private data. One of ours that does not say so either way does."""
    doc = request.doc or {}
    unless_declared = isinstance(request.args[0], Messages) or not doc
    return any(doc.get(fact, unless_declared) for fact in ("private", "credentialed"))


def families(calls: Iterable[Call], max_side: int | None) -> Iterator[list[tuple[Call, list[Picture]]]]:
    """Group the calls that show the same images. Groups that begin alike, as with the same examples, are adjacent."""
    ordered = sorted(calls, key=lambda call: (call.image_keys, call.messages[0]))
    shown: dict[str, Picture] = {}
    for _, group in groupby(ordered, lambda call: call.image_keys or call.key):
        family = list(group)
        keys, images = family[0].image_keys, family[0].messages.images
        shown = {key: shown.get(key) or Picture(image, key, max_side) for key, image in zip(keys, images, strict=True)}
        pictures = [shown[key] for key in keys]
        yield [(call, pictures) for call in family]


def _weighs(instance: Instance) -> bool:
    return bool(instance.request_type == "loglikelihood")


def _prompt_of(instance: Instance) -> object:
    """Return what the answers to one prompt have in common, and requests to generate never do."""
    return id(instance.args[0]) if _weighs(instance) else object()


def _messages(instance: Instance) -> Messages:
    """Return a request's conversation. Another suite's task gives text, or turns that our chat template wrapped."""
    text = instance.args[0]
    if isinstance(text, Messages):
        return text
    if _weighs(instance) or len(instance.args) > 2:
        raise OptionError(
            f"Of other suites' tasks, {API} runs only those that generate from text, and not {instance.task_name}. "
            "Run it apart, on another back end."
        )
    return Messages.of(text if is_for_a_server(text) else as_turns([{"role": "user", "content": text}]), ())


def as_turns(turns: Turns) -> JsonChatStr:
    """Wrap a conversation as the harness's served back ends do. The server applies the chat template."""
    return JsonChatStr(json.dumps(turns))
