"""Public functions that list tasks, get and check their data, and read or export their items."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from medtasks.api.arguments import Names, Place, as_names, as_options, as_path
from medtasks.benchmarks.check import Finding, check_root
from medtasks.core.errors import MedtasksError, OptionError, did_you_mean
from medtasks.core.messages import progress, say, silenced
from medtasks.core.options import refuse_unknown
from medtasks.exchange.exporting import Exported, export_tasks
from medtasks.protocol.catalog import catalog, declared_options, open_task, prepare_tasks, select
from medtasks.protocol.hooks import Split
from medtasks.protocol.spec import CommonOptions, TaskSpec
from medtasks.runs.run import frame
from medtasks.sources import samples
from medtasks.sources.catalog import SOURCES, Source
from medtasks.sources.root import DataRoot, folder_name

if TYPE_CHECKING:
    from pandas import DataFrame

State = Literal["planned", "fetched", "present", "needs terms", "needs you", "failed"]


def task_list(tasks: Names | None = None, *, quiet: bool = False, **options: Any) -> tuple[list[TaskSpec], DataRoot]:
    """Return the declarations of some tasks, or of all, and the data root. `medtasks list` prints them."""
    with silenced(quiet):
        selected = select(as_names(tasks)) if tasks else catalog()
    return list(selected.tasks.values()), _data_root(options)


def list_tasks(tasks: Names | None = None, *, quiet: bool = False) -> "DataFrame":
    """List some tasks, or all.

    Returns
    -------
    DataFrame
        A row for each task, with its title, benchmark, version, fidelity, method, metrics, sources, licences and
        citation.

    Examples
    --------
    >>> "multimed_vqa" in medtasks.list_tasks()["task"].tolist()
    True
    """
    fields = ["title", "benchmark", "version", "fidelity", "method", "metrics", "sources", "licences", "citation"]
    specs, _ = task_list(tasks, quiet=quiet)
    return frame(([spec.name, *(getattr(spec, name) for name in fields)] for spec in specs), ["task", *fields])


@dataclass(frozen=True)
class Task:
    """A task under some options, as `load_task` returns it."""

    spec: TaskSpec  # its name, version, metrics, sources, licences and citation
    options: Mapping[str, Any]
    _named: str

    def items(self, split: Split = "test", limit: float | None = None, num_fewshot: int | None = None) -> "DataFrame":
        """Return a row for each item: id, source_id, patient, each attribute, prompt, images and target.

        The images are PIL images that decode when they are used. `target` is the best possible reply.
        """
        import pandas as pd

        from medtasks.backends.lazy_image import LazyImage

        [(pipeline, prepared)] = prepare_tasks([self._named], self.options, limit, num_fewshot, split)
        rows = []
        for item in prepared.items:
            names = {"id": pipeline.exported_id(item), "source_id": item.source_id, "patient": item.patient}
            asked = {"prompt": item.full_prompt, "images": list(map(LazyImage, item.all_images)), "target": item.target}
            rows.append(names | dict(item.attributes) | names | asked)
        return pd.DataFrame(rows)

    def __repr__(self) -> str:
        return f"Task({self.spec.name} v{self.spec.version}: {self.spec.summary})"


def load_task(task: Place, **options: Any) -> Task:
    """Return a task by its name or YAML file. No data is read until its items are asked for.

    Examples
    --------
    >>> items = medtasks.load_task("multimed_vqa", data_dir=root).items(split="train")
    >>> items["images"][0][0].mode
    'RGB'
    """
    first, *others = select([str(task)]).tasks.values()
    if others:
        raise OptionError(f"{task} names {1 + len(others)} tasks. Give one, such as {first.name}.")
    refuse_unknown(options := as_options(options), declared_options(first))
    open_task(first, options)
    return Task(first, options, str(task))


def check_data(tasks: Names | None = None, *, quiet: bool = False, **options: Any) -> list[Finding]:
    """Read every file that some tasks need, as a run would.

    Parameters
    ----------
    tasks : str or list of str, optional
        By default, every task whose sources are under `data_dir`.

    Returns
    -------
    list of Finding
        One for each task, with its `task`, its `state` ("ok", "absent" or "failed") and its `lines` of text.

    Examples
    --------
    >>> [each.state for each in medtasks.check_data("multimed_breast_cancer", data_dir=root)]
    ['ok']
    """
    with silenced(quiet):
        return list(progress(check_root(_data_root(options), as_names(tasks), as_options(options)), "Checking tasks"))


def write_sample(out: Place, *, quiet: bool = False) -> Path:
    """Write a small data root that needs no account, with every source in its release's layout. Return its path."""
    with silenced(quiet):
        samples.write_sample(as_path(out))
    return as_path(out)


def export(
    tasks: Names,
    out: Place,
    *,
    limit: float | None = None,
    num_fewshot: int | None = None,
    split: Split = "test",
    hide_answers: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Exported:
    """Write items and their images, for a model that runs or trains elsewhere.

    Parameters
    ----------
    tasks, limit, num_fewshot, quiet, **options
        As for `evaluate`.
    out : path
        A new or empty folder. The items are in its `items.jsonl`.
    split : {"test", "train", "val"}, default "test"
        "train" and "val" add TRL's chat format, and "train" a manifest.
    hide_answers : bool, default False
        For a challenge: write no test answer, patient or source id.

    Returns
    -------
    Exported
        The number of `rows`, and in `manifests` the file and size of each training or validation set.

    Examples
    --------
    >>> medtasks.export("multimed_breast_cancer", out="items", limit=5, data_dir=root).rows
    5
    """
    if split not in get_args(Split):
        raise OptionError(f"There is no split {split!r}. Choose one of {', '.join(get_args(Split))}.")
    with silenced(quiet):
        return export_tasks(as_names(tasks), as_options(options), as_path(out), limit, num_fewshot, split, hide_answers)


@dataclass
class Fetched:
    """What `fetch` did, or would do, about one source."""

    source: Source
    state: State = "planned"
    message: str = ""
    is_required: bool = False  # the named groups go on without the others
    tasks: list[TaskSpec] = field(default_factory=list, repr=False)  # those whose images may be fetched one by one
    given: list[str] = field(default_factory=list, repr=False)  # the user's links and archives

    @property
    def is_lacking(self) -> bool:
        return self.is_required and self.state not in ("planned", "fetched", "present")

    def __str__(self) -> str:
        return f"{self.state:<12}{self.source.name}: " + self.message.replace("\n", "\n" + " " * 14)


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
        Take each file from MIRROR/SOURCE/NAME, and contact nothing else. For a hub's source, it is a copy of the hub.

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
    root = _data_root(options, *(task for each in wanted for task in each.tasks))
    _assign([str(given)] if isinstance(given, str | Path) else as_names(given), wanted, root)
    if dry_run:
        return [
            Fetched(each.source, "present" if _is_present(root, each.source) else "planned", _description(each.source))
            for each in wanted
        ]
    if root.path is None:
        raise OptionError("No data root is set. Set MEDTASKS_DATA to a folder, or pass --out DIR.")
    with silenced(quiet):
        for each in wanted:  # every question is asked before the first download, which may take hours
            each.state, each.message = _planned(root, each, accept_terms)
        # Tasks name single images in their other sources' files, so those come first.
        for each in sorted(wanted, key=lambda each: bool(each.source.images_at)):
            if each.state == "planned":
                each.state, each.message = _downloaded(root.path, each, as_options(options), split, mirror)
    return wanted


def _wanted(names: Sequence[str]) -> list[Fetched]:
    """Return an entry for each source that these names of sources, tasks and groups stand for."""
    if not names:
        return [Fetched(each, is_required=True) for each in SOURCES.values() if each.route and each.access == "open"]
    wanted: dict[str, Fetched] = {}

    def want(source: str, is_required: bool, *tasks: TaskSpec) -> None:
        entry = wanted.setdefault(source, Fetched(DataRoot(None).source(source)))
        entry.is_required |= is_required
        entry.tasks += tasks

    for name in names:
        if (folder := folder_name(name)) != name:  # an address on the hub
            want(folder, True)
            continue
        if name.lower() in SOURCES:
            name = name.lower()
            want(name, True, *(task for task in catalog().tasks.values() if task.sources == (name,)))
        try:
            selection = select([name])  # a benchmark may share its name with the source of its items
        except OptionError:
            if name in SOURCES:
                continue
            if advice := did_you_mean(name, SOURCES):
                raise OptionError(f"There is no source or task {name!r}.{advice}") from None
            raise
        for task in selection.tasks.values():
            for source in task.sources:
                want(source, task.name not in selection.optional, task)
    return list(wanted.values())


def _assign(given: Iterable[str], wanted: Sequence[Fetched], root: DataRoot) -> None:
    """Hand each link or archive to the source that it names, or else to the only one that can be meant."""
    named = {each.source.name: each for each in wanted}
    by_hand = [each for each in wanted if not each.source.route and not _is_present(root, each.source)]
    candidates = by_hand if len(by_hand) == 1 else wanted
    for place in given:
        name, _, rest = place.partition("=")
        if name in named:
            named[name].given.append(rest)
        elif name in SOURCES:
            raise OptionError(f"--from names {name}, which is not among the sources: {', '.join(named)}.")
        elif len(candidates) == 1:
            candidates[0].given.append(place)
        else:
            raise OptionError(f"Say whose each file is, as --from SOURCE=LINK. The sources are: {', '.join(named)}.")


def _is_present(root: DataRoot, source: Source) -> bool:
    return root.has(source.name) and any(root.folder(source.name).iterdir())


def _planned(root: DataRoot, wanted: Fetched, accept_terms: bool | Callable[[Source], bool]) -> tuple[State, str]:
    """Return "planned" for a source that is to be downloaded, and otherwise why it is not."""
    source = wanted.source
    if root.is_sample(source.name):
        return "failed", f"{root.folder(source.name)} holds the sample. Fetch real data into another root."
    if _is_present(root, source) and not wanted.given:
        # Whoever has its tables has accepted its terms, and may need more of its images.
        return ("planned", "") if source.images_at else ("present", f"{root.folder(source.name)} is left as it is.")
    if not source.route and not wanted.given:
        return "needs you", _description(source)
    if source.terms and not (accept_terms(source) if callable(accept_terms) else accept_terms):
        return "needs terms", f"{source.terms}\nRead them at {source.where}, then pass --accept-terms."
    if source.terms and not callable(accept_terms):
        say(f"{source.name}: you accept its terms. {source.terms}")
    return "planned", ""


def _downloaded(
    root: Path, wanted: Fetched, options: Mapping[str, Any], split: Split, mirror: str | None
) -> tuple[State, str]:
    from medtasks.sources import fetching

    source, folder = wanted.source, root / wanted.source.name
    try:
        if wanted.given:
            fetching.fetch_given(root, source, wanted.given)
        elif is_new := not _is_present(DataRoot(root), source):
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
    if source.route:
        route = ", ".join(dict.fromkeys(step.place for step in source.route))
        route += ", with your own account" * (source.access != "open")
        route += "; only the tasks' images" * bool(source.images_at)
    else:
        route = f"get it from {source.where}\nThen: medtasks data fetch {source.name} --from LINK_OR_ARCHIVE"
    terms = f"Licence: {source.licence or 'not stated'}. {source.terms}".rstrip()
    return f"{source.title}, {size}, by {source.publisher} ({source.access}).\n{terms}\nRoute: {route}"


def _data_root(options: Mapping[str, Any], *own_tasks: TaskSpec) -> DataRoot:
    refuse_unknown(options, declared_options(*own_tasks))
    return DataRoot.named(CommonOptions.pick(as_options(options)).data_dir)
