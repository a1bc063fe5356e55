"""Files to pictures."""

from medtasks.media import charts, eeg, panels  # noqa: F401 (they declare pictures)
from medtasks.media.images import load_image, plain_png, store_key
from medtasks.media.pictures import render

__all__ = ["load_image", "plain_png", "render", "store_key"]
