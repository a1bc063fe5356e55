"""Reads a JSON object with a number for each label or class, as a back end or a table of predictions writes it."""

import math
import re
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

_WithComma = Annotated[float, BeforeValidator(lambda value: str(value).replace(",", ".").strip() or "nan")]
_OBJECT = TypeAdapter(dict[str, Annotated[float | _WithComma | None, Field(union_mode="left_to_right")]])
_SPACE = re.compile(r"[\s_-]+(?=\w)")


class Scores(dict[str, float]):
    """Numbers that a reply stated, such as probabilities or logits."""


def parse_scores(reply: str, labels: tuple[str, ...]) -> Scores | None:
    """Return each label's number, without those given as null or NaN. None unless the keys are just the labels.

    A key may differ from its label in case, and in spaces for underscores or hyphens, where only one label fits it.
    An object with such a gap may lack other labels too, since read as text it would name its keys.
    """
    if not reply.lstrip().startswith("{"):
        return None
    try:
        given = _OBJECT.validate_json(reply)
    except ValidationError:
        return None
    keys = _keys(tuple(given), labels)
    numbers = {key: value for key, value in given.items() if value is not None and math.isfinite(value)}
    if given.keys() - set(keys) or (len(given) < len(labels) and len(numbers) == len(given)):
        return None
    return Scores({label: numbers[key] for label, key in zip(labels, keys, strict=True) if key in numbers})


@lru_cache(maxsize=64)
def _keys(given: tuple[str, ...], labels: tuple[str, ...]) -> tuple[str, ...]:
    """Return the key of each label."""
    others = {_spelling(key): key for key in given if key not in labels}
    return tuple(label if label in given else others.get(_spelling(label), label) for label in labels)


def _spelling(name: str) -> str:
    return _SPACE.sub(" ", name.strip().casefold())
