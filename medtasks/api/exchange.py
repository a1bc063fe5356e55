"""Public functions that pass items and results on: exports and submissions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from medtasks.api.arguments import Names, Place, as_names, as_options, as_path
from medtasks.core.errors import OptionError
from medtasks.core.files import write_text
from medtasks.core.messages import silenced
from medtasks.exchange.exporting import Exported, export_tasks
from medtasks.exchange.submission import MAX_BYTES, Submission
from medtasks.exchange.submitting import submission_of
from medtasks.exchange.verification import Verifier
from medtasks.protocol.catalog import is_yaml, select
from medtasks.protocol.hooks import Split
from medtasks.runs.identity import Seen
from medtasks.runs.run import Run, narrowed
from medtasks.runs.storage import read_run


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


@dataclass(frozen=True)
class Submitted:
    """What `submit` wrote."""

    submission: Submission
    unrankable: Mapping[str, Sequence[str]]  # the tasks that no leaderboard will rank, each with its reasons


def submit(
    run: Run | Place,
    out: Place,
    *,
    tasks: Names | None = None,
    model: str | None = None,
    revision: str | None = None,
    seen: Mapping[str, str] | None = None,
    share_embeddings: bool = False,
    quiet: bool = False,
) -> Submitted:
    """Write a run's replies and scores as one file that others can verify, and return what it holds.

    Parameters
    ----------
    run : Run or path
    out : path
        The JSON file to write.
    tasks : str or list of str, optional
        Only these tasks or groups.
    model, revision : str, optional
        The model's public name and revision, in place of the run's.
    seen : dict, optional
        Whether the model saw a source, or "all", in training: "yes", "no" or "unknown" (the default).
    share_embeddings : bool, default False
        Include embeddings of credentialed data. Those of private data are sealed, as all its replies are.

    Examples
    --------
    >>> run = medtasks.evaluate(lambda prompt, images: "A", "multimed_breast_cancer", data_dir=root)
    >>> medtasks.submit(run, out="entry.json", model="always-a").submission.model.name
    'always-a'
    >>> medtasks.verify("entry.json", data_dir=root).results == run.results
    True
    """
    file, names = as_path(out), as_names(tasks)
    if (
        file.is_dir()
        or file.suffix.lower() == ".gz"
        or (file.exists() and file.name.startswith(("results_", "samples_")))
    ):
        raise OptionError(f"Cannot write the submission to {file}. Give --out a new file, such as submission.json.")
    for source, answer in (seen or {}).items():
        if answer not in get_args(Seen):
            raise OptionError(f"Cannot use --seen {source}={answer}. Give SOURCE=yes, SOURCE=no or SOURCE=unknown.")
    with silenced(quiet):
        select(filter(is_yaml, names))  # before the run is read, since these may declare its Scorers
        saved = narrowed(run if isinstance(run, Run) else read_run(as_path(run)), names)
        submission = submission_of(saved, model, revision, seen or {}, share_embeddings)
    text = submission.model_dump_json(indent=1) + "\n"
    if len(text.encode()) > MAX_BYTES:
        raise OptionError(f"The submission exceeds the limit of {MAX_BYTES // 2**20} MB. Split it with --tasks.")
    write_text(file, text, public=True)
    return Submitted(submission, {name: t.setup.stamps for name, t in saved.tasks.items() if t.setup.stamps})


def verify(submission: Place, *, tasks: Names | None = None, quiet: bool = False, **options: Any) -> Run:
    """Recompute a submission's scores from its replies and your own data, and return it as a run.

    Parameters
    ----------
    submission : path
    tasks : str or list of str, optional
        The YAML files of your own tasks.
    **options
        The `data_dir` that it is verified on, and any judge.

    Raises
    ------
    MedtasksError
        If its scores do not follow from its replies. The message names the first cause.
    """
    if not all(map(is_yaml, names := as_names(tasks))):
        raise OptionError("A submission is verified whole. Here --tasks takes only the YAML files of your own tasks.")
    with silenced(quiet):
        return Verifier.of(names, as_options(options)).verify(as_path(submission))
