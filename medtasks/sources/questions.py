"""Questions about one image, with short answers: VQA-RAD, SLAKE and PathVQA."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, TypeAdapter

from medtasks.core.errors import DataError
from medtasks.core.files import prose, read_json, validated
from medtasks.core.item import Attributes
from medtasks.sources import hub, layout
from medtasks.sources.attributes import known
from medtasks.sources.releases import BALANCED_TABLE
from medtasks.sources.root import fetch_again
from medtasks.sources.tables import cached_image, read_table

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


class _ParquetEntry(Entry):
    image: hub.Embedded


def is_yes_or_no(answer: str) -> bool:
    return answer.rstrip(".").lower() in ("yes", "no")


def read_parquet(folder: Path, split: str) -> Iterator[Asked]:
    """Yield a split's questions. Each image is named by its content and copied, undecoded, to the cache."""
    split = "validation" if split == "val" else split
    for position, (_, entry) in enumerate(hub.read_rows(hub.shards(folder, split), _ParquetEntry)):
        image, source_id = cached_image(entry.image.content, folder.name), f"{folder.name}/{split}/{position}"
        yield Asked(image.stem, image, entry.question, entry.answer, is_yes_or_no(entry.answer), source_id=source_id)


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


def read_balanced(folder: Path, lists: Path, *, split: str) -> Iterator[Asked]:
    """Yield a side of Google's split of VQA-RAD, which parts its images."""
    rows = read_table(layout.find(lists, BALANCED_TABLE), ["QID_unique", "SPLIT_BALANCED"], key="QID_unique")
    names = {"train": "train", "validation": "val", "test": "test"}
    wanted = {row.identifier("QID_unique") for row in rows if row.choice("SPLIT_BALANCED", names) == split}
    return (asked for side in ("train", "test") for asked in read_vqa_rad(folder, side) if asked.source_id in wanted)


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


def read_slake(folder: Path, split: str, languages: Sequence[str] = ("en",)) -> Iterator[Asked]:
    table = (layout.find if split == "test" else layout.find_optional)(folder, *_SLAKE_TABLES[split])
    if table is None:
        return
    images = layout.find(folder, "imgs")
    images = images / "imgs" if (images / "imgs").is_dir() else images
    for number, row in enumerate(validated(TypeAdapter(list[_AnyEntry]), read_json(table), str(table))):
        # A training question with no answer can teach nothing, and should not stop a run.
        if row.q_lang in languages and (split == "test" or row.answer != ""):
            place = f"{table}, entry {number}"
            entry = validated(_SLAKE_ENTRY, row.model_dump(), place)
            path, word = layout.inside(images, entry.img_name, place), entry.location.replace(" ", "_").split("_")[0]
            closed, organ = entry.answer_type == "closed", _SLAKE_ORGANS.get(word, word)
            others = known(
                topic=entry.content_type, modality=entry.modality, language=row.q_lang * (len(languages) > 1)
            )
            yield Asked(entry.img_name, path, entry.question, entry.answer, closed, organ, "", entry.qid, others)
