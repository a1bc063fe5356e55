"""The seven tasks: one test, and a condition that says what the model may learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Literal, cast

import numpy as np

from medtasks.benchmarks.crossmed.declaration import CrossMedOptions, Declaration
from medtasks.benchmarks.crossmed.entries import Entry, Naming, Outlining
from medtasks.benchmarks.crossmed.library import Library
from medtasks.benchmarks.crossmed.triplets import TRIPLETS, Condition, Triplet, pool_of
from medtasks.benchmarks.crossmed.wrong_masks import wrong_masks
from medtasks.core.errors import MissingSourceError, OptionError
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.core.notices import notify
from medtasks.media import rle
from medtasks.media.panels import CORNERS, Mask, bare_panel, cropped_panel, mask_panel, square_around
from medtasks.media.pictures import blank
from medtasks.protocol.hooks import Case, Context, Hooks, Order, Question, Split
from medtasks.scoring.choice import INSTRUCTION, Choice
from medtasks.scoring.mask import Candidate, Pick

PHRASINGS = (
    "Modality: {modality}. Anatomy: {anatomy}. Task: {task}.",
    "This is a {task} task on a {anatomy} {modality}.",
    "You are shown {modality} imaging of the {anatomy}, and your task is {task}.",
    "Perform {task} on this {modality} image of the {anatomy}.",
)
_MASK_QUESTION = "The panel shows one image four times, each with another mask {drawn}. Which mask marks the {region}?"

Learning = Literal["zero-shot", "in-context", "trained", "trained and in-context", "undeclared"]

LEARNING: dict[Learning, str] = {
    "zero-shot": "Zero-shot: with no examples and no training, all seven conditions are one and the same test.",
    "in-context": "In-context: the condition chose the examples. The paper's protocol trains on the pool instead.",
    "trained": "Trained: the model was tuned on a declared training set that obeys the condition.",
    "trained and in-context": "Trained on a declared training set, and shown examples from the same pool.",
    "undeclared": "The model was tuned on data that it does not declare (trained_on), so the condition is unchecked.",
}
EXAMPLE_SETS = 16  # docs/benchmarks/crossmed.md says what this does to the intervals and to the time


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


def _asked(triplet: Triplet, entry: Entry, subject: Naming | Masks, order: Order) -> Asked:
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


@dataclass(frozen=True, slots=True)
class Use:
    """An entry in a test, or in a target's pool."""

    triplet: Triplet
    entry: Entry
    pool_for: Triplet | None = None


class CrossMed(Hooks[Use]):
    options_type = CrossMedOptions
    options: CrossMedOptions
    may_overlap = False

    def __init__(self, context: Context, options: CrossMedOptions, *, condition: Condition) -> None:
        super().__init__(context, options)
        self._condition = condition
        self._examples = cache(self._examples_for)
        self._prepared = lru_cache(maxsize=1024)(prepared)
        if context.version > 1:
            self.splits = ("train", "val", "test")
        if options.trained_on:
            context.common = context.common.model_copy(update={"regime": "finetuned"})

    def cases(self, split: Split) -> Iterator[Case[Use]]:
        library, fraction = self._library, self.options.fraction
        targets = [TRIPLETS[name] for name in self.options.target]
        self.context.facts |= {"condition": self._condition, "targets": list(self.options.target)}
        if len(targets) < len(TRIPLETS):
            self.context.facts["part"] = f"{' and '.join(self.options.target)} only"
        if split == "test":
            if library.lacking(targets):
                raise MissingSourceError(self._directions(targets, split))
            for target in targets:
                yield from (self._case(Use(target, entry)) for entry in library.entries(target, split))
        elif self._condition != "zero_shot":
            if library.lacking(pooled := self._pooled()):
                raise MissingSourceError(self._directions(pooled, split))
            for target in targets:
                pool = library.training_set(self._condition, target, split, fraction)
                yield from (self._case(Use(triplet, entry, target)) for triplet, entry in pool)

    def question(self, case: Case[Use], order: Order) -> Question:
        use, version = case.record, self.context.version
        subject = self._prepared(use.entry, version)
        if version > 1 and isinstance(subject, Masks) and subject.are_copies:
            self.context.note("Too few training masks fit some images, whose wrong masks are the true one, moved.")
        question = _asked(use.triplet, use.entry, subject, order)
        names = {"target": (use.pool_for or use.triplet).name, "part": use.triplet.name}
        return replace(question, meta={**question.meta, **names})

    def masks_only(self, question: Question) -> Question:
        return replace(question, content=(cast(Asked, question).without_image, *question.content[1:]))

    @property
    def example_sets(self) -> int:
        return EXAMPLE_SETS if self.context.version > 1 else 0

    def support(self, case: Case[Use]) -> Sequence[Case[Use]]:
        return self._examples(case.record.triplet)

    def shots(self, asked: int | None) -> int:
        default = 0 if self.options.trained_on else self.context.spec.shots
        shots = 0 if self._condition == "zero_shot" else default if asked is None else asked
        learning = self._learning(shots)
        # The harness asks before it knows --num_fewshot, and again after.
        self.context.notices[:] = [each for each in self.context.notices if each.message not in LEARNING.values()]
        self.context.note(LEARNING[learning])
        self.context.facts["learning"] = learning
        return shots

    @cached_property
    def training(self) -> Sequence[Case[Use]]:
        """The training entries of the pools that are on disk. A test at zero shots needs none of them."""
        on_disk = [triplet for triplet in dict.fromkeys(self._pooled()) if not self._library.lacking([triplet])]
        return [self._case(Use(t, entry)) for t in on_disk for entry in self._library.entries(t, "train")]

    def _learning(self, shots: int) -> Learning:
        if self.options.trained_on or "training" in self.context.facts:  # a submission keeps only the facts
            return "trained and in-context" if shots else "trained"
        if self.context.common.regime == "finetuned":
            return "undeclared"
        return "in-context" if shots else "zero-shot"

    @cached_property
    def _library(self) -> Library:
        """A declared training set is read first, because it settles the options that the run left open."""
        if not self.options.trained_on:
            if manifest_path := self.options.adapter_manifest:
                notify(
                    "data",
                    f"This run will count as untrained. To declare its training, pass trained_on={manifest_path}.",
                )
            return Library(self.context, self.options.xray_source)
        declared = Declaration.read(self.context, self._condition, self.options)
        self.options, manifest = declared.options, declared.manifest
        library = Library(self.context, self.options.xray_source)
        declared.check_patients(library, self._condition)
        training = {"rows": manifest.rows, "fraction": self.options.fraction, "set": manifest.chat_sha256[:16]}
        self.context.facts["training"] = dict.fromkeys(self.options.target, training)
        for stamp in manifest.stamps:
            self.context.note(f"The training set is marked as {stamp}.", stamp=stamp)
        return library

    def _pooled(self) -> list[Triplet]:
        return [triplet for name in self.options.target for triplet in pool_of(self._condition, TRIPLETS[name])]

    def _examples_for(self, target: Triplet) -> list[Case[Use]]:
        if self._library.lacking(pooled := self._pooled()):
            raise OptionError(self._directions(pooled, "test"))  # skip_missing would pass over a DataError
        pool = self._library.examples(self._condition, target, self.options.fraction)
        return [self._case(Use(triplet, entry, target)) for triplet, entry in pool]

    def _case(self, use: Use) -> Case[Use]:
        # One entry may serve several targets, and an export gives it a row, and so an id, for each.
        stratum = f"{use.pool_for.name}/{use.triplet.name}" if use.pool_for else use.triplet.name
        source, patient = self._library.source(use.triplet), self._library.patient(use.triplet, use.entry)
        triplet, entry = use.triplet, use.entry
        return Case(
            f"{stratum}/{source}/{entry.name}",
            patient,
            (source,),
            entry.files,
            use,
            stratum,
            source_id=entry.image or entry.patient,
            attributes={
                **entry.attributes,
                "modality": triplet.modality,
                "organ": triplet.anatomy,
                "kind": triplet.task,
            },
        )

    def _directions(self, needed: Sequence[Triplet], split: Split) -> str:
        """Say what is lacking, and which targets could run without it."""
        library, root = self._library, self.context.root
        absent = library.lacking(TRIPLETS.values())
        if not library.allowed(self._condition, tested=True, pooled=False):
            return root.directions(*absent) + self._stand_in(absent)
        if split != "test":
            ways = {"a training set": library.allowed(self._condition, tested=False, pooled=True)}
        else:
            ways = {"no examples (--num_fewshot 0)": library.allowed(self._condition, tested=True, pooled=False)}
            if self._condition != "zero_shot":
                ways = {"examples": library.allowed(self._condition, tested=True, pooled=True)} | ways
        lines = [f"{root.directions(*(lacking := library.lacking(needed)))}{self._stand_in(lacking)}"]
        lines.append(f"The sources on disk allow {self.context.spec.name}")
        for way, targets in ways.items():
            names = "+".join(target.name for target in targets)
            lines.append(f"  with {way}: " + (f"--metadata target={names}" if targets else "for no target"))
        return "\n".join(lines)

    @staticmethod
    def _stand_in(lacking: Sequence[str]) -> str:
        return "\nChestX-ray14 can stand in for CheXpert: xray_source=nih_chestxray14." * ("chexpert" in lacking)
