"""What the tasks on chest radiographs share: fair wrong answers, IU-Xray's split, and which rows become items."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from medtasks.benchmarks.common import TEST_SHARE, check_count, held_out
from medtasks.core.errors import DataError
from medtasks.core.item import Attributes
from medtasks.core.options import Options, option
from medtasks.protocol.hooks import Context, Split
from medtasks.sources import iu_xray, mimic_cxr, radiographs
from medtasks.sources.studies import Section, Study

NORMAL = "No Finding"
# Each label with those that it covers, in CheXpert or ChestX-ray14. If one of a pair holds, the other may hold too.
_COVERS = {
    "Lung Opacity": ("Edema", "Consolidation", "Pneumonia", "Atelectasis", "Lung Lesion"),
    "Enlarged Cardiomediastinum": ("Cardiomegaly",),
    "Infiltration": ("Edema", "Consolidation", "Pneumonia", "Atelectasis"),
    "Consolidation": ("Pneumonia",),
    "Mass": ("Nodule",),
}


def chestxray14_records(context: Context, split: Split) -> list[radiographs.Film]:
    records = [record for record in radiographs.read_nih(context.folder("nih_chestxray14")) if record.split == split]
    if split == "test":
        check_count(context, "images in test_list.txt", len(records), radiographs.NIH_TEST_IMAGES)
    return records


@cache
def fair_distractors(
    labels: tuple[str, ...], positive: frozenset[str], uncertain: frozenset[str] = frozenset()
) -> tuple[str, ...]:
    """Return the labels that are neither present, nor uncertain, nor another name for such a one."""
    possible = positive | uncertain
    unfair = set(possible)
    for parent, children in _COVERS.items():
        if parent in positive:
            unfair.update(children)
        if not possible.isdisjoint(children):
            unfair.add(parent)
    if positive <= {"Support Devices"}:  # a device is no pathology, so "No Finding" may hold beside it
        unfair.add(NORMAL)
    return tuple(label for label in labels if label not in unfair)


_LAYOUTS = {"Kaggle": (iu_xray.read_kaggle, 3_851), "Open-i": (iu_xray.read_open_i, 3_955)}


def iu_xray_studies(context: Context, folder: Path, section: Section) -> list[Study]:
    """Return the studies of Kaggle's copy or else of Open-i's, or none if the folder has neither."""
    for name, (read, official) in _LAYOUTS.items():
        if studies := read(folder, section):
            context.facts["layout"] = name
            check_count(context, f"reports in {name}'s layout", len(studies), official)
            return studies
    return []


def iu_xray_split(context: Context, studies: Sequence[Study], split: Split) -> list[Study]:
    """Return a split's studies that have an image. All tasks share it, so none trains on a study that another tests."""
    context.note("IU-Xray has no patient ids, so each study stands in for a patient.")
    context.note(f"The split is medtasks' own, with {TEST_SHARE:.0%} of the studies for testing.")
    shown = [study for study in studies if study.images]
    tested = held_out({study.patient: "" for study in shown})
    return [study for study in shown if (study.patient in tested) == (split == "test")]


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T")
N = TypeVar("N", bound=Named)


class ViewOptions(Options):
    mimic_views: Literal["all", "frontal"] = option("all", "items", "which of MIMIC-CXR's images are items")


def having(
    context: Context, split: Split, rows: Sequence[T], unit: str, need: str, has: Callable[[T], object]
) -> list[T]:
    """Return the rows that have what the task needs. Only the test split is counted, so examples change no fact."""
    kept = [row for row in rows if has(row)]
    if split == "test" and len(kept) < len(rows):
        if not kept:
            raise DataError(
                f"{context.spec.name} has no items: none of its {len(rows):,} {unit} has {need}. "
                "Check that the download is whole, or see the options in docs/benchmarks/motor.md."
            )
        context.facts.setdefault("left_out", {})[f"{unit} without {need}"] = len(rows) - len(kept)
        context.note(f"Left out, without {need}: {len(rows) - len(kept):,} of {len(rows):,} {unit}.")
    return kept


class MimicViews:
    """The views of MIMIC-CXR's images, and the selection that `mimic_views` makes by them."""

    def __init__(self, context: Context, options: ViewOptions) -> None:
        self._context = context
        self._frontal_only = options.mimic_views == "frontal"
        self._views = mimic_cxr.views(context.folder("mimic_cxr"), required=self._frontal_only)

    def attributes(self, name: str) -> Attributes:
        return self._views.get(name, {})

    def kept(self, split: Split, images: Sequence[N]) -> Sequence[N]:
        if not self._frontal_only:
            return images
        return having(self._context, split, images, "test images", "a frontal view", self._is_frontal)

    def _is_frontal(self, image: Named) -> bool:
        return self.attributes(image.name).get("view") in ("PA", "AP")
