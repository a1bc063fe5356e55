"""Running a model in this process: its inputs, the hash of its weights, and its arithmetic."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import torch
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode
from transformers import BatchFeature
from xxhash import xxh3_128

from medtasks.backends import wrapped

T = TypeVar("T")
U = TypeVar("U")

_THREADS = 4
_TOKENS_AT_ONCE = 16_384  # a float32 copy of a whole head can take several GB
_WORTH_ONEDNN = 3e5  # multiplications, below which calling it costs more than it saves


def input_device(model: Any) -> Any:
    """Return the device of the model's first weights that are not offloaded. `model.device` may be `meta`."""
    return next((weight.device for weight in model.parameters() if not weight.is_meta), torch.device("cpu"))


def placed(inputs: Mapping[str, Any], model: Any) -> Any:
    """Return a processor's output on the model's device, with its pixels in the model's dtype."""
    return BatchFeature(dict(inputs)).to(input_device(model), model.dtype)


def prepared_ahead(batches: Iterable[T], prepare: Callable[[T], U], on_a_cpu: bool = False) -> Iterator[tuple[T, U]]:
    """Prepare batches in several threads, each one batch ahead, so that memory does not grow with the images.

    A model on a CPU leaves no core for that, and a second team of OpenMP threads would slow its every step.
    """
    if on_a_cpu:
        yield from ((batch, prepare(batch)) for batch in batches)
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        starting = ((batch, pool.submit(prepare, batch)) for batch in batches)
        started = deque(islice(starting, _THREADS))
        while started:
            batch, prepared = started.popleft()
            started.extend(islice(starting, 1))
            yield batch, prepared.result()


def tensors_digest(tensors: Iterable[tuple[str, Any]]) -> str:
    """Return a hash of named tensors, wherever they lie."""
    hashed = xxh3_128()
    for name, tensor in tensors:
        hashed.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        hashed.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
    return hashed.hexdigest()


def weights_digest(model: Any) -> str | None:
    """Hash the weights in memory, so that adapters and edits count. None if some are offloaded, sharded or packed."""
    weights = model.state_dict()
    if any(type(tensor) is not torch.Tensor or tensor.is_meta for tensor in weights.values()):
        return None
    return tensors_digest(weights.items())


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
