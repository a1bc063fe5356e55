"""The data root: one folder, or link, for each source."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from medtasks.core.errors import MissingSourceError
from medtasks.sources.catalog import SOURCES, Access, Source

SAMPLE_MARK = "MEDTASKS_SAMPLE"  # a file in each folder that `medtasks data sample` wrote
REVISION_MARK = "MEDTASKS_REVISION"  # a file with the commit at which a hub data set was fetched
OWN_SOURCES: dict[str, Source] = {}  # those that users' packages define, once a YAML file has named them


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
        source = SOURCES.get(name) or OWN_SOURCES.get(name) or own
        return replace(source, access="open", shareable=True) if self.is_sample(name) else source

    def directions(self, *names: str) -> str:
        """Tell a user who lacks these sources how to get them."""
        listed = ", ".join(f"{name}/" for name in names)
        command = f"medtasks data fetch {' '.join(names)}"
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
