"""The data root: one folder, or link, for each source."""

import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from medtasks.core.errors import MissingSourceError, OptionError
from medtasks.core.hashing import digest
from medtasks.sources.catalog import SOURCES, Access, Source
from medtasks.sources.releases import Hub

SAMPLE_MARK = "MEDTASKS_SAMPLE"  # a file in each folder that `medtasks data sample` wrote
OWN_SOURCES: dict[str, Source] = {}  # those that users' packages define, once a YAML file has named them
_HUB_SOURCES: dict[str, tuple[str, Hub]] = {}  # by folder: the address that a YAML file gave, and what it means
_HUB_ADDRESS = re.compile(r"hf://datasets/(\w[\w.-]*/(\w[\w.-]*))@([0-9a-f]{40})(?:/(.+))?")


def folder_name(name: str) -> str:
    """Return a source's folder: its name or, for an address on the hub, one that only that address gets."""
    if not name.startswith("hf://"):
        return name
    if not (parts := _HUB_ADDRESS.fullmatch(name)):
        raise OptionError(
            f"{name} names no fixed data set. Write hf://datasets/OWNER/NAME@COMMIT, with all 40 digits of the commit, "
            "and after it a pattern such as /data/test-* if you need only some files."
        )
    folder = f"{parts[2]}-{digest(name)[:8]}"
    _HUB_SOURCES[folder] = name, Hub(parts[1], parts[3], (parts[4] or "*",))
    return folder


def fetch_again(folder: Path) -> str:
    """Return the remedy for a source's folder that holds the wrong files."""
    return f"Move that folder away, then run `medtasks data fetch {folder.name}`, which fills only an empty one."


@dataclass(frozen=True)
class DataRoot:
    path: Path | None
    own_access: Access = "private"  # of the folders that hold no known source

    @classmethod
    def named(cls, data_dir: str | Path | None) -> Self:
        """The root that the option names, or else the one in `MEDTASKS_DATA`."""
        name = data_dir or os.environ.get("MEDTASKS_DATA")
        return cls(Path(name).expanduser().absolute() if name else None)

    def has(self, name: str) -> bool:
        return self.path is not None and (self.path / name).is_dir()

    def folder(self, name: str) -> Path:
        if self.path is None or not self.has(name):
            raise MissingSourceError(self.directions(name))
        return self.path / name

    def is_sample(self, name: str) -> bool:
        return self.has(name) and (self.folder(name) / SAMPLE_MARK).exists()

    def is_private(self, name: str) -> bool:
        return self.source(name).access == "private"

    def source(self, name: str) -> Source:
        """The terms of what lies in a folder. The sample is free of its source's."""
        access = self.own_access
        own = Source(name, "your own data", access, "you", "the files that its YAML names", shareable=access == "open")
        if name in _HUB_SOURCES:
            address, hub = _HUB_SOURCES[name]
            own = replace(own, title=hub.repository, where=address, citation=address, route=(hub,))
        source = SOURCES.get(name) or OWN_SOURCES.get(name) or own
        return replace(source, access="open", shareable=True) if self.is_sample(name) else source

    def directions(self, *names: str) -> str:
        """Tell a user who lacks these sources how to get them."""
        listed = ", ".join(f"{name}/" for name in names)
        asked = (_HUB_SOURCES[name][0] if name in _HUB_SOURCES else name for name in names)
        command = f"medtasks data fetch {shlex.join(asked)}"
        if self.path is None:
            problem = f"No data root is set, and it must hold {listed}."
            command = f"export MEDTASKS_DATA=~/medtasks-data; {command}"
        else:
            problem = f"The data root {self.path} {'lacks' if self.path.is_dir() else 'is not a folder, and must hold'}"
            problem += f" {listed}."
            command += "" if self == self.named(None) else f" --out {shlex.quote(str(self.path))}"
        own = [self.source(name) for name in names if name not in SOURCES and not self.source(name).route]
        lines = [problem, *(f"  {source.name}/ holds {source.holds}, from {source.where}." for source in own)]
        if len(own) < len(names):
            lines.append(f"  To get the data:   {command}")
        if all(name in SOURCES for name in names):
            lines.append(
                "  To try the sample: medtasks data sample sample-data, then add --metadata data_dir=sample-data"
            )
        return "\n".join(lines)
