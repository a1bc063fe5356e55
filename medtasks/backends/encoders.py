"""Dual encoders from transformers and from open_clip, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

from medtasks.backends.preflight import CLIP, HF
from medtasks.core.errors import OptionError, require

_OPEN_CLIP_SCHEMES = ("hf-hub:", "local-dir:")


class DualEncoder(ABC):
    """`pixels` and `tokens` prepare inputs, and may run in another thread while the model works."""

    model: Any
    text_length: int

    @abstractmethod
    def pixels(self, images: Sequence[Image.Image]) -> dict[str, Any]: ...

    @abstractmethod
    def tokens(self, texts: Sequence[str]) -> dict[str, Any]: ...

    @abstractmethod
    def truncates(self, text: str) -> bool: ...

    @abstractmethod
    def image_vectors(self, **inputs: Any) -> Any: ...

    @abstractmethod
    def text_vectors(self, **inputs: Any) -> Any: ...

    def logit(self, cosine: float) -> float:
        bias = getattr(self.model, "logit_bias", None)
        return cosine * float(self.model.logit_scale.detach().double().exp()) + (0 if bias is None else bias.item())


def load_encoder(pretrained: str, dtype: str, **loading: Any) -> DualEncoder:
    if not pretrained.startswith(_OPEN_CLIP_SCHEMES):
        return _Transformers(pretrained, dtype, **loading)
    if loading:
        raise OptionError(f"An open_clip model takes no {', '.join(loading)} in --model_args.")
    return _OpenClip(pretrained, dtype)


class _Transformers(DualEncoder):
    def __init__(self, pretrained: str, dtype: str, **loading: Any) -> None:
        try:
            self.model = AutoModel.from_pretrained(pretrained, dtype=dtype, **loading)
        except (OSError, ValueError) as error:
            raise OptionError(
                f"transformers cannot load {pretrained}: {error}\nIf it is an open_clip model, such as BiomedCLIP, "
                "write pretrained=hf-hub:NAME or pretrained=local-dir:FOLDER."
            ) from error
        if not all(hasattr(self.model, name) for name in ("get_image_features", "get_text_features", "logit_scale")):
            raise OptionError(f"{pretrained} is no dual encoder, which {CLIP} needs. Try --model {HF}.")
        self._processor = AutoProcessor.from_pretrained(pretrained, **loading)
        self._tokenizer = self._processor.tokenizer
        self.text_length = min(self.model.config.text_config.max_position_embeddings, self._tokenizer.model_max_length)

    def pixels(self, images: Sequence[Image.Image]) -> dict[str, Any]:
        return dict(self._processor(images=list(images), return_tensors="pt"))

    def tokens(self, texts: Sequence[str]) -> dict[str, Any]:
        # SigLIP reads a text's vector at the last position, so it needs the padding that it was trained with.
        padded = {"padding": "max_length", "truncation": True, "max_length": self.text_length}
        return dict(self._tokenizer(list(texts), **padded, return_tensors="pt"))

    def truncates(self, text: str) -> bool:
        return len(self._tokenizer(text, verbose=False)["input_ids"]) > self.text_length

    def image_vectors(self, **inputs: Any) -> Any:
        return _pooled(self.model.get_image_features(**inputs))

    def text_vectors(self, **inputs: Any) -> Any:
        return _pooled(self.model.get_text_features(**inputs))


def _pooled(features: Any) -> Any:
    return getattr(features, "pooler_output", features)  # transformers 4 returns the vectors themselves


class _OpenClip(DualEncoder):
    def __init__(self, pretrained: str, dtype: str) -> None:
        open_clip = require("open_clip", "clip")
        model, self._transform = open_clip.create_model_from_pretrained(pretrained)
        self.model = model if dtype == "auto" else model.to(getattr(torch, dtype))
        self._tokenizer = open_clip.get_tokenizer(pretrained)
        self.text_length = self._tokenizer.context_length

    def pixels(self, images: Sequence[Image.Image]) -> dict[str, Any]:
        return {"image": torch.stack(list(map(self._transform, images)))}

    def tokens(self, texts: Sequence[str]) -> dict[str, Any]:
        return {"text": self._tokenizer(list(texts))}

    def truncates(self, text: str) -> bool:
        """Tokenize with room for one more token: only a text that was cut then ends differently."""
        cut, roomier = self._tokenizer([text]), self._tokenizer([text], context_length=self.text_length + 1)
        return not torch.equal(cut, roomier[:, :-1])

    def image_vectors(self, **inputs: Any) -> Any:
        return self.model.encode_image(**inputs)

    def text_vectors(self, **inputs: Any) -> Any:
        return self.model.encode_text(**inputs)
