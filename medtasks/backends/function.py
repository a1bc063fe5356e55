"""A Python function as a back end."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from PIL import Image
from tqdm.auto import tqdm

from medtasks.core.errors import OptionError
from medtasks.core.hashing import digest
from medtasks.core.reply import Reply
from medtasks.core.store import Receive, ReplyStore, answer_missing

Function = Callable[[str, list[Image.Image]], Any]


class FunctionBackend(LM):
    """Calls `function(prompt, images)` for each item. Each reply is written to `store` before the next is asked for."""

    MULTIMODAL = True
    tokenizer_name = "function"

    def __init__(self, function: Function, store: Path, name: str) -> None:
        super().__init__()
        self._function = function
        self._store = ReplyStore(store, digest(name))

    @property
    def store_folder(self) -> Path:
        return self._store.folder

    def generate_until(self, requests: list[Instance]) -> list[str]:
        def ask(missing: dict[str, Instance], receive: Receive) -> None:
            for key, request in tqdm(missing.items(), desc="Running the function"):
                images = [image.copy() for image in _images(request)]
                receive({key: _as_reply(self._function(request.args[0], images))})

        keys = list(map(_key, requests))
        replies = answer_missing(dict(zip(keys, requests, strict=True)), self._store, ask).replies
        return [replies[key] for key in keys]

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        return "\n\n".join(turn["content"] for turn in chat_history)

    def loglikelihood(self, requests: list[Instance]) -> NoReturn:
        raise OptionError("A function gives replies, not likelihoods. Run the task without _ll.")

    loglikelihood_rolling = loglikelihood

    def get_model_info(self) -> dict[str, Any]:
        return {"model": "function"}


def _images(request: Instance) -> list[Image.Image]:
    return list(request.args[2]["visual"]) if len(request.args) > 2 else []


def _key(request: Instance) -> str:
    doc = request.doc
    return digest(request.task_name, doc["id"], doc["fingerprint"], request.args[0], list(map(repr, _images(request))))


def _as_reply(value: object) -> Reply:
    """A mapping, such as each label's probability, becomes JSON. None, for a call that failed, is an empty reply."""
    if isinstance(value, Mapping):
        return Reply(json.dumps(dict(value), default=float))
    if value is None or isinstance(value, str | int | float):
        return Reply.of(value if isinstance(value, str) else "" if value is None else str(value))
    raise OptionError(f"The function returned a {type(value).__name__}. Return the reply as text.")
