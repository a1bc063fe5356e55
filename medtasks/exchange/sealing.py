"""Ids and replies that only a holder of the same data can read. No key is stored: it follows from the items."""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from medtasks.core.hashing import digest
from medtasks.core.item import Item

_BLOCK = 64  # bytes; a text is padded to whole blocks, so that its length tells no short answer


class Seal:
    """Is keyed by the names, files and answers of all a task's items, so that no guess at one item can be tried."""

    def __init__(self, items: Iterable[Item[Any]]) -> None:
        named = sorted((item.id, item.fingerprint) for item in items)
        self._key, self._cipher = digest("alias", named).encode(), AESSIV(bytes.fromhex(digest("seal", named)))

    def alias(self, name: str) -> str:
        """Return what stands for an id or a digest in public."""
        return hmac.digest(self._key, name.encode(), "sha256").hex()[:16]

    def sealed(self, id_: str, text: str) -> str:
        """Encrypt an item's text with AES-SIV."""
        plain = text.encode() + b"\x01"
        return b64encode(self._cipher.encrypt(plain + bytes(-len(plain) % _BLOCK), [id_.encode()])).decode()

    def opened(self, id_: str, sealed: str) -> str | None:
        """Return an item's text, or None if it was changed, or sealed for another item."""
        try:
            return self._cipher.decrypt(b64decode(sealed, validate=True), [id_.encode()]).rstrip(b"\0")[:-1].decode()
        except (ValueError, InvalidTag):
            return None
