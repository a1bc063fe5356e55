"""The base of the scorers that can ask a judge, which rates a reply and the reference from 1 to 10."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats, ratio
from medtasks.scoring.base import A, G, Scorer, Statistics
from medtasks.scoring.judge_client import Brief, JudgeClient, JudgeOptions, Ratings
from medtasks.scoring.protocols import Display, External

REPLY, REFERENCE, RATIO_OF_MEANS = "judge_reply_rating", "judge_reference_rating", "judge_ratio_of_means"
_ASK_AGAIN = "To ask again for only those, run `medtasks score RUN --metadata judge_url=URL`"
MOST_UNSCORED = 0.02  # of the replies. So few count as 0, and more leave the score undefined.
_MIDDLE_RATING = 5.5  # of 1 to 10. The references are right, so a sound judge puts them above it.

_RATING = Metric(
    REPLY,
    "Judge's rating",
    "the judge's mean rating of the replies, from 1 to 10",
    undefined="the judge rated no reply",
)
OPEN_JUDGE = replace(
    _RATING,
    name="open_judge",
    label="Judged open answers",
    scale="percent",
    meaning="a judge model's rating of each open answer, as a percentage of the reference's",
)
JUDGE_METRICS = (
    _RATING,
    replace(_RATING, name=REFERENCE, label="Judge's rating of the references", meaning="the same for the references"),
    replace(
        OPEN_JUDGE,
        name=RATIO_OF_MEANS,
        label="Judged ratio of means",
        meaning="the mean rating as a percentage of the references' mean",
    ),
    Metric.count("unscored", "Unjudged", "replies that the judge gave no verdict on"),
)


class JudgedScorer(Scorer[G, A], Display[G, A], External[G]):
    options: JudgeOptions
    options_type: ClassVar[type[JudgeOptions]] = JudgeOptions
    consult_options = tuple(JudgeOptions.model_fields)
    judged: ClassVar[str]
    """The name of the mean of reply / reference × 100."""

    @abstractmethod
    def brief(self, gold: G) -> Brief | None:
        """Return what the judge is told of an item, or None if it is not judged."""

    def check(self, items: Sequence[Item[G]]) -> None:
        if self.options.judge_url and any(self._briefs(items)):
            JudgeClient(self.options).greet()

    def check_replies(self, items: Sequence[Item[G]], replies: Sequence[str]) -> None:
        client = JudgeClient(self.options)
        if self.options.judge_url and client.needs_server(
            [prompt for prompts in self._prompts(items, replies) for prompt in prompts or ()]
        ):
            client.greet()

    def consult(self, items: Sequence[Item[G]], replies: Sequence[str]) -> Statistics:
        if not self.options.judge_url:
            return {}
        asked = self._prompts(items, replies)
        verdicts = JudgeClient(self.options).verdicts(prompt for prompts in asked for prompt in prompts or ())
        ratings = [(np.nan, np.nan) if p is None else ratings_of([verdicts[prompt] for prompt in p]) for p in asked]
        reference, reply = np.array(ratings).reshape(-1, 2).T
        return {
            self.judged: np.where(reply == 0, 0, 100 * reply / reference),
            REPLY: reply,
            REFERENCE: reference,
            "unscored": 1.0 * (np.isnan(reply) & np.array([prompts is not None for prompts in asked], bool)),
        }

    def external_names(self, golds: Sequence[G]) -> Collection[str]:
        return (self.judged, REPLY, REFERENCE, "unscored") if self.options.judge_url else ()

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        if REPLY not in statistics:
            return super().aggregate(statistics, weights)
        gaps = statistics["unscored"] == 1
        means = super().aggregate(
            {**statistics, **{n: np.where(gaps, 0, statistics[n]) for n in (self.judged, REPLY)}}, weights
        )
        means[RATIO_OF_MEANS] = np.where(means[REPLY] == 0, 0, 100 * ratio(means[REPLY], means[REFERENCE]))
        withheld = self._ratios(means) if _fault(statistics) else ()
        return means | {name: np.full(len(weights), np.nan) for name in withheld}

    def describe(self, golds: Sequence[G], statistics: Statistics) -> Sequence[Metric]:
        fault = _fault(statistics)
        return [replace(m, undefined=fault) if fault and self._ratios([m.name]) else m for m in self.metrics]

    def _ratios(self, names: Iterable[str]) -> list[str]:
        """Return those of these metrics that are relative to the references' ratings."""
        return [name for name in names if name in (self.judged, RATIO_OF_MEANS)]

    def notes(self, golds: Sequence[G], statistics: Statistics) -> list[str]:
        count = sum(self.brief(gold) is not None for gold in golds)
        if not count:
            return []
        if self.judged not in statistics:
            return [f"To add {self.judged}, run `medtasks score RUN --metadata judge_url=URL judge_model=NAME`."]
        orders = "in both orders" if self.options.judge_both_orders else "with the reference first"
        notes = [f"{self.judged} was judged by {self.options.judge_model}, {orders}."]
        if (unscored := int(statistics["unscored"].sum())) and not _fault(statistics):
            notes.append(f"{unscored:,} of {count:,} replies got no verdict, and count as 0. {_ASK_AGAIN}.")
        return notes

    def _briefs(self, items: Sequence[Item[G]]) -> list[Brief | None]:
        """Return each item's brief, once it is known that the judge may see them. All that is sent passes here."""
        briefs = [self.brief(item.gold) for item in items]
        if any(item.credentialed or item.private for item, brief in zip(items, briefs, strict=True) if brief):
            self.options.require_trust()
        return briefs

    def _prompts(self, items: Sequence[Item[G]], replies: Sequence[str]) -> list[list[str] | None]:
        pairs = zip(self._briefs(items), replies, strict=True)
        return [brief.prompts(reply, self.options.judge_both_orders) if brief else None for brief, reply in pairs]


def _fault(statistics: Statistics) -> str | None:
    """Say why a judge's ratings give no score, if they do not."""
    if REPLY not in statistics:
        return None
    unscored, references = int(statistics["unscored"].sum()), statistics[REFERENCE]
    if unscored > MOST_UNSCORED * (asked := unscored + np.isfinite(statistics[REPLY]).sum()):
        return f"the judge gave no verdict on {unscored:,} of {asked:,} replies. {_ASK_AGAIN}"
    if np.isfinite(references).any() and (rating := np.nanmean(references)) < _MIDDLE_RATING:
        return f"the judge rates the right answers {rating:.1f} out of 10. Use a stronger judge"
    return None


def ratings_of(verdicts: Sequence[Ratings | None]) -> Ratings:
    """Return the reference's rating and the reply's. Where both orders were asked for, one alone does not count."""
    match verdicts:
        case []:
            return np.nan, 0
        case [(reference, reply)]:
            return reference, reply
        case [(reference, reply), (reply_first, reference_second)]:
            return (reference + reference_second) / 2, (reply + reply_first) / 2
    return np.nan, np.nan
