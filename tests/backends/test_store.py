import shutil
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import torch

from medtasks.backends.hf import MedtasksHF
from medtasks.backends.lazy_image import LazyImage, image_digests
from medtasks.core.images import ImageRef
from medtasks.media import load_image
from medtasks.runs.storage import read_run
from tests.support.families import noise, save_family
from tests.support.requests import plain_likelihood, to_generate, to_score
from tests.support.running import evaluate

TASKS = ["motor_diagnosis_chestxray14", "motor_diagnosis_chestxray14_ll"]
STORED_UNDER = {
    "lm_eval": "0.4.13",
    "matplotlib": "3.11.2",
    "nibabel": "5.5.0",
    "pillow": "13.0.0",
    "pydicom": "3.0.2",
    "torch": "2.14.1",
    "torchvision": "0.29.1",
    "transformers": "5.27.1",
}
STALLS_IN_ITS_SIXTH_BATCH = f"""
import itertools, sys, time
from medtasks.backends.hf import MedtasksHF
from tests.support.running import evaluate

def stall(*_, batches=itertools.count(1)):
    if next(batches) == 6:
        print("stalled", flush=True)
        time.sleep(600)

lm = MedtasksHF(sys.argv[1], device="cpu", batch_size=2)
assert lm.engine.reads_together
lm.model.model.vision_tower.register_forward_hook(stall)
evaluate(lm, {TASKS}, sys.argv[2], limit=8, gen_kwargs="max_gen_toks=4")
"""


def made(lm, *requests):
    """How many of the requests the model ran."""
    before = lm.get_model_info()["replies_made"]
    getattr(lm, requests[0].request_type)(list(requests))
    return lm.get_model_info()["replies_made"] - before


def question(seed=0):
    return to_score("<image>Mass?", " Yes", [noise(seed)])


def test_a_rerun_makes_only_what_is_missing_wherever_the_model_lies(backend, family, tmp_path):
    first = backend().loglikelihood([question(0), question(1)])
    lm = MedtasksHF(str(shutil.copytree(family("llava"), tmp_path / "copy")), device="cpu", batch_size=1)
    assert made(lm, question(0), question(1), question(2)) == 1
    assert lm.loglikelihood([question(0), question(1)]) == first
    assert made(lm, question(2)) == 0


@pytest.mark.slow
def test_the_store_of_release_0_2_is_reused(tiny_model, sample, tmp_path):
    released = Path(__file__).parents[1] / "released/0.2"
    store, saved = shutil.copytree(released / "reply_store", tmp_path / "store"), read_run(released / "runs/tiny_model")
    if {name: version(name) for name in STORED_UNDER} != STORED_UNDER:
        pytest.skip("a store is reused only under the libraries that made it")
    lm = MedtasksHF(str(tiny_model), reply_store=store, device="cpu", dtype="float32", image_max_side=64)
    root = sample(*{source for task in saved.tasks.values() for source in task.setup.sources})
    config = evaluate(lm, saved.tasks, root, limit=4, gen_kwargs={"max_gen_toks": 4})["config"]
    assert (config["replies_made"], config["replies_reused"]) == (0, saved.config["replies_made"])


def test_a_picture_that_release_0_2_drew_otherwise_is_asked_again(tmp_path):
    noise(0).save(plain := tmp_path / "plain.png")
    noise(0).convert("L").convert("I;16").save(deep := tmp_path / "deep.png")
    images = [LazyImage(ImageRef.of(load_image, path)) for path in (plain, deep)]
    assert [image_digests(images)[id(image)] == image.ref.content_digest() for image in images] == [True, False]


def test_a_changed_image_is_never_served_an_old_reply(backend, tmp_path):
    lm, path = backend(), tmp_path / "image.bmp"
    for seed in (0, 1):
        noise(seed).save(path)
        [(value, _)] = lm.loglikelihood([to_score("<image>Mass?", " Yes", [LazyImage(ImageRef.of(load_image, path))])])
        assert value == pytest.approx(plain_likelihood(lm, question(seed))[0], abs=1e-4)
    painted = LazyImage(ImageRef.of(load_image, path))
    painted.paste("red", (0, 0, 9, 9))
    assert made(lm, to_score("<image>Mass?", " Yes", [painted])) == 1


def test_a_changed_model_or_setting_is_never_served_an_old_reply(tmp_path):
    def load(**arguments):
        return MedtasksHF(str(tmp_path), device="cpu", **arguments)

    for seed in (0, 1):
        save_family("llava", tmp_path, seed)
        assert [made(load(), question()), made(load(), question())] == [1, 0]
    for setting in ({"dtype": "bfloat16"}, {"image_max_side": 20}, {"processor.do_normalize": False}):
        assert made(load(**setting), question()) == 1
    for name, old, new in [("config.json", "10000.0", "500.0"), ("processor_config.json", "0.48145466", "0.5")]:
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
        assert made(load(), question()) == 1
    lm = load()
    with torch.no_grad():
        lm.model.lm_head.weight[-1, -1] += 1
    assert made(lm, question()) == 1
    assert [made(lm, to_generate("<image>", [noise(0)], max_gen_toks=budget)) for budget in (2, 3, 2)] == [1, 1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llava", "qwen2_vl"])
def test_an_adapter_counts_with_its_weights_and_its_scale(name, backend, tmp_path):
    peft = pytest.importorskip("peft")
    requests = [to_score(f"{backend(name).processor.image_token}{text}", " No", [noise(0)]) for text in ("A?", "Mass?")]
    seen = {backend(name).loglikelihood(requests)[0]}
    for seed, alpha in [(0, 8), (1, 8), (1, 16)]:
        model = backend(name).model
        torch.manual_seed(seed)
        config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], lora_alpha=alpha, init_lora_weights=False)
        peft.get_peft_model(model, config).save_pretrained(tmp_path)
        lm = backend(name, peft=str(tmp_path))
        results = lm.loglikelihood(requests)
        assert [value for value, _ in results] == pytest.approx(
            [plain_likelihood(lm, r)[0] for r in requests], abs=1e-4
        )
        assert made(backend(name, peft=str(tmp_path)), *requests) == 0
        seen.add(results[0])
    assert len(seen) == 4


@pytest.mark.parametrize("sampling", [{"do_sample": True, "temperature": 2.0}, {"do_sample": None, "temperature": 2.0}])
def test_each_sampled_reply_is_drawn_anew(sampling, backend):
    lm = backend()
    torch.manual_seed(0)
    draws = [to_generate("<image>Mass?", [noise(0)], **sampling)] * 3
    assert len({*lm.generate_until(draws), *lm.generate_until(draws)}) == 6


@pytest.mark.slow
def test_after_kill_9_the_rerun_repeats_one_batch_and_gives_identical_results(backend, family, sample):
    root = sample("nih_chestxray14")
    line = [sys.executable, "-c", STALLS_IN_ITS_SIXTH_BATCH, family("llava"), root]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as process:
        said = process.stdout.readline()
        process.kill()
    assert (said, process.returncode) == ("stalled\n", -signal.SIGKILL)
    resumed, unbroken = (
        evaluate(backend(batch_size=2, reply_store=store), TASKS, root, limit=8, gen_kwargs="max_gen_toks=4")
        for store in (True, False)
    )
    # Four batches of generation and one of likelihoods had ended, so six images of the second task remain.
    assert (resumed["config"]["replies_reused"], resumed["config"]["replies_made"]) == (8 + 2 * 28, 6 * 28)
    assert resumed["samples"] == unbroken["samples"]
