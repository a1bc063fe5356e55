"""`--model medtasks-hf`: the stock multimodal back end, with likelihoods, shared images and stored replies."""

from contextlib import ExitStack
from copy import deepcopy
from importlib.metadata import version
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.hf_vlms import HFMultimodalLM
from transformers import PretrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from medtasks.backends import wrapped
from medtasks.backends.hf.engine import Engine
from medtasks.backends.tensors import input_device
from medtasks.core.errors import OptionError, require
from medtasks.core.options import HF

# These were published with code of their own, which no release of transformers has taken in.
_CONVERSIONS = {
    **dict.fromkeys(("llava_llama", "llava_mistral", "llava_qwen2"), "an -hf conversion of it to `llava`"),
    "internvl_chat": "its -hf conversion, such as OpenGVLab/InternVL3-8B-hf",
    "maira2": "a Python function that calls its own code (docs/python.md)",
}
_SERVER = "serve it and use --model medtasks-api"
_PROCESSOR = "processor."
_OF_THE_ENGINE = ("reply_store", "share_prefix", "keep_special_tokens", "keep_mb")


class MedtasksHF(HFMultimodalLM):
    """Takes the stock arguments, the `Engine`'s, and `processor.NAME=VALUE` for each option of the image processor.

    `pretrained` may also be a model in memory, and `processor` its processor. Neither is changed.
    """

    backend_name = HF
    chat_template_args: Any

    def __init__(self, pretrained: Any, *, processor: Any = None, **arguments: Any) -> None:
        ours = {name: arguments.pop(name) for name in _OF_THE_ENGINE if name in arguments}
        if str(arguments.get("batch_size")).startswith("auto"):
            raise OptionError("Give a number as --batch_size. A batch that exhausts the memory is halved.")
        if not isinstance(keep_mb := ours.get("keep_mb", 0), int | float) or keep_mb < 0:
            raise OptionError(f"keep_mb is {keep_mb!r}. Give a number of megabytes, or 0 to keep nothing.")
        options = {n.removeprefix(_PROCESSOR): arguments.pop(n) for n in list(arguments) if n.startswith(_PROCESSOR)}
        self._given_processor = processor
        self._load(pretrained, arguments)
        if not isinstance(processor, str | None):  # it was not loaded with `min_pixels` and `max_pixels`
            options |= self.pixels
        self.engine = Engine(self, **ours, image_options=options)

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Any]:
        return self.engine.answer(requests, disable_tqdm)

    loglikelihood = generate_until

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        return self.engine.encoder.apply_chat_template(chat_history, add_generation_prompt)

    def set_cache_hook(self, cache_hook: Any) -> None:
        raise OptionError(f"Leave out --use_cache, which cannot tell models apart. {HF} stores its replies itself.")

    def get_model_info(self) -> dict[str, Any]:
        """Return what the harness saves in the results file, under `config`."""
        return {**super().get_model_info(), **self.engine.info()}

    def _load(self, pretrained: Any, arguments: dict[str, Any]) -> None:
        """Load as the stock class does, but honour the arguments which that takes and then ignores."""
        thinking = arguments.pop("enable_thinking", None)  # the stock class would demand a `think_end_token`
        if arguments.get("device_map") is not None and isinstance(pretrained, str):
            arguments["parallelize"] = True  # or the stock class moves the loaded model to one device
        try:
            with ExitStack() as self._loading:
                if not isinstance(pretrained, str):
                    self._keep_head(pretrained)
                super().__init__(pretrained, **{"offload_folder": None} | arguments)
        except ValueError:
            if isinstance(pretrained, str):
                _refuse_unregistered(pretrained, arguments)
            raise
        if isinstance(pretrained, str):
            _refuse_offloaded(self.model, arguments)
        if arguments.get("device_map") is not None:
            self._device = input_device(self.model)
        if hasattr(self, "accelerator"):  # the stock class counts only the GPUs of one node
            self._rank, self._world_size = self.accelerator.process_index, self.accelerator.num_processes
        if thinking is not None and isinstance(self.chat_template_args, dict):
            self.enable_thinking = thinking
            self.chat_template_args = self.chat_template_args | {"enable_thinking": thinking}

    def _keep_head(self, model: Any) -> None:
        """Stop the stock class from tying the weights again, which would undo a head that was trained apart."""
        self._loading.enter_context(wrapped(model, "tie_weights", lambda _: None))

    def _create_model(self, peft: str | None = None, **arguments: Any) -> None:
        """Load an adapter as PEFT does. The stock class first cuts the embeddings to the tokenizer's length."""
        super()._create_model(peft=peft if arguments.get("delta") else None, **arguments)  # it refuses the two together
        if peft:
            library, revision, tokens = require("peft", "train"), arguments["revision"], len(self.tokenizer)
            saved = library.load_peft_weights(peft, device="cpu", revision=revision).values()
            rows = self._model.get_input_embeddings().num_embeddings
            if rows < tokens or (rows > tokens and any(tokens in weight.shape for weight in saved)):
                self._model.resize_token_embeddings(tokens)  # as it was for training
            self._model: Any = library.PeftModel.from_pretrained(self._model, peft, revision=revision)
            self._keep_head(self._model)

    def _create_tokenizer(self, pretrained: Any, tokenizer: Any, **arguments: Any) -> None:
        """Take the processor that `processor` or `tokenizer` gives. The stock class keeps neither."""
        given = self._given_processor or tokenizer
        if given is None or isinstance(given, str):
            super()._create_tokenizer(given or pretrained, None, **arguments | ({"revision": "main"} if given else {}))
        else:
            self.processor = deepcopy(given)  # it may gain a padding token
            self.tokenizer = self.processor.tokenizer

    def _get_accelerate_args(self, device_map: Any = None, **arguments: Any) -> dict[str, Any]:
        """Pass on the user's `device_map`, which the stock class drops."""
        stock: dict[str, Any] = super()._get_accelerate_args(device_map=device_map, **arguments)
        if device_map is None:
            return stock
        return stock | {"device_map": device_map, "max_memory": stock["max_memory"] or None}


def _refuse_offloaded(model: Any, arguments: dict[str, Any]) -> None:
    """Raise if weights went where the user did not ask for them, since each token would then fetch them again."""
    places = set(getattr(model, "hf_device_map", {}).values())
    is_asked = arguments.get("offload_folder") or isinstance(arguments.get("device_map"), dict)
    if is_asked or (arguments.get("max_cpu_memory") and "disk" not in places):
        return
    if left := sum(weight.nbytes for weight in model.parameters() if weight.is_meta):
        whole = sum(weight.nbytes for weight in model.parameters())
        raise OptionError(
            f"The model's weights take {whole / 1e6:,.1f} MB, of which {left / 1e6:,.1f} MB do not fit in the memory "
            "that it may use. Give it more devices or a smaller dtype. To run it from the disk, many times more "
            "slowly, add offload_folder=FOLDER to --model_args."
        )


def _refuse_unregistered(pretrained: str, arguments: dict[str, Any]) -> None:
    """Raise if the model's architecture is none of transformers' own, whose message would advise an upgrade."""
    place = {name: str(arguments[name]) for name in ("revision", "subfolder") if arguments.get(name)}
    try:
        config, _ = PretrainedConfig.get_config_dict(pretrained, **place)
    except OSError:
        return
    kind = config.get("model_type")
    brings_its_code = "AutoModelForImageTextToText" in config.get("auto_map", {})
    if kind is None or kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES or brings_its_code:
        return
    installed = f"transformers {version('transformers')}"
    fault = f"{pretrained} has the architecture `{kind}`, which is no image-text-to-text model in {installed}."
    if kind in _CONVERSIONS:
        raise OptionError(f"{fault} Upgrading will not help. Use {_CONVERSIONS[kind]}, or {_SERVER}.")
    raise OptionError(
        f"{fault} If it is newer than that release, as Qwen3.5 and Gemma 4 are than version 4, upgrade transformers. "
        f"Otherwise use an -hf conversion of it, or {_SERVER}. See docs/models.md."
    )
