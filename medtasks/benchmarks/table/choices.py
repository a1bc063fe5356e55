"""The kind `choice`: which labels are one class, and how classes or a row's own options are offered."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import Any, NamedTuple

from medtasks.benchmarks.table import cells
from medtasks.benchmarks.table.cells import asks_for_a_value, asks_yes_or_no, spelling
from medtasks.benchmarks.table.kinds import Entry, Kind, counted
from medtasks.core.errors import DataError, some
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.parsing.spelling import words
from medtasks.parsing.yes_no import as_yes_no
from medtasks.protocol.hooks import Case, Order, Question
from medtasks.scoring.choice import INSTRUCTION, Choice
from medtasks.sources.rows import Row, as_number
from medtasks.sources.tables import column_key


class Offer(NamedTuple):
    """A row's own options, in the order of their columns."""

    options: tuple[str, ...]
    right: int


def choice_question(images: Sequence[ImageRef], asked: str, choice: Choice) -> Question:
    return Question((*images, choice.asked(asked)), choice, instruction=INSTRUCTION)


class ChoiceKind(Kind):
    gold_type = Choice
    scoring = "choice.ChoiceScorer", ("accuracy",)

    _texts: Mapping[str, str] = {}  # each label's option
    _options: Sequence[str] = ()
    _scale: tuple[str, ...] = ()  # the options from the lowest, if they are ordered

    @classmethod
    def declared(cls, method: object, arguments: Mapping[str, Any]) -> dict[str, Any]:
        own = {"scorer": "choice.OptionScorer"} if arguments.get("option_columns") else {}
        ordered = {"metrics": ("accuracy", "kappa")} if arguments.get("ordered") else {}
        return super().declared(method, arguments) | own | ordered

    def answers(self, rows: Sequence[Row]) -> Sequence[str | Offer | None]:
        if self.arguments.option_columns:
            return list(map(self._offer, rows))
        if not (declared := self.arguments.classes):
            named = (row.classes.get(self.column) for row in rows)
            return [
                (cells.filled(r, self.column) if n is None else n) or None for r, n in zip(rows, named, strict=True)
            ]
        labels = {cell: declared_label(cell, declared) for cell in {row[self.column] for row in rows}}
        refuse_merged_decimals(labels, self.context.spec.name)
        for row in rows:
            if labels[row[self.column]] is None and cells.filled(row, self.column):
                raise row.error(self.column, f"one of {some(map(repr, declared), 20)}")
        return [labels[row[self.column]] for row in rows]

    def topic(self, question: str | None, answer: Any) -> str | None:
        return "\n".join([question or "", *answer.options]) if isinstance(answer, Offer) else question

    def joined(self, first: Any, second: Any) -> Any | None:
        is_spelt_alike = isinstance(first, str) and cells.spelling(first) == cells.spelling(second)
        return min(first, second) if is_spelt_alike else super().joined(first, second)

    def learn(self, entries: Sequence[Entry]) -> None:
        labels, task = {e.answer for e in entries if isinstance(e.answer, str)}, self.context.spec.name
        if not labels:
            return
        self._texts = self.arguments.classes or found_classes(labels, task)
        if not self.arguments.ordered:
            self._texts = worded_digits(self._texts, {entry.question for entry in entries}, task)
        self._options = sorted(set(self._texts.values()))
        self.context.facts["class_labels"] = dict(self._texts)
        found = f"{task} has {len(self._options):,} classes ({some(self._options)})"
        if len(self._options) < 2:
            raise DataError(f"{found}, and needs two or more. Check the labels, or list them under `classes`.")
        if len(self._options) > len(ascii_uppercase) and not self.arguments.choices:
            raise DataError(f"{found}, more than there are letters. Add `choices: 4` under `arguments:`.")
        if self.arguments.ordered:
            self._scale = in_order(list(self._texts.values()), bool(self.arguments.classes), task)

    def question(self, case: Case[Entry], order: Order) -> Question:
        entry = case.record
        if isinstance(offer := entry.answer, Offer):
            shown = kept_order(offer.options, order)
            choice = Choice.lettered([offer.options[index] for index in shown], shown.index(offer.right))
        else:
            right = self._texts[entry.answer]
            wrong = [text for text in self._options if text != right]
            if self.arguments.choices:
                wrong = stable_random(case.key).sample(wrong, min(len(wrong), self.arguments.choices - 1))
            choice = replace(offered(right, wrong, order), scale=self._scale).among(self._options)
        return choice_question(self.pictures(entry), entry.question, choice)

    def describe(self, tested: Sequence[Entry]) -> None:
        present = {self._texts.get(entry.answer) for entry in tested}
        if absent := [text for text in self._options if text not in present]:
            self.context.warn("absent_classes", f"No test image is of the class {some(absent)}.")

    def split_label(self, entry: Entry) -> str:
        return entry.answer if isinstance(entry.answer, str) else ""

    def overview(self, entries: Sequence[Entry]) -> Iterator[str]:
        if self._texts:
            yield f"Classes: {counted(Counter(self._texts[entry.answer] for entry in entries))}"
        else:
            yield f"Right options: {counted(Counter(ascii_uppercase[entry.answer.right] for entry in entries))}"

    def _offer(self, row: Row) -> Offer | None:
        """Read a row's options. Its answer is an option's text, the letter of its column, or that column's name."""
        columns = self.arguments.option_columns
        if not (answer := cells.filled(row, self.column)):
            return None
        options = {position: text for position, column in enumerate(columns) if (text := cells.filled(row, column))}
        if len(options) < 2:
            raise DataError(f"{row.place} has fewer than two options. Fill them in, or remove the row.")
        spelt, mark = cells.spelling(answer), column_key(answer)
        meant = [
            position
            for position, text in options.items()
            if spelt in (cells.spelling(text), cells.spelling(f"{ascii_uppercase[position]}. {text}"))
            or mark in (ascii_uppercase[position].lower(), column_key(columns[position]))
        ]
        if len({cells.spelling(options[position]) for position in meant}) != 1:
            raise row.error(self.column, "the text, the letter or the column's name of exactly one option")
        return Offer(tuple(options.values()), list(options).index(meant[0]))


_REFERS_BACK = re.compile(r"^(?:none|neither|all|both) of (?:the (?:above|preceding)|above|these)\b", re.IGNORECASE)


def found_classes(labels: Collection[str], task: str) -> dict[str, str]:
    """Return each label's option. Labels that certainly say the same are one class, and those that may are refused."""
    is_binary = all(as_yes_no(label) is not None for label in labels)
    first: dict[object, str] = {}
    texts = {
        label: first.setdefault(as_yes_no(label) if is_binary else spelling(label), label.replace("_", " "))
        for label in sorted(labels)
    }
    alike: dict[object, str] = {}
    for text in first.values():
        if (other := alike.setdefault(_likeness(text), text)) != text:
            raise DataError(
                f"{task}: the labels {other!r} and {text!r} may be one class or two. Spell them alike, or list both "
                "under `classes`, with one text if they are one."
            )
    return texts


def declared_label(cell: str, classes: Collection[str]) -> str | None:
    """Return the one of `classes` that a cell spells, or None."""
    if cell in classes:
        return cell
    said = as_yes_no(cell)  # it may stand for 1 or 0, but not for a grade among several
    likeness = _likeness(cell) if said is None else float(said) if len(classes) == 2 else None
    found = [label for label in classes if spelling(label) == spelling(cell)]
    found = found or [label for label in classes if _likeness(label) == likeness]
    return found[0] if len(found) == 1 else None


def refuse_merged_decimals(labels: Mapping[str, str | None], task: str) -> None:
    """Raise if two cells such as 1.1 and 1.10, which differ as codes, were both read as one declared class."""
    first: dict[str, str] = {}
    for cell, label in sorted(labels.items()):
        if label and as_number(cell) and not (as_number(cell) or 0.0).is_integer():
            other = first.setdefault(label, cell)
            if other.replace(",", ".") != cell.replace(",", "."):
                raise DataError(
                    f"{task}: {other} and {cell} may be one class or two. List both under `classes`, in quotes."
                )


def in_order(texts: Sequence[str], is_declared: bool, task: str) -> tuple[str, ...]:
    """Return ordered classes from the lowest: as they were declared, or else by their numbers."""
    if is_declared:
        return tuple(dict.fromkeys(texts))
    if any(as_number(text) is None for text in texts):
        raise DataError(
            f"{task}: `ordered` needs `classes`, from the lowest to the highest of {some(sorted(set(texts)), 20)}."
        )
    return tuple(sorted(set(texts), key=lambda text: as_number(text) or 0))


def worded_digits(texts: Mapping[str, str], questions: Collection[str], task: str) -> Mapping[str, str]:
    """Return the classes 1 and 0 as yes and no where the question takes those, or else refuse bare digits."""
    numbers = set(map(as_number, texts.values()))
    if None in numbers or len(numbers) != 2 or any(map(asks_for_a_value, questions)):
        return texts
    takes_yes_or_no = all(map(asks_yes_or_no, questions))
    if numbers == {0, 1} and takes_yes_or_no:
        return {label: "yes" if as_number(text) else "no" for label, text in texts.items()}
    if numbers == {0, 1} or takes_yes_or_no:
        first, second = sorted(set(texts.values()))[:2]
        raise DataError(
            f"{task}: the classes {first} and {second} tell a model nothing. Give their words under `arguments:`, as "
            f"in `classes: {{{first}: normal, {second}: fracture}}`."
        )
    return texts


def kept_order(options: Sequence[str], order: Order) -> list[int]:
    """Return the indices of a row's own options as they are shown. "None of the above" keeps its place."""
    free = [index for index, text in enumerate(options) if not _REFERS_BACK.search(text)]
    moved = dict(zip(free, order.keep(free), strict=True))
    return [moved.get(index, index) for index in range(len(options))]


def offered(right: str, wrong: Sequence[str], order: Order) -> Choice:
    """Return the options in a seeded order, with "None of the above" last.

    A class that is one of the letters stands at that letter, or the reply "B" to "A. B" could mean either.
    """
    texts, _ = order.place(right, wrong)
    if last := sorted(filter(_REFERS_BACK.search, texts)):
        free = [text for text in wrong if text not in last]
        first, *rest = free if right in last and free else [right, *free]
        texts = [text for text in order.place(first, rest)[0] if text not in last] + last
    letters = list(ascii_uppercase[: len(texts)])
    own = {text.upper(): text for text in texts if text.upper() in letters}
    others = iter(text for text in texts if text not in own.values())
    texts = [own[letter] if letter in own else next(others) for letter in letters]
    return Choice.lettered(texts, texts.index(right))


def _likeness(label: str) -> object:
    """Return one value for labels that a reader might take for the same, such as "Grade II" and "grade 2"."""
    if (number := as_number(label)) is not None:
        return number
    if (said := as_yes_no(label)) is not None and len(label) > 1:
        return float(said)
    found = words(label.replace("_", " "))
    return float(found[0]) if len(found) == 1 and found[0].isdecimal() else "".join(map(_apart, found)) or label


def _apart(word: str) -> str:
    """Let "ground glass" equal "groundglass", and keep "1 2" from "12"."""
    return word if word.isalpha() else f" {word} "
