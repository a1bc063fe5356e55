"""Reads a chat completion, in each of the shapes that servers give it."""

import re
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from medtasks.core.reply import Finish, Reply

_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "prohibited_content"), "refused"),
}
_BROKEN_OFF = ("error", "abort")
_THINK_TAG = re.compile(r"</?think>")
_UNRANKED = -9999  # what OpenAI and vLLM write in place of minus infinity


class Completion(BaseModel):
    """What a server answered, and what it had been sent. The reply store holds these fields."""

    text: str  # with any reasoning first, between think tags
    finish: Finish
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    model: str | None = None  # as the server names it
    top_tokens: list[tuple[str, float]] | None = None  # the likeliest first tokens, with their log-probabilities
    unlisted: float | None = None  # no token that the server left out has a higher log-probability
    sent: dict[str, Any] = {}  # the request's fields, but for the model and the messages

    @property
    def reply(self) -> Reply:
        return Reply(self.text, self.finish, self.prompt_tokens, self.completion_tokens)


class _Part(BaseModel):
    text: str | None = None
    type: str = "text"
    thinking: "str | list[_Part] | None" = None


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None


class _Token(BaseModel):
    token: str
    logprob: float | None = None


def _at(*path: str | int) -> Any:
    """Declare a field that lies deep in a response, if it is there at all."""
    return Field(None, validation_alias=AliasPath(str(path[0]), *path[1:]))


class _Response(BaseModel):
    model: str | None = None
    error: Any = None
    error_of_choice: Any = _at("choices", 0, "error")
    message: _Message | None = _at("choices", 0, "message")
    finish_reason: str | None = _at("choices", 0, "finish_reason")
    first_tokens: list[_Token] | None = _at("choices", 0, "logprobs", "content", 0, "top_logprobs")
    prompt_tokens: int | None = _at("usage", "prompt_tokens")
    completion_tokens: int | None = _at("usage", "completion_tokens")


def read_completion(body: object, sent: dict[str, Any]) -> Completion:
    """Read a response's JSON. Raise ValueError if it holds an error, or no reply."""
    response = _Response.model_validate(body)
    reason = (response.finish_reason or "").partition(":")[0].lower()  # Gemini adds its cause after a colon
    finish = _FINISHES.get(reason, "unknown")
    if response.error or response.error_of_choice or reason in _BROKEN_OFF:
        raise ValueError("The response holds an error.")
    if response.message is None and finish != "refused":
        raise ValueError("The response holds no message.")
    message = response.message or _Message()
    if message.refusal or any(part.type == "refusal" for part in _parts(message.content)):
        finish = "refused"
    listed = response.first_tokens or []
    ranked = [(each.token, each.logprob) for each in listed if each.logprob is not None and each.logprob > _UNRANKED]
    return Completion(
        text="" if finish == "refused" else _text(message, was_cut=finish == "length"),
        finish=finish,
        top_tokens=ranked if listed else None,
        sent=sent,
        **response.model_dump(include={"model", "prompt_tokens", "completion_tokens"}),
    )


def _text(message: _Message, was_cut: bool) -> str:
    """Join the reasoning and the answer as the model wrote them: a thought that was cut has no closing tag."""
    parts = _parts(message.content)
    answer = "".join(part.text or "" for part in parts if part.type in ("text", "output_text"))
    thought = message.reasoning or message.reasoning_content
    thought = thought or "".join(inner.text or "" for part in parts for inner in _parts(part.thinking))
    if not thought:
        return answer
    opened = f"<think>{_THINK_TAG.sub('', thought)}"
    return opened if was_cut and not answer.strip() else f"{opened}</think>{answer}"


def _parts(content: str | list[_Part] | None) -> list[_Part]:
    return [_Part(text=content)] if isinstance(content, str) else content or []
