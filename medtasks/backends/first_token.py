"""Reads the likelihood of each answer from the likeliest first tokens that a server lists."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from medtasks.backends.served import Likelihood
from medtasks.chat.client import FailedError
from medtasks.chat.completion import Completion
from medtasks.core.messages import warn_once
from medtasks.parsing.reasoning import open_thought

_AROUND = re.compile(r"^[\W_Ġ]+|[\W_]+$")  # spaces and punctuation; some servers write a space as Ġ or ▁

_WARNINGS = {
    "no_answer_listed": "no answer was among the listed first tokens, so there is no probability",
    "some_answer_unlisted": "an answer was not among the listed first tokens, and counts as improbable. If the server "
    "allows it, raise extra_body.top_logprobs in --model_args",
    "began_otherwise": "the likeliest first token was no answer, so the probabilities may say little. If the model "
    "thinks first, give chat_template_kwargs.enable_thinking=false in --model_args",
}


def for_answers(completion: Completion, answers: Sequence[str]) -> Completion:
    """Keep only the likeliest token and the answers' spellings, which is all that is read later."""
    ended_at_once = not completion.text and completion.finish in ("stop", "refused")
    if completion.top_tokens is None and not ended_at_once:
        raise FailedError("a reply with no log-probabilities")
    wanted = set(map(_spelt, answers))
    ranked = sorted(completion.top_tokens or (), key=lambda token: -token[1])
    kept = [token for place, token in enumerate(ranked) if place == 0 or _spelt(token[0]) in wanted]
    return completion.model_copy(update={"top_tokens": kept})


def thinks_first(completion: Completion) -> bool:
    """Whether the first token opens a thought or lies in one, where a Yes or a No is not the answer."""
    likeliest = completion.top_tokens[0][0] if completion.top_tokens else ""
    return completion.text.startswith("<think>") or bool(open_thought(likeliest))


def likelihoods(completion: Completion, answers: Sequence[str]) -> dict[str, Likelihood]:
    """Add up each answer's spellings, such as "Yes", " Yes" and "yes". One that is not listed gets minus infinity."""
    tokens = [] if thinks_first(completion) else [(_spelt(t), value) for t, value in completion.top_tokens or ()]
    reply, found = completion.reply, {}
    for answer, spelt in zip(answers, map(_spelt, answers), strict=True):
        total = np.logaddexp.reduce([-math.inf, *(value for token, value in tokens if token == spelt)])
        found[answer] = Likelihood((float(total), bool(tokens) and tokens[0][0] == spelt))
        found[answer].reply = reply
    return found


def counted(task: str, requests: Iterable[Sequence[Likelihood]]) -> dict[str, int]:
    """Count a task's requests by what their first tokens lacked, and warn of each lack."""
    counts = Counter(dict.fromkeys(("requests", *_WARNINGS), 0))
    for answers in (answers for answers in requests if answers[0].reply.finish != "refused"):
        listed = [value > -math.inf for value, _ in answers]
        counts["requests"] += 1
        counts["no_answer_listed"] += not any(listed)
        counts["some_answer_unlisted"] += any(listed) and not all(listed)
        counts["began_otherwise"] += not any(is_greedy for _, is_greedy in answers)
    for name, meaning in _WARNINGS.items():
        if counts[name]:
            warn_once(f"{task}: in {counts[name]:,} of {counts['requests']:,} requests, {meaning}.")
    return dict(counts)


def _spelt(token: str) -> str:
    return _AROUND.sub("", token).casefold()
