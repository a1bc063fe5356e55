"""A `vllm serve` process that only its owner can reach, and that cannot outlive this one."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
from tqdm import tqdm

from medtasks.core.files import make_private_folder
from medtasks.core.folders import cache_folder

ADDRESS = "http://localhost"  # requests need a host, which a socket ignores

_GRACE = 5  # seconds for vLLM to free its shared memory
_LONGEST_FOLDER = 60  # a socket's path has room for about 100 bytes
# The guard leads the server's process group. Its input ends when this process does, by whatever signal.
_GUARD = f"""trap '' HUP INT TERM USR1 USR2; read _; kill -s TERM 0; sleep {_GRACE}; rm -rf -- "$@"; kill -s KILL 0"""


class Process:
    """Owns two private folders: one for the socket and the log, and `scratch` for merged weights."""

    def __init__(self) -> None:
        short = None if len(os.fsencode(tempfile.gettempdir())) < _LONGEST_FOLDER else "/tmp"
        self.folder = Path(tempfile.mkdtemp(prefix="medtasks-", dir=short))
        make_private_folder(cache_folder("vllm"))
        self.scratch = Path(tempfile.mkdtemp(dir=cache_folder("vllm")))
        self.socket, self._log = self.folder / "socket", self.folder / "log"
        folders, silent = [self.folder, self.scratch], subprocess.DEVNULL
        guard = subprocess.Popen(
            ["sh", "-c", _GUARD, "sh", *folders], stdin=subprocess.PIPE, stdout=silent, stderr=silent, process_group=0
        )
        self.group = guard.pid
        self._servers: list[subprocess.Popen[bytes]] = []
        self.close = weakref.finalize(self, _end, guard, self._servers, folders)

    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> bool:
        """Start the server, and wait until it is ready. Return False if it ends first."""
        with self._log.open("wb") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": subprocess.STDOUT}
            line = [*command, "--uds", str(self.socket)]
            self._servers.append(subprocess.Popen(line, env=environment, process_group=self.group, **streams))
        transport = httpx2.HTTPTransport(uds=str(self.socket))
        bar = tqdm(desc=f"Starting vLLM (log: {self._log})", bar_format="{desc} {elapsed}", mininterval=5, miniters=1)
        with httpx2.Client(transport=transport, trust_env=False) as client, bar:
            while self._servers[0].poll() is None:
                with suppress(httpx2.TransportError):
                    if client.get(f"{ADDRESS}/health").is_success:
                        return True
                time.sleep(0.1)
                bar.update()
        return False

    def end_of_log(self, count: int = 40) -> str:
        """Return the log's last lines. A traceback of vLLM's own can push the cause out, so the first error leads."""
        lines = self._log.read_text(errors="replace").splitlines() if self._log.exists() else []
        cause = next(([line, "…"] for line in lines[:-count] if "Error: " in line and "Cache miss" not in line), [])
        return "\n".join(line[:400] for line in (*cause, *lines[-count:]))


def _end(guard: subprocess.Popen[bytes], servers: Sequence[subprocess.Popen[bytes]], folders: Sequence[Path]) -> None:
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(guard.pid, signal.SIGTERM)
        for server in servers:
            server.wait(_GRACE)
    with suppress(ProcessLookupError):
        os.killpg(guard.pid, signal.SIGKILL)
    for process in (guard, *servers):
        process.communicate()
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
