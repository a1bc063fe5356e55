"""Times `medtasks-hf` beside plain passes and the harness's own inference, with SmolVLM-256M at one tile.

python scripts/benchmarks/backends.py [--only PART…] [--against CHECKOUT] [--device cuda --dtype bfloat16 --images 32]

With --against, the parts `start`, `crossmed` and `memory` also measure that checkout of release 0.2.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.hf_vlms import HFMultimodalLM

from medtasks.backends.hf import MedtasksHF
from medtasks.backends.lazy_image import LazyImage
from medtasks.backends.prompting import Prompter
from medtasks.backends.tensors import onednn_layers
from medtasks.core.images import ImageRef
from medtasks.core.item import IMAGE_MARK
from medtasks.harness.methods import ANSWERS
from medtasks.media import load_image
from medtasks.sources.radiographs import NIH_LABELS
from medtasks.sources.samples import write_sample
from medtasks.sources.samples.anatomy import radiograph

HERE = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(HERE))

QUESTIONS = (
    "What kind of image is this? Answer in a few words.",
    "Is the heart enlarged? Answer yes or no.",
    "Which part of the body is shown?",
    "Is there a pleural effusion? Answer yes or no.",
)
ESSAY = "Describe this image in detail."  # replies of unequal length
PARTS = ("start", "memory", "crossmed", "sharing")
NOISE = 0.03  # two timings of the same work differ by about this much


def request(kind, prompter, prompt, paths, second):
    """One request as a task would make it, with `second` for its generation arguments or its answer."""
    text = prompter.chat_template([{"role": "user", "content": prompt}])
    arguments = prompter.answered(text, second) if kind == "loglikelihood" else (text, second)
    return Instance(kind, {}, (*arguments, {"visual": [LazyImage(ImageRef.of(load_image, p)) for p in paths]}), 0)


def asking(prompter, paths, questions, examples=(), budget=8):
    solved = "".join(f"{IMAGE_MARK}{QUESTIONS[0]}\nA chest radiograph.\n" for _ in examples)
    prompts = [(solved + IMAGE_MARK + question, [*examples, path]) for path in paths for question in questions]
    greedy = {"until": [], "do_sample": False, "max_gen_toks": budget}
    return [request("generate_until", prompter, prompt, shown, greedy) for prompt, shown in prompts]


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def at_batch_size(lm, batch_size, asked):
    lm.batch_size_per_gpu = batch_size
    return timed(partial(getattr(lm, asked[0].request_type), asked, disable_tqdm=True))


def ours_timed(lm, batch_size, asked):
    """With an empty store, so that hashing the weights and writing the replies count."""
    with tempfile.TemporaryDirectory() as lm.engine.reply_store:
        return at_batch_size(lm, batch_size, asked)


@torch.inference_mode()
def one_pass_each(lm, scored):
    """Yes and No both come from one pass, which makes logits only for its last token."""
    values = []
    for yes, no in zip(scored[::2], scored[1::2], strict=True):
        text, _, extra = yes.args
        inputs = lm.processor(text=[text], images=[extra["visual"]], return_tensors="pt").to(lm.device, lm.model.dtype)
        logits = lm.model(**inputs, use_cache=False, logits_to_keep=1).logits[0, -1].float().log_softmax(-1)
        values += [logits[lm.tokenizer.encode(r.args[1], add_special_tokens=False)].item() for r in (yes, no)]
    return values


def diagnosis(ours, prompter, paths, tolerance):
    prompts = [
        f"{IMAGE_MARK}Does this chest radiograph show {label.lower()}? Answer Yes or No." for label in NIH_LABELS
    ]
    scored = [request("loglikelihood", prompter, q, [path], a) for path in paths for q in prompts for a in ANSWERS]
    with onednn_layers(ours.model):  # so that the ratio is that of sharing alone
        plain, expected = timed(partial(one_pass_each, ours, scored))
    shared, results = min(ours_timed(ours, size, scored) for size in (1, len(paths)))
    error = max(abs(value - wanted) for (value, _), wanted in zip(results, expected, strict=True))
    print(f"Diagnosis of {len(paths)} images: a pass for each label {plain:.1f} s, medtasks-hf {shared:.1f} s")
    above = shared / (plain / len(NIH_LABELS))
    return [
        report(f"{above:.2f}× the floor of one pass an image (below 1, the machine was busy)", above >= 1 - NOISE),
        report(f"{plain / shared:.1f}× as fast (target 9×)", plain / shared >= 9),
        report(f"log-probabilities within {error:.1e} (target {tolerance:g})", error <= tolerance),
    ]


def generation(stock, ours, prompter, paths, questions, target, examples=(), budget=8):
    asked = asking(prompter, paths, questions, examples, budget)
    theirs, mine = [], []
    for size in sorted({1, len(asked)}) if budget == 8 else [len(asked)]:  # long replies gain most from a batch
        theirs.append((*at_batch_size(stock, size, asked), size))
        mine.append((*ours_timed(ours, size, asked), size))
    (slow, expected, slow_size), (fast, replies, fast_size) = min(theirs), min(mine)
    lengths = [reply.completion_tokens for reply in replies]
    print(
        f"Generation, {len(paths)} images × {len(questions)}, after {len(examples)} examples, "
        f"{min(lengths)} to {max(lengths)} tokens: "
        f"hf-multimodal {slow:.1f} s (batch size {slow_size}), medtasks-hf {fast:.1f} s (batch size {fast_size})"
    )
    same = sum(a == b for a, b in zip(replies, expected, strict=True))
    return [
        report(f"{slow / fast:.2f}× as fast (target {target}×)", slow / fast >= target),
        report(f"{same} of {len(asked)} replies are the same", same == len(asked)),
    ]


def run_from(checkout, folder, *line):
    """Run Python with one checkout of medtasks on its path and an empty cache, and return what it prints."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(checkout), "MEDTASKS_CACHE": cache}
        done = subprocess.run([sys.executable, *line], env=environment, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def start(checkouts, folder):
    """The time from typing the command to its first reply, with a one-layer model. The best of three turns counts."""
    from tests.support.models import save_tiny_model

    line = ["-m", "lm_eval", "--model", "hf-multimodal", "--tasks", "crossmed_zero_overlap", "--limit", "1"]
    line += ["--model_args", f"pretrained={save_tiny_model(folder / 'tiny')}", "--gen_kwargs", "max_gen_toks=1"]

    def seconds(checkout):
        with tempfile.TemporaryDirectory() as out:
            began = time.time()
            run_from(checkout, folder, *line, "--metadata", f"data_dir={folder / 'data'}", "--output_path", out)
            [results] = Path(out).rglob("results_*.json")
            return json.loads(results.read_text())["configs"]["crossmed_zero_overlap"]["answered_at"] - began

    ours, *earlier = map(min, zip(*([seconds(each) for each in checkouts] for _ in range(3)), strict=True))
    print(f"The first reply comes after {ours:.1f} s")
    return [report(f"{ours / each:.2f}× 0.2's {each:.1f} s (target 0.5×)", ours <= each / 2) for each in earlier]


def measured(part, checkouts, folder, model, settings, items=0):
    given = json.dumps([model, str(folder / "data"), settings, items])
    program = Path(__file__).with_name("_one_release.py").resolve()
    return [json.loads(run_from(each, folder, program, part, given).splitlines()[-1]) for each in checkouts]


def crossmed(*arguments):
    (ours, *earlier), met = measured("crossmed", *arguments), []
    for task, own in ours.items():
        ratio = own["stock"] / own["ours"]
        print(f"{task}: hf-multimodal's own code {own['stock']:.1f} s, medtasks-hf {own['ours']:.1f} s, {ratio:.2f}×")
        met.append(report("the replies are the same", own["same"]))
        for then in (each[task]["stock"] / each[task]["ours"] for each in earlier):
            met.append(report(f"release 0.2 has {then:.2f}× (target: no less)", ratio >= then * (1 - NOISE)))
    return met


def memory(*arguments):
    ours, *earlier = (each / 1e6 for each in measured("memory", *arguments))
    print(f"14 likelihoods for each of 8 images take {ours:,.0f} MB beyond the weights")
    return [report(f"{ours / each:.2f}× 0.2's {each:,.0f} MB (target 0.5×)", ours <= each / 2) for each in earlier]


def sharing(folder, model, settings, images):
    stock, ours = HFMultimodalLM(model, **settings), MedtasksHF(model, **settings)
    stock.chat_applied, prompter = True, Prompter(None, ours.apply_chat_template, False)
    paths = [folder / f"{number}.png" for number in range(2 * images)]
    examples = [folder / f"example-{number}.png" for number in range(2)]
    for path in [*paths, *examples]:
        radiograph(path.name, size=1024).image.save(path)
    at_batch_size(stock, 1, asking(prompter, paths[:1], QUESTIONS[:1]))
    print(f"The checks, which count as loading, pass: {ours.engine.reads_in_parts and ours.engine.reads_together}")
    return [
        *diagnosis(ours, prompter, paths[:images], 1e-3 if settings["dtype"] == "float32" else 0.25),
        *generation(stock, ours, prompter, paths[:images], QUESTIONS, target=2),
        *generation(stock, ours, prompter, paths, QUESTIONS[:1], target=1),
        *generation(stock, ours, prompter, paths, QUESTIONS[:1], target=1.5, examples=examples),
        *generation(stock, ours, prompter, paths, [ESSAY], target=1, budget=400),
    ]


def report(finding, is_met):
    print(f"  {finding}{'' if is_met else ': MISSED'}", flush=True)
    return is_met


def main(folder):
    from tests.support.models import save_one_tile_model

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a model's folder or name; by default, SmolVLM-256M at one tile")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--images", type=int, default=2)
    parser.add_argument("--items", type=int, default=8, help="of each CrossMed condition")
    parser.add_argument("--against", type=Path, help="a checkout of release 0.2")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    model = str(arguments.model or save_one_tile_model(folder / "model"))
    settings = {"device": arguments.device, "dtype": arguments.dtype}
    checkouts = [HERE, *([arguments.against.resolve()] if arguments.against else [])]
    write_sample(folder / "data", "chexpert", "siim_acr", "brats2020", "mosmed", "nih_chestxray14")
    parts = {
        "start": partial(start, checkouts, folder),
        "memory": partial(memory, checkouts, folder, model, settings),
        "crossmed": partial(crossmed, checkouts, folder, model, settings, arguments.items),
        "sharing": partial(sharing, folder, model, settings, arguments.images),
    }
    return all([met for name in arguments.only for met in parts[name]()])  # noqa: C419


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Path(scratch)) else 1)
