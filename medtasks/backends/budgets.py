"""Generation arguments: token budgets and sampling."""

from collections.abc import Mapping
from typing import Any

from medtasks.core.errors import OptionError

THINKING = 8192
"""Tokens for a thought, on top of the task's budget for the answer."""

# Generation arguments that only `medtasks-hf` is given.
FITS_WINDOW = "fits_window"  # the budget may shrink to the room that the prompt leaves
THOUGHT_BUDGET = "thought_budget"  # is added if the reply opens a thought
OPENED_THOUGHT = "opened_thought"  # the tag with which the prompt has opened one, or ""

_NAMES = ("max_new_tokens", "max_tokens", "max_completion_tokens", "max_gen_toks")  # the first that is given counts


class DefaultBudget(int):
    """A budget that the user did not set. It grows for a thought, and never costs a prompt any of its tokens."""


def default_generation(max_gen_toks: int) -> dict[str, Any]:
    """Return a task's generation arguments, which `--gen_kwargs` then updates."""
    return {"until": [], "do_sample": False, "max_gen_toks": DefaultBudget(max_gen_toks)}


def split_budget(generation: Mapping[str, Any]) -> tuple[int | None, dict[str, Any]]:
    """Return the budget, under whichever of its names it is given, and the other arguments."""
    budget = next((generation[name] for name in _NAMES if generation.get(name) is not None), None)
    return budget, {name: value for name, value in generation.items() if name not in _NAMES}


def is_default(generation: Mapping[str, Any]) -> bool:
    return isinstance(split_budget(generation)[0], DefaultBudget)


def samples(generation: Mapping[str, Any]) -> bool:
    """Apply the harness's rule: a temperature implies sampling, unless `do_sample` says otherwise."""
    stated = generation.get("do_sample")
    return bool(generation.get("temperature") if stated is None else stated)


def refuse_total_length(generation: Mapping[str, Any]) -> None:
    if "max_length" in generation:
        raise OptionError(
            "max_length in --gen_kwargs counts the padded prompt, so a reply's budget would depend on its batch. "
            "Use max_gen_toks=N."
        )
