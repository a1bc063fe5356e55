"""Reads the likelihood of each answer from the likeliest first tokens that a server lists."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from medtasks.backends.served import Likelihood
from medtasks.chat.client import FailedError
from medtasks.chat.completion import Completion
from medtasks.core.notices import Notice, notify
from medtasks.parsing.reasoning import open_thought

_AROUND = re.compile(r"^[\W_Ġ]+|[\W_]+$")  # spaces and punctuation; some servers write a space as Ġ or ▁

_LEAST = 1e-7  # what rounding leaves of a probability in float32

_NOTICES = {
    "no_answer_listed": (
        "missing_probabilities",
        "no answer was among the listed first tokens. Raise extra_body.top_logprobs in --model_args, or run the task "
        "without _ll",
    ),
    "some_answer_unlisted": (
        "backend",
        "an answer was not among the listed first tokens, and got half of the most that it can have had",
    ),
    "began_otherwise": (
        "backend",
        "the likeliest first token was no answer. If the model thinks first, give "
        "chat_template_kwargs.enable_thinking=false in --model_args",
    ),
}
COUNTS = ("requests", *_NOTICES)


def for_answers(completion: Completion, answers: Sequence[str]) -> Completion:
    """Keep only the likeliest token, the answers' spellings and a bound on the others, which is all that is read."""
    ended_at_once = not completion.text and completion.finish in ("stop", "refused")
    if completion.top_tokens is None and not ended_at_once:
        raise FailedError("a reply with no log-probabilities")
    wanted = set(map(spelling, answers))
    ranked = sorted(completion.top_tokens or (), key=lambda token: -token[1])
    kept = [token for place, token in enumerate(ranked) if place == 0 or spelling(token[0]) in wanted]
    return completion.model_copy(update={"top_tokens": kept, "unlisted": _bound(ranked) if ranked else None})


def thinks_first(completion: Completion) -> bool:
    """Whether the first token opens a thought or lies in one, where a Yes or a No is not the answer."""
    likeliest = completion.top_tokens[0][0] if completion.top_tokens else ""
    return completion.text.startswith("<think>") or bool(open_thought(likeliest))


def likelihoods(completion: Completion, answers: Sequence[str]) -> tuple[dict[str, Likelihood], list[str]]:
    """Return each answer's likelihood, and the names of what the first token lacked.

    An answer's spellings are added up, such as "Yes", " Yes" and "yes". One that is not listed gets half of its bound,
    so that items do not tie at a probability of 1. If none is listed, all get minus infinity.
    """
    tokens = [] if thinks_first(completion) else [(spelling(t), value) for t, value in completion.top_tokens or ()]
    listed = {answer: [value for token, value in tokens if token == spelling(answer)] for answer in answers}
    otherwise, reply, found = -math.inf, completion.reply, {}
    if any(listed.values()):
        otherwise = (_bound(tokens) if completion.unlisted is None else completion.unlisted) - math.log(2)
    for answer, values in listed.items():
        total = float(np.logaddexp.reduce(values)) if values else otherwise
        found[answer] = Likelihood((total, bool(tokens) and tokens[0][0] == spelling(answer)))
        found[answer].reply = reply
    lacks = {
        "no_answer_listed": not any(listed.values()),
        "some_answer_unlisted": any(listed.values()) and not all(listed.values()),
        "began_otherwise": not any(is_greedy for _, is_greedy in found.values()),
    }
    return found, [] if completion.finish == "refused" else ["requests", *filter(lacks.get, lacks)]


def notices(task: str, counts: Mapping[str, int]) -> list[Notice]:
    """Return what a reader must know of a task whose first tokens lacked these things so often."""
    return [
        notify(kind, f"{task}: in {counts[name]:,} of {counts['requests']:,} requests, {meaning}.")
        for name, (kind, meaning) in _NOTICES.items()
        if counts[name]
    ]


def spelling(token: str) -> str:
    """Return a token without its case, spaces and punctuation."""
    return _AROUND.sub("", token).casefold()


def _bound(tokens: Sequence[tuple[str, float]]) -> float:
    """Return the highest log-probability that a token can have if it is not among these, the likeliest."""
    values = [value for _, value in tokens]
    if max(values) > 0:  # logits, which sum to nothing known
        return min(values)
    return min(*values, math.log(max(1 - sum(map(math.exp, values)), _LEAST)))
