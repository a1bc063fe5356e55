"""Caches: of what a language model has read, and of tensors that later batches use again.

The model reads with its own forward pass, and never reads padding between two real tokens, which a sliding window would
count and a recurrent layer would absorb. Rows of unequal length are read apart, and their caches are then joined.
"""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch.nn.functional import pad
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer
from transformers.utils import ModelOutput

from medtasks.backends import wrapped
from medtasks.backends.tensors import input_device, tensors_digest

TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")  # a processor's marks of the tokens that stand for images
_LEAST_SPARE, _SPARE_SHARE = 64, 0.25  # in tokens, and of those held
_FEATURES = "get_image_features"
_UNREAD = ("last_hidden_state", "hidden_states", "attentions")  # the vision tower's own, which are much the larger


@dataclass(frozen=True)
class Past:
    """What a language model has read, in rows that can be copied, dropped and joined."""

    cache: Any
    mask: Any  # (rows, columns), padded on the left
    position: Any  # (rows,): that of the next token, which M-RoPE makes smaller than the number of tokens

    @classmethod
    def empty(cls, model: Any) -> Self:
        """Return one row that holds nothing."""
        nothing = torch.zeros(1, dtype=torch.long, device=input_device(model))
        return cls(None, nothing.new_zeros(1, 0), nothing)

    @classmethod
    def joined(cls, pasts: Sequence[Self]) -> Self:
        """Return the rows of all, in order."""
        if len(pasts) == 1:
            return pasts[0]
        widths = [past.mask.shape[1] for past in pasts]
        mask = torch.cat([pad(past.mask, (max(widths) - past.mask.shape[1], 0)) for past in pasts])
        joint = _rebuilt([past.cache for past in pasts], _stacked, widths.index(max(widths)))
        return cls(joint, mask, torch.cat([past.position for past in pasts]))

    def rows(self, sources: Sequence[int], may_reuse: bool = False) -> Self:
        """Return a row for each of `sources`. It is a copy, unless they stand so already and `self` may be reused."""
        if may_reuse and sources == list(range(len(self.mask))):
            return self
        index = self.mask.new_tensor(sources)
        taken = _rebuilt([self.cache], lambda tensors: tensors[0].index_select(0, index.to(tensors[0].device)))
        return type(self)(taken, self.mask[index], self.position[index])

    def logits_after(self, model: Any, sources: Sequence[int], tokens: Sequence[Sequence[int]]) -> Any:
        """Return the logits of each row of `tokens`, read after its row among `sources`. `self` stays as it is.

        Keys and values are copied for one layer at a time, and only while that layer runs.
        """
        layers, shell = list(getattr(self.cache, "layers", ())), copy(self.cache)
        lazy = {n for n, layer in enumerate(layers) if type(layer) in (DynamicLayer, DynamicSlidingWindowLayer)}
        if lazy:
            shell.layers = [None if number in lazy else layer for number, layer in enumerate(layers)]
        past = replace(self, cache=shell).rows(sources)
        for number in lazy:
            past.cache.layers[number] = layers[number]

        def update(extend: Callable[..., Any], keys: Any, values: Any, layer_idx: int, *more: Any, **named: Any) -> Any:
            if layer_idx not in lazy:
                return extend(keys, values, layer_idx, *more, **named)
            past.cache.layers[layer_idx] = replace(self, cache=layers[layer_idx]).rows(sources).cache
            extended = extend(keys, values, layer_idx, *more, **named)
            past.cache.layers[layer_idx] = layers[layer_idx]
            return extended

        with wrapped(past.cache, "update", update) if lazy else nullcontext():
            return past.read_text(model, tokens, logits_to_keep=0)[1]

    def read(self, model: Any, inputs: Mapping[str, Any], logits_to_keep: int = 1) -> tuple[Self, Any]:
        """Run the model on equally many new tokens for each row, and return the longer past and the logits.

        This uses up `self`, whose cache the model extends in place.
        """
        ids, name = inputs["input_ids"], _cache_name(model)
        mask = pad(self.mask, (0, ids.shape[1]), value=1)
        positions = _positions(model, inputs) + self.position[:, None]
        given = {"attention_mask": mask, "position_ids": positions, name: self.cache}
        # Gemma looks a token's type up by its column in the cache, to let it see the rest of its image.
        given |= {types: pad(inputs[types], (self.mask.shape[1], 0)) for types in TOKEN_TYPES if types in inputs}
        output = model(**{**inputs, **given}, use_cache=True, logits_to_keep=logits_to_keep)
        following = positions.reshape(-1, *ids.shape).amax(dim=(0, 2)) + 1
        return type(self)(output[name], mask, following), output.logits

    def read_text(self, model: Any, tokens: Sequence[Sequence[int]], logits_to_keep: int = 1) -> tuple[Self, Any]:
        """Like `read`, for tokens with no image among them."""
        return self.read(model, {"input_ids": self.mask.new_tensor(tokens)}, logits_to_keep)


def _positions(model: Any, inputs: Mapping[str, Any]) -> Any:
    """Count from 0. Under M-RoPE, the tokens of an image have a position on each of three axes."""
    ids = inputs["input_ids"]
    if len(inputs) > 1 and (owner := innermost(model, "get_rope_index")):
        known = inspect.signature(owner.get_rope_index).parameters
        return owner.get_rope_index(**{name: value for name, value in inputs.items() if name in known})[0]
    return torch.arange(ids.shape[1], device=ids.device).expand_as(ids)


def innermost(model: Any, method: str) -> Any:
    """Return the module whose `method` the forward pass calls, or None. Those around it only pass the call on."""
    return next((module for module in reversed(list(model.modules())) if hasattr(type(module), method)), None)


def _cache_name(model: Any) -> str:
    """Return the keyword for the cache, which transformers renamed in the course of version 5."""
    base = model.get_base_model() if hasattr(model, "get_base_model") else model  # without its adapters
    return "cache" if "cache" in inspect.signature(type(base).forward).parameters else "past_key_values"


def _rebuilt(alike: Sequence[Any], combine: Callable[[Sequence[Any]], Any], lead: int = 0) -> Any:
    """Make one cache of several, whatever its layers hold. Counters and settings are those of `alike[lead]`."""
    first = alike[lead]
    if isinstance(first, torch.Tensor):
        return combine(alike) if first.ndim > 1 else first.clone()
    if isinstance(first, Mapping):
        return {key: _rebuilt([each[key] for each in alike], combine, lead) for key in first}
    if isinstance(first, list | tuple):
        return type(first)(_rebuilt(parts, combine, lead) for parts in zip(*alike, strict=True))
    if not hasattr(first, "__dict__") or callable(first):
        return first
    made = copy(first)
    vars(made).update(_rebuilt(list(map(vars, alike)), combine, lead))
    return made


def _stacked(tensors: Sequence[Any]) -> Any:
    """Keys and values have a token on each step of their last axis but one. Recurrent states are all of one size."""
    length = max(tensor.shape[-2] for tensor in tensors)
    stack = tensors[0].new_zeros(sum(map(len, tensors)), *tensors[0].shape[1:-2], length, tensors[0].shape[-1])
    for rows, tensor in zip(stack.split(list(map(len, tensors))), tensors, strict=True):
        rows[..., length - tensor.shape[-2] :, :] = tensor
    return stack


def preallocate_cache(cache: Any) -> None:
    """Let a filled cache's layers of full attention grow in place. Other kinds of layer are of a bounded size."""
    for number, layer in enumerate(getattr(cache, "layers", ())):
        if type(layer) is DynamicLayer and layer.get_seq_length():
            cache.layers[number] = _PreallocatedLayer()
            DynamicLayer.update(cache.layers[number], layer.keys, layer.values)


class _PreallocatedLayer(DynamicLayer):
    """Appends in place, where the stock layer copies all its keys and values for each new token."""

    def update(self, key_states: Any, value_states: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.keys: Any = _appended(self.keys, key_states)
        self.values: Any = _appended(self.values, value_states)
        return self.keys, self.values


def _appended(held: Any, new: Any) -> Any:
    """Return the start of a longer tensor, which it carries as `room`. A copy has none, and gets its own."""
    before, after = held.shape[-2], held.shape[-2] + new.shape[-2]
    room = getattr(held, "room", held)
    if room.shape[-2] < after:
        room = held.new_empty(*held.shape[:-2], after + max(_LEAST_SPARE, int(_SPARE_SHARE * after)), held.shape[-1])
        room[..., :before, :] = held
    room[..., before:after, :] = new
    longer = room[..., :after, :]
    longer.room = room
    return longer


class TensorCache:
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
