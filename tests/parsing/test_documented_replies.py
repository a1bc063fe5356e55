"""The examples in docs/replies.md are read as the page says."""

from pathlib import Path

import pytest

from medtasks.parsing.short_answer import gives_answer

PAGE = (Path(__file__).parents[2] / "docs/replies.md").read_text(encoding="utf-8")
WORDS = {"yes": True, "no": False}


def rows(heading):
    """The cells of each row of a section's tables that holds an example."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    found = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ") and "`" in line]
    assert found
    return [[cell.strip("`") if cell.count("`") == 2 else cell for cell in row] for row in found]


@pytest.mark.parametrize(("question", "answer", "reply", "right"), rows("Short answers"))
def test_short_answers(question, answer, reply, right):
    assert gives_answer(reply, answer, question) is WORDS[right]
