"""Declared options. They travel in `--metadata`, where the harness mixes them with the model's arguments."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from medtasks.core.arguments import Role, argument_role
from medtasks.core.errors import OptionError, did_you_mean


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
