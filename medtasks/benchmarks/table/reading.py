"""Reads a user's table into entries, and says which rows were left out and why."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from medtasks.benchmarks.table import cells
from medtasks.benchmarks.table.arguments import TableArguments
from medtasks.benchmarks.table.hooks import Declared
from medtasks.benchmarks.table.kinds import Entry
from medtasks.benchmarks.table.views import Scan, ScanFinder
from medtasks.core.errors import DataError, some
from medtasks.core.item import Attributes
from medtasks.protocol.hooks import Context, Split
from medtasks.sources import layout
from medtasks.sources.rows import Row, one_spelling
from medtasks.sources.tables import StoredRow, plain, read_whole_table

_PATIENT_COLUMN = re.compile(
    r"(?:anon\w*|pseudo\w*)?(?:(?:patient(?:en)?|pat|pt|subject|subj|participant|person)"
    r"(?:id|no|nr|num|number|code|key|uid|name)|patient|participant|mrn|pid|empi)(?:anon)?"
)
# These stand in where no column names patients: their rows are one patient's, and so are not independent.
_VISIT_COLUMN = re.compile(r"subject|(?:case|study|exam|visit|encounter|accession)(?:id|no|number|uid|instanceuid)")
_SPLIT_COLUMN = re.compile(r"\w*(?:split|fold|partition)(?:id|no|num|number|\d)?|traintest")
_FLAG_COLUMN = re.compile(
    r"(?:is|in|for|use[d]?(?:for|in))?(?:test(?:ing)?|train(?:ing)?|val|validation|holdout|heldout)(?:set)?|isvalid"
)
_MOST_FOLDS = 20


class Table(Declared[TableArguments]):
    """A task on a table with a row for each item. docs/own-data.md lists its arguments."""

    arguments_type = TableArguments

    def __init__(self, context: Context, options: Any, /, **arguments: Any) -> None:
        super().__init__(context, options, **arguments)
        given = self.arguments
        if given.split_column:
            self.splits = ("train", "val", "test")
            self.may_overlap = bool(given.asked_in or given.option_columns or len(given.image_column) > 1)
        self._left_out: dict[str, list[Row]] = defaultdict(list)  # by the reason
        self._hidden: list[Row] = []

    def entries(self) -> list[Entry]:
        given, rows = self.arguments, self._rows
        self._left_out = defaultdict(list, {"a filter that hides them": self._hidden} if self._hidden else {})
        finder = ScanFinder(
            self._find(self._path.parent, given.images, "images") if given.images else self._path.parent
        )
        kept: dict[object, tuple[Row, Entry]] = {}
        for row, answer, attributes in zip(rows, self.kind.answers(rows), self._attributes(), strict=True):
            if answer is None:
                self._left_out["no answer"].append(row)
            elif given.split_column and not (given.test_values or cells.stated(row, given.split_column)):
                self._left_out["no split"].append(row)
            else:
                entry = self._entry(row, answer, attributes, finder)
                # Files, not their names, tell rows apart: "0.png" and "img/0.png" may be one image.
                identity = tuple(scan.files[0] for scan in entry.scans), entry.topic
                first_row, first = kept.setdefault(identity, (row, entry))
                if first is not entry:
                    kept[identity] = first_row, self._joined(first_row, first, row, entry)
        if not kept:
            raise DataError(f"{self._path} has no row with an answer. Check `answer_column`.")
        entries = [entry for _, entry in kept.values()]
        self._describe(entries)
        return entries

    def has_patients(self, entries: Sequence[Entry]) -> bool:
        return bool(self._patient_columns) or super().has_patients(entries)

    def untested_ids(self) -> list[str]:
        untested = super().untested_ids()
        return [*untested, *(self._source_id(row) for rows in self._left_out.values() for row in rows)]

    def overview(self) -> Iterator[str]:
        items = len(self.all_entries)
        joined = self._row_count - items
        yield f"{self._path}: {self._row_count:,} rows make {items:,} items"
        for reason, rows in self._left_out.items():
            joined -= len(rows)
            yield f"  {len(rows):,} left out, with {reason}: {rows[0].unit} {some((row.line for row in rows), 10)}"
        if joined:
            yield f"  {joined:,} joined to an earlier row of the same image"
        yield from super().overview()

    @cached_property
    def _paths(self) -> list[Path]:
        """The table, or the parts of it that a name with a * matches, as the hub keeps a split."""
        folder, name = self.folder(), self.arguments.table
        parts = [path for path in layout.walk(folder, "") if path.match(name)] if "*" in name else []
        return parts or [self._find(folder, name, "table")]

    @property
    def _path(self) -> Path:
        return self._paths[0]

    def _find(self, folder: Path, name: str, key: str) -> Path:
        if Path(name).is_absolute() or (found := layout.find_optional(folder, glob.escape(name.strip("/")))) is None:
            present = some(sorted(path.name for path in folder.iterdir()), 10)
            raise DataError(f"{folder} has no {name}. It holds: {present}. Put it there, or correct `{key}`.")
        return found

    @cached_property
    def _rows(self) -> list[Row]:
        """The rows, with the named columns and those that may hold patient ids. The others are only surveyed."""
        given, rows = self.arguments, []
        named, seen = given.named_columns, defaultdict[str, set[str]](set)
        kept = cache(lambda column: column in named or _may_name_patients(column))
        asked = {*given.answer_columns, *given.option_columns, given.asked_in}
        is_surveyed = "split_column" not in given.model_fields_set
        for whole in (row for path in self._paths for row in read_whole_table(path, named, self.source, given.sheet)):
            row = replace(whole, cells={column: cell for column, cell in whole.cells.items() if kept(column)})
            if isinstance(row, StoredRow) and row.hidden and given.hidden_rows != "read":
                self._hidden.append(row)
                continue
            rows.append(row)
            for column, cell in whole.cells.items() if is_surveyed else ():
                if column not in asked and (len(seen[column]) <= _MOST_FOLDS or column in given.image_column):
                    seen[column].add(cells.split_of(cell) or ("" if column in given.image_column else cell.strip()))
        if self._hidden and not given.hidden_rows:
            hidden, self._hidden = self._hidden, []
            raise DataError(
                f"{self._path} hides {len(hidden):,} rows, from {hidden[0].unit} {hidden[0].line}. Under `arguments:`, "
                "add `hidden_rows: skip` to leave them out, or `hidden_rows: read` to use them."
            )
        for column, values in seen.items():
            self._refuse_unnamed_split(column, values)
        return rows

    @property
    def _row_count(self) -> int:
        return len(self._rows) + len(self._hidden)

    def _refuse_unnamed_split(self, column: str, values: set[str]) -> None:
        """Raise if a column parts the rows. Only the user knows whether the model has learnt some of them."""
        is_path = column in self.arguments.image_column
        is_flag = _FLAG_COLUMN.fullmatch(plain(column)) and all(map(cells.is_flag, values - {""}))
        if len(values & {"train", "val", "test"}) > 1 or ("train" in values and not is_path):
            remedy = f"`split_column: {column}`"
        elif 1 < len(values) <= _MOST_FOLDS and (is_flag or _SPLIT_COLUMN.fullmatch(plain(column))):
            if values <= {"test", ""}:
                return
            listed = some(map(repr, sorted(values)), _MOST_FOLDS)
            remedy = f"`split_column: {column}` and `test_values: [...]`, with those of {listed} that mark a test row"
        else:
            return
        raise DataError(
            f"{self._path}: the column {column} seems to mark rows for training, which must not be tested. Under "
            f"`arguments:`, add {remedy}. If the model has learnt none of the rows, add `split_column: null`."
        )

    @cached_property
    def _patient_columns(self) -> list[str]:
        """The column that `patient_column` names, or else those with a usual name for it that hold several ids."""
        given = self.arguments
        if "patient_column" in given.model_fields_set:
            return list(filter(None, [given.patient_column]))
        ids = {
            column: {cells.stated(row, column) for row in self._rows} - {""}
            for column in dict.fromkeys(column for row in self._rows for column in row.cells)
            if column not in given.answer_columns and _may_name_patients(column)
        }
        patients = [column for column in ids if len(ids[column]) > 1 and _PATIENT_COLUMN.fullmatch(plain(column))]
        # A `subject` of words is a question's topic.
        visits = [c for c in ids if 1 < len(ids[c]) < len(self._rows) and all(re.search(r"\d", n) for n in ids[c])]
        return patients or sorted(visits, key=lambda column: len(ids[column]))[:1]

    @cached_property
    def _patients(self) -> dict[str, str]:
        """Each row's patient, by its place. An unnamed column counts only where it gives some patient several rows."""
        found: dict[tuple[str, ...], tuple[str, dict[str, str]]] = {}  # by the way in which they group the rows
        for column in self._patient_columns:
            ids = {row.place: row.identifier(column) for row in self._rows if cells.stated(row, column)}
            joined, first = cells.one_patient_each(ids.values()), dict[str, str]()
            patients = {at: joined[name] for at, name in ids.items()}
            if merged := len(joined) - len(set(joined.values())):
                self.context.note(
                    f"{merged:,} patient ids count as another, from which only zeros or punctuation part them."
                )
            if self.arguments.patient_column or len(set(patients.values())) < len(patients):
                found.setdefault(tuple(first.setdefault(p, at) for at, p in patients.items()), (column, patients))
        if len(found) > 1:
            raise DataError(
                f"{self._path}: the columns {some(column for column, _ in found.values())} may each hold patient ids, "
                "and they disagree. Name the right one as `patient_column` under `arguments:`."
            )
        for column, patients in found.values():
            if not self.arguments.patient_column:
                self.context.note(f"The patients are those of the column {column}.")
            return patients
        return {}

    def _attributes(self) -> Iterable[Attributes]:
        columns = self.arguments.attribute_columns
        values = [cells.attribute_values(self._rows, name, column) for name, column in columns.items()]
        for _, *row in zip(self._rows, *values, strict=True):
            yield {name: value for name, value in zip(columns, row, strict=True) if value is not None}

    def _entry(self, row: Row, answer: Any, attributes: Attributes, finder: ScanFinder) -> Entry:
        given = self.arguments
        if not (shown := [column for column in given.image_column if cells.stated(row, column)]):
            raise row.error(given.image_column[0], "the name of an image")
        if given.asked_in and not cells.filled(row, given.asked_in):
            raise row.error(given.asked_in, "a question")
        asked, embedded = self.kind.asked(row), row.files if isinstance(row, StoredRow) else {}
        if given.id_column and cells.stated(row, given.id_column):
            row.identifier(given.id_column)  # refuses one that a spreadsheet has rounded
        return Entry(
            scans=tuple(
                Scan(embedded[c].name, (embedded[c],)) if c in embedded else finder.find(row[c], row.place)
                for c in shown
            ),
            answer=answer,
            source_id=self._source_id(row),
            question=asked,
            topic=self.kind.topic(asked if given.asked_in else None, answer),
            patient=self._patients.get(row.place, ""),
            split=self._split(row),
            attributes={**self.kind.attributes(answer), **attributes},
        )

    def _split(self, row: Row) -> Split:
        column, tested = self.arguments.split_column, self.arguments.test_values
        if not column or cells.same_flag(row[column]) in map(cells.same_flag, tested):
            return "test"
        split = cells.split_of(row[column])
        if tested:
            return "val" if split in ("val", "test") else "train"
        if split is None:
            raise row.error(column, "train, val or test, unless `test_values: [...]` lists the cells of the test rows")
        return split

    def _source_id(self, row: Row) -> str:
        """Return a row's id, or else the cell of its last image, which is the current one beside a prior."""
        columns = filter(None, (self.arguments.id_column, *reversed(self.arguments.image_column)))
        return next((re.sub(r"^(\d+)\.0$", r"\1", row[column]) for column in columns if cells.stated(row, column)), "")

    def _joined(self, first_row: Row, first: Entry, row: Row, entry: Entry) -> Entry:
        answer = self.kind.joined(first.answer, entry.answer)
        is_other_id = self.arguments.id_column and one_spelling(first.source_id) != one_spelling(entry.source_id)
        is_alike = (first.patient, first.split, first.attributes) == (entry.patient, entry.split, entry.attributes)
        if answer is None or is_other_id or not is_alike:
            raise DataError(
                f"{row.place} repeats {entry.name} from {row.unit} {first_row.line} with other values. Keep one row."
            )
        return replace(first, answer=answer)

    def _describe(self, entries: Sequence[Entry]) -> None:
        """Add to the result what was left out or is lacking. No id is named, since results are shared."""
        given, context = self.arguments, self.context
        for reason, rows in self._left_out.items():
            context.note(f"{len(rows):,} of the table's {self._row_count:,} rows are left out, with {reason}.")
        if lacking := sum(len(entry.scans) < len(given.image_column) for entry in entries):
            context.note(f"{lacking:,} items lack one of their images, and show only the others.")
        if given.id_column:
            context.facts["id_column"] = given.id_column
        if self._patients and (unnamed := sum(not entry.patient for entry in entries)):
            context.note(f"{unnamed:,} rows have no patient id, so each one's image stands in for a patient.")
        elif self._patients and (given.patient_column or _PATIENT_COLUMN.fullmatch(plain(self._patient_columns[0]))):
            context.facts["names_patients"] = True
        sides = Counter(p for p, _ in {(e.patient, e.split == "test") for e in entries if e.patient})
        if both := sum(count > 1 for count in sides.values()):
            self.context.warn(
                "patient_overlap",
                f"{both:,} test patients also have rows for training or validation, so a model tuned on those has "
                "seen them. Part the splits by patient.",
            )


def _may_name_patients(column: str) -> bool:
    return any(pattern.fullmatch(plain(column)) for pattern in (_PATIENT_COLUMN, _VISIT_COLUMN))
