"""Changes one step of a model's own forward pass, for the length of a `with` block."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any

import torch
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from medtasks.backends.placement import input_device

_TOKENS_AT_ONCE = 16_384  # a float32 copy of a whole head can take several GB


@contextmanager
def wrapped(owner: Any, name: str, around: Callable[..., Any]) -> Iterator[None]:
    """Have calls of a method go to `around`, which gets the method and then the arguments."""
    method, is_own = getattr(owner, name), name in vars(owner)

    @wraps(method)  # transformers reads signatures
    def call(*arguments: Any, **keywords: Any) -> Any:
        return around(method, *arguments, **keywords)

    setattr(owner, name, call)
    try:
        yield
    finally:
        if is_own:
            setattr(owner, name, method)
        else:
            delattr(owner, name)


def mixed_precision(model: Any, dtype: Any) -> Any:
    """Compute in `dtype` where PyTorch finds that safe, or as the weights are if it is None."""
    return torch.autocast(input_device(model).type, dtype) if dtype else nullcontext()


def float32_head(model: Any, places: tuple[list[int], list[int]] | None = None) -> AbstractContextManager[None]:
    """Compute logits in float32, since bfloat16's 8 bits make many of them tie.

    Given `places`, which are rows and columns, the model makes one row of logits for each, and no others.
    """

    def precisely(forward: Callable[[Any], Any], hidden: Any) -> Any:
        with _Float32Linear(), torch.autocast(hidden.device.type, enabled=False):
            return forward(hidden[places][:, None] if places else hidden)

    head = model.get_output_embeddings()
    return nullcontext() if head is None else wrapped(head, "forward", precisely)


class _Float32Linear(TorchFunctionMode):
    """Acts on the operation, so that an adapter on the head, or a hook that fetches its weights, still runs."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_float32_linear if function is linear else function)(*args, **kwargs or {})


def _float32_linear(hidden: Any, weight: Any, bias: Any = None) -> Any:
    if type(weight) not in (torch.Tensor, torch.nn.Parameter):  # packed or sharded
        return linear(hidden, weight, bias).float()
    if weight.dtype == torch.float32:
        return linear(hidden.float(), weight, bias)
    logits = torch.cat([linear(hidden.float(), part.float()) for part in weight.split(_TOKENS_AT_ONCE)], dim=-1)
    return logits if bias is None else logits + bias
