"""The table of models by tasks, which opens the page and which `medtasks table` prints."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product, takewhile
from statistics import fmean
from string import ascii_lowercase
from typing import Literal, Self

from medtasks.analysis.differences import ComparisonTable
from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.ranking import Board
from medtasks.analysis.replicates import Spread
from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.metric import Metric
from medtasks.core.notices import declared_kind
from medtasks.exchange.public import PublicResult
from medtasks.metrics.intervals import Interval
from medtasks.report.contents import Contents
from medtasks.report.entries import Entry, told_apart
from medtasks.report.glossary import ABOUT_THE_BASELINE, apart_from, in_words
from medtasks.report.published import Reported, published_metrics, reported

Standing = Literal["best", "not told apart", "below the best", "not tested", "not ranked"]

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
    interval: Interval | None
    sd: float | None  # over replicates, whose mean is the value
    cautions: tuple[str, ...]
    standing: Standing = "not ranked"


@dataclass(frozen=True)
class Column:
    task: str
    title: str
    part: tuple[str, ...]  # what the title adds where these are not the whole test's items
    metric: Metric
    is_group: bool
    baseline: tuple[str, float] | None
    cells: Mapping[Row, Cell]
    ranks: Mapping[Row, float] = field(default_factory=dict)  # on its fullest board; equal scores share their ranks


@dataclass(frozen=True)
class Overview:
    rows: Sequence[Row]
    columns: Sequence[Column]
    differences: Sequence[str]  # in how the models were asked
    reported: Sequence[Reported] = ()  # the papers' rows
    sources: Sequence[str] = ()  # of those rows, and why others are left out

    @classmethod
    def of(cls, contents: Contents, metrics: Sequence[str] = (), published: bool = False) -> Self:
        """Give each task a column for its headline, or one for each of the `metrics` that it has.

        `published` adds the papers' rows, and a column for each of their metrics.
        """
        rows, columns, known = _rows(contents), [], set()
        for task, results in contents.results.items():
            held = {name for _, outcome in results for name in outcome.assessment.values}
            defined = {
                name for _, each in results for name, value in each.assessment.values.items() if value is not None
            }
            headlines = [outcome.assessment.headline for _, outcome in results]
            headlines += [name for name in published_metrics(task) if published and name in defined]
            # One key may bear two headings, as MOTOR's `auroc` does. Each gets a column, as does each part.
            pairs = product(dict.fromkeys(metrics or headlines), (outcome for _, outcome in results))
            headed = {(m, each.metric(m).label, each.part): None for m, each in pairs if m in each.assessment.values}
            columns += [_column(contents, rows, task, *each) for each in headed]
            known |= held
        if unknown := [name for name in metrics if name not in known]:
            advice = did_you_mean(unknown[0], known) or " `medtasks score RUN` lists a run's metrics."
            raise OptionError(f"None of these tasks has the metric {unknown[0]!r}.{advice}")
        shown = {column.task for column in columns}
        notes = (note for board in contents.ranking[0] if board.name in shown for note in board.notes)
        results_of = {task: [outcome for _, outcome in results] for task, results in contents.results.items()}
        papers = reported(results_of, {(each.task, each.metric.name) for each in columns}) if published else ((), ())
        return cls(rows, columns, list(dict.fromkeys(notes)), *papers)

    @cached_property
    def ranked_columns(self) -> list[Column]:
        """The tasks of the mean rank: those on which a set of models is ranked together, for the most scores."""
        firsts = {each.task: each for each in reversed(self.columns) if not each.is_group and len(each.ranks) > 1}
        columns = [each for each in self.columns if firsts.get(each.task) is each]
        choices = ([each for each in columns if each.ranks.keys() >= least.ranks.keys()] for least in columns)
        sized = [(len(_common(each)), each) for each in choices if len(each) > 1]
        return max(sized, key=lambda each: (each[0] * len(each[1]), each[0]), default=(0, []))[1]

    @cached_property
    def mean_ranks(self) -> dict[Row, float]:
        rows = _common(self.ranked_columns)
        ranks = [_ranks({row: -column.ranks[row] for row in rows}) for column in self.ranked_columns]
        return {row: fmean(each[row] for each in ranks) for row in rows}

    @property
    def best_first(self) -> list[Row]:
        """The rows by mean rank. The others follow, those ranked anywhere first, by the places of their scores."""
        places = [_ranks(_scores(column.cells, column.metric)) for column in self.columns]

        def order(row: Row) -> tuple[float, bool, float]:
            own = [each[row] / (len(each) + 1) for each in places if row in each]
            is_ranked = any(row in column.ranks for column in self.columns)
            return self.mean_ranks.get(row, math.inf), not is_ranked, fmean(own or [1])

        return sorted(self.rows, key=order)

    @property
    def cells(self) -> list[Cell]:
        return [cell for column in self.columns for cell in column.cells.values()]

    @cached_property
    def shared_cautions(self) -> list[str]:
        return _shared(self.cells)

    @cached_property
    def letters(self) -> dict[str, str]:
        """A footnote's letter for each caution that only some cells bear."""
        cautions = dict.fromkeys(each for cell in self.cells for each in cell.cautions)
        letters = ("".join(each) for size in (1, 2, 3) for each in product(ascii_lowercase, repeat=size))
        return dict(zip((each for each in cautions if each not in self.shared_cautions), letters, strict=False))

    def marks(self, row: Row | None = None, column: Column | None = None) -> str:
        """Return the footnote letters of a whole row, of a whole column, or those that are one cell's own."""
        if row and column:
            said = {*self.marks(row).split(","), *self.marks(column=column).split(",")}
            cautions = [each for each in column.cells[row].cautions if self.letters.get(each) not in said]
        else:
            cells = [each.cells[row] for each in self.columns if row in each.cells] if row else []
            cells += column.cells.values() if column else ()
            cautions = _shared(cells) if len(cells) > 1 else []
        return ",".join(sorted(self.letters[each] for each in cautions if each in self.letters))

    @property
    def key(self) -> list[str]:
        """The sentences that say how to read the table."""
        cells, standings = self.cells, {cell.standing for cell in self.cells}
        said = {
            "Ranges are 95% intervals, where there are enough patients.": any(cell.interval for cell in cells),
            "± is the standard deviation over replicates.": any(cell.sd is not None for cell in cells),
            "Bold is the best score.": "best" in standings,
            "† marks a score that a paired test cannot tell from the best (Holm's correction within each column, "
            "p < 0.05).": "not told apart" in standings,
            "Paired tests tell every other ranked score from the best.": standings >= {"best", "below the best"}
            and standings.isdisjoint({"not told apart", "not tested"}),
            "The baseline is the best score of a strategy that uses no model and sees no image.": any(
                column.baseline for column in self.columns
            ),
            f"Mean rank is over the {len(self.ranked_columns)} tasks on which its models are ranked together; "
            "1 is best.": bool(self.mean_ranks),
            "A dash is a task or a metric that a run lacks.": any(
                len(each.cells) < len(self.rows) for each in self.columns
            ),
        }
        return [sentence for sentence, applies in said.items() if applies]

    def cell_marks(self, row: Row, column: Column) -> str:
        """Return all that is raised after a score."""
        return ",".join(filter(None, ("†" * (column.cells[row].standing == "not told apart"), self.marks(row, column))))


def _common(columns: Sequence[Column]) -> list[Row]:
    return [row for first in columns[:1] for row in first.ranks if all(row in each.ranks for each in columns)]


def _scores(cells: Mapping[Row, Cell], metric: Metric) -> dict[Row, float]:
    """Return the defined scores, signed so that more is better."""
    return {row: round(c.value, 9) * (-1) ** metric.lower_is_better for row, c in cells.items() if c.value is not None}


def _ranks(scores: Mapping[Row, float]) -> dict[Row, float]:
    """Return each row's rank, from 1 for the highest score. Equal scores share their ranks."""
    rivals = list(scores.values())
    return {row: sum(each > own for each in rivals) + (1 + rivals.count(own)) / 2 for row, own in scores.items()}


def _shared(cells: Sequence[Cell]) -> list[str]:
    return [each for first in cells[:1] for each in first.cautions if all(each in cell.cautions for cell in cells)]


def _rows(contents: Contents) -> list[Row]:
    """Join the entries whose runs are all replicates of each other's."""
    family = {id(run): number for number, each in enumerate(contents.replicates) for run in each.runs}
    alike: dict[object, list[Entry]] = defaultdict(list)
    for entry in contents.entries:
        families = frozenset(family.get(id(run)) for run in entry.runs)
        alike[entry if None in families else families].append(entry)
    labels = told_apart(list(map(_label, alike.values())), range(1, len(alike) + 1))
    return [Row(*each) for each in zip(labels, alike.values(), strict=True)]


def _label(entries: Sequence[Entry]) -> str:
    if len(entries) == 1:
        return entries[0].label
    names = list(dict.fromkeys(entry.label.partition(" · ")[0] for entry in entries))
    stem = "".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, zip(*names, strict=False)))
    name = stem if len(names) == 1 else f"{stem}…" if len(stem) > 3 else ", ".join(names)
    return f"{name} ({len(entries)} replicates)"


def _column(
    contents: Contents, rows: Sequence[Row], task: str, metric: str, label: str, part: tuple[str, ...]
) -> Column:
    held = {row: own for row in rows if (own := row.outcomes(task)) and metric in own[0].assessment.values}
    held = {
        row: own
        for row, own in held.items()
        if (label, part) in ((each.metric(metric).label, each.part) for each in own)
    }
    cells = {row: _cell(outcomes, metric) for row, outcomes in held.items()}
    shown = next(iter(held.values()))[0].metric(metric)
    scores = _scores(cells, shown)
    ranks: dict[Row, float] = {}
    classes = _classes(contents.boards(task), rows, {row: held[row] for row in scores})
    for board, members in classes:
        if board is classes[0][0]:
            ranks = _ranks({row: scores[row] for row in members})
        else:
            settings = in_words(apart_from(board, [classes[0][0]]) or {"headline": board.metric})
            caution = f"Ranked apart, with {'; '.join(map(': '.join, settings.items()))}."
            cells |= {row: replace(cells[row], cautions=(*cells[row].cautions, caution)) for row in members}
        standings = dict(_standings(contents.comparisons, {row: held[row] for row in members}, shown, scores))
        none_tested = set(standings.values()) == {"best", "not tested"}
        for row, standing in standings.items():
            cautions = cells[row].cautions + (_NOT_TESTED,) * (none_tested or standing == "not tested")
            cells[row] = replace(cells[row], standing=standing, cautions=cautions)
    typical = held[classes[0][1][0]] if classes else max(held.values(), key=lambda each: each[0].assessment.items)
    baseline = typical[0].assessment.baseline(metric)
    title = ", ".join([contents.titles[task], *(words for words in part if words not in contents.titles[task])])
    return Column(task, title, part, shown, bool(typical[0].group), baseline, cells, ranks)


def _cell(outcomes: Sequence[Outcome], metric: str) -> Cell:
    cautions = tuple(dict.fromkeys(caution for outcome in outcomes for caution in cautions_of(outcome)))
    if len(outcomes) > 1:
        spread = Spread.of([outcome.assessment.values.get(metric) for outcome in outcomes])
        return Cell(spread.mean, None, spread.sd, cautions)
    assessment = outcomes[0].assessment
    return Cell(assessment.values[metric], assessment.intervals.get(metric), None, cautions)


def cautions_of(outcome: Outcome) -> list[str]:
    """Return a sentence for each kind of warning on a result, but for those that its baseline shows."""
    kinds = dict.fromkeys([*outcome.barred_by, *(warning.kind for warning in outcome.warnings)])
    return [
        f"{declared_kind(kind).sentence.removesuffix('.')}{'; not ranked' * (kind in outcome.barred_by)}."
        for kind in kinds
        if kind not in ABOUT_THE_BASELINE
    ]


def _classes(
    boards: Sequence[Board], rows: Sequence[Row], held: Mapping[Row, Sequence[Outcome]]
) -> list[tuple[Board, list[Row]]]:
    """Return the rows that may be compared, the most first. Among replicates, a seed keeps no two boards apart."""
    free = {"seed"} if any(len(row.entries) > 1 for row in rows) else set()
    leaders: list[Board] = []
    leader_of: dict[int, Board] = {}
    for board in boards:
        alike = (each for each in leaders if each.metric == board.metric and apart_from(board, [each]).keys() <= free)
        if (leader := next(alike, board) if free else board) is board:
            leaders.append(board)
        leader_of |= {id(place.outcome.run): leader for place in board.places}
    classes = [
        (leader, [row for row, own in held.items() if all(leader_of.get(id(each.run)) is leader for each in own)])
        for leader in leaders
    ]
    return sorted((each for each in classes if each[1]), key=lambda each: -len(each[1]))


def _standings(
    table: ComparisonTable, members: Mapping[Row, Sequence[Outcome]], metric: Metric, scores: Mapping[Row, float]
) -> Iterator[tuple[Row, Standing]]:
    """Yield each row's standing. It is below the best only if each of its replicates is below each of the best's."""
    if len(members) < 2:
        return
    best, better = max(members, key=scores.__getitem__), -1 if metric.lower_is_better else 1
    for row, own in members.items():
        gaps = [table.difference(a, b, metric.name) for a, b in product(members[best], own)]
        wins = [gap.separates and better * gap.difference > 0 for gap in gaps if gap and gap.p_holm is not None]
        if scores[row] == scores[best]:
            yield row, "best"
        elif not all(wins):
            yield row, "not told apart"
        else:
            yield row, "below the best" if len(wins) == len(gaps) else "not tested"
