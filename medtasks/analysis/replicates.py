"""Runs that repeat one experiment with other checkpoints or seeds."""

import json
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Self

from medtasks.analysis.differences import require_same_items
from medtasks.analysis.outcomes import outcomes
from medtasks.core.errors import DataError
from medtasks.runs.identity import differences
from medtasks.runs.run import Run

ENOUGH = 3
_OF_A_CHECKPOINT = ("name", "revision", "commit", "adapter", "weights_hash")


@dataclass(frozen=True)
class Spread:
    values: tuple[float | None, ...]  # one for each run
    mean: float | None  # None if any run's value is undefined
    sd: float | None  # with n - 1 in its denominator

    @classmethod
    def of(cls, values: Sequence[float | None]) -> Self:
        defined = [value for value in values if value is not None]
        if len(defined) < len(values):
            return cls(tuple(values), None, None)
        return cls(tuple(values), statistics.fmean(defined), statistics.stdev(defined))


@dataclass(frozen=True)
class Replicates:
    runs: Sequence[Run]
    kind: str  # what varies: "checkpoints", "seeds", "checkpoints and seeds", or "repeats" if neither is known to
    spreads: Mapping[str, Mapping[str, Spread]]  # by task or group, then by metric
    notes: Sequence[str]

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Self:
        """Summarise two runs or more. The same run twice is refused, as are other items or settings."""
        for first, second in combinations(runs, 2):
            _require_replicates(first, second)
        varying = {"checkpoints": any(runs[0].identity.differences(run.identity) for run in runs)}
        varying["seeds"] = len(set(map(_seeds, runs))) > 1
        results = [run.results for run in runs]
        spreads = {
            name: {metric: Spread.of([each.get(name, {}).get(metric) for each in results]) for metric in metrics}
            for name, metrics in results[0].items()
        }
        kind = " and ".join(name for name, varies in varying.items() if varies) or "repeats"
        notes = [f"{len(runs)} runs are fewer than three, so the spread says little."] if len(runs) < ENOUGH else []
        if kind == "repeats":
            notes.append("The runs record no difference in model or seed, though their replies differ.")
        return cls(runs, kind, spreads, notes)

    @property
    def warnings(self) -> list[str]:
        """The messages of the runs' own warnings."""
        found = []
        for run in self.runs:
            for name, outcome in outcomes(run).items():
                found += [f"{name} is marked {', '.join(outcome.stamps)}."] if outcome.stamps else []
                found += [f"{name} in {run.origin}: {each.message}" for each in outcome.assessment.warnings]
        return list(dict.fromkeys(found))


def group_replicates(runs: Sequence[Run], declared: bool = False) -> list[Replicates]:
    """Return the sets of runs that differ in their seed alone, or all as one if the user `declared` them replicates."""
    if declared:
        return [Replicates.of(runs)]
    groups: list[list[Run]] = []
    for run in runs:
        if group := next((each for each in groups if _is_another_seed(each, run)), None):
            group.append(run)
        else:
            groups.append([run])
    return [Replicates.of(group) for group in groups if len(group) > 1]


def _is_another_seed(group: Sequence[Run], run: Run) -> bool:
    with suppress(DataError):
        return group[0].model == run.model and Replicates.of([*group, run]).kind == "seeds"
    return False


def _require_replicates(first: Run, second: Run) -> None:
    both = f"{first.origin} and {second.origin}"
    if others := sorted(first.tasks.keys() ^ second.tasks.keys()):
        raise DataError(f"{both} are not replicates: only one has {', '.join(others)}. Choose with --tasks.")
    ours, theirs = outcomes(first), outcomes(second)
    for name in first.tasks:
        unlike = first.identity.differences(second.identity, but=_OF_A_CHECKPOINT)
        if unlike := unlike + differences(ours[name].settings, theirs[name].settings, but=["seed"]):
            raise DataError(
                f"{both} are not replicates: on {name} they differ in {', '.join(unlike)}. "
                "Use `medtasks compare`, or score each alone."
            )
        require_same_items(ours[name], theirs[name])
    same_replies = all(list(task.replies) == list(second.tasks[name].replies) for name, task in first.tasks.items())
    if same_replies and _seeds(first) == _seeds(second) and not first.identity.differences(second.identity):
        raise DataError(f"{both} are the same run. Replicates need another checkpoint, or --metadata seed=N.")


def _seeds(run: Run) -> str:
    seeds = [run.settings(name)["seed"] for name in sorted(run.tasks)]
    return json.dumps([seeds, run.record.torch_seed])
