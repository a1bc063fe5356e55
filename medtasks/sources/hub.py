"""Data sets from the Hugging Face hub: one reader of their rows, and the four whose questions have options."""

import ast
import glob
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, TypeAdapter

from medtasks.core.errors import DataError, row_fault, some
from medtasks.core.files import read_json, read_json_lines, validated
from medtasks.core.folders import cache_folder
from medtasks.core.item import Attributes
from medtasks.sources import layout
from medtasks.sources.attributes import known
from medtasks.sources.releases import MMMU_SUBJECTS
from medtasks.sources.root import fetch_again
from medtasks.sources.tables import cached_image, read_table

M = TypeVar("M", bound=BaseModel)


class Embedded(BaseModel):
    """An image inside a Parquet file."""

    content: bytes = Field(alias="bytes", min_length=1)


def read_rows(paths: Sequence[Path], shape: type[M]) -> Iterator[tuple[str, M]]:
    """Yield each row's place and values, with its text exactly as stored. Images are not decoded."""
    adapter = TypeAdapter(shape)
    for path in paths:
        for number, row in enumerate(_values(path, shape), start=1):
            place = f"{path}, row {number}"
            yield place, validated(adapter, row, place)


def shards(folder: Path, split: str) -> list[Path]:
    """Return a split's Parquet files, which must be as many as names like test-00001-of-00003-….parquet say."""
    files = layout.index(folder, ".parquet", key=lambda path: "/".join(path.parts[-2:]))
    found = [path for path in files.values() if path.name.lower().startswith(split) or path.parent.name == split]
    if not found and split == "test":
        raise DataError(
            f"{folder} has no test*.parquet file, and pickles and Arrow caches are not read. {fetch_again(folder)}"
        )
    for path in found:
        stated = path.stem.partition("-of-")[2].partition("-")[0]
        if stated.isdecimal() and int(stated) != len(found):
            raise DataError(
                f"{folder} should have {int(stated)} {split} files, and has {some((p.name for p in found), 10)}. "
                "Download the rest, and remove any copies."
            )
    return found


def _values(path: Path, shape: type[BaseModel]) -> Iterator[object]:
    """Yield a file's rows. `datasets` reads only Parquet, since it turns a text such as "None" or "1.0" into others."""
    match path.suffix.lower():
        case ".parquet":
            yield from _parquet_values(path, shape)
        case ".jsonl":
            yield from (value for _, value in read_json_lines(path))
        case ".json":
            yield from validated(TypeAdapter(list[Any]), read_json(path), str(path))
        case _:
            columns = [column.alias or name for name, column in shape.model_fields.items()]
            yield from (row.cells for row in read_table(path, columns, keep_spaces=True))


def _parquet_values(path: Path, shape: type[BaseModel]) -> Iterator[object]:
    from datasets import IterableDataset
    from pyarrow import ArrowException, parquet

    try:
        names = parquet.read_schema(path).names
        if absent := [
            name for name, column in shape.model_fields.items() if column.is_required() and name not in names
        ]:
            raise DataError(f"{path} needs the columns {some(absent)}, and has {some(names, 20)}. Get it again.")
        present = [name for name in names if name in shape.model_fields]
        cache = str(cache_folder("datasets"))
        rows = IterableDataset.from_parquet(glob.escape(str(path)), columns=present, batch_size=16, cache_dir=cache)
        for batch in rows.with_format("arrow").iter(16):
            yield from batch.to_pylist()
    except (ArrowException, OSError) as error:
        raise DataError(f"{path} is truncated, corrupt or not Parquet ({error}). Download it again.") from error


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


Letter = Annotated[str, AfterValidator(str.strip), Field(pattern=r"^\s*[A-Z]\s*$")]
Printed = Annotated[str, BeforeValidator(str)]  # a few options are stored as numbers


class _PmcRow(BaseModel):
    index: str
    figure: str = Field(alias="Figure_path")
    question: str = Field(alias="Question")
    a: str = Field(alias="Choice A")
    b: str = Field(alias="Choice B")
    c: str = Field(alias="Choice C")
    d: str = Field(alias="Choice D")
    answer: str = Field(alias="Answer")


def read_pmc_vqa(folder: Path, split: str) -> Iterator[Exam]:
    """Yield the questions of PMC-VQA's second version, whose options carry their letters: " A:Lung "."""
    figures = _inner(layout.find(folder, "figures"))
    table = (layout.find if split == "test" else layout.find_optional)(folder, f"{split}_2.csv")
    for place, row in read_rows([table] if table else [], _PmcRow):
        image, article = layout.inside(figures, row.figure, place), row.figure.partition("_")[0]
        yield Exam(
            row.index.strip().removesuffix(".0"),
            (image,),
            article.strip(),
            row.question,
            (row.a, row.b, row.c, row.d),
            row.answer.strip(),
        )


class _OmniRow(BaseModel):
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
    for place, row in read_rows(layout.walk(tables, ".json"), _OmniRow):
        options = {x: getattr(row, f"option_{x}") for x in "ABCD" if f"option_{x}" in row.model_fields_set}
        answer = {text: letter for letter, text in options.items()}.get(row.gt_answer, row.gt_answer)
        image = layout.inside(tables.parents[1], row.image_path, place)
        listed = tuple(f"{letter}. {text}" for letter, text in options.items())
        about = known(topic=row.question_type, modality=row.modality_type)
        yield Exam(row.question_id, (image,), row.image_path, row.question, listed, answer, about)


class _XpertRow(BaseModel):
    id: str
    question: str
    options: dict[Letter, Printed] = Field(min_length=2)
    label: Letter
    images: list[str] = Field(min_length=1)
    medical_task: str = ""
    question_type: str = ""


def read_medxpertqa(folder: Path, split: str) -> Iterator[Exam]:
    pictures = _inner(layout.find(folder, "images"))
    table = layout.find(folder, "MM/test.jsonl") if split == "test" else layout.find_optional(folder, "MM/dev.jsonl")
    for place, row in read_rows([table] if table else [], _XpertRow):
        images = tuple(layout.inside(pictures, name, place) for name in row.images)
        listed = tuple(f"{letter}. {text}" for letter, text in sorted(row.options.items()))
        about = known(topic=row.medical_task, kind=row.question_type)
        yield Exam(row.id, images, row.id, row.question, listed, row.label, about)


def _as_list(text: object) -> object:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(str(text))
    return text


class _MmmuRow(BaseModel):
    id: str
    question: str
    options: Annotated[list[Printed], BeforeValidator(_as_list)]  # stored as a Python list's text
    image_1: Embedded
    question_type: str
    answer: str


class _MmmuAnswer(BaseModel, coerce_numbers_to_str=True):
    ground_truth: str


_MMMU_ANSWER = TypeAdapter(_MmmuAnswer)


def read_mmmu(folder: Path, split: str) -> Iterator[Exam]:
    """Yield the five medical subjects' questions, each with its first image. The test's answers are in answer.json."""
    key = layout.find(folder, "answer.json")
    answers = validated(TypeAdapter(dict[str, Any]), read_json(key), str(key))
    for subject in MMMU_SUBJECTS:
        files = shards(layout.find(folder, subject), "test" if split == "test" else "dev")
        for place, row in read_rows(files, _MmmuRow):
            if split == "test" and row.id not in answers:
                raise row_fault(place, f"{key.name} has no answer for {row.id}")
            answer = row.answer
            if split == "test":
                answer = validated(_MMMU_ANSWER, answers[row.id], f"{key}, {row.id}").ground_truth
            options = row.options if row.question_type == "multiple-choice" else []
            listed = tuple(f"({chr(ord('A') + at)}) {text}" for at, text in enumerate(options))
            image = cached_image(row.image_1.content, folder.name)
            yield Exam(row.id, (image,), image.stem, row.question, listed, answer, {"topic": subject})


def _inner(folder: Path) -> Path:
    """Return the folder of that name within it, where an archive was unpacked into a folder of its own name."""
    return folder / folder.name if (folder / folder.name).is_dir() else folder
