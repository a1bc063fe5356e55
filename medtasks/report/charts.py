"""A report's charts as data, with all the models in each panel. `figures` draws them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from medtasks.analysis.tables import Chart, Panel, Point, Series
from medtasks.benchmarks import studies
from medtasks.core.errors import some
from medtasks.exchange.public import public_name
from medtasks.exchange.public_parts import FEWEST_IN_A_BIN, Subgroups
from medtasks.metrics.intervals import MIN_PATIENTS
from medtasks.report.contents import Contents, Entry, Result, said_of
from medtasks.report.glossary import cautions_of, counted, grouped, printable, words
from medtasks.report.overview import Overview

Split = Mapping[Entry, Subgroups]  # one task by one attribute, for the models that were scored on the same items

_BARS = "Bars are 95% intervals, where there are enough patients."
_BINS = (
    f"Each point is a bin of at least {FEWEST_IN_A_BIN} items with like probabilities. A model on the diagonal is "
    "calibrated."
)


def scores_chart(overview: Overview) -> Chart:
    panels = []
    for column in overview.columns:
        series = []
        for row in overview.best_first:
            point, marks = Point(row.label, math.nan), ""
            if (cell := column.cells.get(row)) and cell.value is not None:
                spread = cell.interval if cell.sd is None else (cell.value - cell.sd, cell.value + cell.sd)
                point = Point(row.label, cell.value, spread)
                marks = ",".join(filter(None, (overview.marks(row), overview.marks(row, column))))
            series.append(Series(row.label, [point], remark=marks, number=row.entries[0].number))
        title = column.title + (f" ({marks})" if (marks := overview.marks(column=column)) else "")
        top = 100 if column.metric.is_percentage else 1
        panels.append(Panel(title, "", column.metric.heading, series, top, column.baseline))
    about = _BARS + " For replicates, a bar is one standard deviation." * any(c.sd is not None for c in overview.cells)
    footnotes = (f"({letter}) {each}" for each, letter in overview.letters.items())
    return Chart("scores", "Scores", panels, "scores", [about, *overview.shared_cautions, *footnotes])


def curve_charts(results: Sequence[Result]) -> Iterator[Chart]:
    """Yield a task's ROC curves and, where the replies are probabilities, its calibration curves."""
    rocs, calibrations = [], []
    curves = ((label, (entry, outcome, each)) for entry, outcome in results for label, each in outcome.curves.items())
    for label, own in grouped(curves).items():
        roc, calibration, sizes, readers = [], [], set(), set()
        for entry, outcome, each in own:
            if (area := outcome.assessment.values.get(each.metric)) is None:
                continue
            sizes.add(f"\n{counted(each.positives, 'positive')} of {each.items:,}")
            readers |= {(1 - reader.specificity, reader.sensitivity) for reader in each.readers}
            series = Series(entry.label, each.calibration, number=entry.number)
            roc.append(replace(series, points=each.roc, remark=outcome.metric(each.metric).text(area)))
            if outcome.assessment.basis == "probabilities" and each.calibration:
                calibration.append(series)
        if readers:
            roc.append(Series("Readers", [Point(*each) for each in sorted(readers)]))
        title = printable(words(label)) + (sizes.pop() if len(sizes) == 1 else "")
        rocs += [Panel(title, "1 − specificity", "Sensitivity", roc)] if roc else []
        calibrations += [Panel(title, "Stated probability", "Observed share", calibration)] if calibration else []
    task = results[0].outcome.name
    if rocs:
        areas = " or ".join(dict.fromkeys(o.metric("auroc").label for _, o in results if "auroc" in o.declared))
        about = f"The numbers are the areas under the curves ({areas}), and the diagonal is chance."
        about += f" A step is {MIN_PATIENTS} patients or more." * any(each.is_confidential for _, each in results)
        yield Chart(f"roc_{task}", "ROC curves", rocs, "curves", [about, *_cautions(results)])
    if calibrations:
        yield Chart(f"calibration_{task}", "Calibration", calibrations, "curves", [_BINS, *_cautions(results)])


def confusion_charts(results: Sequence[Result]) -> Iterator[Chart]:
    """Yield which class each model named for each true class, for each of a task's questions."""
    parts = grouped((part, (entry, counts)) for entry, each in results for part, counts in each.class_counts().items())
    for number, part in enumerate(sorted(parts), start=1):
        found, panels = dict.fromkeys(truth for _, counts in parts[part] for truth, _ in counts), []
        classes = sorted(found, key=studies.GRADES.index) if found.keys() <= set(studies.GRADES) else list(found)
        for entry, counts in parts[part]:
            rows = [
                Series(truth, [Point(named or "(unread)", counts[truth, named]) for named in (*classes, None)])
                for truth in classes
            ]
            panels.append(Panel(entry.label, "Answer", "True class", rows))
        name = f"confusion_{results[0].outcome.name}" + f"_{number}" * (len(parts) > 1)
        about = f"Counts of items{f' ({words(part)})' * bool(part)}, shaded by their share of the row."
        yield Chart(name, "Confusion matrices", panels, "matrices", [about, *_cautions(results)])


def subgroups_chart(splits: Sequence[Split], results: Sequence[Result]) -> Chart:
    panels = []
    for split in splits:
        series = []
        for entry, own in split.items():
            named = {f"{words(name)} (n={each.patients:,})": each for name, each in own.scores.items()}
            points = [Point(name, each.value, each.interval) for name, each in named.items() if each.value is not None]
            series.append(Series(entry.label, points, number=entry.number))
        top = 100 if own.metric.is_percentage else 1
        panels.append(Panel(f"By {words(own.attribute)}", "", own.metric.heading, series, top))
    notes = [f"{_BARS} n counts patients.", *_cautions([each for each in results if not each.entry.is_control])]
    return Chart(f"subgroups_{results[0].outcome.name}", "Subgroups", panels, "subgroups", notes)


def study_charts(contents: Contents) -> Iterator[Chart]:
    """Yield the charts that a benchmark makes of several runs together. Each is named after its benchmark."""
    numbers: dict[str, int] = defaultdict(lambda: len(contents.entries) + len(numbers))
    for entry in sorted(contents.entries, key=lambda each: bool(each.model.adapter)):
        numbers.setdefault(entry.label.partition(" · ")[0], entry.number)
        numbers.setdefault(entry.model.name, entry.number)

    def shown(series: Series) -> Series:
        name = public_name(series.label)
        return replace(series, label=", ".join(filter(None, (name, series.variant))), number=numbers[name])

    for chart in studies.charts(contents.studied):
        results = [
            Result(contents.entry(each.run), each)
            for each in contents.outcomes
            if "control" not in each.stamps and any(chart.name.startswith(s.benchmark) for s in each.specs.values())
        ]
        panels = [replace(panel, series=list(map(shown, panel.series))) for panel in chart.panels]
        yield replace(chart, panels=panels, notes=[_BARS, *_cautions(results)])


def _cautions(results: Sequence[Result]) -> list[str]:
    """Return each caution once, after the names of the models that it is about, unless that is all of them."""
    said = said_of(results, cautions_of).items()
    return [f"{some([each.label for each in entries], 3)}: " * bool(entries) + caution for caution, entries in said]
