"""The Python API, through the real harness."""

import doctest
import json
import pkgutil
import random
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import medtasks
from medtasks import api
from medtasks.core.errors import OptionError
from tests.support.models import oracle

pytestmark = pytest.mark.slow

VQA, CHOICE, LABELS = "multimed_vqa", "multimed_breast_cancer", "motor_diagnosis_chestxray14"


@pytest.fixture(autouse=True)
def root(sample, tmp_path, monkeypatch, no_survey):
    monkeypatch.chdir(tmp_path)
    return sample("vqa_rad", "slake", "path_vqa", "medmnist", "nih_chestxray14")


def test_the_docstrings_examples_run(root):
    modules = [import_module(f"medtasks.api.{each.name}") for each in pkgutil.iter_modules(api.__path__)]
    results = [doctest.testmod(each, extraglobs={"medtasks": medtasks, "root": root}) for each in modules]
    assert (sum(each.failed for each in results), sum(each.attempted for each in results) > 20) == (0, True)


def test_from_an_export_to_a_verified_submission_in_silence(root, capfd, caplog):
    medtasks.export(CHOICE, out="items", data_dir=root, quiet=True)
    rows = pd.read_json("items/items.jsonl", lines=True, dtype=False)
    replies = rows[["id"]].assign(reply=["I cannot say.", *rows["target"][1:]])
    run = medtasks.score(None, replies, export="items", name="mine", data_dir=root, quiet=True)
    assert medtasks.submit(run, out="entry.json", quiet=True).unrankable == {CHOICE: ("sample",)}
    verified = medtasks.verify("entry.json", data_dir=root, quiet=True)
    assert verified.results[CHOICE]["accuracy"] == pytest.approx(100 - 100 / len(rows))
    assert "| mine" in medtasks.table("entry.json", data_dir=root, quiet=True)
    assert (tuple(capfd.readouterr()), caplog.text) == (("", ""), "")


def test_quiet_silences_the_harness_and_only_for_that_call(root, capfd, caplog):
    caplog.set_level("INFO")
    medtasks.evaluate(lambda *_: "A", CHOICE, limit=2, data_dir=root, quiet=True)
    assert (tuple(capfd.readouterr()), caplog.text) == (("", ""), "")
    medtasks.evaluate(lambda *_: "A", CHOICE, limit=2, data_dir=root)
    assert "100%" in capfd.readouterr().err
    assert any(record.name.startswith("lm_eval") for record in caplog.records)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_docs_first_example_runs(page, root, monkeypatch, capsys):
    monkeypatch.setenv("MEDTASKS_DATA", str(root))
    exec(re.search(r"(?s)```python\n(.*?)```", (Path(__file__).parents[1] / page).read_text())[1], {})
    assert "closed_accuracy" in capsys.readouterr().out


def test_the_package_is_light_and_leaves_the_exception_hook_alone(cli):
    script = """
import sys, medtasks
from medtasks import *
assert medtasks.report.paper_table and medtasks.__version__
assert "torch" not in sys.modules and "lm_eval" not in sys.modules
import medtasks.harness.task, medtasks.backends.clip
assert sys.excepthook is sys.__excepthook__
"""
    done = cli("-c", script, program="python")
    assert done.returncode == 0, done.stderr


def test_a_function_gets_text_and_pixels_and_its_frames_agree(root):
    seen = []

    def model(prompt, images):
        seen.append((prompt, images))
        return "yes"

    run = medtasks.evaluate(model, VQA, data_dir=root, out="run", num_fewshot=1, limit=20)
    assert all(prompt.count("<image>") == len(images) == 2 for prompt, images in seen)
    assert {type(image) for _, images in seen for image in images} == {Image.Image}
    items, scores = run.items(), run.scores().set_index("metric")
    assert scores.loc["accuracy", "value"] == pytest.approx(100 * (items["gold"].str.lower() == "yes").mean())
    assert scores.loc["accuracy", "value"] == pytest.approx(items["accuracy"].mean())
    assert (scores.loc["accuracy", "items"], scores.loc["accuracy", "patients"]) == (20, items["patient"].nunique())
    assert medtasks.load_run("run").items(VQA).equals(items)
    assert not Path("run/unfinished").exists()


def test_a_function_may_give_probabilities_and_subgroups_equal_scikit_learn_s(root):
    labels = [name.removeprefix("gold_") for name in columns(root) if name.startswith("gold_")]
    draw = random.Random(0)
    run = medtasks.evaluate(lambda *_: {label: round(draw.random(), 3) for label in labels}, LABELS, data_dir=root)
    items, scores = run.items(), run.scores(by="view").set_index(["view", "metric"])["value"]
    compared = 0
    for view, rows in items.groupby("view"):
        for label in (label for label in labels if rows[f"gold_{label}"].nunique() == 2):
            expected = roc_auc_score(rows[f"gold_{label}"], rows[f"score_{label}"])
            assert scores[view, f"auroc_{label.lower()}"] == pytest.approx(expected)
            compared += 1
    assert compared > 5
    assert items["source_id"].str.endswith(".png").all()


def columns(root):
    ids = medtasks.load_task(LABELS, data_dir=root).items()[["id"]]
    return medtasks.score(LABELS, ids.assign(reply="None"), data_dir=root).items().columns


@pytest.mark.parametrize("out", ["run", None])
def test_a_function_that_raises_loses_no_reply(root, out):
    calls = []

    def model(prompt, images):
        calls.append(prompt)
        if len(calls) == 6:
            raise ZeroDivisionError
        return f"A {len(calls)}"

    with pytest.raises(ZeroDivisionError) as raised:
        medtasks.evaluate(model, CHOICE, data_dir=root, limit=8, out=out)
    folder = re.search(r"out='(.*?)'", raised.value.__notes__[0])[1]
    run = medtasks.evaluate(model, CHOICE, data_dir=root, limit=8, out=folder)
    assert run.items()["reply"].tolist() == [f"A {number}" for number in (1, 2, 3, 4, 5, 7, 8, 9)]


def test_a_back_end_and_a_name_run_too(root, tiny_model):
    assert medtasks.evaluate(oracle(), CHOICE, data_dir=root).results[CHOICE]["accuracy"] == 100
    run = medtasks.evaluate(tiny_model, f"{CHOICE}_ll", data_dir=root, limit=2)
    assert (run.identity.name, run.identity.backend) == (str(tiny_model), "medtasks-hf")
    assert run.identity.weights_hash


def test_a_model_in_training_is_handed_back_as_it_was(root, tiny_model):
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    model, processor = (
        AutoModelForImageTextToText.from_pretrained(tiny_model),
        AutoProcessor.from_pretrained(tiny_model),
    )
    model.train().model.vision_model.eval()

    def state():
        modules = [module.training for module in model.modules()], [p.requires_grad for p in model.parameters()]
        configs = model.config.to_dict(), model.generation_config.to_dict(), processor.tokenizer.padding_side
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return modules, configs, generators, torch.is_grad_enabled(), [p.sum().item() for p in model.parameters()]

    before, asked = state(), {"data_dir": root, "limit": 3, "gen_kwargs": {"max_gen_toks": 3}}
    in_memory = medtasks.evaluate(model, CHOICE, processor=processor, model_args={"reply_store": False}, **asked)
    assert state() == before
    assert in_memory.tasks[CHOICE].replies == medtasks.evaluate(tiny_model, CHOICE, **asked).tasks[CHOICE].replies


@pytest.mark.parametrize(
    ("model", "keywords", "cause"),
    [
        (str.upper, {"sead": 1}, "Did you mean 'seed'"),
        (str.upper, {"out": __file__}, "Cannot write"),
        (str.upper, {"out": Path(__file__).parent}, "not empty"),
        (3, {}, "Cannot run a int"),
        (lambda *_: ["A"], {}, "returned a list"),
    ],
)
def test_mistakes_are_named(root, model, keywords, cause):
    with pytest.raises(OptionError, match=cause):
        medtasks.evaluate(model, CHOICE, data_dir=root, **keywords)


def test_a_run_reads_well_in_a_notebook_and_its_text_stays_text(root):
    items = medtasks.load_task(CHOICE, data_dir=root).items()
    run = medtasks.score(CHOICE, items[["id"]].assign(reply=items["target"]), data_dir=root, name="<b>mine")
    assert "accuracy 100.0%" in repr(run)
    assert "&lt;b&gt;mine" in run._repr_html_()
    assert "<td>accuracy (%)</td>" in run._repr_html_()


def test_keys_reach_no_saved_file(root):
    from tests.support.servers import stub

    with stub(lambda text: "A") as server:
        arguments = {"base_url": f"{server.url}/chat/completions", "model": "m", "api_key": "sk-secret"}
        medtasks.evaluate("local-chat-completions", CHOICE, model_args=arguments, data_dir=root, limit=2, out="run")
    [results] = Path("run").glob("results_*.json")
    assert json.loads(results.read_text())["config"]["model_args"]["model"] == "m"
    assert "sk-secret" not in results.read_text()
