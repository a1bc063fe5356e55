"""Calls to the judge, and the cache of its verdicts."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter
from tqdm import tqdm

from medtasks.chat.client import CallError, ChatClient, Outcome, dispatch
from medtasks.chat.completion import Completion
from medtasks.core.errors import DataError, MedtasksError, some
from medtasks.core.files import read_json, validated, write_text
from medtasks.core.folders import cache_folder
from medtasks.core.hashing import digest
from medtasks.core.messages import warn_once
from medtasks.core.store import Receive, answer_missing
from medtasks.scoring.judge_options import KEY_VARIABLES, JudgeOptions
from medtasks.scoring.judge_prompt import Ratings, read_verdict

GREETING = "Reply with the word OK."
_GIVE_UP_AFTER = 32  # failed calls in a row: the judge has gone, and every further call would wait out its attempts
_RATINGS: TypeAdapter[Ratings] = TypeAdapter(Ratings)


class _Cache:
    """One judge's verdicts by their prompts, each in a file of its own."""

    def __init__(self, options: JudgeOptions) -> None:
        self.folder, self._judge = cache_folder("judge"), (options.address, options.judge_model)

    def read(self, keys: Collection[str]) -> dict[str, Ratings]:
        found = {}
        for prompt in keys:
            with suppress(DataError):
                found[prompt] = validated(_RATINGS, read_json(path := self._file(prompt)), str(path))
        return found

    def write(self, replies: Mapping[str, Ratings]) -> None:
        try:
            for prompt, verdict in replies.items():
                write_text(self._file(prompt), json.dumps(verdict))
        except OSError as error:
            warn_once(f"Cannot cache verdicts in {self.folder}: {error.strerror}. Set MEDTASKS_CACHE.")

    def _file(self, prompt: str) -> Path:
        name = digest(*self._judge, prompt)
        return self.folder / name[:2] / f"{name[2:]}.json"


class JudgeClient:
    def __init__(self, options: JudgeOptions, read: Callable[[Completion], Ratings | None] | None = None) -> None:
        """With `read`, a verdict has another form than two ratings from 1 to 10."""
        self._options, self._read, self._cache = options, read or _verdict, _Cache(options)

    def greet(self) -> None:
        """Raise unless the server completes a chat under this model's name."""
        try:
            with self._connect() as client:
                self._complete(client, GREETING)
        except CallError as error:
            raise MedtasksError(
                f"The judge {self._options.judge_model} at {self._options.address} does not answer: {error}. Start "
                f"it, or check judge_url (most end in /v1), judge_model and the key in {' or '.join(KEY_VARIABLES)}."
            ) from None

    def cached(self, prompt: str) -> Ratings | None:
        return self._cache.read([prompt]).get(prompt)

    def verdicts(self, prompts: Iterable[str]) -> dict[str, Ratings | None]:
        """Return each prompt's ratings, or None for a failed or unreadable call. To raise would lose the replies."""
        asked = dict.fromkeys(prompts)
        return asked | answer_missing(asked, self._cache, self._ask).replies

    def _ask(self, prompts: Collection[str], keep: Receive) -> None:
        failures: Counter[str] = Counter()
        streak = 0

        def receive(outcomes: list[tuple[str, Outcome]]) -> bool:
            nonlocal streak
            for prompt, outcome in outcomes:
                streak = streak + 1 if isinstance(outcome, CallError) else 0
                if isinstance(outcome, CallError):
                    failures[outcome.reason] += 1  # without the server's message, which may quote the item
                elif verdict := self._read(outcome):
                    keep({prompt: verdict})
                else:
                    failures[self._why_unread(outcome)] += 1
            bar.update(len(outcomes))
            if has_gone := streak >= _GIVE_UP_AFTER:
                warn_once(f"The judge failed {_GIVE_UP_AFTER} calls in a row, and was asked no more.")
            return not has_gone

        with self._connect() as client, tqdm(total=len(prompts), desc="Judging", delay=2, leave=False) as bar:
            calls = ([prompt] for prompt in sorted(prompts))  # those about one report then follow one another
            dispatch(calls, partial(self._complete, client), receive, self._options.judge_workers, client.stop)
        if reasons := [f"{count:,} × {reason}" for reason, count in failures.most_common()]:
            warn_once(f"The judge left calls unscored: {some(reasons, separator='; ')}.")

    def _why_unread(self, completion: Completion) -> str:
        if completion.finish == "length":
            return (
                f"a verdict cut at judge_budget={self._options.judge_budget}, which a judge that reasons needs raised"
            )
        return "a refusal" if completion.finish == "refused" else "a verdict that cannot be read"

    def _complete(self, client: ChatClient, prompt: str) -> Completion:
        fields = {"temperature": 0, "max_tokens": self._options.judge_budget}
        return client.complete([{"role": "user", "content": prompt}], fields)

    def _connect(self) -> ChatClient:
        options = self._options
        model = str(options.judge_model)
        return ChatClient(options.address, model, KEY_VARIABLES, options.judge_seconds, options.judge_attempts)


def _verdict(completion: Completion) -> Ratings | None:
    was_cut = completion.finish == "length"
    return read_verdict(completion.text.rstrip("0123456789") if was_cut else completion.text)  # a 1 may be half a 10
