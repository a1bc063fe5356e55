"""Plain words for what runs record: names, settings, sizes and warnings. An unlisted name is shown as its words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from medtasks.analysis.differences import Board
from medtasks.analysis.outcomes import Outcome
from medtasks.core.notices import declared_kind
from medtasks.exchange.public import PublicResult, public_texts

K = TypeVar("K")
V = TypeVar("V")

ABOUT_THE_BASELINE = ("baseline_not_beaten", "near_baseline")
FIDELITIES = {
    "official": "follows the authors' released protocol",
    "partly reconstructed": "partly rebuilt from the paper's description",
    "reconstructed": "rebuilt from a description, so not comparable with a paper's own figures",
    "own task": "declared by whoever ran it, and no part of a published protocol",
}
UNSET = "not set"
_SETTINGS = {
    "version": "task version",
    "method": "answered by",
    "shots": "examples in the prompt",
    "regime": "tuned for the task",
    "generation": "decoding",
    "model_args": "model arguments",
    "basis": "scored from",
    "at": "rule for the thresholds on validation patients",
    "items": "set of items",
}
_VALUES = {("regime", "zero_shot"): "not declared", ("regime", "finetuned"): "yes"}


def words(name: str) -> str:
    return name.replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(things: Iterable[str]) -> str:
    *most, last = [*things] or [""]
    return f"{', '.join(most)} and {last}" if most else last


def printable(text: str) -> str:
    """Return a text on one line, without control characters."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def told_apart(labels: Sequence[str], ends: Sequence[object]) -> list[str]:
    """Add its end to each label that is shared by things with different ends."""
    paired = list(zip(labels, ends, strict=True))
    variants = Counter(label for label, _ in set(paired))
    return [f"{label} · {end}" if variants[label] > 1 else label for label, end in paired]


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Return the values that come with each key."""
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return dict(found)


def in_words(settings: Mapping[str, str]) -> dict[str, str]:
    return {_SETTINGS.get(name, words(name)): _VALUES.get((name, value), value) for name, value in settings.items()}


def recorded(outcome: Outcome) -> dict[str, str]:
    """Return the settings that are set. Of replies that were made outside the harness, the method is unknown."""
    unknown = () if "generation" in outcome.settings else ("method",)
    return public_texts({k: v for k, v in outcome.settings.items() if k not in unknown and v != []})


def apart_from(board: Board, others: Sequence[Board]) -> dict[str, str]:
    """Return the settings that keep a board apart from other boards of its task."""
    names = dict.fromkeys(name for each in (board, *others) for name in each.settings)
    apart = [name for name in names if any(other.settings.get(name) != board.settings.get(name) for other in others)]
    shown = dict.fromkeys(apart, UNSET) | public_texts({name: board.settings.get(name) for name in apart})
    if any(other.fingerprints != board.fingerprints for other in others):
        shown["items"] = "+".join(fingerprint[:8] for fingerprint in board.fingerprints)
    return shown


def cautions_of(outcome: Outcome) -> list[str]:
    """Return a sentence for each kind of warning on a result, but for those that its baseline shows."""
    kinds = dict.fromkeys([*outcome.stamps, *(warning.kind for warning in outcome.warnings)])
    return [
        f"{declared_kind(kind).sentence.removesuffix('.')}{'; not ranked' * (kind in outcome.stamps)}."
        for kind in kinds
        if kind not in ABOUT_THE_BASELINE
    ]


def main_metrics(outcome: Outcome) -> list[str]:
    """Return the headline, and then the other main metrics."""
    names = dict.fromkeys([outcome.assessment.headline, *outcome.metrics])
    return [name for name in names if name in outcome.assessment.values]


def fidelity(outcome: PublicResult) -> str:
    """Return a task's fidelity, or those of a group's tasks."""
    return ", ".join(sorted({spec.fidelity for spec in outcome.specs.values()}))


def patients(outcome: PublicResult) -> str:
    """Return how many patients a result rests on. Unless its data is known to name them, an image may stand in."""
    count = outcome.assessment.patients
    return counted(count, "patient") + ("" if outcome.names_patients else f" or stand-in{'s' * (count != 1)}")
