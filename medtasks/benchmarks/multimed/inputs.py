"""Tasks whose input reaches the model twice, as pictures and as text, and the option that picks between them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import TypeAdapter, model_validator

from medtasks.core.images import ImageRef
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
