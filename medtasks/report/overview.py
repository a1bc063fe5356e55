"""The table of models by tasks, which opens the page and which `medtasks table` prints."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from os.path import commonprefix
from statistics import fmean
from string import ascii_lowercase
from typing import Literal

from medtasks.analysis.differences import Board
from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.replicates import Spread
from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.metric import Metric
from medtasks.exchange.public import PublicResult
from medtasks.metrics.intervals import Interval
from medtasks.report.contents import Contents, Entry
from medtasks.report.glossary import apart_from, cautions_of, grouped, in_words, told_apart
from medtasks.report.published import published_metrics, reported

Standing = Literal["best", "not told apart", "below the best", "not tested", "not ranked", "reported"]

_NOT_TESTED = "Not tested for a difference: too few patients, or a metric with no test."


@dataclass(frozen=True, eq=False)
class Row:
    """A model: one entry, or several that are replicates."""

    label: str
    entries: Sequence[Entry]

    def outcomes(self, task: str) -> list[PublicResult]:
        return [entry.outcomes[task] for entry in self.entries if task in entry.outcomes]


@dataclass(frozen=True)
class Cell:
    value: float | None
    cautions: Sequence[str]
    standing: Standing | None = "not ranked"
    interval: Interval | None = None
    sd: float | None = None  # over replicates, whose mean is the value


@dataclass(frozen=True)
class Column:
    task: str
    title: str
    part: tuple[str, ...]  # what the title adds where these are not the whole test's items
    metric: Metric
    is_group: bool
    baseline: float | None
    strategy: str  # that earns the baseline
    cells: Mapping[Row, Cell]
    ranked: Sequence[Row]  # the rows of its fullest board


class Overview:
    def __init__(self, contents: Contents, metrics: Sequence[str] = (), published: bool = False) -> None:
        """Give each task a column for its headline, or one for each of the `metrics` that it has.

        `published` adds the papers' rows, and a column for each of their metrics.
        """
        known = {name for each in contents.outcomes for name in each.assessment.values}
        if unknown := [name for name in metrics if name not in known]:
            advice = did_you_mean(unknown[0], known) or " `medtasks score RUN` lists a run's metrics."
            raise OptionError(f"None of these tasks has the metric {unknown[0]!r}.{advice}")
        self.rows, self.columns = _rows(contents), list[Column]()
        for task, results in contents.results.items():
            own = [outcome for _, outcome in results]
            theirs = published_metrics(task, own) if published else []
            pairs = product(metrics or [*(each.assessment.headline for each in own), *theirs], own)
            # One key may bear two headings, as MOTOR's `auroc` does. Each gets a column, as does each part.
            headed = {(m, each.metric(m).label, each.part): None for m, each in pairs if m in each.assessment.values}
            self.columns += [_column(contents, self.rows, task, *each) for each in headed]
        self.cells = [cell for column in self.columns for cell in column.cells.values()]
        self.shared_cautions = _shared(self.cells)
        keys = [(column.task, column.metric.name) for column in self.columns]
        notes = (note for board in contents.boards if board.name in dict(keys) for note in board.notes)
        self.differences = list(dict.fromkeys(notes))  # in how the models were asked
        self.reported, self.sources = reported(contents.outcomes, keys) if published else ({}, [])

    @cached_property
    def contested(self) -> list[Column]:
        """Each task's first column in which several models are ranked together."""
        by_task = grouped((each.task, each) for each in self.columns if not each.is_group and len(each.ranked) > 1)
        return [first for first, *_ in by_task.values()]

    @cached_property
    def ranked_columns(self) -> list[Column]:
        """The tasks of the mean rank: those on which a set of models is ranked together, for the most scores."""
        choices = ([each for each in self.contested if set(each.ranked) >= set(c.ranked)] for c in self.contested)
        sized = [(len(_common(each)), each) for each in choices if len(each) > 1]
        return max(sized, key=lambda each: (each[0] * len(each[1]), each[0]), default=(0, []))[1]

    @cached_property
    def mean_ranks(self) -> dict[Row, float]:
        rows = _common(self.ranked_columns)
        ranks = [_ranks({row: column.cells[row] for row in rows}, column.metric) for column in self.ranked_columns]
        return {row: fmean(each[row] for each in ranks) for row in rows}

    @cached_property
    def best_first(self) -> list[Row]:
        """The rows by mean rank. The others follow, those ranked anywhere first, by the places of their scores."""
        places = [_ranks(column.cells, column.metric) for column in self.columns]

        def order(row: Row) -> tuple[float, bool, float]:
            own = [each[row] / (len(each) + 1) for each in places if row in each]
            is_ranked = any(row in column.ranked for column in self.columns)
            return self.mean_ranks.get(row, math.inf), not is_ranked, fmean(own or [1])

        return sorted(self.rows, key=order)

    @cached_property
    def letters(self) -> dict[str, str]:
        """A footnote's letter for each caution that only some cells bear."""
        cautions = dict.fromkeys(each for cell in self.cells for each in cell.cautions)
        letters = ("".join(each) for size in (1, 2, 3) for each in product(ascii_lowercase, repeat=size))
        return dict(zip((each for each in cautions if each not in self.shared_cautions), letters, strict=False))

    def marks(self, row: Row | None = None, column: Column | None = None) -> str:
        """Return the footnote letters of a whole row, of a whole column, or those that are one cell's own."""
        in_row = [each.cells[row] for each in self.columns if row and row in each.cells]
        in_column = list(column.cells.values()) if column else []
        cautions = {each for cells in (in_row, in_column) if len(cells) > 1 for each in _shared(cells)}
        if row and column:
            cautions = set(column.cells[row].cautions) - cautions
        return ",".join(sorted(self.letters[each] for each in cautions if each in self.letters))

    def cell_marks(self, row: Row, column: Column) -> str:
        """Return all that is raised after a score."""
        return ",".join(filter(None, ("†" * (column.cells[row].standing == "not told apart"), self.marks(row, column))))

    def key(self) -> Iterator[str]:
        """Yield the sentences that say how to read the table."""
        standings = {cell.standing for cell in self.cells}
        if any(cell.interval for cell in self.cells):
            yield "Ranges are 95% intervals, where there are enough patients."
        if any(cell.sd is not None for cell in self.cells):
            yield "± is the standard deviation over replicates."
        if "best" in standings:
            yield "Bold is the best score."
        if "not told apart" in standings:
            test = "Holm's correction within each column, p < 0.05"
            yield f"† marks a score that a paired test cannot tell from the best ({test})."
        elif "below the best" in standings and "not tested" not in standings:
            yield "Paired tests tell every other ranked score from the best."
        if any(column.strategy for column in self.columns):
            yield "The baseline is the best score of a strategy that uses no model and sees no image."
        if count := len(self.ranked_columns):
            yield f"Mean rank is over the {count} tasks on which its models are ranked together; 1 is best."
        if any(len(each.cells) < len(self.rows) for each in self.columns):
            yield "A dash is a task or a metric that a run lacks."


def _common(columns: Sequence[Column]) -> list[Row]:
    return [row for first in columns[:1] for row in first.ranked if all(row in each.ranked for each in columns)]


def _shared(cells: Sequence[Cell]) -> list[str]:
    return [each for first in cells[:1] for each in first.cautions if all(each in cell.cautions for cell in cells)]


def _ranks(cells: Mapping[Row, Cell], metric: Metric) -> dict[Row, float]:
    """Return the rank of each defined score, from 1 for the best. Equal scores share their ranks."""
    sign = -1 if metric.lower_is_better else 1
    scores = {row: sign * round(cell.value, 9) for row, cell in cells.items() if cell.value is not None}
    rivals = list(scores.values())
    return {row: sum(each > own for each in rivals) + (1 + rivals.count(own)) / 2 for row, own in scores.items()}


def _rows(contents: Contents) -> list[Row]:
    """Join the entries whose runs are all replicates of each other's."""
    family = {id(run): number for number, each in enumerate(contents.replicates) for run in each.runs}
    families = {entry: frozenset(family.get(id(run)) for run in entry.runs) for entry in contents.entries}
    alike = list(grouped((entry if None in own else own, entry) for entry, own in families.items()).values())
    labels = told_apart(list(map(_label, alike)), range(1, len(alike) + 1))
    return list(map(Row, labels, alike))


def _label(entries: Sequence[Entry]) -> str:
    if len(entries) == 1:
        return entries[0].label
    names = list(dict.fromkeys(entry.label.partition(" · ")[0] for entry in entries))
    stem = commonprefix(names)  # noqa: RUF071 (these are no paths)
    name = stem if len(names) == 1 else f"{stem}…" if len(stem) > 3 else ", ".join(names)
    return f"{name} ({len(entries)} replicates)"


def _column(contents: Contents, rows: Sequence[Row], task: str, name: str, label: str, part: tuple[str, ...]) -> Column:
    held = {}
    for row in rows:
        headings = [(each.metric(name).label, each.part) for each in row.outcomes(task)]
        if (label, part) in headings and name in row.outcomes(task)[0].assessment.values:
            held[row] = row.outcomes(task)
    cells, metric = {row: _cell(own, name) for row, own in held.items()}, next(iter(held.values()))[0].metric(name)
    ranks, has_replicates = _ranks(cells, metric), any(len(row.entries) > 1 for row in rows)
    classes = _classes(contents.boards_of(task), {row: held[row] for row in ranks}, has_replicates)
    for board, members in classes:
        best, standings, cautions = min(members, key=ranks.__getitem__), dict[Row, Standing](), []
        if board is not classes[0][0]:
            settings = in_words(apart_from(board, [classes[0][0]]) or {"headline": board.metric})
            cautions = [f"Ranked apart, with {'; '.join(map(': '.join, settings.items()))}."]
        for row in members:
            leads = {contents.comparisons.lead(a, b, name) for a, b in product(held[best], held[row])}
            standings[row] = _standing(leads, ranks[row] == ranks[best]) if len(members) > 1 else "not ranked"
        none_tested = set(standings.values()) == {"best", "not tested"}
        for row, standing in standings.items():
            untested = [_NOT_TESTED] if none_tested or standing == "not tested" else []
            cells[row] = replace(cells[row], standing=standing, cautions=[*cells[row].cautions, *cautions, *untested])
    ranked = classes[0][1] if classes else []
    typical, *_ = held[ranked[0]] if ranked else max(held.values(), key=lambda each: each[0].assessment.items)
    strategy, baseline = typical.assessment.baseline(name) or ("", None)
    title = ", ".join([contents.titles[task], *(words for words in part if words not in contents.titles[task])])
    return Column(task, title, part, metric, bool(typical.group), baseline, strategy, cells, ranked)


def _cell(outcomes: Sequence[Outcome], metric: str) -> Cell:
    cautions = list(dict.fromkeys(caution for outcome in outcomes for caution in cautions_of(outcome)))
    if len(outcomes) > 1:
        spread = Spread.of([outcome.assessment.values.get(metric) for outcome in outcomes])
        return Cell(spread.mean, cautions, sd=spread.sd)
    return Cell(outcomes[0].assessment.values[metric], cautions, interval=outcomes[0].assessment.intervals.get(metric))


def _standing(leads: set[int | None], is_best: bool) -> Standing:
    """Return a row's standing, given the lead of each of the best row's replicates over each of its own."""
    if is_best:
        return "best"
    return "not told apart" if leads & {0, -1} else "not tested" if None in leads else "below the best"


def _classes(
    boards: Sequence[Board], held: Mapping[Row, Sequence[Outcome]], across_seeds: bool
) -> list[tuple[Board, list[Row]]]:
    """Return the rows that may be compared, the most first. `across_seeds` joins boards that only a seed parts."""
    joined: list[tuple[Board, set[Outcome]]] = []
    for board in boards:
        for first, results in joined:
            if across_seeds and first.metric == board.metric and apart_from(board, [first]).keys() <= {"seed"}:
                results.update(place.outcome for place in board.places)
                break
        else:
            joined.append((board, {place.outcome for place in board.places}))
    classes = [(board, [row for row, own in held.items() if results.issuperset(own)]) for board, results in joined]
    return sorted((each for each in classes if each[1]), key=lambda each: -len(each[1]))
