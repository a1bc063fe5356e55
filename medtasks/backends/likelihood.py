"""The log-probabilities of given continuations."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, cycle
from typing import Any

import torch

from medtasks.backends.patching import float32_head


def forced_logits(model: Any, inputs: Mapping[str, Any], answers: Sequence[Sequence[int]]) -> list[Any]:
    """Return, for each row of `inputs`, the float32 logits from which each token of its answer would be drawn.

    The answers are forced through `generate`, which knows each architecture's positions and masks, and makes logits
    only for the token that comes next.
    """
    steps = max(map(len, answers))
    forced = torch.tensor([[*answer, *[0] * (steps - len(answer))] for answer in answers])
    columns = cycle(forced.T)  # on an accelerator, `generate` may look a step ahead

    def force(_: Any, scores: Any) -> Any:
        return torch.full_like(scores, -torch.inf).scatter(1, next(columns).to(scores.device)[:, None], 0.0)

    settings = {"do_sample": False, "num_beams": 1, "eos_token_id": None, "use_cache": True}
    with float32_head(model):
        output = model.generate(
            **inputs,
            **settings,
            max_new_tokens=steps,
            logits_processor=[force],
            output_logits=True,
            return_dict_in_generate=True,
        )
    return [row[: len(answer)] for row, answer in zip(torch.stack(output.logits, dim=1), answers, strict=True)]


def likelihoods(logits: Sequence[Any], continuations: Sequence[tuple[int, Sequence[int]]]) -> list[tuple[float, bool]]:
    """Return, for each (row of `logits`, tokens), their log-probability and whether greedy decoding writes them."""
    firsts = [0, *accumulate(map(len, logits))]
    log_probabilities = torch.cat(list(logits)).log_softmax(dim=-1)
    places = [(firsts[row] + step, token) for row, tokens in continuations for step, token in enumerate(tokens)]
    at, wanted = torch.tensor(places, device=log_probabilities.device).T
    lengths = [len(tokens) for _, tokens in continuations]
    values = log_probabilities[at, wanted].cpu().double().split(lengths)
    are_greedy = (log_probabilities.argmax(dim=-1)[at] == wanted).cpu().split(lengths)
    return [(float(value.sum()), bool(is_greedy.all())) for value, is_greedy in zip(values, are_greedy, strict=True)]
