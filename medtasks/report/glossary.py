"""Plain titles and meanings for the names that runs record. A name that is not listed is shown as its words."""

from collections.abc import Iterable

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


def setting_in_words(name: str, value: str) -> tuple[str, str]:
    return _SETTINGS.get(name, words(name)), _VALUES.get((name, value), value)
