"""A choice among labels or among masks. A wrong mask earns its overlap with the true one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, first_values, ratio
from medtasks.parsing import parse_choice
from medtasks.parsing.boxes import Box
from medtasks.scoring.base import Statistics
from medtasks.scoring.baselines import by_kind
from medtasks.scoring.choice import ACCURACY, Choice, LetterScorer, choice_baselines, fitted_choice_baselines
from medtasks.scoring.protocols import Classes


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

    @property
    def kind(self) -> tuple[str, bool]:
        return self.domain, self.region is None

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


class MaskScorer(LetterScorer[Pick]):
    gold_type = Pick
    metrics = (TOP1, CIOU, _IOU)

    def describe(self, golds: Sequence[Pick], statistics: Statistics) -> Sequence[Metric]:
        by_domain = [each.of(domain) for domain in {gold.domain for gold in golds} for each in (TOP1, CIOU)]
        return [*self.metrics, *by_domain, *map(_IOU.of, {gold.region for gold in golds if gold.region})]

    def parse(self, reply: str, gold: Pick) -> str | None:
        return parse_choice(reply, gold.choice.options)

    def choice(self, gold: Pick) -> Choice:
        return gold.choice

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
        return by_kind(golds, (gold.kind for gold in golds), _blind_picks)

    def item_baselines(self, items: Sequence[Item[Pick]]) -> Mapping[str, Sequence[str | None]]:
        return by_kind(items, (item.gold.kind for item in items), _fitted_picks)

    def classes(self, gold: Pick, answer: str | None) -> Classes | None:
        return None if gold.region else gold.choice.classes(answer, gold.domain)

    def boxes(self, gold: Pick, answer: str | None) -> tuple[Sequence[Box], Sequence[Box]]:
        """Mark a mask by the quarter of the panel that shows it."""
        if not gold.region:
            return (), ()
        quarter = dict(zip(gold.choice.options, _QUARTERS, strict=True))
        return [quarter[gold.choice.answer]], [quarter[answer]] if answer else []

    def gist(self, gold: Pick, answer: str) -> object:
        return gold.masks[list(gold.choice.options).index(answer)] if gold.masks else gold.choice.options[answer]

    def _earned(self, golds: Sequence[Pick], credits: Sequence[float]) -> dict[str, float]:
        values = first_values(self.aggregate(_columns(golds, credits), np.ones((1, len(golds)))))
        return {name: value for name, value in values.items() if not np.isnan(value)}


def _columns(golds: Sequence[Pick], credits: Sequence[float]) -> Statistics:
    counted = [
        ("top1_acc", f"top1_acc_{gold.domain}")
        if gold.region is None
        else ("ciou", "iou", f"ciou_{gold.domain}", f"iou_{gold.region.replace(' ', '_')}")
        for gold in golds
    ]
    names = dict.fromkeys(["top1_acc", "ciou", "iou", *sorted(set().union(*counted))])
    return {name: np.where([name in row for row in counted], credits, np.nan) for name in names}


def _fitted_picks(items: Sequence[Item[Pick]]) -> dict[str, list[str]]:
    return fitted_choice_baselines([item.gold.choice for item in items if not item.gold.region], items)


def _blind_picks(golds: Sequence[Pick]) -> dict[str, list[str]]:
    picks = choice_baselines([gold.choice for gold in golds])
    if golds[0].region is None:
        return picks
    letters = list(golds[0].choice.options)
    return {"the commonest letter": picks["the commonest letter"]} | {
        name: [letters[np.argmax(list(map(rank, gold.masks)))] for gold in golds] for name, rank in _PLACES.items()
    }
