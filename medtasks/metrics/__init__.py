"""Arrays to numbers.

An aggregate takes per-item statistics and `weights`, a (B, n) array of non-negative item weights: one row of ones for
the point estimate, or a row for each resample. It returns a (B,) array, which is NaN where the metric is undefined.
"""

from pathlib import Path

from medtasks.metrics.reports import finding_scores, report_scores
from medtasks.metrics.structure import tm_score

EVALUATE_MODULE = str(Path(__file__).with_name("evaluate_module.py"))
"""The path to give `evaluate.load` for `report_scores` as a Hugging Face metric."""

__all__ = ["EVALUATE_MODULE", "finding_scores", "report_scores", "tm_score"]
