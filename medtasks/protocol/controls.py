"""Changes to how a task is asked: the controls, which remove, replace or degrade the input, and a user's wording."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice, takewhile
from pathlib import Path
from typing import Any

from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.files import read_text
from medtasks.core.hashing import stable_random
from medtasks.core.images import ImageRef
from medtasks.core.item import Item
from medtasks.media.pictures import blank, corrupted
from medtasks.protocol.hooks import Part, Question, Signal
from medtasks.protocol.spec import MAX_PROMPT_CHARS, CommonOptions

WITHHELD = "(withheld)"
FIELDS = ("images", "question", "instruction", "label")  # of a user's template
_FIELD = re.compile(r"\{([A-Za-z_][\w.\[\]]*)\}")  # any other braces, such as JSON's, are text

# Each opens a sentence, and its paraphrase leaves the rest of that sentence grammatical and its answer the same.
_PARAPHRASES = {
    "answer with": "Respond with",
    "answer yes": "Respond with yes",
    "answer in": "Respond in",
    "are there": "Would you say that there are",
    "is there": "Would you say that there is",
    "what are": "What would you say are",
    "what is": "What would you say is",
    "where is": "In what place is",
    "which of the following": "Which of these",
    "list the": "Name the",
    "write a": "Compose a",
    "write the": "Compose the",
}
_OPENING = re.compile(rf"(?:^|(?<=[.?] ))({'|'.join(_PARAPHRASES)})\b", re.IGNORECASE | re.ASCII)
_OPTION = re.compile(r"\(?[A-Z][.):] ")
_CHINESE = re.compile(r"[\u4e00-\u9fff]")


def reworded(question: Question) -> Question:
    """Add a neutral opening sentence, and paraphrase common openings. Options and the stated input keep their words."""

    def paraphrased(line: str) -> str:
        return line if _OPTION.match(line) else _OPENING.sub(lambda found: _PARAPHRASES[found[1].lower()], line)

    content = [
        part if isinstance(part, ImageRef | Signal) else "\n".join(map(paraphrased, part.split("\n")))
        for part in question.content
    ]
    first = next((at for at, part in enumerate(content) if isinstance(part, str)), len(content))
    lead = "请看下面的问题。" if _CHINESE.search(question.prompt) else "Here is what I would like to know. "
    return replace(question, content=[*content[:first], lead, *content[first:]], instruction="")


def with_signal_of(question: Question, donor: Question | None) -> Question:
    """Replace the text that states the input with the donor's or, with no donor, withhold it."""
    signals = [part for part in donor.content if isinstance(part, Signal)] if donor else []
    texts = cycle(signals or [WITHHELD])
    return replace(question, content=[next(texts) if isinstance(part, Signal) else part for part in question.content])


def blinded(item: Item[Any]) -> Item[Any]:
    """Replace every image with a blank one, the examples' too."""
    return _with_images(item, lambda _: ImageRef.of(blank))


def degraded(item: Item[Any]) -> Item[Any]:
    """Add noise and blur to every image, the examples' too. One image always gets the same noise."""

    def worse(image: ImageRef) -> ImageRef:
        seed = stable_random("corrupt", image.content_digest()).getrandbits(32)
        return ImageRef.of(corrupted, *image.files, original=image.picture, parameters=image.parameters, seed=seed)

    return _with_images(item, worse)


def swapped(item: Item[Any], donor: Item[Any]) -> Item[Any]:
    """Replace an item's own images with the donor's."""
    images = tuple(islice(cycle(donor.images), len(item.images)))
    contents = tuple(image.files_digest() for image in images)
    return replace(item.under_terms_of(donor), images=images, contents=contents)


def _with_images(item: Item[Any], change: Callable[[ImageRef], ImageRef]) -> Item[Any]:
    examples = tuple(replace(example, images=tuple(map(change, example.images))) for example in item.examples)
    return replace(item, images=tuple(map(change, item.images)), examples=examples)


class Wording:
    """Fills a template by plain substitution, so a template can reach only the prompt's own parts."""

    def __init__(self, options: CommonOptions) -> None:
        self.instruction = options.instruction
        self.template = options.prompt_template
        self._place = options.prompt_file or "prompt_template"
        if options.prompt_file:
            if self.template:
                raise OptionError("Give prompt_file or prompt_template, not both.")
            self.template = read_text(Path(options.prompt_file).expanduser(), max_bytes=2**20).strip()
        self._fields = _FIELD.findall(self.template or "")
        self._unasked: list[Part] | None = None
        if self.template is not None:
            self._check(self.template)

    @property
    def is_own(self) -> bool:
        """Whether the user changed the task's wording."""
        return self.instruction is not None or self.template is not None

    def applied(self, question: Question, label: str | None = None) -> Question:
        """Reword a question. `label` is the finding that it asks about, where each is asked apart."""
        if not self.is_own:
            return question
        body, instruction = _body(question), question.instruction if self.instruction is None else self.instruction
        if self.template is None:
            gap = "" if question.instruction or not instruction else "\n"
            return replace(question, content=[*body, gap + instruction], instruction=instruction)
        if "label" in self._fields and label is None:
            raise OptionError(f"{self._place} has {{label}}, which only a label task run by likelihood fills.")
        if "question" in self._fields:  # images that stand within the question stay there
            images = list(takewhile(lambda part: isinstance(part, ImageRef), body))
        else:
            images = [part for part in body if isinstance(part, ImageRef)]
            self._require_one_question([part for part in body if isinstance(part, str)], label)
        asked = _stripped(body[len(images) :])
        values: dict[str, list[Part]] = {"images": images, "question": asked}
        values |= {"instruction": [instruction], "label": [label or ""]}
        pieces = enumerate(_FIELD.split(self.template))
        content = [part for position, piece in pieces for part in (values[piece] if position % 2 else [piece])]
        return replace(question, content=content, instruction="")

    def _check(self, template: str) -> None:
        if len(template) > MAX_PROMPT_CHARS:
            raise OptionError(f"{self._place} is longer than the limit of {MAX_PROMPT_CHARS:,} characters.")
        for name in self._fields:
            if name not in FIELDS:
                advice = did_you_mean(name, FIELDS) or f" The fields are: {', '.join(FIELDS)}."
                raise OptionError(f"{self._place} has the field {{{name}}}, which a template cannot use.{advice}")
        if self._fields.count("images") != 1 or self._fields.count("question") > 1:
            raise OptionError(f"{self._place} must have {{images}} once, and may have {{question}} once.")
        if self.instruction is not None and "instruction" not in self._fields:
            raise OptionError(f"{self._place} has no {{instruction}}, so the option `instruction` would be ignored.")

    def _require_one_question(self, texts: list[Part], label: str | None) -> None:
        """Refuse to leave out a question that differs between items."""
        if "label" in self._fields:
            return
        self._unasked = texts if self._unasked is None else self._unasked
        if texts != self._unasked:
            field = "{question}" if label is None else "{question} or {label}"
            raise OptionError(f"This task's questions differ from one another, so {self._place} needs {field}.")


def _body(question: Question) -> list[Part]:
    """Return the content without its closing instruction."""
    *parts, last = question.content
    if not question.instruction:
        return [*parts, last]
    if not (isinstance(last, str) and last.endswith(question.instruction)):
        raise ValueError(f"A question's content must end in its instruction, {question.instruction!r}.")
    return [*parts, last.removesuffix(question.instruction)]


def _stripped(parts: list[Part]) -> list[Part]:
    kept = [part for part in parts if part != ""]
    return [*kept[:-1], kept[-1].rstrip()] if kept and isinstance(kept[-1], str) else kept
