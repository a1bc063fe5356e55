"""A score for each of several labels, such as the findings of a radiograph."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import compress
from operator import itemgetter
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from medtasks.core.errors import DataError, some
from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.core.notices import Notice
from medtasks.core.options import Options, option
from medtasks.metrics.arrays import Floats, Indices
from medtasks.metrics.calibration import calibration_bias
from medtasks.metrics.confusion import RATES as RATE_METRICS
from medtasks.metrics.confusion import Confusion, mean_of_defined
from medtasks.metrics.intervals import Correction
from medtasks.metrics.resampling import Aggregate
from medtasks.parsing import parse_findings
from medtasks.parsing.probabilities import parse_probabilities
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.baselines.attributes import from_attributes
from medtasks.scoring.label_sums import LabelSums
from medtasks.scoring.label_table import MISSING, LabelTable, metric_name
from medtasks.scoring.protocols import Display, FittedBaselines, LabelScores, Likelihood, Resampling, Rows, Verdict

__all__ = ["Findings", "LabelOptions", "LabelScorer", "Labels", "mean_over_labels", "metric_name"]

Findings = Mapping[str, float]
"""A score from 0 to 1 for each label. One whose probability was given as null is left out."""

RATES = ("f1", "sensitivity", "specificity", "ppv")
_BOTH = "it needs both a positive and a negative item"
AUROC = Metric(
    "auroc",
    "AUROC",
    "the chance that a positive outscores a negative, averaged over labels; 0.5 is chance",
    "fraction",
    undefined=_BOTH,
)
AUPRC = Metric(
    "auprc", "AUPRC", "the area under the precision–recall curve, averaged over labels", "fraction", undefined=_BOTH
)
ECE = Metric(
    "ece",
    "Calibration error",
    "the mean gap between the stated probability and the observed share",
    "fraction",
    True,
    undefined="it needs probabilities, as the task's _ll variant gives",
)
_AUROC_TAIL = 0.6  # Ten positives often lack the rare one that looks like a negative.


@dataclass(frozen=True)
class Labels:
    """The truth of each label, and named subsets of the labels, each of which gets a mean of its own."""

    present: Mapping[str, bool | None]  # None masks a label that is uncertain
    # Fingerprints hash the dumped gold, so a gold with no subsets must dump as it always has.
    subsets: Annotated[Mapping[str, tuple[str, ...]], Field(exclude_if=lambda subsets: not subsets)] = field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        for name, labels in self.subsets.items():
            if not (labels and self.present.keys() >= set(labels)):
                raise ValueError(f"The subset {name} holds ({some(labels)}). Give it some of: {some(self.present)}.")


class LabelOptions(Options):
    threshold: float = option(0.5, "scores", "the score from which a label counts as called", gt=0, le=1)


def mean_over_labels(by_label: Mapping[str, Floats]) -> Floats:
    """Return the unweighted mean of the labels whose value is defined."""
    return mean_of_defined(np.column_stack(list(by_label.values())))


class LabelScorer(
    Scorer[Labels, Findings],
    Display[Labels, Findings],
    Likelihood[Labels],
    FittedBaselines[Labels, Findings],
    Resampling,
):
    """Scores names or probabilities. Each metric is a mean over the labels, and its statistics are a `LabelTable`."""

    gold_type = Labels
    options_type = LabelOptions
    metrics: ClassVar[tuple[Metric, ...]] = (AUROC, ECE, *RATE_METRICS, Metric.count(MISSING, "Missing probabilities"))
    areas: ClassVar[tuple[str, ...]] = ("auroc",)  # the properties of a `Ranking` that it reports

    def parse(self, reply: str, gold: Labels) -> Findings | None:
        exact = parse_probabilities(reply, tuple(gold.present))
        return parse_findings(reply, tuple(gold.present)) if exact is None else exact

    def target(self, gold: Labels) -> str:
        return _target(tuple(gold.present.items()))

    def statistics(self, golds: Sequence[Labels], answers: Sequence[Findings | None]) -> Statistics:
        labels = list(golds[0].present)
        nothing = [0.0] * len(labels)
        scores = [nothing if given is None else [given.get(label, math.nan) for label in labels] for given in answers]
        subsets = {name: np.array([label in held for label in labels]) for name, held in golds[0].subsets.items()}
        unread = np.array([answer is None for answer in answers])
        return LabelTable(labels, subsets, truth_of(golds), np.array(scores, float), unread).statistics

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        return self._metrics(LabelSums(LabelTable.of(statistics), self.options.threshold), weights)

    def aggregator(self, statistics: Statistics, patients: Indices, metrics: Collection[str]) -> Aggregate:
        if type(self).aggregate is not LabelScorer.aggregate:  # a subclass has metrics of its own
            return super().aggregator(statistics, patients, metrics)
        sums = LabelSums(LabelTable.of(statistics), self.options.threshold, patients)
        if set(metrics) <= sums.table.covered("auroc").keys():  # as for a subgroup's headline
            return partial(sums.areas, ["auroc"])
        return partial(self._metrics, sums)

    def describe(self, golds: Sequence[Labels], statistics: Statistics) -> Sequence[Metric]:
        table = LabelTable.of(statistics)
        parts = [part.lower() for part in (*table.labels, *table.subsets)]
        return [
            *(each for area in (AUROC, AUPRC) for each in map(area.of, parts, table.names(area.name))),
            *self.metrics,
        ]

    def errors(self, sums: LabelSums, weights: Floats) -> dict[str, Floats]:
        """Return the metrics of the probabilities' own size."""
        return {"ece": sums.ece(weights) if self.rates_probabilities(sums.table) else np.full(len(weights), np.nan)}

    def rates_probabilities(self, table: LabelTable) -> bool:
        return table.has_probabilities

    def ceiling(self, golds: Sequence[Labels]) -> dict[str, float]:
        table = LabelTable.of(self.statistics(golds, [None] * len(golds)))
        areas = (
            name
            for metric in self.areas
            for name, covered in table.covered(metric).items()
            if (covered & table.mixed).any()
        )
        rates = (name for name in RATES if (table.gold == (name != "specificity")).any())
        return dict.fromkeys((*self.areas, *rates, *areas), 1.0)

    def chance(self, golds: Sequence[Labels]) -> dict[str, float]:
        return {"auroc": 0.5}

    def baselines(self, golds: Sequence[Labels]) -> Mapping[str, Sequence[Findings]]:
        every, none = (dict.fromkeys(golds[0].present, score) for score in (1.0, 0.0))
        return {"naming every label": [every] * len(golds), "naming no label": [none] * len(golds)}

    def item_baselines(self, items: Sequence[Item[Labels]]) -> Mapping[str, Sequence[Findings]]:
        scores = from_attributes(items, truth_of([item.gold for item in items]))
        if scores is None:
            return {}
        return {"attributes alone": [dict(zip(items[0].gold.present, row, strict=True)) for row in scores.tolist()]}

    def basis(self, statistics: Statistics) -> str:
        return "probabilities" if LabelTable.of(statistics).has_probabilities else "names alone"

    def evidence(self, statistics: Statistics, metric: str) -> Mapping[str, np.ndarray]:
        table = LabelTable.of(statistics)
        if metric == "ece" and (table.truth == 1).any():  # Most of its variance comes from them.
            return {"the items with a positive label": (table.truth == 1).any(axis=1)}
        positives, negatives = {"positives": table.truth == 1}, {"negatives": table.truth == 0}
        if (covered := self._covered(table, metric)) is not None:
            sets = {kind: cells & covered for kind, cells in (positives | negatives).items()}
        else:
            found = table.outcomes(self.options.threshold)
            sets = {
                "f1": {"positives and calls": (found > 0) & (table.truth == 1).any(axis=0)},
                "sensitivity": positives,
                "specificity": negatives,
                "ppv": {"calls": found % 2 == 1},
            }.get(metric, {})
        return {
            f"the {kind} of {label}": column
            for kind, cells in sets.items()
            for label, column in zip(table.labels, cells.T, strict=True)
        }

    def correction(self, statistics: Statistics, metric: str, patients: Indices) -> Correction:
        table = LabelTable.of(statistics)
        if metric == "ece":
            return Correction(*calibration_bias(table.truth, table.probability, patients))
        labels = (table.covered("auroc").get(metric, False) & table.mixed).sum()
        return Correction(tail=_AUROC_TAIL / labels**2 if labels else 0)  # Each label is but a part of their mean.

    def notes(self, golds: Sequence[Labels], statistics: Statistics) -> list[str]:
        table, notes = LabelTable.of(statistics), []
        if one_class := list(compress(table.labels, ~table.mixed)):
            notes.append(f"Left out of the mean, with one class only: {', '.join(one_class)}.")
        called = (table.outcomes(self.options.threshold) % 2 == 1).any(axis=0)
        if called.any() and (uncalled := list(compress(table.labels, table.mixed & ~called))):
            notes.append(f"Left out of ppv, with no score that reaches the threshold: {', '.join(uncalled)}.")
        if not table.has_probabilities:
            notes.append(
                "The replies give no probabilities, so this AUROC equals balanced accuracy, and is not ranked with "
                "one from probabilities. For publication, use the task's _ll variant."
            )
        return notes

    def warnings(self, golds: Sequence[Labels], statistics: Statistics) -> list[Notice]:
        table = LabelTable.of(statistics)
        if not (missing := table.missing).any():
            return []
        message = (
            f"{missing.sum():,} of {np.isfinite(table.gold).sum():,} probabilities were not given, for "
            f"{some(list(compress(table.labels, missing.sum(axis=0))))}. Those labels are scored without those items, "
            "so the result is not ranked. Give every probability, or use a back end that returns them all."
        )
        return [Notice(kind=MISSING, message=message, bars_ranking=True)]

    def details(self, golds: Sequence[Labels], statistics: Statistics) -> dict[str, Rows]:
        table, threshold = LabelTable.of(statistics), self.options.threshold
        counts = Confusion.of(table.outcomes(threshold), np.ones((1, len(golds))))
        return {f"labels at threshold {threshold:g}": counts.rows("label", table.labels, RATES)}

    def candidates(self, gold: Labels) -> Sequence[str]:
        return list(gold.present)

    def verdict(self, gold: Labels, answer: Findings | None) -> Verdict:
        if answer is None:
            return "unread"
        calls = {label: score >= self.options.threshold for label, score in answer.items()}
        return "right" if all(truth in (None, calls.get(label)) for label, truth in gold.present.items()) else "wrong"

    def missed(self, gold: Labels, answer: Findings | None) -> Sequence[str]:
        scores = answer or {}
        return [label for label, has in gold.present.items() if has and scores.get(label, 0) < self.options.threshold]

    def label_scores(self, statistics: Statistics) -> dict[str, LabelScores]:
        table = LabelTable.of(statistics)
        columns = zip(table.labels, table.names("auroc"), table.truth.T, table.score.T, strict=False)
        return {label: LabelScores(name, truth, score) for label, name, truth, score in columns}

    def show_answer(self, gold: Labels, answer: Findings) -> str:
        named = (label if score == 1 else f"{label} {score:.2f}" for label, score in answer.items() if score)
        return ", ".join(named) or "no finding"

    def gist(self, gold: Labels, answer: Findings) -> object:
        return {label for label, score in answer.items() if score >= self.options.threshold}

    def _metrics(self, sums: LabelSums, weights: Floats) -> dict[str, Floats]:
        areas, counts = sums.areas(self.areas, weights), sums.confusion(weights)
        rates = {name: mean_of_defined(getattr(counts, name), name != "f1" or counts.positives > 0) for name in RATES}
        return {name: areas[name] for name in self.areas} | self.errors(sums, weights) | rates | areas

    def _covered(self, table: LabelTable, metric: str) -> np.ndarray | None:
        """Return which labels an area under a curve covers, or None for another metric."""
        covered = next((found[metric] for found in map(table.covered, self.areas) if metric in found), None)
        return None if covered is None else covered & table.mixed


def truth_of(golds: Sequence[Labels]) -> Floats:
    """Return a row for each item and a column for each label, with NaN where it is masked."""
    labels = golds[0].present.keys()
    if not labels or any(gold.present.keys() != labels for gold in golds):
        raise DataError("The items do not all have the same labels. Give each every label, with None if it is unknown.")
    return np.array(list(map(itemgetter(*labels), (gold.present for gold in golds))), float).reshape(len(golds), -1)


@lru_cache(maxsize=4096)
def _target(truth: tuple[tuple[str, bool | None], ...]) -> str:
    """Return the first reply that is read back as the truth: the names, names with yes or no, or a JSON object.

    Names alone fail for MIMIC-CXR's No Finding, which may be absent though no pathology is present. Only JSON tells
    apart two labels that differ in case or punctuation.
    """

    def misread(reply: str) -> set[str]:
        read = parse_findings(reply, [label for label, _ in truth]) or {}
        return {label for label, present in truth if present is not None and read.get(label) != present}

    names = ", ".join(label.replace("_", " ") for label, present in truth if present) or "None"
    if not (wrong := misread(names)):
        return names
    stated = ((label, present) for label, present in truth if present or label in wrong)
    answered = ", ".join(f"{label.replace('_', ' ')}: {'yes' if present else 'no'}" for label, present in stated)
    if not misread(answered):
        return answered
    return json.dumps({label: int(bool(present)) for label, present in truth}, ensure_ascii=False)
