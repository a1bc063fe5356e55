"""Multiple choice among the classes of labelled images: MultiMed's, or a user's own."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import model_validator

from medtasks.benchmarks.table import Table
from medtasks.benchmarks.table.arguments import Name, TaskArguments
from medtasks.benchmarks.table.hooks import Declared
from medtasks.benchmarks.table.kinds import Entry
from medtasks.benchmarks.table.views import Scan
from medtasks.core.errors import DataError, some
from medtasks.core.messages import warn_once
from medtasks.protocol.hooks import Context, Split
from medtasks.sources.labelled import SPLITS, Labelled, read_class_folders, split_folder


class ClassArguments(TaskArguments):
    kind: Literal["choice"]
    question: Name


class FolderArguments(ClassArguments):
    test: Name | None = None
    train: Name | None = None
    val: Name | None = None
    patient_pattern: re.Pattern[str] | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for key, name, others in ("train", self.train, ()), ("val", self.val, (self.train,)):
            if name and (self.test_share or self.test is None or name in (self.test, *others)):
                raise ValueError(f"`{key}` needs another folder as `test`, and cannot go with `test_share`")
        if self.patient_pattern and self.patient_pattern.groups != 1:
            raise ValueError("`patient_pattern` needs one pair of brackets, around the id")
        return self


A = TypeVar("A", bound=ClassArguments)


class Classification(Declared[A]):
    """A task of the kind `choice` whose labels are not in a plain table."""

    implied: ClassVar[Mapping[str, Any]] = {"kind": "choice"}

    @abstractmethod
    def read(self, folder: Path) -> Iterable[Labelled]:
        """Return the images of every split."""

    def wording(self, record: Labelled) -> str:
        return self.arguments.question

    def entries(self) -> Iterator[Entry]:
        """Yield an entry for each image. Its source id is its file's name, or its path where names repeat."""
        records = list(self.read(self.folder()))
        is_unique = len({(r.split, r.path.name) for r in records}) == len(records)
        for r in records:
            scans, source_id = (Scan(r.name, (r.path,)),), r.path.name if is_unique else r.name
            yield Entry(scans, r.label, source_id, self.wording(r), None, r.patient, r.split, r.attributes)


class ClassFolders(Classification[FolderArguments]):
    """A folder for each class."""

    arguments_type = FolderArguments

    def __init__(self, context: Context, options: Any, /, **arguments: Any) -> None:
        super().__init__(context, options, **arguments)
        if self.arguments.val:
            self.splits = ("train", "val", "test")

    def read(self, folder: Path) -> Iterator[Labelled]:
        classes = list(self.arguments.classes)
        for split, found in self._folders(folder).items():
            records = list(read_class_folders(found, split, classes, self.arguments.patient_pattern))
            if splits := sorted({r.label for r in records if r.label.lower() in SPLITS} - set(classes)):
                raise DataError(
                    f"{found} holds {some(splits)}, which look like splits, not classes. "
                    "Name them as `test` and `train` under `arguments:`, or else list them under `classes`."
                )
            yield from records

    def _folders(self, folder: Path) -> dict[Split, Path]:
        given, classes = self.arguments, list(self.arguments.classes)
        tested = split_folder(folder, given.test, classes) if given.test else folder
        if tested is None:
            raise DataError(f"{folder} has no folder {given.test!r}. Unpack the whole data set there.")
        trained, validated = (
            split_folder(folder, name, classes) if name else None for name in (given.train, given.val)
        )
        if given.train and trained is None:
            warn_once(f"{folder} has no folder {given.train!r}, so {self.context.spec.name} has no training data.")
        found: dict[Split, Path | None] = {"test": tested, "train": trained, "val": validated}
        return {split: path for split, path in found.items() if path}


class ImageTable(Table):
    """A `Table` of the kind `choice`."""

    implied: ClassVar[Mapping[str, Any]] = {"kind": "choice"}
