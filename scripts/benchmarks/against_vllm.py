"""Times `medtasks-hf` beside vLLM, with SmolVLM-256M at one tile. Loading is not timed.

The two take turns, on new images each time, and the quickest round of each counts.

VLLM_PYTHON=ENV/bin/python python scripts/benchmarks/against_vllm.py [--device cuda --dtype bfloat16]
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from multiprocessing import Pipe
from pathlib import Path

from backends import at_batch_size, report, request

from medtasks.backends.hf import MedtasksHF
from medtasks.core.item import IMAGE_MARK
from medtasks.harness.methods import ANSWERS
from medtasks.harness.one_tile import save_one_tile_model
from medtasks.harness.prompting import Prompter
from medtasks.sources.nih_chestxray14 import LABELS
from medtasks.sources.samples.anatomy import radiograph

IMAGES, TOKENS, ROUNDS = 8, 48, 3
GENERATION = {"until": [], "do_sample": False, "min_new_tokens": TOKENS, "max_gen_toks": TOKENS}
SCORING = {"temperature": 0, "max_tokens": 1, "logprobs": 20}
WRITING = {"temperature": 0, "min_tokens": TOKENS, "max_tokens": TOKENS}
LOCAL = {"VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
ON_A_CPU = {"VLLM_CPU_KVCACHE_SPACE": "2", "VLLM_CPU_OMP_THREADS_BIND": f"0-{os.cpu_count() - 1}"}


def films(folder, name, count=IMAGES):
    """Each piece of work has its own images, so that no engine's cache holds them."""
    paths = [folder / f"{name}-{number}.png" for number in range(count)]
    for path in paths:
        radiograph(path.name, size=1024).image.save(path)
    return paths


@contextmanager
def vllm(python, engine):
    """Yield a function that has vLLM answer requests. Between calls it is stopped, since it spins while it waits."""
    ours, theirs = Pipe()
    command = [python, Path(__file__).with_name("_vllm_side.py"), str(theirs.fileno())]
    apart = {"pass_fds": [theirs.fileno()], "start_new_session": True, "stdout": sys.stderr}

    def answer(requests, sampling):
        os.killpg(process.pid, signal.SIGCONT)
        ours.send(([(each.args[0], str(each.args[2]["visual"][0].ref.files[0])) for each in requests], sampling))
        result = ours.recv()
        os.killpg(process.pid, signal.SIGSTOP)
        return result

    with subprocess.Popen(command, env=ON_A_CPU | os.environ | LOCAL, **apart) as process:
        theirs.close()
        try:
            ours.send(engine)
            yield answer
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def compared(work, rounds, target):
    theirs, ours = map(min, zip(*rounds, strict=True))
    print(f"{work}, {IMAGES} images: vLLM {theirs:.1f} s, medtasks-hf {ours:.1f} s")
    each = ", ".join(f"{a / b:.2f}" for a, b in rounds)
    return report(f"{theirs / ours:.2f}× as fast (target {target}×; by round: {each})", theirs / ours >= target)


def main(python, folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    model = str(save_one_tile_model(folder / "model"))
    lm = MedtasksHF(model, reply_store=False, **vars(arguments))  # vLLM stores none either
    prompter = Prompter(None, lm.apply_chat_template, False)
    prompts = [f"{IMAGE_MARK}Does this chest radiograph show {label.lower()}? Answer Yes or No." for label in LABELS]

    def scoring(paths):
        return [request("loglikelihood", prompter, q, [path], a) for path in paths for q in prompts for a in ANSWERS]

    def writing(paths):
        question = f"{IMAGE_MARK}Describe this image in detail."
        return [request("generate_until", prompter, question, [path], GENERATION) for path in paths]

    engine = {"model": model, "dtype": arguments.dtype, "max_model_len": 2048, "limit_mm_per_prompt": {"image": 1}}
    if arguments.device == "cpu":  # with larger blocks, prompts this short never hit the prefix cache
        engine |= {"enforce_eager": True, "block_size": 32}
    warm_up, scoring_times, writing_times, error, same = scoring(films(folder, "warm", 1)), [], [], 0, 0
    answers = [lm.tokenizer.encode(each.args[1], add_special_tokens=False)[0] for each in warm_up[:2]]
    with vllm(python, engine) as in_vllm:
        in_vllm(warm_up[::2], SCORING)
        at_batch_size(lm, 1, warm_up)
        for number in range(ROUNDS):
            scored, asked = scoring(films(folder, f"scored{number}")), writing(films(folder, f"asked{number}"))
            theirs, _, firsts = in_vllm(scored[::2], SCORING)
            ours, scores = at_batch_size(lm, 1 if arguments.device == "cpu" else IMAGES, scored)
            expected = (first[token] for first in firsts for token in answers)
            error = max(error, *(abs(value - other) for (value, _), other in zip(scores, expected, strict=True)))
            scoring_times.append((theirs, ours))
            (theirs, expected, _), (ours, texts) = in_vllm(asked, WRITING), at_batch_size(lm, IMAGES, asked)
            same += sum(a.strip() == b.strip() for a, b in zip(texts, expected, strict=True))
            writing_times.append((theirs, ours))
    tolerance = 1e-3 if arguments.dtype == "float32" else 0.25
    met = [
        compared(f"{len(LABELS)} likelihoods an image", scoring_times, 1.1),
        report(f"log-probabilities within {error:.1e} (target {tolerance:g})", error <= tolerance),
        compared(f"{TOKENS} generated tokens", writing_times, 0.95),
        report(f"{same} of {ROUNDS * IMAGES} replies are the same", same == ROUNDS * IMAGES),
    ]
    return all(met)


if __name__ == "__main__":
    if not os.environ.get("VLLM_PYTHON"):
        print("Skipped the comparison: set VLLM_PYTHON to a Python that has vLLM.")
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(os.environ["VLLM_PYTHON"], Path(scratch)) else 1)
