"""`medtasks-api` through the real harness, against a stub on loopback."""

import json
import math
import shutil
import subprocess
import sys
import threading
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.tasks import TaskManager
from PIL import Image
from sklearn.metrics import roc_auc_score

import medtasks
from medtasks.backends.api import MedtasksAPI
from medtasks.backends.api.server import PROBE
from medtasks.backends.served import Messages
from medtasks.chat import client
from medtasks.cluster.jobs import Local
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.folders import cache_folder
from medtasks.core.hashing import digest, stable_random
from medtasks.harness.command_line import read_arguments
from medtasks.runs.storage import read_run
from tests.support.launching import DIAGNOSIS, QUICK, REPORT, SOURCES
from tests.support.running import command, evaluate, prepare
from tests.support.servers import error, ok, pixels, received, stub

LIKELIHOOD = f"{DIAGNOSIS}_ll"
CHOICE = "multimed_breast_cancer"
LABELLED = {"revision": "one"}
OWN_TASK = """
task: own
class: !function medtasks.harness.task.MedTask
medtasks:
  hooks: table.Table
  sources: [ward]
  arguments: {table: table.csv, kind: choice, question: Which one, patient_column: patient}
"""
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


@pytest.fixture
def breast(sample):
    """`breast(server)` runs a task of two options, and `breast.right(body)` is a request's right letter."""
    root = sample("medmnist")
    letters = {pixels(item.images)[0]: item.gold.answer for item in prepare(CHOICE, root, limit=10).items}
    assert len(set(letters.values())) == 2

    def through(server, task=CHOICE, gen_kwargs=None, **model_args):
        given = {"base_url": server.url, "model": "asked-for", **model_args}
        budget = {"max_gen_toks": gen_kwargs} if gen_kwargs else None
        return medtasks.evaluate(MedtasksAPI(**given), [task], limit=10, data_dir=root, gen_kwargs=budget)

    through.right = lambda body: letters[received(body["messages"][-1]["content"])[1][0]]
    through.items = len(letters)
    return through


@pytest.fixture
def own_table(tmp_path, monkeypatch):
    """`own_table(side)` is a task on four private images of noise."""

    monkeypatch.setenv("MEDTASKS_DATA", str(tmp_path))
    (ward := tmp_path / "ward").mkdir()

    def written(side=32):
        for number in range(4):
            size = (side, side, 3) if number == 0 else (32, 32, 3)
            Image.fromarray(np.random.default_rng(number).integers(256, size=size, dtype=np.uint8)).save(
                ward / f"{number}.png"
            )
        rows = "".join(f"{number}.png,{number},{['cyst', 'mass'][number % 2]}\n" for number in range(4))
        (ward / "table.csv").write_text(f"image,patient,label\n{rows}")
        (tmp_path / "task.yaml").write_text(OWN_TASK)
        return [str(tmp_path / "task.yaml")]

    return written


def barring(run, task=CHOICE):
    return {notice.kind for notice in run.tasks[task].assessment.notices if notice.bars_ranking} - {"sample", "limited"}


def fields(request):
    return {name: value for name, value in request.body.items() if name not in ("model", "messages")}


def test_each_reply_returns_to_its_item_and_the_run_records_how_it_was_made(run, items, place, monkeypatch):
    monkeypatch.setenv("MEDTASKS_API_KEY", "sk-s3cret")
    with stub(lambda content: items[place(content)].target) as server:
        made, again = run(server, model_args=LABELLED), run(server, model_args=LABELLED)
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


def test_each_example_is_a_turn_with_its_images_without_the_template_flag(run, root):
    [item] = prepare(REPORT, root, limit=1, shots=2).items
    with stub(lambda _: "Clear lungs.") as server:
        run(server, REPORT, limit=1, num_fewshot=2, system_instruction="Be brief.", apply_chat_template=False)
    system, *turns = server.requests[-1].body["messages"]
    assert (system, len(turns)) == ({"role": "system", "content": "Be brief."}, 5)
    assert [image for turn in turns for image in received(turn["content"])[1]] == pixels(item.all_images)


@pytest.mark.parametrize("window", [3, 99])
def test_a_server_that_drops_the_earliest_messages_is_refused(run, window):
    def respond(body):
        usage = {"usage": {"prompt_tokens": len(json.dumps(body["messages"][-window:]))}}
        return 200, {}, json.dumps(json.loads(ok("Clear lungs.")[2]) | usage)

    refusal = pytest.raises(MedtasksError, match="drops examples") if window == 3 else nullcontext()
    with stub(respond, whole=True) as server, refusal:
        run(server, REPORT, limit=1, num_fewshot=2)


@pytest.mark.parametrize("moves", [True, False])
def test_a_server_that_moves_images_to_the_front_is_refused(items, moves):
    def respond(content):
        parts = sorted(content, key=lambda part: part["type"]) if moves else content
        return ok("None", top=[("Yes", -stable_random(parts).random())])

    refusal = pytest.raises(MedtasksError, match="--interleave-mm-strings") if moves else nullcontext()
    with stub(respond) as server, refusal:
        lm, item = MedtasksAPI(base_url=server.url, model="m"), items[0]
        turns = lm.apply_chat_template([{"role": "user", "content": "Before: <image> After?"}])
        lm.generate_until([Instance("generate_until", {}, (Messages.of(turns, item.images), {}), 0)])


def test_settings_reach_the_server_and_each_has_replies_of_its_own(run):
    extra = {"chat_template_kwargs.enable_thinking": False, "extra_body": '{"top_k": 1}'}
    with stub(lambda _: "None") as server:
        run(server, limit=1, model_args=LABELLED)
        run(server, limit=1, model_args=LABELLED | {"concurrency": 1, "timeout": 9})
        run(server, limit=1, model_args={"revision": "retrained"})
        run(server, limit=1, model_args=extra, gen_kwargs={"max_gen_toks": 5, "until": ["."]})
        for _ in range(2):
            run(server, limit=1, model_args=LABELLED, gen_kwargs={"temperature": 0.7})
            run(server, limit=1, model_args=LABELLED, gen_kwargs={"temperature": 0.7, "seed": 1})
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
        [error(400, "Flagged.", code="content_filter")] * 3,
        [error(429, headers={"Retry-After": "0.01"}), error(503), None, ok("Edema \ud83d", "length")],
        [error(200), (200, {}, '{"choices": []}'), ok([{"type": "text", "text": "Mass"}])],
        [ok(None, "length", reasoning_content="Mass")] * 2,
        ["late", ok("Mass", "content_filter")],
        [ok(None)],
    ]

    def respond(content):
        response = scripts[place(content)].pop(0)
        return over.wait(30) and None if response == "late" else response

    with stub(respond) as server:
        saved = run(server, model_args={"timeout": 0.5})
        over.set()
    assert not any(scripts)
    assert saved.tasks[DIAGNOSIS].replies == ["", "Edema \ufffd", "Mass", "<think>Mass", "", ""]
    counts = [saved.results[DIAGNOSIS][name] for name in ("refused", "truncated", "unclosed_reasoning")]
    assert counts == [2, 2, 1]
    assert "1 × HTTP 400: Flagged." in caplog.text


def test_a_passing_refusal_is_asked_again_in_the_run(breast):
    turns = count()
    reloading = error(400, "The model is reloading")
    with stub(lambda body: breast.right(body) if next(turns) % 4 else reloading, whole=True) as server:
        assert breast(server).results[CHOICE]["accuracy"] == 100


def test_lasting_failures_give_no_score_and_a_rerun_asks_only_for_them(run, place):
    mended = threading.Event()

    def respond(body):
        content = body["messages"][-1]["content"]
        if body.get("logprobs"):
            return ok("Yes", top=EVEN)
        return "None" if mended.is_set() or place(content) > 1 else error([500, 200][place(content)], "Out of memory.")

    with stub(respond, whole=True) as server:
        with pytest.raises(MedtasksError, match=r"2 requests.*no score.*Out of memory.*same command"):
            run(server, DIAGNOSIS, LIKELIHOOD, limit=3, model_args=LABELLED)
        server.requests.clear()
        mended.set()
        assert run(server, DIAGNOSIS, LIKELIHOOD, limit=3, model_args=LABELLED).tasks[DIAGNOSIS].replies == ["None"] * 3
    assert sorted(place(request.text) for request in server.requests if "logprobs" not in request.body) == [0, 1]


@pytest.mark.parametrize(("status", "most"), [(401, 1), (404, 1), (400, 4), (500, 4 * 2)])
def test_a_server_that_answers_nothing_stops_the_run_early(run, status, most):
    with stub(lambda _: error(status, "Sorry.")) as server, pytest.raises(MedtasksError, match=f"{status}: Sorry"):
        run(server, model_args={"concurrency": 1, "stop_after": 4, "attempts": 2})
    assert len(server.requests) == most


@pytest.mark.parametrize("refusal", [error(400, "Your credit is spent."), ok("", "content_filter")])
def test_a_run_that_mostly_failed_has_no_score(run, place, refusal):
    with stub(lambda content: refusal if place(content) > 1 else "None") as server:
        with pytest.raises(MedtasksError, match=r"refused 4 of the 6 items.*no score.*(is spent|content filter)"):
            run(server, model_args={"stop_after": 0})
        assert barring(run(server, limit=3), DIAGNOSIS) == {"unanswered"}


@pytest.mark.parametrize("status", [413, 400])
def test_an_image_that_is_too_large_for_the_server_is_not_a_wrong_answer(own_table, status):
    tasks = own_table(side=700)
    with stub(lambda content: error(status) if len(str(content)) > 1.5e6 else "A") as server:
        with pytest.raises(MedtasksError, match="Add image_max_side="):
            medtasks.evaluate("m", tasks, model_args={"base_url": server.url})
        smaller = medtasks.evaluate("m", tasks, model_args={"base_url": server.url, "image_max_side": 500})
    assert smaller.tasks["own"].replies == ["A"] * 4
    assert smaller.settings("own")["model_args"] == {"image_max_side": 500}


def test_a_prompt_that_is_too_long_for_the_server_is_not_a_wrong_answer(run, place):
    too_long = error(400, "This model's maximum context length is 4096 tokens.")
    with stub(lambda content: "None" if place(content) else too_long) as server:  # noqa: SIM117
        with pytest.raises(MedtasksError, match="no room for a prompt"):
            run(server)


def test_two_models_replies_are_never_mixed(run):
    name = ["first"]
    with stub(lambda _: ok("None", model=name[0])) as server:
        run(server, limit=2, model_args=LABELLED)
        name[0] = "second"
        with pytest.raises(MedtasksError, match=r"two models, first and second.*revision="):
            run(server, model_args=LABELLED)
        assert run(server, model_args={"revision": 2}).identity.commit == "second"


def test_new_weights_under_an_old_name_get_none_of_the_old_replies(breast):
    weights = [lambda _: "A"]
    with stub(lambda body: weights[0](body), whole=True) as server:
        assert breast(server).results[CHOICE]["accuracy"] < 100
        weights[0] = breast.right
        assert breast(server).results[CHOICE]["accuracy"] == 100


def test_an_unfinished_run_resumes_on_the_same_weights_and_on_no_others(breast):
    turns = count()
    weights = [lambda _: "A" if next(turns) < breast.items - 1 else error(401)]
    with stub(lambda body: weights[0](body), whole=True) as server:
        with pytest.raises(MedtasksError, match="401"):
            breast(server, concurrency=1)
        weights[0] = breast.right
        with pytest.raises(MedtasksError, match=r"gives other replies.*revision=LABEL"):
            breast(server)
        weights[0] = lambda _: "A"
        server.requests.clear()
        assert breast(server, recheck=2).config["replies_reused"] == breast.items - 1
    assert len(server.requests) == 2 + 1


def test_the_replies_that_release_0_2_stored_are_reused(sample, tmp_path):
    released = Path(__file__).parents[1] / "released/0.2"
    store = shutil.copytree(released / "reply_store", tmp_path / "store")
    with stub(lambda _: error(401), port=28471) as server:
        given = {"base_url": server.url, "revision": "one", "reply_store": store}
        again = medtasks.evaluate("stub", [CHOICE], model_args=given, limit=6, data_dir=sample("medmnist"))
    assert again.tasks[CHOICE].replies == read_run(released / "runs/served").tasks[CHOICE].replies
    assert not server.requests


def thinker(breast, needs, has_parser):
    """A server whose model needs so many tokens for a thought, which its chat template opens."""
    musing = "Option A is the one to weigh first, which would show"

    def respond(body):
        answer, finish = (breast.right(body), "stop") if body["max_tokens"] > needs else (None, "length")
        if has_parser:
            return ok(answer, finish, reasoning=musing)
        return ok(f"{musing}</think>{answer}" if answer else musing, finish)

    return stub(respond, whole=True)


@pytest.mark.parametrize("has_parser", [True, False])
def test_a_thought_gets_its_budget_and_one_that_is_cut_is_never_ranked(breast, has_parser):
    with thinker(breast, 2000, has_parser) as server:
        whole, cut = breast(server), breast(server, gen_kwargs=50)
    assert (whole.results[CHOICE]["accuracy"], barring(whole)) == (100, set())
    assert (cut.results[CHOICE]["accuracy"], cut.results[CHOICE]["unclosed_reasoning"]) == (0, breast.items)
    with thinker(breast, math.inf, has_parser) as server:
        assert barring(breast(server)) == barring(cut) == {"unanswered"}


def test_a_long_answer_is_not_taken_for_a_thought(breast):
    def respond(body):
        return ok(f"{breast.right(body)}. This is since", "length" if body["max_tokens"] < 2000 else "stop")

    with stub(respond, whole=True) as server:
        saved = breast(server)
    assert (saved.results[CHOICE]["accuracy"], barring(saved), len(server.requests)) == (100, set(), breast.items + 1)


def test_answers_that_a_parser_files_as_reasoning_are_refused(breast):
    with stub(lambda _: ok(None, reasoning="A")) as server, pytest.raises(MedtasksError, match="reasoning parser"):
        breast(server)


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
        assert run(server, model_args={"recheck": 0}).tasks[DIAGNOSIS].replies == [item.target for item in items]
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


@pytest.mark.slow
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
        saved = run(server, LIKELIHOOD, model_args={"concurrency": 1})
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
    shares = json.loads(read)
    half = (1 - math.exp(-0.1) - math.exp(-3)) / 2
    assert shares.pop("Mass") == pytest.approx(half / (half + math.exp(-0.1)))
    assert Counter(shares.values()) == {0.5: 11, None: 2}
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
    assert barring(saved, f"{CHOICE}_ll") == {"missing_probabilities"}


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
    monkeypatch.setattr(client, "is_loopback", lambda _: False)
    with stub(lambda _: "A") as server:

        def ask(is_guarded, trusted=None):
            lm = MedtasksAPI(base_url=server.url, model="m", trusted_url=trusted)
            return lm.generate_until([Instance("generate_until", {terms: is_guarded}, ("Mass?", {}), 0)])

        for trusted in (None, "https://other.invalid/v1"):
            with pytest.raises(OptionError, match=f"add trusted_url={server.url} to --model_args"):
                ask(True, trusted)
        assert not server.requests
        assert ask(True, server.url) == ask(False) == ["A"]


def test_a_private_task_is_refused_before_a_public_one_is_sent(own_table, sample, tmp_path, monkeypatch):
    shutil.copytree(sample("medmnist") / "medmnist", tmp_path / "medmnist")
    monkeypatch.setattr(client, "is_loopback", lambda _: False)
    with stub(lambda _: ok("A", top=EVEN)) as server, pytest.raises(OptionError, match="trusted_url="):
        medtasks.evaluate("m", [f"{CHOICE}_ll", *own_table()], model_args={"base_url": server.url}, limit=2)
    assert not server.requests


def test_requests_that_a_program_makes_itself_are_guarded_where_they_are_sent(own_table, monkeypatch):
    [task] = TaskManager(include_defaults=False).load(own_table())["tasks"].values()
    with stub(lambda _: "A") as server:
        lm = MedtasksAPI(base_url=server.url, model="m")
        task.build_all_requests(chat_template=lm.apply_chat_template)
        assert lm.generate_until(task.instances) == ["A"] * 4
        monkeypatch.setattr(client, "is_loopback", lambda _: False)
        with pytest.raises(OptionError, match="trusted_url="):
            lm.generate_until(task.instances)


@pytest.mark.parametrize("keeps_the_doc", [True, False])
def test_the_guard_runs_behind_a_back_end_that_only_forwards(own_table, keeps_the_doc, monkeypatch):
    monkeypatch.setattr(client, "is_loopback", lambda _: False)

    class Forwarding(LM):
        MULTIMODAL, tokenizer_name = True, "forwarding"
        loglikelihood = loglikelihood_rolling = None
        apply_chat_template = MedtasksAPI.apply_chat_template

        def generate_until(self, requests):
            return inner.generate_until([each if keeps_the_doc else replace(each, doc={}) for each in requests])

    with stub(lambda _: "A") as server:
        inner = MedtasksAPI(base_url=server.url, model="m")
        with pytest.raises(OptionError, match="trusted_url="):
            medtasks.evaluate(Forwarding(), own_table())
    assert not server.requests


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
