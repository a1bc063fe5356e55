"""The wordings of the chest radiograph findings of ChestX-ray14 and CheXpert."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from medtasks.parsing.spelling import Mention, Phrasebook, words

NORMAL = "<normal>"  # Says that the study, or a part of it, shows nothing.
UNRELATED = "<unrelated>"  # Holds a finding's word, but means something else.
NO_FINDING = "No Finding"
_ANY_FINDING = r"(?:findings?|abnormalit(?:y|ies)|disease|process|pathology)"
# In "no findings [to suggest] pneumonia" and "no disease [or] effusion", the "no" must be left to deny what follows.
_QUALIFIED = re.compile(
    r",? (?:(?:is|are|seen|identified|present|that|which|would|\w+ive|\w+ent|\w+ible|\w+ing|typical|suspicious) ){0,3}"
    r"(?:to|of(?! note| concern| significance| the )|for|with|such as|like|including|suggest\w*|indicat\w+)\b"
    rf"|(?:,[^.;:\n]{{1,80}}?)?,? n?or\b(?! (?:acute )?{_ANY_FINDING})"
)

_HEART = r"(?:heart|cardiac|cardiopericardial|cardiothoracic|cardio-?mediastinal)"
_OUTLINE = r"(?: (?:size|silhouettes?|shadow|contours?|outline|diameter|ratio))"
_MEDIASTINUM = rf"(?:mediastinum|mediastinal{_OUTLINE})"
_LARGE = r"(?:enlarged|large|big|dilated|prominent|widened|increased(?! (?:den|opac)))"
_ENLARGEMENT = r"(?:enlargement|prominence|widening|dilat(?:at)?ion|increased? (?:in )?(?:the )?size)"
# The words that can stand between a part and what is said of it: "the heart [is again not markedly] enlarged".
_SAID = (
    r"(?:, which)?(?::? (?:is|are|was|has|have|be|been|become|does|appears?|looks?|seems?|remains?|continues|measures"
    r"|to|at|least|in|of|size|and|or|but|also|again|still|now|not|no|longer|\w+n't|may|might|could|perhaps|noted|seen"
    r"|stable|unchanged|shows?|mild|moderate|severe|marked|borderline|somewhat|very|quite|too|a|bit|little|more|\w+ly|x+"
    r"|(?:the )?(?:top|upper(?: limits?)?(?: of)?) normal)\b){0,8}?:? "
)
_LUNG = r"(?:lungs?|lobes?|lobar|lingular?|(?:sub)?segmental|[rl][uml]l)"
_HARDWARE = r"(?:wires?|leads?|screws?|rods?|hardware)"
_OUTSIDE_THE_LUNG = (
    r"(?:breast|thyroid|neck|axillary|abdominal|renal|adrenal|hepatic|muscle|body|bone|bony|sclerotic|lytic|metallic)"
)

# Each finding's wordings, as patterns of lower-case text. Where a pattern has a group, that alone is the mention, so
# that a "not" before it is still read. The wording that starts first wins, and then the one that is listed first.
_WORDINGS: Mapping[str, Sequence[str]] = {
    UNRELATED: (
        r"(?:pericardial|joint) effusions?",
        r"(?:subcutaneous|soft[ -]tissue|surgical|mediastinal|chest wall) (?:emphysema|o?edema)",
        r"mass(?:[ -]effect|[ -]?like)",
        rf"{_OUTSIDE_THE_LUNG} (?:mass(?:es)?|nodules?|opacit(?:y|ies))",
        r"cystic fibrosis",
        rf"(?:{_HARDWARE}|catheter){_SAID}(fractured?)",
        rf"(fracture[sd]?)(?= (?:(?!and|with)\w+ ){{0,6}}?{_HARDWARE}\b)",
    ),
    NORMAL: (
        r"normal|unremarkable|clear lungs|lung(?:s| fields) (?:are|appear) clear(?! of)",
        r"nothing (?:acute|abnormal)",
        r"(?:no|negative for) (?:(?:(?:evidence|signs?) (?:of|for)|any?|acute|active|significant|obvious"
        r"|abnormal|visible|apparent|definite|radiographic|cardiopulmonary|cardiac|(?:intra)?thoracic|pulmonary"
        r"|pleural|chest|or),? ){0,8}"
        rf"{_ANY_FINDING}(?!{_QUALIFIED.pattern})",
    ),
    "atelectasis": (
        r"atelecta(?:s[ie]s|tic)",
        rf"{_LUNG}{_SAID}(collapsed?)",
        rf"(collapsed?)(?= (?:\w+ ){{0,5}}?{_LUNG}\b)",
    ),
    "cardiomegaly": (
        r"(?:borderline )?cardiomegaly",
        rf"(?:borderline )?{_HEART}{_OUTLINE}? (?:enlargement|prominence)|increase in (?:the )?{_HEART}{_OUTLINE}",
        rf"(?:borderline )?(?:{_LARGE}|{_ENLARGEMENT} of(?: the)?|globular) (?:heart(?! failure)|{_HEART}{_OUTLINE})"
        rf"{_OUTLINE}?",
        rf"borderline (?:heart|cardiac){_OUTLINE}",
        rf"(?:heart|{_HEART}{_OUTLINE}){_OUTLINE}?(?: and (?:the )?{_MEDIASTINUM})?{_SAID}"
        rf"((?:borderline )?(?:{_LARGE}|enlargement|larger than normal)|borderline|(?:above|exceeds) normal)"
        r"(?! (?:and tortuous )?(?!and|with)(?:\w+ )?(?:aort|pulm|hil|medias|vasc|inters|left|right|pleur|effus))",
    ),
    "enlarged cardiomediastinum": (
        r"(?:mediastinal|paratracheal) (?:widening|enlargement|prominence)",
        rf"(?:{_LARGE}|wide|{_ENLARGEMENT} of(?: the)?) (?:(?:upper|superior|right|left) ){{0,2}}{_MEDIASTINUM}",
        rf"{_MEDIASTINUM}{_SAID}({_LARGE}|wide)",
    ),
    "pleural effusion": (
        r"(?:pleural )?effusions?|pleural fluid|(?:hydro|ha?emo)thorax",
        r"(fluid)(?= (?:\w+ ){1,4}?pleural (?:spaces?|cavity)\b)",
    ),
    "pneumothorax": (r"(?:hydro|ha?emo)?-?pneumothora(?:x|ces|xes)|ptx|pleural air",),
    "pneumonia": (r"(?:broncho)?pneumoni(?:as?|c)",),
    "consolidation": (r"consolidat(?:ions?|ive|ed)",),
    "edema": (r"(?:pulmonary )?o?edema",),
    "infiltration": (r"infiltrat(?:es?|ions?)",),
    "lung opacity": (
        r"(?:lung )?opaci(?:ty|ties|fications?)",
        r"(?:air[ -]?space|alveolar) (?:disease|process)|haziness",
    ),
    "nodular opacity": (r"nodular opacit(?:y|ies)",),
    "nodule": (r"nodules?|(?:fibro|reticulo)-?nodular",),
    "mass": (r"mass(?:es)?",),
    "lung lesion": (r"(?:lung|pulmonary|cavitary) lesions?",),
    "emphysema": (r"emphysema(?:tous)?",),
    "fibrosis": (r"fibro(?:sis|tic)",),
    "pleural thickening": (
        r"(?:pleural(?:[ -]parenchymal)?|pleuroparenchymal|fissural) (?:\w+(?:/| and | or ))?thickening",
        r"thickened (?:pleura|fissures?)|thickening (?:of|in|along) the (?:\w+ ){0,2}?(?:pleura|fissures?)",
        r"(?:pleural|apical) cap(?:ping)?|fibrothorax",
        rf"pleura{_SAID}(thickened)",
    ),
    "hernia": (r"hernias?",),
    "fracture": (r"fracture[sd]?|broken (?:ribs?|clavicle)",),
    "support devices": (
        r"support (?:devices?|lines|apparatus)|devices?|tubes?|tubing|drains?|tracheostomy|ett|ngt",
        r"catheters?|picc|(?:medi|chemo)?port|port-?a-?cath(?:eter)?|(?:central|venous|jugular|subclavian|ij) lines?",
        r"(tips?)(?= (?:\w+ ){0,8}?(?:svc|cava|cavoatrial|atrial|atrium|carina|stomach)\b)",
        r"pacemaker|pacer|defibrillator|a?icd|generator|(?:neuro)?stimulator",
        r"(?:pacing|cardiac|monitor|monitoring|ekg|ecg|atrial|ventricular) leads?",
        r"(?:prosthetic|mechanical) (?:\w+ )?valves?|valve (?:replacement|prosthesis)",
    ),
}
# The other names under which a table may list a finding, in order of preference.
_LISTED_AS = {
    "pleural effusion": ("effusion",),
    "edema": ("pulmonary edema",),
    "infiltration": ("infiltrate", "lung opacity", "opacity"),
    "lung opacity": ("opacity", "airspace opacity"),
    "nodular opacity": ("lung opacity", "opacity", "nodule"),
    "nodule": ("lung nodule", "pulmonary nodule", "lung lesion"),
    "mass": ("lung mass", "lung lesion"),
    "pleural thickening": ("pleural other",),
    "fibrosis": ("pulmonary fibrosis",),
}
_ANYWHERE = {
    "pleural effusion",
    "edema",
    "fracture",
    "mass",
    "nodule",
    "hernia",
    "fibrosis",
    "infiltration",
    "nodular opacity",
}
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
        for name in reversed((finding, *_LISTED_AS.get(finding, ())))
        if (label := label_named(name, labels))
    }
    # Among a knee's labels, a joint effusion is an effusion.
    of_the_chest = listed.keys() - _ANYWHERE or set(labels) <= set(listed.values())
    return listed | {key: key for key in ((NORMAL, UNRELATED) if of_the_chest else (NORMAL,))}
