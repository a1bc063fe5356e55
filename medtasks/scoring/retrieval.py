"""Each image's rank for its report, and each report's for its image, among all the items that were run."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeVar

import numpy as np

from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, Indices
from medtasks.metrics.overlap import text_ids
from medtasks.metrics.retrieval import KS, Hits, Similarity, ceiling_hits, chance_hits, retrieval_hits, text_similarity
from medtasks.parsing.answer import parse_report
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.protocols import Display
from medtasks.scoring.report import CleaningOptions, Report, cleaned, constant_report

A = TypeVar("A")

_RECALLS = [
    Metric(
        f"{direction}_r{k}",
        f"{given.capitalize()}-to-{sought} R@{k}",
        f"the share of {given}s whose own {sought} is ranked in the first {k}",
        "fraction",
    )
    for direction, given, sought in (("i2r", "image", "report"), ("r2i", "report", "image"))
    for k in KS
]


class RetrievalScorer(Scorer[Report, A], Display[Report, A]):
    """Its statistics are each item's hits against the whole pool, so resampling holds the pool fixed."""

    gold_type = Report
    options_type = CleaningOptions
    metrics: ClassVar[tuple[Metric, ...]] = (*_RECALLS, *(each.of("same_text") for each in _RECALLS))
    method: ClassVar[str]
    """The sentence in which a result says where its similarities came from."""

    @abstractmethod
    def similarity(self, golds: Sequence[Report], answers: Sequence[A | None]) -> Similarity:
        """Each image's score for each report. Where an answer is None, its row may hold any numbers."""

    def pool(self, golds: Sequence[Report]) -> list[str]:
        return cleaned((gold.text for gold in golds), self.options.cleaning)

    def statistics(self, golds: Sequence[Report], answers: Sequence[A | None]) -> Statistics:
        read = np.array([answer is not None for answer in answers])
        similarity = self.similarity(golds, answers)
        # An unread image ranks last, so that it displaces no other. Even there it could be in a small pool's top K.
        hits = retrieval_hits(lambda rows: np.where(read[rows, None], similarity(rows), -np.inf), self._groups(golds))
        return {name: column * read for name, column in _columns(hits).items()}

    def ceiling(self, golds: Sequence[Report]) -> dict[str, float]:
        return _recalls(ceiling_hits(self._groups(golds)))

    def chance(self, golds: Sequence[Report]) -> dict[str, float]:
        return _recalls(chance_hits(self._groups(golds)))

    def notes(self, golds: Sequence[Report], statistics: Statistics) -> list[str]:
        size, distinct = len(golds), len(set(self.pool(golds)))
        notes = [self.method, f"The pool has {size:,} reports. Recall is comparable only on the same pool."]
        if distinct < size:
            notes.append(
                f"Only {distinct:,} of them are distinct, which caps R@1 at {distinct / size:.3f}. "
                "The _same_text figures also accept a row whose report is identical."
            )
        return notes

    def _groups(self, golds: Sequence[Report]) -> Indices:
        return text_ids(self.pool(golds))


class TextRetrievalScorer(RetrievalScorer[str]):
    """For a generative model: the report that it writes for an image is compared with those of the pool."""

    method = (
        "The similarity is the TF-IDF cosine between the report written for an image and each one in the pool. "
        "This method is medtasks' own: for publication, use the task's _embed variant."
    )

    def parse(self, reply: str, gold: Report) -> str | None:
        return parse_report(reply)

    def target(self, gold: Report) -> str:
        return gold.text

    def similarity(self, golds: Sequence[Report], answers: Sequence[str | None]) -> Similarity:
        return text_similarity(cleaned(answers, self.options.cleaning), self.pool(golds))

    def baselines(self, golds: Sequence[Report]) -> Mapping[str, Sequence[str]]:
        return constant_report(golds)


def _columns(hits: Hits) -> dict[str, Floats]:
    kinds = {"": (hits.i2r, hits.r2i), "_same_text": (hits.i2r_same_text, hits.r2i_same_text)}
    return {
        f"{direction}_r{k}{kind}": column
        for kind, tables in kinds.items()
        for direction, table in zip(("i2r", "r2i"), tables, strict=True)
        for k, column in zip(KS, table.T, strict=True)
    }


def _recalls(hits: Hits) -> dict[str, float]:
    return {name: float(column.mean()) for name, column in _columns(hits).items()}
