"""What makes a model quicker on a CPU."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from medtasks.backends.patching import wrapped

_WORTH_ONEDNN = 3e5  # multiplications, below which calling it costs more than it saves
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from <malloc.h>


def keep_freed_memory() -> None:
    """Have glibc keep up to 256 MB that is freed. It would return each layer's activations, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)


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
