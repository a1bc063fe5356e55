"""The report for a chest study. Report generation scores it as a text, and retrieval as a query."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from medtasks.benchmarks.chest import iu_xray_split, iu_xray_studies
from medtasks.benchmarks.common import check_count
from medtasks.benchmarks.motor import Motor, ViewOptions
from medtasks.core.errors import DataError, OptionError
from medtasks.core.images import ImageRef
from medtasks.core.options import Options, option
from medtasks.media import load_image
from medtasks.protocol.hooks import Case, Order, Question, Split
from medtasks.scoring.report import Report
from medtasks.sources import iu_xray, layout, mimic_cxr
from medtasks.sources.studies import R2GEN_ANNOTATION, Section, Study

PROMPT = "Write the {section} of the radiology report for this chest X-ray study, as one paragraph with no heading."

_WORDING = {"findings": "findings", "impression": "impression", "both": "findings and impression"}
_NEEDS = {"findings": "findings", "impression": "an impression", "both": "findings or an impression"}


class SectionOptions(Options):
    report_section: Section = option("findings", "items", "the part of the report that is the reference")


class MimicOptions(SectionOptions, ViewOptions):
    pass


class Reports(Motor[Report]):
    options_type: ClassVar[type[Options]] = SectionOptions
    unit: ClassVar[str]  # what an item is, for the counts of those left out
    splits: tuple[Split, ...] = ("train", "val", "test")

    @abstractmethod
    def studies(self, folder: Path, split: Split) -> Sequence[Study]: ...

    def cases(self, split: Split) -> Iterator[Case[Report]]:
        studies = self.studies(self.context.folder(self.source), split)
        need = _NEEDS[self.options.report_section]
        for study in self.having(split, studies, self.unit, need, lambda s: s.text or s.absent_report):
            # Among the files, an absent report stops the run or is skipped, as an absent image is.
            files = (*study.images, study.absent_report) if study.absent_report else study.images
            key, patient = f"{self.source}/report/{study.name}", f"{self.source}/{study.patient}"
            report, known = Report(study.text), self.views.get(study.name, {})
            yield Case(key, patient, (self.source,), files, report, source_id=study.name, attributes=known)

    def question(self, case: Case[Report], order: Order) -> Question:
        images = [ImageRef.of(load_image, path) for path in case.files]
        prompt = PROMPT.format(section=_WORDING[self.options.report_section])
        return Question((*images, prompt), case.record, instruction=prompt)

    def annotation(self, folder: Path) -> Path | None:
        """R2Gen's annotation, which most papers use, if it is there and has the wanted section."""
        return layout.find_optional(folder, R2GEN_ANNOTATION) if self.options.report_section == "findings" else None

    def annotated(self, studies: list[Study], split: Split, official: int) -> list[Study]:
        """Return the rows of R2Gen's annotation, and record where they came from."""
        self.context.facts["layout"] = "R2Gen"
        if split == "test":
            check_count(self.context, f"{self.unit} in {R2GEN_ANNOTATION}", len(studies), official)
        return studies

    def refuse_annotation_alone(self, folder: Path) -> None:
        if layout.find_optional(folder, R2GEN_ANNOTATION):
            raise OptionError(
                f"report_section={self.options.report_section} needs the release's own reports, and {folder} has "
                f"only R2Gen's {R2GEN_ANNOTATION}, which holds the findings. Add the release, or drop the option."
            )


class IuXray(Reports):
    source = "iu_xray"
    unit = "test studies"

    def studies(self, folder: Path, split: Split) -> Sequence[Study]:
        if annotation := self.annotation(folder):
            self.context.note("IU-Xray has no patient ids, so each study stands in for a patient.")
            return self.annotated(iu_xray.read_annotation(annotation, split), split, 590)
        studies = iu_xray_studies(self.context, folder, self.options.report_section)
        if not studies:
            self.refuse_annotation_alone(folder)
            raise DataError(
                f"{folder} has no {R2GEN_ANNOTATION}, indiana_reports.csv or XML reports. "
                "Unpack R2Gen's, Kaggle's or Open-i's copy into that folder."
            )
        if split == "val":
            raise DataError(f"IU-Xray has a val split only in R2Gen's {R2GEN_ANNOTATION}. Put that copy in {folder}.")
        shown = self.having(split, studies, "studies", "an image", lambda study: study.images)
        studies = iu_xray_split(self.context, shown, split)
        self.context.note(f"To compare with papers, use R2Gen's {R2GEN_ANNOTATION}, which has the standard split.")
        return studies


class MimicCxr(Reports):
    options_type = MimicOptions
    source = "mimic_cxr"
    unit = "test images"

    def studies(self, folder: Path, split: Split) -> Sequence[Study]:
        if annotation := self.annotation(folder):
            studies = self.annotated(mimic_cxr.read_annotation(folder, annotation, split), split, 3_858)
        else:
            if not layout.find_optional(folder, "mimic-cxr-*-split.csv*"):
                self.refuse_annotation_alone(folder)
            self.context.facts["layout"] = "PhysioNet"
            self.context.note(
                "The references were cut from PhysioNet's reports by their headings, so the items may differ from "
                f"those of R2Gen's {R2GEN_ANNOTATION}."
            )
            studies = mimic_cxr.read_physionet(folder, split, self.options.report_section, self.context.version == 1)
            if split == "test":
                check_count(self.context, self.unit, len(studies), mimic_cxr.TEST_IMAGES)
        return self.in_wanted_views(split, studies)
