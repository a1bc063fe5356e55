"""A model's reply, with what its back end knows about it."""

from collections.abc import Mapping
from typing import Literal, Self

Finish = Literal["stop", "length", "refused", "unknown"]


class Reply(str):
    """The text of a reply, with why it ended and what it cost.

    It is a `str`, because the harness passes on whatever a back end returns as one, and parsers need only the text.
    """

    finish: Finish
    prompt_tokens: int | None
    completion_tokens: int | None
    probabilities: Mapping[str, float] | None  # of each option, where the back end has them

    def __new__(
        cls,
        text: str,
        finish: Finish = "unknown",
        prompt_tokens: int | None = None,
        completion_tokens: int | None = None,
        probabilities: Mapping[str, float] | None = None,
    ) -> Self:
        # Half of a surrogate pair cannot be saved as UTF-8, and would cut a sample log short.
        reply = super().__new__(cls, text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        reply.finish, reply.probabilities = finish, probabilities
        reply.prompt_tokens, reply.completion_tokens = prompt_tokens, completion_tokens
        return reply

    @classmethod
    def of(cls, reply: str) -> "Reply":
        """Return a Reply as it is, and plain text as one of which nothing more is known."""
        return reply if isinstance(reply, Reply) else cls(reply)

    def with_text(self, text: str) -> "Reply":
        return Reply(text, **vars(self))


def finish_of(reply: str) -> Finish:
    """Return why a reply ended, which plain text does not say."""
    return reply.finish if isinstance(reply, Reply) else "unknown"
