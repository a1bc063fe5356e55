"""Reads a score for each label or class from names, names with values, a report, or a JSON object of numbers."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from medtasks.parsing.answer import answer_field, plain
from medtasks.parsing.labeller import NO_FINDING, NORMAL, UNRELATED, finding_stances, label_mentions, label_named
from medtasks.parsing.number import NUMBER
from medtasks.parsing.spelling import Mention
from medtasks.parsing.stance import Stance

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
    no_finding, device = label_named(NO_FINDING, labels) or NORMAL, label_named("Support Devices", labels)
    mentions = label_mentions(text, labels)
    values = [_value(text, mention) for mention in mentions]
    echoed = _echoed(text, mentions, values, set(labels) - {no_finding})
    stated: dict[str, float] = {}
    prose: dict[str, float] = {}
    for mention, value, stance in zip(mentions, values, finding_stances(text, mentions), strict=True):
        if mention.key == UNRELATED or (mention.start in echoed and stance is not Stance.DENIED):
            continue
        if value is not None:
            stated[mention.key] = value
        elif stance in _PROSE_SCORES and not _BLANK.match(text, mention.end):
            most = _PROSE_SCORES[Stance.POSSIBLE] if _is_alternative(text, mention) else 1.0
            prose[mention.key] = max(prose.get(mention.key, 0.0), min(_PROSE_SCORES[stance], most))
    if not all(0 <= value <= 1 for value in stated.values()):
        return None
    # Remarks around a table of values do not add to it.
    said = stated if len(stated) > 1 and any(0 < value < 1 for value in stated.values()) else prose | stated
    found = {label: score for label, score in said.items() if label not in (NORMAL, no_finding)}
    if not (found or said.get(NORMAL) or said.get(no_finding) or no_finding in stated or _NOTHING.fullmatch(text)):
        return None
    # In CheXpert's labels a device is no pathology, so it may stand beside No Finding.
    pathologies = (score for label, score in found.items() if label != device)
    found[no_finding] = stated.get(no_finding, 1.0 - max(pathologies, default=0.0))
    return tuple(found.get(label, 0.0) for label in labels)


def _is_alternative(text: str, mention: Mention) -> bool:
    return bool(
        _VERSUS_AFTER.match(text, mention.end) or _VERSUS_BEFORE.search(text, max(0, mention.start - 40), mention.start)
    )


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


def _echoed(text: str, mentions: Sequence[Mention], values: Sequence[float | None], labels: set[str]) -> set[int]:
    """Return the starts of the mentions that only copy the prompt's list of labels."""
    runs: list[list[Mention]] = []
    for mention, value_before in zip(mentions, [None, *values], strict=False):
        if runs and value_before is None and _LIST_JOINT.fullmatch(text, runs[-1][-1].end, mention.start):
            runs[-1].append(mention)
        else:
            runs.append([mention])
    enough = max(_SHORTEST_ECHO, _ECHO_SHARE * len(labels))
    whole = (run for run in runs if len(labels & {mention.key for mention in run}) >= enough)
    return {mention.start for run in whole for mention in run}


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
