"""An image that the harness can hold for a whole run without holding its pixels."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from medtasks.core.images import ImageRef
from medtasks.media import render


class LazyImage(Image.Image):
    """Decodes whenever its pixels are asked for. Only the few images drawn last stay in memory."""

    def __init__(self, ref: ImageRef) -> None:
        super().__init__()
        self.ref = ref
        self._mode = "RGB"
        self.readonly = True  # Pillow then copies the shared pixels before it changes them in place

    @property
    def is_as_drawn(self) -> bool:
        """Whether nothing has changed it in place, so that its reference still describes it."""
        return self._im is None

    @property
    def im(self) -> Any:
        return _drawn(self.ref, *map(_state, self.ref.files)).im if self.is_as_drawn else self._im

    @im.setter
    def im(self, pixels: Any) -> None:
        self._im = pixels

    @property
    def size(self) -> tuple[int, int]:
        if self._size == (0, 0):
            self._size = self.im.size
        return self._size

    def load(self) -> Any:
        return self.im.pixel_access(self.readonly)

    def __reduce__(self) -> Any:
        if self.is_as_drawn:
            return LazyImage, (self.ref,)
        return Image.frombytes, (self.mode, self.size, self.tobytes())

    def __repr__(self) -> str:
        return f"LazyImage({self.ref})"


@lru_cache(maxsize=8)
def _drawn(ref: ImageRef, *_states: object) -> Image.Image:
    return render(ref)


def _state(path: Path) -> object:
    """Changes with the file, so that no old picture of it is shown. `render` names a missing one."""
    status = path.stat() if path.exists() else None
    return status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
