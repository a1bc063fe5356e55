"""Which finding a chest study shows, given its images and the reason for which it was ordered."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from medtasks.benchmarks.chest import Asked, Coded, four_option_questions, iu_xray_split, iu_xray_studies
from medtasks.benchmarks.multimed.signals import ImageAndText
from medtasks.core.errors import NoItemsError
from medtasks.core.images import ImageRef
from medtasks.media import load_image
from medtasks.protocol.hooks import Case, Order, Question, Split
from medtasks.scoring.choice import HISTORY, INSTRUCTION, Choice
from medtasks.sources.studies import Study

SOURCE = "iu_xray"
QUESTION = "Which of these does this chest X-ray study show?"
NORMAL = "No abnormality"


class Finding(NamedTuple):
    """Patterns of lower-case text. Open-i's codes read "Term/qualifier/…", and the first two match at their start."""

    coded: str  # the codes that assert it
    open: str  # other codes beside which it is no fair wrong answer
    named: str  # the words with which a history would state it


_OPACITY = "opacity|density|markings"
_AIRSPACE = "airspace disease|pneumonia|consolidation|infiltrate"
_EDEMA = "pulmonary edema|pulmonary congestion"
_EMPHYSEMA = "emphysema|(pulmonary|bullous) emphysema|pulmonary disease, chronic obstructive|lung/hyperdistention"
_GRANULOMA = "calcified granuloma|granuloma"
_DEVICE = "catheters|implanted medical device|tube, inserted"
FINDINGS = {
    NORMAL: Finding("normal$", "normal$", r"\bnormal"),
    "Cardiomegaly": Finding("cardiomegaly", "cardiac shadow|heart|pericardial", "cardiomeg|enlarge|cardiomyop"),
    "Atelectasis": Finding("pulmonary atelectasis", f"{_OPACITY}|{_AIRSPACE}|cicatrix|volume|lung/hypo", "atelect"),
    "Pneumonia or airspace disease": Finding(
        _AIRSPACE, f"{_OPACITY}|{_EDEMA}|pulmonary atelectasis", r"pneumoni|\bpna\b|infiltrat|consolid|airspace"
    ),
    "Pulmonary edema or congestion": Finding(
        _EDEMA, f"{_OPACITY}|{_AIRSPACE}|heart failure", r"edema|congest|\bchf\b|heart failure|overload"
    ),
    "Pleural effusion": Finding("pleural effusion", "costophrenic|sulcus|thickening|h\\w+thorax", "effusion|thoracent"),
    "Emphysema or hyperinflation": Finding(
        _EMPHYSEMA, "lung, hyperlucent|diaphragm.*flattened|blister", "emphysema|copd|obstructive|hyperinfl"
    ),
    "Lung nodule or mass": Finding(
        "nodule|mass", f"{_OPACITY}|{_GRANULOMA}|calcinosis", "nodul|mass|tumor|lesion|lung (ca|neo)"
    ),
    "Calcified granuloma": Finding(_GRANULOMA, "nodule|calcinosis|density", "granulom|histoplasm"),
    "Lung scarring": Finding(
        "cicatrix|pulmonary fibrosis", f"{_OPACITY}|pulmonary atelectasis|fibrosis|lung diseases", "scar|fibros"
    ),
    "Tortuous or calcified aorta": Finding(
        "atherosclerosis|aorta.*tortuous", "aort|calcinosis/(aorta|blood)", "aort|atheroscl"
    ),
    "Degenerative change of the spine": Finding(
        "(spine|thoracic vertebrae).*degenerative|spondylosis|osteophyte/(spine|thoracic)",
        ".*(degenerative|vertebrae|spine)|arthritis|osteophyte|kyphosis|scoliosis",
        "degenerat|spondyl|arthrit",
    ),
    "Scoliosis": Finding("scoliosis", "kyphosis|deformity/(spine|thoracic)", "scolio"),
    "Fracture": Finding("fractures", "deformity", r"fractur|\bfx\b|broken"),
    "Catheter, tube or implanted device": Finding(
        _DEVICE,
        "medical device|surgical instruments|stents|foreign bodies|spinal fusion|sutures|breast implants",
        r"picc|\bline|tube|cath|\bport\b|pace|icd\b|defib|device|placement|intubat|valve",
    ),
}
_UNCODED = frozenset({"no indexing", "technical quality of image unsatisfactory"})
_WORD = re.compile(r"[a-wyz]", re.IGNORECASE)  # Open-i writes XXXX for whatever it removed


def coded(study: Study) -> Coded[Study]:
    """Return a study with its findings. One that the history names counts as neither present nor absent."""
    codes, history = [code.lower() for code in study.codes], study.indication.lower()

    def has(pattern: str) -> bool:
        return any(re.match(pattern, code) for code in codes)

    unnamed = {name: finding for name, finding in FINDINGS.items() if not re.search(finding.named, history)}
    present = tuple(name for name, finding in unnamed.items() if has(finding.coded))
    return Coded(study, present, tuple(name for name, f in unnamed.items() if not has(f"{f.coded}|{f.open}")))


class Clinical(ImageAndText[Asked[Study]]):
    in_place_of_text = "(not given)"

    def cases(self, split: Split) -> Iterator[Case[Asked[Study]]]:
        questions, in_fours = four_option_questions(
            coded(study)
            for study in iu_xray_split(self.context, self._studies, split)
            if _WORD.search(study.indication) and _UNCODED.isdisjoint(code.lower() for code in study.codes)
        )
        if not in_fours:
            self.context.note(f"The {split} split has too few findings to balance, so the options may be a clue.")
        repeats = Counter[str]()  # a study may be asked about several findings
        for name, asked in questions.items():
            study = asked.record
            repeats[study.name] += 1
            key, source_id = f"{SOURCE}/clinical/{name}", f"{study.name}#{repeats[study.name]}"
            yield Case(key, f"{SOURCE}/{study.patient}", (SOURCE,), study.images, asked, source_id=source_id)

    def question(self, case: Case[Asked[Study]], order: Order) -> Question:
        study, right, wrong = case.record
        choice = Choice.lettered(*order.place(right, wrong))
        images = [ImageRef.of(load_image, path) for path in case.files]
        content = self.content(images, HISTORY, study.indication, f"\n{choice.asked(QUESTION)}")
        return Question(content, choice, {"options": choice.options}, INSTRUCTION)

    def raw_input(self, case: Case[Asked[Study]]) -> Mapping[str, Any]:
        return {} if self.options.inputs == "image" else {"history": case.record.record.indication}

    @cached_property
    def _studies(self) -> list[Study]:
        folder = self.context.folder(SOURCE)
        studies = iu_xray_studies(self.context, folder, "findings")
        if not any(study.codes for study in studies):
            raise NoItemsError(
                f"{self.context.spec.name} needs the indications and MeSH codes of Open-i's XML reports or of Kaggle's "
                f"indiana_reports.csv, and {folder} has neither. R2Gen's annotation lacks them: unpack Open-i's "
                "NLMCXR_reports.tgz and NLMCXR_png.tgz beside it."
            )
        return sorted(studies, key=lambda study: study.name)
