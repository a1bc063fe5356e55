"""Ids and replies that only a holder of the same data can read. No key is stored: it follows from the items."""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import shake_256
from typing import Any

from medtasks.core.hashing import digest
from medtasks.core.item import Item

_TAG, _BLOCK = 16, 64  # bytes; a text is padded to whole blocks, so that its length tells no short answer


class Seal:
    """Is keyed by the names, files and answers of all a task's items, so that no guess at one item can be tried."""

    def __init__(self, items: Iterable[Item[Any]]) -> None:
        self._key = bytes.fromhex(digest("seal", sorted((item.id, item.fingerprint) for item in items)))

    def alias(self, name: str) -> str:
        """Return what stands for an id or a digest in public."""
        return self._keyed(b"alias", name.encode()).hex()[:16]

    def sealed(self, id_: str, text: str) -> str:
        """Encrypt an item's text, by the SIV construction: its HMAC both authenticates it and seeds its key stream."""
        plain = text.encode() + b"\x01"
        plain += bytes(-len(plain) % _BLOCK)
        tag = self._keyed(b"tag", id_.encode(), plain)[:_TAG]
        return b64encode(tag + self._masked(tag, plain)).decode()

    def opened(self, id_: str, sealed: str) -> str | None:
        """Return an item's text, or None if it was changed, or sealed for another item."""
        try:
            raw = b64decode(sealed, validate=True)
            text = self._masked(raw[:_TAG], raw[_TAG:]).rstrip(b"\0")[:-1].decode()
        except ValueError:
            return None
        return text if self.sealed(id_, text) == sealed else None

    def _masked(self, tag: bytes, content: bytes) -> bytes:
        stream = shake_256(self._keyed(b"stream", tag)).digest(len(content))
        return (int.from_bytes(content) ^ int.from_bytes(stream)).to_bytes(len(content))

    def _keyed(self, *parts: bytes) -> bytes:
        return hmac.digest(self._key, b"\0".join(parts), "sha256")
