"""Fills a source's folder. Files gather in a hidden folder beside it, and move in when they are whole and checked.

A link may be signed and an error may quote it, so no message here shows more of an address than its host.
"""

import filecmp
import gzip
import hashlib
import logging
import os
import shutil
import subprocess
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from email.message import Message
from fnmatch import fnmatchcase
from functools import partial
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeVar
from unittest.mock import patch
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree import ElementTree

import requests
import tenacity
from filelock import FileLock, Timeout
from huggingface_hub import constants, get_token
from tqdm import tqdm
from urllib3 import Retry

from medtasks.core.errors import DataError, some
from medtasks.core.files import read_text
from medtasks.core.hashing import digest
from medtasks.core.messages import progress, say
from medtasks.core.notices import notify
from medtasks.sources import layout
from medtasks.sources.catalog import Source
from medtasks.sources.releases import HUB, Download, Hub, Kaggle

T = TypeVar("T")

ATTEMPTS = 6
MAX_GROWTH = 200  # times the archive's size; XML, the best packed of these sources' files, stays far below it
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz")
_BATCH = 100  # images in one call of wget
_TIMEOUT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 300
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_NOT_ALLOWED = (401, 403)
_USER_AGENT = f"medtasks/{version('medtasks')}"


def fetch_route(root: Path, source: Source, mirror: str | None = None) -> None:
    """Download a source by its route, or each file from `mirror`/SOURCE/NAME."""
    with _staged(root, source) as stage:
        # An archive is deleted once it is unpacked, so only one is on the disk twice.
        needed = (source.gigabytes or 0) * 1e9 * (1 + 1 / len(source.route))
        held = sum(path.stat().st_size for path in stage.work.rglob("*") if path.is_file())
        _require_room(stage.work, needed - held, source.name)
        for step in source.route:
            if isinstance(step, Hub):
                for download in _hub_files(step, mirror or constants.ENDPOINT):
                    stage.add_download(download)
            elif isinstance(step, Download):
                stage.add_download(_mirrored(step, source, mirror))
            elif mirror:
                stage.add_download(_mirrored(Download(f"{source.name}.zip", "", unpack_to=""), source, mirror))
            else:
                stage.add_kaggle(step)
        stage.move_in()


def fetch_given(root: Path, source: Source, given: Sequence[str]) -> None:
    """Add the user's own links, archives or folders of archives to a source's folder. Their files stay as they are."""
    shared = [place for place in given if place.lower().startswith(("http://", "https://"))]
    with _staged(root, source) as stage:
        links = [link for place in shared for link in _files_behind(place)]
        for number, link in enumerate(links):
            stage.add_link(link, f"{source.name}, file {number + 1} of {len(links)}", number)
        for place in (Path(place).expanduser() for place in given if place not in shared):
            if not place.exists():
                raise DataError(f"{place} does not exist. --from takes a link, an archive or a folder of archives.")
            for path in layout.walk(place, "") if place.is_dir() else [place]:
                stage.add_file(path, path.name if path == place else path.relative_to(place).as_posix())
        stage.move_in()


def fetch_images(root: Path, source: Source, names: Sequence[str], mirror: str | None = None) -> None:
    """Download these files of a source whose images are served one by one. Each batch moves in as it arrives."""
    downloads = [_mirrored(Download(name, f"{source.images_at}/{name}"), source, mirror) for name in names]
    with _staged(root, source) as stage:
        for start in progress(range(0, len(names), _BATCH), f"{source.name}: {len(names):,} images, in hundreds"):
            stage.add_credentialed(downloads[start : start + _BATCH])
            stage.move_in()


def _mirrored(download: Download, source: Source, mirror: str | None) -> Download:
    return replace(download, url=f"{mirror.rstrip('/')}/{source.name}/{quote(download.name)}") if mirror else download


@contextmanager
def _staged(root: Path, source: Source) -> Iterator["_Stage"]:
    try:
        stage = _Stage((root / source.name).resolve(), source)  # it may be a link to a larger disk
        with FileLock(stage.work / "lock", timeout=0):
            yield stage
    except Timeout as error:
        raise DataError(f"Another process is fetching {source.name} into {root}. Wait for it to end.") from error
    except OSError as error:
        raise DataError(f"Cannot fetch {source.name}: {error}. Correct that, and run the command again.") from error
    shutil.rmtree(stage.work, ignore_errors=True)


class _Stage:
    """The hidden folder of one source. It outlives a failure, so that the next run goes on from there."""

    def __init__(self, target: Path, source: Source) -> None:
        self.target, self.source = target, source
        self.work = target.with_name(f".{target.name}.partial")
        self.files = self.work / "files"
        self._checksums: dict[str, str] = {}
        self.files.mkdir(parents=True, exist_ok=True)
        if source.access != "open":
            self.work.chmod(0o700)

    def add_download(self, download: Download) -> None:
        download = replace(download, checksum=download.checksum or self._checksums.get(download.name))
        scratch = self.work / digest(download.name, download.url, download.checksum)[:16]
        label = f"{self.source.name}: {download.name}"
        if not (done := scratch.with_suffix(".done")).exists():
            say(label)
            try:
                if self.source.access == "credentialed":
                    self.add_credentialed([download])
                else:
                    _download(download.url, scratch, label)
                    self._keep(scratch, download, download.name)
                done.touch()
            except DataError as error:
                if not download.optional:
                    raise
                notify("data", f"{label} is left out. {error} To add it later, give the file to --from.")
        if download.lists_checksums:
            lines = map(str.split, read_text(self.files / download.name).splitlines())
            self._checksums = {line[1]: line[0] for line in lines if len(line) == 2}

    def add_credentialed(self, downloads: Sequence[Download]) -> None:
        _from_physionet([download.url for download in downloads], self.work / "wget")
        for download in downloads:
            self._keep(self.work / "wget" / Path(download.name).name, download, download.name)

    def add_kaggle(self, kaggle: Kaggle) -> None:
        if not (done := self.work / "kaggle.done").exists():
            say(f"{self.source.name}: {kaggle.handle}, from Kaggle")
            _move(_from_kaggle(kaggle, self.work / "kaggle"), self.files)
            done.touch()

    def add_link(self, link: str, label: str, number: int) -> None:
        """Add what a link serves. A link that was signed anew resumes the file that the old one began."""
        scratch = self.work / digest(number, urlsplit(link).path)[:16]
        if not (done := self.work / f"{digest(link)[:16]}.done").exists():
            say(label)
            name = _download(link, scratch, label) or "download"
            is_nameless_archive = not Path(name).suffix and (zipfile.is_zipfile(scratch) or tarfile.is_tarfile(scratch))
            is_archive = name.lower().endswith(_ARCHIVES) or is_nameless_archive
            self._keep(scratch, Download(name, "", unpack_to="" if is_archive else None), label)
            done.touch()

    def add_file(self, path: Path, name: str) -> None:
        """Add one of the user's files, which stays as it is."""
        _require_content(path, path.name)
        if name.lower().endswith(_ARCHIVES):
            _unpack(path, self.files, path.name)
        else:
            (self.files / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, self.files / name)

    def move_in(self) -> None:
        """Check that the files are the source's, and move them into its folder."""
        for inner in [path for path in self.files.iterdir() if path.name.lower().endswith(_ARCHIVES)]:
            _unpack(inner, self.files, inner.name)  # "download all" gives an archive of the archives
            inner.unlink()
        folders = [folder for folder in (self.files, self.target) if folder.is_dir()]
        lacking = [
            need.replace("|", " or ")
            for need in self.source.needs
            if not any(layout.contains(folder, *need.split("|")) for folder in folders)
        ]
        if lacking:
            raise DataError(
                f"The files for {self.source.name} have no {some(lacking)}. It should have {self.source.holds}, from "
                f"{self.source.where}. Give the rest to --from. What came is kept in {self.work}; if it is another "
                "data set, delete that folder."
            )
        self.target.mkdir(0o777 if self.source.access == "open" else 0o700, exist_ok=True)
        _move(self.files, self.target)

    def _keep(self, path: Path, download: Download, label: str) -> None:
        """Check a downloaded file, and put it or its members in place. A faulty one is deleted."""
        try:
            _require_content(path, label)
            if download.checksum:
                algorithm, _, wanted = download.checksum.rpartition(":")
                with path.open("rb") as file:
                    if hashlib.file_digest(file, algorithm or "sha256").hexdigest() != wanted:
                        raise DataError(f"{label} does not have its checksum, {download.checksum}, and was deleted.")
            if download.unpack_to is None:
                kept = layout.inside(self.files, download.name, label)
                kept.parent.mkdir(parents=True, exist_ok=True)
                path.replace(kept)
            else:
                inside = download.unpack_to and layout.inside(self.files, download.unpack_to, label)
                _unpack(path, inside or self.files, label)
        except DataError:
            path.unlink()
            raise
        path.unlink(missing_ok=True)


def _require_content(path: Path, label: str) -> None:
    with path.open("rb") as file:
        start = file.read(100).lstrip().lower()
    if not start:
        raise DataError(f"{label} is empty. Get it again.")
    if start.startswith((b"<!doctype html", b"<html")) and not label.endswith(".html"):
        raise DataError(f"A web page came in place of {label}. If it asks you to sign in, use a browser and --from.")


def _move(folder: Path, target: Path) -> None:
    """Move a folder's content into another. A file that is there already is never replaced."""
    for path in list(folder.iterdir()):
        place = target / path.name
        if not place.exists():
            shutil.move(path, place)
        elif path.is_dir():
            _move(path, place)
        elif filecmp.cmp(path, place, shallow=False):
            path.unlink()
        else:
            raise DataError(f"{place} is there already, with other content than {path}. Remove one of them.")


def _unpack(archive: Path, folder: Path, label: str) -> None:
    """Unpack a zip or tar file. Only plain files are written, and only inside `folder`."""
    room, written = MAX_GROWTH * archive.stat().st_size, False
    try:
        for name, size, content in progress(_members(archive), f"Unpacking {label}"):
            if (room := room - size) < 0:
                raise DataError(f"{label} would grow over {MAX_GROWTH} times, so it is not the release's file.")
            path = layout.inside(folder, name, label)
            path.parent.mkdir(parents=True, exist_ok=True)
            with content, path.open("wb") as file:
                shutil.copyfileobj(content, file)
            written = True
    except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DataError(f"{label} is truncated or corrupt. Get it again.") from error
    except (NotImplementedError, RuntimeError) as error:
        raise DataError(f"Cannot unpack {label} ({error}). Unpack it yourself, into the source's folder.") from error
    if not written:
        raise DataError(f"{label} holds no files.")


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Yield the name, size and content of each file in a zip or tar archive."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            yield from ((x.filename, x.file_size, zipped.open(x)) for x in zipped.infolist() if not x.is_dir())
        return
    with tarfile.open(archive) as opened:
        for member in opened:
            if member.isfile() and (content := opened.extractfile(member)):
                yield member.name, member.size, content
            elif not member.isdir():
                raise DataError(f"The archive holds {member.name!r}, a link or a device, which no release has.")
        while opened.fileobj.read(2**20):  # gzip compares its checksum only at the end
            pass


def _require_room(folder: Path, needed: float, what: str) -> None:
    """Refuse a download of `needed` bytes that the folder's disk cannot take."""
    if (free := shutil.disk_usage(folder).free) < needed:
        raise DataError(
            f"{what} needs {needed / 1e9:,.1f} GB, and the disk of {folder} has {free / 1e9:,.1f} GB free. "
            "Free some, or link the source's folder to an empty one on a larger disk."
        )


def _files_behind(link: str) -> list[str]:
    """Return a link to each file of a shared Azure container, as Stanford AIMI hands out, or else the link itself."""
    parts = urlsplit(link)
    if parse_qs(parts.query).get("sr") != ["c"] or "/" in parts.path.strip("/"):
        return [link]

    def page(marker: str) -> ElementTree.Element:
        return ElementTree.fromstring(_get(f"{link}&restype=container&comp=list&marker={quote(marker)}").content)

    names, marker = [], ""
    while True:
        listing = _retried(partial(page, marker), f"the container's list from {parts.hostname}")
        names += [name.text or "" for name in listing.findall("Blobs/Blob/Name")]
        if not (marker := listing.findtext("NextMarker") or ""):
            return [parts._replace(path=f"{parts.path.rstrip('/')}/{quote(name)}").geturl() for name in names]


def _hub_files(hub: Hub, endpoint: str) -> list[Download]:
    """Return a data set's files that match the patterns. Archives are unpacked."""
    endpoint = endpoint.rstrip("/")
    address = f"{endpoint}/api/datasets/{hub.repository}/revision/{hub.revision}?blobs=true"
    listing = _retried(lambda: _get(address).json(), f"the list of {hub.repository} from {urlsplit(endpoint).hostname}")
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


def _from_kaggle(kaggle: Kaggle, cache: Path) -> Path:
    """Return the folder under `cache` into which kagglehub has unpacked a data set. A second call resumes."""
    # In Kaggle's and Colab's notebooks it would otherwise return a read-only mount.
    with patch.dict(os.environ, KAGGLEHUB_CACHE=str(cache), DISABLE_KAGGLE_CACHE="true", DISABLE_COLAB_CACHE="true"):
        import kagglehub
        from kagglehub.exceptions import DataCorruptionError, UnauthenticatedError

        logging.getLogger("kagglehub").setLevel(logging.ERROR)  # it logs to standard output
        get = kagglehub.competition_download if kaggle.is_competition else kagglehub.dataset_download
        remedy = "Accept the rules on its Kaggle page, and put your token in KAGGLE_API_TOKEN or ~/.kaggle/kaggle.json."
        try:
            return Path(_retried(lambda: get(kaggle.handle), f"{kaggle.handle} from Kaggle", remedy))
        except UnauthenticatedError:
            raise DataError(f"{kaggle.handle} needs your Kaggle account. {remedy}") from None
        except (DataCorruptionError, ValueError):
            raise DataError(f"Kaggle sent a corrupt archive of {kaggle.handle}. Run the command again.") from None


def _from_physionet(urls: Sequence[str], folder: Path) -> None:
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
        *(f"--timeout={_TIMEOUT_SECONDS}", f"--user-agent=Wget/{wget} {_USER_AGENT}"),
    ]
    done = subprocess.run(command, input=links, capture_output=True, text=True, check=False)
    if done.returncode:
        said = next((line for line in reversed(done.stderr.splitlines()) if "ERROR" in line or "ailed" in line), "")
        raise DataError(
            f"PhysioNet did not serve every file (wget: {said.strip() or f'status {done.returncode}'}). Sign the "
            "project's agreement, and set PHYSIONET_USERNAME and PHYSIONET_PASSWORD or add physionet.org to ~/.netrc."
        )


def _download(url: str, path: Path, label: str) -> str:
    """Download into `path`, going on from what it holds. Return the name under which the file is served."""
    response = _retried(lambda: _resume(url, path, label), f"{label} from {urlsplit(url).hostname or 'the link'}")
    header = Message()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    return PurePosixPath(header.get_filename() or unquote(urlsplit(response.url).path)).name


def _resume(url: str, path: Path, label: str) -> requests.Response:
    """Ask for the rest of a file. A server that has changed it since, or that cannot resume, sends it whole."""
    stamp, held = path.with_name(f"{path.name}.etag"), path.stat().st_size if path.exists() else 0
    headers = {"Range": f"bytes={held}-"} if held else {}
    if held and stamp.exists():
        headers["If-Range"] = stamp.read_text()
    with _get(url, headers) as response:
        if response.status_code != requests.codes.range_not_satisfiable:  # or else it is whole already
            held *= response.status_code == requests.codes.partial_content
            rest = int(response.headers.get("Content-Length", 0))
            _require_room(path.parent, rest, label)
            if validator := response.headers.get("ETag") or response.headers.get("Last-Modified"):
                stamp.write_text(validator)
            bar = tqdm(desc=label, initial=held, total=held + rest, unit="B", unit_scale=True, delay=2, leave=False)
            with bar, path.open("ab" if held else "wb") as file:
                for chunk in response.iter_content(2**16):
                    bar.update(file.write(chunk))
    return response


def _get(url: str, headers: dict[str, str] | None = None) -> requests.Response:
    headers = {"User-Agent": _USER_AGENT, "Accept-Encoding": "identity", **(headers or {})}
    if url.startswith(f"{HUB}/"):
        url = constants.ENDPOINT + url.removeprefix(HUB)
    if url.startswith(f"{constants.ENDPOINT}/") and (token := get_token()):
        headers["Authorization"] = f"Bearer {token}"  # requests drops it on a redirect to another host
    response = requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
    if response.status_code != requests.codes.range_not_satisfiable:
        response.raise_for_status()
    return response


def _retried(attempt: Callable[[], T], what: str, remedy: str = "A link may have expired, or need your account.") -> T:
    """Repeat a transfer that breaks off, and explain one that fails. `remedy` is for a server that refuses."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=_seconds_to_wait,
        before_sleep=lambda _: say("The transfer broke off. Trying again."),
        reraise=True,
    )
    try:
        return retrying(attempt)
    except (requests.RequestException, ElementTree.ParseError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        advice = remedy if status in _NOT_ALLOWED else "Run the command again: it goes on from where it stopped."
        raise DataError(f"Cannot download {what} ({cause}). {advice}") from None


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError):
        return error.response is not None and error.response.status_code in _TRANSIENT
    return isinstance(error, requests.ConnectionError | requests.Timeout | requests.exceptions.ChunkedEncodingError)


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    response: Any = getattr(state.outcome and state.outcome.exception(), "response", None)
    asked = None if response is None else Retry().get_retry_after(response)
    return min(2.0 ** (state.attempt_number - 1) - 1 if asked is None else asked, _LONGEST_WAIT_SECONDS)
