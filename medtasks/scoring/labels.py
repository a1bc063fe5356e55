"""A score for each of several labels, such as the findings of a radiograph."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import compress
from operator import itemgetter
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PlainSerializer, field_validator

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.core.notices import Notice
from medtasks.core.options import Options, option
from medtasks.metrics.arrays import Floats, Indices, first_values, mean_of_defined
from medtasks.metrics.confusion import BALANCED_ACCURACY, MISS, RATES, confusion_rows, macro_f1
from medtasks.metrics.intervals import Aggregate, Correction
from medtasks.metrics.label_table import NAMES, PROBABILITIES, RANKS, LabelTable
from medtasks.metrics.ranking import AUPRC, AUROC
from medtasks.parsing import parse_findings
from medtasks.parsing.findings import Scores, parse_scores
from medtasks.scoring.base import Rows, Scorer, Statistics
from medtasks.scoring.baselines import from_attributes
from medtasks.scoring.protocols import Display, FittedBaselines, LabelScores, Likelihood, Resampling, Verdict

Findings = Mapping[str, float]
"""A score for each label. One that was given as null is left out."""

MISSING = "missing_probabilities"
OPERATING_POINT = ("sensitivity", "specificity", "ppv", "npv")
_NAMED_SCORES = (0, 0.5, 1)  # what a reply earns by leaving a name out, by hedging it and by giving it
_ERROR = partial(Metric, scale="fraction", lower_is_better=True, undefined="it needs probabilities")
_BRIER = _ERROR("brier", "Brier score", "the mean squared error of the probabilities")
_ECE = _ERROR("ece", "Calibration error", "the mean gap between the stated probability and the observed share")
_AUROC_OF_NAMES = replace(
    AUROC, label="AUROC of yes/no answers", meaning="the mean of sensitivity and specificity, averaged over labels"
)
_NO_THRESHOLD = "ranking scores have no threshold. Choose one with thresholds_from"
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
    threshold: float = option(0.5, "scores", "the probability from which a label counts as called", gt=0, le=1)
    # A path or a Run. A saved run keeps only the `thresholds` that it led to.
    thresholds_from: Annotated[Any, PlainSerializer(lambda _: None)] = option(
        None, "location", "a validation run, on which each label's threshold is chosen"
    )
    at: str | None = option(None, "scores", "how: youden (the default), f1, sensitivity=0.9 or specificity=0.9")
    thresholds: dict[str, float] | None = option(None, "scores", "each label's threshold, as thresholds_from sets it")

    @field_validator("at")
    @classmethod
    def _is_a_rule(cls, at: str | None) -> str | None:
        if at and not re.fullmatch(r"youden|f1|(sensitivity|specificity)=(0?\.\d*[1-9]\d*|1(\.0*)?)", at.lower()):
            raise ValueError("Give youden, f1, or a share such as sensitivity=0.9 or specificity=0.9")
        return at and at.lower()


class _Fitted(dict[str, float]):
    """A baseline's scores, for which the thresholds that were chosen on a model's scores have no meaning."""


class LabelScorer(
    Scorer[Labels, Findings],
    Display[Labels, Findings],
    Likelihood[Labels],
    FittedBaselines[Labels, Findings],
    Resampling,
):
    """Scores names, probabilities or ranking scores. Each metric is a mean over the labels.

    Names alone earn `auroc` too, as MOTOR defines it, under a heading of its own.
    """

    gold_type = Labels
    options_type = LabelOptions
    metrics = (AUROC, AUPRC, _BRIER, _ECE, BALANCED_ACCURACY, *RATES, Metric.count(MISSING, "Missing probabilities"))
    asks_for: ClassVar[str] = NAMES
    names_earn_auroc: ClassVar[bool] = True

    def parse(self, reply: str, gold: Labels) -> Findings | None:
        exact = parse_scores(reply, tuple(gold.present))
        if exact is not None or (self.asks_for == PROBABILITIES and reply.lstrip().startswith("{")):
            return exact
        return parse_findings(reply, tuple(gold.present))

    def target(self, gold: Labels) -> str:
        return _target(tuple(gold.present.items()))

    def statistics(self, golds: Sequence[Labels], answers: Sequence[Findings | None]) -> Statistics:
        """A score that is missing is the worst possible. Among names alone, an unread reply names no label."""
        labels, truth = list(golds[0].present), _truth(golds)
        named = (self.options.thresholds or {}).keys()
        if (unknown := named - set(labels)) and (lacking := set(labels) - named):
            raise OptionError(
                f"`thresholds` names {some(sorted(unknown))}, and lacks {some(sorted(lacking))}. Spell the labels so."
            )
        given = np.array([[(answer or {}).get(label, math.nan) for label in labels] for answer in answers], float)
        gaps, unread = np.isnan(given), np.array([answer is None for answer in answers])
        basis = self.asks_for if gaps.all() else _basis(given[~unread], sum(isinstance(a, Scores) for a in answers))
        low, high = (np.nanmin(given) - 1, np.nanmax(given) + 1) if basis == RANKS else (0, 1)
        score = np.where(gaps, np.where(truth == 1, low, high), given).clip(low, high)
        if basis == self.asks_for == NAMES:
            score[unread] = 0
        cuts = np.array([self._threshold(label, basis) for label in labels])
        if self.options.thresholds and isinstance(answers[0], _Fitted):
            cuts[:] = math.nan
        called = np.where(np.isnan(cuts), np.nan, np.where(gaps, 1 - truth, score >= cuts))
        subsets = {name: np.isin(labels, held) for name, held in golds[0].subsets.items()}
        missing = (gaps & ~np.isnan(truth)).sum(axis=1) * 1.0 * ~unread
        return {**LabelTable(labels, subsets, basis, truth, score, called).statistics, MISSING: missing}

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        return self._metrics(LabelTable.of(statistics), weights)

    def aggregator(self, statistics: Statistics, patients: Indices, metrics: Collection[str]) -> Aggregate:
        if type(self).aggregate is not LabelScorer.aggregate:  # a subclass has metrics of its own
            return super().aggregator(statistics, patients, metrics)
        table = LabelTable.of(statistics, patients)
        if set(metrics) <= table.covered("auroc").keys():  # as for a subgroup's headline
            return partial(table.areas, ["auroc"])
        return partial(self._metrics, table)

    def main_metrics(self, named: Sequence[str], statistics: Statistics) -> Sequence[str]:
        if not self._areas(self.basis(statistics)):
            named = [BALANCED_ACCURACY.name if name.startswith(("auroc", "auprc")) else name for name in named]
        return list(dict.fromkeys([*named, *(OPERATING_POINT if self.options.thresholds else ())]))

    def describe(self, golds: Sequence[Labels], statistics: Statistics) -> Sequence[Metric]:
        table, rates = LabelTable.of(statistics), [BALANCED_ACCURACY, *RATES]
        if np.isnan(table.called[~np.isnan(table.truth)]).all():
            rates = [replace(rate, undefined=_NO_THRESHOLD) for rate in rates]
        means = [_AUROC_OF_NAMES if table.basis == NAMES else AUROC, AUPRC, *rates]
        parts = [part.lower() for part in (*table.labels, *table.subsets)]
        by_part = [each for mean in means for each in map(mean.of, parts, table.names(mean.name))]
        return [*by_part, *self.metrics, *means]

    def ceiling(self, golds: Sequence[Labels]) -> dict[str, float]:
        table = LabelTable.of(self.statistics(golds, [None] * len(golds)))
        basis = self.asks_for if self.names_earn_auroc else PROBABILITIES
        best = replace(table, basis=basis, score=np.nan_to_num(table.truth), called=table.truth)
        values = first_values(self._metrics(best, np.ones((1, len(golds)))))
        return {name: value for name, value in values.items() if not np.isnan(value)}

    def chance(self, golds: Sequence[Labels]) -> dict[str, float]:
        """Return what a model earns that knows each label's prevalence and nothing else."""
        shares = [float(np.nanmean(column)) for column in _truth(golds).T if not np.isnan(column).all()]
        mixed = [share for share in shares if 0 < share < 1]
        earned = {"auprc": mixed, "brier": [share * (1 - share) for share in shares], "ece": [0.0] * len(shares)}
        means = {name: float(np.mean(values)) for name, values in earned.items() if values}
        return {"auroc": 0.5, BALANCED_ACCURACY.name: 50.0} | means

    def baselines(self, golds: Sequence[Labels]) -> Mapping[str, Sequence[Findings]]:
        every, none = (dict.fromkeys(golds[0].present, score) for score in (1.0, 0.0))
        return {"naming every label": [every] * len(golds), "naming no label": [none] * len(golds)}

    def item_baselines(self, items: Sequence[Item[Labels]]) -> Mapping[str, Sequence[Findings]]:
        if (scores := from_attributes(items, _truth([item.gold for item in items]))) is None:
            return {}
        return {"attributes alone": [_Fitted(zip(items[0].gold.present, row, strict=True)) for row in scores.tolist()]}

    def basis(self, statistics: Statistics) -> str:
        return LabelTable.of(statistics).basis

    def evidence(self, statistics: Statistics, metric: str) -> Mapping[str, np.ndarray]:
        table = LabelTable.of(statistics)
        if metric == "ece" and (table.truth == 1).any():  # Most of its variance comes from them.
            return {"the items with a positive label": (table.truth == 1).any(axis=1)}
        found = table.outcomes
        both = {"positives": (table.truth == 1) & table.mixed, "negatives": (table.truth == 0) & table.mixed}
        sets = dict.fromkeys(("auroc", "auprc", BALANCED_ACCURACY.name), both) | {
            "f1": {"positives and calls": (found > 0) & (table.truth == 1).any(axis=0)},
            "sensitivity": {"positives": found >= MISS},
            "specificity": {"negatives": found < MISS},
            "ppv": {"calls": found % 2 == 1},
            "npv": {"negative calls": found % 2 == 0},
        }
        mean = next((name for name in sets if metric in table.covered(name)), None)
        return {
            f"the {kind} of {label}": column
            for kind, cells in (sets[mean].items() if mean else ())
            for label, column in zip(table.labels, (cells & table.covered(str(mean))[metric]).T, strict=True)
        }

    def correction(self, statistics: Statistics, metric: str, patients: Indices) -> Correction:
        table = LabelTable.of(statistics, patients)
        if metric == "ece":
            return Correction(*table.calibration_bias())
        labels = (table.covered("auroc").get(metric, False) & table.mixed).sum()
        return Correction(tail=_AUROC_TAIL / labels**2 if labels else 0)  # Each label is but a part of their mean.

    def notes(self, golds: Sequence[Labels], statistics: Statistics) -> list[str]:
        table, notes = LabelTable.of(statistics), []
        is_cut, is_called = ~np.isnan(table.outcomes).all(axis=0), (table.outcomes % 2 == 1).any(axis=0)
        left_out = {
            "the mean, with one class only": ~table.mixed,
            "the rates, with no threshold": table.mixed & ~is_cut & is_cut.any(),
            "ppv, with no score that reaches the threshold": table.mixed & is_cut & ~is_called & is_called.any(),
        }
        for reason, which in left_out.items():
            notes += [f"Left out of {reason}: {', '.join(compress(table.labels, which))}."] * bool(which.any())
        if table.basis == NAMES and self.names_earn_auroc:
            notes.append(
                "The replies are yes or no, so this AUROC equals balanced accuracy. For the AUROC of probabilities, "
                "run the task's _ll variant, as in `lm_eval --model medtasks-hf --tasks TASK_ll`."
            )
        elif table.basis == NAMES:
            notes.append(
                "Label names have no AUROC. For that of probabilities, run `lm_eval` with `method: likelihood` in the "
                "task's file, or `medtasks score --predictions FILE` with a column of them for each label."
            )
        elif self.options.thresholds and self.options.at:
            notes.append(f"Each label's threshold was chosen on other patients, at {self.options.at}.")
        return notes

    def warnings(self, golds: Sequence[Labels], statistics: Statistics) -> list[Notice]:
        missing = int(statistics[MISSING].sum())
        message = (
            f"{missing:,} probabilities were not given, and each counts as the worst possible. Use a back end that "
            "returns them all."
        )
        return [Notice.of(MISSING, message)] if missing else []

    def details(self, golds: Sequence[Labels], statistics: Statistics) -> dict[str, Rows]:
        table = LabelTable.of(statistics)
        rows = confusion_rows(table.outcomes, "label", table.labels, ("f1", *OPERATING_POINT))
        if self.options.thresholds and table.basis != NAMES:  # each is one patient's score, so it stays off the page
            return {"labels at their thresholds": rows}
        return {} if table.basis == RANKS else {f"labels at threshold {self.options.threshold:g}": rows}

    def candidates(self, gold: Labels) -> Sequence[str]:
        return list(gold.present)

    def verdict(self, gold: Labels, answer: Findings | None) -> Verdict:
        if answer is None or (called := self._called(answer)) is None:
            return super().verdict(gold, answer)
        pairs = gold.present.items()
        return "right" if all(has is None or (k in answer and has == (k in called)) for k, has in pairs) else "wrong"

    def missed(self, gold: Labels, answer: Findings | None) -> Sequence[str]:
        called = self._called(answer or {})
        return [label for label, has in gold.present.items() if has and called is not None and label not in called]

    def added(self, gold: Labels, answer: Findings) -> Sequence[str]:
        called = self._called(answer) or ()
        return [label for label, has in gold.present.items() if label in called and has is not None and not has]

    def label_scores(self, statistics: Statistics) -> dict[str, LabelScores]:
        table = LabelTable.of(statistics)
        columns = zip(table.labels, table.names("auroc"), table.truth.T, table.score.T, table.called.T, strict=False)
        return {label: LabelScores(name, truth, score, called) for label, name, truth, score, called in columns}

    def show_answer(self, gold: Labels, answer: Findings) -> str:
        named = (label if score == 1 else f"{label} {score:.2f}" for label, score in answer.items() if score)
        return ", ".join(named) or "no finding"

    def gist(self, gold: Labels, answer: Findings) -> object:
        return answer if (called := self._called(answer)) is None else called

    def _called(self, answer: Findings) -> set[str] | None:
        """Return the labels that one answer calls, or None if its scores have no threshold."""
        is_ranks = any(not 0 <= score <= 1 for score in answer.values())
        basis = RANKS if is_ranks else PROBABILITIES if isinstance(answer, Scores) else NAMES
        called = {label for label, score in answer.items() if score >= self._threshold(label, basis)}
        return None if is_ranks and not self.options.thresholds else called

    def _threshold(self, label: str, basis: str) -> float:
        if self.options.thresholds and basis != NAMES:
            return float(self.options.thresholds.get(label, math.nan))
        return math.nan if basis == RANKS else float(self.options.threshold)

    def _areas(self, basis: str) -> tuple[str, ...]:
        """Return the areas under curves that such scores earn."""
        return ("auroc", "auprc") if self._are_graded(basis) else ("auroc",) * self.names_earn_auroc

    def _are_graded(self, basis: str) -> bool:
        """Whether such scores count as numbers. MOTOR's _ll tasks take a yes or a no as a certainty."""
        return basis != NAMES or (self.asks_for == PROBABILITIES and self.names_earn_auroc)

    def _metrics(self, table: LabelTable, weights: Floats) -> dict[str, Floats]:
        areas, counts = table.areas(self._areas(table.basis), weights), table.confusion(weights)
        rates = {"f1": macro_f1(counts)} | {name: mean_of_defined(counts[name]) for name in OPERATING_POINT}
        rates[BALANCED_ACCURACY.name] = 50 * mean_of_defined(counts["sensitivity"] + counts["specificity"])
        for name in OPERATING_POINT if self.options.thresholds else ():
            rates |= table.means(name, counts[name])
        errors = table.errors(weights) if self._are_graded(table.basis) and table.basis != RANKS else {}
        return {name: areas[name] for name in self._areas(table.basis)} | errors | rates | areas


class TableScorer(LabelScorer):
    """For a user's own labels, of which names alone earn no AUROC."""

    names_earn_auroc = False


class ProbabilityScorer(LabelScorer):
    """For labels that are asked for by likelihood, so that each reply is a JSON object of probabilities."""

    methods = ("generation", "labels")
    asks_for = PROBABILITIES


class TableProbabilityScorer(ProbabilityScorer):
    names_earn_auroc = False


def _basis(scores: Floats, objects: int) -> str:
    """Return what kind of scores the replies that were read give, of which `objects` are JSON objects of numbers."""
    graded = (~np.isin(scores, _NAMED_SCORES) & ~np.isnan(scores)).any(axis=1)
    if not graded.any() or 2 * max(graded.sum(), objects) <= len(scores):
        return NAMES
    return RANKS if ((scores < 0) | (scores > 1)).any() else PROBABILITIES


def _truth(golds: Sequence[Labels]) -> Floats:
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
