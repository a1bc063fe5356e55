"""Rows made outside medtasks, such as predictions or scores, matched to the items that they name."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from medtasks.core.errors import DataError, some
from medtasks.core.item import Item
from medtasks.core.notices import notify
from medtasks.protocol.pipeline import read_exported_id
from medtasks.runs.task_run import refuse_ids
from medtasks.sources.rows import Row, one_spelling
from medtasks.sources.tables import column_key, read_every_column

if TYPE_CHECKING:
    from pandas import DataFrame

KEYS = ("task", "id", "source_id")
_SCORE_WORDS = ("probability", "prob", "proba", "score", "logit", "p", "prediction", "pred")


@dataclass(frozen=True)
class Rows:
    """A table whose rows name items. Its columns `task`, `id` and `source_id` are spelt so, however they were saved."""

    rows: Sequence[Row]
    columns: Sequence[str]

    @classmethod
    def read(cls, table: "Path | DataFrame", id_columns: Collection[str] = ()) -> Self:
        """Read JSON Lines, CSV, a workbook, Parquet or a DataFrame. `id_columns` are other names for `source_id`."""
        rows = list(read_every_column(table, ["id", "source_id", *id_columns]))
        if not rows:
            raise DataError("The DataFrame has no rows.")
        found = {column_key(column): column for column in dict.fromkeys(c for row in rows for c in row.cells)}
        renamed = {found[column_key(key)]: key for key in KEYS if column_key(key) in found}
        if "source_id" not in renamed.values():
            others = [found[key] for key in map(column_key, id_columns) if key in found and found[key] not in renamed]
            renamed |= dict.fromkeys(others[:1], "source_id")
        if any(old != new for old, new in renamed.items()):
            rows = [replace(row, cells={renamed.get(c, c): cell for c, cell in row.cells.items()}) for row in rows]
        return cls(rows, [renamed.get(column, column) for column in found.values()])

    @property
    def origin(self) -> Path:
        return self.rows[0].path

    def column(self, name: str) -> str | None:
        """Return the column that has this name in any case and spacing."""
        return next((column for column in self.columns if column_key(column) == column_key(name)), None)

    def score_columns(self, labels: Collection[str], aliases: Mapping[str, str]) -> dict[str, str]:
        """Return the column of each label that has one, under its name or its alias in the user's table.

        A column such as `prob_Edema` comes before `Edema`, which beside it would be the truth.
        """
        taken, found = {column_key(name) for name in (*labels, *aliases.values())}, {}
        for label in labels:
            names = [aliases.get(label, label), label]
            forms = [(w + n, n + w) for w in _SCORE_WORDS for n in (*names, *[""] * (len(labels) == 1))]
            marked = [name for pair in forms for name in pair if column_key(name) not in taken]
            if column := next(filter(None, map(self.column, [*marked, *names])), None):
                found[label] = column
        return found

    def by_task(self, names: Collection[str]) -> dict[str, list[Row]]:
        """Return each named task's rows. A row needs no `task` where one is named."""
        spelt, found = {name.lower(): name for name in names}, defaultdict(list)
        for row in self.rows:
            if not row["task"] and len(names) > 1:
                raise DataError(f"{row.place} names no task, and {len(names)} are scored. Add the column `task`.")
            found[row["task"].lower() or next(iter(spelt))].append(row)
        if others := found.keys() - spelt.keys():
            notify(
                "unused_input",
                f"{self.origin} also has rows for {some(sorted(others), 20)}, which --tasks does not name.",
            )
        return {name: found[key] for key, name in spelt.items()}


def matches(
    rows: Iterable[Row],
    items: Mapping[str, Item[Any]],
    whose: str,
    untested: Callable[[], Iterable[str]] = tuple,
    remedy: str | None = None,
    partial: bool = False,
) -> dict[str, Row]:
    """Return the row of each of `items`, under its id and in their order.

    Rows that name one of `untested` are passed over. If `partial`, so is any unknown row, and an item may lack one.
    """
    by_source, spare = defaultdict(list), cache(lambda: set(map(one_spelling, untested())))
    for key, item in items.items():
        if item.source_id:
            by_source[one_spelling(item.source_id)].append(key)
    found: dict[str, Row] = {}
    unknown, repeated, uses_source_ids = set(), set(), False
    for row in rows:
        name = read_exported_id(row["id"])[0] or row["source_id"]
        if not name:
            raise DataError(f"{row.place} has no id or source_id. Add one, or remove the row.")
        if (id_ := _named_item(row, items, by_source)) is None:
            if spare().isdisjoint(map(one_spelling, (name, row["source_id"]))):
                unknown.add(row["source_id"] or name)
        elif found.setdefault(id_, row) is not row:
            repeated.add(name)
        uses_source_ids |= not row["id"] or id_ not in (None, name.lower())
    missing = [(uses_source_ids and item.source_id) or id_ for id_, item in items.items() if id_ not in found]
    if partial and found:
        unknown, missing = set(), []
    if not {one_spelling(name).lstrip("0") for name in unknown}.isdisjoint(name.lstrip("0") for name in missing):
        remedy = "Some differ only in leading zeros. Keep the ids as text; in pandas, read them with dtype=str."
    refuse_ids(whose, remedy, unknown=sorted(unknown), repeated=sorted(repeated), missing=missing)
    return {id_: found[id_] for id_ in items if id_ in found}


def _named_item(row: Row, items: Mapping[str, Item[Any]], by_source: Mapping[str, list[str]]) -> str | None:
    """Return the id of a row's item. A column `id` may hold source ids too, as a data set's tables often call them."""
    id_, source = read_exported_id(row["id"])[0].lower(), row["source_id"]
    if id_ in items:
        own = items[id_].source_id
        if source and own and one_spelling(source) != one_spelling(own):
            raise DataError(f"{row.place}: the item {id_} is {own!r}, not {source!r}. Are the columns out of step?")
        return id_
    name = source or row["id"]
    found = by_source.get(one_spelling(name), [])
    if len(found) > 1 and len(found := [each for each in found if items[each].source_id == name]) != 1:
        raise DataError(
            f"{row.place}: several items have the source_id {name!r}. Name the item by the `id` that "
            "`medtasks export` gives it."
        )
    return found[0] if found else None
