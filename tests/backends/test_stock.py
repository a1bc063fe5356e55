"""`lm_eval --model hf-multimodal --model_args pretrained=MODEL --tasks TASK`, as users type it."""

import json
import re
import shutil
import sys
from importlib.resources import files
from unittest.mock import patch

import pytest
import torch
import transformers
from lm_eval import evaluator
from lm_eval.models.hf_vlms import HFMultimodalLM
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager, _index

from medtasks.core.errors import MissingSourceError, OptionError
from medtasks.core.folders import TASKS
from medtasks.harness.command_line import run_lm_eval
from medtasks.runs.storage import read_run
from medtasks.sources.root import SAMPLE_MARK
from tests.support.families import save_family
from tests.support.running import evaluate

pytestmark = pytest.mark.slow

TASK = "multimed_brain_tumor"
THEIRS = """
task: theirs
dataset_path: json
dataset_kwargs: {{data_files: {{test: {rows}}}}}
test_split: test
output_type: generate_until
doc_to_text: question
doc_to_target: question
generation_kwargs: {{until: [], max_gen_toks: 3}}
metric_list: [{{metric: exact_match}}]
"""


@pytest.fixture
def lm_eval(sample, family, monkeypatch, tmp_path, capfd):
    """`lm_eval(*flags)` runs the command outside a checkout. It returns what it printed, and the run if it has one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEDTASKS_DATA", str(sample("brain_tumor_mri")))
    monkeypatch.setattr("lm_eval.__main__.setup_logging", lambda: None)
    for name in "argv", "excepthook":
        monkeypatch.setattr(sys, name, getattr(sys, name))

    def typed(*flags, model="hf-multimodal", folder=None, more="", tasks=TASK, limit=2):
        line = ["--model", model, "--model_args", f"pretrained={folder or family('llava')}{more}", "--tasks", tasks]
        capfd.readouterr()
        run_lm_eval([*line, "--gen_kwargs", "max_gen_toks=3", "--limit", str(limit), *map(str, flags)])
        printed = capfd.readouterr()
        return printed, read_run(re.search(r"replies are in (\S+)\. ", printed.out)[1])

    return typed


@pytest.fixture
def given(monkeypatch):
    """The tokens and pixels of each pass that reads an image, in any model."""
    passes = []

    def note(module, _, keywords):
        if isinstance(module, transformers.GenerationMixin) and keywords.get("pixel_values") is not None:
            passes.append((keywords["input_ids"].tolist(), keywords["pixel_values"].tolist()))

    call = torch.nn.Module.__call__
    monkeypatch.setattr(torch.nn.Module, "__call__", lambda self, *a, **k: note(self, a, k) or call(self, *a, **k))
    return passes


def with_template(folder, name, tmp_path):
    pytest.importorskip("trl")
    folder = shutil.copytree(folder, tmp_path / "model")
    shutil.copyfile(files("trl") / f"chat_templates/{name}.jinja", folder / "chat_template.jinja")
    return folder


@pytest.mark.parametrize(
    ("name", "template"),
    [("gemma3", "gemma3"), ("qwen2_5_vl", "qwen2_5_vl"), ("idefics3", "smolvlm"), ("llava_next", "llava_next")],
)
def test_the_model_gets_the_tokens_and_pixels_of_its_own_processor_and_of_medtasks_hf(
    name, template, lm_eval, family, sample, given, tmp_path, monkeypatch
):
    from medtasks.media import render

    folder, seen = with_template(family(name), template, tmp_path), []
    ways = [
        lambda: lm_eval("--num_fewshot", 1, folder=folder, limit=1)[1].tasks[TASK].replies,
        lambda: lm_eval("--num_fewshot", 1, "--apply_chat_template", model="medtasks-hf", folder=folder, limit=1),
        lambda: evaluate(HFMultimodalLM(str(folder), device="cpu"), [TASK], sample("brain_tumor_mri"), **settings),
    ]
    settings = {"limit": 1, "num_fewshot": 1, "gen_kwargs": {"max_gen_toks": 3}, "out": tmp_path / "run"}
    for number, way in enumerate(ways):
        monkeypatch.setenv("MEDTASKS_CACHE", str(tmp_path / f"cache{number}"))
        way()
        seen.append(given[-1])
    assert seen[0] == seen[1] == seen[2]
    [item] = read_run(tmp_path / "run").tasks[TASK].items
    images, turns = iter(item.all_images), []
    for turn in item.turns():
        parts = [
            {"type": "image", "image": render(next(images))} if part == "<image>" else {"type": "text", "text": part}
            for part in filter(None, re.split("(<image>)", turn["content"]))
        ]
        turns.append({"role": turn["role"], "content": parts})
    processor = transformers.AutoProcessor.from_pretrained(folder)
    wanted = processor.apply_chat_template(
        turns, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
    [tokens], pixels = seen[0]
    assert tokens == wanted["input_ids"][0].tolist()[:-1]  # the last is read with the reply
    assert torch.equal(torch.tensor(pixels), wanted["pixel_values"])
    assert tokens.count(processor.tokenizer.bos_token_id) <= 1


def test_a_good_run_is_saved_shows_its_error_and_its_interval_and_looks_like_no_failure(lm_eval, caplog, given):
    printed, run = lm_eval(limit=12)
    table, closing = printed.out.rsplit("|\n", 1)
    assert "N/A" not in table
    assert re.search(r"accuracy \S+, 95% interval .* baseline", closing)
    assert "fatal" not in printed.err
    assert "neither marked" not in caplog.text
    assert (run.identity.backend, run.config["replies_made"]) == ("hf-multimodal", 12)
    assert run.settings(TASK)["chat_template"]
    assert not any(path.stat().st_mode & 0o077 for path in [run.origin, *run.origin.iterdir()])
    given.clear()
    _, again = lm_eval("--output_path", "saved", limit=12)
    assert (given, again.tasks[TASK].replies) == ([], run.tasks[TASK].replies)


@pytest.mark.parametrize("declined", [["--apply_chat_template", "false"], ["--config", "declined.yaml"]])
def test_the_chat_template_can_be_declined(declined, lm_eval, tmp_path):
    (tmp_path / "declined.yaml").write_text("apply_chat_template: false")
    printed, run = lm_eval(*declined)
    assert run.settings(TASK)["chat_template"] is None
    assert "without its chat template" in printed.out


def test_samples_of_credentialed_data_are_not_uploaded(lm_eval, sample, tmp_path):
    own = shutil.copytree(sample("mimic_cxr") / "mimic_cxr", tmp_path / "data/mimic_cxr")
    (own / SAMPLE_MARK).unlink()
    flags = ["--log_samples", "--output_path", "run", "--metadata", f"data_dir={own.parent}"]
    with pytest.raises(OptionError, match="would upload the items"), patch("lm_eval.loggers.WandbLogger"):
        lm_eval(*flags, "--wandb_args", "project=x", tasks="motor_diagnosis_mimic_cxr")


def test_a_model_with_no_chat_template_runs_without(lm_eval, family, tmp_path):
    (shutil.copytree(family("llava"), tmp_path / "base") / "chat_template.jinja").unlink()
    assert "without its chat template" in lm_eval(folder="base")[0].out


@pytest.mark.parametrize("window", [100, 20])
def test_a_prompt_is_never_cut(window, lm_eval):
    with pytest.raises(OptionError, match=f"but the model takes {window} in all"):
        lm_eval("--num_fewshot", 1, more=f",max_length={window}")


def test_missing_data_stops_the_run_before_the_model_loads(cli, tmp_path):
    line = ["--model", "hf-multimodal", "--model_args", f"pretrained={tmp_path}/absent", "--tasks"]
    done = cli(*line, "crossmed_zero_overlap", program="lm_eval")
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert "medtasks data fetch" in done.stderr
    assert "medtasks data sample" in done.stderr


def test_the_harness_s_tasks_are_indexed_only_where_one_may_be_named(lm_eval, monkeypatch):
    indexed = []
    build = _index.TaskIndex.build
    monkeypatch.setattr(_index.TaskIndex, "build", staticmethod(lambda paths: indexed.extend(paths) or build([TASKS])))
    monkeypatch.delenv("MEDTASKS_DATA")
    for tasks, reads_theirs in {TASK: False, "crossmed,motor_*_ll": False, "multimed*_brain_tumor": True}.items():
        indexed.clear()
        with pytest.raises(MissingSourceError):
            lm_eval(tasks=tasks)
        assert (set(indexed) != {TASKS}) == reads_theirs


def test_another_package_s_task_is_asked_as_it_is_alone(family, sample, tmp_path):
    (rows := tmp_path / "rows.json").write_text(json.dumps({"question": "Which is the best?"}))
    (tmp_path / "theirs.yaml").write_text(THEIRS.format(rows=rows))

    def run(*tasks):
        root = {"data_dir": str(sample("brain_tumor_mri"))}
        manager = TaskManager(include_path=[TASKS, tmp_path], include_defaults=False, metadata=root)
        given = {"model_args": {"pretrained": family("llava")}, "gen_kwargs": {"max_gen_toks": 3}, "device": "cpu"}
        return evaluator.simple_evaluate("hf-multimodal", tasks=list(tasks), task_manager=manager, limit=1, **given)

    mixed = run(TASK, "theirs")
    assert mixed["samples"]["theirs"] == run("theirs")["samples"]["theirs"]
    assert mixed["samples"][TASK][0]["arguments"][0][0].endswith("ASSISTANT:")
    assert mixed["configs"][TASK]["chat_template_sha"]
    assert mixed["config"]["replies_made"] == 1


def test_a_task_with_no_images_runs_on_the_stock_text_back_end(backend, sample):
    lm = backend()
    text = transformers.LlamaForCausalLM(lm.model.config.text_config)
    results = evaluate(
        HFLM(text, tokenizer=lm.tokenizer),
        ["multimed_cell_type"],
        sample("single_cell"),
        {"text_only": True},
        limit=1,
        gen_kwargs={"max_gen_toks": 3},
    )
    assert results["samples"]["multimed_cell_type"][0]["replies"]["completion_tokens"] == 3


def test_two_models_with_one_cache_file_get_their_own_replies(lm_eval, sample, tmp_path):
    replies = []
    for seed in 0, 1:
        folder = save_family("llava", tmp_path / "model", seed)
        alone = list(lm_eval(folder=folder)[1].tasks[TASK].replies)
        assert list(lm_eval("--use_cache", "cache", folder=folder)[1].tasks[TASK].replies) == alone
        settings = {"use_cache": "cache", "limit": 2, "gen_kwargs": {"max_gen_toks": 3}}
        results = evaluate(HFMultimodalLM(str(folder), device="cpu"), [TASK], sample("brain_tumor_mri"), **settings)
        assert [row["replies"]["reply"] for row in results["samples"][TASK]] == alone
        replies.append(alone)
    assert replies[0] != replies[1]


@pytest.mark.parametrize("logs_samples", [True, False])
def test_wandb_gets_the_scores_and_only_samples_that_were_asked_for(logs_samples, lm_eval, caplog, monkeypatch):
    wandb, logged = pytest.importorskip("wandb"), []
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    log = wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda run, data, **more: logged.extend(data) or log(run, data, **more))
    caplog.set_level("INFO", "lm_eval")
    lm_eval("--wandb_args", "mode=offline", "--output_path", "run", *["--log_samples"] * logs_samples)
    assert "failed" not in caplog.text
    assert f"{TASK}/accuracy" in logged
    assert (f"{TASK}_eval_results" in logged) == logs_samples
