"""How a task or a group declares itself in YAML, the options of every task, and how named classes are found.

Only a YAML file that the user gave may cause an import from outside medtasks. A run or a submission may not.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, field_validator

from medtasks.core.errors import OptionError
from medtasks.core.options import Options, option
from medtasks.sources.catalog import Access

C = TypeVar("C", bound=type)

MAX_PROMPT_CHARS = 20_000

Split = Literal["train", "val", "test"]
SPLITS = {"test": "test", "train": "training", "val": "validation"}
Control = Literal["none", "blind", "swap", "rotate", "masks_only", "corrupt", "reword"]

_IMPORTED: dict[str, object] = {}
# YAML files and saved runs name a class by these modules, each of which is a part of another.
_JOINED = {
    "medtasks.benchmarks.multimed.cell_type": "medtasks.benchmarks.multimed.cells",
    "medtasks.benchmarks.multimed.expression": "medtasks.benchmarks.multimed.cells",
    "medtasks.benchmarks.multimed.motor_imagery": "medtasks.benchmarks.multimed.signals",
    "medtasks.benchmarks.multimed.protein": "medtasks.benchmarks.multimed.signals",
    "medtasks.scoring.boxes": "medtasks.scoring.grounded",
    "medtasks.scoring.closed": "medtasks.scoring.choice",
    "medtasks.scoring.embeddings": "medtasks.scoring.retrieval",
    "medtasks.scoring.measurement": "medtasks.scoring.number",
    "medtasks.scoring.probabilities": "medtasks.scoring.labels",
}


class TaskSpec(BaseModel):
    """The `medtasks:` block of a task's file, with the task's name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(pattern=r"^\w[\w.-]*$")
    benchmark: str = "own"  # tasks of one benchmark give the same question the same id
    title: str = ""  # for a table or a figure
    summary: str = ""
    citation: str = ""  # of the benchmark; each source has its own
    version: int = 1  # rises whenever an item, a prompt or a score changes
    fidelity: Literal["official", "partly reconstructed", "reconstructed", "own task"] = "own task"
    method: Literal["generation", "likelihood", "embedding"] = "generation"
    hooks: str  # "module.Class" under medtasks.benchmarks, or an import path
    arguments: dict[str, Any] = {}  # the hooks' keyword arguments
    scorer: str = "choice.ChoiceScorer"  # "module.Class" under medtasks.scoring, or an import path
    metrics: tuple[str, ...] = Field(("accuracy",), min_length=1)  # the main ones; the first defined is the headline
    sources: tuple[str, ...]  # folders under the data root
    access: Access = "private"  # of those that hold the user's own data; a known source declares its own
    licences: dict[str, str] = {}  # of each source
    shots: int = Field(0, ge=0)
    max_gen_toks: int = Field(1024, gt=0)  # docs/models.md says why
    demo_items: int = Field(0, ge=0)  # how many of its items `medtasks demo` runs
    group_weight: str | None = None  # in a weighted group, the task weighs the items that count for this metric


class GroupMetric(BaseModel):
    model_config = ConfigDict(frozen=True)

    metric: str
    weight_by_size: bool = True


class GroupSpec(BaseModel):
    """A harness group, with its sub-groups resolved to tasks."""

    model_config = ConfigDict(frozen=True)

    name: str
    title: str = ""
    tasks: tuple[str, ...]
    metrics: tuple[GroupMetric, ...]
    members_may_be_absent: bool = False


class CommonOptions(Options):
    """The options that every task takes."""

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


def is_shipped(spec: TaskSpec) -> bool:
    """Whether a task's Hooks and Scorer are both medtasks' own."""
    return bool(_in_package("medtasks.benchmarks", spec.hooks) and _in_package("medtasks.scoring", spec.scorer))


def import_declared(name: str, package: str | None = None) -> object | None:
    """Import what a user's YAML file names as "package.module.Name", unless `package` has a module of that name."""
    module, _, attribute = name.replace(":", ".").rpartition(".")
    top = module.partition(".")[0]
    if package and _in_package(package, name) is not None:
        return None
    if not all(map(str.isidentifier, [*module.split("."), attribute])) or not find_spec(top):
        return None
    try:
        found: object = getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise OptionError(f"Cannot import {name}: {error}. Correct the name, or install its package.") from error
    _IMPORTED[name] = found
    return found


def find_class(package: str, name: str, base: C) -> C | None:
    """Return the subclass of `base` that "module.Class" names in `package`, or that a YAML file declared, or None."""
    found: Any = _IMPORTED.get(name) or _in_package(package, name)
    return cast(C, found) if isinstance(found, type) and issubclass(found, base) else None


def named_class(package: str, name: str, base: C) -> C:
    """Return what `find_class` does, or raise."""
    if found := find_class(package, name, base):
        return found
    raise OptionError(
        f"There is no {base.__name__} named {name!r}. If it is your own, install its package and name the task's YAML "
        "file in --tasks (`tasks=` in Python). Otherwise correct the name, or upgrade medtasks."
    )


def _in_package(package: str, name: str) -> object | None:
    module, _, attribute = name.rpartition(".")
    if not all(map(str.isidentifier, module.split("."))):
        return None
    module = f"{package}.{module}"
    try:
        return getattr(import_module(_JOINED.get(module, module)), attribute, None)
    except ModuleNotFoundError:
        return None
