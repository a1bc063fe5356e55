"""Answers requests with a model that the harness has loaded, for `medtasks-hf` and the stock back ends alike."""

import json
from collections.abc import Mapping, Sequence, Set
from contextlib import nullcontext
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from tqdm import tqdm

from medtasks.backends.hf.batching import Jobs, Request, Size, keyed, mark_repeats
from medtasks.backends.hf.cache import TensorCache
from medtasks.backends.hf.decoding import Transcriber
from medtasks.backends.hf.encoding import Encoder, Repeats
from medtasks.backends.hf.sharing import Check, Reader
from medtasks.backends.lazy_image import refuse_surplus_images
from medtasks.backends.prompting import samples
from medtasks.backends.tensors import arithmetic, onednn_layers, weights_digest
from medtasks.core.folders import cache_folder
from medtasks.core.hashing import digest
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
        self.lm, self.model, self._window = lm, lm.model, lm.max_length
        self.reply_store = cache_folder("replies") if reply_store is True else reply_store
        self.keep_mb, self._keeps_special_tokens = keep_mb, keep_special_tokens
        self.encoder = Encoder(lm, image_options or {})
        self._transcriber = Transcriber(lm.tokenizer, keep_special_tokens, lm.think_end_token)
        self._check = Check(self.model, self.encoder, lm.mixed_precision_dtype)
        self._may_share = share_prefix and self.encoder.takes_images  # until its check fails
        self._counts = {"replies_made": 0, "replies_reused": 0}
        self._weights: str | None = None

    # Each check is made when a run first has a use for it, so a run whose replies are all stored makes none.

    @cached_property
    def shares(self) -> bool:
        """Whether prompts may share their start."""
        self._may_share = self._may_share and self._check.of_starts()
        return self._may_share

    @cached_property
    def reads_in_parts(self) -> bool:
        return self.shares and self._check.of_parts()

    @cached_property
    def reads_together(self) -> bool:
        return self.shares and self._check.of_batches()

    def answer(self, instances: Sequence[Instance], disable_tqdm: bool = False) -> list[Any]:
        """Return a Reply for each request to generate, and (log-probability, is greedy) for each to score."""
        lm, requests = self.lm, keyed(instances)
        for request in requests:
            refuse_surplus_images(request.name, len(request.images), getattr(lm, "max_images", None))
        sampled = {request.key for request in requests if samples(request.generation)}
        self._weights = None

        def ask(missing: dict[str, Request], receive: Receive) -> None:
            size = Size(lm.max_batch_size if lm.batch_size == "auto" else lm.batch_size)
            batches = self._jobs(requests, size).answered(missing, size)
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
        sharing = {"shares_prefix": self._may_share, "sharing_difference": self._check.difference}
        weights = self._weights or weights_digest(self.model)
        return {**sharing, **self._counts, **({"weights_hash": weights} if weights else {})}

    def _jobs(self, requests: Sequence[Request], size: Size) -> Jobs:
        """Plan from all requests, stored or not, so that a resumed run rounds as an unbroken one does."""
        mark_repeats(requests, self.encoder)
        with_several = [request for request in requests if len(request.images) > 1]
        if not (any(any(request.repeats.images) for request in with_several) and self.reads_in_parts):
            for request in with_several:  # all of its images are then read in one pass
                request.repeats = Repeats()
        unrepeated = {request.image_keys for request in requests if not all(request.repeats.images or [False])}
        together = size.families > 1 and len(unrepeated - {()}) > 1 and self.reads_together
        reader = Reader(self.model, TensorCache(self.keep_mb * 1e6), together)  # for one call: the weights may change
        shares = any(request.images for request in requests) and self.shares
        return Jobs(self.lm, self.model, self._window, self.encoder, self._transcriber, reader, shares)

    def _store(self, keys: Set[str]) -> ReplyStore | None:
        """Open the store of the weights as they are now, which a training loop may have changed since the last call."""
        if not (self.reply_store and keys):
            return None
        self._weights = weights_digest(self.model)
        if not self._weights:
            notify("backend", "Replies are not stored: this model's weights are offloaded, sharded or packed.")
            return None
        root = Path(str(self.reply_store)).expanduser()
        store = ReplyStore(root, digest(self._weights, self._setup(), _software()))
        is_unchecked = self._may_share and self._check.difference is None
        if is_unchecked and len(store.read(keys)) < len(keys) and not self.shares:  # which changes the setup
            return ReplyStore(root, digest(self._weights, self._setup(), _software()))
        return store

    def _setup(self) -> str:
        """Describe the configuration that shapes a reply, whatever the model's files are called."""
        lm, model, encoder, tokenizer = self.lm, self.model, self.encoder, self.lm.tokenizer
        ours = [encoder.mark, encoder.options, self._may_share, self._keeps_special_tokens]
        resizing = [getattr(lm, name, None) for name in ("image_width", "image_height", "image_max_side", "rgb")]
        text_only = lm.add_bos_token, lm.prefix_token_id, lm.softmax_dtype
        described = [
            _settings(model.config.to_dict()),
            _settings(model.generation_config.to_dict()),
            {name: _settings(adapter.to_dict()) for name, adapter in getattr(model, "peft_config", {}).items()},
            [type(model).__module__, model.config._attn_implementation, model.device.type],
            _settings(encoder.processor.to_dict() if encoder.takes_images else {}),
            _settings(json.loads(tokenizer.backend_tokenizer.to_str()) if tokenizer.is_fast else tokenizer.get_vocab()),
            tokenizer.special_tokens_map,
            [*ours, resizing, text_only, self._window, lm.mixed_precision_dtype, lm.think_end_token],
        ]
        return json.dumps(described, default=lambda value: sorted(value) if isinstance(value, set) else str(value))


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
