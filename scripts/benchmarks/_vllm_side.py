"""Answers the requests of against_vllm.py offline, in vLLM's own environment, which need not have medtasks."""

import sys
import time
from multiprocessing.connection import Connection

from PIL import Image
from vllm import LLM, SamplingParams


def main(pipe):
    engine = LLM(**pipe.recv())
    while work := pipe.recv():
        requests, sampling = work
        images = {path: Image.open(path).convert("RGB") for _, path in requests}
        parts = [[{"type": "image_pil", "image_pil": images[p]}, {"type": "text", "text": t}] for t, p in requests]
        chats, start = [[{"role": "user", "content": content}] for content in parts], time.perf_counter()
        replies = [each.outputs[0] for each in engine.chat(chats, SamplingParams(**sampling), use_tqdm=False)]
        seconds, tokens = time.perf_counter() - start, sampling.get("logprob_token_ids", ())
        values = [reply.logprobs[0][token].logprob for reply in replies for token in tokens]
        pipe.send((seconds, values or [reply.text for reply in replies]))


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
