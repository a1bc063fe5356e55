import json
import shutil

import pytest
from PIL import Image

import medtasks
from medtasks.cli.app import main
from medtasks.core.notices import Notice, barring_kinds
from medtasks.core.reply import Reply
from medtasks.protocol.catalog import catalog
from medtasks.runs.storage import read_run
from medtasks.sources.root import SAMPLE_MARK
from tests.support.results import run_of, saved_run
from tests.support.running import answered, command, prepare
from tests.support.servers import stub

TASK, SOURCE = "motor_diagnosis_chestxray14", "nih_chestxray14"


def submitted(folder, root, tasks=(TASK,), **options):
    run = saved_run(folder / "run", root, tasks, **options)
    assert main(["submit", str(run), "--out", str(folder / "s.json"), "--share-embeddings"]) == 0
    return folder / "s.json"


def verify(capsys, path, root, *options):
    return command(capsys, "verify", path, "--json", "--metadata", f"data_dir={root}", *options)


def edited(path, folder, edit, task=TASK):
    content = json.loads(path.read_text())
    edit(content["tasks"][task])
    (folder / "edited.json").write_text(json.dumps(content))
    return folder / "edited.json"


@pytest.fixture(scope="module")
def root(sample, tmp_path_factory):
    """The sample, passed off as the real source."""
    root = tmp_path_factory.mktemp("root")
    shutil.copytree(sample(SOURCE) / SOURCE, root / SOURCE, ignore=shutil.ignore_patterns(SAMPLE_MARK))
    return root


@pytest.fixture(scope="module")
def honest(root, tmp_path_factory):
    return submitted(tmp_path_factory.mktemp("honest"), root)


def test_an_honest_submission_is_rankable_and_equals_its_run(honest, root, capsys):
    run = honest.with_name("run")
    verified = json.loads(verify(capsys, honest, root).out)
    assert (verified["results"], verified["unrankable"]) == (read_run(run).results, {})
    compared = command(capsys, "compare", honest, run, "--json", "--metadata", f"data_dir={root}")
    gaps = json.loads(compared.out)["comparisons"][0]["differences"]
    assert {gap["metric"]: gap["difference"] for gap in gaps} == {"auroc": 0, "f1": 0}


EDITS = [
    ("edited score", lambda task: task["scores"].update(auroc=0.999)),
    ("edited score", lambda task: task["scores"].update(invented=1)),
    ("edited score", lambda task: task["scores"].pop("unparsed")),
    ("edited score", lambda task: [reply.update(reply="None") for reply in task["replies"]]),
    ("missing items", lambda task: task["replies"].pop()),
    ("missing or added items", lambda task: (task["replies"].pop(), task.update(selected=task["selected"] - 1))),
    ("repeated items", lambda task: task["replies"].append(task["replies"][0])),
    ("other data", lambda task: task["replies"][0].update(id="0" * 16)),
    ("task version 7", lambda task: task.update(version=7)),
    ("sets data_dir", lambda task: task["options"].update(data_dir="elsewhere")),
    ("sets shard", lambda task: task["options"].update(shard=None)),
    ("no item has", lambda task: task["replies"][0].update(reply=[{"item": "0" * 16, "start": 0, "end": 9}])),
    ("no judged score", lambda task: task.update(judge={"model": "j", "both_orders": False, "verdicts": {}})),
    ("not a valid submission", lambda task: task.update(stamps=[])),
]


@pytest.mark.parametrize(("cause", "edit"), EDITS)
def test_an_edit_is_named(honest, root, tmp_path, capsys, cause, edit):
    result = verify(capsys, edited(honest, tmp_path, edit), root)
    assert result.code == 1
    assert cause in result.err


def test_other_pixels_are_other_data_and_a_missing_file_makes_a_run_partial(honest, root, tmp_path, capsys):
    changed = shutil.copytree(root, tmp_path / "changed")
    [image] = read_run(honest.with_name("run")).tasks[TASK].items[0].images[0].files
    Image.new("L", (64, 64)).save(changed / image.relative_to(root))
    assert "other data" in verify(capsys, honest, changed).err
    (changed / image.relative_to(root)).write_bytes(image.read_bytes()[:100])
    assert f"{image.name} is truncated" in verify(capsys, honest, changed).err
    (changed / image.relative_to(root)).unlink()
    assert f"{image.name} is missing" in verify(capsys, honest, changed).err
    partial = submitted(tmp_path, changed, skip_missing=True)
    assert json.loads(verify(capsys, partial, root).out)["unrankable"] == {TASK: ["partial"]}


def test_limited_control_and_sample_runs_are_unrankable(sample, tmp_path, capsys):
    path = submitted(tmp_path, sample(SOURCE), limit=5, control="swap")
    assert json.loads(verify(capsys, path, sample(SOURCE)).out)["unrankable"] == {
        TASK: ["control", "limited", "sample"]
    }
    disguised = edited(path, tmp_path, lambda task: task["options"].update(control="none"))
    assert "seed, shots and control" in verify(capsys, disguised, sample(SOURCE)).err


@pytest.mark.slow
def test_verdicts_are_confirmed_only_by_the_verifiers_judge(sample, tmp_path, capsys):
    task, root = "gemex_open", sample("gemex", "mimic_cxr")
    with stub(lambda _: "8 4") as judge, stub(lambda _: "8 4") as alike, stub(lambda _: "8 1") as harsh:
        path = submitted(tmp_path, root, [task], share=1, judge_url=judge.url, judge_model="j")
        calls = len(judge.requests)
        unconfirmed = json.loads(verify(capsys, path, root).out)
        confirmed = json.loads(verify(capsys, path, root, f"judge_url={alike.url}", "judge_model=j").out)
        assert "edited verdicts" in verify(capsys, path, root, f"judge_url={harsh.url}", "judge_model=j").err
        assert "judged by j" in verify(capsys, path, root, f"judge_url={alike.url}", "judge_model=k").err
        named = edited(path, tmp_path, lambda t: t["options"].update(judge_url=judge.url), task)
        assert verify(capsys, named, root).code == 1
        assert len(judge.requests) == calls
    assert "127.0.0.1" not in path.read_text()
    assert unconfirmed["results"][task]["ar_score"] == confirmed["results"][task]["ar_score"] == pytest.approx(50)
    assert unconfirmed["unrankable"][task] == ["sample", "unconfirmed verdicts"]
    assert confirmed["unrankable"][task] == ["sample"]
    smuggled = edited(path, tmp_path, lambda t: t["judge"]["verdicts"].update(v_score=[100] * t["selected"]), task)
    assert "not those that a judge gives" in verify(capsys, smuggled, root).err


@pytest.mark.slow
def test_medevalkit_s_verdicts_are_confirmed_likewise(sample, tmp_path, capsys):
    task, root = "medevalkit_slake", sample("slake")
    with stub(lambda _: "<judge>0</judge>") as judge, stub(lambda _: "<judge>1</judge>") as harsh:
        path = submitted(tmp_path, root, [task], share=1, judge_url=judge.url, judge_model="j")
        confirmed = json.loads(verify(capsys, path, root, f"judge_url={judge.url}", "judge_model=j").out)
        assert "edited verdicts" in verify(capsys, path, root, f"judge_url={harsh.url}", "judge_model=j").err
    unconfirmed = json.loads(verify(capsys, path, root).out)
    assert unconfirmed["results"][task]["accuracy"] == confirmed["results"][task]["accuracy"] == 100
    assert unconfirmed["unrankable"][task] == ["sample", "unconfirmed verdicts"]
    assert confirmed["unrankable"][task] == ["sample"]
    forged = {"unjudged_accuracy": [100] * len(read_run(tmp_path / "run").tasks[task].items)}
    smuggled = edited(path, tmp_path, lambda t: t["judge"]["verdicts"].update(forged), task)
    assert "not those that a judge gives" in verify(capsys, smuggled, root).err


@pytest.mark.parametrize("whose", ["the replies", "the back end"])
def test_a_run_that_gets_no_rank_gets_none_as_a_submission(root, tmp_path, whose):
    reply = Reply("", "refused") if whose == "the replies" else Reply("None", "length")
    task = answered(prepare(TASK, root), lambda _: reply)
    run = run_of(task if whose == "the replies" else task.with_notices(Notice.of("unanswered")))
    assert medtasks.submit(run, tmp_path / "s.json").unrankable == {TASK: ("unanswered",)}
    assert barring_kinds(medtasks.verify(tmp_path / "s.json", data_dir=root).assessments[TASK].notices) == (
        "unanswered",
    )


@pytest.mark.slow
def test_every_task_verifies(sample, tmp_path, capsys):
    path = submitted(tmp_path, sample(), catalog().tasks, limit=4, meteor=False)
    result = verify(capsys, path, sample())
    assert result.code == 0, result.err
    assert json.loads(result.out)["results"] == read_run(tmp_path / "run").results


@pytest.mark.slow
def test_a_judged_score_beside_the_headline_is_marked_until_confirmed(sample, tmp_path):
    task, root, mark = "multimed_vqa", sample("vqa_rad"), "the submitter's own judge"
    with stub(lambda _: "8 4") as judge:
        options = {"judge_url": judge.url, "judge_model": "j"}
        path = submitted(tmp_path, root, [task], share=1, **options)
        confirmed = medtasks.verify(path, data_dir=root, **options)
    claimed = medtasks.verify(path, data_dir=root)
    assert mark in medtasks.table(claimed, metrics="open_judge")
    assert mark not in medtasks.table(confirmed, metrics="open_judge")
    assert "submitter's verdicts" in medtasks.compare(claimed, confirmed)["notes"][0]
    assert "submitter's verdicts" not in medtasks.compare(confirmed, confirmed)["notes"][0]
    assert "unconfirmed verdicts" not in barring_kinds(claimed.assessments[task].notices)
