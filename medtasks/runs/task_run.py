"""One task's items with a model's replies and their scores, and the format in which a run saves them.

The format is what we add to the harness's results file and sample logs, so that a run opens with no data.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, PlainSerializer, TypeAdapter

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.core.notices import Notice
from medtasks.core.reply import Finish, Reply
from medtasks.metrics.intervals import Estimate, Evidence, ExampleSets, resample, resample_patients
from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.setup import Setup, scorer_type
from medtasks.protocol.spec import TaskSpec, find_class
from medtasks.runs.assessment import MANY, Assessment, baselines_of, described
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.protocols import External, check_external, resampling
from medtasks.scoring.scored import Scored

RELEASE = version("medtasks")
RUN_FORMAT = 3
CARRIER = "replies"  # the metric whose value in a sample log is a `ReplyRecord`; its aggregate is their number

Scores = Mapping[str, float | None]


@dataclass(frozen=True)
class TaskRun:
    setup: Setup
    items: Sequence[Item[Any]] = field(repr=False)  # in the order of their ids
    replies: Sequence[str] = field(repr=False)  # each a `Reply`, where more than its text is known
    consulted: Statistics | None = None  # the external scores, such as a judge's verdicts, if they are known
    saved: "TaskRecord | None" = None  # the scores in the file that it was opened from
    outside: Statistics = field(default_factory=dict)  # scores made elsewhere, from `score --item-scores`
    is_own: bool = False  # whether this process's user gave the options, and so named any judge among them

    def __post_init__(self) -> None:
        """Drop any judge or weights that someone else's file names, since scoring would call or load them."""
        if not self.is_own and self.consulted is None and "shard" not in self.setup.stamps:
            places = self._locations()
            cleared = dict.fromkeys([*places, "judge_model"] if "judge_url" in places else places)
            object.__setattr__(self, "setup", self.setup.with_options(cleared))

    @classmethod
    def joined(cls, prepared: Prepared, replies: Iterable[tuple[str, str]], origin: str, **known: Any) -> Self:
        """Pair (id, reply) rows with the items. Unknown, repeated and missing ids are refused."""
        rows, items = list(replies), sorted(prepared.items, key=lambda item: item.id)
        given, by_id = Counter(id_ for id_, _ in rows), dict(rows)
        refuse_ids(
            f"{origin}: the ids for {prepared.setup.task.name}",
            unknown=sorted(given.keys() - {item.id for item in items}),
            repeated=sorted(id_ for id_, count in given.items() if count > 1),
            missing=[item.id for item in items if item.id not in given],
        )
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
        """The scores that this release gives the replies. Without its Scorer, a task has only its saved ones.

        Where other code saved other scores, a warning gives both. Where this very code did, the run is refused.
        """
        if not (self.saved and (saved := self.saved.assessment)):
            return self._assessed()
        if self.setup.has_scorer:
            spec, release = self.setup.task, self.saved.medtasks_version
            now = self.scored.values | self.scored.counts
            if release != RELEASE or not type(self.scored.scorer).__module__.startswith("medtasks."):
                earlier = f"medtasks {release}" if release != RELEASE else "An earlier version of its Scorer"
                return self._assessed().with_notices(*both_figures(saved.metrics, now, earlier, spec.metrics))
            remedy = "Copy the run again, or run its command again, which reuses any stored replies."
            refuse_edits(saved.metrics, now, f"The saved run of {spec.name}", remedy)
        return saved.with_notices(*self.setup.notices)  # resampling is the costly part, and would give the same

    @property
    def values(self) -> dict[str, float]:
        """The assessment's values, without the cost of its intervals. NaN stands for an undefined one."""
        if self.setup.has_scorer:
            return self.scored.values
        return {name: math.nan if value is None else value for name, value in self.assessment.values.items()}

    @property
    def rows(self) -> list[tuple[str, str]]:
        """The (id, reply) rows, as `joined` takes them."""
        return [(item.id, reply) for item, reply in zip(self.items, self.replies, strict=True)]

    def summary(self, every_metric: bool = False) -> str:
        """Return its main metrics as text. The harness lists the others in its own table."""
        setup, spec, found = self.setup, self.setup.task, self.assessment
        main = [*(found.main or spec.metrics), *found.outside]
        leading = [declaration(name, [self]) for name in main]
        others = [declaration(name, [self]) for name in found.metrics if every_metric and name not in main]
        about = [*setup.part, spec.fidelity, *setup.stamps]
        text = described(f"{spec.name} v{spec.version}", about, found, leading, others)
        thresholds = ", ".join(f"{label} {cut:.4g}" for label, cut in (setup.options.get("thresholds") or {}).items())
        return text + f"\n  Thresholds: {thresholds}" * bool(thresholds)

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
        foreign = [] if kept or self.is_own else self._locations()
        if lacking := [name for name in foreign if name not in options and name != "judge_trusted_url"]:
            raise OptionError(
                f"Rescoring {self.setup.task.name} so needs {some(lacking)}, which is never taken from a saved run. "
                "Give your own in --metadata."
            )
        picked = scorer.options_type.pick(self.setup.options | dict.fromkeys(foreign) | dict(options))
        setup = self.setup.with_options(picked.model_dump(mode="json"))
        if kept:
            return replace(self, setup=setup, saved=None)
        check_external(setup.scorer(), self.items, self.replies)
        return replace(self, setup=setup, saved=None, consulted=None, is_own=True)

    def _locations(self) -> list[str]:
        """Return the scoring options that are set to an address or a path."""
        setup = self.setup
        names = scorer_type(setup.task).options_type.model_fields if setup.has_scorer else setup.options
        return [name for name in names if setup.options.get(name) and setup.role(name) == "location"]

    def _assessed(self) -> Assessment:
        scored, main = self.scored, self.scored.main(self.setup.task.metrics)
        scorer, golds, statistics = scored.scorer, scored.golds, scored.statistics
        defined = {name: value for name, value in scored.values.items() if not math.isnan(value)}
        floors, counted = scored.floors(), {name: int(scored.counted(name).sum()) for name in scored.values}
        notes = [Notice.of("scoring", note) for note in scorer.notes(golds, statistics)]
        if self.outside:
            names = ", ".join(self.outside)
            notes.append(Notice.of("scoring", f"Outside scores, which medtasks did not compute: {names}."))
        if (unanswered := scored.unanswered) > MANY * len(self.items):
            said = f"{unanswered:,} of {len(self.items):,} replies were refused, or cut before any answer."
            notes.append(Notice.of("unanswered", said))
        bare = Assessment(
            headline=next((name for name in main if name in defined), main[0]),
            main=main,
            values={name: defined.get(name) for name in scored.values},
            undefined={name: scored.metrics[name].undefined for name in scored.values if name not in defined},
            counts=scored.counts,
            items=len(self.items),
            patients=len({item.patient for item in self.items}),
            items_counted={name: count for name, count in counted.items() if count < len(self.items)},
            floors={name: found for name in defined if (found := baselines_of(name, floors)) or name in main},
            lower_is_better=tuple(name for name in scored.values if scored.metrics[name].lower_is_better),
            notices=(*self.setup.notices, *scorer.warnings(golds, statistics), *notes),
            details=scored.display.details(golds, statistics),
            basis=scorer.basis(statistics),
            outside=tuple(self.outside),
        )
        return bare.completed(estimates(self, {*main, *scored.ceiling, *self.outside}))


def refuse_ids(whose: str, remedy: str | None = None, **faults: Sequence[str]) -> None:
    """Raise if any kind of fault, such as `missing`, has ids."""
    if listed := [f"{len(ids):,} {kind} ({some(ids)})" for kind, ids in faults.items() if ids]:
        remedy = remedy or "Each item needs exactly one row, made with the same data, --metadata and --limit."
        raise DataError(f"{whose} are wrong: {'; '.join(listed)}. {remedy}")


def refuse_edits(claimed: Scores, ours: Scores, place: str, remedy: str) -> None:
    """Raise if scores that this very code computed do not follow from the replies. Either may be what was edited."""
    changes = _changes(claimed, ours, {**ours, **claimed}, digits=7)
    if edited := [f"{name} is claimed as {then}, and the replies give {now}" for name, then, now in changes]:
        raise DataError(f"{place} has an edited score or reply: {some(edited, 3, '; ')}. {remedy}")


def both_figures(claimed: Scores, ours: Scores, earlier: str, main: Collection[str]) -> list[Notice]:
    """Return a warning with both figures, if `earlier` code scored otherwise. It may have had other metrics."""
    names = sorted((name for name in claimed if name in ours), key=lambda name: name not in main)
    changes = [f"{name} was {then} and is now {now}" for name, then, now in _changes(claimed, ours, names, digits=4)]
    message = f"{earlier} scored these replies differently: {some(changes, 3, '; ')}."
    return [Notice.of("earlier_release", message)] if changes else []


def _changes(then: Scores, now: Scores, names: Iterable[str], digits: int) -> Iterable[tuple[str, ...]]:
    """Yield each metric on which two scorings disagree, with both values as text."""
    for name in names:
        pair = np.array([then.get(name), now.get(name)], dtype=float)
        if not np.isclose(pair[0], pair[1], rtol=1e-6, atol=1e-9, equal_nan=True):
            yield name, *("undefined" if math.isnan(value) else f"{value:.{digits}g}" for value in pair)


def declaration(metric: str, tasks: Iterable[TaskRun]) -> Metric:
    """Return a value's or a count's declaration, from the first task that has it. With no Scorer, none does."""
    for task in tasks:
        if task.setup.has_scorer and metric in task.scored.metrics:
            return task.scored.metrics[metric]
        if not task.setup.has_scorer and metric in task.assessment.counts:
            return Metric.count(metric, metric)
    return Metric.undeclared(metric)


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


def _as_arrays(columns: Mapping[str, Any]) -> Statistics:
    try:
        return {name: np.array(column, dtype=float, ndmin=1) for name, column in columns.items()}
    except (TypeError, ValueError) as error:
        raise ValueError("a column of its scores has rows of unequal length, or no numbers") from error


def as_lists(statistics: Statistics) -> dict[str, list[float | list[float | None] | None]]:
    """Return columns as JSON holds them, with None for NaN."""
    return {name: np.where(np.isnan(column), np.array(None), column).tolist() for name, column in statistics.items()}


Columns = Annotated[Mapping[str, Any], AfterValidator(_as_arrays), PlainSerializer(as_lists)]
"""Arrays with a row for each item, in the order of their ids."""


class TaskRecord(BaseModel):
    """Stands under `configs.<task>.medtasks` in the results file."""

    format: Literal[3] = 3
    medtasks_version: str = RELEASE  # the release that computed the scores
    setup: Setup
    assessment: Assessment | None = None  # a shard has none
    consulted: Columns | None = None  # the external scores
    item_scores: Columns | None = None  # format 1 did not record them
    outside_scores: Columns = {}

    @classmethod
    def of(cls, run: TaskRun) -> "TaskRecord":
        """Record a task with its scores. Without its Scorer, those that it was opened with stay as they were."""
        if run.saved and not run.setup.has_scorer:
            return run.saved.model_copy(update={"setup": run.setup})
        return cls(
            setup=run.setup,
            assessment=run.assessment,
            consulted=run.scored.consulted,
            item_scores=run.scored.item_scores,
            outside_scores=run.outside,
        )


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
    return dict(item_type(spec).dump_python(item, mode="json"))


def item_type(spec: TaskSpec) -> TypeAdapter[Item[Any]]:
    """Return the type of a task's items. Without its Scorer, a gold stays as the JSON that was saved."""
    scorer = find_class("medtasks.scoring", spec.scorer, Scorer)
    return _item_type(scorer.gold_type if scorer else Any)


@cache
def _item_type(gold_type: Any) -> TypeAdapter[Item[Any]]:
    return TypeAdapter(Item[gold_type])
