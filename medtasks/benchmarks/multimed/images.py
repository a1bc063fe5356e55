"""The image tasks that need more than their YAML file can say."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from medtasks.benchmarks.chest import chestxray14_records, fair_distractors
from medtasks.benchmarks.common import check_count, patient_of
from medtasks.benchmarks.table.arguments import TaskArguments
from medtasks.benchmarks.table.choices import choice_question, offered
from medtasks.benchmarks.table.hooks import Declared
from medtasks.benchmarks.table.kinds import Entry
from medtasks.benchmarks.table.views import ScanFinder
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.media import load_image
from medtasks.media.images import stacked_image
from medtasks.protocol.hooks import Case, Hooks, Order, Question, Split
from medtasks.sources import layout, medmnist
from medtasks.sources.radiographs import NIH_LABELS
from medtasks.sources.tables import read_table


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
        records = [record for record in chestxray14_records(self.context, split) if record.positive]
        asked = [stable_random("asked", record.name).choice(sorted(record.positive)) for record in records]
        frequencies = Counter(asked)
        self.context.note("Radiographs with no finding are left out.")
        for record, label in zip(records, asked, strict=True):
            key, finding = f"{source}/{record.name}", _Finding(label, record.positive, frequencies)
            patient, files = f"{source}/{record.patient}", (record.path,)
            yield Case(key, patient, (source,), files, finding, source_id=record.name, attributes=record.attributes)

    def question(self, case: Case[_Finding], order: Order) -> Question:
        """Ask for the present finding, among distractors drawn by how often they are the answer elsewhere."""
        finding, random = case.record, stable_random(case.key)
        absent = [label for label in NIH_LABELS if label not in finding.present]
        if self.context.version > 1:
            absent = list(fair_distractors(NIH_LABELS, finding.present))
        absent.sort(key=lambda label: random.expovariate(1 + finding.frequencies[label]))
        right, *wrong = (label.replace("_", " ") for label in (finding.asked, *absent[: self.DISTRACTORS]))
        return choice_question([ImageRef.of(load_image, *case.files)], self.QUESTION, offered(right, wrong, order))


class BoneAge(Declared[TaskArguments]):
    """Bands of bone age, each labelled in the YAML file with the month at which it begins."""

    arguments_type = TaskArguments
    implied: ClassVar[Mapping[str, Any]] = {"kind": "choice"}
    OLDEST_MONTH = 300

    def entries(self) -> Iterator[Entry]:
        """Yield the radiographs. Each question states the sex, since bones mature about two years earlier in girls."""
        table = layout.find(self.folder(), "boneage-training-dataset.csv")
        finder = ScanFinder(layout.find(table.parent, "boneage-training-dataset"))
        starts = sorted(map(int, self.arguments.classes))
        for row in read_table(table, ["id", "boneage", "male"], key="id"):
            scan, months = finder.find(row["id"], row.place), row.number("boneage")
            if not 0 <= months <= self.OLDEST_MONTH:
                raise row.error("boneage", f"a number of months from 0 to {self.OLDEST_MONTH}")
            sex = row.choice("male", {"True": "M", "False": "F", "1": "M", "0": "F"})
            asked = f"The patient is {'male' if sex == 'M' else 'female'}. {self.arguments.question}"
            band = str(starts[bisect(starts, months) - 1])
            yield Entry((scan,), band, scan.files[0].name, asked, attributes={"sex": sex})
