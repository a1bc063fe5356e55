"""The tasks on single cells: a cell's type from its most expressed genes, and a withheld gene's level."""

import heapq
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from string import ascii_uppercase
from typing import Any, ClassVar, Self

import numpy as np

from medtasks.benchmarks.common import held_out, names_in
from medtasks.benchmarks.multimed.signals import InputOptions, SignalHooks
from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.hashing import digest, stable_random
from medtasks.core.images import ImageRef
from medtasks.core.item import Attributes
from medtasks.core.options import Options, option
from medtasks.media.charts import gene_bars
from medtasks.metrics.arrays import Floats, Indices, ratio
from medtasks.protocol.hooks import Case, Order, Part, Question, Split
from medtasks.scoring.choice import INSTRUCTION, Choice
from medtasks.scoring.number import Level
from medtasks.sources import single_cell
from medtasks.sources.rows import known, of_cells
from medtasks.sources.single_cell import CellFile

SOURCE = "single_cell"
SHOWN_GENES = 40
DEPTH = 10_000
MOST_OPTIONS = len(ascii_uppercase)
UNSEEN_SHARE = 1 / 3
PANEL = 50  # genes whose level may be asked
PROBED = 500  # training cells that choose them
SHOWN_BASES = 300


class CellOptions(InputOptions):
    tissue_column: str | None = option(None, "items", "the column of obs with the tissue, in place of tissue")
    donor_column: str | None = option(None, "items", "the column of obs with the donor, in place of donor_id")


class CellTypeOptions(CellOptions):
    cell_type_column: str | None = option(
        None, "items", "the column of obs with the cell type, in place of cell_type or bulk_labels"
    )


class UnseenOptions(CellTypeOptions):
    unseen_cell_type: str | tuple[str, ...] = option(
        (), "items", "the cell types that are tested and never shown, in place of a fixed third: a name or a list"
    )


@dataclass(frozen=True, slots=True)
class Cell:
    file: CellFile
    row: int
    donor: str
    tissue: str
    sex: str

    @property
    def name(self) -> str:
        return self.file.names[self.row]


@dataclass(frozen=True)
class Profile:
    """A cell's levels. A withheld gene has no part in them, not even in the total that they are divided by."""

    expression: single_cell.Expression
    columns: Indices  # of the genes that are not 0, which are few
    levels: Floats
    withheld: str | None
    withheld_level: float

    @classmethod
    def of(cls, cell: Cell, withheld: str | None = None) -> Self:
        expression = cell.file.expression
        values, hidden = expression.of(cell.row), np.zeros(1)
        if withheld is not None:
            column = expression.column_of[withheld]
            hidden[0], values[column] = values[column], 0
        columns = np.flatnonzero(values != 0)
        levels = values[columns]
        if expression.scale != "scaled":
            levels, hidden = level(levels, levels.sum()), level(hidden, levels.sum())
        return cls(expression, columns, levels, withheld, float(hidden[0]))

    @property
    def unit(self) -> str:
        return "z-scores" if self.expression.scale == "scaled" else f"ln(1 + counts per {DEPTH:,})"

    @cached_property
    def top(self) -> dict[str, float]:
        """The most expressed genes. Ties go by name, so that the order of a file's columns does not matter."""
        listed = (self.levels > 0) & ~self.expression.ubiquitous[self.columns]
        listed &= self.levels >= np.sort(self.levels[listed])[-SHOWN_GENES:].min(initial=np.inf)
        genes, levels = self.expression.genes[self.columns[listed]], self.levels[listed]
        order = np.lexsort((genes, -levels))[:SHOWN_GENES]
        top: dict[str, float] = {}
        for gene, value in zip(genes[order].tolist(), levels[order].round(2).tolist(), strict=True):
            top.setdefault(sys.intern(gene), value)  # every item keeps these names
        return top

    def raw_input(self) -> Mapping[str, Any]:
        genes = self.expression.genes
        levels, kept = np.zeros(len(genes), np.float32), genes != self.withheld
        levels[self.columns] = self.levels
        return {"expression": levels[kept], "genes": genes[kept]}


def level(values: Floats, total: Floats | float) -> Floats:
    return np.log1p(DEPTH * ratio(values, total, otherwise=0))


@cache  # an atlas has millions of cells, and few combinations
def _attributes(tissue: str, sex: str) -> Attributes:
    return {**known(organ=tissue), **of_cells(sex=sex)}


class CellHooks(SignalHooks[Cell]):
    options_type: ClassVar[type[Options]] = CellOptions
    in_place_of_text = "The chart shows the most expressed genes of a single cell."

    def case(self, cell: Cell, asked: str) -> Case[Cell]:
        key = f"{SOURCE}/{cell.file.path.name.lower()}/{cell.name}"
        return Case(
            key=f"{key}/{asked}",
            patient=self._patient(cell),
            sources=(SOURCE,),
            files=(cell.file.path,),
            record=cell,
            pictures=(key,),
            source_id=cell.name if len(self.files) == 1 else f"{cell.file.path.name}/{cell.name}",
            attributes=_attributes(cell.tissue, cell.sex),
        )

    def cells(self, split: Split) -> list[Cell]:
        """Return a split's cells. It ignores labels, so a training cell of one task is a test cell of no other."""
        return [cell for cell in self._cells if (self._patient(cell) in self._tested) == (split == "test")]

    def shown(self, cell: Cell, profile: Profile, question: str) -> tuple[Part, ...]:
        """Return a cell's picture and text, then the question. Its tissue is a clue, so it is part of the input."""
        origin = f" from {cell.tissue}" if cell.tissue else ""
        listed = ", ".join(f"{gene} {value:.2f}" for gene, value in profile.top.items()) or "none"
        text = (
            f"These are the most expressed genes of a single cell{origin}, without mitochondrial and ribosomal genes "
            f"and MALAT1. Levels are in {profile.unit}.\n{listed}"
        )
        picture = ImageRef.of(gene_bars, genes=list(profile.top), levels=list(profile.top.values()), unit=profile.unit)
        return self.content([picture], "", text, f"\n{question}")

    @cached_property
    def profile(self) -> Callable[..., Profile]:
        """`Profile.of`, which remembers the last few."""
        return lru_cache(maxsize=4)(Profile.of)

    @cached_property
    def files(self) -> Sequence[CellFile]:
        return list(self.read_each(single_cell.files(self.context.folder(SOURCE)), self._open))

    def _open(self, path: Path) -> CellFile:
        file = CellFile(path)
        expression = file.expression
        self.context.facts.setdefault("matrices", []).append(f"{expression.name} ({expression.scale})")
        if expression.scale == "scaled":
            self.context.note("A file holds only scaled values, so its cells are shown as z-scores.")
        return file

    @cached_property
    def _cells(self) -> list[Cell]:
        self.context.note("The cells are the user's own: compare scores only at equal fingerprints.")
        cells = []
        for file in self.files:
            donors = self._column(file, "donor_column", "donor_id")
            tissues, sexes = self._column(file, "tissue_column", "tissue"), self._column(file, "", "sex")
            cells += [Cell(file, row, *about) for row, about in enumerate(zip(donors, tissues, sexes, strict=True))]
        return cells

    def _column(self, file: CellFile, option: str, usual: str) -> list[str]:
        """Return the column that an option names, or else the usual one, or else blanks."""
        if named := getattr(self.options, option, None):
            return file.required_column(option, named)
        return file.column(usual) or [""] * len(file.names)

    @cached_property
    def _by_donor(self) -> bool:
        by_donor = len({cell.donor for cell in self._cells} - {""}) > 1
        if not by_donor:
            self.context.note(
                "The data names fewer than two donors, so each cell stands in for a patient, and one donor's cells "
                "are on both sides of the split. If a column names the donors, pass it as donor_column."
            )
        elif not all(cell.donor for cell in self._cells):
            self.context.note("Cells with no donor count as one further donor's.")
        return by_donor

    def _patient(self, cell: Cell) -> str:
        return f"{SOURCE}/{cell.donor if self._by_donor else cell.name}"

    @cached_property
    def _tested(self) -> set[str]:
        return held_out(dict.fromkeys(map(self._patient, self._cells), ""))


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
        is_one = str(given).strip().lower() in tested  # a type's own name may hold a plus, as in "CD19+ B"
        names = set(names_in([given] if is_one else given)) or held_out(dict.fromkeys(tested, ""), UNSEEN_SHARE)
        remedy = f"Give unseen_cell_type some of: {some(sorted(tested.values()), 100, '; ')}."
        if unknown := sorted(names - tested.keys()):
            raise OptionError(f"No test cell has the type {some(map(repr, unknown))}. {remedy}")
        if len(names) == len(self.types):
            raise OptionError(f"unseen_cell_type names every type, which leaves none to learn from. {remedy}")
        unseen = self.context.facts["unseen"] = sorted(tested[name] for name in names)
        self.context.note(f"Only these types are tested, and no example shows them: {some(unseen, 10, '; ')}.")
        return set(unseen)


class Expression(CellHooks):
    def cases(self, split: Split) -> Iterator[Case[Cell]]:
        return (self.case(cell, "expression") for cell in self.cells(split))

    def question(self, case: Case[Cell], order: Order) -> Question:
        gene = self._gene(case)
        profile = self.profile(case.record, gene)
        dna = f" Its DNA begins:\n{self._dna[gene][:SHOWN_BASES]}" if gene in self._dna else ""
        instruction = "Answer with one number."
        asked = (
            f"The gene {gene} was withheld from the list, whatever its level.{dna}\n"
            f"What is the level of {gene} in this cell, on the same scale? {instruction}"
        )
        gold = Level(round(profile.withheld_level, 3), self._panel[gene])
        return Question(self.shown(case.record, profile, asked), gold, {"gene": gene}, instruction)

    def raw_input(self, case: Case[Cell]) -> Mapping[str, Any]:
        gene = self._gene(case)
        return {**self.profile(case.record, gene).raw_input(), "dna": self._dna.get(gene)}

    def _gene(self, case: Case[Cell]) -> str:
        """Draw the gene to ask about, without regard to the cell's levels."""
        return stable_random(case.key).choice(list(self._panel))

    @cached_property
    def _panel(self) -> dict[str, float]:
        """The genes that vary most among training cells, with their mean levels there."""
        cells = heapq.nsmallest(PROBED, self.cells("train"), key=lambda cell: digest("probe", cell.name))
        first, *others = (file.expression for file in self.files)
        shared = set(first.column_of).intersection(*(other.column_of for other in others))
        genes = sorted(gene for gene in shared if not first.ubiquitous[first.column_of[gene]])
        paths = some(file.path for file in self.files)
        if len({file.expression.scale == "scaled" for file in self.files}) > 1:
            raise DataError(f"{paths}: only some hold just scaled values, and one r cannot span both. Remove those.")
        if not cells or not genes:
            raise DataError(f"{paths}: there is no training cell, or no gene that each file has once. Use other files.")
        columns = {file: np.array([file.expression.column_of[gene] for gene in genes]) for file in self.files}
        levels = np.array([_as_if_withheld(cell)[columns[cell.file]].astype(np.float32) for cell in cells])
        varied = np.argsort(-levels.var(axis=0).round(4), kind="stable")[: min(PANEL, 1 + len(genes) // 4)]
        return {genes[column]: round(float(levels[:, column].mean()), 3) for column in sorted(varied)}

    @cached_property
    def _dna(self) -> dict[str, str]:
        dna = single_cell.read_genes(self.context.folder(SOURCE), self._panel)
        self.context.note(f"FASTA files give the DNA of {len(dna)} of the {len(self._panel)} genes that may be asked.")
        return dna


def _as_if_withheld(cell: Cell) -> Floats:
    """The level that each gene would have as the withheld one."""
    values = cell.file.expression.of(cell.row)
    return values if cell.file.expression.scale == "scaled" else level(values, values.sum() - values)
