import pytest

from medtasks.parsing.answer import parse_report


@pytest.mark.parametrize(
    ("reply", "report"),
    [
        (" Clear lungs.\r\n\r\n No\xa0edema.  Normal heart.\n", "Clear lungs. No edema.  Normal heart."),
        ("<think>A mass?</think><answer>Clear lungs.</answer>", "Clear lungs."),
        ("A mass. Location: left apex.", "A mass. Location: left apex."),
        ("<think>A mass", None),
        ("___ ...", None),
    ],
)
def test_parse_report(reply, report):
    assert parse_report(reply) == report
