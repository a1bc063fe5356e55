"""Runs the common start of several prompts once, and lets each prompt go on from its cache."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from medtasks.backends.encoding import Part, Shared, Start
from medtasks.backends.kept import Kept
from medtasks.backends.past import Past
from medtasks.backends.patching import float32_head
from medtasks.backends.placement import placed
from medtasks.backends.roomy import give_room


@dataclass(frozen=True)
class Reader:
    model: Any
    kept: Kept

    def logits(self, encoded: Shared, answers: Sequence[Sequence[int]]) -> list[Any]:
        """Return, for each text, the float32 logits from which each token of its answer would be drawn."""
        past = self._starts(encoded).rows([start for start, _ in encoded.endings])
        endings = [ending for _, ending in encoded.endings]
        rows = [[*ending, *answer[:-1]] for ending, answer in zip(endings, answers, strict=True)]
        width = max(map(len, rows))
        padded = [row + row[-1:] * (width - len(row)) for row in rows]  # on the right, where no real token sees it
        places = [(at, column) for at, row in enumerate(rows) for column in range(len(endings[at]) - 1, len(row))]
        with float32_head(self.model, ([at for at, _ in places], [column for _, column in places])):
            _, logits = past.read_text(self.model, padded, logits_to_keep=0)
        return list(logits[:, 0].split(list(map(len, answers))))

    def before_last_tokens(self, encoded: Shared) -> Past:
        """Return a row for each text, which holds all of it but its last token."""
        starts = self._starts(encoded)
        by_length = defaultdict(list)
        for number, (_, ending) in enumerate(encoded.endings):
            by_length[len(ending)].append(number)
        pasts = []
        for length, numbers in by_length.items():
            past = _in_order(starts, [encoded.endings[number][0] for number in numbers], may_reuse=len(by_length) == 1)
            if length > 1:
                past, _ = past.read_text(self.model, [encoded.endings[number][1][:-1] for number in numbers])
            pasts.append(past)
        order = [number for numbers in by_length.values() for number in numbers]
        joined = _in_order(Past.joined(pasts), sorted(range(len(order)), key=order.__getitem__), may_reuse=True)
        give_room(joined.cache)
        return joined

    def _starts(self, encoded: Shared) -> Past:
        return Past.joined(list(map(self._start, encoded.starts)))

    def _start(self, start: Start) -> Past:
        past = Past.empty(self.model)
        if start.lead:
            past = self.kept.get(start.lead_key, lambda: self._after(past, start.parts[: start.lead])).rows([0])
        return self._after(past, start.parts[start.lead :])

    def _after(self, past: Past, parts: Sequence[Part]) -> Past:
        for part in parts:
            with self.kept.features(self.model) if part.is_repeated else nullcontext():
                past, _ = past.read(self.model, placed(part.inputs, self.model))
        return past


def _in_order(past: Past, rows: list[int], may_reuse: bool) -> Past:
    """Return those rows, with no copy where they stand so already and `past` is needed no more."""
    return past if may_reuse and rows == list(range(len(past.mask))) else past.rows(rows)
