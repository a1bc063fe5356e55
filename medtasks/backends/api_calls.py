"""Turns the harness's requests into calls to a chat server, each with a key that names its content."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.api_models import JsonChatStr

from medtasks.backends.api_options import ApiOptions
from medtasks.backends.budgets import is_default
from medtasks.backends.first_token import for_answers
from medtasks.backends.served import API, Messages, data_url, is_for_a_server
from medtasks.chat.client import ChatClient, RefusedError, Turns
from medtasks.chat.completion import Completion
from medtasks.core.errors import OptionError
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.core.messages import progress

_TOO_MANY_TOKENS = re.compile(r"max_(?:completion_)?tokens|context (?:length|size|window)")


@dataclass(frozen=True, slots=True)
class Call:
    """One request to the server. For a likelihood, one call weighs all the answers to a prompt."""

    key: str
    task: str
    item: int | None
    messages: Messages
    image_keys: tuple[str, ...]
    fields: Mapping[str, Any]
    answers: tuple[str, ...]
    is_repeatable: bool  # a draw with no seed is not, and is never stored


class Pictures:
    """The images of a family of calls. They are encoded for its first call, and freed after its last."""

    def __init__(self, images: Sequence[ImageRef]) -> None:
        self._images = images
        self._urls: list[str] = []

    def shown_in(self, messages: Messages) -> Turns:
        self._urls = self._urls or list(map(data_url, self._images))
        return messages.showing(self._urls) if self._images else messages.turns


def calls_of(instances: Sequence[Instance], options: ApiOptions) -> list[Call]:
    """Return each request's call. Requests that are equal, or differ only in their answer, get the same one."""
    prompts = [list(group) for _, group in groupby(instances, _prompt_of)]
    conversations = [_messages(first) for first, *_ in prompts]
    images = dict.fromkeys(image for messages in conversations for image in messages.images)
    image_keys = {image: image.content_digest() for image in progress(images, "Identifying images")}
    first_token = options.likelihood_fields()
    distinct: dict[str, Call] = {}
    calls: list[Call] = []
    for group, messages in zip(prompts, conversations, strict=True):
        first, shown = group[0], tuple(image_keys[image] for image in messages.images)
        answers = tuple(instance.args[1] for instance in group) if _weighs(first) else ()
        fields = first_token if answers else options.generation_fields(first.args[1])
        is_repeatable = bool(answers) or fields.get("temperature") == 0 or "seed" in fields
        key = digest(messages.turns, shown, fields, answers, None if is_repeatable else len(calls))[:32]
        call = Call(key, first.task_name or "", first.doc_id, messages, shown, fields, answers, is_repeatable)
        calls += [distinct.setdefault(key, call)] * len(group)
    return calls


def is_guarded(request: Instance) -> bool:
    """Whether a request holds credentialed or private data. One of ours that does not say so either way does."""
    doc = request.doc or {}
    unless_declared = isinstance(request.args[0], Messages) or not doc
    return any(doc.get(fact, unless_declared) for fact in ("private", "credentialed"))


def in_sending_order(calls: Iterable[Call]) -> list[Call]:
    """Return each call once. Those that begin with the same images, such as the examples', follow one another."""
    return sorted({call.key: call for call in calls}.values(), key=lambda call: call.image_keys)


def families(ordered: Iterable[Call]) -> Iterator[list[tuple[Call, Pictures]]]:
    """Group the calls that show the same images."""
    for _, group in groupby(ordered, lambda call: call.image_keys or call.key):
        calls = list(group)
        pictures = Pictures(calls[0].messages.images)
        yield [(call, pictures) for call in calls]


def ask(client: ChatClient, call: Call, pictures: Pictures) -> Completion:
    """Make a call. A default budget that the model's window cannot hold gives way to the room that is left."""
    turns = pictures.shown_in(call.messages)
    try:
        completion = client.complete(turns, call.fields)
    except RefusedError as error:
        if not (is_default(call.fields) and _TOO_MANY_TOKENS.search(str(error))):
            raise
        completion = client.complete(turns, {k: v for k, v in call.fields.items() if k != "max_tokens"})
    return for_answers(completion, call.answers) if call.answers else completion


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
