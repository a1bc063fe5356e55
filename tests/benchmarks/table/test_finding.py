import pytest

from medtasks.benchmarks.table.views import ScanFinder
from medtasks.core.errors import DataError
from tests.support.images import save_image


@pytest.mark.parametrize("cell", ["a/1.2.png", "A\\1.2.PNG", "./a/1.2", "1.2.png", "1.2"])
def test_each_spelling_finds_the_file(tmp_path, cell):
    path = save_image(tmp_path / "a/1.2.png")
    assert ScanFinder(tmp_path).find(cell, "here").files[0] == path


def test_a_path_is_never_resolved_to_another_folders_file(tmp_path):
    save_image(tmp_path / "a/1.png")
    assert ScanFinder(tmp_path).find("b/1", "here").files[0] == tmp_path / "b/1.png"


@pytest.mark.parametrize(
    ("cell", "message"), [("1.png", "could be"), ("../1.png", "not a path inside"), (".", "not a path inside")]
)
def test_an_ambiguous_or_outside_name_is_refused(tmp_path, cell, message):
    save_image(tmp_path / "a/1.png"), save_image(tmp_path / "b/1.png")
    with pytest.raises(DataError, match=message):
        ScanFinder(tmp_path).find(cell, "here")


def test_an_id_that_a_spreadsheet_made_a_decimal(tmp_path):
    path = save_image(tmp_path / "1377.png")
    assert ScanFinder(tmp_path).find("1377.0", "here") == ("1377.png", (path,))
