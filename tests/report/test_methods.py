from dataclasses import replace

import pytest

from medtasks.runs.task_run import RELEASE
from medtasks.sources.catalog import SOURCES
from tests.support.report import on_tasks, scoring
from tests.support.results import quiz, run_of
from tests.support.running import answered, prepare
from tests.support.tables import table_task


def test_the_paragraph_gives_the_data_counts_settings_versions_and_citations(report):
    task = quiz([True] * 24, patients=[n // 2 for n in range(24)], spec={"title": "A quiz", "citation": "Its paper."})
    task = replace(task, setup=task.setup.model_copy(update={"sources": {"vqa_rad": "open"}, "shots": 2}))
    config = {"model": "hf", "model_sha": "abc123", "model_dtype": "torch.float16", "gen_kwargs": {"temperature": 0.7}}
    words = report(run_of(task, config=config, lm_eval_version="0.4.13")).words("methods")
    for said in (
        "org/model (revision abc123, float16, back end hf)",
        "A quiz [1] (quiz version 1, own task, 24 items from 12 patients or stand-ins, in VQA-RAD",
        "examples in the prompt = 2",
        "temperature: 0.7",
        f"medtasks {RELEASE}, from runs made with lm-evaluation-harness 0.4.13",
        "Whether org/model saw these data in training is unknown.",
        "[1] Its paper.",
        " ".join(SOURCES["vqa_rad"].citation.split()),
    ):
        assert said in words
    assert "paired" not in words


def test_it_claims_nothing_that_predictions_do_not_record(report):
    written = report(scoring(50))
    words = written.words("methods") + written.words("tasks")
    assert "how they were generated is not recorded" in words
    assert not any(claim in words for claim in ("decoding", "chat template", "answered by"))


def test_it_says_where_a_setting_or_a_caution_holds(report):
    runs = on_tasks("a", 50, 60), on_tasks("b", 40, 30), on_tasks("c", 1, 2, regime="finetuned", stamps=("limited",))
    words = report(*runs).words("methods")
    assert "tuned for the task = yes for c, otherwise not declared" in words
    assert "Caution for c: only some of the task's items were run" in words


def test_it_names_patients_and_tests_only_where_there_are_some(report):
    def run(model, right):
        tasks = quiz([right] * 30, name="many"), quiz([right] * 6, name="few")
        named = {"sources": {"nih_chestxray14": "open"}}
        return run_of(*(replace(task, setup=task.setup.model_copy(update=named)) for task in tasks), model=model)

    words = report(run("a", True), run("b", False)).words("methods")
    assert "30 items from 30 patients, in NIH" in words
    assert "Models were compared on many by" in words


@pytest.mark.parametrize(
    ("column", "ids", "arguments", "said"),
    [
        ("who", "112", {"patient_column": "who"}, "3 items from 2 patients, in"),
        ("mrn", "112", {}, "3 items from 2 patients, in"),
        ("who", "11 ", {"patient_column": "who"}, "2 patients or stand-ins"),
        ("study_id", "112", {}, "2 patients or stand-ins"),
        ("other", "112", {}, "3 patients or stand-ins"),
    ],
)
def test_a_tables_patients_are_real_only_if_a_column_names_them_all(report, tmp_path, column, ids, arguments, said):
    text = f"image,{column},answer\n" + "".join(f"{n},{each},yes\n" for n, each in enumerate(ids))
    task = table_task(tmp_path, text, kind="short_answer", question="Is it?", **arguments)
    assert said in report(run_of(answered(prepare(task, tmp_path), lambda item: "yes"))).words("methods")
