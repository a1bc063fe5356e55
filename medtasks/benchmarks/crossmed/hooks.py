"""The seven tasks: one test, and a condition that says what the model may learn from."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Self, cast

from pydantic import PrivateAttr, field_validator

from medtasks.benchmarks.crossmed.library import Entry, Library, Loader, Naming
from medtasks.benchmarks.crossmed.masks import Panel
from medtasks.benchmarks.crossmed.triplets import COMPARED, TRIPLETS, Condition, Triplet, pool_of, triplet_named
from medtasks.core.errors import MissingSourceError, OptionError, some
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.core.notices import notify
from medtasks.core.options import Options, option
from medtasks.media.panels import CORNERS
from medtasks.media.pictures import blank
from medtasks.protocol.hooks import Case, Context, Hooks, Order, Question, Split
from medtasks.protocol.manifest import MANIFEST, Manifest, manifest_file, read_manifest
from medtasks.protocol.setup import part_heading
from medtasks.scoring.choice import INSTRUCTION, Choice
from medtasks.scoring.mask import Pick

PHRASINGS = (
    "Modality: {modality}. Anatomy: {anatomy}. Task: {task}.",
    "This is a {task} task on a {anatomy} {modality}.",
    "You are shown {modality} imaging of the {anatomy}, and your task is {task}.",
    "Perform {task} on this {modality} image of the {anatomy}.",
)
LEARNING = {
    "zero-shot": "Zero-shot: with no examples and no training, all seven conditions are one and the same test.",
    "in-context": "In-context: the condition chose the examples. The paper's protocol trains on the pool instead.",
    "trained": "Trained: the model was tuned on a declared training set that obeys the condition.",
    "trained and in-context": "Trained on a declared training set, and shown examples from the same pool.",
    "undeclared": "The model was tuned on data that it does not declare (trained_on), so the condition is unchecked.",
}
EXAMPLE_SETS = 16  # docs/benchmarks/crossmed.md says what this does to the intervals and to the time


class CrossMedOptions(Options):
    target: tuple[str, ...] = option(tuple(TRIPLETS), "items", "the triplets to test, joined by +")
    fraction: float = option(1.0, "items", "the share of the pool to learn from", gt=0, le=1)
    xray_source: Literal["chexpert", "nih_chestxray14"] = option(
        "chexpert", "items", "the source of X-ray chest classification"
    )
    trained_on: str | None = option(None, "location", "the manifest of the export that the model was tuned on")

    _adapter: str | None = PrivateAttr(None)

    @classmethod
    def pick(cls, metadata: Mapping[str, Any]) -> Self:
        options = super().pick(metadata)
        options._adapter = metadata.get("peft")  # the harness mixes in the model's arguments
        return options

    @property
    def adapter_manifest(self) -> Path | None:
        """The manifest that `medtasks finetune` left beside the adapter that the model runs with."""
        path = Path(str(self._adapter), MANIFEST).expanduser()
        return path if self._adapter and path.is_file() else None

    @field_validator("target", mode="before")
    @classmethod
    def _are_triplets(cls, given: object) -> tuple[str, ...]:
        names = list(map(str, given)) if isinstance(given, list | tuple) else str(given).split("+")
        if whole := triplet_named(" ".join(names)):  # as an export's meta.triplet lists it
            return (whole.name,)
        chosen = set(map(triplet_named, names))
        if None in chosen or not chosen:
            raise ValueError(f"Give one or more of these, joined by +: {', '.join(TRIPLETS)}")
        return tuple(name for name, triplet in TRIPLETS.items() if triplet in chosen)


@dataclass(frozen=True)
class Asked(Question):
    without_image: ImageRef = field(kw_only=True)  # the picture under control=masks_only


class CrossMed(Hooks[Entry]):
    options_type = CrossMedOptions
    options: CrossMedOptions
    may_overlap = False

    def __init__(self, context: Context, options: CrossMedOptions, *, condition: Condition) -> None:
        super().__init__(context, options)
        self._condition = condition
        self._examples = cache(self._examples_for)
        self._loaded = lru_cache(maxsize=1024)(self._load)
        if context.version > 1:
            self.splits = ("train", "val", "test")
        if options.trained_on:
            context.common = context.common.model_copy(update={"regime": "finetuned"})

    def cases(self, split: Split) -> Iterator[Case[Entry]]:
        library = self._library
        self.context.facts |= {"condition": self._condition, "targets": list(self.options.target)}
        if len(self._targets) < len(TRIPLETS):
            self.context.facts["part"] = part_heading(self.options.target)
        needed = self._targets if split == "test" else self._pooled
        if library.lacking(needed):
            raise MissingSourceError(self._directions(needed, split))
        for target in self._targets:
            if split == "test":
                yield from library.cases(target, split)
            elif self._condition != "zero_shot":
                yield from library.training_set(self._condition, target, split, self.options.fraction)

    def question(self, case: Case[Entry], order: Order) -> Question:
        entry, triplet, subject = case.record, case.record.triplet, self._loaded(case.record.load)
        if isinstance(subject, Naming):
            picture, without_image, label = subject.picture, ImageRef.of(blank), subject.right
            gold = Pick(triplet.domain, Choice.lettered(*order.place(subject.right, subject.wrong)))
        else:
            if subject.are_copies and self.context.version > 1:
                self.context.note("Too few training masks fit some images, whose wrong masks are the true one, moved.")
            options, right = order.place(subject.options[0], subject.options[1:])
            codes, candidates = zip(*options, strict=True)
            picture, without_image = subject.showing(codes)
            label = subject.region
            gold = Pick(triplet.domain, Choice.lettered(CORNERS, right), label, candidates)
        phrasing = stable_random("phrasing", entry.name).choice(PHRASINGS)
        opening = phrasing.format(modality=triplet.modality, anatomy=triplet.anatomy, task=triplet.task)
        content = picture, gold.choice.asked(f"{opening} {subject.question}")
        meta = {"triplet": list(triplet.elements), "label": label, "target": entry.target.name, "part": triplet.name}
        return Asked(content, gold, meta, INSTRUCTION, without_image=without_image)

    def masks_only(self, question: Question) -> Question:
        return replace(question, content=(cast(Asked, question).without_image, *question.content[1:]))

    @property
    def example_sets(self) -> int:
        return EXAMPLE_SETS if self.context.version > 1 else 0

    def support(self, case: Case[Entry]) -> Sequence[Case[Entry]]:
        return self._examples(case.record.triplet)

    def shots(self, asked: int | None) -> int:
        default = 0 if self.options.trained_on else self.context.spec.shots
        shots = 0 if self._condition == "zero_shot" else default if asked is None else asked
        if self.options.trained_on or "training" in self.context.facts:  # a submission keeps only the facts
            learning = "trained and in-context" if shots else "trained"
        elif self.context.common.regime == "finetuned":
            learning = "undeclared"
        else:
            learning = "in-context" if shots else "zero-shot"
        # The harness asks before it knows --num_fewshot, and again after.
        self.context.notices[:] = [each for each in self.context.notices if each.message not in LEARNING.values()]
        self.context.note(LEARNING[learning])
        self.context.facts["learning"] = learning
        return shots

    @cached_property
    def training(self) -> Sequence[Case[Entry]]:
        """The training cases of the pools that are on disk. A test at zero shots needs none of them."""
        return self._library.on_disk(self._pooled, "train")

    @property
    def _targets(self) -> list[Triplet]:
        return [TRIPLETS[name] for name in self.options.target]

    @property
    def _pooled(self) -> list[Triplet]:
        return [triplet for target in self._targets for triplet in pool_of(self._condition, target)]

    def _load(self, load: Loader) -> Naming | Panel:
        """Do all that is costly about a question. It depends on the data alone."""
        subject = load()
        return subject if isinstance(subject, Naming) else subject.panel(self.context.version)

    def _examples_for(self, target: Triplet) -> list[Case[Entry]]:
        if self._library.lacking(self._pooled):
            raise OptionError(self._directions(self._pooled, "test"))  # skip_missing would pass over a DataError
        return self._library.examples(self._condition, target, self.options.fraction)

    def _directions(self, needed: Sequence[Triplet], split: Split) -> str:
        """Say what is lacking, and which targets could run without it."""
        library = self._library
        testable = [name for name, target in TRIPLETS.items() if not library.lacking([target])]
        taught = [name for name, target in TRIPLETS.items() if not library.lacking(pool_of(self._condition, target))]
        lacking = library.lacking(needed if testable else TRIPLETS.values())
        lines = [self.context.root.directions(*lacking)]
        if "chexpert" in lacking:
            lines.append("ChestX-ray14 can stand in for CheXpert: xray_source=nih_chestxray14.")
        if not testable:
            return "\n".join(lines)
        ways = {"no examples (--num_fewshot 0)": testable} if split == "test" else {"a training set": taught}
        if split == "test" and self._condition != "zero_shot":
            ways = {"examples": [name for name in testable if name in taught]} | ways
        lines.append(f"The sources on disk allow {self.context.spec.name}")
        for way, names in ways.items():
            lines.append(f"  with {way}: " + (f"--metadata target={'+'.join(names)}" if names else "for no target"))
        return "\n".join(lines)

    @cached_property
    def _library(self) -> Library:
        """A declared training set is read first, because it settles the options that the run left open."""
        if not self.options.trained_on:
            if own := self.options.adapter_manifest:
                notify("data", f"This run will count as untrained. To declare its training, pass trained_on={own}.")
            return Library(self.context, self.options.xray_source)
        path = manifest_file(Path(self.options.trained_on).expanduser())
        manifest = self._declared(path)
        self.options = _with_exported(self.options, path, manifest)
        library = Library(self.context, self.options.xray_source)
        self._check_condition(path, manifest, library)
        training = {"rows": manifest.rows, "fraction": self.options.fraction, "set": manifest.chat_sha256[:16]}
        self.context.facts["training"] = dict.fromkeys(self.options.target, training)
        for stamp in manifest.stamps:
            self.context.note(f"The training set is marked as {stamp}.", stamp=stamp)
        return library

    def _declared(self, path: Path) -> Manifest:
        """Read a training set's manifest. One of another task, version or adapter is refused."""
        manifest, spec = read_manifest(path), self.context.spec
        if manifest.task.removesuffix("_ll") != spec.name.removesuffix("_ll") or manifest.target not in TRIPLETS:
            raise OptionError(
                f"{path} declares a training set for {manifest.task}, not for {spec.name}. Run the task that it was "
                "exported for, or export and tune again."
            )
        if (version := manifest.task_version) != self.context.version:
            remedy = f"Pass item_version={version}" if version <= spec.version else "Upgrade medtasks"
            raise OptionError(
                f"{path} declares a training set for version {version} of {spec.name}, and this run is of version "
                f"{self.context.version}. {remedy} to test on that version's items, or export and tune again."
            )
        if (own := self.options.adapter_manifest) and read_manifest(own).chat_sha256 != manifest.chat_sha256:
            raise OptionError(f"The adapter was tuned on another set than {path} declares. Pass trained_on={own}.")
        return manifest

    def _check_condition(self, path: Path, manifest: Manifest, library: Library) -> None:
        """Refuse a training set that is another target's, breaks the condition, or holds a test patient."""
        condition, claimed = self._condition, TRIPLETS[str(manifest.target)]
        pool = pool_of(condition, claimed)

        def refuse(strays: Collection[str]) -> None:
            if strays:
                raise OptionError(
                    f"{path} breaks the condition {condition}: it holds {some(sorted(strays))}, which a model for "
                    f"{claimed.name} may not learn from. Export the training set again, and tune again."
                )

        for target in self._targets:
            if target != claimed and (condition in COMPARED or pool_of(condition, target) != pool):
                raise OptionError(
                    f"{path} declares a training set for the target {claimed.name}, not {target.name}. "
                    "Leave target out, and tune one model for each target."
                )
        if not manifest.triplets:
            raise OptionError(f"{path} does not list its triplets. Export the training set again.")
        refuse(manifest.triplets.keys() - {triplet.name for triplet in pool})
        tested = {case.patient for case in library.on_disk([*self._targets, *pool], "test")}
        if leaked := sorted(tested.intersection(manifest.patients)):
            raise OptionError(
                f"{path} holds {len(leaked):,} test patients ({some(leaked, 3)}). Splits depend on the patients "
                "on disk: export the training set again from this data root, and tune again."
            )
        sources = {patient.partition("/")[0] for patient in manifest.patients}
        refuse(sources - {library.sources[triplet] for triplet in pool})


def _with_exported(given: CrossMedOptions, path: Path, manifest: Manifest) -> CrossMedOptions:
    """Return a run's options, with those of the training set's export wherever the run gave none."""
    stated = given.model_dump(include=given.model_fields_set)
    exported = {name: manifest.options.get(name) for name in ("fraction", "xray_source")}
    for name, value in exported.items():
        if value is None:
            raise OptionError(f"{path} does not list the options of its export. Export the training set again.")
        if stated.get(name, value) != value:
            raise OptionError(f"{path} was exported with {name}={value}, not {stated[name]}. Leave {name} out.")
    return CrossMedOptions.pick({"target": manifest.target} | exported | stated)
