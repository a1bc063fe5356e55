"""Med-MIM: questions about two or three images."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

from pydantic import field_validator

from medtasks.benchmarks.common import check_count, grouped, kind_of, names_in, relettered
from medtasks.core.errors import NoItemsError
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.core.item import IMAGE_MARK
from medtasks.core.notices import notify
from medtasks.core.options import Options, option
from medtasks.media import load_image
from medtasks.protocol.hooks import Case, Context, Hooks, Order, Part, Question, Split
from medtasks.scoring import choice
from medtasks.scoring.choice import Choice
from medtasks.scoring.closed_or_open import ClosedOrOpen
from medtasks.sources import med_mim
from medtasks.sources.med_mim import IMAGE_SOURCES, Row

INSTRUCTION = "Answer with the letter and text of the best option, as it is listed."


class MedMimOptions(Options):
    image_sources: tuple[str, ...] = option((), "items", "only the rows of these sources, such as embed+odir")
    plain_marks: bool = option(False, "items", "leave out the (image 1: …) wrapper, for processors that add it")

    @field_validator("image_sources", mode="before")
    @classmethod
    def _are_sources(cls, given: object) -> list[str]:
        if not set(names := names_in(given)) <= set(IMAGE_SOURCES):
            raise ValueError(f"Give some of {', '.join(IMAGE_SOURCES)}, joined by +")
        return names


class MedMim(Hooks[Row]):
    options: MedMimOptions
    options_type = MedMimOptions
    after_examples = "The next question is about new images. Count them from the first one below.\n"

    def __init__(self, context: Context, options: Any, part: med_mim.Part) -> None:
        super().__init__(context, options)
        self._part = part
        self._training_faults: list[str] = []
        self._locator = cache(lambda source: med_mim.locator(source, context.folder(source)))
        if part not in med_mim.TRAINING_FILES:
            self.splits = ("test",)

    def cases(self, split: Split) -> Iterable[Case[Row]]:
        if split == "train":
            return self._training_cases(med_mim.TRAINING_FILES.get(self._part, ()))
        used = self._sources_used()
        check_count(self.context, f"{self._part} rows", len(self._all_rows), med_mim.ROWS[self._part])
        if "vqa_rad" in used:
            self.context.note("VQA-RAD has no patient ids, so a row's first image stands in.")
        return [self._case(row, f"{self._part}/{row.id}") for row in self._rows if row.source in used]

    def support(self, case: Case[Row]) -> Sequence[Case[Row]]:
        """Return the examples of the item's kind, closed or open."""
        return self._examples[bool(case.record.options)]

    def question(self, case: Case[Row], order: Order) -> Question:
        row = case.record
        question = row.question.replace(IMAGE_MARK, "").strip()
        if row.letter is None:
            return Question(self._content(case), ClosedOrOpen(question, row.answer), dict(case.attributes))
        options = _choice(row, order)
        gold = ClosedOrOpen(question, f"{options.answer}: {row.answer}", options)
        return Question([*self._content(case), _listed(options, INSTRUCTION)], gold, dict(case.attributes), INSTRUCTION)

    def remarks(self) -> Iterator[str]:
        for row in self._rows:
            if row.contradicts_itself:
                yield f"{row.place}: the answer's text is not that of option {row.letter}. The letter is kept."
        yield from self._training_faults

    def asks(self, row: Row) -> bool:
        """Return whether a row is one of this task's."""
        return True

    def _content(self, case: Case[Row]) -> list[Part]:
        opening, *texts = case.record.question.split(IMAGE_MARK)
        content: list[Part] = [opening]
        for number, (path, text) in enumerate(zip(case.files, texts, strict=True), start=1):
            image = ImageRef.of(load_image, path)
            content += [image] if self.options.plain_marks else [f"(image {number}: <Image>", image, "</Image>)"]
            content.append(text)
        return content

    def _case(self, row: Row, name: str) -> Case[Row]:
        names, locate = [image.text for image in row.images], self._locator(row.source)
        return Case(
            key=f"{name}/{digest(names, row.question, list(row.options.items()))[:12]}",
            patient=f"{row.source}/{row.images[0].patient}",
            sources=("med_mim", row.source),
            files=tuple(locate(name, row.place) for name in names),
            record=row,
            stratum=f"{row.source}/{len(names)}",
            source_id=row.name,
            attributes={"kind": kind_of(bool(row.options)), "source": row.source},
        )

    @cached_property
    def _all_rows(self) -> list[Row]:
        return med_mim.read(self.context.folder("med_mim"), self._part)

    @cached_property
    def _rows(self) -> list[Row]:
        return list(filter(self.asks, self._all_rows))

    def _is_used(self, source: str) -> bool:
        """Return whether `image_sources` names a source or, without that option, whether it is present."""
        asked = self.options.image_sources
        return source in asked if asked else self.context.root.has(source)

    def _sources_used(self) -> list[str]:
        context, asked = self.context, self.options.image_sources
        rows = dict(sorted(Counter(row.source for row in self._rows).items()))
        used = list(filter(self._is_used, rows))
        if not used:
            unasked = f"{context.spec.name} has rows of {', '.join(rows)} only, and image_sources names none of them."
            raise NoItemsError(unasked if asked else context.root.directions(*rows))
        context.facts["rows_used"] = {source: rows[source] for source in used}
        context.facts["rows_left_out"] = left_out = {source: n for source, n in rows.items() if source not in used}
        if left_out:
            sentence = (
                f"Only {sum(rows[source] for source in used):,} of {len(self._rows):,} rows are used, those of "
                f"{', '.join(used)}: {', '.join(left_out)} is {'not in image_sources' if asked else 'absent'}."
            )
            context.note(sentence, stamp="partial")
            notify("partial", f"{context.spec.name}: {sentence}")
        return used

    def _training_cases(self, files: Iterable[str]) -> list[Case[Row]]:
        cases, used = [], set(filter(self._is_used, IMAGE_SOURCES))
        for file in files:
            rows, faults = med_mim.read_training(self.context.folder("med_mim"), file)
            rows = list(filter(self.asks, rows))
            cases += [self._case(row, f"{file}/{row.name}") for row in rows if row.source in used]
            if unused := Counter(row.source for row in rows if row.source not in used):
                self.context.note(
                    f"{unused.total():,} rows of {file} are left out, those of {', '.join(sorted(unused))}."
                )
            if faults:
                self._training_faults += faults
                self.context.note(
                    f"{len(faults):,} faulty rows of {file} are left out. `medtasks data check` lists them."
                )
        return cases

    @cached_property
    def _examples(self) -> dict[bool, list[Case[Row]]]:
        """Return the closed and the open examples. A held-out part takes them from the whole instruction set."""
        whole = (file for files in med_mim.TRAINING_FILES.values() for file in files)
        cases = self.training if "train" in self.splits else self._training_cases(whole)
        return grouped(cases, lambda case: bool(case.record.options))


class MedMimClosed(MedMim):
    """The closed questions alone, each answered with a letter."""

    def asks(self, row: Row) -> bool:
        return bool(row.options)

    def question(self, case: Case[Row], order: Order) -> Question:
        gold = _choice(case.record, order)
        content = [*self._content(case), _listed(gold, choice.INSTRUCTION)]
        return Question(content, gold, dict(case.attributes), choice.INSTRUCTION)


def _choice(row: Row, order: Order) -> Choice:
    options, [letter] = relettered(row.options, [row.letter or ""], order)
    return Choice(options, letter)


def _listed(options: Choice, instruction: str) -> str:
    return "".join(f"\n{letter}: {text}" for letter, text in options.options.items()) + f"\n{instruction}"
