"""Runs the common start of several prompts once, and checks first that this gives the model's own logits."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from more_itertools import chunked, flatten, map_reduce
from PIL import Image

from medtasks.backends import wrapped
from medtasks.backends.hf.cache import Past, TensorCache, preallocate_cache
from medtasks.backends.hf.encoding import Encoder, Families, Part, Prompt, Repeats, Shared, Start, of_tokens
from medtasks.backends.tensors import arithmetic, float32_head, onednn_layers, placed
from medtasks.core.item import IMAGE_MARK
from medtasks.core.notices import notify

# Differences are in nats. Between these two, the allowance is a multiple of what rounding does to this model.
_ALWAYS_ALLOWED, _NEVER_ALLOWED, _TIMES_ROUNDING = 0.005, 0.5, 3
_LIKELIEST = 20
_TOKENS_AT_ONCE = 8192  # of their starts, for the endings that are scored in one pass
_STARTS_AT_ONCE = 4  # keep a GPU busy, and the memory of a pass grows with its images
_QUESTIONS = ("Is it dark?", "Which of these findings does it show? Answer in a word.", "Describe the picture.")


@dataclass(frozen=True)
class Reader:
    """Reads each start once, and lets each prompt go on from its cache."""

    model: Any
    cached: TensorCache
    together: bool  # whether starts of equal shape are read in one pass

    def logits(self, encoded: Shared, answers: Sequence[Sequence[int]]) -> list[Any]:
        """Return, for each text, the float32 logits from which each token of its answer would be drawn."""
        starts, logits = self._starts(encoded), []
        at_once = max(len(encoded.starts), _TOKENS_AT_ONCE // starts.mask.shape[1])
        for texts in chunked(zip(encoded.endings, answers, strict=True), at_once):
            rows = [[*ending, *answer[:-1]] for (_, ending), answer in texts]
            width, lengths = max(map(len, rows)), [len(answer) for _, answer in texts]
            padded = [row + row[-1:] * (width - len(row)) for row in rows]  # on the right, where no real token sees it
            places = [(at, len(row) - back) for at, row in enumerate(rows) for back in range(lengths[at], 0, -1)]
            with float32_head(self.model, ([at for at, _ in places], [column for _, column in places])):
                found = starts.logits_after(self.model, [start for (start, _), _ in texts], padded)
            logits += found[:, 0].split(lengths)
        return logits

    def before_last_tokens(self, encoded: Shared) -> Past:
        """Return a row for each text, which holds all of it but its last token."""
        starts = self._starts(encoded)

        def read(endings: list[tuple[int, list[int]]]) -> Past:
            past = starts.rows([start for start, _ in endings], may_reuse=len(endings) == len(encoded.endings))
            rests = [tokens[:-1] for _, tokens in endings]
            return past.read_text(self.model, rests)[0] if rests[0] else past

        past = _read_in_groups(encoded.endings, [len(tokens) for _, tokens in encoded.endings], read, None)
        preallocate_cache(past.cache)
        return past

    def _starts(self, encoded: Shared) -> Past:
        shapes = [(self.together and start.shape) or number for number, start in enumerate(encoded.starts)]
        return _read_in_groups(encoded.starts, shapes, self._read, _STARTS_AT_ONCE)

    def _read(self, starts: Sequence[Start]) -> Past:
        """Read starts of one shape, a row for each."""
        first, past = starts[0], Past.empty(self.model)
        if first.lead:
            past = self.cached.get(first.lead_key, lambda: self._after(past, first.parts[: first.lead]))
        own = zip(*(start.parts[first.lead :] for start in starts), strict=True)
        return self._after(past.rows([0] * len(starts)), list(map(_stacked, own)))

    def _after(self, past: Past, parts: Sequence[Part]) -> Past:
        for part in parts:
            with self.cached.features(self.model) if part.is_repeated else nullcontext():
                past, _ = past.read(self.model, placed(part.inputs, self.model))
        return past


def _stacked(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    return Part({name: torch.cat([part.inputs[name] for part in parts]) for name in parts[0].inputs}, False)


def _read_in_groups(things: Sequence[Any], keys: list[Any], read: Callable[..., Past], most: int | None) -> Past:
    """Return a row for each thing, in order. Things with equal keys are read together, up to `most` at once."""
    alike = map_reduce(range(len(things)), keys.__getitem__).values()
    groups = [group for numbers in alike for group in chunked(numbers, most)]
    joined = Past.joined([read([things[number] for number in group]) for group in groups])
    return joined.rows(np.argsort(list(flatten(groups))).tolist(), may_reuse=True)


@dataclass
class Check:
    """Tries the loaded model on a few prompts, shared and in one plain pass each. A failure is told to the user."""

    model: Any
    encoder: Encoder
    mixed_dtype: Any
    difference: float | None = None  # that the first trial found

    def of_starts(self) -> bool:
        """Try several questions after one image, in starts of unequal length."""
        texts = [*(IMAGE_MARK + question for question in _QUESTIONS), f"Look here: {IMAGE_MARK}{_QUESTIONS[0]}"]
        return _passes(self._fault([texts], Repeats((True,))), "Each prompt runs in full")

    def of_parts(self) -> bool:
        """Try two prompts that begin with the same solved example, read image by image."""
        texts = [f"{IMAGE_MARK}{_QUESTIONS[0]} No. {question} {IMAGE_MARK}{question}" for question in _QUESTIONS[1:]]
        return _passes(self._fault([texts], Repeats((True, True), lead=1)), "Examples are read anew for each prompt")

    def of_batches(self) -> bool:
        """Try one question about each of two images, read in one pass."""
        return _passes(self._fault([[IMAGE_MARK + _QUESTIONS[0]]] * 2, Repeats((False,))), "Each image is read alone")

    def _fault(self, questions: Sequence[Sequence[str]], repeats: Repeats) -> str:
        """Return why the shared path cannot be used, or "". Each list of questions is asked about another picture."""
        config = self.model.config.get_text_config()
        rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
        if rope.get("rope_type", rope.get("type")) in ("dynamic", "longrope"):  # short prompts would not show it
            return "its positions are scaled by the length of the whole prompt"
        cached, allowance = TensorCache(math.inf), _ALWAYS_ALLOWED
        try:
            prompts = [[self._prompt(text, seed, repeats) for text in texts] for seed, texts in enumerate(questions)]
            with torch.inference_mode(), arithmetic(self.model, self.mixed_dtype):
                plain = self._plain(prompts, cached)
                with onednn_layers(self.model):
                    difference = self._difference(prompts, cached, plain)
                if difference > allowance:
                    rounding = _distance(plain, self._nudged(prompts, cached))
                    allowance = min(max(allowance, _TIMES_ROUNDING * rounding), _NEVER_ALLOWED)
        except Exception as error:  # whatever it is, plain passes remain
            return f"the shared path raised {error!r}"
        if self.difference is None:
            self.difference = difference
        fault = f"shared and plain passes differ by {difference:.2g} nats, where rounding explains {allowance:.2g}"
        return "" if difference <= allowance else fault

    def _prompt(self, text: str, seed: int, repeats: Repeats) -> Prompt:
        """Ask about seeded noise, in a strip, of which a processor makes few tiles."""
        if self.encoder.processor.chat_template:  # which may put tokens of its own around an image
            text = self.encoder.apply_chat_template([{"role": "user", "content": text}])
        picture = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (112, 448, 3), dtype=np.uint8))
        return Prompt(text, [picture] * len(repeats.images), repeats)

    def _plain(self, prompts: Families, cached: TensorCache) -> Any:
        """Return the logits of two steps of each text: after its end, and after its last token is repeated."""
        logits = []
        for prompt in flatten(prompts):
            inputs = placed(self.encoder.plain([[prompt]]).inputs, self.model)
            longer = {name: torch.cat([value, value[:, -1:]], dim=1) for name, value in of_tokens(inputs).items()}
            with cached.features(self.model), float32_head(self.model):
                logits.append(self.model(**{**inputs, **longer}, use_cache=False, logits_to_keep=2).logits[0, -2:])
        return torch.stack(logits)

    def _difference(self, prompts: Families, cached: TensorCache, plain: Any) -> float:
        """Take those two steps as a likelihood does and as a generation does, and return how far off they are."""
        reader, encoded = Reader(self.model, cached, together=True), self.encoder.shared(prompts)
        if encoded is None:
            raise ValueError("the processor changes the text that follows an image")
        last = [row[-1:] for row in encoded.rows]
        scored = torch.stack(reader.logits(encoded, [token * 2 for token in last]))
        with float32_head(self.model):
            past, first = reader.before_last_tokens(encoded).read_text(self.model, last)
            _, second = past.rows(range(1, len(last))).read_text(self.model, last[1:])  # as when a reply has ended
        pairs = [(plain, scored), (plain[:, :1], first), (plain[1:, 1:], second)]
        return float(np.max([_distance(*pair) for pair in pairs]))  # unlike `max`, this passes a NaN on

    def _nudged(self, prompts: Families, cached: TensorCache) -> Any:
        """Repeat the plain passes with each token's embedding changed in its last bit, so that all rounds otherwise."""
        bit = max(torch.finfo(dtype).eps for dtype in (self.model.dtype, self.mixed_dtype) if dtype)

        def nudge(embed: Any, ids: Any) -> Any:
            vectors = embed(ids)
            signs = np.random.default_rng(0).integers(-1, 2, vectors.shape)
            return vectors + vectors * bit * torch.from_numpy(signs).to(vectors)

        with wrapped(self.model.get_input_embeddings(), "forward", nudge):
            return self._plain(prompts, cached)


def _distance(plain: Any, other: Any) -> float:
    """Return the largest mean difference between log-probabilities, over the tokens that `plain` finds likeliest."""
    values, tokens = plain.log_softmax(dim=-1).topk(_LIKELIEST)
    return float((other.log_softmax(dim=-1).gather(-1, tokens) - values).abs().mean(dim=-1).max())


def _passes(fault: str, otherwise: str) -> bool:
    if fault:
        notify("backend", f"{otherwise}, since the faster way failed its check on this model: {fault}.")
    return not fault
