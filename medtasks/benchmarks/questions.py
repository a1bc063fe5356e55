"""Questions about an image that take a short answer: MultiMed's, or a user's own table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from medtasks.benchmarks.common import patient_of
from medtasks.benchmarks.table import Table
from medtasks.benchmarks.table.kinds import SHORT_INSTRUCTION, instructed, kind_of
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.media import load_image
from medtasks.protocol.hooks import Case, Hooks, Order, Question
from medtasks.scoring.short_answer import ShortAnswer
from medtasks.sources.questions import Asked
from medtasks.sources.rows import known


class ShortQuestions(Hooks[Asked]):
    def question(self, case: Case[Asked], order: Order) -> Question:
        asked, [source] = case.record, case.sources
        gold = ShortAnswer(asked.question, asked.answer, asked.closed, source)
        meta = {"source": source, "kind": kind_of(asked.closed)} | ({"organ": asked.organ} if asked.organ else {})
        return instructed([ImageRef.of(load_image, asked.path)], asked.question, SHORT_INSTRUCTION, gold, **meta)

    def cases_from(self, source: str, questions: Iterable[Asked]) -> Iterator[Case[Asked]]:
        """Yield a case for each question. A release may ask one twice, and its official count includes both."""
        repeats = Counter[str]()
        for asked in sorted(questions, key=lambda asked: (asked.answer, asked.closed, asked.organ)):
            key = f"{source}/{asked.image}/{digest(asked.question)[:16]}"
            repeats[key] += 1
            patient = patient_of(self.context, source, "", asked.image)
            attributes = known(kind=kind_of(asked.closed), organ=asked.organ, **asked.attributes)
            key, files = f"{key}/{repeats[key]}", (asked.path,)
            yield Case(key, patient, (source,), files, asked, source, source_id=asked.source_id, attributes=attributes)


class QuestionTable(Table):
    """A `Table` of the kind `short_answer`."""

    implied: ClassVar[Mapping[str, Any]] = {"kind": "short_answer"}
