"""A model's arithmetic: mixed precision, attention kernels, a float32 head, and oneDNN on a CPU."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from medtasks.backends.patching import wrapped
from medtasks.backends.tensors import input_device

_TOKENS_AT_ONCE = 16_384  # a float32 copy of a whole head can take several GB
_WORTH_ONEDNN = 3e5  # multiplications, below which calling it costs more than it saves


@contextmanager
def arithmetic(model: Any, mixed_dtype: Any) -> Iterator[None]:
    """Compute in `mixed_dtype`, if one is given, where PyTorch finds that safe, and without cuDNN's attention.

    That plans anew for each shape, and decoding changes shape at every step.
    """
    was_on = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        with torch.autocast(input_device(model).type, mixed_dtype) if mixed_dtype else nullcontext():
            yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_on)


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


@contextmanager
def onednn_layers(model: Any) -> Iterator[None]:
    """Run a CPU's float32 linear layers in oneDNN. PyTorch gives them to MKL, which is far slower on AMD's."""

    product = getattr(torch.ops.mkldnn, "_linear_pointwise", None)  # as `torch.compile` calls it; some builds lack it

    def multiplied(layer: Any, forward: Callable[[Any], Any], hidden: Any) -> Any:
        if product is None or hidden.numel() * layer.out_features < _WORTH_ONEDNN or torch.is_autocast_enabled("cpu"):
            return forward(hidden)
        return product(hidden, layer.weight, layer.bias, "none", [], "")

    with ExitStack() as layers:
        for layer in filter(_is_plain_on_a_cpu, model.modules()):
            layers.enter_context(wrapped(layer, "forward", partial(multiplied, layer)))
        yield


def _is_plain_on_a_cpu(layer: Any) -> bool:
    """Whether this is a float32 linear layer that is not packed, offloaded or otherwise wrapped."""
    if type(layer) is not torch.nn.Linear or "forward" in vars(layer):
        return False
    return type(layer.weight) is torch.nn.Parameter and layer.weight.is_cpu and layer.weight.dtype == torch.float32
