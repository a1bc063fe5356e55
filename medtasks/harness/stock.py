"""Makes up for what the harness's own back ends leave out: why a reply ended, its thought's tags, and some arguments.

Nothing here changes what such a back end returns, so the other tasks of a run are as they would be without ours.
"""

import sys
from array import array
from collections.abc import Mapping, Sequence
from typing import Any, Self

from lm_eval.models.utils import postprocess_generated_text

from medtasks.backends.budgets import DefaultBudget, split_budget
from medtasks.backends.hf.decoding import Decoding, Draft, Transcriber, end_tokens
from medtasks.core.errors import OptionError
from medtasks.core.messages import warn_once
from medtasks.core.reply import Reply

_LEAST_ROOM = 32  # the tokens that a prompt must leave for a reply before the stock back end may cut it
_TEMPLATE_ARGUMENTS = ("enable_thinking", "chat_template_args")
_IGNORED = {
    "HFMultimodalLM": (*_TEMPLATE_ARGUMENTS, "think_end_token", "mixed_precision_dtype", "device_map"),
    "VLLM_VLM": (*_TEMPLATE_ARGUMENTS, "think_end_token"),
}


def is_a(model: Any, name: str) -> bool:
    """Whether a back end is of the harness's class `name`. Importing that would load its libraries."""
    return any(kind.__name__ == name for kind in type(model).__mro__)


def warn_of_ignored(model: Any, model_args: Mapping[str, Any]) -> None:
    for name in (name for kind, names in _IGNORED.items() if is_a(model, kind) for name in names):
        if name == "device_map" and model_args.get("parallelize"):
            continue
        if model_args.get(name, getattr(model, name, None)) not in (None, {}):
            remedy = "Give parallelize=True, or use" if name == "device_map" else "Use"
            warn_once(f"This back end ignores {name} for requests with images. {remedy} --model medtasks-hf.")


def fitted(model: Any, generation: Mapping[str, Any], text: str, has_images: bool) -> dict[str, Any]:
    """Return generation arguments with which a default budget does not make the back end cut the prompt.

    It keeps `max_gen_toks` tokens of the model's window free, by dropping the start of the prompt without a word.
    """
    budget, others = split_budget(generation)
    if budget is None or not hasattr(model, "tok_encode") or not hasattr(model, "max_length"):
        return dict(generation)
    if isinstance(budget, DefaultBudget):
        room = model.max_length - len(model.tok_encode(text))  # the images' tokens are not yet known
        budget = min(budget, max(room // 2 if has_images else room, _LEAST_ROOM))
    if not (has_images and is_a(model, "HFMultimodalLM")):
        return others | {"max_gen_toks": int(budget)}
    # `generate` obeys `max_new_tokens`, even where the model's own settings name another.
    given = generation.get("max_gen_toks", budget)
    kept_free = _LEAST_ROOM if isinstance(given, DefaultBudget) else given
    return others | {"max_gen_toks": kept_free, "max_new_tokens": int(budget), "max_length": None}


def refuse_unseen_thoughts(model: Any, has_images: bool) -> None:
    """Call this where a prompt opens a thought. A reply without it could be the answer, or a thought cut short."""
    end = getattr(model, "think_end_token", None)
    is_seen = is_a(model, "HFLM") and isinstance(end, str)
    if end is not None and not is_seen and not (has_images and any(is_a(model, kind) for kind in _IGNORED)):
        raise OptionError(
            "With think_end_token, this back end hides whether a thought was finished. Leave it out of --model_args, "
            "since medtasks separates a thought from its answer itself, or use --model medtasks-hf."
        )


class Observer:
    """Notes the tokens behind each text that a transformers back end decodes."""

    def __init__(self, model: Any) -> None:
        self.transcriber = Transcriber(model.tokenizer)
        self._model, self._decode = model, model.tok_decode
        self._tokens: dict[str, Sequence[int]] = {}
        self._by_reply: dict[object, dict[str, Sequence[int]]] = {}

    @classmethod
    def start(cls, model: Any) -> Self:
        """Attach one to a back end, or empty the one that it has. Every task does this before inference."""
        if not isinstance(model.tok_decode, cls):
            model.tok_decode = cls(model)
        observer: Self = model.tok_decode
        observer._tokens, observer._by_reply = {}, {}
        return observer

    def __call__(self, tokens: Any, *arguments: Any, **keywords: Any) -> Any:
        text = self._decode(tokens, *arguments, **keywords)
        if isinstance(tokens, list) and isinstance(text, str) and not (arguments or keywords):
            self._tokens[text] = array("i", tokens)
        return text

    def reply(self, text: str, generation: Mapping[str, Any], opening: str, has_images: bool) -> Reply:
        """Return the reply as `medtasks-hf` would have made it of the same tokens, if they were seen."""
        decoding = Decoding.of(generation, sys.maxsize)
        tokens = self._replies(decoding.until, None if has_images else self._model.think_end_token).get(text)
        if tokens is None:
            return Reply(opening + text)
        named = generation.get("eos_token_id", self._model.model.generation_config.eos_token_id)
        unbounded = Decoding(decoding.until, sys.maxsize, opening=opening)
        draft = Draft(unbounded, self.transcriber, end_tokens(self._model.tokenizer, named), None, sys.maxsize)
        any(map(draft.add, tokens))
        return draft.reply()

    def _replies(self, until: list[str], think_end: str | int | None) -> Mapping[str, Sequence[int]]:
        """Return the tokens by the text that the back end returns, which it has cut at these."""
        key = tuple(until), think_end
        if key not in self._by_reply:
            end = think_end if isinstance(think_end, str) else None
            cut = {postprocess_generated_text(text, until, end): tokens for text, tokens in self._tokens.items()}
            self._by_reply[key] = cut
        return self._by_reply[key]
