"""`medtasks-vllm` through the real harness, against a program that stands in for `vllm serve`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

import medtasks
from medtasks.backends.vllm import MedtasksVLLM
from medtasks.backends.vllm.weights import Files, merged
from medtasks.chat import client
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.folders import cache_folder
from medtasks.runs.storage import read_run
from tests.support import vllm_stand_in
from tests.support.launching import DIAGNOSIS, REPORT, SOURCES
from tests.support.slurm import wait_until

pytestmark = pytest.mark.slow  # each starts a server, or loads a processor

LIKELIHOOD = f"{DIAGNOSIS}_ll"


@pytest.fixture
def vllm(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    program = vllm_stand_in.install(tmp_path / "environment")
    monkeypatch.setenv("PATH", str(program.path.parent), prepend=os.pathsep)
    return program


@pytest.fixture
def run(vllm, sample, tiny_model):
    def through(*tasks, model=tiny_model, model_args=None, **arguments):
        given = {"backend": "medtasks-vllm", "model_args": model_args, "data_dir": sample(*SOURCES), "limit": 4}
        return medtasks.evaluate(str(model), tasks or [DIAGNOSIS], **given | arguments)

    return through


def value(start, flag):
    return start.line[start.line.index(flag) + 1]


def test_one_private_server_answers_all_tasks_with_the_flags_that_make_it_right(run, vllm, tiny_model, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "s3cret")
    engine = {"tensor_parallel_size": 2, "enforce_eager": True, "enable_prefix_caching": False, "max_pixels": 9}
    saved = run(REPORT, LIKELIHOOD, num_fewshot=1, limit=1, model_args=engine | {"processor.do_resize": False})
    [start] = vllm.starts()
    assert start.line[:2] == ["serve", str(tiny_model)]
    assert {"--interleave-mm-strings", "--enforce-eager", "--no-enable-prefix-caching"} <= set(start.line)
    assert (value(start, "--generation-config"), value(start, "--tensor-parallel-size")) == ("vllm", "2")
    assert json.loads(value(start, "--limit-mm-per-prompt")) == {"image": 4, "video": 0}
    assert json.loads(value(start, "--mm-processor-kwargs")) == {"max_pixels": 9, "do_resize": False}
    assert start.environment == {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
    assert start.mode == 0o700
    assert not any(request.fields["skip_special_tokens"] for request in vllm.requests())
    tokenizer = AutoProcessor.from_pretrained(tiny_model).tokenizer
    weighed = [request.fields["logprob_token_ids"] for request in vllm.requests() if "logprobs" in request.fields]
    assert {tuple(map(tokenizer.decode, tokens)) for tokens in weighed} == {(" Yes", " No")}
    assert (saved.identity.name, saved.identity.backend) == (str(tiny_model), "medtasks-vllm")
    wait_until(vllm.has_ended, 5)


def test_an_image_is_sent_once_to_one_copy_of_the_model_and_again_if_that_forgot_it(run, vllm):
    kept = run(LIKELIHOOD, model_args={"data_parallel_size": 2, "reply_store": False})
    _, *requests = vllm.requests()
    assert (len(requests), sum(request.sent for request in requests)) == (4 * 14, 4)
    assert sum(request.rank == "0" for request in requests) % 14 == 0
    assert {request.rank for request in requests} <= {"0", "1"}
    vllm.script(forgets=True)
    assert run(LIKELIHOOD).tasks[LIKELIHOOD].replies == kept.tasks[LIKELIHOOD].replies


def test_replies_belong_to_the_weights_and_settings_and_not_to_their_folder(run, vllm, tiny_model, tmp_path):
    first, folder = run(), shutil.copytree(tiny_model, tmp_path / "copy")
    assert run(model=folder, model_args={"max_num_seqs": 3}).identity.weights_hash == first.identity.weights_hash
    assert len(vllm.starts()) == 1
    run(model=folder, model_args={"quantization": "fp8"})
    with (folder / "model.safetensors").open("r+b") as weights:
        weights.seek(-4, os.SEEK_END)
        weights.write(b"\0\0\0\1")
    assert run(model=folder).identity.weights_hash != first.identity.weights_hash
    assert (len(vllm.starts()), len(vllm.requests())) == (3, 3 * 4)


def test_a_server_that_cannot_start_gives_its_log(run, vllm):
    vllm.script(fail=True)
    with pytest.raises(MedtasksError, match=r"(?s)before it was ready.*No available memory.*initialization failed"):
        run()


def test_a_server_that_dies_gives_its_log_and_loses_no_reply(run, vllm):
    vllm.script(die_after=3)
    with pytest.raises(MedtasksError, match="CUDA out of memory"):
        run(model_args={"concurrency": 1})
    wait_until(vllm.has_ended, 5)
    vllm.script()
    assert run().config["replies_reused"] == 3


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_server_outlives_its_run(vllm, tiny_model, sample, sent):
    vllm.script(hang_after=2)
    call = (
        f"evaluate({str(tiny_model)!r}, [{DIAGNOSIS!r}], backend='medtasks-vllm', data_dir={str(sample(*SOURCES))!r})"
    )
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    with subprocess.Popen(
        [sys.executable, "-c", f"{restore}; import medtasks; medtasks.{call}"], process_group=0
    ) as ours:
        try:
            wait_until(lambda: vllm.hangs() or ours.poll() is not None)
            os.killpg(ours.pid, sent)
            ours.wait(30)
        finally:
            ours.kill()
    assert vllm.hangs()
    wait_until(vllm.has_ended, 20)
    assert not list(cache_folder("vllm").iterdir())


def test_a_thought_that_the_template_opens_gets_room_and_is_closed_for_a_likelihood(run, vllm, family, tmp_path):
    folder = shutil.copytree(family("qwen2_vl"), tmp_path / "thinker")
    (folder / "chat_template.jinja").write_text((files("trl") / "chat_templates/qwen3_6.jinja").read_text())
    assert run(DIAGNOSIS, LIKELIHOOD, model=folder, limit=1).results[DIAGNOSIS]["unclosed_reasoning"] == 1
    [writing] = [request.fields for request in vllm.requests() if "logprobs" not in request.fields]
    assert writing["max_tokens"] > 8192
    arguments = next(r.fields for r in vllm.requests() if "logprobs" in r.fields)["chat_template_kwargs"]
    tokenizer, turns = AutoProcessor.from_pretrained(folder).tokenizer, [{"role": "user", "content": "Why?"}]
    served = {"chat_template": vllm.starts()[0].template, "tokenize": False, "add_generation_prompt": True}
    assert tokenizer.apply_chat_template(turns, **served).endswith("assistant\n<think>\n")
    assert tokenizer.apply_chat_template(turns, **served, **arguments).endswith("assistant\n<think>\n\n</think>\n\n")


@pytest.fixture
def tuned(family, tmp_path):
    """A Gemma with DoRA in its vision and text layers, and a head and embeddings that were trained apart."""
    import peft

    base = AutoModelForImageTextToText.from_pretrained(family("gemma3"))
    saved = ["lm_head", "embed_tokens"]
    model = peft.get_peft_model(base, peft.LoraConfig(target_modules=["q_proj"], use_dora=True, modules_to_save=saved))
    torch.manual_seed(0)
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight) * weight.requires_grad
    model.save_pretrained(tmp_path / "adapter")
    return SimpleNamespace(model=model.eval(), base=family("gemma3"), adapter=str(tmp_path / "adapter"))


def test_an_adapter_is_merged_whole(tuned, tmp_path):
    from tests.support.families import noise

    (tmp_path / "out").mkdir()
    out = merged(Files.of(tuned.base, None), Files.of(tuned.adapter, None), tmp_path / "out", "float32", False)
    processor = AutoProcessor.from_pretrained(out)
    inputs = processor(text=f"{processor.boi_token}Why?", images=[noise(1)], return_tensors="pt")
    loaded = AutoModelForImageTextToText.from_pretrained(out)
    torch.testing.assert_close(loaded(**inputs).logits, tuned.model(**inputs).logits, atol=1e-4, rtol=1e-4)
    assert not loaded.config.tie_word_embeddings


def test_an_adapter_changes_the_identity_and_its_merged_copy_is_removed(run, vllm, tuned):
    plain, adapted = run(model=tuned.base), run(model=tuned.base, model_args={"peft": tuned.adapter})
    assert (adapted.identity.adapter, adapted.config["replies_reused"]) == (tuned.adapter, 0)
    assert adapted.identity.weights_hash != plain.identity.weights_hash
    assert Path(vllm.starts()[1].line[1]).parent == cache_folder("vllm")
    assert not list(cache_folder("vllm").iterdir())


def test_an_adapter_with_layers_that_the_model_lacks_is_refused(run, tuned):
    from safetensors.torch import load_file, save_file

    tensors = load_file(path := f"{tuned.adapter}/adapter_model.safetensors")
    name = next(name for name in tensors if "layers.0." in name and "lora_A" in name)
    save_file(tensors | {name.replace("layers.0.", "layers.9."): tensors[name].clone()}, path)
    with pytest.raises(OptionError, match="fit no layer"):
        run(model=tuned.base, model_args={"peft": tuned.adapter})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"host": "0.0.0.0"}, "sets host itself"),
        ({"enable_lora": True}, "peft="),
        ({"vllm": "absent"}, "vllm=PATH"),
        ({"hf_token": "s3cret"}, "HF_TOKEN"),
    ],
)
def test_an_argument_that_it_cannot_honour_is_refused(vllm, tiny_model, arguments, message):
    with pytest.raises(OptionError, match=message):
        MedtasksVLLM(str(tiny_model), **arguments)


def test_a_generation_argument_that_vllm_would_ignore_is_refused(run):
    with pytest.raises(OptionError, match="num_beams"):
        run(gen_kwargs={"num_beams": 3})


def test_launch_gives_each_shard_its_own_server(run, vllm, tiny_model, sample, tmp_path):
    line = [Path(sys.executable).with_name("medtasks"), "launch", "--local", "--shards", "2", "--parallel", "2"]
    line += ["--out", tmp_path / "run", "--", "--model", "medtasks-vllm", "--model_args", f"pretrained={tiny_model}"]
    subprocess.run(
        [*line, "--tasks", DIAGNOSIS, "--limit", "4", "--metadata", f"data_dir={sample(*SOURCES)}"], check=True
    )
    assert len({value(start, "--uds") for start in vllm.starts()}) == 2
    wait_until(vllm.has_ended, 5)
    merged_run, alone = read_run(tmp_path / "run"), run()
    assert (merged_run.identity, merged_run.tasks[DIAGNOSIS].replies) == (
        alone.identity,
        alone.tasks[DIAGNOSIS].replies,
    )
