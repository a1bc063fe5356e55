"""A reference to a picture: how to draw it, with no pixels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from medtasks.core.hashing import digest, file_digest


@dataclass(frozen=True)
class ImageRef:
    """A call to a `@picture` function of `medtasks.media`, as plain data that a saved run can hold.

    The function takes the files as positional arguments and the parameters, JSON values, as keywords.
    Saved runs hold the function's name and keywords, so both are part of the run format.
    """

    picture: str
    files: tuple[Path, ...] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, picture: Callable[..., object], /, *files: Path, **parameters: Any) -> Self:
        return cls(vars(picture)["picture_name"], files, parameters)

    def files_digest(self, digest_of: Callable[[Path], str] = file_digest) -> str:
        """Return a short hash of the files alone, by which a report tells them from others of the same names."""
        return digest(list(map(digest_of, self.files)))[:16]

    def content_digest(self) -> str:
        """Return a hash of what is drawn, whatever the files are called and wherever they lie. It reads the files."""
        return digest(self.picture, dict(self.parameters), list(map(file_digest, self.files)))
