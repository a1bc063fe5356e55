"""IU-Xray: chest studies with their reports, as Open-i, Kaggle and R2Gen lay them out. It has no patient ids."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from pydantic import BaseModel, Field, TypeAdapter

from medtasks.core.errors import DataError
from medtasks.core.files import read_json, read_text, validated
from medtasks.parsing.answer import unwrapped
from medtasks.sources import layout
from medtasks.sources.studies import Section, Study, read_r2gen, section_text
from medtasks.sources.tables import read_table

_MAX_REPORT_BYTES = 2**20
_VIEWS = ("Frontal", "Lateral")


def read_annotation(annotation: Path, split: str) -> list[Study]:
    top = layout.find_optional(annotation.parent, "images") or annotation.parent / "images"
    return [
        Study(row.id, row.id, tuple(layout.inside(top, name, place) for name in row.image_path), unwrapped(row.report))
        for place, row in read_r2gen(annotation, split)
    ]


class _Ranked(BaseModel):
    image_path: list[str] = Field(min_length=1)
    context: str
    section_findings: str
    section_impression: str


def read_rexrank(table: Path, folder: Path, section: Section) -> list[Study]:
    """Return ReXrank's studies, with their context as the indication. Open-i's images stand in for absent R2Gen's."""
    by_study, studies = defaultdict(list), []
    for path in layout.walk(folder, ".png"):
        by_study[path.parent.name if path.stem.isdecimal() else path.name.rpartition("-")[0]].append(path)
    for name, row in validated(TypeAdapter(dict[str, _Ranked]), read_json(table), str(table)).items():
        named = [layout.inside(folder / "images", image, f"{table}, {name}") for image in row.image_path]
        own = {path.name: path for path in by_study[name] if path.stem.isdecimal()}
        images = [own.get(path.name, path) for path in named] if own else by_study[name][: len(named)] or named
        text = section_text({"findings": row.section_findings, "impression": row.section_impression}, section)
        studies.append(Study(name, name, tuple(images), text, indication=row.context))
    return studies


def read_kaggle(folder: Path, section: Section) -> list[Study]:
    """Each study with its first frontal and first lateral image. Empty if the folder has another layout."""
    reports = layout.find_optional(folder, "indiana_reports.csv")
    if reports is None:
        return []
    table = read_table(reports, ["uid", "findings", "impression"], optional=["indication", "MeSH"], key="uid")
    rows = {row.integer("uid"): row for row in table}
    files, top = _images(folder), reports.parent / "images/images_normalized"
    views: defaultdict[int, dict[str, Path]] = defaultdict(dict)
    projections = read_table(layout.find(folder, "indiana_projections.csv"), ["uid", "filename", "projection"])
    for row in sorted(projections, key=lambda row: row.text("filename").lower()):
        if row.integer("uid") not in rows:
            raise row.error("uid", f"that of a row in {reports.name}")
        path = files.get(row["filename"].lower()) or layout.inside(top, row["filename"], row.place)
        views[row.integer("uid")].setdefault(row.choice("projection", _VIEWS), path)
    images = {uid: [views[uid][view] for view in _VIEWS if view in views[uid]] for uid in rows}
    return [_study(uid, images[uid], row.cells, section, row["MeSH"].split(";")) for uid, row in rows.items()]


def read_open_i(folder: Path, section: Section) -> list[Study]:
    """Each study with its first two images, whose views Open-i does not name. Empty if there is no XML file."""
    reports = layout.index(folder, ".xml").values()
    files = _images(folder) if reports else {}
    studies = []
    for path in reports:
        report = _parsed(path)
        number = "".join(element.get("id", "") for element in report.findall("uId")).removeprefix("CXR")
        if not (number.isdecimal() and len(number) < 100):
            raise DataError(f'{path} has no <uId id="CXR…">, so it is no Open-i report. Move it out of {folder}.')
        names = [f"{image.get('id', '')}.png" for image in report.findall("parentImage")[: len(_VIEWS)]]
        images = [files.get(name.lower()) or layout.inside(folder / "NLMCXR_png", name, str(path)) for name in names]
        parts = {part.get("Label", "").lower(): "".join(part.itertext()) for part in report.iter("AbstractText")}
        codes = [code.text or "" for code in report.findall("MeSH/major")]
        studies.append(_study(int(number), images, parts, section, codes))
    return studies


def _study(number: int, images: list[Path], parts: Mapping[str, str], section: Section, codes: list[str]) -> Study:
    """Return a study under the name that Open-i and Kaggle share, so that both get the same split."""
    name, text, indication = f"CXR{number}", section_text(parts, section), unwrapped(parts.get("indication", ""))
    return Study(name, name, tuple(images), text, None, indication, tuple(filter(None, map(str.strip, codes))))


def _images(folder: Path) -> dict[str, Path]:
    # R2Gen's copy may lie in the same folder, and calls every image 0.png or 1.png.
    return layout.index(folder, ".png", key=lambda path: str(path) if path.stem.isdecimal() else path.name.lower())


def _parsed(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_text(path, _MAX_REPORT_BYTES))
    except ElementTree.ParseError as error:
        raise DataError(f"{path} is not valid XML ({error}). Get the file again.") from error
