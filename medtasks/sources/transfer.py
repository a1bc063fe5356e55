"""Brings files onto this machine: over HTTP, from Kaggle, from the Hugging Face hub and from PhysioNet.

A link may be signed and an error may quote it, so no message here shows more of an address than its host.
"""

import logging
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from email.message import Message
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree import ElementTree

import requests
import tenacity
from tqdm import tqdm
from urllib3 import Retry

from medtasks.core.errors import DataError
from medtasks.core.messages import say
from medtasks.sources import releases
from medtasks.sources.releases import Download, Hub, Kaggle

T = TypeVar("T")

ATTEMPTS = 6
_TIMEOUT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 300
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_NOT_ALLOWED = (401, 403)


def require_room(folder: Path, needed: float, what: str) -> None:
    """Refuse a download of `needed` bytes that the folder's disk cannot take."""
    if (free := shutil.disk_usage(folder).free) < needed:
        raise DataError(
            f"{what} needs {needed / 1e9:,.1f} GB, and the disk of {folder} has {free / 1e9:,.1f} GB free. "
            "Free some, or link the source's folder to an empty one on a larger disk."
        )


def download(url: str, path: Path, label: str) -> str:
    """Download into `path`, going on from what it holds. Return the name under which the file is served."""
    with _explained(label, urlsplit(url).hostname or "the link"):
        return _retried(lambda: _resume(url, path, label))


def files_behind(link: str) -> list[str]:
    """Return a link to each file of a shared Azure container, as Stanford AIMI hands out, or else the link itself."""
    parts = urlsplit(link)
    if parse_qs(parts.query).get("sr") != ["c"] or "/" in parts.path.strip("/"):
        return [link]
    names, marker = [], ""
    while True:
        with _explained("the container's list", parts.hostname or "the link"):
            page = _retried(lambda at=marker: _get(f"{link}&restype=container&comp=list&marker={quote(at)}").content)  # type: ignore[misc]
            listing = ElementTree.fromstring(page)
        names += [name.text or "" for name in listing.findall("Blobs/Blob/Name")]
        if not (marker := listing.findtext("NextMarker") or ""):
            return [parts._replace(path=f"{parts.path.rstrip('/')}/{quote(name)}").geturl() for name in names]


def hub_files(hub: Hub, endpoint: str | None) -> list[Download]:
    """Return a data set's files that match the patterns. Archives are unpacked."""
    from huggingface_hub import constants

    endpoint = (endpoint or constants.ENDPOINT).rstrip("/")
    address = f"{endpoint}/api/datasets/{hub.repository}/revision/{hub.revision}?blobs=true"
    with _explained(f"the list of {hub.repository}", urlsplit(endpoint).hostname or "the hub"):
        listing = _retried(lambda: _get(address).json())
    files = [
        Download(
            name,
            f"{endpoint}/datasets/{hub.repository}/resolve/{listing['sha']}/{quote(name)}",
            (file.get("lfs") or {}).get("sha256"),
            str(PurePosixPath(name).parent).strip(".") if name.endswith(".zip") else None,
        )
        for file in listing["siblings"]
        if any(fnmatchcase(name := file["rfilename"], pattern) for pattern in hub.patterns)
    ]
    if not files:
        raise DataError(f"{hub.repository} has no file that matches {', '.join(hub.patterns)}.")
    return files


def from_kaggle(kaggle: Kaggle, cache: Path) -> Path:
    """Return the folder under `cache` into which kagglehub has unpacked a data set. A second call resumes."""
    # In Kaggle's and Colab's notebooks it would otherwise return a read-only mount.
    with _environment(KAGGLEHUB_CACHE=str(cache), DISABLE_KAGGLE_CACHE="true", DISABLE_COLAB_CACHE="true"):
        import kagglehub
        from kagglehub.exceptions import DataCorruptionError, UnauthenticatedError

        logging.getLogger("kagglehub").setLevel(logging.ERROR)  # it logs to standard output
        get = kagglehub.competition_download if kaggle.is_competition else kagglehub.dataset_download
        remedy = "Accept the rules on its Kaggle page, and put your token in KAGGLE_API_TOKEN or ~/.kaggle/kaggle.json."
        try:
            with _explained(kaggle.handle, "Kaggle", remedy):
                return Path(_retried(lambda: get(kaggle.handle)))
        except UnauthenticatedError:
            raise DataError(f"{kaggle.handle} needs your Kaggle account. {remedy}") from None
        except (DataCorruptionError, ValueError):
            raise DataError(f"Kaggle sent a corrupt archive of {kaggle.handle}. Run the command again.") from None


def from_physionet(urls: Sequence[str], folder: Path) -> None:
    """Download credentialed files into `folder`, under their last names. PhysioNet takes passwords from Wget alone."""
    if not shutil.which("wget"):
        raise DataError("PhysioNet serves credentialed files only to the program wget. Install it.")
    # The account travels on standard input, so that no file or list of processes shows it.
    user, password = (quote(os.environ.get(f"PHYSIONET_{name}", ""), safe="") for name in ("USERNAME", "PASSWORD"))
    links = "\n".join(url.replace("://", f"://{user}:{password}@", 1) if user else url for url in urls)
    wget = subprocess.run(["wget", "--version"], capture_output=True, text=True, check=False).stdout.split()[2]
    command = [
        *("wget", "--input-file=-", "--no-verbose", "--no-hsts", "--continue", f"--directory-prefix={folder}"),
        *(f"--tries={ATTEMPTS}", f"--retry-on-http-error={','.join(map(str, _TRANSIENT))}"),
        *(f"--timeout={_TIMEOUT_SECONDS}", f"--user-agent=Wget/{wget} {_user_agent()}"),
    ]
    done = subprocess.run(command, input=links, capture_output=True, text=True, check=False)
    if done.returncode:
        said = next((line for line in reversed(done.stderr.splitlines()) if "ERROR" in line or "ailed" in line), "")
        raise DataError(
            f"PhysioNet did not serve every file (wget: {said.strip() or f'status {done.returncode}'}). Sign the "
            "project's agreement, and set PHYSIONET_USERNAME and PHYSIONET_PASSWORD or add physionet.org to ~/.netrc."
        )


def _resume(url: str, path: Path, label: str) -> str:
    """Ask for the rest of a file. A server that has changed it since, or that cannot resume, sends it whole."""
    stamp, held = path.with_name(f"{path.name}.etag"), path.stat().st_size if path.exists() else 0
    headers = {"Range": f"bytes={held}-"} if held else {}
    if held and stamp.exists():
        headers["If-Range"] = stamp.read_text()
    with _get(url, headers) as response:
        if response.status_code != requests.codes.range_not_satisfiable:  # or else it is whole already
            held *= response.status_code == requests.codes.partial_content
            rest = int(response.headers.get("Content-Length", 0))
            require_room(path.parent, rest, label)
            if validator := response.headers.get("ETag") or response.headers.get("Last-Modified"):
                stamp.write_text(validator)
            bar = tqdm(desc=label, initial=held, total=held + rest, unit="B", unit_scale=True, delay=2, leave=False)
            with bar, path.open("ab" if held else "wb") as file:
                for chunk in response.iter_content(2**16):
                    bar.update(file.write(chunk))
        return _served_name(response)


def _served_name(response: requests.Response) -> str:
    header = Message()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    return PurePosixPath(header.get_filename() or unquote(urlsplit(response.url).path)).name


def _get(url: str, headers: dict[str, str] | None = None) -> requests.Response:
    from huggingface_hub import constants, get_token

    headers = {"User-Agent": _user_agent(), "Accept-Encoding": "identity", **(headers or {})}
    if url.startswith(f"{releases.HUB}/"):
        url = constants.ENDPOINT + url.removeprefix(releases.HUB)
    if url.startswith(f"{constants.ENDPOINT}/") and (token := get_token()):
        headers["Authorization"] = f"Bearer {token}"  # requests drops it on a redirect to another host
    response = requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
    if response.status_code != requests.codes.range_not_satisfiable:
        response.raise_for_status()
    return response


def _user_agent() -> str:
    return f"medtasks/{version('medtasks')}"


def _retried(attempt: Callable[[], T]) -> T:
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=_seconds_to_wait,
        before_sleep=lambda _: say("The transfer broke off. Trying again."),
        reraise=True,
    )
    return retrying(attempt)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError):
        return error.response is not None and error.response.status_code in _TRANSIENT
    return isinstance(error, requests.ConnectionError | requests.Timeout | requests.exceptions.ChunkedEncodingError)


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    response: Any = getattr(state.outcome and state.outcome.exception(), "response", None)
    asked = None if response is None else Retry().get_retry_after(response)
    return min(2.0 ** (state.attempt_number - 1) - 1 if asked is None else asked, _LONGEST_WAIT_SECONDS)


@contextmanager
def _explained(label: str, host: str, remedy: str = "A link may have expired, or need your account.") -> Iterator[None]:
    try:
        yield
    except (requests.RequestException, ElementTree.ParseError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        advice = remedy if status in _NOT_ALLOWED else "Run the command again: it goes on from where it stopped."
        raise DataError(f"Cannot download {label} from {host} ({cause}). {advice}") from None


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
