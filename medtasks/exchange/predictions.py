"""Scores replies that were made outside the harness."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.files import read_text
from medtasks.core.item import Item
from medtasks.core.notices import Notice
from medtasks.core.reply import Finish, Reply
from medtasks.exchange.export_record import ITEMS, from_items, from_record, read_record, refuse_other_input
from medtasks.exchange.hiding import hidden_ids
from medtasks.exchange.rows import Rows, match
from medtasks.protocol.catalog import prepare_tasks, select
from medtasks.protocol.pipeline import Pipeline, Prepared
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.base import Scorer
from medtasks.scoring.protocols import candidates, check_external
from medtasks.sources.layout import inside
from medtasks.sources.rows import Row, as_number
from medtasks.sources.tables import FRAME

if TYPE_CHECKING:
    from pandas import DataFrame

_MAX_REPLY_FILE_BYTES = 50 * 2**20
_CHARACTERS_A_TOKEN = (
    32  # of a task's budget, several times what text has: parsing takes time, and an entry gets no more
)
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("", "unknown"), "unknown"),
    **dict.fromkeys(("stop", "eos", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens"), "length"),
    **dict.fromkeys(("refused", "refusal", "content_filter"), "refused"),
}


def score_predictions(
    predictions: "Path | DataFrame",
    tasks: Sequence[str] | None,
    options: Mapping[str, Any],
    limit: float | None = None,
    shots: int | None = None,
    export: Path | None = None,
) -> Run:
    """Return the run that a file or a DataFrame of predictions makes.

    With `export`, the tasks and their settings are that folder's, and any that are given must agree with them. A file
    that lies in an export's folder is scored against that export.
    """
    if isinstance(predictions, Path) and not predictions.is_file():
        raise DataError(f"Cannot read {predictions}: there is no such file. Check the path.")
    export = export or _export_around(predictions, tasks)
    record = read_record(export) if export else None
    if export and record:
        prepared = [
            (p, _of_split(t, record.split)) for p, t in from_record(record, export, tasks, options, limit, shots)
        ]
    elif export:
        prepared = from_items(export, tasks, options, limit, shots)
    elif tasks:
        prepared = [(each, _with_assumptions(task)) for each, task in prepare_tasks(tasks, options, limit, shots)]
    else:
        raise OptionError("--predictions needs --tasks or --export, so that missing rows can be told from others'.")
    table = Rows.read(predictions, [name for _, task in prepared if (name := task.setup.facts.get("id_column"))])
    if record and record.hides_answers and not table.column("id"):
        raise DataError(f"{table.origin} has no column `id`. Name each item by the `id` that {ITEMS} gives it.")
    rows = table.by_task([pipeline.spec.name for pipeline, _ in prepared])
    runs = {p.spec.name: _task_run(table, rows[p.spec.name], p, task) for p, task in prepared}
    return Run.from_harness(Path("predictions") if table.origin is FRAME else table.origin, runs, {})


def _export_around(predictions: "Path | DataFrame", tasks: Sequence[str] | None) -> Path | None:
    if not isinstance(predictions, Path) or not (record := read_record(predictions.parent)):
        return None
    exported = {task.task.name for task in record.tasks}
    named = exported & set(tasks or ()) or select(tasks or ()).tasks.keys()
    return None if tasks and exported.isdisjoint(named) else predictions.parent


def _with_assumptions(task: Prepared) -> Prepared:
    """State the settings that nothing confirms. It is a warning where the seed decides which letter is right."""
    setup = task.setup
    message = (
        f"No export was named, so the predictions are assumed to answer version {setup.task.version} of the task with "
        f"seed={setup.options['seed']}, control={setup.options['control']} and {setup.shots} examples. "
        "Pass --export DIR to take the settings from the export."
    )
    return task.with_notices(Notice.of("assumed_settings" if "options" in setup.scorer().methods else "data", message))


def _of_split(task: Prepared, split: str) -> Prepared:
    if split == "test":
        return task
    return task.with_notices(Notice.of("other_split", f"These are the items of the {split} split, not of the test."))


def _task_run(table: Rows, rows: Sequence[Row], pipeline: Pipeline, task: Prepared) -> TaskRun:
    whose = f"{table.origin}: the ids for {pipeline.spec.name}"
    if task.setup.challenge:
        items = hidden_ids(task.items)
        matched = _of_an_entry(rows, items, whose, _CHARACTERS_A_TOKEN * pipeline.spec.max_gen_toks)
    else:
        items = {item.id: item for item in task.items}
        skipped = [name for id_ in task.setup.skipped for name in (id_, pipeline.cases[id_].source_id) if name]
        matched = match(rows, items, whose, [*skipped, *pipeline.hooks.untested_ids()])
    if spare := len(rows) - len(matched):
        note = f"{spare:,} predictions are for rows that are not tested, and were passed over."
        task = task.with_notices(Notice.of("data", note))
    reply, finish = table.column("reply"), table.column("finish")
    labels = _label_columns(table, pipeline.scorer, task)
    replies = []
    for row, item in zip(matched, items.values(), strict=True):
        refuse_other_input(row, item)
        is_numeric = labels and not (reply and row[reply])
        text = _probabilities(row, labels) if is_numeric else _reply(row, reply)
        replies.append((item.id, Reply(text, row.choice(finish, _FINISHES) if finish else "unknown")))
    return _joined(task, replies, table.origin)


def _of_an_entry(rows: Sequence[Row], items: Mapping[str, Item[Any]], whose: str, longest: int) -> list[Row]:
    """Match a challenge's rows by their exported ids alone, so that no error tells what the entrant was not given."""
    for row in rows:
        if not row["id"]:
            raise DataError(f"{row.place} has no `id`. Name each item by the `id` that {ITEMS} gives it.")
        if (length := max(map(len, row.cells.values()))) > longest:
            raise DataError(
                f"{row.place} has a cell of {length:,} characters, and this task takes {longest:,} at most."
            )
    anonymous = {id_: replace(item, source_id=None) for id_, item in items.items()}
    bare = [replace(row, cells={**row.cells, "source_id": ""}) for row in rows]
    return match(bare, anonymous, whose, remedy=f"Give one row for each `id` of {ITEMS}.")


def _joined(task: Prepared, replies: Sequence[tuple[str, str]], origin: Path) -> TaskRun:
    scorer = task.setup.scorer()
    run = TaskRun.joined(task, [(id_, _content(r, origin, scorer.reply_files)) for id_, r in replies], str(origin))
    check_external(scorer, run.items, run.replies)
    return run


def _label_columns(table: Rows, scorer: Scorer[Any, Any], task: Prepared) -> dict[str, str]:
    """Return each label's column of probabilities, or nothing if the rows give replies."""
    labels = () if "options" in scorer.methods else candidates(scorer, task.items[0].gold)
    own = task.setup.facts.get("label_columns", {})  # as the user's table names them
    found = {
        label: column for label in labels if (column := table.column(own.get(label, label)) or table.column(label))
    }
    if len(found) == len(labels) or table.column("reply"):
        return found if len(found) == len(labels) else {}
    raise DataError(
        f"{table.origin} needs the column `reply`, or a column of probabilities for each label. It lacks "
        f"{some((repr(label) for label in labels if label not in found), 20)}, and has "
        f"{some(map(repr, table.columns), 50)}. Correct the header."
    )


def _probabilities(row: Row, columns: Mapping[str, str]) -> str:
    """Return a row's probabilities as a reply. A row with none is an empty reply, which is counted as unread."""
    if not any(row[column] for column in columns.values()):
        return ""
    return json.dumps({label: _probability(row, column) for label, column in columns.items()})


def _probability(row: Row, column: str) -> float:
    cell = {"true": "1", "false": "0"}.get(row[column].lower(), row[column])
    number = as_number(cell.removesuffix("%").rstrip())
    if number is not None and cell.endswith("%"):
        number /= 100
    if number is None or not 0 <= number <= 1:
        raise row.error(column, "a probability from 0 to 1")
    return number


def _reply(row: Row, column: str | None) -> str:
    """Return a row's reply. A null, for a call that failed, is an empty one."""
    if column is None or column not in row.cells:
        raise DataError(f"{row.place}: reply is missing. The row has {some(map(repr, row.cells), 20)}. Add it.")
    return row.cells[column]


def _content(reply: str, predictions: Path, suffixes: tuple[str, ...]) -> str:
    """Return a reply, or the content of the file that it names beside the predictions."""
    if "\n" in reply.strip() or not reply.strip().lower().endswith(suffixes):
        return reply
    path = inside(predictions.parent, reply, str(predictions))
    return Reply.of(reply).with_text(read_text(path, _MAX_REPLY_FILE_BYTES))
