"""Reads findings: a score for each label from a reply, and by rule those of CheXpert's that a report says are present.

findings.yaml holds the words for the findings of ChestX-ray14 and CheXpert.
"""

import math
import re
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from medtasks.parsing.answer import answer_field, plain
from medtasks.parsing.number import NUMBER
from medtasks.parsing.spelling import Mention, Phrasebook, word_lists, words
from medtasks.parsing.stance import Cues, Stance, stances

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

_NORMAL = "<normal>"  # Says that the study, or a part of it, shows nothing.
_UNRELATED = "<unrelated>"  # Holds a finding's word, but means something else.
_NO_FINDING = "No Finding"
_LISTED = word_lists("findings")


def _expanded(pattern: str) -> str:
    """Return a pattern of findings.yaml on one line, with its parts filled in."""
    return re.sub(r"\{([a-z_]+)\}", lambda part: _expanded(_LISTED["parts"][part[1]]), pattern.replace("\n", ""))


_QUALIFIED = re.compile(_expanded("{qualified}"))
_WORDINGS = [(finding, _expanded(each)) for finding, patterns in _LISTED["wordings"].items() for each in patterns]
_GROUPS = [pattern if re.compile(pattern).groups else f"({pattern})" for _, pattern in _WORDINGS]  # one each
_WORDING = re.compile(rf"\b(?=[a-z])(?:{'|'.join(_GROUPS)})\b")
_SENTENCE = re.compile(r"(?:[^.\n]|\.(?!\s|$))++")
_LINE = re.compile(r"[^\n]++")


def _label_mentions(text: str, labels: tuple[str, ...]) -> list[Mention]:
    """Return the mentions of the labels, of `_NORMAL` and of `_UNRELATED`, from left to right."""
    parts = _LINE if any("." in label for label in labels) else _SENTENCE
    return [mention.moved(part.start()) for part in parts.finditer(text) for mention in _mentions(part[0], labels)]


@lru_cache(maxsize=32_768)  # Reports repeat their sentences, and so do a model's replies.
def _mentions(sentence: str, labels: tuple[str, ...]) -> list[Mention]:
    """Of two that overlap, the one that starts first wins, then the longer, and then a label's own name."""
    names, listed = _vocabulary(labels)
    no_finding = _label_named(_NO_FINDING, labels)
    found = [one for one in names.find(sentence) if not (one.key == no_finding and _QUALIFIED.match(sentence, one.end))]
    for match in _WORDING.finditer(sentence.replace("İ", "i").lower()):  # İ alone grows longer in lower case.
        group = match.lastindex or 0
        if label := listed.get(_WORDINGS[group - 1][0]):
            found.append(Mention(label, *match.span(group)))
    kept: list[Mention] = []
    for mention in sorted(found, key=lambda one: (one.start, -one.end)):
        if not kept or kept[-1].end <= mention.start:
            kept.append(mention)
    return kept


@lru_cache(maxsize=256)
def _label_named(name: str, labels: tuple[str, ...]) -> str | None:
    """Return the label that has this name in any spelling, if one does."""
    return next((label for label in labels if words(label) == words(name)), None)


@lru_cache(maxsize=16)
def _vocabulary(labels: tuple[str, ...]) -> tuple[Phrasebook, dict[str, str]]:
    """Return the labels' own names, and the label under which each finding of findings.yaml is listed, if it is."""
    listed = {
        finding: label
        for finding in _LISTED["wordings"].keys() - {_NORMAL, _UNRELATED}
        for name in reversed((finding, *_LISTED["listed_as"].get(finding, ())))
        if (label := _label_named(name, labels))
    }
    # Among a knee's labels, a joint effusion is an effusion.
    of_the_chest = listed.keys() - set(_LISTED["anywhere"]) or set(labels) <= set(listed.values())
    listed |= {key: key for key in ((_NORMAL, _UNRELATED) if of_the_chest else (_NORMAL,))}
    return Phrasebook((label, label) for label in labels), listed


_RADIOLOGY = Cues(
    before={stance: _expanded(cues) for stance, cues in _LISTED["before"].items()},
    after={stance: _expanded(cues) for stance, cues in _LISTED["after"].items()},
)
_ASIDES = [re.compile(_expanded(aside), re.IGNORECASE | re.MULTILINE) for aside in _LISTED["asides"]]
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
    held = _finding_stances(text, _label_mentions(text, FINDINGS)).items()
    return frozenset(each.key for each, stance in held if stance is Stance.AFFIRMED and each.key in FINDINGS)


def _finding_stances(text: str, mentions: Sequence[Mention]) -> dict[Mention, Stance]:
    """Return the stance on each mention of a finding, with radiologists' ways to deny and to hedge."""
    denied = {mention: Stance.DENIED for mention in mentions if _DENIED_TOPIC.match(text, mention.end)}
    return stances(text, mentions, _RADIOLOGY) | denied


_PROSE_SCORES = {Stance.AFFIRMED: 1.0, Stance.POSSIBLE: 0.5, Stance.DENIED: 0.0}
_FIELD = r"(?:probability|prob|p|score|confidence|likelihood|value|present|status)"
_YES_NO = (
    r"(?:(?P<yes>yes|true|present|positive)"
    r"|(?P<no>(?:there (?:is|are) )?no|false|absent|negative|none|normal|not \w{1,12}"
    r"|n/a|null|unknown|(?:very )?low(?! (?!prob|likel)\w))"
    r"|(?P<maybe>maybe|possible|uncertain))\b"
)
_DECIMAL_COMMA = r"(?:0,\d++|1,0++)(?![.,]\d)|\d\d?,\d\d?(?= ?%)"
_LINK = rf"""(?:[\s"',({{:|]{{1,8}}(?:with (?:an? )?)?{_FIELD}(?: of| is)?)?(?:[ "':=|(\[~≈<>—]|-(?![\d.])){{1,8}}"""
_NUMBER_AFTER = re.compile(
    rf"(?:{_LINK}{_YES_NO})?(?:{_LINK}|, ?(?=[01]\.\d))(?P<number>(?>{_DECIMAL_COMMA}|{NUMBER}))"
    r"(?P<percent> ?%| percent)?+(?![\w/]|[ -]?(?:[cm]m|x)\b)",
    re.IGNORECASE,
)
_NUMBER_BEFORE = re.compile(
    r"(?<![\d.])(?P<number>\d{1,3}(?:\.\d{1,4})?)(?P<percent> ?%)? (?:chance|probability|likelihood) of $",
    re.IGNORECASE,
)
_NUMBER_HEADING_LINE = re.compile(r"(?m:^)(?P<number>[01]\.\d++|\d++(?=%))(?P<percent>%)?[ :-]{1,3}\Z")
_WORD_AFTER = re.compile(rf"(?! \w){_LINK}{_YES_NO}(?! (?:be|excluded|change|ruled)\b)", re.IGNORECASE)
_LIST_JOINT = re.compile(r"""(?:[\s,;|/"'.•\d-]|and|or){0,12}""")
_NONE_OF_THEM = (
    r"none of (?:them|these|those|the above|the(?:se)?(?: listed)? findings)"
    r"(?: do| apply| (?:is|are) (?:present|seen|shown|visible))?"
)
_NOTHING = re.compile(
    rf"""(?:[{{\s"]*+\w++"?: ?)?(?:{_NONE_OF_THEM}|none|nothing|negative|\[\])[.}}\s]*+""", re.IGNORECASE
)
_BLANK = re.compile(r"""["']?:$""", re.MULTILINE)  # A name whose value never came.
_NEXT_ITEM = re.compile(r" \d++[.)] \w")  # In "1. Mass 2. Edema", 2 is no value.
_VERSUS_AFTER = re.compile(r",? (?:versus|vs)\b", re.IGNORECASE)
_VERSUS_BEFORE = re.compile(r" (?:versus|vs\.?) (?:(?!and |with )\w+ ){0,2}\Z", re.IGNORECASE)
# An echo may be cut off, but a few labels may well all be present.
_ECHO_SHARE, _SHORTEST_ECHO = 0.7, 5

_WithComma = Annotated[float, BeforeValidator(lambda value: str(value).replace(",", ".").strip() or "nan")]
_OBJECT = TypeAdapter(dict[str, Annotated[float | _WithComma | None, Field(union_mode="left_to_right")]])
_SPACE = re.compile(r"[\s_-]+(?=\w)")


def parse_findings(reply: str, labels: Sequence[str]) -> dict[str, float] | None:
    """Return a score from 0 to 1 for each label, 0 where the reply leaves it out; None if it cannot be read."""
    scores = _read(reply, tuple(labels))
    return None if scores is None else dict(zip(labels, scores, strict=True))


@lru_cache(maxsize=1024)  # Short replies repeat.
def _read(reply: str, labels: tuple[str, ...]) -> tuple[float, ...] | None:
    text = plain(answer_field(reply))
    no_finding, device = _label_named(_NO_FINDING, labels) or _NORMAL, _label_named("Support Devices", labels)
    mentions = _label_mentions(text, labels)
    values = {mention: value for mention in mentions if (value := _value(text, mention)) is not None}
    echoed = _echoed(text, mentions, values, set(labels) - {no_finding})
    stated: dict[str, float] = {}
    prose: dict[str, float] = {}
    for mention, stance in _finding_stances(text, mentions).items():
        if mention.key == _UNRELATED or (mention in echoed and stance is not Stance.DENIED):
            continue
        if mention in values:
            stated[mention.key] = values[mention]
        elif stance in _PROSE_SCORES and not _BLANK.match(text, mention.end):
            most = _PROSE_SCORES[Stance.POSSIBLE] if _is_alternative(text, mention) else 1.0
            prose[mention.key] = max(prose.get(mention.key, 0.0), min(_PROSE_SCORES[stance], most))
    if not all(0 <= value <= 1 for value in stated.values()):
        return None
    # Remarks around a table of values do not add to it.
    said = stated if len(stated) > 1 and any(0 < value < 1 for value in stated.values()) else prose | stated
    found = {label: score for label, score in said.items() if label not in (_NORMAL, no_finding)}
    if not (found or said.get(_NORMAL) or said.get(no_finding) or no_finding in stated or _NOTHING.fullmatch(text)):
        return None
    # In CheXpert's labels a device is no pathology, so it may stand beside No Finding.
    pathologies = (score for label, score in found.items() if label != device)
    found[no_finding] = stated.get(no_finding, 1.0 - max(pathologies, default=0.0))
    return tuple(found.get(label, 0.0) for label in labels)


def _is_alternative(text: str, mention: Mention) -> bool:
    before = _VERSUS_BEFORE.search(text, max(0, mention.start - 40), mention.start)
    return bool(before or _VERSUS_AFTER.match(text, mention.end))


def _value(text: str, mention: Mention) -> float | None:
    """Return the probability, percentage, yes or no written beside a name."""
    near = (text, max(0, mention.start - 30), mention.start)
    before = _NUMBER_BEFORE if text.endswith(("of ", "OF ", "Of "), 0, mention.start) else _NUMBER_HEADING_LINE
    number = before.search(*near) or _NUMBER_AFTER.match(text, mention.end)
    if number and not _NEXT_ITEM.match(text, mention.end):
        return float(number["number"].replace(",", ".")) / (100 if number["percent"] else 1)
    if word := _WORD_AFTER.match(text, mention.end):
        return 1.0 if word["yes"] else 0.0 if word["no"] else 0.5
    return None


def _echoed(text: str, mentions: Sequence[Mention], valued: Container[Mention], labels: set[str]) -> set[Mention]:
    """Return the mentions that only copy the prompt's list of labels."""
    runs: list[list[Mention]] = []
    for mention in mentions:
        if runs and runs[-1][-1] not in valued and _LIST_JOINT.fullmatch(text, runs[-1][-1].end, mention.start):
            runs[-1].append(mention)
        else:
            runs.append([mention])
    enough = max(_SHORTEST_ECHO, _ECHO_SHARE * len(labels))
    return {mention for run in runs if len(labels & {one.key for one in run}) >= enough for mention in run}


class Scores(dict[str, float]):
    """Numbers that a reply stated, such as probabilities or logits."""


def parse_scores(reply: str, labels: tuple[str, ...]) -> Scores | None:
    """Return each label's number, without those given as null or NaN. None unless the keys are just the labels.

    A key may differ from its label in case, and in spaces for underscores or hyphens, where only one label fits it.
    An object with such a gap may lack other labels too, since read as text it would name its keys.
    """
    if not reply.lstrip().startswith("{"):
        return None
    try:
        given = _OBJECT.validate_json(reply)
    except ValidationError:
        return None
    keys = _keys(tuple(given), labels)
    numbers = {key: value for key, value in given.items() if value is not None and math.isfinite(value)}
    if given.keys() - set(keys) or (len(given) < len(labels) and len(numbers) == len(given)):
        return None
    return Scores({label: numbers[key] for label, key in zip(labels, keys, strict=True) if key in numbers})


@lru_cache(maxsize=64)
def _keys(given: tuple[str, ...], labels: tuple[str, ...]) -> tuple[str, ...]:
    """Return the key of each label."""
    others = {_spelling(key): key for key in given if key not in labels}
    return tuple(label if label in given else others.get(_spelling(label), label) for label in labels)


def _spelling(name: str) -> str:
    return _SPACE.sub(" ", name.strip().casefold())
