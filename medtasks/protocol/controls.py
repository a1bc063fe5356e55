"""Controls: the same questions with the input's information removed, replaced, degraded or reworded."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, cycle, islice
from typing import Any

from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.core.item import Item
from medtasks.media.pictures import blank, corrupted
from medtasks.protocol.hooks import Case, Question, Signal

WITHHELD = "(withheld)"

# Each opens a sentence, and its paraphrase leaves the rest of that sentence grammatical and its answer the same.
_PARAPHRASES = {
    "answer with": "Respond with",
    "answer yes": "Respond with yes",
    "answer in": "Respond in",
    "are there": "Would you say that there are",
    "is there": "Would you say that there is",
    "what are": "What would you say are",
    "what is": "What would you say is",
    "where is": "In what place is",
    "which of the following": "Which of these",
    "list the": "Name the",
    "write a": "Compose a",
    "write the": "Compose the",
}
_OPENING = re.compile(rf"(?:^|(?<=[.?] ))({'|'.join(_PARAPHRASES)})\b", re.IGNORECASE | re.ASCII)
_OPTION = re.compile(r"\(?[A-Z][.):] ")
_CHINESE = re.compile(r"[\u4e00-\u9fff]")


def reworded(question: Question) -> Question:
    """Add a neutral opening sentence, and paraphrase common openings. Options and the stated input keep their words."""

    def paraphrased(line: str) -> str:
        return line if _OPTION.match(line) else _OPENING.sub(lambda found: _PARAPHRASES[found[1].lower()], line)

    content = [
        part if isinstance(part, ImageRef | Signal) else "\n".join(map(paraphrased, part.split("\n")))
        for part in question.content
    ]
    first = next((at for at, part in enumerate(content) if isinstance(part, str)), len(content))
    lead = "请看下面的问题。" if _CHINESE.search(question.prompt) else "Here is what I would like to know. "
    return replace(question, content=[*content[:first], lead, *content[first:]], instruction="")


def without_signal(question: Question) -> Question:
    """Withhold the text that states the input."""
    return _with_signals(question, lambda: WITHHELD)


def with_signal_of(question: Question, donor: Question) -> Question:
    """Replace the text that states the input with the donor's."""
    texts = cycle([part for part in donor.content if isinstance(part, Signal)] or [WITHHELD])
    return _with_signals(question, lambda: next(texts))


def blinded(item: Item[Any]) -> Item[Any]:
    """Replace every image with a blank one, the examples' too."""
    return _with_images(item, lambda _: ImageRef.of(blank))


def degraded(item: Item[Any]) -> Item[Any]:
    """Add noise and blur to every image, the examples' too. One image always gets the same noise."""

    def worse(image: ImageRef) -> ImageRef:
        seed = stable_random("corrupt", image.content_digest()).getrandbits(32)
        return ImageRef.of(corrupted, *image.files, original=image.picture, parameters=image.parameters, seed=seed)

    return _with_images(item, worse)


def swapped(item: Item[Any], donor: Item[Any]) -> Item[Any]:
    """Replace an item's own images with the donor's."""
    images = tuple(islice(cycle(donor.images), len(item.images)))
    return replace(
        item,
        images=images,
        contents=tuple(image.files_digest() for image in images),
        credentialed=item.credentialed or donor.credentialed,
        private=item.private or donor.private,
        shareable=item.shareable and donor.shareable,
    )


class Donors:
    """Offers the cases whose images could replace an item's, whatever the seed, limit or shard."""

    def __init__(self, cases: Iterable[Case[Any]]) -> None:
        self._all = list(cases)
        self._by_stratum = defaultdict(list)
        for case in self._all:
            self._by_stratum[case.stratum].append(case)

    def for_case(self, case: Case[Any]) -> Iterator[Case[Any]]:
        """Yield every case, beginning with those of this one's stratum."""
        alike = self._by_stratum[case.stratum]
        start = stable_random("swap", case.key).randrange(len(alike))
        return chain((alike[(start + step) % len(alike)] for step in range(len(alike))), self._all)


def _with_signals(question: Question, text: Callable[[], str]) -> Question:
    return replace(question, content=[text() if isinstance(part, Signal) else part for part in question.content])


def _with_images(item: Item[Any], change: Callable[[ImageRef], ImageRef]) -> Item[Any]:
    examples = tuple(replace(example, images=tuple(map(change, example.images))) for example in item.examples)
    return replace(item, images=tuple(map(change, item.images)), examples=examples)
