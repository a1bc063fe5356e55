"""Scorers that follow a published protocol, and give medtasks' own reading of the same replies beside it."""

import math
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from string import ascii_uppercase
from typing import ClassVar

import numpy as np

from medtasks.chat.completion import Completion
from medtasks.core.hashing import stable_random
from medtasks.core.item import Item, as_text
from medtasks.core.metric import Metric
from medtasks.core.notices import Notice
from medtasks.metrics.arrays import Floats, weighted_mean
from medtasks.metrics.overlap import normalised, published_recall, token_f1
from medtasks.parsing import final_answer, parse_choice, published
from medtasks.parsing.answer import parse_report
from medtasks.parsing.reasoning import MAX_REPLY_CHARS
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.baselines import by_kind
from medtasks.scoring.choice import Choice, choice_baselines
from medtasks.scoring.judge import MAX_JUDGED_CHARS, MOST_UNSCORED, AsksJudge, JudgeClient, JudgeOptions, Ratings
from medtasks.scoring.protocols import Display, FittedBaselines, Verdict
from medtasks.scoring.report import Report, ReportScorer
from medtasks.scoring.short_answer import (
    TOKEN_F1,
    ShortAnswer,
    ShortAnswerScorer,
    accuracies,
    nearest_training,
    percent,
)

# From utils/utils.py of alibaba-damo-academy/MedEvalKit at 9b12e3b, under Apache 2.0.
_JUDGE_PROMPT = """
Your task is to determine whether the user's answer is correct based on the provided questions and standard answers \
(for example, if the user expresses a similar meaning to the standard answer, or another interpretation of the \
standard answer, it is considered correct.)

The question is: {}

The standard answer: {}

The user's answer: {}

Please strictly follow the following format for output(0 represents correct, 1 represents incorrect):
<think>{{your concise think step}}</think>
<judge>{{0/1}}</judge>

for example:
<think>The standard answer is right, and the user's answer is right frontal lobe, they express the same meaning, so \
it is correct.</think>
<judge>0</judge>
    """
OPTION_LABEL = re.compile(r"^\s*\(?[A-Z][).:] ?")
_OURS = ShortAnswerScorer({})
_OUR_METRICS = (
    percent("medtasks_accuracy", "Accuracy, as medtasks reads", "the same replies under medtasks' own rules"),
    Metric.count("disagreements", "Read differently", "replies that the protocol's rules and medtasks' mark unlike"),
)
_CLOSED = percent("closed_accuracy", "Closed accuracy", "the share of closed questions that the protocol credits")


@dataclass(frozen=True, slots=True)
class Reference:
    question: str
    answer: str  # a letter, if there are options
    closed: bool
    listed: tuple[str, ...] = ()  # the options as the prompt lists them, each after its letter

    @property
    def options(self) -> dict[str, str]:
        return {letter: OPTION_LABEL.sub("", text) for letter, text in zip(ascii_uppercase, self.listed, strict=False)}

    @property
    def choice(self) -> Choice | None:
        options = self.options
        return Choice(options, self.answer) if self.answer in options else None

    @property
    def short(self) -> ShortAnswer:
        return ShortAnswer(self.question, self.answer, self.closed)


@lru_cache(maxsize=4096)
def _we_accept(gold: Reference, reply: str) -> bool:
    if choice := gold.choice:
        return choice.accepts(reply if reply in choice.options else parse_choice(reply, choice.options))
    return gold.short.accepts(_OURS.parse(reply, gold.short))


class ProtocolScorer(Scorer[Reference, str], Display[Reference, str], FittedBaselines[Reference, str]):
    """Its answer is the reply itself, which a protocol reads as it scores. Only a blank one is unread, and wrong."""

    gold_type = Reference
    marked: ClassVar[str]
    """The metric that marks a reply right or wrong. It is NaN on the items that it leaves out."""

    @abstractmethod
    def scores(self, gold: Reference, reply: str) -> dict[str, float]:
        """Return a reply's part in each metric: from 0 to 1, or NaN if it has none."""

    def parse(self, reply: str, gold: Reference) -> str | None:
        return str(reply) if reply.strip() and len(reply) <= MAX_REPLY_CHARS else None

    def target(self, gold: Reference) -> str:
        return gold.answer

    def statistics(self, golds: Sequence[Reference], answers: Sequence[str | None]) -> Statistics:
        scores = [self.scores(gold, answer or "") for gold, answer in zip(golds, answers, strict=True)]
        is_read = np.array([answer is not None for answer in answers])
        scales = {metric.name: 100.0 if metric.is_percentage else 1.0 for metric in self.metrics}
        columns = {name: scales[name] * is_read * np.array([row[name] for row in scores]) for name in scores[0]}
        ours = 100.0 * np.array([bool(a) and _we_accept(g, a or "") for g, a in zip(golds, answers, strict=True)])
        differs = np.abs(ours - columns[self.marked]) / 100
        columns["medtasks_accuracy"] = ours
        if self.marked == _CLOSED.name:
            columns["medtasks_closed_accuracy"] = np.where(np.isnan(differs), np.nan, ours)
        return columns | {"disagreements": differs}

    def chance(self, golds: Sequence[Reference]) -> dict[str, float]:
        chances = [100 / len(gold.listed) if gold.listed else 0 for gold in golds]
        return dict.fromkeys(self.ceiling(golds), float(np.mean(chances))) if any(chances) else {}

    def baselines(self, golds: Sequence[Reference]) -> Mapping[str, Sequence[str | None]]:
        choices = [gold.choice for gold in golds]
        if not any(choices):
            return _OURS.baselines([gold.short for gold in golds])
        return by_kind(choices, map(bool, choices), lambda own: choice_baselines(list(filter(None, own))))

    def guesses(
        self, training: Iterator[Item[Reference]], items: Sequence[Item[Reference]]
    ) -> Mapping[str, Sequence[str]]:
        if any(item.gold.listed for item in items):
            return {}
        solved = (item.gold.short.solved(item.patient) for item in training)
        return nearest_training(solved, [item.gold.short.solved(item.patient) for item in items])

    def verdict(self, gold: Reference, answer: str | None) -> Verdict:
        mark = self.scores(gold, answer or "")[self.marked]
        return "unread" if answer is None else "graded" if math.isnan(mark) else "right" if mark else "wrong"

    def show_gold(self, gold: Reference) -> str:
        return choice.shown(choice.answer) if (choice := gold.choice) else gold.answer

    def notes(self, golds: Sequence[Reference], statistics: Statistics) -> list[str]:
        is_marked = ~np.isnan(statistics[self.marked])
        theirs, ours = statistics[self.marked][is_marked], statistics["medtasks_accuracy"][is_marked]
        return [
            f"Of the {len(ours):,} replies in {self.marked}, the protocol's rules credit {(theirs > ours).sum():,} "
            f"that medtasks' do not, and refuse {(theirs < ours).sum():,} that medtasks' credit."
        ] * bool((theirs != ours).any())


def _if(counts: bool, score: float) -> float:
    return float(score) if counts else math.nan


def judged_right(asked: Sequence[tuple[str, str, str]], options: JudgeOptions) -> list[bool | None]:
    """Ask MedEvalKit's judge whether each (question, reference, reply) is right. None is a call with no verdict."""
    ratings = JudgeClient(options, _right_or_wrong).ratings([[_prompt(*texts)] for texts in asked])
    return [None if math.isnan(mark) else bool(mark) for mark in ratings[:, 1]]


def _prompt(*texts: str) -> str:
    return _JUDGE_PROMPT.format(*(as_text(text[-MAX_JUDGED_CHARS:]) for text in texts))


def _right_or_wrong(completion: Completion) -> Ratings | None:
    """Rate the reference 1, and the reply 1 or 0. The judge writes 0 for right, and anything else is wrong."""
    if completion.finish in ("length", "refused") and "</judge>" not in completion.text:
        return None
    return 1, float(published.tagged(completion.text, "judge") == "0")


class MedEvalKitScorer(AsksJudge[Reference, str], ProtocolScorer):
    """VQA-RAD and PathVQA: a rule for yes or no, and for the rest exact match, which a judge replaces."""

    marked = "unjudged_accuracy"
    judged = "accuracy"
    unjudged = "no_verdict"
    columns = ("closed_accuracy", "open_accuracy")
    metrics = (
        percent(
            "accuracy",
            "Accuracy",
            "the figure that MedEvalKit publishes, for which a judge marks the open answers",
            "it needs a judge's verdicts: add --metadata judge_url=URL judge_model=NAME",
        ),
        _CLOSED,
        percent("open_accuracy", "Open accuracy", "the share of open questions that the judge credits"),
        percent(marked, "Accuracy without a judge", "by MedEvalKit's rules alone, so no match for a judged figure"),
        percent("unjudged_closed_accuracy", "Closed accuracy without a judge", "the same on closed questions"),
        percent("unjudged_open_accuracy", "Open accuracy without a judge", "exact match on open questions"),
        *_OUR_METRICS,
        Metric.count("no_verdict", "Unjudged", "replies that the judge gave no verdict on; they count as wrong"),
    )

    def said(self, reply: str) -> str:
        """Return what the rules and the judge see of a reply."""
        return published.unwrapped(reply).lower().strip()

    def is_judged(self, gold: Reference) -> bool:
        return not gold.closed

    def scores(self, gold: Reference, reply: str) -> dict[str, float]:
        said, answer = self.said(reply), gold.answer.lower()
        closed = published.yes_or_no if gold.answer in ("yes", "no") else published.phrase
        right = (closed if gold.closed else published.after_cues)(said) == answer
        parts = {"closed_accuracy": _if(gold.closed, right), "open_accuracy": _if(not gold.closed, right)}
        unjudged = {f"unjudged_{name}": score for name, score in ({"accuracy": right} | parts).items()}
        # Baselines are never judged, so theirs is the exact match. `consult` replaces that of the replies.
        return ({"accuracy": float(right)} | parts if self.options.judge_url else {"accuracy": math.nan}) | unjudged

    def prompts(self, gold: Reference, reply: str) -> list[str] | None:
        if not self.is_judged(gold):
            return None
        return [_prompt(gold.question, gold.answer, self.said(reply))] if self.parse(reply, gold) else []

    def consult(self, items: Sequence[Item[Reference]], replies: Sequence[str]) -> Statistics:
        if not self.options.judge_url:
            return {}
        golds, asked = [item.gold for item in items], self.asked(items, replies)
        marks = JudgeClient(self.options, _right_or_wrong).ratings(asked)[:, 1]
        by_rules = self.statistics(golds, list(map(self.parse, replies, golds)))[self.marked]
        was_asked = np.array(list(map(bool, asked)))
        right, lacking = np.where(was_asked, 100 * np.nan_to_num(marks), by_rules), was_asked & np.isnan(marks)
        if lacking.sum() > MOST_UNSCORED * was_asked.sum():
            right[:] = np.nan
        return accuracies(right, np.array([gold.closed for gold in golds])) | {"no_verdict": 1.0 * lacking}

    def verdict(self, gold: Reference, answer: str | None) -> Verdict:
        return "graded" if answer and self.options.judge_url and self.is_judged(gold) else super().verdict(gold, answer)

    def notes(self, golds: Sequence[Reference], statistics: Statistics) -> list[str]:
        if "no_verdict" not in statistics or np.isnan(statistics["accuracy"]).all():
            judge = (
                "MedEvalKit's published rows are judged, so these figures cannot be set beside them. For one that "
                "can, run `medtasks score RUN --metadata judge_url=URL judge_model=NAME`."
            )
        else:
            differ = (statistics["accuracy"] != statistics["medtasks_accuracy"]).sum()
            judge = (
                f"accuracy was judged by {self.options.judge_model}, and differs from medtasks' rules on {differ:,} "
                "replies. Its baseline is by exact match."
            )
        return [*super().notes(golds, statistics), judge]

    def warnings(self, golds: Sequence[Reference], statistics: Statistics) -> list[Notice]:
        lacking = int(np.sum(statistics.get("no_verdict", 0)))
        effect = "so accuracy is undefined" if np.isnan(statistics["accuracy"]).all() else "and count as wrong"
        message = (
            f"{lacking:,} replies got no verdict, {effect}. To ask again for only those, run "
            "`medtasks score RUN --metadata judge_url=URL`."
        )
        return [Notice.of("unjudged_replies", message)] if lacking else []


class SlakeScorer(MedEvalKitScorer):
    """MedEvalKit on SLAKE, where replies are not trimmed and the judge marks them all."""

    def said(self, reply: str) -> str:
        return published.unwrapped(reply)

    def is_judged(self, gold: Reference) -> bool:
        return True


class OptionsScorer(ProtocolScorer):
    """MedEvalKit on PMC-VQA. It needs no judge, so its one figure is in both of the group's means."""

    marked = "accuracy"
    metrics = (
        percent(marked, "Accuracy", "the share of questions that MedEvalKit's rules credit"),
        percent("unjudged_accuracy", "Accuracy without a judge", "the same, since no judge marks these questions"),
        *_OUR_METRICS,
        Metric.count("guessed", "Guessed", "replies that name no option, for which the protocol picks one"),
    )

    def read(self, gold: Reference, reply: str) -> tuple[bool, bool]:
        """Return whether a reply is right, and whether the protocol guessed at it."""
        return published.chosen(reply, gold.listed, gold.answer)

    def scores(self, gold: Reference, reply: str) -> dict[str, float]:
        right, guessed = self.read(gold, reply) if reply else (False, False)
        return {"accuracy": right, "unjudged_accuracy": right, "guessed": guessed}


class TaggedOptionsScorer(OptionsScorer):
    """MedEvalKit on OmniMedVQA and MedXpertQA, where an <answer> comes before all else."""

    def read(self, gold: Reference, reply: str) -> tuple[bool, bool]:
        return super().read(gold, published.tagged(reply))


class MmmuScorer(OptionsScorer):
    """MedEvalKit on MMMU. Its random guess is seeded by the question and the reply."""

    def read(self, gold: Reference, reply: str) -> tuple[bool, bool]:
        said = published.unwrapped(published.tagged(reply))
        if not gold.listed:
            return published.mmmu_accepts(said, gold.answer), False
        found = published.mmmu_chosen(said, list(gold.options.values()))
        position = stable_random(gold.question, reply).randrange(len(gold.listed)) if found is None else found
        return ascii_uppercase[position] == gold.answer, found is None


_OUR_CLOSED = percent("medtasks_closed_accuracy", "Closed accuracy, as medtasks reads", "the same under our rules")


class LlavaMedScorer(ProtocolScorer):
    """A closed reply must hold "yes" or "no", and the answer, as substrings. An open one earns its recall."""

    marked = _CLOSED.name
    metrics = (
        _CLOSED,
        percent("open_recall", "Open recall", "the share of the reference's words that an open answer holds"),
        _OUR_CLOSED,
        *_OUR_METRICS,
    )

    def scores(self, gold: Reference, reply: str) -> dict[str, float]:
        said, answer = normalised(reply), normalised(gold.answer)
        return {
            self.marked: _if(gold.closed, ("yes" in said or "no" in said) and answer in said),
            "open_recall": _if(not gold.closed, published_recall(said, answer)),
        }


class MedGemmaScorer(ProtocolScorer):
    """Reads what follows the last "Final Answer:", or else the whole reply, under the VQA normalisation."""

    marked = _CLOSED.name
    metrics = (TOKEN_F1, _CLOSED, _OUR_CLOSED, *_OUR_METRICS)

    def scores(self, gold: Reference, reply: str) -> dict[str, float]:
        said = re.split("(?i)final answer:", (final_answer(reply) or "").replace("*", ""))[-1]
        right = normalised(said) == normalised(gold.answer)
        return {"token_f1": token_f1(said, gold.answer), self.marked: _if(gold.closed, right)}


class RexrankScorer(ReportScorer):
    """Adds ReXrank's BLEU of the report as it was written. The other metrics are of the report as medtasks reads it."""

    metrics = (
        Metric("rexrank_bleu", "ReXrank's BLEU", "the mean of each report's own BLEU-2", "fraction"),
        *ReportScorer.metrics,
        Metric.count("disagreements", "Read differently", "reports from which medtasks drops headings or other text"),
    )

    def parse(self, reply: str, gold: Report) -> str | None:
        return final_answer(reply) or None

    def statistics(self, golds: Sequence[Report], answers: Sequence[str | None]) -> Statistics:
        ours, words = [parse_report(answer or "") for answer in answers], [_tokens(answer) for answer in answers]
        return {
            **super().statistics(golds, ours),
            "rexrank_bleu": np.array([_bleu_2(said, _tokens(g.text)) for said, g in zip(words, golds, strict=True)]),
            "disagreements": np.array([said != _tokens(read) for said, read in zip(words, ours, strict=True)], float),
        }

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        bleu = weighted_mean(statistics["rexrank_bleu"], weights)
        return {"rexrank_bleu": bleu} | super().aggregate(statistics, weights)

    def ceiling(self, golds: Sequence[Report]) -> dict[str, float]:
        return {"rexrank_bleu": 1.0} | super().ceiling(golds)


def _tokens(report: str | None) -> list[str]:
    return [word for word in (report or "").lower().replace(".", " .").split(" ") if word]


def _bleu_2(said: Sequence[str], wanted: Sequence[str]) -> float:
    """Return one report's BLEU-2, in which no matching bigram counts as a tenth of one."""
    if not (words := (Counter(said) & Counter(wanted)).total()):
        return 0.0
    bigrams = (Counter(pairwise(said)) & Counter(pairwise(wanted))).total() or 0.1
    brevity = math.exp(min(0, 1 - len(wanted) / len(said)))
    return brevity * math.sqrt(words / len(said) * bigrams / max(1, len(said) - 1))
