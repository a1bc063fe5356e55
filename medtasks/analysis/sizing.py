"""How many patients a study needs for an interval of a given width, from a pilot run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from medtasks.analysis.outcomes import Outcome, outcomes
from medtasks.core.errors import OptionError, some
from medtasks.metrics.intervals import MIN_PATIENTS, Estimate
from medtasks.runs.run import Run

_Z = 1.96


@dataclass(frozen=True)
class StudySize:
    task: str
    metric: str
    pilot_patients: int
    pilot_width: float | None  # of its 95% interval, from end to end
    patients: int | None  # of the pilot's kind, in all
    why_not: str = ""


def study_sizes(pilot: Run, width: float, metrics: Sequence[str] = ()) -> list[StudySize]:
    """Return the size for each task's and group's headline, or for each of the `metrics` that it has."""
    if not 0 < width < math.inf:
        raise OptionError(
            "Give --width a number above 0 on the metric's scale, such as 0.05 of AUROC or 5 of accuracy."
        )
    results = outcomes(pilot).values()
    known = dict.fromkeys(metric for each in results for metric in each.metrics)
    if unknown := [metric for metric in metrics if metric not in known]:
        raise OptionError(f"{pilot.origin} has no main metric {some(unknown)}. It has: {some(known, 20)}.")
    return [
        _size(each, metric, width)
        for each in results
        for metric in metrics or [each.assessment.headline]
        if metric in each.metrics
    ]


def growth(estimate: Estimate, width: float) -> float:
    """Return by what factor the patients must grow. Their part of the squared width falls in proportion.

    The interval is scaled, and not the standard error, which most pilots understate where a few patients weigh much.
    """
    low, high = estimate.interval or (0, math.inf)
    of_examples = (2 * _Z) ** 2 * estimate.examples.variance
    return ((high - low) ** 2 - of_examples) / (width**2 - of_examples) if width**2 > of_examples else math.inf


def _size(outcome: Outcome, metric: str, width: float) -> StudySize:
    estimate, pilot = outcome.estimate(metric), outcome.assessment.patients
    if estimate is None or estimate.interval is None:
        reason = estimate.why_no_interval if estimate else "it is undefined"
        return StudySize(outcome.name, metric, pilot, None, None, f"the pilot has no interval: {reason}")
    (low, high), factor = estimate.interval, growth(estimate, width)
    reasons = {
        f"it runs only from {estimate.bottom:g} to {estimate.ceiling:g}": width >= estimate.ceiling - estimate.bottom,
        "every patient of the pilot scores the same, so its spread is unknown": math.isclose(
            estimate.error, 0, abs_tol=1e-6
        ),
        "the choice of examples alone is wider, so raise example_sets": factor == math.inf,
    }
    why_not = next((reason for reason, holds in reasons.items() if holds), "")
    patients = None if why_not else math.ceil(pilot * max(factor, MIN_PATIENTS / estimate.patients))
    return StudySize(outcome.name, metric, pilot, high - low, patients, why_not)
