"""Groups CrossMed's results by base model and training condition, on the items that they share."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from medtasks.analysis.outcomes import Outcome
from medtasks.benchmarks.crossmed.triplets import Triplet
from medtasks.runs.identity import Model, differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun

ItemKey = tuple[str, str]  # an item's id and fingerprint

WHOLE_MODELS = "models tuned in full"  # such a model does not name its base
_OF_THE_LEARNING = ("target", "fraction", "regime", "shots", "example_sets", "examples_as_turns")


def crossmed_tasks(run: Run) -> dict[str, TaskRun]:
    return {name: task for name, task in run.tasks.items() if task.setup.task.benchmark == "crossmed"}


def tuned_weights(run: Run) -> str | None:
    """Return the adapter or the model that was trained on the run's declared set, if it declares one."""
    declares = any("training" in task.setup.facts for task in crossmed_tasks(run).values())
    return (run.identity.adapter or run.identity.name) if declares else None


def base_model(run: Run) -> Model:
    """Return the run's model without the weights that were trained on its declared set."""
    model = run.identity
    if not tuned_weights(run):
        return model
    if model.adapter:
        return model.model_copy(update={"adapter": "", "weights_hash": None})
    return Model(name=WHOLE_MODELS, adapter="", dtype=model.dtype, backend=model.backend)


def base_name(run: Run) -> str:
    return base_model(run).name


@dataclass(frozen=True)
class Base:
    """A base model, and how one task was put to it."""

    model: Model
    settings: dict[str, Any]

    @classmethod
    def of(cls, run: Run, task: str) -> Self:
        return cls(base_model(run), run.settings(task) | {"sample data": "sample" in run.tasks[task].setup.stamps})

    def differences(self, other: Self, but: Collection[str]) -> list[str]:
        return self.model.differences(other.model) + differences(self.settings, other.settings, but)


@dataclass
class Family:
    """The results of one base model, asked the same way. They differ only in what the model learned from."""

    base: Base
    variant: str  # tells it from the other families of its model
    notes: list[str]
    results: list[Outcome] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.base.model.name, self.variant)))

    def asked_unlike(self, other: Self) -> list[str]:
        """Name how two families' settings differ, apart from the chat template that each model brings."""
        return differences(self.base.settings, other.base.settings, [*_OF_THE_LEARNING, "chat_template"])


def families(runs: Sequence[Run]) -> list[Family]:
    """Group the runs' results. Controls have no family, nor have tuned models that declare no training set."""
    found: list[Family] = []
    for result in _results(runs):
        base = Base.of(result.run, result.name)
        family = next((each for each in found if not each.base.differences(base, _OF_THE_LEARNING)), None)
        if family is None:
            found.append(family := _new_family(base, found))
        family.results.append(result)
    return found


def _results(runs: Sequence[Run]) -> Iterator[Outcome]:
    for run in runs:
        for name, task in crossmed_tasks(run).items():
            if task.setup.options["control"] == "none" and task.setup.facts["learning"] != "undeclared":
                yield Outcome(run, name)


def _new_family(base: Base, earlier: Sequence[Family]) -> Family:
    def title(each: Base) -> tuple[str, str]:
        return each.model.name, each.settings["method"]

    def without_folders(each: Base) -> Base:
        return replace(
            each, model=each.model.model_copy(update={"adapter": each.model.adapter and Path(each.model.adapter).name})
        )

    variants, notes = [f"by {base.settings['method']}"] * (base.settings["method"] != "generation"), []
    if namesakes := [family.base for family in earlier if title(family.base) == title(base)]:
        variants.append(f"setting {len(namesakes) + 1}")
        unlike = without_folders(base).differences(without_folders(namesakes[0]), _OF_THE_LEARNING) or ["adapter"]
        notes.append(f"These runs stand apart from the first of this model, as they differ in {', '.join(unlike)}.")
    return Family(base, ", ".join(variants), notes)


class TrainingCondition(NamedTuple):
    """What a model learned from, and how."""

    learning: str  # such as "trained" or "in-context, 2 shots"
    condition: str
    fraction: float = 1.0


ZERO_SHOT = TrainingCondition("zero-shot", "zero_shot")


def by_condition(family: Family, target: Triplet, notes: list[str]) -> dict[TrainingCondition, Outcome]:
    """Return a target's first result for each condition. A later one with other replies is left out, with a note."""
    found: dict[TrainingCondition, Outcome] = {}
    for result in family.results:
        if replies := _replies(result, target):
            setup = task_of(result).setup
            learning = setup.facts["learning"] + f", {setup.shots} shot" * bool(setup.shots) + "s" * (setup.shots > 1)
            condition = TrainingCondition(learning, setup.facts["condition"], setup.options["fraction"])
            kept = found.setdefault(ZERO_SHOT if learning == ZERO_SHOT.learning else condition, result)
            if _replies(kept, target) != replies:  # a merged run may well be given beside its parts
                folder = result.run.origin.name
                notes.append(f"{folder} repeats the settings of an earlier run for {target.name}, and is left out.")
    return found


def common_items(results: Iterable[Outcome], target: Triplet, notes: list[str]) -> set[ItemKey]:
    """Return the target's items that all the results have, so that a limit cannot pass for an effect."""
    tested = [set(_replies(result, target)) for result in results]
    common = set.intersection(*tested) if tested else set()
    if any(items != common for items in tested):
        notes.append(f"The runs of {target.name} tested different items. Its scores are on the {len(common):,} in all.")
    return common


def joined(results: Sequence[Outcome], kept: Sequence[Collection[ItemKey]]) -> Outcome:
    """Return one result that holds each one's `kept` items."""
    rows = [
        (item, reply)
        for task, keys in zip(map(task_of, results), kept, strict=True)
        for item, reply in zip(task.items, task.replies, strict=True)
        if (item.id, item.fingerprint) in keys
    ]
    items, replies = zip(*sorted(rows, key=lambda row: row[0].id), strict=True)
    first = results[0]
    return Outcome(replace(first.run, tasks={first.name: TaskRun(task_of(first).setup, items, replies)}), first.name)


def task_of(result: Outcome) -> TaskRun:
    return result.tasks[result.name]


def _replies(result: Outcome, target: Triplet) -> dict[ItemKey, str]:
    pairs = zip(task_of(result).items, task_of(result).replies, strict=True)
    return {(item.id, item.fingerprint): reply for item, reply in pairs if item.meta["target"] == target.name}
