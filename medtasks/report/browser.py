"""Every item with each model's reply, as the data that the page's script filters and lays out."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import chain, repeat
from typing import Any

from medtasks.core.messages import progress, say
from medtasks.exchange.public_parts import Disclosed, Row
from medtasks.parsing.reasoning import final_answer
from medtasks.report.contents import Contents, Entry
from medtasks.report.glossary import counted, grouped, words
from medtasks.report.pictures import Omission, Pictures

MOST_CHARACTERS = 4000  # of one text
ALL_CHARACTERS = 30_000_000  # of all the replies, which are cut shorter where they are many
FEWEST_CHARACTERS = 500
MOST_BOXES = 50
MOST_PICTURES = 32  # of one item

Card = dict[str, Any]  # page.js reads its fields; an empty one is left out


class Browser:
    def __init__(self, contents: Contents, pictures: Pictures) -> None:
        items: dict[object, dict[Entry, Row]] = defaultdict(dict)
        for entry, row in sorted(contents.rows, key=lambda pair: pair[1].is_control):
            items[row.key][entry] = row
        room = min(MOST_CHARACTERS, max(FEWEST_CHARACTERS, ALL_CHARACTERS // (len(contents.rows) or 1)))
        self.prompts: dict[str, int] = {}  # cards name them by position, since many share one
        self.cards = [_card(rows, room, self.prompts) for rows in progress(items.values(), "Listing items")]
        self.unshareable = sum(not all(row.is_shareable for row in rows.values()) for rows in items.values())
        found = pictures.addresses([each for card in self.cards for each in card.get("pictures", ())])
        shown = (each if isinstance(each, str) else {"omitted": each.value} for each in found)
        for card in (card for card in self.cards if "pictures" in card):
            card["pictures"] = [next(shown) for _ in card["pictures"]]
        self.folder = pictures.folder.name if pictures.folder.exists() else ""  # if they are not in the page
        reasons = Counter(each.value for each in found if isinstance(each, Omission))
        self.omissions = [f"The page leaves out {counted(count, 'picture')}: {why}." for why, count in reasons.items()]
        for sentence in self.omissions:
            say(f"medtasks: {sentence}")
        missed = {(card["task"], each) for card in self.cards for r in card["replies"] for each in r.get("missed", ())}
        self.missed = grouped(sorted(missed))  # the labels that some model misses in each task


def _card(rows: Mapping[Entry, Row], room: int, prompts: dict[str, int]) -> Card:
    """Return one item. Its prompt, gold and pictures are those of the first row."""
    entry, first = next(iter(rows.items()))
    item = first.disclosed if all(row.is_open for row in rows.values()) else None
    card: Card = {"task": first.task, "id": first.id, "replies": [_reply(*each, item, room) for each in rows.items()]}
    card["disputed"] = len(rows) > 1 and len({row.stance for row in rows.values() if not row.is_control}) > 1
    if item is None:
        return _filled(card)
    facts = (f"{name} {value if isinstance(value, str) else f'{value:g}'}" for name, value in item.attributes.items())
    images = zip(item.images[:MOST_PICTURES], chain(item.contents, repeat(None)), strict=False)
    card |= {
        "source_id": item.source_id,
        "facts": [f"patient {item.patient}", *facts],
        "examples": item.examples,
        "gold": _clipped(item.gold, MOST_CHARACTERS),
        "boxes": item.gold_boxes,
        "pictures": [(ref, entry.outcomes[first.task], contents) for ref, contents in images],
    }
    return _filled(card) | {"prompt": prompts.setdefault(_clipped(item.prompt, MOST_CHARACTERS), len(prompts))}


def _reply(entry: Entry, row: Row, item: Disclosed | None, room: int) -> Card:
    outcome, verdict = entry.outcomes[row.task], row.verdict
    reply: Card = {"verdict": verdict, "control": row.is_control}
    reply["ending"] = {"length": "truncated", "refused": "refused"}.get(row.finish)
    if verdict == "graded" or (item and item.gold_boxes) or outcome.assessment.outside:
        scores = {outcome.metric(name): value for name, value in row.scores.items()}
        reply["scores"] = " · ".join(f"{metric.label} {metric.text(value)}" for metric, value in scores.items())
    if item and (shown := row.disclosed):
        final = final_answer(shown.reply) or ""
        has_thought = len(shown.reply) - len(final) > 40  # more than a few control tokens
        is_plain = shown.answer == final or len(shown.answer) >= 200
        errors = {"Missed": () if shown.named_class else shown.missed, "Wrongly called": shown.added}
        reply |= {
            "reason": " ".join(f"{kind}: {', '.join(map(words, each))}." for kind, each in errors.items() if each),
            "missed": shown.missed,
            "text": _clipped(final if has_thought else shown.reply, room),
            "thought": _clipped(shown.reply, room) * has_thought,
            "answer": "" if is_plain else shown.answer,
            "boxes": shown.answer_boxes[:MOST_BOXES] if shown.images == item.images else (),
            "other_pictures": shown.images != item.images,
        }
        if (shown.prompt, shown.gold) != (item.prompt, item.gold):
            reply["own"] = _clipped(f"Gold: {shown.gold}\n\n{shown.prompt}", room)
    return _filled(reply) | {"model": entry.number}


def _filled(card: Card) -> Card:
    return {name: value for name, value in card.items() if value}


def _clipped(text: str, room: int) -> str:
    return f"{text[:room]}… ({len(text) - room:,} more characters)" if len(text) > room else text
