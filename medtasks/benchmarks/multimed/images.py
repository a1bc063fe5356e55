"""The image tasks that need more than their YAML file can say."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from medtasks.benchmarks.chest import chestxray14_records, fair_distractors
from medtasks.benchmarks.common import check_count, patient_of
from medtasks.benchmarks.labelled import ClassArguments, Classification
from medtasks.benchmarks.table.choices import choice_question, offered
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.media import load_image
from medtasks.media.images import stacked_image
from medtasks.protocol.hooks import Case, Hooks, Question, Split
from medtasks.protocol.order import Order
from medtasks.sources import medmnist, nih_chestxray14
from medtasks.sources.labelled import Labelled, image_rows


class BreastCancer(Hooks[medmnist.Record]):
    QUESTION = "What does this breast ultrasound image show?"
    CLASSES = ("Malignant", "Benign (or normal)")  # in the order of BreastMNIST's labels
    splits = ("train", "val", "test")

    def cases(self, split: Split) -> Iterator[Case[medmnist.Record]]:
        source = "medmnist"
        records = medmnist.read(self.context.folder(source), "breastmnist", split, len(self.CLASSES))
        if split == "test":
            check_count(self.context, "test images", len(records), 156)
        for record in records:
            self.context.facts["image_side"] = record.side
            self.context.note(f"The images are BreastMNIST's at {record.side} pixels.")
            key, patient = f"{source}/{split}/{record.index}", patient_of(self.context, source, "", record.pixels)
            pictures = (f"{source}/{record.pixels}",)
            yield Case(key, patient, (source,), (record.path,), record, pictures=pictures, source_id=str(record.index))

    def question(self, case: Case[medmnist.Record], order: Order) -> Question:
        record = case.record
        image = ImageRef.of(stacked_image, record.path, array=record.array, index=record.index)
        right, wrong = self.CLASSES[record.label], self.CLASSES[1 - record.label]
        return choice_question([image], self.QUESTION, offered(right, [wrong], order))


@dataclass(frozen=True, slots=True)
class _Finding:
    asked: str
    present: frozenset[str]
    frequencies: Counter[str]  # of the findings asked in its split


class Findings(Hooks[_Finding]):
    QUESTION = "Which of these findings does this chest radiograph show?"
    DISTRACTORS = 3
    may_overlap = False  # each image has one row, and is on the test list or not

    def cases(self, split: Split) -> Iterator[Case[_Finding]]:
        source = "nih_chestxray14"
        records = [record for record in chestxray14_records(self.context, split) if record.findings]
        asked = [stable_random("asked", record.name).choice(sorted(record.findings)) for record in records]
        frequencies = Counter(asked)
        self.context.note("Radiographs with no finding are left out.")
        for record, label in zip(records, asked, strict=True):
            key, finding = f"{source}/{record.name}", _Finding(label, record.findings, frequencies)
            patient, files = f"{source}/{record.patient}", (record.path,)
            yield Case(key, patient, (source,), files, finding, source_id=record.name, attributes=record.attributes)

    def question(self, case: Case[_Finding], order: Order) -> Question:
        """Ask for the present finding, among distractors drawn by how often they are the answer elsewhere."""
        finding, random = case.record, stable_random(case.key)
        absent = [label for label in nih_chestxray14.LABELS if label not in finding.present]
        if self.context.version > 1:
            absent = list(fair_distractors(nih_chestxray14.LABELS, finding.present))
        absent.sort(key=lambda label: random.expovariate(1 + finding.frequencies[label]))
        right, *wrong = (label.replace("_", " ") for label in (finding.asked, *absent[: self.DISTRACTORS]))
        return choice_question([ImageRef.of(load_image, *case.files)], self.QUESTION, offered(right, wrong, order))


class BoneAge(Classification[ClassArguments]):
    """Bands of bone age, each labelled in the YAML file with the month at which it begins."""

    arguments_type = ClassArguments
    OLDEST_MONTH = 300

    def read(self, folder: Path) -> Iterator[Labelled]:
        starts, name = sorted(map(int, self.arguments.classes)), "boneage-training-dataset"
        for row, image, path in image_rows(folder, f"{name}.csv", name, "id", ["boneage", "male"]):
            months = row.number("boneage")
            if not 0 <= months <= self.OLDEST_MONTH:
                raise row.error("boneage", f"a number of months from 0 to {self.OLDEST_MONTH}")
            sex = row.choice("male", {"True": "M", "False": "F", "1": "M", "0": "F"})
            yield Labelled(image, path, str(starts[bisect(starts, months) - 1]), attributes={"sex": sex})

    def wording(self, record: Labelled) -> str:
        """State the sex before the question, since bones mature about two years earlier in girls."""
        return f"The patient is {'male' if record.attributes['sex'] == 'M' else 'female'}. {self.arguments.question}"
