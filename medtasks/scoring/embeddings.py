"""Retrieval by a dual encoder, whose reply is a JSON object with a vector for the image and one for the report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from medtasks.core.errors import DataError
from medtasks.core.hashing import stable_random
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats
from medtasks.metrics.retrieval import Similarity, cosine_similarity
from medtasks.scoring.base import Statistics
from medtasks.scoring.report import Report
from medtasks.scoring.retrieval import RetrievalScorer
from medtasks.scoring.scored import UNPARSED

_TARGET_LENGTH = 16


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
    method = "The similarity is the cosine between the embeddings of an image and of each report in the pool."
    metrics = (
        *RetrievalScorer.metrics,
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
