"""A cell's type, from its most expressed genes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from string import ascii_uppercase
from typing import Any, ClassVar

from medtasks.benchmarks.common import held_out
from medtasks.benchmarks.multimed.cells import Cell, CellHooks, CellOptions
from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.hashing import stable_random
from medtasks.core.options import Options, option
from medtasks.protocol.hooks import Case, Order, Question, Split
from medtasks.scoring.choice import INSTRUCTION, Choice
from medtasks.sources.single_cell import CellFile

MOST_OPTIONS = len(ascii_uppercase)
UNSEEN_SHARE = 1 / 3


class CellTypeOptions(CellOptions):
    cell_type_column: str | None = option(
        None, "items", "the column of obs with the cell type, in place of cell_type or bulk_labels"
    )


class UnseenOptions(CellTypeOptions):
    unseen_cell_type: str | tuple[str, ...] = option(
        (), "items", "the cell types that are tested and never shown, in place of a fixed third: a name or a list"
    )


class CellType(CellHooks):
    options_type: ClassVar[type[Options]] = CellTypeOptions

    def cases(self, split: Split) -> Iterator[Case[Cell]]:
        return (self.case(cell, "type") for cell in self.cells(split) if self.label(cell))

    def question(self, case: Case[Cell], order: Order) -> Question:
        cell, label, profile = case.record, self.label(case.record), self.profile(case.record)
        others = [other for other in self.offered(label) if other != label]
        if len(others) >= MOST_OPTIONS:
            others = stable_random(case.key).sample(others, MOST_OPTIONS - 1)
        choice = Choice.lettered(*order.place(label, others)).among(self.types)
        content = self.shown(cell, profile, choice.asked("Which type of cell is it?"))
        return Question(content, choice, {"cell_type": label, "options": choice.options}, INSTRUCTION)

    def raw_input(self, case: Case[Cell]) -> Mapping[str, Any]:
        return self.profile(case.record).raw_input()

    def label(self, cell: Cell) -> str:
        return self._labels[cell.file][cell.row]

    def offered(self, label: str) -> Sequence[str]:
        """The types that an item with this label may offer."""
        return self.types

    @cached_property
    def types(self) -> Sequence[str]:
        types = sorted({label for labels in self._labels.values() for label in labels} - {""})
        if len(types) < 2:
            raise DataError(
                f"{some(file.path for file in self.files)}: fewer than two cell types are named ({some(types)}). "
                "Name another column with --metadata cell_type_column=NAME."
            )
        return types

    @cached_property
    def _labels(self) -> dict[CellFile, list[str]]:
        names = [self.options.cell_type_column] if self.options.cell_type_column else ["cell_type", "bulk_labels"]
        columns = {file: file.required_column("cell_type_column", *names) for file in self.files}
        if unlabelled := sum(labels.count("") for labels in columns.values()):
            self.context.note(f"{unlabelled:,} cells have no type, and are left out.")
        spelling = {label.lower(): label for label in sorted(set().union(*columns.values()))}
        return {file: [spelling[label.lower()] for label in labels] for file, labels in columns.items()}


class UnseenCellType(CellType):
    """Asks only about types that no example or exported training item shows or offers."""

    options_type = UnseenOptions

    def cases(self, split: Split) -> Iterator[Case[Cell]]:
        asked = self._unseen if split == "test" else set(self.types) - self._unseen
        return (self.case(cell, "type") for cell in self.cells(split) if self.label(cell) in asked)

    def offered(self, label: str) -> Sequence[str]:
        return self.types if label in self._unseen else [name for name in self.types if name not in self._unseen]

    @cached_property
    def _unseen(self) -> set[str]:
        tested = {label.lower(): label for cell in self.cells("test") if (label := self.label(cell))}
        given = self.options.unseen_cell_type
        if isinstance(given, str):  # a type's own name may hold a plus, as in "CD19+ B"
            given = [given] if given.strip().lower() in tested else given.split("+")
        names = {name.strip().lower() for name in given} or held_out(dict.fromkeys(tested, ""), UNSEEN_SHARE)
        remedy = f"Give unseen_cell_type some of: {some(sorted(tested.values()), 100, '; ')}."
        if unknown := sorted(names - tested.keys()):
            raise OptionError(f"No test cell has the type {some(map(repr, unknown))}. {remedy}")
        if len(names) == len(self.types):
            raise OptionError(f"unseen_cell_type names every type, which leaves none to learn from. {remedy}")
        unseen = self.context.facts["unseen"] = sorted(tested[name] for name in names)
        self.context.note(f"Only these types are tested, and no example shows them: {some(unseen, 10, '; ')}.")
        return set(unseen)
