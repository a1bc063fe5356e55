"""A probability for each of several labels, which adds AUPRC and the Brier score to the metrics of names."""

from collections.abc import Sequence

import numpy as np

from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats
from medtasks.parsing.probabilities import parse_probabilities
from medtasks.scoring.label_sums import LabelSums
from medtasks.scoring.label_table import LabelTable
from medtasks.scoring.labels import AUPRC, Findings, Labels, LabelScorer, truth_of


class ProbabilityScorer(LabelScorer):
    metrics = (
        *LabelScorer.metrics,
        AUPRC,
        Metric(
            "brier",
            "Brier score",
            "the mean squared error of the probabilities",
            "fraction",
            True,
            undefined="every label is masked",
        ),
    )
    methods = ("generation", "labels")
    areas = (*LabelScorer.areas, "auprc")

    def parse(self, reply: str, gold: Labels) -> Findings | None:
        """A JSON object must give every label. Other texts, such as the target, are read as in generation."""
        if reply.lstrip().startswith("{"):
            return parse_probabilities(reply, tuple(gold.present))
        return super().parse(reply, gold)

    def errors(self, sums: LabelSums, weights: Floats) -> dict[str, Floats]:
        return {"brier": sums.brier(weights)} | super().errors(sums, weights)

    def rates_probabilities(self, table: LabelTable) -> bool:
        return True

    def ceiling(self, golds: Sequence[Labels]) -> dict[str, float]:
        return super().ceiling(golds) | {"brier": 0.0, "ece": 0.0}

    def chance(self, golds: Sequence[Labels]) -> dict[str, float]:
        """What a model earns that knows each label's prevalence and nothing else."""
        shares = [float(np.nanmean(column)) for column in truth_of(golds).T if not np.isnan(column).all()]
        mixed = [share for share in shares if 0 < share < 1]
        earned = {"auprc": mixed, "brier": [share * (1 - share) for share in shares], "ece": [0.0] * len(shares)}
        return super().chance(golds) | {name: float(np.mean(values)) for name, values in earned.items() if values}
