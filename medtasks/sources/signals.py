"""Sources that are no images: PhysioNet's EEG of imagined movements, and the user's protein structures."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from medtasks.core.errors import DataError
from medtasks.media.eeg import read_events
from medtasks.media.structures import SUFFIXES
from medtasks.sources import layout
from medtasks.sources.root import fetch_again

MOVEMENTS = ("left fist", "right fist", "both fists", "both feet")
_ONE_SIDE, _BOTH_SIDES = {"T1": "left fist", "T2": "right fist"}, {"T1": "both fists", "T2": "both feet"}
_IMAGINED = dict.fromkeys((4, 8, 12), _ONE_SIDE) | dict.fromkeys((6, 10, 14), _BOTH_SIDES)
RECORDINGS = 109 * len(_IMAGINED)
_NAME = re.compile(r"(s\d+)r(\d+)\.edf")


@dataclass(frozen=True, slots=True)
class Recording:
    subject: str  # such as "S001"
    run: int
    path: Path


@dataclass(frozen=True, slots=True)
class Cue:
    recording: Recording
    onset: float  # seconds
    movement: str
    whole: bool  # whether the recording holds all of its trial


def recordings(folder: Path) -> list[Recording]:
    """Return the runs of EEG Motor Movement/Imagery in which a movement is imagined."""
    named = ((_NAME.fullmatch(name), path) for name, path in sorted(layout.index(folder, ".edf").items()))
    found = [Recording(name[1].upper(), int(name[2]), path) for name, path in named if name]
    if imagined := [recording for recording in found if recording.run in _IMAGINED]:
        return imagined
    raise DataError(
        f"{folder} has no run of imagined movement (4, 6, 8, 10, 12 or 14), such as S001/S001R04.edf. "
        f"{fetch_again(folder)}"
    )


def cues(recording: Recording) -> list[Cue]:
    movements = _IMAGINED[recording.run]
    events = read_events(recording.path)
    if found := [Cue(recording, onset, movements[text], whole) for onset, text, whole in events if text in movements]:
        return found
    raise DataError(f"{recording.path} has no T1 or T2 annotation. Download it again.")


_WORD = 8  # residues
_SHARED = 0.5


def structure_files(folder: Path) -> list[Path]:
    """Return the structure files. CATH's, in dompdb/, have no suffix."""
    every = layout.walk(folder, "")
    if found := [p for p in every if p.name.lower().endswith(SUFFIXES) or (p.parent.name == "dompdb" and not p.suffix)]:
        return sorted(found, key=lambda path: path.name.lower())
    raise DataError(f"{folder} has no PDB or mmCIF file. docs/benchmarks/multimed.md names a public set.")


def families(sequences: Iterable[str]) -> dict[str, str]:
    """Return for each sequence the first of those that are its protein, but for mutations or unresolved residues.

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
