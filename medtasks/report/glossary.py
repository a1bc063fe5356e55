"""Plain titles and meanings for the names that runs record. A name that is not listed is shown as its words."""

from typing import NamedTuple


class Term(NamedTuple):
    title: str
    meaning: str = ""


_WARNINGS = {
    "sample": Term("sample data", "Sample data, which says nothing about a model"),
    "limited": Term("some items only", "Only some of the task's items were run"),
    "partial": Term("partial data", "Some of the task's data is missing"),
    "control": Term("control", "A control, in which the input was changed on purpose"),
    "undefined": Term("undefined", "The score is undefined on these items"),
    "unconfirmed verdicts": Term("unconfirmed verdicts", "The score rests on the submitter's own judge"),
    "baseline_not_beaten": Term("baseline not beaten"),
    "near_baseline": Term("near the baseline"),
    "unread_replies": Term("unread replies", "Many replies could not be read, and count as wrong"),
    "unclosed_reasoning": Term("still reasoning", "Some replies ended before their reasoning did"),
    "truncated": Term("truncated replies", "Some replies were cut at their token budget"),
    "refused": Term("refused items", "The server refused some items, which count as wrong"),
    "unjudged_replies": Term("unjudged replies", "The judge left many replies unscored"),
    "weak_judge": Term("weak judge", "The judge rates the right answers low"),
    "training_overlap": Term("training overlap", "Some test images are also in the training split"),
    "earlier_release": Term("rescored", "An earlier release scored these replies differently"),
    "scores_changed": Term("rescored", "The run's saved scores do not follow from its replies"),
}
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
_VALUES = {("regime", "zero_shot"): "no", ("regime", "finetuned"): "yes"}


def words(name: str) -> str:
    return name.replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def warning_term(kind: str) -> Term:
    return _WARNINGS.get(kind) or Term(words(kind), f"Warning: {words(kind)}")


def setting_in_words(name: str, value: str) -> tuple[str, str]:
    return _SETTINGS.get(name, words(name)), _VALUES.get((name, value), value)
