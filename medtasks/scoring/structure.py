"""A protein's Cα coordinates, scored by TM-score."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from medtasks.core.errors import DataError, require
from medtasks.core.metric import Metric
from medtasks.media.structures import SUFFIXES, UNKNOWN, Chain, is_structure, parse_chain
from medtasks.metrics import tm_score
from medtasks.metrics.arrays import Floats
from medtasks.parsing import MAX_REPLY_CHARS, parse_coordinate_rows
from medtasks.parsing.answer import answer_field
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.protocols import Display

_STEP = 3.8  # Å from one Cα to the next
_BREAK = 4.5  # a longer step passes over residues
_HELIX_RADIUS, _HELIX_RISE, _HELIX_TURN = 2.3, 1.5, np.radians(100)


class StructureScorer(Scorer[Chain, Floats], Display[Chain, Floats]):
    """An answer has a row for each residue of the reference, with NaN where the reply gives none."""

    gold_type = Chain
    metrics = (
        Metric("tm_score", "TM-score", "the likeness of the predicted to the true fold, from 0 to 1", "fraction"),
        Metric.count("incomplete", "Incomplete", "replies that lack some residues"),
    )
    reply_files = SUFFIXES

    def __init__(self, options: Any) -> None:
        require("gemmi", "multimed")
        super().__init__(options)

    def parse(self, reply: str, gold: Chain) -> Floats | None:
        predicted = _stated_chain(reply)
        if predicted is None or not (pairs := _pairs(predicted, gold)):
            return None
        answer = np.full((len(gold.sequence), 3), np.nan)
        answer[list(pairs)] = np.array(predicted.points)[list(pairs.values())]
        return answer

    def target(self, gold: Chain) -> str:
        return "\n".join(f"{x:.3f} {y:.3f} {z:.3f}" for x, y, z in gold.points)

    def statistics(self, golds: Sequence[Chain], answers: Sequence[Floats | None]) -> Statistics:
        return {
            "tm_score": np.array(list(map(_score, golds, answers))),
            "incomplete": np.array([answer is not None and np.isnan(answer).any() for answer in answers], dtype=float),
        }

    def baselines(self, golds: Sequence[Chain]) -> Mapping[str, Sequence[Floats]]:
        steps = [np.arange(len(gold.sequence), dtype=float) for gold in golds]
        return {
            "a straight chain": [np.outer(step, (_STEP, 0, 0)) for step in steps],
            "an ideal helix": list(map(_helix, steps)),
        }

    def notes(self, golds: Sequence[Chain], statistics: Statistics) -> list[str]:
        if count := int(statistics["incomplete"].sum()):
            return [f"{count:,} replies lack residues, which add nothing. If they were cut short, raise max_gen_toks."]
        return []

    def show_answer(self, gold: Chain, answer: Floats) -> str:
        return f"coordinates for {np.isfinite(answer[:, 0]).sum()} of {len(answer)} residues"

    def gist(self, gold: Chain, answer: Floats) -> object:
        return answer.tobytes()


def _helix(step: Floats) -> Floats:
    angle = _HELIX_TURN * step
    return np.column_stack([_HELIX_RADIUS * np.cos(angle), _HELIX_RADIUS * np.sin(angle), _HELIX_RISE * step])


def _score(gold: Chain, answer: Floats | None) -> float:
    if answer is None:
        return 0.0
    missing = np.isnan(answer[:, 0])
    # With the missing residues moved to the reference's end, they still count towards its length.
    return tm_score(answer[~missing], np.array(gold.points)[np.argsort(missing, kind="stable")])


def _stated_chain(reply: str) -> Chain | None:
    text = reply if len(reply) > MAX_REPLY_CHARS else answer_field(reply)  # so long a reply is a file's content
    if is_structure(text):
        # The budget of tokens may have cut the last line short.
        for whole in (text, text.rstrip().rpartition("\n")[0]):
            try:
                return parse_chain(whole, "the reply")
            except DataError:
                continue
        return None
    rows = parse_coordinate_rows(reply)
    if rows is None:
        return None
    numbers = rows[:, 0] if rows.shape[1] == 4 else range(1, len(rows) + 1)
    return Chain(UNKNOWN * len(rows), tuple(f"{n:.0f}" for n in numbers), tuple(map(tuple, rows[:, -3:])))


def _pairs(predicted: Chain, gold: Chain) -> dict[int, int]:
    """Maps the reference's positions to the prediction's. The folds are not compared, or wrong ones would gain."""
    named = len(set(predicted.sequence)) > 1  # a bare backbone calls every residue ALA, GLY or UNK
    in_order = {position: position for position in range(min(len(predicted.sequence), len(gold.sequence)))}
    if named and predicted.sequence == gold.sequence:
        return in_order
    position_of = {number: position for position, number in enumerate(predicted.numbers)}
    if len(position_of) < len(predicted.numbers):
        return _aligned(predicted, gold) if named else in_order
    first = 0 if predicted.numbers[0] == "0" else 1
    as_prompted = [str(first + position) for position in range(len(gold.sequence))]
    by_number = [
        {position: position_of[number] for position, number in enumerate(numbers) if number in position_of}
        for numbers in (as_prompted, gold.numbers)
    ]
    if named:
        for pairs in by_number:
            if len(pairs) == len(in_order) and all(gold.sequence[g] == predicted.sequence[p] for g, p in pairs.items()):
                return pairs
        return _aligned(predicted, gold)
    if len(predicted.sequence) == len(gold.sequence) and not any(len(pairs) == len(in_order) for pairs in by_number):
        return in_order
    return max(by_number, key=len) or in_order


def _aligned(predicted: Chain, gold: Chain) -> dict[int, int]:
    if len(predicted.sequence) < len(gold.sequence):
        return dict(_matches(gold, predicted))
    return {in_gold: in_predicted for in_predicted, in_gold in _matches(predicted, gold)}


def _matches(longer: Chain, shorter: Chain) -> Iterator[tuple[int, int]]:
    """A sequence alignment. Gaps open freely at the shorter chain's ends and breaks, which settles ties."""
    openings = [0, *(0 if math.dist(*step) > _BREAK else -2 for step in pairwise(shorter.points)), 0]
    gemmi = require("gemmi", "multimed")
    aligned = gemmi.align_string_sequences(list(longer.sequence), list(shorter.sequence), openings)
    in_longer = in_shorter = 0
    for length, operation in re.findall(r"(\d+)([MID])", aligned.cigar_str()):
        if operation == "M":
            yield from ((in_longer + step, in_shorter + step) for step in range(int(length)))
        in_longer += int(length) * (operation != "D")
        in_shorter += int(length) * (operation != "I")
