"""Simulated studies whose patients differ in size and skill, scored by the real Scorers, with known true scores.

A study takes a random generator and each item's patient. It returns a Scorer, golds, answers and the true scores,
and may add each item's examples.
"""

from collections import defaultdict
from functools import cache

import numpy as np
from scipy.special import expit, logit
from scipy.stats import norm

from medtasks.core.item import Example, Item
from medtasks.core.options import Options
from medtasks.metrics.overlap import cider, count_ngrams
from medtasks.metrics.reports import clean
from medtasks.parsing.findings import FINDINGS
from medtasks.runs.task_run import estimates_of
from medtasks.scoring.choice import Choice, ChoiceScorer
from medtasks.scoring.grounded import BoxScorer, Grounded, GroundedAnswer
from medtasks.scoring.labels import LabelOptions, Labels, ProbabilityScorer
from medtasks.scoring.report import Report, ReportOptions, ReportScorer
from medtasks.scoring.scored import Scored
from medtasks.scoring.short_answer import ShortAnswer, ShortAnswerScorer

CHESTXRAY14 = (0.103, 0.025, 0.119, 0.177, 0.052, 0.056, 0.013, 0.047, 0.042, 0.021, 0.022, 0.015, 0.03, 0.002)
IU_XRAY = (0.058, 0.053, 0.005, 0.008, 0.002, 0.008, 0.012, 0.103, 0.025, 0.007, 0.002, 0.007, 0.034)
REPORTS = ReportScorer(ReportOptions(meteor=False))


def coverage(study, patients, trials, items_each=4, by_item=False):
    """Return, for each metric, the percentage of intervals that hold the truth, and that of trials that gave one."""
    rng = np.random.default_rng(patients)

    def drawn():
        patient_of = np.repeat(np.arange(patients), rng.geometric(1 / items_each, patients))
        return range(len(patient_of)) if by_item else patient_of, *study(rng, patient_of)

    return _covered(drawn, trials)


def real_coverage(truth, scores, patient_of, metrics, patients, trials):
    """Return the same for studies drawn from a population: two frames with a row a film, and each film's patient."""
    scorer, rng = ProbabilityScorer(LabelOptions()), np.random.default_rng(patients)
    golds, answers = list(map(Labels, truth.to_dict("records"))), scores.to_dict("records")
    whole = scorer.aggregate(scorer.statistics(golds, answers), np.ones((1, len(golds))))
    films = list(patient_of.groupby(patient_of).indices.values())

    def drawn():
        chosen = [films[each] for each in rng.integers(len(films), size=patients)]
        rows, units = np.concatenate(chosen), np.repeat(range(patients), list(map(len, chosen)))
        return units, scorer, [golds[i] for i in rows], [answers[i] for i in rows], {m: whole[m][0] for m in metrics}

    return _covered(drawn, trials)


def _covered(drawn, trials):
    held = defaultdict(list)
    for trial in range(trials):
        units, scorer, golds, answers, truths, *examples = drawn()
        rows = zip(units, golds, *examples or [[()] * len(golds)], strict=True)
        items = [Item(f"{trial}/{n}", f"{trial}/{u}", "", (), g, "", examples=e) for n, (u, g, e) in enumerate(rows)]
        found = estimates_of(Scored(scorer, items, [], answers, scorer.statistics(golds, answers), {}), truths)
        for metric, estimate in found.items():
            if interval := estimate.interval:
                held[metric].append(interval[0] <= truths[metric] <= interval[1])
    return {metric: (100 * np.mean(each), 100 * len(each) / trials) for metric, each in held.items()}


def accuracy_study(rng, patient_of, sets=1, spread=0):
    """Each patient has their own chance of a right answer, with mean 0.7. Each set of examples adds a normal draw."""
    chances, set_of = rng.beta(1.4, 0.6, patient_of.max() + 1)[patient_of], rng.integers(sets, size=len(patient_of))
    right = rng.random(len(patient_of)) < (0.7 + rng.normal(0, spread, sets)[set_of] if spread else chances)
    golds = [Choice({"A": "yes", "B": "no"}, "A")] * len(right)
    examples = [(Example(f"{number} {rng.random()}", "", "", (), "", {}),) for number in range(sets)]
    answers = ["A" if each else "B" for each in right]
    return ChoiceScorer(Options()), golds, answers, {"accuracy": 70}, [examples[each] for each in set_of]


def label_study(rng, patient_of, prevalences=(0.4,), auroc=0.76, metrics=("auroc",), exact=True, lean=1.0):
    """A patient's items share their labels, and half of the variance of their scores.

    With `exact`, a label has its expected number of positive patients. The log odds are too high by `lean`.
    """
    shape, shares, gap = (patient_of.max() + 1, len(prevalences)), np.array(prevalences), 2**0.5 * norm.ppf(auroc)
    draws = rng.random(shape)
    truth = ((draws.argsort(axis=0) + 0.5) / shape[0] if exact else draws)[patient_of] < shares
    signal = truth * gap + (rng.normal(size=shape)[patient_of] + rng.normal(size=truth.shape)) / 2**0.5
    scores, names = _probability(signal, shares, gap, lean), [f"label {number}" for number in range(shape[1])]
    true = np.array([_label_truths(share, gap, lean) for share in prevalences])
    covered = {"specificity": slice(None), "ece": slice(None), "ppv": (scores >= _THRESHOLD).any(axis=0)}
    truths = {
        name: np.mean([each[name] for each in true[covered.get(name, truth.any(axis=0))]] or np.nan) for name in metrics
    }
    golds, answers = ([dict(zip(names, row, strict=True)) for row in rows.tolist()] for rows in (truth, scores))
    return ProbabilityScorer(LabelOptions(threshold=_THRESHOLD)), list(map(Labels, golds)), answers, truths


_THRESHOLD = 0.2


def _probability(signal, share, gap, lean):
    return expit(logit(share) + gap * (signal - gap / 2) + lean)


@cache
def _label_truths(share, gap, lean):
    """Integrate over the signal, which is normal in both classes."""
    signal, step = np.linspace(12, -8, 40_001, retstep=True)
    positive, negative = -step * share * norm.pdf(signal - gap), -step * (1 - share) * norm.pdf(signal)
    scores = _probability(signal, share, gap, lean)
    hits, false = positive[scores >= _THRESHOLD].sum(), negative[scores >= _THRESHOLD].sum()
    return {
        "auroc": norm.cdf(gap / 2**0.5),
        "auprc": positive @ (positive.cumsum() / (positive + negative).cumsum()) / share,
        "f1": 2 * hits / (hits + false + share),
        "sensitivity": hits / share,
        "specificity": 1 - false / (1 - share),
        "ppv": hits / (hits + false),
        "ece": abs(np.bincount((scores * 10).astype(int), positive - scores * (positive + negative))).sum(),
    }


def finding_study(rng, patient_of, prevalences=IU_XRAY):
    """A writer names half of the findings, and adds half as many. A patient's items share findings and mistakes."""
    shares = np.array(prevalences)
    has, slip = rng.random((2, patient_of.max() + 1, len(FINDINGS)))[:, patient_of]
    truth = has < shares
    called = slip < np.where(truth, 0.5, 0.5 * shares / (1 - shares))
    references, written = ([f"{', '.join(np.array(FINDINGS)[row])}." for row in rows] for rows in (truth, called))
    return REPORTS, list(map(Report, references)), written, {"finding_f1": 0.5, "finding_f1_macro": 0.5}


def cider_study(rng, patient_of, pairs):
    """Draws from (candidate, reference) pairs. CIDEr depends on the number of items, so the truth is its mean there."""
    written, references = zip(*(pairs[each] for each in rng.integers(len(pairs), size=len(patient_of))), strict=True)
    return REPORTS, list(map(Report, references)), written, {"cider": _mean_cider(pairs, len(patient_of))}


@cache
def _mean_cider(pairs, size):
    texts = np.array([[clean(text, REPORTS.options.cleaning) for text in pair] for pair in pairs], dtype=object)
    draws = np.random.default_rng(0).integers(len(pairs), size=(1000, size))
    return np.mean([cider(count_ngrams(*texts[drawn].T)) for drawn in draws])


def templated_reports(count=600):
    """Return pairs in which a writer repeats a few templates, and most radiologists depart from theirs."""
    rng = np.random.default_rng(0)
    sentences = np.array([" ".join(f"w{word}" for word in rng.zipf(1.4, 7) % 400) for _ in range(300)])
    templates = rng.zipf(1.3, (30, 5)) % len(sentences)

    def report(template, changed):
        return ". ".join(sentences[np.where(rng.random(5) < changed, rng.integers(300, size=5), templates[template])])

    return tuple((report(rng.integers(3), 0), report(rng.zipf(1.5) % 30, rng.random())) for _ in range(count))


def grade_study(rng, patient_of, shares=(0.45, 0.2, 0.2, 0.15)):
    """A patient has one grade, and a reader who errs by a step is likelier to err on all of that patient's items."""
    scale, patients = tuple("wxyz"), patient_of.max() + 1
    truth = rng.choice(4, patients, p=shares)[patient_of]
    errs = rng.random(len(truth)) < rng.beta(0.8, 1.2, patients)[patient_of]  # 40% of the time
    named = np.clip(truth + errs * rng.choice((-1, 1), len(truth)), 0, 3)
    joint = np.zeros((4, 4))
    for grade, share in enumerate(shares):
        for step, chance in (-1, 0.2), (0, 0.6), (1, 0.2):
            joint[grade, np.clip(grade + step, 0, 3)] += share * chance
    costs = np.subtract.outer(range(4), range(4)) ** 2
    kappa = 1 - (joint * costs).sum() / (np.outer(joint.sum(axis=1), joint.sum(axis=0)) * costs).sum()
    golds = [Choice(dict(zip("ABCD", scale, strict=True)), "ABCD"[grade], scale) for grade in truth]
    truths = {"balanced_accuracy": 100 * (np.diag(joint) / shares).mean(), "kappa": kappa}
    return ChoiceScorer(Options()), golds, ["ABCD"[grade] for grade in named], truths


def _quality(rng, patient_of):
    """Return 0, 1 or 2 for each item: wrong, partly right or right, each as likely, and alike within a patient."""
    return rng.binomial(2, rng.random(patient_of.max() + 1)[patient_of])


def short_answer_study(rng, patient_of):
    answers = [("heart", "left side", "left lung")[each] for each in _quality(rng, patient_of)]
    golds = [ShortAnswer("Where?", "left lung", closed=False)] * len(answers)
    return ShortAnswerScorer(Options()), golds, answers, {"token_f1": 50, "open_recall": 50}


def box_study(rng, patient_of):
    box, other = (0, 0, 0.5, 0.5), (0.5, 0.5, 1, 1)
    answers = [GroundedAnswer("", ((other,), (box, other), (box,))[each]) for each in _quality(rng, patient_of)]
    golds = [Grounded("open", "", {}, "", "", (box,), (1, 1), "", "")] * len(answers)
    return BoxScorer(Options()), golds, answers, {"v_f1": 100 * (2 / 3 + 1) / 3}
