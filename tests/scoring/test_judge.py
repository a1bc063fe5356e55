import json
import math
import socket
import threading
import time
from collections import Counter

import pytest

from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.folders import cache_folder
from medtasks.core.item import Item
from medtasks.scoring.choice import Choice
from medtasks.scoring.closed_or_open import ClosedOrOpen, ClosedOrOpenScorer
from medtasks.scoring.grounded import Grounded, GroundedScorer
from medtasks.scoring.judge import GREETING, KEY_VARIABLES, JudgeOptions
from medtasks.scoring.scored import Scored
from medtasks.scoring.short_answer import ShortAnswer, ShortAnswerScorer
from tests.support.servers import completion, error, ok, stub

OPEN = ClosedOrOpen("What changed?", "It grew.")
BUSY = {"retry-after-ms": "1"}


@pytest.fixture(autouse=True)
def _no_key(monkeypatch):
    for name in KEY_VARIABLES:
        monkeypatch.delenv(name, raising=False)


def scorer(url, **options):
    return ClosedOrOpenScorer(JudgeOptions(judge_url=url, judge_model="stub", **options))


def items(count, gold=OPEN, credentialed=True):
    return [Item(str(n), "p", "", (), gold, "", credentialed=credentialed) for n in range(count)]


def judged(server, replies, **options):
    return Scored.of(scorer(server.url, **options), items(len(replies)), replies)


def second(prompt):
    """As a judge, it gives the verdict that the reply spells."""
    return "OK" if prompt == GREETING else json.loads(prompt.split("\n\n")[1])["assistant2"]


def test_the_score_is_the_unclipped_mean_ratio_and_an_empty_reply_is_0_with_no_call():
    with stub(second) as server:
        result = judged(server, ["10 5", "4 8", " ", "<think>9 9"])
    assert len(server.requests) == 2
    assert result.values["open_judge"] == (50 + 200 + 0 + 0) / 4
    assert result.values["judge_ratio_of_means"] == pytest.approx(100 * (13 / 4) / 7)
    assert "judged by stub" in " ".join(result.scorer.notes(result.golds, result.statistics))


@pytest.mark.parametrize(
    ("replies", "said"),
    [(["9 9"] * 10 + ["?"] * 30, "no verdict on 30 of 40"), (["1 3"] * 40, "rates the right answers 1.0 out of 10")],
)
def test_a_judge_that_skips_many_or_fails_the_references_gives_no_score(replies, said):
    with stub(second) as server:
        result = judged(server, replies)
    for name in ("open_judge", "judge_ratio_of_means"):
        assert math.isnan(result.values[name])
        assert said in result.metrics[name].undefined


def test_a_rare_gap_counts_as_0():
    with stub(second) as server:
        assert judged(server, ["9 9"] * 99 + ["?"]).values["open_judge"] == 99


def test_a_rare_gap_counts_as_0_in_its_topic_too():
    golds = [Grounded("open", "Where?", {}, "left", "", (), (1, 1), topic, "") for topic in ("size", "type")]
    with stub(second) as server:
        grounded = GroundedScorer({"judge_url": server.url, "judge_model": "stub"})
        values = Scored.of(grounded, items(96, golds[0]) + items(4, golds[1]), ["9 9"] * 99 + ["?"]).values
    assert [values[name] for name in ("ar_score", "ar_score_size", "ar_score_type")] == [99, 100, 75]


def test_short_answers_say_why_the_judge_gave_no_score():
    with stub(second) as server:
        short = ShortAnswerScorer({"judge_url": server.url, "judge_model": "stub"})
        result = Scored.of(short, items(2, ShortAnswer("Where?", "left", False)), ["9 9", "?"])
    assert "no verdict on 1 of 2" in result.metrics["open_judge"].undefined


def test_metric_names_do_not_depend_on_the_replies():
    with stub(second) as server:
        silent, unread = judged(server, [""]), judged(server, ["nonsense"])
    assert list(silent.values) == list(unread.values)
    assert (silent.values["open_judge"], silent.values["judge_ratio_of_means"]) == (0, 0)
    assert math.isnan(unread.values["open_judge"])
    assert math.isnan(unread.values["judge_ratio_of_means"])


def test_closed_items_are_not_judged():
    with stub(second) as server:
        closed = items(1, ClosedOrOpen("Which?", "A: x", Choice({"A": "x", "B": "y"}, "A")))
        scorer(server.url).check(closed)
        result = Scored.of(scorer(server.url), closed + items(1), ["A", "10 5"])
    assert (len(server.requests), result.values["open_judge"], result.counts["unscored"]) == (1, 50, 0)


def test_both_orders_cancel_a_bias_for_the_first_answer():
    with stub(lambda prompt: "?" if '"assistant1": "Odd."' in prompt else "10 5") as server:
        assert judged(server, ["It rose."]).values["open_judge"] == 50
        both = judged(server, ["It rose.", "Odd."], judge_both_orders=True)
    assert (both.item_scores["open_judge"][0], both.counts["unscored"]) == (100, 1)


@pytest.mark.slow
def test_through_429s_time_outs_and_nonsense_nothing_is_lost_or_paid_for_twice():
    seen, mended = Counter(), threading.Event()
    faults = {
        "429 once": (429, BUSY, "{}"),
        "503 once": (503, BUSY, "{}"),
        "429 always": (429, BUSY, "{}"),
        "400 always": (400, {}, "{}"),
        "prose always": "I like both.",
        "html always": (200, {"Content-Type": "text/html"}, "<p>"),
        "no choices always": (200, {}, '{"choices": []}'),
        "no content always": (200, {}, completion(None)),
        "cut short always": (200, {}, completion("10 1", "length")),
    }

    def respond(prompt):
        reply = second(prompt)
        seen[reply] += 1
        if mended.is_set() or reply == "fine" or ("once" in reply and seen[reply] > 1):
            return "10 8"
        return faults.get(reply) or (mended.wait(20) and "1 1")

    replies = ["fine", "slow once", "slow always", *faults]
    with stub(respond) as server:
        first = judged(server, replies, judge_revision="1", judge_attempts=2, judge_seconds=1)
        calls = dict(seen)
        mended.set()
        again = judged(server, replies, judge_revision="1")
    failed = [reply for reply in replies if "always" in reply]
    assert first.counts["unscored"] == len(failed)
    retried, limited = ("429", "503", "slow", "html", "no choices"), {"429 always": calls["429 always"]}
    assert calls == {reply: 2 if reply.startswith(retried) else 1 for reply in replies} | limited
    assert calls["429 always"] >= 2  # an attempt is free while other calls get through
    assert (again.values["open_judge"], again.counts["unscored"]) == (80, 0)
    assert seen - Counter(calls) == Counter(failed)


def test_calls_are_concurrent_and_each_verdict_is_cached_as_it_arrives():
    together = threading.Barrier(3, timeout=10)

    def respond(prompt):
        together.wait()
        for _ in range(500 if second(prompt) == "last" else 0):
            if len(list(cache_folder("judge").glob("*/[!.]*"))) == 2:
                return "10 10"
            time.sleep(0.02)
        return "10 1"

    with stub(respond) as server:
        assert judged(server, ["one", "two", "last"], judge_attempts=1).values["open_judge"] == 40


def test_a_judge_that_has_gone_is_given_up():
    with stub(lambda prompt: (500, {}, "{}")) as server:
        result = judged(server, [f"reply {n}" for n in range(400)], judge_attempts=1, judge_workers=1)
    assert result.counts["unscored"] == 400
    assert len(server.requests) < 200


def test_the_cache_belongs_to_one_judge_and_survives_damage():
    with stub(second) as server, stub(lambda prompt: "10 1") as other:
        runs = [judged(each, ["10 5"], judge_revision="1") for each in (server, other, server)]
        assert [run.values["open_judge"] for run in runs] == [50, 10, 50]
        scorer(server.url, judge_revision="1").check_replies(items(1), ["10 5"])
        assert len(server.requests) == 1
        for path in cache_folder("judge").glob("*/*"):
            path.write_text("[1")
        assert judged(server, ["10 5"], judge_revision="1").values["open_judge"] == 50


@pytest.mark.parametrize(
    ("first", "then", "score", "calls"), [("10 5", "10 8", 80, 20), ("?", "10 5", 50, 8 + 1), ("?", "10 8", 80, 8 + 20)]
)
def test_new_weights_get_no_old_verdict_and_an_unfinished_run_resumes(first, then, score, calls):
    replies = [f"reply {n}" for n in range(20)]
    verdicts = dict.fromkeys(replies, "10 5") | {"reply 0": first}
    with stub(lambda prompt: verdicts[second(prompt)]) as server:
        judged(server, replies)
        verdicts |= dict.fromkeys(replies, then)
        assert judged(server, replies).values["open_judge"] == score
    assert len(server.requests) == 20 + calls


def test_an_unwritable_cache_loses_no_verdict(monkeypatch, tmp_path, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MEDTASKS_CACHE", str(tmp_path / "file"))
    with stub(second) as server:
        assert judged(server, ["10 5"]).values["open_judge"] == 50
    assert "Set MEDTASKS_CACHE" in caplog.text


def test_the_check_passes_on_the_servers_refusal_without_the_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-s3cret\n")
    with (
        stub(lambda prompt: (401, {}, '{"error": "bad key sk-s3cret"}')) as server,
        pytest.raises(MedtasksError, match=r"does not answer: HTTP 401: bad key") as raised,
    ):
        scorer(server.url).check(items(1))
    assert server.requests[0].headers["Authorization"] == "Bearer sk-s3cret"
    assert "s3cret" not in str(raised.value)


def test_credentialed_text_is_refused_before_any_connection(monkeypatch):
    def forbidden(*_, **__):
        pytest.fail("The guard let a connection begin.")

    monkeypatch.setattr(socket, "getaddrinfo", forbidden)
    monkeypatch.setattr(socket.socket, "connect", forbidden)
    outside = scorer("https://judge.invalid/v1")
    for step in (lambda items, _: outside.check(items), outside.check_replies, outside.consult):
        with pytest.raises(OptionError, match="PhysioNet's terms"):
            step(items(1, credentialed=False) + items(1), ["It grew.", "It grew."])
    assert outside.consult(items(1, credentialed=False), [""])["open_judge"].tolist() == [0]


def test_private_text_needs_the_same_opt_in():
    own = [Item("1", "p", "", (), OPEN, "", private=True)]
    with pytest.raises(OptionError, match="judge_trusted_url"):
        scorer("https://judge.invalid/v1").consult(own, [""])


def test_a_judge_that_reasons_and_refuses_our_fields_gives_verdicts(caplog):
    def respond(body):
        if refused := next((name for name in ("max_tokens", "temperature") if name in body), None):
            return error(400, "Unsupported parameter.", param=refused)
        if second(body["messages"][0]["content"]) == "long":
            return ok(None, "length", reasoning_content="3 3")
        return ok([{"type": "text", "text": "10 5"}], reasoning_content="1 1")

    with stub(respond, whole=True) as server:
        result = judged(server, ["short", "long"], judge_workers=1)
    assert (result.item_scores["open_judge"][0], result.counts["unscored"]) == (50, 1)
    last = server.requests[-1].body
    assert (last["max_completion_tokens"], last["store"]) == (JudgeOptions().judge_budget, False)
    assert "cut at judge_budget" in caplog.text


def test_a_loopback_judge_is_reached_through_no_proxy_and_no_redirect(monkeypatch):
    with stub(lambda prompt: "10 10") as elsewhere:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with stub(lambda prompt: (307, {"Location": f"{elsewhere.url}/chat/completions"}, "")) as server:
            assert judged(server, ["It grew."]).counts["unscored"] == 1
    assert (len(server.requests), len(elsewhere.requests)) == (1, 0)
