"""Questions about one image, with short answers: VQA-RAD, SLAKE and PathVQA."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Annotated, Literal, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, TypeAdapter

from medtasks.core.errors import DataError, some
from medtasks.core.files import read_json, validated
from medtasks.core.item import Attributes
from medtasks.core.prose import prose
from medtasks.sources import layout
from medtasks.sources.attributes import known
from medtasks.sources.root import fetch_again
from medtasks.sources.tables import StoredRow, read_whole_table

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Tidied = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


@dataclass(frozen=True, slots=True)
class Asked:
    image: str  # a name that is the same wherever the source lies
    path: Path
    question: str
    answer: str
    closed: bool
    organ: str = ""  # empty where the source does not say, as is the patient
    patient: str = ""
    source_id: str | None = None
    attributes: Attributes = field(default_factory=dict, compare=False)  # besides its kind and organ


class Entry(BaseModel):
    """What every release's rows have. A few of their answers are numbers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    question: Annotated[Text, AfterValidator(prose)]
    answer: Annotated[Text, AfterValidator(prose)]
    qid: str | None = None


def is_yes_or_no(answer: str) -> bool:
    return answer.rstrip(".").lower() in ("yes", "no")


def read_parquet(folder: Path, split: str) -> Iterator[Asked]:
    """Yield a split's questions. Each image is named by its content and copied, undecoded, to the cache."""
    split = "validation" if split == "val" else split
    positions = count()
    for path in _shards(folder, split):
        for row in read_whole_table(path, ["question", "answer", "image"], folder.name):
            if not (image := cast(StoredRow, row).files.get("image")):
                raise row.error("image", "the image itself, as the hub's files hold it")
            question, answer = prose(row.text("question")), prose(row.text("answer"))
            source_id = f"{folder.name}/{split}/{next(positions)}"  # its index in the hub's split
            yield Asked(image.stem, image, question, answer, is_yes_or_no(answer), source_id=source_id)


def _shards(folder: Path, split: str) -> list[Path]:
    """Return a split's files, which must be as many as names like test-00001-of-00003-….parquet say."""
    files = layout.index(folder, ".parquet", key=lambda path: "/".join(path.parts[-2:]))
    shards = [path for path in files.values() if path.name.lower().startswith(split) or path.parent.name == split]
    if not shards and split == "test":
        raise DataError(
            f"{folder} has no test*.parquet file, and pickles and Arrow caches are not read. {fetch_again(folder)}"
        )
    for path in shards:
        stated = path.stem.partition("-of-")[2].partition("-")[0]
        if stated.isdecimal() and int(stated) != len(shards):
            raise DataError(
                f"{folder} should have {int(stated)} {split} files, and has {some((p.name for p in shards), 10)}. "
                "Download the rest, and remove any copies."
            )
    return shards


_RAD_TABLE = "VQA?RAD?Dataset?Public.json"
_RAD_ORGANS = {"abd": "abdomen"}


class _RadEntry(Entry):
    image_name: Text
    image_organ: Annotated[Text, Tidied]
    phrase_type: Annotated[Text, Tidied]
    answer_type: Annotated[Literal["open", "closed"], Tidied]
    question_type: Annotated[str | None, Tidied] = None


def is_hub_copy(folder: Path) -> bool:
    return layout.find_optional(folder, _RAD_TABLE) is None and bool(layout.walk(folder, ".parquet"))


def read_vqa_rad(folder: Path, split: str) -> Iterator[Asked]:
    if split == "val":  # it has none
        return
    if is_hub_copy(folder):
        yield from read_parquet(folder, split)
        return
    table = layout.find(folder, "VQA_RAD Dataset Public.json", _RAD_TABLE)
    locate = vqa_rad_locator(folder)
    for number, entry in enumerate(validated(TypeAdapter(list[_RadEntry]), read_json(table), str(table))):
        if entry.phrase_type.startswith("test") == (split == "test"):
            path = locate(entry.image_name, f"{table}, entry {number}")
            closed, organ = entry.answer_type == "closed", _RAD_ORGANS.get(entry.image_organ, entry.image_organ)
            others = known(topic=entry.question_type)
            yield Asked(path.name.lower(), path, entry.question, entry.answer, closed, organ, "", entry.qid, others)


def vqa_rad_locator(folder: Path) -> Callable[[str, str], Path]:
    """From a file name (synpic<n>.jpg) and the place that names it to its path, which may be missing."""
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


class _AnyEntry(BaseModel, extra="allow"):
    q_lang: Annotated[Literal["en", "zh"], Tidied]
    answer: object


class _SlakeEntry(Entry):
    img_name: Text
    location: Annotated[Text, Tidied]
    answer_type: Annotated[Literal["open", "closed"], Tidied]
    content_type: Annotated[str | None, Tidied] = None
    modality: str | None = None


_SLAKE_ENTRY = TypeAdapter(_SlakeEntry)


def read_slake(folder: Path, split: str) -> Iterator[Asked]:
    table = (layout.find if split == "test" else layout.find_optional)(folder, *_SLAKE_TABLES[split])
    if table is None:
        return
    images = layout.find(folder, "imgs")
    images = images / "imgs" if (images / "imgs").is_dir() else images
    for number, row in enumerate(validated(TypeAdapter(list[_AnyEntry]), read_json(table), str(table))):
        # A training question with no answer can teach nothing, and should not stop a run.
        if row.q_lang == "en" and (split == "test" or row.answer != ""):
            place = f"{table}, entry {number}"
            entry = validated(_SLAKE_ENTRY, row.model_dump(), place)
            path, word = layout.inside(images, entry.img_name, place), entry.location.replace(" ", "_").split("_")[0]
            closed, organ = entry.answer_type == "closed", _SLAKE_ORGANS.get(word, word)
            others = known(topic=entry.content_type, modality=entry.modality)
            yield Asked(entry.img_name, path, entry.question, entry.answer, closed, organ, "", entry.qid, others)
