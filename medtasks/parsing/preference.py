"""Finds the sentences that pick an option: "Pneumonia is the closest match", "Therefore the cause is B"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from medtasks.parsing.answer import CONCLUSION
from medtasks.parsing.options import COPULA, HELD, OPTION, OptionMention, Passage, Sentence


class Weight(IntEnum):
    """How firmly a sentence picks its option."""

    LEANS = 1  # "B fits better", or any praise within a walk through the options
    PICKS = 2  # "B is the best match", or an opening sentence that leans
    CONCLUDES = 3  # "Therefore it is B", or an option that is set off


@dataclass(frozen=True)
class Preference:
    keys: frozenset[str]  # empty where the sentence turns down every option
    weight: Weight
    sentence: Sentence
    set_off: bool = False  # The options stand on a line of their own, or after "is:".


def _any(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


# Words that pick, from the firmest to the weakest.
_FITTING = (
    r"(?:likely|probabl|appropriate|suitabl|accurate|plausibl|consistent|similar|fitting|reasonabl|convincing|clos"
    r"|relevant|logical|precise|compatible)\w*"
)
_PICKS = _any(
    rf"most {_FITTING}|best|closest|likeliest|correct|right(?= answer| choice)|is right(?=\.)"
    r"|answer(?= is| would| should|\W*$)"
    r"|(?:I|we|let's)(?:'d)?(?: \w+){0,2} (?:choose|select|pick|lean|favou?r|conclude|guess)"
)
_FORCED = _any(r"if (?:I|we) (?:had to|were to|must) (?:guess|choose|pick|make)")
_LEANS = _any(
    rf"more (?:{_FITTING}|\w+ly)|better|closer|correspond(?:s|ing)?|matches|fits"
    r"|I (?:believe|would say|can tell|can determine)"
)
_COMPARES = _any(
    r"most|more|same|[a-z]{3,}est"
    r"|(?:is|looks|appears|be|the|a)(?: \w+ly)? (?:larg|small|dark|bright|bigg)er"
)
_SEEMS = _any(r"(?:appears|seems) to be the")
_POINTS_TO = (
    r"(?:point\w* to|indicat\w+|suggest\w*|favou?r\w*|consistent with|looks like|this is|shows|matching)"
    rf" (?:an? |option )?\(?{OPTION}"
)
_OBJECTS = re.compile(rf"(?:but|however)\b.*?\b{_POINTS_TO}", re.IGNORECASE)  # "But the shift points to B"
_IS_STATEMENT = re.compile(r"\w (?:is|are|has|have|was|were) \w")  # as the option "The effusion has grown" is

# What surrounds a pick.
_THEREFORE = re.compile(r"\W*+(?:therefore|thus|hence|so|consequently|in (?:conclusion|summary))\b", re.IGNORECASE)
_COMPLEMENT = re.compile(rf"(?:{COPULA}|\bthat(?=:))(?P<colon>:)?\s")
_EXPLAINS = _any(
    r"this (?:is (?:evident|because|indicated)|can be \w+ed)|you can tell|here(?:'s| is) why|(?:the )?reason"
    r"|explanation|why"
)
_THIS_ONE = re.compile(
    r"(?:therefore, )?this (?:option |choice )?is (?:the )?(?:correct|best|closest|most likely)\b", re.IGNORECASE
)
_ALONE = re.compile(rf"(?:[^\w{OPTION}?]|option|choice|{OPTION})++", re.IGNORECASE)

# What keeps a sentence, or a clause, from being a pick.
HYPOTHETICAL = re.compile(r"(?:but |however, )?if (?!(?:I|we|one|only one|you had|forced)\b)", re.IGNORECASE)
_NO_CLAIM = re.compile(
    r"\A(?:for (?:example|instance)|to (?:determine|find|identify|solve|answer)|please|once you)\b|\?\s*+\Z"
    r"|\b(?:we need to|let(?:'s| us| me) (?!choose|select|pick))"
    rf"|\b{HYPOTHETICAL.pattern}[^.]{{0,200}}?{OPTION}",
    re.IGNORECASE,
)
_NAMING = rf"(?:which is (?:\w+ ){{0,2}}[(\"]?{OPTION}|(?:which )?{_POINTS_TO})"  # "the base, which is point B"
_NEGATES = _any(
    rf"not|\w+n't|cannot|neither|nor|none|less|least|unlikely|impossible|difficult|unable|differs?|(?!{_NAMING})which"
)
_IN_GENERAL = _any(r"common(?:ly|est)?|typically|usually|often|generally|best (?:seen|way)|would (?:need|show|cause)")
_RULED_OUT = _any(r"rule[sd]? out|exclude[sd]?|eliminated?|possible|others?|if")
_NO_PICK_FOLLOWS = _any(r"(?:rule[sd]? out|exclude[sd]?|eliminated?|possible|options|choices)(?: \w+){0,2}(?=:)")
_TURNS_DOWN = _any(r"(?:none|neither) of(?! the other)(?: \w+){0,3} (?:option|answer|choice)s?|no (?:option|choice)")
# These run to the next comma, and are beside the sentence's point.
_ASIDE = re.compile(
    r"(?:\b(?:whereas|while|although|though|because|since|if|unlike|than|compared|due to|followed by|despite"
    rf"|when(?![^,;]{{0,120}} (?:is|be) \(?{OPTION})|as (?:it|they|there|both|this))"
    r"|(?:\A|(?<=, )|(?<=\Aso ))(?:given|based|considering|among|between|of|after|without)"
    rf"|(?<=, )(?!making it|{_NAMING})(?:which|as|with|where|not|and not|\w+ing))\b"
    rf"(?:[^,;:]|(?<=[{OPTION})]),(?= (?:and|or) \(?{OPTION}| \(?{OPTION}++\)?(?:,|\)| and | or )))*+",
    re.IGNORECASE,
)
_CLAUSE_BREAK = re.compile(r";|\b(?=(?:but|however)\b)|, (?:and )?(?=(?:so|therefore|thus)\b)", re.IGNORECASE)


def preferences(passage: Passage) -> Iterator[Preference]:
    """Yield the preference of each sentence that has one, in order."""
    previous = ""
    for sentence in passage.sentences:
        text = passage.masked[sentence.start : sentence.end]
        if set_off := _set_off(passage, sentence, text, previous):
            yield Preference(frozenset(passage.keys(set_off)), Weight.CONCLUDES, sentence, set_off=True)
        elif OPTION in text and not _NO_CLAIM.search(text) and (preference := _preference(passage, sentence, text)):
            yield preference
        elif sentence.head and _THIS_ONE.match(text):
            yield Preference(frozenset({sentence.head.key}), Weight.LEANS, sentence)
        elif _turns_all_down(passage, sentence, text):
            yield Preference(frozenset(), Weight.CONCLUDES, sentence)
        previous = text


def _turns_all_down(passage: Passage, sentence: Sentence, text: str) -> bool:
    if _TURNS_DOWN.search(text) or (CONCLUSION.match(text) and "neither" in text):
        return True
    named = {mention.key for mention in passage.within(sentence.start, sentence.end)}
    return "none of" in text.lower() and named >= passage.options.keys()


def _set_off(passage: Passage, sentence: Sentence, text: str, previous: str) -> list[OptionMention]:
    """Return the options that make up a line, or complete "the cause is:", whatever the words before them deny."""
    if sentence.in_walk or OPTION not in text:
        return []
    if sentence.start in passage.items and _ALONE.fullmatch(text):
        continues = previous.rstrip(".)\n").endswith(OPTION) and _ALONE.fullmatch(previous.rstrip().rpartition("\n")[2])
        return [] if continues or _NO_CLAIM.search(previous) else passage.listed_at(sentence.start)
    start = next((found.end() for found in _COMPLEMENT.finditer(text) if found["colon"]), len(text))
    last_line = text.rfind(":\n") + 1
    if sentence.end == len(passage.text) and _ALONE.fullmatch(text, last_line):
        may_begin_walk = passage.mentions[-1].key == min(passage.options, default="") and not CONCLUSION.match(text)
        if not may_begin_walk and not _RULED_OUT.search(text):  # "In summary:", and the option below it
            return passage.listed_at(sentence.start + last_line)
    if start == len(text) or HYPOTHETICAL.match(text) or _rules_out(text[:start]):
        return []
    return passage.listed_at(sentence.start + start)


def _rules_out(introduction: str) -> bool:
    """As "We can exclude:" and "The options are:" do, but not "The best of the options is:"."""
    return bool(_NO_PICK_FOLLOWS.search(introduction)) and not _PICKS.search(introduction)


def _preference(passage: Passage, sentence: Sentence, text: str) -> Preference | None:
    """Return what the sentence's last clause that picks anything picks."""
    main = _ASIDE.sub(lambda aside: " " * len(aside[0]), text)
    edges = [0, *(cut.end() for cut in _CLAUSE_BREAK.finditer(main)), len(main)]
    for start, end in reversed(list(pairwise(edges))):
        clause = main[start:end]
        if OPTION in clause and not _NEGATES.search(clause) and not _rules_out(clause):
            held = _subject(passage, sentence.start + start, clause)
            if held and (weight := _weight(passage, sentence, clause, held[0])):
                return Preference(frozenset(passage.keys(held)), weight, sentence)
    return None


def _subject(passage: Passage, start: int, clause: str) -> list[OptionMention]:
    """Return the options that a clause affirms or allows: those after its "is", before its praise, or else all."""
    stance = passage.stances_within(start, clause)
    copulas = list(_COMPLEMENT.finditer(clause))
    after = passage.listed_at(start + copulas[0].end()) if len(copulas) == 1 else []
    cues = list(_PICKS.finditer(clause)) or list(_LEANS.finditer(clause)) or list(_COMPARES.finditer(clause))
    before = [mention for mention in stance if cues and mention.start < start + cues[-1].start()]
    return [mention for mention in after or before or stance if stance.get(mention) in HELD]


def _weight(passage: Passage, sentence: Sentence, clause: str, mention: OptionMention) -> Weight | None:
    if sentence.in_walk:
        return Weight.LEANS if _PICKS.search(clause) or (_THEREFORE.match(clause) and _LEANS.search(clause)) else None
    copulas = _COMPLEMENT.finditer(passage.masked, max(sentence.start, mention.start - 40), mention.start)
    completes = any(passage.mention_at(copula.end()) == mention for copula in copulas)  # "The cause is X"
    named = completes and mention.lettered
    if _IN_GENERAL.search(clause) and not named:
        return None
    forced = _FORCED.search(passage.masked, sentence.start, sentence.start + 40)
    picks = named or forced or _PICKS.search(clause) or _OBJECTS.match(clause)
    leans = picks or _LEANS.search(clause) or _IS_STATEMENT.search(passage.text, mention.start, mention.end)
    claims = leans or completes or _COMPARES.search(clause)
    opens = sentence.start == 0
    concludes = CONCLUSION.match(passage.masked, sentence.start) and (claims or _SEEMS.search(clause))
    if concludes or _THEREFORE.match(clause):
        return Weight.CONCLUDES
    if picks or (opens and (claims or _EXPLAINS.match(passage.text, sentence.end))):
        return Weight.PICKS
    return Weight.LEANS if leans else None
