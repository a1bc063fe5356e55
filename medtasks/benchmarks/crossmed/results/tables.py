"""CrossMed's tables and charts, as pivots of its scores and of the comparison table.

Everything is by target, because a pool depends on the target, and so does what its answer format teaches.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, groupby
from operator import itemgetter
from typing import NamedTuple, get_args

from medtasks.analysis.differences import ComparisonTable
from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.tables import Cell, Chart, Panel, Point, Series, Table
from medtasks.benchmarks.crossmed.results.models import (
    ZERO_SHOT,
    Family,
    ItemKey,
    TrainingCondition,
    by_condition,
    common_items,
    families,
    joined,
    task_of,
)
from medtasks.benchmarks.crossmed.triplets import COMPARED, TRIPLETS, Condition, Triplet
from medtasks.core.notices import declared_kind
from medtasks.metrics.intervals import Interval
from medtasks.runs.run import Run
from medtasks.runs.task_run import estimates
from medtasks.scoring.mask import CIOU, TOP1

_HEADLINES = {"classification": "top1_acc", "segmentation": "ciou"}
_UNITS = "top-1 accuracy (%) for classification, cIoU for segmentation"
_METRICS = {each.name: each for each in (TOP1, CIOU)}
_WHOSE = itemgetter("model", "learning")
_VERDICTS = {
    "separated": "a paired test agrees",
    "not separated": "this may be chance",
    "not tested": "not tested",
}
_FIGURES = {
    "crossmed_conditions": ("CrossMed: each target's score by what the model learned from", "Condition"),
    "crossmed_low_data": ("CrossMed with little data: 0% is the zero-shot score", "Share of the pool (%)"),
}

_Grid = Mapping[Triplet, Mapping[TrainingCondition, Outcome]]  # one family's results


class _Score(NamedTuple):
    """A value of the target's own metric."""

    value: float
    interval: Interval | None
    chance: float
    items: int


def score_table(runs: Sequence[Run], shown: Callable[[str], str] = str) -> Table:
    """Return a row for each model, target and training condition, beside the model's zero-shot score."""
    rows: list[Sequence[Cell]] = []
    for family in families(runs):
        own, notes = [], [*family.notes, *_marks([family])]
        for target in TRIPLETS.values():
            scores = _scores(family, target, notes)
            untuned = scores.pop(ZERO_SHOT, None)
            if scores and not untuned:
                notes.append("Add the untuned model's run of crossmed_zero_shot, with the same settings.")
            for training, score in sorted(scores.items(), key=lambda each: _order(each[0])):
                figures = (
                    score.value,
                    *(score.interval or (None, None)),
                    score.chance,
                    untuned.value if untuned else None,
                )
                own.append((shown(family.name), target.name, *training, *figures, score.items))
        rows += [(*row, " ".join(dict.fromkeys(notes))) for row in own]
    columns = "model target learning condition fraction value low high chance zero_shot items notes"
    return Table("crossmed", "CrossMed by target and condition", columns.split(), rows)


def pivots(scores: Table) -> list[Table]:
    """Return the score table's conditions side by side, its low-data curves and its cross-task gains."""
    records, curve = scores.records(), ("model", "target", "learning", "condition")
    whole = [each for each in records if each["fraction"] == 1]
    curves = {tuple(map(each.get, curve)) for each in records if each["fraction"] < 1}
    points = [
        each | {"share": f"{100 * each['fraction']:g}%"} for each in records if tuple(map(each.get, curve)) in curves
    ]
    gains = [
        (
            each["model"],
            each["target"],
            each["learning"],
            each["zero_shot"],
            each["value"],
            each["value"] - each["zero_shot"],
        )
        for each in whole
        if each["condition"] == "cross_task" and each["zero_shot"] is not None
    ]
    by_share = sorted(points, key=lambda each: each["fraction"])
    return [
        Table.pivot("conditions", f"Conditions: {_UNITS}", whole, [*curve[:3], "chance", "zero_shot"], "condition"),
        Table.pivot("low_data", f"Low data: {_UNITS}", by_share, [*curve, "zero_shot"], "share"),
        Table("cross_task", "Cross-task gain", [*curve[:3], "zero_shot", "cross_task", "gain"], gains),
    ]


def model_table(runs: Sequence[Run], shown: Callable[[str], str] = str) -> Table:
    """Return the base models against the compared conditions, all on the same items.

    It has no rows if there is neither a second model nor a drop from Related to Zero-Overlap.
    """
    grids = [(family, grid) for family in families(runs) if (grid := _grid(family))]
    notes = _marks([family for family, _ in grids])
    for (one, _), (other, _) in combinations(grids, 2):
        if unlike := one.asked_unlike(other):
            notes.append(f"Two of the models were asked differently: {', '.join(unlike)}.")
    common = {
        target: common_items((each for _, grid in grids for each in grid.get(target, {}).values()), target, notes)
        for target in TRIPLETS.values()
    }
    scopes = {f"all {task}": [each for each in common if each.task == task] for task in _HEADLINES}
    rows = [
        {"target": name, "model": shown(family.name), **row}
        for name, targets in (scopes | {target.name: [target] for target in common}).items()
        for family, grid in grids
        if all(target in grid and common[target] for target in targets)
        for row in _against_conditions(name, grid, {target: common[target] for target in targets}, notes)
    ]
    is_called_for = len({row["model"] for row in rows}) > 1 or any("drop" in row for row in rows)
    gains = " ".join(f"{name} {name}_gain" for name in COMPARED)
    columns = f"target metric learning model zero_shot {gains} drop low high p_holm items patients verdict".split()
    return Table(
        "crossmed_models",
        "CrossMed by model: gains over its own zero-shot score, and the drop from Related to Zero-Overlap",
        [*columns, "notes"],
        [(*map(row.get, columns), " ".join(dict.fromkeys(notes))) for row in rows if is_called_for],
    )


def findings(by_model: Table) -> Iterator[str]:
    """Say what each model loses from Related to Zero-Overlap: on all targets of a kind if it has them, else on each."""
    drops = [row for row in by_model.records() if row["drop"] is not None]
    for _, rows in groupby(sorted(drops, key=_WHOSE), _WHOSE):
        own, said = list(rows), []
        whole = {row["metric"] for row in own if row["target"] not in TRIPLETS}
        for row in own:
            if row["target"] not in TRIPLETS or row["metric"] not in whole:
                metric = _METRICS[row["metric"]]
                sign = -1 if row["drop"] < 0 else 1
                ends = sorted(sign * row[end] for end in ("low", "high") if row[end] is not None)
                span = f"95% interval {' to '.join(map(metric.text, ends))}; " * bool(ends)
                size = metric.text(abs(row["drop"])) + " points" * metric.is_percentage
                change = f"{'gains' if sign < 0 else 'loses'} {size} of {metric.label[0].lower()}{metric.label[1:]}"
                said.append(f"{change} on {row['target'].replace('_', ' ')} ({span}{_VERDICTS[row['verdict']]})")
        yield f"From Related to Zero-Overlap, {own[0]['model']} ({own[0]['learning']}) {', and '.join(said)}."


def charts(runs: Sequence[Run]) -> Iterator[Chart]:
    """Yield a chart of every model's conditions, and one of their low-data curves, with a panel for each target."""
    lines: dict[tuple[str, Triplet], list[Series]] = defaultdict(list)
    chances = {}
    for family in families(runs):
        for target in TRIPLETS.values():
            if scores := _scores(family, target, []):
                chances[target] = next(iter(scores.values())).chance
            for figure, variant, points in _lines(scores):
                variant = ", ".join(filter(None, (family.variant, variant)))
                drawn = [Point(x, score.value, score.interval) for x, score in points]
                lines[figure, target].append(Series(family.base.model.name, drawn, variant))
    for figure, (caption, x_label) in _FIGURES.items():
        panels = []
        for target in TRIPLETS.values():
            if series := lines[figure, target]:
                y_label, top = ("Top-1 accuracy (%)", 100) if target.task == "classification" else ("cIoU", 1)
                panels.append(Panel(" · ".join(target.elements), x_label, y_label, series, top, chances[target]))
        if panels:
            yield Chart(figure, caption, panels)


def _lines(
    scores: Mapping[TrainingCondition, _Score],
) -> Iterator[tuple[str, str, Sequence[tuple[str | float, _Score]]]]:
    """Yield the figure, the variant and the points of each of one family's series for one target."""
    untuned = [scores[ZERO_SHOT]] if ZERO_SHOT in scores else []
    learned = {cell: scores[cell] for cell in sorted(scores) if cell != ZERO_SHOT}
    whole = [cell for cell in learned if cell.fraction == 1]
    for learning in dict.fromkeys(cell.learning for cell in whole) or [ZERO_SHOT.learning] * len(untuned):
        own = {cell.condition: learned[cell] for cell in whole if cell.learning == learning}
        named = [(name, own[name]) for name in get_args(Condition) if name in own]
        named[:0] = [(ZERO_SHOT.condition, score) for score in untuned]
        yield "crossmed_conditions", learning, [(name.replace("_", " "), score) for name, score in named]
    for learning, condition in dict.fromkeys(cell[:2] for cell in learned if cell.fraction < 1):
        points = [(100 * cell.fraction, score) for cell, score in learned.items() if cell[:2] == (learning, condition)]
        yield "crossmed_low_data", f"{condition.replace('_', ' ')}, {learning}", [(0.0, s) for s in untuned] + points


def _scores(family: Family, target: Triplet, notes: list[str]) -> dict[TrainingCondition, _Score]:
    """Return the target's score under each training condition, on the items that all of them have."""
    results, sizes = by_condition(family, target, notes), defaultdict(set)
    common, scores = common_items(results.values(), target, notes), {}
    for training, result in results.items() if common else ():
        part = task_of(joined([result], [common]))
        estimate = estimates(part, {target.metric})[target.metric]
        chance = part.scored.scorer.chance(part.scored.golds)[target.metric]
        scores[training] = _Score(estimate.value, estimate.interval, chance, len(common))
        if _is_compared(training):
            sizes[training.learning].add(part.setup.facts.get("training", {}).get(target.name, {}).get("rows"))
    if any(len(each) > 1 for each in sizes.values()):
        notes.append(f"The training sets compared for {target.name} differ in size.")
    return scores


def _grid(family: Family) -> _Grid:
    """Return the results at zero shots and under the compared conditions, for each target that has the latter."""
    found = {target: by_condition(family, target, []) for target in TRIPLETS.values()}  # `score_table` has the notes
    return {
        target: {
            training: each for training, each in results.items() if training == ZERO_SHOT or _is_compared(training)
        }
        for target, results in found.items()
        if any(map(_is_compared, results))
    }


def _against_conditions(
    name: str, grid: _Grid, items: Mapping[Triplet, set[ItemKey]], notes: list[str]
) -> Iterator[dict[str, Cell]]:
    """Yield one model's row for each way of learning, on some targets' items taken together."""
    first, *_ = items
    metric = _HEADLINES[first.task]
    results = {
        training: joined([grid[target][training] for target in items], list(items.values()))
        for training in grid[first]
        if all(training in grid[target] for target in items)
    }
    table = ComparisonTable(results.values(), combinations(results.values(), 2))
    untuned = results.pop(ZERO_SHOT, None)
    for learning in sorted({training.learning for training in results}):
        own = {training.condition: each for training, each in results.items() if training.learning == learning}
        row: dict[str, Cell] = {"metric": metric, "learning": learning, "items": sum(map(len, items.values()))}
        row["zero_shot"] = task_of(untuned).values[metric] if untuned else None
        for condition, result in own.items():
            row[condition] = task_of(result).values[metric]
            if untuned and (gain := table.difference(result, untuned, metric)):
                row[f"{condition}_gain"] = gain.difference
        if own.keys() >= {"related", "zero_overlap"} and (
            drop := table.difference(own["related"], own["zero_overlap"], metric)
        ):
            row["low"], row["high"] = drop.interval or (None, None)
            row |= {"drop": drop.difference, "p_holm": drop.p_holm, "patients": drop.patients, "verdict": drop.verdict}
            if drop.no_interval:
                notes.append(f"The drop on {name} is not tested: {drop.no_interval}.")
            else:
                notes.append(
                    "Each p is paired by patient, and Holm-corrected over the pairs of that model's conditions."
                )
        yield row


def _is_compared(training: TrainingCondition) -> bool:
    return training.condition in COMPARED and training.fraction == 1


def _order(training: TrainingCondition) -> tuple[str, int, float]:
    return training.learning, get_args(Condition).index(training.condition), training.fraction


def _marks(found: Sequence[Family]) -> list[str]:
    stamps = sorted({stamp for family in found for result in family.results for stamp in result.stamps})
    return [declared_kind(stamp).sentence for stamp in stamps]
