"""Chooses items so that no label or patient drowns the others, and so that the options give no clue."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice, zip_longest
from statistics import median_low
from typing import Generic, TypeVar

import numpy as np

from medtasks.core.hashing import stable_random

T = TypeVar("T")

MAX_ITEMS = 4040  # in each split of a triplet: a fifth of the paper's 20,200


def in_turns(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield one from each group, then a second from each, and so on. Every prefix is as even as they allow."""
    return (thing for turn in zip_longest(*groups) for thing in turn if thing is not None)


def balanced(by_label: Mapping[str, Sequence[T]], patient: Callable[[T], str]) -> list[tuple[str, T]]:
    """Return each label's quota of things, with that label."""
    most = quota(by_label)
    queues = ([(label, t) for t in spread(label, by_label[label], patient)[:most]] for label in sorted(by_label))
    return list(islice(in_turns(queues), MAX_ITEMS))


def quota(by_label: Mapping[str, Sequence[T]]) -> int:
    """Return the median label's count. Cutting down to the rarest would leave next to nothing of a small release."""
    return median_low([len(things) for things in by_label.values() if things] or [0])


def spread(label: str, things: Sequence[T], patient: Callable[[T], str]) -> list[T]:
    """Return a fixed shuffle that takes from every patient before it returns to one."""
    shuffled = stable_random("balance", label).sample(things, len(things))
    visits: Counter[str] = Counter()

    def visit(thing: T) -> int:
        visits[patient(thing)] += 1
        return visits[patient(thing)]

    return sorted(shuffled, key=visit)


OPTIONS = 4
_REPEATS = 4  # of one image with one answer. Images with a single finding are scarce, and every quartet needs some.
Asked = tuple[T, str, tuple[str, ...]]  # an image, the label that is right, and those that are wrong


class _Stock(Generic[T]):
    """The images that show one label."""

    def __init__(self, images: Sequence[T], absent: Callable[[T], Sequence[str]]) -> None:
        self.images = images
        patterns: dict[Sequence[str], int] = {}
        self._pattern = np.array([patterns.setdefault(absent(image), len(patterns)) for image in images])
        self._lacks = {label: np.array([label in each for each in patterns]) for label in set().union(*patterns)}
        self.asked = np.zeros(len(images), int)

    def find(self, wrong: Sequence[str], repeats: int) -> int | None:
        """Return the least used image that surely lacks these labels, if it was used fewer than `repeats` times."""
        if not all(label in self._lacks for label in wrong):
            return None
        fits = np.all([self._lacks[label] for label in wrong], axis=0)[self._pattern]
        asked = np.where(fits, self.asked, repeats)
        return int(asked.argmin()) if asked.min() < repeats else None


def four_option_questions(
    by_label: Mapping[str, Sequence[T]],
    absent: Callable[[T], Sequence[str]],
    patient: Callable[[T], str],
    name: Callable[[T], str],
) -> tuple[list[Asked[T]], bool]:
    """Return questions about images with several labels, and whether there were enough labels to make them in fours.

    A common finding is seldom surely absent, so with wrong options drawn for each image alone, the commonest
    option is usually right. Four questions therefore share the same four labels, each of which is right for one image.
    """
    if asked := list(quartets(by_label, absent, patient)):
        return asked, True
    return [
        (image, label, tuple(stable_random("wrong", name(image), label).sample(absent(image), OPTIONS - 1)))
        for label, image in balanced(by_label, patient)
    ], False


def quartets(
    by_label: Mapping[str, Sequence[T]], absent: Callable[[T], Sequence[str]], patient: Callable[[T], str]
) -> Iterator[Asked[T]]:
    """Yield the questions. The labels that were right least often go next, and none exceeds its quota."""
    labels, most = sorted(by_label), quota(by_label)
    stocks = {label: _Stock(spread(label, by_label[label], patient), absent) for label in labels}
    sets = list(combinations(range(len(labels)), OPTIONS))
    stable_random("quartets").shuffle(sets)
    uses = np.zeros(len(labels), int)
    for repeats in range(1, _REPEATS + 1):
        live = np.array(sets, int).reshape(-1, OPTIONS)
        while len(live := live[(uses[live] < most).all(axis=1)]) and uses.sum() + OPTIONS <= MAX_ITEMS:
            best = int((uses[live] ** 2).sum(axis=1).argmin())
            if quartet := _take(stocks, [labels[index] for index in live[best]], repeats):
                uses[live[best]] += 1
                yield from quartet
            else:
                live = np.delete(live, best, axis=0)


def _take(stocks: Mapping[str, _Stock[T]], offered: Sequence[str], repeats: int) -> list[Asked[T]]:
    """Return a question for each label, or none at all."""
    found = []
    for label in offered:
        wrong = tuple(other for other in offered if other != label)
        if (index := stocks[label].find(wrong, repeats)) is None:
            return []
        found.append((index, label, wrong))
    for index, label, _ in found:
        stocks[label].asked[index] += 1
    return [(stocks[label].images[index], label, wrong) for index, label, wrong in found]
