"""The expected prompts and verdicts were checked against the protocols' own code, at the commits that the docs name."""

import csv
import io
import json
import math
import re
import shutil

import pytest

import medtasks
from medtasks.core.errors import DataError
from medtasks.protocol.catalog import catalog
from medtasks.scoring import published
from medtasks.scoring.published import Reference
from medtasks.scoring.report import Report
from medtasks.sources.root import SAMPLE_MARK
from tests.support import servers
from tests.support.results import run_of
from tests.support.running import answered, command, prepare

SEVEN = catalog().groups["medevalkit"].tasks
LETTER = "Answer with the option's letter from the given choices directly."
PART = "Which part of the body is shown?"
FOUR = ("A. left lung", "B. liver", "C. spleen", "D. right kidney")
BRACKETED = ("(A) left lung", "(B) liver", "(C) spleen", "(D) right kidney")


def items(sample, task, **options):
    prepared = prepare(task, sample(*catalog().tasks[task].sources), **options)
    return {item.source_id or item.gold.question: item for item in prepared.items}


@pytest.mark.parametrize(
    ("task", "name", "prompt"),
    [
        ("medevalkit_vqa_rad", "0", "<image>was this image made by {}?\nPlease output 'yes' or 'no'(no extra output)."),
        ("medevalkit_slake", PART, f"<image>{PART}\nPlease answer the question concisely."),
        ("medevalkit_slake", "这是医学图像吗?", "<image>这是医学图像吗?\n请用一个单词或者短语回答该问题。"),
        (
            "medevalkit_pmc_vqa",
            "0",
            f"<image>\nQuestion: {PART}\nOptions: \n A:{{}} \n B:{{}} \n C:{{}} \n D:{{}} \n{LETTER}",
        ),
        ("medevalkit_omnimedvqa", "Sample_0", f"<image>\nQuestion: {PART}\nOptions: \nA. {{}}\nB. {{}}\n{LETTER}"),
        (
            "medevalkit_medxpertqa_mm",
            "MM-1",
            f"<image_1>: <image><image_2>: <image>\nQuestion: {PART}\nAnswer Choices: (A) {{}} (B) {{}} (C) {{}} (D) "
            f"{{}}\nOptions: \nA. {{}}\nB. {{}}\nC. {{}}\nD. {{}}\n{LETTER}",
        ),
        (
            "medevalkit_mmmu_med",
            "Pharmacy0",
            f"<image>\n<image 1> {PART}\n\n(A) {{}}\n(B) {{}}\n(C) {{}}\n(D) {{}}\n\n\n        {LETTER}",
        ),
        (
            "medevalkit_mmmu_med",
            "Pharmacy1",
            f"<image>\n<image 1> {PART}\n\n        Answer the question using a single word or phrase.",
        ),
        ("llava_med_slake", PART, f"{PART}\n<image>"),
    ],
)
def test_a_prompt_has_the_protocol_s_characters(sample, task, name, prompt):
    assert re.fullmatch(r"[a-z-]+".join(map(re.escape, prompt.split("{}"))), items(sample, task)[name].prompt)


@pytest.mark.parametrize(
    ("scorer", "answer", "listed", "reply", "theirs", "ours"),
    [
        ("MedEvalKit", "no", (), "Normal", 1, 0),
        ("MedEvalKit", "yes", (), "Yes, a nodule", 0, 1),
        ("MedEvalKit", "yes", (), r"No doubt: \boxed{Yes}", 1, 1),
        ("MedEvalKit", "liver", (), " Liver ", 1, 1),
        ("MedEvalKit", "liver", (), "Liver.", 0, 1),
        ("MedEvalKit", "liver", (), "The answer is liver", 0, 1),
        ("Slake", "Liver", (), "liver ", 0, 1),
        ("Slake", "Yes", (), "Yes.", 1, 1),
        ("Slake", "Yes", (), "Yes, it is", 0, 1),
        ("Options", "B", FOUR, "(B) is right", 0, 1),
        ("Options", "B", FOUR, "Answer:B.", 1, 1),
        ("Options", "A", FOUR, "???", 1, 0),
        ("Options", "A", FOUR, " ", 0, 0),
        ("TaggedOptions", "C", FOUR, "A\n\n<answer>C</answer>", 1, 1),
        ("Mmmu", "C", BRACKETED, "It is (A), or else (C).", 1, 0),
        ("Mmmu", "0.063", (), "So the rate is 0.06", 1, 0),
        ("LlavaMed", "no", (), "Yes, there is a nodule.", 1, 0),
        ("MedGemma", "yes", (), "No mass is seen.\n**Final Answer:** Yes.", 1, 1),
    ],
)
def test_a_reply_is_marked_by_the_protocol_and_by_us(scorer, answer, listed, reply, theirs, ours):
    scorer = getattr(published, f"{scorer}Scorer")({})
    gold = Reference("What?", answer, bool(listed) or answer.lower() in ("yes", "no"), listed)
    found = scorer.statistics([gold], [scorer.parse(reply, gold)])
    marks = [found[name][0] for name in (scorer.marked, "medtasks_accuracy", "disagreements")]
    assert marks == [100 * theirs, 100 * ours, theirs != ours]


def test_a_guess_is_counted_and_is_the_same_each_time():
    scorer, golds = published.MmmuScorer({}), [Reference(f"Question {n}", "A", True, BRACKETED) for n in range(200)]
    first, second = (scorer.statistics(golds, ["Unclear"] * 200) for _ in range(2))
    assert (first["guessed"].sum(), first["medtasks_accuracy"].sum()) == (200, 0)
    assert 15 < first["accuracy"].mean() < 35
    assert (first["accuracy"] == second["accuracy"]).all()


def test_rexrank_s_bleu_is_each_report_s_own():
    golds, replies = [Report("The lungs are clear.")] * 3, ["the lungs are clear.", "Clear lungs", "None"]
    found = published.RexrankScorer({}).statistics(golds, replies)["rexrank_bleu"]
    assert found == pytest.approx([1, math.exp(1 - 5 / 2) * math.sqrt(0.1), 0])


def test_rexrank_takes_open_i_s_images_where_r2gen_s_are_absent(sample, tmp_path):
    shutil.copytree(sample("iu_xray") / "iu_xray/NLMCXR_png", tmp_path / "iu_xray/NLMCXR_png")
    study = {"image_path": ["CXR101_IM-0101/0.png"], "context": "Indication: Cough."}
    study |= {"section_findings": "Clear.", "section_impression": "Normal."}
    (tmp_path / "rexrank").mkdir()
    (tmp_path / "rexrank/ReXRank_IUXray_test.json").write_text(json.dumps({"CXR101_IM-0101": study}))
    prepared = prepare("rexrank_iu_xray", tmp_path)
    [item] = prepared.items
    assert (item.images[0].files[0].name, item.gold.text) == ("CXR101_IM-0101-1001.png", "Clear.")
    assert item.prompt.startswith("<image>Indication: Cough.\n")
    assert any("Open-i's" in note for note in prepared.setup.notes)


@pytest.mark.parametrize("task", ["medevalkit_pmc_vqa", "medevalkit_medxpertqa_mm", "medevalkit_mmmu_med"])
def test_rotating_moves_the_answer_with_its_text(sample, task):
    plain, rotated = items(sample, task), items(sample, task, control="rotate")
    for before, after in ((plain[name].gold, rotated[name].gold) for name in plain if plain[name].gold.listed):
        assert (after.answer != before.answer, after.choice.text) == (True, before.choice.text)
        assert "Answer Choices" not in after.question or f"({after.answer}) {after.choice.text}" in after.question


def test_options_are_in_their_letters_order_however_the_file_has_them(sample, tmp_path):
    table = shutil.copytree(sample("medxpertqa") / "medxpertqa", tmp_path / "medxpertqa") / "MM/test.jsonl"
    rows = list(map(json.loads, table.read_text().splitlines()))
    table.write_text("\n".join(json.dumps(row | {"options": dict(reversed(row["options"].items()))}) for row in rows))
    prompts = [item.prompt for item in items(sample, "medevalkit_medxpertqa_mm").values()]
    assert [item.prompt for item in prepare("medevalkit_medxpertqa_mm", tmp_path).items] == prompts


def test_a_faulty_answer_of_mmmu_is_refused_by_its_id(sample, tmp_path):
    key = shutil.copytree(sample("mmmu") / "mmmu", tmp_path / "mmmu") / "answer.json"
    key.write_text(json.dumps(dict.fromkeys(json.loads(key.read_text()))))
    with pytest.raises(DataError, match=r"answer\.json, Basic_Medical_Science0: "):
        prepare("medevalkit_mmmu_med", tmp_path)


def test_each_task_says_what_its_training_split_shows(sample):
    def said(task):
        setup = prepare(task, sample(*catalog().tasks[task].sources)).setup
        return " ".join(notice.message for notice in setup.notices)

    assert "16 of the 16 test images" in said("medevalkit_vqa_rad")
    assert "No test image is in the training split" in said("medgemma_vqa_rad")
    assert "no training split" in said("medevalkit_omnimedvqa")


def test_the_hub_s_vqa_rad_is_refused_where_its_ids_are_needed(sample, tmp_path):
    (tmp_path / "vqa_rad").symlink_to(sample("path_vqa") / "path_vqa")
    assert len(prepare("medevalkit_vqa_rad", tmp_path).items) == 8
    with pytest.raises(DataError, match="hub's copy"):
        prepare("llava_med_vqa_rad", tmp_path)


def judge(prompt):
    return f"<think>So.</think>\n<judge>{int('head' not in prompt)}</judge>"


@pytest.mark.parametrize(("task", "closed"), [("medevalkit_slake", 0), ("medevalkit_vqa_rad", 100)])
def test_the_judge_replaces_only_what_the_protocol_lets_it(sample, task, closed):
    def reply(item):
        return item.target if item.gold.closed else "Hard to say"

    root = sample(*catalog().tasks[task].sources)
    with servers.stub(judge) as server:
        run = answered(prepare(task, root, judge_url=server.url, judge_model="judge"), reply)
        values, answers = run.assessment.metrics, [item.gold.answer for item in run.items if not item.gold.closed]
    assert values["closed_accuracy"] == closed
    assert values["open_accuracy"] == pytest.approx(100 * answers.count("head") / len(answers))
    assert (values["unjudged_open_accuracy"], values["no_verdict"]) == (0, 0)
    assert any("The standard answer: head\n\nThe user's answer: " in request.text for request in server.requests)


def test_a_judge_that_fails_gives_no_score(sample):
    with servers.stub(lambda prompt: servers.error(400) if "chest" in prompt else judge(prompt)) as server:
        prepared = prepare("medevalkit_slake", sample("slake"), judge_url=server.url, judge_model="judge")
        found = answered(prepared, lambda item: item.target).assessment
    assert (found.values["accuracy"], found.values["unjudged_accuracy"], found.counts["no_verdict"]) == (None, 100, 1)
    assert "unjudged_replies" in [warning.kind for warning in found.warnings]


@pytest.fixture
def whole(sample, tmp_path, monkeypatch):
    """The sample as real data, with the tasks told that their official tests are that small."""
    for task in map(catalog().tasks.get, SEVEN):
        (shutil.copytree(sample(*task.sources) / task.sources[0], tmp_path / task.sources[0]) / SAMPLE_MARK).unlink()
        monkeypatch.setitem(task.arguments, "count", prepare(task.name, tmp_path, limit=1).setup.total)
    return tmp_path


def reported(run):
    rows = csv.DictReader(io.StringIO(medtasks.table(run, "csv", published=True)))
    [row] = [row for row in rows if row["model"].startswith("Lingshu")] or [{}]
    return {column.split()[0]: float(cell) for column, cell in row.items() if column.endswith("accuracy") and cell}


def perfect(root, tasks=SEVEN, **options):
    return run_of(*(answered(prepare(task, root, **options), lambda item: item.target) for task in tasks))


@pytest.mark.slow
def test_the_published_table_has_seven_columns_and_their_mean(whole, capsys):
    with servers.stub(lambda _: "<judge>0</judge>") as server:
        run = perfect(whole, judge_url=server.url, judge_model="judge")
        figures = reported(run)
        assert [figures[name] for name in (*SEVEN, "medevalkit")] == [54, 67.9, 83.1, 61.9, 56.3, 82.9, 26.7, 61.8]
        assert "Lingshu" not in medtasks.table(run)
        assert r"Lingshu-7B (reported by \\ MedEvalKit)" in medtasks.table(run, "latex", published=True)
        run.save(whole / "run")
    assert command(capsys, "report", whole / "run", "--published", "--out", whole / "page.html").code == 0
    assert all(said in (whole / "page.html").read_text() for said in ("Lingshu-7B", "61.8", "mm_eval.png"))


@pytest.mark.slow
def test_published_rows_stand_only_beside_the_same_protocol(whole, monkeypatch):
    run = perfect(whole)
    assert (run.results["medevalkit"]["accuracy"], run.results["medevalkit"]["unjudged_accuracy"]) == (None, 100)
    assert reported(run).keys() == {name for name in SEVEN if not name.endswith(("rad", "slake", "path_vqa"))}
    assert "they are judged" in medtasks.table(run, published=True)
    for options in ({"limit": 4}, {"instruction": "A letter."}, {"control": "blind"}, {"shots": 1}):
        assert reported(perfect(whole, ["medevalkit_pmc_vqa"], **options)) == {}
    monkeypatch.undo()
    assert reported(perfect(whole, ["medevalkit_pmc_vqa"])) == {}


@pytest.mark.parametrize("separator", [";", "\t"])
def test_pmc_vqa_s_table_may_have_been_saved_again(sample, tmp_path, separator):
    table = shutil.copytree(sample("pmc_vqa") / "pmc_vqa", tmp_path / "pmc_vqa") / "test_2.csv"
    table.write_text(table.read_text().replace("Figure_path", " figure path").replace(",", separator))
    saved, released = (prepare("medevalkit_pmc_vqa", root).items for root in (tmp_path, sample("pmc_vqa")))
    assert [item.prompt for item in saved] == [item.prompt for item in released]
