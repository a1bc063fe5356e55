"""A Python function as a back end."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
import torch
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from PIL import Image
from tqdm.auto import tqdm

from medtasks.backends.lazy_image import images_of
from medtasks.backends.tensors import tensors_digest, weights_digest
from medtasks.core.errors import OptionError
from medtasks.core.hashing import digest
from medtasks.core.reply import Reply
from medtasks.core.store import Receive, ReplyStore, answer_missing

Function = Callable[[str, list[Image.Image]], Any]

_DEPTH = 12  # of the references that a fingerprint follows
_seen: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()  # each function's first fingerprint, by its weights


class FunctionBackend(LM):
    """Calls `function(prompt, images)` for each item. Each reply is written to `store` before the next is asked for."""

    MULTIMODAL = True
    tokenizer_name = "function"

    def __init__(self, function: Function, store: Path, revision: object = None) -> None:
        super().__init__()
        self._function = function
        held = {path.parent.name for path in store.glob("v*/*/*.jsonl")}
        own = str(revision) if revision in held else digest(str(revision))[:32] if revision else _fingerprint(function)
        if held and own not in held:
            raise OptionError(
                f"{store} holds the replies of another function, or of this one before its code or values changed. "
                "Give `out` a new folder or, if it still replies as it did, pass "
                f"model_args={{'revision': {min(held)!r}}}."
            )
        self._store = ReplyStore(store, own)
        self.store_folder = self._store.folder

    def generate_until(self, requests: list[Instance]) -> list[str]:
        def ask(missing: dict[str, Instance], receive: Receive) -> None:
            for key, request in tqdm(missing.items(), desc="Running the function"):
                images = [image.copy() for image in images_of(request)]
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


def _fingerprint(function: Function) -> str:
    """Hash a function's code and the values that it refers to.

    Those may include a count of its calls, so one object keeps its first fingerprint for as long as its weights stay.
    """
    parts = list(_described(function, getattr(function, "__module__", None), _DEPTH, {}))
    found, weights = digest(parts)[:32], digest([part for part in parts if part.startswith("weights ")])
    with suppress(TypeError):  # it cannot be hashed or weakly referred to
        return _seen.setdefault(function, {}).setdefault(weights, found)
    return found


def _described(thing: Any, module: str | None, depth: int, seen: dict[int, Any]) -> Iterator[str]:
    """Yield texts that describe a value alike in every process. Only the functions of `module` show their globals."""
    inner: Any = ()
    if isinstance(thing, str | bytes | int | float | Path | None):
        yield repr(thing)
    elif isinstance(thing, ModuleType | type):
        yield thing.__name__
    elif isinstance(thing, torch.nn.Module | torch.Tensor):
        yield f"weights {tensors_digest([('', thing.detach())]) if torch.is_tensor(thing) else weights_digest(thing)}"
    elif id(thing) not in seen and depth:
        seen[id(thing)] = thing  # which keeps its id from being used again
        yield type(thing).__name__
        if isinstance(thing, FunctionType):
            inner = [thing.__code__, thing.__defaults__, thing.__kwdefaults__, thing.__closure__]
            if thing.__module__ == module:
                inner.append({name: thing.__globals__.get(name) for name in _names(thing.__code__)})
        elif isinstance(thing, CellType):
            with suppress(ValueError):  # it is empty
                inner = [thing.cell_contents]
        elif isinstance(thing, CodeType):
            inner = thing.co_code, thing.co_consts, thing.co_names
        elif isinstance(thing, MethodType):
            inner = thing.__func__, thing.__self__
        elif isinstance(thing, partial):
            inner, module = (thing.func, thing.args, thing.keywords), getattr(thing.func, "__module__", None)
        elif isinstance(thing, Mapping):
            inner = [part for pair in thing.items() for part in pair]
        elif isinstance(thing, list | tuple | set | frozenset):
            inner = sorted(thing, key=repr) if isinstance(thing, set | frozenset) else thing
        elif hasattr(type(thing), "__array__"):
            inner = [repr(np.asarray(thing).tolist())]
        else:
            inner = [type(thing).__call__ if callable(thing) else None, getattr(thing, "__dict__", None)]
    for each in inner:
        yield from _described(each, module, depth - 1, seen)


def _names(code: CodeType) -> list[str]:
    """Return the global and attribute names that code uses, with those of the functions inside it."""
    return [*code.co_names, *(name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))]


def _key(request: Instance) -> str:
    doc, images = request.doc, list(map(repr, images_of(request)))
    return digest(request.task_name, doc["id"], doc["fingerprint"], request.args[0], images)


def _as_reply(value: object) -> Reply:
    """A mapping, such as each label's probability, becomes JSON. None, for a call that failed, is an empty reply."""
    if isinstance(value, Mapping):
        return Reply(json.dumps(dict(value), default=float))
    if value is None or isinstance(value, str | int | float):
        return Reply.of(value if isinstance(value, str) else "" if value is None else str(value))
    raise OptionError(f"The function returned a {type(value).__name__}. Return the reply as text.")
