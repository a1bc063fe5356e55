"""The two X-ray triplets: findings from CheXpert or ChestX-ray14, and pneumothorax masks from SIIM-ACR."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from operator import attrgetter
from pathlib import Path

import numpy as np

from medtasks.benchmarks.balance import OPTIONS, balanced, four_option_questions
from medtasks.benchmarks.chest import NORMAL, fair_distractors
from medtasks.benchmarks.crossmed.entries import Collection, Entry, Lender, Naming, Outline, Outlining, parted
from medtasks.benchmarks.crossmed.triplets import XRAY_FINDING, XRAY_MASK
from medtasks.benchmarks.crossmed.wrong_masks import dealt
from medtasks.core.errors import DataError
from medtasks.core.images import ImageRef
from medtasks.core.item import Attributes
from medtasks.media import load_image, rle
from medtasks.media.panels import Mask, body_in
from medtasks.protocol.hooks import Split
from medtasks.sources import radiographs

_QUESTION = "Which of these does the radiograph show?"


@dataclass(frozen=True, slots=True)
class _Film:
    name: str
    patient: str
    path: Path
    is_tested: bool
    positive: frozenset[str]
    uncertain: frozenset[str]
    attributes: Attributes = field(compare=False)


_patient = attrgetter("patient")


class _Findings(Collection):
    triplet = XRAY_FINDING
    labels: tuple[str, ...]

    def __init__(self, films: Iterable[_Film], version: int) -> None:
        self._films, self._version = list(films), version

    def entries(self, split: Split) -> list[Entry]:
        by_label = defaultdict(list)
        for film in self._of(split):
            if len(self._absent(film)) >= OPTIONS - 1:
                for label in film.positive:
                    by_label[label].append(film)
        asked, in_fours = four_option_questions(by_label, self._absent, _patient, attrgetter("name"))
        if not in_fours:
            self.notes += (
                f"The {split} split of {self.source} has too few findings to balance: options may be a clue.",
            )
        entries, repeats = [], Counter[str]()
        for film, label, wrong in asked:
            answer, *others = (name.replace("_", " ") for name in (label, *wrong))
            load = partial(Naming, ImageRef.of(load_image, film.path), _QUESTION, answer, tuple(others))
            repeats[name := f"{film.name}/{label}"] += 1
            name += f"/{repeats[name]}"
            entries.append(Entry(name, film.patient, label, (film.path,), load, film.name, film.attributes))
        return entries

    def _of(self, split: Split) -> list[_Film]:
        """Return the release's own test films, or this split's part of the films of other patients."""
        tested = [film for film in self._films if film.is_tested]
        if split == "test":
            return tested
        splits = parted(dict.fromkeys(map(_patient, self._films), ""), self._version, set(map(_patient, tested)))
        return [film for film in self._films if splits[film.patient] == split]

    def _absent(self, film: _Film) -> tuple[str, ...]:
        return fair_distractors(self.labels, film.positive, film.uncertain)


class CheXpertFindings(_Findings):
    source = "chexpert"
    labels = radiographs.CHEXPERT_LABELS
    unit, official = "images in CheXpert's valid.csv", 234

    def __init__(self, folder: Path, version: int) -> None:
        records, self.notes = radiographs.read_chexpert(folder), radiographs.chexpert_notes(folder)
        self.found = sum(record.split == "valid" for record in records)
        films = (
            _Film(r.name, r.patient, r.path, r.split == "valid", r.positive, r.uncertain, r.attributes)
            for r in records
            if r.frontal
        )
        super().__init__(films, version)


class ChestXray14Findings(_Findings):
    source = "nih_chestxray14"
    labels = (NORMAL, *radiographs.NIH_LABELS)
    unit, official = "ChestX-ray14 test images", 25_596
    notes = (
        "ChestX-ray14 stands in for CheXpert. SIIM-ACR's radiographs have no patient ids, so a patient who is in "
        "both sources would go unnoticed.",
    )

    def __init__(self, folder: Path, version: int) -> None:
        records, normal = radiographs.read_nih(folder), frozenset({NORMAL})
        self.found = sum(record.split == "test" for record in records)
        films = (
            _Film(r.name, r.patient, r.path, r.split == "test", r.positive or normal, frozenset(), r.attributes)
            for r in records
        )
        super().__init__(films, version)


class Pneumothoraces(Collection):
    triplet = XRAY_MASK
    source = "siim_acr"
    notes = ("SIIM-ACR has no patient ids, so each of its images counts as a patient.",)
    unit, official = "labelled SIIM-ACR images", radiographs.SIIM_IMAGES

    def __init__(self, folder: Path, version: int) -> None:
        records = radiographs.read_siim(folder)
        self.found, self._records = len(records), [record for record in records if record.regions]
        self._splits = parted({record.name: "" for record in self._records}, version)
        self._lenders = [Lender(record.name, cache(partial(_outlines, record))) for record in self._of("train")]
        self._hands = cache(self._dealt)

    def entries(self, split: Split) -> list[Entry]:
        return [
            Entry(record.name, record.name, label, (record.path,), partial(self._load, record))
            for label, record in balanced({"pneumothorax": self._of(split)}, lambda record: record.name)
        ]

    def outlining(self, record: radiographs.MaskedFilm, body: Mask) -> Outlining:
        hand, place = self._hands(self._splits[record.name])[record.name], record.place
        return Outlining(record.path, "pneumothorax", record.mask(), body, place, self._lenders, hand)

    def _load(self, record: radiographs.MaskedFilm) -> Outlining:
        image = load_image(record.path)
        if image.size[::-1] != rle.SHAPE:
            raise DataError(
                f"{record.path} is {image.width}×{image.height}, but its mask ({record.place}) has the "
                f"shape {rle.SHAPE[1]}×{rle.SHAPE[0]}. Use the release's own image."
            )
        return self.outlining(record, body_in(np.asarray(image)[..., 0]))

    def _dealt(self, split: Split) -> dict[str, list[str]]:
        return dealt(*({record.name: record.area for record in self._of(each)} for each in ("train", split)))

    def _of(self, split: Split) -> list[radiographs.MaskedFilm]:
        return [record for record in self._records if self._splits[record.name] == split]


def _outlines(record: radiographs.MaskedFilm) -> list[Outline]:
    return [Outline.of(record.mask())]
