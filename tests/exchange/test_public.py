"""What is passed on gives no patient and no hidden answer away. Each test tries as a reader or an entrant would."""

import csv
import html
import json
import os
import re
import shutil
import stat
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import medtasks
from medtasks.core.hashing import digest
from medtasks.core.store import ReplyStore
from medtasks.exchange.public import public_results
from medtasks.protocol.catalog import open_task, select
from tests.support.images import own_task, save_image
from tests.support.results import run_of
from tests.support.running import answered, command, prepare, read_rows, write_rows
from tests.support.tables import save_dicom

RELEASED = Path(__file__).parents[1] / "released/0.2"
MARK, NUMBER = "zqx", 7391
CHOICE = {"kind": "choice", "question": "What is shown?"}


class Ward:
    """A private table, and the commands that a hospital or an organiser runs on it."""

    def __init__(self, root, capsys):
        self.root, self.out, self._capsys = root, root / "out", capsys

    def table(self, rows, **arguments):
        for row in rows:
            if not (path := self.root / "mine" / row["image"]).exists():
                save_image(path, row["image"])
        with (self.root / "mine/t.csv").open("w", newline="") as file:
            csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
        self.task = own_task(self.root, "table.Table", {"table": "t.csv"} | arguments)

    def labelled(self, labels, **arguments):
        rows = [{"image": f"{n}.png", "acc": f"ACC{7000 + n}", "label": label} for n, label in enumerate(labels)]
        self.table(rows, **{"id_column": "acc", "answer_column": "label"} | arguments)

    def tried(self, *words):
        return command(self._capsys, *words)

    def run(self, *words):
        done = self.tried(*words)
        assert done.code == 0, done.err
        return done.out

    def scored(self, name, rows, *flags):
        file = write_rows(self.root / f"{name}.jsonl", rows)
        self.run("score", "--predictions", file, "--out", self.root / name, *flags or ("--tasks", self.task))
        return self.root / name

    def answered(self, reply=lambda item: item.target, name="model"):
        rows = [{"id": item.id, "reply": reply(item)} for item in prepare(self.task, self.root).items]
        return self.scored(name, rows, "--tasks", self.task, "--metadata", "meteor=false", "seed=1234")

    def challenge(self):
        self.run("export", "--tasks", self.task, "--hide-answers", "--out", self.root / "challenge")
        return read_rows(self.root / "challenge/items.jsonl")

    def entered(self, name, rows):
        return self.scored(name, rows, "--export", self.root / "challenge")

    def refusal(self, rows):
        file = write_rows(self.root / "entry.jsonl", rows)
        done = self.tried("score", "--predictions", file, "--export", self.root / "challenge")
        assert done.code
        return done.err

    def published(self, *runs, flags=()):
        """Make every output that is meant to be passed on, and return all their text."""
        self.run("report", *runs, "--out", self.out / "page.html", *flags)
        self.run("submit", runs[0], "--out", self.out / "entry.json", "--model", "model")
        return text_of(self.out) + "".join(
            self.run("table", *runs, "--format", f) for f in ("latex", "markdown", "csv")
        )

    def csv(self, name):
        with (self.out / f"page.{name}.csv").open() as file:
            return list(csv.DictReader(file))


@pytest.fixture
def ward(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MEDTASKS_DATA", str(tmp_path))
    before = os.umask(0o022)
    yield Ward(tmp_path, capsys)
    os.umask(before)


def text_of(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return html.unescape("".join(f"{path.name}\n{path.read_bytes().decode('latin-1')}" for path in files))


def marks_in(text):
    """Three letters occur by chance in base64, so a mark has its hyphen."""
    return set(re.findall(rf"{MARK}[- _]\w+|\b{NUMBER}\b", text, re.IGNORECASE))


KINDS = {
    "labels": ({"kind": "labels", "answer_column": ["edema"]}, lambda n: {"edema": n % 2}),
    "choice": (CHOICE, lambda n: {"label": f"{MARK}-label{n}" if n < 4 else "normal"}),
    "options": (
        CHOICE | {"option_columns": ["a", "b"]},
        lambda n: {"a": f"{MARK}-a{n // 2}", "b": f"{MARK}-b{n // 2}", "label": "AB"[n % 2]},
    ),
    "short_answer": ({"kind": "short_answer"}, lambda n: {"question": f"{MARK}-q{n}?", "answer": f"{MARK}-answer{n}"}),
    "number": ({"kind": "number", "question": "How old?"}, lambda n: {"answer": NUMBER if n == 0 else n}),
    "report": ({"kind": "report"}, lambda n: {"answer": f"Edema, says {MARK}-doctor{n}."}),
    "boxes": ({"kind": "boxes"}, lambda n: {"question": f"Where is {MARK}-q{n}?", "answer": "[[1, 1, 5, 5]]"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_no_mark_in_a_private_table_reaches_any_output(ward, kind):
    arguments, cells = KINDS[kind]
    rows = []
    for n in range(24):
        name, tags = f"{MARK}-folder/{MARK}-file{n}.dcm", ("PatientName", "PatientID", "StudyDescription")
        pixels = np.random.default_rng(n).integers(0, 99, (8, 8))
        save_dicom(ward.root / "mine" / name, pixels, **dict.fromkeys(tags, f"{MARK}-tag{n}"))
        marked = {column: f"{MARK}-{column}{n}" for column in ("acc", "mrn", "site", "remark")}
        rows.append({"image": name, **marked, "unit": f"{MARK}-unit" if n < 3 else "main"} | cells(n))
    ward.table(rows, id_column="acc", patient_column="mrn", attribute_columns=["site", "unit"], **arguments)
    runs = ward.answered(), ward.answered(lambda item: f"{item.source_id} {item.prompt} 1", "parrot")
    assert marks_in(text_of(runs[0]))
    assert not marks_in(
        ward.published(*runs, flags=["--figures", ward.out / "figures"] * (kind in ("choice", "labels")))
    )
    assert not marks_in(ward.published(*reversed(runs), flags=["--no-items"]))
    assert "Verified" in ward.run("verify", ward.out / "entry.json", "--tasks", ward.task)
    if kind == "choice":
        assert (
            "one patient's"
            in ward.tried("export", "--tasks", ward.task, "--hide-answers", "--out", ward.root / "c").err
        )
    else:  # an entrant must be given the questions and their options
        ward.challenge()
        assert all(re.match(rf"{MARK}-[abq]\d", mark) for mark in marks_in(text_of(ward.root / "challenge")))
    ward.run("report", *runs, "--include-restricted", "--out", ward.root / "own/page.html")
    assert marks_in(text_of(ward.root / "own"))


def test_the_page_reads_nothing_of_a_run_but_the_public_view():
    sources = [path for path in Path(medtasks.__file__).parent.glob("report/**/*.*") if path.suffix in (".py", ".html")]
    reads = re.compile(r"(?<!medtasks|s.report|.scoring|atalog\(\))\.(tasks|scored|setup|replies|record|identity)\b")
    found = Counter((path.name, read) for path in sources for read in reads.findall(path.read_text()))
    assert found == {("contents.py", "tasks"): 2, ("contents.py", "identity"): 3, ("contents.py", "setup"): 1}, (
        "Only the code that names the models may read a run."
    )


# A hospital's own table


def test_guessed_names_give_no_id_and_a_copy_of_the_data_verifies(ward, tmp_path):
    names = [f"{('fracture', 'normal')[n % 2]}/MRN{1000 + n}.png" for n in range(12)]
    for name in names:
        save_image(tmp_path / "mine" / name)
    ward.task = own_task(tmp_path, "labelled.ClassFolders", {"question": "Q?"})
    guessed = {digest("item", "own", f"mine/test/{name}")[:16] for name in names}
    items = prepare(ward.task, tmp_path).items
    assert guessed == {item.id for item in items}
    text = ward.published(ward.answered())
    assert not [each for each in (*guessed, *(item.fingerprint for item in items)) if each in text]
    assert len(ward.csv("items")) == 12
    shutil.copytree(tmp_path / "mine", tmp_path / "copy/mine")
    verify = "verify", ward.out / "entry.json", "--tasks", ward.task, "--metadata", f"data_dir={tmp_path / 'copy'}"
    assert json.loads(ward.run(*verify, "--json"))["results"]["mine"]["accuracy"] == 100
    save_image(tmp_path / "copy/mine" / names[0], "another picture")
    assert "other data" in ward.tried(*verify).err


def swap_replies(task):
    first, second = task["replies"][:2]
    first["reply"], second["reply"] = second["reply"], first["reply"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda task: task["scores"].update(accuracy=50.1), "edited score"),
        (lambda task: task["replies"][0].update(reply="A"), "edited score or reply"),
        (swap_replies, "edited score or reply"),
        (lambda task: task["replies"].pop(), "missing"),
        (lambda task: task["options"].update(seed=5), "not shown"),
    ],
)
def test_an_edited_submission_on_private_data_is_refused(ward, edit, cause):
    ward.labelled(["cyst", "mass"] * 3, **CHOICE)
    ward.run("submit", ward.answered(lambda item: "A"), "--out", file := ward.root / "s.json")
    content = json.loads(file.read_text())
    edit(content["tasks"]["mine"])
    file.write_text(json.dumps(content))
    assert cause in ward.tried("verify", file, "--tasks", ward.task).err


def test_a_private_run_with_skipped_items_verifies(ward):
    ward.labelled(["cyst", "mass"] * 4, **CHOICE)
    (ward.root / "mine/3.png").write_text("torn")
    rows = [{"id": item.id, "reply": "A"} for item in prepare(ward.task, ward.root, skip_missing=True).items]
    run = ward.scored("model", rows, "--tasks", ward.task, "--metadata", "skip_missing=true", "seed=1234")
    ward.run("submit", run, "--out", file := ward.root / "s.json")
    assert "skipped 1 items" in ward.run("verify", file, "--tasks", ward.task)


def test_chosen_items_of_private_data_verify_with_each_verdict_at_its_item(ward):
    ward.table([{"image": f"{n}.png", "answer": f"lesion {n}"} for n in range(9)], kind="short_answer", question="Q?")
    [spec] = select([str(ward.task)]).tasks.values()
    pipeline = open_task(spec, {"judge_url": "http://127.0.0.1:9/v1", "judge_model": "judge"})
    task = answered(pipeline.prepare(list(pipeline.cases)[2:]), lambda item: "a lesion")
    columns = task.setup.scorer().external_names([item.gold for item in task.items])
    verdicts = {name: np.arange(7.0) * (name != "unscored") for name in columns}
    medtasks.submit(run_of(replace(task, consulted=verdicts)), file := ward.root / "s.json")
    verified = medtasks.verify(file, tasks=ward.task).tasks["mine"]
    assert verified.rows == task.rows
    assert verified.consulted["open_judge"].tolist() == list(range(7))


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_class_is_named_only_if_it_is_declared_or_ten_patients_answer(ward, is_declared):
    classes = {"classes": ["normal", "rarity"]} if is_declared else {}
    ward.labelled(["normal"] * 10 + ["rarity"] * 9, **CHOICE, **classes)
    text = ward.published(ward.answered(), flags=["--no-items"])
    assert ("%3Enormal%3C" in text, "rarity" in text) == (True, is_declared)


def test_a_training_row_s_label_is_not_quoted(ward):
    rows = [{"image": f"{n}.png", "label": ("cyst", "mass")[n % 2], "split": "test"} for n in range(6)]
    ward.table([*rows, {"image": "6.png", "label": f"{MARK}-x", "split": "train"}], **CHOICE, split_column="split")
    assert not marks_in(ward.published(ward.answered()))


def test_a_private_roc_curve_steps_by_ten_patients(ward):
    ward.labelled([n % 3 == 0 for n in range(45)], kind="labels", answer_column=["label"])
    run = ward.scored("model", [{"acc": f"ACC{7000 + n}", "label": n / 50} for n in range(45)])
    [curves] = public_results(medtasks.load_run(run))["mine"].curves.values()
    called = [round(30 * point.x + 15 * point.value) for point in curves.roc]
    assert called == [0, 10, 20, 35, 45]  # 20 reach the threshold, whose counts are public too


def test_only_the_owner_reads_what_holds_patient_data(ward):
    ward.table([{"image": f"{n}.png", "answer": f"Report {n}."} for n in range(3)], kind="report")
    kept, run = ward.root / "kept", ward.answered()
    ward.run("export", "--tasks", ward.task, "--out", kept / "export")
    ward.run("score", run, "--pairs", kept / "pairs/pairs.jsonl")
    ward.run("report", run, "--include-restricted", "--out", kept / "report/page.html")
    ReplyStore(kept / "store", "model").write({"key": "reply"})
    assert {stat.S_IMODE(path.stat().st_mode) for top in (kept, run) for path in (top, *top.rglob("*"))} == {
        0o600,
        0o700,
    }
    ward.published(run)
    assert {stat.S_IMODE(path.stat().st_mode) for path in ward.out.iterdir()} == {0o644}


@pytest.mark.parametrize("access", ["private", "open"])
def test_own_data_is_private_unless_its_yaml_says_otherwise(ward, access):
    ward.labelled(["cyst", "mass"], **CHOICE)
    ward.task.write_text(ward.task.read_text() + "  access: open\n" * (access == "open"))
    assert f"mine ({access}" in ward.run("list", "--tasks", ward.task)
    run = ward.answered()
    assert f'"mine": "{access}"' in text_of(run)
    text = ward.published(run)
    assert re.search(rf"Sources</dt><dd>.{{0,80}}{access}", text, re.DOTALL)
    assert ("ACC7000" in text) == (access == "open")


@pytest.mark.parametrize("moved", [False, True])
def test_a_killed_export_finishes_and_spares_other_files(ward, moved):
    ward.labelled(["cyst", "mass"], **CHOICE)
    scratch = ward.out / "unfinished-k3_x9a0b"
    save_image((ward.out if moved else scratch) / "images/torn.png")
    scratch.mkdir(exist_ok=True)
    (scratch / ("items.jsonl" if moved else "export.json")).write_text("{")
    notes = save_image(ward.out / "unfinished-sketches/mine.png")
    ward.run("export", "--tasks", ward.task, "--out", ward.out)
    assert {path.name for path in ward.out.iterdir()} == {"images", "items.jsonl", "export.json", notes.parent.name}
    assert (len(list(ward.out.glob("images/*"))), notes.exists()) == (2, True)
    assert "not empty" in ward.tried("export", "--tasks", ward.task, "--out", ward.out).err


@pytest.mark.parametrize("name", ["runs/entry", "runs/own_table", "own/submission.json"])
def test_what_is_published_from_an_earlier_release_is_safe(ward, monkeypatch, name):
    monkeypatch.setenv("MEDTASKS_DATA", str(RELEASED / "own"))
    task, entry = RELEASED / "own/ward_films.yaml", text_of(RELEASED / "runs/entry")
    secrets = {*re.findall(r'"seed": (\d{10,})', entry), *(item.id for item in prepare(task, RELEASED / "own").items)}
    assert len(secrets) == 13
    ward.run("report", RELEASED / name, "--tasks", task, "--out", ward.out / "page.html")
    if name.startswith("runs"):
        ward.run("submit", RELEASED / name, "--out", ward.out / "entry.json")
        assert "Verified" in ward.run("verify", ward.out / "entry.json", "--tasks", task)
    assert not [secret for secret in secrets if secret in text_of(ward.out)]


# A challenge


def test_nothing_published_holds_the_secret_seed_and_earlier_entries_share_the_ranking(ward, monkeypatch):
    monkeypatch.setenv("MEDTASKS_DATA", str(RELEASED / "own"))
    [seed] = set(re.findall(r'"seed": (\d{10,})', text_of(RELEASED / "runs/entry")))
    run = ward.scored("late", read_rows(RELEASED / "own/entry.jsonl"), "--export", RELEASED / "exports/hidden")
    assert seed not in ward.published(run, RELEASED / "runs/entry", flags=["--no-items"]) + text_of(run)
    assert len({row["class"] for row in ward.csv("leaderboard")}) == 1
    assert "Verified" in ward.run("verify", ward.out / "entry.json", "--tasks", RELEASED / "own/ward_films.yaml")


def test_a_leaderboard_has_no_curve_no_item_and_only_rounded_scores(ward):
    ward.labelled([n % 3 == 0 for n in range(40)], kind="labels", answer_column=["label"])
    rows = ward.challenge()
    probe = ward.entered("probe", [{"id": row["id"], "label": 0.5 + 2.0 ** -(n + 2)} for n, row in enumerate(rows)])
    text = ward.published(probe, ward.entered("flat", [{"id": row["id"], "label": 0.5} for row in rows]))
    assert "ROC curves" not in text
    assert not (ward.out / "page.items.csv").exists()
    assert "brier" in text
    assert not re.findall(r"\b0\.\d{5,}", re.sub(r'data:image/svg[^"]*', "", text))


def test_a_challenge_has_no_confusion_matrix(ward):
    ward.labelled(["cyst", "mass"] * 10, **CHOICE)
    run = ward.entered("team", [{"id": row["id"], "reply": "A"} for row in ward.challenge()])
    assert "Confusion matrices" not in ward.published(run, flags=["--no-items"])


@pytest.mark.parametrize(("occurring", "declared"), [(3, 30), (20, 20)])
def test_options_that_are_drawn_for_each_item_are_refused(ward, occurring, declared):
    classes = [f"class {letter}{number}" for letter in "xyz" for number in range(10)][:declared]
    ward.labelled([classes[n % occurring] for n in range(40)], **CHOICE, choices=4, classes=classes)
    assert "Remove `choices`" in ward.tried("export", "--tasks", ward.task, "--hide-answers", "--out", ward.out).err
    assert not ward.out.exists()


def test_an_entry_is_matched_and_faulted_by_exported_ids_alone(ward):
    ward.labelled(["cyst", "mass"] * 3, **CHOICE)
    ids, accessions = [row["id"] for row in ward.challenge()], [f"ACC{7000 + n}" for n in range(6)]
    for column in "acc", "source_id", "id":
        assert "`id`" in ward.refusal([{column: each, "reply": "A"} for each in accessions])
    assert "ACC" not in ward.refusal([{"source_id": "x", "reply": "A"}])
    said = ward.refusal([{"id": ids[0], "source_id": "x", "reply": "A"}])
    assert ("ACC" in said, f"5 missing ({ids[1]}" in said) == (False, True)
    assert "characters" in ward.refusal([{"id": each, "reply": "A or B? " * 120_000} for each in ids])


@pytest.mark.slow
def test_huge_numbers_give_short_finite_scores_and_break_no_figure(ward):
    ward.labelled(range(20, 32), kind="number", question="How old?")
    rows = ward.challenge()
    run = ward.entered("huge", [{"id": row["id"], "reply": "1e308" if n < 3 else n} for n, row in enumerate(rows)])
    text = ward.run("score", run, "--json") + ward.published(run, flags=["--figures", ward.root / "figures"])
    assert not re.findall(r"Infinity|\d{30}", text)


@pytest.mark.parametrize("name", ["Baseline", "baseline\u200b", "B\u0430seline"])
def test_an_entry_cannot_pose_as_the_baseline(ward, name):
    ward.labelled(["cyst", "mass"] * 2, **CHOICE)
    run = ward.entered(name, [{"id": row["id"], "reply": "A"} for row in ward.challenge()])
    first, second = (line.split("|")[1].strip() for line in ward.run("table", run).splitlines()[2:4])
    assert second == "Baseline"
    assert first.isascii()
    assert first.casefold() != "baseline"


# Submissions


def test_an_export_becomes_a_verified_submission_in_python_alone(ward):
    ward.labelled(["cyst", "mass"] * 3, **CHOICE)
    medtasks.export(ward.task, out=ward.out)
    rows = [{"id": row["id"], "reply": row["target"]} for row in read_rows(ward.out / "items.jsonl")]
    run = medtasks.score(None, write_rows(ward.root / "p.jsonl", rows), export=ward.out)
    medtasks.submit(run, out=ward.root / "entry.json")
    assert medtasks.verify(ward.root / "entry.json", tasks=ward.task).results["mine"]["accuracy"] == 100


def test_a_submission_keeps_its_settings_and_names_an_adapter_s_base(ward):
    ward.labelled(["cyst", "mass"] * 3, **CHOICE)
    tasks, files = medtasks.load_run(ward.answered()).tasks, []
    for name, more in ("plain", ""), ("small", ",image_max_side=20,processor.do_normalize=False"):
        config = {"model": "medtasks-hf", "model_args": f"pretrained=org/base,peft=/home/{MARK}-me/tuned{more}"}
        medtasks.submit(medtasks.Run.from_harness(ward.root, tasks, {"config": config}), ward.out / name, model="m")
        files.append(ward.out / name)
    model = medtasks.verify(files[0], tasks=ward.task).identity
    assert (model.name, model.adapter, marks_in(text_of(ward.out))) == ("org/base", "tuned", set())
    notes = medtasks.compare(*files, tasks=ward.task)["notes"][0]
    assert "image_max_side (none against 20)" in notes
    assert "processor.do_normalize (none against false)" in notes
