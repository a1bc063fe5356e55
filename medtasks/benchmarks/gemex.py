"""GEMeX: a question on a chest radiograph, answered with a reason and boxes."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from medtasks.benchmarks.common import check_count, choice_question, instructed, relettered
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.media.images import filled_share, letterbox
from medtasks.protocol.hooks import Case, Context, Hooks, Order, Question, Split
from medtasks.scoring.choice import Choice
from medtasks.scoring.grounded import PROMPTED_SCALE, SHOWN_SIDE, YES, Form, Grounded
from medtasks.sources import gemex, mimic_cxr
from medtasks.sources.rows import numbered_repeats

INSTRUCTION = (
    "Reply in this form: <answer> {answer} <reason> your reason <location> [[x1, y1, x2, y2]]\n"
    "Give a box for each region that supports the answer. Coordinates run from 0 to {scale} across the whole square "
    "picture, from its top left corner."
)
FORMS = {
    "open": ("an open-ended", "a short answer"),
    "closed": ("a closed-ended", "yes or no"),
    "single": ("a single-choice", "the letter of the one right choice"),
    "multi": ("a multi-choice", "the letters of all the right choices"),
}


class Gemex(Hooks[gemex.Row]):
    def __init__(self, context: Context, options: Any, form: Form) -> None:
        super().__init__(context, options)
        self._form = form
        self._training_faults: list[str] = []

    @cached_property
    def _rows(self) -> list[gemex.Row]:
        return gemex.read(self.context.folder("gemex"), self._form)

    def cases(self, split: Split) -> Iterator[Case[gemex.Row]]:
        rows = self._training_rows() if split == "train" else self._test_rows()
        files = mimic_cxr.Files(self.context.folder("mimic_cxr"))
        ids = numbered_repeats(row.id for row in rows) if split == "train" else (row.id for row in rows)
        for row, name in zip(rows, ids, strict=True):
            path = files.image(row.image, row.place)
            yield Case(
                key=f"{'train/' * (split == 'train')}{self._form}/{name}/{digest(path.name, row.question)[:12]}",
                patient=f"mimic_cxr/{mimic_cxr.patient(row.image, row.place)}",
                sources=("gemex", "mimic_cxr"),
                files=(path,),
                record=row,
                source_id=name,
                attributes={"kind": self._form, "topic": row.topic},
            )

    def question(self, case: Case[gemex.Row], order: Order) -> Question:
        row, [path] = case.record, case.files
        question, options, answer = row.question, row.options, row.answer
        if options:
            options, letters = relettered(options, answer.split(", "), order)
            question += f" <choices>: [{', '.join(f'{letter}: {text}' for letter, text in options.items())}]"
            answer = ", ".join(letters)
        kind, wanted = FORMS[self._form]
        instruction = INSTRUCTION.format(answer=wanted, scale=PROMPTED_SCALE)
        asked = f"This is {kind} question about the chest radiograph.\n{question}"
        # Submissions quote a target by position, so version 1's must not change.
        filled, as_list = filled_share(path), self._form == "multi" and self.context.version > 1
        gold = Grounded(
            self._form, question, options, answer, row.reason, row.boxes, filled, row.topic, row.report, as_list
        )
        return instructed([ImageRef.of(letterbox, path, side=SHOWN_SIDE)], asked, instruction, gold, topic=row.topic)

    def remarks(self) -> Iterator[str]:
        for row in self._rows:
            if any(x1 == x2 or y1 == y2 for x1, y1, x2, y2 in row.boxes):
                yield f"{row.place}: a box has no area, so no reply can match it."
        yield from self._training_faults

    def _test_rows(self) -> list[gemex.Row]:
        self.context.facts["public_sample"] = public = gemex.is_public_sample(self._rows)
        if public:
            self.context.note("This is GEMeX's public sample, which is not comparable with the paper.", stamp="partial")
        found = gemex.count_questions(self.context.folder("gemex"))
        check_count(self.context, "test questions of all formats", found, gemex.TEST_QUESTIONS)
        return self._rows

    def _training_rows(self) -> list[gemex.Row]:
        rows, self._training_faults = gemex.read_training(self.context.folder("gemex"), self._form)
        if faults := len(self._training_faults):
            self.context.note(f"{faults:,} faulty training rows are left out. `medtasks data check` lists them.")
        return rows


class GemexAnswer(Gemex):
    """A yes-or-no or single-choice question, answered with a letter and no reason or box."""

    def question(self, case: Case[gemex.Row], order: Order) -> Question:
        row = case.record
        if row.options:
            options, [letter] = relettered(row.options, [row.answer], order)
            gold = Choice(options, letter)
        else:
            right, wrong = ("Yes", "No") if row.answer == YES else ("No", "Yes")
            gold = Choice.lettered(*order.place(right, [wrong]))
        picture = ImageRef.of(letterbox, *case.files, side=SHOWN_SIDE)
        return choice_question([picture], row.question, gold, topic=row.topic)
