"""The kind `choice`: which labels are one class, and how classes or a row's own options are offered."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import NamedTuple

from medtasks.benchmarks.common import choice_question
from medtasks.benchmarks.table.cells import asks_for_a_value, asks_yes_or_no, filled, first_alike, spelling
from medtasks.benchmarks.table.kinds import Entry, Kind, counted
from medtasks.core.errors import DataError, some
from medtasks.core.hashing import stable_random
from medtasks.parsing.spelling import words
from medtasks.parsing.yes_no import as_yes_no
from medtasks.protocol.hooks import Case, Order, Question
from medtasks.scoring.choice import Choice
from medtasks.sources.rows import Row, as_number
from medtasks.sources.tables import column_key

_REFERS_BACK = re.compile(r"^(?:none|neither|all|both) of (?:the (?:above|preceding)|above|these)\b", re.IGNORECASE)


class Offer(NamedTuple):
    """A row's own options, in the order of their columns."""

    options: tuple[str, ...]
    right: int


class OptionKind(Kind):
    """A choice among each row's own options."""

    def answers(self, rows: Sequence[Row]) -> list[Offer | None]:
        return list(map(self._offer, rows))

    def topic(self, question: str | None, answer: Offer) -> str:
        return "\n".join([question or "", *answer.options])

    def question(self, case: Case[Entry], order: Order) -> Question:
        """Show the options in their own order. Under `control=rotate`, "None of the above" keeps its place."""
        options, right = case.record.answer
        free = [index for index, text in enumerate(options) if not _REFERS_BACK.search(text)]
        moved = dict(zip(free, order.keep(free), strict=True))
        shown = [moved.get(index, index) for index in range(len(options))]
        choice = Choice.lettered([options[index] for index in shown], shown.index(right))
        return choice_question(self.view.pictures(case.record.scans), case.record.question, choice)

    def overview(self, answers: Sequence[Offer]) -> Iterator[str]:
        yield f"Right options: {counted(ascii_uppercase[offer.right] for offer in answers)}"

    def _offer(self, row: Row) -> Offer | None:
        """Read a row's options. Its answer is an option's text, the letter of its column, or that column's name."""
        columns = self.arguments.option_columns
        if not (answer := filled(row, self.column)):
            return None
        options = {position: text for position, column in enumerate(columns) if (text := filled(row, column))}
        if len(options) < 2:
            raise DataError(f"{row.place} has fewer than two options. Fill them in, or remove the row.")
        meant = [
            position
            for position, text in options.items()
            if spelling(answer) in (spelling(text), spelling(f"{ascii_uppercase[position]}. {text}"))
            or column_key(answer) in (ascii_uppercase[position].lower(), column_key(columns[position]))
        ]
        if len({spelling(options[position]) for position in meant}) != 1:
            raise row.error(self.column, "the text, the letter or the column's name of exactly one option")
        return Offer(tuple(options.values()), list(options).index(meant[0]))


class ClassKind(Kind):
    """A choice among the classes of all entries. An answer is a class's label."""

    _texts: Mapping[str, str] = {}  # each label's option
    _options: Sequence[str] = ()

    def answers(self, rows: Sequence[Row]) -> list[str | None]:
        column, declared = self.column, self.arguments.classes
        if not declared:
            return [(row.classes[column] if column in row.classes else filled(row, column)) or None for row in rows]
        labels = {cell: _declared_label(cell, declared) for cell in {row[column] for row in rows}}
        self._refuse_merged_decimals(labels)
        for row in rows:
            if labels[row[column]] is None and filled(row, column):
                raise row.error(column, f"one of {some(map(repr, declared), 20)}")
        return [labels[row[column]] for row in rows]

    def joined(self, first: str, second: str) -> str | None:
        return min(first, second) if spelling(first) == spelling(second) else None

    def learn(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        texts = self.arguments.classes or self._found_classes({entry.answer for entry in entries})
        if not self.arguments.ordered:
            texts = self._with_digits_worded(texts, {entry.question for entry in entries})
        self._texts, self._options = texts, sorted(set(texts.values()))
        self.context.facts["class_labels"] = dict(texts)
        found = f"{self.task} has {len(self._options):,} classes ({some(self._options)})"
        if len(self._options) < 2:
            raise DataError(f"{found}, and needs two or more. Check the labels, or list them under `classes`.")
        if len(self._options) > len(ascii_uppercase) and not self.arguments.choices:
            raise DataError(f"{found}, more than there are letters. Add `choices: 4` under `arguments:`.")
        self._scale = self._from_the_lowest() if self.arguments.ordered else ()

    def question(self, case: Case[Entry], order: Order) -> Question:
        right = self._texts[case.record.answer]
        wrong = [text for text in self._options if text != right]
        if self.arguments.choices:
            wrong = stable_random(case.key).sample(wrong, min(len(wrong), self.arguments.choices - 1))
        choice = replace(_offered(right, wrong, order), scale=self._scale).among(self._options)
        return choice_question(self.view.pictures(case.record.scans), case.record.question, choice)

    def describe(self, tested: Sequence[str]) -> None:
        present = set(map(self._texts.get, tested))
        if absent := [text for text in self._options if text not in present]:
            self.context.warn("absent_classes", f"No test image is of the class {some(absent)}.")

    def overview(self, answers: Sequence[str]) -> Iterator[str]:
        yield f"Classes: {counted(self._texts[label] for label in answers)}"

    def _found_classes(self, labels: Collection[str]) -> dict[str, str]:
        """Return each label's option. Labels that certainly say the same are one class. Those that may are refused."""
        sameness = as_yes_no if all(as_yes_no(label) is not None for label in labels) else spelling
        texts = {label: first.replace("_", " ") for label, first in first_alike(labels, sameness).items()}
        for text, other in first_alike(texts.values(), _likeness).items():
            if other != text:
                raise DataError(
                    f"{self.task}: the labels {other!r} and {text!r} may be one class or two. Spell them alike, or "
                    "list both under `classes`, with one text if they are one."
                )
        return texts

    def _refuse_merged_decimals(self, labels: Mapping[str, str | None]) -> None:
        """Raise if two cells such as 1.1 and 1.10, which differ as codes, were both read as one declared class."""
        decimals = [cell for cell, label in labels.items() if label and (as_number(cell) or 0) % 1]
        for cell, other in first_alike(decimals, labels.get).items():
            if other.replace(",", ".") != cell.replace(",", "."):
                raise DataError(
                    f"{self.task}: {other} and {cell} may be one class or two. List both under `classes`, in quotes."
                )

    def _with_digits_worded(self, texts: Mapping[str, str], questions: Collection[str]) -> Mapping[str, str]:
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
                f"{self.task}: the classes {first} and {second} tell a model nothing. Give their words under "
                f"`arguments:`, as in `classes: {{{first}: normal, {second}: fracture}}`."
            )
        return texts

    def _from_the_lowest(self) -> tuple[str, ...]:
        """Return ordered classes as they were declared, or else by their numbers."""
        if self.arguments.classes:
            return tuple(dict.fromkeys(self._texts.values()))
        if None in map(as_number, self._options):
            raise DataError(
                f"{self.task}: `ordered` needs `classes`, from the lowest to the highest of {some(self._options, 20)}."
            )
        return tuple(sorted(self._options, key=lambda text: as_number(text) or 0))


def _declared_label(cell: str, classes: Collection[str]) -> str | None:
    """Return the one of `classes` that a cell spells, or None."""
    if cell in classes:
        return cell
    said = as_yes_no(cell)  # it may stand for 1 or 0, but not for a grade among several
    likeness = _likeness(cell) if said is None else float(said) if len(classes) == 2 else None
    found = [label for label in classes if spelling(label) == spelling(cell)]
    found = found or [label for label in classes if _likeness(label) == likeness]
    return found[0] if len(found) == 1 else None


def _offered(right: str, wrong: Sequence[str], order: Order) -> Choice:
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
