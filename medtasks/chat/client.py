"""The chat client: which addresses may receive private data, one request with its retries, and many side by side."""

import json
import os
import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from email.utils import parsedate_to_datetime
from ipaddress import ip_address
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

from pydantic_core import to_json

from medtasks.chat.completion import Completion, read_completion
from medtasks.core.errors import OptionError
from medtasks.core.messages import say
from medtasks.core.notices import notify
from medtasks.core.options import HIDDEN

PHYSIONET_TERMS = "https://physionet.org/news/post/llm-responsible-use"

# Narrow, so that the guard and the HTTP client cannot disagree about the host.
_ADDRESS = re.compile(r"https?://(?:\[[0-9a-f:]+\]|[\w.-]+)(?::\d{1,5})?(?:/[\w./~%-]*)?", re.ASCII | re.IGNORECASE)

T = TypeVar("T")
Turns = Sequence[Mapping[str, Any]]

FIRST_WAIT, LONGEST_WAIT = 0.5, 30.0  # seconds between attempts, where the server names none
LONGEST_RETRY_AFTER = 900
_CONNECT_SECONDS = 10
_MOST_HELD = 256  # calls that wait for their family's first; with more, a server would evict prefixes before their use
_ACCOUNT = {"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"}
_RATE_LIMIT = 429
_PASSING = (408, 409, 425, _RATE_LIMIT, *range(500, 1000))
_OF_ONE_REQUEST = (400, 413, 415, 422, 451)
_OF_THE_ACCOUNT = ("insufficient_quota", "model_not_found", "invalid_api_key")  # codes of errors

_FALLBACKS = {"max_tokens": "max_completion_tokens", "temperature": "", "store": ""}  # what replaces a refused field
_CONSEQUENCES = {
    "temperature": "so it may sample, and scores may change from run to run",
    "store": "so its own policy decides whether it keeps the requests",
}


def check_address(option: str, url: str | None, key_variable: str) -> None:
    """Refuse an address that is malformed or may hold a secret. The message does not repeat it."""
    if url is not None and not _ADDRESS.fullmatch(url):
        raise OptionError(
            f"{option} must look like http://127.0.0.1:8000/v1, with no user, password or query, since results "
            f"record it. Put the key in {key_variable}."
        )


def is_loopback(address: str) -> bool:
    """Whether an address is on this machine. Only its text is read: looking a name up would be a connection."""
    try:
        host = urlsplit(address).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def require_trust(address: str, trusted: str | None, option: str, flag: str) -> None:
    """Refuse to send credentialed or private data to another machine, unless `option` repeats its address.

    The opt-in names an address, so one that a script or a saved run holds covers no other server.
    """
    if not is_loopback(address) and (trusted or "").rstrip("/") != address:
        raise OptionError(
            f"These items hold credentialed or private data, and {address} is not on this machine's loopback. "
            "PhysioNet's terms bar sending MIMIC data or its derivatives to an outside service unless it assures no "
            f"retention, no training and no human review ({PHYSIONET_TERMS}); other sources, and your own data, have "
            f"their own terms. Use a local server or, if this one meets them, add {option}={address} to {flag}."
        )


class CallError(Exception):
    """A call that got no reply. Neither text holds the key, but the server's message may quote the request."""

    def __init__(self, reason: str, message: str = "", status: int | None = None) -> None:
        super().__init__(f"{reason}: {message}" if message else reason)
        self.reason, self.status = reason, status
        self.field: object = None  # the one at fault, where the server names it
        self.retry_after: float | None = None  # in seconds, where the server names them


class RefusedError(CallError):
    """The server will not take this request, though it may take others."""


class FailedError(CallError):
    """The call failed, and may succeed later."""

    is_unreachable = False


class RejectedError(CallError):
    """No request can succeed: the address, the key or the model's name is wrong."""


Outcome = Completion | CallError


class ChatClient:
    """One model on one server. Threads may share it.

    The key is that of the first of `key_variables` that is set. With `socket`, requests go to that Unix socket.
    """

    def __init__(
        self,
        address: str,
        model: str,
        key_variables: Sequence[str],
        timeout: float,
        attempts: int,
        socket: Path | None = None,
    ) -> None:
        import httpx2

        self._key = next(filter(None, (os.environ.get(name, "").strip() for name in key_variables)), "")
        if not (self._key.isascii() and self._key.isprintable()):
            raise OptionError(f"The key in {' or '.join(key_variables)} has a character that no key has. Set it again.")
        self._model, self._timeout, self._attempts = model, timeout, attempts
        headers = {name: os.environ[variable] for variable, name in _ACCOUNT.items() if os.environ.get(variable)}
        unlimited = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        self._url = httpx2.URL(f"{address}/chat/completions")
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key or 'no-key'}", "Content-Type": "application/json", **headers},
            timeout=httpx2.Timeout(timeout, connect=_CONNECT_SECONDS),
            limits=unlimited,
            transport=httpx2.HTTPTransport(uds=str(socket), limits=unlimited) if socket else None,
            # A proxy or a redirect would take the data to an address that the guard has not seen.
            trust_env=not is_loopback(address),
            follow_redirects=False,
        )
        self._answered = 0
        self._accepted: set[str] = set()  # the fields that it has taken, and those that it has refused
        self._unsupported: set[str] = set()
        self._paused_until = 0.0
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def stop(self) -> None:
        """End every wait, and start no further attempt. Those under way still finish."""
        self._stopped.set()

    def complete(self, messages: Turns, fields: Mapping[str, Any], headers: Mapping[str, str] = {}) -> Completion:
        """Return the server's reply, or raise a CallError. `fields` are the rest of the request's body.

        It does without a field that the server's refusal names. Later calls follow suit only if that succeeds.
        """
        without = set(self._unsupported)
        while True:
            sent = _replaced({"store": False, **fields}, without)
            try:
                completion = self._retried(messages, sent, headers)
                break
            except RefusedError as error:
                suspects = (name for name in _FALLBACKS if name in sent and name not in self._accepted)
                if not (blamed := next((name for name in suspects if _blames(error, name)), None)):
                    raise
                without.add(blamed)
        self._answered += 1
        self._accepted.update(sent)
        self._unsupported.update(without)
        for name in without & _CONSEQUENCES.keys():
            refusal = f"The server of {self._model} refuses the field `{name}`"
            notify("backend", f"{refusal}. It is left out, {_CONSEQUENCES[name]}.")
        return completion

    def _retried(self, messages: Turns, sent: dict[str, Any], headers: Mapping[str, str]) -> Completion:
        """Make the attempts. One that meets a rate limit is free if other calls have got through since the last."""
        failure, failed, wait, answered = FailedError("stopped before it was sent"), 0, 0.0, self._answered
        while failed < self._attempts and not self._stopped.wait(max(wait, self._paused_until - time.monotonic())):
            if failed == 3:
                notify("backend", f"The server of {self._model} keeps failing ({failure.reason}). Still trying.")
            try:
                return self._attempt(messages, sent, headers)
            except FailedError as error:
                failure = error
            wait = self._wait_after(failure, failed)
            failed += not (failure.status == _RATE_LIMIT and self._answered > answered)
            answered = self._answered
        raise RejectedError(failure.reason) if failure.is_unreachable else failure

    def _wait_after(self, failure: FailedError, earlier: int) -> float:
        """Return the seconds to back off. A wait that the server names holds for all threads instead."""
        if failure.retry_after is None:
            first = FIRST_WAIT * (4 if failure.status == _RATE_LIMIT else 1)  # to outlast a limit's minute
            return min(first * 2.0**earlier, LONGEST_WAIT) * random.uniform(0.75, 1)
        if failure.retry_after > LONGEST_RETRY_AFTER:
            raise RejectedError(f"it asks for a wait of {failure.retry_after / 60:,.0f} minutes", str(failure))
        self._paused_until = max(self._paused_until, time.monotonic() + failure.retry_after)
        return 0

    def _attempt(self, messages: Turns, sent: dict[str, Any], headers: Mapping[str, str]) -> Completion:
        import httpx2

        request, content = to_json({"model": self._model, "messages": messages, **sent}), bytearray()
        deadline = time.monotonic() + self._timeout
        try:
            with self._http.stream("POST", self._url, content=request, headers=headers) as response:
                for chunk in response.iter_bytes():  # the library's timeout starts anew with every byte
                    content += chunk
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("")
        except httpx2.RequestError as error:
            is_late = isinstance(error, httpx2.ReadTimeout | httpx2.WriteTimeout)
            failure = FailedError(f"no answer within {self._timeout:g} seconds" if is_late else "no connection")
            failure.is_unreachable = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise failure from None
        body = _body(bytes(content))
        if not response.is_success:
            raise self._error_of(response.status_code, response.headers, body)
        try:
            return read_completion(body, sent)
        except ValueError:
            raise FailedError("a response that is not a chat completion", self._message(body)) from None

    def _error_of(self, status: int, headers: Mapping[str, str], body: object) -> CallError:
        kind = FailedError if status in _PASSING else RefusedError if status in _OF_ONE_REQUEST else RejectedError
        if _details(body).get("code") in _OF_THE_ACCOUNT:
            kind = RejectedError
        error = kind(f"HTTP {status}", self._message(body), status)
        error.field, error.retry_after = _details(body).get("param"), _retry_after(headers)
        return error

    def _message(self, body: object) -> str:
        """Return what the server said: one short line, without the key."""
        text = str(_details(body).get("message") or body)
        text = text.replace(self._key, HIDDEN) if self._key else text
        return "".join(filter(str.isprintable, " ".join(text.split())[:300]))


def dispatch(
    families: Iterable[Sequence[T]],
    ask: Callable[[T], Completion],
    receive: Callable[[list[tuple[T, Outcome]]], bool],
    concurrency: int,
    stop: Callable[[], None],
) -> None:
    """Run `ask` on each call, `concurrency` at a time, and hand the outcomes to `receive` as they come.

    A family's calls share a prefix. Its first goes alone, since calls that arrive together would each compute the
    prefix, and the rest follow before a new family starts. Families are drawn only as needed.

    A call starts only once `receive` has had all earlier outcomes, so a kill loses at most those under way. If it
    returns False, or anything raises, `stop` is called, no more start, and the replies under way are still received.
    """
    waiting, followers = iter(families), deque[T]()
    running: dict[Future[Outcome], Sequence[T]] = {}
    ended: SimpleQueue[Future[Outcome]] = SimpleQueue()
    errors: list[BaseException] = []

    def start() -> None:
        held = sum(map(len, running.values())) - len(running)
        while len(running) < concurrency and (followers or held < _MOST_HELD):
            if not (family := [followers.popleft()] if followers else next(waiting, None)):
                return
            call = pool.submit(_outcome, ask, family[0])
            running[call], held = family, held + len(family) - 1
            call.add_done_callback(ended.put)

    def collect(calls: Iterable[Future[Outcome]]) -> bool:
        done = {call: running.pop(call) for call in calls}
        followers.extend(follower for family in done.values() for follower in family[1:])
        goes_on = receive([(family[0], call.result()) for call, family in done.items() if not call.exception()])
        errors.extend(error for call in done if (error := call.exception()))
        return goes_on and not errors

    with ThreadPoolExecutor(concurrency) as pool:
        try:
            start()
            while running and collect([ended.get() for _ in range(ended.qsize() or 1)]):
                start()
        except KeyboardInterrupt:
            say(f"medtasks: Stopping. Waiting for the {len(running)} requests under way, to keep their replies.")
            raise
        finally:
            if running:
                stop()
            for call in as_completed(list(running)):
                collect([call])
    if errors:
        raise errors[0]


def _outcome(ask: Callable[[T], Completion], call: T) -> Outcome:
    try:
        return ask(call)
    except CallError as error:
        error.__context__ = None  # it and the traceback hold the request, with its images
        return error.with_traceback(None)


def _replaced(fields: Mapping[str, Any], unsupported: set[str]) -> dict[str, Any]:
    renamed = ((_FALLBACKS[name] if name in unsupported else name, value) for name, value in fields.items())
    return {name: value for name, value in renamed if name}


def _blames(error: RefusedError, field: str) -> bool:
    return error.field == field if error.field else bool(re.search(rf"\b{field}\b", str(error)))


def _body(content: bytes) -> object:
    """Return a response's JSON, or else its text. Half a character, raw or escaped, becomes U+FFFD."""
    text = content.decode(errors="replace")
    try:
        mended = json.dumps(json.loads(text), ensure_ascii=False).encode("utf-16", "surrogatepass")
        return json.loads(mended.decode("utf-16", "replace"))
    except (ValueError, RecursionError):
        return text


def _details(body: object) -> Mapping[str, Any]:
    """Return an error's fields. Most servers nest them under `error`."""
    details = body.get("error") or body if isinstance(body, dict) else body
    return details if isinstance(details, dict) else {"message": details}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
