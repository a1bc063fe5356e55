"""All that a report says of one task or group, with the models side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from medtasks.analysis.differences import Place
from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.tables import Cell
from medtasks.core.messages import progress
from medtasks.core.metric import Metric
from medtasks.exchange.public_parts import Subgroups
from medtasks.report import charts
from medtasks.report.contents import Contents, Entry, said_of
from medtasks.report.glossary import apart_from, grouped, in_words, main_metrics, recorded


class Standings(NamedTuple):
    """The results that are ranked together, or those that are not ranked."""

    places: Mapping[Outcome, Place | None]
    settings: Mapping[str, str]  # those that keep them apart from the task's other results
    notes: Sequence[str] = ()


class Detail(NamedTuple):
    """One of the Scorer's tables, such as each finding's counts: the fields of each row, for each model."""

    heading: str
    rows: dict[Entry, dict[Cell, dict[str, Cell]]]

    @property
    def names(self) -> list[Cell]:
        return list(dict.fromkeys(name for rows in self.rows.values() for name in rows))

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for rows in self.rows.values() for row in rows.values() for name in row))


class TaskView:
    def __init__(self, contents: Contents, name: str) -> None:
        self.name, self.title, self.results = name, contents.titles[name], contents.results[name]
        self._boards, self._outcomes = contents.boards_of(name), [outcome for _, outcome in self.results]
        self.fullest = max(self._outcomes, key=lambda each: each.assessment.items)  # stands for the task
        self.counts = list(dict.fromkeys(count for each in self._outcomes for count in each.assessment.counts))
        self.warnings = said_of(self.results, _warnings)
        self.notes = said_of(self.results, _notes)
        self.splits, self.left_out = self._subgroups()
        self.curves = list(charts.curve_charts(self.results))
        self.confusions = list(charts.confusion_charts(self.results))
        self.by_subgroup = [charts.subgroups_chart(self.splits, self.results)] if self.splits else []
        curves = ((entry, label, each) for entry, outcome in self.results for label, each in outcome.curves.items())
        self.readers = [(entry, label, reader) for entry, label, each in curves for reader in each.readers]

    def standings(self) -> Iterator[Standings]:
        for board in self._boards:
            places = {place.outcome: place for place in board.places}
            yield Standings(places, in_words(apart_from(board, self._boards)), board.notes)
        unranked = (each for each in self._outcomes if each.why_unranked or not self._boards)
        for alike in grouped((each.assessment.headline, each) for each in unranked).values():
            yield Standings(dict.fromkeys(alike), {})

    def metrics(self) -> list[Metric]:
        """Return every metric that a result has, the main ones first."""
        holders = {name: each for each in self._outcomes for name in main_metrics(each)}
        holders |= {name: each for each in self._outcomes for name in each.assessment.values}
        return [holder.metric(name) for name, holder in holders.items()]

    def settings(self) -> tuple[dict[str, str], dict[str, list[str]]]:
        """Return the settings that all the results share, and each result's value of the others."""
        own = [in_words(recorded(each) | {"items": "+".join(each.fingerprints)}) for each in self._outcomes]
        values = {name: [each.get(name, "–") for each in own] for settings in own for name in settings}
        differing = {name: each for name, each in values.items() if len(set(each)) > 1}
        return {name: each[0] for name, each in values.items() if name not in differing}, differing

    def details(self) -> dict[str, Detail]:
        """Return the Scorer's tables, by their titles."""
        found: dict[str, Detail] = {}
        for entry, outcome in self.results:
            for title, rows in outcome.assessment.details.items():
                for (heading, name), *fields in (row.items() for row in rows if row):
                    found.setdefault(title, Detail(heading, {})).rows.setdefault(entry, {})[name] = dict(fields)
        return found

    def _subgroups(self) -> tuple[list[charts.Split], list[str]]:
        """Return the splits, and a sentence on each attribute that has none."""
        alike: dict[object, dict[Entry, Subgroups]] = {}
        left_out = []
        for entry, outcome in progress(self.results, "Scoring subgroups"):
            for each in () if "control" in outcome.stamps else outcome.subgroups():
                if isinstance(each, str):
                    left_out.append(each)
                else:
                    key = each.attribute, each.metric, each.reference, outcome.fingerprints, *each.scores
                    alike.setdefault(key, {})[entry] = each
        return list(alike.values()), list(dict.fromkeys(left_out))


def _warnings(outcome: Outcome) -> Iterator[str]:
    """Yield each warning, with the headline's label where it begins with its key."""
    metric = outcome.metric(outcome.assessment.headline)
    for first, space, rest in (each.message.partition(" ") for each in outcome.warnings):
        yield (metric.label if first == metric.name else first) + space + rest


def _notes(outcome: Outcome) -> Iterator[str]:
    assessment, label = outcome.assessment, outcome.metric(outcome.assessment.headline).label
    yield from assessment.notes
    if reason := assessment.undefined.get(assessment.headline):
        yield f"{label} is undefined: {reason}."
    elif reason := assessment.no_interval.get(assessment.headline):
        yield f"{label} has no interval: {reason}."
