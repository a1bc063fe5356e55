"""The back end of a run, as our tasks see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from lm_eval.api.model import LM, CachingLM

from medtasks.backends import HF, STOCK
from medtasks.backends.budgets import DefaultBudget, split_budget
from medtasks.core.errors import OptionError

if TYPE_CHECKING:
    from medtasks.backends.hf.engine import Engine

_LEAST_ROOM = 32  # the tokens that a prompt must leave for a reply
_INFERENCE = (
    "generate_until",
    "loglikelihood",
    "apply_chat_template",
    "tok_batch_multimodal_encode",
    "_model_generate",
    "_model_multimodal_generate",
)


@dataclass(frozen=True)
class Backend:
    lm: Any = None  # None where a program builds a task's requests itself
    engine: "Engine | None" = None  # answers our requests in place of a stock transformers back end

    @classmethod
    def of(cls, model: Any) -> Self:
        lm = model.lm if isinstance(model, CachingLM) else model
        if not _is_stock_transformers(lm):
            return cls(lm)
        from medtasks.backends.hf.engine import Engine

        return cls(lm, Engine(lm))

    @property
    def name(self) -> str:
        """Which of our back ends it is or stands for. Any other counts as the stock one, and only generates."""
        return HF if self.engine else getattr(self.lm, "backend_name", STOCK)

    @property
    def chat_template(self) -> Callable[..., Any] | None:
        """The function that turns a conversation into a prompt, if the model has one."""
        lm = self.lm
        if type(lm).apply_chat_template is LM.apply_chat_template or lm.chat_template(True) is None:
            return None
        render: Callable[..., Any] = (self.engine or lm).apply_chat_template
        return render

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

    def answer(self, kind: str, requests: list[Any]) -> list[Any]:
        """Answer our requests of one kind, never from `--use_cache`, whose keys leave out the model."""
        replies: list[Any] = self.engine.answer(requests) if self.engine else getattr(self.lm, kind)(requests)
        return replies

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


def _is_stock_transformers(lm: Any) -> bool:
    """Whether this is `hf` or `hf-multimodal`, or a subclass that runs its model as they do."""
    stock = next((kind for kind in type(lm).__mro__ if kind.__name__ in ("HFMultimodalLM", "HFLM")), None)
    is_unchanged = all(getattr(type(lm), name, None) is getattr(stock, name, None) for name in _INFERENCE)
    return stock is not None and is_unchanged and hasattr(lm.model, "generation_config")
