"""Requests and results of the back ends that call a chat server: `medtasks-api`, and the stock ones.

Left to itself, a stock back end sends only a request's first image, which may be an example's. It also puts it before
the last message and leaves the marks in the text. So all get finished messages, and no list of images.
"""

import base64
import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from typing import Any, Self

import numpy as np
from isal import isal_zlib
from lm_eval.models.api_models import JsonChatStr
from PIL import Image
from PIL.PngImagePlugin import putchunk

from medtasks.core.images import ImageRef
from medtasks.core.item import IMAGE_MARK
from medtasks.core.reply import Reply
from medtasks.media import render

Part = dict[str, Any]

_FROM_ABOVE, _COLOUR_TYPES = 2, {"L": 0, "RGB": 2}  # PNG's numbers for its filter "Up", and for these modes


class Messages(JsonChatStr):
    """Messages with each image in the place of its mark. Pixels are encoded when it is sent, and never logged."""

    images: Sequence[ImageRef] = ()

    @classmethod
    def of(cls, marked: JsonChatStr, images: Sequence[ImageRef]) -> Self:
        """Join turns and their images. The tuple's one field is what the harness logs, and `--use_cache`'s key."""
        messages = cls(json.dumps({"turns": json.loads(marked.prompt), "images": list(map(repr, images))}))
        messages.images = images
        return messages

    @property
    def turns(self) -> list[dict[str, str]]:
        """The conversation, with a mark for each image."""
        return list(json.loads(self[0])["turns"])

    def showing(self, images: Iterable[Part]) -> list[dict[str, Any]]:
        """Return the conversation as a server takes it, given each image's part of a message."""
        remaining = iter(images)
        return [turn | {"content": _content(turn["content"], remaining)} for turn in self.turns]

    @property
    def prompt(self) -> str:
        """What a stock back end sends."""
        return json.dumps(self.showing(image_part(as_png(render(image).convert("RGB"))) for image in self.images))

    def encode(self, encoding: str) -> bytes:
        return str(self[0]).encode(encoding)


class Likelihood(tuple[float, bool]):
    """The harness's (log-probability, is greedy) of an answer, with the server's reply that it was read from."""

    reply: Reply


def with_usage(reply: str, results: Sequence[Any]) -> str:
    """Return an item's reply with the tokens of the requests behind it. One refused request makes it a refusal."""
    calls = list({id(result.reply): result.reply for result in results if isinstance(result, Likelihood)}.values())
    if not calls:
        return reply
    if any(call.finish == "refused" for call in calls):
        return Reply("", "refused")
    prompt, completion = _total([c.prompt_tokens for c in calls]), _total([c.completion_tokens for c in calls])
    return Reply(reply, "stop", prompt, completion, Reply.of(reply).probabilities)


def image_part(png: bytes) -> Part:
    """Return the part of a message that holds an image."""
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(png).decode()}"}}


def as_png(image: Image.Image) -> bytes:
    """Encode a grey or RGB image with one fixed filter and ISA-L, eight times as fast as Pillow's quickest setting."""
    rows = np.asarray(image).reshape(image.height, -1)
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:], filtered[1:, 1:] = _FROM_ABOVE, rows[0], rows[1:] - rows[:-1]
    header = struct.pack(">IIB4B", *image.size, 8, _COLOUR_TYPES[image.mode], 0, 0, 0)
    png = BytesIO()
    png.write(b"\x89PNG\r\n\x1a\n")
    for name, data in ((b"IHDR", header), (b"IDAT", isal_zlib.compress(filtered.data, 1)), (b"IEND", b"")):
        putchunk(png, name, data)
    return png.getvalue()


def _content(text: str, images: Iterator[Part]) -> str | list[Part]:
    first, *rest = text.split(IMAGE_MARK)
    parts: list[Part] = [{"type": "text", "text": first}]
    for after in rest:
        parts += [next(images), {"type": "text", "text": after}]
    return [part for part in parts if part.get("text") != ""] if rest else text


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
