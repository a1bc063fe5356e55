"""A run's back end, and the ways to put an item to it. Each ends in a reply text, so all are saved and scored alike."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from lm_eval.api.model import LM
from lm_eval.models.api_models import JsonChatStr

from medtasks.backends.lazy_image import LazyImage
from medtasks.backends.prompting import (
    FITS_WINDOW,
    OPENED_THOUGHT,
    THINKING,
    THOUGHT_BUDGET,
    DefaultBudget,
    Prompter,
    is_default,
    refuse_total_length,
    split_budget,
)
from medtasks.backends.served import Messages, with_usage
from medtasks.core.errors import OptionError
from medtasks.core.hashing import stable_random
from medtasks.core.item import Item
from medtasks.core.notices import notify
from medtasks.core.options import API, CLIP, HF, STOCK
from medtasks.core.reply import Reply
from medtasks.protocol.pipeline import Pipeline
from medtasks.protocol.setup import scorer_type
from medtasks.protocol.spec import TaskSpec
from medtasks.scoring.base import Asking
from medtasks.scoring.protocols import candidates, display

Arguments = tuple[Any, ...]

ANSWERS = ("Yes", "No")
_LEAST_ROOM = 32  # the tokens that a prompt must leave for a reply
_INFERENCE = (
    "generate_until",
    "loglikelihood",
    "apply_chat_template",
    "tok_batch_multimodal_encode",
    "_model_generate",
    "_model_multimodal_generate",
)


class Backend:
    """The back end of a run, as our tasks see it."""

    def __init__(self, lm: Any, wants_template: bool, wants_turns: bool) -> None:
        self.lm = lm
        self.engine = _engine_for(lm)  # answers our requests in place of a stock transformers back end
        self.name: str = HF if self.engine else getattr(lm, "backend_name", STOCK)  # any other only generates
        can_chat = type(lm).apply_chat_template is not LM.apply_chat_template
        self.template_text: str | None = lm.chat_template(True) if can_chat else None
        self.template: Callable[..., Any] | None = None
        # A server applies its template in any case, and a dual encoder reads none.
        if self.name in (API, CLIP) or (wants_template and self.template_text is not None):
            self.template = (self.engine.encoder if self.engine else lm).apply_chat_template
        self.as_turns = wants_turns and self.template is not None  # whether each example is a turn

    @property
    def family(self) -> str:
        """The model's architecture and name. It is empty if pictures are resized, which moves a family's pixels."""
        if any(getattr(self.lm, name, None) for name in ("pixels", "image_width", "image_height", "image_max_side")):
            return ""
        holders = self.lm, getattr(self.lm, "options", None)
        names = (getattr(each, name, None) for each in holders for name in ("pretrained", "model"))
        kind = getattr(getattr(self.lm, "config", None), "model_type", "")
        return " ".join(each for each in (kind, *names) if isinstance(each, str))

    @property
    def is_told_to_think(self) -> bool:
        given = getattr(self.lm, "chat_template_args", None) or {}
        return bool(getattr(self.lm, "enable_thinking", None) or given.get("enable_thinking"))

    def fitted(self, generation: Mapping[str, Any], text: str, has_images: bool) -> dict[str, Any]:
        """Return generation arguments with which another package's back end does not cut the prompt.

        Those keep the budget's tokens free in the model's window, by dropping the prompt's start without a word.
        """
        budget, others = split_budget(generation)
        if budget is None or not hasattr(self.lm, "tok_encode") or not hasattr(self.lm, "max_length"):
            return dict(generation)
        room = self.lm.max_length - len(self.lm.tok_encode(text))  # the images' tokens are not yet known
        if isinstance(budget, DefaultBudget):
            budget = min(budget, max(room // 2 if has_images else room, _LEAST_ROOM))
        if budget > room:
            raise OptionError(
                f"A prompt leaves {max(room, 0):,} tokens of the model's window for a reply of {budget:,}, so this "
                "back end would cut it. Lower --num_fewshot or max_gen_toks, or raise max_length in --model_args."
            )
        return others | {"max_gen_toks": int(budget)}

    def warn_of_stock_server(self, generation: Mapping[str, Any]) -> None:
        """Warn of what the harness's own back ends for servers do in silence."""
        notify(
            "backend",
            "On this back end one bad request ends the run, an error can pass for an empty reply, and nothing checks "
            f"where credentialed data goes. Use --model {API}: see docs/servers.md.",
        )
        # The payload is built and not sent: the back end alone knows for which names it overrules the temperature.
        turns = [{"role": "user", "content": "?"}]
        payload = self.lm._create_payload(turns, generate=True, gen_kwargs=dict(generation))
        if (sent := payload.get("temperature")) and sent != generation.get("temperature"):
            notify(
                "backend",
                f"This back end samples {self.lm.model} at temperature {sent}, whatever is asked for, so scores change "
                f"from run to run. --model {API} decodes greedily.",
            )


def _engine_for(lm: Any) -> Any:
    """Return an engine for `hf`, `hf-multimodal`, or a subclass that runs its model as they do; and else None."""
    stock = next((kind for kind in type(lm).__mro__ if kind.__name__ in ("HFMultimodalLM", "HFLM")), None)
    is_unchanged = all(getattr(type(lm), name, None) is getattr(stock, name, None) for name in _INFERENCE)
    if not (stock and is_unchanged and hasattr(lm.model, "generation_config")):
        return None
    from medtasks.backends.hf.engine import Engine

    return Engine(lm)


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
        if isinstance(text, JsonChatStr):  # for a server
            no_stop = {} if self.generation.get("until") else {"stop": None}  # `transformers serve` fails on []
            return [(Messages.of(text, item.all_images), no_stop | self.generation)]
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

    def _answered(self, item: Item[Any], answers: Mapping[str, Sequence[object]]) -> list[Arguments]:
        """Return a request for each answer to the item's prompt. With each comes what a local back end is shown."""
        text = self.prompter.text(item)
        if isinstance(text, JsonChatStr):
            messages = Messages.of(text, item.all_images)
            return [(messages, answer) for answer in answers]
        if self.prompter.opens_thought:
            notify("backend", "Likelihood leaves no room to think, so the thought that the prompt opens is closed.")
        elif self.backend.is_told_to_think and not self.prompter.gap.strip():  # the template writes no empty thought
            raise OptionError(
                "With enable_thinking, this model begins its reply with a thought, where a likelihood task expects "
                "the answer. Leave it out of --model_args, or run the task that generates."
            )
        return [(*self.prompter.answered(text, answer), *shown) for answer, shown in answers.items()]


class ChoiceLikelihood(ByLikelihood):
    """The letter that the model is likeliest to write first. A tie is broken by a draw that is fixed for the item."""

    backends = (HF, API)

    def requests(self, item: Item[Any]) -> list[Arguments]:
        return self._answered(item, dict.fromkeys(candidates(self.pipeline.scorer, item.gold), _shown(item)))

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
            captioned = [shown | {"caption": prompt.present}], [shown | {"caption": prompt.absent}]
            answers = dict(zip(ANSWERS, captioned, strict=True))
            requests += self._answered(replace(item, prompt=prompt.question), answers)
        return requests

    def reply(self, item: Item[Any], results: Sequence[Any]) -> str:
        from scipy.special import expit

        values = [value for value, _ in results]
        pairs = zip(values[::2], values[1::2], strict=True)
        # A server may list neither answer among its likeliest tokens. That, or a NaN, counts as missing.
        shares = [None if yes == no == -math.inf else float(expit(yes - no)) for yes, no in pairs]
        labels = candidates(self.pipeline.scorer, item.gold)
        return with_usage(json.dumps(dict(zip(labels, shares, strict=True))), results)


class Embedding(Method):
    """A vector for the item's images and one for its report. Neither encoder sees the other's input."""

    output_type = "embed"
    backends = (CLIP,)

    def requests(self, item: Item[Any]) -> list[Arguments]:
        caption = display(self.pipeline.scorer).show_gold(item.gold)
        return [(item.id, shown | {"caption": caption}) for shown in _shown(item)]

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


def _shown(item: Item[Any]) -> list[dict[str, Any]]:
    """Return the last argument of a request, which one without images must lack."""
    return [{"visual": list(map(LazyImage, item.all_images))}] if item.all_images else []
