"""The hooks of tasks that a YAML file declares, and the reading of a user's table into their entries."""

import glob
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from medtasks.benchmarks.common import check_count, held_out, kind_of, patient_of
from medtasks.benchmarks.table import cells, kinds
from medtasks.benchmarks.table.arguments import GUIDE, TableArguments, TaskArguments
from medtasks.benchmarks.table.choices import ClassKind, OptionKind
from medtasks.benchmarks.table.kinds import Entry, Kind, counted, default_scoring
from medtasks.benchmarks.table.views import Scan, ScanFinder
from medtasks.core.errors import DataError, MissingSourceError, OptionError, did_you_mean, some
from medtasks.core.item import Attributes
from medtasks.protocol.hooks import Case, Context, Hooks, LabelPrompt, Order, Question, Split
from medtasks.protocol.setup import scorer_type
from medtasks.protocol.spec import SPLITS, TaskSpec, named_class
from medtasks.scoring.base import Scorer
from medtasks.scoring.short_answer import ShortAnswer
from medtasks.sources import layout
from medtasks.sources.catalog import SOURCES
from medtasks.sources.root import OWN_SOURCES
from medtasks.sources.rows import Row, one_spelling
from medtasks.sources.tables import plain, read_whole_table

A = TypeVar("A", bound=TaskArguments)

KINDS: dict[str, type[Kind]] = {
    "labels": kinds.LabelKind,
    "choice": ClassKind,
    "short_answer": kinds.ShortAnswerKind,
    "number": kinds.NumberKind,
    "report": kinds.ReportKind,
    "boxes": kinds.BoxKind,
}


class Declared(Hooks[Entry], Generic[A]):
    """A task that its YAML file describes. A subclass reads the entries, and its `kind` asks and scores them."""

    arguments_type: ClassVar[Any]
    implied: ClassVar[Mapping[str, Any]] = {}
    """Arguments that the file need not state."""
    may_overlap = False
    has_patient_column = False

    def __init__(self, context: Context, options: Any, /, **arguments: Any) -> None:
        super().__init__(context, options)
        self.arguments: A = self.arguments_type.of(context.spec, {**self.implied, **arguments})
        self.source = _only_source(context.spec)
        kind = OptionKind if arguments.get("option_columns") else KINDS[self.arguments.kind]
        self.kind = kind(context, self.arguments)
        _check_scoring(context.spec, default_scoring({**self.implied, **arguments}, context.spec.method)[0])

    @classmethod
    def declared(cls, block: Mapping[str, Any]) -> Mapping[str, Any]:
        given = block.get("arguments")
        arguments = {**cls.implied, **(given if isinstance(given, Mapping) else {})}
        scorer, metrics = default_scoring(arguments, block.get("method"))
        return {"scorer": scorer, "metrics": metrics}

    @abstractmethod
    def entries(self) -> Iterable[Entry]:
        """Return the entries of every split."""

    def cases(self, split: Split) -> Iterator[Case[Entry]]:
        entries = [entry for entry in self.all_entries if entry.split == split]
        if split == "test":
            whole = self.arguments.test_share is not None
            found = len(self.all_entries if whole else entries)
            check_count(self.context, "images" if whole else "test images", found, *self.arguments.official_count)
            self.kind.describe([entry.answer for entry in entries])
        self.kind.view.announce([scan for entry in entries for scan in entry.scans])
        for entry in entries:
            key, files = f"{self.source}/{entry.key}", tuple(path for scan in entry.scans for path in scan.files)
            yield Case(key, entry.patient, (self.source,), files, entry, "", (), entry.source_id, entry.attributes)

    def question(self, case: Case[Entry], order: Order) -> Question:
        return self.kind.question(case, order)

    def label_prompt(self, label: str) -> LabelPrompt:
        return self.kind.label_prompt(label) if isinstance(self.kind, kinds.LabelKind) else super().label_prompt(label)

    def untested_ids(self) -> list[str]:
        return [entry.source_id for entry in self.all_entries if entry.split != "test"]

    def overview(self) -> Iterator[str]:
        for split, name in SPLITS.items():
            if entries := [entry for entry in self.all_entries if entry.split == split]:
                patients = len({entry.patient for entry in entries})
                yield f"The {name} split: {len(entries):,} items of {patients:,} patients"
                answers = self.kind.overview([entry.answer for entry in entries])
                yield from (f"  {line}" for line in (*answers, *_attribute_lines(entries)))

    def folder(self) -> Path:
        """Return the source's folder. A user's own cannot be downloaded, so its absence has another remedy."""
        root = self.context.root
        is_known = self.source in {**SOURCES, **OWN_SOURCES} or root.source(self.source).route
        if not (is_known or root.has(self.source)):
            problem = f"{root.path / self.source} is not a folder" if root.path else "No data root is set"
            raise MissingSourceError(
                f"{problem}. Set MEDTASKS_DATA, or pass --metadata data_dir=DIR, to the folder that holds "
                f"{self.source}/, or correct `sources:`."
            )
        return self.context.folder(self.source)

    @cached_property
    def all_entries(self) -> list[Entry]:
        """The entries with their patients named, and split where the split is ours."""
        entries = list(self.entries())
        context = None if self.has_patient_column or any(entry.patient for entry in entries) else self.context
        entries = [replace(e, patient=patient_of(context, self.source, e.patient, e.name)) for e in entries]
        self.kind.learn(entries)
        if self.arguments.test_share is None:
            return entries
        labels = ((entry.patient, entry.answer if isinstance(self.kind, ClassKind) else "") for entry in entries)
        strata = ((patient, re.sub(r"(?<=\d)[.,]0$", "", label)) for patient, label in labels)
        self.context.note(f"The split is ours: {self.arguments.test_share:.0%} of the patients are tested.")
        tested = held_out(dict(sorted(strata, reverse=True)), self.arguments.test_share)  # by a patient's first label
        return [replace(entry, split="test" if entry.patient in tested else "train") for entry in entries]


def _attribute_lines(entries: Sequence[Entry]) -> Iterator[str]:
    for name in dict.fromkeys(name for entry in entries for name in entry.attributes):
        values = [entry.attributes[name] for entry in entries if name in entry.attributes]
        numbers = [value for value in values if not isinstance(value, str)]
        known = f"{min(numbers):g} to {max(numbers):g}" if numbers else counted(map(str, values))
        yield f"{name}: {known}" + (f"; {lacking:,} unknown" if (lacking := len(entries) - len(values)) else "")


def _only_source(spec: TaskSpec) -> str:
    if len(spec.sources) != 1 or spec.sources[0] in ("", ".", "..") or {"/", "\\"} & set(spec.sources[0]):
        raise OptionError(
            f"{spec.name}: `sources:` takes the name of one folder directly under the data root, as in "
            f"`sources: [my_images]`. That folder may be a link. {GUIDE}"
        )
    return spec.sources[0]


def _check_scoring(spec: TaskSpec, default: str) -> None:
    """Refuse a Scorer for another kind of answer than the default one's, and a metric that it does not have."""
    scorer = scorer_type(spec)
    if scorer.gold_type is not named_class("medtasks.scoring", default, Scorer).gold_type:
        raise OptionError(f"{spec.name}: this kind of answer needs `scorer: {default}`, its default. {GUIDE}")
    metrics = [metric.name for metric in scorer.metrics]
    parts = tuple(f"{metric}_" for metric in metrics)  # such as one label's AUROC
    if unknown := [metric for metric in spec.metrics if metrics and not f"{metric}_".startswith(parts)]:
        advice = did_you_mean(unknown[0], metrics) or f" There are: {', '.join(metrics)}."
        raise OptionError(f"{spec.name}, under `metrics:`: there is no metric {unknown[0]!r}.{advice} {GUIDE}")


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
_HIDDEN = "a filter that hides them"


class Table(Declared[TableArguments]):
    """A task on a table with a row for each item. docs/own-data.md lists its arguments."""

    arguments_type = TableArguments

    def __init__(self, context: Context, options: Any, /, **arguments: Any) -> None:
        super().__init__(context, options, **arguments)
        given = self.arguments
        if given.split_column:
            self.splits = ("train", "val", "test")
            self.may_overlap = bool(given.asked_in or given.option_columns or len(given.image_column) > 1)

    def entries(self) -> list[Entry]:
        given, paths = self.arguments, self._table_files()
        self._path = paths[0]
        self._left_out: dict[str, list[Row]] = defaultdict(list)  # by the reason
        rows = self._read(paths)
        self._row_count = len(rows) + sum(map(len, self._left_out.values()))
        finder = ScanFinder(_find(self._path.parent, given.images, "images") if given.images else self._path.parent)
        answers = self.kind.answers(rows)
        values = {name: cells.attribute_values(rows, name, column) for name, column in given.attribute_columns.items()}
        patient_column, patients = self._patients(rows)
        kept: dict[object, tuple[Row, Entry]] = {}
        for at, (row, answer) in enumerate(zip(rows, answers, strict=True)):
            if answer is None:
                self._left_out["no answer"].append(row)
            elif given.split_column and not (given.test_values or cells.stated(row, given.split_column)):
                self._left_out["no split"].append(row)
            else:
                attributes = {name: value for name in values if (value := values[name][at]) is not None}
                entry = self._entry(row, answer, patients.get(row.place, ""), attributes, finder)
                # Files, not their names, tell rows apart: "0.png" and "img/0.png" may be one image.
                identity = tuple(scan.files[0] for scan in entry.scans), entry.topic
                first_row, first = kept.setdefault(identity, (row, entry))
                if first is not entry:
                    kept[identity] = first_row, self._joined(first_row, first, row, entry)
        if not kept:
            raise DataError(f"{self._path} has no row with an answer. Check `answer_column`.")
        entries = [entry for _, entry in kept.values()]
        self._describe(entries, patient_column if patients else "")
        return entries

    def untested_ids(self) -> list[str]:
        return [*super().untested_ids(), *(self._source_id(row) for rows in self._left_out.values() for row in rows)]

    def overview(self) -> Iterator[str]:
        items = len(self.all_entries)
        yield f"{self._path}: {self._row_count:,} rows make {items:,} items"
        for reason, rows in self._left_out.items():
            yield f"  {len(rows):,} left out, with {reason}: {rows[0].unit} {some((row.line for row in rows), 10)}"
        if joined := self._row_count - items - sum(map(len, self._left_out.values())):
            yield f"  {joined:,} joined to an earlier row of the same image"
        yield from super().overview()

    def _table_files(self) -> list[Path]:
        """Return the table, or the parts of it that a name with a * matches, as the hub keeps a split."""
        folder, name = self.folder(), self.arguments.table
        parts = [path for path in layout.walk(folder, "") if path.match(name)] if "*" in name else []
        return parts or [_find(folder, name, "table")]

    def _read(self, paths: Sequence[Path]) -> list[Row]:
        """Return the rows, with the named columns and those that may hold patient ids. The others are only surveyed."""
        given, rows = self.arguments, []
        named, seen = given.named_columns, defaultdict[str, set[str]](set)
        kept = cache(lambda column: column in named or _may_name_patients(column))
        asked = {*given.answer_columns, *given.option_columns, given.asked_in}
        is_surveyed = "split_column" not in given.model_fields_set
        for whole in (row for path in paths for row in read_whole_table(path, named, self.source, given.sheet)):
            row = replace(whole, cells={column: cell for column, cell in whole.cells.items() if kept(column)})
            if row.hidden and given.hidden_rows != "read":
                self._left_out[_HIDDEN].append(row)
                continue
            rows.append(row)
            for column, cell in whole.cells.items() if is_surveyed else ():
                if column not in asked and (len(seen[column]) <= _MOST_FOLDS or column in given.image_column):
                    seen[column].add(cells.split_of(cell) or ("" if column in given.image_column else cell.strip()))
        if not given.hidden_rows and (hidden := self._left_out.get(_HIDDEN)):
            raise DataError(
                f"{self._path} hides {len(hidden):,} rows, from {hidden[0].unit} {hidden[0].line}. Under `arguments:`, "
                "add `hidden_rows: skip` to leave them out, or `hidden_rows: read` to use them."
            )
        for column, values in seen.items():
            self._refuse_unnamed_split(column, values)
        return rows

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

    def _patient_columns(self, rows: Sequence[Row]) -> list[str]:
        """Return the column that `patient_column` names, or else those with a usual name for it and several ids."""
        given = self.arguments
        if "patient_column" in given.model_fields_set:
            return list(filter(None, [given.patient_column]))
        ids = {
            column: {cells.stated(row, column) for row in rows} - {""}
            for column in dict.fromkeys(column for row in rows for column in row.cells)
            if column not in given.answer_columns and _may_name_patients(column)
        }
        patients = [column for column in ids if len(ids[column]) > 1 and _PATIENT_COLUMN.fullmatch(plain(column))]
        # A `subject` of words is a question's topic.
        visits = [c for c in ids if 1 < len(ids[c]) < len(rows) and all(re.search(r"\d", n) for n in ids[c])]
        return patients or sorted(visits, key=lambda column: len(ids[column]))[:1]

    def _patients(self, rows: Sequence[Row]) -> tuple[str, dict[str, str]]:
        """Return the patients' column, and each row's patient by its place.

        A column that the task does not name counts only where it gives some patient several rows.
        """
        found: dict[tuple[str, ...], tuple[str, dict[str, str]]] = {}  # by the way in which they group the rows
        for column in self._patient_columns(rows):
            self.has_patient_column = True
            ids = {row.place: row.identifier(column) for row in rows if cells.stated(row, column)}
            joined, first = cells.first_alike(ids.values(), cells.id_parts), dict[str, str]()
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
        column, patients = next(iter(found.values()), ("", {}))
        if column and not self.arguments.patient_column:
            self.context.note(f"The patients are those of the column {column}.")
        return column, patients

    def _entry(self, row: Row, answer: Any, patient: str, attributes: Attributes, finder: ScanFinder) -> Entry:
        given = self.arguments
        if not (shown := [column for column in given.image_column if cells.stated(row, column)]):
            raise row.error(given.image_column[0], "the name of an image")
        if given.asked_in and not cells.filled(row, given.asked_in):
            raise row.error(given.asked_in, "a question")
        if given.id_column and cells.stated(row, given.id_column):
            row.identifier(given.id_column)  # refuses one that a spreadsheet has rounded
        embedded = {column: Scan(path.name, (path,)) for column, path in row.files.items()}
        scans = tuple(embedded.get(column) or finder.find(row[column], row.place) for column in shown)
        if isinstance(answer, ShortAnswer):
            attributes = {"kind": kind_of(answer.closed), **attributes}
        asked = self.kind.asked(row)
        topic = self.kind.topic(asked if given.asked_in else None, answer)
        return Entry(scans, answer, self._source_id(row), asked, topic, patient, self._split(row), attributes)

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

    def _describe(self, entries: Sequence[Entry], patient_column: str) -> None:
        """Add to the result what was left out or is lacking. No id is named, since results are shared."""
        given, context = self.arguments, self.context
        for reason, rows in self._left_out.items():
            context.note(f"{len(rows):,} of the table's {self._row_count:,} rows are left out, with {reason}.")
        if lacking := sum(len(entry.scans) < len(given.image_column) for entry in entries):
            context.note(f"{lacking:,} items lack one of their images, and show only the others.")
        if given.id_column:
            context.facts["id_column"] = given.id_column
        if patient_column and (unnamed := sum(not entry.patient for entry in entries)):
            context.note(f"{unnamed:,} rows have no patient id, so each one's image stands in for a patient.")
        elif patient_column and (given.patient_column or _PATIENT_COLUMN.fullmatch(plain(patient_column))):
            context.facts["names_patients"] = True
        tested = {entry.patient for entry in entries if entry.patient and entry.split == "test"}
        if both := len(tested.intersection(entry.patient for entry in entries if entry.split != "test")):
            context.warn(
                "patient_overlap",
                f"{both:,} test patients also have rows for training or validation, so a model tuned on those has "
                "seen them. Part the splits by patient.",
            )


def _may_name_patients(column: str) -> bool:
    return any(pattern.fullmatch(plain(column)) for pattern in (_PATIENT_COLUMN, _VISIT_COLUMN))


def _find(folder: Path, name: str, key: str) -> Path:
    """Return the file or folder that the argument `key` names."""
    if Path(name).is_absolute() or (found := layout.find_optional(folder, glob.escape(name.strip("/")))) is None:
        present = some(sorted(path.name for path in folder.iterdir()), 10)
        raise DataError(f"{folder} has no {name}. It holds: {present}. Put it there, or correct `{key}`.")
    return found
