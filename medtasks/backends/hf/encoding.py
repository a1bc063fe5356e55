"""Prompts and images as a model's inputs. Where prompts share images, those are processed once."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from PIL import Image
from transformers.processing_utils import ImagesKwargs

from medtasks.backends.hf.batching import Repeats
from medtasks.backends.hf.cache import TOKEN_TYPES
from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.item import IMAGE_MARK

_OF_TOKENS = ("input_ids", "attention_mask", *TOKEN_TYPES)


@dataclass(frozen=True)
class Prompts:
    """Texts about the same images."""

    images: Sequence[Image.Image]
    texts: Sequence[str]
    repeats: Mapping[str, Repeats] = field(default_factory=dict)  # by text


@dataclass(frozen=True)
class Plain:
    """Each text in full, with its own copy of the images."""

    inputs: Any  # the processor's output, padded on the left
    rows: Sequence[list[int]]  # each text's tokens


@dataclass(frozen=True)
class Part:
    """A stretch of a prompt with its images, which the model reads in one pass."""

    inputs: Mapping[str, Any]
    is_repeated: bool  # whether other prompts show these images


@dataclass(frozen=True)
class Start:
    """The tokens that some texts begin with, which include all their images."""

    parts: Sequence[Part]
    lead: int = 0  # how many of the parts other starts begin with too
    lead_key: Hashable = None  # names those

    @property
    def shape(self) -> Hashable | None:
        """What starts must have in common to be read together. None if it is read alone, to reuse its features."""
        own = self.parts[self.lead :]
        inputs = [(name, value) for part in own for name, value in part.inputs.items()]
        if any(part.is_repeated for part in own) or not all(hasattr(value, "shape") for _, value in inputs):
            return None
        return self.lead_key, tuple((name, value.shape) for name, value in inputs)


@dataclass(frozen=True)
class Shared:
    """Each way that texts start once, and the rest of each text."""

    starts: Sequence[Start]
    rows: Sequence[list[int]]
    endings: Sequence[tuple[int, list[int]]]  # for each text, its start and the one or more tokens after that


class Encoder:
    """Encodes prompts with images. `processor` is the tokenizer, for a model that takes no images."""

    def __init__(
        self,
        processor: Any,
        mark: str,
        image_token: int | None,
        options: Mapping[str, Any],
        resized: Callable[[Image.Image], Image.Image],
    ) -> None:
        known = _image_options(getattr(processor, "image_processor", None))
        for name in options.keys() - known:
            advice = did_you_mean(name, known) or f" It takes: {', '.join(sorted(known))}."
            raise OptionError(f"This model's image processor has no option {name!r}.{advice}")
        self._original, self._copies = deepcopy(processor), threading.local()
        getattr(self._original, "tokenizer", self._original).padding_side = "left"
        self._mark = mark
        self._image_token = image_token
        self._options = options
        self._resized = resized

    @property
    def _processor(self) -> Any:
        """This thread's own copy, since a tokenizer cannot serve two."""
        if not hasattr(self._copies, "processor"):
            self._copies.processor = deepcopy(self._original)
        return self._copies.processor

    @property
    def _tokenizer(self) -> Any:
        return getattr(self._processor, "tokenizer", self._processor)

    def split(self, context: str, continuation: str) -> tuple[str, tuple[int, ...]]:
        """Return the prompt, and the tokens with which the model would write `continuation` after it."""
        prompt = context.rstrip(" ")  # tokenizers join a space to the word after it
        rest = context[len(prompt) :] + continuation
        start, whole = self._tokens([prompt, prompt + rest])
        return prompt, tuple(whole[len(start) :] if whole[: len(start)] == start else self._tokens([rest])[0])

    def between_images(self, text: str) -> list[str]:
        """Return the texts before, between and after the images."""
        return self._marked(text).split(self._mark)

    def plain(self, families: Sequence[Prompts]) -> Plain:
        resized = [(family.texts, list(map(self._resized, family.images))) for family in families]
        inputs = self._process([(text, images) for texts, images in resized for text in texts])
        return Plain(inputs, unpadded(inputs))

    def shared(self, families: Sequence[Prompts]) -> Shared | None:
        """Give texts that agree up to their last image one start. Return None if one has no plain text after that."""
        starts: list[Start] = []
        placed = {}
        for number, family in enumerate(families):
            images = list(map(self._resized, family.images))
            alike = defaultdict(list)
            for text in family.texts:
                alike[self._head(text)].append(text)
            for texts in alike.values():
                whole = self._process([(texts[0], images)])
                [first] = unpadded(whole)
                if not (endings := self._endings(texts, first)):
                    return None
                length = len(first) - len(endings[0])
                for text, ending in zip(texts, endings, strict=True):
                    placed[number, text] = first[:length] + ending, (len(starts), ending)
                starts.append(self._start(_cut(whole, 0, length), images, family.repeats.get(texts[0], Repeats())))
        found = [placed[number, text] for number, family in enumerate(families) for text in family.texts]
        return Shared(starts, [row for row, _ in found], [ending for _, ending in found])

    def _endings(self, texts: Sequence[str], first: list[int]) -> list[list[int]] | None:
        """Return what follows the texts' common tokens, if the processor leaves that as the tokenizer has it."""
        [mark, *_], *unexpanded = self._tokens([self._mark, *map(self._marked, texts)])
        common = _in_common([tokens[:-1] for tokens in unexpanded])
        endings = [tokens[common:] for tokens in unexpanded]
        is_plain = first[-len(endings[0]) :] == endings[0] and not any(mark in ending for ending in endings)
        return endings if is_plain else None

    def _start(self, whole: dict[str, Any], images: Sequence[Image.Image], repeats: Repeats) -> Start:
        """Give each repeated image a part of its own, so that its features do not depend on its neighbours."""
        undivided = Start([Part(whole, bool(repeats.images) and all(repeats.images))])
        cuts = [place for place, pair in enumerate(pairwise(repeats.images), 1) if any(pair)]
        if not cuts:
            return undivided
        groups = [images[begin:end] for begin, end in pairwise([0, *cuts, len(images)])]
        pictures = [self._process([(self._mark * len(group), group)]) for group in groups]
        counts = [int((picture["input_ids"] == self._image_token).sum()) for picture in pictures]
        [ids] = whole["input_ids"].tolist()
        places = [place for place, token in enumerate(ids) if token == self._image_token]
        if sum(counts) != len(places) or not all(counts):  # LLaVA-OneVision tiles an image only if it stands alone
            return undivided
        # A part ends with the token that closes its last image, where there is one.
        ends = [min(places[count - 1] + 2, places[count]) for count in accumulate(counts[:-1])]
        parts = [
            Part({**picture, **of_tokens(_cut(whole, begin, end))}, repeats.images[image])
            for picture, (begin, end), image in zip(pictures, pairwise([0, *ends, len(ids)]), [0, *cuts], strict=True)
        ]
        if not repeats.lead:
            return Start(parts)
        lead = cuts.index(repeats.lead) + 1
        return Start(parts, lead, (repeats.lead_key, tuple(ids[: ends[lead - 1]])))

    def _marked(self, text: str) -> str:
        """Put in the model's own image marks, unless a chat template has done so."""
        return text if self._mark in text else text.replace(IMAGE_MARK, self._mark)

    def _head(self, text: str) -> str:
        """Return the text up to its last image, with any space that could merge with what a processor puts there."""
        found = re.match(rf"(?s).*{re.escape(self._mark)}\s*", self._marked(text))
        return found[0] if found else text

    def _process(self, prompts: Sequence[tuple[str, Sequence[Image.Image]]]) -> Any:
        texts, images = [self._marked(text) for text, _ in prompts], [list(images) for _, images in prompts]
        options: dict[str, Any] = {"images_kwargs": dict(self._options)}
        if (start := self._tokenizer.bos_token) and all(text.startswith(start) for text in texts):
            options["add_special_tokens"] = False  # or Gemma would get a second <bos>
        return self._processor(text=texts, images=images, padding=True, return_tensors="pt", **options)

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        tokens: list[list[int]] = self._tokenizer(list(texts), add_special_tokens=False)["input_ids"]
        return tokens


def _in_common(rows: Sequence[Sequence[int]]) -> int:
    """Count the tokens that all the rows start with."""
    agreements = [len(set(column)) == 1 for column in zip(*rows, strict=False)]
    return [*agreements, False].index(False)


def image_mark(processor: Any, default: str) -> str:
    """Return the text that stands for an image in a prompt. Gemma 3's processor in version 4 names another."""
    marks = [str(getattr(processor, name, default)) for name in ("image_token", "boi_token")]
    return next((mark for mark in marks if mark in str(processor.chat_template)), marks[0])


def _image_options(image_processor: Any) -> set[str]:
    return set(getattr(image_processor, "valid_kwargs", ImagesKwargs).__annotations__)


def of_tokens(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a processor's outputs that have a column for each token."""
    return {name: value for name, value in inputs.items() if name in _OF_TOKENS}


def _cut(inputs: Mapping[str, Any], begin: int, end: int) -> dict[str, Any]:
    return {**inputs, **{name: value[:, begin:end] for name, value in of_tokens(inputs).items()}}


def unpadded(inputs: Any) -> list[list[int]]:
    """Return the tokens of each row of a padded batch."""
    return [ids[mask.bool()].tolist() for ids, mask in zip(inputs["input_ids"], inputs["attention_mask"], strict=True)]
