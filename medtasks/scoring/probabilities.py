"""Labels that are asked for by likelihood, so that each reply is a JSON object of probabilities."""

from medtasks.scoring.label_table import PROBABILITIES
from medtasks.scoring.labels import LabelScorer


class ProbabilityScorer(LabelScorer):
    methods = ("generation", "labels")
    asks_for = PROBABILITIES


class TableProbabilityScorer(ProbabilityScorer):
    names_earn_auroc = False
