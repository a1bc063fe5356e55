"""Figures as data, with all the models in each panel. `figures` draws them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from medtasks.analysis.tables import Chart, Point
from medtasks.core.errors import some
from medtasks.exchange.public import public_name
from medtasks.exchange.public_parts import FEWEST_IN_A_BIN, ClassCounts
from medtasks.metrics.intervals import MIN_PATIENTS
from medtasks.report.contents import Contents, Result
from medtasks.report.entries import Entry, Look
from medtasks.report.glossary import counted, words
from medtasks.report.overview import Overview, cautions_of
from medtasks.report.scores import Reading
from medtasks.report.subgroups import Split

_READERS = Look(colour=4, marker=8)  # black stars
_BARS = "Bars are 95% intervals, where there are enough patients."


@dataclass(frozen=True)
class Axis:
    low: float = 0
    high: float = 1

    @classmethod
    def around(cls, marks: Iterable[float], is_percentage: bool = False) -> Self:
        """Return an axis from 0, or from -1 for a correlation, so that no difference looks larger than it is."""
        least, most = min(spread := [0, 100 * is_percentage, *marks]), max(spread)
        high = next((end for end in (1, 2, 5, 10, 20, 50, 100, 200) if most <= end + 1e-9), most)
        return cls(min(-1, least) if least < -1e-9 else 0, high)

    @property
    def ticks(self) -> list[float]:
        return [self.low + (self.high - self.low) * step / 4 for step in range(5)]


@dataclass(frozen=True)
class Trace:
    label: str
    look: Look
    points: Sequence[Point]
    dash: int = 0  # tells one model's traces apart
    remark: str = ""  # such as the area under a ROC curve
    is_curve: bool = False  # a curve has a marker here and there, and other traces one at each point
    is_joined: bool = True  # by a line

    @property
    def marked(self) -> Sequence[Point]:
        """The points that get a marker. Each model's curve has its own places for them, so that few overlap."""
        if not self.is_curve:
            return self.points
        along = [float(point.x) + point.value for point in self.points]
        stops = (np.array([0.2, 1.0]) + 0.08 * (self.look.marker * 3 % 10)).tolist()
        x, y = (np.interp(stops, along, each) for each in zip(*((p.x, p.value) for p in self.points), strict=True))
        return list(map(Point, x.tolist(), y.tolist()))


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    traces: Sequence[Trace]
    y: Axis = Axis()
    subtitle: str = ""
    level: float | None = None  # a baseline
    diagonal: bool = False

    @cached_property
    def categories(self) -> list[str]:
        """The names along x, or none if it is a number."""
        fullest_first = sorted(self.traces, key=lambda trace: -len(trace.points))
        return list(dict.fromkeys(p.x for trace in fullest_first for p in trace.points if isinstance(p.x, str)))

    @cached_property
    def x(self) -> Axis:
        if self.categories:
            return Axis(-0.5, len(self.categories) - 0.5)
        return Axis() if self.diagonal else Axis.around(float(p.x) for trace in self.traces for p in trace.points)

    def across(self, trace: Trace, point: Point) -> float:
        """Return a point's x as a number. The traces that share a category stand side by side in it."""
        if not isinstance(point.x, str):
            return point.x
        sharing = [id(each) for each in self.traces if any(p.x == point.x for p in each.points)]
        step = min(0.2, 0.8 / len(sharing))
        return self.categories.index(point.x) + step * (sharing.index(id(trace)) - (len(sharing) - 1) / 2)


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    title: str
    about: str
    panels: Sequence[Panel]
    cautions: Sequence[str]
    level: str = "baseline"  # what the panels' level lines are
    sideways: bool = False  # whether the categories run downwards

    @property
    def legend(self) -> list[Trace]:
        return list({trace.label: trace for panel in self.panels for trace in panel.traces}.values())


@dataclass(frozen=True)
class Confusion:
    """Which class each model named for each true class."""

    name: str  # of its file
    about: str
    classes: Sequence[str]
    counts: Mapping[Entry, ClassCounts]
    cautions: Sequence[str]
    title = "Confusion matrices"

    def rows(self, entry: Entry) -> list[list[int]]:
        """Return a row for each true class. The unread replies come last in it."""
        return [[self.counts[entry][truth, named] for named in (*self.classes, None)] for truth in self.classes]


def confusions_of(results: Sequence[Result]) -> Iterator[Confusion]:
    """Yield the matrices of each of a task's questions."""
    parts: dict[str, dict[Entry, ClassCounts]] = defaultdict(dict)
    for entry, outcome in results:
        for part, counts in outcome.class_counts().items():
            parts[part][entry] = counts
    for number, (part, matrices) in enumerate(sorted(parts.items()), start=1):
        name = f"confusion_{results[0].outcome.name}" + f"_{number}" * (len(parts) > 1)
        about = f"{words(part).capitalize()}. " * bool(part) + "Counts of items, shaded by their share of the row."
        classes = dict.fromkeys(truth for counts in matrices.values() for truth, _ in counts)
        yield Confusion(name, about, list(classes), matrices, cautions_among(results))


def scores_figure(overview: Overview) -> Figure:
    panels = []
    for column in overview.columns:
        traces, shown = [], [column.baseline[1]] if column.baseline else []
        for row in overview.best_first:
            cell, points = column.cells.get(row), []
            if cell and cell.value is not None:
                spread = cell.interval if cell.sd is None else (cell.value - cell.sd, cell.value + cell.sd)
                shown += [cell.value, *(cell.interval or ())]
                points = [Point(row.label, cell.value, spread)]
            letters = ",".join(filter(None, (overview.marks(row), overview.marks(row, column) if cell else "")))
            traces.append(Trace(row.label, row.entries[0].look, points, remark=letters))
        axis, level = Axis.around(shown, column.metric.is_percentage), column.baseline[1] if column.baseline else None
        title = column.title + (f" ({marks})" if (marks := overview.marks(column=column)) else "")
        panels.append(Panel(title, "", column.metric.heading, traces, axis, level=level))
    about = _BARS + " For replicates, a bar is one standard deviation." * any(c.sd is not None for c in overview.cells)
    cautions = [*overview.shared_cautions, *(f"({letter}) {each}" for each, letter in overview.letters.items())]
    return Figure("scores", "Scores", about, panels, cautions, sideways=True)


def curve_figures(results: Sequence[Result]) -> Iterator[Figure]:
    """Yield a task's ROC curves and, where the replies are probabilities, its calibration curves."""
    rocs, calibrations, positives = defaultdict(list), defaultdict(list), defaultdict(set)
    readers: dict[str, dict[tuple[float | str, float], Point]] = defaultdict(dict)
    for entry, outcome in results:
        for label, each in outcome.curves().items():
            if (area := Reading.of(outcome, each.metric)).value is None:
                continue
            positives[label].add(f"{counted(each.positives, 'positive')} of {each.items:,}")
            rocs[label].append(Trace(entry.label, entry.look, each.roc, 0, area.metric.text(area.value), is_curve=True))
            stars = ((1 - reader.specificity, reader.sensitivity) for reader in each.readers)
            readers[label] |= {star: Point(*star) for star in stars}
            if outcome.assessment.basis == "probabilities" and each.calibration:
                calibrations[label].append(Trace(entry.label, entry.look, each.calibration))
    for label in filter(readers.get, rocs):
        rocs[label].append(Trace("Readers", _READERS, list(readers[label].values()), is_joined=False))
    areas = " or ".join(dict.fromkeys(outcome.metric("auroc").label for _, outcome in results))
    steps = f" A step is {MIN_PATIENTS} patients or more." * any(outcome.is_confidential for _, outcome in results)
    kinds = (
        (
            *("roc", "ROC curves", rocs, "1 − specificity", "Sensitivity"),
            f"The numbers are the areas under the curves ({areas}), and the diagonal is chance." + steps,
        ),
        (
            *("calibration", "Calibration", calibrations, "Stated probability", "Observed share"),
            f"Each point is a bin of at least {FEWEST_IN_A_BIN} items with like probabilities. A model on the "
            "diagonal is calibrated.",
        ),
    )
    sizes = {label: each.pop() if len(each) == 1 else "" for label, each in positives.items()}
    for name, title, found, x_label, y_label, about in kinds:
        if found:
            panels = [Panel(words(k), x_label, y_label, v, subtitle=sizes[k], diagonal=True) for k, v in found.items()]
            yield Figure(f"{name}_{results[0].outcome.name}", title, about, panels, cautions_among(results))


def subgroups_figure(splits: Sequence[Split], results: Sequence[Result]) -> Figure:
    panels = []
    for split in splits:
        names = {name: f"{name} (n = {each.patients:,})" for name, each in split.subgroups.items()}
        traces = [
            Trace(
                e.label, e.look, [Point(names[n], s.value, s.interval) for n, s in row.items() if s.value is not None]
            )
            for e, row in split.scores.items()
        ]
        marks = (mark for trace in traces for each in trace.points for mark in (each.value, *(each.interval or ())))
        axis = Axis.around(marks, split.metric.is_percentage)
        panels.append(Panel(f"By {words(split.attribute)}", "", split.metric.heading, traces, axis))
    about = f"{_BARS} n counts patients."
    return Figure(f"subgroups_{splits[0].task}", "Subgroups", about, panels, cautions_among(results), sideways=True)


def study_figures(contents: Contents) -> list[Figure]:
    """Return the figures that a benchmark makes of several runs together. Each is named after its benchmark."""
    charts = defaultdict(list)
    for chart in contents.study_charts:
        charts[chart.figure].append(chart)
    looks: dict[str, Look] = {}
    for entry in sorted(contents.entries, key=lambda each: bool(each.model.adapter)):
        looks = dict.fromkeys((entry.label.partition(" · ")[0], entry.model.name), entry.look) | looks
    for series in (series for alike in charts.values() for chart in alike for series in chart.series):
        looks.setdefault(public_name(series.model), Look.of(len(contents.entries) + len(looks)))
    figures = []
    for name, alike in charts.items():
        variants = list(dict.fromkeys(series.variant for chart in alike for series in chart.series))
        results = [
            result
            for task in contents.results.values()
            for result in task
            if "control" not in result.outcome.stamps
            and any(name.startswith(each.benchmark) for each in result.outcome.specs.values())
        ]
        panels = [_study_panel(chart, looks, variants) for chart in alike]
        figures.append(Figure(name, alike[0].caption, _BARS, panels, cautions_among(results), "chance"))
    return figures


def _study_panel(chart: Chart, looks: Mapping[str, Look], variants: Sequence[str]) -> Panel:
    traces = []
    for each in chart.series:
        label = public_name(each.model) + f", {each.variant}" * bool(each.variant)
        traces.append(Trace(label, looks[public_name(each.model)], each.points, variants.index(each.variant)))
    x_label, y_label = (text.capitalize() if text.islower() else text for text in (chart.x_label, chart.y_label))
    return Panel(chart.title, x_label, y_label, traces, Axis(0, chart.top), level=chart.chance)


def cautions_among(results: Sequence[Result]) -> list[str]:
    """Return each caution once, after the names of the models that it is about, unless that is all of them."""
    bearers: dict[str, dict[str, None]] = defaultdict(dict)
    everyone = {entry for entry, _ in results}
    for entry, outcome in results:
        for caution in cautions_of(outcome):
            bearers[caution][entry.label] = None
    return [f"{some(labels, 3)}: " * (len(labels) < len(everyone)) + each for each, labels in bearers.items()]
