"""Points on one label's ROC curve: the threshold that a rule picks, and the model's place beside a reader's."""

import numpy as np

from medtasks.metrics.arrays import Floats, Indices

_RESAMPLES = 2000
_ROUNDING = 1e-12


def threshold_at(truth: Floats, scores: Floats, rule: str) -> float:
    """Return the score from which to call a label that has both positives and negatives.

    `sensitivity=S` gives the highest threshold that reaches S, and `specificity=S` the lowest. `youden` and `f1` give
    the highest of those at which Youden's J or F1 is greatest.
    """
    steps, places = np.unique(-scores, return_inverse=True)
    false, true = _calls(truth, places, np.ones(len(truth)))
    cuts = np.append(np.nextafter(-steps[0], np.inf), -steps)
    name, _, share = rule.partition("=")
    if name == "sensitivity":
        return float(cuts[true / true[-1] >= float(share) - _ROUNDING][0])
    if name == "specificity":
        return float(cuts[1 - false / false[-1] >= float(share) - _ROUNDING][-1])
    merit = true / true[-1] - false / false[-1] if name == "youden" else 2 * true / (true + false + true[-1])
    return float(cuts[merit >= merit.max() - _ROUNDING][0])


def against_reader(truth: Floats, scores: Floats, called: Floats, patients: Indices) -> dict[str, float]:
    """Return a reader's rates, the model's at the reader's other rate, and the model's gains with 95% intervals.

    The curve is straight between its points. The intervals are percentiles over resampled patients, with the reader's
    point found anew in each resample: a point on a curve is too uneven a statistic for the jackknife.
    """
    places, count = np.unique(-scores, return_inverse=True)[1], patients.max() + 1

    def rates(weights: Floats) -> tuple[float, ...]:
        false, true = _calls(truth, places, weights)
        if not (false[-1] and true[-1]):
            return (np.nan,) * 4
        false_calls, hits = weights @ (called * (1 - truth)), weights @ (called * truth)
        found = np.interp(false_calls, false, true)  # at the top of an upright stretch
        spared = np.interp(-hits, -true[::-1], false[-1] - false[::-1])  # at the left of a level one
        return hits / true[-1], 1 - false_calls / false[-1], found / true[-1], spared / false[-1]

    draw, point = np.random.default_rng(0), rates(np.ones(len(truth)))
    draws = (np.bincount(draw.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES))
    resampled = np.array([rates(each[patients].astype(float)) for each in draws])
    figures: dict[str, float] = {}
    for own, name in enumerate(("sensitivity", "specificity")):
        low, high = np.nanpercentile(resampled[:, own + 2] - resampled[:, own], [2.5, 97.5])
        figures |= {name: point[own], f"model_{name}": point[own + 2], f"{name}_gain": point[own + 2] - point[own]}
        figures |= {f"{name}_low": low, f"{name}_high": high}
    return figures


def _calls(truth: Floats, places: Indices, weights: Floats) -> tuple[Floats, Floats]:
    """Return the false and the true calls, from none at all down through each distinct score."""
    false, true = (np.append(0, np.bincount(places, weights * (truth == kind)).cumsum()) for kind in (0, 1))
    return false, true
