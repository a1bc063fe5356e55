"""Tasks whose input reaches the model twice, as pictures and as text, and the option that picks between them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import TypeAdapter, model_validator

from medtasks.core.errors import DataError, OptionError
from medtasks.core.images import ImageRef
from medtasks.core.messages import progress
from medtasks.core.options import Options, option
from medtasks.protocol.hooks import Hooks, Part, Question, R, Signal


class InputOptions(Options):
    inputs: Literal["image", "text", "both"] = option("both", "items", "what a task with both gives the model")
    text_only: bool = option(False, "items", "the same as inputs=text", exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _with_text_only(cls, given: Any) -> Any:
        if not TypeAdapter(bool).validate_python(given.get("text_only", False)):
            return given
        if given.get("inputs", "text") != "text":
            raise ValueError(f"text_only=true means inputs=text, so it cannot go with inputs={given['inputs']}")
        return {**given, "inputs": "text"}


class ImageAndText(Hooks[R]):
    """Hooks whose questions have two inputs: their images, and their `Signal` parts."""

    options_type: ClassVar[type[Options]] = InputOptions
    may_overlap = False  # the splits are ours
    in_place_of_text: ClassVar[str]
    """What `inputs=image` puts where the text input stood."""

    @property
    def shows_images(self) -> bool:
        return bool(self.options.inputs != "text")

    def content(self, images: Sequence[ImageRef], before: str, text: str, after: str) -> tuple[Part, ...]:
        """Return a prompt's parts, of which `text` states the input."""
        if self.context.common.control == "corrupt" and self.options.inputs != "image":
            self.context.note("The control leaves the text as it is. Add inputs=image to test the picture alone.")
        return *images, before, Signal(text), after

    def narrowed(self, question: Question) -> Question:
        content = question.content
        if self.options.inputs == "text":
            content = [part for part in content if not isinstance(part, ImageRef)]
        elif self.options.inputs == "image":
            content = [self.in_place_of_text if isinstance(part, Signal) else part for part in content]
        return replace(question, content=content)


F = TypeVar("F")
T = TypeVar("T")


class SignalHooks(ImageAndText[R]):
    """Hooks for EEG, cells and proteins, whose input is both drawn and written out."""

    def content(self, images: Sequence[ImageRef], before: str, text: str, after: str) -> tuple[Part, ...]:
        """Return a prompt's parts. Version 1 has no `Signal`, and fingerprints a run without the picture apart."""
        if self.context.version > 1:
            return super().content(images, before, text, after)
        if self.options.inputs == "image":
            raise OptionError(f"Version 1 of {self.context.spec.name} has no inputs=image. Drop item_version=1.")
        if self.context.common.control in ("blind", "swap"):
            self.context.note("The control changes only the picture: this task's text still states the input.")
        return *(images if self.shows_images else ()), before + text + after

    def read_each(self, files: Iterable[F], read: Callable[[F], T]) -> Iterator[T]:
        """Read the files that list the cases, and honour `skip_missing`, which the pipeline would apply too late."""
        skipped = 0
        for file in progress(files, f"Listing {self.context.spec.name}"):
            try:
                yield read(file)
            except DataError as error:
                if not self.context.common.skip_missing:
                    raise DataError(f"{error}\nTo go on without it, pass --metadata skip_missing=true.") from error
                skipped += 1
        if skipped:
            self.context.note(f"{skipped:,} faulty files were skipped.", stamp="partial")
