"""One question to a model, with all that is needed to score its reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

from medtasks.core.images import ImageRef

G = TypeVar("G")

Attributes = Mapping[str, str | float]
"""What is known of a patient or an image: `sex` (F or M), `age` (years), `view`, `site`, `organ`, `kind` and such."""

IMAGE_MARK = "<image>"
_CONTROL_TOKEN = re.compile(
    r"<(?!image_\d+>)(?=(?:image|img|video|/?s|[be]os|pad|\|[\w./-]+\||[a-zA-Z]+(?:[_-][a-zA-Z0-9]+)+)>)"
)


def as_text(text: str) -> str:
    """Break up whatever the harness or a tokenizer would take for an image mark or a control token."""
    return _CONTROL_TOKEN.sub("< ", text)


@dataclass(frozen=True)
class Example:
    """A solved question that is shown before an item."""

    id: str
    patient: str
    prompt: str
    images: tuple[ImageRef, ...]
    answer: str
    meta: Mapping[str, Any]


@dataclass(frozen=True)
class Item(Generic[G]):
    """A question as it was put. `source_id` and `attributes` are patient data, and enter no id or submission."""

    id: str
    patient: str
    prompt: str  # has one IMAGE_MARK for each image
    images: tuple[ImageRef, ...]
    gold: G
    target: str  # the best possible reply
    meta: Mapping[str, Any] = field(default_factory=dict)
    examples: tuple[Example, ...] = ()
    fingerprint: str = ""  # of the question, gold and files; the same under every seed, condition and control
    credentialed: bool = False
    shareable: bool = False  # whether its sources' terms let images and text be passed on
    source_id: str | None = None  # the data set's own name for it, such as a file name or a question's id
    attributes: Attributes = field(default_factory=dict)  # one that is not known is left out
    guesses: Mapping[str, str] = field(default_factory=dict)  # the replies of baselines fitted on the training split
    private: bool = False  # whether it shows the user's own data
    contents: tuple[str, ...] = field(default=(), compare=False)  # each image's `files_digest`; 0.2 saved none

    @property
    def full_prompt(self) -> str:
        """The examples and the question as one text."""
        return "".join(f"{example.prompt}\n{example.answer}\n\n" for example in self.examples) + self.prompt

    @property
    def all_images(self) -> tuple[ImageRef, ...]:
        """The images of `full_prompt`, in order."""
        return (*(image for example in self.examples for image in example.images), *self.images)

    def under_terms_of(self, other: "Item[Any]") -> Self:
        """Return the item with the stricter of its own and another's terms, since it shows part of that one."""
        return replace(
            self,
            credentialed=self.credentialed or other.credentialed,
            private=self.private or other.private,
            shareable=self.shareable and other.shareable,
        )

    def turns(self) -> list[dict[str, str]]:
        """Return the examples and the question as a conversation."""
        turns = []
        for example in self.examples:
            turns += [{"role": "user", "content": example.prompt}, {"role": "assistant", "content": example.answer}]
        return [*turns, {"role": "user", "content": self.prompt}]
