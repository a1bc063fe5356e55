"""Settings as text that may be passed on: what results share, and what keeps them apart."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from medtasks.analysis.ranking import Board
from medtasks.exchange.submitting import public_name
from medtasks.report.glossary import setting_in_words

_ALWAYS_STATED = ("method", "regime", "shots", "judge_model")
_UNSET = "not set"
_FOLDERS = re.compile(r"(?<![\w.:/…])(?:~|\.{1,2})?/(?:[^\s/]+/)+")


def without_folders(text: str) -> str:
    """Cut each local path in a text to its last part, since folders may name people or patients."""
    return _FOLDERS.sub("…/", text)


def stated(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings that are set, as text."""

    def text(key: str, value: Any) -> str:
        if isinstance(value, dict):
            return "; ".join(f"{name}: {text(key, each)}" for name, each in value.items())
        if isinstance(value, list):
            return "+".join(map(str, value))
        return public_name(str(value)) if key.endswith("_model") else without_folders(str(value))

    return {key: text(key, value) for key, value in settings.items() if value not in (None, {})}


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
    shown = dict.fromkeys(apart, _UNSET) | stated({name: board.settings.get(name) for name in apart})
    if any(other.fingerprints != board.fingerprints for other in others):
        shown["items"] = "+".join(fingerprint[:8] for fingerprint in board.fingerprints)
    return shown


def class_of(board: Board, boards: Sequence[Board]) -> dict[str, str]:
    """Return a board's chief settings, and whatever else keeps it apart from the other boards of its task."""
    chief = stated({name: value for name, value in board.settings.items() if name in _ALWAYS_STATED})
    apart = apart_from(board, [other for other in boards if other.name == board.name])
    return chief | {name: value for name, value in apart.items() if value != _UNSET}
