"""Each image's rank for its report, and each report's for its image, among all the items that were run."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from medtasks.core.errors import DataError
from medtasks.core.hashing import stable_random
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats
from medtasks.metrics.overlap import text_ids
from medtasks.metrics.retrieval import KS, Similarity, cosine_similarity, retrieval_hits, text_similarity, tied_hits
from medtasks.parsing.answer import parse_report
from medtasks.scoring.base import A, Scorer, Statistics
from medtasks.scoring.protocols import Display
from medtasks.scoring.report import CleaningOptions, Report, cleaned, constant_report
from medtasks.scoring.scored import UNPARSED

_TARGET_LENGTH = 16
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
_RECALLS += [each.of("same_text") for each in _RECALLS]  # in the order of `retrieval_hits`


class RetrievalScorer(Scorer[Report, A], Display[Report, A]):
    """Its statistics are each item's hits against the whole pool, so resampling holds the pool fixed."""

    gold_type = Report
    options_type = CleaningOptions
    metrics: ClassVar[tuple[Metric, ...]] = tuple(_RECALLS)
    method: ClassVar[str]
    """The sentence in which a result says where its similarities came from."""

    @abstractmethod
    def similarity(self, golds: Sequence[Report], answers: Sequence[A | None]) -> Similarity:
        """Each image's score for each report. Where an answer is None, its row may hold any numbers."""

    def pool(self, golds: Sequence[Report]) -> list[str]:
        return cleaned((gold.text for gold in golds), self.options.cleaning)

    def statistics(self, golds: Sequence[Report], answers: Sequence[A | None]) -> Statistics:
        read = np.array([answer is not None for answer in answers])
        similarity, groups = self.similarity(golds, answers), text_ids(self.pool(golds))
        # An unread image ranks last, so that it displaces no other. Even there it could be in a small pool's top K.
        hits = retrieval_hits(lambda rows: np.where(read[rows, None], similarity(rows), -np.inf), groups)
        return {each.name: column * read for each, column in zip(_RECALLS, np.hstack(list(hits)).T, strict=True)}

    def ceiling(self, golds: Sequence[Report]) -> dict[str, float]:
        return self._tied(golds, is_perfect=True)

    def chance(self, golds: Sequence[Report]) -> dict[str, float]:
        return self._tied(golds, is_perfect=False)

    def notes(self, golds: Sequence[Report], statistics: Statistics) -> list[str]:
        size, distinct = len(golds), len(set(self.pool(golds)))
        notes = [self.method, f"The pool has {size:,} reports. Recall is comparable only on the same pool."]
        if distinct < size:
            notes.append(
                f"Only {distinct:,} of them are distinct, which caps R@1 at {distinct / size:.3f}. "
                "The _same_text figures also accept a row whose report is identical."
            )
        return notes

    def _tied(self, golds: Sequence[Report], is_perfect: bool) -> dict[str, float]:
        columns = np.hstack(list(tied_hits(text_ids(self.pool(golds)), is_perfect))).T
        return {each.name: float(column.mean()) for each, column in zip(_RECALLS, columns, strict=True)}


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


class _Reply(BaseModel):
    image: list[FiniteFloat] = Field(min_length=1)
    text: list[FiniteFloat] = Field(min_length=1)
    truncated: bool = False


@dataclass(frozen=True, eq=False)
class Vectors:
    image: Floats
    text: Floats
    truncated: bool  # whether the report was too long for the text encoder


class EmbeddingScorer(RetrievalScorer[Vectors]):
    """For a dual encoder, whose reply is a JSON object with a vector for the image and one for the report."""

    method = "The similarity is the cosine between the embeddings of an image and of each report in the pool."
    metrics = (
        *_RECALLS,
        UNPARSED,
        Metric.count("truncated_texts", "Cut reports", "reports that were too long for the text encoder"),
    )
    methods = ("embedding",)

    def parse(self, reply: str, gold: Report) -> Vectors | None:
        try:
            read = _Reply.model_validate_json(reply)
        except ValidationError:
            return None
        if len(read.image) != len(read.text):
            return None
        return Vectors(np.array(read.image), np.array(read.text), read.truncated)

    def target(self, gold: Report) -> str:
        """The same direction for both, and another for every other report."""
        draw = stable_random("embedding", *self.pool([gold]))
        vector = [round(draw.uniform(-1, 1), 3) for _ in range(_TARGET_LENGTH)]
        return _Reply(image=vector, text=vector).model_dump_json()

    def similarity(self, golds: Sequence[Report], answers: Sequence[Vectors | None]) -> Similarity:
        lengths = {len(answer.image) for answer in answers if answer} or {1}
        if len(lengths) > 1:
            raise DataError(f"The replies hold vectors of {sorted(lengths)} numbers. Give those of one model.")
        absent = np.zeros(lengths.pop())
        images = [answer.image if answer else absent for answer in answers]
        # One vector serves all copies of a report. Shards round differently, which would break their tie by chance.
        texts = {gold.text: answer.text for gold, answer in zip(golds, answers, strict=True) if answer}
        cosines = cosine_similarity(images, [texts.get(gold.text, absent) for gold in golds])
        # A report with no vector outranks every other, or leaving out the hard ones would shrink the pool.
        is_read = np.array([answer is not None for answer in answers])
        return lambda rows: np.where(is_read, cosines(rows), np.inf)

    def statistics(self, golds: Sequence[Report], answers: Sequence[Vectors | None]) -> Statistics:
        cut = np.array([bool(answer and answer.truncated) for answer in answers], float)
        absent = np.array([answer is None for answer in answers], float)
        return {**super().statistics(golds, answers), "truncated_texts": cut, "unparsed": absent}

    def notes(self, golds: Sequence[Report], statistics: Statistics) -> list[str]:
        notes = super().notes(golds, statistics)
        if cut := int(statistics["truncated_texts"].sum()):
            notes.append(f"{cut:,} of the {len(golds):,} reports were too long for the text encoder, and were cut.")
        if absent := int(statistics["unparsed"].sum()):
            notes.append(
                f"{absent:,} reports have no vector. Each counts as ranked first for every image, so that leaving it "
                "out gains nothing, and the i2r figures are lower bounds."
            )
        return notes

    def show_gold(self, gold: Report) -> str:
        return gold.text

    def show_reply(self, reply: str) -> str:
        return "(two vectors)" if self.parse(reply, Report("")) else reply

    def show_answer(self, gold: Report, answer: Vectors) -> str:
        [[cosine]] = cosine_similarity([answer.image], [answer.text])(slice(None))
        return f"cosine {cosine:.3f} with its own report"
