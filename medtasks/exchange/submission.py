"""The submission format. docs/submission.schema.json is written from these classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from medtasks.core.errors import DataError
from medtasks.core.files import read_json, validated
from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.core.reply import Finish
from medtasks.protocol.settings import MAX_PROMPT_CHARS
from medtasks.runs.task_run import RELEASE

FORMAT = 2  # format 1 lacks the fields that have a default
MAX_BYTES = 200 * 2**20
_MAX_KEYS = 1000

# Neither form of text can hold an absolute path or an address.
WORDS = r"^[\w+=,() -][\w+=,.() -]{0,199}$"
MODEL_NAME = r"^\w[\w.+@:() -]{0,99}(/\w[\w.+@:-]{0,99})?$"

Name = Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")]
Words = Annotated[str, Field(pattern=WORDS)]
ModelName = Annotated[str, Field(pattern=MODEL_NAME)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
Setting = bool | int | float | Words | Annotated[list[Words | int | float], Field(max_length=1000)] | None
Wording = Literal["instruction", "prompt_template"]
Prompt = Annotated[str, Field(max_length=MAX_PROMPT_CHARS)]
Seen = Literal["yes", "no", "unknown"]
Scores = Annotated[dict[Name, float | None], Field(max_length=1000)]
Column = Annotated[list[float | None], Field(fail_fast=True)]


def _is_too_wide(value: object) -> bool:
    return isinstance(value, dict) and (len(value) > _MAX_KEYS or any(map(_is_too_wide, value.values())))


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _is_narrow(cls, value: object) -> object:
        """Refuse an object with too many keys, before each is reported as a fault."""
        if _is_too_wide(value):
            raise ValueError(f"an object has more than {_MAX_KEYS:,} keys")
        return value


class Quote(_Part):
    """Characters `start` to `end` of an item's prompt and reference, which the verifier has."""

    item: Digest
    start: int = Field(ge=0)
    end: int = Field(gt=0)


class Reply(_Part):
    id: Digest
    fingerprint: Digest = Field(description="of the item's question, answer and files")
    reply: str | Annotated[list[str | Quote], Field(fail_fast=True)]
    finish: Finish = "unknown"


class Model(_Part):
    name: ModelName
    revision: Words | None
    backend: Words | None = Field(description="lm_eval's --model")
    settings: dict[Name, Setting] = Field(max_length=100)
    adapter: ModelName | None = None


class Judging(_Part):
    model: ModelName
    both_orders: bool
    verdicts: dict[Name, Column] = Field(max_length=100, description="columns with a row for each id, in sorted order")


class SubmittedTask(_Part):
    version: int
    regime: Literal["zero_shot", "finetuned"]
    shots: int = Field(ge=0, le=256)
    options: dict[Name, Setting] = Field(max_length=100)
    withheld_options: list[Name] = Field(max_length=100, description="set in the run, but not safe to pass on")
    judge: Judging | None
    selected: int = Field(gt=0, description="the number of items within --limit, with those skipped")
    skipped: list[Digest] = Field(fail_fast=True)
    fingerprint: Digest = Field(description="of all the items' fingerprints")
    shown: Digest = Field(description="of the prompts and pictures as the model got them")
    replies: list[Reply] = Field(min_length=1, fail_fast=True)
    scores: Scores
    generation: dict[Name, Setting] = Field({}, max_length=100, description="the generation arguments for this task")
    wording: dict[Wording, Prompt] = Field({}, description="the submitter's own instruction or template")


class Submission(_Part):
    """One model's replies to medtasks tasks, and the scores that it claims."""

    format: Literal[1, 2]
    model: Model
    versions: dict[Name, Words] = Field(max_length=20)
    seen_in_training: dict[Name, Seen] = Field(max_length=100, description="the submitter's word, for each source")
    tasks: dict[Name, SubmittedTask] = Field(min_length=1, max_length=200)
    groups: dict[Name, Scores] = Field(max_length=100)

    @property
    def release(self) -> str:
        """The release of medtasks that computed the claimed scores."""
        return self.versions.get("medtasks", RELEASE)


def schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Submission.model_json_schema()


def read_submission(path: Path) -> Submission:
    content = read_json(path, MAX_BYTES)
    if not isinstance(content, dict) or "format" not in content:
        raise DataError(f"{path} is not a submission. `medtasks submit RUN --out FILE` writes one.")
    if content["format"] not in (1, FORMAT):
        raise DataError(f"{path} is not in submission format 1 or {FORMAT}. Upgrade medtasks, or submit the run again.")
    return validated(TypeAdapter(Submission), content, f"{path} is not a valid submission")


def shown_digest(items: Sequence[Item[Any]]) -> str:
    """Return a digest of what the model was shown. It changes with the seed, the examples and the control."""

    def pictures(item: Item[Any]) -> list[object]:
        return [(ref.picture, ref.parameters, [file.name for file in ref.files]) for ref in item.all_images]

    return digest([digest(item.full_prompt, pictures(item)) for item in items])[:16]
