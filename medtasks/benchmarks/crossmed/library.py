"""The triplets' entries under one data root, and the pools that are drawn from them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from medtasks.benchmarks.balance import MAX_ITEMS, in_turns
from medtasks.benchmarks.common import check_count
from medtasks.benchmarks.crossmed.entries import Collection, Entry
from medtasks.benchmarks.crossmed.scans import GliomaGrades, GliomaMasks, LungInvolvement
from medtasks.benchmarks.crossmed.triplets import COMPARED, TRIPLETS, Condition, Triplet, pool_of
from medtasks.benchmarks.crossmed.xray import ChestXray14Findings, CheXpertFindings, Pneumothoraces
from medtasks.core.errors import DataError
from medtasks.core.hashing import stable_random
from medtasks.core.notices import notify
from medtasks.protocol.hooks import Context, Split

Pool = list[tuple[Triplet, Entry]]

_MAX_VALIDATION = MAX_ITEMS // 7  # items of a triplet: to a full training split as 10 to 70


class Library:
    def __init__(self, context: Context, xray_source: str) -> None:
        self._context = context
        findings = CheXpertFindings if xray_source == CheXpertFindings.source else ChestXray14Findings
        kinds: list[type[Collection]] = [findings, Pneumothoraces, GliomaGrades, GliomaMasks, LungInvolvement]
        self._kinds = {kind.triplet: kind for kind in kinds}
        self._collection = cache(self._open)
        self.entries = cache(self._entries)

    def source(self, triplet: Triplet) -> str:
        return self._kinds[triplet].source

    def patient(self, triplet: Triplet, entry: Entry) -> str:
        return f"{self.source(triplet)}/{entry.patient}"

    def lacking(self, triplets: Iterable[Triplet]) -> list[str]:
        """Return the sources of these triplets that are not on disk."""
        return [source for source in dict.fromkeys(map(self.source, triplets)) if not self._context.root.has(source)]

    def examples(self, condition: Condition, target: Triplet, fraction: float) -> Pool:
        """Return as many of each triplet as the smallest has, so that a draw is as likely to show one as another."""
        triplets = pool_of(condition, target)
        size = len(triplets) * min(len(self.entries(triplet, "train")) for triplet in triplets)
        return self._first(triplets, "train", size, fraction)

    def training_set(self, condition: Condition, target: Triplet, split: Split, fraction: float) -> Pool:
        """Return the pool to train or to validate on. Those of the compared conditions are of one size."""
        rivals = [pool_of(other, target) for other in (COMPARED if condition in COMPARED else [condition])]
        if lacking := self.lacking(triplet for pool in rivals for triplet in pool):
            note = (
                f"Without {', '.join(lacking)}, the training set for {target.name} may be larger than those "
                "of the conditions that it is compared with."
            )
            self._context.add(notify("data", note))
        sizes = [sum(len(self.entries(t, split)) for t in pool) for pool in rivals if not self.lacking(pool)]
        return self._first(pool_of(condition, target), split, min(sizes), fraction if split == "train" else 1)

    def allowed(self, condition: Condition, *, tested: bool, pooled: bool) -> list[Triplet]:
        """Return the targets that can be tested with the sources on disk, or whose pools those hold, or both."""
        return [
            target
            for target in TRIPLETS.values()
            if not (tested and self.lacking([target])) and not (pooled and self.lacking(pool_of(condition, target)))
        ]

    def _first(self, triplets: Iterable[Triplet], split: Split, size: int, fraction: float) -> Pool:
        """Take triplets in turns, and labels within each. A smaller fraction is a prefix of a larger one."""
        ordered = in_turns([(triplet, entry) for entry in self._shuffled(triplet, split)] for triplet in triplets)
        return list(ordered)[: max(1, round(size * fraction))]

    def _shuffled(self, triplet: Triplet, split: Split) -> Iterable[Entry]:
        entries, by_label = self.entries(triplet, split), defaultdict(list)
        for entry in stable_random("pool", self._context.common.seed, triplet.name).sample(entries, len(entries)):
            by_label[entry.label].append(entry)
        return in_turns(by_label.values())

    def _entries(self, triplet: Triplet, split: Split) -> list[Entry]:
        collection = self._collection(triplet)
        if not (entries := collection.entries(split)):
            folder = self._context.folder(collection.source)
            raise DataError(f"{folder} has no {split} items for {triplet.name}. Get the whole release.")
        for note in collection.notes:
            self._context.note(note)
        check_count(self._context, collection.unit, collection.found, collection.official)
        return entries[:_MAX_VALIDATION] if split == "val" else entries

    def _open(self, triplet: Triplet) -> Collection:
        return self._kinds[triplet](self._context.folder(self.source(triplet)), self._context.version)
