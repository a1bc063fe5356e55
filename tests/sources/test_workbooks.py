import datetime
import random
import zipfile

import pandas
import pytest
from openpyxl import Workbook

from medtasks.core.errors import DataError
from medtasks.sources import tables
from medtasks.sources.tables import read_table, read_whole_table


@pytest.fixture
def book(tmp_path):
    book = Workbook()
    book.active.append(["Read by the ward, 2024"])
    sheet = book.create_sheet("Labels")
    for row in ["Chest films"], [], ["ID", "MRN", "Value"], [42, "007", True], ["0043", None, 2.0], [], [44, 10**17]:
        sheet.append(row)
    sheet.append([45, "#N/A", datetime.date(2024, 1, 2)])
    sheet["A4"].number_format = "0000"
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "t.xlsx")
    return book


def read(path):
    return list(read_table(path, ["id", "mrn", "value"]))


def test_cells_are_the_text_that_the_user_sees(book, tmp_path):
    rows = read(tmp_path / "t.xlsx")
    assert [list(row.cells.values()) for row in rows] == [
        ["0042", "007", "TRUE"],
        ["0043", "007", "2"],
        ["44", "1.00000000000000e+17", ""],
        ["45", "#N/A", "2024-01-02"],
    ]
    with pytest.raises(DataError, match=r"sheet 'Labels', row 7: mrn .* all its digits"):
        rows[2].identifier("mrn")


def test_a_sheet_is_named_where_two_would_do(book, tmp_path):
    book.copy_worksheet(book["Labels"]).title = "Old"
    book.save(path := tmp_path / "t.xlsx")
    assert len(list(read_whole_table(path, ["mrn"], "mine", "labels"))) == 4
    for sheet, said in (None, "in 'Labels', 'Old'"), ("New", "It has 'Sheet', 'Labels', 'Old'"), ("Sheet", "no column"):
        with pytest.raises(DataError, match=said):
            list(read_whole_table(path, ["mrn"], "mine", sheet))


@pytest.mark.parametrize(("limit", "said"), [("MAX_UNPACKED_BYTES", "MB unpacked"), ("MAX_CELLS", "10 cells")])
def test_a_workbook_past_a_limit_is_refused(book, tmp_path, monkeypatch, limit, said):
    monkeypatch.setattr(tables, limit, 10)
    with pytest.raises(DataError, match=said):
        read(tmp_path / "t.xlsx")


def test_a_damaged_workbook_gives_rows_or_a_message(book, tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    draw, messages = random.Random(0), []
    for _ in range(60):
        sheet = bytearray(parts["xl/worksheets/sheet2.xml"])
        sheet[draw.randrange(len(sheet))] = draw.choice(b'<>"Z9 ')
        with zipfile.ZipFile(tmp_path / "bad.xlsx", "w") as archive:
            for name, content in (parts | {"xl/worksheets/sheet2.xml": bytes(sheet)}).items():
                archive.writestr(name, content)
        try:
            read(tmp_path / "bad.xlsx")
        except DataError as error:
            messages.append(str(error))
    assert messages
    assert all("bad.xlsx" in message for message in messages)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl", "tsv"])
def test_every_format_keeps_ids_and_blanks(tmp_path, suffix):
    frame = pandas.DataFrame({"ID": ["007", "08"], "MRN": pandas.array([123456789012, None]), "Value": ["NA", "1.10"]})
    path = tmp_path / f"t.{suffix}"
    {
        "xlsx": frame.to_excel,
        "parquet": frame.to_parquet,
        "jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        "tsv": lambda path: frame.to_csv(path, sep="\t"),
    }[suffix](path)
    assert [list(row.cells.values()) for row in read(path)] == [["007", "123456789012", "NA"], ["08", "", "1.10"]]
