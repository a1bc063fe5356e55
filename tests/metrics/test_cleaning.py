import pytest

from medtasks.core.errors import OptionError
from medtasks.metrics.reports import clean


@pytest.mark.parametrize(
    ("cleaning", "text", "expected"),
    [
        ("r2gen", "1. No effusion... 2. Heart's size: top-normal.", "no effusion . hearts size top-normal ."),
        ("r2gen", "Clear. . Stable and/or (old)", "clear .  . stable andor old ."),
        ("r2gen", "Clear.\nStable.", "clear\nstable ."),
        ("r2gen_mimic", "Clear.\n Since ___,  stable..........", "clear . since  stable ."),
        ("motor", 'No "mass";\n(old), top-normal.', "no mass old , top-normal"),
        ("motor", "word " * 100, " ".join(["word"] * 90)),
        ("none", " As  Is. ", " As  Is. "),
    ],
)
def test_cleanings(cleaning, text, expected):
    assert clean(text, cleaning) == expected


def test_a_misspelt_cleaning_is_named():
    with pytest.raises(OptionError, match="Did you mean 'r2gen'"):
        clean("", "R2Gen")
