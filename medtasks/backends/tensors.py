"""What the local back ends share: placing inputs, preparing batches and hashing weights."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import torch
from transformers import BatchFeature
from xxhash import xxh3_128

T = TypeVar("T")
U = TypeVar("U")

_THREADS = 4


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


def chunks(things: Sequence[T], size: int) -> list[Sequence[T]]:
    return [things[start : start + size] for start in range(0, len(things), size)]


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
