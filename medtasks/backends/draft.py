"""A reply while it is written: when it is to end, and why it did."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Self

from lm_eval.models.utils import handle_stop_sequences, postprocess_generated_text

from medtasks.backends.budgets import FITS_WINDOW, OPENED_THOUGHT, THOUGHT_BUDGET, split_budget
from medtasks.backends.transcript import Transcriber
from medtasks.core.reply import Finish, Reply
from medtasks.parsing.reasoning import reasoning_is_unclosed

_TAG_TOKENS = 12  # hold any opening tag


def samples(generation: Mapping[str, Any]) -> bool:
    """Apply the harness's rule: a temperature implies sampling, unless `do_sample` says otherwise."""
    stated = generation.get("do_sample")
    return bool(generation.get("temperature") if stated is None else stated)


@dataclass(frozen=True)
class Decoding:
    """A request's generation arguments, sorted out."""

    until: list[str]
    budget: int
    fits_window: bool = False  # whether the budget may shrink to the room that the prompt leaves
    thought_budget: int = 0  # is added once the reply opens a thought
    opening: str | None = None  # of the thought that the prompt left open, or ""; None for other packages' tasks
    options: dict[str, Any] = field(default_factory=dict)  # the rest, for `generate`

    @classmethod
    def of(cls, generation: Mapping[str, Any], default_budget: int) -> Self:
        budget, options = split_budget({**generation, "do_sample": samples(generation)})
        if not options["do_sample"]:
            options.pop("temperature", None)
        until = [stop for stop in handle_stop_sequences(options.pop("until", None), eos=None) if stop]
        ours = options.pop(FITS_WINDOW, False), options.pop(THOUGHT_BUDGET, 0), options.pop(OPENED_THOUGHT, None)
        return cls(until, default_budget if budget is None else int(budget), *ours, options)


@dataclass
class Draft:
    decoding: Decoding
    transcriber: Transcriber
    ends: Set[int]
    prompt_tokens: int | None
    room: int  # the tokens that the model's window has left
    tokens: list[int] = field(default_factory=list)
    finish: Finish | None = None

    @property
    def most(self) -> int:
        """The length that the reply cannot pass."""
        return min(self.decoding.budget + self.decoding.thought_budget, self.room)

    def add(self, token: int) -> bool:
        """Take the next token, unless the reply has ended. Return whether it has ended now."""
        if self.finish is None:
            self.tokens.append(token)
            if token in self.ends or self._meets_a_stop_text():
                self.finish = "stop"
            elif self._is_spent():
                self.finish = "length"
        return self.finish is not None

    def reply(self) -> Reply:
        opening, think_end = self.decoding.opening, self.transcriber.think_end
        text = self.transcriber.text([token for token in self.tokens if token not in self.ends])
        if think_end and think_end in text:
            opening, text = "", text.rpartition(think_end)[2].lstrip()  # as the harness defines `think_end_token`
        elif think_end and opening == "" and self.finish != "stop" and not reasoning_is_unclosed(text):
            opening = "<think>"  # the user says that this model thinks first, perhaps in tags that we do not know
        text = postprocess_generated_text(text, self.decoding.until, None)
        return Reply((opening or "") + text, self.finish or "length", self.prompt_tokens, len(self.tokens))

    def _meets_a_stop_text(self) -> bool:
        reach = max((len(stop.encode()) for stop in self.decoding.until), default=0)
        tail = self.transcriber.verbatim(self.tokens[-reach - 1 :]) if reach else ""
        return any(stop in tail for stop in self.decoding.until)

    def _is_spent(self) -> bool:
        """A reply that began with a thought goes on past its budget, even if it has closed the thought since."""
        if len(self.tokens) == self.decoding.budget < self.most:
            return not reasoning_is_unclosed(self.transcriber.text(self.tokens[:_TAG_TOKENS]))
        return len(self.tokens) >= self.most
