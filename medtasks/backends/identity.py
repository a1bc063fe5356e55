"""Digests of content: equal only where a reply would be, whatever the files are called and wherever they lie."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from xxhash import xxh3_128

from medtasks import media
from medtasks.backends.lazy_image import LazyImage
from medtasks.core.hashing import digest, file_digest
from medtasks.core.messages import progress

_READERS = 4
_LIBRARIES = ("lm_eval", "matplotlib", "nibabel", "pillow", "pydicom", "torch", "torchvision", "transformers")
_BOOKKEEPING = {"_name_or_path", "_commit_hash", "base_model_name_or_path", "padding", "truncation"}


def image_digests(images: Iterable[Image.Image]) -> dict[int, str]:
    """Return each image's digest by its `id()`. A lazy image is not decoded: its files and recipe stand for it."""
    distinct = {id(image): image for image in images}
    with ThreadPoolExecutor(_READERS) as pool:
        digests = progress(pool.map(_image_digest, distinct.values()), "Identifying images", len(distinct))
        return dict(zip(distinct, digests, strict=True))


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


def model_digest(weights: str, model: Any, processor: Any, settings: object) -> str:
    """Hash all that shapes a reply besides the request: the weights, the configuration and the software."""
    tokenizer = processor.tokenizer
    described = [
        _settings(model.config.to_dict()),
        _settings(model.generation_config.to_dict()),
        {name: _settings(adapter.to_dict()) for name, adapter in getattr(model, "peft_config", {}).items()},
        [type(model).__module__, model.config._attn_implementation, model.device.type],
        _settings(processor.to_dict()),
        _settings(json.loads(tokenizer.backend_tokenizer.to_str()) if tokenizer.is_fast else tokenizer.get_vocab()),
        tokenizer.special_tokens_map,
        settings,
    ]
    return digest(weights, json.dumps(described, default=_as_json), _software())


def _image_digest(image: Image.Image) -> str:
    if isinstance(image, LazyImage) and image.is_as_drawn:
        return image.ref.content_digest()
    return digest(image.mode, image.size, image.getpalette(), xxh3_128(image.tobytes()).hexdigest())


def _settings(described: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the settings, without those that change between loads or calls of one model."""
    return [(name, described[name]) for name in sorted(described.keys() - _BOOKKEEPING)]


def _as_json(value: object) -> object:
    return sorted(value) if isinstance(value, set) else str(value)


@cache
def _software() -> str:
    """Hash the code that draws the images and runs the model."""
    ours = [*sorted(Path(media.__file__).parent.glob("*.py")), *sorted(Path(__file__).parent.glob("*.py"))]
    return digest(list(map(file_digest, ours)), list(map(version, _LIBRARIES)))
