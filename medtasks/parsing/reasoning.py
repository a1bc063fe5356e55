"""Separates a model's answer from its thinking."""

import re
from typing import Literal, NamedTuple

MAX_REPLY_CHARS = 1_000_000

_NAMES = ("think", "thinking", "thought", "thoughts", "reasoning", "analysis", "reflection", "scratchpad")
_CLOSING_TAGS = {
    **{f"<{maker}{name}>": f"</{maker}{name}>" for name in _NAMES for maker in ("", "seed:")},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<unused94>": "<unused95>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
_OPEN = "|".join(map(re.escape, _CLOSING_TAGS))
_CLOSE = "|".join(re.escape(tag.removeprefix("<|end|><|start|>assistant")) for tag in _CLOSING_TAGS.values())
_TAG = re.compile(rf"(?P<open>{_OPEN})|(?P<close>{_CLOSE})|(?P<answer><answer>)", re.IGNORECASE | re.ASCII)
_START_OF_A_TAG = re.compile(r"[<\[◁]")  # or of a control token; far quicker to rule out
_LEFT_OPEN = re.compile(rf"(?P<tag>{_OPEN})(?:thought|<\|message\|>)?\s*+\Z", re.IGNORECASE | re.ASCII)
_CONTROL_TOKEN = re.compile(
    r"</?s>|<eos>|<pad>|<end_of_(?:turn|utterance)>"
    r"|<\|(?:im_end|endoftext|eot_id|end|return|(?:begin|end)_of_(?:solution|box))\|>"
)


class Thought(NamedTuple):
    """The tags around a thought."""

    opening: str  # as the prompt has it, with the white space that follows
    closing: str


def open_thought(prompt: str) -> Thought | None:
    """Return the tags of the thought that a chat template leaves open at the very end of `prompt`, or None.

    A tag in the user's question does not count, since the template ends the user's turn after it.
    """
    found = _LEFT_OPEN.search(prompt)
    if found is None:
        return None
    closing = _CLOSING_TAGS[found["tag"].lower()]
    return Thought(found[0], closing.upper() if found["tag"].isupper() else closing)


def thought_start(reply: str) -> Literal["prompt", "reply"] | None:
    """Return where a reply's first thought began: in the prompt, if its first tag closes one. None if it has no tag."""
    first = next((tag for tag in _TAG.finditer(reply) if not tag["answer"]), None)
    return None if first is None else "reply" if first["open"] else "prompt"


def final_answer(reply: str) -> str | None:
    """Return the reply without its reasoning; None if the reasoning never closed or the reply is over the limit."""
    if len(reply) > MAX_REPLY_CHARS:
        return None
    if not _START_OF_A_TAG.search(reply):
        return reply.strip()
    kept: list[str] = []
    start, opened, answered = 0, "", False
    for tag in _TAG.finditer(reply):
        if tag["answer"]:
            answered = answered or not opened
        elif tag["open"]:
            # After <answer>, <reasoning> heads the justification, which needs no closing tag.
            if not opened and not (answered and tag[0].lower() == "<reasoning>"):
                kept.append(reply[start : tag.start()])
                opened = tag[0]
        elif opened or not (answered and tag[0].lower() == "</reasoning>"):
            if not opened:  # The chat template opened the reasoning, so all before this tag is thought.
                kept.clear()
            start, opened = tag.end(), ""
    if opened:
        return None
    return _CONTROL_TOKEN.sub("", "\n".join([*kept, reply[start:]])).strip()


def reasoning_is_unclosed(reply: str) -> bool:
    """Whether the reply ends inside its reasoning, as it does when the token budget runs out."""
    return len(reply) <= MAX_REPLY_CHARS and final_answer(reply) is None
