"""What the single-cell tasks share: the cells, their split, and how one is shown."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from medtasks.benchmarks.common import held_out
from medtasks.benchmarks.multimed.inputs import InputOptions, SignalHooks
from medtasks.core.images import ImageRef
from medtasks.core.item import Attributes
from medtasks.core.options import Options, option
from medtasks.media.charts import gene_bars
from medtasks.metrics.arrays import Floats, Indices, ratio
from medtasks.protocol.hooks import Case, Part, Split
from medtasks.sources import single_cell
from medtasks.sources.rows import known, of_cells
from medtasks.sources.single_cell import CellFile, Expression

SOURCE = "single_cell"
SHOWN_GENES = 40
DEPTH = 10_000


class CellOptions(InputOptions):
    tissue_column: str | None = option(None, "items", "the column of obs with the tissue, in place of tissue")
    donor_column: str | None = option(None, "items", "the column of obs with the donor, in place of donor_id")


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

    expression: Expression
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

    def picture(self) -> ImageRef:
        return ImageRef.of(gene_bars, genes=list(self.top), levels=list(self.top.values()), unit=self.unit)

    def listed(self) -> str:
        return ", ".join(f"{gene} {value:.2f}" for gene, value in self.top.items()) or "none"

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
        text = (
            f"These are the most expressed genes of a single cell{origin}, without mitochondrial and ribosomal genes "
            f"and MALAT1. Levels are in {profile.unit}.\n{profile.listed()}"
        )
        return self.content([profile.picture()], "", text, f"\n{question}")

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
            columns = (
                self._column(file, "donor_id", "donor_column"),
                self._column(file, "tissue", "tissue_column"),
                self._column(file, "sex"),
            )
            cells += [Cell(file, row, *annotations) for row, annotations in enumerate(zip(*columns, strict=True))]
        return cells

    def _column(self, file: CellFile, usual: str, option: str = "") -> list[str]:
        if option and (named := getattr(self.options, option)):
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
