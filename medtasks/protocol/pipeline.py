"""One task's items. The harness, `export`, `score` and `verify` all get them here."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import TypeAdapter

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.hashing import digest, file_digest, stable_random
from medtasks.core.item import Example, Item, as_text
from medtasks.core.messages import progress
from medtasks.core.notices import Notice
from medtasks.media import pictures
from medtasks.media.images import check_file
from medtasks.protocol.controls import Wording, blinded, degraded, reworded, swapped, with_signal_of
from medtasks.protocol.hooks import Case, Hooks, LabelPrompt, Order, Question
from medtasks.protocol.setup import Setup, fingerprint, selection_digest
from medtasks.protocol.spec import SPLITS, Control, Split
from medtasks.scoring.base import Scorer
from medtasks.scoring.protocols import FittedBaselines

Checked = dict[Path, str | DataError]  # each file's digest or fault

_TRIED = 30  # items, to see whether a task shuffles its options
_READERS = 4  # threads that check files; each may hold one decoded volume
_TIMED, _SLOW = 5, 0.002  # files, and seconds for each
_QUICK_BATCH = 64  # files that a thread takes at once, where each takes less than that
_EXPORTED_ID = re.compile(
    r"(?P<id>[0-9a-f]{16})(-seed(?P<seed>-?\d{1,30}))?"
    rf"(-(?P<control>{'|'.join(get_args(Control))}))?(-shots(?P<shots>\d{{1,3}}))?"
)


@dataclass(frozen=True)
class Prepared:
    setup: Setup
    items: Sequence[Item[Any]]
    is_own: bool = False  # whether this process's user gave the options, and not a saved file

    def with_notices(self, *notices: Notice) -> Self:
        return replace(self, setup=self.setup.with_notices(*notices))


class Pipeline:
    """Selects a task's cases, builds their items, and records how they were prepared."""

    def __init__(self, hooks: Hooks[Any], scorer: Scorer[Any, Any], split: Split = "test") -> None:
        self.hooks = hooks
        self.scorer = scorer
        self.context = hooks.context
        self.spec = hooks.context.spec
        self._is_export = split != "test"  # of rows to train or validate on, which have no examples
        if self._is_export:
            self.context.common = self.context.common.model_copy(update={"split": split})
        self._common = self.context.common
        self._builder = ItemBuilder(hooks, scorer)

    @cached_property
    def cases(self) -> Mapping[str, Case[Any]]:
        """Every case by its id. Ids are hashes, so their order is a fixed shuffle."""
        if (split := self._common.split) not in self.hooks.splits:
            raise OptionError(f"{self.spec.name} has no {split} split. It has: {', '.join(self.hooks.splits)}.")
        cases: dict[str, Case[Any]] = {}
        for case in self.hooks.cases(split):
            if cases.setdefault(self._builder.id(case), case) is not case:
                raise DataError(f"{self.spec.name}: the data holds {case.key!r} twice. Remove the repeat.")
        if not cases:
            where = f" in {some(sorted(self.context.sources))}" if self.context.sources else ""
            raise DataError(f"{self.spec.name} has no {split} items{where}. See docs/data.md.")
        return dict(sorted(cases.items()))

    @property
    def options(self) -> dict[str, Any]:
        """The value of every option that the task declares."""
        declared = self._common, self.hooks.options, self.scorer.options
        return {name: value for each in declared for name, value in each.model_dump(mode="json").items()}

    @property
    def is_reworded(self) -> bool:
        return self._builder.wording.is_own

    def first(self, limit: float | None) -> list[str]:
        """Return the ids that `--limit` selects."""
        return list(self.cases)[: limit_to_count(limit, len(self.cases))]

    def prepare(self, ids: Sequence[str], shots: int | None = None, decode: bool = True) -> Prepared:
        """Return the items with these ids, or this shard's part of them. Every fault in their files is raised here.

        Without `decode`, files are only hashed, for a caller who compares them with ones that were found sound.
        """
        if shots is not None and shots < 0:
            raise OptionError(f"--num_fewshot {shots} is negative. Give 0 or more.")
        shots = 0 if self._is_export else self.hooks.shots(shots)
        shard, split = self._common.shard, self._common.split
        mine = shard_of({id_: self.cases[id_] for id_ in ids}, shard) if shard else ids
        self._builder.check_ahead((self.cases[id_] for id_ in mine), decode)
        items, faults = [], {}
        for id_ in progress(mine, f"Building {self.spec.name}"):
            try:
                items.append(self._item(id_, shots))
            except DataError as error:
                faults[id_] = str(error)
        if faults:
            self._skip(faults, nothing_left=not items and not shard)
        if len(ids) < len(self.cases):
            self.context.note(f"Only {len(ids):,} of the task's {len(self.cases):,} items were run.", stamp="limited")
        if (chosen := set(ids)) != set(islice(self.cases, len(ids))):
            self.context.facts["positions"] = [at for at, id_ in enumerate(self.cases) if id_ in chosen]
        self._note_control(items)
        if split != "test":
            self.context.warn("other_split", f"These are the {SPLITS[split]} items, and not the test.")
        elif not shard:
            self._note_overlap(items)
            items = self._with_guesses(items)
        return Prepared(self._setup(ids, items, faults, shots), items, is_own=True)

    def exported_id(self, item: Item[Any]) -> str:
        """Return an item's id with its seed, control and shots, so that a reply to it is never scored under others."""
        common, shots, parts = self._common, len(item.examples), [item.id]
        if common.split == "train":
            return item.id
        if self.order_matters:
            parts.append(f"seed{common.seed}")
        if common.control != "none":
            parts.append(common.control)
        if shots != self.spec.shots:
            parts.append(f"shots{shots}")
        return "-".join(parts)

    @cached_property
    def order_matters(self) -> bool:
        """Whether `seed` changes which letter is right."""
        with suppress(DataError):
            for id_, case in islice(self.cases.items(), _TRIED):
                order = self._orders[id_]
                reseeded = replace(order, seed=order.seed + 1)
                if self.hooks.question(case, order).gold != self.hooks.question(case, reseeded).gold:
                    return True
            return False
        return True

    def untested_ids(self) -> set[str]:
        """Return the ids and source ids of the data's other rows, which one file of predictions may cover too.

        Where another split reuses this one's source ids, as row numbers do, its own are left out: they prove nothing.
        """
        names, own = set(self.hooks.untested_ids()), {case.source_id for case in self.cases.values()}
        for split in set(self.hooks.splits) - {self._common.split}:
            with suppress(DataError):
                others = {self._builder.id(case): case.source_id or "" for case in self.hooks.cases(split)}
                names.update(others, others.values() if own.isdisjoint(others.values()) else ())
        return names - {""}

    def label_prompt(self, item: Item[Any], label: str) -> LabelPrompt:
        """Return the wording for one label of an item. Its `question` is the whole prompt, with the images' marks."""
        own = self.hooks.label_prompt(label)
        question = Question((*item.images, f"{own.question} {own.instruction}"), None, instruction=own.instruction)
        question = self._builder.wording.applied(question, label.replace("_", " "))
        question = reworded(question) if self._common.control == "reword" else question
        return own._replace(question=question.prompt)

    @cached_property
    def _strata(self) -> dict[str, list[str]]:
        """The ids in each stratum."""
        strata = defaultdict(list)
        for id_, case in self.cases.items():
            strata[case.stratum].append(id_)
        return strata

    @cached_property
    def _orders(self) -> dict[str, Order]:
        seed, strata = self._common.seed, self._strata.items()
        return {id_: Order(seed, stratum, turn) for stratum, ids in strata for turn, id_ in enumerate(ids)}

    def _item(self, id_: str, shots: int) -> Item[Any]:
        case, control = self.cases[id_], self._common.control
        order = replace(self._orders[id_], rotation=1) if control == "rotate" else self._orders[id_]
        donor = self._donor(case) if control == "swap" else None
        item = self._builder.with_examples(self._builder.item(case, order, donor), case, shots)
        if donor:
            return swapped(item, self._builder.plain(donor))
        return blinded(item) if control == "blind" else degraded(item) if control == "corrupt" else item

    def _donor(self, case: Case[Any]) -> Case[Any]:
        """Return the case whose input replaces this one's, whatever the seed, limit or shard. Its stratum is first."""
        alike = self._strata[case.stratum]
        start = stable_random("swap", case.key).randrange(len(alike))
        offered = chain((alike[(start + step) % len(alike)] for step in range(len(alike))), self.cases)
        if donor := next(self._builder.unrelated(case, (self.cases[id_] for id_ in offered)), None):
            return donor
        raise OptionError(f"control=swap needs two patients, and {self.spec.name} has one. Use control=blind.")

    def _skip(self, faults: Mapping[str, str], nothing_left: bool) -> None:
        if self._common.skip_missing and not nothing_left:
            self.context.note(f"{len(faults):,} items with faulty files were skipped.", stamp="partial")
            return
        listed = some(dict.fromkeys(faults.values()), separator="\n  ")
        remedy = "" if nothing_left else "\nTo go on without them, pass --metadata skip_missing=true."
        raise DataError(f"{self.spec.name}: {len(faults):,} of its items cannot be built.\n  {listed}{remedy}")

    def _note_control(self, items: Sequence[Item[Any]]) -> None:
        def rotates(item: Item[Any]) -> bool:
            unrotated = self._builder.item(self.cases[item.id], self._orders[item.id])
            return (unrotated.prompt, unrotated.images) != (item.prompt, item.images)

        if (control := self._common.control) != "none":
            self.context.note(f"This is the {control} control.", stamp="control")
        if control == "corrupt":
            self.context.note(f"Every image had {pictures.CORRUPTION}.")
        if self.is_reworded:
            self.context.note("The prompt is the user's own, so this result is ranked only with others that share it.")
        if control == "rotate" and items and not any(map(rotates, items)):
            self.context.note("This task has no options to rotate, so the control equals the plain run.")

    def _note_overlap(self, items: Sequence[Item[Any]]) -> None:
        """Record the share of the test images that the training split also shows, going by their files."""
        if not self.hooks.may_overlap or not (training := self._training_cases()):
            return
        images = {picture for item in items for picture in self.cases[item.id].shows}
        both = len(images.intersection(picture for case in training for picture in case.shows))
        self.context.facts["training_overlap"] = {"test_images": len(images), "in_training": both}
        if both:
            self.context.warn(
                "training_overlap",
                f"{both:,} of the {len(images):,} test images ({both / len(images):.0%}) are in the source's training "
                "split, so a model tuned on that split has seen them.",
            )

    def _with_guesses(self, items: list[Item[Any]]) -> list[Item[Any]]:
        """Return the items with the replies of the Scorer's fitted baselines."""

        def training_items() -> Iterator[Item[Any]]:
            for case in sorted(self._training_cases(), key=self._builder.id):
                with suppress(DataError):
                    yield self._builder.plain(case)

        with self._unrecorded():
            replies = self.scorer.guesses(training_items(), items) if isinstance(self.scorer, FittedBaselines) else {}
        if not replies:
            return items
        return [
            replace(item, guesses={name: row[at] for name, row in replies.items()}) for at, item in enumerate(items)
        ]

    def _training_cases(self) -> Sequence[Case[Any]]:
        """A test needs no training data, so a split that is absent or faulty counts as empty."""
        with self._unrecorded(), suppress(DataError):
            return self.hooks.training
        return ()

    @contextmanager
    def _unrecorded(self) -> Iterator[None]:
        """Keep what the hooks note while they read the training split out of the result, which does not rest on it."""
        before = {name: deepcopy(getattr(self.context, name)) for name in ("sources", "facts", "notices")}
        try:
            yield
        finally:
            vars(self.context).update(before)

    def _setup(self, ids: Sequence[str], items: Sequence[Item[Any]], skipped: Iterable[str], shots: int) -> Setup:
        context = self.context
        resolved = {
            "data_dir": str(context.root.path),
            "prompt_template": self._builder.wording.template,
            "prompt_file": None,
            "example_sets": self._builder.example_sets if shots else 0,
        }
        return Setup(
            task=self.spec.model_copy(update={"version": context.version}),
            options=self.options | resolved,
            roles=self._common.roles() | self.hooks.options.roles() | self.scorer.options.roles(),
            shots=shots,
            sources={name: context.root.source(name).access for name in sorted(context.sources)},
            total=len(self.cases),
            selection=selection_digest(ids),
            skipped=tuple(skipped),
            fingerprint=fingerprint(items),
            facts=context.facts,
            notices=(*context.notices, *[Notice.of("shard")] * bool(self._common.shard)),
        )


def read_exported_id(name: str) -> tuple[str, dict[str, Any]]:
    """Return the id and the settings that `Pipeline.exported_id` joined. Any other name is returned as it is."""
    if not (found := _EXPORTED_ID.fullmatch(name.lower())):
        return name, {}
    kinds = {"seed": int, "control": str, "shots": int}
    return found["id"], {key: kind(found[key]) for key, kind in kinds.items() if found[key]}


def limit_to_count(limit: float | None, total: int) -> int:
    """Return the number of items that `--limit` takes. A limit below 1 is a share of them."""
    if limit is None:
        return total
    if not 0 < limit < math.inf:
        raise OptionError(f"--limit {limit:g} selects nothing. Give a number of items, or a share below 1.")
    return min(total, math.ceil(total * limit) if limit < 1 else int(limit))


def shard_of(cases: Mapping[str, Case[Any]], shard: str) -> list[str]:
    """Return the ids in part "I/N". Cases that share an image stay together, so that a back end can encode it once."""
    from scipy.cluster.hierarchy import DisjointSet

    families = DisjointSet(range(len(cases)))
    first_to_show: dict[str, int] = {}
    for position, case in enumerate(cases.values()):
        for picture in case.shows:
            families.merge(position, first_to_show.setdefault(picture, position))
    index, count = map(int, shard.split("/"))
    parts: list[set[int]] = [set() for _ in range(count)]
    for family in sorted(families.subsets(), key=lambda family: (-len(family), min(family))):
        min(parts, key=len).update(family)
    return [id_ for position, id_ in enumerate(cases) if position in parts[index]]


class ItemBuilder:
    """Builds an item from a case, with its files checked and its examples before it."""

    def __init__(self, hooks: Hooks[Any], scorer: Scorer[Any, Any], checked: Checked | None = None) -> None:
        """Take the files' digests from `checked`, so that builders which share it read each file once."""
        self._hooks = hooks
        self._context = hooks.context
        self._scorer = scorer
        self._gold = TypeAdapter(scorer.gold_type)
        self._checked = {} if checked is None else checked
        self._terms = cache(self._terms_of)

    @cached_property
    def wording(self) -> Wording:
        return Wording(self._context.common)

    @property
    def example_sets(self) -> int:
        asked = self._context.common.example_sets
        return self._hooks.example_sets if asked is None else asked

    def id(self, case: Case[Any]) -> str:
        return digest("item", self._context.spec.benchmark, case.key)[:16]

    def check_ahead(self, cases: Iterable[Case[Any]], decode: bool = True) -> None:
        """Check the files of many cases. A fault is raised when its case is built."""
        paths = list(dict.fromkeys(path for case in cases for path in case.files if path not in self._checked))
        self._checked.update(zip(paths, progress(_outcomes(paths, decode), "Checking files", len(paths)), strict=True))

    def item(self, case: Case[Any], order: Order, donor: Case[Any] | None = None) -> Item[Any]:
        """Build an item. With a `donor`, the text that states its input is the donor's."""
        digests = list(map(self._digest, case.files))
        plain = self._hooks.question(case, Order())
        gold = self._gold.dump_python(plain.gold, mode="json", exclude=set(self._scorer.unfingerprinted) or None)
        shown = self._shown(case, order, donor)
        contents = tuple(image.files_digest(self._digest) for image in shown.images)
        return self._assembled(case, shown, fingerprint=digest(plain.prompt, gold, digests)[:16], contents=contents)

    def plain(self, case: Case[Any]) -> Item[Any]:
        """Build an item in the task's own order and wording, without checking its files."""
        return self._assembled(case, self._hooks.question(case, Order()))

    def with_examples(self, item: Item[Any], case: Case[Any], shots: int) -> Item[Any]:
        if shots == 0:
            return item
        seed, sets = self._context.common.seed, self.example_sets
        draw = stable_random("examples", seed, stable_random("set", seed, item.id).randrange(sets) if sets else item.id)
        pool, lead, examples = self._hooks.support(case), self._hooks.after_examples, list[Example]()
        drawn = (pool[index] for index in _without_replacement(len(pool), draw.randrange))
        for other in islice(self.unrelated(case, drawn), shots):
            solved = self._assembled(other, self._shown(other, Order(seed=draw.getrandbits(32))))
            prompt, answer = lead + solved.prompt if examples else solved.prompt, as_text(solved.target)
            examples.append(Example(solved.id, solved.patient, prompt, solved.images, answer, solved.meta))
            item = item.under_terms_of(solved)
        if len(examples) < shots:
            raise OptionError(
                f"{self._context.spec.name} has {len(examples)} training cases of other patients to show before an "
                f"item, and needs {shots}. Pass --num_fewshot {len(examples)}."
            )
        return replace(item, prompt=lead + item.prompt, examples=tuple(examples))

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

    def _shown(self, case: Case[Any], order: Order, donor: Case[Any] | None = None) -> Question:
        question, control = self._hooks.narrowed(self._hooks.question(case, order)), self._context.common.control
        if control == "masks_only":
            question = self._hooks.masks_only(question)
        elif control == "blind" or donor:
            question = with_signal_of(question, self._hooks.question(donor, Order()) if donor else None)
        method = self._context.spec.method
        if not (method == "likelihood" and "labels" in self._scorer.methods):  # each label's question is worded apart
            question = self.wording.applied(question)
        return reworded(question) if control == "reword" and method != "embedding" else question

    def _assembled(self, case: Case[Any], question: Question, **digests: Any) -> Item[Any]:
        return Item(
            id=self.id(case),
            patient=case.patient,
            prompt=question.prompt,
            images=question.images,
            gold=question.gold,
            target=self._scorer.target(question.gold),
            meta=question.meta,
            source_id=case.source_id,
            attributes=case.attributes,
            **self._terms(case.sources),
            **digests,
        )

    def _terms_of(self, sources: tuple[str, ...]) -> dict[str, Any]:
        root = self._context.root
        return {
            "credentialed": any(root.source(name).access == "credentialed" for name in sources),
            "shareable": all(root.source(name).shareable for name in sources),
            "private": any(map(root.is_private, sources)),
        }

    def _digest(self, path: Path) -> str:
        if path not in self._checked:
            self._checked[path] = _digest_or_fault(path)
        if isinstance(outcome := self._checked[path], DataError):
            raise DataError(*outcome.args)
        return outcome


def _outcomes(paths: Sequence[Path], decode: bool) -> Iterator[str | DataError]:
    """Check each file in threads, unless the first few are quick to decode: threads slow such ones down."""
    check, quickest = partial(_digest_or_fault, decode=decode), _SLOW
    for path in paths[:_TIMED]:
        start = time.perf_counter()
        yield check(path)
        quickest = min(quickest, time.perf_counter() - start)
    size = 1 if quickest == _SLOW else _QUICK_BATCH
    batches = (paths[at : at + size] for at in range(_TIMED, len(paths), size))
    with ThreadPoolExecutor(1 if decode and quickest < _SLOW else _READERS) as pool:
        yield from chain.from_iterable(pool.map(lambda batch: list(map(check, batch)), batches))


def _digest_or_fault(path: Path, decode: bool = True) -> str | DataError:
    try:
        if decode or not path.is_file():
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
