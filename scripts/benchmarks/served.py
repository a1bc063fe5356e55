"""The rate and the memory of `medtasks-api`, against a server on loopback that takes 200 ms a reply."""

import multiprocessing
import sys
import tempfile
import time
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from lm_eval.api.instance import Instance
from PIL import Image

from medtasks.backends.api import MedtasksAPI
from medtasks.backends.served import Messages, data_url
from medtasks.core.images import ImageRef
from medtasks.media import load_image

SECONDS, SIDE = 0.2, 224
LEAST_GAIN = 10
MOST_KEPT = 0.1  # of an encoded image: an item keeps its request and its reply, and no pixels


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(SECONDS)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"choices": [{"message": {"content": "A"}, "finish_reason": "stop"}]}')

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


def rate(url: str, images: list[Path], concurrency: int) -> float:
    """Return the replies a second, each to an image of its own, and each written to a new store."""
    with tempfile.TemporaryDirectory() as store:
        lm = MedtasksAPI(base_url=url, model="stub", concurrency=concurrency, reply_store=store)
        turns = lm.apply_chat_template([{"role": "user", "content": "<image>Which?"}])
        arguments = [(Messages.of(turns, [ImageRef.of(load_image, path)]), {"max_gen_toks": 8}) for path in images]
        start = time.perf_counter()
        replies = lm.generate_until([Instance("generate_until", {}, each, 0) for each in arguments])
        assert replies == ["A"] * len(images)
        return len(images) / (time.perf_counter() - start)


def peak(url: str, images: list[Path], concurrency: int) -> int:
    """Return the most bytes that Python held at once. Encoded images count, since they are strings."""
    tracemalloc.start()
    rate(url, images, concurrency)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder, Server(("127.0.0.1", 0), Handler) as server:
        multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
        url, random = f"http://127.0.0.1:{server.server_port}/v1", np.random.default_rng(0)
        images = [Path(folder, f"{number}.png") for number in range(640)]
        for path in images:
            Image.fromarray(random.integers(256, size=(SIDE, SIDE), dtype=np.uint8)).save(path, compress_level=0)
        rate(url, images[:1], 1)  # the imports
        one, sixteen = rate(url, images[:20], 1), rate(url, images[:320], 16)
        few, many = peak(url, images[:64], 16), peak(url, images, 16)
        kept, encoded = (many - few) / (640 - 64), len(data_url(ImageRef.of(load_image, images[0])))
    print(f"concurrency 16: {sixteen:.1f} replies/s, {sixteen / one:.1f}× that of 1 (target: {LEAST_GAIN}× or more)")
    print(
        f"peak memory: {few / 1e6:.1f} MB at 64 items, {many / 1e6:.1f} MB at 640; an item adds {kept / 1e3:.1f} KB, "
        f"{kept / encoded:.0%} of its encoded image (target: under {MOST_KEPT:.0%})"
    )
    return sixteen / one >= LEAST_GAIN and kept / encoded < MOST_KEPT


if __name__ == "__main__":
    sys.exit(not main())
