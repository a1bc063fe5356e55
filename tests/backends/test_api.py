"""`medtasks-api` through the real harness, against a stub on loopback."""

import json
import math
import socket
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from lm_eval.api.instance import Instance
from sklearn.metrics import roc_auc_score

import medtasks
from medtasks.backends.api import PROBE, MedtasksAPI
from medtasks.chat import client
from medtasks.cluster.jobs import Local
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.folders import cache_folder
from medtasks.core.hashing import digest, stable_random
from medtasks.core.item import Item
from medtasks.harness.command_line import read_arguments
from medtasks.runs.storage import read_run
from tests.support.launching import DIAGNOSIS, QUICK, REPORT, SOURCES
from tests.support.running import command, evaluate, prepare
from tests.support.servers import error, ok, pixels, received, stub

LIKELIHOOD = f"{DIAGNOSIS}_ll"
EVEN = [("Yes", math.log(0.5)), ("No", math.log(0.5))]


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)


@pytest.fixture
def root(sample):
    return sample(*SOURCES)


@pytest.fixture
def items(root):
    return prepare(DIAGNOSIS, root, limit=6).items


@pytest.fixture
def place(items):
    """The position of the item whose image a message shows."""
    places = {pixels(item.images)[0]: position for position, item in enumerate(items)}
    assert len(places) == 6
    return lambda content: places[received(content)[1][0]]


@pytest.fixture
def run(root, tmp_path_factory):
    """Runs tasks, and returns the run as it was saved."""

    def through(server, *tasks, model_args=None, **arguments):
        out = tmp_path_factory.mktemp("run")
        given = {"base_url": server.url, "model": "asked-for", **(model_args or {})}
        evaluate("medtasks-api", tasks or [DIAGNOSIS], root, QUICK, out, model_args=given, **{"limit": 6} | arguments)
        return read_run(out)

    return through


def fields(request):
    return {name: value for name, value in request.body.items() if name not in ("model", "messages")}


def test_each_reply_returns_to_its_item_and_the_run_records_how_it_was_made(run, items, place, monkeypatch):
    monkeypatch.setenv("MEDTASKS_API_KEY", "sk-s3cret")
    with stub(lambda content: items[place(content)].target) as server:
        made, again = run(server), run(server)
    sent = {"store": False, "temperature": 0, "max_tokens": made.tasks[DIAGNOSIS].setup.task.max_gen_toks}
    assert [fields(request) for request in server.requests] == [sent] * 6
    assert server.requests[0].headers["Authorization"] == "Bearer sk-s3cret"
    for saved in (made, again):
        replies = saved.tasks[DIAGNOSIS].replies
        assert replies == [item.target for item in items]
        assert {(r.finish, r.prompt_tokens, r.completion_tokens) for r in replies} == {("stop", 90, 7)}
        assert (saved.identity.name, saved.identity.commit) == ("asked-for", "stub")
        assert saved.settings(DIAGNOSIS)["sent"] == sent
    written = [path.read_text() for top in (made.origin, cache_folder("replies")) for path in top.rglob("*.json*")]
    assert len(written) == 3
    assert not any("s3cret" in text or "base64" in text for text in written)


@pytest.mark.parametrize("template", [True, False])
def test_examples_bring_their_images_with_or_without_the_template_flag(run, root, template):
    [item] = prepare(REPORT, root, limit=1, shots=2).items
    with stub(lambda _: "Clear lungs.") as server:
        asking = {"apply_chat_template": template, "fewshot_as_multiturn": template}
        run(server, REPORT, limit=1, num_fewshot=2, system_instruction="Be brief.", **asking)
    system, *turns = server.requests[0].body["messages"]
    assert (system, len(turns)) == ({"role": "system", "content": "Be brief."}, 5 if template else 1)
    assert [image for turn in turns for image in received(turn["content"])[1]] == pixels(item.all_images)


def test_settings_reach_the_server_and_each_has_replies_of_its_own(run):
    extra = {"chat_template_kwargs.enable_thinking": False, "extra_body": '{"top_k": 1}'}
    with stub(lambda _: "None") as server:
        run(server, limit=1)
        run(server, limit=1, model_args={"concurrency": 1, "timeout": 9})
        run(server, limit=1, model_args={"revision": "retrained"})
        run(server, limit=1, model_args=extra, gen_kwargs={"max_gen_toks": 5, "until": ["."]})
        for _ in range(2):
            run(server, limit=1, gen_kwargs={"temperature": 0.7})
            run(server, limit=1, gen_kwargs={"temperature": 0.7, "seed": 1})
    assert fields(server.requests[2]) == {
        **{"store": False, "temperature": 0, "max_tokens": 5, "stop": ["."]},
        **{"top_k": 1, "chat_template_kwargs": {"enable_thinking": False}},
    }
    draws = [(request.body["temperature"], request.body.get("seed")) for request in server.requests[3:]]
    assert draws == [(0.7, None), (0.7, 1), (0.7, None)]


def test_a_default_budget_gives_way_to_a_small_window_and_a_chosen_one_does_not(run):
    def respond(body):
        asked = body.get("max_tokens") or body.get("max_completion_tokens") or 0
        return error(400, "This model's maximum context length is 4096 tokens.") if asked > 4000 else "None"

    with stub(respond, whole=True) as server:
        thinking = run(server, limit=1, model_args={"chat_template_kwargs": {"enable_thinking": True}})
        with pytest.raises(MedtasksError, match="maximum context length"):
            run(server, limit=1, gen_kwargs={"max_gen_toks": 5000})
    assert server.requests[0].body["max_tokens"] > 8192
    assert "max_tokens" not in thinking.settings(DIAGNOSIS)["sent"]


def test_one_run_survives_every_passing_fault_and_odd_reply(run, place, caplog):
    over = threading.Event()
    scripts = [
        [error(400, "Flagged.", code="content_filter")],
        [error(429, headers={"Retry-After": "0.01"}), error(503), None, ok("Edema \ud83d", "length")],
        [error(200), (200, {}, '{"choices": []}'), ok([{"type": "text", "text": "Mass"}])],
        [ok(None, "length", reasoning_content="Mass")],
        ["late", ok("Mass", "content_filter")],
        [ok(None)],
    ]

    def respond(content):
        response = scripts[place(content)].pop(0)
        return over.wait(30) and None if response == "late" else response

    with stub(respond) as server:
        saved = run(server, model_args={"timeout": 2})
        over.set()
    assert not any(scripts)
    assert saved.tasks[DIAGNOSIS].replies == ["", "Edema \ufffd", "Mass", "<think>Mass", "", ""]
    counts = [saved.results[DIAGNOSIS][name] for name in ("refused", "truncated", "unclosed_reasoning")]
    assert counts == [2, 2, 1]
    assert "1 × HTTP 400: Flagged." in caplog.text


@pytest.mark.parametrize("position", [0, -1])
def test_a_refusal_of_the_first_or_last_request_ends_nothing(run, position):
    script = ["None"] * 6
    script[position] = error(400)
    with stub(lambda _: script.pop(0)) as server:
        assert run(server, model_args={"concurrency": 1}).results[DIAGNOSIS]["refused"] == 1


def test_lasting_failures_give_no_score_and_a_rerun_asks_only_for_them(run, place):
    mended = threading.Event()

    def respond(body):
        content = body["messages"][-1]["content"]
        if body.get("logprobs"):
            return ok("Yes", top=EVEN)
        return "None" if mended.is_set() or place(content) > 1 else error([500, 200][place(content)], "Out of memory.")

    with stub(respond, whole=True) as server:
        with pytest.raises(MedtasksError, match=r"no score, since 2 requests.*Out of memory.*same command"):
            run(server, DIAGNOSIS, LIKELIHOOD, limit=3)
        server.requests.clear()
        mended.set()
        assert run(server, DIAGNOSIS, LIKELIHOOD, limit=3).tasks[DIAGNOSIS].replies == ["None"] * 3
    assert sorted(place(request.text) for request in server.requests if "logprobs" not in request.body) == [0, 1]


@pytest.mark.parametrize(("status", "most"), [(401, 1), (404, 1), (400, 4), (500, 4 * 2)])
def test_a_server_that_answers_nothing_stops_the_run_early(run, status, most):
    with stub(lambda _: error(status, "Sorry.")) as server, pytest.raises(MedtasksError, match=f"{status}: Sorry"):
        run(server, model_args={"concurrency": 1, "stop_after": 4, "attempts": 2})
    assert len(server.requests) == most


def test_a_server_that_begins_to_refuse_everything_gives_no_score(run):
    script = ["None", *[error(400, "Your credit is spent.")] * 20]
    with stub(lambda _: script.pop(0)) as server:
        with pytest.raises(MedtasksError, match=r"4 items in a row.*credit is spent.*stop_after=0"):
            run(server, model_args={"concurrency": 1, "stop_after": 4})
        assert run(server, model_args={"stop_after": 0}).results[DIAGNOSIS]["refused"] == 5


def test_two_models_replies_are_never_mixed(run):
    name = ["first"]
    with stub(lambda _: ok("None", model=name[0])) as server:
        run(server, limit=2)
        name[0] = "second"
        with pytest.raises(MedtasksError, match=r"two models, first and second.*revision="):
            run(server)
        assert run(server, model_args={"revision": 2}).identity.commit == "second"


@pytest.mark.slow
def test_after_a_kill_no_reply_is_lost_or_asked_for_twice(run, root, items, place):
    stalled, killed, answered = threading.Barrier(3, timeout=120), threading.Event(), []
    turns = iter(range(100))

    def respond(content):
        if next(turns) >= 3 and not killed.is_set():
            stalled.wait()
            return killed.wait(60) and None
        answered.append(place(content))
        return items[place(content)].target

    with stub(respond) as server:
        given = {"base_url": server.url, "model": "asked-for", "concurrency": 2}
        call = f"evaluate('medtasks-api', [{DIAGNOSIS!r}], {str(root)!r}, limit=6, model_args={given})"
        line = [sys.executable, "-c", f"from tests.support.running import evaluate; {call}"]
        with subprocess.Popen(line, cwd=Path(__file__).parents[2]) as process:
            try:
                stalled.wait()
            finally:
                process.kill()
        killed.set()
        assert run(server).tasks[DIAGNOSIS].replies == [item.target for item in items]
    assert sorted(answered) == list(range(6))


def test_launch_merges_the_shards_of_a_served_model(root, items, place, tmp_path, capsys, monkeypatch):
    def in_this_process(arguments):
        given = read_arguments(arguments)
        passed = {"model_args": given["model_args"], "limit": int(given["limit"])}
        evaluate(given["model"], given["tasks"], root, given["metadata"], given["output_path"], **passed)

    monkeypatch.setattr("medtasks.cluster.jobs.run_lm_eval", in_this_process)
    monkeypatch.setattr(Local, "run", lambda _, shards: [each() for each in shards])
    with stub(lambda content: items[place(content)].target) as server:
        lm_eval = ["--model", "medtasks-api", "--model_args", f"base_url={server.url},model=m,extra_body.top_k=1"]
        lm_eval += ["--tasks", DIAGNOSIS, "--limit", 6, "--metadata", f"data_dir={root}"]
        done = command(capsys, "launch", "--local", "--shards", 2, "--out", tmp_path / "run", "--", *lm_eval)
    assert done.code == 0, done.err
    merged = read_run(tmp_path / "run")
    assert merged.tasks[DIAGNOSIS].replies == [item.target for item in items]
    assert (merged.identity.commit, merged.settings(DIAGNOSIS)["sent"]["top_k"]) == ("stub", 1)
    assert merged.config["replies_made"] == len(server.requests) == 6


def test_auroc_comes_from_the_first_token_with_its_spellings_added(run, items, place):
    def share(position, label):
        return stable_random(position, label).uniform(0.05, 0.95)

    labels = list(items[0].gold.present)

    def respond(content):
        if content == PROBE:
            return ok("Yes", top=EVEN)
        [label] = (label for label in labels if label.replace("_", " ").lower() in received(content)[0])
        yes = 0.8 * share(place(content), label)
        masses = [("Yes", yes / 2), (" yes", yes / 4), ("▁YES", yes / 4), (" No", 0.8 - yes), ("Not", 0.1)]
        return ok("Yes", "length", top=[(token, math.log(mass)) for token, mass in masses])

    with stub(respond) as server:
        saved, _ = run(server, LIKELIHOOD, model_args={"concurrency": 1}), run(server, LIKELIHOOD)
    replies = saved.tasks[LIKELIHOOD].replies
    for position, reply in enumerate(replies):
        assert json.loads(reply) == pytest.approx({label: share(position, label) for label in labels})
    truths = {label: [item.gold.present[label] for item in items] for label in labels}
    areas = [roc_auc_score(t, [share(n, label) for n in range(6)]) for label, t in truths.items() if len(set(t)) > 1]
    assert saved.results[LIKELIHOOD]["auroc"] == pytest.approx(sum(areas) / len(areas))
    assert (saved.results[LIKELIHOOD]["truncated"], replies[0].prompt_tokens) == (0, 90 * 14)
    shown = [place(request.text) for request in server.requests[1:]]
    assert shown == [position for position in dict.fromkeys(shown) for _ in labels]


def test_no_probability_is_invented(run, place, caplog):
    def respond(content):
        text = "" if content == PROBE else received(content)[0]
        if "hernia" in text and place(content) == 1:
            return error(400)
        if "edema" in text:
            return ok("The", top=[("The", -0.1), ("Yes", -9999.0)])
        if "nodule" in text:
            return ok(None, top=EVEN, reasoning="Yes")
        return ok("No", top=[("No", -0.1), ("The", -3)] if "mass" in text else EVEN)

    with stub(respond) as server:
        saved = run(server, LIKELIHOOD, limit=2)
    read, refused = saved.tasks[LIKELIHOOD].replies
    assert Counter(json.loads(read).values()) == {0.5: 11, None: 2, 0: 1}
    assert (refused, refused.finish) == ("", "refused")
    assert saved.results[LIKELIHOOD]["missing_probabilities"] == 2
    counts = {"requests": 27, "no_answer_listed": 4, "some_answer_unlisted": 2, "began_otherwise": 4}
    assert saved.harness["config"]["first_tokens"] == {LIKELIHOOD: counts}
    assert "in 4 of 27 requests, no answer was among" in caplog.text


def test_the_likeliest_letter_is_the_choice_and_none_is_unread(sample):
    tops = [[("The", -0.5), ("A", -2.0), ("B", -2.3), (" B", -2.3)], [("The", -0.1)]]
    with stub(lambda content: ok("The", top=EVEN if content == PROBE else tops.pop(0))) as server:
        lm = MedtasksAPI(base_url=server.url, model="asked-for", concurrency=1)
        saved = medtasks.evaluate(lm, ["multimed_breast_cancer_ll"], limit=2, data_dir=sample("medmnist"))
    unread, chosen = sorted(saved.tasks["multimed_breast_cancer_ll"].replies)
    assert (unread, unread.probabilities, chosen) == ("", None, "B")
    assert chosen.probabilities["B"] == pytest.approx(2 * math.exp(-2.3) / (2 * math.exp(-2.3) + math.exp(-2)))
    assert (saved.identity.name, saved.identity.backend) == ("asked-for", "medtasks-api")


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (ok("Yes"), "gives no log-probabilities"),
        (error(400, "logprobs is unsupported"), "logprobs is unsupported"),
        (ok("", top=[("<think>", -0.01), ("Yes", -9)]), "begins with a thought"),
        (ok(None, top=EVEN, reasoning="Yes"), "begins with a thought"),
    ],
)
def test_a_server_without_likelihoods_is_refused_before_any_item(run, response, message):
    with stub(lambda _: response) as server, pytest.raises(OptionError, match=message):
        run(server, DIAGNOSIS, LIKELIHOOD)
    assert [request.text for request in server.requests] == [PROBE]


@pytest.mark.parametrize("terms", ["credentialed", "private"])
def test_guarded_data_needs_an_opt_in_before_any_connection(terms, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("The guard let a connection begin."))
    url, guarded = "https://model.invalid/v1", [Item("1", "p", "", (), None, "", **{terms: True})]
    for trusted in (None, "https://other.invalid/v1"):
        with pytest.raises(OptionError, match=f"add trusted_url={url} to --model_args"):
            MedtasksAPI(base_url=url, model="m", trusted_url=trusted).preflight("task", "likelihood", guarded)
    MedtasksAPI(base_url=url, model="m", trusted_url=url).preflight("task", "generation", guarded)
    MedtasksAPI(base_url=url, model="m").preflight("task", "generation", [Item("1", "p", "", (), None, "")])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"api_key": "s3cret"}, "Put the key in MEDTASKS_API_KEY"),
        ({"base_url": "http://me:s3cret@localhost/v1"}, "base_url must look like"),
        ({"concurency": 2}, "Did you mean 'concurrency'"),
        ({"concurrency": 0}, "concurrency: Input should be greater"),
        ({"extra_body": "top_k"}, "extra_body"),
        ({"extra_body.max_tokens": 9}, "max_gen_toks"),
    ],
)
def test_a_wrong_argument_is_named_and_no_key_is_repeated(arguments, message):
    with pytest.raises(OptionError, match=message) as raised:
        MedtasksAPI(**{"base_url": "http://localhost/v1", "model": "m"} | arguments)
    assert "s3cret" not in str(raised.value)


def test_other_suites_tasks_generate_from_text_or_are_refused():
    with stub(digest) as server:
        lm = MedtasksAPI(base_url=f"{server.url}/chat/completions", model="m")
        wrapped = lm.apply_chat_template([{"role": "user", "content": "Two?"}])
        requests = [Instance("generate_until", {}, (text, {"until": "\n"}), 0) for text in ("An <image>?", wrapped)]
        assert lm.generate_until(requests) == [digest("An <image>?"), digest("Two?")]
        with pytest.raises(OptionError, match="only those that generate from text"):
            lm.loglikelihood([Instance("loglikelihood", {}, ("One", " and a half"), 0)])
