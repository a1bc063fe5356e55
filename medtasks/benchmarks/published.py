"""The published protocols' splits and prompts. docs/benchmarks/published.md gives each prompt's source and licence."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any, ClassVar

from medtasks.benchmarks.common import check_count, patient_of
from medtasks.benchmarks.motor.reports import Reports
from medtasks.benchmarks.questions import READERS, question_cases
from medtasks.core.errors import DataError
from medtasks.core.images import ImageRef
from medtasks.media import load_image
from medtasks.protocol.hooks import Case, Context, Hooks, Order, Part, Question, Split
from medtasks.scoring.published import OPTION_LABEL, Reference
from medtasks.scoring.report import Report
from medtasks.sources import iu_xray, layout, questions
from medtasks.sources.questions import Asked
from medtasks.sources.releases import REXRANK_TABLE
from medtasks.sources.root import fetch_again
from medtasks.sources.rows import numbered_repeats
from medtasks.sources.studies import Study

# From utils/question_formats.py of alibaba-damo-academy/MedEvalKit at 9b12e3b, under Apache 2.0.
_LETTER = "Answer with the option's letter from the given choices directly."
_YES_OR_NO = "Please output 'yes' or 'no'(no extra output)."
_PHRASE = {"en": "Answer the question using a single word or phrase.", "zh": "请用一个单词或者短语回答该问题。"}
_CONCISE = {"en": "Please answer the question concisely.", "zh": "请简要回答该问题。"}
# From table 9 of the MedGemma 1.5 technical report.
_FINAL_ANSWER = (
    "You may write out your argument before stating your final, very short, definitive, and concise answer X (no more "
    "than a few words or the letter corresponding to your answer choice if the question is multiple choice) in the "
    'format "Final Answer: X":'
)


class _Protocol(Hooks[Any]):
    """A published test set, of `count` items, from the task's first source."""

    def __init__(self, context: Context, options: Any, count: int) -> None:
        super().__init__(context, options)
        self.source, self._count = context.spec.sources[0], count

    @abstractmethod
    def listed(self, split: Split) -> Iterable[Case[Any]]: ...

    def cases(self, split: Split) -> list[Case[Any]]:
        """Compare the test's size with the published one, and say so if the training split shows none of it."""
        cases = list(self.listed(split))
        if split == "test":
            check_count(self.context, "test questions", len(cases), self._count)
            try:
                trained = {picture for case in self.training for picture in case.shows}
            except DataError:  # a test needs no training data
                trained = set()
            if not trained:
                self.context.note(f"There is no training split of {self.source} here, to look for test images in.")
            elif all(trained.isdisjoint(case.shows) for case in cases):
                self.context.note(f"No test image is in the training split of {self.source}, going by their files.")
        return cases


class _Vqa(_Protocol):
    """VQA-RAD, SLAKE or PathVQA."""

    @abstractmethod
    def adapted(self, folder: Path, split: Split) -> Iterable[Asked]:
        """Return a split's questions as the protocol's copy of the data has them."""

    @abstractmethod
    def content(self, image: ImageRef, asked: Asked) -> tuple[Sequence[Part], str]:
        """Return the prompt, and the instruction in which it ends."""

    def listed(self, split: Split) -> Iterable[Case[Asked]]:
        asked = self.adapted(self.context.folder(self.source), split)
        return question_cases(self.context, asked, *self.context.spec.sources)

    def question(self, case: Case[Asked], order: Order) -> Question:
        asked = case.record
        content, instruction = self.content(ImageRef.of(load_image, asked.path), asked)
        return Question(content, Reference(asked.question, asked.answer, asked.closed), instruction=instruction)

    def require_original(self, folder: Path) -> None:
        if self.source == "vqa_rad" and questions.is_hub_copy(folder):
            raise DataError(
                f"{folder} holds the hub's copy of VQA-RAD, which lacks the ids and answer types that "
                f"{self.context.spec.name} needs. {fetch_again(folder)}"
            )


class MedEvalKit(_Vqa):
    def adapted(self, folder: Path, split: Split) -> Iterator[Asked]:
        if self.source == "slake":
            yield from questions.read_slake(folder, split, ("en", "zh"))
            return
        for asked in READERS[self.source](folder, split):
            question, answer = (" ".join(text.lower().split()) for text in (asked.question, asked.answer))
            yield replace(asked, question=question, answer=answer, closed=answer in ("yes", "no"))

    def content(self, image: ImageRef, asked: Asked) -> tuple[Sequence[Part], str]:
        language = str(asked.attributes.get("language", "en"))
        closed = _PHRASE[language] if self.source == "slake" else _YES_OR_NO
        instruction = closed if asked.closed else _CONCISE[language]
        return (image, f"{asked.question}\n{instruction}"), instruction


class MedGemma(_Vqa):
    splits = ("train", "val", "test")

    def adapted(self, folder: Path, split: Split) -> Iterable[Asked]:
        self.require_original(folder)
        if self.source == "vqa_rad":
            found = questions.read_balanced(*map(self.context.folder, self.context.spec.sources), split=split)
        else:
            found = READERS[self.source](folder, split)
        return (replace(asked, closed=questions.is_yes_or_no(asked.answer)) for asked in found)

    def content(self, image: ImageRef, asked: Asked) -> tuple[Sequence[Part], str]:
        return (image, f"{asked.question} {_FINAL_ANSWER}"), _FINAL_ANSWER


class LlavaMed(_Vqa):
    def adapted(self, folder: Path, split: Split) -> Iterable[Asked]:
        self.require_original(folder)
        self.context.note("LLaVA-Med sampled its replies at a temperature of 0.7. Ours are greedy by default.")
        return READERS[self.source](folder, split)

    def content(self, image: ImageRef, asked: Asked) -> tuple[Sequence[Part], str]:
        return (f"{asked.question}\n", image), ""


class Exams(_Protocol):
    """MedEvalKit's questions with options, in the release's own order."""

    _READERS: ClassVar = {
        "pmc_vqa": questions.read_pmc_vqa,
        "omnimedvqa": questions.read_omnimedvqa,
        "medxpertqa": questions.read_medxpertqa,
        "mmmu": questions.read_mmmu,
    }

    def listed(self, split: Split) -> Iterator[Case[questions.Exam]]:
        source = self.source
        self.context.note(f"{source} has no patient ids, so each image, case or article stands in for a patient.")
        exams = list(self._READERS[source](self.context.folder(source), split))
        for exam, name in zip(exams, numbered_repeats(exam.name for exam in exams), strict=True):
            key, patient = f"{source}/{split}/{name}", patient_of(None, source, "", exam.patient)
            yield Case(key, patient, (source,), exam.images, exam, source_id=name, attributes=exam.attributes)

    def question(self, case: Case[questions.Exam], order: Order) -> Question:
        exam = _rotated(case.record, order)
        images: list[Part] = [ImageRef.of(load_image, path) for path in exam.images]
        listed, instruction = "\n".join(exam.options), _LETTER if exam.options else _PHRASE["en"]
        text = f"\nQuestion: {exam.question}\nOptions: \n{listed}\n"
        if self.source == "mmmu":
            text = f"\n{exam.question}\n\n" + f"{listed}\n\n\n" * bool(listed) + " " * 8
        elif self.source == "medxpertqa":
            images = [part for number, image in enumerate(images, start=1) for part in (f"<image_{number}>: ", image)]
        gold = Reference(exam.question, exam.answer, bool(exam.options), exam.options)
        return Question((*images, text + instruction), gold, instruction=instruction)


def _rotated(exam: questions.Exam, order: Order) -> questions.Exam:
    """Move each option's text to the next letter, under `control=rotate`. MedXpertQA's question lists them too."""
    letters = list(ascii_uppercase[: len(exam.options)])
    if not order.rotation or exam.answer not in letters:
        return exam
    texts = [OPTION_LABEL.sub("", option) for option in exam.options]
    moved = order.keep(texts)
    options = tuple(option.removesuffix(old) + new for option, old, new in zip(exam.options, texts, moved, strict=True))
    inline = " ".join(f"({letter}) {text}" for letter, text in zip(letters, moved, strict=True))
    question = re.sub(r"(?s)(?<=\nAnswer Choices: ).*", lambda _: inline, exam.question)
    return replace(exam, question=question, options=options, answer=letters[order.keep(letters).index(exam.answer)])


class Rexrank(Reports):
    """ReXrank's IU-Xray studies. It sets no prompt, so ours gives the study's context and asks for the section."""

    source, unit = "iu_xray", "test studies"
    _contexts: dict[str, str]  # by study

    def studies(self, folder: Path, split: Split) -> Sequence[Study]:
        if split != "test":
            return []
        table = layout.find(self.context.folder("rexrank"), REXRANK_TABLE)
        studies = iu_xray.read_rexrank(table, folder, self.options.report_section)
        self._contexts = {study.name: study.indication for study in studies}
        check_count(self.context, "test studies", len(studies), 590)
        self.context.note("IU-Xray has no patient ids, so each study stands in for a patient.")
        self.context.note("ReXrank has no training split. Its test is R2Gen's, so other splits of IU-Xray hold it.")
        if any(not path.stem.isdecimal() for study in studies for path in study.images):
            self.context.note("The images are Open-i's, the first two of each study, which may not be R2Gen's two.")
        return studies

    def question(self, case: Case[Report], order: Order) -> Question:
        plain = super().question(case, order)
        return replace(plain, content=(*plain.images, f"{self._contexts[str(case.source_id)]}\n{plain.instruction}"))
