"""What a report says of its runs together. The page, the tables and the figures are all made from this."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple, Self

from medtasks.analysis.controls import ControlEffect
from medtasks.analysis.differences import JointGain
from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.ranking import Board, Unranked
from medtasks.analysis.replicates import Replicates, group_replicates
from medtasks.analysis.tables import Chart, Table
from medtasks.benchmarks import studies
from medtasks.core.errors import OptionError
from medtasks.exchange.public import (
    PublicComparisons,
    PublicResult,
    public_name,
    public_replicates,
    public_table,
    with_public_tasks,
)
from medtasks.exchange.public_parts import Row
from medtasks.report.entries import Entry, entries_of, told_apart
from medtasks.report.scores import title_of
from medtasks.runs.run import Run


class Result(NamedTuple):
    entry: Entry
    outcome: PublicResult


@dataclass(frozen=True)
class Contents:
    _studied: Sequence[Run]  # for the benchmarks' own tables, whose figures are not rounded
    entries: Sequence[Entry]
    replicates: Sequence[Replicates]
    restricted: bool = False  # whether images and text that may not be passed on are included

    @classmethod
    def of(cls, runs: Sequence[Run], replicates: bool = False, restricted: bool = False, items: bool = True) -> Self:
        restricted &= items
        entries = entries_of(runs, restricted, items)
        shown = [run for entry in entries for run in entry.runs]
        if replicates and len(shown) < 2:
            raise OptionError("--replicates needs two runs or more.")
        repeats = list(map(public_replicates, group_replicates(shown, replicates)))
        return cls(with_public_tasks(runs), entries, repeats, restricted)

    @property
    def outcomes(self) -> list[PublicResult]:
        return [outcome for entry in self.entries for outcome in entry.outcomes.values()]

    @cached_property
    def rows(self) -> list[tuple[Entry, Row]]:
        """Each model's row for each item that may be listed."""
        return [(entry, row) for entry in self.entries for each in entry.outcomes.values() for row in each.rows()]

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
        titles = []
        for first, *others in self.results.values():
            part = (word for word in first.outcome.part if all(word in each.outcome.part for each in others))
            titles.append(", ".join([title_of(first.outcome), *part]))
        return dict(zip(self.results, told_apart(titles, list(self.results)), strict=True))

    @cached_property
    def comparisons(self) -> PublicComparisons:
        return PublicComparisons(self.outcomes)

    @cached_property
    def ranking(self) -> tuple[list[Board], list[Unranked]]:
        return self.comparisons.ranking() if len(self.entries) > 1 else ([], [])

    def boards(self, name: str) -> list[Board]:
        """Return a task's boards, the fullest first."""
        return sorted((each for each in self.ranking[0] if each.name == name), key=lambda each: -len(each.places))

    @cached_property
    def control_effects(self) -> list[ControlEffect]:
        return [effect for pair in self._pairs() if (effect := ControlEffect.of(self.comparisons, *pair))]

    @cached_property
    def no_control_effects(self) -> list[str]:
        """Why each control that measures no gain does not."""
        reasons = ((run, self.comparisons.why_no_effect(run, control)) for run, control in self._pairs())
        return list(dict.fromkeys(f"{self.entry(run.run).label}: {reason}" for run, reason in reasons if reason))

    @cached_property
    def joint_gains(self) -> list[JointGain]:
        return list(self.comparisons.joint_gains())

    @cached_property
    def study_tables(self) -> list[Table]:
        return list(map(public_table, studies.tables(self._studied, public_name)))

    @property
    def study_findings(self) -> list[str]:
        return studies.findings(self.study_tables)

    @property
    def study_charts(self) -> list[Chart]:
        return studies.charts(self._studied)

    def _pairs(self) -> Iterator[tuple[Outcome, Outcome]]:
        for results in self.results.values():
            yield from permutations((outcome for _, outcome in results), 2)
