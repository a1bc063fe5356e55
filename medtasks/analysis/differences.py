"""Paired tests and ranks of results on the same items. Every verdict that medtasks shows is `ComparisonTable`'s."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress
from typing import Any, Literal, Self

from medtasks.analysis.outcomes import Outcome, outcomes
from medtasks.core.errors import DataError
from medtasks.metrics.intervals import Interval, holm, sign_test
from medtasks.runs.identity import INFERENCE, differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun

ALPHA = 0.05
_LEAVE_FINGERPRINTS = (
    *("seed", "control", "shots", "regime", "version", "example_sets", "instruction", "prompt_template"),
    *INFERENCE,
)
_OF_A_MODEL = "box_convention"  # each model has its own, so it keeps no results apart

Pair = tuple[Outcome, Outcome]


@dataclass(frozen=True)
class Difference:
    """One metric of the first result less that of the second, over the items that count in both."""

    metric: str
    first: float
    second: float
    difference: float
    items: int
    patients: int
    interval: Interval | None
    no_interval: str | None  # why there is neither an interval nor a test
    p: float | None
    p_holm: float | None  # corrected over its family of pairs

    @property
    def separates(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA

    @property
    def verdict(self) -> Literal["separated", "not separated", "not tested"]:
        return "not tested" if self.p_holm is None else "separated" if self.separates else "not separated"

    def negated(self) -> Self:
        interval = self.interval and (-self.interval[1], -self.interval[0])
        return replace(self, difference=0 - self.difference, interval=interval)  # a bare minus would print as -0.0


@dataclass(frozen=True)
class JointGain:
    """The gain of image and text together over the better one alone."""

    both: Outcome
    better: Outcome
    gain: Difference  # of the headline: `both` less `better`

    @property
    def better_input(self) -> str:
        return str(self.better.settings["inputs"])


@dataclass(frozen=True)
class Place:
    outcome: Outcome
    rank: int  # by score: one more than the number of better scores
    rank_best: int  # the best and the worst place that the paired tests allow
    rank_worst: int
    tied_with: Sequence[Outcome]  # those that a test did not tell from it
    tested: bool  # whether it could be tested against every other


@dataclass(frozen=True)
class Board:
    """The results on one task or group that share their items and all the task's settings."""

    name: str
    metric: str
    settings: Mapping[str, Any]
    fingerprints: tuple[str, ...]
    places: Sequence[Place]  # the best score first
    notes: Sequence[str]  # name the differences in how the models were asked


class ComparisonTable:
    """The paired tests between results, each made once, with Holm's correction within its family.

    A family is the pairs on one task, set of items and metric. Pairs of two tasks that hold the same items, such as
    CrossMed's conditions, are a family of their own.
    """

    def __init__(self, results: Iterable[Outcome], further: Iterable[Pair] = ()) -> None:
        """Pair the results that share their task and items, and add any `further` pairs."""
        self.results = list(results)
        alike = (pair for pair in combinations(self.results, 2) if pair[0].name == pair[1].name)
        families: dict[object, dict[frozenset[object], Pair]] = defaultdict(dict)
        self._family_of: dict[frozenset[object], dict[frozenset[object], Pair]] = {}
        self._tested: dict[tuple[object, object, str], Difference | None] = {}
        for first, second in (*(pair for pair in alike if not _why_other_items(*pair)), *further):
            key = frozenset((_key(first), _key(second)))
            family = self._family_of[key] = families[first.name if first.name == second.name else None, first.item_ids]
            family[key] = first, second

    @classmethod
    def of(cls, runs: Iterable[Run], further: Iterable[Pair] = ()) -> Self:
        return cls((each for run in runs for each in outcomes(run).values()), further)

    def difference(self, first: Outcome, second: Outcome, metric: str) -> Difference | None:
        """Return the first less the second. None if they are no pair here, or the metric is undefined for either."""
        ours, theirs = _key(first), _key(second)
        if (family := self._family_of.get(frozenset((ours, theirs)))) and (ours, theirs, metric) not in self._tested:
            pairs = family.values()
            gaps = [_uncorrected(a, b, metric) for a, b in pairs]
            for (a, b), gap, p in zip(pairs, gaps, holm([gap.p if gap else None for gap in gaps]), strict=True):
                back = gap and replace(gap.negated(), first=gap.second, second=gap.first, p_holm=p)
                self._tested[_key(b), _key(a), metric] = back
                self._tested[_key(a), _key(b), metric] = gap and replace(gap, p_holm=p)
        return self._tested.get((ours, theirs, metric))

    def lead(self, first: Outcome, second: Outcome, metric: str) -> int | None:
        """Return 1 if a test shows the first to be the better, -1 the worse, 0 if it cannot tell, None without one.

        It cannot tell if the items that count in both point one way and the whole scores the other.
        """
        if (gap := self.difference(first, second, metric)) is None or gap.p_holm is None:
            return None
        lead = 1 if (gap.difference < 0) == (metric in first.assessment.lower_is_better) else -1
        return lead if gap.separates and lead * (_merit(first, metric) - _merit(second, metric)) >= 0 else 0

    def boards(self) -> list[Board]:
        """Rank the results on each task and group, but for those with a reason in `why_unranked`."""
        classes = defaultdict(list)
        for each in self.results:
            if not each.why_unranked:
                settings = json.dumps(_shared_settings(each), sort_keys=True)
                classes[each.name, each.assessment.headline, each.fingerprints, settings].append(each)
        boards = []
        for (name, metric, fingerprints, _), alike in sorted(classes.items()):
            ordered = sorted(alike, key=lambda each: -_merit(each, metric))
            places = [self._place(each, ordered, metric) for each in ordered]
            boards.append(Board(name, metric, _shared_settings(alike[0]), fingerprints, places, _board_notes(alike)))
        return boards

    def _place(self, own: Outcome, alike: Sequence[Outcome], metric: str) -> Place:
        leads = {rival: self.lead(own, rival, metric) for rival in alike if rival is not own}
        return Place(
            own,
            rank=1 + sum(_merit(rival, metric) > _merit(own, metric) for rival in leads),
            rank_best=1 + sum(lead == -1 for lead in leads.values()),
            rank_worst=1 + sum(lead != 1 for lead in leads.values()),
            tied_with=[rival for rival, lead in leads.items() if lead == 0],
            tested=bool(leads) and None not in leads.values(),
        )

    def joint_gains(self) -> Iterator[JointGain]:
        """Yield a gain wherever one model, asked the same way, ran a task with inputs=both, image and text."""
        for both in (each for each in self.results if each.settings.get("inputs") == "both" and not each.group):
            metric = both.assessment.headline
            alone = {
                kind: (each, gap)
                for each in self.results
                if (kind := each.settings.get("inputs")) in ("image", "text")
                and (each.name, each.fingerprints) == (both.name, both.fingerprints)
                and not both.unlike(each, but=["inputs"])
                and (gap := self.difference(both, each, metric))
            }
            if len(alone) == 2:
                best = min if metric in both.assessment.lower_is_better else max
                better, gain = best(alone.values(), key=lambda each: each[1].second)
                # Both must beat each input, so the weaker of the two tests decides.
                weaker = max((gap for _, gap in alone.values()), key=lambda gap: (gap.p is None, gap.p))
                yield JointGain(both, better, replace(gain, p=weaker.p, p_holm=weaker.p_holm))


def _uncorrected(first: Outcome, second: Outcome, metric: str) -> Difference | None:
    """Return one uncorrected test, of results on the same items. None if the metric is undefined for either."""
    if any(each.assessment.values.get(metric) is None for each in (first, second)):  # though a part may have a value
        return None
    members = list(zip(first.tasks.values(), second.tasks.values(), strict=True))
    masks = [(a.scored.counted(metric), b.scored.counted(metric)) for a, b in members]
    both = [a & b for a, b in masks] if any((a != b).any() for a, b in masks) else []
    ours, theirs = (each.estimate(metric, dict(zip(each.tasks, both, strict=False))) for each in (first, second))
    if ours is None or theirs is None:
        return None
    gap = ours - theirs
    if (p := gap.p_value) is not None:
        differing = {patient for pair in members for patient in _differing(*pair, metric)}
        p = max(p, sign_test(len(differing)))
    items = sum(int((a & b).sum()) for a, b in masks)
    return Difference(
        metric, ours.value, theirs.value, gap.value, items, gap.patients, gap.interval, gap.why_no_interval, p, p
    )


def require_same_items(first: Outcome, second: Outcome) -> None:
    if cause := _why_other_items(first, second):
        raise DataError(
            f"{first.name} in {first.run.origin} and {second.name} in {second.run.origin} are on different items: "
            f"{cause}. Run both with the same data, --tasks, --limit and version of medtasks."
        )


def _why_other_items(first: Outcome, second: Outcome) -> str | None:
    """Say how two results' items differ, if they do. Fingerprints may differ only where an option explains it."""
    ours, theirs = first.item_ids, second.item_ids
    reworded = first.name != second.name or differences(first.settings, second.settings, but=_LEAVE_FINGERPRINTS)
    versions_differ = first.settings["version"] != second.settings["version"]
    if first.name == second.name and (first.tasks.keys() != second.tasks.keys()):
        return f"only one has {', '.join(sorted(first.tasks.keys() ^ second.tasks.keys()))}"
    if first.name == second.name and versions_differ and first.fingerprints != second.fingerprints:
        return "they ran different versions of the task (item_version=N builds an earlier one)"
    if ours != theirs:
        a, b = ({id_ for ids in each for id_ in ids} for each in (ours, theirs))
        return f"they have {len(a):,} and {len(b):,}, with {len(a & b):,} in common"
    if ("sample" in first.stamps) != ("sample" in second.stamps):
        return "only one is on sample data"
    if first.fingerprints != second.fingerprints and not reworded:
        return "the ids agree, but the questions, answers or image files do not"
    return None


def how_unlike(first: Outcome, second: Outcome) -> list[str]:
    """Name how two results' settings differ and, where their models bear one name, how those do.

    Two models each have a chat template of their own, so only the lack of one counts.
    """
    if first.run.identity.name == second.run.identity.name:
        return first.unlike(second)
    ours, theirs = (
        each.settings | {key: bool(each.settings[key]) for key in each.settings.keys() & {"chat_template"}}
        for each in (first, second)
    )
    return differences(ours, theirs)


def _differing(first: TaskRun, second: TaskRun, metric: str) -> Iterator[str]:
    """Yield the patients who may score differently. For a metric of the whole corpus, that is all of them."""
    patients = (item.patient for item in first.items)
    ours, theirs = (task.scored.item_scores.get(metric) for task in (first, second))
    if ours is None or theirs is None:
        return patients
    return compress(patients, abs(ours - theirs) > 0)


def _key(outcome: Outcome) -> tuple[int, str]:
    return id(outcome.run), outcome.name


def _merit(outcome: Outcome, metric: str) -> float:
    """Return a score, signed so that more is better."""
    value = round(outcome.assessment.values[metric] or 0, 9)
    return -value if metric in outcome.assessment.lower_is_better else value


def _shared_settings(outcome: Outcome) -> dict[str, Any]:
    basis = {"basis": outcome.basis} if outcome.basis else {}
    return {key: value for key, value in outcome.settings.items() if key not in (*INFERENCE, _OF_A_MODEL)} | basis


def _board_notes(alike: Sequence[Outcome]) -> list[str]:
    """Name how each run differs from the first of its model's name or, if it is that, from the first of all."""
    notes, asked = [], [each for each in alike if not each.settings.keys().isdisjoint(INFERENCE)]
    for position, other in enumerate(asked[1:], start=1):
        first = next((each for each in asked[:position] if each.run.identity.name == other.run.identity.name), asked[0])
        if unlike := how_unlike(first, other):
            notes.append(f"{first.run.model} and {other.run.model} differ in {', '.join(unlike)}.")
    return notes
