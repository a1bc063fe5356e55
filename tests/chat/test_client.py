import json
import logging
import socket
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medtasks.chat import client as chat
from medtasks.chat.client import CallError, ChatClient, FailedError, RefusedError, RejectedError
from medtasks.chat.completion import read_completion
from medtasks.parsing import final_answer, reasoning_is_unclosed
from tests.support.servers import completion, error, ok, stub

FIELDS = {"max_tokens": 9, "temperature": 0}
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(chat, "FIRST_WAIT", 0.001)


def connect(url, attempts=3):
    return ChatClient(url, "stub", ["TEST_KEY"], timeout=5, attempts=attempts)


def answer_to(*responses):
    """The outcome of one call to a server that gives these responses in turn, and the number that it gave."""
    queue = iter(responses)
    with stub(lambda _: next(queue, responses[-1])) as server, connect(server.url) as client:
        try:
            return client.complete(HELLO, FIELDS), len(server.requests)
        except CallError as raised:
            return raised, len(server.requests)


@pytest.mark.parametrize(
    ("response", "text", "finish"),
    [
        (ok("B"), "B", "stop"),
        (ok("B", None), "B", "unknown"),
        (ok(None), "", "stop"),
        (ok(None, "length"), "", "length"),
        (ok([{"type": "text", "text": "No "}, {"type": "text", "text": "mass"}]), "No mass", "stop"),
        (ok("B", reasoning="A?", reasoning_content="A?"), "<think>A?</think>B", "stop"),
        (ok("B, since", "length", reasoning_content="A?"), "<think>A?</think>B, since", "length"),
        (ok(None, "length", reasoning_content="It is A"), "<think>It is A", "length"),
        (ok(None, reasoning="It is A"), "<think>It is A</think>", "stop"),
        (
            ok([{"type": "thinking", "thinking": [{"type": "text", "text": "A?"}]}, {"type": "text", "text": "B"}]),
            "<think>A?</think>B",
            "stop",
        ),
        (ok("Yes \ud83d", "length"), "Yes \ufffd", "length"),
        (ok("Yes \U0001f600"), "Yes \U0001f600", "stop"),
        ((200, {}, completion("Yes @").encode().replace(b"@", b"\xf0\x9f")), "Yes \ufffd", "stop"),
        (ok("The answer is", "content_filter"), "", "refused"),
        (ok(None, refusal="A scan is not for me."), "", "refused"),
        ((200, {}, '{"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}'), "", "refused"),
        (ok("A, since", "content_filter: RECITATION"), "", "refused"),
    ],
)
def test_each_shape_of_a_reply_is_read(response, text, finish):
    read, _ = answer_to(response)
    assert (read.text, read.finish) == (text, finish)


def test_a_thought_that_was_cut_is_never_an_answer():
    read, _ = answer_to(ok("", "length", reasoning="I would write </think> A"))
    assert reasoning_is_unclosed(read.text)
    assert final_answer(read.text) is None


@pytest.mark.parametrize(
    "fault",
    [
        *map(error, (408, 429, 500, 503)),
        error(200),
        None,
        (200, {}, '{"choices": []}'),
        (200, {}, '{"choices": [{"finish_reason": "stop"}]}'),
        (200, {"Content-Type": "text/html"}, "<p>"),
        (200, {}, json.dumps(json.loads(completion("")) | {"error": {"code": 502}})),
        ok("It is", "error"),
        ok("It is", "abort"),
    ],
)
def test_a_failure_is_tried_again_and_is_never_a_reply(fault):
    mended, asked = answer_to(fault, fault, "B")
    assert (mended.text, asked) == ("B", 3)
    lasting, asked = answer_to(fault)
    assert (type(lasting), asked) == (FailedError, 3)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        *((error(status), RefusedError) for status in (400, 413, 422)),
        *((error(status), RejectedError) for status in (307, 401, 402, 403, 404)),
        (error(429, code="insufficient_quota"), RejectedError),
        (error(429, headers={"Retry-After": "86400"}), RejectedError),
    ],
)
def test_what_cannot_succeed_is_asked_once(fault, kind):
    raised, asked = answer_to(fault)
    assert (type(raised), asked) == (kind, 1)
    assert "No." in str(raised)


def test_an_attempt_ends_on_time_though_the_server_keeps_sending_spaces():
    dripping = stub(lambda _: (200, {}, (time.sleep(0.05) or " " for _ in range(300))))
    with dripping as server, ChatClient(server.url, "stub", [], timeout=0.2, attempts=1) as client:
        start = time.monotonic()
        with pytest.raises(FailedError, match=r"no answer within 0\.2 seconds"):
            client.complete(HELLO, FIELDS)
    assert time.monotonic() - start < 3


def test_a_server_that_is_not_there_rejects_the_run():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with connect(f"http://127.0.0.1:{closed.getsockname()[1]}/v1") as client, pytest.raises(RejectedError):
            client.complete(HELLO, FIELDS)


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
def test_the_wait_that_a_server_names_is_kept(form):
    start = time.time()
    headers = {
        "seconds": {"Retry-After": "0.3"},
        "milliseconds": {"retry-after-ms": "300", "Retry-After": "0"},
        "date": {"Retry-After": formatdate(start + 1.3, usegmt=True)},  # it is cut to a whole second
    }
    times = []
    limited = stub(lambda _: times.append(time.time()) or error(429, headers=headers[form]))
    with limited as server, connect(server.url, attempts=2) as client, pytest.raises(FailedError):
        client.complete(HELLO, FIELDS)
    assert times[1] - (start if form == "date" else times[0]) >= 0.29


def test_a_rate_limit_costs_no_attempt_while_other_calls_get_through():
    turns = iter(range(100))

    def respond(text):
        if text == "Hello" and next(turns) < 5:
            client.complete([{"role": "user", "content": "Another"}], FIELDS)
            return error(429)
        return "B"

    with stub(respond) as server, connect(server.url, attempts=2) as client:
        assert client.complete(HELLO, FIELDS).text == "B"


@pytest.mark.parametrize("names_the_field", [True, False])
def test_refused_fields_are_replaced_once_and_the_user_is_told(names_the_field, caplog):
    def respond(body):
        for name in ("max_tokens", "temperature", "store"):
            if name in body:
                return error(400, param=name) if names_the_field else error(400, f"Unsupported: '{name}'.")
        return "B"

    with stub(respond, whole=True) as server, connect(server.url) as client:
        sent = [client.complete(HELLO, FIELDS).sent for _ in range(2)]
    assert sent == [{"max_completion_tokens": 9}] * 2
    assert len(server.requests) == 4 + 1
    assert "refuses the field `temperature`" in caplog.text


def test_one_item_s_refusal_costs_no_other_its_temperature():
    def respond(text):
        return error(400, "The patient's temperature is private.") if text == "Fever?" else "B"

    with stub(respond) as server, connect(server.url) as client:
        for _ in range(2):
            with pytest.raises(RefusedError):
                client.complete([{"role": "user", "content": "Fever?"}], FIELDS)
            assert client.complete(HELLO, FIELDS).sent == {"store": False, **FIELDS}


def test_the_key_is_sent_and_reaches_no_message_or_log(monkeypatch, caplog):
    monkeypatch.setenv("TEST_KEY", "sk-s3cret/1")
    caplog.set_level(logging.DEBUG)
    echoing = stub(lambda _: (401, {}, r'{"error": {"message": "Bad key sk-s3cret\/1"}}'))
    with echoing as server, connect(server.url) as client, pytest.raises(RejectedError, match="Bad key") as raised:
        client.complete(HELLO, FIELDS)
    assert server.requests[0].headers["Authorization"] == "Bearer sk-s3cret/1"
    assert "s3cret" not in f"{raised.value} {caplog.text}"


JSON = st.recursive(
    st.none() | st.floats() | st.sampled_from(["text", "length", "B"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "type", "content"]), inner),
    max_leaves=5,
)


@given(st.sampled_from(["content", "reasoning", "refusal"]), JSON, JSON)
def test_any_json_is_a_reply_or_a_value_error(field, value, logprobs):
    try:
        read = read_completion({"choices": [{"message": {field: value}, "logprobs": logprobs}]}, {})
    except ValueError:
        return
    assert isinstance(read.reply, str)
