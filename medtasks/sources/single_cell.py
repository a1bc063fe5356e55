"""Single cells from the user's .h5ad files, one cell at a time, and their genes' DNA from FASTA files.

Each part of an .h5ad file is read alone, since anndata's backed mode would load every layer and embedding.
"""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from medtasks.core.errors import DataError, require, some
from medtasks.core.files import read_text, written_whole
from medtasks.core.folders import cache_folder
from medtasks.core.hashing import digest, file_digest
from medtasks.core.messages import progress
from medtasks.media.decoding import decoding
from medtasks.sources import layout
from medtasks.sources.rows import numbered_repeats
from medtasks.sources.tables import plain

Scale = Literal["linear", "logarithmic", "scaled"]

_MATRICES = {"X": "var", "raw/X": "raw/var", "raw.X": "raw.var", "layers/counts": "var"}
_SYMBOLS = ("feature_name", "gene_symbols", "gene_symbol", "gene_name")
_NO_VALUE = frozenset({"", "unknown", "nan", "na", "n/a", "none", "unassigned"})
_UBIQUITOUS = re.compile(r"MT-.+|RP[LS]\d+[AXYL]?|RPLP\d|RPSA|MALAT1", re.IGNORECASE)
_PROBED = 64  # cells whose values tell the scale
_GREATEST_LOGARITHM = 20
_BLOCK = 30_000_000  # stored values that are in memory at once while a matrix is rewritten by rows


class _Table:
    """`obs` or `var`. Before anndata 0.7 it was one compound array, with its categories in `uns`."""

    def __init__(self, element: Any) -> None:
        self._element = element
        self._compound = hasattr(element, "dtype")
        names = element.dtype.names if self._compound else [element.attrs["_index"], *element.attrs["column-order"]]
        self.index: str = names[0]
        self.columns: list[str] = list(names[1:])

    def find(self, *names: str) -> str | None:
        """Return the first of these columns that it has, in any spelling."""
        alike = {plain(column): column for column in self.columns}
        return next(filter(None, (name if name in self.columns else alike.get(plain(name)) for name in names)), None)

    def texts(self, column: str) -> list[str]:
        """A column's values, with "" where one is missing."""
        import pandas as pd

        stored, file = self._element[column], self._element.file
        values = stored if self._compound else _read(stored)
        old_categories = f"uns/{column}_categories" if self._compound else f"{self._element.name}/__categories/{column}"
        if old_categories in file and values.dtype.kind == "i":
            values = pd.Categorical.from_codes(values, np.atleast_1d(_read(file[old_categories])))
        codes, distinct = pd.factorize(pd.Series(values).astype(object))
        texts = [*((value.decode() if isinstance(value, bytes) else str(value)).strip() for value in distinct), ""]
        return [texts[code] for code in codes]


class _Matrix:
    """A dense or sparse matrix on disk, read a row at a time."""

    def __init__(self, element: Any) -> None:
        self._dense = hasattr(element, "dtype")
        self._stored = element if self._dense else _anndata().sparse_dataset(element)
        self.shape: tuple[int, int] = tuple(self._stored.shape)
        if not self._dense:
            group = _by_rows(element) if self._stored.format == "csc" else element
            # Slicing the three arrays is several times quicker than having anndata build a matrix of one row.
            self._starts, self._columns, self._values = group["indptr"][:], group["indices"], group["data"]

    def row(self, index: int) -> NDArray[np.float64]:
        if self._dense:
            return np.asarray(self._stored[index], dtype=np.float64)
        span = slice(*self._starts[index : index + 2])
        return np.bincount(self._columns[span], self._values[span], self.shape[1]).astype(np.float64, copy=False)


def _read(element: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of old layouts, which are no fault
        return _anndata().read_elem(element)


def _open(path: Path, mode: str = "r") -> Any:
    return require("h5py", "multimed").File(path, mode)


def _anndata() -> Any:
    return require("anndata", "multimed").io


def _by_rows(group: Any) -> Any:
    """A CSR copy of a CSC matrix, kept in the cache. In CSC, one row costs as much to read as all of them."""
    from scipy import sparse

    copy = cache_folder("single_cell") / f"{digest(file_digest(Path(group.file.filename)), group.name)[:20]}.h5"
    if not copy.exists():
        stored = _anndata().sparse_dataset(group)
        (rows, columns), blocks = stored.shape, 1 + len(group["data"]) // _BLOCK
        height, width = -(-rows // blocks), -(-columns // (4 * blocks))
        with written_whole(copy) as scratch, _open(scratch, "w") as file:
            empty = sparse.csr_matrix((0, columns), dtype=stored.dtype)
            _anndata().write_elem(file, "X", empty, dataset_kwargs={"indptr_dtype": np.int64})
            for top in progress(range(0, rows, height), "Rewriting a CSC matrix by rows"):
                parts = [stored[:, left : left + width][top : top + height] for left in range(0, columns, width)]
                _anndata().sparse_dataset(file["X"]).append(sparse.hstack(parts).tocsr())
    return _open(copy)["X"]


@dataclass(frozen=True)
class Expression:
    path: Path
    name: str  # of the matrix in the file
    scale: Scale
    genes: NDArray[np.str_]
    matrix: _Matrix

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
            self._file = _open(path)
            self._obs = _Table(self._file["obs"])
            barcodes = self._obs.texts(self._obs.index)
        self.names = list(numbered_repeats(barcodes))  # they repeat where runs were joined

    def column(self, *names: str) -> list[str] | None:
        """The first of these columns that `obs` has, with "" for a cell that has no value."""
        if (column := self._obs.find(*names)) is None:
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
        var, matrix = _Table(self._file[_MATRICES[name]]), _Matrix(self._file[name])
        index = var.texts(var.index)
        symbols = var.texts(var.find(*_SYMBOLS) or var.index)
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


_FASTA = tuple(suffix + packed for suffix in (".fa", ".fasta", ".fna") for packed in ("", ".gz"))
_TAGGED = re.compile(r"\bgene(?:_symbol|_name)?[:=]([^\s\]]+)|\(([^\s()]+)\),")  # Ensembl's and NCBI's headers
_DNA = re.compile(r"[ACGTURYSWKMBDHVN]+")


def read_genes(folder: Path, genes: Collection[str]) -> dict[str, str]:
    """The longest sequence of each of `genes` that a header in `folder` names, in any letter case."""
    wanted = {gene.upper(): gene for gene in genes}
    found: dict[str, str] = {}
    for path in layout.walk(folder, *_FASTA):
        for names, sequence in _records(path):
            for gene in (wanted[name] for name in names if name in wanted):
                if not _DNA.fullmatch(sequence):
                    raise DataError(f"{path}: the sequence of {gene} is not DNA. Correct it, or remove the file.")
                found[gene] = max(found.get(gene, ""), sequence, key=lambda dna: (len(dna), dna))
    return found


def _records(path: Path) -> Iterator[tuple[set[str], str]]:
    """Yield the names in each header of a FASTA file, and its sequence, in capitals."""
    gemmi = require("gemmi", "multimed")
    try:
        records = gemmi.read_pir_or_fasta(read_text(path).lstrip())
    except RuntimeError as error:
        raise DataError(f"{path} is not FASTA ({error}). Correct it, or remove it.") from error
    for record in records:
        first_word, tagged = "".join(record.header.split()[:1]), map("".join, _TAGGED.findall(record.header))
        yield {name.upper() for name in (*first_word.split("|"), *tagged)}, record.seq.upper()
