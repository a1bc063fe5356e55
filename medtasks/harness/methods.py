"""The ways to put an item to a model. Each ends in a reply text, so all are saved, rescored and verified alike."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from medtasks.backends import CLIP, HF, STOCK
from medtasks.backends.budgets import (
    FITS_WINDOW,
    OPENED_THOUGHT,
    THINKING,
    THOUGHT_BUDGET,
    DefaultBudget,
    is_default,
    refuse_total_length,
)
from medtasks.backends.lazy_image import LazyImage
from medtasks.backends.prompting import Prompter
from medtasks.backends.served import API, Messages, for_a_server, is_for_a_server, with_usage
from medtasks.core.errors import OptionError
from medtasks.core.hashing import stable_random
from medtasks.core.item import Item
from medtasks.core.notices import notify
from medtasks.core.reply import Reply
from medtasks.harness.backend import Backend
from medtasks.protocol.pipeline import Pipeline
from medtasks.protocol.setup import scorer_type
from medtasks.protocol.spec import TaskSpec
from medtasks.scoring.base import Asking
from medtasks.scoring.protocols import candidates, display

Arguments = tuple[Any, ...]

ANSWERS = ("Yes", "No")


@dataclass
class Method(ABC):
    prompter: Prompter
    generation: dict[str, Any]  # the task's own, which the run records
    pipeline: Pipeline
    backend: Backend

    output_type: ClassVar[str]  # the back end's method that the harness calls
    backends: ClassVar[tuple[str, ...]]

    @abstractmethod
    def requests(self, item: Item[Any]) -> list[Arguments]:
        """Return the arguments of each request that an item needs."""

    @abstractmethod
    def reply(self, item: Item[Any], results: Sequence[Any]) -> str:
        """Return the text that those requests' results amount to."""


@dataclass
class Generation(Method):
    """The reply that the model writes. A thought that the prompt opened gets its opening tag, so the text tells."""

    output_type = "generate_until"
    backends = (STOCK, HF, API)

    def __post_init__(self) -> None:
        refuse_total_length(self.generation)
        self._thinks = self.backend.is_told_to_think or self.prompter.opens_thought
        if self._thinks and is_default(self.generation):
            self.generation["max_gen_toks"] = DefaultBudget(self.pipeline.spec.max_gen_toks + THINKING)
        self._openings: dict[str, str] = {}

    def requests(self, item: Item[Any]) -> list[Arguments]:
        text, shown = self.prompter.text(item), _shown(item)
        if is_for_a_server(text):
            return [(Messages.of(text, item.all_images), for_a_server(self.generation))]
        opening, generation = self.prompter.opening(text), dict(self.generation)
        if self.backend.name == HF:
            generation[OPENED_THOUGHT] = opening
            if is_default(generation):
                generation |= {FITS_WINDOW: True, THOUGHT_BUDGET: 0 if self._thinks else THINKING}
        elif self.backend.name == STOCK:
            generation = self.backend.fitted(generation, text, bool(shown))
            self._openings[item.id] = opening
            if opening and getattr(self.backend.lm, "think_end_token", None) is not None:
                raise OptionError(
                    "With think_end_token, this back end hides whether a thought was finished. Leave it out of "
                    "--model_args, since medtasks separates a thought from its answer itself."
                )
        return [(text, generation, *shown)]

    def reply(self, item: Item[Any], results: Sequence[Any]) -> str:
        text, opening = results[0], self._openings.get(item.id, "")
        reply: str = "" if text is None else text  # a served model may return no content
        return Reply.of(reply).with_text(opening + reply) if opening else reply


class ByLikelihood(Method):
    """Compares answers where the model would begin its own. A thought that the prompt opens is closed first, empty."""

    output_type = "loglikelihood"

    def _answered(self, item: Item[Any], answers: Sequence[str]) -> list[Arguments]:
        """Return a request for each answer to the item's prompt."""
        text = self.prompter.text(item)
        if is_for_a_server(text):
            messages = Messages.of(text, item.all_images)
            return [(messages, answer) for answer in answers]
        if self.prompter.opens_thought:
            notify("backend", "Likelihood leaves no room to think, so the thought that the prompt opens is closed.")
        elif self.backend.is_told_to_think and not self.prompter.gap.strip():  # the template writes no empty thought
            raise OptionError(
                "With enable_thinking, this model begins its reply with a thought, where a likelihood task expects "
                "the answer. Leave it out of --model_args, or run the task that generates."
            )
        return [self.prompter.answered(text, answer) for answer in answers]


class ChoiceLikelihood(ByLikelihood):
    """The letter that the model is likeliest to write first. A tie is broken by a draw that is fixed for the item."""

    backends = (HF, API)

    def requests(self, item: Item[Any]) -> list[Arguments]:
        shown = _shown(item)
        return [_with(request, shown) for request in self._answered(item, candidates(self.pipeline.scorer, item.gold))]

    def reply(self, item: Item[Any], results: Sequence[Any]) -> str:
        from scipy.special import softmax

        letters, values = candidates(self.pipeline.scorer, item.gold), np.array([value for value, _ in results])
        if not np.isfinite(values.max()):
            return with_usage("", results)
        probabilities = dict(zip(letters, softmax(values).tolist(), strict=True))
        likeliest = [letter for letter, value in zip(letters, values, strict=True) if value == values.max()]
        return with_usage(Reply(stable_random("tie", item.id).choice(likeliest), probabilities=probabilities), results)


class LabelLikelihood(ByLikelihood):
    """P(Yes) / (P(Yes) + P(No)) for each label. A dual encoder weighs two captions in place of the two answers."""

    backends = (HF, API, CLIP)

    def requests(self, item: Item[Any]) -> list[Arguments]:
        [shown], requests = _shown(item), []
        for label in candidates(self.pipeline.scorer, item.gold):
            prompt = self.pipeline.label_prompt(item, label)
            answered = self._answered(replace(item, prompt=prompt.question), ANSWERS)
            for request, caption in zip(answered, (prompt.present, prompt.absent), strict=True):
                requests.append(_with(request, [shown | {"caption": caption}]))
        return requests

    def reply(self, item: Item[Any], results: Sequence[Any]) -> str:
        from scipy.special import expit

        values = [value for value, _ in results]
        pairs = zip(values[::2], values[1::2], strict=True)
        # A server may list neither answer among its likeliest tokens. That, or a NaN, counts as missing.
        shares = [None if yes == no == -math.inf else float(expit(yes - no)) for yes, no in pairs]
        return with_usage(
            json.dumps(dict(zip(candidates(self.pipeline.scorer, item.gold), shares, strict=True))), results
        )


class Embedding(Method):
    """A vector for the item's images and one for its report. Neither encoder sees the other's input."""

    output_type = "embed"
    backends = (CLIP,)

    def requests(self, item: Item[Any]) -> list[Arguments]:
        return [
            (item.id, shown | {"caption": display(self.pipeline.scorer).show_gold(item.gold)}) for shown in _shown(item)
        ]

    def reply(self, item: Item[Any], results: Sequence[Any]) -> str:
        return json.dumps(results[0])


_METHODS: dict[str, dict[Asking, type[Method]]] = {
    "generation": {"generation": Generation},
    "likelihood": {"labels": LabelLikelihood, "options": ChoiceLikelihood},
    "embedding": {"embedding": Embedding},
}


def method_type(spec: TaskSpec) -> type[Method]:
    for asking, kind in _METHODS[spec.method].items():
        if asking in scorer_type(spec).methods:
            return kind
    raise OptionError(f"{spec.name}: `method: {spec.method}` cannot serve {spec.scorer}. See docs/models.md.")


def _with(request: Arguments, shown: Sequence[dict[str, Any]]) -> Arguments:
    """Add the images to a request, unless it is for a server, whose messages hold them."""
    return request if is_for_a_server(request[0]) else (*request, *shown)


def _shown(item: Item[Any]) -> list[dict[str, Any]]:
    """Return the last argument of a request, which one without images must lack."""
    return [{"visual": list(map(LazyImage, item.all_images))}] if item.all_images else []
