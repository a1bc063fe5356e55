"""Which class each model named for each true class."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from medtasks.metrics.intervals import MIN_PATIENTS
from medtasks.report.contents import Contents, Result
from medtasks.report.entries import Entry

MOST_CLASSES = 30  # more options than these are answers to different questions, and not classes
WITHHELD = "(withheld)"


@dataclass(frozen=True)
class Confusion:
    """Every model's matrix, over the same classes."""

    part: str  # of a task that asks several questions
    classes: Sequence[str]
    counts: Mapping[Entry, Counter[tuple[str, str | None]]]  # by true and named class; None is an unread reply

    def rows(self, entry: Entry) -> list[list[int]]:
        """Return a row for each true class. The unread replies come last in it."""
        return [[self.counts[entry][truth, named] for named in (*self.classes, None)] for truth in self.classes]


def confusions_of(contents: Contents, results: Sequence[Result]) -> Iterator[Confusion]:
    parts: dict[str, dict[Entry, Counter[tuple[str, str | None]]]] = defaultdict(lambda: defaultdict(Counter))
    offers: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for entry, outcome in results:
        if not outcome.group:
            scored = outcome.tasks[outcome.name].scored
            for item, answer in zip(scored.items, scored.answers, strict=True):
                if cell := scored.display.classes(item.gold, answer):
                    parts[cell.part][entry][cell.truth, cell.named] += 1
                    for text in cell.offered:
                        offers[cell.part][text].add(item.patient)
    for part, matrices in sorted(parts.items()):
        if len(offers[part]) <= MOST_CLASSES:
            # An option that several patients are offered is a class. One patient's is that item's text, on its terms.
            is_open = all(contents.may_name_few(outcome) for _, outcome in results)
            fewest = 1 if is_open else 2 if contents.items else MIN_PATIENTS
            names = {text: text for text, patients in offers[part].items() if len(patients) >= fewest}
            counts = {entry: _renamed(matrix, names) for entry, matrix in matrices.items()}
            classes = {name for matrix in counts.values() for pair in matrix for name in pair if name is not None}
            if names:
                yield Confusion(part, sorted(classes), counts)


def _renamed(matrix: Counter[tuple[str, str | None]], names: Mapping[str, str]) -> Counter[tuple[str, str | None]]:
    return Counter(
        (names.get(truth, WITHHELD), None if named is None else names.get(named, WITHHELD))
        for truth, named in matrix.elements()
    )
