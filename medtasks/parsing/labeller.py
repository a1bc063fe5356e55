"""The rule-based labeller: which of CheXpert's findings a report says are present."""

import re
from collections.abc import Sequence
from functools import lru_cache

from medtasks.parsing.answer import plain
from medtasks.parsing.spelling import Mention
from medtasks.parsing.stance import PLAIN, Stance, stances
from medtasks.parsing.vocabulary import label_mentions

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

_PARTLY = (
    r"(?:near(?:ly)?|almost|partial(?:ly)?|partly|incomplete(?:ly)?|largely|mostly|some|slight(?:ly)?|further"
    r"|continued|not(?: yet)?|\w{1,8}n't|no|without)(?:[ -](?:complete|total|full|entire|interval|been)(?:ly)?){0,2}"
)
_WHOLLY = r"(?:complete|ful|entire|total|essential|apparent|subsequent)ly"
_GONE = r"(?:resolved|cleared|disappeared|gone|removed|discontinued)"
_RADIOLOGY = PLAIN.extended(
    before={
        "neutral": rf"{_PARTLY} (?:(?:resolution|clearing|clearance) of|{_GONE})"
        r"|(?:no|without) (?:\w+ ){0,2}?(?:changes? in|worsening of|progression of)"
        r"|not (?:\w+ly )?(?:changed|improved)",
        "POSSIBLE": r"question(?: of)?|query|equivocal|suspicion (?:for|of)|(?:concern|worrisome) for|suspect"
        r"|suggestive of|suggesting|consider|less likely|(?:appropriate|right|correct|proper) clinical \w+",
        "RAISED": r"(?:assessment|evaluation|correlat\w+|sensitiv\w+|insensitive|monitor|risk)(?: clinically)? for"
        r"|(?:limits?|limiting|limited|precludes?) (?:the )?(?:assessment|evaluation) of|risk of"
        r"|to (?:identify|detect|rule-out)|for (?:the )?(?:evaluation|detection) of",
        "DENIED": r"(?:resolution|clearing|clearance|disappearance|removal)(?: of)?|cleared|removed|nothing",
    },
    after={
        "neutral": rf"{_PARTLY} {_GONE}"
        r"|not (?:\w+ )?(?:seen|present|evident|visible) (?:previously|before|on (?:the )?(?:prior|previous|earlier))",
        "POSSIBLE": r"(?:difficult|hard|impossible) to (?:\w+ly )?(?:exclude|rule out)"
        r"|(?:is|are|be|remains?) (?:also )?(?:an? )?(?:\w+ )?(?:possibility|consideration|considered|questioned)"
        r"|(?:in|on) the differential|suspected$|(?:may|might|could) (?:also )?have (?:a similar|this) appearance",
        "RAISED": r"(?:may|might|can|could) (?:not be (?:seen|visible|apparent|evident|demonstrated)|be missed)"
        r"|is (?:\w+ )?(?:limited(?! to)|suboptimal)",
        "DENIED": rf"(?:has|have|had|is|are|was|were)(?: (?:been|now|since|all|also|{_WHOLLY})){{0,3}} {_GONE}"
        r"|(?:cleared|gone)$|not (?:well|as well) (?:seen|visuali[sz]ed|appreciated)|no longer",
    },
)
# "Effusion: the angles are sharp, with no fluid" names a topic, and what follows denies it.
_DENIED_TOPIC = re.compile(
    r"[\"']?:\s*(?:- )?[^.,;:\n]{0,60}?\b(?:no|not|none|absent|negative|normal|unremarkable|clear)\b"
    r"(?! (?:\w+ )?change)",
    re.IGNORECASE,
)
# The sections that say why the film was taken, or what to do next.
_OTHER_SECTION = re.compile(
    r"\b(?:indications?|history|reason for (?:the )?\w+|comparisons?|recommendations?) ?:\s?[^.:\n]*", re.IGNORECASE
)
# A line end closes a statement, unless a long line runs on in lower case or a list is plainly unfinished.
_WRAPPED_LINE = re.compile(r"\n(?:(?<=[^\n]{40}[^.:\n]\n)(?=[a-z])|(?<=,\n)|(?<= (?:or|of|no)\n)|(?<= and\n))")


@lru_cache(maxsize=16_384)  # The references are labelled again for each baseline.
def label_report(report: str) -> frozenset[str]:
    """Return the `FINDINGS` that a report affirms. One that is denied, hedged or only asked about is left out."""
    text = _OTHER_SECTION.sub("", _WRAPPED_LINE.sub(" ", plain(report)))
    mentions = label_mentions(text, FINDINGS)
    held = zip(mentions, finding_stances(text, mentions), strict=True)
    return frozenset(each.key for each, stance in held if stance is Stance.AFFIRMED and each.key in FINDINGS)


def finding_stances(text: str, mentions: Sequence[Mention]) -> list[Stance]:
    """Return the stance on each mention of a finding, with radiologists' ways to deny and to hedge."""
    return [
        Stance.DENIED if _DENIED_TOPIC.match(text, mention.end) else stance
        for mention, stance in zip(mentions, stances(text, mentions, _RADIOLOGY), strict=True)
    ]
