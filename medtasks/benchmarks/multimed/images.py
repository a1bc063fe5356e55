"""The image tasks that need more than their YAML file can say."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

from medtasks.benchmarks.chest import chestxray14_films, fair_distractors
from medtasks.benchmarks.common import check_count, choice_question, patient_of
from medtasks.benchmarks.table.arguments import TaskArguments
from medtasks.benchmarks.table.hooks import Declared
from medtasks.benchmarks.table.kinds import Entry
from medtasks.benchmarks.table.views import ScanFinder
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.media import load_image
from medtasks.media.images import stacked_image
from medtasks.protocol.hooks import Case, Hooks, Order, Question, Split
from medtasks.scoring.choice import Choice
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
        return choice_question([image], self.QUESTION, Choice.lettered(*order.place(right, [wrong])))


class _Finding(NamedTuple):
    asked: str
    present: frozenset[str]
    frequencies: Counter[str]  # of the findings asked in its split


class Findings(Hooks[_Finding]):
    QUESTION = "Which of these findings does this chest radiograph show?"
    may_overlap = False  # each image has one row, and is on the test list or not

    def cases(self, split: Split) -> Iterator[Case[_Finding]]:
        source = "nih_chestxray14"
        films = [film for film in chestxray14_films(self.context, split) if film.positive]
        asked = [stable_random("asked", film.name).choice(sorted(film.positive)) for film in films]
        frequencies = Counter(asked)
        self.context.note("Radiographs with no finding are left out.")
        for film, label in zip(films, asked, strict=True):
            key, patient = f"{source}/{film.name}", f"{source}/{film.patient}"
            finding = _Finding(label, film.positive, frequencies)
            yield Case(key, patient, (source,), (film.path,), finding, source_id=film.name, attributes=film.attributes)

    def question(self, case: Case[_Finding], order: Order) -> Question:
        """Ask for the present finding, among three distractors drawn by how often they are the answer elsewhere."""
        (asked, present, frequencies), random = case.record, stable_random(case.key)
        fair = fair_distractors(NIH_LABELS, present) if self.context.version > 1 else NIH_LABELS
        absent = [label for label in fair if label not in present]
        absent.sort(key=lambda label: random.expovariate(1 + frequencies[label]))
        right, *wrong = (label.replace("_", " ") for label in (asked, *absent[:3]))
        choice = Choice.lettered(*order.place(right, wrong))
        return choice_question([ImageRef.of(load_image, *case.files)], self.QUESTION, choice)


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
