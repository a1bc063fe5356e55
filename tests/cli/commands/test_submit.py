import json
from dataclasses import replace

import pytest

from medtasks.protocol.setup import fingerprint
from medtasks.runs.run import write_run
from medtasks.runs.storage import read_run
from tests.support.results import quiz, run_of, saved_run
from tests.support.running import command

TASK = "motor_report_iu_xray"
HARNESS = {
    "model": "/home/SECRET/checkpoint-3",
    "chat_template": "SECRET",
    "system_instruction": "SECRET",
    "lm_eval_version": "0.4.13",
    "config": {
        "model": "hf-multimodal",
        "model_revision": "v2",
        "model_args": {"pretrained": "/home/SECRET/checkpoint-3", "token": "SECRET", "dtype": "float32"},
        "gen_kwargs": {"temperature": 0.5, "api_key": "SECRET", "top_k": "/SECRET"},
    },
}


@pytest.fixture(scope="module")
def run(sample, tmp_path_factory):
    return saved_run(tmp_path_factory.mktemp("run"), sample("iu_xray"), [TASK], 1, HARNESS, meteor=False)


def test_nothing_private_goes_in_even_when_the_replies_are_the_reports(run, sample, tmp_path, capsys):
    out = tmp_path / "s.json"
    assert command(capsys, "submit", run, "--out", out, "--seen", "IU_Xray=No").code == 0
    text, items = out.read_text(), read_run(run).tasks[TASK].items
    private = ["SECRET", str(sample("iu_xray")), *(part for item in items for part in (item.patient, item.target[:50]))]
    assert not [part for part in private if part in text]
    assert json.loads(text)["seen_in_training"] == {"iu_xray": "no"}
    model, generation = json.loads(text)["model"], json.loads(text)["tasks"][TASK]["settings"]["generation"]
    assert (model["name"], model["revision"], model["dtype"]) == ("checkpoint-3", "v2", "float32")
    assert generation == {"temperature": 0.5, "api_key": "<hidden>", "top_k": "<hidden>"}
    verified = command(capsys, "verify", out, "--json", "--metadata", f"data_dir={sample('iu_xray')}")
    assert json.loads(verified.out)["results"][TASK]["rouge_l"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--seen", "iu_xray=perhaps"], "SOURCE=yes"),
        (["--seen", "iu_xrai=no"], "Did you mean 'iu_xray'"),
        (["--model", "/home/me/model"], "model.name"),
        (["--tasks", "gemex"], "has no 'gemex'"),
    ],
)
def test_bad_flags_write_nothing(run, tmp_path, capsys, flags, cause):
    assert cause in command(capsys, "submit", run, "--out", tmp_path / "s.json", *flags).err
    assert not (tmp_path / "s.json").exists()


def test_embeddings_of_credentialed_data_need_an_opt_in(tmp_path, capsys):
    task = quiz([True] * 4, spec={"method": "embedding"})
    task = replace(task, items=[replace(item, fingerprint="0" * 16, credentialed=True) for item in task.items])
    write_run(
        run_of(replace(task, setup=task.setup.model_copy(update={"fingerprint": fingerprint(task.items)}))),
        tmp_path / "run",
    )
    line = "submit", tmp_path / "run", "--out", tmp_path / "s.json"
    assert "--share-embeddings" in command(capsys, *line).err
    assert command(capsys, *line, "--share-embeddings").code == 0
