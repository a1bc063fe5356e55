"""The public function that gets the data of sources, tasks and groups."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from medtasks.api.arguments import Names, as_names, as_options
from medtasks.core.errors import MedtasksError, OptionError, did_you_mean
from medtasks.core.messages import say, silenced
from medtasks.core.options import refuse_unknown
from medtasks.protocol.catalog import catalog, declared_options, open_task, select
from medtasks.protocol.hooks import Split
from medtasks.protocol.settings import CommonOptions
from medtasks.protocol.spec import TaskSpec
from medtasks.sources.catalog import SOURCES, Source
from medtasks.sources.releases import Download, Hub
from medtasks.sources.root import DataRoot, folder_name

State = Literal["planned", "fetched", "present", "needs terms", "needs you", "failed"]


@dataclass(frozen=True)
class Fetched:
    """What `fetch` did, or would do, about one source."""

    source: Source
    state: State
    message: str
    is_required: bool = True  # False if the named groups go on without it

    @property
    def is_lacking(self) -> bool:
        return self.is_required and self.state not in ("planned", "fetched", "present")

    def __str__(self) -> str:
        return f"{self.state:<12}{self.source.name}: " + self.message.replace("\n", "\n" + " " * 14)


@dataclass
class _Wanted:
    source: Source
    is_required: bool = False
    tasks: list[TaskSpec] = field(default_factory=list)  # those whose images are to be fetched one by one
    given: list[str] = field(default_factory=list)  # the user's links and archives


def fetch(
    names: Names | None = None,
    *,
    accept_terms: bool | Callable[[Source], bool] = False,
    given: Names | None = None,
    dry_run: bool = False,
    split: Split = "test",
    mirror: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> list[Fetched]:
    """Download the data of some sources, tasks or groups into the data root. One that fails does not stop the others.

    Parameters
    ----------
    names : str or list of str, optional
        By default, every source that needs no account.
    accept_terms : bool or function of a Source
        Consent to a source's `terms`, where it has any beyond attribution.
    given : str or list of str, optional
        Links or archives from a source's owner. Where several sources could be meant, write "SOURCE=LINK".
    dry_run : bool
        Give each source's size, publisher, terms and route, and contact nothing.
    split : {"test", "val", "train"}
        Whose images to get, of a source that serves them one by one, as MIMIC-CXR does.
    mirror : str, optional
        Take each file from MIRROR/SOURCE/NAME, and contact nothing else.

    Returns
    -------
    list of Fetched
        One for each source, with its `source`, `state` and `message`. `is_lacking` marks those that are still needed.

    Examples
    --------
    >>> [each.source.name for each in medtasks.fetch("crossmed", dry_run=True)]
    ['chexpert', 'siim_acr', 'brats2020', 'mosmed']
    """
    wanted = _wanted(as_names(names))
    refuse_unknown(options := as_options(options), declared_options(*(t for w in wanted.values() for t in w.tasks)))
    root = DataRoot.named(CommonOptions.pick(options).data_dir)
    _assign([str(given)] if isinstance(given, str | Path) else as_names(given), wanted, root)
    if dry_run:
        return [
            Fetched(each.source, "present" if _is_present(root, each) else "planned", _description(each.source))
            for each in wanted.values()
        ]
    if root.path is None:
        raise OptionError("No data root is set. Set MEDTASKS_DATA to a folder, or pass --out DIR.")
    with silenced(quiet):
        # Every question is asked before the first download, which may take hours.
        outcomes = {name: _without_download(root, each, accept_terms) for name, each in wanted.items()}
        # Tasks name single images in their other sources' files, so those come first.
        for name, each in sorted(wanted.items(), key=lambda pair: bool(pair[1].source.images_at)):
            outcomes[name] = outcomes[name] or _download(root.path, each, options, split, mirror)
    return [Fetched(wanted[name].source, *done, wanted[name].is_required) for name, done in outcomes.items() if done]


def _wanted(names: Sequence[str]) -> dict[str, _Wanted]:
    if not names:
        return {
            name: _Wanted(source, True) for name, source in SOURCES.items() if source.route and source.access == "open"
        }
    wanted: dict[str, _Wanted] = {}

    def want(name: str) -> _Wanted:
        return wanted.setdefault(name, _Wanted(DataRoot(None).source(name)))

    for name in names:
        if (folder := folder_name(name)) != name:
            want(folder).is_required = True
            continue
        if is_source := name.lower() in SOURCES:
            want(name := name.lower()).is_required = True
            want(name).tasks += [task for task in catalog().tasks.values() if task.sources == (name,)]
        try:
            selection = select([name])  # a benchmark may share its name with the source of its items
        except OptionError:
            if is_source:
                continue
            if advice := did_you_mean(name, SOURCES):
                raise OptionError(f"There is no source or task {name!r}.{advice}") from None
            raise
        for task in selection.tasks.values():
            for source in task.sources:
                want(source).is_required |= task.name not in selection.optional
                want(source).tasks.append(task)
    return wanted


def _assign(given: Iterable[str], wanted: Mapping[str, _Wanted], root: DataRoot) -> None:
    """Hand each link or archive to the source that it names, or else to the only one that can be meant."""
    by_hand = [each for each in wanted.values() if not each.source.route and not _is_present(root, each)]
    candidates = by_hand if len(by_hand) == 1 else list(wanted.values())
    for place in given:
        name, _, rest = place.partition("=")
        if name in wanted:
            wanted[name].given.append(rest)
        elif name in SOURCES:
            raise OptionError(f"--from names {name}, which is not among the sources: {', '.join(wanted)}.")
        elif len(candidates) == 1:
            candidates[0].given.append(place)
        else:
            raise OptionError(f"Say whose each file is, as --from SOURCE=LINK. The sources are: {', '.join(wanted)}.")


def _is_present(root: DataRoot, wanted: _Wanted) -> bool:
    return root.has(wanted.source.name) and any(root.folder(wanted.source.name).iterdir())


def _without_download(
    root: DataRoot, wanted: _Wanted, accept_terms: bool | Callable[[Source], bool]
) -> tuple[State, str] | None:
    """Return the outcome for a source that is not to be downloaded."""
    source = wanted.source
    if root.is_sample(source.name):
        return "failed", f"{root.folder(source.name)} holds the sample. Fetch real data into another root."
    if _is_present(root, wanted) and not wanted.given:
        # Whoever has its tables has accepted its terms, and may need more of its images.
        return None if source.images_at else ("present", f"{root.folder(source.name)} is left as it is.")
    if not source.route and not wanted.given:
        return "needs you", _description(source)
    if source.terms and not (accept_terms(source) if callable(accept_terms) else accept_terms):
        return "needs terms", f"{source.terms}\nRead them at {source.where}, then pass --accept-terms."
    if source.terms and not callable(accept_terms):
        say(f"{source.name}: you accept its terms. {source.terms}")
    return None


def _download(
    root: Path, wanted: _Wanted, options: Mapping[str, Any], split: Split, mirror: str | None
) -> tuple[State, str]:
    from medtasks.sources import fetching

    source, folder = wanted.source, root / wanted.source.name
    try:
        if wanted.given:
            fetching.fetch_given(root, source, wanted.given)
        elif is_new := not _is_present(DataRoot(root), wanted):
            fetching.fetch_route(root, source, mirror)
        if source.images_at and not wanted.given:
            images = _absent_images(folder, wanted.tasks, options, split)
            if not images and not is_new:
                return "present", f"{folder} has every image that the tasks use."
            fetching.fetch_images(root, source, images, mirror)
    except MedtasksError as error:
        return "failed", f"{error}\nIts page is {source.where}"
    return "fetched", str(folder)


def _absent_images(folder: Path, tasks: Iterable[TaskSpec], options: Mapping[str, Any], split: Split) -> list[str]:
    """Return the names, in MIMIC-CXR's release, of the images that the tasks use and its folder lacks."""
    absent = set()
    for task in {task.name: task for task in tasks}.values():
        hooks = open_task(task, options).hooks
        try:
            cases = list(hooks.cases(split)) if split in hooks.splits else []
        except MedtasksError as error:
            say(f"{task.name} cannot list its images yet. {error}")
            continue
        files = (path for case in cases for path in case.files if path.is_relative_to(folder) and path.suffix == ".jpg")
        absent |= {"/".join(["files", *path.parts[-4:]]) for path in files if not path.exists()}
    return sorted(absent)


def _description(source: Source) -> str:
    size = f"about {source.gigabytes:g} GB" if source.gigabytes else "size unknown"
    return "\n".join(
        [
            f"{source.title}, {size}, by {source.publisher} ({source.access}).",
            f"Licence: {source.licence or 'not stated'}. {source.terms}".rstrip(),
            f"Route: {_route(source)}",
        ]
    )


def _route(source: Source) -> str:
    if not source.route:
        return f"get it from {source.where}\nThen: medtasks data fetch {source.name} --from LINK_OR_ARCHIVE"
    places = []
    for step in source.route:
        if isinstance(step, Download):
            places.append(str(urlsplit(step.url).hostname))
        elif isinstance(step, Hub):
            places.append(f"{step.repository} on the Hugging Face hub")
        else:
            places.append(f"{step.handle} on Kaggle")
    account = "" if source.access == "open" else ", with your own account"
    return ", ".join(dict.fromkeys(places)) + account + "; only the tasks' images" * bool(source.images_at)
