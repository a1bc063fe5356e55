"""Finds where a text names its labels, and by rule which of CheXpert's findings a report says are present.

findings.yaml holds the words for the findings of ChestX-ray14 and CheXpert.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from medtasks.parsing.answer import plain
from medtasks.parsing.spelling import Mention, Phrasebook, word_lists, words
from medtasks.parsing.stance import PLAIN, Stance, stances

NORMAL = "<normal>"  # Says that the study, or a part of it, shows nothing.
UNRELATED = "<unrelated>"  # Holds a finding's word, but means something else.
NO_FINDING = "No Finding"
_LISTED = word_lists("findings")


def expanded(pattern: str) -> str:
    """Return a pattern of findings.yaml on one line, with its parts filled in."""
    return re.sub(r"\{([a-z_]+)\}", lambda part: expanded(_LISTED["parts"][part[1]]), pattern.replace("\n", ""))


_QUALIFIED = re.compile(expanded("{qualified}"))
_WORDINGS = {finding: list(map(expanded, patterns)) for finding, patterns in _LISTED["wordings"].items()}
_FINDINGS = [finding for finding, patterns in _WORDINGS.items() for _ in patterns]
_WORDING = re.compile(
    r"\b(?=[a-z])(?:{})\b".format(
        "|".join(
            pattern if re.compile(pattern).groups else f"({pattern})"
            for patterns in _WORDINGS.values()
            for pattern in patterns
        )
    )
)
_SENTENCE = re.compile(r"(?:[^.\n]|\.(?!\s|$))++")
_LINE = re.compile(r"[^\n]++")


def label_mentions(text: str, labels: tuple[str, ...]) -> list[Mention]:
    """Return the mentions of the labels, of `NORMAL` and of `UNRELATED`, from left to right."""
    parts = _LINE if any("." in label for label in labels) else _SENTENCE
    return [
        Mention(key, part.start() + start, part.start() + end)
        for part in parts.finditer(text)
        for key, start, end in _mentions(part[0], labels)
    ]


@lru_cache(maxsize=32_768)  # Reports repeat their sentences, and so do a model's replies.
def _mentions(sentence: str, labels: tuple[str, ...]) -> tuple[tuple[str, int, int], ...]:
    """Of two that overlap, the one that starts first wins, then the longer, and then a label's own name."""
    listed = _labels_of_findings(labels)
    found = [
        (mention.key, mention.start, mention.end)
        for mention in _names(labels).find(sentence)
        if not (mention.key == label_named(NO_FINDING, labels) and _QUALIFIED.match(sentence, mention.end))
    ]
    for match in _WORDING.finditer(sentence.replace("İ", "i").lower()):  # İ alone grows longer in lower case.
        group = match.lastindex or 0
        if label := listed.get(_FINDINGS[group - 1]):
            found.append((label, *match.span(group)))
    kept: list[tuple[str, int, int]] = []
    for key, start, end in sorted(found, key=lambda each: (each[1], -each[2])):
        if not kept or kept[-1][2] <= start:
            kept.append((key, start, end))
    return tuple(kept)


@lru_cache(maxsize=256)
def label_named(name: str, labels: tuple[str, ...]) -> str | None:
    """Return the label that has this name in any spelling, if one does."""
    return next((label for label in labels if words(label) == words(name)), None)


@lru_cache(maxsize=16)
def _names(labels: tuple[str, ...]) -> Phrasebook:
    return Phrasebook((label, label) for label in labels)


@lru_cache(maxsize=16)
def _labels_of_findings(labels: tuple[str, ...]) -> dict[str, str]:
    """Return the label under which each key of `_WORDINGS` is listed, if it is."""
    listed = {
        finding: label
        for finding in _WORDINGS.keys() - {NORMAL, UNRELATED}
        for name in reversed((finding, *_LISTED["listed_as"].get(finding, ())))
        if (label := label_named(name, labels))
    }
    # Among a knee's labels, a joint effusion is an effusion.
    of_the_chest = listed.keys() - set(_LISTED["anywhere"]) or set(labels) <= set(listed.values())
    return listed | {key: key for key in ((NORMAL, UNRELATED) if of_the_chest else (NORMAL,))}


FINDINGS = (
    "Atelectasis",
    "Cardiomegaly",
    "Consolidation",
    "Edema",
    "Enlarged Cardiomediastinum",
    "Fracture",
    "Lung Lesion",
    "Lung Opacity",
    "Pleural Effusion",
    "Pleural Other",
    "Pneumonia",
    "Pneumothorax",
    "Support Devices",
)
"""CheXpert's labels without No Finding, which a report earns by saying nothing."""

_LISTED = word_lists("findings")
_RADIOLOGY = PLAIN.extended(
    before={stance: expanded(cues) for stance, cues in _LISTED["before"].items()},
    after={stance: expanded(cues) for stance, cues in _LISTED["after"].items()},
)
_ASIDES = [re.compile(expanded(aside), re.IGNORECASE | re.MULTILINE) for aside in _LISTED["asides"]]
# "Effusion: the angles are sharp, with no fluid" names a topic, and what follows denies it.
_DENIED_TOPIC = re.compile(
    r"[\"']?:\s*(?:- )?[^.,;:\n]{0,60}?\b(?:no|not|none|absent|negative|normal|unremarkable|clear)\b"
    r"(?! (?:\w+ )?change)",
    re.IGNORECASE,
)
_MARKDOWN_HEADING = re.compile(r"^(?:#++ ([^\n:]{1,60}+)|\*\*([^\n:.*]{1,60}+)\*\*(?=\n++[^*\n]))$", re.MULTILINE)
_STAR_BULLET = re.compile(r"^[ \t]*+\*[ \t]", re.MULTILINE)
# A line end closes a statement, unless a long line runs on in lower case or a list is plainly unfinished.
_WRAPPED_LINE = re.compile(r"\n(?:(?<=[^\n]{40}[^.:\n]\n)(?=[a-z])|(?<=,\n)|(?<= (?:or|of|no)\n)|(?<= and\n))")


@lru_cache(maxsize=16_384)  # The references are labelled again for each baseline.
def label_report(report: str) -> frozenset[str]:
    """Return the `FINDINGS` that a report affirms. One that is denied, hedged or only discussed is left out."""
    text = _WRAPPED_LINE.sub(" ", plain(_MARKDOWN_HEADING.sub(r"\1\2:", _STAR_BULLET.sub("- ", report))))
    for aside in _ASIDES:
        text = aside.sub("", text)
    mentions = label_mentions(text, FINDINGS)
    held = zip(mentions, finding_stances(text, mentions), strict=True)
    return frozenset(each.key for each, stance in held if stance is Stance.AFFIRMED and each.key in FINDINGS)


def finding_stances(text: str, mentions: Sequence[Mention]) -> list[Stance]:
    """Return the stance on each mention of a finding, with radiologists' ways to deny and to hedge."""
    return [
        Stance.DENIED if _DENIED_TOPIC.match(text, mention.end) else stance
        for mention, stance in zip(mentions, stances(text, mentions, _RADIOLOGY), strict=True)
    ]
