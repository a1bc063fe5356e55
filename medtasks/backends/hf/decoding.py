"""A model's output: generated replies with their finish reasons, and the likelihoods of given ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, cycle
from typing import Any

import torch
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import handle_stop_sequences, postprocess_generated_text
from more_itertools import always_iterable

from medtasks.backends.hf.cache import Past
from medtasks.backends.prompting import (
    FITS_WINDOW,
    OPENED_THOUGHT,
    THOUGHT_BUDGET,
    refuse_total_length,
    samples,
    split_budget,
)
from medtasks.backends.tensors import float32_head
from medtasks.core.reply import Finish, Reply
from medtasks.parsing.reasoning import final_answer, reasoning_is_unclosed

_TAG_TOKENS = 12  # hold any opening tag
# With these, a row's next token depends on that row alone. With beam search, for one, it does not.
_ROW_BY_ROW = {"do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty", "min_new_tokens"}


class Transcriber:
    """Decodes without special tokens, except those that open or close a thought.

    Dropping those would join a thought to its answer, and let one that was cut short pass for an answer.
    """

    def __init__(self, tokenizer: Any, keeps_special_tokens: bool, think_end: str | int | None) -> None:
        self._tokenizer = tokenizer
        self.think_end: str | None = self.verbatim([think_end]) if isinstance(think_end, int) else think_end
        added = getattr(tokenizer, "added_tokens_decoder", {})
        special = {*tokenizer.all_special_ids, *(number for number, token in added.items() if token.special)}
        self.special_tags = set(filter(self._is_tag, special))
        self._dropped = {tokenizer.pad_token_id} if keeps_special_tokens else special - self.special_tags
        self._kept = special - self._dropped

    def text(self, tokens: Sequence[int]) -> str:
        if self._kept.isdisjoint(tokens):
            return str(self._tokenizer.decode(tokens, skip_special_tokens=True))
        return self.verbatim([token for token in tokens if token not in self._dropped])

    def verbatim(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=False))

    def _is_tag(self, token: int) -> bool:
        text = self.verbatim([token])
        opens = reasoning_is_unclosed(f"{text}thought")  # Gemma 4's tag is a token and this word
        return opens or final_answer(f"thought{text}answer") == "answer" or text == self.think_end


class Decoding:
    """A request's generation arguments, sorted out for one model."""

    def __init__(self, generation: Mapping[str, Any], lm: HFLM, model: Any) -> None:
        refuse_total_length(generation)
        budget, options = split_budget({**generation, "do_sample": samples(generation)})
        if not options["do_sample"]:
            options.pop("temperature", None)
        self.budget: int = lm.max_gen_toks if budget is None else int(budget)
        self.until = [stop for stop in handle_stop_sequences(options.pop("until", None), eos=None) if stop]
        self.fits_window: bool = options.pop(FITS_WINDOW, False)
        self.thought_budget: int = options.pop(THOUGHT_BUDGET, 0)
        self.opening: str | None = options.pop(OPENED_THOUGHT, None)  # None for other packages' tasks
        self.uses_beams = options.get("num_beams", model.generation_config.num_beams) not in (None, 1)
        self.is_row_by_row = options.keys() <= _ROW_BY_ROW and not self.uses_beams  # so `continue_from` can follow it
        named = always_iterable(options.get("eos_token_id", model.generation_config.eos_token_id))
        self.ends = {lm.tokenizer.eos_token_id, *named} - {None}  # the stock back end also stops at the tokenizer's
        tokens = {"eos_token_id": sorted(self.ends) or None, "pad_token_id": lm.tokenizer.pad_token_id}
        self.options = options | tokens  # for `generate`


@dataclass
class Draft:
    """A reply that is being generated."""

    decoding: Decoding
    transcriber: Transcriber
    prompt_tokens: int
    room: int  # the tokens that the model's window has left
    tokens: list[int] = field(default_factory=list)
    finish: Finish | None = None

    @property
    def most(self) -> int:
        """The length that the reply cannot pass."""
        return min(self.decoding.budget + self.decoding.thought_budget, self.room)

    def add(self, token: int) -> bool:
        """Take the next token, unless the reply has ended. Return whether it has ended now."""
        if self.finish is None:
            self.tokens.append(token)
            if token in self.decoding.ends or self._meets_a_stop_text():
                self.finish = "stop"
            elif self._is_spent():
                self.finish = "length"
        return self.finish is not None

    def reply(self) -> Reply:
        opening, think_end = self.decoding.opening, self.transcriber.think_end
        text = self.transcriber.text([token for token in self.tokens if token not in self.decoding.ends])
        if think_end and think_end in text:
            opening, text = "", text.rpartition(think_end)[2].lstrip()  # as the harness defines `think_end_token`
        elif think_end and opening == "" and self.finish != "stop" and not reasoning_is_unclosed(text):
            opening = "<think>"  # the user says that this model thinks first, perhaps in tags that we do not know
        text = postprocess_generated_text(text, self.decoding.until, None)
        return Reply((opening or "") + text, self.finish or "length", self.prompt_tokens, len(self.tokens))

    def _meets_a_stop_text(self) -> bool:
        reach = max((len(stop.encode()) for stop in self.decoding.until), default=0)
        tail = self.transcriber.verbatim(self.tokens[-reach - 1 :]) if reach else ""
        return any(stop in tail for stop in self.decoding.until)

    def _is_spent(self) -> bool:
        """A reply that began with a thought goes on past its budget, even if it has closed the thought since."""
        if len(self.tokens) == self.decoding.budget < self.most:
            return not reasoning_is_unclosed(self.transcriber.text(self.tokens[:_TAG_TOKENS]))
        return len(self.tokens) >= self.most


def generate(model: Any, inputs: Mapping[str, Any], drafts: Sequence[Draft]) -> None:
    """Fill each draft from a row of `inputs`. A row stays in the batch until the last one ends."""
    decoding, steps = drafts[0].decoding, max(draft.most for draft in drafts)
    start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    options = decoding.options | {"use_cache": True}
    if decoding.uses_beams:  # no token is final until the search ends
        sequences = model.generate(**inputs, **options, max_new_tokens=min(decoding.budget, steps))
        for draft, row in zip(drafts, sequences[:, start:].tolist(), strict=True):
            any(map(draft.add, row))
        return

    def have_ended(ids: Any, *_: Any, **__: Any) -> Any:
        rows = zip(drafts, ids[:, start + max(len(draft.tokens) for draft in drafts) :].tolist(), strict=True)
        return ids.new_tensor([any(map(draft.add, row)) or bool(draft.finish) for draft, row in rows], dtype=torch.bool)

    model.generate(**inputs, **options, max_new_tokens=steps, stopping_criteria=[have_ended])


def continue_from(model: Any, past: Past, rows: Sequence[list[int]], drafts: Sequence[Draft]) -> None:
    """Fill each draft from a row of `past`, which lacks the last of `rows`' tokens. A row that ends is dropped."""
    width = max(map(len, rows))
    # Only a repetition penalty reads these, and a token that a row has already adds nothing to that.
    ids = past.mask.new_tensor([row[:1] * (width - len(row)) + row for row in rows])
    adjust = _logits_processor(model, ids, drafts[0])
    while drafts:
        past, logits = past.read(model, {"input_ids": ids[:, -1:]})
        scores = adjust(ids, logits[:, -1].to(ids.device, torch.float32))
        samples = drafts[0].decoding.options["do_sample"]
        tokens = scores.softmax(dim=-1).multinomial(1) if samples else scores.argmax(dim=-1, keepdim=True)
        ids = torch.cat([ids, tokens], dim=1)
        going = [row for row, [token] in enumerate(tokens.tolist()) if not drafts[row].add(token)]
        if going and len(going) < len(drafts):
            past, ids = past.rows(going), ids[going]
        drafts = [drafts[row] for row in going]


def _logits_processor(model: Any, ids: Any, draft: Draft) -> Any:
    """Return what `generate` would apply to the logits, from the request's options and the model's own settings."""

    def hand_over(*_: Any, logits_processor: Any, **__: Any) -> Any:
        return logits_processor

    settings = {"max_new_tokens": draft.most, "use_cache": False, "cache_implementation": None}
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    return model.generate(**inputs, **draft.decoding.options, **settings, custom_generate=hand_over)


def forced_logits(model: Any, inputs: Mapping[str, Any], answers: Sequence[Sequence[int]]) -> list[Any]:
    """Return, for each row of `inputs`, the float32 logits from which each token of its answer would be drawn.

    The answers are forced through `generate`, which knows each architecture's positions and masks, and makes logits
    only for the token that comes next.
    """
    steps = max(map(len, answers))
    forced = torch.tensor([[*answer, *[0] * (steps - len(answer))] for answer in answers])
    columns = cycle(forced.T)  # on an accelerator, `generate` may look a step ahead

    def force(_: Any, scores: Any) -> Any:
        return torch.full_like(scores, -torch.inf).scatter(1, next(columns).to(scores.device)[:, None], 0.0)

    settings = {"do_sample": False, "num_beams": 1, "eos_token_id": None, "use_cache": True, "max_new_tokens": steps}
    wanted = {"output_logits": True, "return_dict_in_generate": True}
    with float32_head(model):
        output = model.generate(**inputs, **settings, **wanted, logits_processor=[force])
    return [row[: len(answer)] for row, answer in zip(torch.stack(output.logits, dim=1), answers, strict=True)]


def likelihoods(logits: Sequence[Any], continuations: Sequence[tuple[int, Sequence[int]]]) -> list[tuple[float, bool]]:
    """Return, for each (row of `logits`, tokens), their log-probability and whether greedy decoding writes them."""
    firsts = [0, *accumulate(map(len, logits))]
    log_probabilities = torch.cat(list(logits)).log_softmax(dim=-1)
    places = [(firsts[row] + step, token) for row, tokens in continuations for step, token in enumerate(tokens)]
    at, wanted = torch.tensor(places, device=log_probabilities.device).T
    lengths = [len(tokens) for _, tokens in continuations]
    values = log_probabilities[at, wanted].cpu().double().split(lengths)
    are_greedy = (log_probabilities.argmax(dim=-1)[at] == wanted).cpu().split(lengths)
    return [(float(value.sum()), bool(is_greedy.all())) for value, is_greedy in zip(values, are_greedy, strict=True)]
