import csv
import html
import json
import re
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from medtasks.report import figures, write_report


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Writes a report. It has the `page`, a section's `words(id)`, the `cards`, a `table(name)` and `everything`."""

    def written(*runs, **flags):
        if "figures" not in flags:  # Drawing is slow, and a chart's data holds all its words.
            monkeypatch.setattr(figures, "drawn", lambda chart, _: {"svg": repr(chart).encode()})
        paths = write_report(runs, tmp_path / "out" / "report.html", **flags)
        page = paths[0].read_text()

        def words(section):
            [markup] = re.findall(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL) or [""]
            return " ".join(html.unescape(re.sub(r"<script.*?</script>|<[^>]*>", " ", markup)).split())

        def table(name):
            with paths[0].with_suffix(f".{name}.csv").open(newline="") as file:
                return list(csv.DictReader(file))

        [data] = re.findall(r'id="data">(.*?)</script>', page) or ['{"cards": [], "prompts": []}']
        cards, prompts = (json.loads(data)[name] for name in ("cards", "prompts"))
        files = html.unescape(unquote("".join(path.read_text() for path in paths if path.suffix != ".pdf")))
        everything = "".join([files, str(cards), *prompts])
        return SimpleNamespace(path=paths[0], page=page, words=words, table=table, cards=cards, everything=everything)

    return written
