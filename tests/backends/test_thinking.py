"""Models that think or talk at length, with the real chat templates that TRL ships."""

import shutil
from importlib.resources import files
from itertools import pairwise

import pytest
from lm_eval.models.hf_vlms import HFMultimodalLM
from transformers import AutoModelForImageTextToText, AutoProcessor

from medtasks.backends.hf import MedtasksHF
from medtasks.backends.prompting import Prompter
from medtasks.core.errors import OptionError
from medtasks.harness import methods
from medtasks.runs.storage import read_run
from tests.support.families import DEVICE, noise
from tests.support.requests import calls_of, chat, to_generate
from tests.support.running import evaluate

TASK = "multimed_brain_tumor"
TAGS = ["<think>", "</think>", "<|channel>", "<channel|>"]
WORDS = ["thought", "Option A would show this", " and so on", "The answer is B."]
MUSING = WORDS[1:3]


def template(name):
    pytest.importorskip("trl")
    return (files("trl") / f"chat_templates/{name}.jinja").read_text()


@pytest.fixture(scope="module")
def thinker(family, tmp_path_factory):
    """A Qwen whose think tags are special tokens, which decoding drops."""
    folder = shutil.copytree(family("qwen2_vl"), tmp_path_factory.mktemp("thinker") / "model")
    processor, model = AutoProcessor.from_pretrained(folder), AutoModelForImageTextToText.from_pretrained(folder)
    processor.tokenizer.add_tokens(TAGS, special_tokens=True)
    processor.tokenizer.add_tokens(WORDS)
    model.resize_token_embeddings(len(processor.tokenizer), mean_resizing=False)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture
def load(thinker, monkeypatch):
    """`load(kind, "qwen3_6", writes=[…])` is that model with that template, which writes those tokens in turn."""
    monkeypatch.setattr(methods, "THINKING", 30)

    def loaded(kind, name=None, writes=(), **arguments):
        if name:
            (thinker / "chat_template.jinja").write_text(template(name))
        lm = kind(str(thinker), device=DEVICE, batch_size=2, **arguments)
        tokens = [*lm.tokenizer.convert_tokens_to_ids(list(writes)), lm.tokenizer.eos_token_id]
        following, read = dict(reversed(list(pairwise(tokens)))), calls_of(lm.model.get_input_embeddings())

        def favour(_, __, logits):
            for row, last in enumerate(read[-1][0][0][:, -1].tolist()):
                logits[row, -1, following.get(last, tokens[0])] += 1000

        if writes:
            lm.model.lm_head.register_forward_hook(favour)
        return lm

    return loaded


@pytest.fixture
def run(sample, tmp_path_factory):
    """`run(lm)` gives two items' replies, their scores, and the budget that the run recorded."""

    def ran(lm, task=TASK, **arguments):
        out = tmp_path_factory.mktemp("run")
        results = evaluate(lm, [task], sample("brain_tumor_mri"), limit=2, out=out, **arguments)
        [(task, config)] = results["configs"].items()
        saved, budget = read_run(out), (config.get("generation_kwargs") or {}).get("max_gen_toks")
        return saved.tasks[task].replies, saved.results[task], budget

    return ran


@pytest.mark.parametrize("name", ["qwen3_5_think", "qwen3_6", "qwen3_8"])
def test_a_thought_that_the_prompt_opened_is_never_scored_if_it_is_cut(name, load, run):
    replies, scores, budget = run(load(HFMultimodalLM, name, [*MUSING, MUSING[0]]), gen_kwargs={"max_gen_toks": 3})
    assert list(replies) == ["<think>\nOption A would show this and so onOption A would show this"] * 2
    assert (scores["unclosed_reasoning"], scores["truncated"], scores["accuracy"], budget) == (2, 2, 0, 3)


def test_a_closed_thought_keeps_its_special_tag_and_has_a_larger_budget(load, run):
    [reply, _], scores, budget = run(load(HFMultimodalLM, "qwen3_6", [*MUSING, "</think>", WORDS[3]]))
    assert reply == "<think>\nOption A would show this and so on</think>The answer is B."
    assert (reply.finish, reply.completion_tokens, budget) == ("stop", 5, 1024 + 30)
    assert (scores["unclosed_reasoning"], scores["truncated"], scores["unparsed"]) == (0, 0, 0)


@pytest.mark.parametrize("until", [[], ["so on"]])
def test_a_thought_that_the_model_opens_with_a_special_token_is_not_an_answer(until, load, run):
    lm = load(MedtasksHF, "qwen3_vl", ["<|channel>", "thought", *MUSING])
    [reply, _], scores, _ = run(lm, gen_kwargs={"until": until})
    assert reply.startswith("<|channel>thoughtOption A")
    assert (reply.finish, scores["unclosed_reasoning"]) == ("stop", 2)


def test_a_reply_that_ends_on_its_last_token_is_not_truncated(load, run):
    lm = load(MedtasksHF, "qwen3_vl", WORDS[2:])
    finishes = [run(lm, gen_kwargs={"max_gen_toks": budget})[0][0].finish for budget in (2, 3)]
    assert finishes == ["length", "stop"]


def test_a_reply_ends_with_the_window_and_a_budget_that_the_user_set_must_fit(load, run):
    lm = load(MedtasksHF, "qwen3_vl", [*MUSING, MUSING[0]], max_length=300)
    assert {(r.finish, r.prompt_tokens + r.completion_tokens) for r in run(lm)[0]} == {("length", 300)}
    with pytest.raises(OptionError, match="needs 1,024 for its reply"):
        run(lm, gen_kwargs={"max_gen_toks": 1024})


@pytest.mark.parametrize("shares", [True, False])
@pytest.mark.parametrize(("first", "length"), [("<think>", 20 + 30), ("thought", 20)])
def test_a_reply_that_opens_a_thought_goes_on_past_a_default_budget(first, length, shares, load, run, tmp_path):
    task = tmp_path / "short.yaml"
    block = {"variant_of": TASK, "max_gen_toks": 20}
    task.write_text(f"task: short\nclass: !function medtasks.harness.task.MedTask\nmedtasks: {block}")
    lm = load(MedtasksHF, "qwen3_vl", [first, *MUSING, MUSING[0]], share_prefix=shares)
    assert [reply.completion_tokens for reply in run(lm, str(task))[0]] == [length] * 2


@pytest.mark.parametrize("end", ["</think>", "id"])
def test_think_end_token_leaves_out_a_closed_thought_and_marks_a_cut_one(end, load, run, thinker):
    end = AutoProcessor.from_pretrained(thinker).tokenizer.convert_tokens_to_ids("</think>") if end == "id" else end
    lm = load(MedtasksHF, "qwen3_vl", [*MUSING, "</think>", WORDS[3]], think_end_token=end)
    assert run(lm)[0][0] == "The answer is B."
    assert run(lm, gen_kwargs={"max_gen_toks": 2})[1]["unclosed_reasoning"] == 2


@pytest.mark.parametrize("arguments", [{"enable_thinking": False}, {"chat_template_args": {"enable_thinking": False}}])
def test_the_template_gets_its_arguments_or_the_user_is_told(arguments, load, caplog):
    assert chat(load(MedtasksHF, "qwen3_6", **arguments), "Mass?").endswith("<think>\n\n</think>\n\n")
    assert "enable_thinking" not in caplog.text
    load(MedtasksHF, "qwen3_vl", **arguments)
    assert "enable_thinking changes nothing" in caplog.text


def test_a_likelihood_is_taken_after_the_thought_is_closed_or_is_refused(load, run, caplog):
    thinking = run(load(MedtasksHF, "qwen3_6"), f"{TASK}_ll")[0]
    assert "no room to think" in caplog.text
    direct = run(load(MedtasksHF, "qwen3_6", enable_thinking=False), f"{TASK}_ll")[0]
    assert [reply.probabilities for reply in thinking] == [pytest.approx(reply.probabilities) for reply in direct]
    with pytest.raises(OptionError, match="begins its reply with a thought"):
        run(load(MedtasksHF, "gemma4_v10", enable_thinking=True), f"{TASK}_ll")


@pytest.mark.parametrize(
    ("name", "ending", "answer"),
    [
        ("qwen3_5_think", "assistant\n<think>\n\n</think>\n\n", "Yes"),
        ("qwen3_8", "assistant\n<think>\n\n</think>\n\n", "Yes"),
        ("qwen3", "assistant\n<think>\n\n</think>\n\n", "Yes"),
        ("qwen3_vl", "assistant\n", "Yes"),
        ("gemma3", "model\n", "Yes"),
        ("gemma4_v10", "model\n<|channel>thought\n<channel|>", "Yes"),
        ("glm4_7", "<|assistant|><think></think>", "Yes"),
        ("deepseek_r1_distill", "<think>\n\n</think>\n\n", "Yes"),
        ("smolvlm", "Assistant:", " Yes"),
        ("llava_next", "[/INST]", " Yes"),
    ],
)
def test_an_answer_follows_its_prompt_as_the_template_has_it(name, ending, answer):
    from transformers.utils.chat_template_utils import render_jinja_template

    def render(turns):
        if name in ("smolvlm", "llava_next"):
            turns = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        [text], _ = render_jinja_template([turns], chat_template=template(name), add_generation_prompt=True)
        return text

    context, continuation = Prompter(None, render, False).answered(render([{"role": "user", "content": "Q"}]), "Yes")
    assert (context[-len(ending) :], continuation) == (ending, answer)


@pytest.mark.slow
def test_other_tasks_get_from_the_stock_back_end_what_they_got_before(load, run):
    lm = load(HFMultimodalLM, "qwen3_6", [*MUSING, "</think>", WORDS[3]])
    request = to_generate(chat(lm, "<image>Mass?"), [noise(0)])
    before = lm.generate_until([request])
    run(lm)
    assert lm.generate_until([request]) == before == ["".join(WORDS[1:])]
