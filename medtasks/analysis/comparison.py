"""Paired comparisons of results on the same items. Every verdict that medtasks shows comes from `ComparisonTable`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress, product
from math import nan
from typing import TYPE_CHECKING, Any, Literal, Self

from medtasks.analysis.outcomes import Outcome, outcomes
from medtasks.core.errors import DataError, OptionError, did_you_mean
from medtasks.metrics.intervals import Interval, holm, sign_test
from medtasks.runs.frames import frame
from medtasks.runs.identity import INFERENCE, differences
from medtasks.runs.run import Run
from medtasks.runs.task_run import RESCORED, TaskRun

if TYPE_CHECKING:
    from pandas import DataFrame

ALPHA = 0.05
_LEAVE_FINGERPRINTS = (
    *("seed", "control", "shots", "regime", "version", "example_sets", "instruction", "prompt_template"),
    *INFERENCE,
)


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
        return replace(
            self, difference=-self.difference, interval=self.interval and (-self.interval[1], -self.interval[0])
        )


@dataclass(frozen=True)
class GainOverControl:
    """How much of a run's headline is lost under a control, such as blank images."""

    run: Outcome
    control: str
    gain: Difference  # positive where the image helps
    share: float | None  # the gain as a fraction of the score; None unless that is positive, and higher is better


@dataclass(frozen=True)
class JointGain:
    """The gain of image and text together over the better one alone."""

    both: Outcome
    better: Outcome
    gain: Difference  # of the headline: `both` less `better`

    @property
    def better_input(self) -> str:
        return str(self.better.settings["inputs"])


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
            family = self._family_of[key] = families[first.name if first.name == second.name else None, _ids(first)]
            family[key] = first, second

    @classmethod
    def of(cls, runs: Iterable[Run], further: Iterable[Pair] = ()) -> Self:
        return cls((each for run in runs for each in outcomes(run.current()).values()), further)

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

    def gain_over_control(self, run: Outcome, control: Outcome) -> GainOverControl | None:
        """Return the headline's gain over a control. None unless that ran the same model, asked the same way."""
        if not _is_a_control(run, control) or why_no_gain(run, control):
            return None
        if (gain := self.difference(run, control, run.assessment.headline)) is None:
            return None
        if gain.metric in run.assessment.lower_is_better:
            return GainOverControl(run, control.settings["control"], gain.negated(), None)
        share = gain.difference / gain.first if gain.first > 0 else None
        return GainOverControl(run, control.settings["control"], gain, share)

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


def compare(runs: Sequence[Run], names: Sequence[str] = ()) -> "DataFrame":
    """Return a row for each main metric of every two runs or, given one run, of every two of its tasks."""
    if len(names) > 2 or (len(names) == 2 and len(runs) > 2) or (len(names) == 1 and len(runs) == 1):
        raise OptionError("Give --tasks one name that the runs share, or two names: the first run's and the second's.")
    paired = [pair for two in list(combinations(runs, 2)) or [(runs[0], runs[0])] for pair in _pairs(*two, names)]
    for pair in paired:
        require_same_items(*pair)
    table, rows = ComparisonTable.of(runs, paired), []
    for first, second in paired:
        gaps = [gap for metric in first.metrics if (gap := table.difference(first, second, metric))]
        notes = "\n".join(_notes(first, second, gaps, table))
        undefined = Difference(first.metrics[0], nan, nan, nan, 0, 0, None, "it is undefined", None, None)
        rows += [_row(first, second, gap, notes) for gap in gaps or [undefined]]
    for each in table.joint_gains():
        if not names or each.both.name in names:
            row = _row(each.both, each.better, each.gain, "The gain of both inputs over the better one.")
            rows.append(row | {"better_input": each.better_input})
    numbers = ["first_value", "second_value", "difference", "low", "high", "p", "p_holm", "worse_by"]
    found = frame((list(row.values()) for row in rows), list(rows[0]), numbers)
    alone = {name for run in runs for name in run.tasks} - {each.name for pair in paired for each in pair}
    found.attrs["unpaired"] = sorted(alone) if len(runs) > 1 and not names else []
    return found


def _row(first: Outcome, second: Outcome, gap: Difference, notes: str) -> dict[str, Any]:
    low, high = gap.interval or (None, None)
    loss = gap if gap.metric in first.assessment.lower_is_better else gap.negated()
    return {
        "task": " against ".join(dict.fromkeys((first.name, second.name))),
        "first": first.run.model,
        "second": second.run.model,
        "metric": gap.metric,
        "first_value": gap.first,
        "second_value": gap.second,
        "difference": gap.difference,
        "low": low,
        "high": high,
        "p": gap.p,
        "p_holm": gap.p_holm,
        "tested": gap.p_holm is not None,
        "separated": gap.separates,
        "items": gap.items,
        "patients": gap.patients,
        "notes": notes,
        "verdict": gap.verdict,
        "why_not_tested": gap.no_interval or "",
        "is_headline": gap.metric == first.assessment.headline,
        "worse_by": max(loss.interval[0], 0) if loss.interval and loss.separates and loss.difference > 0 else None,
        "first_task": first.name,
        "second_task": second.name,
        "first_run": str(first.run.origin),
        "second_run": str(second.run.origin),
        "better_input": "",
    }


def _pairs(first: Run, second: Run, names: Sequence[str]) -> list[Pair]:
    """Return the results to compare: those named, or else those of one name and any others on the same items."""
    first, second = first.current(), second.current()
    left, right = outcomes(first), outcomes(second)
    if names:
        ours, theirs = _named(left, names[0], first), _named(right, names[-1], second)
        if set(ours.metrics).isdisjoint(theirs.metrics):
            raise OptionError(f"{ours.name} and {theirs.name} share no metric. Name two tasks of one kind.")
        return [(ours, theirs)]
    if first is second:
        found, others = [], list(combinations(left.values(), 2))
    else:
        found = [(left[name], right[name]) for name in left if name in right]
        others = [(left[a], right[b]) for a, b in product(left, right) if a not in right or b not in left]
    found += [
        (a, b) for a, b in others if a.metrics[0] in b.metrics and _ids(a) == _ids(b) and not (a.group or b.group)
    ]
    if not found and first is second:
        found = [(each, each) for each in left.values()]
    if not found:
        held = "; ".join(dict.fromkeys(f"{run.origin} has {', '.join(run.tasks)}" for run in (first, second)))
        raise DataError(f"No two tasks hold the same items: {held}. Run the same --tasks, data and --limit.")
    return found


def _uncorrected(first: Outcome, second: Outcome, metric: str) -> Difference | None:
    """Return one uncorrected test, of results on the same items. None if the metric is undefined on what both count."""
    masks = [(a.scored.counted(metric), b.scored.counted(metric)) for a, b in _members(first, second)]
    both = [a & b for a, b in masks] if any((a != b).any() for a, b in masks) else []
    ours, theirs = (each.estimate(metric, dict(zip(each.tasks, both, strict=False))) for each in (first, second))
    if ours is None or theirs is None:
        return None
    gap = ours - theirs
    if (p := gap.p_value) is not None:
        differing = {patient for pair in _members(first, second) for patient in _differing(*pair, metric)}
        p = max(p, sign_test(len(differing)))
    items = sum(int((a & b).sum()) for a, b in masks)
    return Difference(
        metric, ours.value, theirs.value, gap.value, items, gap.patients, gap.interval, gap.why_no_interval, p, p
    )


def why_no_gain(run: Outcome, control: Outcome) -> str | None:
    """Say why a control under the same model's name does not measure this run's gain, if it does not."""
    if not _is_a_control(run, control):
        return None
    unlike = run.unlike(control, but=["control"]) or ["their items"] * (run.fingerprints != control.fingerprints)
    lead = f"No gain over the {control.settings['control']} control is given for {run.name}"
    return f"{lead}: the two runs also differ in {', '.join(unlike)}." if unlike else None


def _is_a_control(run: Outcome, control: Outcome) -> bool:
    kinds = run.settings["control"], control.settings["control"]
    is_same = (run.name, run.run.identity.name) == (control.name, control.run.identity.name)
    return is_same and kinds[0] == "none" and kinds[1] in ("blind", "swap", "masks_only", "corrupt")


def require_same_items(first: Outcome, second: Outcome) -> None:
    if cause := _why_other_items(first, second):
        raise DataError(
            f"{first.name} in {first.run.origin} and {second.name} in {second.run.origin} are on different items: "
            f"{cause}. Run both with the same data, --tasks, --limit and version of medtasks."
        )


def _why_other_items(first: Outcome, second: Outcome) -> str | None:
    """Say how two results' items differ, if they do. Fingerprints may differ only where an option explains it."""
    ours, theirs = _ids(first), _ids(second)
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


def asked_differently(first: Outcome, second: Outcome) -> list[str]:
    """Name how two models' settings differ. Each has a chat template of its own, so only the lack of one counts."""
    ours, theirs = (
        each.settings | {key: bool(each.settings[key]) for key in each.settings.keys() & {"chat_template"}}
        for each in (first, second)
    )
    return differences(ours, theirs)


def _notes(first: Outcome, second: Outcome, found: Sequence[Difference], table: ComparisonTable) -> Iterator[str]:
    is_one_name = first.run.identity.name == second.run.identity.name
    if unlike := first.unlike(second) if is_one_name else asked_differently(first, second):
        yield f"The two differ in {', '.join(unlike)}."
    if first.fingerprints != second.fingerprints:
        yield "The ids agree, but the wording, answers or files of the items do not."
    if stamps := sorted({*first.stamps, *second.stamps} - {"control"}):
        yield f"One or both are marked {', '.join(stamps)}."
    if first.assessment.basis != second.assessment.basis:
        yield f"The scores rest on {first.assessment.basis} and on {second.assessment.basis}, so they are not alike."
    if outside := [each.metric for each in found if each.metric in first.assessment.outside]:
        yield f"Outside scores, which medtasks did not compute: {', '.join(outside)}."
    for each in dict.fromkeys((first, second)):
        earlier = (warning for warning in each.assessment.warnings if warning.kind in RESCORED)
        yield from (f"{each.run.origin}: {warning.message} This comparison uses the latter." for warning in earlier)
    compared = {each.metric: each for each in found}
    for metric in first.metrics:
        counts = [_counted(each, metric) for each in (first, second)]
        if metric in compared and compared[metric].items < max(counts):
            yield f"{metric} uses the {compared[metric].items:,} items that count in both."
        elif metric not in compared and any(counts):
            yield f"{metric} is not compared: it is undefined for one of the two, or cannot be resampled."
    for run, control in (first, second), (second, first):
        if over := table.gain_over_control(run, control):
            gain, share = over.gain, "" if over.share is None else f", or {over.share:.0%} of the score"
            yield f"The gain over the {over.control} control is {gain.difference:.4g} {gain.metric}{share}."
        elif reason := why_no_gain(run, control):
            yield reason


def _differing(first: TaskRun, second: TaskRun, metric: str) -> Iterator[str]:
    """Yield the patients who may score differently. For a metric of the whole corpus, that is all of them."""
    patients = (item.patient for item in first.items)
    ours, theirs = (task.scored.item_scores.get(metric) for task in (first, second))
    if ours is None or theirs is None:
        return patients
    return compress(patients, abs(ours - theirs) > 0)


def _counted(outcome: Outcome, metric: str) -> int:
    return sum(
        int(task.scored.counted(metric).sum()) for task in outcome.tasks.values() if metric in task.scored.values
    )


def _members(first: Outcome, second: Outcome) -> list[tuple[TaskRun, TaskRun]]:
    return list(zip(first.tasks.values(), second.tasks.values(), strict=True))


def _key(outcome: Outcome) -> tuple[int, str]:
    return id(outcome.run), outcome.name


def _ids(outcome: Outcome) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(item.id for item in task.items) for task in outcome.tasks.values())


def _named(known: dict[str, Outcome], name: str, run: Run) -> Outcome:
    if name not in known:
        raise OptionError(f"{run.origin} has no {name!r}.{did_you_mean(name, known)} It has: {', '.join(known)}.")
    return known[name]
