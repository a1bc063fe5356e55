"""Loads a model as `hf-multimodal` does, but honours the arguments which that takes and then ignores."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from importlib.metadata import version
from typing import Any

from lm_eval.models.hf_vlms import HFMultimodalLM
from transformers import PretrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from medtasks.backends.patching import wrapped
from medtasks.backends.placement import input_device
from medtasks.core.errors import OptionError
from medtasks.core.messages import warn_once

# These were published with code of their own, which no release of transformers has taken in.
_CONVERSIONS = {
    **dict.fromkeys(("llava_llama", "llava_mistral", "llava_qwen2"), "an -hf conversion of it to `llava`"),
    "internvl_chat": "its -hf conversion, such as OpenGVLab/InternVL3-8B-hf",
    "maira2": "a Python function that calls its own code (docs/python.md)",
}
_SERVER = "serve it and use --model medtasks-api"


class LoadedModel(HFMultimodalLM):
    """`pretrained` may also be a model in memory, and `processor` its processor. Neither is changed."""

    chat_template_args: Any

    def __init__(self, pretrained: Any, processor: Any = None, **arguments: Any) -> None:
        self._given_processor = processor
        thinking = arguments.pop("enable_thinking", None)  # the stock class would demand a `think_end_token`
        if arguments.get("device_map") is not None and isinstance(pretrained, str):
            arguments["parallelize"] = True  # or the stock class moves the loaded model to one device
        # The stock class ties the weights again, which would undo a head that the user has trained apart.
        untouched = nullcontext() if isinstance(pretrained, str) else wrapped(pretrained, "tie_weights", lambda _: None)
        try:
            with untouched:
                super().__init__(pretrained, **arguments)
        except ValueError:
            if isinstance(pretrained, str):
                _refuse_unregistered(pretrained, arguments)
            raise
        if arguments.get("device_map") is not None:
            self._device = input_device(self.model)
        if hasattr(self, "accelerator"):  # the stock class counts only the GPUs of one node
            self._rank, self._world_size = self.accelerator.process_index, self.accelerator.num_processes
        if not isinstance(self.chat_template_args, dict):
            raise OptionError("Give chat_template_args as a mapping, in --model_args '{\"chat_template_args\": {…}}'.")
        if thinking is not None:
            self.enable_thinking = thinking
            self.chat_template_args = self.chat_template_args | {"enable_thinking": thinking}
        for name in self.chat_template_args:
            if name not in str(self.processor.chat_template):
                warn_once(f"{name} changes nothing, because this model's chat template does not read it.")

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        """Render as the stock class does, but with `chat_template_args`, which that leaves out."""

        def with_arguments(render: Callable[..., str], *arguments: Any, **keywords: Any) -> str:
            return render(*arguments, **keywords, **self.chat_template_args)

        with wrapped(self.processor, "apply_chat_template", with_arguments):
            return str(super().apply_chat_template(chat_history, add_generation_prompt))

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
