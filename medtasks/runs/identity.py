"""Which model wrote a run's replies, how it was asked, and how long it took. Runs and submissions hold these types."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from medtasks.core.options import ADAPTERS, HIDDEN, MODEL_NAMES, argument_role, as_mapping, without_keys
from medtasks.protocol.setup import Setup

Seen = Literal["yes", "no", "unknown"]

_GREEDY = {"until": [], "do_sample": False}


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Model(_Data):
    """Which model wrote a run's replies. None stands for what the run does not record."""

    name: str  # of the base, where there is an adapter
    revision: str | None = None  # as it was asked for, such as "main"
    commit: str | None = None  # what that resolved to, or the name that a server gave
    adapter: str | None = None  # empty if it had none
    dtype: str | None = None
    backend: str | None = None
    weights_hash: str | None = None

    @classmethod
    def from_harness(cls, harness: Mapping[str, Any], unnamed: str) -> Self:
        config = harness.get("config", {})
        given = as_mapping(config.get("model_args"))
        # Where the arguments name no model, the harness makes up a new `model_name` for every run.
        otherwise = config.get("model") if "model_source" in harness else harness.get("model_name")
        name = next((given[key] for key in MODEL_NAMES if given.get(key)), otherwise or unnamed)
        adapter = [*(given.get(key) for key in ADAPTERS), config.get("peft_sha"), config.get("delta_sha")]
        return cls(
            name=str(name),
            revision=_text(config.get("model_revision") or given.get("revision")),
            commit=_text(config.get("model_sha") or config.get("served_model")),
            adapter="@".join(map(str, filter(None, adapter))) if config else None,
            dtype=_text(str(config.get("model_dtype") or given.get("dtype") or "").removeprefix("torch.")),
            backend=_text(config.get("model")),
            weights_hash=_text(config.get("weights_hash")),
        )

    def differences(self, other: Self, but: Collection[str] = ()) -> list[str]:
        """Return phrases such as `revision (main against v2)`. None are returned for the same model."""
        is_one_commit = self.commit is not None and self.commit == other.commit
        ours, theirs = (model.model_dump(exclude_none=True) for model in (self, other))
        return differences(ours, theirs, [*but, *["revision"] * is_one_commit])


class Settings(_Data):
    """How a model was asked one task. It holds no secret, and no argument that is a location or of the machine."""

    generation: dict[str, Any] = {}
    system_prompt: str | None = None  # the start of its SHA-256, as is the next
    chat_template: str | None = None
    examples_as_turns: bool = False
    model_args: dict[str, Any] = {}
    sent: dict[str, Any] | None = None  # the fields that a server accepted, which may lack a temperature

    @classmethod
    def from_harness(cls, harness: Mapping[str, Any], setup: Setup | None = None) -> Self:
        """Read the settings of one task or, with no `setup`, those that all tasks share."""
        config = harness.get("config", {})
        own = harness.get("configs", {}).get(setup.task.name, {}) if setup else {}
        generation = as_mapping(own.get("generation_kwargs") or config.get("gen_kwargs"))
        if setup and setup.task.method != "generation":
            generation = {}
        elsewhere = {*MODEL_NAMES, *ADAPTERS, "revision", "dtype", *(setup.options if setup else ())}
        asked = {**harness, **own}  # beside other packages' tasks, ours may have had a chat template and theirs none
        sent = as_mapping(config.get("sent")).get(setup.task.name) if setup else None
        return cls(
            generation=without_keys({k: v for k, v in generation.items() if k not in _GREEDY or v != _GREEDY[k]}),
            system_prompt=_text(harness.get("system_instruction_sha"), 12),
            chat_template=_text(asked.get("chat_template_sha"), 12),
            examples_as_turns=bool(asked.get("fewshot_as_multiturn") and (not setup or setup.shots)),
            model_args={
                name: value
                for name, value in without_keys(as_mapping(config.get("model_args"))).items()
                if name not in elsewhere and argument_role(name) in ("replies", None)
            },
            sent=without_keys(sent) if sent else None,
        )

    def shown(self) -> dict[str, Any]:
        """Return the settings as plain data, in which an unknown argument's value reads as `HIDDEN`."""
        arguments = {name: v if argument_role(name) else _Hidden.of(v) for name, v in self.model_args.items()}
        return self.model_dump(exclude=set() if self.sent else {"sent"}) | {"model_args": arguments}


INFERENCE = tuple(Settings.model_fields)
"""Models may differ in these settings and share a ranking, which then names the difference."""


class Timing(_Data):
    """In seconds, summed over any shards. None stands for what the run does not record."""

    total: float | None = None
    inference: float | None = None  # from the last task's requests being built to the first task's being answered

    @classmethod
    def from_harness(cls, harness: Mapping[str, Any]) -> Self:
        timed = [each for each in harness.get("configs", {}).values() if {"asked_at", "answered_at"} <= each.keys()]
        spent = min(each["answered_at"] for each in timed) - max(each["asked_at"] for each in timed) if timed else None
        seconds = harness.get("inference_seconds", spent)  # merged shards state their sum
        inference = seconds if seconds is not None and seconds >= 0 else None
        return cls(total=harness.get("total_evaluation_time_seconds"), inference=inference)


class RunRecord(_Data):
    """All that a run knows beside its tasks. It stands under `medtasks` in the results file."""

    name: str | None = None  # for people, where the run states one
    model: Model
    settings: dict[str, Settings] = {}  # of each task; predictions record none
    torch_seed: int | None = None
    timing: Timing = Timing()
    versions: dict[str, str] = {}  # of the libraries that ran the model
    seen_in_training: dict[str, Seen] | None = None  # a submitter's word, for each source

    @classmethod
    def from_harness(cls, harness: Mapping[str, Any], setups: Mapping[str, Setup], unnamed: str) -> Self:
        """Read the harness's results. Nothing else takes a model's identity or settings from them."""
        config = harness.get("config", {})
        stated = config.get("model"), config.get("model_args"), config.get("gen_kwargs")
        was_asked = any([*stated, harness.get("system_instruction_sha"), harness.get("chat_template_sha")])
        versions = {name: harness.get(f"{name}_version") for name in ("lm_eval", "transformers")}
        return cls(
            name=_text(harness.get("model_name")),
            model=Model.from_harness(harness, unnamed),
            settings={name: Settings.from_harness(harness, setup) for name, setup in setups.items() if was_asked},
            torch_seed=config.get("torch_seed"),
            timing=Timing.from_harness(harness),
            versions={name: str(version) for name, version in versions.items() if version},
            seen_in_training=harness.get("seen_in_training"),
        )


class _Hidden(str):
    """Prints as `HIDDEN`, while `differences` can still compare the value behind it."""

    value: Any

    @classmethod
    def of(cls, value: Any) -> Self:
        hidden = cls(HIDDEN)
        hidden.value = value
        return hidden


def settings_of(setup: Setup) -> dict[str, Any]:
    """Return the settings of the task's side: its version, method, examples and options.

    An option that was added after the run has its default.
    """
    defaults = {name: field.default for name, field in setup.declared_options().items()}
    options = defaults | {"example_sets": 0} | setup.options
    stated = {name: value for name, value in options.items() if setup.role(name) in ("items", "replies", "scores")}
    del stated["item_version"]  # the version says it
    if stated.pop("thresholds", None):  # `at` says how they were chosen, and each is one patient's score
        stated["threshold"] = "each label's own"
    if setup.challenge:
        stated["seed"] = f"secret ({setup.challenge})"
    stated["view"] = setup.facts.get("view")  # a volume's slices and window change its pictures, and not its files
    return {"version": setup.task.version, "method": setup.task.method, "shots": setup.shots} | stated


def differences(first: Mapping[str, Any], second: Mapping[str, Any], but: Collection[str] = ()) -> list[str]:
    """Return phrases such as `shots (0 against 2)`, for the settings that both record."""
    shared = (key for key in first if key in second and key not in but)
    one_sided = "generation" not in but and ("generation" in first) != ("generation" in second)
    unknown = ["how the model was asked (only one records it)"] * one_sided
    return [phrase for key in shared for phrase in _phrases(key, first[key], second[key])] + unknown


def _phrases(name: str, first: Any, second: Any) -> Iterator[str]:
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            yield from _phrases(f"{name}.{key}", first.get(key), second.get(key))
    elif first != second:
        yield f"{name} ({_shown(first)} against {_shown(second)})"
    elif isinstance(first, _Hidden) and isinstance(second, _Hidden) and first.value != second.value:
        yield f"{name} (its values are hidden)"


def _shown(value: Any) -> str:
    text = "none" if value in (None, "") else value if isinstance(value, str) else json.dumps(value, default=str)
    return text if len(text) <= 80 else f"{text[:39]}…{text[-40:]}"


def _text(value: object, length: int | None = None) -> str | None:
    return str(value)[:length] if value else None
