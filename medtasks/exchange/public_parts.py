"""The parts of the public view that are finer than a task's score: items, class counts, curves and subgroups."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from medtasks.analysis.differences import ALPHA
from medtasks.analysis.tables import Point
from medtasks.core.images import ImageRef
from medtasks.core.item import Attributes, Item
from medtasks.core.metric import Metric
from medtasks.core.reply import Finish, finish_of
from medtasks.exchange.hiding import Seal, declared_classes
from medtasks.metrics.arrays import Floats
from medtasks.metrics.intervals import MIN_PATIENTS, Interval
from medtasks.metrics.ranking import roc_curve
from medtasks.parsing.boxes import Box
from medtasks.runs.operating_points import readings_of
from medtasks.runs.subgroups import Subgroup
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.protocols import Verdict

WITHHELD = "(withheld)"
MOST_CLASSES = 30  # more options than these are answers to different questions, and not classes
FEWEST_IN_A_BIN = 10
_STEPS = 200  # along a ROC curve: finer than its pixels
_BINS = 10

ClassCounts = Counter[tuple[str, str | None]]  # by true and named class, in the classes' order; None is unread


@dataclass(frozen=True)
class Disclosed:
    """All of an item and its reply that is subject to its source's terms."""

    patient: str
    source_id: str | None
    attributes: Attributes
    prompt: str
    examples: int
    reply: str
    answer: str
    gold: str
    images: Sequence[ImageRef]
    contents: Sequence[str]
    gold_boxes: Sequence[Box]
    answer_boxes: Sequence[Box]
    missed: Sequence[str]  # the gold's labels, findings or class that the answer lacks
    added: Sequence[str]  # those that only the answer has
    named_class: str | None


@dataclass(frozen=True)
class Row:
    """One model's reply to one item. Of a private item, it has only a verdict, under an alias."""

    _run: TaskRun
    _position: int
    is_open: bool  # whether its text and pictures are shown
    _alias: str | None = None

    @property
    def task(self) -> str:
        return self._run.setup.task.name

    @property
    def id(self) -> str:
        return self._alias or self._item.id

    @property
    def key(self) -> tuple[str, str]:
        """What is the same in every model's row for this item."""
        return self.task, self._alias or self._item.id + self._item.fingerprint

    @property
    def is_control(self) -> bool:
        return "control" in self._run.setup.stamps

    @property
    def is_shareable(self) -> bool:
        return self._item.shareable and not self._run.setup.challenge

    @cached_property
    def verdict(self) -> Verdict:
        return self._run.scored.display.verdict(self._item.gold, self._answer)

    @property
    def finish(self) -> Finish:
        return "unknown" if self._alias else finish_of(self._run.replies[self._position])

    @property
    def scores(self) -> Mapping[str, float]:
        """The item's part in the main and outside metrics or, where those belong to the corpus, in the others."""
        if self._alias:
            return {}
        own = self._run.scored.item_scores
        names = [name for name in self._run.assessment.main or self._run.setup.task.metrics if name in own] or own
        values = {name: float(own[name][self._position]) for name in (*names, *self._run.outside)}
        return {name: value for name, value in values.items() if not math.isnan(value)}

    @property
    def stance(self) -> object:
        """What two models must share to agree on the item. Written answers agree if they miss the same findings."""
        shown = self.disclosed
        return self.verdict, shown and (shown.named_class, tuple(shown.missed))

    @cached_property
    def disclosed(self) -> Disclosed | None:
        if not self.is_open:
            return None
        display, item, answer = self._run.scored.display, self._item, self._answer
        cell = display.classes(item.gold, answer)
        return Disclosed(
            *(item.patient, item.source_id, item.attributes, item.prompt, len(item.examples)),
            display.show_reply(self._run.replies[self._position]),
            "" if answer is None else display.show_answer(item.gold, answer),
            display.show_gold(item.gold),
            item.images,
            item.contents,
            *display.boxes(item.gold, answer),
            [cell.truth] * (cell.named != cell.truth) if cell else display.missed(item.gold, answer),
            () if answer is None else display.added(item.gold, answer),
            cell and cell.named,
        )

    @property
    def _item(self) -> Item[Any]:
        return self._run.items[self._position]

    @property
    def _answer(self) -> Any:
        return self._run.scored.answers[self._position]


@dataclass(frozen=True)
class ReaderScore:
    """One reader on one label, and the model's gain in sensitivity at that reader's specificity."""

    name: str
    sensitivity: float
    specificity: float
    under_curve: bool  # or on it
    gain: float | None  # withheld with a coarse curve, since it is a point of the exact one
    interval: Interval | None


@dataclass(frozen=True)
class Curves:
    """One label's ROC curve, and its calibration curve."""

    metric: str  # the name of its AUROC
    positives: int
    items: int
    roc: Sequence[Point]
    calibration: Sequence[Point]
    readers: Sequence[ReaderScore]


@dataclass(frozen=True)
class SubgroupScore:
    value: float | None
    interval: Interval | None
    items: int
    patients: int
    gap: float | None  # to the reference subgroup
    p_holm: float | None

    @property
    def differs(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA


@dataclass(frozen=True)
class Subgroups:
    """A headline by one attribute."""

    attribute: str
    metric: Metric
    reference: str  # empty if that subgroup is hidden
    scores: Mapping[str, SubgroupScore]
    notes: Sequence[str]


def rows_of(task: TaskRun, restricted: bool) -> list[Row]:
    """Return a task's rows. Private ones are in the order of their aliases, since that of their ids can be guessed."""
    if restricted or not task.setup.is_confidential:
        return [Row(task, at, restricted or item.shareable) for at, item in enumerate(task.items)]
    seal = Seal(task.items)
    return sorted((Row(task, at, False, seal.alias(item.id)) for at, item in enumerate(task.items)), key=lambda r: r.id)


def class_counts(task: TaskRun, fewest_offered: int | None) -> Iterator[tuple[str, ClassCounts]]:
    """Yield each part's counts. A text is named if `fewest_offered` patients are offered it.

    With None, it is named only if `classes` lists it or it is `MIN_PATIENTS` patients' answer.
    """
    scored, parts = task.scored, defaultdict(list)
    for item, answer in zip(scored.items, scored.answers, strict=True):
        if cell := scored.display.classes(item.gold, answer):
            parts[cell.part].append((item.patient, cell))
    for part, cells in parts.items():
        offers = Counter(text for _, text in {(patient, text) for patient, cell in cells for text in cell.offered})
        if fewest_offered is None:
            answers = Counter(text for _, text in {(patient, cell.truth) for patient, cell in cells})
            named = offers.keys() & declared_classes(task.setup.task)
            named |= {text for text, patients in answers.items() if patients >= MIN_PATIENTS}
        else:
            named = {text for text, patients in offers.items() if patients >= fewest_offered}
        shown = {text: text if text in named else WITHHELD for text in offers}
        if named and len(offers) <= MOST_CLASSES:
            counts = Counter((shown[c.truth], None if c.named is None else shown[c.named]) for _, c in cells)
            scale = [shown[text] for text in cells[0][1].scale if text in shown]
            used = {name for pair in counts for name in pair if name is not None}
            yield part, Counter({(name, None): 0 for name in (*scale, *sorted(used))} | counts)


def curves_of(task: TaskRun, is_coarse: bool) -> Iterator[tuple[str, Curves]]:
    """Yield each label's curves. Coarse ones step by `MIN_PATIENTS` patients or more, and so tell no one's label."""
    patients = np.array([item.patient for item in task.items])
    for label, each in task.scored.display.label_scores(task.scored.statistics).items():
        known = ~np.isnan(each.truth)
        truth, score = each.truth[known], each.score[known]
        score = _pooled(score, patients[known], each.called[known] == 1) if is_coarse else score
        if 0 < truth.sum() < len(truth) and not (is_coarse and np.ptp(score) == 0):
            points = roc_points(truth, score), calibration_points(truth, score)
            readers = list(_readers(task, label, is_coarse))
            yield label, Curves(each.metric, int(truth.sum()), len(truth), *points, readers)


def _readers(task: TaskRun, label: str, is_coarse: bool) -> Iterator[ReaderScore]:
    """Yield the readers under numbers. Each has an interval where both classes have `MIN_PATIENTS` patients."""
    readings = readings_of(task)
    names = list(dict.fromkeys(each.reader for each in readings))
    for each in readings:
        low, high = each.sensitivity_low, each.sensitivity_high
        interval = None if low is None or high is None else (round(low, 2), round(high, 2))
        if each.label == label and (interval or not is_coarse):
            rates = round(each.sensitivity, 3), round(each.specificity, 3)
            gain = None if is_coarse else each.sensitivity_gain
            yield ReaderScore(f"Reader {names.index(each.reader) + 1}", *rates, each.under_curve, gain, interval)


def roc_points(truth: Floats, score: Floats) -> list[Point]:
    """Return a ROC curve, thinned to the first and last points in each step, so that its corners stay."""
    points = np.column_stack(roc_curve(truth, score))
    leaves_a_step = np.diff(np.floor(points.sum(axis=1) * _STEPS / 2)) > 0
    return [Point(*each) for each in points[np.append(True, leaves_a_step) | np.append(leaves_a_step, True)].tolist()]


def calibration_points(truth: Floats, score: Floats) -> list[Point]:
    """Return the mean probability and the share of positives in bins of about equal size."""
    bins = _bins(score, np.arange(len(score)), max(FEWEST_IN_A_BIN, len(score) // _BINS))
    return [Point(float(score[each].mean()), float(truth[each].mean())) for each in bins]


def anonymous(groups: Sequence[Subgroup]) -> list[Subgroup]:
    """Drop the small subgroups, and more until those dropped are not small together: the total would reveal them."""
    rising = sorted(groups, key=lambda group: group.patients)
    hidden = [group for group in rising if group.is_too_small]
    while hidden and len(hidden) < len(rising) and sum(group.patients for group in hidden) < MIN_PATIENTS:
        hidden.append(rising[len(hidden)])
    return [group for group in groups if all(group is not each for each in hidden)]


def _pooled(score: Floats, patients: np.ndarray, called: np.ndarray) -> Floats:
    """Return each score as the mean of its bin. The counts at the threshold are public, so they may split no bin."""
    pooled = np.zeros(len(score))
    for side in filter(len, (np.flatnonzero(called), np.flatnonzero(~called))):
        for each in [side[at] for at in _bins(score[side], patients[side], MIN_PATIENTS)] or [side]:
            pooled[each] = score[each].mean()
    return pooled


def _bins(score: Floats, members: np.ndarray, fewest: int) -> list[np.ndarray]:
    """Return the positions in each bin of rising scores. A bin has `fewest` distinct members, and ties share one."""
    order, cuts, seen = np.argsort(score), [], set()
    for end, (member, is_last) in enumerate(zip(members[order], [*(np.diff(score[order]) > 0), True], strict=False), 1):
        seen.add(member)
        if is_last and len(seen) >= fewest:
            cuts.append(end)
            seen = set()
    return np.split(order, cuts[:-1]) if cuts else []
