"""What a report says of its runs together. The page, the tables and the figures are all made from this."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple, Self

from medtasks.analysis.controls import ControlEffect, why_no_effect
from medtasks.analysis.differences import ComparisonTable, JointGain
from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.ranking import Board, Unranked, rank
from medtasks.analysis.replicates import Replicates, group_replicates
from medtasks.analysis.tables import Table
from medtasks.benchmarks import studies
from medtasks.core.errors import OptionError
from medtasks.exchange.submitting import public_name
from medtasks.report.entries import Entry, entries_of, told_apart
from medtasks.report.scores import title_of
from medtasks.runs.run import Run


class Result(NamedTuple):
    entry: Entry
    outcome: Outcome


@dataclass(frozen=True)
class Contents:
    given: Sequence[Run]  # as they were saved
    entries: Sequence[Entry]
    replicates: Sequence[Replicates]
    restricted: bool = False  # whether images and text that may not be passed on are included
    items: bool = True  # whether any item-level data is

    @classmethod
    def of(cls, runs: Sequence[Run], replicates: bool = False, restricted: bool = False, items: bool = True) -> Self:
        entries = entries_of(runs)
        shown = [run for entry in entries for run in entry.runs]
        if replicates and len(shown) < 2:
            raise OptionError("--replicates needs two runs or more.")
        repeats = group_replicates(shown, replicates)
        return cls(runs, entries, repeats, restricted and items, items)

    @property
    def runs(self) -> list[Run]:
        return [run for entry in self.entries for run in entry.runs]

    def entry(self, run: Run) -> Entry:
        return next(entry for entry in self.entries if any(each is run for each in entry.runs))

    @cached_property
    def results(self) -> dict[str, list[Result]]:
        """The results on each task, and then on each group."""
        found = defaultdict(list)
        for entry in self.entries:
            for name, outcome in entry.outcomes.items():
                found[name].append(Result(entry, outcome))
        return dict(sorted(found.items(), key=lambda each: (bool(each[1][0].outcome.group), each[0])))

    @cached_property
    def titles(self) -> dict[str, str]:
        titles = [title_of(first.outcome) for first, *_ in self.results.values()]
        return dict(zip(self.results, told_apart(titles, list(self.results)), strict=True))

    @cached_property
    def comparisons(self) -> ComparisonTable:
        return ComparisonTable(outcome for entry in self.entries for outcome in entry.outcomes.values())

    @cached_property
    def ranking(self) -> tuple[list[Board], list[Unranked]]:
        return rank(self.comparisons) if len(self.entries) > 1 else ([], [])

    def boards(self, name: str) -> list[Board]:
        """Return a task's boards, the fullest first."""
        return sorted((each for each in self.ranking[0] if each.name == name), key=lambda each: -len(each.places))

    @cached_property
    def control_effects(self) -> list[ControlEffect]:
        return [effect for pair in self._pairs() if (effect := ControlEffect.of(self.comparisons, *pair))]

    @cached_property
    def no_control_effects(self) -> list[str]:
        """Why each control that measures no gain does not."""
        reasons = ((run, why_no_effect(run, control)) for run, control in self._pairs())
        return list(dict.fromkeys(f"{self.entry(run.run).label}: {reason}" for run, reason in reasons if reason))

    @cached_property
    def joint_gains(self) -> list[JointGain]:
        return list(self.comparisons.joint_gains())

    @cached_property
    def study_tables(self) -> list[Table]:
        return studies.tables(self.given, public_name)

    def may_name_few(self, outcome: Outcome) -> bool:
        """Whether the report shows a result's items anyway, and so may give figures that rest on a few of them."""
        are_shareable = all(item.shareable for task in outcome.tasks.values() for item in task.items)
        return self.items and (self.restricted or are_shareable)

    def _pairs(self) -> Iterator[tuple[Outcome, Outcome]]:
        for results in self.results.values():
            yield from permutations((outcome for _, outcome in results), 2)
