import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from lm_eval.models.hf_vlms import HFMultimodalLM

from medtasks.backends.clip import MedtasksCLIP
from medtasks.core.errors import OptionError
from medtasks.runs.storage import read_run
from tests.support.families import save_clip
from tests.support.models import oracle
from tests.support.running import evaluate

GENERATION, CHOICE = "motor_diagnosis_chestxray14", "multimed_brain_tumor_ll"
LABELS, EMBEDDING = f"{GENERATION}_ll", "motor_retrieval_iu_xray_embed"
ON_EACH_RANK = """
from tests.support.running import evaluate

for name, model, tasks, limit in {runs!r}:
    evaluate(name, tasks, {root!r}, out={out!r} + "/" + name, limit=limit, model_args="pretrained=" + model)
"""


@pytest.fixture
def root(sample):
    return sample("nih_chestxray14", "iu_xray", "brain_tumor_mri")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return str(save_clip(tmp_path_factory.mktemp("clip")))


@pytest.fixture
def stock(family):
    return lambda **arguments: HFMultimodalLM(family("llava"), device="cpu", **arguments)


@pytest.mark.parametrize(
    ("name", "served", "refused", "advice"),
    [
        ("other", GENERATION, CHOICE, "--model medtasks-hf or --model medtasks-api"),
        ("stock", GENERATION, EMBEDDING, "--model medtasks-clip"),
        ("hf", LABELS, EMBEDDING, "--model medtasks-clip"),
        ("clip", LABELS, GENERATION, "--model hf-multimodal or --model medtasks-hf or --model medtasks-api"),
        ("clip", LABELS, CHOICE, "--model medtasks-hf or --model medtasks-api"),
    ],
)
def test_a_back_end_that_cannot_serve_names_one_that_can(name, served, refused, advice, stock, backend, clip, root):
    lm = {"stock": stock, "other": oracle, "hf": backend, "clip": lambda: MedtasksCLIP(clip, device="cpu")}[name]()
    lm.generate_until = lm.loglikelihood = lambda _: pytest.fail("inference began")
    with pytest.raises(OptionError, match=rf"cannot run {refused}\. Use {advice}\.$"):
        evaluate(lm, [served, refused], root, limit=1)


def test_the_stock_back_end_may_not_drop_images_or_let_the_batch_set_the_budget(stock, root):
    with pytest.raises(OptionError, match="3 images, and max_images=2"):
        evaluate(stock(max_images=2), [GENERATION], root, limit=1, num_fewshot=2)
    with pytest.raises(OptionError, match="Use max_gen_toks"):
        evaluate(stock(), [GENERATION], root, limit=1, gen_kwargs={"max_length": 300})


@pytest.mark.slow
def test_two_ranks_give_the_result_of_one_even_where_one_has_no_item(family, clip, root, tmp_path):
    runs = [("medtasks-hf", family("llava"), [GENERATION, LABELS, CHOICE], 1), ("medtasks-clip", clip, [EMBEDDING], 3)]
    script = tmp_path / "ranks.py"
    script.write_text(ON_EACH_RANK.format(runs=runs, root=str(root), out=str(tmp_path)))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    settings = {"ACCELERATE_USE_CPU": "1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
    environment = os.environ | settings | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([*line, f"--master-port={port}", script], env=environment, timeout=400, check=True)
    for name, model, tasks, limit in runs:
        arguments = {"pretrained": model} | ({"reply_store": False} if name == "medtasks-hf" else {})
        evaluate(name, tasks, root, out=tmp_path / f"one-{name}", limit=limit, device="cpu", model_args=arguments)
        one, two = read_run(tmp_path / f"one-{name}"), read_run(tmp_path / name)
        for task in tasks:
            assert two.results[task] == pytest.approx(one.results[task], abs=1e-5)
    assert two.harness["config"]["images_embedded"] < one.harness["config"]["images_embedded"]
