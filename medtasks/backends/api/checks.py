"""Finds out, with a few requests before the run, whether a server would give wrong results without an error."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from PIL import Image

from medtasks.backends.api import first_token
from medtasks.backends.api.calls import Call, Fields, families
from medtasks.backends.api.server import Server
from medtasks.backends.served import as_png, image_part
from medtasks.chat.client import CallError, ChatClient, RefusedError
from medtasks.chat.completion import Completion
from medtasks.core.errors import OptionError
from medtasks.core.item import IMAGE_MARK

PROBE = "Is snow white? Answer Yes or No."
_ASKED = [{"role": "user", "content": PROBE}]
_ROUNDING = 0.25  # how far another batch moves a likely token's log-probability in bfloat16


def require_likelihoods(server: Server, task: str, fields: Fields) -> None:
    """Refuse a server that lists no first tokens, or a model that begins with a thought. The question holds no data."""
    lacks, remedy = f"{server.name} gives no log-probabilities, which {task} needs", "Or run the task without _ll."
    try:
        with server.connect() as client:
            completion = client.complete(_ASKED, fields)
    except RefusedError as error:
        fewer = "If it lists fewer than 20 tokens, give extra_body.top_logprobs=N in --model_args."
        raise OptionError(f"{lacks} ({error}). {fewer} {remedy}") from None
    except CallError as error:
        raise server.failure(f"cannot be used ({error}). {server.check}.") from None
    if not completion.top_tokens:
        raise OptionError(f"{lacks}. Serve the model with vLLM or llama-server. {remedy}")
    if first_token.thinks_first(first_token.for_answers(completion, ())):
        raise OptionError(
            f"{server.options.model} begins with a thought, where {task} expects the answer. Give "
            f"chat_template_kwargs.enable_thinking=false in --model_args. {remedy}"
        )


def require_same_weights(server: Server, calls: Mapping[str, Call], stored: Mapping[str, Any]) -> None:
    """Ask again for some of an unfinished run's replies, and refuse to resume if any differs."""
    asked: dict[str, Any] = {}
    if keys := sorted(stored)[: server.options.recheck]:  # keys are hashes, so these are a random sample
        server.answer([calls[key] for key in keys], asked.update)
    if changed := sum(not _agree(Completion(**stored[key]), Completion(**asked[key])) for key in asked):
        raise server.failure(
            f"now gives other replies to {changed} of {len(asked)} requests that an unfinished run stored. If its "
            "weights or settings have changed, add revision=LABEL to --model_args to start afresh. If it only does not "
            "repeat itself exactly, add recheck=0."
        )


def require_whole_prompts(server: Server, calls: Collection[Call]) -> None:
    """Refuse a server that drops examples or moves images, if the calls have any to drop or move.

    One that gives no token counts or no log-probabilities cannot be checked.
    """
    with_examples = [call for call in calls if call.is_ours and _has_examples(call)]
    longest = max(with_examples, key=lambda call: (len(call.image_keys), len(call.messages[0])), default=None)
    if longest:
        with server.connect(1) as client, suppress(CallError):
            if _drops_examples(server, client, longest):
                raise server.failure(
                    f"drops examples of {longest.task} that its window cannot hold. Give it a longer one (for Ollama, "
                    "set OLLAMA_CONTEXT_LENGTH), or lower --num_fewshot."
                )
    if mixed := next((call for call in calls if call.image_keys and _has_image_after_text(call)), None):
        with server.connect(1) as client, suppress(CallError):
            if _moves_images(client, server.options.likelihood_fields()):
                raise server.failure(
                    f"moves a message's images to its front, and {mixed.task} shows some within the text. Start vLLM "
                    "with --interleave-mm-strings, or use --model medtasks-vllm."
                )


def _agree(stored: Completion, asked: Completion) -> bool:
    if not (stored.top_tokens and asked.top_tokens):
        return stored.text == asked.text
    (token, value), now = stored.top_tokens[0], dict(asked.top_tokens)
    return abs(now.get(token, asked.top_tokens[0][1] - 2 * _ROUNDING) - value) <= _ROUNDING


def _has_examples(call: Call) -> bool:
    return any(turn["role"] == "assistant" for turn in call.messages.turns)


def _has_image_after_text(call: Call) -> bool:
    before_images = (turn["content"].split(IMAGE_MARK)[:-1] for turn in call.messages.turns)
    return any("".join(texts).strip() for texts in before_images)


def _drops_examples(server: Server, client: ChatClient, call: Call) -> bool:
    """Whether a prompt has as many tokens without its first question, though another prompt has another number."""

    def tokens(turns: list[dict[str, Any]]) -> int | None:
        return client.complete(turns, {"max_tokens": 1} | server.options.extra_fields).prompt_tokens

    [[(_, pictures)]] = families([call], server.options.image_max_side)
    whole = call.messages.showing(picture.part for picture in pictures)
    first = int(whole[0]["role"] == "system")
    shorter = [*whole[:first], whole[first] | {"content": "?"}, *whole[first + 1 :]]
    return (count := tokens(whole)) is not None and count == tokens(shorter) != tokens(_ASKED)


def _moves_images(client: ChatClient, fields: Fields) -> bool:
    """Whether an image's place leaves the log-probabilities exactly as they are, though the words' order does not."""

    def listed(*parts: dict[str, Any]) -> object:
        return client.complete([{"role": "user", "content": list(parts)}], fields).top_tokens

    image = image_part(as_png(Image.new("RGB", (224, 224), "gray")))
    one, other = ({"type": "text", "text": text} for text in ("Here is a picture.", PROBE))
    if not listed(one, image, other):  # this also fills the prefix cache, which changes the rounding
        return False
    return listed(one, image, other) == listed(image, one, other) != listed(image, other, one)
