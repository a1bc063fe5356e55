"""Multiple choice among the classes of labelled images: MultiMed's, or a user's own."""

import glob
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from medtasks.benchmarks.table.arguments import Name, TaskArguments
from medtasks.benchmarks.table.cells import split_of
from medtasks.benchmarks.table.hooks import Declared, Table
from medtasks.benchmarks.table.kinds import Entry
from medtasks.benchmarks.table.views import SUFFIXES, Scan
from medtasks.core.errors import DataError, did_you_mean, some
from medtasks.core.files import prose
from medtasks.core.notices import notify
from medtasks.media.dicom import is_dicom
from medtasks.protocol.hooks import Context, Split
from medtasks.sources import layout


class FolderArguments(TaskArguments):
    kind: Literal["choice"]
    question: Name = Field(description="the question about every image")
    test: Name | None = Field(None, description="the test split's folder, if not the source's own")
    train: Name | None = Field(None, description="the training split's folder")
    val: Name | None = Field(None, description="the validation split's folder")
    patient_pattern: re.Pattern[str] | None = Field(
        None, description="a regular expression whose one group is the patient's id, in a file's name"
    )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for key, name, others in ("train", self.train, ()), ("val", self.val, (self.train,)):
            if name and (self.test_share or self.test is None or name in (self.test, *others)):
                raise ValueError(f"`{key}` needs another folder as `test`, and cannot go with `test_share`")
        if self.patient_pattern and self.patient_pattern.groups != 1:
            raise ValueError("`patient_pattern` needs one pair of brackets, around the id")
        return self


class ClassFolders(Declared[FolderArguments]):
    """A task on a folder for each class."""

    arguments_type = FolderArguments
    implied: ClassVar[Mapping[str, Any]] = {"kind": "choice"}

    def __init__(self, context: Context, options: Any, /, **arguments: Any) -> None:
        super().__init__(context, options, **arguments)
        if self.arguments.val:
            self.splits = ("train", "val", "test")

    def entries(self) -> list[Entry]:
        """Return an entry for each image. Its source id is its file's name, or its path where names repeat."""
        entries = [entry for split, folder in self._folders() for entry in self._entries(folder, split)]
        is_unique = len({(entry.split, entry.source_id) for entry in entries}) == len(entries)
        return entries if is_unique else [replace(entry, source_id=entry.name) for entry in entries]

    def _entries(self, folder: Path, split: Split) -> Iterator[Entry]:
        inner = set[str | None]()
        if not (subfolders := layout.subfolders(folder)):
            raise DataError(f"{folder} has no sub-folders. Put each class's images in a folder that is named after it.")
        for subfolder in subfolders:
            label = self._label(subfolder)
            for path in _images(subfolder):
                relative = "/".join(path.parts[len(subfolder.parts) :])
                inner.add(split_of(relative))
                scan, patient = Scan(f"{split}/{label}/{relative}", (path,)), self._patient(path, relative)
                yield Entry((scan,), label, path.name, self.arguments.question, patient=patient, split=split)
        if {"train", "test"} <= inner:
            raise DataError(f"{folder} has its splits inside its classes. Move each to a folder such as test/CLASS/.")

    def _label(self, folder: Path) -> str:
        known, name = {prose(label).casefold(): label for label in self.arguments.classes}, prose(folder.name)
        if known and name.casefold() not in known:
            raise DataError(
                f"{folder} is not one of the classes {some(known.values(), 20)}.{did_you_mean(folder.name, known)} "
                "Rename it, or move it out."
            )
        if not known and split_of(name):
            raise DataError(
                f"{folder.parent} holds folders such as {name}, which look like splits, not classes. "
                "Name them as `test` and `train` under `arguments:`, or else list them under `classes`."
            )
        return known.get(name.casefold(), name)

    def _folders(self) -> Iterator[tuple[Split, Path]]:
        given, folder = self.arguments, self.folder()
        if not (tested := self._split_folder(given.test) if given.test else folder):
            raise DataError(f"{folder} has no folder {given.test!r}. Unpack the whole data set there.")
        yield "test", tested
        if given.train and (trained := self._split_folder(given.train)):
            yield "train", trained
        elif given.train:
            notify("data", f"{folder} has no folder {given.train!r}, so {self.context.spec.name} has no training data.")
        if given.val and (validated := self._split_folder(given.val)):
            yield "val", validated

    def _split_folder(self, name: str) -> Path | None:
        """Return one split's folder. Its classes tell it from a folder of that name that holds another data set."""
        tails = [glob.escape(f"{name}/{label}") for label in self.arguments.classes]
        found = layout.find_optional(self.folder(), *tails)
        return found.parent if found else layout.find_optional(self.folder(), glob.escape(name))

    def _patient(self, path: Path, relative: str) -> str:
        if (pattern := self.arguments.patient_pattern) is None:
            return ""
        if (match := pattern.search(relative)) and match[1]:
            return match[1]
        raise DataError(f"{path} has no patient id that fits {pattern.pattern}. Rename the file, or move it out.")


class ImageTable(Table):
    """A `Table` of the kind `choice`."""

    implied: ClassVar[Mapping[str, Any]] = {"kind": "choice"}


def _images(folder: Path) -> list[Path]:
    files = layout.walk(folder, "")
    images = [path for path in files if path.name.lower().endswith(SUFFIXES) or _is_bare_dicom(path)]
    if others := sorted(set(files) - set(images)):
        notify(
            "data", f"{folder} has files with no image's suffix, which are left out: {some(p.name for p in others)}."
        )
    return images


def _is_bare_dicom(path: Path) -> bool:
    with suppress(OSError):
        return path.name.upper() != "DICOMDIR" and is_dicom(path)
    return False
