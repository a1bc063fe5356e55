"""The hooks that all declared tasks share: from entries to cases, splits and questions."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from medtasks.benchmarks.common import check_count, held_out, patient_of
from medtasks.benchmarks.table import kinds
from medtasks.benchmarks.table.arguments import GUIDE, TaskArguments
from medtasks.benchmarks.table.choices import ChoiceKind
from medtasks.benchmarks.table.kinds import Entry, Kind, counted
from medtasks.benchmarks.table.views import View
from medtasks.core.errors import MissingSourceError, OptionError, did_you_mean
from medtasks.protocol.hooks import Case, Context, Hooks, LabelPrompt, Order, Question, Split
from medtasks.protocol.settings import SPLITS
from medtasks.protocol.setup import scorer_type
from medtasks.protocol.spec import TaskSpec
from medtasks.sources.catalog import SOURCES
from medtasks.sources.root import OWN_SOURCES

A = TypeVar("A", bound=TaskArguments)

KINDS: dict[str, type[Kind]] = {
    "labels": kinds.LabelKind,
    "choice": ChoiceKind,
    "short_answer": kinds.ShortAnswerKind,
    "number": kinds.NumberKind,
    "report": kinds.ReportKind,
    "boxes": kinds.BoxKind,
}


class Declared(Hooks[Entry], Generic[A]):
    """A task that its YAML file describes. A subclass reads the entries, and its `kind` asks and scores them."""

    arguments_type: ClassVar[Any]
    implied: ClassVar[Mapping[str, Any]] = {}
    """Arguments that the file need not state."""
    may_overlap = False

    def __init__(self, context: Context, options: Any, /, **arguments: Any) -> None:
        super().__init__(context, options)
        self.arguments: A = self.arguments_type.of(context.spec, {**self.implied, **arguments})
        self.source = _only_source(context.spec)
        self.view = View(context, self.arguments.slices, self.arguments.window)
        self.kind = KINDS[self.arguments.kind](context, self.arguments, self.view)
        _check_scoring(context.spec, self.kind)

    @classmethod
    def declared(cls, block: Mapping[str, Any]) -> Mapping[str, Any]:
        given = block.get("arguments")
        arguments = {**cls.implied, **(given if isinstance(given, Mapping) else {})}
        kind = KINDS.get(str(arguments.get("kind")))
        return kind.declared(block.get("method"), arguments) if kind else {}

    @abstractmethod
    def entries(self) -> Iterable[Entry]:
        """Return the entries of every split."""

    def has_patients(self, entries: Sequence[Entry]) -> bool:
        return any(entry.patient for entry in entries)

    def cases(self, split: Split) -> Iterator[Case[Entry]]:
        entries = [entry for entry in self.all_entries if entry.split == split]
        if split == "test":
            whole = self.arguments.test_share is not None
            found = len(self.all_entries if whole else entries)
            check_count(self.context, "images" if whole else "test images", found, *self.arguments.official_count)
            self.kind.describe(entries)
        self.view.announce([scan for entry in entries for scan in entry.scans])
        stratum, sources = self.kind.stratum(self.source), (self.source,)
        for entry in entries:
            files = tuple(path for scan in entry.scans for path in scan.files)
            key = f"{self.source}/{entry.key}"
            yield Case(key, entry.patient, sources, files, entry, stratum, (), entry.source_id, entry.attributes)

    def question(self, case: Case[Entry], order: Order) -> Question:
        return self.kind.question(case, order)

    def label_prompt(self, label: str) -> LabelPrompt:
        return self.kind.label_prompt(label) or super().label_prompt(label)

    def untested_ids(self) -> list[str]:
        return [entry.source_id for entry in self.all_entries if entry.split != "test"]

    def overview(self) -> Iterator[str]:
        for split, name in SPLITS.items():
            if entries := [entry for entry in self.all_entries if entry.split == split]:
                patients = len({entry.patient for entry in entries})
                yield f"The {name} split: {len(entries):,} items of {patients:,} patients"
                yield from (f"  {line}" for line in (*self.kind.overview(entries), *_attribute_lines(entries)))

    def folder(self) -> Path:
        """Return the source's folder. A user's own cannot be downloaded, so its absence has another remedy."""
        root = self.context.root
        if (
            not root.has(self.source)
            and self.source not in {**SOURCES, **OWN_SOURCES}
            and not root.source(self.source).route
        ):
            problem = f"{root.path / self.source} is not a folder" if root.path else "No data root is set"
            raise MissingSourceError(
                f"{problem}. Set MEDTASKS_DATA, or pass --metadata data_dir=DIR, to the folder that holds "
                f"{self.source}/, or correct `sources:`."
            )
        return self.context.folder(self.source)

    @cached_property
    def all_entries(self) -> list[Entry]:
        """The entries with their patients named, and split where the split is ours."""
        entries = list(self.entries())
        context = None if self.has_patients(entries) else self.context
        entries = [replace(e, patient=patient_of(context, self.source, e.patient, e.name)) for e in entries]
        self.kind.learn(entries)
        if self.arguments.test_share is None:
            return entries
        strata = ((entry.patient, re.sub(r"(?<=\d)[.,]0$", "", self.kind.split_label(entry))) for entry in entries)
        self.context.note(f"The split is ours: {self.arguments.test_share:.0%} of the patients are tested.")
        tested = held_out(dict(sorted(strata, reverse=True)), self.arguments.test_share)  # by a patient's first label
        return [replace(entry, split="test" if entry.patient in tested else "train") for entry in entries]


def _attribute_lines(entries: Sequence[Entry]) -> Iterator[str]:
    for name in dict.fromkeys(name for entry in entries for name in entry.attributes):
        values = [entry.attributes[name] for entry in entries if name in entry.attributes]
        numbers = [value for value in values if not isinstance(value, str)]
        known = f"{min(numbers):g} to {max(numbers):g}" if numbers else counted(Counter(map(str, values)))
        yield f"{name}: {known}" + (f"; {lacking:,} unknown" if (lacking := len(entries) - len(values)) else "")


def _only_source(spec: TaskSpec) -> str:
    if len(spec.sources) != 1 or spec.sources[0] in ("", ".", "..") or {"/", "\\"} & set(spec.sources[0]):
        raise OptionError(
            f"{spec.name}: `sources:` takes the name of one folder directly under the data root, as in "
            f"`sources: [my_images]`. That folder may be a link. {GUIDE}"
        )
    return spec.sources[0]


def _check_scoring(spec: TaskSpec, kind: Kind) -> None:
    """Refuse a Scorer for another kind of answer, and a metric that this kind does not have."""
    name, scorer = kind.scoring[0], scorer_type(spec)
    if scorer.gold_type is not kind.gold_type:
        raise OptionError(f"{spec.name}: this kind of answer needs `scorer: {name}`, which is its default. {GUIDE}")
    metrics = [metric.name for metric in scorer.metrics]
    parts = tuple(f"{metric}_" for metric in metrics)  # such as one label's AUROC
    if unknown := [metric for metric in spec.metrics if metrics and not f"{metric}_".startswith(parts)]:
        advice = did_you_mean(unknown[0], metrics) or f" There are: {', '.join(metrics)}."
        raise OptionError(f"{spec.name}, under `metrics:`: there is no metric {unknown[0]!r}.{advice} {GUIDE}")
