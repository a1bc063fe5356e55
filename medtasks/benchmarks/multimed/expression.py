"""A withheld gene's level, from the cell's other genes and the gene's DNA."""

import heapq
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from medtasks.benchmarks.multimed.cells import SOURCE, Cell, CellHooks, level
from medtasks.core.errors import DataError, some
from medtasks.core.hashing import digest, stable_random
from medtasks.metrics.arrays import Floats
from medtasks.protocol.hooks import Case, Order, Question, Split
from medtasks.scoring.number import Level
from medtasks.sources import single_cell

PANEL = 50  # genes that may be asked
PROBED = 500  # training cells that choose them
SHOWN_BASES = 300
INSTRUCTION = "Answer with one number."
PROMPT = (
    "The gene {gene} was withheld from the list, whatever its level.{dna}\n"
    "What is the level of {gene} in this cell, on the same scale? "
)


class Expression(CellHooks):
    def cases(self, split: Split) -> Iterator[Case[Cell]]:
        return (self.case(cell, "expression") for cell in self.cells(split))

    def question(self, case: Case[Cell], order: Order) -> Question:
        gene = self._gene(case)
        profile = self.profile(case.record, gene)
        dna = f" Its DNA begins:\n{self._dna[gene][:SHOWN_BASES]}" if gene in self._dna else ""
        content = self.shown(case.record, profile, PROMPT.format(gene=gene, dna=dna) + INSTRUCTION)
        gold = Level(round(profile.withheld_level, 3), self._panel[gene])
        return Question(content, gold, {"gene": gene}, INSTRUCTION)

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
