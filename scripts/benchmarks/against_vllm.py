"""Times `medtasks-vllm` beside vLLM's offline `LLM.chat`, and our own side against a server that answers at once.

python scripts/benchmarks/against_vllm.py [--vllm ENV/bin/vllm] [--release CHECKOUT] [--films FOLDER] [--gpu]

The model is SmolVLM-256M at one tile, and loading it is not timed. The two sides take turns, on new radiographs each
time. `--release` names a checkout of release 0.2, whose `medtasks-api` is then timed too.
"""

import argparse
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path

from lm_eval.api.instance import Instance

from medtasks.core.images import ImageRef
from medtasks.media import load_image

HERE = Path(__file__).resolve().parents[2]
sys.path.append(str(HERE))

TOKENS, FILMS = 64, 40
LABELS = (  # ChestX-ray14's. This file also runs under release 0.2, which keeps them in another module.
    *("atelectasis", "cardiomegaly", "effusion", "infiltration", "mass", "nodule", "pneumonia", "pneumothorax"),
    *("consolidation", "edema", "emphysema", "fibrosis", "pleural thickening", "hernia"),
)
WEIGHED = [f"Does this chest radiograph show {label}? Answer Yes or No." for label in LABELS]
ASKED = ["Describe this image in detail.", "What kind of image is this?", "Is the heart enlarged?"]
LOCAL = {"VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
ON_A_CPU = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": f"0-{os.cpu_count() - 1}"}
RELEASED = "medtasks.harness.backends"  # where release 0.2 has its back ends
INSTANT = (
    b'{"choices": [{"message": {"content": "No"}, "finish_reason": "length", "logprobs": {"content": [{"token": "No", '
    b'"top_logprobs": [{"token": "No", "logprob": -0.5}, {"token": "Yes", "logprob": -1}]}]}}]}'
)


def timed(lm, prompts, generation=None):
    """Return the seconds that a back end takes for (question, image) pairs, and its replies or log-probabilities."""
    is_released = type(lm).__module__.startswith(RELEASED)
    served, requests = import_module("medtasks.harness.served" if is_released else "medtasks.backends.served"), []
    for number, (question, path) in enumerate(prompts):
        turns = lm.apply_chat_template([{"role": "user", "content": f"<image>{question}"}])
        messages = served.Messages.of(turns, [ImageRef.of(load_image, path)])
        kind, seconds = ("generate_until", [generation]) if generation else ("loglikelihood", ["Yes", "No"])
        requests += [Instance(kind, {}, (messages, each), 0, ("benchmark", number, 1)) for each in seconds]
    start = time.perf_counter()
    results = getattr(lm, kind)(requests)
    return time.perf_counter() - start, results if generation else [value for value, _ in results]


def weighing(paths):
    return [(question, path) for path in paths for question in WEIGHED]


@contextmanager
def awake(group):
    """Let an engine run. Between its turns it is stopped, since it spins while it waits."""
    os.killpg(group, signal.SIGCONT)
    yield
    os.killpg(group, signal.SIGSTOP)


@contextmanager
def offline(python, engine):
    """Yield a function that has `LLM.chat` answer (question, image) pairs."""
    ours, theirs = multiprocessing.Pipe()
    command = [python, Path(__file__).with_name("_vllm_side.py"), str(theirs.fileno())]

    def answer(prompts, sampling):
        with awake(process.pid):
            ours.send((prompts, {"temperature": 0, **sampling}))
            return ours.recv()

    apart = {"pass_fds": [theirs.fileno()], "process_group": 0, "stdout": sys.stderr, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | LOCAL, **apart) as process:
        theirs.close()
        try:
            ours.send(engine)
            yield answer
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def compared(work, rounds, target):
    theirs, ours = map(sum, zip(*rounds, strict=True))
    each = ", ".join(f"{a / b:.2f}" for a, b in rounds)
    print(f"{work}: {theirs / ours:.2f}× as fast (target {target}×; {theirs:.1f} s, ours {ours:.1f} s; rounds {each})")
    return theirs / ours >= target


def against_offline(given, films, folder):
    from transformers import AutoTokenizer

    from medtasks.backends.vllm import MedtasksVLLM
    from tests.support.models import save_one_tile_model

    model = given.model or str(save_one_tile_model(folder / "model"))
    engine = {"max_model_len": 2048, "limit_mm_per_prompt": {"image": 1}, "hf_overrides": {"head_dtype": "float32"}}
    if given.gpu:
        engine |= {"dtype": "bfloat16", "gpu_memory_utilization": 0.4}
    else:  # with larger blocks, prompts this short never hit the prefix cache
        engine |= {"dtype": "float32", "enforce_eager": True, "block_size": 32}
        os.environ.update(ON_A_CPU | os.environ)
    tokens = [AutoTokenizer.from_pretrained(model).encode(answer)[-1] for answer in (" Yes", " No")]
    first_token, lengths = {"max_tokens": 1, "logprob_token_ids": tokens}, []
    lm, times, error, same = MedtasksVLLM(model, vllm=given.vllm, reply_store=folder, **engine), ([], []), 0, 0
    with offline(Path(given.vllm).with_name("python"), engine | {"model": model}) as theirs:
        warm_up = weighing([next(films) for _ in range(given.images)])  # as large as a round, for the same shapes
        try:
            timed(lm, warm_up)
            theirs(warm_up, first_token)
            for _ in range(given.rounds):
                weighed = weighing([next(films) for _ in range(given.images)])
                asked = [(ASKED[number % len(ASKED)], next(films)) for number in range(given.images)]
                with awake(lm.server.process.group):
                    ours = timed(lm, weighed), timed(lm, asked, {"max_gen_toks": TOKENS})
                expected = theirs(weighed, first_token), theirs(asked, {"max_tokens": TOKENS})
                for rounds, (their_seconds, _), (our_seconds, _) in zip(times, expected, ours, strict=True):
                    rounds.append((their_seconds, our_seconds))
                    print(f"LLM.chat {their_seconds:.1f} s, medtasks-vllm {our_seconds:.1f} s", flush=True)
                error = max(error, *(abs(a - b) for a, b in zip(ours[0][1], expected[0][1], strict=True)))
                same += sum(a == b for a, b in zip(ours[1][1], expected[1][1], strict=True))
                lengths += [reply.completion_tokens for reply in ours[1][1]]
        finally:
            lm.server.close()
    print(f"log-probabilities within {error:.1e}; {same} of {len(lengths)} replies are the same")
    return [
        given.gpu or (error < 1e-3 and same == len(lengths)),
        compared(f"generation of {min(lengths)} to {max(lengths)} tokens", times[1], 0.95),
        compared(f"{len(LABELS)} likelihoods an image", times[0], 0.95),
    ]


class Instant(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", len(INSTANT))
        self.end_headers()
        self.wfile.write(INSTANT)

    def log_message(self, *_):
        pass


def alone(package, url, *paths):
    """Print the seconds that a release's `medtasks-api` takes, with its default arguments and an empty store."""
    with tempfile.TemporaryDirectory() as store:
        lm = import_module(f"{package}.api").MedtasksAPI(base_url=url, model="instant", reply_store=store)
        warm_up, *others = map(Path, paths)
        timed(lm, weighing([warm_up]))
        print(timed(lm, weighing(others))[0])


def against_release(release, paths, count):
    def seconds(package, checkout):
        line = [sys.executable, __file__, "--alone", package, url, *paths]
        return float(subprocess.check_output(line, env=os.environ | {"PYTHONPATH": str(checkout)}))

    with ThreadingHTTPServer(("127.0.0.1", 0), Instant) as server:
        multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        rounds = [(release and seconds(RELEASED, release), seconds("medtasks.backends", HERE)) for _ in range(count)]
    print(f"our side alone: {count * (len(paths) - 1) / sum(ours for _, ours in rounds):.1f} images a second")
    return [not release or compared("against release 0.2's medtasks-api", rounds, 3)]


def main(folder):
    from medtasks.sources.samples.anatomy import radiograph

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--vllm", default=shutil.which("vllm"))
    parser.add_argument("--release", type=Path)
    parser.add_argument("--films", type=Path, help=f"a folder of {FILMS} PNG radiographs; by default they are drawn")
    parser.add_argument("--model", help="a folder that holds the one-tile model already")
    parser.add_argument("--images", type=int, default=6, help="for each piece of work")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gpu", action="store_true")
    given = parser.parse_args()
    needed = max(FILMS, given.images * (1 + 2 * given.rounds))
    for number in range(0 if given.films else needed):
        radiograph(str(number), size=1024).image.save(folder / f"{number}.png")
    films = sorted((given.films or folder).glob("*.png"))[:needed]
    met = against_release(given.release, films, given.rounds) if given.release or not given.vllm else []
    if not given.vllm:
        print("Skipped the comparison with LLM.chat: give --vllm.")
    return all(met + (against_offline(given, iter(films), folder) if given.vllm else []))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--alone"]:
        sys.exit(alone(*sys.argv[2:]))
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
