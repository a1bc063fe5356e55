"""The Python API, which `medtasks` re-exports and the command calls.

In the examples, `root` is a data root with the sample, such as `medtasks data sample DIR` writes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medtasks.analysis.inputs import compare_runs
from medtasks.core.errors import MedtasksError as MedtasksError
from medtasks.core.errors import OptionError
from medtasks.core.options import refuse_unknown
from medtasks.core.reply import Reply as Reply
from medtasks.exchange.opening import open_runs
from medtasks.protocol.catalog import catalog, declared_options, open_task, prepare_tasks, select
from medtasks.protocol.hooks import Split
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.frames import frame
from medtasks.runs.run import Run as Run
from medtasks.runs.run import require_empty
from medtasks.runs.task_run import RELEASE

if TYPE_CHECKING:
    from pandas import DataFrame

__version__ = RELEASE

Place = str | PathLike[str]
Tasks = Place | Iterable[Place]


def evaluate(
    model: Any,
    tasks: Tasks,
    *,
    limit: float | None = None,
    num_fewshot: int | None = None,
    out: Place | None = None,
    name: str | None = None,
    processor: Any = None,
    backend: str | None = None,
    model_args: Mapping[str, Any] | None = None,
    device: str | None = None,
    batch_size: int = 1,
    gen_kwargs: Mapping[str, Any] | None = None,
    system_instruction: str | None = None,
    apply_chat_template: bool = True,
    **options: Any,
) -> Run:
    """Run a model on tasks through the harness, and return the scored run.

    Args:
        model: A name or folder; a transformers model in memory, with `processor`; a harness back end; or a function
            `(prompt, images) -> reply`, whose prompt has `<image>` where each of the PIL images belongs.
        tasks: Names of tasks or groups, patterns, or YAML files.
        limit: The number of items of each task, or a share of them if below 1.
        num_fewshot: The examples before each item, in place of the task's own number.
        out: A new folder in which to save the run.
        name: What to call the model in the run.
        backend: The back end that loads a name or folder. By default `medtasks-hf`; `medtasks-clip` for `_embed`
            tasks; and `medtasks-api` if `model_args` has a `base_url`.
        model_args, device, batch_size, gen_kwargs, system_instruction, apply_chat_template: As `lm_eval` takes them.
        options: The tasks' options, such as `data_dir`, `seed` or `control`.

    >>> run = medtasks.evaluate(lambda prompt, images: "yes", ["multimed_vqa"], limit=20, data_dir=root)
    >>> run.scores().columns.tolist()
    ['task', 'metric', 'value', 'low', 'high', 'baseline', 'items', 'patients']
    >>> set(run.items("multimed_vqa")["reply"])
    {'yes'}
    """
    from medtasks.harness import in_process

    loading = in_process.Loading(name, backend, model_args or {}, processor, device, batch_size)
    asking: dict[str, Any] = {"limit": limit, "num_fewshot": num_fewshot, "gen_kwargs": gen_kwargs and dict(gen_kwargs)}
    asking |= {"system_instruction": system_instruction, "apply_chat_template": apply_chat_template}
    return in_process.evaluate(model, _names(tasks), loading, asking, _options(options), _path(out) if out else None)


def score(
    tasks: Tasks | None,
    predictions: "Place | DataFrame",
    *,
    limit: float | None = None,
    num_fewshot: int | None = None,
    export: Place | None = None,
    out: Place | None = None,
    name: str | None = None,
    **options: Any,
) -> Run:
    """Score replies that were made elsewhere, and return them as a run.

    Args:
        tasks: As for `evaluate`. With `export` it may be None.
        predictions: A JSON Lines or CSV file, or a DataFrame. A row names its item by `id` or `source_id`, and gives
            a `reply` or, for a label task, a column of probabilities for each label.
        export: The folder of the export that the predictions answer. Its tasks and settings are used.
        limit, num_fewshot, out, name, options: As for `evaluate`.

    >>> items = medtasks.load_task("multimed_breast_cancer", data_dir=root).items()
    >>> run = medtasks.score("multimed_breast_cancer", items[["id"]].assign(reply=items["target"]), data_dir=root)
    >>> run.results["multimed_breast_cancer"]["accuracy"]
    100.0
    """
    from medtasks.exchange.predictions import score_predictions

    if out:
        require_empty(_path(out))
    given = _path(predictions) if isinstance(predictions, str | PathLike) else predictions
    names, folder = _names(tasks) if tasks else None, _path(export) if export else None
    run = score_predictions(given, names, _options(options), limit, num_fewshot, folder)
    if name:
        run = Run(run.origin, run.tasks, {**run.harness, "model_name": name})
    if out:
        run.save(_path(out))
    return run


def load_run(path: Place, *, tasks: Tasks = (), **options: Any) -> Run:
    """Open a saved run, or verify a submission and return it as one.

    Opening a run needs no data, contacts nothing and imports nothing that the run names.

    Args:
        path: The folder that `lm_eval --log_samples --output_path` or `out=` wrote, or a submission's file.
        tasks: The YAML files of your own tasks. A task whose Scorer is in your own package shows its saved scores
            without them, and needs them to be rescored or compared.
        options: For a submission: the `data_dir` that it is verified on, and any judge.

    >>> saved = medtasks.evaluate(lambda prompt, images: "A", "multimed_breast_cancer", data_dir=root, out="runs/a")
    >>> medtasks.load_run("runs/a").results == saved.results
    True
    """
    [run] = open_runs([_path(path)], _names(tasks), _options(options))
    return run


def compare(*runs: Run | Place, tasks: Tasks = ()) -> "DataFrame":
    """Return the paired differences between every two runs, a row for each task and main metric.

    The columns are task, first, second, metric, first_value, second_value, difference, low, high, p, p_holm, tested,
    separated, items, patients and notes. `p_holm` is corrected over all the rows. `notes` names every other way in
    which the two differ. Runs on different items are refused.

    Args:
        runs: Runs or their folders. Given one, its tasks that hold the same items are compared.
        tasks: One name that the runs share, or two: the first run's and the second's.

    >>> a, b = (medtasks.evaluate(lambda *_: x, "multimed_breast_cancer", data_dir=root, name=x) for x in "AB")
    >>> medtasks.compare(a, b)[["first", "second", "metric"]].values.tolist()[0]
    ['A', 'B', 'accuracy']
    """
    comparisons, gains = compare_runs(_runs(runs), _names(tasks))
    found = [(each.first, each.second, gap, " ".join(each.notes)) for each in comparisons for gap in each.differences]
    found += [(each.both, each.better, each.gain, "The gain of both inputs over the better one.") for each in gains]
    rows = []
    for first, second, gap, notes in found:
        task = " against ".join(dict.fromkeys((first.name, second.name)))
        figures = gap.first, gap.second, gap.difference, *(gap.interval or (None, None)), gap.p, gap.p_holm
        about = gap.p is not None, gap.separates, gap.items, gap.patients, notes
        rows.append((task, first.run.model, second.run.model, gap.metric, *figures, *about))
    numbers = ["first_value", "second_value", "difference", "low", "high", "p", "p_holm"]
    columns = ["task", "first", "second", "metric", *numbers, "tested", "separated", "items", "patients", "notes"]
    return frame(rows, columns, numbers)


def write_report(
    runs: Run | Place | Iterable[Run | Place],
    out: Place,
    *,
    data_dir: Place | None = None,
    include_restricted: bool = False,
    replicates: bool = False,
    figures: Place | None = None,
    items: bool = True,
) -> list[Path]:
    """Write one offline page for some runs, with its tables beside it. Return the files, the page first.

    Args:
        runs: Runs or their folders.
        out: The page's file, such as "report.html".
        data_dir: Your data root, in place of MEDTASKS_DATA. Only pictures under it are shown.
        include_restricted: Add the images and text whose terms do not let them be passed on.
        replicates: Average the runs, though their checkpoints differ.
        figures: A folder for PDF and SVG figures.
        items: False leaves out all item-level data.

    >>> run = medtasks.evaluate(lambda prompt, images: "A", "multimed_breast_cancer", data_dir=root)
    >>> medtasks.write_report(run, "report.html", data_dir=root)[0].name
    'report.html'
    """
    from medtasks import report

    opened = _runs([runs] if isinstance(runs, Run | str | PathLike) else runs)
    root, folder = (_path(place) if place else None for place in (data_dir, figures))
    return report.write_report(
        opened, _path(out), include_restricted, replicates, data_dir=root, figures=folder, items=items
    )


def list_tasks() -> "DataFrame":
    """Return a row for each task, with its title, version, fidelity, method, metrics, sources, licences and citation.

    >>> "multimed_vqa" in medtasks.list_tasks()["task"].tolist()
    True
    """
    fields = ["title", "benchmark", "version", "fidelity", "method", "metrics", "sources", "licences", "citation"]
    rows = ([name, *(getattr(spec, field) for field in fields)] for name, spec in catalog().tasks.items())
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

        [(_, prepared)] = prepare_tasks([self._named], self.options, limit, num_fewshot, split)
        rows = []
        for item in prepared.items:
            names = {"id": item.id, "source_id": item.source_id, "patient": item.patient}
            asked = {"prompt": item.full_prompt, "images": list(map(LazyImage, item.all_images)), "target": item.target}
            rows.append(names | dict(item.attributes) | names | asked)
        return pd.DataFrame(rows)

    def __repr__(self) -> str:
        return f"Task({self.spec.name} v{self.spec.version}: {self.spec.summary})"


def load_task(task: Place, **options: Any) -> Task:
    """Return a task by its name or YAML file. No data is read until its items are asked for.

    >>> items = medtasks.load_task("multimed_vqa", data_dir=root).items(split="train")
    >>> items["images"][0][0].mode
    'RGB'
    """
    first, *others = select([str(task)]).tasks.values()
    if others:
        raise OptionError(f"{task} names {1 + len(others)} tasks. Give one, such as {first.name}.")
    refuse_unknown(options := _options(options), declared_options(first))
    open_task(first, options)
    return Task(first, options, str(task))


def _path(place: Place) -> Path:
    return Path(place).expanduser()


def _names(tasks: Tasks) -> list[str]:
    if isinstance(tasks, str) and not Path(tasks).is_file():
        return [name.strip() for name in tasks.split(",")]
    return list(map(str, [tasks] if isinstance(tasks, str | PathLike) else tasks))


def _options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: str(value) if isinstance(value, PathLike) else value for name, value in options.items()}


def _runs(runs: Iterable[Run | Place]) -> Sequence[Run]:
    if not (opened := [run if isinstance(run, Run) else load_run(run) for run in runs]):
        raise OptionError("Give one run or more.")
    return opened
