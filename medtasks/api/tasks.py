"""Public functions that list tasks, read their items, and prepare their data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medtasks.api.arguments import Names, Place, as_names, as_options, as_path
from medtasks.benchmarks.check import Finding, check_root
from medtasks.core.errors import OptionError
from medtasks.core.messages import progress, silenced
from medtasks.core.options import refuse_unknown
from medtasks.protocol.catalog import catalog, declared_options, open_task, option_types, prepare_tasks, select
from medtasks.protocol.hooks import Split
from medtasks.protocol.settings import CommonOptions
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.frames import frame
from medtasks.sources import samples
from medtasks.sources.catalog import Source
from medtasks.sources.root import DataRoot

if TYPE_CHECKING:
    from pandas import DataFrame
    from pydantic.fields import FieldInfo


@dataclass(frozen=True)
class TaskList:
    """Tasks, groups and what a data root holds for them, as `task_list` returns it."""

    root: DataRoot
    tasks: list[TaskSpec]
    groups: list[str]  # those with an aggregate score
    lists: list[str]  # those with none

    def sources(self, task: TaskSpec) -> list[tuple[Source, str]]:
        """Return a task's sources, each with its state: "present", "sample" or "missing"."""
        states = (
            "sample" if self.root.is_sample(s) else "present" if self.root.has(s) else "missing" for s in task.sources
        )
        return list(zip(map(DataRoot(None, task.access).source, task.sources), states, strict=True))

    def options(self, task: TaskSpec) -> "dict[str, FieldInfo]":
        """Return a task's options, each with its default and description."""
        return {name: field for kind in option_types(task) for name, field in kind.model_fields.items()}


def task_list(tasks: Names | None = None, *, quiet: bool = False, **options: Any) -> TaskList:
    """Return the declarations of some tasks, or of all, and the state of their sources. `medtasks list` prints it."""
    with silenced(quiet):
        known = catalog()
        specs = (select(as_names(tasks)) if tasks else known).tasks.values()
    return TaskList(_data_root(options), list(specs), list(known.groups), list(known.lists))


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
    rows = ([spec.name, *(getattr(spec, field) for field in fields)] for spec in task_list(tasks, quiet=quiet).tasks)
    return frame(rows, ["task", *fields])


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


def _data_root(options: Mapping[str, Any]) -> DataRoot:
    refuse_unknown(options, declared_options())
    return DataRoot.named(CommonOptions.pick(as_options(options)).data_dir)
