"""Which of 14 findings a chest radiograph shows."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Literal

from medtasks.benchmarks.chest import chestxray14_films
from medtasks.benchmarks.common import check_count, instructed
from medtasks.benchmarks.motor import Motor, ViewOptions
from medtasks.core.images import ImageRef
from medtasks.core.item import Attributes
from medtasks.core.options import Options, option
from medtasks.media import load_image
from medtasks.protocol.hooks import Case, LabelPrompt, Order, Question, Split
from medtasks.scoring.labels import Labels
from medtasks.sources import mimic_cxr, radiographs
from medtasks.sources.radiographs import CHEXPERT_LABELS, NIH_LABELS

# A small model repeats a quoted answer such as "None" for every image, so the prompt quotes none.
QUESTION = "A chest radiograph may have no finding, one or several. Which of these findings does this one show?"
INSTRUCTION = "Answer briefly."
_NORMAL = LabelPrompt("Is this chest radiograph normal?", "a normal chest radiograph", "an abnormal chest radiograph")
_NAMES = {"pleural other": "other pleural disease"}
_TRUTH = {"positive": True, "negative": False, "mask": None}


class UncertainOptions(Options):
    uncertain_labels: Literal["mask", "positive", "negative"] = option(
        "mask", "items", "what uncertain labels count as"
    )


class MimicOptions(UncertainOptions, ViewOptions):
    pass


class CheXpertOptions(UncertainOptions):
    chexpert_views: Literal["all", "frontal"] = option("all", "items", "which of CheXpert's images are items")


class Diagnosis(Motor[Labels]):
    def question(self, case: Case[Labels], order: Order) -> Question:
        labels = ", ".join(label.replace("_", " ") for label in order.keep(list(case.record.present)))
        return instructed([ImageRef.of(load_image, *case.files)], f"{QUESTION}\n{labels}", INSTRUCTION, case.record)

    def case(self, name: str, patient: object, path: Path, labels: Labels, attributes: Attributes) -> Case[Labels]:
        source, key = self.source, f"{self.source}/{name}"
        return Case(key, f"{source}/{patient}", (source,), (path,), labels, source_id=name, attributes=attributes)

    def label_prompt(self, label: str) -> LabelPrompt:
        name = label.replace("_", " ").lower()
        if name == "no finding":
            return _NORMAL
        finding = _NAMES.get(name, name)
        captions = f"a chest radiograph showing {finding}", f"a chest radiograph showing no {finding}"
        return LabelPrompt(f"Does this chest radiograph show {finding}?", *captions)


class ChestXray14(Diagnosis):
    source = "nih_chestxray14"

    def cases(self, split: Split) -> Iterator[Case[Labels]]:
        for record in chestxray14_films(self.context, split):
            labels = Labels({label: label in record.positive for label in NIH_LABELS})
            yield self.case(record.name, record.patient, record.path, labels, record.attributes)


class CheXpert(Diagnosis):
    """Tests on valid.csv, which radiologists labelled, and trains on the labels that were mined from reports."""

    source = "chexpert"
    options_type = CheXpertOptions

    def cases(self, split: Split) -> Iterator[Case[Labels]]:
        records = radiographs.read_chexpert(self.context.folder(self.source), ["valid" if split == "test" else "train"])
        if split == "test":
            check_count(self.context, "images in valid.csv", len(records), radiographs.CHEXPERT_VALID_IMAGES)
            for note in radiographs.chexpert_notes(self.context.folder(self.source)):
                self.context.note(note)
        if self.options.chexpert_views == "frontal":
            records = self.having(split, records, "test images", "a frontal view", lambda r: r.frontal)
        for record in records:
            labels = _chexpert_labels(record.positive, record.uncertain, _TRUTH[self.options.uncertain_labels])
            yield self.case(record.name, record.patient, record.path, labels, record.attributes)


@cache  # rows with the same labels share their gold
def _chexpert_labels(positive: frozenset[str], uncertain: frozenset[str], hedged: bool | None) -> Labels:
    present = {label: hedged if label in uncertain else label in positive for label in CHEXPERT_LABELS}
    return Labels(present, subsets={"competition": radiographs.CHEXPERT_COMPETITION})


class MimicCxr(Diagnosis):
    source = "mimic_cxr"
    options_type = MimicOptions
    splits = ("train", "val", "test")

    def cases(self, split: Split) -> Iterator[Case[Labels]]:
        folder = self.context.folder(self.source)
        verdicts = mimic_cxr.labels(folder)
        truth = _TRUTH | {"uncertain": _TRUTH[self.options.uncertain_labels]}
        golds = {
            row: Labels({label: truth[verdict] for label, verdict in zip(CHEXPERT_LABELS, row, strict=True)})
            for row in set(verdicts.values())
        }
        listed = mimic_cxr.radiographs(folder, split)
        if split == "test":
            check_count(self.context, "test images", len(listed), mimic_cxr.TEST_IMAGES)
        images = self.in_wanted_views(split, listed)
        for image in self.having(split, images, "test images", "labels", lambda i: i.study in verdicts):
            labels = golds[verdicts[image.study]]
            yield self.case(image.name, image.subject, image.path, labels, self.views.get(image.name, {}))
