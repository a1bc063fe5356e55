"""Written reports' overlap scores and F1 over findings, and the cleanings that papers apply, which can double CIDEr."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, MetricInputError, first_values, ratio, weighted_mean
from medtasks.metrics.confusion import f1_scores, outcomes
from medtasks.metrics.overlap import bleu, bleu_statistics, cider, count_ngrams, rouge_l
from medtasks.parsing.findings import FINDINGS, label_report

Cleaning = Literal["r2gen", "r2gen_mimic", "motor", "none"]

_MOTOR_WORDS = 90
_MOTOR_MARKS = re.compile(r'[.!"()*#:;~]')
_R2GEN_QUOTES = re.compile(r"""["'/\\]""")
_R2GEN_MARKS = re.compile(r"[.,?;*!%^&_+():<=>@\[\]{}]")
# In order. The quirks are part of the metric: "T11. " loses a digit, and more than eight full stops stay several.
_R2GEN_REPLACEMENTS = (
    *[("..", ".")] * 3,
    ("1. ", ""),
    *[(f". {number}. ", ". ") for number in "2345"],
    *[(f" {number}. ", ". ") for number in "2345"],
)


def _motor(text: str) -> str:
    return " ".join(_MOTOR_MARKS.sub(" ", text.lower()).split()[:_MOTOR_WORDS])


def _r2gen(text: str) -> str:
    for old, new in _R2GEN_REPLACEMENTS:
        text = text.replace(old, new)
    sentences = text.strip().lower().split(". ")
    return " . ".join(_R2GEN_MARKS.sub("", _R2GEN_QUOTES.sub("", sentence).strip()) for sentence in sentences) + " ."


def _r2gen_mimic(text: str) -> str:
    return _r2gen(re.sub(r"([_ .])\1+", r"\1", text.replace("\n", " ")))


CLEANINGS: dict[str, Callable[[str], str]] = {
    "r2gen": _r2gen,
    "r2gen_mimic": _r2gen_mimic,
    "motor": _motor,
    "none": str,
}


def clean(text: str, cleaning: str) -> str:
    """A blank text stays empty: R2Gen's own code would give it a full stop, and with that a score."""
    if cleaning not in CLEANINGS:
        hint = did_you_mean(str(cleaning), CLEANINGS)
        raise OptionError(f"There is no cleaning {cleaning!r}. Use one of {', '.join(CLEANINGS)}.{hint}")
    return CLEANINGS[cleaning](text) if text.strip() else ""


CIDER = Metric(
    "cider",
    "CIDEr",
    "phrases shared with the reference, with rare ones weighing more; from 0 to 10",
    undefined="CIDEr needs two reports or more",
)
BLEUS = tuple(
    Metric(f"bleu_{n}", f"BLEU-{n}", f"{f'phrases of up to {n} ' * (n > 1)}words shared with the reference", "fraction")
    for n in (1, 2, 3, 4)
)
ROUGE_L = Metric("rouge_l", "ROUGE-L", "the longest sequence of words shared with the reference", "fraction")


def report_scores(candidates: Iterable[str], references: Iterable[str], cleaning: str = "r2gen") -> dict[str, float]:
    """Return the overlap scores of written reports, as the COCO caption scorer computes them.

    Args:
        candidates: The written reports.
        references: One true report for each.
        cleaning: How both sides are cleaned first: `r2gen`, `r2gen_mimic`, `motor` or `none`.

    Returns:
        `cider` (CIDEr-D, 0 to 10), `bleu_1` to `bleu_4` and `rouge_l`, over all pairs. An undefined score is NaN.

    >>> scores = report_scores(["The lungs are clear.", "Small effusion."], ["The lungs are clear.", "No effusion."])
    >>> round(scores["bleu_1"], 3)
    0.875
    """
    sides = _paired_texts(candidates, references)
    statistics = report_statistics(*([clean(text, cleaning) for text in side] for side in sides))
    return first_values(report_aggregates(statistics, np.ones((1, len(statistics)))))


def report_statistics(candidates: Sequence[str], references: Sequence[str]) -> Floats:
    """A row for each pair of cleaned texts: its CIDEr-D, its ROUGE-L, then BLEU's counts."""
    orders = count_ngrams(candidates, references)
    rouge = list(map(rouge_l, candidates, references))
    return np.column_stack([cider(orders), rouge, bleu_statistics(orders)])


def report_aggregates(statistics: Floats, weights: Floats) -> dict[str, Floats]:
    mean_cider, rouge = (weighted_mean(statistics[:, column], weights) for column in (0, 1))
    bleus = {f"bleu_{order}": bleu(statistics[:, 2:], weights, order) for order in (1, 2, 3, 4)}
    return {"cider": mean_cider, **bleus, "rouge_l": rouge}


# A row of METEOR 1.5's statistics holds (candidate, reference) pairs of counts: words; function words; matched content
# words and matched function words for each of the four matchers. Then come the chunks, and all matched words.
METEOR_COLUMNS = 23
_WORDS, _FUNCTION_WORDS, _MATCHES, _CHUNKS, _MATCHED = slice(0, 2), slice(2, 4), slice(4, 20), 20, slice(21, 23)

# The jar's defaults for English. The matchers are exact, stem, synonym and paraphrase.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_MATCH_WORTH = np.outer([1.0, 0.6, 0.8, 0.6], [_DELTA, 1 - _DELTA]).ravel()


def meteor(statistics: Floats, weights: Floats) -> Floats:
    totals = weights @ statistics
    function_words = totals[:, _FUNCTION_WORDS]
    lengths = _DELTA * (totals[:, _WORDS] - function_words) + (1 - _DELTA) * function_words
    matches = _MATCH_WORTH @ totals[:, _MATCHES].reshape(-1, len(_MATCH_WORTH), 2)
    precision, recall = ratio(matches, lengths, otherwise=0).T
    mean = ratio(precision * recall, _ALPHA * precision + (1 - _ALPHA) * recall, otherwise=0)

    # A pair that matches from end to end in one chunk is not fragmented at all.
    whole = (statistics[:, _MATCHED] == statistics[:, _WORDS]).all(axis=1) & (statistics[:, _CHUNKS] == 1)
    chunks = weights @ np.where(whole, 0, statistics[:, _CHUNKS])
    fragmentation = ratio(chunks, totals[:, _MATCHED].mean(axis=1), otherwise=0)
    return np.where(weights.any(axis=1), mean * (1 - _GAMMA * fragmentation**_BETA), np.nan)


def distinct_share(ids: ArrayLike, weights: Floats) -> Floats:
    """Distinct outputs over items, from `text_ids`, among the items that have weight.

    An item drawn twice counts once, since its copy is no repeat by the model. The share still rises as a sample
    shrinks, so its resamples make no valid interval.
    """
    outputs, drawn = np.asarray(ids), weights > 0
    return ratio([len(np.unique(outputs[row])) for row in drawn], drawn.sum(axis=1))


def _paired_texts(candidates: Iterable[str], references: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return both sides as lists, and refuse them unless each candidate is a string with one reference."""
    written, true = _texts(candidates, "candidates"), _texts(references, "references")
    if len(written) != len(true):
        raise MetricInputError(
            f"There are {len(written):,} candidates and {len(true):,} references. Give one reference for each."
        )
    return written, true


def _texts(texts: Iterable[str], name: str) -> list[str]:
    if isinstance(texts, str | dict):
        raise MetricInputError(f"{name} is a {type(texts).__name__}. Give a list with one string a report.")
    listed = list(texts)
    for place, text in enumerate(listed):
        if not isinstance(text, str):
            raise MetricInputError(f"{name}[{place}] is a {type(text).__name__}. Give one string a report.")
    return listed


def finding_scores(candidates: Iterable[str], references: Iterable[str]) -> dict[str, float]:
    """Return how well written reports name the findings of their references.

    Both sides are labelled with CheXpert's 13 findings by medtasks' rule-based labeller, which is not CheXbert. Give
    the texts as written, since a cleaning takes away the punctuation that ends a denial.

    Args:
        candidates: The written reports.
        references: One true report for each.

    Returns:
        `finding_f1`, the F1 of all findings together, and `finding_f1_macro`, the mean F1 of the findings that some
        reference has. Both run from 0 to 1, and are NaN where there is nothing to find.

    >>> written = ["The heart is large. No effusion.", "The lungs are clear."]
    >>> finding_scores(written, ["Cardiomegaly and a small effusion.", "No acute disease."])
    {'finding_f1': 0.6666666666666666, 'finding_f1_macro': 0.5}
    """
    written, true = _paired_texts(candidates, references)
    found = outcomes(truth=labelled(true), called=labelled(written))
    return first_values(f1_scores("finding_f1", found, np.ones((1, len(found)))))


def labelled(reports: Iterable[str]) -> Floats:
    """Return a row for each report, with 1 for each of `FINDINGS` that it affirms."""
    rows = [[finding in found for finding in FINDINGS] for found in map(label_report, reports)]
    return np.array(rows, dtype=float).reshape(-1, len(FINDINGS))


def common_findings(truth: Floats) -> np.ndarray:
    """Return which findings to name for every image, so as to earn the most micro F1 on these rows of `labelled`."""
    positives = truth.sum(axis=0)
    named = positives >= positives[:, None]  # a row for each choice: a finding, and all that are as common
    earned = (named @ positives) / (named.sum(axis=1) * len(truth) + positives.sum())
    chosen: np.ndarray = named[earned.argmax()] & (positives > 0)
    return chosen
