"""Tables and split lists, as releases ship them and as spreadsheets save them."""

import csv
import json
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medtasks.core.errors import DataError, some
from medtasks.core.files import MAX_TEXT_BYTES, prose, read_json, read_json_lines, read_text, written_whole
from medtasks.core.folders import cache_folder
from medtasks.media.decoding import decoding
from medtasks.sources import layout
from medtasks.sources.rows import Row, quoted

if TYPE_CHECKING:
    from pandas import DataFrame

FRAME = Path("the DataFrame")  # stands for its path in messages

_SEPARATORS = ",;\t"
_NARROW = {",": 3, ";": 2, "\t": 1}  # columns
_TITLE_LINES = 50
_HEADER_LENGTH = 100_000
_TEXT = (".csv", ".tsv", ".tab")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_WORKBOOKS = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 2**29  # 200,000 rows of 40 columns unpack to about 350 MB
MAX_CELLS = 10_000_000
_MAX_EXACT = 10**15  # Excel keeps 15 digits
_HIDDEN = re.compile(rb'<(?:\w+:)?row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d+)"')
_NO_VALUE = re.compile(rb'<c r="([A-Z]{1,3}\d{1,7})"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>|/>)(?:<v ?/>|<v></v>)?</c>')
_UNCOMPUTED = "=…"  # stands for a formula whose value was never saved
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')
_IMAGE_TYPE = re.compile(r"\w*binary|struct<.*\bbytes: ")  # in Parquet
_MEANINGFUL = re.compile(r"[^\W_]|[+<>≤≥]|(?<=\d)\.(?=\d)|(?<=[\w(])-(?=\)?\s*$)")

_Line = tuple[list[str], int, str]  # a possible header: its cells, its number, and its separator or sheet


@dataclass(frozen=True)
class _Wanted:
    """The columns to read. With `any_of`, the header needs one of those, and every column is read."""

    required: Sequence[str] = ()
    optional: Sequence[str] = ()
    any_of: Sequence[str] = ()
    whole: bool = False  # whether the other columns are read too, and percentages as they are shown
    sheet: str | None = None
    source: str = ""  # names the cache's folder for embedded images
    keeps_spaces: bool = False

    def absent(self, header: Sequence[str]) -> list[str]:
        keys = set(map(column_key, header))
        if self.any_of and keys.isdisjoint(map(column_key, self.any_of)):
            return [" or ".join(map(repr, self.any_of))]
        return [repr(column) for column in self.required if column_key(column) not in keys]

    def header(self, path: Path, candidates: Sequence[_Line]) -> _Line:
        """Return the first line that names every column, or else the nearest. A single cell is likely a title."""
        if not candidates:
            raise DataError(f"{path} has no header. It needs the columns {some(self.absent([]), 20)}.")
        return min(candidates, key=lambda line: (len(self.absent(line[0])), sum(bool(x.strip()) for x in line[0]) < 2))

    def positions(self, path: Path, header: Sequence[str], place: str) -> dict[str, int]:
        if missing := self.absent(header):
            has = some((quoted(cell.strip()) for cell in header if cell.strip()), 100)
            raise DataError(f"{path} has no column {some(missing)}. {place} has {has}. Correct the name.")
        keys = list(map(column_key, header))
        columns = [cell.strip() for cell in header if column_key(cell)] if self.any_of else self.optional
        for column in (columns := [*self.required, *columns]):
            if keys.count(column_key(column)) > 1:
                raise DataError(f"{path} has the column {column!r} twice. Remove or rename one.")
        found = {column: keys.index(column_key(column)) for column in columns if column_key(column) in keys}
        others = {name.strip(): at for at, name in enumerate(header) if keys[at] and at not in found.values()}
        return others | found if self.whole else found


def read_table(
    path: Path, columns: Sequence[str], *, optional: Sequence[str] = (), key: str = "", keep_spaces: bool = False
) -> Iterator[Row]:
    """Yield the rows of a workbook, Parquet, JSON Lines, or text whose cells are parted by commas, semicolons or tabs.

    Column names match in any case and spacing, and lines above the header are passed over. Rows that agree in the
    `key` column, in any case, are yielded once, and must agree in the other columns that are read. With
    `keep_spaces`, `Row.cells` has the spaces around each text.
    """
    rows = _rows(path, _Wanted(columns, optional, keeps_spaces=keep_spaces))
    return _once_each(rows, key) if key else rows


def read_whole_table(path: Path, columns: Sequence[str], source: str, sheet: str | None = None) -> Iterator[Row]:
    """Yield rows as `read_table` does, with the other columns under their own names, and percentages as "45%"."""
    return _rows(path, _Wanted(columns, whole=True, sheet=sheet, source=source))


def read_every_column(table: "Path | DataFrame", any_of: Sequence[str]) -> Iterator[Row]:
    """Yield rows with all their cells, under the header's own names, which include one of `any_of`.

    A file with no table's suffix is read as JSON Lines.
    """
    wanted = _Wanted(any_of=any_of)
    return _rows(table, wanted) if isinstance(table, Path) else _frame_rows(FRAME, table, wanted)


def read_list(path: Path) -> dict[str, str]:
    """Return the images that a file lists, one a line, in order and once each, with their places."""
    entries: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        entry = line.strip().strip(f"{_SEPARATORS} \"'")
        if entry and not entry.startswith("#"):
            entries.setdefault(entry, f"{path}, line {number}")
    if not entries:
        raise DataError(f"{path} lists no images. Get the file again.")
    return entries


def plain(name: str) -> str:
    """Return a name without case, spaces or punctuation, so that "Patient ID" equals "patient_id"."""
    return "".join(filter(str.isalnum, name.casefold()))


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Return a column's name as `plain` does, but with the signs that tell "ER+" from "ER-"."""
    return "".join(_MEANINGFUL.findall(prose(name).casefold()))


def _rows(path: Path, wanted: _Wanted) -> Iterator[Row]:
    name = path.name.lower().removesuffix(".gz")
    if name.endswith(_OTHER_WORKBOOKS):
        raise DataError(f"{path} is a kind of workbook that cannot be read. Save it as .xlsx or CSV.")
    if name.endswith(_WORKBOOKS):
        rows = _workbook_rows(path, wanted)
    elif wanted.sheet is not None:
        raise DataError(f"{path} is not a workbook, so it has no sheet {wanted.sheet!r}. Leave out `sheet`.")
    elif name.endswith(_PARQUET):
        rows = _parquet_rows(path, wanted)
    elif name.endswith(_JSON_LINES) or (wanted.any_of and not name.endswith(_TEXT)):
        rows = _json_rows(path, wanted)
    else:
        rows = _text_rows(path, wanted)
    if (first := next(rows, None)) is None:
        raise DataError(f"{path} has a header but no rows. Is it the right file?")
    yield first
    yield from rows


def _text_rows(path: Path, wanted: _Wanted) -> Iterator[Row]:
    csv.field_size_limit(MAX_TEXT_BYTES)
    lines = read_text(path).split("\n")
    candidates = [
        (next(csv.reader([line], delimiter=separator, skipinitialspace=True)), number, separator)
        for number, line in enumerate(lines[:_TITLE_LINES])
        for separator in _SEPARATORS
        if line.strip() and len(line) <= _HEADER_LENGTH
    ]
    header, start, separator = wanted.header(path, candidates)
    positions = wanted.positions(path, header, f"Line {start + 1}")
    width = max(position for position, name in enumerate(header) if name.strip()) + 1
    body = (f"{line}\n" for line in lines[start:])
    reader = csv.reader(body, delimiter=separator, skipinitialspace=not wanted.keeps_spaces, strict=True)
    line = start + 1
    try:
        for cells in reader:
            end = start + reader.line_num
            if end > line and _are_rows(lines[line - 1 : end], separator, len(header)):
                raise DataError(
                    f'{path}, lines {line} and {end} each have a lone ", such as a ditto mark, which makes one cell '
                    "of the rows between them. Remove the marks."
                )
            if line > start + 1 and cells != header and any(map(str.strip, cells)):
                if len(cells) < width or any(map(str.strip, cells[width:])):
                    raise DataError(
                        f"{path}, line {line} has {len(cells)} cells, but the header has {width}. "
                        f"Complete the row, or put quotes around a cell that holds {separator!r}."
                    )
                tidy = str if wanted.keeps_spaces else str.strip
                yield Row(path, line, {column: tidy(cells[position]) for column, position in positions.items()})
            line = end + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line} has a stray or unclosed quote ({error}). Correct it.") from error


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether lines that were read as one row are each a whole row, which two stray quotes have joined.

    In a narrow table the lines of a real text may have as many separators by chance, so there a quote must stand alone.
    """
    rows = [[cell.strip() for cell in line.split(separator)] for line in lines if line.strip()]
    if '"' in rows[0] and '"' in rows[-1] and min(len(rows[0]), len(rows[-1])) >= width:
        return True
    return all(len(row) == width for row in rows) and width > _NARROW[separator]


def _workbook_rows(path: Path, wanted: _Wanted) -> Iterator[Row]:
    named = wanted.sheet
    with _sheets(path) as sheets:
        names = [name for name in sheets if named is None or name.strip().casefold() == named.strip().casefold()]
        if not names:
            raise DataError(f"{path} has no sheet {named!r}. It has {some(map(repr, sheets), 30)}. Correct `sheet`.")
        rows = {name: _sheet_rows(path, sheets[name], wanted.whole) for name in names}
        tops = {name: list(islice(rows[name], _TITLE_LINES)) for name in names}
        headers = [(cells, number, name) for name in names for number, cells, _ in tops[name] if any(cells)]
        if len(fitting := dict.fromkeys(name for cells, _, name in headers if not wanted.absent(cells))) > 1:
            raise DataError(f"{path} has these columns in {some(map(repr, fitting))}. Name one as `sheet`.")
        header, start, name = wanted.header(path, headers)
        positions, unit = wanted.positions(path, header, f"Row {start} of the sheet {name!r}"), f"sheet {name!r}, row"
        for number, cells, hidden in chain(tops[name][start:], rows[name]):
            if cells != header and any(map(str.strip, cells)):
                cells += [""] * (len(header) - len(cells))
                row = Row(path, number, {column: cells[at] for column, at in positions.items()}, unit, hidden)
                if any(row[column] == _UNCOMPUTED for column in wanted.required or positions):
                    raise DataError(f"{row.place} has a formula with no value. Open it in a spreadsheet, and save it.")
                yield row


def _parquet_rows(path: Path, wanted: _Wanted) -> Iterator[Row]:
    """Yield a Parquet file's rows, a few at a time. An embedded image is copied to the cache, undecoded."""
    from pyarrow import types
    from pyarrow.parquet import ParquetFile

    with decoding(path, "Parquet"), ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        schema = file.schema_arrow
        indices = (schema.pandas_metadata or {}).get("index_columns", ())
        if any(isinstance(index, dict) and index.get("name") for index in indices):
            import pandas  # which stores an index of consecutive ids as a range, in no column

            yield from _frame_rows(path, pandas.read_parquet(path, dtype_backend="pyarrow"), wanted)
            return
        names = {
            column: schema.names[at]
            for column, at in wanted.positions(path, schema.names, "It").items()
            if not (wanted.whole and column not in wanted.required and types.is_nested(schema.types[at]))
            and not schema.names[at].startswith("__index_level_")
        }
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        classes = {c: dict(enumerate(features[n]["names"])) for c, n in names.items() if "names" in features.get(n, ())}
        batches = file.iter_batches(64, columns=list(dict.fromkeys(names.values())), use_threads=False)
        for number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), start=1):
            cells, files = {}, {}
            for column, name in names.items():
                value = {"bytes": record[name]} if isinstance(record[name], bytes) else record[name]
                if isinstance(value, dict) and "bytes" in value:  # an image, as Hugging Face keeps one
                    if value["bytes"] and column in wanted.required:
                        files[column] = cached_image(value["bytes"], wanted.source, value.get("path") or "")
                    value = value.get("path") or (files[column].name if column in files else None)
                cells[column] = "" if value != value else _text(value)  # NaN is a blank
            if any(cells.values()):
                named = {column: words.get(record[names[column]], "") for column, words in classes.items()}
                yield Row(path, number, cells, "row", files=files, classes=named)


def embedded_images(folder: Path) -> Iterator[Path]:
    """Yield the cache's copy of each image in a source's Parquet files."""
    from pyarrow import parquet

    for path in layout.walk(folder, *_PARQUET):
        with decoding(path, "Parquet"):
            columns = [column.name for column in parquet.read_schema(path) if _IMAGE_TYPE.match(str(column.type))]
        for row in _parquet_rows(path, _Wanted(columns, source=folder.name)) if columns else ():
            yield from row.files.values()


def cached_image(content: bytes, source: str, name: str = "") -> Path:
    """Return the cache's copy of an embedded image, which is named by its content."""
    suffix = next((suffix for suffix in (".nii", ".nii.gz") if name.lower().endswith(suffix)), None)
    # Other formats are told by their content when they are drawn.
    suffix = suffix or (".png" if content.startswith(b"PNG", 1) else ".jpg")
    path = cache_folder("parquet_images") / source / f"{sha256(content).hexdigest()[:32]}{suffix}"
    if not path.is_file() or path.stat().st_size != len(content):
        with written_whole(path) as scratch:  # for its owner alone, since it may be a patient's
            scratch.write_bytes(content)
    return path


def _frame_rows(path: Path, frame: "DataFrame", wanted: _Wanted) -> Iterator[Row]:
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    positions = wanted.positions(path, list(map(str, frame.columns)), "It")
    columns = (frame.iloc[:, position] for position in positions.values())
    texts = [["" if blank else _text(x) for x, blank in zip(c.tolist(), c.isna(), strict=True)] for c in columns]
    for number, cells in enumerate(zip(*texts, strict=True), start=1):
        if any(cells):
            yield Row(path, number, dict(zip(positions, cells, strict=True)), "row")


def _json_rows(path: Path, wanted: _Wanted) -> Iterator[Row]:
    """Yield a row for each object, of JSON Lines or of a list. A key that an object lacks is left out of its cells."""
    records: list[tuple[int, Mapping[str, Any]]] = []
    is_list = path.suffix.lower() == ".json" and read_text(path).lstrip().startswith("[")
    listed = ((f"{path}, row {number}", record) for number, record in enumerate(read_json(path) if is_list else (), 1))
    unit = "row" if is_list else "line"
    for place, record in listed if is_list else read_json_lines(path):
        if not isinstance(record, dict):
            raise DataError(f"{place} is not a JSON object. JSON Lines has on each line, one object. Correct it.")
        records.append((int(place.rpartition(" ")[2]), record))
    header = {column_key(name): name for _, record in records for name in record}
    if not header:
        raise DataError(f"{path} has no rows. Is it the right file?")
    keys = list(header)
    columns = {column: keys[position] for column, position in wanted.positions(path, [*header.values()], "It").items()}
    for number, record in records:
        values = {column_key(name): value for name, value in record.items()}
        if len(values) < len(record):
            raise DataError(f"{path}, {unit} {number} has one key in two spellings. Remove one.")
        yield Row(path, number, {column: _text(values[key]) for column, key in columns.items() if key in values}, unit)


def _text(value: object) -> str:
    """Return a typed value as a cell's text. A list or an object becomes JSON."""
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=lambda other: getattr(other, "tolist", other.__str__)())
    return "" if value is None else str(value)


def _once_each(rows: Iterator[Row], key: str) -> Iterator[Row]:
    seen: dict[str, tuple[int, int]] = {}
    for row in rows:
        content = hash(tuple(row.cells.values()))
        line, first_content = seen.setdefault(row.text(key).lower(), (row.line, content))
        if line == row.line:
            yield row
        elif content != first_content:
            raise DataError(f"{row.place} repeats {row[key]} from {row.unit} {line} with other values. Keep one row.")


@contextmanager
def _sheets(path: Path) -> Iterator[dict[str, Any]]:
    """Open a workbook, and give its sheets by name. A formula gives the value that was last computed.

    pandas is not used, since it drops the number format that holds an id's leading zeros.
    """
    from openpyxl import load_workbook

    with decoding(path, "an Excel workbook without a password"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise _too_large(path, f"{MAX_UNPACKED_BYTES // 2**20} MB unpacked")
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            yield {sheet.title: sheet for sheet in book.worksheets}


def _sheet_rows(path: Path, sheet: Any, percent: bool) -> Iterator[tuple[int, list[str], bool]]:
    """Yield each row's number, its cells, and whether it is hidden. A cell that is merged downwards fills each row.

    With `percent`, 0.45 in a percent format is "45%".
    """
    sheet.reset_dimensions()  # some programs state them wrongly
    (merged, hidden, uncomputed), count = _survey(path, sheet), 0
    filling: dict[int, tuple[int, str]] = {}  # by column: the last row to fill, and the text
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if (count := count + len(row) + 1) > MAX_CELLS:  # the gaps between cells count too
            raise _too_large(path, f"{MAX_CELLS:,} cells in a sheet")
        cells = [_UNCOMPUTED if (number, at) in uncomputed else _cell_text(c, percent) for at, c in enumerate(row, 1)]
        filling = {column: fill for column, fill in filling.items() if fill[0] >= number}
        filling |= {column: (last, cells[column]) for column, last in merged.get(number, ()) if column < len(cells)}
        for column, (_, text) in filling.items():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = text
        yield number, cells, number in hidden


def _survey(path: Path, sheet: Any) -> tuple[dict[int, list[tuple[int, int]]], set[int], set[tuple[int, int]]]:
    """Return what a streamed sheet does not list, having refused one with too many cells.

    That is the column and last row of the merged cells that begin in each row, the hidden rows, and the row and column
    of each formula that has no value.
    """
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    with sheet._get_source() as source:
        content = source.read()
    if content.count(b"<c ") > MAX_CELLS:
        raise _too_large(path, f"{MAX_CELLS:,} cells in a sheet")
    merged = defaultdict(list)
    for left, top, _, bottom in (range_boundaries(found.decode()) for found in _MERGED.findall(content)):
        merged[top].append((left - 1, bottom))
    uncomputed = {coordinate_to_tuple(found.decode()) for found in _NO_VALUE.findall(content)}
    return merged, set(map(int, _HIDDEN.findall(content))), uncomputed


def _cell_text(cell: Any, percent: bool) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if percent and isinstance(value, int | float) and "%" in re.sub(r'".*?"|\\.', "", cell.number_format):
        return f"{value * 100:.12g}%"
    if isinstance(value, int | float) and float(value).is_integer():
        if abs(value) >= _MAX_EXACT:
            return f"{value:.14e}"
        zeros = cell.number_format
        return str(int(value)).zfill(0 if zeros.strip("0") else len(zeros))
    return str(value).removesuffix(" 00:00:00")


def _too_large(path: Path, limit: str) -> DataError:
    return DataError(f"{path} is larger than the limit of {limit}. Save the sheet as CSV or Parquet.")
