"""The rule-based labeller: which of CheXpert's findings a report says are present."""

import re
from collections.abc import Sequence
from functools import lru_cache

from medtasks.parsing.answer import plain
from medtasks.parsing.spelling import Mention, word_lists
from medtasks.parsing.stance import PLAIN, Stance, stances
from medtasks.parsing.vocabulary import expanded, label_mentions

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
