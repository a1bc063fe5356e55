"""The items that the page has room for, each with its pictures and every model's reply."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat, zip_longest
from typing import NamedTuple, Self

from medtasks.core.messages import progress, say
from medtasks.exchange.public_parts import Disclosed, Row
from medtasks.report.contents import Contents
from medtasks.report.entries import Entry
from medtasks.report.glossary import counted
from medtasks.report.pictures import Omission, Pictures

MOST_ITEMS = 600
MOST_BYTES = 14_000_000  # of the items' markup and pictures
MOST_CHARACTERS = 4000  # of one text
MOST_BOXES = 50
MOST_PICTURES = 32  # of one item

_Rows = Mapping[Entry, Row]  # every model's row for one item


class Answer(NamedTuple):
    entry: Entry
    row: Row
    shown: Disclosed | None
    missed: Sequence[str]


@dataclass(frozen=True)
class Card:
    answers: Sequence[Answer]  # the first is the one whose prompt, gold and pictures are shown
    pictures: Sequence[str | Omission]

    @classmethod
    def of(cls, rows: _Rows, pictures: Pictures) -> Self:
        pairs = sorted(rows.items(), key=lambda pair: pair[1].is_control)
        if not all(row.is_open for row in rows.values()):
            return cls([Answer(entry, row, None, ()) for entry, row in pairs], ())
        answers = [
            Answer(entry, row, _clipped(shown), row.missed) for entry, row in pairs if (shown := row.disclosed())
        ]
        entry, row, shown, _ = answers[0]
        images = zip(shown.images[:MOST_PICTURES], chain(shown.contents, repeat(None)), strict=False) if shown else ()
        return cls(answers, [pictures.draw(ref, entry.outcomes[row.task], contents) for ref, contents in images])

    @property
    def is_disputed(self) -> bool:
        """Whether the models disagree. A control is no model's own answer."""
        return len({row.stance for _, row, *_ in self.answers if not row.is_control}) > 1


@dataclass(frozen=True)
class Browser:
    cards: Sequence[Card]
    markup: Sequence[str]  # of each card
    total: int
    unshareable: int  # of the total

    @classmethod
    def of(cls, contents: Contents, pictures: Pictures, marked_up: Callable[[Card], str], room: int) -> Self:
        """Take items until they fill `room` bytes or `MOST_BYTES`."""
        items: dict[object, dict[Entry, Row]] = defaultdict(dict)
        for entry, row in contents.rows:
            items[row.key][entry] = row
        cards, markup, left = [], [], min(room, MOST_BYTES)
        for rows in progress(list(islice(_varied(items.values()), MOST_ITEMS)), "Drawing items"):
            text = marked_up(card := Card.of(rows, pictures))
            if (left := left - len(text.encode())) < 0:
                break
            cards.append(card)
            markup.append(text)
        unshareable = sum(not all(row.is_shareable for row in rows.values()) for rows in items.values())
        browser = cls(cards, markup, len(items), unshareable)
        for sentence in browser.omissions:
            say(f"medtasks: {sentence}")
        return browser

    @property
    def omissions(self) -> list[str]:
        """How many pictures are left out, for each reason."""
        reasons = Counter(each for card in self.cards for each in card.pictures if isinstance(each, Omission))
        return [f"The page leaves out {counted(count, 'picture')}: {why.value}." for why, count in reasons.items()]

    @property
    def missed(self) -> dict[str, list[str]]:
        """The labels that some model misses in each task."""
        found: dict[str, set[str]] = defaultdict(set)
        for answer in (answer for card in self.cards for answer in card.answers if answer.missed):
            found[answer.row.task].update(answer.missed)
        return {task: sorted(labels) for task, labels in sorted(found.items())}


def _varied(items: Iterable[_Rows]) -> Iterator[_Rows]:
    """Take the tasks in turn, and in each its kinds of item in turn. Items with nothing to show come last."""
    shown: dict[str, list[_Rows]] = defaultdict(list)
    withheld: dict[str, list[_Rows]] = defaultdict(list)
    for rows in items:  # in the order of their ids, which are hashes
        (shown if all(row.is_open for row in rows.values()) else withheld)[_first(rows).task].append(rows)
    return chain.from_iterable(_in_turns(map(_by_kind, tasks.values())) for tasks in (shown, withheld))


def _by_kind(items: Sequence[_Rows]) -> Iterator[_Rows]:
    """An item's kind is its verdicts and its rarest label, so that disagreements and rare labels appear."""
    labels = [_first(rows).labels for rows in items]
    frequency, kinds = Counter(chain.from_iterable(labels)), defaultdict(list)
    is_class = len(frequency) < len(items) / 2  # and not each question's own answer
    for rows, own in zip(items, labels, strict=True):
        rarest = min(own, key=frequency.__getitem__, default=None) if is_class else None
        kinds[frozenset(row.verdict for row in rows.values()), rarest].append(rows)
    return _in_turns(kinds.values())


def _first(rows: _Rows) -> Row:
    return next(iter(rows.values()))


def _in_turns(queues: Iterable[Iterable[_Rows]]) -> Iterator[_Rows]:
    return filter(None, chain.from_iterable(zip_longest(*queues)))


def _clipped(shown: Disclosed) -> Disclosed:
    def clipped(text: str) -> str:
        more = len(text) - MOST_CHARACTERS
        return f"{text[:MOST_CHARACTERS]}… ({more:,} more characters)" if more > 0 else text

    prompt, reply, answer, gold = map(clipped, (shown.prompt, shown.reply, shown.answer, shown.gold))
    boxes = shown.answer_boxes[:MOST_BOXES]
    return replace(shown, prompt=prompt, reply=reply, answer=answer, gold=gold, answer_boxes=boxes)
