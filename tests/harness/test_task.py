import math
import statistics

import pytest
from lm_eval import evaluator
from lm_eval.tasks import TaskManager
from PIL import Image

from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.folders import TASKS
from medtasks.harness import command_line
from medtasks.protocol.pipeline import Pipeline
from medtasks.runs.storage import read_run
from tests.support.models import Scripted, oracle
from tests.support.oracles import LikelihoodOracle
from tests.support.running import evaluate, prepare

TASK = "motor_diagnosis_chestxray14"


@pytest.fixture
def root(sample):
    return sample("nih_chestxray14")


def test_examples_are_turns_with_their_images_and_follow_the_harness_s_seed(root):
    model = oracle()
    results = evaluate(model, [TASK], root, limit=1, num_fewshot=2, fewshot_random_seed=7, system_instruction="Hi.")
    [item] = prepare(TASK, root, limit=1, shots=2, seed=7).items
    [(text, generation, extra)] = model.seen
    roles = [line.split()[0] for line in text.splitlines() if line.startswith("[")]
    assert roles == ["[system]", "[user]", "[assistant]", "[user]", "[assistant]", "[user]"]
    assert tuple(image.ref for image in extra["visual"]) == item.all_images
    assert generation["until"] == []
    assert results["n-shot"][TASK] == 2


def test_a_run_that_declines_the_chat_template_says_so(root, tmp_path):
    evaluate(model := oracle(), [TASK], root, limit=3, apply_chat_template=False, out=tmp_path)
    assert model.seen[0][0].startswith("<image>")
    assert "no_chat_template" in [notice.kind for notice in read_run(tmp_path).assessments[TASK].warnings]


def test_model_arguments_neither_change_the_version_nor_reach_our_record(root):
    results = evaluate(oracle(), [TASK], root, {"version": 9, "api_key": "hunter2"}, limit=2)
    assert results["versions"][TASK] == prepare(TASK, root).setup.task.version != 9
    assert "hunter2" not in str(results["configs"])


def test_a_misspelt_option_is_refused_before_inference(root):
    model = oracle()
    with pytest.raises(OptionError, match="Did you mean 'control'"):
        evaluate(model, [TASK], root, {"contrl": "blind"})
    assert model.seen == []


def test_an_undefined_metric_is_nan_for_the_harness_and_null_with_a_reason_for_us(root):
    results = evaluate(oracle(), [TASK], root, limit=1)
    assessment = results["configs"][TASK]["medtasks"]["assessment"]
    assert math.isnan(results["results"][TASK]["auroc,none"])
    assert assessment["values"]["auroc"] is None
    assert "positive" in assessment["undefined"]["auroc"]


def test_unsorted_samples_are_logged_under_their_own_numbers(root):
    ids = [item.id for item in prepare(TASK, root).items]
    logged = evaluate(oracle(), [TASK], root, samples={TASK: [5, 0, 3]})["samples"][TASK]
    assert {row["doc_id"]: row["doc"]["id"] for row in logged} == {number: ids[number] for number in (5, 0, 3)}
    with pytest.raises(OptionError, match="--samples"):
        evaluate(oracle(), [TASK], root, samples={TASK: []})


def test_logging_samples_encodes_no_image(root, tmp_path, monkeypatch):
    monkeypatch.setattr(Image.Image, "save", lambda *_, **__: pytest.fail("an image was encoded"))
    evaluate(oracle(), [TASK], root, out=tmp_path)
    assert read_run(tmp_path).results[TASK]["auroc"] == 1


def test_a_predict_only_run_is_scored_later(root, tmp_path):
    evaluate(oracle(), [TASK], root, out=tmp_path, predict_only=True)
    assert read_run(tmp_path).results[TASK]["auroc"] == 1


def test_a_served_model_s_missing_reply_is_unparsed(root):
    assert evaluate(Scripted(lambda doc: None), [TASK], root, limit=3)["results"][TASK]["unparsed,none"] == 3


def test_an_unsupported_harness_gets_one_message(root, monkeypatch):
    monkeypatch.setattr(command_line, "version", lambda _: "0.4.9")
    with pytest.raises(MedtasksError, match=r"lm-eval 0\.4\.9 is installed.*pip install"):
        evaluate(oracle(), [TASK], root)


def test_a_later_harness_runs_with_one_warning(root, monkeypatch, caplog):
    monkeypatch.setattr(command_line, "version", lambda _: "0.4.14.dev0")
    evaluate(oracle(), [TASK], root, limit=2)
    assert caplog.text.count("tested on lm-eval 0.4.13") == 1


def test_the_standard_error_counts_patients(sample):
    task, root = "multimed_brain_tumor", sample("brain_tumor_mri")
    model = Scripted(lambda doc: "A")
    results = evaluate(model, [task], root)
    right = [100.0 * (row["target"] == "A") for row in results["samples"][task]]
    expected = statistics.stdev(right) / math.sqrt(len(right))  # each image is a patient's only one
    assert results["results"][task]["accuracy_stderr,none"] == pytest.approx(expected, rel=0.1)
    assert "N/A" not in results["results"][task].values()


def test_a_harness_that_hides_the_back_end_is_refused_unless_that_is_one_of_ours(root):
    tasks = TaskManager(include_path=TASKS, include_defaults=False, metadata={"data_dir": str(root)}).load([TASK])
    unwrapped, settings = evaluator.evaluate.__wrapped__, {"task_dict": tasks, "limit": 3, "apply_chat_template": True}
    seen, unseen, other = LikelihoodOracle(), LikelihoodOracle(), oracle()
    expected = evaluator.evaluate(lm=seen, **settings, fewshot_as_multiturn=True)["configs"][TASK]["medtasks"]
    assert unwrapped(lm=unseen, **settings)["configs"][TASK]["medtasks"] == expected
    assert repr(unseen.seen) == repr(seen.seen)
    with pytest.raises(OptionError, match=r"cannot see the back end.*Call lm_eval\.simple_evaluate"):
        unwrapped(lm=other, **settings)
    assert other.seen == []


def test_a_stored_run_with_a_notice_of_an_unchecked_back_end_opens(root, tmp_path):
    evaluate(oracle(), [TASK], root, limit=3, apply_chat_template=False, out=tmp_path)
    [path] = tmp_path.rglob("results_*.json")
    path.write_text(path.read_text().replace("no_chat_template", "unchecked_backend"))
    assert "unchecked backend" in [notice.title for notice in read_run(tmp_path).assessments[TASK].warnings]


def test_a_run_that_fails_rescues_no_replies_of_the_run_before_it(root):
    tasks = TaskManager(include_path=TASKS, include_defaults=False, metadata={"data_dir": str(root)}).load([TASK])
    evaluate(oracle(), tasks["tasks"].values(), root, limit=2)
    with pytest.raises(OptionError, match="Use max_gen_toks") as raised:
        evaluate(oracle(), tasks["tasks"].values(), root, limit=2, gen_kwargs={"max_length": 9})
    assert not hasattr(raised.value, "__notes__")


def test_a_task_that_runs_twice_builds_its_items_once(root, monkeypatch):
    manager = TaskManager(include_path=TASKS, include_defaults=False, metadata={"data_dir": str(root)})
    built, build = [], Pipeline.prepare
    monkeypatch.setattr(Pipeline, "prepare", lambda *arguments: built.append(1) or build(*arguments))
    tasks = manager.load([TASK])["tasks"].values()
    assert [evaluate(oracle(), tasks, root, limit=3)["results"][TASK]["replies,none"] for _ in "12"] == [3, 3]
    assert len(built) == 1
