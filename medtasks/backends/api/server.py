"""Sends calls to a chat server, checks first that it would not err in silence, and decides when failures end a run."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from PIL import Image
from tqdm import tqdm

from medtasks.backends.api.calls import KEY_VARIABLES, ApiOptions, Call, Fields, Picture, families
from medtasks.backends.api.first_token import for_answers, thinks_first
from medtasks.backends.prompting import is_default
from medtasks.backends.served import Part, as_png, image_part
from medtasks.chat import client as chat
from medtasks.chat.client import CallError, ChatClient, Outcome, RefusedError, RejectedError, Turns, dispatch
from medtasks.chat.completion import Completion
from medtasks.core.errors import MedtasksError, OptionError, some
from medtasks.core.item import IMAGE_MARK
from medtasks.core.store import Receive

PROBE = "Is snow white? Answer Yes or No."
_ASKED = [{"role": "user", "content": PROBE}]
_ROUNDING = 0.25  # how far another batch moves a likely token's log-probability in bfloat16
_FULL_WINDOW = re.compile(r"context (?:length|size|window)|maximum model length|prompt is too long")
_LARGE_BUDGET = re.compile(rf"max_(?:completion_)?tokens|{_FULL_WINDOW.pattern}")
_SMALL = 512  # pixels a side, which any server takes


class Server:
    """The model that `options` name."""

    def __init__(self, options: ApiOptions) -> None:
        self.options = options
        self.name = f"The server at {options.base_url}"
        self.check = f"Check the server, base_url (most end in /v1), model and the key in {' or '.join(KEY_VARIABLES)}"
        self.model: str | None = None  # as the server names it

    def connect(self, attempts: int | None = None) -> ChatClient:
        given = self.options
        return ChatClient(given.base_url, given.model, KEY_VARIABLES, given.timeout, attempts or given.attempts)

    def stop(self, client: ChatClient) -> None:
        """End a run early. The calls under way still finish."""
        client.stop()

    def failure(self, problem: str) -> MedtasksError:
        return MedtasksError(f"{self.name} {problem}")

    def answer(self, calls: Collection[Call], receive: Receive) -> dict[str, RefusedError]:
        """Pass each reply to `receive`, and return the refusals that last. Raise if any call fails otherwise.

        Refused calls are made again once the others are done, since servers also refuse while they reload.
        """
        with self.connect() as client, tqdm(total=len(calls), desc="Asking the server") as bar:
            errors, idle = self._send(client, calls, receive, bar, self.options.stop_after), 0
            while idle < min(2, self.options.attempts - 1) and (refused := _refused(calls, errors)):
                time.sleep(chat.FIRST_WAIT * 2 * 4**idle)
                earlier = {call.key: errors.pop(call.key) for call in refused}
                errors |= (again := self._send(client, refused, receive, bar, 0))
                idle += again.keys() == earlier.keys()
            self._refuse_oversized(client, calls, errors)
        if failures := [error for error in errors.values() if not isinstance(error, RefusedError)]:
            raise self.failure(
                f"failed on {len(failures):,} requests at every attempt, so there is no score: {tallied(failures)}. "
                "Run the same command again; for a slow or busy server, raise timeout or attempts, or lower "
                "concurrency, in --model_args."
            )
        return {key: error for key, error in errors.items() if isinstance(error, RefusedError)}

    def ask(self, client: ChatClient, call: Call, pictures: Sequence[Picture]) -> Completion:
        return ask(client, call, [picture.part for picture in pictures])

    def require_likelihoods(self, task: str, fields: Fields) -> None:
        """Refuse a server that lists no first tokens, or a model that begins with a thought. No data is sent."""
        lacks, remedy = f"{self.name} gives no log-probabilities, which {task} needs", "Or run the task without _ll."
        try:
            with self.connect() as client:
                completion = client.complete(_ASKED, fields)
        except RefusedError as error:
            fewer = "If it lists fewer than 20 tokens, give extra_body.top_logprobs=N in --model_args."
            raise OptionError(f"{lacks} ({error}). {fewer} {remedy}") from None
        except CallError as error:
            raise self.failure(f"cannot be used ({error}). {self.check}.") from None
        if not completion.top_tokens:
            raise OptionError(f"{lacks}. Serve the model with vLLM or llama-server. {remedy}")
        if thinks_first(for_answers(completion, ())):
            raise OptionError(
                f"{self.options.model} begins with a thought, where {task} expects the answer. Give "
                f"chat_template_kwargs.enable_thinking=false in --model_args. {remedy}"
            )

    def require_same_weights(self, calls: Mapping[str, Call], stored: Mapping[str, Any]) -> None:
        """Ask again for some of an unfinished run's replies, and refuse to resume if any differs."""
        asked: dict[str, Any] = {}
        if keys := sorted(stored)[: self.options.recheck]:  # keys are hashes, so these are a random sample
            self.answer([calls[key] for key in keys], asked.update)
        if changed := sum(not _agree(Completion(**stored[key]), Completion(**asked[key])) for key in asked):
            raise self.failure(
                f"now gives other replies to {changed} of {len(asked)} requests that an unfinished run stored. If its "
                "weights or settings have changed, add revision=LABEL to --model_args to start afresh. If it only does "
                "not repeat itself exactly, add recheck=0."
            )

    def require_whole_prompts(self, calls: Collection[Call]) -> None:
        """Refuse a server that drops examples or moves images, if the calls have any to drop or move.

        One that gives no token counts or no log-probabilities cannot be checked.
        """
        with_examples = [call for call in calls if call.is_ours and _has_examples(call)]
        longest = max(with_examples, key=lambda call: (len(call.image_keys), len(call.messages[0])), default=None)
        if longest and self._drops_examples(longest):
            raise self.failure(
                f"drops examples of {longest.task} that its window cannot hold. Give it a longer one (for Ollama, set "
                "OLLAMA_CONTEXT_LENGTH), or lower --num_fewshot."
            )
        mixed = next((call for call in calls if call.image_keys and _has_image_after_text(call)), None)
        if mixed and self._moves_images():
            raise self.failure(
                f"moves a message's images to its front, and {mixed.task} shows some within the text. Start vLLM with "
                "--interleave-mm-strings, or use --model medtasks-vllm."
            )

    def _drops_examples(self, call: Call) -> bool:
        """Whether a prompt has as many tokens without its first question, though another prompt has another number."""

        def tokens(turns: Turns) -> int | None:
            return client.complete(turns, {"max_tokens": 1} | self.options.extra_fields).prompt_tokens

        whole = call.messages.showing(_parts(call, self.options.image_max_side))
        first = int(whole[0]["role"] == "system")
        shorter = [*whole[:first], whole[first] | {"content": "?"}, *whole[first + 1 :]]
        with self.connect(1) as client, suppress(CallError):
            return (count := tokens(whole)) is not None and count == tokens(shorter) != tokens(_ASKED)
        return False

    def _moves_images(self) -> bool:
        """Whether an image's place leaves the log-probabilities as they are, though the words' order does not."""

        def listed(*parts: Part) -> object:
            return client.complete([{"role": "user", "content": parts}], self.options.likelihood_fields()).top_tokens

        image = image_part(as_png(Image.new("RGB", (224, 224), "gray")))
        one, other = ({"type": "text", "text": text} for text in ("Here is a picture.", PROBE))
        with self.connect(1) as client, suppress(CallError):
            if listed(one, image, other):  # this also fills the prefix cache, which changes the rounding
                return listed(one, image, other) == listed(image, one, other) != listed(image, other, one)
        return False

    def _send(
        self, client: ChatClient, calls: Collection[Call], receive: Receive, bar: tqdm, stop_after: int
    ) -> dict[str, CallError]:
        """Make each call once, and return the errors. Raise as soon as further calls are pointless."""
        errors: dict[str, CallError] = {}
        streak: set[object] = set()  # the items that have got errors since the last reply
        obstacles: list[str] = []
        # Errors come back sooner than replies, which may fill all other places meanwhile.
        longest = stop_after + self.options.concurrency - 1

        def take(outcomes: list[tuple[tuple[Call, list[Picture]], Outcome]]) -> bool:
            made = {}
            for (call, _), outcome in outcomes:
                if isinstance(outcome, Completion) and outcome.model in (None, "", self.model or outcome.model):
                    self.model, made[call.key] = self.model or outcome.model, outcome.model_dump(exclude_none=True)
                    streak.clear()
                elif isinstance(outcome, Completion):
                    obstacles.append(
                        f"has named two models, {self.model} and {outcome.model}, whose replies would be mixed in one "
                        "score. Serve the first again, or give a new revision=LABEL in --model_args for the second."
                    )
                elif isinstance(outcome, RejectedError):
                    obstacles.append(f"cannot be used ({outcome}). {self.check}.")
                else:
                    errors[call.key] = outcome
                    streak.add((call.task, call.item))
                    if stop_after and len(streak) >= longest:
                        obstacles.append(
                            f"gave no reply to {len(streak)} items in a row of {call.task} ({outcome}). {self.check}. "
                            "If the fault lies with these items, add stop_after=0 to --model_args."
                        )
            receive(made)
            bar.update(len(made))
            return not obstacles

        grouped, at_once = families(calls, self.options.image_max_side), self.options.concurrency
        dispatch(grouped, lambda each: self.ask(client, *each), take, at_once, lambda: self.stop(client))
        if obstacles:
            with self.connect(1) as fresh:
                self._refuse_oversized(fresh, calls, errors)
            raise self.failure(obstacles[0])
        return errors

    def _refuse_oversized(self, client: ChatClient, calls: Iterable[Call], errors: Mapping[str, CallError]) -> None:
        """Raise if a call was refused for its size, which says nothing of the model."""
        refused = _refused(calls, errors)
        for call in refused:
            if _FULL_WINDOW.search(str(error := errors[call.key])):
                raise self.failure(
                    f"has no room for a prompt of {call.task} ({error}). Give it a longer window, or lower "
                    "--num_fewshot, max_gen_toks in --gen_kwargs, or image_max_side in --model_args."
                )
        for call in [call for call in refused if call.image_keys][:8]:
            if (error := errors[call.key]).status == 413 or self._takes_smaller(client, call):
                raise self.failure(
                    f"refuses images of {call.task} at their size ({error}). Add image_max_side=1024, or less, to "
                    "--model_args."
                )

    def _takes_smaller(self, client: ChatClient, call: Call) -> bool:
        given, small = _parts(call, self.options.image_max_side), _parts(call, _SMALL)
        with suppress(CallError):
            return len(str(small)) < 0.8 * len(str(given)) and ask(client, call, small).finish != "refused"
        return False


def ask(client: ChatClient, call: Call, images: Sequence[Part], headers: Mapping[str, str] = {}) -> Completion:
    """Make a call. A default budget that the model's window cannot hold gives way to the room that is left."""
    turns = call.messages.showing(images) if images else call.messages.turns
    try:
        completion = client.complete(turns, call.fields, headers)
    except RefusedError as error:
        if not (is_default(call.fields) and _LARGE_BUDGET.search(str(error))):
            raise
        completion = client.complete(turns, {k: v for k, v in call.fields.items() if k != "max_tokens"}, headers)
    return for_answers(completion, call.answers) if call.answers else completion


def tallied(errors: Iterable[object]) -> str:
    """Return the commonest errors, each with its count."""
    return some((f"{count:,} × {error}" for error, count in Counter(map(str, errors)).most_common()), 3, "; ")


def _refused(calls: Iterable[Call], errors: Mapping[str, CallError]) -> list[Call]:
    return [call for call in calls if isinstance(errors.get(call.key), RefusedError)]


def _parts(call: Call, max_side: int | None) -> list[Part]:
    return [Picture(image, "", max_side).part for image in call.messages.images]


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
