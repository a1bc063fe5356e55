"""What each triplet takes from its source: entries that are cheap to list, and that are read only when asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from medtasks.benchmarks.common import held_out
from medtasks.benchmarks.crossmed.triplets import Triplet
from medtasks.core.images import ImageRef
from medtasks.core.item import Attributes
from medtasks.media import rle
from medtasks.media.panels import Mask
from medtasks.protocol.hooks import Split

VALIDATION_SHARE = 1 / 8  # of the patients who are not tested: 70, 10 and 20 in 100 where the test split is ours


@dataclass(frozen=True)
class Naming:
    """Which label fits the picture?"""

    picture: ImageRef
    question: str
    right: str
    wrong: tuple[str, ...]


@dataclass(frozen=True)
class Outline:
    """A mask, run-length coded so that a release's worth can be held."""

    code: str
    shape: tuple[int, int]
    area: int

    @classmethod
    def of(cls, mask: Mask) -> Self:
        return cls(rle.encode(mask), (mask.shape[0], mask.shape[1]), int(np.count_nonzero(mask)))

    def mask(self) -> Mask:
        return rle.decode(self.code, "A mask", self.shape)


@dataclass(frozen=True)
class Lender:
    """A training patient, whose masks of one class may be the wrong ones of another patient's item."""

    patient: str
    outlines: Callable[[], Sequence[Outline]]  # may read the patient's labels, and never an image


@dataclass(frozen=True, eq=False)
class Outlining:
    """Which mask covers the region?"""

    path: Path
    region: str
    truth: Mask
    body: Mask
    origin: str  # where the true mask was read, for messages
    lenders: Sequence[Lender]
    hand: Sequence[str] = ()  # the patients among them to try first
    index: int | None = None  # the slice, if the file is a volume
    window: tuple[float, float] | None = None  # that volume's


@dataclass(frozen=True)
class Entry:
    name: str  # unique in its triplet
    patient: str
    label: str
    files: tuple[Path, ...]
    load: Callable[[], Naming | Outlining]  # may decode the files
    image: str = ""  # the source's name for it, where that is not the patient's
    attributes: Attributes = field(default_factory=dict, compare=False)


class Collection(ABC):
    """One triplet's entries from one source."""

    triplet: Triplet
    source: str
    notes: tuple[str, ...] = ()
    unit: str  # what the release's authors count
    official: int
    found: int  # in this copy

    @abstractmethod
    def __init__(self, folder: Path, version: int) -> None: ...

    @abstractmethod
    def entries(self, split: Split) -> list[Entry]: ...


def parted(labels: Mapping[str, str], version: int, tested: set[str] | None = None) -> dict[str, Split]:
    """Return each patient's split, given each one's label. Version 1 has no validation split."""
    tested = held_out(labels) if tested is None else tested
    rest = {patient: label for patient, label in labels.items() if patient not in tested}
    validating = held_out(rest, VALIDATION_SHARE) if version > 1 and len(rest) > 1 else set()
    return {name: "test" if name in tested else "val" if name in validating else "train" for name in labels}
