"""The recipe in an export or a submission, and how its items are built again on the reader's own data."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.files import read_json, validated
from medtasks.core.hashing import digest
from medtasks.core.item import IMAGE_MARK, Item
from medtasks.core.notices import Notice
from medtasks.core.options import refuse_unknown
from medtasks.exchange.hiding import image_names, secret_seed, shown_digest
from medtasks.protocol.catalog import catalog, declared_options, open_task, option_roles, select
from medtasks.protocol.hooks import Split, Stamp
from medtasks.protocol.pipeline import Pipeline, Prepared, limit_to_count
from medtasks.protocol.spec import CommonOptions, TaskSpec
from medtasks.runs.identity import differences
from medtasks.runs.rows import Rows
from medtasks.runs.storage import with_general_scorer
from medtasks.runs.task_run import RELEASE
from medtasks.sources.rows import Row

RECORD = "export.json"
ITEMS = "items.jsonl"
_MAX_BYTES = 2**24

Tasks = list[tuple[Pipeline, Prepared]]
Name = Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class TrainingSet(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    rows: int = Field(gt=0)
    fraction: float = Field(gt=0, le=1)
    set: Digest = Field(description="of its conversations")


class Training(BaseModel):
    """The training that a run declared with `trained_on`, without its path or its patients."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    sets: dict[Name, TrainingSet] = Field(min_length=1, max_length=100, description="for each target")
    stamps: list[Stamp] = Field(
        default=[], max_length=4, description="the run's, which include those of its training sets"
    )


class Recipe(BaseModel):
    """All that it takes, beside a task's declaration and its data, to build the items again. It holds no location."""

    model_config = ConfigDict(frozen=True)

    version: int = Field(ge=1)
    shots: int | None = Field(ge=0, le=256)
    options: dict[str, Any]
    withheld_options: list[Name] = Field(
        default=[], max_length=100, description="set in the run, but not safe to pass on"
    )
    training: Training | None = None


class ExportedTask(Recipe):
    task: TaskSpec
    limit: int | None = Field(ge=0)  # a number of items, or None for all
    items: int
    shown: str  # a digest of all that a model was shown, and of nothing else

    @classmethod
    def of(cls, prepared: Prepared, options: dict[str, Any]) -> Self:
        """Record a task with the options that can change its items. `options` replace the setup's own."""
        setup = prepared.setup
        selected = len(prepared.items) + len(setup.skipped)
        scoring = setup.scorer().options_type.model_fields
        return cls(
            task=setup.task,
            version=setup.task.version,
            options={k: v for k, v in setup.options.items() if k not in scoring and setup.role(k) != "location"}
            | options,
            shots=setup.shots,
            limit=selected if selected < setup.total else None,
            items=len(prepared.items),
            shown=_shown(prepared.items),
        )

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, saved: Any) -> Any:
        """Format 2 stated the version only in the task's declaration."""
        if not isinstance(saved, dict) or "version" in saved or not isinstance(task := saved.get("task"), dict):
            return saved
        return saved | {"version": task.get("version", 1), "task": with_general_scorer(task)}


class ExportRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[2, 3] = 3  # format 1 had no record
    medtasks_version: str = RELEASE
    split: Split
    hides_answers: bool
    tasks: tuple[ExportedTask, ...] = Field(min_length=1)


def rebuild(
    recipe: Recipe,
    spec: TaskSpec,
    given: Mapping[str, Any],
    choose: Callable[[Pipeline], Sequence[str]],
    place: str,
    split: Split = "test",
    hides_answers: bool = False,
    decode: bool = True,
) -> tuple[Pipeline, Prepared]:
    """Return the items whose ids `choose` picks, built as the recipe says.

    `given` are the reader's own options. They supply every location, and must otherwise agree with the recipe.
    """
    if recipe.version > spec.version:
        raise DataError(
            f"{place} was made with task version {recipe.version}, and this medtasks has version {spec.version}. "
            "Upgrade medtasks."
        )
    if lacking := [name for name in recipe.withheld_options if name not in given]:
        raise OptionError(
            f"{place} was made with {some(lacking)}, which it withholds. Give yours as JSON: "
            f"""--metadata '{{"{lacking[0]}": …}}'. `medtasks score RUN --json` prints the run's."""
        )
    roles = option_roles(spec)
    recorded = {name: value for name, value in recipe.options.items() if roles.get(name) != "location"}
    recorded["item_version"] = recipe.version
    options = recorded | ({"prompt_template": None} if given.get("prompt_file") else {}) | dict(given)
    pipeline = open_task(spec, options, split)
    asked = {name: value for name, value in pipeline.options.items() if name in given and roles[name] != "machine"}
    refuse_conflicts(recorded, asked, place)
    seed = pipeline.context.common.seed
    if hides_answers:
        pipeline = open_task(spec, options | {"seed": secret_seed(spec, options)}, split)
    if recipe.training:
        pipeline.context.facts["training"] = recipe.training.model_dump()["sets"]
    prepared = pipeline.prepare(choose(pipeline), recipe.shots, decode)
    if hides_answers:
        prepared = replace(prepared, setup=prepared.setup.without_secret_seed(seed))
    if recipe.training:
        marks = (stamp for stamp in recipe.training.stamps if stamp not in prepared.setup.stamps)
        prepared = prepared.with_notices(
            Notice.of("data", "The training set is as the submitter declared it, and was not checked here."),
            *(Notice.of(stamp, f"The training set is marked as {stamp}.") for stamp in marks),
        )
    return pipeline, prepared


def refuse_conflicts(recorded: Mapping[str, Any], asked: Mapping[str, Any], place: str) -> None:
    if found := differences(recorded, asked):
        raise OptionError(
            f"{place} was made with other settings than these: {some(found)}. Leave them out, and its own are used."
        )


def read_record(folder: Path) -> ExportRecord | None:
    """Return an export's record, or None if it has none."""
    if not (path := folder / RECORD).is_file():
        return None
    saved = read_json(path, _MAX_BYTES)
    if isinstance(saved, dict) and saved.get("format", 3) not in (2, 3):
        raise DataError(f"{path} has export format {saved['format']}, not 2 or 3. Upgrade medtasks.")
    return validated(TypeAdapter(ExportRecord), saved, f"{path} is not the record of an export")


def rebuild_export(
    folder: Path, names: Sequence[str] | None, options: Mapping[str, Any], limit: float | None, shots: int | None
) -> Tasks:
    """Return an export's tasks, or those of them that `names` selects, under the settings that it records."""
    if not (record := read_record(folder)):
        return _from_items(folder, names, options, limit, shots)
    exported, tasks = {task.task.name: task for task in record.tasks}, []

    def exported_ids(pipeline: Pipeline) -> list[str]:
        """A `--limit` or `--num_fewshot` that was given must be the export's."""
        task, total = exported[pipeline.spec.name], len(pipeline.cases)
        asked = {"num_fewshot": shots, "limit": None if limit is None else limit_to_count(limit, total)}
        recorded = {"num_fewshot": task.shots, "limit": task.limit or total}
        refuse_conflicts(recorded, {name: value for name, value in asked.items() if value is not None}, str(folder))
        return pipeline.first(task.limit)

    for spec in _specs({name: _declared(task.task) for name, task in exported.items()}, names, options, folder):
        task = exported[spec.name]
        if task.options.get("shard"):
            raise OptionError(f"This export is one shard of {spec.name}. Score all shards' rows without --export.")
        if "regime" in options:  # it describes the model, of which the export knew nothing
            task = task.model_copy(update={"options": task.options | {"regime": options["regime"]}})
        pipeline, prepared = rebuild(task, spec, options, exported_ids, str(folder), record.split, record.hides_answers)
        if _shown(prepared.items) != task.shown:
            raise DataError(
                f"{folder} does not hold the items that {spec.name} has here ({task.items:,} there, "
                f"{len(prepared.items):,} here): the data or the task's file has changed since. Use the data and the "
                "file that were exported, or export again."
            )
        tasks.append((pipeline, prepared))
    return tasks


def _from_items(
    folder: Path, names: Sequence[str] | None, options: Mapping[str, Any], limit: float | None, shots: int | None
) -> Tasks:
    """Return the tasks of an export of format 1. It has no record, so its rows must confirm the given options."""
    if not (folder / ITEMS).is_file():
        raise OptionError(f"{folder} has no {RECORD} or {ITEMS}. Give --export a folder that `medtasks export` wrote.")
    exported: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in Rows.read(folder / ITEMS).rows:
        exported[row.text("task")][row.text("id")] = row
    tasks = []
    for spec in _specs({name: catalog().tasks.get(name) for name in exported}, names, options, folder):
        rows = exported[spec.name]
        version = CommonOptions.pick(options).item_version or (spec.version if spec.benchmark == "own" else 1)
        recipe = Recipe(version=version, shots=shots, options={})
        choose = partial(Pipeline.first, limit=len(rows) if limit is None else limit)
        pipeline, prepared = rebuild(recipe, spec, options, choose, str(folder))
        if rows.keys() != {item.id for item in prepared.items}:
            raise DataError(f"{folder} has other items of {spec.name}. Give the data and options that were exported.")
        for item in prepared.items:
            refuse_other_input(rows[item.id], item)
        tasks.append((pipeline, prepared))
    return tasks


def refuse_other_input(row: Row, item: Item[Any]) -> None:
    """Raise if a row holds an exported prompt or exported images that are not the item's."""
    is_exported = row["images"].startswith('["images/')
    other_images = is_exported and row["images"].split('"')[1::2] != image_names(item)
    is_copied = is_exported or row["prompt"].endswith(item.prompt.rpartition("\n")[2])  # and not the user's own wording
    other_prompt = is_copied and IMAGE_MARK in row["prompt"] and not _is_within(item.full_prompt, row["prompt"])
    if other_images or other_prompt:
        raise DataError(
            f"{row.place} has {'another prompt' if other_prompt else 'other images'} than its item has under these "
            "settings. Name the export with --export, or give the seed, control and --num_fewshot that made it."
        )


def _is_within(prompt: str, sent: str) -> bool:
    """Whether `sent` is the prompt with no further examples. A chat template may have been put around it."""
    return prompt.count(IMAGE_MARK) == sent.count(IMAGE_MARK) and all(
        part.strip() in sent for part in prompt.split(IMAGE_MARK)
    )


def _declared(recorded: TaskSpec) -> TaskSpec:
    """Return a shipped task as this release declares it, and a user's as it was recorded, which imports nothing."""
    return recorded if recorded.benchmark == "own" else catalog().tasks.get(recorded.name, recorded)


def _specs(
    exported: Mapping[str, TaskSpec | None], names: Sequence[str] | None, options: Mapping[str, Any], folder: Path
) -> list[TaskSpec]:
    """Return the exported tasks that `names` selects, or all. An option that no task has is refused."""
    if not names and (unknown := [name for name, spec in exported.items() if spec is None]):
        raise OptionError(f"{folder} holds {some(unknown)}. Give --tasks the YAML file that declares it.")
    named = {name: spec for name in names or exported if (spec := exported.get(name))}
    selection = select(name for name in names or () if name not in named)
    if absent := selection.tasks.keys() - exported.keys() - selection.optional:
        raise OptionError(f"{folder} has no {some(sorted(absent))}. It has {some(exported, 20)}.")
    specs = [spec for name, spec in {**named, **selection.tasks}.items() if name in exported]
    refuse_unknown(options, declared_options(*specs))
    return specs


def _shown(items: Sequence[Item[Any]]) -> str:
    return digest(sorted(map(shown_digest, items)))[:16]
