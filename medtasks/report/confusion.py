"""Which class each model named for each true class."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from medtasks.exchange.public_parts import ClassCounts
from medtasks.report.contents import Result
from medtasks.report.entries import Entry


@dataclass(frozen=True)
class Confusion:
    """Every model's matrix, over the same classes."""

    part: str  # of a task that asks several questions
    classes: Sequence[str]
    counts: Mapping[Entry, ClassCounts]

    def rows(self, entry: Entry) -> list[list[int]]:
        """Return a row for each true class. The unread replies come last in it."""
        return [[self.counts[entry][truth, named] for named in (*self.classes, None)] for truth in self.classes]


def confusions_of(results: Sequence[Result]) -> Iterator[Confusion]:
    parts: dict[str, dict[Entry, ClassCounts]] = defaultdict(dict)
    for entry, outcome in results:
        for part, counts in outcome.class_counts().items():
            parts[part][entry] = counts
    for part, matrices in sorted(parts.items()):
        classes = {name for counts in matrices.values() for pair in counts for name in pair if name is not None}
        yield Confusion(part, sorted(classes), matrices)
