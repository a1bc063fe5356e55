"""OpenAI-compatible servers on loopback: real ones, and a stub that replies as it is told."""

import base64
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

from PIL import Image

from medtasks.media import render

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def served(model, log, patience=180):
    """The /v1 address of `transformers serve`, which writes its output to the file `log`."""
    program = Path(sys.executable).with_name("transformers")
    return started([program, "serve", model, "--device", "cpu", "--dtype", "float32"], log, patience)


@contextmanager
def started(command, log, patience=180):
    """The /v1 address of a server that takes --host and --port, and answers at /health."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as output, subprocess.Popen(line, stdout=output, stderr=subprocess.STDOUT) as process:
        try:
            deadline = time.monotonic() + patience
            while not _is_healthy(port):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_healthy(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def stub(respond, whole=False, port=0):
    """A server with `.url`, and the `.requests` that it has seen, each with its `.text`, `.body` and `.headers`.

    `respond` gets a request's last message or, with `whole`, its body. It returns the reply's text, or (status,
    headers, body), or None to hang up. The body may be a generator of its pieces.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = asked["messages"][-1]["content"]
            requests.append(SimpleNamespace(text=text, body=asked, headers=self.headers))
            if (reply := respond(asked if whole else text)) is None:
                return
            status, headers, body = (200, {}, completion(reply)) if isinstance(reply, str) else reply
            with suppress(OSError):  # the client has timed out
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in [body] if isinstance(body, str | bytes) else body:
                    self.wfile.write(piece.encode() if isinstance(piece, str) else piece)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/v1", requests=requests)
        finally:
            server.shutdown()


def completion(text, finish_reason="stop", top=None, model="stub", **message):
    """A response's body. `top` pairs each likely first token with its log-probability."""
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text, **message}}
    if top:
        listed = [{"token": token, "logprob": value, "bytes": None} for token, value in top]
        choice["logprobs"] = {"content": [listed[0] | {"top_logprobs": listed}]}
    usage = {"prompt_tokens": 90, "completion_tokens": 1 if top else 7}
    return json.dumps({"id": "1", "object": "chat.completion", "model": model, "choices": [choice], "usage": usage})


def ok(*arguments, **keywords):
    return 200, {}, completion(*arguments, **keywords)


def error(status, message="No.", headers=None, **details):
    return status, headers or {}, json.dumps({"error": {"message": message, **details}})


def received(content):
    """A message as its text, with a mark for each image, and those images' pixels."""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    assert not any("<image>" in part.get("text", "") for part in parts)
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    images = [Image.open(BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,")))) for url in urls]
    return "".join(part.get("text", "<image>") for part in parts), [image.convert("RGB").tobytes() for image in images]


def pixels(references):
    return [render(reference).tobytes() for reference in references]
