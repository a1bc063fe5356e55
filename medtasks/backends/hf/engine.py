"""Answers requests with a model that the harness has loaded, for `medtasks-hf` and the stock back ends alike."""

import json
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import nullcontext
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.hf_vlms import HFMultimodalLM
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import resize_image
from PIL import Image
from tqdm import tqdm

from medtasks.backends.hf.batching import Request, Size, answered, find_repeats, keyed, undivided
from medtasks.backends.hf.cache import TensorCache
from medtasks.backends.hf.decoding import Transcriber
from medtasks.backends.hf.encoding import Encoder, image_mark
from medtasks.backends.hf.jobs import Jobs
from medtasks.backends.hf.precision import arithmetic, onednn_layers
from medtasks.backends.hf.sharing import Check, Reader, Verdict
from medtasks.backends.lazy_image import refuse_surplus_images
from medtasks.backends.patching import wrapped
from medtasks.backends.tensors import input_device, weights_digest
from medtasks.core.errors import OptionError
from medtasks.core.folders import cache_folder
from medtasks.core.hashing import digest
from medtasks.core.item import IMAGE_MARK
from medtasks.core.notices import notify
from medtasks.core.store import Receive, ReplyStore, answer_missing

_LIBRARIES = ("lm_eval", "matplotlib", "nibabel", "pillow", "pydicom", "torch", "torchvision", "transformers")
_BOOKKEEPING = {"_name_or_path", "_commit_hash", "base_model_name_or_path", "padding", "truncation"}


class Engine:
    """Encodes, batches, runs and stores requests. It leaves `lm` as it was."""

    def __init__(
        self,
        lm: HFLM,
        reply_store: str | Path | bool = True,
        share_prefix: bool = True,
        keep_special_tokens: bool = False,
        keep_mb: float = 1024,
        image_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.lm, self.model, self.keep_mb = lm, lm.model, keep_mb
        self.reply_store = cache_folder("replies") if reply_store is True else reply_store
        self._takes_images = isinstance(lm, HFMultimodalLM)
        self._processor = lm.processor if self._takes_images else lm.tokenizer
        mark, options = getattr(lm, "image_token", IMAGE_MARK), dict(image_options or {})
        if hasattr(lm, "image_token_id"):  # which it lacks where `image_string` gave the mark
            mark = image_mark(self._processor, mark)
        image_token = getattr(lm, "image_token_id", getattr(lm.config, "image_token_id", None))
        self.encoder = Encoder(self._processor, mark, image_token, options, self._resized)
        self._transcriber = Transcriber(lm.tokenizer, keep_special_tokens, lm.think_end_token)
        if not isinstance(lm.chat_template_args, dict):
            raise OptionError("Give chat_template_args as a mapping, in --model_args '{\"chat_template_args\": {…}}'.")
        for name in lm.chat_template_args:
            if name not in str(self._processor.chat_template):
                notify("backend", f"{name} changes nothing, because this model's chat template does not read it.")
        self._check = Check(self.model, self.encoder, self._as_prompt, lm.mixed_precision_dtype)
        self._may_share, self._verdict = share_prefix and self._takes_images, Verdict()
        resizing = [getattr(lm, name, None) for name in ("image_width", "image_height", "image_max_side", "rgb")]
        text_only = lm.add_bos_token, lm.prefix_token_id, lm.softmax_dtype
        others = [keep_special_tokens, resizing, text_only, lm.max_length, lm.mixed_precision_dtype, lm.think_end_token]
        self._settings: Callable[[bool], list[Any]] = lambda shares: [mark, options, shares, *others]
        self._counts = {"replies_made": 0, "replies_reused": 0}
        self._weights: str | None = None

    # Each check is made when a run first has a use for it, so a run whose replies are all stored makes none.

    @cached_property
    def shares(self) -> bool:
        """Whether prompts may share their start."""
        self._verdict = self._check.of_starts() if self._may_share else Verdict()
        return self._may_share and _passes(self._verdict, "Each prompt runs in full")

    @cached_property
    def reads_in_parts(self) -> bool:
        return self.shares and _passes(self._check.of_parts(), "Examples are read anew for each prompt")

    @cached_property
    def reads_together(self) -> bool:
        return self.shares and _passes(self._check.of_batches(), "Each image is read alone")

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        """Render as the stock class does, but with `chat_template_args`, which the multimodal one leaves out."""
        lm = self.lm
        if not self._takes_images:
            return str(HFLM.apply_chat_template(lm, chat_history, add_generation_prompt))

        def with_arguments(render: Callable[..., str], *arguments: Any, **keywords: Any) -> str:
            return render(*arguments, **keywords, **lm.chat_template_args)

        was_applied = lm.chat_applied  # once set, the stock class puts no image marks into other tasks' prompts
        try:
            with wrapped(self._processor, "apply_chat_template", with_arguments):
                return str(HFMultimodalLM.apply_chat_template(lm, chat_history, add_generation_prompt))
        finally:
            lm.chat_applied = was_applied

    def answer(self, instances: Sequence[Instance], disable_tqdm: bool = False) -> list[Any]:
        """Return a Reply for each request to generate, and (log-probability, is greedy) for each to score."""
        lm, requests = self.lm, keyed(instances)
        for request in requests:
            refuse_surplus_images(request.name, len(request.images), getattr(lm, "max_images", None))
        sampled = {request.key for request in requests if request.is_sampled}
        self._weights = None

        def ask(missing: dict[str, Request], receive: Receive) -> None:
            size = Size(lm.max_batch_size if lm.batch_size == "auto" else lm.batch_size)
            jobs = self._jobs(requests, size)
            batches = answered(missing.values(), size, jobs, input_device(self.model).type == "cpu")
            bar = tqdm(total=len(missing), desc="Running the model", disable=disable_tqdm or lm.rank != 0)
            layers = onednn_layers(self.model) if self.shares else nullcontext()  # the check has tried them too
            with bar, layers, arithmetic(self.model, lm.mixed_precision_dtype):
                for made in batches:
                    receive(made)
                    bar.update(len(made))

        by_key = {request.key: request for request in requests}
        answers = answer_missing(by_key, self._store(by_key.keys() - sampled), ask, sampled)
        self._counts["replies_made"] += answers.made
        self._counts["replies_reused"] += answers.reused
        replies = (answers.replies[request.key] for request in requests)
        return [tuple(reply) if isinstance(reply, list) else reply for reply in replies]

    def info(self) -> dict[str, Any]:
        """Return what the results file gains under `config`."""
        shares = self._may_share and not self._verdict.fault
        sharing = {"shares_prefix": shares, "sharing_difference": self._verdict.difference}
        weights = self._weights or weights_digest(self.model)
        return {**sharing, **self._counts, **({"weights_hash": weights} if weights else {})}

    def _jobs(self, requests: Sequence[Request], size: Size) -> Jobs:
        """Plan from all requests, stored or not, so that a resumed run rounds as an unbroken one does."""
        repeats = find_repeats(requests, self.encoder.between_images)
        would_divide = any(len(found.images) > 1 and any(found.images) for found in repeats.values())
        if not (would_divide and self.reads_in_parts):
            repeats = {key: undivided(found) for key, found in repeats.items()}
        unrepeated = {request.image_keys for request in requests if not all(repeats[request.key].images or [False])}
        together = size.families > 1 and len(unrepeated - {()}) > 1 and self.reads_together
        reader = Reader(self.model, TensorCache(self.keep_mb * 1e6), together)  # for one call: the weights may change
        shares = any(request.images for request in requests) and self.shares
        return Jobs(self.lm, self.model, self.lm.max_length, self.encoder, self._transcriber, reader, shares, repeats)

    def _store(self, keys: Set[str]) -> ReplyStore | None:
        """Open the store of the weights as they are now, which a training loop may have changed since the last call."""
        if not (self.reply_store and keys):
            return None
        self._weights = weights_digest(self.model)
        if not self._weights:
            notify("backend", "Replies are not stored: this model's weights are offloaded, sharded or packed.")
            return None

        def opened(shares: bool) -> ReplyStore:
            model = digest(self._weights, self._setup(shares), _software())
            return ReplyStore(Path(str(self.reply_store)).expanduser(), model)

        store = opened(self._may_share and not self._verdict.fault)
        if self._may_share and self._verdict == Verdict() and len(store.read(keys)) < len(keys) and not self.shares:
            return opened(False)
        return store

    def _setup(self, shares: bool) -> str:
        """Describe the configuration that shapes a reply, whatever the model's files are called."""
        model, tokenizer = self.model, self.lm.tokenizer
        described = [
            _settings(model.config.to_dict()),
            _settings(model.generation_config.to_dict()),
            {name: _settings(adapter.to_dict()) for name, adapter in getattr(model, "peft_config", {}).items()},
            [type(model).__module__, model.config._attn_implementation, model.device.type],
            _settings(self._processor.to_dict() if self._takes_images else {}),
            _settings(json.loads(tokenizer.backend_tokenizer.to_str()) if tokenizer.is_fast else tokenizer.get_vocab()),
            tokenizer.special_tokens_map,
            self._settings(shares),
        ]
        return json.dumps(described, default=lambda value: sorted(value) if isinstance(value, set) else str(value))

    def _as_prompt(self, question: str) -> str:
        turns = [{"role": "user", "content": question}]
        return self.apply_chat_template(turns) if self._processor.chat_template else question

    def _resized(self, image: Image.Image) -> Image.Image:
        lm = self.lm
        image = image.convert("RGB") if lm.rgb else image.copy()  # decoded once, since a processor reads it many times
        resized: Image.Image = resize_image(image, lm.image_width, lm.image_height, lm.image_max_side)
        return resized


def _passes(verdict: Verdict, otherwise: str) -> bool:
    if verdict.fault:
        notify("backend", f"{otherwise}, since the faster way failed its check on this model: {verdict.fault}.")
    return not verdict.fault


def _settings(described: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the settings, without those that change between loads or calls of one model."""
    return [(name, described[name]) for name in sorted(described.keys() - _BOOKKEEPING)]


@cache
def _software() -> str:
    """Hash the libraries' versions and the revision of this package's inference.

    The revision is the file beside this one, which holds what release 0.2 hashed, so its stores are found. Add a line
    to it when a change here gives another reply to the same request.
    """
    return digest(Path(__file__).with_name("revision.txt").read_text().split(), list(map(version, _LIBRARIES)))
