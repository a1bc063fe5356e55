"""What a benchmark makes of several runs together. Commands and the report come here, and name no benchmark."""

from collections.abc import Callable, Sequence

from medtasks.analysis.tables import Chart, Table
from medtasks.benchmarks.crossmed.results import tables as crossmed
from medtasks.benchmarks.crossmed.results.merge import are_targets, merge_targets, with_targets_merged
from medtasks.benchmarks.crossmed.results.models import base_name, crossmed_tasks
from medtasks.core.errors import OptionError
from medtasks.runs.run import Run


def merged(runs: Sequence[Run]) -> Run | None:
    """Return the one run of which these are the parts, or None if they are not parts. Faulty parts are refused."""
    are_parts = len(runs) > 1 and not _is_a_study(runs) and are_targets(runs)
    return merge_targets(runs) if are_parts else None


def with_parts_merged(runs: Sequence[Run]) -> list[Run]:
    """Return the runs, with each whole set of parts as one. Parts that `merged` would refuse stay as they are."""
    return list(with_targets_merged(runs))


def summary(runs: Sequence[Run]) -> list[Table]:
    """Return the tables that `score` prints for a study, or none if these runs are no study."""
    if not _is_a_study(runs):
        return []
    if not (scores := crossmed.score_table(runs)).rows:
        raise OptionError("These runs have no conditions to compare: they are controls, or declare no training set.")
    return [table for table in (*crossmed.pivots(scores), crossmed.model_table(runs)) if table.rows]


def tables(runs: Sequence[Run], shown: Callable[[str], str] = str) -> list[Table]:
    """Return the report's tables, some of which may have no rows. `shown` turns a model's name or path into a cell."""
    return [crossmed.score_table(runs, shown), crossmed.model_table(runs, shown)]


def findings(made: Sequence[Table]) -> list[str]:
    """Return the answer to each paper's own question, from what `tables` returned."""
    _, by_model = made
    return list(crossmed.findings(by_model))


def charts(runs: Sequence[Run]) -> list[Chart]:
    """Return the charts that these runs call for, with all their models together. One run is enough."""
    return list(crossmed.charts(runs))


def _is_a_study(runs: Sequence[Run]) -> bool:
    """Whether the runs differ in condition, or are several models' runs that each hold several conditions."""
    if any(run.tasks.keys() != crossmed_tasks(run).keys() for run in runs):
        return False
    kinds = {frozenset((name, task.setup.options["fraction"]) for name, task in run.tasks.items()) for run in runs}
    return len(kinds) > 1 or (all(len(run.tasks) > 1 for run in runs) and len(set(map(base_name, runs))) > 1)
