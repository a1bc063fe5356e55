"""Questions about images: three releases with short answers, and four whose questions have options."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, TypeAdapter

from medtasks.core.errors import DataError, row_fault
from medtasks.core.files import prose, read_json, validated
from medtasks.core.item import Attributes
from medtasks.sources import layout
from medtasks.sources.records import Released, RowId, shards
from medtasks.sources.releases import BALANCED_TABLE, MMMU_SUBJECTS
from medtasks.sources.root import fetch_again
from medtasks.sources.rows import known
from medtasks.sources.tables import cached_image, read_table

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Tidied = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
Letter = Annotated[str, AfterValidator(str.strip), Field(pattern=r"^\s*[A-Z]\s*$")]
Printed = Annotated[str, BeforeValidator(str)]  # an option, whatever type it is stored as


@dataclass(frozen=True, slots=True)
class Asked:
    """A question about one image, with a short answer."""

    image: str  # a name that is the same wherever the source lies
    path: Path
    question: str
    answer: str
    closed: bool
    organ: str = ""  # empty where the source does not say
    source_id: str | None = None
    attributes: Attributes = field(default_factory=dict, compare=False)  # besides its kind and organ


class _Entry(Released):
    question: Annotated[Text, AfterValidator(prose)]
    answer: Annotated[Text, AfterValidator(prose)]
    qid: RowId | None = None


class _Embedded(Released):
    """An image inside a Parquet file."""

    content: bytes = Field(alias="bytes", min_length=1)


class _ParquetEntry(_Entry):
    image: _Embedded


def is_yes_or_no(answer: str) -> bool:
    return answer.rstrip(".").lower() in ("yes", "no")


def read_parquet(folder: Path, split: str) -> Iterator[Asked]:
    """Yield a split of PathVQA, or of the hub's VQA-RAD. Each image is copied to the cache, named by its content."""
    split = "validation" if split == "val" else split
    for position, (_, entry) in enumerate(_ParquetEntry.read(*shards(folder, split))):
        image, source_id = cached_image(entry.image.content, folder.name), f"{folder.name}/{split}/{position}"
        yield Asked(image.stem, image, entry.question, entry.answer, is_yes_or_no(entry.answer), source_id=source_id)


_RAD_TABLE = "VQA?RAD?Dataset?Public.json"


class _RadEntry(_Entry):
    image_name: Text
    image_organ: Annotated[Text, Tidied]
    phrase_type: Annotated[Text, Tidied]
    answer_type: Annotated[Literal["open", "closed"], Tidied]
    question_type: Annotated[str | None, Tidied] = None


def is_hub_copy(folder: Path) -> bool:
    return not layout.contains(folder, _RAD_TABLE) and bool(layout.walk(folder, ".parquet"))


def read_vqa_rad(folder: Path, split: str) -> Iterator[Asked]:
    if split == "val":  # it has none
        return
    if is_hub_copy(folder):
        yield from read_parquet(folder, split)
        return
    locate = vqa_rad_locator(folder)
    for place, entry in _RadEntry.read(layout.find(folder, "VQA_RAD Dataset Public.json", _RAD_TABLE)):
        if entry.phrase_type.startswith("test") == (split == "test"):
            path, closed = locate(entry.image_name, place), entry.answer_type == "closed"
            organ = "abdomen" if entry.image_organ == "abd" else entry.image_organ
            about = known(topic=entry.question_type)
            yield Asked(path.name.lower(), path, entry.question, entry.answer, closed, organ, entry.qid, about)


def read_balanced(folder: Path, lists: Path, *, split: str) -> Iterator[Asked]:
    """Yield a side of Google's split of VQA-RAD, which parts its images."""
    rows = read_table(layout.find(lists, BALANCED_TABLE), ["QID_unique", "SPLIT_BALANCED"], key="QID_unique")
    names = {"train": "train", "validation": "val", "test": "test"}
    wanted = {row.identifier("QID_unique") for row in rows if row.choice("SPLIT_BALANCED", names) == split}
    return (asked for side in ("train", "test") for asked in read_vqa_rad(folder, side) if asked.source_id in wanted)


def vqa_rad_locator(folder: Path) -> Callable[[str, str], Path]:
    """Return a function from a name (synpic<n>.jpg) and the place that names it to its path, which may be missing."""
    images = layout.index(folder, ".jpg", ".jpeg")
    if not images and is_hub_copy(folder):
        raise DataError(
            f"{folder} holds the hub's copy of VQA-RAD, whose images have no file names. "
            f"The original release has them. {fetch_again(folder)}"
        )
    home = next(iter(images.values())).parent if images else folder / "VQA_RAD Image Folder"
    return lambda name, place: images.get(name.strip().lower()) or layout.inside(home, name, place)


_SLAKE_TABLES = {"train": ["train.json"], "val": ["validate.json", "validation.json"], "test": ["test.json"]}
# By a location's first word, so that "Brain_Tissue" and "Chest_heart" meet VQA-RAD's organs.
_SLAKE_ORGANS = {"brain": "head", "lung": "chest", "pelvic": "pelvis"}


class _AnyEntry(Released, extra="allow"):
    q_lang: Annotated[Literal["en", "zh"], Tidied]
    answer: object


class _SlakeEntry(_Entry):
    img_name: Text
    location: Annotated[Text, Tidied]
    answer_type: Annotated[Literal["open", "closed"], Tidied]
    content_type: Annotated[str | None, Tidied] = None
    modality: str | None = None


def read_slake(folder: Path, split: str, languages: Sequence[str] = ("en",)) -> Iterator[Asked]:
    if not (table := _table(folder, split, *_SLAKE_TABLES[split])):
        return
    images = _images(folder, "imgs")
    for place, row in _AnyEntry.read(table):
        # A training question with no answer can teach nothing, and should not stop a run.
        if row.q_lang in languages and (split == "test" or row.answer != ""):
            entry = _SlakeEntry.of(row.model_dump(), place)
            path, word = layout.inside(images, entry.img_name, place), entry.location.replace(" ", "_").split("_")[0]
            closed, organ = entry.answer_type == "closed", _SLAKE_ORGANS.get(word, word)
            about = known(topic=entry.content_type, modality=entry.modality, language=row.q_lang * (len(languages) > 1))
            yield Asked(entry.img_name, path, entry.question, entry.answer, closed, organ, entry.qid, about)


@dataclass(frozen=True, slots=True)
class Exam:
    """A question whose options are as the release words them."""

    name: str  # the release's id
    images: tuple[Path, ...]
    patient: str  # the article or the image that stands in for one
    question: str
    options: tuple[str, ...]  # none if it is open
    answer: str  # a letter, if it has options
    attributes: Attributes = field(default_factory=dict, compare=False)


class _PmcRow(Released):
    index: RowId
    figure: str = Field(alias="Figure_path")
    question: str = Field(alias="Question")
    a: str = Field(alias="Choice A")
    b: str = Field(alias="Choice B")
    c: str = Field(alias="Choice C")
    d: str = Field(alias="Choice D")
    answer: str = Field(alias="Answer")


def read_pmc_vqa(folder: Path, split: str) -> Iterator[Exam]:
    """Yield the questions of PMC-VQA's second version, whose options carry their letters: " A:Lung "."""
    figures = _images(folder, "figures")
    for place, row in _PmcRow.read(_table(folder, split, f"{split}_2.csv")):
        image, article = layout.inside(figures, row.figure, place), row.figure.partition("_")[0].strip()
        yield Exam(row.index, (image,), article, row.question, (row.a, row.b, row.c, row.d), row.answer.strip())


class _OmniRow(Released):
    question_id: str
    image_path: str
    question: str
    gt_answer: Printed
    option_A: Printed
    option_B: Printed
    option_C: Printed = ""
    option_D: Printed = ""
    question_type: str = ""
    modality_type: str = ""


def read_omnimedvqa(folder: Path, split: str) -> Iterator[Exam]:
    """Yield the questions on open-access images. An answer that is no option's text stays that text."""
    if split != "test":
        return
    tables = layout.find(folder, "QA_information/Open-access")
    for place, row in _OmniRow.read(*layout.walk(tables, ".json")):
        options = {x: getattr(row, f"option_{x}") for x in "ABCD" if f"option_{x}" in row.model_fields_set}
        answer = {text: letter for letter, text in options.items()}.get(row.gt_answer, row.gt_answer)
        image = layout.inside(tables.parents[1], row.image_path, place)
        listed = tuple(f"{letter}. {text}" for letter, text in options.items())
        about = known(topic=row.question_type, modality=row.modality_type)
        yield Exam(row.question_id, (image,), row.image_path, row.question, listed, answer, about)


class _XpertRow(Released):
    id: str
    question: str
    options: dict[Letter, Printed] = Field(min_length=2)
    label: Letter
    images: list[str] = Field(min_length=1)
    medical_task: str = ""
    question_type: str = ""


def read_medxpertqa(folder: Path, split: str) -> Iterator[Exam]:
    pictures = _images(folder, "images")
    for place, row in _XpertRow.read(_table(folder, split, "MM/test.jsonl" if split == "test" else "MM/dev.jsonl")):
        images = tuple(layout.inside(pictures, name, place) for name in row.images)
        listed = tuple(f"{letter}. {text}" for letter, text in sorted(row.options.items()))
        about = known(topic=row.medical_task, kind=row.question_type)
        yield Exam(row.id, images, row.id, row.question, listed, row.label, about)


def _as_list(text: object) -> object:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(str(text))
    return text


class _MmmuRow(Released):
    id: str
    question: str
    options: Annotated[list[Printed], BeforeValidator(_as_list)]  # stored as a Python list's text
    image_1: _Embedded
    question_type: str
    answer: str


class _MmmuAnswer(Released):
    ground_truth: str


def read_mmmu(folder: Path, split: str) -> Iterator[Exam]:
    """Yield the five medical subjects' questions, each with its first image. The test's answers are in answer.json."""
    key = layout.find(folder, "answer.json")
    answers = validated(TypeAdapter(dict[str, Any]), read_json(key), str(key))
    for subject in MMMU_SUBJECTS:
        for place, row in _MmmuRow.read(*shards(layout.find(folder, subject), "test" if split == "test" else "dev")):
            if split == "test" and row.id not in answers:
                raise row_fault(place, f"{key.name} has no answer for {row.id}")
            answer = _MmmuAnswer.of(answers[row.id], f"{key}, {row.id}").ground_truth if split == "test" else row.answer
            options = row.options if row.question_type == "multiple-choice" else []
            listed = tuple(f"({chr(ord('A') + at)}) {text}" for at, text in enumerate(options))
            image = cached_image(row.image_1.content, folder.name)
            yield Exam(row.id, (image,), image.stem, row.question, listed, answer, {"topic": subject})


def _table(folder: Path, split: str, *names: str) -> Path | None:
    """Return a split's file. Only the test's must be there."""
    return (layout.find if split == "test" else layout.find_optional)(folder, *names)


def _images(folder: Path, name: str) -> Path:
    """Return the folder of images, whose archive may have been unpacked into a folder of its own name."""
    found = layout.find(folder, name)
    return next((found / inner for inner in (found.name, name) if (found / inner).is_dir()), found)
