"""The seven tasks: one test, and a condition that says what the model may learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Literal, cast

from medtasks.benchmarks.crossmed import questions
from medtasks.benchmarks.crossmed.declaration import CrossMedOptions, Declaration
from medtasks.benchmarks.crossmed.entries import Entry
from medtasks.benchmarks.crossmed.library import Library
from medtasks.benchmarks.crossmed.triplets import TRIPLETS, Condition, Triplet, pool_of
from medtasks.core.errors import MissingSourceError, OptionError
from medtasks.core.notices import notify
from medtasks.protocol.hooks import Case, Context, Hooks, Question, Split
from medtasks.protocol.order import Order

Learning = Literal["zero-shot", "in-context", "trained", "trained and in-context", "undeclared"]

LEARNING: dict[Learning, str] = {
    "zero-shot": "Zero-shot: with no examples and no training, all seven conditions are one and the same test.",
    "in-context": "In-context: the condition chose the examples. The paper's protocol trains on the pool instead.",
    "trained": "Trained: the model was tuned on a declared training set that obeys the condition.",
    "trained and in-context": "Trained on a declared training set, and shown examples from the same pool.",
    "undeclared": "The model was tuned on data that it does not declare (trained_on), so the condition is unchecked.",
}
EXAMPLE_SETS = 16  # docs/benchmarks/crossmed.md says what this does to the intervals and to the time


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
        self._prepared = lru_cache(maxsize=1024)(questions.prepared)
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
        if version > 1 and isinstance(subject, questions.Masks) and subject.are_copies:
            self.context.note("Too few training masks fit some images, whose wrong masks are the true one, moved.")
        question = questions.question(use.triplet, use.entry, subject, order)
        names = {"target": (use.pool_for or use.triplet).name, "part": use.triplet.name}
        return replace(question, meta={**question.meta, **names})

    def masks_only(self, question: Question) -> Question:
        return replace(question, content=(cast(questions.Asked, question).without_image, *question.content[1:]))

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
        if self.options.trained_on:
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
