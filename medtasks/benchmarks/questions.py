"""Questions about an image that take a short answer: a release's, or a user's own table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from medtasks.benchmarks.common import kind_of, patient_of
from medtasks.benchmarks.table import Table
from medtasks.core.hashing import digest
from medtasks.protocol.hooks import Case, Context
from medtasks.sources.questions import Asked, read_parquet, read_slake, read_vqa_rad
from medtasks.sources.rows import known

READERS = {"vqa_rad": read_vqa_rad, "slake": read_slake, "path_vqa": read_parquet}


def question_cases(context: Context, questions: Iterable[Asked], *sources: str) -> Iterator[Case[Asked]]:
    """Yield a case for each question of the first source. It may ask one twice, and its official count has both."""
    source, repeats = sources[0], Counter[str]()
    for asked in sorted(questions, key=lambda asked: (asked.answer, asked.closed, asked.organ)):
        key = f"{source}/{asked.image}/{digest(asked.question)[:16]}"
        repeats[key] += 1
        patient = patient_of(context, source, "", asked.image)
        attributes = known(kind=kind_of(asked.closed), organ=asked.organ, **asked.attributes)
        key, files = f"{key}/{repeats[key]}", (asked.path,)
        yield Case(key, patient, sources, files, asked, source, source_id=asked.source_id, attributes=attributes)


class QuestionTable(Table):
    """A `Table` of the kind `short_answer`."""

    implied: ClassVar[Mapping[str, Any]] = {"kind": "short_answer"}
