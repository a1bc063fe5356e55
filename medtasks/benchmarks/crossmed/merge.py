"""The runs of single targets, each with its own tuned model, as the run of a whole condition."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple, Self

from medtasks.benchmarks.crossmed.triplets import TRIPLETS
from medtasks.core.errors import DataError, some
from medtasks.core.notices import Notice
from medtasks.core.options import as_mapping
from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.setup import Setup, fingerprint, selection_digest
from medtasks.runs.identity import Model, differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun

WHOLE_MODELS = "models tuned in full"  # such a model does not name its base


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


class Base(NamedTuple):
    """A base model, and how one task was put to it."""

    model: Model
    settings: dict[str, Any]

    @classmethod
    def of(cls, run: Run, task: str) -> Self:
        return cls(base_model(run), run.settings(task) | {"sample data": "sample" in run.tasks[task].setup.stamps})

    def differences(self, other: Self, but: Collection[str]) -> list[str]:
        return self.model.differences(other.model) + differences(self.settings, other.settings, but)


def are_targets(runs: Sequence[Run]) -> bool:
    """Whether these are parts of a condition. Runs that all test the same targets are repeats of one another."""
    tested = [{tuple(task.setup.options["target"]) for task in crossmed_tasks(run).values()} for run in runs]
    return all(tested) and len(set().union(*tested)) > 1


def merge_targets(runs: Sequence[Run]) -> Run:
    """Return the run of the whole condition. Repeats, gaps and mixed settings are refused."""
    first = runs[0]
    for run in runs:
        if run.tasks.keys() != crossmed_tasks(first).keys():
            raise DataError(
                f"{run.origin} holds {some(run.tasks)}, and {first.origin} holds {some(first.tasks)}. "
                "Give the runs of one CrossMed condition, and of no other task."
            )
    tasks = {name: _merged(name, runs) for name in first.tasks}
    seconds = sum(run.record.timing.total or 0 for run in runs)
    harness = {**first.harness, "total_evaluation_time_seconds": str(seconds)}
    if tuned_weights(first):  # the record names those of all targets
        arguments = _of_all([as_mapping(run.config.get("model_args")) for run in runs])
        harness["config"] = _of_all([run.config for run in runs]) | {"model_args": arguments}
        harness["model_name"] = f"{base_model(first).name} (tuned for each target)"
    return Run.from_harness(first.origin.parent, tasks, harness)


def _refuse_repeats_and_gaps(name: str, runs: Sequence[Run]) -> None:
    origins = {each: [r.origin for r in runs if each in r.tasks[name].setup.options["target"]] for each in TRIPLETS}
    for target, found in origins.items():
        if len(found) > 1:
            raise DataError(f"{name} has the target {target} in {some(found)}. Give one run for each target.")
    if absent := [target for target, found in origins.items() if not found]:
        raise DataError(
            f"{name} has no run for {some(absent)}, and its score needs all five targets. Run those too, or score "
            "each run alone."
        )


def _refuse_mismatches(name: str, one: Run, other: Run) -> None:
    facts = [run.tasks[name].setup.facts for run in (one, other)]
    learning = [{"learning": each.get("learning")} for each in facts]
    if differing := Base.of(one, name).differences(Base.of(other, name), ["target"]) + differences(*learning):
        raise DataError(
            f"{one.origin} and {other.origin} differ in {some(differing)}. The targets' runs may differ only in their "
            "training sets and tuned weights."
        )
    if (tuned := tuned_weights(one)) and tuned == tuned_weights(other):
        ours, theirs = ({training["set"] for training in each["training"].values()} for each in facts)
        if ours != theirs:
            raise DataError(
                f"{one.origin} and {other.origin} declare different training sets, but both ran {tuned}. "
                "Run each target with the model that was tuned for it."
            )


def _merged(name: str, runs: Sequence[Run]) -> TaskRun:
    _refuse_repeats_and_gaps(name, runs)
    for pair in combinations(runs, 2):
        _refuse_mismatches(name, *pair)
    parts, setups = [run.tasks[name] for run in runs], [run.tasks[name].setup for run in runs]
    items = [item for part in parts for item in part.items]
    skipped = tuple(id_ for setup in setups for id_ in setup.skipped)
    total = sum(setup.total for setup in setups)
    facts = setups[0].facts | {"targets": list(TRIPLETS), "part": None}
    if "training" in facts:
        facts["training"] = {target: each for setup in setups for target, each in setup.facts["training"].items()}
    notes = [f"Merged from the runs of {len(runs)} targets or groups of targets."]
    if base_model(runs[0]).name == WHOLE_MODELS:
        notes.append("Each target had a model of its own, and nothing shows that these share a base.")
    if len(items) < total:
        notes.append(f"In all, {len(items):,} of the task's {total:,} items were run.")
    setup = Setup(
        task=setups[0].task,
        options=setups[0].options | {"target": list(TRIPLETS), "trained_on": None},
        shots=setups[0].shots,
        sources=dict(sorted(source for setup in setups for source in setup.sources.items())),
        total=total,
        selection=selection_digest([*(item.id for item in items), *skipped]),
        skipped=skipped,
        fingerprint=fingerprint(items),
        facts=facts,
        roles=setups[0].roles,
    ).with_notices(*(each for setup in setups for each in setup.notices), *(Notice.of("data", note) for note in notes))
    replies = [row for part in parts for row in part.rows]
    return TaskRun.joined(Prepared(setup, items), replies, "The targets' runs")


def _of_all(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the first record, with each text joined by + to the others' where they differ."""
    return {
        key: "+".join(sorted({str(each.get(key, value)) for each in records})) if isinstance(value, str) else value
        for key, value in records[0].items()
    }
