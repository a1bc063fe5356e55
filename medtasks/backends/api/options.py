"""The arguments of `medtasks-api`, and the fields of a request that they amount to."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, field_validator

from medtasks.backends.budgets import split_budget
from medtasks.backends.served import API
from medtasks.chat.client import check_address
from medtasks.core.arguments import HIDDEN, without_keys
from medtasks.core.errors import OptionError, some
from medtasks.core.files import faults
from medtasks.core.options import Options, option, refuse_unknown

KEY_VARIABLES = ("MEDTASKS_API_KEY", "OPENAI_API_KEY")

FROM_THE_HARNESS = ("batch_size", "max_batch_size", "device", "trust_remote_code")  # it passes these to any back end
_NESTED = ("chat_template_kwargs", "extra_body")
_OURS = ("model", "messages", "stream", "n")
_BUDGET = 256  # for another suite's task that names none, as on the harness's own back ends


class ApiOptions(Options):
    base_url: str = option(..., "location", "the server, such as http://127.0.0.1:8000/v1")
    model: str = option(..., "replies", "the model's name on that server")
    revision: str | None = option(None, "replies", "your label for the served weights, under which replies are kept")
    concurrency: int = option(8, "machine", "requests at once, for each shard", ge=1, le=1000)
    timeout: float = option(600, "machine", "the seconds that an attempt may take", gt=0, le=86_400)
    attempts: int = option(7, "machine", "attempts at a request that fails", ge=1, le=100)
    stop_after: int = option(16, "machine", "stop once this many items in a row get no reply; 0 never does", ge=0)
    recheck: int = option(16, "machine", "stored replies that are asked again on resuming with no revision", ge=0)
    reply_store: bool | Path = option(True, "location", "a folder for the replies, or False to store none")
    trusted_url: str | None = option(None, "location", "repeat base_url to let it see credentialed or private data")
    image_max_side: int | None = option(None, "replies", "shrink larger images to this many pixels a side", ge=1)
    chat_template_kwargs: dict[str, Any] = option({}, "replies", "arguments of the server's chat template")
    extra_body: dict[str, Any] = option({}, "replies", "further fields of every request")

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Read `--model_args`, in which `extra_body.seed=1` stands for `extra_body={"seed": 1}`."""
        given = {name: value for name, value in arguments.items() if name not in FROM_THE_HARNESS}
        if HIDDEN in without_keys(given).values():
            raise OptionError(f"Put the key in {KEY_VARIABLES[0]}. The harness logs and saves --model_args.")
        for name in ("base_url", "trusted_url"):
            check_address(name, None if given.get(name) is None else str(given[name]), KEY_VARIABLES[0])
        dotted = {name: given.pop(name) for name in list(given) if name.startswith(tuple(f"{n}." for n in _NESTED))}
        refuse_unknown(given, cls.model_fields)
        try:
            options = cls.model_validate(given)
        except ValidationError as error:
            raise OptionError(f"{API} cannot use its --model_args. {faults(error)}. See docs/servers.md.") from error
        for name, value in dotted.items():
            outer, inner = name.split(".", 1)
            getattr(options, outer)[inner] = value
        if split_budget(options.extra_body)[0] is not None:
            raise OptionError("Set the budget with --gen_kwargs max_gen_toks=N, and not in extra_body.")
        return options

    @field_validator(*_NESTED, mode="before")
    @classmethod
    def _from_json(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) else value

    @field_validator("base_url")
    @classmethod
    def _as_base(cls, url: str) -> str:
        """Accept the whole path too, which the harness's own back ends want."""
        return url.rstrip("/").removesuffix("/chat/completions")

    @property
    def extra_fields(self) -> dict[str, Any]:
        """What every request carries at the user's wish."""
        template = {**self.extra_body.get("chat_template_kwargs", {}), **self.chat_template_kwargs}
        return self.extra_body | ({"chat_template_kwargs": template} if template else {})

    def generation_fields(self, generation: Mapping[str, Any]) -> dict[str, Any]:
        """Translate the harness's generation arguments. Those that it does not define are passed on."""
        budget, others = split_budget(generation)
        until = others.pop("until", None)
        fields = {"max_tokens": budget or _BUDGET} | ({} if others.pop("do_sample", False) else {"temperature": 0})
        stop = {"stop": [until] if isinstance(until, str) else list(until)} if until else {}
        return _checked(fields | stop | self.extra_fields | {k: v for k, v in others.items() if v is not None})

    def likelihood_fields(self) -> dict[str, Any]:
        return _checked({"max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": 20} | self.extra_fields)


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    if taken := [name for name in _OURS if name in fields]:
        raise OptionError(f"{API} sets {some(taken)} itself. Leave that out of extra_body and --gen_kwargs.")
    return fields
