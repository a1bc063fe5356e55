"""Stands in for `vllm serve`. It writes its start and each request to `seen.jsonl` beside the program.

`script.json` there may hold `fail` (end at once), `die_after` and `hang_after` (a number of requests), and `forgets`
(its image cache holds nothing).
"""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from itertools import count
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from types import SimpleNamespace

HERE = Path(sys.argv[0]).parent
turns, images, script, writing = count(1), {}, {}, threading.Lock()


def install(folder):
    """Make an environment whose `bin/vllm` is this program, and return the means to steer and watch it."""
    (folder / "lib/python3/site-packages/vllm-0.36.0.dist-info").mkdir(parents=True)
    (folder / "bin").mkdir()
    (folder / "bin/vllm").write_text(f"#!{sys.executable} -S\n{Path(__file__).read_text()}")
    (folder / "bin/vllm").chmod(0o755)
    (folder / "bin/seen.jsonl").touch()

    def seen(fact):
        notes = map(json.loads, (folder / "bin/seen.jsonl").read_text().splitlines())
        return [SimpleNamespace(**note) for note in notes if fact in note]

    def has_ended():
        pids = ",".join(str(pid) for start in seen("line") for pid in start.pids)
        states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True).stdout.split()
        return all(state.startswith("Z") for state in states) and not any(
            Path(s.line[-1]).exists() for s in seen("line")
        )

    program = SimpleNamespace(
        path=folder / "bin/vllm",
        script=lambda **steps: (folder / "bin/script.json").write_text(json.dumps(steps)),
        starts=lambda: seen("line"),
        requests=lambda: seen("fields"),
        hangs=lambda: seen("hangs"),
        has_ended=has_ended,
    )
    program.script()
    return program


def note(**facts):
    with writing, (HERE / "seen.jsonl").open("a") as file:
        file.write(json.dumps(facts) + "\n")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200 if self.path == "/health" else 404, {})

    def do_POST(self):
        body, turn = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), next(turns)
        if turn > script.get("die_after", turn):
            print("torch.OutOfMemoryError: CUDA out of memory.", flush=True)
            os._exit(1)
        if turn > script.get("hang_after", turn):
            note(hangs=True)
            threading.Event().wait()
        parts = [part for m in body["messages"] if isinstance(m["content"], list) for part in m["content"]]
        shown = [part for part in parts if part["type"] == "image_url"]
        known = {} if script.get("forgets") else images
        known |= {part["uuid"]: part["image_url"]["url"] for part in shown if part["image_url"]}
        if any(part["uuid"] not in known for part in shown):
            return self.reply(400, {"error": {"message": "Cache miss for image at index 0 but data is not provided."}})
        seen = hashlib.sha256(json.dumps([known.get(p.get("uuid")) or p for p in parts]).encode()).hexdigest()
        fields = {name: value for name, value in body.items() if name != "messages"}
        note(fields=fields, sent=sum(bool(p["image_url"]) for p in shown), rank=self.headers["X-data-parallel-rank"])
        choice = {"finish_reason": "stop", "message": {"content": seen[:8]}}
        if body.get("logprobs"):
            top = [{"token": "Yes", "logprob": -1 - int(seen[:4], 16) / 65536}, {"token": "No", "logprob": -1.5}]
            choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        self.reply(200, {"model": body["model"], "choices": [choice]})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def serve():
    script.update(json.loads((HERE / "script.json").read_text()))
    if script.get("fail"):
        print("ValueError: No available memory for the cache blocks.", *["  a frame of a traceback"] * 90, sep="\n")
        sys.exit("Engine core initialization failed.")
    socket = Path(sys.argv[sys.argv.index("--uds") + 1])
    worker = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 300"])  # as stubborn as a stuck engine
    template = (
        Path(sys.argv[sys.argv.index("--chat-template") + 1]).read_text() if "--chat-template" in sys.argv else None
    )
    note(
        line=sys.argv[1:],
        environment={name: value for name, value in os.environ.items() if name.startswith(("VLLM_", "CUDA_"))},
        pids=[os.getpid(), worker.pid],
        mode=socket.parent.stat().st_mode & 0o777,
        template=template,
    )
    ThreadingUnixStreamServer.request_queue_size = 512
    ThreadingUnixStreamServer(str(socket), Handler).serve_forever()


if __name__ == "__main__":
    serve()
