"""Generation, by the model's own `generate` or on from a shared cache."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from medtasks.backends.draft import Draft
from medtasks.backends.past import Past

# With these, a row's next token depends on that row alone. With beam search, for one, it does not.
_ROW_BY_ROW = {"do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty", "min_new_tokens"}


def is_row_by_row(model: Any, options: Mapping[str, Any]) -> bool:
    """Whether `continue_from` can follow these generation options."""
    return options.keys() <= _ROW_BY_ROW and not _uses_beams(model, options)


def generate(model: Any, inputs: Mapping[str, Any], drafts: Sequence[Draft], pad: int) -> None:
    """Fill each draft from a row of `inputs`. A row stays in the batch until the last one ends."""
    options = drafts[0].decoding.options
    start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    settings = {"eos_token_id": sorted(drafts[0].ends) or None, "pad_token_id": pad, "use_cache": True}
    if _uses_beams(model, options):  # no token is final until the search ends
        steps = min(drafts[0].decoding.budget, max(draft.most for draft in drafts))
        sequences = model.generate(**inputs, **(options | settings), max_new_tokens=steps)
        for draft, row in zip(drafts, sequences[:, start:].tolist(), strict=True):
            any(map(draft.add, row))
        return

    def have_ended(ids: Any, *_: Any, **__: Any) -> Any:
        rows = zip(drafts, ids[:, start + max(len(draft.tokens) for draft in drafts) :].tolist(), strict=True)
        return ids.new_tensor([any(map(draft.add, row)) or bool(draft.finish) for draft, row in rows], dtype=torch.bool)

    steps = max(draft.most for draft in drafts)
    model.generate(**inputs, **(options | settings), max_new_tokens=steps, stopping_criteria=[have_ended])


def continue_from(model: Any, past: Past, rows: Sequence[list[int]], drafts: Sequence[Draft], pad: int) -> None:
    """Fill each draft from a row of `past`, which lacks the last of `rows`' tokens. A row that ends is dropped."""
    width = max(map(len, rows))
    # Only a repetition penalty reads these, and a token that a row has already adds nothing to that.
    ids = past.mask.new_tensor([row[:1] * (width - len(row)) + row for row in rows])
    adjust = _logits_processor(model, ids, drafts[0], pad)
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


def _logits_processor(model: Any, ids: Any, draft: Draft, pad: int) -> Any:
    """Return what `generate` would apply to the logits, from the request's options and the model's own settings."""

    def hand_over(*_: Any, logits_processor: Any, **__: Any) -> Any:
        return logits_processor

    settings = {"eos_token_id": sorted(draft.ends) or None, "pad_token_id": pad, "max_new_tokens": draft.most}
    return model.generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        **(draft.decoding.options | settings),
        use_cache=False,
        cache_implementation=None,
        custom_generate=hand_over,
    )


def _uses_beams(model: Any, options: Mapping[str, Any]) -> bool:
    return options.get("num_beams", model.generation_config.num_beams) not in (None, 1)
