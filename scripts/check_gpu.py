"""Checks the back ends on a GPU in a few minutes. It needs no network, no weights and no vLLM.

python scripts/check_gpu.py [--device cpu] [--families NAME…]

On small random models in bfloat16, `hf-multimodal`, `medtasks-hf` and `medtasks-api` (through `transformers serve` on
loopback) must write what plain float32 passes allow, and `medtasks-hf` must recover from really running out of memory.
The rates show each back end's overhead, since these models cost next to nothing.
"""

import argparse
import logging
import os
import re
import resource
import sys
import tempfile
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch
from lm_eval.models.hf_vlms import HFMultimodalLM

import medtasks
from medtasks.backends.hf import MedtasksHF
from medtasks.media import render
from medtasks.sources.samples import write_sample
from tests.support.families import FAMILIES, noise, save_family
from tests.support.requests import chat, plain_inputs, plain_likelihood, scoring, to_score
from tests.support.servers import started

TASKS = ["multimed_brain_tumor", "motor_diagnosis_chestxray14"]
TOKENS = 4
ROUNDING = 0.3  # in nats: what bfloat16 may do to a log-probability of these models
ROOM = 400e6  # the bytes that are left to a batch that needs several times as many


@torch.inference_mode()
def allowed_replies(exact, inputs, written=()):
    """Yield each reply in which every token is, within rounding, the likeliest in a plain float32 pass."""
    if len(written) == TOKENS or exact.tokenizer.eos_token_id in written:
        yield exact.tokenizer.decode(written, skip_special_tokens=True).strip()
        return
    longer = dict(inputs)
    for name in {"input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids"} & inputs.keys():
        added = written if name == "input_ids" else [int(name == "attention_mask")] * len(written)
        longer[name] = torch.cat([inputs[name], inputs[name].new_tensor([added])], dim=1)
    values, tokens = exact.model(**longer, use_cache=False).logits[0, -1].sort(descending=True)
    for token in tokens[values > values[0] - ROUNDING].tolist():
        yield from allowed_replies(exact, inputs, (*written, token))


def agreement(name, model, exact, root, **loading):
    """Run the tasks on one back end, and check each reply. A first run warms it up."""
    asking = {"data_dir": root, "num_fewshot": 1, "gen_kwargs": {"max_gen_toks": TOKENS}, "quiet": True}
    for limit in 2, 24:
        with tempfile.TemporaryDirectory() as os.environ["MEDTASKS_CACHE"]:
            run = medtasks.evaluate(model, TASKS, limit=limit, **asking, **loading)
    added = exact.tokenizer.added_tokens_decoder.values()
    right, special = [], "|".join(re.escape(token.content) for token in added if token.special)
    for task in run.tasks.values():
        for item, reply in zip(task.items, task.replies, strict=True):
            inputs = plain_inputs(exact, exact.apply_chat_template(item.turns()), list(map(render, item.all_images)))
            text = re.sub(special, "", reply)  # a server may leave them in
            right.append(text.strip() in allowed_replies(exact, inputs))
            if not right[-1]:
                print(f"    {str(reply)!r}, where float32 writes {next(allowed_replies(exact, inputs))!r}")
    rate = len(right) / run.record.timing.inference
    return report(f"{name}: {sum(right)} of {len(right)} replies agree; {rate:.0f} items a second", all(right))


def likelihoods(ours, exact):
    engine, requests = ours.engine, scoring(ours)
    pairs = zip(ours.loglikelihood(requests, disable_tqdm=True), requests, strict=True)
    error = max(abs(value - plain_likelihood(exact, request)[0]) for (value, _), request in pairs)
    shares = engine.reads_in_parts and engine.reads_together
    return report(f"medtasks-hf: likelihoods within {error:.2g} nats; sharing is on: {shares}", shares and error < 0.5)


@contextmanager
def little_memory(device):
    """Let the process take only `ROOM` more bytes on the device."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        whole = torch.cuda.get_device_properties(device).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + ROOM) / whole)
        yield
        torch.cuda.set_per_process_memory_fraction(1.0)
    else:
        before, pages = resource.getrlimit(resource.RLIMIT_AS), int(Path("/proc/self/statm").read_text().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (int(pages * resource.getpagesize() + ROOM), before[1]))
        yield
        resource.setrlimit(resource.RLIMIT_AS, before)


def recovery(folder, device):
    """Eager attention over 2,000 tokens takes about 100 MB a prompt, so a batch of 16 cannot fit."""
    settings = {"dtype": "bfloat16", "batch_size": 16, "attn_implementation": "eager"}
    lm = MedtasksHF(folder, reply_store=False, share_prefix=False, device=device, **settings)
    requests = [to_score(chat(lm, "Yes " * 2000 + "<image>Mass?"), "No", [noise(seed)]) for seed in range(16)]
    expected = [plain_likelihood(lm, request)[0] for request in requests]
    lm.loglikelihood(requests[:2], disable_tqdm=True)
    logging.getLogger("medtasks").addHandler(said := BufferingHandler(1000))
    with little_memory(lm.device):
        found = lm.loglikelihood(requests, disable_tqdm=True)
    failures = sum("out of memory" in record.getMessage() for record in said.buffer)
    error = max(abs(value - wanted) for (value, _), wanted in zip(found, expected, strict=True))
    return report(f"ran out of memory {failures} times; within {error:.2g} nats", failures > 0 and error < ROUNDING)


def report(finding, is_met):
    print(f"  {finding}{'' if is_met else ': FAILED'}", flush=True)
    return is_met


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=["idefics3", "qwen3_vl", "gemma3"])
    arguments = parser.parse_args()
    device, root, met = arguments.device, scratch / "data", []
    print(f"{'CPU' if device == 'cpu' else torch.cuda.get_device_name(device)}, PyTorch {torch.__version__}")
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    write_sample(root, "brain_tumor_mri", "nih_chestxray14")
    for family in arguments.families:
        print(family, flush=True)
        folder, settings = str(save_family(family, scratch / family)), {"device": device, "batch_size": 8}
        exact = MedtasksHF(folder, reply_store=False, device=device, dtype="float32")
        ours = MedtasksHF(folder, reply_store=False, dtype="bfloat16", **settings)
        met.append(agreement("hf-multimodal", HFMultimodalLM(folder, dtype="bfloat16", **settings), exact, root))
        met += [agreement("medtasks-hf", ours, exact, root), likelihoods(ours, exact)]
        serve = [Path(sys.executable).with_name("transformers"), "serve", folder, "--device", device]
        with started([*serve, "--dtype", "bfloat16"], scratch / "server.log") as url:
            met.append(agreement("medtasks-api", folder, exact, root, model_args={"base_url": url, "concurrency": 1}))
    print("llava")
    return recovery(str(save_family("llava", scratch / "llava")), device) and all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(not main(Path(name)))
