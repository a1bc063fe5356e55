"""The docs' links lead somewhere, their commands are real, and the README's run."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from medtasks.cli.app import parse
from medtasks.harness.command_line import read_arguments
from medtasks.harness.one_tile import SMOLVLM
from medtasks.protocol.catalog import catalog, declared_options, select
from medtasks.runs.storage import read_run
from medtasks.sources.root import SAMPLE_MARK

CLONE = Path(__file__).parents[1]
PAGES = [CLONE / "README.md", *sorted(CLONE.glob("docs/**/*.md"))]


def blocks(page):
    return re.findall(
        r"^```(?:sh|bash|)\n(.*?)^```", re.sub(r"(?ms)^```(?!sh|bash)\w+\n.*?^```", "", page), re.M | re.S
    )


def commands():
    for page in PAGES:
        for line in "".join(blocks(page.read_text())).replace("\\\n", " ").splitlines():
            # Lines with shell variables are recipes, which tests of their own run.
            if line.startswith(("medtasks ", "lm_eval ")) and not re.search("[$…]", line):
                yield pytest.param(shlex.split(line, comments=True), id=f"{page.stem}: {line[:40]}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_is_fresh():
    pages = runpy.run_path(str(CLONE / "scripts/write_reference.py"))["pages"]()
    written = {page.name: page.read_text(encoding="utf-8") for page in CLONE.glob("docs/reference/*")}
    stale = [name for name in {*pages, *written} if pages.get(name) != written.get(name)]
    assert stale == [], "Run `python scripts/write_reference.py`."


def test_every_page_that_a_message_names_exists():
    named = {
        name for file in CLONE.glob("medtasks/**/*.py") for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())
    }
    assert named
    assert [name for name in named if not (CLONE / name).exists()] == []


def test_every_task_is_on_its_benchmark_s_page():
    text = "".join(page.read_text() for page in CLONE.glob("docs/benchmarks/*.md"))
    assert [name for name, spec in catalog().tasks.items() if spec.method == "generation" and name not in text] == []


@pytest.mark.parametrize("words", list(commands()))
def test_commands_have_real_flags_tasks_and_options(words):
    if words[0] == "medtasks":
        given = vars(parse(words[1:]))
    else:
        given = read_arguments(words[1:])
        given["metadata"] = given["metadata"].keys() - given["model_args"].keys()
    if "--include_path" not in words:
        select(name for name in given.get("tasks") or () if not name.endswith(".yaml"))
    assert set(given.get("metadata", ())) <= declared_options()


@pytest.mark.slow
def test_the_readme_s_first_score(sample, tiny_model, tmp_path):
    """`data fetch` finds the source present, and so connects to nothing."""
    (shutil.copytree(sample("vqa_rad") / "vqa_rad", tmp_path / "medtasks-data/vqa_rad") / SAMPLE_MARK).unlink()
    [recipe] = [block for block in blocks(PAGES[0].read_text()) if "data fetch" in block]
    recipe = recipe.replace(SMOLVLM, f"{tiny_model} --device cpu").replace("~/", f"{tmp_path}/")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["bash", "-ec", recipe], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert list(read_run(tmp_path / "runs/first").tasks) == ["multimed_vqa"]
    assert "multimed_vqa" in (tmp_path / "first.html").read_text()
