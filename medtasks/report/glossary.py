"""Plain words for the names and settings that runs record. A name that is not listed is shown as its words."""

from collections.abc import Iterable, Mapping, Sequence

from medtasks.analysis.ranking import Board
from medtasks.exchange.public import public_texts

ABOUT_THE_BASELINE = ("baseline_not_beaten", "near_baseline")

FIDELITIES = {
    "official": "follows the authors' released protocol",
    "partly reconstructed": "partly rebuilt from the paper's description",
    "reconstructed": "rebuilt from a description, so not comparable with a paper's own figures",
    "own task": "declared by whoever ran it, and no part of a published protocol",
}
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

_ALWAYS_STATED = ("method", "regime", "shots", "judge_model")
_UNSET = "not set"


def words(name: str) -> str:
    return name.replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(things: Iterable[str]) -> str:
    *most, last = [*things] or [""]
    return f"{', '.join(most)} and {last}" if most else last


def setting_in_words(name: str, value: str) -> tuple[str, str]:
    return _SETTINGS.get(name, words(name)), _VALUES.get((name, value), value)


def in_words(settings: Mapping[str, str]) -> dict[str, str]:
    return dict(setting_in_words(*each) for each in settings.items())


def shared_and_differing(each: Sequence[Mapping[str, str]]) -> tuple[dict[str, str], list[str]]:
    """Return the settings that are the same in all, and the names of the others."""
    names = dict.fromkeys(name for settings in each for name in settings)
    differing = [name for name in names if len({settings.get(name) for settings in each}) > 1]
    return {name: each[0][name] for name in names if name not in differing}, differing


def apart_from(board: Board, others: Sequence[Board]) -> dict[str, str]:
    """Return the settings that keep a board apart from other boards of its task."""
    names = dict.fromkeys(name for each in (board, *others) for name in each.settings)
    apart = [name for name in names if any(other.settings.get(name) != board.settings.get(name) for other in others)]
    shown = dict.fromkeys(apart, _UNSET) | public_texts({name: board.settings.get(name) for name in apart})
    if any(other.fingerprints != board.fingerprints for other in others):
        shown["items"] = "+".join(fingerprint[:8] for fingerprint in board.fingerprints)
    return shown


def class_of(board: Board, boards: Sequence[Board]) -> dict[str, str]:
    """Return a board's chief settings, and whatever else keeps it apart from the other boards of its task."""
    chief = public_texts({name: value for name, value in board.settings.items() if name in _ALWAYS_STATED})
    apart = apart_from(board, [other for other in boards if other.name == board.name])
    return chief | {name: value for name, value in apart.items() if value != _UNSET}
