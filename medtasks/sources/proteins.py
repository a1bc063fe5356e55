"""Protein structures from the user's PDB and mmCIF files."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from medtasks.core.errors import DataError
from medtasks.media.structures import SUFFIXES
from medtasks.sources import layout

_WORD = 8  # residues
_SHARED = 0.5


def files(folder: Path) -> list[Path]:
    """Return the structure files. CATH's, in dompdb/, have no suffix."""
    every = layout.walk(folder, "")
    if found := [p for p in every if p.name.lower().endswith(SUFFIXES) or (p.parent.name == "dompdb" and not p.suffix)]:
        return sorted(found, key=lambda path: path.name.lower())
    raise DataError(f"{folder} has no PDB or mmCIF file. docs/benchmarks/multimed.md names a public set.")


def families(sequences: Iterable[str]) -> dict[str, str]:
    """For each sequence, the first of those that are the same protein, but for mutations or unresolved residues.

    Two are joined if half of the shorter one's words of eight residues occur in the other.
    """
    from scipy.cluster.hierarchy import DisjointSet

    ordered = sorted(set(sequences), key=lambda sequence: (-len(sequence), sequence))
    joined = DisjointSet(ordered)
    holders: defaultdict[str, list[str]] = defaultdict(list)
    for sequence in ordered:
        words = {sequence[start : start + _WORD] for start in range(len(sequence) - _WORD + 1)}
        for longer, count in Counter(holder for word in words for holder in holders[word]).items():
            if count >= _SHARED * len(words):
                joined.merge(sequence, longer)
        for word in words:
            holders[word].append(sequence)
    return {sequence: first for family in joined.subsets() for first in [min(family)] for sequence in family}
