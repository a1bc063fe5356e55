"""The models of a report, each with a name that tells it from the others, one colour and one marker."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import NamedTuple, Self

from medtasks.analysis.outcomes import outcomes
from medtasks.benchmarks import studies
from medtasks.core.errors import OptionError, some
from medtasks.exchange.public import PublicResult, public_name, public_results, without_folders
from medtasks.report.glossary import words
from medtasks.runs.identity import Model, differences, settings_of
from medtasks.runs.run import Run

# Each for a light and a dark ground. The markers tell models apart where colour does not.
COLOURS = (
    *(("#0072b2", "#5cb3f2"), ("#d55e00", "#ff9550"), ("#009e73", "#3fd0a3"), ("#b5539c", "#e796d1")),
    *(("#3b3b3b", "#e2e2e2"), ("#b08900", "#ecd04c"), ("#2aa7c9", "#8de4f5"), ("#6a4bc4", "#ae9bff")),
    *(("#a11d33", "#ff7286"), ("#6f8a1e", "#aacb55")),
)
MARKERS = {  # matplotlib's code, and the same shape as an SVG path
    "o": "M-4.2 0a4.2 4.2 0 1 0 8.4 0a4.2 4.2 0 1 0-8.4 0",
    "s": "M-3.8-3.8h7.6v7.6h-7.6z",
    "^": "M0-5 5 4h-10z",
    "D": "M0-5.2 5.2 0 0 5.2-5.2 0z",
    "v": "M0 5 5-4h-10z",
    "P": "M-1.7-5h3.4v3.3h3.3v3.4h-3.3v3.3h-3.4v-3.3h-3.3v-3.4h3.3z",
    "X": "M-2.4-4.8 0-2.4 2.4-4.8 4.8-2.4 2.4 0 4.8 2.4 2.4 4.8 0 2.4-2.4 4.8-4.8 2.4-2.4 0-4.8-2.4z",
    "<": "M-5 0 4-5v10z",
    "*": "M0-6 1.6-2 5.7-1.9 2.5.8 3.5 4.9 0 2.6-3.5 4.9-2.5.8-5.7-1.9-1.6-2z",
    ">": "M5 0-4-5v10z",
}
_OF_A_TASK = ("version", "method", "shots", "example_sets")


class Look(NamedTuple):
    """Positions in `COLOURS` and `MARKERS`."""

    colour: int
    marker: int

    @classmethod
    def of(cls, number: int) -> Self:
        turn, colour = divmod(number, len(COLOURS))
        return cls(colour, (colour + turn) % len(MARKERS))


@dataclass(frozen=True, eq=False)
class Entry:
    """One model's runs, which share no task, as this release scores them."""

    number: int
    label: str  # holds no local path
    outcomes: Mapping[str, PublicResult]

    @property
    def look(self) -> Look:
        return Look.of(self.number)

    @property
    def runs(self) -> list[Run]:
        return list({id(each.run): each.run for each in self.outcomes.values()}.values())

    @property
    def model(self) -> Model:
        return next(iter(self.outcomes.values())).model

    @property
    def seen(self) -> Mapping[str, str]:
        """Whether the model saw each source in training. Only a submission says."""
        return {source: said for each in self.outcomes.values() for source, said in each.seen_in_training.items()}


def entries_of(runs: Sequence[Run], restricted: bool = False, items: bool = True) -> list[Entry]:
    if not runs:
        raise OptionError("Give at least one run.")
    models: list[list[Run]] = []
    for run in studies.with_parts_merged(list({id(run): run for run in runs}.values())):
        if model := next((each for each in models if all(_continues(run, other) for other in each)), None):
            model.append(run)
        else:
            models.append([run])
    firsts = [first for first, *_ in models]
    labels = [_name(run) + _variant(run) for run in firsts]
    folders = [printable(run.origin.resolve().name) for run in firsts]
    labels = told_apart(labels, folders)
    labels = told_apart(labels, list(_own_options(labels, firsts)))
    for ends in ([some(run.tasks, 1) for run in firsts], range(1, len(firsts) + 1)):
        labels = told_apart(labels, ends)
    results = ({k: v for run in own for k, v in public_results(run, restricted, items).items()} for own in models)
    return [Entry(number, *each) for number, each in enumerate(zip(labels, results, strict=True))]


def told_apart(labels: Sequence[str], ends: Sequence[object]) -> list[str]:
    """Add its end to each label that is shared by things with different ends."""
    paired = list(zip(labels, ends, strict=True))
    variants = Counter(label for label, _ in set(paired))
    return [f"{label} · {end}" if variants[label] > 1 else label for label, end in paired]


def printable(text: str) -> str:
    """Return a text on one line, without control characters."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def _name(run: Run) -> str:
    """Return a run's name so that it cannot pass for another row: the baseline's, or a like one in other letters."""
    name = printable(unicodedata.normalize("NFKC", public_name(run.model))) or "unnamed"
    for word in re.findall(r"[^\W\d_]+", name):
        if len({unicodedata.name(letter, "?").split()[0] for letter in word} & {"LATIN", "CYRILLIC", "GREEK"}) > 1:
            name = name.replace(word, word.encode("ascii", "backslashreplace").decode())
    return f"{name} (an entry)" if re.sub(r"\W", "", name).casefold() == "baseline" else name


def _continues(run: Run, other: Run) -> bool:
    """Whether a run is the same model's, under the same name and options, on further tasks."""
    is_same = run.model == other.model and not run.identity.differences(other.identity)
    is_alike = _variant(run) == _variant(other) and not differences(_options(run), _options(other))
    return is_same and is_alike and outcomes(run).keys().isdisjoint(outcomes(other))


def _own_options(labels: Sequence[str], runs: Sequence[Run]) -> Iterator[str]:
    """Yield each run's value of the first option in which the runs with its label differ."""
    options = list(map(_options, runs))
    for label, own in zip(labels, options, strict=True):
        alike = [each for other, each in zip(labels, options, strict=True) if other == label]
        shared = (name for name in alike[0] if all(name in each for each in alike))
        name = next((name for name in shared if len({each[name] for each in alike}) > 1), None)
        yield shorten(printable(without_folders(f"{words(name)} {own[name]}")), 40, placeholder="…") if name else ""


def _variant(run: Run) -> str:
    controls, inputs = (_options(run).get(name, "").split(", ") for name in ("control", "inputs"))
    said = [*controls * ("none" not in controls), *(f"{each} only" for each in inputs if each and "both" not in inputs)]
    return f" ({', '.join(said)})" if said else ""


def _options(run: Run) -> dict[str, str]:
    """Return the values that a run's tasks give each option, but for the settings that vary from task to task."""
    values = defaultdict(set)
    for task in run.tasks.values():
        for name, value in settings_of(task.setup).items():
            values[name].add(str(value))
    return {name: ", ".join(sorted(each)) for name, each in values.items() if name not in _OF_A_TASK}
