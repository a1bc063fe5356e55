"""Declared options. They travel in `--metadata`, where the harness mixes them with the model's arguments."""

import json
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from medtasks.core.errors import OptionError, did_you_mean

Role = Literal["secret", "location", "machine", "items", "replies", "scores"]

ROLES: dict[Role, str] = {
    "secret": "a key or a password: never printed or saved",
    "location": "a path or an address: never passed on, nor taken from someone else's file",
    "machine": "changes where or how fast the work is done, and no result",
    "items": "changes what the model is asked",
    "replies": "changes what the model answers",
    "scores": "changes how replies are scored, so a saved run can be rescored under it",
}

HIDDEN = "<hidden>"

STOCK, HF, CLIP, API, VLLM = "hf-multimodal", "medtasks-hf", "medtasks-clip", "medtasks-api", "medtasks-vllm"
MODEL_NAMES = ("pretrained", "model", "path", "engine")  # the first that is given names the model
ADAPTERS = ("peft", "delta", "lora_local_path")

_ARGUMENTS: dict[Role, str] = {
    "secret": """
        access_token api_key api_secret api_token auth_token authorization azure_ad_token client_secret default_headers
        extra_headers header headers hf_token key password secret token use_auth_token
    """,
    "location": """
        base_url ca_cert_path cache_dir download_dir offload_folder reply_store trusted_url vllm
    """,
    "machine": """
        attempts batch_size chunked_prefill_size concurrency cpu_offload_gb data_parallel_size device device_map
        disable_log_stats distributed_executor_backend dp_size enable_prefix_caching enforce_eager
        gpu_memory_utilization keep_mb load_format local_files_only logits_cache low_cpu_mem_usage max_batch_size
        max_cpu_memory max_lora_rank max_memory_per_gpu max_num_batched_tokens max_num_seqs max_retries
        mem_fraction_static num_concurrent parallelize pipeline_parallel_size seed share_prefix stop_after swap_space
        tensor_parallel_size timeout tp_plan tp_size trust_remote_code verify_certificate
        api_server_count block_size mm_processor_cache_gb recheck
    """,
    "replies": """
        add_bos_token api_version attn_implementation autogptq backend chat_template_args chat_template_kwargs
        context_length convert_img_format custom_prefix_token_id do_sample dtype enable_thinking eos_string extra_body
        frequency_penalty gguf_file gptqmodel image_height image_max_side image_string image_token_id image_width
        interleave keep_special_tokens kv_cache_dtype limit_mm_per_prompt load_in_4bit load_in_8bit max_gen_toks
        max_images max_length max_model_len max_new_tokens max_pixels max_tokens max_tokens_to_sample min_p min_pixels
        mixed_precision_dtype mm_processor_kwargs num_beams prefix_token_id presence_penalty processor quantization
        reasoning_effort repetition_penalty revision softmax_dtype stop subfolder temperature think_end_token
        tokenized_requests tokenizer tokenizer_backend tokenizer_mode tokenizer_path tokenizer_revision top_k top_p
        reasoning_parser truncate truncation truncation_side until use_fast_tokenizer
    """,
}
ARGUMENT_ROLES: dict[str, Role] = {name: role for role, names in _ARGUMENTS.items() for name in names.split()}
ARGUMENT_ROLES |= dict.fromkeys((*MODEL_NAMES, *ADAPTERS), "replies")


def argument_role(name: str) -> Role | None:
    """Return an argument's role, or None if it is unknown. One such as `processor.size` has that of its first part."""
    outer, *inner = (ARGUMENT_ROLES.get(part) for part in name.lower().split("."))
    return "secret" if "secret" in inner else outer


def as_mapping(arguments: object) -> dict[str, Any]:
    """Return arguments as a dictionary. The harness's Python interface records them as the `a=1,b=2` that it got."""
    if isinstance(arguments, str):
        pairs = (pair.split("=", 1) for pair in arguments.split(",") if "=" in pair)
        return {name.strip(): _typed(value.strip()) for name, value in pairs}
    return dict(arguments) if isinstance(arguments, Mapping) else {}


def without_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings with `HIDDEN` in place of each secret, at any depth."""
    return {
        name: HIDDEN if _is_key(name, value) else without_keys(value) if isinstance(value, dict) else value
        for name, value in settings.items()
    }


def hide_keys(text: str, settings: Mapping[str, Any]) -> str:
    """Return a text with `HIDDEN` in place of each secret among the settings."""
    for key in _keys(settings):
        text = text.replace(key, HIDDEN).replace(json.dumps(key)[1:-1], HIDDEN)
    return text


def _keys(settings: Mapping[str, Any], all_are: bool = False) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _keys(value, all_are or _is_key(name, value))
        elif value and (all_are or _is_key(name, value)):
            yield str(value)


def _is_key(name: object, value: object) -> bool:
    return bool(value) and not isinstance(value, bool) and argument_role(str(name)) == "secret"


def _typed(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def option(default: Any, role: Role, description: str, **limits: Any) -> Any:
    """Declare a field of an `Options` class. A default of `...` makes it required, and `limits` are pydantic's."""
    return Field(default, description=description, json_schema_extra={"role": role}, **limits)


def role_of(field: FieldInfo) -> Role:
    """Return an option's role. A field that declares none is a location if it is a `Path`, and else changes replies."""
    extra: Any = field.json_schema_extra
    if isinstance(extra, dict) and "role" in extra:
        role: Role = extra["role"]
        return role
    return "location" if Path in (field.annotation, *get_args(field.annotation)) else "replies"


class Options(BaseModel):
    """A subclass declares each of its fields with `option`. Runs record a task's options, so none may be a secret."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @classmethod
    def roles(cls) -> dict[str, Role]:
        return {name: role_of(field) for name, field in cls.model_fields.items()}

    @classmethod
    def pick(cls, metadata: Mapping[str, Any]) -> Self:
        """Return the options that this class declares, from metadata that may hold others too."""
        try:
            return cls.model_validate(metadata)
        except ValidationError as error:
            fault = error.errors()[0]
            problem = fault["msg"].removeprefix("Value error, ").rstrip(".")
            option = f"{fault['loc'][0]}={fault['input']!r}" if fault["loc"] else "options"
            raise OptionError(f"Cannot use the {option} in --metadata. {problem}.") from error


def refuse_unknown(given: Collection[str], declared: Collection[str]) -> None:
    for name in given:
        if name not in declared:
            advice = did_you_mean(name, declared) or f" The options are: {', '.join(sorted(declared))}."
            raise OptionError(f"There is no option {name!r}.{advice}")


def refuse_near_misses(given: Collection[str], declared: Collection[str]) -> None:
    """Refuse a name that looks like one of our options. Any other may be an argument of the model."""
    unknown = (name for name in given if argument_role(name) is None)
    refuse_unknown([name for name in unknown if get_close_matches(name.lower(), declared, cutoff=0.75)], declared)
