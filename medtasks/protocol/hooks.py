"""What a benchmark provides. The pipeline does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from medtasks.core.errors import OptionError
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.core.item import IMAGE_MARK, Attributes, as_text
from medtasks.core.notices import Notice, barring_kinds, notify
from medtasks.core.options import Options
from medtasks.protocol.spec import CommonOptions, TaskSpec
from medtasks.protocol.spec import Split as Split
from medtasks.sources.root import DataRoot

T = TypeVar("T")
R = TypeVar("R")

Stamp = Literal["sample", "partial", "limited", "control"]
Part = str | ImageRef


@dataclass(frozen=True)
class Order:
    """All that may differ between two runs of one item. Any other draw depends on the case alone."""

    seed: int = 0
    stratum: str = ""
    turn: int = 0  # the item's place among those of its stratum
    rotation: int = 0

    def place(self, right: T, wrong: Sequence[T]) -> tuple[list[T], int]:
        """Return the options in a seeded order, and the index of the right one.

        Each run of as many items as there are options uses every position once, so any `--limit` is balanced too.
        """
        count = len(wrong) + 1
        block, step = divmod(self.turn, count)
        position = stable_random("position", self.seed, self.stratum, block).sample(range(count), count)[step]
        options = stable_random("others", self.seed, self.stratum, self.turn).sample(list(wrong), len(wrong))
        options.insert(position, right)
        return self.keep(options), (position + self.rotation) % count

    def keep(self, options: Sequence[T]) -> list[T]:
        """Return the options in their given order, which only `control=rotate` changes."""
        return [options[(index - self.rotation) % len(options)] for index in range(len(options))]


class Signal(str):
    """Text that states the input, as an image shows it. The controls withhold or swap it with the images."""


class LabelPrompt(NamedTuple):
    """How one label is asked about, where each is asked apart."""

    question: str
    present: str  # a dual encoder weighs this caption against the next
    absent: str
    instruction: str = "Answer Yes or No."


@dataclass(frozen=True, slots=True)
class Case(Generic[R]):
    """A cheap handle on one question. Listing cases decodes nothing, so `--limit` pays only for those it takes."""

    key: str  # unique in the task, and independent of the seed, the options and the root's path
    patient: str  # "<source>/<id>"; where a source has no ids, the image's or the cell's
    sources: tuple[str, ...]
    files: tuple[Path, ...]  # checked before inference, and part of the fingerprint
    record: R
    stratum: str = ""  # answer positions are balanced, and `control=swap` swaps, within a stratum
    pictures: tuple[str, ...] = ()  # names what it shows, where one file holds the pictures of many cases
    source_id: str | None = None  # the data set's own name for it
    attributes: Attributes = field(default_factory=dict, compare=False)

    @property
    def shows(self) -> tuple[str, ...]:
        return self.pictures or tuple(map(str, self.files))


@dataclass(frozen=True)
class Question:
    content: Sequence[Part]  # the prompt, in order; whatever is text stays text
    gold: Any  # of the scorer's gold_type
    meta: Mapping[str, Any] = field(default_factory=dict)  # JSON values, for exports and reports
    instruction: str = ""  # the text in which `content` ends, and which the option `instruction` replaces

    @property
    def images(self) -> tuple[ImageRef, ...]:
        return tuple(part for part in self.content if isinstance(part, ImageRef))

    @property
    def prompt(self) -> str:
        """The content as one text, with a mark for each image."""
        # Adjacent texts are joined before they are made safe, or two halves could form a mark.
        texts = [""]
        for part in self.content:
            if isinstance(part, ImageRef):
                texts.append("")
            else:
                texts[-1] += part
        return IMAGE_MARK.join(map(as_text, texts))


@dataclass
class Context:
    """A task's declaration, options and data root, and all that its result must say about the data."""

    spec: TaskSpec
    common: CommonOptions
    root: DataRoot
    sources: set[str] = field(default_factory=set)
    facts: dict[str, Any] = field(default_factory=dict)  # JSON values with no paths or patient ids
    notices: list[Notice] = field(default_factory=list)

    @property
    def version(self) -> int:
        """The version of the task whose items are to be built."""
        return self.common.item_version or self.spec.version

    @property
    def stamps(self) -> tuple[str, ...]:
        """The kinds of its notices that bar ranking, such as "sample"."""
        return barring_kinds(self.notices)

    def folder(self, source: str) -> Path:
        """Return a source's folder. Asking for it records that the result rests on it."""
        folder = self.root.folder(source)
        self.sources.add(source)
        if self.root.is_sample(source):
            self.add(Notice.of("sample"))
        if self.root.source(source).access == "credentialed":
            message = (
                f"{source} is credentialed. A hosted model would receive its data, and uploaded sample logs "
                "(--hf_hub_log_args, --wandb_args) would carry it."
            )
            self.add(notify("credentialed", message))
        return folder

    def add(self, notice: Notice) -> None:
        """Add a notice to the result, once."""
        if notice not in self.notices:
            self.notices.append(notice)

    def note(self, sentence: str, stamp: Stamp | None = None) -> None:
        """Add a note about the data. With a `stamp`, it is a warning of that kind, which bars ranking."""
        self.add(Notice.of(stamp or "data", sentence))

    def warn(self, kind: str, message: str) -> None:
        """Add a warning of a kind that `core.notices.KINDS` declares."""
        self.add(Notice.of(kind, message))


class Hooks(ABC, Generic[R]):
    """Lists a task's cases and words their questions.

    A subclass takes its YAML's `arguments` as keywords, and reads no data when it is constructed.
    """

    options_type: ClassVar[type[Options]] = Options
    splits: tuple[Split, ...] = ("train", "test")
    """Those that `cases` may be asked for."""
    may_overlap: bool = True
    """Whether a test image can be in the training split. If so, every run reads that split to count them."""
    after_examples: str = ""
    """Opens every prompt that follows an example, for a question that counts its images."""

    def __init__(self, context: Context, options: Any) -> None:
        self.context = context
        self.options = options

    @classmethod
    def declared(cls, block: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return defaults for a task's `medtasks:` block, such as the Scorer that its arguments call for."""
        return {}

    @abstractmethod
    def cases(self, split: Split) -> Iterable[Case[R]]:
        """Return a split's cases, in any order. A benchmark with no training data yields none for it."""

    @abstractmethod
    def question(self, case: Case[R], order: Order) -> Question:
        """Return a case's prompt and gold. It is called twice or more in a row, so cache whatever is costly."""

    @cached_property
    def training(self) -> Sequence[Case[R]]:
        return sorted(self.cases("train"), key=lambda case: case.key)

    def support(self, case: Case[R]) -> Sequence[Case[R]]:
        """Return the cases that may be shown before this one, in a fixed order.

        Called for each item, so it must be quick.
        """
        return self.training

    def shots(self, asked: int | None) -> int:
        """Return the number of examples to show, given `--num_fewshot`."""
        return self.context.spec.shots if asked is None else asked

    @property
    def example_sets(self) -> int:
        """The default of the option `example_sets`."""
        return 0

    def label_prompt(self, label: str) -> LabelPrompt:
        """Return the wording for one label of a label task that is run by likelihood or on a dual encoder."""
        return LabelPrompt(
            f"Does this image show {label}?", f"an image showing {label}", f"an image showing no {label}"
        )

    def narrowed(self, question: Question) -> Question:
        """Return the question with only the inputs that the options ask for. Its fingerprint is that of the whole."""
        return question

    def masks_only(self, question: Question) -> Question:
        """Return the question with its masks and without the image beneath them."""
        raise OptionError(
            f"{self.context.spec.name} shows no masks, so it has no control=masks_only. Use control=blind."
        )

    @property
    def shows_images(self) -> bool:
        return True

    def raw_input(self, case: Case[R]) -> Mapping[str, Any]:
        """Return what a specialist model needs beside the picture, for exports: JSON values and NumPy arrays."""
        return {}

    def remarks(self) -> Iterable[str]:
        """Oddities of the data that stop no run, for `data check`."""
        return ()

    def overview(self) -> Iterable[str]:
        """Return lines that say what was understood of a user's own data, for `data check`."""
        return ()

    def untested_ids(self) -> Collection[str]:
        """Return the source ids of rows that are in the data but are not tested. Their predictions are passed over."""
        return ()
