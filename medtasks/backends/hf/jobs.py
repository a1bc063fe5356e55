"""Answers one batch of requests, by generation or by likelihood."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, cycle
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from medtasks.backends.budgets import refuse_total_length
from medtasks.backends.hf.batching import Batch, Job, Repeats, Request
from medtasks.backends.hf.decoding import (
    Decoding,
    Draft,
    Transcriber,
    continue_from,
    end_tokens,
    generate,
    is_row_by_row,
)
from medtasks.backends.hf.encoding import Encoder, Plain, Prompts, Shared, unpadded
from medtasks.backends.hf.precision import float32_head
from medtasks.backends.hf.sharing import Reader
from medtasks.backends.tensors import placed
from medtasks.core.errors import OptionError
from medtasks.core.reply import Reply


@dataclass(frozen=True)
class Jobs:
    """The work of one call of the back end."""

    lm: HFLM
    model: Any  # `lm.model` and `lm.max_length` walk every module under `accelerate launch`
    window: int
    encoder: Encoder
    transcriber: Transcriber
    reader: Reader
    shares: bool
    repeats: Mapping[str, Repeats]  # by request key

    def kin(self, request: Request) -> Hashable:
        """Return what the requests of a family have in common."""
        return request.image_keys, None if self._may_share(request) else request.text

    def lead(self, request: Request) -> str:
        """Return a name for the request's beginning. Those that begin alike run one after another."""
        return self.repeats[request.key].lead_key

    def release(self) -> bool:
        """Free what is cached for speed, and return whether there was any."""
        return self.reader.cached.release()

    def prepare(self, batch: Batch) -> Job:
        """Encode a batch, perhaps in another thread. The job that this returns runs in the main one."""
        first, requests = batch[0][0], [request for family in batch for request in family]
        refuse_total_length(first.generation)
        if not first.images:
            return partial(self._text_generation if first.continuation is None else self._text_likelihood, requests)
        if first.continuation is not None:
            return self._likelihood(batch)
        return partial(self._generation, requests, self._encoded([[(r.text, r) for r in family] for family in batch]))

    def _generation(self, requests: Sequence[Request], encoded: Plain | Shared) -> Mapping[str, Reply]:
        model, pad = self.model, self.lm.tokenizer.pad_token_id
        drafts = [self._draft(request, len(row)) for request, row in zip(requests, encoded.rows, strict=True)]
        if isinstance(encoded, Shared):
            continue_from(model, self.reader.before_last_tokens(encoded), encoded.rows, drafts, pad)
        else:
            generate(model, placed(encoded.inputs, model), drafts, pad)
        return {request.key: draft.reply() for request, draft in zip(requests, drafts, strict=True)}

    def _likelihood(self, batch: Batch) -> Job:
        rows: dict[tuple[int, str, tuple[int, ...]], int] = {}  # one for all continuations that differ only at the end
        scored: list[tuple[Request, int, tuple[int, ...]]] = []
        families: list[list[tuple[str, Request]]] = [[] for _ in batch]
        answers: list[tuple[int, ...]] = []
        for number, family in enumerate(batch):
            for request in family:
                prompt, tokens = self.encoder.split(request.text, request.continuation or "")
                if not tokens:
                    raise OptionError(f"{request.name} asks for the likelihood of no text. Give a continuation.")
                row = rows.setdefault((number, prompt, tokens[:-1]), len(rows))
                scored.append((request, row, tokens))
                if row == len(answers):
                    families[number].append((prompt, request))
                    answers.append(tokens)
        encoded = self._encoded(families)
        for request, row, tokens in scored:
            self._refuse_long(request, len(encoded.rows[row]), len(tokens))

        def job() -> Mapping[str, tuple[float, bool]]:
            model = self.model
            if isinstance(encoded, Shared):
                logits = self.reader.logits(encoded, answers)
            else:
                logits = forced_logits(model, placed(encoded.inputs, model), answers)
            results = likelihoods(logits, [(row, tokens) for _, row, tokens in scored])
            return {request.key: result for (request, _, _), result in zip(scored, results, strict=True)}

        return job

    def _text_generation(self, requests: Sequence[Request]) -> Mapping[str, Reply]:
        """Tokenize as the stock text back end does, so that other tasks score as they do there."""
        ids, mask = self.lm.tok_batch_encode([request.text for request in requests])
        inputs = {"input_ids": ids, "attention_mask": mask}
        return self._generation(requests, Plain(inputs, unpadded(inputs)))

    def _text_likelihood(self, requests: Sequence[Request]) -> Mapping[str, tuple[float, bool]]:
        lm = self.lm
        for request in requests:
            self._refuse_long(
                request, len(lm.tok_encode(request.text)), len(lm.tok_encode(request.continuation, False))
            )
        texts = [Instance("loglikelihood", {}, request.instance.args[:2], 0) for request in requests]
        with float32_head(self.model):
            results = HFLM.loglikelihood(lm, texts, disable_tqdm=True)
        return {request.key: result for request, result in zip(requests, results, strict=True)}

    def _encoded(self, families: Sequence[Sequence[tuple[str, Request]]]) -> Plain | Shared:
        """Encode each text with the images of its request."""
        prompts = [
            Prompts(family[0][1].images, [text for text, _ in family], {t: self.repeats[r.key] for t, r in family})
            for family in families
        ]
        return (self._may_share(families[0][0][1]) and self.encoder.shared(prompts)) or self.encoder.plain(prompts)

    def _may_share(self, request: Request) -> bool:
        return self.shares and bool(request.images) and is_row_by_row(self.model, self._decoding(request).options)

    def _decoding(self, request: Request) -> Decoding:
        return Decoding.of(request.generation, self.lm.max_gen_toks)

    def _draft(self, request: Request, prompt: int) -> Draft:
        decoding = self._decoding(request)
        self._refuse_long(request, prompt, 1 if decoding.fits_window else decoding.budget)
        named = decoding.options.get("eos_token_id", self.model.generation_config.eos_token_id)
        ends = end_tokens(self.lm.tokenizer, named)
        return Draft(decoding, self.transcriber, ends, prompt, self.window - prompt)

    def _refuse_long(self, request: Request, prompt: int, reply: int) -> None:
        if prompt + reply > self.window:
            raise OptionError(
                f"{request.name} has a prompt of {prompt:,} tokens and needs {reply:,} for its reply, but the model "
                f"takes {self.window:,} in all. Lower --num_fewshot or the tokens of an image (image_max_side=N "
                "or processor options in --model_args), or raise max_length if the model allows it."
            )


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

    settings = {"do_sample": False, "num_beams": 1, "eos_token_id": None, "use_cache": True}
    with float32_head(model):
        output = model.generate(
            **inputs,
            **settings,
            max_new_tokens=steps,
            logits_processor=[force],
            output_logits=True,
            return_dict_in_generate=True,
        )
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
