"""The cache of what a language model has read, with rows that can be copied, dropped and joined.

The model reads with its own forward pass, and never reads padding between two real tokens, which a sliding window would
count and a recurrent layer would absorb. Rows of unequal length are read apart, and their caches are then joined.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.nn.functional import pad

from medtasks.backends.placement import input_device

TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")  # a processor's marks of the tokens that stand for images


@dataclass(frozen=True)
class Past:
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
        width = max(past.mask.shape[1] for past in pasts)
        widest = next(place for place, past in enumerate(pasts) if past.mask.shape[1] == width)
        mask = torch.cat([pad(past.mask, (width - past.mask.shape[1], 0)) for past in pasts])
        joint = _rebuilt([past.cache for past in pasts], _stacked, widest)
        return cls(joint, mask, torch.cat([past.position for past in pasts]))

    def rows(self, sources: Sequence[int]) -> Self:
        """Return a copy with a row for each of `sources`."""
        index = self.mask.new_tensor(sources)
        taken = _rebuilt([self.cache], lambda tensors: tensors[0].index_select(0, index.to(tensors[0].device)))
        return type(self)(taken, self.mask[index], self.position[index])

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
