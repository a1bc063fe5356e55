"""What is made outside the harness: a model's replies, which are scored here, and a tool's scores of each item."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.files import read_text, write_json_lines
from medtasks.core.item import IMAGE_MARK, Item
from medtasks.core.notices import Notice, notify
from medtasks.core.reply import Finish, Reply
from medtasks.exchange.hiding import hidden_ids
from medtasks.exchange.rebuild import ITEMS, read_record, rebuild_export, refuse_conflicts, refuse_other_input
from medtasks.parsing import parse_choice
from medtasks.parsing.findings import parse_scores
from medtasks.protocol.catalog import catalog, open_task, prepare_tasks, select
from medtasks.protocol.pipeline import Pipeline, Prepared, read_exported_id
from medtasks.protocol.setup import scorer_type
from medtasks.runs.rows import KEYS, Rows, matches
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.choice import Choice
from medtasks.scoring.labels import Labels
from medtasks.scoring.protocols import candidates, check_external
from medtasks.scoring.report import ReportScorer
from medtasks.sources.layout import inside
from medtasks.sources.rows import Row, as_number, one_spelling
from medtasks.sources.tables import FRAME

if TYPE_CHECKING:
    from pandas import DataFrame

_MAX_REPLY_FILE_BYTES = 50 * 2**20
_CHARACTERS_A_TOKEN = 32  # several times what text has: parsing takes time, and an entry gets no more
_TEXTS = ("reference", "candidate", "reply")  # of `score --pairs`, whose file may come back with a column added
_BLANK = ("", "nan", "na", "n/a", "null")
_SPLITS = {"test": "test", "testing": "test"} | dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val")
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
    if export:
        prepared = rebuild_export(export, tasks, options, limit, shots)
    elif tasks:
        prepared = prepare_tasks(tasks, options, limit, shots)
    else:
        raise OptionError("--predictions needs --tasks or --export, so that missing rows can be told from others'.")
    table = Rows.read(predictions, [name for _, task in prepared if (name := task.setup.facts.get("id_column"))])
    if any(task.setup.challenge for _, task in prepared) and not table.column("id"):
        raise DataError(f"{table.origin} has no column `id`. Name each item by the `id` that {ITEMS} gives it.")
    rows = table.by_task([pipeline.spec.name for pipeline, _ in prepared])
    runs = {}
    for pipeline, task in prepared:
        own = rows[name := pipeline.spec.name]
        stated = _stated_settings([row for row in own if read_exported_id(row["id"])[0] in pipeline.cases])
        current = pipeline.options | {"shots": task.setup.shots}
        settled = current.keys() if export else {*options, *(() if shots is None else ["shots"])}
        refuse_conflicts(stated, {key: current[key] for key in stated if key in settled}, str(table.origin))
        if not stated.items() <= current.items():
            pipeline = open_task(pipeline.spec, {**options, **stated})
            task = pipeline.prepare(pipeline.first(limit), stated.get("shots", shots))
        runs[name] = _task_run(table, own, pipeline, task if export else _with_assumptions(task))
        if "seed" not in {*settled, *stated}:
            _refuse_letters(table, own, pipeline, runs[name])
    return Run.from_harness(Path("predictions") if table.origin is FRAME else table.origin, runs, {})


def _export_around(predictions: "Path | DataFrame", tasks: Sequence[str] | None) -> Path | None:
    if not isinstance(predictions, Path) or not (record := read_record(predictions.parent)):
        return None
    exported = {task.task.name for task in record.tasks}
    named = exported & set(tasks or ()) or select(tasks or ()).tasks.keys()
    return None if tasks and exported.isdisjoint(named) else predictions.parent


def _stated_settings(rows: Sequence[Row]) -> dict[str, Any]:
    """Return the seed, control and shots that the rows' ids carry, on which they must agree."""
    first = read_exported_id(rows[0]["id"])[1] if rows else {}
    if other := next((row for row in rows if read_exported_id(row["id"])[1] != first), None):
        raise DataError(
            f"{other.place} has an id of another export than {rows[0].unit} {rows[0].line}. Score each alone."
        )
    return first


def _with_assumptions(task: Prepared) -> Prepared:
    setup = task.setup
    message = (
        f"No export was named, so the predictions are taken to answer version {setup.task.version} of the task with "
        f"seed={setup.options['seed']}, control={setup.options['control']} and {setup.shots} examples."
    )
    return task.with_notices(Notice.of("data", message))


def _refuse_letters(table: Rows, rows: Sequence[Row], pipeline: Pipeline, run: TaskRun) -> None:
    """Refuse letters where neither an exported id nor the prompt says in what order the options stood."""
    if "options" not in pipeline.scorer.methods:
        return
    if all(IMAGE_MARK in row["prompt"] for row in rows):  # `refuse_other_input` has checked those
        return
    letters = {letter: f"#{letter * 9}" for letter in candidates(pipeline.scorer, run.items[0].gold)}
    written = (reply for reply in run.replies if not reply.startswith("{"))
    if any(parse_choice(reply, letters) for reply in written) and pipeline.order_matters:
        raise OptionError(
            f"{table.origin} answers {pipeline.spec.name} by letter, and the seed decides which option has which. Name "
            f"the export with --export, or its seed with --metadata seed=N; the default is {pipeline.options['seed']}."
        )


def _task_run(table: Rows, rows: Sequence[Row], pipeline: Pipeline, task: Prepared) -> TaskRun:
    whose = f"{table.origin}: the ids for {pipeline.spec.name}"
    if task.setup.challenge:
        items = hidden_ids(task.items)
        matched = _of_an_entry(rows, items, whose, _CHARACTERS_A_TOKEN * pipeline.spec.max_gen_toks)
    else:
        items = {item.id: item for item in task.items}
        skipped = [name for id_ in task.setup.skipped for name in (id_, pipeline.cases[id_].source_id) if name]
        split = len({row["id"] or row["source_id"] for row in rows}) < len(rows) and table.column("split")
        own = [row for row in rows if split and _SPLITS.get(row[split].lower()) == pipeline.options["split"]]
        matched = matches(own or rows, items, whose, lambda: [*skipped, *pipeline.untested_ids()])
    if spare := len(rows) - len(matched):
        note = f"{spare:,} predictions are for rows that are not tested, and were passed over."
        task = task.with_notices(Notice.of("data", note))
    reader, scorer, replies = _Reader(table, task), task.setup.scorer(), []
    for id_, item in items.items():
        refuse_other_input(matched[id_], item)
        replies.append((item.id, _content(reader.reply(matched[id_], item.gold), table.origin, scorer.reply_files)))
    run = TaskRun.joined(task, replies, str(table.origin))
    check_external(scorer, run.items, run.replies)
    return run


def _of_an_entry(rows: Sequence[Row], items: Mapping[str, Item[Any]], whose: str, longest: int) -> dict[str, Row]:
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
    return matches(bare, anonymous, whose, remedy=f"Give one row for each `id` of {ITEMS}.")


class _Reader:
    """Makes a reply of a row's text, or of its numbers for each label or class."""

    def __init__(self, table: Rows, task: Prepared) -> None:
        self._reply, self._finish = table.column("reply"), table.column("finish")
        classes: Mapping[str, str] = task.setup.facts.get("class_labels", {})  # as the user's table spells them
        self._classes = {one_spelling(label): text for label, text in classes.items()}
        names = list(dict.fromkeys(name for item in task.items for name in _names(item.gold)))
        aliases = task.setup.facts.get("label_columns") or {text: label for label, text in classes.items()}
        self._columns = table.score_columns(names[: len(table.columns) + 100], aliases)
        lacking = [name for name in names if name not in self._columns]
        # Of two classes, one's probability gives the other's.
        self._is_binary = len(names) == 2 and len(lacking) == 1 and isinstance(task.items[0].gold, Choice)
        if lacking and self._reply:
            self._columns = {}
        elif lacking and not self._is_binary:
            raise DataError(
                f"{table.origin} needs the column `reply`, or a column of numbers for each label or class. It lacks "
                f"{some(map(repr, lacking), 20)}, and has {some(map(repr, table.columns), 50)}. Correct the header."
            )

    def reply(self, row: Row, gold: Any) -> Reply:
        """A blank reply counts as wrong, as does a row whose `finish` tells of a failure. Other gaps are refused."""
        finish, names = row.choice(self._finish, _FINISHES) if self._finish else "unknown", _names(gold)
        if self._columns and not (self._reply and row[self._reply]):
            numbers = {name: _number(row, self._columns[name]) for name in names if name in self._columns}
            text = json.dumps(self._completed(row, numbers, names) if self._is_binary else numbers)
            text = "" if self._reply and set(numbers.values()) == {None} else text
        elif self._reply and self._reply in row.cells:
            text = row.cells[self._reply]
            is_own = not self._classes or text.strip().upper() in gold.options or text.strip() in names
            text = text if is_own else self._classes.get(one_spelling(text.strip()), text)
        else:
            raise DataError(f"{row.place}: reply is missing. The row has {some(map(repr, row.cells), 20)}. Add it.")
        if names and finish not in ("refused", "length") and (given := parse_scores(text, names)) is not None:
            known = gold.present if isinstance(gold, Labels) else dict.fromkeys(names, True)
            if gaps := [name for name in names if name not in given and known[name] is not None]:
                raise DataError(
                    f"{row.place}: {some(gaps)} is empty, null or NaN. Give a number. If the model failed here, "
                    "write `refused` in a column `finish`, and it counts as wrong."
                )
        return Reply(text, finish)

    def _completed(self, row: Row, numbers: Mapping[str, float | None], names: Sequence[str]) -> dict[str, Any]:
        [(given, share)] = numbers.items()
        if share is not None and not 0 <= share <= 1:
            raise row.error(self._columns[given], "a probability from 0 to 1, unless both classes have a column")
        return {name: share if name == given or share is None else 1 - share for name in names}


def _names(gold: Any) -> tuple[str, ...]:
    """Return the labels or classes that a row may give numbers for."""
    if isinstance(gold, Choice):
        return tuple(gold.options.values())
    return tuple(gold.present) if isinstance(gold, Labels) else ()


def _number(row: Row, column: str) -> float | None:
    cell = row[column].lower()
    if cell in _BLANK:
        return None
    if (number := as_number({"true": "1", "false": "0"}.get(cell, cell).removesuffix("%").rstrip())) is None:
        raise row.error(column, "a number, such as a probability")
    return number / (100 if cell.endswith("%") else 1)


def _content(reply: str, predictions: Path, suffixes: tuple[str, ...]) -> str:
    """Return a reply, or the content of the file that it names beside the predictions."""
    if "\n" in reply.strip() or not reply.strip().lower().endswith(suffixes):
        return reply
    path = inside(predictions.parent, reply, str(predictions))
    return Reply.of(reply).with_text(read_text(path, _MAX_REPLY_FILE_BYTES))


def with_item_scores(run: Run, scores: "Path | DataFrame") -> Run:
    """Return a run with a metric for each column of scores. Every item needs a row, though a cell may be blank."""
    table = Rows.read(scores)
    columns = [column for column in table.columns if column not in KEYS and column.lower() not in _TEXTS]
    if texts := [column for column in columns if all(as_number(row[column]) is None for row in table.rows)]:
        notify("unused_input", f"{table.origin}: these columns hold no number, and are passed over: {some(texts, 50)}.")
    if not (columns := sorted(set(columns) - set(texts))):
        raise DataError(f"{table.origin} has no column of scores beside {', '.join(table.columns)}. Add one.")
    named, metrics = {row["task"].lower() for row in table.rows}, _metric_names(columns, table.origin)
    tasks = dict(run.tasks)
    for name, rows in table.by_task([name for name in tasks if name.lower() in named] or tasks).items():
        task, outside = tasks[name], dict(tasks[name].outside)
        matched = matches(rows, {item.id: item for item in task.items}, f"{table.origin}: the ids for {name}").values()
        for metric, column in metrics.items():
            values = np.array([np.nan if row[column].lower() in _BLANK else row.number(column) for row in matched])
            if not np.isnan(values).all():
                outside[metric] = values
        try:
            scored = replace(task.scored, outside={}).with_outside(outside)
        except DataError as error:
            raise DataError(f"{table.origin}: {error}") from error
        tasks[name] = replace(task, outside=outside, saved=None, consulted=scored.consulted)
    return replace(run, tasks=tasks)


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
        for name, task in tasks.items()
        for item, answer in zip(task.items, task.scored.answers, strict=True)
    ]
    write_json_lines(path, rows)
    return len(rows)
