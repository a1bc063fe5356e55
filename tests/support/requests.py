"""Requests to a back end, and the answers that transformers gives to each one alone."""

import torch
from lm_eval.api.instance import Instance

from medtasks.backends.prompting import Prompter
from tests.support.families import noise

QUESTIONS = ["Edema?", "Does this chest radiograph show a nodule? Answer Yes or No.", "Does this show effusion?"]


def to_score(text, continuation, images=None):
    return Instance("loglikelihood", {}, (text, continuation, *([{"visual": images}] if images else [])), 0)


def to_generate(text, images=None, **generation):
    generation = {"until": [], "do_sample": False, "max_gen_toks": 6} | generation
    return Instance("generate_until", {}, (text, generation, *([{"visual": images}] if images else [])), 0)


def chat(lm, content):
    return lm.apply_chat_template([{"role": "user", "content": content}])


def plain_inputs(lm, text, images):
    has_start = bool(lm.tokenizer.bos_token) and text.startswith(lm.tokenizer.bos_token)
    inputs = lm.processor(text=[text], images=[images], return_tensors="pt", add_special_tokens=not has_start)
    return inputs.to(lm.model.device, lm.model.dtype)


@torch.inference_mode()
def plain_likelihood(lm, request):
    """One forward pass over the whole text, with no cache, padding or batch."""
    text, continuation, extra = request.args
    start = plain_inputs(lm, text.rstrip(" "), extra["visual"])["input_ids"].shape[1]
    inputs = plain_inputs(lm, text + continuation, extra["visual"])
    logits = lm.model(**inputs, use_cache=False).logits[0, start - 1 : -1].float()
    wanted = inputs["input_ids"][0, start:]
    return logits.log_softmax(-1).gather(1, wanted[:, None]).sum().item(), bool((logits.argmax(-1) == wanted).all())


@torch.inference_mode()
def plain_reply(lm, request, **options):
    text, generation, extra = request.args
    inputs = plain_inputs(lm, text, extra["visual"])
    output = lm.model.generate(**inputs, max_new_tokens=generation["max_gen_toks"], do_sample=False, **options)
    return lm.tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def prompts(lm):
    """One to three images of several sizes, with one to four questions each, and a text before the image."""
    a, b, c, d = noise(1), noise(2, 120, 60), noise(3, 30, 100), noise(4, 64, 64)
    contents = [
        *((f"<image>{question}", [a]) for question in [*QUESTIONS, ""]),
        *((f"Before: <image> and after: <image>\n{question}", [b, c]) for question in QUESTIONS[1:]),
        ("<image><image><image>Which is the best?", [d, a, b]),
        *((f"<image>Does this chest radiograph show {name}?", [c]) for name in ("a mass", "pneumothorax")),
        ("<image>\nEdema?", [a]),
        *((f"{question} <image>", [d]) for question in QUESTIONS[:2]),
    ]
    return [(chat(lm, content), images) for content, images in contents]


def scoring(lm):
    prompter = Prompter(None, lm.apply_chat_template, False)
    answers = ("Yes", "No", "Yes, a large one")
    return [to_score(*prompter.answered(text, answer), images) for text, images in prompts(lm) for answer in answers]


def calls_of(module):
    """The arguments of each call, from now on."""
    calls = []
    module.register_forward_pre_hook(lambda _, args, keywords: calls.append((args, keywords)), with_kwargs=True)
    return calls


def vision_of(lm):
    return next(module for name, module in lm.model.model.named_children() if name.startswith("vis"))
