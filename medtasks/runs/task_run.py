"""One task's items with a model's replies, and the scores that they were given."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.item import Item
from medtasks.core.notices import Notice
from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.setup import Setup, scorer_type
from medtasks.runs.assessment import Assessment
from medtasks.runs.identity import names_a_place
from medtasks.scoring.base import Statistics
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
    saved: SavedScores | None = None
    outside: Statistics = field(default_factory=dict)  # scores made elsewhere, from `score --item-scores`
    is_own: bool = False  # whether this process's user gave the options, and so named any judge among them

    def __post_init__(self) -> None:
        if not self.is_own and self.consulted is None and "shard" not in self.setup.stamps:
            object.__setattr__(self, "setup", _without_places(self.setup))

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
    def standing(self) -> SavedScores | None:
        """The saved scores, unless this very release computed them and the replies now give others."""
        return None if self.saved and self.saved.release == RELEASE and self._changes else self.saved

    @cached_property
    def assessment(self) -> Assessment:
        """The scores as they were saved, or else as computed now. A warning gives both figures where they differ."""
        assessment = self.standing.assessment if self.standing else Assessment.of(self)
        return assessment.model_copy(update={"warnings": (*assessment.warnings, *self._both_figures())})

    @property
    def is_outdated(self) -> bool:
        """Whether its scores are an earlier release's, and this one gives others."""
        return bool(self.standing and self._changes)

    @property
    def values(self) -> dict[str, float]:
        """The assessment's values, without the cost of its intervals. NaN stands for an undefined one."""
        if not self.standing:
            return self.scored.values
        return {name: math.nan if value is None else value for name, value in self.standing.assessment.values.items()}

    @property
    def rows(self) -> list[tuple[str, str]]:
        """The (id, reply) rows, as `joined` takes them."""
        return [(item.id, reply) for item, reply in zip(self.items, self.replies, strict=True)]

    def current(self) -> Self:
        """Return the run as this release scores it. Runs must be scored alike before they are compared."""
        if self.saved is None or (self.saved.release == RELEASE and not self._changes):
            return self
        fresh = self.amended(warnings=(*self.setup.warnings, *self._both_figures()))
        vars(fresh)["scored"] = self.scored
        return fresh

    def amended(self, **setup: Any) -> Self:
        """Return the run with other values for these fields of its setup, to be scored afresh."""
        return replace(self, setup=self.setup.model_copy(update=setup), saved=None)

    def rescored(self, options: Mapping[str, Any]) -> Self:
        """Return the same replies under other scoring options. Options that are not the scorer's are passed over."""
        scorer = scorer_type(self.setup.task)
        declared = scorer.options_type.model_fields
        if options.keys().isdisjoint(declared):
            return self
        kept = self.consulted is not None and options.keys().isdisjoint(scorer.consult_options or declared)
        before = self.setup.options if kept or self.is_own else self._renamed_places(options)
        picked = scorer.options_type.pick(before | dict(options)).model_dump(mode="json")
        setup = self.setup.model_copy(update={"options": before | picked})
        if kept:
            return replace(self, setup=setup, saved=None)
        setup.scorer().check_replies(self.items, self.replies)
        return replace(self, setup=setup, saved=None, consulted=None, is_own=True)

    def _renamed_places(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the saved options without their addresses, each of which the reader must name again."""
        places = [name for name in _places(self.setup) if self.setup.options[name]]
        if lacking := [name for name in places if name not in options and name != "judge_trusted_url"]:
            raise OptionError(
                f"Rescoring {self.setup.task.name} so needs {some(lacking)}, which is never taken from a saved run. "
                "Give your own in --metadata."
            )
        return self.setup.options | dict.fromkeys(places)

    @cached_property
    def _changes(self) -> dict[str, tuple[float | None, float | None]]:
        """The saved and the present value of each metric that has changed."""
        if not (self.saved and self.setup.has_scorer):
            return {}
        now = self.scored.values | self.scored.counts
        return changed_scores(self.saved.assessment.metrics, now, self.saved.release == RELEASE)

    def _both_figures(self) -> list[Notice]:
        if not (self.saved and self._changes):
            return []
        return [both_figures(self._changes, self.saved.release, self.setup.task.metrics)]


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
        return Notice(kind="scores_changed", message=f"The saved scores do not follow from the replies: {listed}.")
    message = f"medtasks {release} scored these replies differently from {RELEASE}: {listed}."
    return Notice(kind="earlier_release", message=message)


def _places(setup: Setup) -> list[str]:
    """Return the scoring options that hold an address or a path."""
    names = scorer_type(setup.task).options_type.model_fields if setup.has_scorer else setup.options
    return [name for name in names if name in setup.options and names_a_place(name)]


def _without_places(setup: Setup) -> Setup:
    """Drop any judge or weights that a saved run names, since scoring it would call or load them."""
    cleared = dict.fromkeys(name for name in _places(setup) if setup.options[name])
    if "judge_url" in cleared:
        cleared["judge_model"] = None
    return setup.model_copy(update={"options": setup.options | cleared}) if cleared else setup
