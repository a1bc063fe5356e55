"""Reads which of a question's options a reply chooses. `_FOR_ONE` and `_FOR_SEVERAL` order the rules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from medtasks.parsing.answer import ANNOUNCEMENT, CONCLUSION, answer_field, last_word, plain
from medtasks.parsing.options import (
    COPULA,
    JOINT,
    OPTION,
    OptionMention,
    Passage,
    Sentence,
    option_mentions,
    without_names,
)
from medtasks.parsing.spelling import words
from medtasks.parsing.stance import HELD, Stance
from medtasks.parsing.yes_no import DIGITS, as_yes_no, read_yes_no


def _any(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


# Words that say that no option, or not this one, is being chosen.
_NO_OPTION = re.compile(r"none\b|neither\b|unknown|unclear|n/a|(?:i )?(?:don't|do not|cannot|can't)\b", re.IGNORECASE)
_SHORT_SENTENCE = re.compile(r"[\w-]++(?: [\w-]++){0,2}(?:[.\n]|$)")
_SURVEY = re.compile(
    r"\b(?:look at|analy[sz]e|evaluate|consider|go through|review|examine|break down) "
    r"(?:them|each|(?:\w+ ){1,3}(?:option|choice))|\b(?:options|choices)(?: are)?:",
    re.IGNORECASE,
)
_REFUSAL = _any(
    r"I apologi[sz]e, but|(?:can ?not|can't|unable to|(?:not |im)possible to|difficult to|need)(?: \w+){0,3} "
    r"(?:determine|tell|say|choose|select|answer|decide|identify|diagnose|information|context|history|details)"
)
_IN_PASSING = _any(r"for (?:example|instance)|treated for|rule out is|exclude is|excluded are")
_SAID_IN_GENERAL = re.compile(r" (?:usually|often|typically|generally|tends|would (?:need|show|cause))\b")
_REMARK = re.compile(
    r" (?:is|are|was|would|can|could|may|might|has|tends|usually|often)\b"
    r"(?![^.\n]{0,30}\b(?:correct|right|best|better|answer|(?:more|most) likely|present|seen|visible|shown|evident)\b)",
    re.IGNORECASE,
)

# How a reply is laid out.
_HEADING = re.compile(r"^(?:explanation|reason|rationale|why|here's why|(?:the )?other)", re.IGNORECASE | re.MULTILINE)
_IS_SUBJECT = re.compile(r"\)? (?!because|as\b|since)[a-z]")
_CONCLUDING_ANNOUNCEMENT = _any(r"(?:therefore|thus|so),? the (?:\w+ )?answer is")
_OTHERS = re.compile(
    r"^[^\n.]{0,120}?\b(?:why|others?|rest|remaining)\b[^\n.]{0,120}+(?<=:)(?<! is:)(?<! be:)$",
    re.IGNORECASE | re.MULTILINE,
)
_EVERYTHING = re.compile(r"(?:Answer: ++)?all(?: of (?:the above|them|these))?\.?", re.IGNORECASE)
_RUN_TOGETHER = re.compile(r"(?:^|(?<=: )|(?<=is )|(?<=are ))[A-Z]{2,26}(?=\.?$)", re.MULTILINE)


def parse_choice(reply: str, options: Mapping[str, str], unoffered: Sequence[str] = ()) -> str | None:
    """Return the letter of the one option that the reply chooses, or None. An `unoffered` name chooses none."""
    text = plain(answer_field(reply))
    text = without_names(text, unoffered, options) if unoffered else text
    if text.strip() in DIGITS and set(map(as_yes_no, options.values())) == {True, False}:
        text = "yes" if DIGITS[text.strip()] else "no"
    chosen = _parse(text, options, several=False)
    return next(iter(chosen)) if chosen and len(chosen) == 1 else None


def parse_choices(reply: str, options: Mapping[str, str]) -> frozenset[str] | None:
    """Return the letters of all the options that the reply chooses, or None."""
    texts = {text.strip().upper() for text in options.values()}

    def spell_out(run: re.Match[str]) -> str:
        is_letters = list(run[0]) == sorted(set(run[0]) & options.keys()) and run[0] not in texts
        return ", ".join(run[0]) if is_letters else run[0]

    text = plain(answer_field(reply))
    if _EVERYTHING.fullmatch(text) and not option_mentions(text, options):
        return frozenset(options) or None
    if "<answer>" in reply.lower():  # Inside the tag, even the whole list is an answer and no echo.
        text = f"Answer: {text}"
    return _parse(_RUN_TOGETHER.sub(spell_out, text), options, several=True)


def _parse(text: str, options: Mapping[str, str], *, several: bool) -> frozenset[str] | None:
    text = _without_others(_without_echo(text, options), options)

    def read(part: str) -> set[str] | None:
        passage = Passage(part, options, several=several)
        corrects = not text.startswith(part) and option_mentions(text[: text.rindex(part)], options)
        if corrects and _only_remarks(passage):
            return None
        rules = _FOR_SEVERAL if several else _FOR_ONE
        return next((keys for rule in rules if (keys := rule(passage)) is not None), None)

    chosen = last_word(text, read, speaks=lambda part: bool(option_mentions(part, options)))
    return frozenset(chosen) if chosen and chosen <= options.keys() else None


def _without_echo(text: str, options: Mapping[str, str]) -> str:
    """Drop each unannounced copy of the prompt's list of options."""
    mentions, keys = option_mentions(text, options), list(options)
    announced = {cue.end() for cue in ANNOUNCEMENT.finditer(text)}
    kept, start = [], 0
    for n, first in enumerate(mentions):
        run = mentions[n : n + len(keys)]
        if (
            len(keys) > 1
            and first.start >= start
            and announced.isdisjoint(range(first.start - 2, first.start + 1))
            and [mention.key for mention in run if mention.lettered and mention.worded] == keys
            and all(JOINT.fullmatch(text, a.end, b.start) for a, b in pairwise(run))
        ):
            kept.append(text[start : first.start])
            start = run[-1].end
    return "\n".join([*kept, text[start:]])


def _without_others(text: str, options: Mapping[str, str]) -> str:
    """Drop each heading such as "Why the others are wrong:", with the options that are gone through below it."""
    if not _OTHERS.search(text):
        return text
    items, kept, start, dropping = Passage(text, options).items, [], 0, False
    for line in text.split("\n"):
        end = start + len(line)
        if dropping and start in items:
            ends_reply = items[start].end >= len(text) - 2
            dropping = not (ends_reply or _CONCLUDING_ANNOUNCEMENT.search(line))
        else:
            dropping = end + 1 in items and bool(_OTHERS.match(line))
        kept += [] if dropping else [line]
        start = end + 1
    return "\n".join(kept)


def _only_remarks(passage: Passage) -> bool:
    """As in "Actually, atelectasis is rarer", which may or may not take the earlier answer back."""
    text = passage.text
    return not ANNOUNCEMENT.search(text) and all(_REMARK.match(text, mention.end) for mention in passage.mentions)


# Each rule returns None to pass to the next, or an empty set to say that nothing was chosen.


def _announced(passage: Passage) -> set[str] | None:
    """Read the last announcement: "The answer is B"."""
    for cue in reversed(list(ANNOUNCEMENT.finditer(passage.masked))):
        listed = passage.listed_at(cue.end())
        if not listed and _NO_OPTION.match(passage.text, cue.end()):
            return _preferred(passage, cue.end()) or set()
        if listed and not _only_seems_to_announce(passage, cue.start(), listed[0]):
            stance = passage.stances_within(cue.start(), passage.masked[cue.start() : listed[-1].end + 40])
            if stance[listed[0]] is not Stance.RAISED:
                return passage.keys([mention for mention in listed if stance[mention] in HELD])
    return None


def _only_seems_to_announce(passage: Passage, cue: int, mention: OptionMention) -> bool:
    """As in "If it is sharp, the answer is B", or "Finding the best option:" above a walk through the options."""
    start = passage.sentence_at(cue).start
    walk = passage.sentence_at(mention.start)
    heads_walk = walk.in_walk and walk.start > cue and not (passage.several or cue == start)
    return heads_walk or bool(_HYPOTHETICAL.match(passage.masked, start) and passage.text[cue - 1] != "\n")


def _opening(passage: Passage) -> set[str] | None:
    """Read an option that opens the reply by itself, unless it only heads a walk through the options."""
    listed = passage.listed_at(0)
    if not listed or _IS_SUBJECT.match(passage.masked, listed[-1].end):
        return None
    if not listed[0].lettered and (passage.several or not passage.text.startswith((".", "\n"), listed[-1].end)):
        return None
    heading = _HEADING.search(passage.text, listed[-1].end)
    above = (head for start, head in passage.items.items() if heading is None or start < heading.start())
    held = [mention for mention in listed if passage.stance[mention] in HELD]
    heads = {head.key for head in above if head.lettered and not passage.text.startswith(" and ", head.end)}
    if not held or not heads <= {mention.key for mention in listed}:
        return None
    return passage.keys(held)


def _yes_or_no(passage: Passage) -> set[str] | None:
    """Read a yes or a no, where those are options."""
    keys = {as_yes_no(option): key for key, option in passage.options.items()}
    if True not in keys or False not in keys or (said := read_yes_no(passage.text)) is None:
        return None
    return {keys[said]}


def _preferred(passage: Passage, start: int = 0) -> set[str] | None:
    """Read the last conclusion or, failing that, the option that the firmest sentences agree on."""
    found = [one for one in _preferences(passage) if one.sentence.end > start]
    if not found:
        return None
    weight = max(one.weight for one in found)
    at = max(n for n, one in enumerate(found) if one.weight is weight)
    last = found[at]
    if _announces_something_else(passage, last.sentence.end):
        return set()
    single = (one for one in found[:at] if len(one.keys) == 1 and one.keys <= passage.options.keys())
    firm = [one.keys for one in single if one.weight >= min(weight, Weight.PICKS)]
    if weight is not Weight.CONCLUDES:
        undecided = weight is Weight.LEANS and (
            passage.breaks_off or _REFUSAL.search(passage.masked, last.sentence.end)
        )
        return set() if undecided else set(last.keys).union(*firm)
    later = [one.keys for one in found[at + 1 :] if one.weight is Weight.PICKS]
    if later and len(last.keys) != 1:  # "None fits. If I had to choose, B."
        return set(later[-1])
    introduced = last.set_off and last.sentence.start not in passage.items  # "The cause is: B" overrules.
    return set(last.keys) if introduced or last.keys in firm or not firm else set()


def _summed_up(passage: Passage) -> set[str] | None:
    """Read a last pick that lists its options, or else the options that a walk through them calls correct."""
    found = list(_preferences(passage))
    if found and found[0].set_off and found[0].sentence.start == 0 and passage.mention_at(0):
        del found[0]  # What opens the reply may be only the first of its answers.
    lists = [one for one in found if one.weight > Weight.LEANS and (one.set_off or len(one.keys) > 1)]
    if lists:
        return {key for one in found[found.index(lists[-1]) :] if one.weight > Weight.LEANS for key in one.keys}
    return {key for one in found if one.sentence.in_walk for key in one.keys} or None


def _first_and_last(passage: Passage) -> set[str] | None:
    """Read the one option that both the first sentence and the last affirm."""
    if len(passage.sentences) < 3 or passage.breaks_off or passage.sentences[0].in_walk:
        return None
    first, last = (
        {mention.key for mention in passage.within(one.start, one.end) if passage.stance[mention] is Stance.AFFIRMED}
        for one in (passage.sentences[0], passage.sentences[-1])
    )
    return first if len(first) == 1 and first == last else None


def _affirmed(passage: Passage) -> set[str]:
    """Read what the prose affirms or, failing that, allows. To deny "Pneumonia" is to choose "No pneumonia"."""
    text, options = passage.text, passage.options
    mentions = [mention for mention in passage.mentions if not _SAID_IN_GENERAL.match(text, mention.end)]
    taking = {stance: [mention for mention in mentions if passage.stance[mention] is stance] for stance in Stance}
    denied = {mention.key for mention in taking[Stance.DENIED]}
    held = taking[Stance.AFFIRMED] or taking[Stance.POSSIBLE]
    if not held:
        opposites = {("no", *words(options[key])) for key in denied & options.keys()}
        return {key for key, option in options.items() if words(option) in opposites}
    is_unfinished = passage.breaks_off and (held[0].start >= passage.sentences[0].end or held[-1].key != held[0].key)
    if (
        _announces_something_else(passage)
        or _REFUSAL.search(passage.masked, 0, held[0].start)
        or _IN_PASSING.search(text, passage.sentence_at(held[0].start).start, held[0].start)
        or (not denied and _SURVEY.search(text, 0, held[0].start))
        or is_unfinished
    ):
        return set()
    keys = passage.keys(held if passage.several else [mention for mention in held if mention.lettered] or held)
    return set() if keys & denied else keys


def _announces_something_else(passage: Passage, start: int = 0) -> bool:
    """As in "The answer is pneumothorax.", where that is no option."""
    cues = list(ANNOUNCEMENT.finditer(passage.text, start))
    sentence = _SHORT_SENTENCE.match(passage.text, cues[-1].end()) if cues else None
    return sentence is not None and not passage.within(*sentence.span())


_FOR_ONE = (_announced, _opening, _yes_or_no, _preferred, _first_and_last, _affirmed)
_FOR_SEVERAL = (_announced, _summed_up, _opening, _yes_or_no, _affirmed)


# The sentences that pick an option: "Pneumonia is the closest match", "Therefore the cause is B".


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
_HYPOTHETICAL = re.compile(r"(?:but |however, )?if (?!(?:I|we|one|only one|you had|forced)\b)", re.IGNORECASE)
_NO_CLAIM = re.compile(
    r"\A(?:for (?:example|instance)|to (?:determine|find|identify|solve|answer)|please|once you)\b|\?\s*+\Z"
    r"|\b(?:we need to|let(?:'s| us| me) (?!choose|select|pick))"
    rf"|\b{_HYPOTHETICAL.pattern}[^.]{{0,200}}?{OPTION}",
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


def _preferences(passage: Passage) -> Iterator[Preference]:
    """Yield the preference of each sentence that has one, in order."""
    previous = ""
    for sentence in passage.sentences:
        text = sentence.masked
        if set_off := _set_off(passage, sentence, previous):
            yield Preference(frozenset(passage.keys(set_off)), Weight.CONCLUDES, sentence, set_off=True)
        elif OPTION in text and not _NO_CLAIM.search(text) and (preference := _preference(passage, sentence)):
            yield preference
        elif sentence.in_walk and _THIS_ONE.match(text):
            yield Preference(frozenset({sentence.in_walk.key}), Weight.LEANS, sentence)
        elif _turns_all_down(passage, sentence):
            yield Preference(frozenset(), Weight.CONCLUDES, sentence)
        previous = text


def _turns_all_down(passage: Passage, sentence: Sentence) -> bool:
    text, named = sentence.masked, {mention.key for mention in passage.within(sentence.start, sentence.end)}
    denies_each = "none of" in text.lower() and named >= passage.options.keys()
    return denies_each or bool(_TURNS_DOWN.search(text) or (CONCLUSION.match(text) and "neither" in text))


def _set_off(passage: Passage, sentence: Sentence, previous: str) -> list[OptionMention]:
    """Return the options that make up a line, or complete "the cause is:", whatever the words before them deny."""
    text = sentence.masked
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
    if start == len(text) or _HYPOTHETICAL.match(text) or _rules_out(text[:start]):
        return []
    return passage.listed_at(sentence.start + start)


def _rules_out(introduction: str) -> bool:
    """As "We can exclude:" and "The options are:" do, but not "The best of the options is:"."""
    return bool(_NO_PICK_FOLLOWS.search(introduction)) and not _PICKS.search(introduction)


def _preference(passage: Passage, sentence: Sentence) -> Preference | None:
    """Return what the sentence's last clause that picks anything picks."""
    main = _ASIDE.sub(lambda aside: " " * len(aside[0]), sentence.masked)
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
    concludes = CONCLUSION.match(sentence.masked) and (claims or _SEEMS.search(clause))
    if concludes or _THEREFORE.match(clause):
        return Weight.CONCLUDES
    if picks or (opens and (claims or _EXPLAINS.match(passage.text, sentence.end))):
        return Weight.PICKS
    return Weight.LEANS if leans else None
