"""From the tokens that a model wrote to the text of its reply, with the tags of its thought in place."""

from collections.abc import Sequence
from typing import Any

from medtasks.parsing.reasoning import final_answer, reasoning_is_unclosed


class Transcriber:
    """Decodes without special tokens, except those that open or close a thought.

    Dropping those would join a thought to its answer, and let one that was cut short pass for an answer.
    """

    def __init__(self, tokenizer: Any, keeps_special_tokens: bool = False, think_end: str | int | None = None) -> None:
        self._tokenizer = tokenizer
        self.think_end: str | None = self.verbatim([think_end]) if isinstance(think_end, int) else think_end
        added = getattr(tokenizer, "added_tokens_decoder", {})
        special = {*tokenizer.all_special_ids, *(number for number, token in added.items() if token.special)}
        self.special_tags = set(filter(self._is_tag, special))
        self._dropped = {tokenizer.pad_token_id} if keeps_special_tokens else special - self.special_tags
        self._kept = special - self._dropped

    def text(self, tokens: Sequence[int]) -> str:
        if self._kept.isdisjoint(tokens):
            return str(self._tokenizer.decode(tokens, skip_special_tokens=True))
        return self.verbatim([token for token in tokens if token not in self._dropped])

    def verbatim(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=False))

    def _is_tag(self, token: int) -> bool:
        text = self.verbatim([token])
        opens = reasoning_is_unclosed(f"{text}thought")  # Gemma 4's tag is a token and this word
        return opens or final_answer(f"thought{text}answer") == "answer" or text == self.think_end


def end_tokens(tokenizer: Any, named: int | list[int] | None) -> set[int]:
    """Return the tokens that end a reply. The stock back end stops at the tokenizer's too, named or not."""
    tokens = [tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])]
    return {token for token in tokens if token is not None}
