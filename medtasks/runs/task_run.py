"""One task's items with a model's replies, and the scores that they were given."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, TypeAdapter

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.files import validated
from medtasks.core.item import Item
from medtasks.core.notices import Notice
from medtasks.core.reply import Finish, Reply
from medtasks.metrics.intervals import Estimate, Evidence, ExampleSets, resample, resample_patients
from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.setup import Setup, scorer_type
from medtasks.protocol.spec import TaskSpec, find_class
from medtasks.runs.assessment import Assessment, baselines_of
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.protocols import External, check_external, resampling
from medtasks.scoring.scored import Scored

RELEASE = version("medtasks")
RESCORED = ("earlier_release", "scores_changed")  # the kinds of warning that give both figures


@dataclass(frozen=True)
class SavedScores:
    """A task's scores as they were computed when the run was saved."""

    release: str
    assessment: Assessment
    by_item: Statistics | None  # format 1 did not record them


@dataclass(frozen=True)
class TaskRun:
    setup: Setup
    items: Sequence[Item[Any]] = field(repr=False)  # in the order of their ids
    replies: Sequence[str] = field(repr=False)  # each a `Reply`, where more than its text is known
    consulted: Statistics | None = None  # the external scores, such as a judge's verdicts, if they are known
    saved: SavedScores | None = None  # the figures in the file that it was opened from
    outside: Statistics = field(default_factory=dict)  # scores made elsewhere, from `score --item-scores`
    is_own: bool = False  # whether this process's user gave the options, and so named any judge among them

    def __post_init__(self) -> None:
        if not self.is_own and self.consulted is None and "shard" not in self.setup.stamps:
            object.__setattr__(self, "setup", _without_locations(self.setup))

    @classmethod
    def joined(cls, prepared: Prepared, replies: Iterable[tuple[str, str]], origin: str, **known: Any) -> Self:
        """Pair (id, reply) rows with the items. Unknown, repeated and missing ids are refused."""
        rows = list(replies)
        given = Counter(id_ for id_, _ in rows)
        items = sorted(prepared.items, key=lambda item: item.id)
        faults = {
            "unknown": sorted(given.keys() - {item.id for item in items}),
            "repeated": sorted(id_ for id_, count in given.items() if count > 1),
            "missing": [item.id for item in items if item.id not in given],
        }
        if found := [f"{len(ids):,} {kind} ({some(ids, 3)})" for kind, ids in faults.items() if ids]:
            raise DataError(
                f"{origin}: the ids for {prepared.setup.task.name} are wrong: {'; '.join(found)}. Each item needs "
                "exactly one reply, made with the same data, --metadata and --limit."
            )
        by_id = dict(rows)
        return cls(prepared.setup, items, [by_id[item.id] for item in items], is_own=prepared.is_own, **known)

    @cached_property
    def scored(self) -> Scored:
        """The replies as this release reads and scores them."""
        if "shard" in self.setup.stamps:
            raise OptionError(
                f"This is shard {self.setup.options['shard']} of {self.setup.task.name}, and a score needs all "
                "items. Use the folder that `medtasks launch` merged."
            )
        try:
            return Scored.of(self.setup.scorer(), self.items, self.replies, self.consulted, self.outside)
        except DataError as error:
            raise DataError(f"{self.setup.task.name}: {error}") from error

    @cached_property
    def assessment(self) -> Assessment:
        """The scores that this release gives the replies. Where `saved` has others, a warning states both.

        Without its Scorer, a task has only its saved scores.
        """
        if self.saved is None:
            return _assess(self)
        if not self.setup.has_scorer:
            return self.saved.assessment.with_notices(*self.setup.notices)
        release, now = self.saved.release, self.scored.values | self.scored.counts
        if changes := changed_scores(self.saved.assessment.metrics, now, same_metrics=release == RELEASE):
            return _assess(self).with_notices(both_figures(changes, release, self.setup.task.metrics))
        # Resampling is the costly part, and this release would only repeat it.
        return self.saved.assessment.with_notices(*self.setup.notices) if release == RELEASE else _assess(self)

    @property
    def values(self) -> dict[str, float]:
        """The assessment's values, without the cost of its intervals. NaN stands for an undefined one."""
        if self.setup.has_scorer or not self.saved:
            return self.scored.values
        return {name: math.nan if value is None else value for name, value in self.saved.assessment.values.items()}

    @property
    def rows(self) -> list[tuple[str, str]]:
        """The (id, reply) rows, as `joined` takes them."""
        return [(item.id, reply) for item, reply in zip(self.items, self.replies, strict=True)]

    def with_notices(self, *notices: Notice) -> Self:
        """Return the task with further notices. Its replies are not scored again."""
        noted = replace(self, setup=self.setup.with_notices(*notices))
        if "scored" in vars(self):
            vars(noted)["scored"] = self.scored
        return noted

    def rescored(self, options: Mapping[str, Any]) -> Self:
        """Return the same replies under other scoring options. Options that are not the scorer's are passed over."""
        scorer = scorer_type(self.setup.task)
        declared = scorer.options_type.model_fields
        if options.keys().isdisjoint(declared):
            return self
        consulting = (scorer.consult_options or declared) if issubclass(scorer, External) else ()
        kept = self.consulted is not None and options.keys().isdisjoint(consulting)
        before = self.setup.options if kept or self.is_own else self._options_without_locations(options)
        picked = scorer.options_type.pick(before | dict(options)).model_dump(mode="json")
        setup = self.setup.model_copy(update={"options": before | picked})
        if kept:
            return replace(self, setup=setup, saved=None)
        check_external(setup.scorer(), self.items, self.replies)
        return replace(self, setup=setup, saved=None, consulted=None, is_own=True)

    def _options_without_locations(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the saved options without their addresses, each of which the reader must name again."""
        places = [name for name in _locations(self.setup) if self.setup.options[name]]
        if lacking := [name for name in places if name not in options and name != "judge_trusted_url"]:
            raise OptionError(
                f"Rescoring {self.setup.task.name} so needs {some(lacking)}, which is never taken from a saved run. "
                "Give your own in --metadata."
            )
        return self.setup.options | dict.fromkeys(places)


def _assess(run: TaskRun) -> Assessment:
    """Score a task's replies, with intervals, baselines and notices."""
    scored, main = run.scored, run.scored.main(run.setup.task.metrics)
    scorer, golds, statistics = scored.scorer, scored.golds, scored.statistics
    defined = {name: value for name, value in scored.values.items() if not math.isnan(value)}
    floors, counted = scored.floors(), {name: int(scored.counted(name).sum()) for name in scored.values}
    outside = [f"Outside scores, which medtasks did not compute: {', '.join(run.outside)}."] * bool(run.outside)
    notes = (Notice.of("scoring", note) for note in (*scorer.notes(golds, statistics), *outside))
    bare = Assessment(
        headline=next((name for name in main if name in defined), main[0]),
        main=main,
        values={name: defined.get(name) for name in scored.values},
        undefined={name: scored.metrics[name].undefined for name in scored.values if name not in defined},
        counts=scored.counts,
        items=len(run.items),
        patients=len({item.patient for item in run.items}),
        items_counted={name: count for name, count in counted.items() if count < len(run.items)},
        floors={name: found for name in defined if (found := baselines_of(name, floors)) or name in main},
        lower_is_better=tuple(name for name in scored.values if scored.metrics[name].lower_is_better),
        notices=(*run.setup.notices, *scorer.warnings(golds, statistics), *notes),
        details=scored.display.details(golds, statistics),
        basis=scorer.basis(statistics),
        outside=tuple(run.outside),
    )
    return bare.completed(estimates(run, {*main, *scored.ceiling, *run.outside}))


def changed_scores(
    then: Mapping[str, float | None], now: Mapping[str, float | None], same_metrics: bool
) -> dict[str, tuple[float | None, float | None]]:
    """Return both values of each metric on which two scorings disagree. Another release may have other metrics."""

    def defined(value: float | None) -> float | None:
        return None if value is None or math.isnan(value) else value

    def agree(a: float | None, b: float | None) -> bool:
        return a is b if a is None or b is None else math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-9)

    names = {**now, **then} if same_metrics else [name for name in then if name in now]
    pairs = {name: (defined(then.get(name)), defined(now.get(name))) for name in names}
    return {name: pair for name, pair in pairs.items() if not agree(*pair)}


def both_figures(changes: Mapping[str, tuple[float | None, float | None]], release: str, main: Sequence[str]) -> Notice:
    """Return the warning that gives the saved and the present figures, those of the `main` metrics first."""
    names = sorted(changes, key=lambda name: name not in main)
    shown = {name: ["undefined" if value is None else f"{value:.4g}" for value in changes[name]] for name in names}
    listed = some((f"{name} was {then} and is now {now}" for name, (then, now) in shown.items()), 3, "; ")
    if release == RELEASE:
        return Notice.of("scores_changed", f"The saved scores do not follow from the replies: {listed}.")
    message = f"medtasks {release} scored these replies differently from {RELEASE}: {listed}."
    return Notice.of("earlier_release", message)


def _locations(setup: Setup) -> list[str]:
    """Return the scoring options that hold an address or a path."""
    names = scorer_type(setup.task).options_type.model_fields if setup.has_scorer else setup.options
    return [name for name in names if name in setup.options and setup.role(name) == "location"]


def _without_locations(setup: Setup) -> Setup:
    """Drop any judge or weights that a saved run names, since scoring it would call or load them."""
    cleared = dict.fromkeys(name for name in _locations(setup) if setup.options[name])
    if "judge_url" in cleared:
        cleared["judge_model"] = None
    return setup.model_copy(update={"options": setup.options | cleared}) if cleared else setup


def estimates(run: TaskRun, metrics: Collection[str], kept: np.ndarray | None = None) -> dict[str, Estimate]:
    """Return those of `metrics` that are defined and can be resampled, over the `kept` items or over all."""
    if kept is not None and not kept.any():
        return {}
    return estimates_of(run.scored if kept is None else run.scored.part(kept), metrics)


def estimates_of(scored: Scored, metrics: Collection[str]) -> dict[str, Estimate]:
    """Return the same from scored replies."""
    scorer, statistics = resampling(scored.scorer), scored.statistics
    values = {
        name: value
        for name, value in scored.values.items()
        if name in metrics and scored.metrics[name].interval != "none" and not math.isnan(value)
    }
    if not values:
        return {}
    names, numbers = np.unique([item.patient for item in scored.items], return_inverse=True)
    resamples, examples = resample_patients(scored.aggregator(numbers, values), names), _example_sets(scored, values)

    def by_patient(kept: np.ndarray) -> Counter[str]:
        counts = np.bincount(numbers[kept], minlength=len(names))
        return Counter(dict(zip(names[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True)))

    def estimate(metric: str) -> Estimate:
        sets = scorer.evidence(statistics, metric) or [scored.counted(metric)]
        named = sets.items() if isinstance(sets, Mapping) else (("", each) for each in sets)
        bottom, top = scored.metrics[metric].bounds
        if bottom == -math.inf and not (scored.item_scores.get(metric, resamples[metric]) < 0).any():
            bottom = 0
        return Estimate(
            values[metric],
            resamples[metric],
            [Evidence(by_patient(each), name=name) for name, each in named if each.any()],
            scored.ceiling.get(metric) or top,
            bottom,
            correction=scorer.correction(statistics, metric, numbers),
            examples=examples.get(metric, ExampleSets()),
        )

    return {metric: estimate(metric) for metric in values}


def _example_sets(scored: Scored, values: Mapping[str, float]) -> dict[str, ExampleSets]:
    """Return the luck of the examples, where several items share each set. A set bears its first item's id."""
    first: dict[tuple[str, ...], str] = {}
    sets = [first.setdefault(tuple(example.id for example in item.examples), item.id) for item in scored.items]
    if not 1 < len(first) <= len(sets) / 2:
        return {}
    by_set, by_item = (resample(scored.aggregate, units) for units in (sets, [item.id for item in scored.items]))
    return {
        name: ExampleSets(len(first), value - by_set[name], value - by_item[name]) for name, value in values.items()
    }


RUN_FORMAT = 3
CARRIER = "replies"  # the metric whose value in a sample log is a `ReplyRecord`; its aggregate is their number

Columns = dict[str, Sequence[float | Sequence[float | None] | None]]  # a row for each item, in the order of their ids


class TaskRecord(BaseModel):
    """Stands under `configs.<task>.medtasks` in the results file."""

    format: Literal[3] = 3
    medtasks_version: str = RELEASE  # the release that computed the scores
    setup: Setup
    assessment: Assessment | None = None  # a shard has none
    consulted: Columns | None = None  # the external scores
    item_scores: Columns | None = None
    outside_scores: Columns = {}

    @classmethod
    def of(cls, run: TaskRun) -> Self:
        """Record a task with its scores. Without its Scorer, those that it was opened with stay as they were."""
        if run.saved and not run.setup.has_scorer:
            saved = run.saved
        else:
            saved = SavedScores(RELEASE, run.assessment, run.scored.item_scores)
        return cls(
            medtasks_version=saved.release,
            setup=run.setup,
            assessment=saved.assessment,
            consulted=_columns(run.scored.consulted if run.consulted is None else run.consulted),
            item_scores=None if saved.by_item is None else _columns(saved.by_item),
            outside_scores=_columns(run.outside),
        )

    def statistics(self) -> Statistics | None:
        """Return the external scores, or None if they were never computed."""
        return None if self.consulted is None else _arrays(self.consulted)

    def scores(self, items: int) -> dict[str, Any]:
        """Return the fields of a `TaskRun` that hold saved scores."""
        by_item = None if self.item_scores is None else _arrays(self.item_scores)
        if any(column.shape != (items,) for column in (by_item or {}).values()):
            raise DataError("its item_scores do not have one number for each item")
        saved = self.assessment and SavedScores(self.medtasks_version, self.assessment, by_item)
        return {"consulted": self.statistics(), "saved": saved, "outside": _arrays(self.outside_scores)}


class ReplyRecord(BaseModel):
    """Stands under `replies` in each row of a sample log."""

    id: str
    reply: str
    finish: Finish = "unknown"
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    probabilities: dict[str, float] | None = None

    def row(self) -> tuple[str, Reply]:
        return self.id, Reply(self.reply, self.finish, self.prompt_tokens, self.completion_tokens, self.probabilities)


def carried(id_: str, reply: str) -> dict[str, Any]:
    """Return the entry of a sample log's row that holds a reply."""
    whole = Reply.of(reply)
    return {CARRIER: {"id": id_, "reply": str(whole)} | {k: v for k, v in vars(whole).items() if v is not None}}


def item_to_doc(spec: TaskSpec, item: Item[Any]) -> dict[str, Any]:
    """Return an item as the `doc` of a sample log."""
    doc: dict[str, Any] = _item_type(_gold_type(spec)).dump_python(item, mode="json")
    return doc


def item_from_doc(spec: TaskSpec, doc: object, place: str) -> Item[Any]:
    return validated(_item_type(_gold_type(spec)), doc, place)


def _gold_type(spec: TaskSpec) -> Any:
    """Return the type of a task's gold. Without its Scorer, a gold stays as the JSON that was saved."""
    scorer = find_class("medtasks.scoring", spec.scorer, Scorer)
    return scorer.gold_type if scorer else Any


@cache
def _item_type(gold_type: Any) -> TypeAdapter[Item[Any]]:
    return TypeAdapter(Item[gold_type])


def _columns(statistics: Statistics) -> Columns:
    return {name: np.where(np.isnan(column), np.array(None), column).tolist() for name, column in statistics.items()}


def _arrays(columns: Columns) -> Statistics:
    try:
        return {name: np.array(column, dtype=float) for name, column in columns.items()}
    except ValueError as error:
        raise DataError("a column of its scores has rows of unequal length") from error
