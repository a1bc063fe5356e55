"""GEMeX's test questions and training conversations, on MIMIC-CXR's images."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, Json, TypeAdapter

from medtasks.core.errors import DataError, row_fault
from medtasks.core.files import Prose, prose, read_json_lines, read_text, validated
from medtasks.core.hashing import digest
from medtasks.core.item import IMAGE_MARK
from medtasks.parsing.boxes import Box
from medtasks.scoring.grounded import NO, YES, Form
from medtasks.sources.layout import find, find_optional
from medtasks.sources.records import Released, RowId, sound_rows

FILES: Mapping[Form, str] = {
    "open": "open_ended_question.jsonl",
    "closed": "closed_ended_question.jsonl",
    "single": "single_choice_question.jsonl",
    "multi": "multi_choice_question.jsonl",
}
TEST_QUESTIONS = 3_960  # in the paper
TRAINING_FILE = "*train*.json"
FRAME = 224

_OVERHANG = 28  # a box that reaches further outside the frame was drawn on another
_CHOICE = re.compile(r"([A-Z]) ?[:.)]\s*+(.+)", re.DOTALL)
_NEXT_CHOICE = re.compile(r",\s*+(?=[A-Z]:)")
_REPLY = re.compile(r"\s*<answer>(.*?)<reason>(.*?)<location>(.*)", re.DOTALL)
_PUBLIC_SAMPLE = frozenset({"3e71260d33462e2c", "d425c0e856548e3d", "d93a7c51ec1b08c5", "06cbef2105df4add"})


@dataclass(frozen=True)
class Row:
    place: str
    id: str  # restarts in each file
    image: str  # under MIMIC-CXR-JPG's files/
    question: str
    options: Mapping[str, str]
    answer: str  # free text, YES or NO, "C", or "A, C"
    reason: str
    topic: str
    boxes: tuple[Box, ...]  # fractions of the frame
    report: str  # empty in a training row


_Text = Annotated[str, Field(min_length=1), AfterValidator(prose)]
_Edge = Annotated[float, Field(ge=-_OVERHANG, le=FRAME + _OVERHANG)]


class _Question(Released, str_strip_whitespace=True):
    q_id: RowId
    image_path: str = Field(min_length=1)
    question: _Text
    choices: list[Prose] | None = None
    answer: _Text | Annotated[list[_Text], Field(min_length=1)]
    reason: Prose
    type: Prose
    visual_locations: list[tuple[_Edge, _Edge, _Edge, _Edge]] = Field(min_length=1)


class _Tested(_Question):
    ori_report: _Text


class _Turn(Released):
    value: str


class _Conversation(Released):
    """A training row, in LLaVA's form."""

    row_id: str  # of the image
    image: str
    conversations: tuple[_Turn, _Turn]


_BOXES: TypeAdapter[Any] = TypeAdapter(Json)


def read(folder: Path, form: Form) -> list[Row]:
    path = find_optional(folder, FILES[form])
    if (named := path or find_optional(folder, "*thinkvg*")) and "thinkvg" in str(named.relative_to(folder)).lower():
        raise _think_vg(str(named))
    path = path or find(folder, FILES[form])
    rows = []
    for place, value in read_json_lines(path):
        if isinstance(value, dict) and "thinkvg" in map(str.lower, value):
            raise _think_vg(place)
        tested = _Tested.of(value, place)
        rows.append(_row(tested, form, place, tested.ori_report))
    if not rows:
        raise DataError(f"{path} has no rows. Get the file again.")
    return rows


def count_questions(folder: Path) -> int:
    """Return the number of test questions of all formats."""
    paths = filter(None, (find_optional(folder, name) for name in FILES.values()))
    return sum(bool(line.strip()) for path in paths for line in read_text(path).split("\n"))


def read_training(folder: Path, form: Form) -> tuple[list[Row], list[str]]:
    """Return the sound training rows of one format, if there is a training file, and the faults of the others."""
    forms = {name.removesuffix(".jsonl"): each for each, name in FILES.items()}

    def row(value: object, place: str) -> Row | None:
        kind = str(value.get("q_type")).rstrip("s") if isinstance(value, dict) else ""
        if kind not in forms:
            raise row_fault(place, f"its q_type must be one of {', '.join(f'{name}s' for name in forms)}")
        return _row(_unfolded(_Conversation.of(value, place), place), form, place) if forms[kind] == form else None

    return sound_rows(find_optional(folder, TRAINING_FILE), row)


def _unfolded(row: _Conversation, place: str) -> _Question:
    """Return a conversation as the fields that a test row has."""
    asked, replied = row.conversations
    question, _, choices = asked.value.replace(IMAGE_MARK, "").partition("<choices>:")
    if not (reply := _REPLY.fullmatch(replied.value)):
        raise row_fault(place, "its reply is not '<answer> … <reason> … <location> […]'")
    fields = {
        "q_id": row.row_id,
        "image_path": row.image,
        "question": question,
        "choices": _NEXT_CHOICE.split(choices.strip().removeprefix("[").removesuffix("]")) if choices else None,
        "answer": reply[1],
        "reason": reply[2],
        "type": "",
        "visual_locations": validated(_BOXES, reply[3], f"{place}, after <location>"),
    }
    return _Question.of(fields, place)


def is_public_sample(rows: Iterable[Row]) -> bool:
    """Whether these are the 20 questions of a file in the authors' repository, however it was saved."""
    return digest(sorted((row.image, row.question) for row in rows))[:16] in _PUBLIC_SAMPLE


def _row(released: _Question, form: Form, place: str, report: str = "") -> Row:
    options = _options(released.choices or [], place) if form in ("single", "multi") else {}
    if released.choices and not options:
        raise row_fault(place, f"it has choices, which no row of {FILES[form]} has")
    if any(x1 > x2 or y1 > y2 for x1, y1, x2, y2 in released.visual_locations):
        raise row_fault(place, "a box in visual_locations is not [x1, y1, x2, y2]")
    edges = ([min(max(edge / FRAME, 0.0), 1.0) for edge in box] for box in released.visual_locations)
    return Row(
        place=place,
        id=released.q_id,
        image=released.image_path,
        question=released.question,
        options=options,
        answer=_answer(released.answer, form, options, place),
        reason=released.reason,
        topic="_".join(re.findall(r"[^\W_]+", released.type.lower())) or "other",
        boxes=tuple((x1, y1, x2, y2) for x1, y1, x2, y2 in edges),
        report=report,
    )


def _options(choices: Sequence[str], place: str) -> dict[str, str]:
    options = {match[1]: match[2] for choice in choices if (match := _CHOICE.fullmatch(choice))}
    if len(options) < max(2, len(choices)):
        raise row_fault(place, "choices must be two or more of 'A: text', each with its own letter")
    return options


def _answer(given: str | list[str], form: Form, options: Mapping[str, str], place: str) -> str:
    text = given if isinstance(given, str) else ", ".join(given)
    if form == "open":
        return text
    if form == "closed":
        answer = f"{text.rstrip('.').capitalize()}."
        if answer not in (YES, NO):
            raise row_fault(place, f"its answer must be {YES!r} or {NO!r}")
        return answer
    letters = sorted(set(re.findall(r"\w+", text.upper())))
    if not letters or not options.keys() >= set(letters) or (form == "single" and len(letters) > 1):
        raise row_fault(place, f"its answer must be {'one' if form == 'single' else 'a list'} of {', '.join(options)}")
    return ", ".join(letters)


def _think_vg(place: str) -> DataError:
    return DataError(
        f"{place} is GEMeX-ThinkVG, another data set. Put GEMeX's four *_question.jsonl files in its place, from "
        "https://github.com/Awenbocc/GEMeX-Project."
    )
