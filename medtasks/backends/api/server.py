"""Sends calls to a chat server, and decides when its failures end the run."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from tqdm import tqdm

from medtasks.backends.api.calls import Call, Picture, families
from medtasks.backends.api.first_token import for_answers
from medtasks.backends.api.options import KEY_VARIABLES, ApiOptions
from medtasks.backends.budgets import is_default
from medtasks.backends.served import Part
from medtasks.chat import client as chat
from medtasks.chat.client import CallError, ChatClient, Outcome, RefusedError, RejectedError, dispatch
from medtasks.chat.completion import Completion
from medtasks.core.errors import MedtasksError, some
from medtasks.core.store import Receive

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
            error = errors[call.key]
            if (isinstance(error, RefusedError) and error.status == 413) or self._takes_smaller(client, call):
                raise self.failure(
                    f"refuses images of {call.task} at their size ({error}). Add image_max_side=1024, or less, to "
                    "--model_args."
                )

    def _takes_smaller(self, client: ChatClient, call: Call) -> bool:
        [[(_, given)]], [[(_, small)]] = (families([call], side) for side in (self.options.image_max_side, _SMALL))
        parts = [picture.part for picture in small]
        with suppress(CallError):
            if len(str(parts)) < 0.8 * len(str([picture.part for picture in given])):
                return ask(client, call, parts).finish != "refused"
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
