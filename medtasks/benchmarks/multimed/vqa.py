"""Medical VQA on one set or on whichever of three are present, and on an organ that no example shows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from medtasks.benchmarks.common import Names, check_count, grouped, short_question
from medtasks.benchmarks.questions import READERS, question_cases
from medtasks.core.errors import NoItemsError, OptionError, some
from medtasks.core.images import ImageRef
from medtasks.core.options import Options, option
from medtasks.media import load_image
from medtasks.protocol.hooks import Case, Context, Hooks, Order, Question, Split
from medtasks.protocol.setup import part_heading
from medtasks.scoring.short_answer import ShortAnswer
from medtasks.sources.questions import Asked, is_hub_copy

_TEST_QUESTIONS = {"vqa_rad": 451, "slake": 1_061, "path_vqa": 6_719}


class MedicalVqa(Hooks[Asked]):
    def __init__(self, context: Context, options: Any) -> None:
        super().__init__(context, options)
        sets = set(context.spec.sources)
        self.splits = ("train", "test") if sets == {"vqa_rad"} else ("train", "val", "test")
        self.may_overlap = sets != {"path_vqa"}  # which is split by image, and costly to list

    def cases(self, split: Split) -> Iterable[Case[Asked]]:
        cases = list(self._read(split))
        if split == "test":
            self._name_sets(cases)
        return cases

    def question(self, case: Case[Asked], order: Order) -> Question:
        asked, [source] = case.record, case.sources
        gold = ShortAnswer(asked.question, asked.answer, asked.closed, source)
        organ = {"organ": asked.organ} if asked.organ else {}
        return short_question([ImageRef.of(load_image, asked.path)], gold, **organ)

    def support(self, case: Case[Asked]) -> Sequence[Case[Asked]]:
        """Return the training cases of the item's set, since each set has its own style of answer."""
        return self._training_by_set.get(case.stratum, self.training)

    def _present(self) -> list[str]:
        sources, root = self.context.spec.sources, self.context.root
        if not any(map(root.has, sources)):
            some_of = f"{self.context.spec.name} needs one or more of its sets. " if len(sources) > 1 else ""
            raise NoItemsError(some_of + root.directions(*sources))
        return list(filter(root.has, sources))

    def _read(self, split: Split) -> Iterator[Case[Asked]]:
        for source in self._present():
            questions = list(READERS[source](self.context.folder(source), split))
            if split == "test":
                check_count(self.context, f"test questions in {source}", len(questions), _TEST_QUESTIONS[source])
            yield from question_cases(self.context, questions, source)

    def _name_sets(self, cases: Iterable[Case[Asked]]) -> None:
        counts = Counter(case.stratum for case in cases)
        sizes = self.context.facts["sets"] = {source: counts[source] for source in self._present()}
        absent = [source for source in self.context.spec.sources if source not in sizes]
        if absent:
            self.context.facts["part"] = part_heading(sizes)
        used = some(f"{source} ({size:,})" for source, size in sizes.items())
        self.context.note(f"The questions are from {used}{f', and not from {some(absent)}' if absent else ''}.")
        if "vqa_rad" in sizes and is_hub_copy(self.context.folder("vqa_rad")):
            self.context.note("vqa_rad is the hub's copy, in which only yes-or-no questions count as closed.")

    @cached_property
    def _training_by_set(self) -> dict[str, list[Case[Asked]]]:
        return grouped(self.training, lambda case: case.stratum)


class OrganOptions(Options):
    unseen_organ: Names = option(
        ("abdomen",), "items", "the organs that are tested and never shown: a name, or a+b", min_length=1
    )


class UnseenOrgan(MedicalVqa):
    """Tests the unseen organs alone and trains on the others, so neither an example nor an export shows one."""

    options_type = OrganOptions

    def cases(self, split: Split) -> Iterable[Case[Asked]]:
        unseen = self._unseen()
        self.context.facts["unseen"] = sorted(unseen)
        self.context.note(f"Only the {some(sorted(unseen), separator=' and ')} is tested, and no example shows it.")
        if split == "test":
            cases = [case for case in self._tested if case.record.organ in unseen]
            self._name_sets(cases)
            return cases
        training = list(self._read(split))
        # One image may be filed under two organs by different questions.
        barred = {case.patient for case in (*training, *self._tested) if case.record.organ in unseen}
        return [case for case in training if case.patient not in barred]

    def _present(self) -> list[str]:
        present = super()._present()
        if "vqa_rad" in present and is_hub_copy(self.context.root.folder("vqa_rad")):
            present.remove("vqa_rad")
            reason = "The hub's copy of vqa_rad names no organs, so this task needs the original release in its place."
            if not present:
                raise NoItemsError(reason)
            self.context.note(reason)
        return present

    @cached_property
    def _tested(self) -> list[Case[Asked]]:
        return list(self._read("test"))

    def _unseen(self) -> set[str]:
        unseen, organs = set(self.options.unseen_organ), {case.record.organ for case in self._tested}
        remedy = f"Pass --metadata unseen_organ=NAME with some of: {', '.join(sorted(organs))}."
        if unknown := sorted(unseen - organs):
            raise OptionError(f"No test question is about the organ {some(map(repr, unknown))}. {remedy}")
        if unseen == organs and len(organs) > 1:
            raise OptionError(f"unseen_organ names every organ, which leaves none to learn from. {remedy}")
        return unseen
