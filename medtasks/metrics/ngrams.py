"""Counts of n-grams, and from them BLEU-1 to 4 and CIDEr-D as the COCO caption scorer computes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from medtasks.metrics.arrays import Floats, Indices, ratio

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Ngrams:
    """The counts of the n-grams of one length: a row a text, and the same columns on both sides."""

    candidates: "csr_array"
    references: "csr_array"

    @property
    def document_frequency(self) -> Indices:
        """How many references hold each n-gram."""
        return np.bincount(self.references.indices, minlength=self.references.shape[1])


def text_ids(texts: Iterable[str]) -> Indices:
    """0, 1, 2… in order of first appearance, equal for equal texts."""
    seen: dict[str, int] = {}
    return np.array([seen.setdefault(text, len(seen)) for text in texts], dtype=np.intp)


def count_ngrams(candidates: Sequence[str], references: Sequence[str], longest: int = 4) -> list[Ngrams]:
    """The counts for n = 1 to `longest`."""
    from scipy.sparse import csr_array

    texts = [text.split() for text in chain(candidates, references)]
    words = text_ids(chain.from_iterable(texts))
    # The -1 stops the last text's n-grams, as a change of owner stops the others'.
    owners = np.append(np.repeat(np.arange(len(texts)), [len(text) for text in texts] or 0), -1)
    starts, grams = np.arange(len(words)), np.zeros_like(words)
    counted = []
    for offset in range(longest):
        fits = owners[starts + offset] == owners[starts]
        starts = starts[fits]
        distinct, grams = np.unique(grams[fits] * len(words) + words[starts + offset], return_inverse=True)
        counts = csr_array((np.ones(len(grams)), (owners[starts], grams)), shape=(len(texts), len(distinct)))
        counted.append(Ngrams(counts[: len(candidates)], counts[len(candidates) :]))
    return counted


# The COCO scorer adds these to each fraction's top and bottom. They show only where no n-gram of some length matches.
_TINY, _SMALL = 1e-15, 1e-9


def bleu_statistics(orders: Sequence[Ngrams]) -> Floats:
    """A row a pair: the matched n-grams of each length, the candidate's n-grams of each, and the reference's words."""
    matched = [ngrams.candidates.minimum(ngrams.references).sum(axis=1) for ngrams in orders]
    offered = [ngrams.candidates.sum(axis=1) for ngrams in orders]
    return np.column_stack([*matched, *offered, orders[0].references.sum(axis=1)])


def bleu(statistics: Floats, weights: Floats, order: int) -> Floats:
    totals = weights @ statistics
    matched, offered = np.split(totals[:, :-1], 2, axis=1)
    precision = ((matched + _TINY) / (offered + _SMALL))[:, :order].prod(axis=1) ** (1 / order)
    brevity = np.exp(np.minimum(1 - (totals[:, -1] + _SMALL) / (offered[:, 0] + _TINY), 0))
    return np.where(weights.any(axis=1), precision * brevity, np.nan)


_LENGTH_SIGMA = 6


def cider_statistics(candidates: Sequence[str], references: Sequence[str]) -> Floats:
    """Each pair's score; the corpus score is their mean.

    An n-gram's rarity comes from all the references given, so a single pair is NaN, and resampling these scores holds
    the rarities fixed.
    """
    return cider_of_ngrams(count_ngrams(candidates, references))


def cider_of_ngrams(orders: Sequence[Ngrams]) -> Floats:
    bigrams = orders[1]
    pairs = bigrams.references.shape[0]
    if pairs < 2:
        return np.full(pairs, np.nan)
    length_gap = bigrams.candidates.sum(axis=1) - bigrams.references.sum(axis=1)
    penalty = np.exp(-(length_gap**2) / (2 * _LENGTH_SIGMA**2))
    scores: Floats = 10 * penalty * np.mean([_clipped_cosine(ngrams) for ngrams in orders], axis=0)
    return scores


def _clipped_cosine(ngrams: Ngrams) -> Floats:
    candidates, references = ngrams.candidates, ngrams.references
    squared_rarity = np.log(references.shape[0] / np.maximum(ngrams.document_frequency, 1)) ** 2
    shared = (candidates.minimum(references) * references) @ squared_rarity
    norms = np.sqrt((candidates**2 @ squared_rarity) * (references**2 @ squared_rarity))
    return ratio(shared, norms, otherwise=0)
