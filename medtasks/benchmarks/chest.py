"""What the tasks on chest radiographs share: their splits, fair wrong answers, and options that give no clue."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from medtasks.benchmarks.common import MAX_ITEMS, TEST_SHARE, balanced, check_count, held_out, quota, spread
from medtasks.core.hashing import stable_random
from medtasks.protocol.hooks import Context, Split
from medtasks.sources import iu_xray
from medtasks.sources.radiographs import NIH_TEST_IMAGES, Film, read_nih
from medtasks.sources.studies import Section, Study

R = TypeVar("R", Film, Study)

OPTIONS = 4
_REPEATS = 4  # of one image with one answer. Images with a single finding are scarce, and every quartet needs some.
NORMAL = "No Finding"
# Each label with those that it covers, in CheXpert or ChestX-ray14. If one of a pair holds, the other may hold too.
_COVERS = {
    "Lung Opacity": ("Edema", "Consolidation", "Pneumonia", "Atelectasis", "Lung Lesion"),
    "Enlarged Cardiomediastinum": ("Cardiomegaly",),
    "Infiltration": ("Edema", "Consolidation", "Pneumonia", "Atelectasis"),
    "Consolidation": ("Pneumonia",),
    "Mass": ("Nodule",),
}
_LAYOUTS = {"Kaggle": (iu_xray.read_kaggle, 3_851), "Open-i": (iu_xray.read_open_i, 3_955)}


def chestxray14_films(context: Context, split: Split) -> list[Film]:
    films = [film for film in read_nih(context.folder("nih_chestxray14")) if film.split == split]
    if split == "test":
        check_count(context, "images in test_list.txt", len(films), NIH_TEST_IMAGES)
    return films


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


class Coded(NamedTuple, Generic[R]):
    """A film or a study, with the findings that it shows and those that it surely lacks."""

    record: R
    present: Collection[str]
    absent: tuple[str, ...]


class Asked(NamedTuple, Generic[R]):
    record: R
    right: str
    wrong: tuple[str, ...]


def four_option_questions(images: Iterable[Coded[R]]) -> tuple[dict[str, Asked[R]], bool]:
    """Return questions by their names, and whether there were enough findings to make them in fours.

    A common finding is seldom surely absent, so with wrong options drawn for each image alone, the commonest
    option is usually right. Four questions therefore share the same four labels, each of which is right for one image.
    """
    by_label = defaultdict(list)
    for image in images:
        for label in image.present if len(image.absent) >= OPTIONS - 1 else ():
            by_label[label].append(image)
    in_fours = list(_quartets(by_label))
    questions, repeats = {}, Counter[str]()
    for asked in in_fours or _singly(by_label):
        name = f"{asked.record.name}/{asked.right}"
        repeats[name] += 1
        questions[f"{name}/{repeats[name]}"] = asked
    return questions, bool(in_fours)


def _singly(by_label: Mapping[str, Sequence[Coded[R]]]) -> Iterator[Asked[R]]:
    for label, (record, _, absent) in balanced(by_label, lambda image: image.record.patient):
        yield Asked(record, label, tuple(stable_random("wrong", record.name, label).sample(absent, OPTIONS - 1)))


def _quartets(by_label: Mapping[str, Sequence[Coded[R]]]) -> Iterator[Asked[R]]:
    """Yield questions in fours. The labels that were right least often go next, and none exceeds its quota."""
    labels, most = sorted(by_label), quota(by_label)
    images = [spread(label, by_label[label], lambda image: image.record.patient) for label in labels]
    marks = cache(lambda absent: np.isin(labels, absent))
    # lacks[right][wrong] marks those images of the label `right` that surely lack the label `wrong`.
    lacks = [np.array([marks(image.absent) for image in own]).T.copy() for own in images]
    times_asked, times_right = [np.zeros(len(own), int) for own in images], np.zeros(len(labels), int)
    sets = list(combinations(range(len(labels)), OPTIONS))
    stable_random("quartets").shuffle(sets)
    for repeats in range(1, _REPEATS + 1):
        live = np.array(sets, int).reshape(-1, OPTIONS)
        while len(live := live[(times_right[live] < most).all(axis=1)]) and times_right.sum() + OPTIONS <= MAX_ITEMS:
            best = (times_right[live] ** 2).sum(axis=1).argmin()
            wrong = {right: live[best][live[best] != right] for right in live[best]}
            # An image that does not fit counts as used up.
            uses = {k: np.where(lacks[k][wrong[k]].all(axis=0), times_asked[k], repeats) for k in wrong}
            if any(counts.min() >= repeats for counts in uses.values()):
                live = np.delete(live, best, axis=0)
                continue
            for right, counts in uses.items():
                least_used = counts.argmin()
                times_right[right] += 1
                times_asked[right][least_used] += 1
                yield Asked(images[right][least_used].record, labels[right], tuple(labels[k] for k in wrong[right]))
