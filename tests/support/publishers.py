"""One loopback server that behaves as the sources' publishers do: plain files, Kaggle, the hub, Azure and PhysioNet."""

import base64
import hashlib
import io
import json
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

PASSWORD = "open sesame#1"
SIGNATURE = "sig=s3cr3t"
COMMIT = "c0ffee" * 6 + "c0de"


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("MEDTASKS_"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        """Kaggle's API redirects to a file. A competition's needs an account."""
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/GetDataset"):
            self._send(200, b'{"currentVersionNumber": 1}', {"Content-Type": "application/json"})
        elif "competitionName" in asked and not self.headers["Authorization"]:
            self._send(401)
        else:
            name = asked.get("competitionName") or asked["datasetSlug"]
            self._send(302, headers={"Location": f"{self.server.state.url}/kaggle/{name}?{SIGNATURE}"})

    def do_GET(self):
        state, (_, _, path, query, _) = self.server.state, urlsplit(self.path)
        name = unquote(path)[1:]
        state.asked.append(SimpleNamespace(name=name, headers=self.headers))
        if name.startswith("azure") and SIGNATURE not in query:
            self._send(403)
        elif name.startswith(("physionet", "mimic_cxr")) and not self._is_signed_in():
            is_wget = self.headers["User-Agent"].startswith("Wget/")
            self._send(401 if is_wget else 403, headers={"WWW-Authenticate": 'Basic realm="PhysioNet"'})
        elif state.busy.pop(name, None):
            self._send(503, headers={"Retry-After": "1"})
        elif parse_qs(query).get("comp") == ["list"]:
            blobs = "".join(f"<Blob><Name>{file}</Name></Blob>" for file in self._under(name))
            self._send(200, f"<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker/></EnumerationResults>".encode())
        elif name.startswith("api/datasets/"):
            files = self._under(f"{name.removeprefix('api/').partition('/revision/')[0]}/resolve/{COMMIT}")
            siblings = [{"rfilename": n, "lfs": {"sha256": hashlib.sha256(b).hexdigest()}} for n, b in files.items()]
            self._send(200 if files else 404, json.dumps({"sha": COMMIT, "siblings": siblings}).encode())
        elif name in state.files:
            self._send_file(name, state.files[name])
        else:
            self._send(404)

    def _under(self, top):
        files = self.server.state.files
        return {name.removeprefix(f"{top}/"): body for name, body in files.items() if name.startswith(f"{top}/")}

    def _is_signed_in(self):
        right = "Basic " + base64.b64encode(f"reader:{PASSWORD}".encode()).decode()
        return self.headers["User-Agent"].startswith("Wget/") and self.headers["Authorization"] == right

    def _send_file(self, name, body):
        headers = {"Accept-Ranges": "bytes", "ETag": f'"{hashlib.md5(body).hexdigest()}"'}
        resumes = self.headers["Range"] and self.headers["If-Range"] in (None, headers["ETag"])
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        status = 200 if not start else 206 if start < len(body) else 416
        self._send(status, body[start:], headers, self.server.state.cut.pop(name, None))

    def _send(self, status, body=b"", headers=None, cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass


@contextmanager
def publishers(monkeypatch, home):
    """Serve `.files`. Once each, those in `.busy` get a 503, and those in `.cut` break off after that many bytes.

    Kaggle and the hub are pointed at it, the user's accounts are hidden, and any other address fails the test.
    """
    import requests
    from huggingface_hub import constants
    from kagglesdk import kaggle_env

    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as http:
        url = f"http://127.0.0.1:{http.server_port}"
        http.state = SimpleNamespace(url=url, files={}, busy={}, cut={}, asked=[])
        send = requests.adapters.HTTPAdapter.send

        def to_loopback_only(adapter, request, **keywords):
            assert request.url.startswith(f"{url}/"), request.url
            return send(adapter, request, **keywords)

        monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", to_loopback_only)
        monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.PROD, url)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(home / "token"))
        for name in ("KAGGLE_API_TOKEN", "KAGGLE_USERNAME", "KAGGLE_KEY", "KAGGLE_API_ENVIRONMENT", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        for name in ("PHYSIONET_USERNAME", "PHYSIONET_PASSWORD"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {"no_proxy": "127.0.0.1", "HOME": home, "KAGGLE_CONFIG_DIR": home}.items():
            monkeypatch.setenv(name, str(value))
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http.state
        http.shutdown()
