"""Fills a source's folder. Files gather in a hidden folder beside it, and move in when they are whole and checked."""

import filecmp
import gzip
import hashlib
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO
from urllib.parse import quote, urlsplit

from filelock import FileLock, Timeout

from medtasks.core.errors import DataError, some
from medtasks.core.files import read_text
from medtasks.core.hashing import digest
from medtasks.core.messages import progress, say
from medtasks.core.notices import notify
from medtasks.sources import layout, transfer
from medtasks.sources.catalog import Source
from medtasks.sources.releases import Download, Hub, Kaggle

MAX_GROWTH = 200  # times the archive's size; XML, the best packed of these sources' files, stays far below it
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz")
_BATCH = 100  # images in one call of wget

Member = tuple[str, int, IO[bytes]]  # name, size and content


def fetch_route(root: Path, source: Source, mirror: str | None = None) -> None:
    """Download a source by its route, or each file from `mirror`/SOURCE/NAME."""
    with _staged(root, source, mirror) as stage:
        # An archive is deleted once it is unpacked, so only one is on the disk twice.
        needed = (source.gigabytes or 0) * 1e9 * (1 + 1 / len(source.route)) - _size(stage.work)
        transfer.require_room(stage.work, needed, source.name)
        for step in source.route:
            if isinstance(step, Download):
                stage.add_download(step)
            elif isinstance(step, Hub):
                for download in transfer.hub_files(step, mirror):
                    stage.add_download(download, is_mirrored=False)
            else:
                stage.add_kaggle(step)
        stage.move_in()


def fetch_given(root: Path, source: Source, given: Sequence[str]) -> None:
    """Add the user's own links, archives or folders of archives to a source's folder."""
    with _staged(root, source) as stage:
        links = [link for place in given if is_link(place) for link in transfer.files_behind(place)]
        for number, link in enumerate(links):
            stage.add_link(link, f"{source.name}, file {number + 1} of {len(links)}", number)
        for place in (Path(place).expanduser() for place in given if not is_link(place)):
            if not place.exists():
                raise DataError(f"{place} does not exist. --from takes a link, an archive or a folder of archives.")
            for path in layout.walk(place, "") if place.is_dir() else [place]:
                stage.add_file(path, path.name if path == place else path.relative_to(place).as_posix())
        stage.move_in()


def fetch_images(root: Path, source: Source, names: Sequence[str], mirror: str | None = None) -> None:
    """Download these files of a source whose images are served one by one. Each batch moves in as it arrives."""
    with _staged(root, source, mirror) as stage:
        batches = [names[start : start + _BATCH] for start in range(0, len(names), _BATCH)]
        for batch in progress(batches, f"{source.name}: {len(names):,} images, in hundreds"):
            stage.add_credentialed([Download(name, f"{source.images_at}/{name}") for name in batch])
            stage.move_in()


def is_link(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


@contextmanager
def _staged(root: Path, source: Source, mirror: str | None = None) -> Iterator["_Stage"]:
    stage = _Stage((root / source.name).resolve(), source, mirror)  # it may be a link to a larger disk
    try:
        stage.files.mkdir(parents=True, exist_ok=True)
        if source.access != "open":
            stage.work.chmod(0o700)
        with FileLock(stage.work / "lock", timeout=0):
            yield stage
    except Timeout as error:
        raise DataError(f"Another process is fetching {source.name} into {root}. Wait for it to end.") from error
    except OSError as error:
        raise DataError(f"Cannot fetch {source.name}: {error}. Correct that, and run the command again.") from error
    shutil.rmtree(stage.work, ignore_errors=True)


class _Stage:
    """The hidden folder of one source. It outlives a failure, so that the next run goes on from there."""

    def __init__(self, target: Path, source: Source, mirror: str | None) -> None:
        self.target, self.source, self.mirror = target, source, mirror
        self.work = target.with_name(f".{target.name}.partial")
        self.files = self.work / "files"
        self._checksums: dict[str, str] = {}

    def add_download(self, download: Download, is_mirrored: bool = True) -> None:
        download = replace(download, checksum=download.checksum or self._checksums.get(download.name))
        scratch = self.work / digest(download.name, download.url, download.checksum)[:16]
        if not scratch.with_suffix(".done").exists():
            say(label := f"{self.source.name}: {download.name}")
            try:
                if self.source.access == "credentialed":
                    self.add_credentialed([download])
                else:
                    transfer.download(self._address(download) if is_mirrored else download.url, scratch, label)
                    self._keep(scratch, download)
            except DataError as error:
                if not download.optional:
                    raise
                notify("data", f"{label} is left out. {error} To add it later, give the file to --from.")
            else:
                scratch.with_suffix(".done").touch()
        if download.lists_checksums:
            lines = map(str.split, read_text(self.files / download.name).splitlines())
            self._checksums = {line[1]: line[0] for line in lines if len(line) == 2}

    def add_credentialed(self, downloads: Sequence[Download]) -> None:
        transfer.from_physionet(list(map(self._address, downloads)), self.work / "wget")
        for download in downloads:
            self._keep(self.work / "wget" / Path(download.name).name, download)

    def add_kaggle(self, kaggle: Kaggle) -> None:
        if self.mirror:
            self.add_download(Download(f"{self.source.name}.zip", "", unpack_to=""))
        elif not (done := self.work / "kaggle.done").exists():
            say(f"{self.source.name}: {kaggle.handle}, from Kaggle")
            _move(transfer.from_kaggle(kaggle, self.work / "kaggle"), self.files)
            done.touch()

    def add_link(self, link: str, label: str, number: int) -> None:
        """Add what a link serves. A link that was signed anew resumes the file that the old one began."""
        scratch, done = self.work / digest(number, urlsplit(link).path)[:16], self.work / f"{digest(link)[:16]}.done"
        if not done.exists():
            say(label)
            name = transfer.download(link, scratch, label)
            is_archive = name.lower().endswith(_ARCHIVES) or (not Path(name).suffix and _is_archive(scratch))
            self._keep(scratch, Download(name or "download", "", unpack_to="" if is_archive else None), label)
            done.touch()

    def add_file(self, path: Path, name: str) -> None:
        """Add one of the user's files, which stays as it is."""
        _require_content(path, path.name)
        if name.lower().endswith(_ARCHIVES):
            unpack(path, self.files, path.name)
        else:
            (self.files / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, self.files / name)

    def move_in(self) -> None:
        """Check that the files are the source's, and move them into its folder."""
        for inner in [path for path in self.files.iterdir() if path.name.lower().endswith(_ARCHIVES)]:
            unpack(inner, self.files, inner.name)  # "download all" gives an archive of the archives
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

    def _address(self, download: Download) -> str:
        return f"{self.mirror.rstrip('/')}/{self.source.name}/{quote(download.name)}" if self.mirror else download.url

    def _keep(self, path: Path, download: Download, label: str = "") -> None:
        """Check a downloaded file, and put it or its members in place. A faulty one is deleted."""
        label = label or download.name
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
                unpack(path, inside or self.files, label)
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


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _is_archive(path: Path) -> bool:
    return zipfile.is_zipfile(path) or tarfile.is_tarfile(path)


def unpack(archive: Path, folder: Path, label: str) -> None:
    """Unpack a zip or tar file. Only plain files are written, and only inside `folder`."""
    room, written = MAX_GROWTH * archive.stat().st_size, False
    members = _zip_members if zipfile.is_zipfile(archive) else _tar_members
    try:
        for name, size, content in progress(members(archive), f"Unpacking {label}"):
            if (room := room - size) < 0:
                raise DataError(f"{label} would grow over {MAX_GROWTH} times, so it is not the release's file.")
            path = layout.inside(folder, name, label)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            written = True
    except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DataError(f"{label} is truncated or corrupt. Get it again.") from error
    except (NotImplementedError, RuntimeError) as error:
        raise DataError(f"Cannot unpack {label} ({error}). Unpack it yourself, into the source's folder.") from error
    if not written:
        raise DataError(f"{label} holds no files.")


def _zip_members(archive: Path) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            if not member.is_dir():
                with opened.open(member) as content:
                    yield member.filename, member.file_size, content


def _tar_members(archive: Path) -> Iterator[Member]:
    with tarfile.open(archive) as opened:
        for member in opened:
            if member.isfile() and (content := opened.extractfile(member)):
                yield member.name, member.size, content
            elif not member.isdir():
                raise DataError(f"The archive holds {member.name!r}, a link or a device, which no release has.")
        while opened.fileobj.read(2**20):  # gzip compares its checksum only at the end
            pass
