"""Scores from outside tools: the pairs of reports that such a tool reads, and the scores that it gives each item."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from medtasks.core.errors import DataError, OptionError
from medtasks.core.files import write_json_lines
from medtasks.core.notices import notify
from medtasks.protocol.catalog import catalog
from medtasks.protocol.setup import scorer_type
from medtasks.runs.rows import KEYS, Rows
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.base import Statistics
from medtasks.scoring.report import ReportScorer
from medtasks.sources.rows import Row, as_number

if TYPE_CHECKING:
    from pandas import DataFrame

_TEXTS = ("reference", "candidate", "reply")  # of `score --pairs`, whose file may come back with a column added
_BLANK = ("", "nan", "na", "n/a")


def with_item_scores(run: Run, scores: "Path | DataFrame") -> Run:
    """Return a run with a metric for each column of scores. Every item needs a row, though a cell may be blank."""
    table = Rows.read(scores)
    columns = [column for column in table.columns if column not in KEYS and column.lower() not in _TEXTS]
    if texts := [column for column in columns if all(as_number(row[column]) is None for row in table.rows)]:
        notify(
            "unused_input", f"{table.origin}: these columns hold no number, and are passed over: {', '.join(texts)}."
        )
    if not (columns := sorted(set(columns) - set(texts))):
        raise DataError(f"{table.origin} has no column of scores beside {', '.join(table.columns)}. Add one.")
    named = {row["task"].lower() for row in table.rows}
    tasks = {name: task for name, task in run.tasks.items() if name.lower() in named} or run.tasks
    matched = table.matched({name: task.items for name, task in tasks.items()})
    names = _metric_names(columns, table.origin)
    changed = {name: _with(tasks[name], _read(rows, names), table.origin) for name, rows in matched.items()}
    return replace(run, tasks={**run.tasks, **changed})


def _metric_names(columns: Sequence[str], origin: Path) -> dict[str, str]:
    """Return each column by the name of its metric, which is its own in lower case and with underscores."""
    built_in = {metric.name for spec in catalog().tasks.values() for metric in scorer_type(spec).metrics}
    names: dict[str, str] = {}
    for column in columns:
        name = re.sub(r"\W+", "_", column.lower()).strip("_")
        if name in built_in:
            raise DataError(f"{origin}: {column!r} is the name of a built-in metric. Rename it, such as my_{name}.")
        if not name or names.setdefault(name, column) != column:
            raise DataError(f"{origin}: the column {column!r} needs a name of its own, in letters. Rename it.")
    return names


def _read(rows: Sequence[Row], names: dict[str, str]) -> Statistics:
    def score(row: Row, column: str) -> float:
        return np.nan if row[column].lower() in _BLANK else row.number(column)

    columns = {name: np.array([score(row, column) for row in rows], float) for name, column in names.items()}
    return {name: column for name, column in columns.items() if not np.isnan(column).all()}


def _with(task: TaskRun, scores: Statistics, origin: Path) -> TaskRun:
    outside = {**task.outside, **scores}
    try:
        scored = replace(task.scored, outside={}).with_outside(outside)
    except DataError as error:
        raise DataError(f"{origin}: {error}") from error
    return replace(task, outside=outside, saved=None, consulted=scored.consulted)


def write_pairs(run: Run, path: Path) -> int:
    """Save JSON Lines rows of task, id, reference and candidate, and return their number.

    Neither text is cleaned. An unread reply stays, as an empty candidate, so that it still counts against the model.
    """
    tasks = {name: task for name, task in run.tasks.items() if isinstance(task.setup.scorer(), ReportScorer)}
    if not tasks:
        raise OptionError(f"{run.origin} has no report task, so it has no pairs. `medtasks list` shows them.")
    if any(item.credentialed for task in tasks.values() for item in task.items):
        notify("credentialed", f"{path} holds credentialed reports. Send it to no outside service.")
    rows = [
        {"task": name, "id": item.id, "reference": item.gold.text, "candidate": answer or ""}
        for name, scored in ((name, task.scored) for name, task in tasks.items())
        for item, answer in zip(scored.items, scored.answers, strict=True)
    ]
    write_json_lines(path, rows)
    return len(rows)
