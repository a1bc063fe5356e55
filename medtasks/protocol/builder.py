"""Builds an item from a case, with its files checked, its examples, and what the training split tells of it."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from medtasks.core.errors import DataError, OptionError
from medtasks.core.hashing import digest, file_digest, stable_random
from medtasks.core.item import Example, Item, as_text
from medtasks.core.messages import progress
from medtasks.media.images import check_file
from medtasks.protocol.controls import reworded, with_signal_of, without_signal
from medtasks.protocol.hooks import Case, Hooks, Order, Question
from medtasks.protocol.wording import Wording
from medtasks.scoring.base import Scorer
from medtasks.scoring.protocols import FittedBaselines

Checked = dict[Path, str | DataError]  # each file's digest or fault

_READERS = 4  # threads that check files; each may hold one decoded volume
_TRIED, _SLOW = 5, 0.002  # files, and seconds for each


class ItemBuilder:
    def __init__(self, hooks: Hooks[Any], scorer: Scorer[Any, Any], checked: Checked | None = None) -> None:
        """Take the files' digests from `checked`, so that builders which share it read each file once."""
        self._hooks = hooks
        self._context = hooks.context
        self._scorer = scorer
        self._gold = TypeAdapter(scorer.gold_type)
        self._checked = {} if checked is None else checked
        self._is_private = cache(self._context.root.is_private)
        self._terms: dict[tuple[str, ...], tuple[bool, bool]] = {}

    @cached_property
    def wording(self) -> Wording:
        return Wording(self._context.common)

    @property
    def example_sets(self) -> int:
        asked = self._context.common.example_sets
        return self._hooks.example_sets if asked is None else asked

    def id(self, case: Case[Any]) -> str:
        return digest("item", self._context.spec.benchmark, case.key)[:16]

    def check_ahead(self, cases: Iterable[Case[Any]]) -> None:
        """Check the files of many cases. A fault is raised when its case is built."""
        paths = list(dict.fromkeys(path for case in cases for path in case.files if path not in self._checked))
        self._checked.update(zip(paths, progress(_outcomes(paths), "Checking files", len(paths)), strict=True))

    def item(self, case: Case[Any], order: Order, donor: Case[Any] | None = None) -> Item[Any]:
        """Build an item. With a `donor`, the text that states its input is the donor's."""
        digests = list(map(self._digest, case.files))
        plain = self.plain(case)
        gold = self._gold.dump_python(plain.gold, mode="json", exclude=set(self._scorer.unfingerprinted) or None)
        identity = digest(plain.prompt, gold, digests)[:16]
        shown = self._shown(case, order, donor)
        contents = tuple(image.files_digest(self._digest) for image in shown.images)
        return replace(shown, fingerprint=identity, contents=contents)

    def plain(self, case: Case[Any]) -> Item[Any]:
        """Build an item in the task's own order and wording, without checking its files."""
        return self._assembled(case, self._hooks.question(case, Order()))

    def with_examples(self, item: Item[Any], case: Case[Any], shots: int) -> Item[Any]:
        if shots == 0:
            return item
        seed, sets = self._context.common.seed, self.example_sets
        draw = stable_random("examples", seed, stable_random("set", seed, item.id).randrange(sets) if sets else item.id)
        pool = self._hooks.support(case)
        shown: list[Item[Any]] = []
        drawn = (pool[index] for index in _without_replacement(len(pool), draw.randrange))
        for other in self.unrelated(case, drawn):
            shown.append(self._shown(other, Order(seed=draw.getrandbits(32))))
            if len(shown) == shots:
                return self._after(shown, item)
        raise OptionError(
            f"{self._context.spec.name} has {len(shown)} training cases of other patients to show before an item, "
            f"and needs {shots}. Pass --num_fewshot {len(shown)}."
        )

    def unrelated(self, case: Case[Any], others: Iterable[Case[Any]]) -> Iterator[Case[Any]]:
        """Yield those that share no patient or image with `case`, and have sound files."""
        for other in others:
            if other.patient != case.patient and set(case.shows).isdisjoint(other.shows):
                try:
                    contents = set(map(self._digest, other.files))
                except DataError:
                    if not self._context.common.skip_missing:
                        raise
                    self._context.note("Examples or donors with faulty files were passed over.", stamp="partial")
                else:
                    # A release may hold one image under two names, and the copy would give the answer away.
                    if case.pictures or contents.isdisjoint(map(self._digest, case.files)):
                        yield other

    def _after(self, shown: list[Item[Any]], item: Item[Any]) -> Item[Any]:
        lead = self._hooks.after_examples
        examples = (
            Example(
                each.id, each.patient, lead * bool(number) + each.prompt, each.images, as_text(each.target), each.meta
            )
            for number, each in enumerate(shown)
        )
        return replace(
            item,
            prompt=lead + item.prompt,
            examples=tuple(examples),
            credentialed=any(each.credentialed for each in (item, *shown)),
            private=any(each.private for each in (item, *shown)),
            shareable=all(each.shareable for each in (item, *shown)),
        )

    def _shown(self, case: Case[Any], order: Order, donor: Case[Any] | None = None) -> Item[Any]:
        question, control = self._hooks.narrowed(self._hooks.question(case, order)), self._context.common.control
        if control == "masks_only":
            question = self._hooks.masks_only(question)
        elif control == "blind":
            question = without_signal(question)
        elif donor:
            question = with_signal_of(question, self._hooks.question(donor, Order()))
        method = self._context.spec.method
        if not (method == "likelihood" and "labels" in self._scorer.methods):  # each label's question is worded apart
            question = self.wording.applied(question)
        return self._assembled(case, reworded(question) if control == "reword" and method != "embedding" else question)

    def _assembled(self, case: Case[Any], question: Question) -> Item[Any]:
        if case.sources not in self._terms:
            terms = list(map(self._context.root.source, case.sources))
            self._terms[case.sources] = any(t.access == "credentialed" for t in terms), all(t.shareable for t in terms)
        credentialed, shareable = self._terms[case.sources]
        return Item(
            id=self.id(case),
            patient=case.patient,
            prompt=question.prompt,
            images=question.images,
            gold=question.gold,
            target=self._scorer.target(question.gold),
            meta=question.meta,
            credentialed=credentialed,
            shareable=shareable,
            private=any(map(self._is_private, case.sources)),
            source_id=case.source_id,
            attributes=case.attributes,
        )

    def _digest(self, path: Path) -> str:
        if path not in self._checked:
            self._checked[path] = _digest_or_fault(path)
        outcome = self._checked[path]
        if isinstance(outcome, DataError):
            raise DataError(*outcome.args)
        return outcome


def _outcomes(paths: Sequence[Path]) -> Iterator[str | DataError]:
    """Check each file, in threads if the first few take long to decode or to fetch. Threads slow quick ones down."""
    quickest = _SLOW
    for path in paths[:_TRIED]:
        start, outcome = time.perf_counter(), _digest_or_fault(path)
        quickest = min(quickest, time.perf_counter() - start)
        yield outcome
    with ThreadPoolExecutor(_READERS) as pool:
        yield from (map if quickest < _SLOW else pool.map)(_digest_or_fault, paths[_TRIED:])


def _digest_or_fault(path: Path) -> str | DataError:
    try:
        check_file(path)
        return file_digest(path)
    except DataError as error:
        return DataError(*error.args)  # without the traceback, which holds the pixels
    except OSError as error:
        return DataError(f"Cannot read {path}: {error.strerror}. Check its permissions.")


def _without_replacement(count: int, randrange: Callable[[int], int]) -> Iterator[int]:
    """Yield a shuffle of range(count) that costs only as much as is taken from it."""
    seen: set[int] = set()
    while len(seen) < count:
        if (index := randrange(count)) not in seen:
            seen.add(index)
            yield index


class TrainingSplit:
    """A test needs no training data, so a split that is absent or faulty counts as empty."""

    def __init__(self, hooks: Hooks[Any], builder: ItemBuilder) -> None:
        self._hooks = hooks
        self._builder = builder

    def note_overlap(self, tested: Sequence[Case[Any]]) -> None:
        """Record the share of the test images that the training split also shows, going by their files."""
        if not self._hooks.may_overlap or not (training := self._cases()):
            return
        context, images = self._hooks.context, {picture for case in tested for picture in case.shows}
        both = len(images.intersection(picture for case in training for picture in case.shows))
        context.facts["training_overlap"] = {"test_images": len(images), "in_training": both}
        if both:
            context.warn(
                "training_overlap",
                f"{both:,} of the {len(images):,} test images ({both / len(images):.0%}) are in the source's training "
                "split, so a model tuned on that split has seen them.",
            )

    def with_guesses(self, scorer: Scorer[Any, Any], items: list[Item[Any]]) -> list[Item[Any]]:
        """Return the items with the replies of the Scorer's fitted baselines."""
        with self._unrecorded():
            replies = scorer.guesses(self._items(), items) if isinstance(scorer, FittedBaselines) else {}
        if not replies:
            return items
        return [
            replace(item, guesses={name: row[at] for name, row in replies.items()}) for at, item in enumerate(items)
        ]

    def _cases(self) -> Sequence[Case[Any]]:
        with self._unrecorded(), suppress(DataError):
            return self._hooks.training
        return ()

    def _items(self) -> Iterator[Item[Any]]:
        for case in sorted(self._cases(), key=self._builder.id):
            with suppress(DataError):
                yield self._builder.plain(case)

    @contextmanager
    def _unrecorded(self) -> Iterator[None]:
        """Keep what the hooks note while they read the split out of the result, which does not rest on it."""
        context = self._hooks.context
        before = {name: deepcopy(getattr(context, name)) for name in ("sources", "facts", "notices")}
        try:
            yield
        finally:
            vars(context).update(before)
