import pytest

from medtasks.sources.rows import numbered_repeats, of_cells


@pytest.mark.parametrize(
    ("cells", "attributes"),
    [
        (("Female", "58", "pa"), {"sex": "F", "age": 58, "view": "PA"}),
        (("m", "058Y", "LL"), {"sex": "M", "age": 58, "view": "lateral"}),
        (("Male.", "", "\uff21\uff30"), {"sex": "M", "view": "AP"}),
        (("", "006M", ""), {"age": 0.5}),
        (("", "0", ""), {"age": 0}),
        (("", "58,0", ""), {"age": 58}),
        (("Unknown", "414", "SWIMMERS"), {}),
        (("", "nan", ""), {}),
    ],
)
def test_cells_have_one_spelling_and_an_unreadable_one_is_unknown(cells, attributes):
    assert of_cells(*cells) == attributes


def test_repeated_ids_are_numbered():
    assert list(numbered_repeats("abaa")) == ["a", "b", "a#2", "a#3"]
