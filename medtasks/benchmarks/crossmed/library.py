"""Each triplet's cases, from its source, and the pools that are drawn from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from medtasks.benchmarks.chest import NORMAL, Coded, fair_distractors, four_option_questions
from medtasks.benchmarks.common import MAX_ITEMS, balanced, check_count, grouped, held_out, in_turns
from medtasks.benchmarks.crossmed import triplets
from medtasks.benchmarks.crossmed.masks import Outline, Outlining, dealt
from medtasks.benchmarks.crossmed.triplets import COMPARED, Condition, Triplet, pool_of
from medtasks.core.errors import DataError
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.core.notices import notify
from medtasks.media import load_image, rle, volumes
from medtasks.media.panels import Mask, body_in
from medtasks.protocol.hooks import Case, Context, Split
from medtasks.sources import radiographs, scans
from medtasks.sources.radiographs import Film, MaskedFilm
from medtasks.sources.scans import REGIONS, ChestCt, Glioma

VALIDATION_SHARE = 1 / 8  # of the patients who are not tested: 70, 10 and 20 in 100 where the test split is ours
_MAX_VALIDATION = MAX_ITEMS // 7  # items of a triplet: to a full training split as 10 to 70


class Naming(NamedTuple):
    """Which label fits the picture?"""

    picture: ImageRef
    question: str
    right: str
    wrong: Sequence[str]


Loader = Callable[[], Naming | Outlining]


@dataclass(frozen=True, slots=True)
class Entry:
    """A case's record."""

    triplet: Triplet
    name: str  # unique in its triplet
    label: str
    load: Loader  # may decode the files
    target: Triplet  # whose test or pool it is in


def parted(labels: Mapping[str, str], version: int, tested: set[str] | None = None) -> dict[str, Split]:
    """Return each patient's split, given each one's label. Version 1 has no validation split."""
    tested = held_out(labels) if tested is None else tested
    rest = {patient: label for patient, label in labels.items() if patient not in tested}
    validating = held_out(rest, VALIDATION_SHARE) if version > 1 and len(rest) > 1 else set()
    return {name: "test" if name in tested else "val" if name in validating else "train" for name in labels}


class Collection(ABC):
    """One triplet's cases from one source."""

    triplet: Triplet
    source: str
    notes: tuple[str, ...] = ()
    unit: str  # what the release's authors count
    official: int
    found: int  # in this copy
    records: Sequence[Any]  # unless `cases` is overridden, each is a patient with a `name`
    splits: Mapping[str, Split]  # of each patient

    @abstractmethod
    def __init__(self, folder: Path, version: int) -> None: ...

    def cases(self, split: Split) -> list[Case[Entry]]:
        """Return a sample of the split's questions in which no label or patient drowns the others."""
        possible = (case for record in self.of(split) for case in self.cases_of(record))
        by_label = grouped(possible, lambda case: case.record.label)
        return [case for _, case in balanced(by_label, lambda case: case.patient)]

    def cases_of(self, record: Any) -> Iterable[Case[Entry]]:
        raise NotImplementedError

    def of(self, split: Split) -> list[Any]:
        return [record for record in self.records if self.splits[record.name] == split]

    def case(self, name: str, patient: str, label: str, load: Loader, *files: Path) -> Case[Entry]:
        triplet, source = self.triplet, self.source
        key, entry = f"{triplet.name}/{source}/{name}", Entry(triplet, name, label, load, triplet)
        known = {"modality": triplet.modality, "organ": triplet.anatomy, "kind": triplet.task}
        return Case(key, f"{source}/{patient}", (source,), files, entry, triplet.name, (), patient, known)


class _Findings(Collection):
    triplet = triplets.XRAY_FINDING
    labels: tuple[str, ...]
    question = "Which of these does the radiograph show?"

    def part(self, films: Sequence[Film], version: int) -> None:
        """Test on the release's own test films, and part the films of all other patients."""
        tested = {film.patient for film in films if film.split != "train"}
        self.records = [film for film in films if film.split != "train" or film.patient not in tested]
        self.splits = parted({film.patient: "" for film in films}, version, tested)

    def cases(self, split: Split) -> list[Case[Entry]]:
        questions, in_fours = four_option_questions(
            Coded(film, film.positive, fair_distractors(self.labels, film.positive, film.uncertain))
            for film in self.records
            if self.splits[film.patient] == split
        )
        if not in_fours:
            note = f"The {split} split of {self.source} has too few findings to balance: options may be a clue."
            self.notes += (note,)
        cases = []
        for name, (film, label, wrong) in questions.items():
            right, *others = (each.replace("_", " ") for each in (label, *wrong))
            load = partial(Naming, ImageRef.of(load_image, film.path), self.question, right, others)
            case = self.case(name, film.patient, label, load, film.path)
            cases.append(replace(case, source_id=film.name, attributes={**film.attributes, **case.attributes}))
        return cases


class CheXpertFindings(_Findings):
    source = "chexpert"
    labels = radiographs.CHEXPERT_LABELS
    unit, official = "images in CheXpert's valid.csv", radiographs.CHEXPERT_VALID_IMAGES

    def __init__(self, folder: Path, version: int) -> None:
        films, self.notes = radiographs.read_chexpert(folder), radiographs.chexpert_notes(folder)
        self.found = sum(film.split != "train" for film in films)
        self.part([film for film in films if film.frontal], version)


class ChestXray14Findings(_Findings):
    source = "nih_chestxray14"
    labels = (NORMAL, *radiographs.NIH_LABELS)
    unit, official = "ChestX-ray14 test images", radiographs.NIH_TEST_IMAGES
    notes = (
        "ChestX-ray14 stands in for CheXpert. SIIM-ACR's radiographs have no patient ids, so a patient who is in "
        "both sources would go unnoticed.",
    )

    def __init__(self, folder: Path, version: int) -> None:
        films, normal = radiographs.read_nih(folder), frozenset({NORMAL})
        self.found = sum(film.split != "train" for film in films)
        self.part([film if film.positive else replace(film, positive=normal) for film in films], version)


class Pneumothoraces(Collection):
    triplet = triplets.XRAY_MASK
    source = "siim_acr"
    notes = ("SIIM-ACR has no patient ids, so each of its images counts as a patient.",)
    unit, official = "labelled SIIM-ACR images", radiographs.SIIM_IMAGES

    def __init__(self, folder: Path, version: int) -> None:
        films = radiographs.read_siim(folder)
        self.found, self.records = len(films), [film for film in films if film.regions]
        self.splits = parted({film.name: "" for film in self.records}, version)
        self._lenders = {film.name: cache(partial(self._lent, film)) for film in self.of("train")}
        areas = {split: {film.name: film.area for film in self.of(split)} for split in ("train", "val", "test")}
        self._hands = {name: hand for own in areas.values() for name, hand in dealt(areas["train"], own).items()}

    def cases_of(self, record: MaskedFilm) -> Iterator[Case[Entry]]:
        yield self.case(record.name, record.name, "pneumothorax", partial(self._load, record), record.path)

    def outlining(self, film: MaskedFilm, body: Mask) -> Outlining:
        lenders = {name: lender for name, lender in self._lenders.items() if name != film.name}
        hand = self._hands[film.name]
        return Outlining(film.name, film.path, "pneumothorax", film.mask(), body, film.place, lenders, hand)

    def _load(self, film: MaskedFilm) -> Outlining:
        image = load_image(film.path)
        if image.size[::-1] != rle.SHAPE:
            raise DataError(
                f"{film.path} is {image.width}×{image.height}, but its mask ({film.place}) has the "
                f"shape {rle.SHAPE[1]}×{rle.SHAPE[0]}. Use the release's own image."
            )
        return self.outlining(film, body_in(np.asarray(image)[..., 0]))

    @staticmethod
    def _lent(film: MaskedFilm) -> list[Outline]:
        return [Outline.of(film.mask())]


# A slice is named by the share of the region that lies below it, so that listing items opens no volume.
_LEVELS = (0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class _Slice:
    """What an item needs of its volumes, so that those are read once and then let go."""

    index: int
    region: str
    truth: Outline
    body: Outline
    window: tuple[float, float]


class _Gliomas(Collection):
    """BraTS 2020's two triplets share one split."""

    source = "brats2020"
    unit, official = "BraTS 2020 cases", scans.BRATS_CASES

    def __init__(self, folder: Path, version: int) -> None:
        self.records, self._version = scans.read_brats(folder), version
        self.found = len(self.records)
        self.splits = parted({record.name: record.grade for record in self.records}, version)
        self._slices, self._lent = cache(_slices), cache(_lent)


class GliomaGrades(_Gliomas):
    triplet = triplets.MRI_GRADE
    question = "This T1 slice with contrast passes through a glioma. What is its grade?"

    def cases_of(self, record: Glioma) -> Iterator[Case[Entry]]:
        for level in range(len(_LEVELS)):
            load = partial(self._load, record, level)
            yield self.case(f"{record.name}/{level}", record.name, record.grade, load, record.t1ce, record.seg)

    def _load(self, record: Glioma, level: int) -> Naming:
        found = self._slices(record.t1ce, record.seg, "tumour core")[level]
        if self._version == 1:
            picture = ImageRef.of(volumes.mri_slice, record.t1ce, index=found.index)
        else:
            picture = ImageRef.of(volumes.windowed_mri_slice, record.t1ce, index=found.index, window=list(found.window))
        grades = {"HGG": "High-grade glioma", "LGG": "Low-grade glioma"}
        right = grades.pop(record.grade)
        return Naming(picture, self.question, right, list(grades.values()))


class GliomaMasks(_Gliomas):
    triplet = triplets.MRI_MASK

    def cases_of(self, record: Glioma) -> Iterator[Case[Entry]]:
        for region in REGIONS:
            image = record.flair if region == "whole tumour" else record.t1ce  # where a radiologist would outline it
            for level in range(len(_LEVELS)):
                name = f"{record.name}/{region}/{level}"
                load = partial(self._load, name, record, image, region, level)
                yield self.case(name, record.name, region, load, image, record.seg)

    def _load(self, name: str, record: Glioma, image: Path, region: str, level: int) -> Outlining:
        found = self._slices(image, record.seg, region)[level]
        others = (other for other in self.of("train") if other is not record)
        lenders = {other.name: partial(self._outlines, other.seg, found.region) for other in others}
        masks, origin = (found.truth.mask(), found.body.mask()), f"{record.seg}, slice {found.index}"
        return Outlining(name, image, found.region, *masks, origin, lenders, index=found.index, window=found.window)

    def _outlines(self, seg: Path, region: str) -> Sequence[Outline]:
        return self._lent(seg).get(region, ())


def _slices(image: Path, seg: Path, wanted: str) -> Sequence[_Slice]:
    labels, scan = volumes.read_labels(seg, image), volumes.read_volume(image)
    (low, high), levels, nested = volumes.mri_window(scan), _levels(labels, seg), list(REGIONS)
    # Some tumours do not enhance: the next larger region then serves.
    region = next(each for each in nested[nested.index(wanted) :: -1] if each in levels)
    slices = []
    for index in levels[region]:
        truth = labels.mask(index, REGIONS[region])
        body = scan.resized(body_in(scan.slices[index])) | truth
        slices.append(_Slice(index, region, Outline.of(truth), Outline.of(body), (float(low), float(high))))
    return slices


def _lent(seg: Path) -> dict[str, list[Outline]]:
    """Return the true masks of a patient's own items. BraTS lays all brains over one atlas, so they suit others."""
    labels = volumes.read_labels(seg, seg)
    return {
        region: [Outline.of(labels.mask(index, REGIONS[region])) for index in indices]
        for region, indices in _levels(labels, seg).items()
    }


def _levels(labels: volumes.Volume, seg: Path) -> dict[str, list[int]]:
    """Return the slices to show of each region that the tumour has."""
    marked = [plane[plane != 0] for plane in labels.slices]
    levels = {}
    for region, values in REGIONS.items():
        areas = np.array([np.isin(voxels, values).sum() if voxels.size else 0 for voxels in marked])
        if areas.any():
            levels[region] = np.searchsorted(areas.cumsum(), np.multiply(_LEVELS, areas.sum())).tolist()
    if not levels:
        raise DataError(f"The mask {seg} marks no tumour with BraTS 2020's values 1, 2 and 4. Get the file again.")
    return levels


class LungInvolvement(Collection):
    triplet = triplets.CT_GRADE
    source = "mosmed"
    unit, official = "MosMedData studies", scans.MOSMED_STUDIES
    question = "These slices run from the top of the lungs to their base. How much of the lungs does pneumonia involve?"
    grades = ("No involvement", "Under 25%", "25% to 50%", "Over 50%")

    def __init__(self, folder: Path, version: int) -> None:
        # CT-4 has two studies, and joins CT-3.
        self.records = [replace(record, grade=min(record.grade, 3)) for record in scans.read_mosmed(folder)]
        self.found = len(self.records)
        self.splits = parted({record.name: self.grades[record.grade] for record in self.records}, version)

    def cases_of(self, record: ChestCt) -> Iterator[Case[Entry]]:
        right = self.grades[record.grade]
        wrong = [other for other in self.grades if other != right]
        for phase in 0.17, 0.5, 0.83:  # a study has about three times the slices of a montage
            picture = ImageRef.of(volumes.ct_montage, record.path, phase=phase)
            load = partial(Naming, picture, self.question, right, wrong)
            yield self.case(f"{record.name}/{phase}", record.name, right, load, record.path)


class Library:
    """The five triplets' cases under one data root."""

    def __init__(self, context: Context, xray_source: str) -> None:
        self._context = context
        findings = CheXpertFindings if xray_source == CheXpertFindings.source else ChestXray14Findings
        kinds: list[type[Collection]] = [findings, Pneumothoraces, GliomaGrades, GliomaMasks, LungInvolvement]
        self.sources = {kind.triplet: kind.source for kind in kinds}
        self._kinds = {kind.triplet: kind for kind in kinds}
        self._collection = cache(self._open)
        self.cases = cache(self._cases)

    def lacking(self, wanted: Iterable[Triplet]) -> list[str]:
        """Return the sources of these triplets that are not on disk."""
        sources = dict.fromkeys(self.sources[triplet] for triplet in wanted)
        return [source for source in sources if not self._context.root.has(source)]

    def on_disk(self, wanted: Iterable[Triplet], split: Split) -> list[Case[Entry]]:
        """Return the cases of those of these triplets that are on disk."""
        return [case for each in dict.fromkeys(wanted) if not self.lacking([each]) for case in self.cases(each, split)]

    def examples(self, condition: Condition, target: Triplet, fraction: float) -> list[Case[Entry]]:
        """Return as many of each triplet as the smallest has, so that a draw is as likely to show one as another."""
        sizes = [len(self.cases(triplet, "train")) for triplet in pool_of(condition, target)]
        return self._pool(condition, target, "train", len(sizes) * min(sizes) * fraction)

    def training_set(self, condition: Condition, target: Triplet, split: Split, fraction: float) -> list[Case[Entry]]:
        """Return the pool to train or to validate on. Those of the compared conditions are of one size."""
        rivals = [pool_of(other, target) for other in (COMPARED if condition in COMPARED else [condition])]
        if lacking := self.lacking(triplet for pool in rivals for triplet in pool):
            note = (
                f"Without {', '.join(lacking)}, the training set for {target.name} may be larger than those "
                "of the conditions that it is compared with."
            )
            self._context.add(notify("data", note))
        size = min(len(self.on_disk(pool, split)) for pool in rivals if not self.lacking(pool))
        return self._pool(condition, target, split, size * fraction if split == "train" else size)

    def _pool(self, condition: Condition, target: Triplet, split: Split, size: float) -> list[Case[Entry]]:
        """Take triplets in turns, and labels within each. A smaller pool is a prefix of a larger one."""
        queues = []
        for triplet in pool_of(condition, target):
            cases = self.cases(triplet, split)
            shuffled = stable_random("pool", self._context.common.seed, triplet.name).sample(cases, len(cases))
            queues.append(in_turns(grouped(shuffled, lambda case: case.record.label).values()))
        return [_pooled(case, target) for case in list(in_turns(queues))[: max(1, round(size))]]

    def _cases(self, triplet: Triplet, split: Split) -> list[Case[Entry]]:
        collection = self._collection(triplet)
        if not (cases := collection.cases(split)):
            folder = self._context.folder(collection.source)
            raise DataError(f"{folder} has no {split} items for {triplet.name}. Get the whole release.")
        for note in collection.notes:
            self._context.note(note)
        check_count(self._context, collection.unit, collection.found, collection.official)
        return cases[:_MAX_VALIDATION] if split == "val" else cases

    def _open(self, triplet: Triplet) -> Collection:
        return self._kinds[triplet](self._context.folder(self.sources[triplet]), self._context.version)


def _pooled(case: Case[Entry], target: Triplet) -> Case[Entry]:
    """Return a case as one of a target's pool. It may serve several, and an export gives it a row and an id in each."""
    key, stratum = f"{target.name}/{case.key}", f"{target.name}/{case.stratum}"
    return replace(case, key=key, stratum=stratum, record=replace(case.record, target=target))
