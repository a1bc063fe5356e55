from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from medtasks.backends.hf import cache as past
from medtasks.backends.hf.cache import TensorCache
from tests.support.families import FAMILIES, KINDS, noise
from tests.support.requests import (
    QUESTIONS,
    calls_of,
    chat,
    plain_likelihood,
    plain_reply,
    prompts,
    scoring,
    to_generate,
    to_score,
    vision_of,
)

slow = pytest.mark.slow
EACH_FAMILY = [pytest.param(name, marks=slow) for name in FAMILIES]


def values_of(lm, requests):
    return [value for value, _ in lm.loglikelihood(requests)]


def plain_values(lm, requests):
    return pytest.approx([plain_likelihood(lm, request)[0] for request in requests], abs=1e-4)


def with_examples(lm):
    """Two sets of two solved examples, each before the same three images."""
    sets, images = (
        [[noise(1), noise(2, 90, 40)], [noise(3, 30, 70), noise(1)]],
        [noise(n, 20 * n, 50) for n in (4, 5, 6)],
    )
    return [
        (chat(lm, f"<image>Mass? No.\n<image><image>{question}"), [*examples, image])
        for image, question in zip(images, QUESTIONS, strict=True)
        for examples in sets
    ]


@pytest.mark.parametrize("name", EACH_FAMILY)
def test_likelihoods_and_replies_equal_one_plain_pass_for_each_request(name, backend, caplog):
    lm = backend(name, reply_store=False)
    asked = [to_generate(text, images) for text, images in [*prompts(lm), *with_examples(lm)]]
    scored = scoring(lm)[::2] + [to_score(text, "No", images) for text, images in with_examples(lm)]
    alike = [(chat(lm, "<image>Mass?"), [noise(seed)]) for seed in (7, 8, 9)]  # which are read in one pass
    asked, scored = asked + [to_generate(*each) for each in alike], scored + [to_score(t, "No", i) for t, i in alike]
    values, replies = plain_values(lm, scored), [plain_reply(lm, request) for request in asked]
    assert len(set(replies)) > len(replies) / 3
    for lm.batch_size_per_gpu in (1, 16):
        assert values_of(lm, scored) == values
        assert lm.generate_until(asked) == replies
    assert "failed its check" not in caplog.text
    assert lm.get_model_info()["sharing_difference"] < 1e-5


@pytest.mark.parametrize("name", EACH_FAMILY)
def test_an_image_is_encoded_once_wherever_the_questions_stand_and_in_bfloat16_too(name, backend):
    lm, images = backend(name, batch_size=1, dtype="bfloat16"), [noise(0)]
    texts = [chat(lm, f"{before}<image>{after}") for before in ("", "Look: ") for after in QUESTIONS]
    calls, requests = calls_of(vision_of(lm)), [to_score(text, "No", images) for text in texts]
    values = values_of(lm, requests)
    assert len(calls) == 1
    assert values == pytest.approx([plain_likelihood(lm, request)[0] for request in requests], abs=0.25)


@slow
@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("arguments", [{"attn_implementation": "eager"}, {"share_prefix": False}])
def test_other_settings_give_the_same_results(name, arguments, backend):
    lm = backend(name, **arguments)
    scored, asked = scoring(lm)[::4], [to_generate(text, images) for text, images in prompts(lm)[::2]]
    assert values_of(lm, scored) == plain_values(lm, scored)
    assert lm.generate_until(asked) == [plain_reply(lm, request) for request in asked]


@slow
@pytest.mark.parametrize("name", KINDS)
def test_prompts_with_no_chat_template_equal_plain_passes(name, backend):
    lm, images = backend(name), [noise(0)]
    texts = ["<image>", "<image>Mass?\n", "<image>Edema?\n", "<image>\nMass? "]
    marked = [text.replace("<image>", lm.engine.encoder.mark) for text in texts]
    values = values_of(lm, [to_score(text, "No", images) for text in texts[1:]])
    assert values == plain_values(lm, [to_score(text, "No", images) for text in marked[1:]])
    replies = lm.generate_until([to_generate(text, images) for text in texts])
    assert replies == [plain_reply(lm, to_generate(text, images)) for text in marked]


def test_examples_are_read_once_across_batches_and_images_once_across_examples(backend):
    lm = backend(batch_size=1, reply_store=False)
    requests = [to_generate(text, images) for text, images in with_examples(lm)]
    replies = lm.generate_until(requests)
    pictures, passes = calls_of(vision_of(lm)), calls_of(lm.model.get_input_embeddings())

    def images_read():
        return sum(int((ids == lm.image_token_id).sum()) for (ids,), _ in passes) // 16

    lm.generate_until(requests)
    assert (len(pictures), images_read()) == (3 + 3, 2 * 2 + 6)
    lm.engine.keep_mb = 0
    assert lm.generate_until(requests) == replies
    assert (len(pictures), images_read()) == (6 + 18, 10 + 18)


def test_labels_share_one_copy_of_a_start_s_cache_at_a_time(backend):
    lm, held = backend("gemma3"), []
    texts = [chat(lm, f"<image>Is it {number}?") for number in range(14)]
    requests = [to_score(text, "No", [noise(seed)]) for seed in range(4) for text in texts]
    expected, pictures = plain_values(lm, requests), calls_of(vision_of(lm))

    def note_rows(_, __, output):
        held.extend(len(layer.keys) for layer in (output.get("cache") or output["past_key_values"]).layers)

    lm.model.register_forward_hook(note_rows)
    assert values_of(lm, requests) == expected
    assert (len(pictures), set(held)) == (1, {4})


def test_what_is_kept_stays_within_its_bound():
    kept, made = TensorCache(room=1000), []
    for key in "abacbadd":  # two fit, and the last is too large
        kept.get(key, lambda key=key: made.append(key) or {"tensors": [torch.zeros(300 if key == "d" else 100)]})
    assert "".join(made) == "abcbadd"
    assert [kept.release(), kept.release()] == [True, False]


def test_a_row_that_has_ended_leaves_the_batch(backend):
    lm = backend(batch_size=8)
    requests = [to_generate("<image>Mass?", [noise(seed)], max_gen_toks=12, until=["e"]) for seed in range(8)]
    passes = calls_of(lm.model.get_input_embeddings())
    lengths = [reply.completion_tokens for reply in lm.generate_until(requests)]
    assert len(set(lengths)) > 2
    assert sum(len(ids) for (ids,), _ in passes if ids.shape[1] == 1) == sum(lengths)


def test_a_long_reply_moves_its_cache_only_now_and_then(backend):
    lm, places = backend(), []
    request = to_generate(chat(lm, "<image>Mass?"), [noise(0)], max_gen_toks=150, min_new_tokens=150)
    expected = plain_reply(lm, request, min_new_tokens=150)

    def note_place(_, __, output):
        cache = output.get("cache") or output["past_key_values"]
        places.append(cache.layers[0].keys)  # kept alive, so that no later tensor gets its address

    lm.model.register_forward_hook(note_place)
    assert lm.generate_until([request]) == [expected]
    assert sum(a.data_ptr() != b.data_ptr() for a, b in pairwise(places)) == 3


def forget_deepstack(monkeypatch):
    """As a path does that builds the embeddings itself."""
    read = past.Past.read

    def without(self, model, *arguments, **keywords):
        with monkeypatch.context() as patch:
            patch.setattr(model.model.language_model, "_deepstack_process", lambda hidden, *_: hidden)
            return read(self, model, *arguments, **keywords)

    monkeypatch.setattr(past.Past, "read", without)


def forget_m_rope(monkeypatch):
    monkeypatch.setattr(past, "innermost", lambda *_: None)


def attend_to_padding(monkeypatch):
    joined = past.Past.joined
    monkeypatch.setattr(past.Past, "joined", lambda pasts: replace(joined(pasts), mask=joined(pasts).mask * 0 + 1))


def fail_to_copy(monkeypatch):
    monkeypatch.setattr(past, "_rebuilt", lambda *_: {}["layers"])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (forget_deepstack, "differ by"),
        (forget_m_rope, "differ by"),
        (attend_to_padding, "differ by"),
        (fail_to_copy, "raised KeyError"),
    ],
)
def test_the_check_catches_a_wrong_path_and_the_run_goes_on_in_full(fault, cause, dtype, backend, monkeypatch, caplog):
    fault(monkeypatch)
    lm = backend("qwen3_vl", dtype=dtype)
    assert not lm.get_model_info()["shares_prefix"]
    assert "Each prompt runs in full" in caplog.text
    assert cause in caplog.text
    if dtype == "float32":
        assert values_of(lm, scoring(lm)[:6]) == plain_values(lm, scoring(lm)[:6])


def test_a_model_that_cannot_read_an_image_after_a_cache_reads_its_examples_anew(backend, monkeypatch, caplog):
    lm, positions = backend(), past._positions
    monkeypatch.setattr(past, "_positions", lambda model, inputs: positions(model, inputs) + 5 * (len(inputs) > 1))
    requests = [to_score(text, "No", images) for text, images in with_examples(lm)]
    assert values_of(lm, requests) == plain_values(lm, requests)
    assert "Examples are read anew" in caplog.text
