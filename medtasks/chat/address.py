"""A server's address, and whether credentialed or private data may go there."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from medtasks.core.errors import OptionError

PHYSIONET_TERMS = "https://physionet.org/news/post/llm-responsible-use"

# Narrow, so that the guard and the HTTP client cannot disagree about the host.
_ADDRESS = re.compile(r"https?://(?:\[[0-9a-f:]+\]|[\w.-]+)(?::\d{1,5})?(?:/[\w./~%-]*)?", re.ASCII | re.IGNORECASE)


def check_address(option: str, url: str | None, key_variable: str) -> None:
    """Refuse an address that is malformed or may hold a secret. The message does not repeat it."""
    if url is not None and not _ADDRESS.fullmatch(url):
        raise OptionError(
            f"{option} must look like http://127.0.0.1:8000/v1, with no user, password or query, since results "
            f"record it. Put the key in {key_variable}."
        )


def is_loopback(address: str) -> bool:
    """Whether an address is on this machine. Only its text is read: looking a name up would be a connection."""
    try:
        host = urlsplit(address).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def require_trust(address: str, trusted: str | None, option: str, flag: str) -> None:
    """Refuse to send credentialed or private data to another machine, unless `option` repeats its address.

    The opt-in names an address, so one that a script or a saved run holds covers no other server.
    """
    if not is_loopback(address) and (trusted or "").rstrip("/") != address:
        raise OptionError(
            f"These items hold credentialed or private data, and {address} is not on this machine's loopback. "
            "PhysioNet's terms bar sending MIMIC data or its derivatives to an outside service unless it assures no "
            f"retention, no training and no human review ({PHYSIONET_TERMS}); other sources, and your own data, have "
            f"their own terms. Use a local server or, if this one meets them, add {option}={address} to {flag}."
        )
