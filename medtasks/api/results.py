"""Public functions that score, open, compare, publish and submit results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args, overload

from medtasks.analysis import comparison
from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.replicates import Replicates, group_replicates
from medtasks.analysis.tables import Table
from medtasks.api.arguments import (
    Names,
    Place,
    Runs,
    as_list,
    as_names,
    as_narrowed,
    as_options,
    as_path,
    as_runs,
    as_saved,
    without_files,
)
from medtasks.benchmarks import studies
from medtasks.core.errors import OptionError
from medtasks.core.files import write_text
from medtasks.core.messages import silenced
from medtasks.exchange.predictions import score_predictions, with_item_scores, write_pairs
from medtasks.exchange.submission import MAX_BYTES, Submission, submission_of
from medtasks.exchange.verification import Verifier
from medtasks.runs.identity import Seen
from medtasks.runs.run import Run, require_empty

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Study:
    """Several saved runs that are not parts of one, as `score` returns them."""

    runs: Sequence[Run]  # those that stand alone
    replicates: Sequence[Replicates] = ()
    tables: Sequence[Table] = ()  # a benchmark's own, such as CrossMed's conditions


@overload
def score(tasks: Names | None, predictions: "Place | DataFrame", **keywords: Any) -> Run: ...
@overload
def score(tasks: Names | None = None, predictions: None = None, *, runs: Runs, **keywords: Any) -> Run | Study: ...
def score(
    tasks: Names | None = None,
    predictions: "Place | DataFrame | None" = None,
    *,
    runs: Runs = (),
    limit: float | None = None,
    num_fewshot: int | None = None,
    export: Place | None = None,
    replicates: bool = False,
    readers: "Place | DataFrame | Sequence[Place] | None" = None,
    item_scores: Place | None = None,
    pairs: Place | None = None,
    out: Place | None = None,
    name: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Run | Study:
    """Score replies that were made elsewhere, or saved runs, with no model.

    Parameters
    ----------
    tasks : str or list of str, optional
        As for `evaluate`. It is not needed with `export` or `runs`.
    predictions : path or DataFrame, optional
        JSON Lines or CSV. A row names its item by `id` or `source_id`, and gives a `reply` or, for labels or classes,
        a column of probabilities or ranking scores for each.
    runs : Run, path or list of them, optional
        Saved runs, in place of `predictions`. `options` then rescore them.
    export : path, optional
        The export that the predictions answer. Its tasks and settings are used.
    replicates : bool, default False
        Average the runs, though their checkpoints differ. Runs that differ in `seed` alone always are.
    readers : path, DataFrame or list of paths, optional
        People's calls, to set beside the model. `Run.against_readers` has their form, and returns the comparison.
    item_scores : path, optional
        Scores that were made elsewhere, with a row for each item. Each becomes a metric.
    pairs : path, optional
        A file in which to save written reports beside their references.
    limit, num_fewshot, out, name, quiet, **options
        As for `evaluate`. Among the options are `split="val"`, and `thresholds_from` with `at`.

    Returns
    -------
    Run or Study
        A `Study` for several runs, unless they are the parts of one, as CrossMed's targets are.

    Examples
    --------
    >>> items = medtasks.load_task("multimed_breast_cancer", data_dir=root).items()
    >>> run = medtasks.score("multimed_breast_cancer", items[["id"]].assign(reply=items["target"]), data_dir=root)
    >>> run.results["multimed_breast_cancer"]["accuracy"]
    100.0
    """
    saved, names, options = as_list(runs), as_names(tasks), as_options(options)
    given = as_path(predictions) if isinstance(predictions, str | PathLike) else predictions
    if bool(saved) == (given is not None) or (export and saved):
        raise OptionError("Give either a RUN, or --predictions with --tasks or --export.")
    if saved and (limit is not None or num_fewshot is not None):
        raise OptionError("--limit and --num_fewshot cannot change in a saved run. Give them to `lm_eval`.")
    if replicates and len(saved) < 2:
        raise OptionError("--replicates needs two runs or more.")
    if out:
        require_empty(as_path(out))
    folders = [path.parent if path.is_file() else path for path in saved if isinstance(path, Path)]
    _refuse_overwriting([*folders, given, item_scores], [out, pairs])
    with silenced(quiet):
        if validation := options.get("thresholds_from"):
            options["thresholds_from"] = as_saved(validation)
        if given is None:
            scored = [as_saved(each, names).rescored(options) for each in saved]
        else:
            folder = as_path(export) if export else None
            rule: dict[str, Any] = {key: options.pop(key) for key in ("thresholds_from", "at") if key in options}
            scored = [score_predictions(given, names or None, options, limit, num_fewshot, folder).rescored(rule)]
        if not (run := scored[0] if len(scored) == 1 else None if replicates else studies.merged(scored)):
            flags = {"out": out, "pairs": pairs, "item-scores": item_scores, "name": name}
            return _study(scored, replicates, flags | {"readers": readers is not None})
        if readers is not None:
            run = run.with_readers(readers)
        if item_scores:
            run = with_item_scores(run, as_path(item_scores))
        if name:
            run = run.named(name)
        if pairs:
            write_pairs(run, as_path(pairs))
        if out:
            run.save(as_path(out))
        return run


def _refuse_overwriting(inputs: Iterable[object], outputs: Iterable[Place | None]) -> None:
    originals = [as_path(each) for each in inputs if isinstance(each, str | PathLike)]
    for output in map(as_path, filter(None, outputs)):
        if original := next((each for each in originals if output.resolve().is_relative_to(each.resolve())), None):
            raise OptionError(f"Writing {output} would change {original}. Give a path outside it.")


def _study(runs: Sequence[Run], replicates: bool, of_one_run: Mapping[str, object]) -> Study:
    if given := [flag for flag, value in of_one_run.items() if value]:
        raise OptionError(f"--{given[0]} takes one run, and these runs do not merge into one. Score each alone.")
    if not replicates and (tables := studies.summary(runs)):
        return Study([], tables=tables)
    if len({run.origin.resolve() for run in runs}) < len(runs) and all(run.origin.exists() for run in runs):
        raise OptionError("Two of these are the same run. Give each once.")
    groups = group_replicates(runs, replicates)
    averaged = {id(run) for group in groups for run in group.runs}
    return Study([run for run in runs if id(run) not in averaged], groups)


def load_run(path: Place, *, tasks: Names = (), quiet: bool = False, **options: Any) -> Run:
    """Open a saved run, or verify a submission and return it as one.

    Opening a run needs no data, contacts nothing and imports nothing that the run names.

    Parameters
    ----------
    path : path
        The folder that `lm_eval --log_samples --output_path` or `out=` wrote, or a submission's file.
    tasks : str or list of str, optional
        The YAML files of your own tasks. A task whose Scorer is in your own package shows its saved scores without
        them, and needs them to be rescored or compared.
    **options
        For a submission: the `data_dir` that it is verified on, and any judge.

    Examples
    --------
    >>> saved = medtasks.evaluate(lambda prompt, images: "A", "multimed_breast_cancer", data_dir=root, out="runs/a")
    >>> medtasks.load_run("runs/a").results == saved.results
    True
    """
    with silenced(quiet):
        return as_runs(path, tasks, options)[0]


def compare(*runs: Run | Place, tasks: Names = (), quiet: bool = False, **options: Any) -> "DataFrame":
    """Test the paired differences between every two runs. Runs on different items are refused.

    Parameters
    ----------
    *runs : Run or path
        Runs or submissions. Given one, its tasks that hold the same items are compared.
    tasks : str or list of str, optional
        One name that the runs share, or two: the first run's and the second's.
    **options
        As for `load_run`.

    Returns
    -------
    DataFrame
        A row for each pair and main metric: task, first, second, metric, first_value, second_value, difference (the
        first less the second), low, high, p, p_holm, tested, separated, items, patients and notes, which name every
        other way in which the two differ. `p_holm` is corrected over the pairs of models on that task and metric, and
        `verdict` puts it in words. Where the test shows the first to be worse, `worse_by` is the least loss that the
        interval allows. `attrs["unpaired"]` lists the tasks that only one run has.

    Examples
    --------
    >>> a, b = (medtasks.evaluate(lambda *_: x, "multimed_breast_cancer", data_dir=root, name=x) for x in "AB")
    >>> medtasks.compare(a, b)[["first", "second", "metric"]].values.tolist()[0]
    ['A', 'B', 'accuracy']
    """
    with silenced(quiet):
        return comparison.compare(as_runs(runs, tasks, options), without_files(tasks))


def table(
    runs: Runs,
    format: str = "markdown",
    *,
    tasks: Names = (),
    metrics: Names = (),
    replicates: bool = False,
    published: bool = False,
    quiet: bool = False,
    **options: Any,
) -> str:
    """Return a paper's table, with a row for each model and a column for each task.

    Parameters
    ----------
    runs : Run, path or list of them
        Runs or submissions.
    format : {"markdown", "latex", "csv"}, default "markdown"
    tasks : str or list of str, optional
        Only these tasks or groups.
    metrics : str or list of str, optional
        These columns, in place of the headlines.
    replicates : bool, default False
        Average the runs, though their checkpoints differ.
    published : bool, default False
        Add the papers' rows, where the runs follow their protocol on the whole test.
    **options
        As for `load_run`.

    Examples
    --------
    >>> run = medtasks.evaluate(lambda prompt, images: "A", "multimed_breast_cancer", data_dir=root)
    >>> medtasks.table(run).startswith("| Model |")
    True
    """
    from medtasks import report

    with silenced(quiet):
        shown = as_narrowed(runs, tasks, options)
        return report.paper_table(shown, format, metrics=as_names(metrics), replicates=replicates, published=published)


def write_report(
    runs: Runs,
    out: Place,
    *,
    tasks: Names = (),
    include_restricted: bool = False,
    replicates: bool = False,
    figures: Place | None = None,
    items: bool = True,
    published: bool = False,
    quiet: bool = False,
    **options: Any,
) -> list[Path]:
    """Write one offline page for some runs, with its tables beside it. Return the files, the page first.

    Parameters
    ----------
    runs, tasks, replicates, published
        As for `table`.
    out : path
        The page's file, such as "report.html".
    include_restricted : bool, default False
        Add the images and text whose terms do not let them be passed on.
    figures : path, optional
        A folder for PDF and SVG figures.
    items : bool, default True
        False leaves out all item-level data.
    **options
        As for `load_run`. Only pictures under `data_dir`, or else MEDTASKS_DATA, are shown.

    Examples
    --------
    >>> run = medtasks.evaluate(lambda prompt, images: "A", "multimed_breast_cancer", data_dir=root)
    >>> medtasks.write_report(run, "report.html", data_dir=root)[0].name
    'report.html'
    """
    from medtasks import report

    page = as_path(out)
    if page.suffix.lower() not in (".html", ".htm") and not page.is_dir():
        raise OptionError(f"--out names the page, and {page} is no HTML file. Give a name such as report.html.")
    root, folder = (as_path(str(place)) if place else None for place in (options.get("data_dir"), figures))
    with silenced(quiet):
        shown = as_narrowed(runs, tasks, options)
        return report.write_report(
            shown, page, include_restricted, replicates, data_dir=root, figures=folder, items=items, published=published
        )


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
    file = as_path(out)
    is_of_a_run = file.exists() and file.name.startswith(("results_", "samples_"))
    if is_of_a_run or file.is_dir() or file.suffix.lower() == ".gz":
        raise OptionError(f"Cannot write the submission to {file}. Give --out a new file, such as submission.json.")
    for source, answer in (seen or {}).items():
        if answer not in get_args(Seen):
            raise OptionError(f"Cannot use --seen {source}={answer}. Give SOURCE=yes, SOURCE=no or SOURCE=unknown.")
    with silenced(quiet):
        saved = as_saved(run, tasks)
        submission = submission_of(saved, model, revision, seen or {}, share_embeddings)
    text = submission.model_dump_json(indent=1) + "\n"
    if len(text.encode()) > MAX_BYTES:
        raise OptionError(f"The submission exceeds the limit of {MAX_BYTES // 2**20} MB. Split it with --tasks.")
    write_text(file, text, public=True)
    return Submitted(submission, {name: stamps for name in saved.tasks if (stamps := Outcome(saved, name).stamps)})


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
    if without_files(tasks):
        raise OptionError("A submission is verified whole. Here --tasks takes only the YAML files of your own tasks.")
    with silenced(quiet):
        return Verifier.of(as_names(tasks), as_options(options)).verify(as_path(submission))
