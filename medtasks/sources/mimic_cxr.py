"""MIMIC-CXR: chest radiographs by study, with reports, 14 labels mined from them and an official split."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from medtasks.core.errors import DataError
from medtasks.core.files import read_text
from medtasks.core.item import Attributes
from medtasks.core.messages import progress
from medtasks.parsing.answer import unwrapped
from medtasks.sources import layout
from medtasks.sources.radiographs import CHEXPERT_LABELS, VERDICTS
from medtasks.sources.rows import of_cells
from medtasks.sources.studies import Section, Study, read_r2gen, section_text
from medtasks.sources.tables import read_table

Split = Literal["train", "val", "test"]

TEST_IMAGES = 5_159

_TABLES = {n: (f"mimic-cxr-2.0.0-{n}.csv.gz", f"mimic-cxr-2.0.0-{n}.csv") for n in ("split", "chexpert", "metadata")}
_GROUP = re.compile(r"p\d\d")
_IMAGE = re.compile(r"(?:[\w. -]*\w/)*(p\d\d/p(\d+)/s\d+/[\w-]+)\.(?:jpe?g|png|dcm)")
_MAX_REPORT_BYTES = 2**20
_SPLITS = {"train": "train", "validate": "val", "test": "test"}


@dataclass(frozen=True, slots=True)
class Radiograph:
    name: str  # its DICOM id
    subject: int
    study: int
    path: Path


class Files:
    """Finds images and reports by their names, with no table and no walk through the release."""

    def __init__(self, folder: Path) -> None:
        # Images and reports are separate downloads, so p10 to p19 may lie in several folders.
        self._trees = [tree for tree, _ in layout.holders(folder, _GROUP)] or [folder / "files"]

    def image(self, name: str, place: str) -> Path:
        """The JPEG for a name such as "p10/p10000032/s50414267/<dicom>.jpg". If it is absent, where it belongs."""
        return self._locate(f"{_parsed(name, place)[1]}.jpg")

    def report(self, subject: int, study: int) -> Path:
        return self._locate(f"{study_folder(subject, study)}.txt")

    def _locate(self, relative: str) -> Path:
        paths = [tree / relative for tree in self._trees]
        return paths[0] if len(paths) == 1 else next(filter(Path.is_file, paths), paths[0])


def radiographs(folder: Path, split: Split) -> list[Radiograph]:
    files, found = Files(folder), []
    table = layout.find(folder, *_TABLES["split"])
    for row in read_table(table, ["dicom_id", "study_id", "subject_id", "split"], key="dicom_id"):
        if row.choice("split", _SPLITS) == split:
            name, subject, study = row["dicom_id"].lower(), row.integer("subject_id"), row.integer("study_id")
            path = files.image(f"{study_folder(subject, study)}/{name}.jpg", row.place)
            found.append(Radiograph(name, subject, study, path))
    return found


def labels(folder: Path) -> dict[int, tuple[str, ...]]:
    """Return each study's verdict, one of `VERDICTS`, on each of `CHEXPERT_LABELS`."""
    shared = cache(lambda verdicts: verdicts)  # 227,827 studies have a few thousand combinations
    rows = read_table(layout.find(folder, *_TABLES["chexpert"]), ["study_id", *CHEXPERT_LABELS], key="study_id")
    return {row.integer("study_id"): shared(tuple([row.choice(x, VERDICTS) for x in CHEXPERT_LABELS])) for row in rows}


def views(folder: Path, required: bool = False) -> dict[str, Attributes]:
    """Return each image's `view`, by its DICOM id. Unless it is `required`, the table or its column may be absent."""
    if not required and not layout.contains(folder, *_TABLES["metadata"]):
        return {}
    columns, optional = (["dicom_id", "ViewPosition"], []) if required else (["dicom_id"], ["ViewPosition"])
    rows = read_table(layout.find(folder, *_TABLES["metadata"]), columns, optional=optional, key="dicom_id")
    return {row["dicom_id"].lower(): of_cells(view=row["ViewPosition"]) for row in rows}


def read_physionet(folder: Path, split: Split, section: Section, first_release: bool = False) -> list[Study]:
    """Return each image with its study's report, which is how R2Gen's annotation pairs them too."""
    files, studies, cut = Files(folder), [], first_release_sections if first_release else sections

    @cache
    def report(subject: int, study: int) -> tuple[str, Path | None]:
        path = files.report(subject, study)
        if not path.exists():
            return "", path
        return section_text(cut(read_text(path, _MAX_REPORT_BYTES)), section), None

    for image in progress(radiographs(folder, split), "Reading MIMIC-CXR's reports"):
        studies.append(Study(image.name, str(image.subject), (image.path,), *report(image.subject, image.study)))
    if studies and all(study.absent_report for study in studies):
        raise DataError(
            f"{folder} has no reports, such as {studies[0].absent_report}. They are a separate download: unpack "
            "mimic-cxr-reports.zip from https://physionet.org/content/mimic-cxr/ into that folder."
        )
    return studies


def read_annotation(folder: Path, annotation: Path, split: str) -> list[Study]:
    files, studies = Files(folder), []
    for place, row in read_r2gen(annotation, split):
        images = tuple(files.image(name, place) for name in row.image_path)
        studies.append(Study(row.id.lower(), patient(row.image_path[0], place), images, unwrapped(row.report)))
    return studies


def patient(name: str, place: str) -> str:
    """The subject id in an image's name."""
    return _parsed(name, place)[2]


def study_folder(subject: int, study: int) -> str:
    return f"p{str(subject)[:2]}/p{subject}/s{study}"


def _parsed(name: str, place: str) -> re.Match[str]:
    found = _IMAGE.fullmatch(name.strip().replace("\\", "/").removeprefix("./").lower())
    if not found:
        raise DataError(f"{place}: {name!r} is not a path such as p10/p10000032/s50414267/<dicom>.jpg. Correct it.")
    return found


# A heading's text includes the line on which that text begins, so a sub-heading there, as in "LUNGS:", is kept.
_ANY_HEADING = re.compile(r"^([A-Z ()/,-]++):(?:\s|\Z)(.*)", re.MULTILINE)
_NAMED = ("impression", "findings", "history", "comparison", "addendum")  # the first that a heading holds names it
_VIEW = re.compile(
    r"chest|portable|ribs|bone window|two views|(?:frontal|lateral|pa|ap|one) view|(?:pa and lat|ap and lateral)"
    r"|lateral and (?:pa|ap)|frontal (?:and|upright|semi-upright)"
)

# Version 1 of the tasks
_FINDINGS = r"FINDINGS?"
_IMPRESSION = r"(?:IMPRESSIONS?|CONCLUSIONS?)"
_OTHER = (
    r"(?:ADDENDUM|COMMENTS?|COMPARISONS?|(?:CLINICAL )?(?:HISTORY|INDICATIONS?|INFORMATION)|EXAM(?:INATION)?|NOTE"
    r"|NOTIFICATIONS?|REASON FOR EXAM(?:INATION)?|RECOMMENDATION(?:S|\(S\))?|REFERENCE EXAM|TECHNIQUE|WET READ)"
)
_NAME = rf"(?:{_FINDINGS}(?: ?(?:AND|/|&) ?{_IMPRESSION})?|{_IMPRESSION}|{_OTHER})"
# Any other heading, such as "LUNGS:", belongs to the section that it stands in. Within a line, or in lower case at
# the start of a wrapped one, only capitals tell a heading from "the following findings:".
_HEADING = re.compile(rf"(?:^[ \t]*+(?=[A-Z])(?i:({_NAME}))|\b({_NAME}))[ \t]*+:", re.MULTILINE)
_FINAL_REPORT = re.compile(r"^[ \t]*+FINAL REPORT[ \t]*+$", re.MULTILINE)


def sections(report: str) -> dict[str, str]:
    """Return those of "findings" and "impression" that a report has, cut as MIMIC-CXR's maintainers cut them.

    Any line that begins with capitals and a colon ends a section. Of two with one name, the last that has text holds.
    """
    _, *parts = _ANY_HEADING.split(report)
    found = {}
    for heading, first_line, rest in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if (words := (first_line + rest).split()) and (name := _section_of(heading.strip().lower())):
            found[name] = " ".join(words)
    return found


@lru_cache(maxsize=4096)
def _section_of(heading: str) -> str | None:
    """Return the section that a heading opens. Findings often stand under a view, or under a misspelt heading."""
    wanted = _NAMED[:2]
    if named := next((name for name in _NAMED if name in heading), None):
        return named if named in wanted else None
    if heading == "conclusion":
        return "impression"
    return "findings" if _VIEW.search(heading) else next(iter(get_close_matches(heading, wanted, cutoff=0.85)), None)


def first_release_sections(report: str) -> dict[str, str]:
    """Return the sections as version 1 of the tasks cuts them: at known headings only. A joint one gives both."""
    final = _FINAL_REPORT.split(report)[-1]  # wet reads and addenda stand above it
    _, *parts = _HEADING.split(final)
    found: dict[str, str] = {}
    for at_start, within, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        for name, pattern in (("findings", _FINDINGS), ("impression", _IMPRESSION)):
            if re.search(pattern, (at_start or within).upper()):
                found[name] = " ".join(f"{found.get(name, '')} {text}".split())
    return found
