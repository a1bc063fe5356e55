"""Results of the model that later batches can use again: vision features, and the caches of common prefixes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from transformers.utils import ModelOutput

from medtasks.backends.identity import tensors_digest
from medtasks.backends.past import innermost
from medtasks.backends.patching import wrapped

_FEATURES = "get_image_features"
_UNREAD = ("last_hidden_state", "hidden_states", "attentions")  # the vision tower's own, which are much the larger


class Kept:
    """Holds tensors up to a number of bytes, and lets go of those unused for longest."""

    def __init__(self, room: float) -> None:
        self.room = room
        self._things: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._size = 0

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Return what is kept under `key`, or else make it, and keep it if it fits."""
        if key in self._things:
            self._things.move_to_end(key)
            return self._things[key][0]
        thing = make()
        storages = (tensor.untyped_storage() for tensor in _leaves(thing) if isinstance(tensor, torch.Tensor))
        size = sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())
        if size <= self.room:
            self._things[key] = thing, size
            self._size += size
            while self._size > self.room:
                self._size -= self._things.popitem(last=False)[1][1]
        return thing

    def release(self) -> bool:
        """Let go of everything and keep no more. Return whether that freed any memory."""
        held, self.room, self._size = self._size, 0, 0
        self._things.clear()
        return held > 0

    def features(self, model: Any) -> AbstractContextManager[None]:
        """Within this block, the model runs its vision tower only on arguments that it has not had before."""

        def remembered(compute: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
            given = list(_leaves([arguments, keywords]))
            tensors = ((str(place), leaf) for place, leaf in enumerate(given) if isinstance(leaf, torch.Tensor))
            key = tensors_digest(tensors), repr([leaf for leaf in given if not isinstance(leaf, torch.Tensor)])
            return self.get(key, lambda: _trimmed(compute(*arguments, **keywords)))

        owner = innermost(model, _FEATURES)
        return wrapped(owner, _FEATURES, remembered) if owner and self.room else nullcontext()


def _trimmed(features: Any) -> Any:
    if isinstance(features, ModelOutput) and features.get("pooler_output") is not None:
        return type(features)(**{name: value for name, value in features.items() if name not in _UNREAD})
    return features


def _leaves(thing: Any) -> Iterator[Any]:
    if isinstance(thing, Mapping | list | tuple):
        for part in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _leaves(part)
    elif hasattr(thing, "__dict__") and not callable(thing) and not isinstance(thing, torch.Tensor):
        yield from _leaves(vars(thing))
    else:
        yield thing
