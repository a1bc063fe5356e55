"""Which results may be ranked together, and their ranks."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from medtasks.analysis.differences import ComparisonTable, asked_differently
from medtasks.analysis.outcomes import Outcome
from medtasks.runs.identity import INFERENCE

_OF_A_MODEL = "box_convention"  # each model has its own, so it keeps no results apart


@dataclass(frozen=True)
class Place:
    outcome: Outcome
    rank: int  # by score: one more than the number of better scores
    tied_with: tuple[int, ...]  # the positions, in the board's places, of those that a test did not tell from it
    rank_best: int = 1  # the best and the worst place that the paired tests allow
    rank_worst: int = 1
    tested: bool = False  # whether it could be tested against every other


@dataclass(frozen=True)
class Board:
    """The results on one task or group that share their items and all the task's settings."""

    name: str
    metric: str
    settings: Mapping[str, Any]
    fingerprints: tuple[str, ...]
    places: Sequence[Place]  # the best score first
    notes: Sequence[str] = ()  # name the differences in how the models were asked


@dataclass(frozen=True)
class Unranked:
    outcome: Outcome
    reasons: tuple[str, ...]  # the kinds of the warnings that bar it, or "undefined"


def rank(table: ComparisonTable) -> tuple[list[Board], list[Unranked]]:
    """Rank a table's results on each task and group."""
    classes, unranked = defaultdict(list), []
    for outcome in table.results:
        headline = outcome.assessment.headline
        if reasons := outcome.barred_by + (("undefined",) if outcome.assessment.values[headline] is None else ()):
            unranked.append(Unranked(outcome, reasons))
        else:
            settings = json.dumps(_shared_settings(outcome), sort_keys=True)
            classes[outcome.name, headline, outcome.fingerprints, settings].append(outcome)
    boards = [
        Board(name, metric, _shared_settings(alike[0]), fingerprints, _places(alike, metric, table), _notes(alike))
        for (name, metric, fingerprints, _), alike in sorted(classes.items())
    ]
    return boards, unranked


def _places(alike: Sequence[Outcome], metric: str, table: ComparisonTable) -> list[Place]:
    """Order results on the same items by a metric, with the places that the table's verdicts allow."""
    better = -1 if metric in alike[0].assessment.lower_is_better else 1
    ordered = sorted(alike, key=lambda each: -better * (each.assessment.values[metric] or 0))
    scores = [round(better * (each.assessment.values[metric] or 0), 9) for each in ordered]
    wins, ties = set(), set()
    for a, b in combinations(range(len(ordered)), 2):
        gap = table.difference(ordered[a], ordered[b], metric)
        if gap and gap.separates and (better * gap.difference > 0 or scores[a] == scores[b]):
            wins.add((a, b) if better * gap.difference > 0 else (b, a))
        elif gap and gap.p_holm is not None:
            ties |= {(a, b), (b, a)}
    return [
        Place(
            outcome,
            rank=1 + sum(score > scores[own] for score in scores),
            tied_with=tuple(sorted(other for one, other in ties if one == own)),
            rank_best=1 + sum(loser == own for _, loser in wins),
            rank_worst=len(ordered) - sum(winner == own for winner, _ in wins),
            tested=0 < sum(own in pair for pair in wins) + sum(one == own for one, _ in ties) == len(ordered) - 1,
        )
        for own, outcome in enumerate(ordered)
    ]


def _shared_settings(outcome: Outcome) -> dict[str, Any]:
    basis = {"basis": outcome.basis} if outcome.basis else {}
    return {key: value for key, value in outcome.settings.items() if key not in (*INFERENCE, _OF_A_MODEL)} | basis


def _notes(alike: Sequence[Outcome]) -> list[str]:
    """Name how each run differs from the first: in how it was asked and, under one name, in its model."""
    notes, asked = [], [each for each in alike if not each.settings.keys().isdisjoint(INFERENCE)]
    for position, other in enumerate(asked[1:], start=1):
        first = next((each for each in asked[:position] if each.run.identity.name == other.run.identity.name), None)
        unlike = first.unlike(other) if first else asked_differently(asked[0], other)
        if unlike:
            notes.append(f"{(first or asked[0]).run.model} and {other.run.model} differ in {', '.join(unlike)}.")
    return notes
