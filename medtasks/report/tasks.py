"""All that a report says of one task or group, with the models side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.ranking import Board, Place
from medtasks.analysis.tables import Cell
from medtasks.core.metric import Metric
from medtasks.exchange.public import PublicResult, public_texts
from medtasks.exchange.public_parts import ReaderScore
from medtasks.report.contents import Contents, Result
from medtasks.report.entries import Entry
from medtasks.report.glossary import apart_from, in_words, shared_and_differing
from medtasks.report.plots import Confusion, Figure, confusions_of, curve_figures, subgroups_figure
from medtasks.report.scores import Reading, main_metrics
from medtasks.report.subgroups import Split, splits_of


class Line(NamedTuple):
    entry: Entry
    outcome: Outcome
    reading: Reading
    place: Place | None


@dataclass(frozen=True)
class Standings:
    """The results that are ranked together, or those that are not ranked."""

    lines: Sequence[Line]
    settings: Mapping[str, str]  # those that keep them apart from the task's other results
    notes: Sequence[str] = ()

    @property
    def metric(self) -> Metric:
        return self.lines[0].reading.metric


@dataclass(frozen=True)
class Detail:
    """One of the Scorer's tables, such as each finding's counts: the fields of each row, for each model."""

    title: str
    heading: str
    rows: dict[Cell, dict[Entry, Mapping[str, Cell]]]

    @property
    def entries(self) -> list[Entry]:
        return list(dict.fromkeys(entry for row in self.rows.values() for entry in row))

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows.values() for each in row.values() for name in each))


@dataclass(frozen=True, eq=False)
class TaskView:
    contents: Contents
    name: str

    @property
    def title(self) -> str:
        return self.contents.titles[self.name]

    @property
    def results(self) -> list[Result]:
        return self.contents.results[self.name]

    @property
    def fullest(self) -> PublicResult:
        """The result with the most items, which stands for the task."""
        return max((outcome for _, outcome in self.results), key=lambda outcome: outcome.assessment.items)

    @cached_property
    def standings(self) -> list[Standings]:
        boards = self.contents.boards(self.name)
        ranked = {id(place.outcome.run) for board in boards for place in board.places}
        others = defaultdict(list)
        for entry, outcome in self.results:
            if id(outcome.run) not in ranked:
                others[outcome.assessment.headline].append(Line(entry, outcome, Reading.of(outcome), None))
        return [*(self._board(board, boards) for board in boards), *(Standings(each, {}) for each in others.values())]

    @cached_property
    def metrics(self) -> dict[Metric, list[Reading | None]]:
        """Each metric's reading for each result, the main ones first."""
        outcomes = [outcome for _, outcome in self.results]
        holders = {name: each for each in outcomes for name in main_metrics(each)}
        holders |= {name: each for each in outcomes for name in each.assessment.values}
        return {
            holder.metric(name): [Reading.of(o, name) if name in o.assessment.values else None for o in outcomes]
            for name, holder in holders.items()
        }

    @cached_property
    def counts(self) -> list[str]:
        """The names of the counts that any result has, such as that of the truncated replies."""
        return list(dict.fromkeys(name for _, outcome in self.results for name in outcome.assessment.counts))

    @cached_property
    def warnings(self) -> dict[str, list[Entry]]:
        return self._said(lambda outcome: (warning.message for warning in outcome.assessment.warnings))

    @cached_property
    def notes(self) -> dict[str, list[Entry]]:
        def said(outcome: Outcome) -> Iterable[str]:
            yield from outcome.assessment.notes
            if (reading := Reading.of(outcome)).remark:
                lack = "is undefined" if reading.value is None else "has no interval"
                yield f"{reading.metric.label} {lack}: {reading.remark}."

        return self._said(said)

    @cached_property
    def settings(self) -> tuple[dict[str, str], dict[str, list[str]]]:
        """The settings that all the results share, and each result's value of the others."""
        each = [
            in_words(public_texts(outcome.settings) | {"items": "+".join(outcome.fingerprints)})
            for _, outcome in self.results
        ]
        shared, differing = shared_and_differing(each)
        return shared, {name: [settings.get(name, "–") for settings in each] for name in differing}

    @cached_property
    def details(self) -> list[Detail]:
        found: dict[str, Detail] = {}
        for entry, outcome in self.results:
            for title, rows in outcome.assessment.details.items():
                for (heading, name), *fields in (row.items() for row in rows if row):
                    detail = found.setdefault(title, Detail(title, heading, {}))
                    detail.rows.setdefault(name, {})[entry] = dict(fields)
        return list(found.values())

    @cached_property
    def curves(self) -> list[Figure]:
        return list(curve_figures(self.results))

    @cached_property
    def readers(self) -> list[tuple[Entry, str, ReaderScore]]:
        curves = ((entry, *each) for entry, outcome in self.results for each in outcome.curves().items())
        return [(entry, label, reader) for entry, label, each in curves for reader in each.readers]

    @cached_property
    def confusions(self) -> list[Confusion]:
        return list(confusions_of(self.results))

    @cached_property
    def subgroups(self) -> tuple[list[Split], list[str]]:
        return splits_of(self.results)

    @cached_property
    def by_subgroup(self) -> list[Figure]:
        splits, _ = self.subgroups
        return [subgroups_figure(splits, self.results)] if splits else []

    def _board(self, board: Board, boards: Sequence[Board]) -> Standings:
        lines = [Line(self.contents.entry(p.outcome.run), p.outcome, Reading.of(p.outcome), p) for p in board.places]
        return Standings(lines, in_words(apart_from(board, boards)), board.notes)

    def _said(self, sentences: Callable[[Outcome], Iterable[str]]) -> dict[str, list[Entry]]:
        """Return each sentence once, with the models that it is about, or with none if it is about all."""
        found = defaultdict(list)
        for entry, outcome in self.results:
            for sentence in dict.fromkeys(sentences(outcome)):
                found[sentence].append(entry)
        return {sentence: entries * (len(entries) < len(self.results)) for sentence, entries in found.items()}
