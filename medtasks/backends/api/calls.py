"""The arguments of `medtasks-api`, and the calls to a chat server that they make of the harness's requests."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from lm_eval.api.instance import Instance
from lm_eval.models.api_models import JsonChatStr
from lm_eval.models.utils import resize_image
from pydantic import ValidationError, field_validator

from medtasks.backends.prompting import THINKING, DefaultBudget, split_budget
from medtasks.backends.served import Messages, Part, as_png, image_part
from medtasks.chat.client import Turns, check_address
from medtasks.core.errors import OptionError, some
from medtasks.core.files import faults
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.core.messages import progress
from medtasks.core.options import API, HIDDEN, Options, option, refuse_unknown, without_keys
from medtasks.media import plain_png, render, store_key

Fields = Mapping[str, Any]

KEY_VARIABLES = ("MEDTASKS_API_KEY", "OPENAI_API_KEY")
FROM_THE_HARNESS = ("batch_size", "max_batch_size", "device", "trust_remote_code")  # it passes these to any back end
_OURS = ("model", "messages", "stream", "n")
_BUDGET = 256  # for another suite's task that names none, as on the harness's own back ends
_THREADS = min(os.cpu_count() or 1, 16)
_DRAWING = threading.Semaphore(_THREADS)  # hundreds of requests may start at once, and each would hold a decoded image


class ApiOptions(Options):
    base_url: str = option(..., "location", "the server, such as http://127.0.0.1:8000/v1")
    model: str = option(..., "replies", "the model's name on that server")
    revision: str | None = option(None, "replies", "your label for the served weights, under which replies are kept")
    concurrency: int = option(8, "machine", "requests at once, for each shard", ge=1, le=1000)
    timeout: float = option(600, "machine", "the seconds that an attempt may take", gt=0, le=86_400)
    attempts: int = option(7, "machine", "attempts at a request that fails", ge=1, le=100)
    stop_after: int = option(16, "machine", "stop once this many items in a row get no reply; 0 never does", ge=0)
    recheck: int = option(16, "machine", "stored replies that are asked again on resuming with no revision", ge=0)
    reply_store: bool | Path = option(True, "location", "a folder for the replies, or False to store none")
    trusted_url: str | None = option(None, "location", "repeat base_url to let it see credentialed or private data")
    image_max_side: int | None = option(None, "replies", "shrink larger images to this many pixels a side", ge=1)
    chat_template_kwargs: dict[str, Any] = option({}, "replies", "arguments of the server's chat template")
    extra_body: dict[str, Any] = option({}, "replies", "further fields of every request")

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Read `--model_args`."""
        given = {name: value for name, value in arguments.items() if name not in FROM_THE_HARNESS}
        if HIDDEN in without_keys(given).values():
            raise OptionError(f"Put the key in {KEY_VARIABLES[0]}. The harness logs and saves --model_args.")
        for name in ("base_url", "trusted_url"):
            check_address(name, None if given.get(name) is None else str(given[name]), KEY_VARIABLES[0])
        refuse_unknown(given := nested(given.items()), cls.model_fields)
        try:
            options = cls.model_validate(given)
        except ValidationError as error:
            raise OptionError(f"{API} cannot use its --model_args. {faults(error)}. See docs/servers.md.") from error
        if split_budget(options.extra_body)[0] is not None:
            raise OptionError("Set the budget with --gen_kwargs max_gen_toks=N, and not in extra_body.")
        return options

    @field_validator("base_url")
    @classmethod
    def _as_base(cls, url: str) -> str:
        """Accept the whole path too, which the harness's own back ends want."""
        return url.rstrip("/").removesuffix("/chat/completions")

    @property
    def extra_fields(self) -> dict[str, Any]:
        """What every request carries at the user's wish."""
        template = {**self.extra_body.get("chat_template_kwargs", {}), **self.chat_template_kwargs}
        return self.extra_body | ({"chat_template_kwargs": template} if template else {})

    def generation_fields(self, generation: Mapping[str, Any]) -> dict[str, Any]:
        """Translate the harness's generation arguments. Those that it does not define are passed on."""
        budget, others = split_budget(generation)
        until = others.pop("until", None)
        fields = {"max_tokens": budget or _BUDGET} | ({} if others.pop("do_sample", False) else {"temperature": 0})
        stop = {"stop": [until] if isinstance(until, str) else list(until)} if until else {}
        return _checked(fields | stop | self.extra_fields | {k: v for k, v in others.items() if v is not None})

    def likelihood_fields(self) -> dict[str, Any]:
        return _checked({"max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": 20} | self.extra_fields)


def nested(arguments: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return arguments in which `a.b=1` and `a='{"b": 1}'` have become `a={"b": 1}`."""
    whole: dict[str, Any] = {}
    for name, value in arguments:
        *outer, last = name.split(".")
        try:
            value = json.loads(value) if isinstance(value, str) and value.startswith("{") else value
            inner = reduce(lambda held, key: held.setdefault(key, {}), outer, whole)
            inner[last] = inner.get(last, {}) | value if isinstance(value, dict) else value
        except (ValueError, TypeError, AttributeError) as error:
            first = name.partition(".")[0]
            raise OptionError(f"{first} is not JSON. Give each of its keys apart, as {first}.KEY=VALUE.") from error
    return whole


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    if taken := [name for name in _OURS if name in fields]:
        raise OptionError(f"{API} sets {some(taken)} itself. Leave that out of extra_body and --gen_kwargs.")
    return fields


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
    return Messages.of(text if isinstance(text, JsonChatStr) else as_turns([{"role": "user", "content": text}]), ())


def as_turns(turns: Turns) -> JsonChatStr:
    """Wrap a conversation as the harness's served back ends do. The server applies the chat template."""
    return JsonChatStr(json.dumps(turns))
