"""`--model medtasks-hf`: the stock multimodal back end, with likelihoods, shared images and stored replies."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.utils import resize_image
from PIL import Image
from tqdm import tqdm

from medtasks.backends.batching import Size, answered
from medtasks.backends.check import Check
from medtasks.backends.cpu import keep_freed_memory, onednn_layers
from medtasks.backends.encoding import Encoder, image_mark
from medtasks.backends.identity import model_digest, weights_digest
from medtasks.backends.jobs import Jobs
from medtasks.backends.kept import Kept
from medtasks.backends.loading import LoadedModel
from medtasks.backends.patching import mixed_precision
from medtasks.backends.placement import input_device
from medtasks.backends.preflight import HF, refuse_surplus_images
from medtasks.backends.repeats import find_repeats, undivided
from medtasks.backends.request import Request, keyed
from medtasks.backends.sharing import Reader
from medtasks.backends.transcript import Transcriber
from medtasks.core.errors import OptionError
from medtasks.core.folders import cache_folder
from medtasks.core.messages import warn_once
from medtasks.core.reply import Reply
from medtasks.core.store import Receive, ReplyStore, answer_missing

_PROCESSOR = "processor."


class MedtasksHF(LoadedModel):
    """Takes the stock arguments, these five, and `processor.NAME=VALUE` for each option of the image processor."""

    backend_name = HF

    def __init__(
        self,
        pretrained: Any,
        reply_store: str | Path | bool = True,
        share_prefix: bool = True,
        keep_special_tokens: bool = False,
        keep_mb: float = 1024,
        processor: Any = None,
        **arguments: Any,
    ) -> None:
        if str(arguments.get("batch_size")).startswith("auto"):
            raise OptionError(f"Give {HF} a number as --batch_size. It halves a batch that exhausts the memory.")
        if not isinstance(keep_mb, int | float) or keep_mb < 0:
            raise OptionError(f"keep_mb is {keep_mb!r}. Give a number of megabytes, or 0 to keep nothing.")
        options = {n.removeprefix(_PROCESSOR): arguments.pop(n) for n in list(arguments) if n.startswith(_PROCESSOR)}
        super().__init__(pretrained, processor, **arguments)
        if not isinstance(processor, str | None):  # it was not loaded with `min_pixels` and `max_pixels`
            options |= self.pixels
        mark = arguments.get("image_string") or image_mark(self.processor, self.image_token)
        image_token = getattr(self, "image_token_id", getattr(self.config, "image_token_id", None))
        self._encoder = Encoder(self.processor, mark, image_token, options, self._resized)
        self._transcriber = Transcriber(self.tokenizer, keep_special_tokens, self.think_end_token)
        self._check = Check(self.model, self._encoder, self._as_prompt, self.mixed_precision_dtype)
        self._verdict = self._check.of_starts() if share_prefix else None
        if self._verdict and self._verdict.fault:
            warn_once(f"Each prompt runs in full, since sharing failed its check on this model: {self._verdict.fault}.")
        self.shares = self._verdict is not None and not self._verdict.fault
        self.keep_mb = keep_mb
        self.reply_store = cache_folder("replies") if reply_store is True else reply_store
        resizing = self.image_width, self.image_height, self.image_max_side, self.rgb
        text_only = self.add_bos_token, self.prefix_token_id, self.softmax_dtype
        self._settings = [mark, options, self.shares, keep_special_tokens, resizing, text_only]
        self._settings += [self.max_length, self.mixed_precision_dtype, self.think_end_token]
        self._counts = {"replies_made": 0, "replies_reused": 0}
        self._weights: str | None = None

    @cached_property
    def reads_in_parts(self) -> bool:
        """Whether a prompt can be read image by image. This is checked when a run first has a use for it."""
        if fault := self._check.of_parts().fault:
            warn_once(f"Examples are read anew for each prompt, since keeping them failed its check: {fault}.")
        return not fault

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Reply]:
        return self._replies(requests, disable_tqdm)

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[tuple[float, bool]]:
        return [(value, is_greedy) for value, is_greedy in self._replies(requests, disable_tqdm)]

    def set_cache_hook(self, cache_hook: Any) -> None:
        raise OptionError(f"Leave out --use_cache, which cannot tell models apart. {HF} stores its replies itself.")

    def get_model_info(self) -> dict[str, Any]:
        """Return what the harness saves in the results file, under `config`."""
        sharing = {"shares_prefix": self.shares, "sharing_difference": self._verdict and self._verdict.difference}
        weights = self._weights or weights_digest(self.model)
        return {**super().get_model_info(), **sharing, **self._counts, **({"weights_hash": weights} if weights else {})}

    def _replies(self, instances: Sequence[Instance], disable_tqdm: bool) -> list[Any]:
        requests = keyed(instances)
        for request in requests:
            refuse_surplus_images(request.name, len(request.images), self.max_images)
        sampled = {request.key for request in requests if request.is_sampled}
        self._weights = None

        def ask(missing: dict[str, Request], receive: Receive) -> None:
            if on_a_cpu := input_device(self.model).type == "cpu":
                keep_freed_memory()
            batches = answered(missing.values(), Size(self.batch_size), self._jobs(requests), on_a_cpu)
            bar = tqdm(total=len(missing), desc=f"Running {HF}", disable=disable_tqdm or self.rank != 0)
            layers = onednn_layers(self.model) if self.shares else nullcontext()  # the check has tried them too
            with bar, layers, mixed_precision(self.model, self.mixed_precision_dtype):
                for made in batches:
                    receive(made)
                    bar.update(len(made))

        store = self._store() if len(sampled) < len(requests) else None
        answers = answer_missing({request.key: request for request in requests}, store, ask, sampled)
        self._counts["replies_made"] += answers.made
        self._counts["replies_reused"] += answers.reused
        return [answers.replies[request.key] for request in requests]

    def _jobs(self, requests: Sequence[Request]) -> Jobs:
        """Plan from all requests, stored or not, so that a resumed run rounds as an unbroken one does."""
        repeats = find_repeats(requests, self._encoder.between_images)
        would_divide = any(len(found.images) > 1 and any(found.images) for found in repeats.values())
        if not (self.shares and would_divide and self.reads_in_parts):
            repeats = {key: undivided(found) for key, found in repeats.items()}
        reader = Reader(self.model, Kept(self.keep_mb * 1e6))  # for this call only, since the weights may change
        return Jobs(self, self._encoder, self._transcriber, reader, self.shares, repeats)

    def _store(self) -> ReplyStore | None:
        """Open the store of the weights as they are now, which a training loop may have changed since the last call."""
        self._weights = weights_digest(self.model) if self.reply_store else None
        if self._weights:
            model = model_digest(self._weights, self.model, self.processor, self._settings)
            return ReplyStore(Path(str(self.reply_store)).expanduser(), model)
        if self.reply_store:
            warn_once("Replies are not stored: this model's weights are offloaded, sharded or packed.")
        return None

    def _as_prompt(self, question: str) -> str:
        turns = [{"role": "user", "content": question}]
        return self.apply_chat_template(turns) if self.processor.chat_template else question

    def _resized(self, image: Image.Image) -> Image.Image:
        # The copy is decoded once, and a processor reads it many times.
        image = image.convert("RGB") if self.rgb else image.copy()
        resized: Image.Image = resize_image(image, self.image_width, self.image_height, self.image_max_side)
        return resized
