"""Builds a task's items again from the recipe in an export or a submission, on the reader's own data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.notices import Notice
from medtasks.exchange.hiding import secret_seed
from medtasks.protocol.catalog import open_task, option_roles
from medtasks.protocol.hooks import Split, Stamp
from medtasks.protocol.pipeline import Pipeline, Prepared
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.identity import differences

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


def rebuild(
    recipe: Recipe,
    spec: TaskSpec,
    given: Mapping[str, Any],
    choose: Callable[[Pipeline], Sequence[str]],
    place: str,
    split: Split = "test",
    hides_answers: bool = False,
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
    prepared = pipeline.prepare(choose(pipeline), recipe.shots)
    if hides_answers:
        prepared = replace(prepared, setup=prepared.setup.without_secret_seed(seed))
    return pipeline, _with_training(prepared, recipe.training) if recipe.training else prepared


def refuse_conflicts(recorded: Mapping[str, Any], asked: Mapping[str, Any], place: str) -> None:
    if found := differences(recorded, asked):
        raise OptionError(
            f"{place} was made with other settings than these: {some(found)}. Leave them out, and its own are used."
        )


def _with_training(prepared: Prepared, training: Training) -> Prepared:
    marks = (stamp for stamp in training.stamps if stamp not in prepared.setup.stamps)
    return prepared.with_notices(
        Notice.of("data", "The training set is as the submitter declared it, and was not checked here."),
        *(Notice.of(stamp, f"The training set is marked as {stamp}.") for stamp in marks),
    )
