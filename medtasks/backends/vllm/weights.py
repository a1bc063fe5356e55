"""The files of a model that vLLM is to serve: finding them, hashing them, and merging an adapter into them."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from xxhash import xxh3_128

from medtasks.core.errors import OptionError, require, some
from medtasks.core.hashing import digest
from medtasks.core.messages import progress, say

_WEIGHTS = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin")  # the first kind that is present counts
_SETTINGS = ("*.json", "*.jinja", "*.model", "*.py", "*.tiktoken", "merges.txt", "vocab.txt")


@dataclass(frozen=True)
class Files:
    """A model's or an adapter's folder."""

    folder: Path
    commit: str | None

    @classmethod
    def of(cls, name: str, revision: str | None) -> Self:
        """Find a folder, or fetch a repository of the hub."""
        from huggingface_hub import snapshot_download

        if (folder := Path(name).expanduser()).is_dir():
            return cls(folder.resolve(), None)
        try:
            for weights in _WEIGHTS:
                wanted: dict[str, Any] = {"allow_patterns": [weights, *_SETTINGS], "ignore_patterns": ["*/*"]}
                if any((folder := Path(snapshot_download(name, revision=revision, **wanted))).glob(weights)):
                    break
        except (OSError, ValueError) as error:
            raise OptionError(f"{name} is no folder, and the hub does not give it: {error}") from error
        return cls(folder, folder.name)

    @cached_property
    def weights_hash(self) -> str:
        if not (files := next(filter(None, (list(self.folder.glob(kind)) for kind in _WEIGHTS)), None)):
            raise OptionError(f"{self.folder} holds no weights. Name a folder that `save_pretrained` wrote.")
        return _hashed(files)

    @property
    def settings_hash(self) -> str:
        """A hash of the configuration, the tokenizer and the chat template."""
        return _hashed(path for kind in _SETTINGS for path in self.folder.glob(kind))

    @property
    def config(self) -> dict[str, Any]:
        if not (path := self.folder / "config.json").exists():
            raise OptionError(f"{self.folder} has no config.json. Give an adapter as peft=, beside its pretrained=.")
        return dict(json.loads(path.read_bytes()))


def merged(base: Files, adapter: Files, out: Path, dtype: str, trust_remote_code: bool) -> Path:
    """Save a model with an adapter merged into it. vLLM's own LoRA would leave out vision layers and saved modules."""
    import torch

    from medtasks.backends.hf import MedtasksHF

    peft = require("peft", "train")
    say(f"medtasks: Merging the adapter on the CPU, into {out}.")
    loading: dict[str, Any] = {"device": "cpu", "share_prefix": False, "reply_store": False, "dtype": dtype}
    tuned = MedtasksHF(str(base.folder), peft=str(adapter.folder), trust_remote_code=trust_remote_code, **loading).model
    saved, loaded = peft.load_peft_weights(adapter.folder, device="cpu"), peft.get_peft_model_state_dict(tuned)
    if tuned.active_peft_config.is_prompt_learning or not hasattr(tuned, "merge_and_unload"):
        raise OptionError(f"An adapter of the kind {tuned.peft_type} cannot be merged. Use --model medtasks-hf.")
    if (unused := len(saved) - len(loaded)) > 0:
        raise OptionError(
            f"{unused} tensors of {adapter.folder} fit no layer of this model: {some(saved.keys() - loaded, 2)}. "
            "Give the pretrained= that it was trained on."
        )
    model = tuned.merge_and_unload(safe_merge=True)
    if not torch.equal(model.get_input_embeddings().weight, model.get_output_embeddings().weight):
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
    for path in (path for kind in _SETTINGS for path in base.folder.glob(kind) if ".index." not in path.name):
        shutil.copyfile(path, out / path.name)
    model.save_pretrained(out)
    return out


def _hashed(paths: Iterable[Path]) -> str:
    def of(path: Path) -> tuple[str, str]:
        with path.open("rb") as file:
            return path.name, hashlib.file_digest(file, xxh3_128).hexdigest()

    files = sorted(paths)
    with ThreadPoolExecutor(8) as pool:
        return digest(list(progress(pool.map(of, files), "Identifying the weights", len(files))))[:32]
