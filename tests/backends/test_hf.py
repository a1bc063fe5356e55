import json

import pytest
import torch
from lm_eval.models.huggingface import HFLM

from medtasks.backends.hf import MedtasksHF
from medtasks.backends.hf.encoding import Prompt, Repeats
from medtasks.backends.prompting import Prompter
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.runs.storage import read_run
from tests.support.families import KINDS, noise
from tests.support.requests import (
    QUESTIONS,
    calls_of,
    chat,
    plain_inputs,
    plain_likelihood,
    plain_reply,
    scoring,
    to_generate,
    to_score,
    vision_of,
)
from tests.support.running import evaluate

slow = pytest.mark.slow
SOME_FAMILIES = [pytest.param(name, marks=() if name == "gemma3" else slow) for name in KINDS]
DIAGNOSIS = "motor_diagnosis_chestxray14"


@pytest.mark.parametrize("name", SOME_FAMILIES)
def test_an_answer_has_the_tokens_that_it_has_in_a_conversation(name, backend):
    lm, images = backend(name), [noise(0)]
    context, answer = Prompter(None, lm.apply_chat_template, False).answered(chat(lm, "<image>Mass?"), "Yes")
    prompt, tokens = lm.engine.encoder.split(context, answer)
    ours = [*lm.engine.encoder.shared([[Prompt(prompt, images, Repeats())]]).rows[0], *tokens]
    turns = [
        {"role": "user", "content": [{"type": "image", "image": images[0]}, {"type": "text", "text": "Mass?"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Yes"}]},
    ]
    [whole] = lm.processor.apply_chat_template(turns, tokenize=True, return_dict=True)["input_ids"]
    assert len(tokens) == 1
    assert ours == whole[: len(ours)]


@slow
def test_diagnosis_encodes_each_image_once_and_makes_one_row_of_logits_for_each_label(backend, sample, tmp_path):
    lm, task = backend(), f"{DIAGNOSIS}_ll"
    pictures, shapes = calls_of(vision_of(lm)), []
    lm.model.lm_head.register_forward_hook(lambda _, __, logits: shapes.append(logits.shape))
    evaluate(lm, [task], sample("nih_chestxray14"), limit=5, out=tmp_path)
    assert sum(len(args[0] if args else keywords["pixel_values"]) for args, keywords in pictures) == 5
    assert max(rows * columns for rows, columns, _ in shapes) == 4 * 14
    run = read_run(tmp_path)
    assert all(0 < value < 1 for reply in run.tasks[task].replies for value in json.loads(reply).values())
    assert run.harness["config"]["replies_made"] == 5 * 28


def test_the_greedy_flag_marks_what_greedy_decoding_writes(backend):
    lm, images = backend("gemma3"), [noise(0)]
    texts = [chat(lm, f"<image>{question}") for question in QUESTIONS]
    requests = [
        to_score(t, c, images) for t in texts for c in (plain_reply(lm, to_generate(t, images, max_gen_toks=1)), "No")
    ]
    flags = [flag for _, flag in lm.loglikelihood(requests)]
    assert flags == [plain_likelihood(lm, request)[1] for request in requests]
    assert set(flags) == {True, False}


def test_requests_with_and_without_images_mix(backend):
    lm = backend()
    text, shown = to_generate("Which is the best?"), to_generate(chat(lm, "<image>Mass?"), [noise(0)])
    expected = [*HFLM.generate_until(lm, [text]), plain_reply(lm, shown)]
    assert lm.generate_until([text, shown, text]) == [*expected, expected[0]]
    text, shown = to_score("Which is the", " best"), to_score(chat(lm, "<image>Mass?"), " No", [noise(0)])
    expected = [plain_likelihood(lm, shown)[0], HFLM.loglikelihood(lm, [text])[0][0]]
    assert [value for value, _ in lm.loglikelihood([shown, text])] == pytest.approx(expected, abs=1e-4)


def test_stop_texts_budgets_and_beams_are_honoured(backend):
    lm, images = backend(), [noise(0)]
    texts = [chat(lm, f"<image>{question}") for question in QUESTIONS]
    whole = [plain_reply(lm, to_generate(text, images)) for text in texts]
    stop = whole[0].strip()[2:4]
    assert lm.generate_until([to_generate(t, images, until=[stop]) for t in texts]) == [w.split(stop)[0] for w in whole]
    short = [plain_reply(lm, to_generate(text, images, max_gen_toks=2)) for text in texts]
    assert lm.generate_until([to_generate(text, images, max_new_tokens=2) for text in texts]) == short
    beams = [to_generate(text, images, num_beams=2) for text in texts]
    assert lm.generate_until(beams) == [plain_reply(lm, request, num_beams=2) for request in beams]


def test_special_tokens_can_be_kept_but_not_the_one_that_ends_the_reply(backend):
    replies = []
    for keep in (False, True):
        lm = backend("qwen2_vl", keep_special_tokens=keep)
        [start, yes, end] = lm.tokenizer.convert_tokens_to_ids(["<|im_start|>", "Yes", "<|im_end|>"])
        bias = [[[start], 50.0], [[start, yes], 100.0], [[yes, end], 100.0]]
        replies += lm.generate_until([to_generate(chat(lm, "<image>Mass?"), [noise(0)], sequence_bias=bias)])
        replies += lm.generate_until([to_generate("Mass?", sequence_bias=bias)])
    assert replies == ["Yes", "Yes", "<|im_start|>Yes", "<|im_start|>Yes"]


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("idefics3", {"do_image_splitting": False}),
        ("gemma3", {"do_pan_and_scan": True, "pan_and_scan_min_crop_size": 16}),
    ],
)
def test_processor_options_reach_the_images(name, option, backend):
    lm, images = backend(name, **{f"processor.{key}": value for key, value in option.items()}), [noise(0, 120, 40)]
    texts, calls = [chat(lm, f"<image>{question}") for question in QUESTIONS], calls_of(vision_of(lm))
    lm.loglikelihood([to_score(text, "No", images) for text in texts])
    wanted = lm.processor(text=texts[:1], images=[images], return_tensors="pt", **option)["pixel_values"]
    assert torch.equal(calls[0][1]["pixel_values"].flatten(), wanted.flatten())
    assert wanted.shape != plain_inputs(lm, texts[0], images)["pixel_values"].shape


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"processor.do_resise": False}, "Did you mean 'do_resize'"),
        ({"batch_size": "auto"}, "a number as --batch_size"),
        ({"keep_mb": "1GB"}, "number of megabytes"),
        ({"chat_template_args": "enable_thinking"}, "as a mapping"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message, backend):
    with pytest.raises(OptionError, match=message):
        backend(**arguments)


def test_too_many_images_or_too_long_a_prompt_is_an_error(backend):
    lm = backend(max_images=1, max_length=40)
    with pytest.raises(OptionError, match="2 images, and max_images=1"):
        lm.generate_until([to_generate("<image><image>", [noise(0), noise(1)])])
    for images, mark in (([noise(0)], "<image>"), (None, "")):
        with pytest.raises(OptionError, match="takes 40 in all"):
            lm.generate_until([to_generate(mark + "Edema? " * 20, images)])
        with pytest.raises(OptionError, match="takes 40 in all"):
            lm.loglikelihood([to_score(mark + "Edema? " * 20, "No", images)])


@slow
def test_running_out_of_memory_halves_the_batch_until_it_fits(backend, caplog):
    lm = backend(batch_size=8, reply_store=False)
    requests, room = scoring(lm), 2
    expected = [value for value, _ in lm.loglikelihood(requests)]

    def allocate(_, arguments, keywords):
        if len(keywords["position_ids"]) > room:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    lm.model.register_forward_pre_hook(allocate, with_kwargs=True)
    assert [value for value, _ in lm.loglikelihood(requests)] == pytest.approx(expected, abs=1e-4)
    assert "out of memory" in caplog.text
    room = 0
    with pytest.raises(MedtasksError, match="single request exhausts"):
        lm.loglikelihood(requests)


def test_a_batch_grows_back_after_memory_ran_out_once(backend):
    lm, sizes = backend(batch_size=4), []

    def allocate(_, arguments, keywords):
        sizes.append(len(arguments[0] if arguments else keywords["pixel_values"]))
        if len(sizes) == 1:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    vision_of(lm).register_forward_pre_hook(allocate, with_kwargs=True)
    lm.generate_until([to_generate("<image>Mass?", [noise(seed)], max_gen_toks=1) for seed in range(12)])
    assert sizes == [4, 2, 4, 4, 2]


def test_a_large_batch_s_images_are_read_four_at_a_time(backend):
    lm = backend(batch_size=16)
    requests, pictures = [to_score("<image>Mass?", " No", [noise(seed)]) for seed in range(10)], calls_of(vision_of(lm))
    values = [value for value, _ in lm.loglikelihood(requests)]
    assert [len(args[0] if args else keywords["pixel_values"]) for args, keywords in pictures] == [4, 4, 2]
    assert values == pytest.approx([plain_likelihood(lm, request)[0] for request in requests], abs=1e-4)


def test_the_model_is_not_looked_up_for_each_request_and_runs_without_cudnn_attention(backend, monkeypatch):
    lm, lookups, cudnn = backend(), [], set()
    lm.model.register_forward_pre_hook(lambda *_: cudnn.add(torch.backends.cuda.cudnn_sdp_enabled()))
    monkeypatch.setattr(MedtasksHF, "model", property(lambda self: lookups.append(1) or self._model))
    lm.loglikelihood(scoring(lm))
    assert len(lookups) <= 1
    assert (cudnn, torch.backends.cuda.cudnn_sdp_enabled()) == ({False}, True)


def test_weights_go_to_the_disk_only_where_that_is_asked_for(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cramped = {"device_map": "auto", "max_cpu_memory": "100KB", "max_memory_per_gpu": "1KB"}
    with pytest.raises(OptionError, match=r"take 0\.\d MB, of which 0\.\d MB do not fit.*offload_folder="):
        backend(**cramped)
    assert not any(tmp_path.iterdir())
    assert any(weight.is_meta for weight in backend(**cramped, offload_folder="kept").model.parameters())


@slow
@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("spare_rows", [24, 0])
def test_an_adapter_with_its_own_head_and_embeddings_loads_as_peft_loads_it(spare_rows, is_tied, backend, tmp_path):
    peft, lm = pytest.importorskip("peft"), backend("gemma3", device="cpu")
    lm.model.resize_token_embeddings(len(lm.tokenizer) + 24, mean_resizing=False)
    lm.model.config.tie_word_embeddings = lm.model.config.text_config.tie_word_embeddings = is_tied
    lm.model.tie_weights()
    for part in lm.model, lm.processor:
        part.save_pretrained(tmp_path / "base")
    lm.model.resize_token_embeddings(len(lm.tokenizer) + spare_rows)
    tuned = peft.get_peft_model(
        lm.model, peft.LoraConfig(target_modules=["q_proj"], modules_to_save=["lm_head", "embed_tokens"])
    ).eval()
    for weight in tuned.parameters():
        weight.data += 0.1 * weight.requires_grad * torch.randn_like(weight)
    tuned.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    request = to_score(chat(lm, "<image>Mass?"), "No", [noise(0)])
    loaded = MedtasksHF(str(tmp_path / "base"), device="cpu", peft=str(tmp_path / "adapter"))
    assert loaded.loglikelihood([request])[0][0] == pytest.approx(plain_likelihood(lm, request)[0], abs=1e-4)


def test_the_harness_s_own_cache_is_refused(backend, sample, tmp_path):
    with pytest.raises(OptionError, match="Leave out --use_cache"):
        evaluate(backend(), [DIAGNOSIS], sample("nih_chestxray14"), limit=1, use_cache=str(tmp_path / "cache"))


@pytest.mark.parametrize("shares", [True, False])
def test_a_bfloat16_model_s_likelihoods_come_from_a_float32_head(shares, backend):
    lm, hidden = backend(dtype="bfloat16", share_prefix=shares), []
    lm.model.model.language_model.norm.register_forward_hook(lambda _, __, output: hidden.append(output[0, -1]))
    [(yes, _), (no, _)] = lm.loglikelihood([to_score("<image>Mass?", answer, [noise(0)]) for answer in (" Yes", " No")])
    weights = lm.model.lm_head.weight.detach()[lm.tokenizer.convert_tokens_to_ids(["▁Yes", "▁No"])]
    exact, rounded = ((weights.to(t) @ hidden[-1].to(t)).tolist() for t in (torch.float64, torch.bfloat16))
    assert yes - no == pytest.approx(exact[0] - exact[1], abs=1e-5)
    assert yes - no != pytest.approx(rounded[0] - rounded[1], abs=1e-4)


def test_mixed_precision_reaches_requests_with_images(backend):
    lm, seen = backend(mixed_precision_dtype="bfloat16"), set()
    layer = lm.model.model.language_model.layers[0].mlp.up_proj
    layer.register_forward_hook(lambda _, __, output: seen.add(output.dtype))
    lm.generate_until([to_generate("<image>Mass?", [noise(0)])])
    lm.loglikelihood([to_score("<image>Mass?", " No", [noise(0)])])
    assert (lm.model.dtype, seen, lm.engine.shares) == (torch.float32, {torch.bfloat16}, True)


def test_device_map_places_the_model(backend, tmp_path):
    places = {"model.vision_tower": "disk", "model.multi_modal_projector": "cpu", "model.language_model": "cpu"}
    lm = backend(device_map=places | {"lm_head": "disk"}, offload_folder=str(tmp_path))
    assert lm.model.lm_head.weight.is_meta
    assert lm.engine.shares
    assert "weights_hash" not in lm.get_model_info()
    requests = scoring(lm)[:6]
    for other in (backend(), backend(device_map="auto")):
        assert lm.loglikelihood(requests) == [(pytest.approx(v, abs=1e-4), g) for v, g in other.loglikelihood(requests)]


def test_the_weights_hash_names_the_weights_alone(backend):
    first, second = backend(), backend(reply_store=False, image_max_side=20)
    assert first.get_model_info()["weights_hash"] == second.get_model_info()["weights_hash"]
    with torch.no_grad():
        second.model.lm_head.weight[0, 0] += 1
    assert first.get_model_info()["weights_hash"] != second.get_model_info()["weights_hash"]


@pytest.mark.parametrize(
    ("config", "remedy"),
    [
        ({"model_type": "llava_mistral"}, "Upgrading will not help. Use an -hf conversion.*medtasks-api"),
        ({"model_type": "internvl_chat", "auto_map": {"AutoConfig": "own.Config"}}, "InternVL3-8B-hf"),
        ({"model_type": "maira2", "auto_map": {"AutoConfig": "own.Config"}}, "Python function"),
        ({"model_type": "next_year"}, "If it is newer.*upgrade transformers. Otherwise use an -hf conversion"),
    ],
)
def test_an_architecture_that_transformers_lacks_gets_its_remedy(config, remedy, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(OptionError, match=remedy):
        MedtasksHF(str(tmp_path), device="cpu")


def test_a_model_in_memory_runs_with_its_processor_and_both_are_left_as_they_were(backend):
    loaded = backend("gemma3", reply_store=False)
    model, processor, requests = loaded.model, loaded.processor, scoring(loaded)[:3]
    model.name_or_path, model.config.tie_word_embeddings, processor.tokenizer.pad_token = "nowhere", True, None
    head, attributes = model.lm_head.weight, [set(vars(module)) for module in model.modules()]
    lm = MedtasksHF(model, processor=processor)
    assert lm.loglikelihood(requests) == loaded.loglikelihood(requests)
    assert model.lm_head.weight is head
    assert processor.tokenizer.pad_token is None
    assert [set(vars(module)) for module in model.modules()] == attributes


def test_a_stored_reply_keeps_its_finish_and_its_token_counts(backend):
    request = to_generate("<image>Mass?", [noise(0)], max_gen_toks=3)
    lm = backend()
    [made], [stored] = lm.generate_until([request]), lm.generate_until([request])
    prompt = plain_inputs(lm, "<image>Mass?", [noise(0)])["input_ids"].shape[1]
    assert lm.get_model_info()["replies_reused"] == 1
    assert [(r.finish, r.prompt_tokens, r.completion_tokens) for r in (made, stored)] == [("length", prompt, 3)] * 2
