"""The options that every task takes."""

from typing import Literal

from pydantic import field_validator

from medtasks.core.options import Options, option

MAX_PROMPT_CHARS = 20_000

Split = Literal["train", "val", "test"]
SPLITS = {"test": "test", "train": "training", "val": "validation"}
Control = Literal["none", "blind", "swap", "rotate", "masks_only", "corrupt", "reword"]


class CommonOptions(Options):
    data_dir: str | None = option(None, "location", "the data root, in place of MEDTASKS_DATA")
    seed: int = option(1234, "items", "picks the examples and the order of the options")  # the harness's default
    split: Split = option("test", "items", "val runs the validation rows, on which to choose a model or thresholds")
    skip_missing: bool = option(False, "machine", "go on without items whose files are missing or corrupt")
    control: Control = option("none", "items", "blind, swap, masks_only, corrupt, rotate or reword")
    regime: Literal["zero_shot", "finetuned"] = option("zero_shot", "replies", "whether the model was tuned for it")
    shard: str | None = option(None, "machine", "I/N runs part I of N, counting from 0")
    item_version: int | None = option(None, "items", "build the items of an earlier version of the task", ge=1)
    example_sets: int | None = option(None, "items", "draw this many fixed sets of examples; 0, one an item", ge=0)
    instruction: str | None = option(None, "items", "replaces the closing instruction", max_length=MAX_PROMPT_CHARS)
    prompt_file: str | None = option(None, "location", "a template for the whole prompt; see docs/running.md")
    prompt_template: str | None = option(None, "items", "such a template's text, in place of its file")

    @field_validator("shard")
    @classmethod
    def _is_a_part(cls, shard: str | None) -> str | None:
        index, _, count = (shard or "0/1").partition("/")
        if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
            raise ValueError("Give I/N with I from 0 to N - 1, such as 0/4")
        return shard
