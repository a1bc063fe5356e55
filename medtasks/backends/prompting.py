"""What a model is asked: the text of a prompt, and the budget and sampling of its reply."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from medtasks.core.errors import OptionError
from medtasks.core.item import Item, as_text
from medtasks.parsing.reasoning import Thought, open_thought

THINKING = 8192
"""Tokens for a thought, on top of the task's budget for the answer."""

# Generation arguments that only `medtasks-hf` is given.
FITS_WINDOW = "fits_window"  # the budget may shrink to the room that the prompt leaves
THOUGHT_BUDGET = "thought_budget"  # is added if the reply opens a thought
OPENED_THOUGHT = "opened_thought"  # the tag with which the prompt has opened one, or ""

_NAMES = ("max_new_tokens", "max_tokens", "max_completion_tokens", "max_gen_toks")  # the first that is given counts
_QUESTION, _ANSWER = {"role": "user", "content": "?"}, {"role": "assistant", "content": "Probe"}


class DefaultBudget(int):
    """A budget that the user did not set. It grows for a thought, and never costs a prompt any of its tokens."""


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


@dataclass(frozen=True)
class Prompter:
    """Writes an item as the text that a back end receives."""

    system: str | None
    chat_template: Callable[..., Any] | None
    examples_as_turns: bool

    def text(self, item: Item[Any]) -> Any:
        """Return the prompt: a string, or whatever the back end's chat template returns in its place."""
        if self.chat_template is None:
            return f"{as_text(self.system)}\n\n{item.full_prompt}" if self.system else item.full_prompt
        return self._rendered(item.turns() if self.examples_as_turns else [_QUESTION | {"content": item.full_prompt}])

    def opening(self, text: Any) -> str:
        """Return the tag with which the chat template has opened a thought at the end of a prompt, or ""."""
        thought = open_thought(text) if self.chat_template and isinstance(text, str) else None
        return thought.opening if thought else ""

    @cached_property
    def opens_thought(self) -> bool:
        return self.chat_template is not None and bool(self.opening(self._rendered([_QUESTION])))

    def answered(self, text: str, answer: str) -> tuple[str, str]:
        """Return the context and the continuation with which `answer` follows a prompt, as in a conversation."""
        if bool(self.opening(text)) != self.opens_thought:
            raise OptionError(
                "This chat template opens a thought for some prompts only, so a likelihood cannot be taken after it. "
                "Give enable_thinking=False in --model_args, or run the task that generates."
            )
        lead = self.gap.rstrip(" ")
        return text + lead, self.gap[len(lead) :] + answer

    @cached_property
    def gap(self) -> str:
        """What stands between a prompt and an answer: a space for SmolVLM, nothing for Gemma, the end of a thought."""
        if self.chat_template is None:
            return "\n"  # as before an example's answer
        opened: str = self._rendered([_QUESTION])
        before, found, _ = str(self._rendered([_QUESTION, _ANSWER])).partition(_ANSWER["content"])
        if found and before.startswith(opened):
            gap = before[len(opened) :]
            return gap + _closing(thought, before) if (thought := open_thought(before)) else gap
        # The template writes a past turn differently, most often by leaving out its thought.
        if thought := open_thought(opened):
            return _closing(thought, before)
        return "" if opened[-1].isspace() else before[len(before.rstrip(" ")) :]

    def _rendered(self, turns: list[dict[str, str]]) -> Any:
        assert self.chat_template is not None
        system = [{"role": "system", "content": as_text(self.system)}] if self.system else []
        return self.chat_template([*system, *map(dict, turns)])  # the stock one changes the turns that it is given


def _closing(thought: Thought, past_turn: str) -> str:
    """Return the end of an empty thought, with the space after it that a past turn has, or that its opening has."""
    space = thought.opening[len(thought.opening.rstrip()) :]
    _, found, after = past_turn.rpartition(thought.closing)
    return space + thought.closing + (after if found and not after.strip() else 2 * space)
