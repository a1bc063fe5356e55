"""The docs' links lead somewhere, their commands are real, and the README's run."""

import itertools
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest

import medtasks
from medtasks.api.running import SMOLVLM
from medtasks.cli.app import parse
from medtasks.harness.command_line import read_arguments
from medtasks.protocol.catalog import declared_options, select
from medtasks.runs.storage import read_run
from medtasks.sources.root import SAMPLE_MARK
from tests.support.running import command, read_rows
from tests.support.tables import save_dicom

CLONE = Path(__file__).parents[1]
PAGES = [CLONE / "README.md", *sorted(CLONE.glob("docs/**/*.md"))]


def blocks(page):
    return re.findall(
        r"^```(?:sh|bash|)\n(.*?)^```", re.sub(r"(?ms)^```(?!sh|bash)\w+\n.*?^```", "", page), re.M | re.S
    )


def commands(page):
    """The words of a page's commands. A block with shell variables is a recipe, which a test of its own runs."""
    for block in blocks(page.read_text()):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith(("medtasks ", "lm_eval ")) and not re.search("[$…]", line):
                yield shlex.split(line, comments=True), "$" in block


def needs_only_files(words):
    """Whether a command runs with no model, weights, server, download or cluster."""
    needs_more = words[1] in ("stress", "finetune", "demo", "launch") or "fetch" in words
    asks_a_model = any(re.match(r"judge_url=|\w+_weights=", word) for word in words)
    return words[0] == "medtasks" and not asks_a_model and (not needs_more or "--dry-run" in words)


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


def test_the_architecture_names_real_files_and_every_folder():
    named = set(re.findall(r"`(\w+/(?:[\w/]+\.py)?)`", (CLONE / "docs/architecture.md").read_text())) - {
        "tasks/",
        "medtasks/",
    }
    assert [name for name in named if not (CLONE / "medtasks" / name).exists()] == []
    assert {f"{file.parent.name}/" for file in CLONE.glob("medtasks/*/__init__.py")} <= named


def test_every_page_that_a_message_names_exists():
    named = {
        name for file in CLONE.glob("medtasks/**/*.py") for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())
    }
    assert named
    assert [name for name in named if not (CLONE / name).exists()] == []


@pytest.mark.parametrize(
    "words", [pytest.param(words, id=f"{page.stem}: {words[1]}") for page in PAGES for words, _ in commands(page)]
)
def test_commands_have_real_flags_tasks_and_options(words):
    if words[0] == "medtasks":
        given = vars(parse(words[1:]))
    else:
        given = read_arguments(words[1:])
        given["metadata"] = given["metadata"].keys() - given["model_args"].keys()
    if "--include_path" not in words:
        select(name for name in given.get("tasks") or () if not name.endswith(".yaml"))
    assert set(given.get("metadata", ())) <= declared_options()


RUN_TASKS = "motor_diagnosis_chestxray14", "motor_report_iu_xray", "gemex_single"
LABELS = ["Effusion", "Edema"]


@pytest.fixture(scope="module")
def given(sample, tmp_path_factory):
    """What the pages take for granted: a data root with a ward's films, that ward's files, and two runs."""
    folder, root, draw = tmp_path_factory.mktemp("given"), tmp_path_factory.mktemp("root"), np.random.default_rng(0)
    for source in sample().iterdir():
        (root / source.name).symlink_to(source)
    rows = pandas.DataFrame(draw.integers(0, 2, (60, 2)), columns=LABELS).assign(accession=[f"a{n}" for n in range(60)])
    films = rows.assign(file=rows["accession"], mrn=rows.index, sex=["F", "M"] * 30, age=50)
    for name in films["file"]:
        save_dicom(root / f"ward/{name}.dcm", draw.integers(0, 999, (8, 8)))
    films.to_excel(root / "ward/labels.xlsx", index=False)
    films.assign(part=["val"] * 30 + ["test"] * 30).to_excel(root / "ward/parts.xlsx", index=False)
    task = re.search(r"(?s)```yaml\n(.*?)```", (CLONE / "docs/own-data.md").read_text())[1]
    (folder / "ward_films.yaml").write_text(task)
    (folder / "ward.yaml").write_text(task.replace("labels.xlsx", "parts.xlsx") + "    split_column: part\n")
    for name in "classifier.csv", "scores.csv":
        rows.assign(**{label: 0.3 * rows[label] + 0.7 * draw.random(60) for label in LABELS}).to_csv(
            folder / name, index=False
        )
    rows[30:].assign(reader="first").to_csv(folder / "readers.csv", index=False)
    for name, reply in ("RUN", "A. Effusion."), ("OTHER", "B. Edema."):
        stand_in(reply, RUN_TASKS, folder / name, data_dir=root, meteor=False)
    return folder, root


def stand_in(reply, tasks, out, **options):
    medtasks.evaluate(lambda *_: reply, tasks, limit=12, out=out, name=Path(out).name, quiet=True, **options)


def answer(export, file):
    """Write predictions for an export's items."""
    rows = [{"id": row["id"], "reply": "A"} for row in read_rows(export / "items.jsonl")]
    file.parent.mkdir(exist_ok=True)
    if file.suffix == ".csv":
        pandas.DataFrame(rows).to_csv(file, index=False)
    else:
        pandas.DataFrame(rows).to_json(file, orient="records", lines=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(needs_only_files(words) for words, _ in commands(page))],
    ids=lambda p: p.stem,
)
def test_the_commands_that_need_no_model_run(page, given, tmp_path, monkeypatch, capsys):
    """A function stands in for the model or the judge, wherever a later command reads its run."""
    monkeypatch.chdir(shutil.copytree(given[0], tmp_path / "work"))
    monkeypatch.setenv("MEDTASKS_DATA", str(given[1]))
    lines = [words for words, is_recipe in commands(page) if not is_recipe]
    tasks = ""
    for words in lines:
        flags = dict(itertools.pairwise(words))
        tasks = flags.get("--tasks", tasks)
        if not needs_only_files(words):
            out = flags.get("--output_path") or flags.get("--out")
            if out and not Path(out).exists() and any(out in each for each in lines if needs_only_files(each)):
                stand_in("A", tasks.split(","), out)
        else:
            if "--export" in flags:
                answer(Path(flags["--export"]), Path(flags["--predictions"]))
            done = command(capsys, *words[1:])
            assert done.code == 0, f"{shlex.join(words)}\n{done.out}{done.err}"


@pytest.mark.slow
def test_the_readme_s_first_score(sample, tiny_model, tmp_path):
    """`data fetch` finds the source present, and so connects to nothing."""
    (shutil.copytree(sample("vqa_rad") / "vqa_rad", tmp_path / "medtasks-data/vqa_rad") / SAMPLE_MARK).unlink()
    [recipe] = [block for block in blocks(PAGES[0].read_text()) if "data fetch" in block]
    recipe = recipe.replace(SMOLVLM, f"{tiny_model} --device cpu --gen_kwargs max_gen_toks=4").replace(
        "~/", f"{tmp_path}/"
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["bash", "-ec", recipe], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert list(read_run(tmp_path / "runs/first").tasks) == ["multimed_vqa"]
    assert "multimed_vqa" in (tmp_path / "first.html").read_text()
