"""Ordinary predictions, replies and servers that could give a plausible wrong score, from the call to the number."""

import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas
import pytest
from sklearn import metrics

import medtasks
from medtasks.core.errors import MedtasksError
from medtasks.core.item import Example
from medtasks.scoring.programs import why_no_meteor
from medtasks.sources import gemex
from tests.support.results import quiz, run_of
from tests.support.running import answered, prepare, write_rows
from tests.support.servers import ok, stub
from tests.support.tables import cohort, table_task
from tests.support.vqa import gemex_row, write_gemex

BREAST = "multimed_breast_cancer"


@pytest.mark.parametrize(
    ("question", "answer", "reply", "accuracy"),
    [
        ("What is the stenosis, in percent?", "45%", "45", 100),
        ("What is the stenosis, in percent?", "45%", "54", 0),
        ("What percentage of the lumen is blocked?", "70", "70%", 100),
        ("What is the cardiac output in L/min?", "5.6", "That is 5600 ml. The answer is 5.6.", 100),
        ("Which organ is largest?", "liver", "It is not the spleen. <|begin_of_box|>liver<|end_of_box|>", 100),
        ("图中有骨折吗?", "有", "是的,图中有骨折。", 100),
        ("图中有骨折吗?", "有", "没有", 0),
    ],
)
def test_a_table_s_short_answer(tmp_path, question, answer, reply, accuracy):
    task = table_task(tmp_path, f"image,answer\n0,{answer}\n1,{answer}\n", kind="short_answer", question=question)
    assert answered(prepare(task, tmp_path), lambda item: reply).values["accuracy"] == accuracy


def test_a_reply_of_null_never_gains(tmp_path):
    frame, task = cohort(tmp_path, 60, ["Effusion"], split=False)
    truth, chance = frame["Effusion"], frame["prob_Effusion"]
    errors = (truth - chance).abs()
    is_gap = errors > errors.quantile(0.8)
    replies = [None if gap else {"Effusion": each} for gap, each in zip(is_gap, chance, strict=True)]
    rows = [{"id": name, "reply": reply} for name, reply in zip(frame["source_id"], replies, strict=True)]
    found = medtasks.score(task, write_rows(tmp_path / "p.jsonl", rows), data_dir=tmp_path).results["mine"]
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(truth, chance.mask(is_gap, 1 - truth)))
    assert found["auroc"] <= metrics.roc_auc_score(truth, chance)


@pytest.mark.parametrize("as_json", [False, True])
def test_breastmnist_takes_a_probability_for_each_class(sample, as_json):
    items = prepare(BREAST, root := sample("medmnist")).items
    truth = np.array([item.gold.text == "Malignant" for item in items])
    chance = 0.3 * truth + 0.7 * np.random.default_rng(0).random(len(items))
    given = pandas.DataFrame({"Malignant": chance, "Benign (or normal)": 1 - chance})
    if as_json:
        given = pandas.DataFrame({"reply": list(map(json.dumps, given.to_dict("records")))})
    found = medtasks.score(BREAST, given.assign(source_id=[i.source_id for i in items]), data_dir=root).results[BREAST]
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(truth, chance))
    assert found["accuracy"] == pytest.approx(100 * metrics.accuracy_score(truth, chance > 0.5))


def test_four_letters_of_another_seed_are_read_in_their_own_order(sample):
    task, root = "multimed_disease", sample("kermany_oct")
    items = medtasks.load_task(task, data_dir=root, seed=1).items().rename(columns={"target": "reply"})
    assert medtasks.score(task, items[["id", "reply"]], data_dir=root).results[task]["accuracy"] == 100


@pytest.mark.parametrize(("scale", "named"), [(1000, "qwen3-vl"), (1, "xy-1")])
def test_gemex_has_no_score_for_boxes_on_another_scale_until_it_is_named(tmp_path, scale, named):
    write_gemex(tmp_path, "open", [gemex_row("open", n) for n in range(2)])
    exact = str([edge * scale / 224 for edge in (70, 28, 98, 112)])
    run = run_of(answered(prepare("gemex_open", tmp_path), lambda item: exact))
    assert (run.results["gemex_open"]["v_score"], run.results["gemex_open"]["v_f1"]) == (None, None)
    assert run.rescore(box_convention=named).results["gemex_open"]["v_score"] == pytest.approx(100)
    assert run.assessments["gemex_open"].headline == "v_f1"


def test_a_part_of_the_test_is_headed_as_incomplete(tmp_path, monkeypatch):
    write_gemex(tmp_path, "open", [gemex_row("open")])
    monkeypatch.setattr(gemex, "is_public_sample", lambda rows: True)
    run = run_of(answered(prepare("gemex_open", tmp_path), lambda item: item.target))
    assert "incomplete" in medtasks.table(run).splitlines()[0]


def test_motor_s_names_say_which_command_gives_the_auroc_of_probabilities(sample):
    task = answered(prepare("motor_diagnosis_chestxray14", sample("nih_chestxray14"), 12), lambda item: item.target)
    assert task.assessment.headline == "auroc"
    assert "--tasks TASK_ll`" in " ".join(task.assessment.notes)


def test_a_run_s_interval_allows_for_its_sets_of_examples():
    """Four sets earn 50, 60, 80 and 90, so the mean's standard error is about 9, where the items' alone is 2.3."""
    task = quiz([n // 4 < (50, 60, 80, 90)[n % 4] for n in range(400)])
    items = [replace(item, examples=(Example(str(n % 4), "", "", (), "", {}),)) for n, item in enumerate(task.items)]
    widths = [np.ptp(each.assessment.intervals["accuracy"]) for each in (task, replace(task, items=items))]
    assert widths[0] < 10
    assert widths[1] > 2 * 1.96 * 9


@pytest.mark.slow
def test_a_function_that_failed_resumes_and_lends_no_reply_to_another(sample, tmp_path):
    evaluate = partial(medtasks.evaluate, tasks=BREAST, data_dir=sample("medmnist"), limit=6, out=tmp_path / "run")
    log = tmp_path / "calls"
    log.touch()

    def always_a(*_):
        log.write_text(log.read_text() + ".")
        if len(log.read_text()) == 5:
            raise RuntimeError("Out of memory")
        return "A"

    with pytest.raises(RuntimeError):
        evaluate(always_a)
    with pytest.raises(MedtasksError, match="another function"):
        evaluate(lambda *_: "B")
    assert list(evaluate(always_a).tasks[BREAST].replies) == ["A"] * 6
    assert len(log.read_text()) == 5 + 2


def served(server, task, root, limit):
    return medtasks.evaluate("m", task, model_args={"base_url": server.url}, data_dir=root, limit=limit)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "probability"),
    [
        ([("The", -0.7), ("Yes", -1.2), ("It", -3)], 1 / (1 + math.exp(-3 + 1.2) / 2)),  # No has half of its bound.
        ([("Yes", 2.0), ("No", 1.0)], 1 / (1 + math.exp(-1))),
    ],
)
def test_an_unlisted_no_is_bounded_and_positive_log_probabilities_are_read(sample, top, probability):
    task = "motor_diagnosis_chestxray14_ll"
    with stub(lambda _: ok(top[0][0], top=top)) as server:
        [reply] = served(server, task, sample("nih_chestxray14"), 1).tasks[task].replies
    assert list(json.loads(reply).values()) == pytest.approx([probability] * 14)


@pytest.mark.slow
def test_a_server_s_tied_letters_are_counted_and_favour_neither(sample):
    with stub(lambda _: ok("A", top=[("A", -0.6953125), ("B", -0.6953125)])) as server:
        run = served(server, f"{BREAST}_ll", sample("medmnist"), 10)
    assert (set(run.tasks[f"{BREAST}_ll"].replies), run.results[f"{BREAST}_ll"]["ties"]) == ({"A", "B"}, 10)


@pytest.mark.slow
def test_an_item_that_gemini_filters_counts_as_refused(sample):
    filtered, first = (200, {}, '{"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}'), {}
    with stub(lambda content: filtered if first.setdefault("item", content) == content else "A") as server:
        run = served(server, BREAST, sample("medmnist"), 10)
    assert (run.results[BREAST]["refused"], sorted(run.tasks[BREAST].replies)) == (1, ["", *"A" * 9])


@pytest.mark.parametrize(("text", "barred"), [("Let us weigh each sign in turn, first the", True), ("A. It is", False)])
def test_replies_that_are_cut_before_any_answer_get_no_rank(sample, text, barred):
    run = answered(prepare(BREAST, sample("medmnist")), lambda _: medtasks.Reply(text, "length"))
    assert ("unanswered" in {notice.kind for notice in run.assessment.notices}) == barred


@pytest.mark.parametrize(("refused", "cut", "barred"), [(8, 8, True), (8, 0, False), (0, 8, False), (5, 5, False)])
def test_refused_and_cut_replies_count_together(sample, refused, cut, barred):
    ends = iter([medtasks.Reply("", "refused")] * refused + [medtasks.Reply("First, the", "length")] * cut)
    task = prepare(BREAST, sample("medmnist"))
    items = [replace(task.items[0], id=f"{n:016x}", patient=str(n)) for n in range(100)]
    run = answered(replace(task, items=items), lambda _: next(ends, "A"))
    assert ("unanswered" in {notice.kind for notice in run.assessment.notices}) == barred


@pytest.mark.parametrize(
    ("task", "source", "metric"),
    [("multimed_vqa_rad", "vqa_rad", "open_judge"), ("medevalkit_vqa_rad", "vqa_rad", "accuracy")],
)
def test_the_text_of_a_refused_reply_earns_nothing_from_a_judge(sample, task, source, metric):
    items = medtasks.load_task(task, data_dir=sample(source)).items()
    predictions = items[["id"]].assign(reply=items["target"], finish="refused")
    with stub(lambda prompt: "<judge>0</judge>" if "<judge>" in prompt else "9 9") as judge:
        run = medtasks.score(task, predictions, data_dir=sample(source), judge_url=judge.url, judge_model="j")
    assert (run.results[task][metric], judge.requests) == (0, [])


@pytest.mark.skipif(bool(why_no_meteor()), reason="needs METEOR")
def test_nor_from_a_program(sample):
    task = prepare("motor_report_iu_xray", sample("iu_xray"))
    assert answered(task, lambda item: medtasks.Reply(item.target, "refused")).values["meteor"] == 0
