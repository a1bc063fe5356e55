"""`finetune` and `EvaluationCallback`, with real Trainers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import medtasks
from medtasks.core.hashing import file_digest
from medtasks.protocol.pipeline import Pipeline
from medtasks.runs.storage import read_run
from tests.support.crossmed import GRADE, SIIM, SOURCES
from tests.support.running import command, read_rows, write_rows

CHOICE = "multimed_breast_cancer"
BEST = f"eval_{CHOICE}_ll_accuracy"


@pytest.fixture
def tune(sample, tiny_model, tmp_path, no_survey):
    """`tune("name")` tunes on six rows of no image, one or two, validated on rows with the opposite answer."""
    for split, answer in ("train", "A"), ("val", "B"):
        medtasks.export(CHOICE, tmp_path / split, split=split, limit=6, data_dir=sample("medmnist"))
        chats = read_rows(tmp_path / split / f"{split}.jsonl")
        for number, chat in enumerate(chats):
            chat["images"] *= number % 3
            chat["messages"][0]["content"] = [{"type": "image"}] * (number % 3) + [{"type": "text", "text": "Which?"}]
            chat["messages"][1]["content"][0]["text"] = answer * 8
        write_rows(tmp_path / split / f"{split}.jsonl", chats)
    manifest = tmp_path / "train/manifest.json"
    digest = {"chat_sha256": file_digest(tmp_path / "train/train.jsonl")}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | digest))

    def tuned(name, **keywords):
        given = {"validation": tmp_path / "val", "epochs": 3, "batch_size": 3, "learning_rate": 0.5} | keywords
        return medtasks.finetune(tmp_path / "train", model=tiny_model, out=tmp_path / name, quiet=True, **given)

    return tuned


def weights(tuned):
    return file_digest(tuned.folder / "adapter_model.safetensors")


def on(event, act):
    from transformers import TrainerCallback

    return type("On", (TrainerCallback,), {event: lambda self, args, state, control, **given: act(state, given)})()


@pytest.mark.slow
def test_a_stopped_tuning_resumes_to_the_best_epoch_of_an_unbroken_one(tune, capfd):
    saved = {}

    def keep(state, _):
        [file] = Path(state.best_model_checkpoint).parent.glob(f"checkpoint-{state.global_step}/*.safetensors")
        saved[state.epoch] = file_digest(file)

    def stop(state, _):
        if state.global_step == 3:
            raise KeyboardInterrupt

    capfd.readouterr()
    whole = tune("whole", callbacks=[on("on_save", keep)])
    assert tuple(capfd.readouterr()) == ("", "")
    best = min(whole.validation, key=lambda entry: entry["eval_loss"])["epoch"]
    assert (whole.kept_epoch, weights(whole), len(set(saved.values()))) == (best, saved[best], 3)
    with pytest.raises(KeyboardInterrupt):
        tune("broken", callbacks=[on("on_step_end", stop)])
    steps = []
    resumed = tune("broken", callbacks=[on("on_step_end", lambda state, _: steps.append(state.global_step))])
    assert (steps, weights(resumed), list(resumed.folder.glob("checkpoint*"))) == ([3, 4, 5, 6], weights(whole), [])
    assert [each["eval_loss"] for each in resumed.validation] == [each["eval_loss"] for each in whole.validation]
    with pytest.raises(medtasks.MedtasksError, match="another learning_rate"):
        tune("broken", learning_rate=0.1)


@pytest.mark.slow
def test_training_goes_on_as_without_the_callback_which_builds_its_items_once(tune, sample, monkeypatch):
    built, prepare, logs = [], Pipeline.prepare, []
    monkeypatch.setattr(Pipeline, "prepare", lambda *given: built.append(prepare(*given)) or built[-1])

    def with_dropout(_, given):  # so that a changed mode or generator would show
        for module in given["model"].modules():
            if hasattr(module, "attention_dropout"):
                module.attention_dropout = 0.3

    callback = medtasks.EvaluationCallback(CHOICE, limit=3, gen_kwargs={"max_gen_toks": 2}, data_dir=sample("medmnist"))
    others = [on("on_train_begin", with_dropout), on("on_log", lambda _, given: logs.append(given["logs"]))]
    watched = tune("watched", validation=None, callbacks=[*others, callback])
    assert weights(watched) == weights(tune("plain", validation=None, callbacks=others))
    assert weights(watched) != weights(tune("steady", validation=None))
    assert [each["epoch"] for each in logs if f"eval_{CHOICE}_accuracy" in each] == [1, 2, 3]
    [prepared] = built
    validation = medtasks.load_task(CHOICE, data_dir=sample("medmnist")).items("val", limit=3)
    assert [f"{item.id}-seed1234" for item in prepared.items] == list(validation["id"])


@pytest.mark.slow
def test_our_metric_chooses_the_checkpoint_and_stops_early(tune, sample, tiny_model):
    from transformers import EarlyStoppingCallback

    given = {"limit": 12, "data_dir": sample("medmnist")}
    callbacks = [EarlyStoppingCallback(2), medtasks.EvaluationCallback(f"{CHOICE}_ll", **given)]
    tuned = tune("best", epochs=30, callbacks=callbacks, trainer_args={"metric_for_best_model": BEST})
    scores = [entry[BEST] for entry in tuned.validation if BEST in entry]
    assert (tuned.kept_epoch, len(scores)) == (1 + scores.index(max(scores)), tuned.kept_epoch + 2)
    kept = medtasks.evaluate(tiny_model, f"{CHOICE}_ll", model_args={"peft": str(tuned.folder)}, split="val", **given)
    assert kept.results[f"{CHOICE}_ll"]["accuracy"] == max(scores)
    with pytest.raises(medtasks.MedtasksError, match="greater_is_better=True"):
        tune("worst", callbacks=callbacks, trainer_args={"metric_for_best_model": BEST, "greater_is_better": False})


@pytest.mark.slow
def test_the_documented_recipe_tunes_an_adapter_once_and_tables_its_score(sample, tiny_model, tmp_path):
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    cell, loop = re.findall(r"```bash\n(.*?)```", page, re.DOTALL)
    (tmp_path / "cell.sh").write_text(cell)
    untuned = loop[loop.index("medtasks launch") :].replace("launch", "launch --local")
    script = f"bash -e cell.sh related {GRADE}\n" * 2 + untuned + "medtasks score runs/*"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "MEDTASKS_DATA": str(sample(*SOURCES)),
        "CUDA_VISIBLE_DEVICES": "",
        "MODEL": str(tiny_model),
        "FRACTION": "0.25",
        "TUNING": "--epochs 6 --learning_rate 0.02",
        "RUNNING": "--device cpu --limit 24 --gen_kwargs max_gen_toks=3",
    }
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]

    name = f"related-{GRADE}-0.25"
    log = json.loads((tmp_path / "adapters" / name / "trainer_state.json").read_text())["log_history"]
    losses = [entry["loss"] for entry in log if "loss" in entry]
    assert losses[-1] < losses[0] / 2
    assert len(re.findall(r"Epoch \d: validation loss", done.stdout)) == 2 * 6
    assert done.stdout.count("train_runtime") == 1

    [before], [after] = (read_run(tmp_path / "runs" / run).tasks.values() for run in ("zero_shot", name))
    assert (after.setup.shots, after.setup.facts["learning"], after.setup.options["fraction"]) == (0, "trained", 0.25)
    untuned = dict(zip((item.id for item in before.items), before.replies, strict=True))
    pairs = [(untuned[i.id], reply) for i, reply in zip(after.items, after.replies, strict=True) if i.id in untuned]
    assert pairs
    assert all(old != new for old, new in pairs)
    assert re.search(rf"Low data.*\n.* 25%\n  \S+ +{GRADE} +trained +related", done.stdout)


def test_mistakes_get_one_message_before_a_model_is_loaded(capsys, sample, tmp_path):
    def tune(manifest, out, *more):
        done = command(capsys, "finetune", manifest, "--model", "absent", "--out", out, *more)
        assert done.code == 1
        return done.err

    sets, options = tmp_path / "sets", ("--metadata", f"data_dir={sample(*SOURCES)}", "fraction=0.01")
    command(capsys, "export", "--tasks", "crossmed_related", "--split", "train", "--out", sets, *options)
    one = sets / f"crossmed_related.{GRADE}.manifest.json"
    assert str(one) in tune(sets, tmp_path / "adapter")
    assert "is not empty" in tune(one, sets)
    other = ("--tasks", "crossmed_related", "--split", "val", "--out", tmp_path / "val", *options, f"target={SIIM}")
    command(capsys, "export", *other)
    assert f"--split val --metadata target={GRADE}" in tune(one, tmp_path / "adapter", "--validation", tmp_path / "val")
