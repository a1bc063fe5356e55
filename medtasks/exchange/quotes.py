"""Keeps a source's text out of a submission when a reply repeats it. The passage travels as a pointer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from medtasks.core.errors import DataError
from medtasks.core.item import Item
from medtasks.core.reply import Reply
from medtasks.exchange.submission import MAX_BYTES, Quote, Sealed, SubmittedReply

QUOTED_WORDS = 6  # shorter runs are stock phrases

_WORD = re.compile(r"\S+")


def with_quotes(items: Sequence[Item[Any]], replies: Sequence[str]) -> list[str | list[str | Quote]]:
    """Return the replies, with a pointer for each passage that a prompt or reference holds word for word."""
    wanted = {passage for reply in replies for passage, _ in _passages(reply)}
    found: dict[str, tuple[str, int]] = {}
    for item in items if wanted else ():
        for passage, start in _passages(_text(item)):
            if passage in wanted:
                found.setdefault(passage, (item.id, start))
    texts = {item.id: _text(item) for item in items} if found else {}
    return [_quoting(reply, found, texts) for reply in replies]


def without_quotes(items: Sequence[Item[Any]], replies: Sequence[SubmittedReply], place: str) -> list[tuple[str, str]]:
    """Return the (id, reply) rows as the model wrote them."""
    quotes = [part for row in replies if isinstance(row.reply, list) for part in row.reply if isinstance(part, Quote)]
    texts = {item.id: _text(item) for item in items} if quotes else {}
    if not all(quote.start < quote.end <= len(texts.get(quote.item, "")) for quote in quotes):
        raise DataError(f"{place}: a reply quotes text that no item has. Submit the run again.")
    if sum(quote.end - quote.start for quote in quotes) > MAX_BYTES:
        raise DataError(f"{place}: its quotations exceed the limit of {MAX_BYTES // 2**20} MB.")

    def whole(reply: str | Sealed | Sequence[str | Quote]) -> str:
        if isinstance(reply, Sealed):
            raise DataError(f"{place}: a reply is sealed, and its task is not. Submit the run again.")
        parts = [reply] if isinstance(reply, str) else reply
        return "".join(part if isinstance(part, str) else texts[part.item][part.start : part.end] for part in parts)

    return [(row.id, Reply(whole(row.reply), row.finish, probabilities=row.probabilities)) for row in replies]


def _text(item: Item[Any]) -> str:
    """Return all of an item's text. Its gold may hold a report that only a judge sees, and that a model has learnt."""
    gold = [getattr(item.gold, field.name) for field in fields(item.gold)] if is_dataclass(item.gold) else [item.gold]
    return "\n".join([item.full_prompt, item.target, *(text for text in gold if isinstance(text, str))])


def _passages(text: str) -> Iterator[tuple[str, int]]:
    """Yield each run of QUOTED_WORDS words, and where it starts."""
    words = [word.span() for word in _WORD.finditer(text)]
    return ((text[start:end], start) for (start, _), (_, end) in zip(words, words[QUOTED_WORDS - 1 :], strict=False))


def _quoting(reply: str, found: dict[str, tuple[str, int]], texts: dict[str, str]) -> str | list[str | Quote]:
    parts: list[str | Quote] = []
    done = 0
    for passage, start in _passages(reply):
        end = start + len(passage)
        if passage not in found or end <= done:
            continue
        item, origin = found[passage]
        source, shift = texts[item], origin - start
        while end < len(reply) and reply[end] == source[end + shift : end + shift + 1]:
            end += 1
        parts += [reply[done:start], Quote(item=item, start=max(start, done) + shift, end=end + shift)]
        done = end
    return [part for part in (*parts, reply[done:]) if part] if parts else str(reply)
