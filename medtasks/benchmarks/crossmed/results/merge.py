"""The runs of single targets, each with its own tuned model, as the run of a whole condition."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from medtasks.benchmarks.crossmed.results.models import WHOLE_MODELS, Base, base_name, crossmed_tasks, tuned_weights
from medtasks.benchmarks.crossmed.triplets import TRIPLETS
from medtasks.core.arguments import as_mapping
from medtasks.core.errors import DataError, some
from medtasks.core.notices import Notice
from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.setup import Setup, fingerprint, selection_digest
from medtasks.runs.identity import differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun


def are_targets(runs: Sequence[Run]) -> bool:
    """Whether these are parts of a condition. Runs that all test the same targets are repeats of one another."""
    tested = [{tuple(task.setup.options["target"]) for task in crossmed_tasks(run).values()} for run in runs]
    return all(tested) and len(set().union(*tested)) > 1


def with_targets_merged(runs: Sequence[Run]) -> Iterator[Run]:
    """Yield the runs, with each condition's five targets as one. Those that `merge_targets` refuses stay apart."""
    alike: dict[object, list[Run]] = defaultdict(list)
    for position, run in enumerate(runs):
        tasks = {
            (name, *(task.setup.options[key] for key in ("fraction", "control", "seed")))
            for name, task in crossmed_tasks(run).items()
        }
        alike[(base_name(run), frozenset(tasks)) if tasks else position].append(run)
    for parts in alike.values():
        try:
            yield from [merge_targets(parts)] if are_targets(parts) else parts
        except DataError:
            yield from parts


def merge_targets(runs: Sequence[Run]) -> Run:
    """Return the run of the whole condition. Repeats, gaps and mixed settings are refused."""
    first = runs[0]
    for run in runs:
        if run.tasks.keys() != crossmed_tasks(first).keys():
            raise DataError(
                f"{run.origin} holds {some(run.tasks)}, and {first.origin} holds {some(first.tasks)}. "
                "Give the runs of one CrossMed condition, and of no other task."
            )
    for name in first.tasks:
        _refuse_repeats_and_gaps(name, runs)
        _refuse_mixed_settings(name, runs)
        _refuse_shared_weights(name, runs)
    whole_models = base_name(first) == WHOLE_MODELS
    notes = ["Each target had a model of its own, and nothing shows that these share a base."] * whole_models
    tasks = {name: _merged([run.tasks[name] for run in runs], notes) for name in first.tasks}
    return Run.from_harness(first.origin.parent, tasks, _harness(runs))


def _refuse_repeats_and_gaps(name: str, runs: Sequence[Run]) -> None:
    origins = defaultdict(list)
    for run in runs:
        for target in run.tasks[name].setup.options["target"]:
            origins[target].append(run.origin)
    for target, found in origins.items():
        if len(found) > 1:
            raise DataError(f"{name} has the target {target} in {some(found)}. Give one run for each target.")
    if absent := [target for target in TRIPLETS if target not in origins]:
        raise DataError(
            f"{name} has no run for {some(absent)}, and its score needs all five targets. Run those too, or score "
            "each run alone."
        )


def _refuse_mixed_settings(name: str, runs: Sequence[Run]) -> None:
    def learning(run: Run) -> dict[str, Any]:
        return {"learning": run.tasks[name].setup.facts.get("learning")}

    first = Base.of(runs[0], name)
    for run in runs[1:]:
        differing = first.differences(Base.of(run, name), ["target"]) + differences(learning(runs[0]), learning(run))
        if differing:
            raise DataError(
                f"{runs[0].origin} and {run.origin} differ in {some(differing)}. The targets' runs may differ only "
                "in their training sets and tuned weights."
            )


def _refuse_shared_weights(name: str, runs: Sequence[Run]) -> None:
    def rows(run: Run) -> set[str]:
        return {each["set"] for each in run.tasks[name].setup.facts["training"].values()}

    for one, other in combinations(runs, 2):
        if (tuned := tuned_weights(one)) and tuned == tuned_weights(other) and rows(one) != rows(other):
            raise DataError(
                f"{one.origin} and {other.origin} declare different training sets, but both ran {tuned}. "
                "Run each target with the model that was tuned for it."
            )


def _merged(parts: Sequence[TaskRun], notes: Sequence[str]) -> TaskRun:
    items = [item for part in parts for item in part.items]
    setups = [part.setup for part in parts]
    skipped = tuple(id_ for setup in setups for id_ in setup.skipped)
    total = sum(setup.total for setup in setups)
    facts = setups[0].facts | {"targets": list(TRIPLETS), "part": None}
    if "training" in facts:
        facts["training"] = {target: each for setup in setups for target, each in setup.facts["training"].items()}
    own = [f"Merged from the runs of {len(parts)} targets or groups of targets.", *notes]
    if any(len(part.items) < part.setup.total for part in parts):
        own.append(f"In all, {len(items):,} of the task's {total:,} items were run.")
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
    ).with_notices(*(each for setup in setups for each in setup.notices), *(Notice.of("data", note) for note in own))
    replies = [row for part in parts for row in part.rows]
    return TaskRun.joined(Prepared(setup, items), replies, "The targets' runs")


def _harness(runs: Sequence[Run]) -> Mapping[str, Any]:
    """Return the first run's record, naming the tuned weights of all."""
    first, seconds = runs[0], sum(run.record.timing.total or 0 for run in runs)
    harness = {**first.harness, "total_evaluation_time_seconds": str(seconds)}
    if not tuned_weights(first):
        return harness
    arguments = _of_all([as_mapping(run.config.get("model_args")) for run in runs])
    config = _of_all([run.config for run in runs]) | {"model_args": arguments}
    return harness | {"config": config, "model_name": f"{base_name(first)} (tuned for each target)"}


def _of_all(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the first record, with each text joined by + to the others' where they differ."""
    return {
        key: "+".join(sorted({str(each.get(key, value)) for each in records})) if isinstance(value, str) else value
        for key, value in records[0].items()
    }
