"""The kinds of answer that a table can hold: how each is read, asked for and scored. See also `choices`."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Any, ClassVar

import numpy as np

from medtasks.benchmarks.common import instructed, short_question
from medtasks.benchmarks.table import cells
from medtasks.benchmarks.table.views import Scan, View
from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.files import prose
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.core.item import Attributes
from medtasks.media.images import filled_share, geometry, letterbox, slice_count
from medtasks.media.volumes import is_nifti
from medtasks.parsing.boxes import Box
from medtasks.parsing.yes_no import DIGITS, as_yes_no
from medtasks.protocol.hooks import Case, Context, LabelPrompt, Order, Question, Split
from medtasks.scoring.grounded import PROMPTED_SCALE, SHOWN_SIDE, Grounded
from medtasks.scoring.labels import Labels
from medtasks.scoring.number import Measurement
from medtasks.scoring.report import Report, report_scorer
from medtasks.scoring.short_answer import ShortAnswer
from medtasks.sources.questions import is_yes_or_no
from medtasks.sources.rows import Row, as_number
from medtasks.sources.tables import column_key


@dataclass(frozen=True, slots=True)
class Entry:
    """One question about some scans, with its answer as its kind read it."""

    scans: tuple[Scan, ...]
    answer: Any
    source_id: str
    question: str = ""  # empty for the kind's own wording
    topic: str | None = None  # tells apart the entries of one image, where each has a question of its own
    patient: str = ""  # empty where the source has no ids
    split: Split = "test"
    attributes: Attributes = field(default_factory=dict)

    @property
    def name(self) -> str:
        return " + ".join(scan.name for scan in self.scans)

    @property
    def key(self) -> str:
        return self.name if self.topic is None else f"{self.name}/{digest(self.topic)[:16]}/1"


class Kind(ABC):
    """A kind of answer: how it is read from a table, and asked for."""

    instruction: ClassVar[str]

    def __init__(self, context: Context, arguments: Any) -> None:
        self.context = context
        self.task = context.spec.name
        self.arguments = arguments
        self.view = View(context, arguments.slices, arguments.window)

    @abstractmethod
    def answers(self, rows: Sequence[Row]) -> Sequence[Any]:
        """Return each row's answer, or None where it has none."""

    @abstractmethod
    def overview(self, answers: Sequence[Any]) -> Iterable[str]:
        """Return lines that sum up these answers."""

    def question(self, case: Case[Entry], order: Order) -> Question:
        entry = case.record
        return instructed(self.view.pictures(entry.scans), entry.question, self.instruction, entry.answer)

    def asked(self, row: Row) -> str:
        """Return a row's question, or "" for the kind's own wording."""
        column = self.arguments.asked_in
        return prose(row[column]) if column else self.arguments.question or ""

    def topic(self, question: str | None, answer: Any) -> str | None:
        """Return what tells an entry from others of its image, given its row's own question, if it has one."""
        return question

    def joined(self, first: Any, second: Any) -> Any | None:
        """Return the answer of two rows that ask the same about one image, or None if they disagree."""
        return first if first == second else None

    def learn(self, entries: Sequence[Entry]) -> None:
        """Take note of the entries of every split, before any is asked."""
        return None

    def describe(self, tested: Sequence[Any]) -> None:
        """Add to the result what a reader must know about the test's answers."""
        return None

    @property
    def column(self) -> str:
        """The column that holds the answer."""
        return str(self.arguments.answer_columns[0])


def default_scoring(arguments: Mapping[str, Any], method: object = None) -> tuple[str, tuple[str, ...]]:
    """Return the Scorer and the main metrics that a task's arguments call for. They have not been checked yet."""
    match arguments.get("kind"):
        case "labels" if method == "likelihood":
            return "probabilities.TableProbabilityScorer", ("auroc", "auprc", "brier")
        case "labels":
            return "labels.TableScorer", ("auroc", "f1")
        case "short_answer":
            return "short_answer.ShortAnswerScorer", ("accuracy", "closed_accuracy", "open_accuracy")
        case "number":
            return "measurement.MeasurementScorer", ("mae", "pearson")
        case "report":
            return report_scorer(arguments.get("subject")), ("cider", "bleu_4", "rouge_l", "meteor", "finding_f1")
        case "boxes":
            return "boxes.BoxScorer", ("v_f1", "v_score")
    scorer = "choice.OptionScorer" if arguments.get("option_columns") else "choice.ChoiceScorer"
    return scorer, ("accuracy", "kappa") if arguments.get("ordered") else ("accuracy",)


def counted(names: Iterable[str], most: int = 30) -> str:
    """Return such a text as "normal 12, fracture 3", with the commonest first."""
    return some((f"{name} {count:,}" for name, count in Counter(names).most_common()), most)


_FIELD = "{label}"
_FINDINGS_QUESTION = "This {subject} may have no finding, one or several. Which of these findings does it show?"
_LIST = "Answer briefly."
_EACH = "Answer with a line for each finding: its name, a colon, and yes or no."


class LabelKind(Kind):
    def answers(self, rows: Sequence[Row]) -> list[Labels | None]:
        self.context.facts["label_columns"] = self._columns
        truths = list(zip(*cells.truths(rows, list(self._columns.values()), self.arguments.values), strict=True))
        golds = {row: Labels(dict(zip(self._columns, row, strict=True))) for row in set(truths) if set(row) != {None}}
        return list(map(golds.get, truths))

    def question(self, case: Case[Entry], order: Order) -> Question:
        names = [label.replace("_", " ") for label in order.keep(list(self._columns))]
        asked = self.arguments.question or _FINDINGS_QUESTION.format(subject=self.arguments.subject)
        if _FIELD in asked:
            lines, instruction = [asked.replace(_FIELD, _in_a_sentence(name)) for name in names], _EACH
        else:
            lines, instruction = [asked, ("; " if "," in "".join(names) else ", ").join(names)], _LIST
        return instructed(self.view.pictures(case.record.scans), "\n".join(lines), instruction, case.record.answer)

    def label_prompt(self, label: str) -> LabelPrompt:
        subject, asked = self.arguments.subject, self.arguments.question or ""
        if _FIELD not in asked:
            asked = f"{asked}\nDoes this {subject} show {_FIELD}?".lstrip()
        one = f"{'an' if subject[0].lower() in 'aeiou' or subject.startswith(('MR', 'X-')) else 'a'} {subject}"
        present, absent = self.arguments.captions or (f"{one} showing {_FIELD}", f"{one} showing no {_FIELD}")
        name = _in_a_sentence(label.replace("_", " "))
        return LabelPrompt(*(text.replace(_FIELD, name) for text in (asked, present, absent)))

    def describe(self, tested: Sequence[Labels]) -> None:
        if unknown := {label: count[None] for label, count in self._counts(tested).items() if count[None]}:
            self.context.facts["labels_left_out"] = unknown
            listed = some((f"{count:,} of {label}" for label, count in unknown.items()), 30)
            self.context.note(f"Blank or uncertain cells are left out for their label alone: {listed}.")

    def overview(self, answers: Sequence[Labels]) -> Iterator[str]:
        for label, count in self._counts(answers).items():
            yield f"{label}: {count[True]:,} present, {count[False]:,} absent, {count[None]:,} blank or uncertain"

    def _counts(self, answers: Sequence[Labels]) -> dict[str, Counter[bool | None]]:
        return {label: Counter(answer.present[label] for answer in answers) for label in self._columns}

    @cached_property
    def _columns(self) -> dict[str, str]:
        """The column of each label. `classes` gives a column other words."""
        columns = self.arguments.answer_columns
        words = {column_key(column): text for column, text in self.arguments.classes.items()}
        if others := [name for name in self.arguments.classes if column_key(name) not in map(column_key, columns)]:
            raise OptionError(f"{self.task}: `classes` renames {some(others)}, which `answer_column` does not list.")
        named = {words.get(column_key(column), column): column for column in columns}
        if len(named) < len(columns):
            raise OptionError(f"{self.task}: `classes` gives two labels one name. Give each its own.")
        if not all(_FIELD in caption for caption in self.arguments.captions or ()):
            raise OptionError(f"{self.task}: each of the two `captions` needs {_FIELD}.")
        return named


def _in_a_sentence(name: str) -> str:
    """Return "Pleural Effusion" in lower case, and "COPD" or "Type B" with its capitals."""
    return " ".join(
        word.lower() if len(word) > 1 and word.istitle() and word.isalpha() else word for word in name.split()
    )


class ShortAnswerKind(Kind):
    def answers(self, rows: Sequence[Row]) -> list[ShortAnswer | None]:
        answers = list(map(self._answer, rows))
        is_binary = {cells.spelling(each.answer) for each in answers if each} == {"0", "1"}
        if is_binary and not any(cells.asks_for_a_value(self.asked(row)) for row in rows):
            raise DataError(
                f"{rows[0].path}: every answer is 1 or 0. If they mean yes and no, write those words or word the "
                'question as "Is there …?". If they are counts, use `kind: number`.'
            )
        return answers

    def joined(self, first: ShortAnswer, second: ShortAnswer) -> ShortAnswer | None:
        is_alike = (cells.spelling(first.answer), first.closed) == (cells.spelling(second.answer), second.closed)
        return min(first, second, key=lambda each: each.answer) if is_alike else None

    def question(self, case: Case[Entry], order: Order) -> Question:
        return short_question(self.view.pictures(case.record.scans), case.record.answer)

    def overview(self, answers: Sequence[ShortAnswer]) -> Iterator[str]:
        yield f"Answers: {counted((cells.spelling(each.answer) for each in answers), 10)}"

    def _answer(self, row: Row) -> ShortAnswer | None:
        if not (text := cells.filled(row, self.column)):
            return None
        if cells.spelling(text) in DIGITS and cells.asks_yes_or_no(self.asked(row)):
            text = "yes" if DIGITS[cells.spelling(text)] else "no"
        if (said := as_yes_no(text)) is not None and not is_yes_or_no(text):
            text = "yes" if said else "no"
        column = self.arguments.kind_column
        closed = row.choice(column, {"closed": True, "open": False}) if column else said is not None
        return ShortAnswer(self.asked(row), text, closed, self.context.spec.sources[0])


_PERCENT = re.compile(r"(?<!\d)(?<!\d )%|\bpercent(?:age)?\b", re.IGNORECASE)


class NumberKind(Kind):
    instruction = "Answer with one number."

    def answers(self, rows: Sequence[Row]) -> list[Measurement | None]:
        answers = list(map(self._answer, rows))
        in_percent = [as_number(row[self.column]) for row in rows if _PERCENT.search(self.asked(row))]
        if (bare := [abs(number) for number in in_percent if number]) and max(bare) <= 1 and min(bare) < 1:
            raise DataError(
                f"{rows[0].path}: the question asks for a percentage, and no answer is above 1. Write 0.45 as 45% or "
                "as 0.45%, whichever it means, or ask for it as a fraction."
            )
        return answers

    def overview(self, answers: Sequence[Measurement]) -> Iterator[str]:
        numbers = [answer.value for answer in answers]
        yield f"Answers: {min(numbers):g} to {max(numbers):g}, with a median of {median(numbers):g}"

    def _answer(self, row: Row) -> Measurement | None:
        asked = self.asked(row)
        return Measurement(cells.quantity(row, self.column, asked), asked) if cells.filled(row, self.column) else None


class ReportKind(Kind):
    instruction = "Write one paragraph with no heading."

    def answers(self, rows: Sequence[Row]) -> list[Report | None]:
        texts = (cells.stated(row, self.column).replace("_x000D_", "") for row in rows)  # Excel's carriage return
        return [Report(text) if text else None for text in texts]

    def asked(self, row: Row) -> str:
        return super().asked(row) or f"Write the findings of the report for this {self.arguments.subject}."

    def overview(self, answers: Sequence[Report]) -> Iterator[str]:
        reports = [answer.text for answer in answers]
        words = median(len(report.split()) for report in reports)
        yield f"Reports: {len(set(reports)):,} distinct, with a median of {words:g} words"


Boxes = tuple[Box, ...]

_NUMBER = r"-?\d{1,9}(?:\.\d{1,20})?"
_EDGES = r"[,\s]{1,9}".join([f"({_NUMBER})"] * 4)
_BOX = re.compile(rf"[\[(\s]{{0,9}}{_EDGES}(?![\d.])[\])\s]{{0,9}}[,;|]?")
_NO_BOX = ("[]", "[[]]", "none", "no box")
_SLACK = 0.01  # the share of a side by which a drawn box may pass the image's edge


class BoxKind(Kind):
    instruction = (
        "Give a box for each region, in this form: [[x1, y1, x2, y2]]. If there is none, reply []. Coordinates run "
        f"from 0 to {PROMPTED_SCALE} across the whole square picture, from its top left corner."
    )

    def answers(self, rows: Sequence[Row]) -> list[Boxes | None]:
        return list(map(self._boxes, rows))

    def joined(self, first: Boxes, second: Boxes) -> Boxes | None:
        """A table may have a row for each box."""
        return tuple(sorted({*first, *second})) if bool(first) == bool(second) else None

    def question(self, case: Case[Entry], order: Order) -> Question:
        entry, path = case.record, case.files[0]
        if is_nifti(path) or slice_count(case.files) > 1:
            raise DataError(f"{path} is part of a volume or a clip, and a box needs one image. Name that image.")
        (width, height), turned = geometry(path)
        across, down = (width, height) if self.arguments.box_units == "pixels" else (1, 1)
        filled = filled_share(path)
        boxes = []
        for x1, y1, x2, y2 in entry.answer:
            shares = x1 / across, y1 / down, x2 / across, y2 / down
            if min(shares) < -_SLACK or max(shares) > 1 + _SLACK:
                raise DataError(
                    f"{path} is {width} by {height} pixels, and the box from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}) "
                    "leaves it. Check `box_format` and `box_units`, and that the image was not resized."
                )
            xs, ys = zip(turned.point(*shares[:2]), turned.point(*shares[2:]), strict=True)
            edges = np.clip([min(xs), min(ys), max(xs), max(ys)], 0, 1)
            boxes.append(tuple((0.5 + (edges - 0.5) * np.tile(filled, 2)).tolist()))  # in the letterboxed square
        gold = Grounded("open", entry.question, {}, "", "", tuple(boxes), filled, "", "")
        return instructed([ImageRef.of(letterbox, path, side=SHOWN_SIDE)], entry.question, self.instruction, gold)

    def learn(self, entries: Sequence[Entry]) -> None:
        edges = [edge for entry in entries for box in entry.answer for edge in box]
        if edges and max(edges) <= 1 and self.arguments.box_units == "pixels":
            raise DataError(f"{self.task}: every box lies within one pixel. Add `box_units: fractions`.")

    def describe(self, tested: Sequence[Boxes]) -> None:
        form = "x, y, width and height" if self._is_sized else "two corners"
        self.context.note(f"The table's boxes were read as {form}, in {self.arguments.box_units} of each image.")

    def overview(self, answers: Sequence[Boxes]) -> Iterator[str]:
        yield f"Boxes: {sum(map(len, answers)):,}, and {answers.count(()):,} items with none"

    @property
    def _is_sized(self) -> bool:
        """Whether a box is a corner and a size. Without `box_format`, a column named for the width says so."""
        has_width = any(column_key(name).endswith(("w", "width")) for name in self.arguments.answer_columns[2:3])
        return bool(self.arguments.box_format == "xywh" or (has_width and not self.arguments.box_format))

    def _boxes(self, row: Row) -> Boxes | None:
        columns, cell = self.arguments.answer_columns, cells.filled(row, self.column)
        if cell.lower() in _NO_BOX:
            return ()
        if not any(cells.stated(row, column) for column in columns):
            return None
        if len(columns) > 1:
            found = [list(map(row.number, columns))]
        elif _BOX.sub("", cell).strip():
            raise row.error(self.column, "boxes such as [[10, 20, 110, 90]], or [] for none")
        else:
            found = [list(map(float, numbers)) for numbers in _BOX.findall(cell)]
        boxes = {(x, y, x + a, y + b) if self._is_sized else (x, y, a, b) for x, y, a, b in found}
        if any(x2 <= x1 or y2 <= y1 for x1, y1, x2, y2 in boxes):
            raise DataError(
                f"{row.place}: a box has no area. Correct it, or if it gives a size, add `box_format: xywh`."
            )
        return tuple(sorted(boxes))
