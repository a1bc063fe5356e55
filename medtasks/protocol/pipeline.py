"""One task's items. The harness, `export`, `score` and `verify` all get them here."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.item import Item
from medtasks.core.messages import progress
from medtasks.core.notices import Notice
from medtasks.core.options import Options
from medtasks.media import pictures
from medtasks.protocol.builder import ItemBuilder, TrainingSplit
from medtasks.protocol.controls import Donors, blinded, degraded, reworded, swapped
from medtasks.protocol.hooks import Case, Hooks, LabelPrompt, Order, Question, Split
from medtasks.protocol.settings import SPLITS
from medtasks.protocol.setup import Setup, fingerprint, selection_digest
from medtasks.scoring.base import Scorer

_TRIED = 30  # items, to see whether a task shuffles its options


@dataclass(frozen=True)
class Prepared:
    setup: Setup
    items: Sequence[Item[Any]]
    is_own: bool = False  # whether this process's user gave the options, and not a saved file

    def with_notices(self, *notices: Notice) -> Self:
        return replace(self, setup=self.setup.with_notices(*notices))


class Pipeline:
    def __init__(self, hooks: Hooks[Any], scorer: Scorer[Any, Any], split: Split = "test") -> None:
        self.hooks = hooks
        self.scorer = scorer
        self.context = hooks.context
        self.spec = hooks.context.spec
        self._is_export = split != "test"  # of rows to train or validate on, which have no examples
        if self._is_export:
            self.context.common = self.context.common.model_copy(update={"split": split})
        self._split = self.context.common.split
        self._builder = ItemBuilder(hooks, scorer)

    @cached_property
    def cases(self) -> Mapping[str, Case[Any]]:
        """Every case by its id. Ids are hashes, so their order is a fixed shuffle."""
        if self._split not in self.hooks.splits:
            raise OptionError(f"{self.spec.name} has no {self._split} split. It has: {', '.join(self.hooks.splits)}.")
        cases: dict[str, Case[Any]] = {}
        for case in self.hooks.cases(self._split):
            if cases.setdefault(self._builder.id(case), case) is not case:
                raise DataError(f"{self.spec.name}: the data holds {case.key!r} twice. Remove the repeat.")
        if not cases:
            where = f" in {some(sorted(self.context.sources))}" if self.context.sources else ""
            raise DataError(f"{self.spec.name} has no {self._split} items{where}. See docs/data.md.")
        return dict(sorted(cases.items()))

    def first(self, limit: float | None) -> list[str]:
        """Return the ids that `--limit` selects."""
        return list(self.cases)[: limit_to_count(limit, len(self.cases))]

    def prepare(self, ids: Sequence[str], shots: int | None = None) -> Prepared:
        """Return the items with these ids, or this shard's part of them. Every fault in their files is raised here."""
        if shots is not None and shots < 0:
            raise OptionError(f"--num_fewshot {shots} is negative. Give 0 or more.")
        shots = 0 if self._is_export else self.hooks.shots(shots)
        shard = self.context.common.shard
        mine = shard_of({id_: self.cases[id_] for id_ in ids}, shard) if shard else ids
        self._builder.check_ahead(self.cases[id_] for id_ in mine)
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
        if self._split != "test":
            self.context.warn("other_split", f"These are the {SPLITS[self._split]} items, and not the test.")
        if self._split == "test" and not shard:
            training = TrainingSplit(self.hooks, self._builder)
            training.note_overlap([self.cases[item.id] for item in items])
            items = training.with_guesses(self.scorer, items)
        return Prepared(self._setup(ids, items, faults, shots), items, is_own=True)

    @property
    def options(self) -> dict[str, Any]:
        """The value of every option that the task declares."""
        return {name: value for each in self._options for name, value in each.model_dump(mode="json").items()}

    @property
    def _options(self) -> tuple[Options, ...]:
        return self.context.common, self.hooks.options, self.scorer.options

    def exported_id(self, item: Item[Any]) -> str:
        """Return an item's id with what else decides its letters, so that they are never read in another order."""
        if self._split == "train":
            return item.id
        common = self.context.common
        return item.id + f"-seed{common.seed}" * self.order_matters + "-rotate" * (common.control == "rotate")

    @cached_property
    def order_matters(self) -> bool:
        """Whether `seed` changes which letter is right."""
        pairs = ((case, self._orders[id_]) for id_, case in islice(self.cases.items(), _TRIED))
        with suppress(DataError):
            return any(
                self.hooks.question(case, order).gold != self.hooks.question(case, other).gold
                for case, order in pairs
                for other in [replace(order, seed=order.seed + 1)]
            )
        return True

    def untested_ids(self) -> set[str]:
        """Return the ids and source ids of the data's other rows, which one file of predictions may cover too.

        Where another split reuses this one's source ids, as row numbers do, its own are left out: they prove nothing.
        """
        names, own = set(self.hooks.untested_ids()), {case.source_id for case in self.cases.values()}
        for split in set(self.hooks.splits) - {self._split}:
            with suppress(DataError):
                others = {self._builder.id(case): case.source_id or "" for case in self.hooks.cases(split)}
                names.update(others, others.values() if own.isdisjoint(others.values()) else ())
        return names - {""}

    @property
    def is_reworded(self) -> bool:
        return self._builder.wording.is_own

    def label_prompt(self, item: Item[Any], label: str) -> LabelPrompt:
        """Return the wording for one label of an item. Its `question` is the whole prompt, with the images' marks."""
        own = self.hooks.label_prompt(label)
        question = Question((*item.images, f"{own.question} {own.instruction}"), None, instruction=own.instruction)
        question = self._builder.wording.applied(question, label.replace("_", " "))
        question = reworded(question) if self.context.common.control == "reword" else question
        return own._replace(question=question.prompt)

    def _item(self, id_: str, shots: int) -> Item[Any]:
        case, control = self.cases[id_], self.context.common.control
        order = replace(self._orders[id_], rotation=int(control == "rotate"))
        donor = self._donor(case) if control == "swap" else None
        item = self._builder.with_examples(self._builder.item(case, order, donor), case, shots)
        if donor:
            return swapped(item, self._builder.plain(donor))
        return blinded(item) if control == "blind" else degraded(item) if control == "corrupt" else item

    def _donor(self, case: Case[Any]) -> Case[Any]:
        if donor := next(self._builder.unrelated(case, self._donors.for_case(case)), None):
            return donor
        raise OptionError(f"control=swap needs two patients, and {self.spec.name} has one. Use control=blind.")

    @cached_property
    def _orders(self) -> dict[str, Order]:
        turns: Counter[str] = Counter()
        orders = {}
        for id_, case in self.cases.items():
            orders[id_] = Order(self.context.common.seed, case.stratum, turns[case.stratum])
            turns[case.stratum] += 1
        return orders

    @cached_property
    def _donors(self) -> Donors:
        return Donors(self.cases.values())

    def _skip(self, faults: Mapping[str, str], nothing_left: bool) -> None:
        if self.context.common.skip_missing and not nothing_left:
            self.context.note(f"{len(faults):,} items with faulty files were skipped.", stamp="partial")
            return
        listed = some(dict.fromkeys(faults.values()), separator="\n  ")
        remedy = "" if nothing_left else "\nTo go on without them, pass --metadata skip_missing=true."
        raise DataError(f"{self.spec.name}: {len(faults):,} of its items cannot be built.\n  {listed}{remedy}")

    def _note_control(self, items: Sequence[Item[Any]]) -> None:
        control = self.context.common.control
        if control != "none":
            self.context.note(f"This is the {control} control.", stamp="control")
        if control == "corrupt":
            self.context.note(f"Every image had {pictures.CORRUPTION}.")
        if self.is_reworded:
            self.context.note("The prompt is the user's own, so this result is ranked only with others that share it.")
        if control == "rotate" and items and not any(map(self._rotates, items)):
            self.context.note("This task has no options to rotate, so the control equals the plain run.")

    def _rotates(self, item: Item[Any]) -> bool:
        unrotated = self._builder.item(self.cases[item.id], self._orders[item.id])
        return (unrotated.prompt, unrotated.images) != (item.prompt, item.images)

    def _setup(self, ids: Sequence[str], items: Sequence[Item[Any]], skipped: Iterable[str], shots: int) -> Setup:
        context = self.context
        resolved: dict[str, Any] = {
            "data_dir": str(context.root.path),
            "prompt_template": self._builder.wording.template,
        }
        resolved |= {"prompt_file": None, "example_sets": self._builder.example_sets if shots else 0}
        return Setup(
            task=self.spec.model_copy(update={"version": context.version}),
            options=self.options | resolved,
            roles={name: role for each in self._options for name, role in each.roles().items()},
            shots=shots,
            sources={name: context.root.source(name).access for name in sorted(context.sources)},
            total=len(self.cases),
            selection=selection_digest(ids),
            skipped=tuple(skipped),
            fingerprint=fingerprint(items),
            facts=context.facts,
            notices=(*context.notices, *[Notice.of("shard")] * bool(context.common.shard)),
        )


def read_exported_id(name: str) -> tuple[str, dict[str, Any]]:
    """Return the id and the options that `Pipeline.exported_id` joined. Any other name is returned as it is."""
    if not (found := re.fullmatch(r"([0-9a-f]{16})(?:-seed(-?\d{1,30}))?(?:-(rotate))?", name.lower())):
        return name, {}
    return found[1], ({"seed": int(found[2])} if found[2] else {}) | ({"control": found[3]} if found[3] else {})


def limit_to_count(limit: float | None, total: int) -> int:
    """Return the number of items that `--limit` takes. A limit below 1 is a share of them."""
    if limit is None:
        return total
    if not 0 < limit < math.inf:
        raise OptionError(f"--limit {limit:g} selects nothing. Give a number of items, or a share below 1.")
    return min(total, math.ceil(total * limit) if limit < 1 else int(limit))


def shard_of(cases: Mapping[str, Case[Any]], shard: str) -> list[str]:
    """Return the ids in part "I/N". Cases that share an image stay together, so that a back end can encode it once."""
    index, count = map(int, shard.split("/"))
    ids, sizes, taken = list(cases), np.zeros(count, int), []
    for family in sorted(_families(list(cases.values())), key=lambda family: (-len(family), family[0])):
        smallest = sizes.argmin()
        sizes[smallest] += len(family)
        if smallest == index:
            taken += family
    return [ids[position] for position in sorted(taken)]


def _families(cases: Sequence[Case[Any]]) -> list[list[int]]:
    from scipy.cluster.hierarchy import DisjointSet

    families = DisjointSet(range(len(cases)))
    first_to_show: dict[str, int] = {}
    for position, case in enumerate(cases):
        for picture in case.shows:
            families.merge(position, first_to_show.setdefault(picture, position))
    return [sorted(family) for family in families.subsets()]
