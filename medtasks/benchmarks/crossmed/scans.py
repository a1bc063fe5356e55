"""The triplets on volumes: two on BraTS 2020's MRIs, which share one split, and one on MosMedData's CTs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from medtasks.benchmarks.balance import balanced
from medtasks.benchmarks.crossmed.entries import Collection, Entry, Lender, Naming, Outline, Outlining, parted
from medtasks.benchmarks.crossmed.triplets import CT_GRADE, MRI_GRADE, MRI_MASK
from medtasks.core.errors import DataError
from medtasks.core.images import ImageRef
from medtasks.media.panels import body_in
from medtasks.media.volumes import (
    Volume,
    ct_montage,
    mri_slice,
    mri_window,
    read_labels,
    read_volume,
    windowed_mri_slice,
)
from medtasks.protocol.hooks import Split
from medtasks.sources.scans import BRATS_CASES, MOSMED_STUDIES, REGIONS, Glioma, read_brats, read_mosmed

_QUESTION = "This T1 slice with contrast passes through a glioma. What is its grade?"
_GRADES = {"HGG": "High-grade glioma", "LGG": "Low-grade glioma"}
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
    source = "brats2020"
    unit, official = "BraTS 2020 cases", BRATS_CASES

    def __init__(self, folder: Path, version: int) -> None:
        self._records, self._version = read_brats(folder), version
        self._splits = parted({record.name: record.grade for record in self._records}, version)
        self._slices = cache(_slices)
        self.found = len(self._records)

    def _of(self, split: Split) -> list[Glioma]:
        return [record for record in self._records if self._splits[record.name] == split]

    def _views(self, split: Split) -> list[tuple[Glioma, int]]:
        return [(record, level) for record in self._of(split) for level in range(len(_LEVELS))]


class GliomaGrades(_Gliomas):
    triplet = MRI_GRADE

    def entries(self, split: Split) -> list[Entry]:
        by_grade = defaultdict(list)
        for record, level in self._views(split):
            by_grade[record.grade].append((record, level))
        return [
            Entry(f"{r.name}/{level}", r.name, grade, (r.t1ce, r.seg), partial(self._naming, r, level))
            for grade, (r, level) in balanced(by_grade, lambda view: view[0].name)
        ]

    def _naming(self, record: Glioma, level: int) -> Naming:
        found = self._slices(record.t1ce, record.seg, "tumour core")[level]
        if self._version == 1:
            picture = ImageRef.of(mri_slice, record.t1ce, index=found.index)
        else:
            picture = ImageRef.of(windowed_mri_slice, record.t1ce, index=found.index, window=list(found.window))
        wrong = tuple(text for grade, text in _GRADES.items() if grade != record.grade)
        return Naming(picture, _QUESTION, _GRADES[record.grade], wrong)


class GliomaMasks(_Gliomas):
    triplet = MRI_MASK

    def __init__(self, folder: Path, version: int) -> None:
        super().__init__(folder, version)
        self._lent = cache(_lent)

    def entries(self, split: Split) -> list[Entry]:
        entries = []
        for region, (record, level) in balanced(dict.fromkeys(REGIONS, self._views(split)), lambda view: view[0].name):
            image = record.flair if region == "whole tumour" else record.t1ce  # where a radiologist would outline it
            load = partial(self._outlining, image, record.seg, region, level)
            entries.append(Entry(f"{record.name}/{region}/{level}", record.name, region, (image, record.seg), load))
        return entries

    def _outlining(self, image: Path, seg: Path, region: str, level: int) -> Outlining:
        found = self._slices(image, seg, region)[level]
        lenders = [Lender(r.name, partial(self._outlines, r.seg, found.region)) for r in self._of("train")]
        masks, origin = (found.truth.mask(), found.body.mask()), f"{seg}, slice {found.index}"
        return Outlining(image, found.region, *masks, origin, lenders, index=found.index, window=found.window)

    def _outlines(self, seg: Path, region: str) -> Sequence[Outline]:
        return self._lent(seg).get(region, ())


def _slices(image: Path, seg: Path, wanted: str) -> Sequence[_Slice]:
    labels, scan = read_labels(seg, image), read_volume(image)
    (low, high), levels, nested = mri_window(scan), _levels(labels, seg), list(REGIONS)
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
    labels = read_labels(seg, seg)
    return {
        region: [Outline.of(labels.mask(index, REGIONS[region])) for index in indices]
        for region, indices in _levels(labels, seg).items()
    }


def _levels(labels: Volume, seg: Path) -> dict[str, list[int]]:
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


_CT_QUESTION = "These slices run from the top of the lungs to their base. How much of the lungs does pneumonia involve?"
_CT_GRADES = ("No involvement", "Under 25%", "25% to 50%", "Over 50%")  # CT-4 has two studies, and joins CT-3
_PHASES = (0.17, 0.5, 0.83)  # a study has about three times the slices of a montage


class LungInvolvement(Collection):
    triplet = CT_GRADE
    source = "mosmed"
    unit, official = "MosMedData studies", MOSMED_STUDIES

    def __init__(self, folder: Path, version: int) -> None:
        self._grades = {record: _CT_GRADES[min(record.grade, 3)] for record in read_mosmed(folder)}
        self._splits = parted({record.name: grade for record, grade in self._grades.items()}, version)
        self.found = len(self._grades)

    def entries(self, split: Split) -> list[Entry]:
        by_grade = defaultdict(list)
        for record, grade in self._grades.items():
            if self._splits[record.name] == split:
                wrong = tuple(other for other in _CT_GRADES if other != grade)
                for phase in _PHASES:
                    load = partial(
                        Naming, ImageRef.of(ct_montage, record.path, phase=phase), _CT_QUESTION, grade, wrong
                    )
                    by_grade[grade].append(Entry(f"{record.name}/{phase}", record.name, grade, (record.path,), load))
        return [entry for _, entry in balanced(by_grade, lambda entry: entry.patient)]
