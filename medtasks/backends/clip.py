"""`--model medtasks-clip`: dual encoders from transformers and open_clip, which embed each image and text once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from more_itertools import chunked
from PIL import Image
from transformers import AutoModel, AutoProcessor

from medtasks.backends.lazy_image import image_digests
from medtasks.backends.tensors import prepared_ahead, weights_digest
from medtasks.core.errors import OptionError, require
from medtasks.core.messages import progress
from medtasks.core.notices import notify
from medtasks.core.options import CLIP, HF

_OPEN_CLIP_SCHEMES = ("hf-hub:", "local-dir:")


class _Transformers:
    """A dual encoder. `pixels` and `tokens` prepare inputs, and may run in another thread while the model works."""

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
        positions = self.model.config.text_config.max_position_embeddings
        self.text_length: int = min(positions, self._tokenizer.model_max_length)
        self.encode_image, self.encode_text = self.model.get_image_features, self.model.get_text_features

    def pixels(self, images: Sequence[Image.Image]) -> dict[str, Any]:
        return dict(self._processor(images=[image.convert("RGB") for image in images], return_tensors="pt"))

    def tokens(self, texts: Sequence[str]) -> dict[str, Any]:
        # SigLIP reads a text's vector at the last position, so it needs the padding that it was trained with.
        padded = {"padding": "max_length", "truncation": True, "max_length": self.text_length}
        return dict(self._tokenizer(list(texts), **padded, return_tensors="pt"))

    def truncates(self, text: str) -> bool:
        return len(self._tokenizer(text, verbose=False)["input_ids"]) > self.text_length


class _OpenClip:
    """The same, for a model of open_clip."""

    def __init__(self, pretrained: str, dtype: str, **loading: Any) -> None:
        if loading:
            raise OptionError(f"An open_clip model takes no {', '.join(loading)} in --model_args.")
        open_clip = require("open_clip", "clip")
        model, self._transform = open_clip.create_model_from_pretrained(pretrained)
        self.model = model if dtype == "auto" else model.to(getattr(torch, dtype))
        self._tokenizer = open_clip.get_tokenizer(pretrained)
        self.text_length = self._tokenizer.context_length
        self.encode_image, self.encode_text = self.model.encode_image, self.model.encode_text

    def pixels(self, images: Sequence[Image.Image]) -> dict[str, Any]:
        return {"image": torch.stack([self._transform(image.convert("RGB")) for image in images])}

    def tokens(self, texts: Sequence[str]) -> dict[str, Any]:
        return {"text": self._tokenizer(list(texts))}

    def truncates(self, text: str) -> bool:
        """Tokenize with room for one more token: only a text that was cut then ends differently."""
        cut, roomier = self._tokenizer([text]), self._tokenizer([text], context_length=self.text_length + 1)
        return not torch.equal(cut, roomier[:, :-1])


class MedtasksCLIP(LM):
    """Reads a request's images and `caption`, and none of its prompt. Several images stand as their mean direction."""

    MULTIMODAL = True
    backend_name = CLIP
    tokenizer_name = CLIP

    def __init__(
        self,
        pretrained: str,
        device: str = "cuda",
        dtype: str = "auto",
        batch_size: int | str = 1,
        max_batch_size: int | None = None,  # the harness passes it to every back end
        **loading: Any,
    ) -> None:
        super().__init__()
        if not str(batch_size).isdecimal() or int(batch_size) < 1:
            raise OptionError(f"Give {CLIP} a number as --batch_size, such as 64.")
        self.batch_size = int(batch_size)
        self._accelerator = Accelerator()
        self._rank, self._world_size = self._accelerator.process_index, self._accelerator.num_processes
        is_absent = str(device).startswith("cuda") and not torch.cuda.is_available()
        self._device = self._accelerator.device if self._world_size > 1 or is_absent else torch.device(device)
        library = _OpenClip if str(pretrained).startswith(_OPEN_CLIP_SCHEMES) else _Transformers
        self._encoder = library(str(pretrained), dtype, **loading)
        self._encoder.model.to(self._device).eval()
        self._dtype = next(self._encoder.model.parameters()).dtype
        self._images: dict[str, np.ndarray] = {}
        self._texts: dict[str, np.ndarray] = {}
        self._truncated: set[str] = set()

    def embed(self, requests: list[Instance]) -> list[dict[str, Any]]:
        """Return the unit vectors of each request's images and caption, and whether the caption was cut."""
        # By way of text, a float32 keeps its 9 digits in a log, and does not gain 8 more.
        return [
            {"image": list(map(float, image.astype(str))), "text": list(map(float, text.astype(str))), "truncated": cut}
            for image, text, cut in self._pairs(requests)
        ]

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        """Return each caption's logit: a log-probability, but for a constant that its rivals share."""
        scale = float(self._encoder.model.logit_scale.detach().double().exp())
        bias = getattr(self._encoder.model, "logit_bias", None)
        offset = 0 if bias is None else bias.item()
        return [(float(image.astype(float) @ text) * scale + offset, False) for image, text, _ in self._pairs(requests)]

    def generate_until(self, requests: list[Instance]) -> NoReturn:
        raise OptionError(f"{CLIP} runs only _embed retrieval and _ll diagnosis. For other tasks, use --model {HF}.")

    loglikelihood_rolling = generate_until

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        """A dual encoder has no chat template, so the flag changes nothing."""
        return "\n".join(turn["content"] for turn in chat_history)

    def set_cache_hook(self, cache_hook: Any) -> None:
        raise OptionError("Leave out --use_cache, which cannot tell models apart.")

    def get_model_info(self) -> dict[str, Any]:
        """Return what the harness saves in the results file, under `config`. The counts are the first rank's."""
        return {
            "model_dtype": str(self._dtype),
            "model_sha": getattr(getattr(self._encoder.model, "config", None), "_commit_hash", None) or "",
            "weights_hash": weights_digest(self._encoder.model),
            "text_length": self._encoder.text_length,
            "images_embedded": len(self._images),
            "texts_embedded": len(self._texts),
            "texts_truncated": len(self._truncated),
        }

    def all_gather(self, tensor: Any) -> Any:
        return self._accelerator.gather(tensor)

    def gather_object(self, obj: object, dst: int = 0) -> Any:
        return gather_object([obj])

    def barrier(self) -> None:
        self._accelerator.wait_for_everyone()

    def _pairs(self, requests: Sequence[Instance]) -> list[tuple[np.ndarray, np.ndarray, bool]]:
        extras = [request.args[-1] for request in requests]
        if not all(isinstance(extra, dict) and "caption" in extra for extra in extras):
            self.generate_until([])
        images = [image for extra in extras for image in extra["visual"]]
        keys, encoder = image_digests(images), self._encoder
        new_images = {keys[id(image)]: image for image in images if keys[id(image)] not in self._images}
        new_texts = {extra["caption"]: extra["caption"] for extra in extras if extra["caption"] not in self._texts}
        self._images |= self._embedded("images", new_images, encoder.pixels, encoder.encode_image)
        self._texts |= self._embedded("texts", new_texts, encoder.tokens, encoder.encode_text)
        if cut := set(filter(encoder.truncates, new_texts)):
            share = f"{len(cut):,} of {len(new_texts):,}"
            notify("backend", f"{share} texts were cut to this model's {encoder.text_length} tokens.")
            self._truncated |= cut
        views = ([self._images[keys[id(image)]] for image in extra["visual"]] for extra in extras)
        return [
            (_mean_direction(vectors), self._texts[extra["caption"]], extra["caption"] in self._truncated)
            for vectors, extra in zip(views, extras, strict=True)
        ]

    @torch.inference_mode()
    def _embedded(
        self, what: str, things: Mapping[str, Any], prepare: Callable[..., dict[str, Any]], encode: Callable[..., Any]
    ) -> dict[str, np.ndarray]:
        batches = list(chunked(things.values(), self.batch_size))
        rows: list[np.ndarray] = []
        prepared = prepared_ahead(batches, prepare, self._device.type == "cpu")
        for _, inputs in progress(prepared, f"Embedding {what}", len(batches)):
            placed = {k: v.to(self._device, self._dtype if v.is_floating_point() else None) for k, v in inputs.items()}
            output = encode(**placed)
            vectors = getattr(output, "pooler_output", output)  # transformers 5 wraps them
            rows.extend(torch.nn.functional.normalize(vectors.float(), dim=-1).cpu().numpy())
        return dict(zip(things, rows, strict=True))


def _mean_direction(vectors: Sequence[np.ndarray]) -> np.ndarray:
    if len(vectors) == 1:
        return vectors[0]
    total = np.sum(vectors, axis=0)
    direction: np.ndarray = total / np.linalg.norm(total)
    return direction
