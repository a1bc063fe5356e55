"""What CrossMed makes of several runs together: merged runs, and tables and charts that compare its conditions.

Everything is by target, because a pool depends on the target, and so does what its answer format teaches.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, get_args

from medtasks.analysis.differences import ComparisonTable
from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.tables import Cell, Chart, Panel, Point, Series, Table
from medtasks.benchmarks.common import grouped
from medtasks.benchmarks.crossmed.library import LungInvolvement
from medtasks.benchmarks.crossmed.merge import Base, are_targets, base_model, crossmed_tasks, merge_targets
from medtasks.benchmarks.crossmed.triplets import COMPARED, TRIPLETS, Condition, Triplet
from medtasks.core.errors import DataError, OptionError
from medtasks.core.notices import declared_kind
from medtasks.runs.identity import differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun, estimates
from medtasks.scoring.mask import CIOU, TOP1

GRADES = LungInvolvement.grades  # classes whose order the items do not record
_OF_THE_LEARNING = ("target", "fraction", "regime", "shots", "example_sets", "examples_as_turns")
_HEADLINES = {"classification": TOP1, "segmentation": CIOU}
_METRICS = {f"all {task}": metric for task, metric in _HEADLINES.items()}  # of a table's row, by its `target`
_METRICS |= {name: _HEADLINES[target.task] for name, target in TRIPLETS.items()}
_UNITS = "top-1 accuracy (%) for classification, cIoU for segmentation"
_VERDICTS = {"separated": "a paired test agrees", "not separated": "this may be chance", "not tested": "not tested"}
_FIGURES = {
    "crossmed_conditions": ("CrossMed: each target's score by what the model learned from", "Condition"),
    "crossmed_low_data": ("CrossMed with little data: 0% is the zero-shot score", "Share of the pool (%)"),
}

_ItemKey = tuple[str, str]  # an item's id and fingerprint


def merged(runs: Sequence[Run]) -> Run | None:
    """Return the one run of which these are the parts, or None if they are not parts. Faulty parts are refused."""
    return merge_targets(runs) if are_targets(runs) and not _is_a_study(runs) else None


def with_parts_merged(runs: Sequence[Run]) -> list[Run]:
    """Return the runs, with each condition's five targets as one. Parts that `merged` would refuse stay as they are."""

    def experiment(run: Run) -> object:
        tasks = {
            (name, *(task.setup.options[key] for key in ("fraction", "control", "seed")))
            for name, task in crossmed_tasks(run).items()
        }
        return (base_model(run).name, frozenset(tasks)) if tasks else id(run)

    found = []
    for parts in grouped(runs, experiment).values():
        try:
            found += [merge_targets(parts)] if are_targets(parts) else parts
        except DataError:
            found += parts
    return found


def _is_a_study(runs: Sequence[Run]) -> bool:
    """Whether the runs differ in condition, or are several models' runs that each hold several conditions."""
    if any(run.tasks.keys() != crossmed_tasks(run).keys() for run in runs):
        return False
    kinds = {frozenset((name, task.setup.options["fraction"]) for name, task in run.tasks.items()) for run in runs}
    models = {base_model(run).name for run in runs}
    return len(kinds) > 1 or (all(len(run.tasks) > 1 for run in runs) and len(models) > 1)


class TrainingCondition(NamedTuple):
    """What a model learned from, and how."""

    learning: str  # such as "trained" or "in-context, 2 shots"
    condition: str
    fraction: float = 1.0

    @property
    def is_compared(self) -> bool:
        return self.condition in COMPARED and self.fraction == 1


ZERO_SHOT = TrainingCondition("zero-shot", "zero_shot")


@dataclass
class _Family:
    """The results of one base model, asked the same way. They differ only in what the model learned from."""

    base: Base
    variant: str  # tells it from the other families of its model
    notes: list[str]
    stamps: set[str] = field(default_factory=set)
    results: dict[Triplet, dict[TrainingCondition, Outcome]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.base.model.name, self.variant)))

    def add(self, result: Outcome) -> None:
        """File each target's part of a result. A repeat with other replies is left out, with a note."""
        task, setup = _task(result), _task(result).setup
        learning = setup.facts["learning"] + f", {setup.shots} shot" * bool(setup.shots) + "s" * (setup.shots > 1)
        training = TrainingCondition(learning, setup.facts["condition"], setup.options["fraction"])
        self.stamps.update(result.stamps)
        for name, items in grouped(task.items, lambda item: item.meta["target"]).items():
            part = _joined([result], {(item.id, item.fingerprint) for item in items})
            kept = self.results[TRIPLETS[name]].setdefault(ZERO_SHOT if learning == "zero-shot" else training, part)
            if _replies(kept) != _replies(part):  # a merged run may well be given beside its parts
                folder = result.run.origin.name
                self.notes.append(f"{folder} repeats the settings of an earlier run for {name}, and is left out.")

    def scores(self) -> Iterator[dict[str, Any]]:
        """Yield each target's score under each training condition, on the items that all its conditions have."""
        for target in TRIPLETS.values():
            results, sizes = self.results[target], defaultdict(set)
            common = _common_items(results.values(), target, self.notes)
            for training in sorted(results, key=_order) if common else ():
                task = _task(_joined([results[training]], common))
                estimate = estimates(task, {target.metric})[target.metric]
                low, high = estimate.interval or (None, None)
                chance = task.scored.scorer.chance(task.scored.golds)[target.metric]
                figures = {"value": estimate.value, "low": low, "high": high, "chance": chance, "items": len(common)}
                yield {"target": target.name, **training._asdict(), **figures}
                if training.is_compared:
                    sizes[training.learning].add(task.setup.facts.get("training", {}).get(target.name, {}).get("rows"))
            if any(len(each) > 1 for each in sizes.values()):
                self.notes.append(f"The training sets compared for {target.name} differ in size.")

    def compared(self, target: Triplet) -> dict[TrainingCondition, Outcome]:
        """Return a target's results under the compared conditions and, if it has any, at zero shots."""
        kept = {each: result for each, result in self.results[target].items() if each.is_compared or each == ZERO_SHOT}
        return kept if kept.keys() - {ZERO_SHOT} else {}


def _families(runs: Sequence[Run]) -> list[_Family]:
    """Group the runs' results. Controls have no family, nor have tuned models that declare no training set."""
    found: list[_Family] = []
    for run in runs:
        for name, task in crossmed_tasks(run).items():
            if task.setup.options["control"] == "none" and task.setup.facts["learning"] != "undeclared":
                base = Base.of(run, name)
                family = next((each for each in found if not each.base.differences(base, _OF_THE_LEARNING)), None)
                if family is None:
                    found.append(family := _new_family(base, [each.base for each in found]))
                family.add(Outcome(run, name))
    return found


def _new_family(base: Base, earlier: Sequence[Base]) -> _Family:
    def without_folders(each: Base) -> Base:
        adapter = each.model.adapter and Path(each.model.adapter).name
        return Base(each.model.model_copy(update={"adapter": adapter}), each.settings)

    method = base.settings["method"]
    variants, notes = [f"by {method}"] * (method != "generation"), []
    if alike := [each for each in earlier if (each.model.name, each.settings["method"]) == (base.model.name, method)]:
        variants.append(f"setting {len(alike) + 1}")
        unlike = without_folders(base).differences(without_folders(alike[0]), _OF_THE_LEARNING) or ["adapter"]
        notes.append(f"These runs stand apart from the first of this model, as they differ in {', '.join(unlike)}.")
    return _Family(base, ", ".join(variants), notes)


def summary(runs: Sequence[Run]) -> list[Table]:
    """Return the tables that `score` prints for a study, or none if these runs are no study."""
    if not _is_a_study(runs):
        return []
    scores, by_model = tables(runs)
    if not (records := scores.records()):
        raise OptionError("These runs have no conditions to compare: they are controls, or declare no training set.")
    whose = ["model", "target", "learning"]
    whole = [each for each in records if each["fraction"] == 1]
    curve = itemgetter(*whose, "condition")
    curves = {curve(each) for each in records if each["fraction"] < 1}
    points = [each | {"share": f"{100 * each['fraction']:g}%"} for each in records if curve(each) in curves]
    points.sort(key=itemgetter("fraction"))
    gains = [
        (*itemgetter(*whose, "zero_shot", "value")(each), each["value"] - each["zero_shot"])
        for each in whole
        if each["condition"] == "cross_task" and each["zero_shot"] is not None
    ]
    pivots = [
        Table.pivot("conditions", f"Conditions: {_UNITS}", whole, [*whose, "chance", "zero_shot"], "condition"),
        Table.pivot("low_data", f"Low data: {_UNITS}", points, [*whose, "condition", "zero_shot"], "share"),
        Table("cross_task", "Cross-task gain", [*whose, "zero_shot", "cross_task", "gain"], gains),
    ]
    return [table for table in (*map(_with_metrics, pivots), by_model) if table.rows]


def tables(runs: Sequence[Run], shown: Callable[[str], str] = str) -> list[Table]:
    """Return the scores, and the models' comparison. Either may have no rows. `shown` turns a name into a cell."""
    families = _families(runs)
    return list(map(_with_metrics, (_score_table(families, shown), _model_table(families, shown))))


def _score_table(families: Sequence[_Family], shown: Callable[[str], str]) -> Table:
    """Return a row for each model, target and training condition, beside the model's zero-shot score."""
    columns = "model target learning condition fraction value low high chance zero_shot items notes"
    rows = []
    for family in families:
        scores = grouped(family.scores(), lambda each: each["learning"] == "zero-shot")
        untuned, notes = {each["target"]: each["value"] for each in scores[True]}, [*family.notes, *_marks([family])]
        if any(each["target"] not in untuned for each in scores[False]):
            notes.append("Add the untuned model's run of crossmed_zero_shot, with the same settings.")
        about = {"model": shown(family.name), "notes": " ".join(dict.fromkeys(notes))}
        rows += [each | about | {"zero_shot": untuned.get(each["target"])} for each in scores[False]]
    return _table("crossmed", f"CrossMed by target and condition: {_UNITS}", columns, rows)


def _model_table(families: Sequence[_Family], shown: Callable[[str], str]) -> Table:
    """Return the base models against the compared conditions, all on the same items.

    It has no rows if there is neither a second model nor a drop from Related to Zero-Overlap.
    """
    families = [family for family in families if any(map(family.compared, TRIPLETS.values()))]
    notes = _marks(families)
    for one, other in combinations(families, 2):  # each model brings its own chat template
        if unlike := differences(one.base.settings, other.base.settings, [*_OF_THE_LEARNING, "chat_template"]):
            notes.append(f"Two of the models were asked differently: {', '.join(unlike)}.")
    common = {
        target: _common_items((each for family in families for each in family.compared(target).values()), target, notes)
        for target in TRIPLETS.values()
    }
    scopes = {f"all {task}": [each for each in common if each.task == task] for task in _HEADLINES}
    rows = [
        {"target": name, "model": shown(family.name), **row}
        for name, targets in (scopes | {target.name: [target] for target in common}).items()
        for family in families
        if all(family.compared(target) and common[target] for target in targets)
        for row in _against_conditions(name, family, {target: common[target] for target in targets}, notes)
    ]
    is_called_for = len({row["model"] for row in rows}) > 1 or any("drop" in row for row in rows)
    gains = " ".join(f"{name} {name}_gain" for name in COMPARED)
    return _table(
        "crossmed_models",
        "CrossMed by model: gains over its own zero-shot score, and the drop from Related to Zero-Overlap",
        f"target metric learning model zero_shot {gains} drop low high p_holm items patients verdict notes",
        [row | {"notes": " ".join(dict.fromkeys(notes))} for row in rows if is_called_for],
    )


def _against_conditions(
    name: str, family: _Family, common: Mapping[Triplet, set[_ItemKey]], notes: list[str]
) -> Iterator[dict[str, Cell]]:
    """Yield one model's row for each way of learning, on some targets' common items taken together."""
    metric, items = _HEADLINES[next(iter(common)).task].name, set[_ItemKey]().union(*common.values())
    by_target = list(map(family.compared, common))
    results = {
        training: _joined([each[training] for each in by_target], items)
        for training in by_target[0]
        if all(training in each for each in by_target)
    }
    table = ComparisonTable(results.values(), combinations(results.values(), 2))
    untuned = results.pop(ZERO_SHOT, None)
    for learning in sorted({training.learning for training in results}):
        own = {training.condition: each for training, each in results.items() if training.learning == learning}
        row: dict[str, Cell] = {"metric": metric, "learning": learning, "items": len(items)}
        row["zero_shot"] = _task(untuned).values[metric] if untuned else None
        for condition, result in own.items():
            row[condition] = _task(result).values[metric]
            if untuned and (gain := table.difference(result, untuned, metric)):
                row[f"{condition}_gain"] = gain.difference
        related, apart = own.get("related"), own.get("zero_overlap")
        if related and apart and (drop := table.difference(related, apart, metric)):
            row["low"], row["high"] = drop.interval or (None, None)
            row |= {"drop": drop.difference, "p_holm": drop.p_holm, "patients": drop.patients, "verdict": drop.verdict}
            tested = "Each p is paired by patient, and Holm-corrected over the pairs of that model's conditions."
            notes.append(f"The drop on {name} is not tested: {drop.no_interval}." if drop.no_interval else tested)
        yield row


def findings(made: Sequence[Table]) -> list[str]:
    """Say, from `tables`, what each model loses from Related to Zero-Overlap: on all targets of a kind, or on each."""
    drops, sentences = [row for row in made[1].records() if row["drop"] is not None], []
    for (model, learning), rows in sorted(grouped(drops, itemgetter("model", "learning")).items()):
        whole = {row["metric"] for row in rows if row["target"] not in TRIPLETS}
        said = [_drop(row) for row in rows if row["target"] not in TRIPLETS or row["metric"] not in whole]
        sentences.append(f"From Related to Zero-Overlap, {model} ({learning}) {', and '.join(said)}.")
    return sentences


def _drop(row: Mapping[str, Any]) -> str:
    metric, sign = _METRICS[row["target"]], -1 if row["drop"] < 0 else 1
    ends = sorted(sign * row[end] for end in ("low", "high") if row[end] is not None)
    span = f"95% interval {' to '.join(map(metric.text, ends))}; " * bool(ends)
    size = metric.text(abs(row["drop"])) + " points" * metric.is_percentage
    change = f"{'gains' if sign < 0 else 'loses'} {size} of {metric.label[0].lower()}{metric.label[1:]}"
    return f"{change} on {row['target'].replace('_', ' ')} ({span}{_VERDICTS[row['verdict']]})"


def charts(runs: Sequence[Run]) -> list[Chart]:
    """Return a chart of every model's conditions, and one of their low-data curves, with a panel for each target."""
    lines: dict[tuple[str, str], list[Series]] = defaultdict(list)
    chances, found = {}, []
    for family in _families(runs):
        for name, scores in grouped(family.scores(), itemgetter("target")).items():
            chances[name] = scores[0]["chance"]
            for figure, variant, points in _lines(scores):
                variant = ", ".join(filter(None, (family.variant, variant)))
                lines[figure, name].append(Series(family.base.model.name, points, variant))
    for figure, (caption, x_label) in _FIGURES.items():
        panels = []
        for name, target in TRIPLETS.items():
            if series := lines[figure, name]:
                y_label, top = ("Top-1 accuracy (%)", 100) if target.task == "classification" else ("cIoU", 1)
                panels.append(Panel(" · ".join(target.elements), x_label, y_label, series, top, chances[name]))
        if panels:
            found.append(Chart(figure, caption, panels))
    return found


def _lines(scores: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, str, list[Point]]]:
    """Yield the figure, the variant and the points of each of one family's series for one target."""

    def point(x: str | float, score: Mapping[str, Any]) -> Point:
        return Point(x, score["value"], None if score["low"] is None else (score["low"], score["high"]))

    untuned = [each for each in scores if each["learning"] == "zero-shot"]
    learned = [each for each in scores if each not in untuned]
    whole = grouped((each for each in learned if each["fraction"] == 1), itemgetter("learning"))
    for learning in whole or ["zero-shot"] * len(untuned):
        points = [point(each["condition"].replace("_", " "), each) for each in untuned + whole[learning]]
        yield "crossmed_conditions", learning, points
    for (learning, condition), own in sorted(grouped(learned, itemgetter("learning", "condition")).items()):
        if own[0]["fraction"] < 1:
            points = [point(0.0, each) for each in untuned] + [point(100 * each["fraction"], each) for each in own]
            yield "crossmed_low_data", f"{condition.replace('_', ' ')}, {learning}", points


def _common_items(results: Iterable[Outcome], target: Triplet, notes: list[str]) -> set[_ItemKey]:
    """Return the items that all of a target's results have, so that a limit cannot pass for an effect."""
    tested = [set(_replies(result)) for result in results]
    common = set.intersection(*tested) if tested else set()
    if any(items != common for items in tested):
        notes.append(f"The runs of {target.name} tested different items. Its scores are on the {len(common):,} in all.")
    return common


def _joined(results: Sequence[Outcome], kept: Collection[_ItemKey]) -> Outcome:
    """Return one result that holds the `kept` items of these."""
    rows = (row for task in map(_task, results) for row in zip(task.items, task.replies, strict=True))
    kept_rows = [(item, reply) for item, reply in rows if (item.id, item.fingerprint) in kept]
    items, replies = zip(*sorted(kept_rows, key=lambda row: row[0].id), strict=True)
    first = results[0]
    return Outcome(replace(first.run, tasks={first.name: TaskRun(_task(first).setup, items, replies)}), first.name)


def _task(result: Outcome) -> TaskRun:
    return result.tasks[result.name]


def _replies(result: Outcome) -> dict[_ItemKey, str]:
    task = _task(result)
    return {(item.id, item.fingerprint): reply for item, reply in zip(task.items, task.replies, strict=True)}


def _table(name: str, caption: str, columns: str, records: Iterable[Mapping[str, Cell]]) -> Table:
    return Table(name, caption, columns.split(), [tuple(map(each.get, columns.split())) for each in records])


def _with_metrics(table: Table) -> Table:
    return replace(table, metrics=[_METRICS[row["target"]] for row in table.records()])


def _order(training: TrainingCondition) -> tuple[str, int, float]:
    return training.learning, get_args(Condition).index(training.condition), training.fraction


def _marks(families: Iterable[_Family]) -> list[str]:
    return [declared_kind(stamp).sentence for stamp in sorted({each for family in families for each in family.stamps})]
