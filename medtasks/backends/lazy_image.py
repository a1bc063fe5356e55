"""The images of requests: held without their pixels, and identified by their content."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from PIL import Image
from xxhash import xxh3_128

from medtasks.core.errors import OptionError
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.core.messages import progress
from medtasks.media import render, store_key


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


def images_of(request: Instance) -> Sequence[Image.Image]:
    return (request.args[2].get("visual") or ()) if len(request.args) > 2 else ()


def image_digests(images: Iterable[Image.Image]) -> dict[int, str]:
    """Return each image's digest by its `id()`. A lazy image is not decoded: its files and recipe stand for it."""
    distinct = {id(image): image for image in images}
    with ThreadPoolExecutor(4) as pool:
        digests = progress(pool.map(_image_digest, distinct.values()), "Identifying images", len(distinct))
        return dict(zip(distinct, digests, strict=True))


def _image_digest(image: Image.Image) -> str:
    if isinstance(image, LazyImage) and image.is_as_drawn:
        return store_key(image.ref)
    return digest(image.mode, image.size, image.getpalette(), xxh3_128(image.tobytes()).hexdigest())


def refuse_surplus_images(what: str, count: int, limit: int | None) -> None:
    if limit is not None and count > limit:
        raise OptionError(
            f"{what} has {count} images, and max_images={limit} would drop the rest. "
            f"Give max_images={count} in --model_args, or lower --num_fewshot."
        )
