"""An entry as a prompt, a picture and its gold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from medtasks.benchmarks.crossmed.entries import Entry, Naming, Outlining
from medtasks.benchmarks.crossmed.triplets import Triplet
from medtasks.benchmarks.crossmed.wrong_masks import wrong_masks
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.media import rle
from medtasks.media.panels import CORNERS, Mask, bare_panel, cropped_panel, mask_panel, square_around
from medtasks.media.pictures import blank
from medtasks.protocol.hooks import Question
from medtasks.protocol.order import Order
from medtasks.scoring.choice import INSTRUCTION, Choice
from medtasks.scoring.mask import Candidate, Pick

PHRASINGS = (
    "Modality: {modality}. Anatomy: {anatomy}. Task: {task}.",
    "This is a {task} task on a {anatomy} {modality}.",
    "You are shown {modality} imaging of the {anatomy}, and your task is {task}.",
    "Perform {task} on this {modality} image of the {anatomy}.",
)
_MASK_QUESTION = "The panel shows one image four times, each with another mask {drawn}. Which mask marks the {region}?"


@dataclass(frozen=True)
class Masks:
    """An `Outlining` with its wrong masks, and with no pixels. Its pictures lack only the masks, in their order."""

    picture: ImageRef
    without_image: ImageRef
    question: str
    region: str
    options: tuple[tuple[str, Candidate], ...]  # each one's run-length code; the true one is first
    are_copies: bool  # whether the wrong masks are the true one, moved


@dataclass(frozen=True)
class Asked(Question):
    without_image: ImageRef = field(kw_only=True)  # the picture under control=masks_only


def prepared(entry: Entry, version: int) -> Naming | Masks:
    """Do all that is costly about a question. It depends on the data alone."""
    subject = entry.load()
    return subject if isinstance(subject, Naming) else _masks(subject, entry, version)


def question(triplet: Triplet, entry: Entry, subject: Naming | Masks, order: Order) -> Asked:
    if isinstance(subject, Naming):
        picture, without_image, label = subject.picture, ImageRef.of(blank), subject.right
        gold = Pick(triplet.domain, Choice.lettered(*order.place(subject.right, subject.wrong)))
    else:
        options, right = order.place(subject.options[0], subject.options[1:])
        codes, candidates = zip(*options, strict=True)
        picture, without_image = (_showing(each, codes) for each in (subject.picture, subject.without_image))
        label, gold = subject.region, Pick(triplet.domain, Choice.lettered(CORNERS, right), subject.region, candidates)
    phrasing = stable_random("phrasing", entry.name).choice(PHRASINGS)
    opening = phrasing.format(modality=triplet.modality, anatomy=triplet.anatomy, task=triplet.task)
    content = picture, gold.choice.asked(f"{opening} {subject.question}")
    meta = {"triplet": list(triplet.elements), "label": label}
    return Asked(content, gold, meta, INSTRUCTION, without_image=without_image)


def _masks(subject: Outlining, entry: Entry, version: int) -> Masks:
    truth, (wrong, are_copies) = subject.truth, wrong_masks(subject, entry.name, entry.patient, version)
    # The crop treats the four masks alike, so it tells nothing. It shows a whole brain, and a chest around the masks.
    crop = list(square_around([truth, *wrong, *[subject.body] * (subject.index is not None)]))
    if version == 1:
        drawn, picture = "in red", ImageRef.of(mask_panel, subject.path, index=subject.index)
    else:
        of_a_volume = {"index": subject.index, "window": list(subject.window)} if subject.window else {}
        drawn, picture = "outlined in red", ImageRef.of(cropped_panel, subject.path, crop=crop, **of_a_volume)
    return Masks(
        picture=picture,
        without_image=ImageRef.of(bare_panel, crop=crop, shape=list(truth.shape)),
        question=_MASK_QUESTION.format(drawn=drawn, region=subject.region),
        region=subject.region,
        options=tuple((rle.encode(mask), _candidate(mask, truth)) for mask in (truth, *wrong)),
        are_copies=are_copies,
    )


def _candidate(mask: Mask, truth: Mask) -> Candidate:
    y, x = (round(float(places.mean() / side), 4) for places, side in zip(mask.nonzero(), mask.shape, strict=True))
    return Candidate(float(np.count_nonzero(mask & truth) / np.count_nonzero(mask | truth)), x, y)


def _showing(panel: ImageRef, codes: Sequence[str]) -> ImageRef:
    return replace(panel, parameters={**panel.parameters, "masks": list(codes)})
