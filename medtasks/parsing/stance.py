"""Whether a sentence affirms, doubts, denies or merely raises each thing that it names."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import lru_cache
from typing import TypeVar

from medtasks.parsing.spelling import Mention


class Stance(Enum):
    AFFIRMED = "affirmed"
    POSSIBLE = "possible"
    DENIED = "denied"
    RAISED = "raised"  # In a question, a condition or a refusal.


HELD = (Stance.AFFIRMED, Stance.POSSIBLE)
M = TypeVar("M", bound=Mention)

# Mentions are masked, so that an option such as "No tumour" negates nothing around it.
_MARK = "\ue000"
_CLAUSE = re.compile(
    r"([.!?](?!\d)|;|\n|—|\b(?:but|however|although|though|whereas|while|except|because|since|therefore|thus|hence|so"
    r"|as (?=(?:the|there|it|no)\b)|given|(?<!be )due to|apart from|aside from|other than"
    r"|instead(?! of)|rather(?! than))\b)"
)
_PIECE = re.compile(r"(,|\band\b|(?<!consistent )(?<!compatible )(?<!keeping )(?<!confused )\bwith\b|\(|\))")
# The words that set a stance from before a mention, and from after it. A neutral one only seems to.
_BEFORE = {
    "neutral": r"not only|if i had to|no doubt|without (?:a )?doubt"
    r"|(?:no|without) (?:significant |interval ){0,2}(?:change|increase|decrease|improvement)",
    "POSSIBLE": r"(?:can ?not|can't|difficult to) (?:\w{1,12} )?(?:exclude|rule out)|possibl[ey]|possibility|perhaps"
    r"|maybe|(?:may|might|could)(?! not)|questionable|suspicious|suspected|concerning for|borderline|differential",
    "RAISED": r"whether|if|unable|unsure|uncertain|unclear|impossible|not (?:sure|certain|possible|able|enough)"
    r"|(?:can ?not|can't|don't|do not|hard to|difficult to) (?:\w{1,12} )?"
    r"(?:tell|determine|say|know|provide|diagnose|assess|answer|confirm|interpret|decide|choose)"
    r"|(?:check|look|evaluat|assess|screen)(?:e|ed|ing)? for|history of"
    r"|mimics?|(?:confused|mistaken) (?:with|for)|to (?:exclude|rule out)",
    "DENIED": r"no(?!$)|not|cannot|\w{1,8}n't|neither|nor|never|doubt|without|absent|absence of"
    r"|negative for|free of|clear of|lacks?"
    r"|rather than|instead of|unlike|(?:rules?|ruled|ruling) out|exclud(?:es?|ing)|eliminat(?:es?|ing)|against"
    r"|(?:unlikely|less likely)(?= to| than|:)|inconsistent with|resolution of|resolved|removal of"
    rf"|than(?= (?:an? |option )?{_MARK})|(?:incorrect|wrong)(?= answer| option| choice|:)"
    rf"|negative(?= finding|:)|excluded(?=:)|non(?=[- ]{_MARK})",
}
_AFTER = {
    "POSSIBLE": r"(?:can ?not|can't|not) (?:be )?(?:\w{1,12}ly )?(?:excluded|ruled out)"
    r"|(?:is|are) (?:also )?(?:possible|suspected|questionable)|(?:may|might|could) (?:also )?be present",
    "RAISED": r"(?:can ?not|can't) be (?:determined|assessed|confirmed)|would (?:show|appear|cause|present|have)",
    "DENIED": r"(?:absent|unlikely|improbable|doubtful|le(?:ss|ast) likely"
    r"|incorrect|wrong|ruled out|excluded|resolved|removed)"
    r"(?! (?!(?:in|on|at|to|as|by|for|from|here|than|based|or|now|answer|option|choice|\w+ly)\b)\w)"
    r"|(?:not|no longer|\w{1,8}n't) (?:be |been |\w{1,12}ly |a |the |appear to be |seem to be )?"
    r"(?:seen|present|visible|visuali[sz]ed|identified|evident|apparent|detected|observed|noted|found|shown|demonstrated"
    r"|appreciated|correct|right|likely|supported|indicated|suggested|answer|case|consistent|fit|match|apply|cover"
    r"|cause|explain|diagnosis|best)"
    rf"|(?:is|are|does|do)(?: not|n't) ?$|(?<={_MARK}-)free|(?<=[:=|-] )(?:no|none|not|negative|false)(?=[ |]{{0,3}}$)",
}
_VERB = re.compile(r"\b(?:is|are|was|were|has|have|shows?|appears?|seems?|present|seen|noted|suggest\w{0,3})\b")
_NEW_STATEMENT = re.compile(
    r" ?(?:there|the|an?|it|this|i|just|only|mild|minimal|moderate|severe|small|large|stable|persistent|likely"
    r"|probabl[ey]|consistent|compatible|suggest\w{0,3}|indicat\w{0,3}|which|making|favou?ring|left|right|bilateral)\b"
)
_NO_SUBJECT = re.compile(r"(?: |which|that|this|also|is|are|was|were|has|have|been|can|be|seems|appears)*+")
_LIST_ITEM = re.compile(rf"[-•\d) ]*+(?:option )?{_MARK}")
_OR = re.compile(rf"\bn?or\b|{_MARK} ?/ ?{_MARK}")
_PLURAL_VERB = re.compile(r"\b(?:have|are|were)\b")
# These open a statement, but also stand in lists: "no X, large Y or Z".
_SIZE_OR_SIDE = re.compile(r" ?(?:large|small|moderate|severe|left|right|bilateral)\b")
_NEVER_DENIED = re.compile(r" ?(?:mild|minimal|stable|persistent)\b")
_BARE = re.compile(rf" ?(?:the )?(?:large )?{_MARK} ?")
_ADJECTIVE = re.compile(r"\b(?:acute|new|focal|displaced|definite|discrete|suspicious|large|obvious|significant)$")


class Cues:
    """The words that set a stance: a field's own, by the stance's name, and then those of plain English."""

    def __init__(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        self.before = re.compile(rf"{_grouped(before, _BEFORE)}|{_MARK}")
        self.after = re.compile(_grouped(after, _AFTER))


def _grouped(*tables: Mapping[str, str]) -> str:
    """Return a pattern in which each stance's words are a group, named as in DENIED_0."""
    groups = (f"(?P<{name}_{n}>{cues})" for n, table in enumerate(tables) for name, cues in table.items())
    return rf"\b(?:{'|'.join(groups)})\b"


_PLAIN = Cues({}, {})


def stances(text: str, mentions: Sequence[M], cues: Cues = _PLAIN) -> dict[M, Stance]:
    """Return the text's stance on each of its mentions, which must be in order and must not overlap."""
    edges = [0, *(edge for mention in mentions for edge in (mention.start, mention.end)), len(text)]
    gaps = (text[start:end].replace(_MARK, " ") for start, end in zip(edges[::2], edges[1::2], strict=True))
    parts = [*_CLAUSE.split(_MARK.join(gaps).lower()), ""]
    found: list[Stance] = []
    heading = Stance.AFFIRMED  # "Absent:" speaks for the list below it.
    for clause, stop in zip(parts[::2], parts[1::2], strict=True):
        if stop == "?":
            found += [Stance.RAISED] * clause.count(_MARK)
        elif _MARK in clause:
            heading = heading if _LIST_ITEM.match(clause) else Stance.AFFIRMED
            found += _clause_stances(clause, heading, cues)
        elif clause.endswith(":"):
            [heading] = _clause_stances(clause + _MARK, Stance.AFFIRMED, cues)
    return dict(zip(mentions, found, strict=True))


@lru_cache(maxsize=16_384)
def _clause_stances(clause: str, stance: Stance, cues: Cues) -> tuple[Stance, ...]:
    """A cue before a list reaches all of it ("no X, Y or Z"), and so does one after it ("X and Y are absent")."""
    parts = ["", *_PIECE.split(clause)]
    joints, pieces = parts[::2], parts[1::2]
    last_or = max((n for n, piece in enumerate(pieces) if _OR.search(piece)), default=-1)
    found: list[Stance] = []
    subjects_from = 0
    for n, (joint, piece) in enumerate(zip(joints, pieces, strict=True)):
        has_verb, opens = bool(_VERB.search(piece)), _NEW_STATEMENT.match(piece)
        in_list = _continues_list(pieces, n, joint, last_or)
        contrast = joint == "," and len(pieces) == 2 and not in_list and "not " in pieces[0]  # "Not X, Y."
        if joint in ("with", ")") or contrast or (joint and not in_list and (has_verb or opens)):
            stance = Stance.AFFIRMED
        piece_from = len(found)
        for cue in cues.before.finditer(piece):
            if cue[0] == _MARK:
                found.append(stance)
            elif (cued := _stance_of(cue)) is None:
                stance = Stance.AFFIRMED
            elif stance is not Stance.RAISED and not (stance is Stance.DENIED and cued is Stance.POSSIBLE):
                stance = cued
        joint_subject = joint == "and" and bool(_PLURAL_VERB.search(piece))  # "The X and the Y have resolved."
        if _MARK in piece and not joint_subject and ((opens and not in_list) or joint == "with"):
            subjects_from = piece_from
        after = cues.after.search(piece, piece.rfind(_MARK) + 1)
        if after and (cued := _stance_of(after)):
            if _MARK in piece:
                shared = joint == "and" or n <= last_or
            else:
                shared = joint_subject or bool(_NO_SUBJECT.fullmatch(piece, 0, after.start()))
            first = subjects_from if shared else piece_from
            if joint == "," and piece.startswith((" has ", " have ")) and _MARK not in piece:
                first = min(first, max(0, len(found) - 1))  # "The X, seen last week, has resolved."
            found[first:] = [cued] * (len(found) - first)
            stance = Stance.AFFIRMED
        if after or has_verb:
            subjects_from = len(found)
    return tuple(found)


def _continues_list(pieces: Sequence[str], n: int, joint: str, last_or: int) -> bool:
    """Return whether a piece of a clause is one more member of the list before it, and no statement of its own."""
    piece = pieces[n]
    has_verb, opens = _VERB.search(piece), _NEW_STATEMENT.match(piece)
    if _NEVER_DENIED.match(piece):
        return False
    if n <= last_or:
        return not (has_verb and ((opens and not _SIZE_OR_SIDE.match(piece)) or n < last_or))
    if joint == "and":
        return piece.startswith(" the ") and bool(_BARE.fullmatch(piece))
    if joint != ",":
        return False
    if opens:  # "No X, large Y, Z."
        return all(map(_BARE.fullmatch, (piece, pieces[n + 1] if n + 1 < len(pieces) else "")))
    # "No new, focal X is seen", and "No X, Y, Z is seen".
    return bool(_ADJECTIVE.search(pieces[n - 1]) or (n > 1 and _BARE.fullmatch(pieces[n - 1])))


def _stance_of(cue: re.Match[str]) -> Stance | None:
    return Stance.__members__.get(str(cue.lastgroup).partition("_")[0])
