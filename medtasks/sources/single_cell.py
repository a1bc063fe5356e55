"""Single cells from the user's .h5ad files, one cell at a time, and their genes' DNA from FASTA files."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from medtasks.core.errors import DataError, require, some
from medtasks.core.files import read_text
from medtasks.media.decoding import decoding
from medtasks.sources import h5ad, layout
from medtasks.sources.attributes import numbered_repeats
from medtasks.sources.tables import plain

Scale = Literal["linear", "logarithmic", "scaled"]

_MATRICES = {"X": "var", "raw/X": "raw/var", "raw.X": "raw.var", "layers/counts": "var"}
_SYMBOLS = ("feature_name", "gene_symbols", "gene_symbol", "gene_name")
_NO_VALUE = frozenset({"", "unknown", "nan", "na", "n/a", "none", "unassigned"})
_UBIQUITOUS = re.compile(r"MT-.+|RP[LS]\d+[AXYL]?|RPLP\d|RPSA|MALAT1", re.IGNORECASE)
_PROBED = 64  # cells whose values tell the scale
_GREATEST_LOGARITHM = 20


@dataclass(frozen=True)
class Expression:
    path: Path
    name: str  # of the matrix in the file
    scale: Scale
    genes: NDArray[np.str_]
    matrix: h5ad.Matrix

    @cached_property
    def ubiquitous(self) -> NDArray[np.bool_]:
        """Marks the genes that are highest in nearly every cell, and would crowd out those that tell cells apart."""
        return np.array([bool(_UBIQUITOUS.fullmatch(gene)) for gene in self.genes.tolist()])

    @cached_property
    def column_of(self) -> dict[str, int]:
        """For each gene that has just one column."""
        counts = Counter(genes := self.genes.tolist())
        return {gene: column for column, gene in enumerate(genes) if counts[gene] == 1}

    def of(self, row: int) -> NDArray[np.float64]:
        """A cell's values: in proportion to its counts, unless the file has only scaled ones."""
        with decoding(self.path, "h5ad"):
            values = self.matrix.row(row)
        if not np.isfinite(values).all() or (self.scale != "scaled" and values.min() < 0):
            raise DataError(f"{self.path}: row {row} of {self.name} has a missing or negative value. Remove that cell.")
        return np.expm1(values, out=values, where=values > 0) if self.scale == "logarithmic" else values


class CellFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with decoding(path, "h5ad"):
            self._file = h5ad.open_file(path)
            self._obs = h5ad.Table(self._file["obs"])
            self.names = list(
                numbered_repeats(self._obs.texts(self._obs.index))
            )  # barcodes repeat where runs were joined

    def column(self, *names: str) -> list[str] | None:
        """The first of these columns that `obs` has, with "" for a cell that has no value."""
        if (column := _find(self._obs, names)) is None:
            return None
        with decoding(self.path, "h5ad"):
            return ["" if text.lower() in _NO_VALUE else text for text in self._obs.texts(column)]

    def required_column(self, option: str, *names: str) -> list[str]:
        if (values := self.column(*names)) is None:
            raise DataError(
                f"{self.path} has no column {' or '.join(names)} in obs. It has: "
                f"{some(self._obs.columns, 100) or 'none'}. Name one with --metadata {option}=NAME."
            )
        return values

    @cached_property
    def expression(self) -> Expression:
        """The first matrix that is not scaled gene by gene, since scaling hides which genes a cell expresses most."""
        scaled = None
        with decoding(self.path, "h5ad"):
            for name in filter(self._file.__contains__, _MATRICES):
                expression = self._expression(name)
                if expression.scale != "scaled":
                    return expression
                scaled = scaled or expression
        if scaled is None:
            raise DataError(f"{self.path} has no X, raw or counts layer. Save it with its expression matrix.")
        return scaled

    def _expression(self, name: str) -> Expression:
        var, matrix = h5ad.Table(self._file[_MATRICES[name]]), h5ad.Matrix(self._file[name])
        index = var.texts(var.index)
        symbols = var.texts(_find(var, _SYMBOLS) or var.index)
        genes = np.array([symbol or fallback for symbol, fallback in zip(symbols, index, strict=True)])
        if matrix.shape != (len(self.names), len(genes)) or 0 in matrix.shape:
            raise DataError(f"{self.path}: {name} is empty, or does not fit obs and var. Save the file again.")
        values = np.array([matrix.row(row) for row in range(0, len(self.names), 1 + len(self.names) // _PROBED)])
        values = values[np.isfinite(values)]
        scale: Scale = "logarithmic"
        if (values < 0).any() or (name == "X" and "std" in var.columns):  # scanpy leaves `std` when it scales
            scale = "scaled"
        elif (values > _GREATEST_LOGARITHM).any() or not (values % 1).any():
            scale = "linear"
        return Expression(self.path, name, scale, genes, matrix)


def files(folder: Path) -> list[Path]:
    if found := layout.index(folder, ".h5ad"):
        return [found[name] for name in sorted(found)]
    raise DataError(f"{folder} has no .h5ad file. docs/benchmarks/multimed.md names a public one.")


def _find(table: h5ad.Table, names: tuple[str, ...]) -> str | None:
    alike = {plain(column): column for column in table.columns}
    return next(filter(None, (name if name in table.columns else alike.get(plain(name)) for name in names)), None)


_FASTA = tuple(suffix + packed for suffix in (".fa", ".fasta", ".fna") for packed in ("", ".gz"))
_TAGGED = re.compile(r"\bgene(?:_symbol|_name)?[:=]([^\s\]]+)|\(([^\s()]+)\),")  # Ensembl's and NCBI's headers
_DNA = re.compile(r"[ACGTURYSWKMBDHVN]+")


def read_genes(folder: Path, genes: Collection[str]) -> dict[str, str]:
    """The longest sequence of each of `genes` that a header in `folder` names, in any letter case."""
    wanted = {gene.upper(): gene for gene in genes}
    found: dict[str, str] = {}
    for path in layout.walk(folder, *_FASTA):
        for header, sequence in _records(path):
            for gene in (wanted[name] for name in _names(header) if name in wanted):
                if not _DNA.fullmatch(sequence):
                    raise DataError(f"{path}: the sequence of {gene} is not DNA. Correct it, or remove the file.")
                found[gene] = max(found.get(gene, ""), sequence, key=lambda dna: (len(dna), dna))
    return found


def _records(path: Path) -> Iterator[tuple[str, str]]:
    gemmi = require("gemmi", "multimed")
    try:
        records = gemmi.read_pir_or_fasta(read_text(path).lstrip())
    except RuntimeError as error:
        raise DataError(f"{path} is not FASTA ({error}). Correct it, or remove it.") from error
    return ((record.header, record.seq.upper()) for record in records)


def _names(header: str) -> set[str]:
    first_word = "".join(header.split()[:1])
    return {name.upper() for name in (*first_word.split("|"), *map("".join, _TAGGED.findall(header)))}
