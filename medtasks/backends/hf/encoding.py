"""Prompts and images as a model's inputs. Where prompts share images, those are processed once."""

import re
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from lm_eval.models.hf_vlms import HFMultimodalLM
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import resize_image
from more_itertools import longest_common_prefix, map_reduce
from PIL import Image
from transformers.processing_utils import ImagesKwargs

from medtasks.backends import wrapped
from medtasks.backends.hf.cache import TOKEN_TYPES
from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.item import IMAGE_MARK
from medtasks.core.notices import notify

_OF_TOKENS = ("input_ids", "attention_mask", *TOKEN_TYPES)


@dataclass(frozen=True)
class Repeats:
    """What a prompt has in common with prompts that differ from it before the end of its last image."""

    images: tuple[bool, ...] = ()  # for each of its images, whether one of them shows it
    lead: int = 0  # how many of its images stand in the longest beginning that one of them has too; never all
    lead_key: str = ""  # names that beginning


@dataclass(slots=True)
class Prompt:
    text: str
    images: Sequence[Image.Image]
    repeats: Repeats


Families = Sequence[Sequence[Prompt]]
"""Prompts, in groups that show the same images."""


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
    """Writes and encodes prompts for a loaded model. `options` are those of its image processor."""

    def __init__(self, lm: HFLM, options: Mapping[str, Any]) -> None:
        self._lm, self.options = lm, dict(options)
        self.takes_images = isinstance(lm, HFMultimodalLM)
        self.processor = lm.processor if self.takes_images else lm.tokenizer
        known = getattr(getattr(self.processor, "image_processor", None), "valid_kwargs", ImagesKwargs).__annotations__
        for name in options.keys() - known:
            advice = did_you_mean(name, known) or f" It takes: {', '.join(sorted(known))}."
            raise OptionError(f"This model's image processor has no option {name!r}.{advice}")
        if not isinstance(lm.chat_template_args, dict):
            raise OptionError("Give chat_template_args as a mapping, in --model_args '{\"chat_template_args\": {…}}'.")
        for name in lm.chat_template_args:
            if name not in str(self.processor.chat_template):
                notify("backend", f"{name} changes nothing, because this model's chat template does not read it.")
        self.mark: str = getattr(lm, "image_token", IMAGE_MARK)  # the text that stands for an image in a prompt
        if hasattr(lm, "image_token_id"):  # which it lacks where `image_string` gave the mark
            # In transformers 4, Gemma 3's template writes another mark than its processor's `image_token`.
            marks = [str(getattr(self.processor, name, self.mark)) for name in ("image_token", "boi_token")]
            self.mark = next((mark for mark in marks if mark in str(self.processor.chat_template)), marks[0])
        self._image_token = getattr(lm, "image_token_id", getattr(lm.config, "image_token_id", None))
        self._original, self._copies = deepcopy(self.processor), threading.local()
        getattr(self._original, "tokenizer", self._original).padding_side = "left"

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        """Render as the stock class does, but with `chat_template_args`, which the multimodal one leaves out."""
        lm = self._lm
        if not self.takes_images:
            return str(HFLM.apply_chat_template(lm, chat_history, add_generation_prompt))

        def with_arguments(render: Callable[..., str], *arguments: Any, **keywords: Any) -> str:
            return render(*arguments, **keywords, **lm.chat_template_args)

        was_applied = lm.chat_applied  # once set, the stock class puts no image marks into other tasks' prompts
        try:
            with wrapped(self.processor, "apply_chat_template", with_arguments):
                return str(HFMultimodalLM.apply_chat_template(lm, chat_history, add_generation_prompt))
        finally:
            lm.chat_applied = was_applied

    def split(self, context: str, continuation: str) -> tuple[str, tuple[int, ...]]:
        """Return the prompt, and the tokens with which the model would write `continuation` after it."""
        prompt = context.rstrip(" ")  # tokenizers join a space to the word after it
        rest = context[len(prompt) :] + continuation
        start, whole = self._tokens([prompt, prompt + rest])
        return prompt, tuple(whole[len(start) :] if whole[: len(start)] == start else self._tokens([rest])[0])

    def marked(self, text: str) -> str:
        """Put in the model's own image marks, unless a chat template has done so."""
        return text if self.mark in text else text.replace(IMAGE_MARK, self.mark)

    def plain(self, families: Families) -> Plain:
        resized = [self._resized(family[0].images) for family in families]
        texts = [prompt.text for family in families for prompt in family]
        inputs = self._process(
            texts, [images for images, family in zip(resized, families, strict=True) for _ in family]
        )
        return Plain(inputs, unpadded(inputs))

    def shared(self, families: Families) -> Shared | None:
        """Give texts that agree up to their last image one start. Return None if one has no plain text after that."""
        starts: list[Start] = []
        rows, endings = [], []
        for family in families:
            images = self._resized(family[0].images)
            by_text: dict[str, tuple[int, list[int], list[int]]] = {}
            for alike in map_reduce(family, self._head).values():
                whole = self._process([alike[0].text], [images])
                [first] = unpadded(whole)
                if not (rests := self._endings(alike, first)):
                    return None
                common = first[: -len(rests[0])]
                by_text |= {each.text: (len(starts), common, rest) for each, rest in zip(alike, rests, strict=True)}
                starts.append(self._start(_cut(whole, 0, len(common)), images, alike[0].repeats))
            for prompt in family:
                start, common, rest = by_text[prompt.text]
                rows.append(common + rest)
                endings.append((start, rest))
        return Shared(starts, rows, endings)

    def _endings(self, prompts: Sequence[Prompt], first: list[int]) -> list[list[int]] | None:
        """Return what follows the prompts' common tokens, if the processor leaves that as the tokenizer has it."""
        [mark, *_], *unexpanded = self._tokens([self.mark, *(self.marked(prompt.text) for prompt in prompts)])
        common = list(longest_common_prefix(tokens[:-1] for tokens in unexpanded))
        endings = [tokens[len(common) :] for tokens in unexpanded]
        is_plain = first[-len(endings[0]) :] == endings[0] and not any(mark in ending for ending in endings)
        return endings if is_plain else None

    def _start(self, whole: dict[str, Any], images: list[Image.Image], repeats: Repeats) -> Start:
        """Give each repeated image a part of its own, so that its features do not depend on its neighbours."""
        undivided = Start([Part(whole, bool(repeats.images) and all(repeats.images))])
        cuts = [place for place, pair in enumerate(pairwise(repeats.images), 1) if any(pair)]
        if not cuts:
            return undivided
        groups = [images[begin:end] for begin, end in pairwise([0, *cuts, len(images)])]
        pictures = [self._process([self.mark * len(group)], [group]) for group in groups]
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

    def _head(self, prompt: Prompt) -> str:
        """Return the text up to its last image, with any space that could merge with what a processor puts there."""
        found = re.match(rf"(?s).*{re.escape(self.mark)}\s*", self.marked(prompt.text))
        return found[0] if found else prompt.text

    def _resized(self, images: Sequence[Image.Image]) -> list[Image.Image]:
        lm = self._lm
        decoded = (image.convert("RGB") if lm.rgb else image.copy() for image in images)  # a processor rereads them
        return [resize_image(image, lm.image_width, lm.image_height, lm.image_max_side) for image in decoded]

    def _process(self, texts: Sequence[str], images: Sequence[list[Image.Image]]) -> Any:
        processor, texts = self._own_processor(), list(map(self.marked, texts))
        options: dict[str, Any] = {"images_kwargs": dict(self.options)}
        if (start := processor.tokenizer.bos_token) and all(text.startswith(start) for text in texts):
            options["add_special_tokens"] = False  # or Gemma would get a second <bos>
        return processor(text=texts, images=list(map(list, images)), padding=True, return_tensors="pt", **options)

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        return list(self._own_processor().tokenizer(texts, add_special_tokens=False)["input_ids"])

    def _own_processor(self) -> Any:
        """Return this thread's own copy, since a tokenizer cannot serve two."""
        if not hasattr(self._copies, "processor"):
            self._copies.processor = deepcopy(self._original)
        return self._copies.processor


def of_tokens(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a processor's outputs that have a column for each token."""
    return {name: value for name, value in inputs.items() if name in _OF_TOKENS}


def _cut(inputs: Mapping[str, Any], begin: int, end: int) -> dict[str, Any]:
    return {**inputs, **{name: value[:, begin:end] for name, value in of_tokens(inputs).items()}}


def unpadded(inputs: Any) -> list[list[int]]:
    """Return the tokens of each row of a padded batch."""
    return [ids[mask.bool()].tolist() for ids, mask in zip(inputs["input_ids"], inputs["attention_mask"], strict=True)]
