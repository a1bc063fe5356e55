"""A choice among labels or among masks. A wrong mask earns its overlap with the true one."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, ratio
from medtasks.parsing import parse_choice
from medtasks.parsing.boxes import Box
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.choice import ACCURACY, Choice, choice_baselines, fitted_choice_baselines
from medtasks.scoring.protocols import Classes, Display, FittedBaselines, Likelihood, Verdict


@dataclass(frozen=True)
class Candidate:
    """One mask on offer."""

    iou: float  # with the true mask
    x: float  # its centre, as shares of the image's width and height
    y: float


@dataclass(frozen=True)
class Pick:
    domain: str  # such as "xray_chest"; each has metrics of its own
    choice: Choice
    region: str | None = None  # the class that the masks mark; None if the options are labels
    masks: tuple[Candidate, ...] = ()  # one for each option

    def credit(self, letter: str | None) -> float:
        if self.region is None:
            return 100.0 * self.choice.accepts(letter)
        return next((m.iou for key, m in zip(self.choice.options, self.masks, strict=True) if key == letter), 0.0)


TOP1 = replace(ACCURACY, name="top1_acc", undefined="no item is a classification item")
_IOU = Metric(
    "iou",
    "IoU",
    "the chosen mask's intersection over union with the true one",
    "fraction",
    undefined="no item is a segmentation item",
)
CIOU = replace(_IOU, name="ciou", label="Class-mean IoU", meaning=f"{_IOU.meaning}, averaged by class")
_QUARTERS: tuple[Box, ...] = ((0, 0, 0.5, 0.5), (0.5, 0, 1, 0.5), (0, 0.5, 0.5, 1), (0.5, 0.5, 1, 1))
_PLACES: dict[str, Callable[[Candidate], float]] = {
    "the highest mask": lambda mask: -mask.y,
    "the lowest mask": lambda mask: mask.y,
    "the innermost mask": lambda mask: -abs(complex(mask.x - 0.5, mask.y - 0.5)),
    "the outermost mask": lambda mask: abs(complex(mask.x - 0.5, mask.y - 0.5)),
}


class MaskScorer(Scorer[Pick, str], Display[Pick, str], Likelihood[Pick], FittedBaselines[Pick, str]):
    gold_type = Pick
    methods = ("generation", "options")
    metrics = (TOP1, CIOU, _IOU)

    def describe(self, golds: Sequence[Pick], statistics: Statistics) -> Sequence[Metric]:
        by_domain = [each.of(domain) for domain in {gold.domain for gold in golds} for each in (TOP1, CIOU)]
        return [*self.metrics, *by_domain, *map(_IOU.of, {gold.region for gold in golds if gold.region})]

    def parse(self, reply: str, gold: Pick) -> str | None:
        return parse_choice(reply, gold.choice.options)

    def target(self, gold: Pick) -> str:
        return gold.choice.answer

    def statistics(self, golds: Sequence[Pick], answers: Sequence[str | None]) -> Statistics:
        return _columns(golds, list(map(Pick.credit, golds, answers)))

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        """A `ciou` is the mean over the classes among its items of each class's mean."""
        metrics = super().aggregate(statistics, weights)
        classes = [name for name in statistics if name.startswith("iou_")]
        for name in (name for name in statistics if name.startswith("ciou")):
            own = [metrics[c] for c in classes if np.isfinite(statistics[c] + statistics[name]).any()]
            means = np.reshape(own, (len(own), len(weights)))
            metrics[name] = ratio(np.nansum(means, axis=0), np.isfinite(means).sum(axis=0))
        return metrics

    def ceiling(self, golds: Sequence[Pick]) -> dict[str, float]:
        return self._earned(golds, [gold.credit(gold.choice.answer) for gold in golds])

    def chance(self, golds: Sequence[Pick]) -> dict[str, float]:
        return self._earned(golds, [float(np.mean(list(map(gold.credit, gold.choice.options)))) for gold in golds])

    def baselines(self, golds: Sequence[Pick]) -> Mapping[str, Sequence[str | None]]:
        return _by_kind(golds, lambda positions: _blind_picks([golds[position] for position in positions]))

    def item_baselines(self, items: Sequence[Item[Pick]]) -> Mapping[str, Sequence[str | None]]:
        def picks(positions: Sequence[int]) -> dict[str, list[str]]:
            own = [items[position] for position in positions]
            return {} if own[0].gold.region else fitted_choice_baselines([item.gold.choice for item in own], own)

        return _by_kind([item.gold for item in items], picks)

    def candidates(self, gold: Pick) -> Sequence[str]:
        return list(gold.choice.options)

    def verdict(self, gold: Pick, answer: str | None) -> Verdict:
        return gold.choice.verdict(answer)

    def classes(self, gold: Pick, answer: str | None) -> Classes | None:
        return None if gold.region else gold.choice.classes(answer, gold.domain)

    def boxes(self, gold: Pick, answer: str | None) -> tuple[Sequence[Box], Sequence[Box]]:
        """Mark a mask by the quarter of the panel that shows it."""
        if not gold.region:
            return (), ()
        quarter = dict(zip(gold.choice.options, _QUARTERS, strict=True))
        return [quarter[gold.choice.answer]], [quarter[answer]] if answer else []

    def show_gold(self, gold: Pick) -> str:
        return gold.choice.shown(gold.choice.answer)

    def show_answer(self, gold: Pick, answer: str) -> str:
        return gold.choice.shown(answer)

    def gist(self, gold: Pick, answer: str) -> object:
        return gold.masks[list(gold.choice.options).index(answer)] if gold.masks else gold.choice.options[answer]

    def _earned(self, golds: Sequence[Pick], credits: Sequence[float]) -> dict[str, float]:
        metrics = self.aggregate(_columns(golds, credits), np.ones((1, len(golds))))
        return {name: float(value) for name, [value] in metrics.items() if not np.isnan(value)}


def _columns(golds: Sequence[Pick], credits: Sequence[float]) -> Statistics:
    counted = [
        ("top1_acc", f"top1_acc_{gold.domain}")
        if gold.region is None
        else ("ciou", "iou", f"ciou_{gold.domain}", f"iou_{gold.region.replace(' ', '_')}")
        for gold in golds
    ]
    names = dict.fromkeys(["top1_acc", "ciou", "iou", *sorted(set().union(*counted))])
    return {name: np.where([name in row for row in counted], credits, np.nan) for name in names}


def _by_kind(
    golds: Sequence[Pick], picks: Callable[[Sequence[int]], Mapping[str, Sequence[str]]]
) -> dict[str, list[str | None]]:
    """Apply strategies to the items of each domain and kind of question apart."""
    kinds = defaultdict(list)
    for position, gold in enumerate(golds):
        kinds[gold.domain, gold.region is None].append(position)
    answers: dict[str, list[str | None]] = defaultdict(lambda: [None] * len(golds))
    for positions in kinds.values():
        for name, letters in picks(positions).items():
            for position, letter in zip(positions, letters, strict=True):
                answers[name][position] = letter
    return dict(answers)


def _blind_picks(golds: Sequence[Pick]) -> dict[str, list[str]]:
    picks = choice_baselines([gold.choice for gold in golds])
    if golds[0].region is None:
        return picks
    letters = list(golds[0].choice.options)
    return {"the commonest letter": picks["the commonest letter"]} | {
        name: [letters[np.argmax(list(map(rank, gold.masks)))] for gold in golds] for name, rank in _PLACES.items()
    }
