"""Multiple-choice and open-ended questions in one task, scored apart from 0 to 1."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats
from medtasks.metrics.overlap import bleu, bleu_statistics, count_ngrams, rouge_l, token_recall
from medtasks.metrics.reports import BLEUS, ROUGE_L
from medtasks.parsing import final_answer, parse_choice
from medtasks.scoring.base import Statistics
from medtasks.scoring.baselines import COMMONEST_WORDS, NEAREST, Solved, commonest_words, nearest_answers, plain_words
from medtasks.scoring.choice import CLOSED_ACC, Choice, choice_baselines, fitted_choice_baselines
from medtasks.scoring.judge import JUDGE_METRICS, OPEN_JUDGE, Brief, JudgedScorer
from medtasks.scoring.protocols import FittedBaselines, Verdict

_WORD_RECALL = Metric(
    "word_recall", "word recall", "the share of the reference's distinct words that the answer holds", "fraction"
)
_EXACT = "the share of closed questions answered in the reference's very words"
_BLEU_COUNTS = "bleu_counts"
_ANSWER_TAG = re.compile(r"</?answer>", re.IGNORECASE)


@dataclass(frozen=True)
class ClosedOrOpen:
    question: str
    reference: str  # "B: text" where there is a choice
    choice: Choice | None = None


@dataclass(frozen=True)
class Said:
    text: str
    letter: str | None = None


class ClosedOrOpenScorer(JudgedScorer[ClosedOrOpen, Said], FittedBaselines[ClosedOrOpen, Said]):
    gold_type = ClosedOrOpen
    judged = OPEN_JUDGE.name
    metrics = (
        CLOSED_ACC,
        replace(CLOSED_ACC, name="closed_exact", label="Closed exact match", meaning=_EXACT),
        *(
            replace(each, name=f"open_{each.name}", label=f"Open {each.label}", undefined="no open item was run")
            for each in (_WORD_RECALL, ROUGE_L, BLEUS[0], BLEUS[3])
        ),
        OPEN_JUDGE,
        *JUDGE_METRICS,
    )

    def parse(self, reply: str, gold: ClosedOrOpen) -> Said | None:
        text = _ANSWER_TAG.sub(" ", final_answer(reply) or "").strip()
        if gold.choice is None:
            return Said(text) if plain_words(text) else None
        letter = parse_choice(reply, gold.choice.options)
        return Said(text, letter) if letter else None

    def target(self, gold: ClosedOrOpen) -> str:
        return gold.reference

    def brief(self, gold: ClosedOrOpen) -> Brief | None:
        return None if gold.choice else Brief(gold.question, gold.reference)

    def statistics(self, golds: Sequence[ClosedOrOpen], answers: Sequence[Said | None]) -> Statistics:
        pairs = [(gold, answer or Said("")) for gold, answer in zip(golds, answers, strict=True)]
        # A closed item has two empty texts, which add nothing to BLEU's counts.
        replies = ["" if gold.choice else plain_words(said.text) for gold, said in pairs]
        references = ["" if gold.choice else plain_words(gold.reference) for gold in golds]

        def overlap(measure: Callable[[str, str], float]) -> Floats:
            return np.array([measure(a, b) if b else np.nan for a, b in zip(replies, references, strict=True)])

        right = [gold.choice.accepts(said.letter) if gold.choice else np.nan for gold, said in pairs]
        exact = [said.text.lower() == gold.reference.lower() if gold.choice else np.nan for gold, said in pairs]
        return {
            "closed_acc": np.array(right, float),
            "closed_exact": np.array(exact, float),
            "open_word_recall": overlap(token_recall),
            "open_rouge_l": overlap(rouge_l),
            _BLEU_COUNTS: bleu_statistics(count_ngrams(replies, references)),
        }

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        means = super().aggregate({name: c for name, c in statistics.items() if name != _BLEU_COUNTS}, weights)
        of_open = weights * ~np.isnan(statistics["open_word_recall"])
        return means | {f"open_bleu_{order}": bleu(statistics[_BLEU_COUNTS], of_open, order) for order in (1, 4)}

    def chance(self, golds: Sequence[ClosedOrOpen]) -> dict[str, float]:
        chances = [gold.choice.chance for gold in golds if gold.choice]
        return {"closed_acc": float(np.mean(chances))} if chances else {}

    def baselines(self, golds: Sequence[ClosedOrOpen]) -> Mapping[str, Sequence[Said | None]]:
        picks = choice_baselines([gold.choice for gold in golds if gold.choice])
        return _among_closed(golds, picks) | {"repeating the question": [Said(gold.question) for gold in golds]}

    def item_baselines(self, items: Sequence[Item[ClosedOrOpen]]) -> Mapping[str, Sequence[Said | None]]:
        golds, patients = [item.gold for item in items], [item.patient for item in items]
        closed = [item for item in items if item.gold.choice]
        picks = fitted_choice_baselines([gold.choice for gold in golds if gold.choice], closed)
        words = commonest_words(["" if gold.choice else gold.reference for gold in golds], patients)
        solved = [
            Solved(gold.question, patient, gold.choice.text if gold.choice else gold.reference, bool(gold.choice))
            for gold, patient in zip(golds, patients, strict=True)
        ]
        return _among_closed(golds, picks) | {
            COMMONEST_WORDS: [Said(text) if text else None for text in words],
            NEAREST: list(map(_saying, golds, nearest_answers(solved, solved))),
        }

    def notes(self, golds: Sequence[ClosedOrOpen], statistics: Statistics) -> list[str]:
        closed = sum(gold.choice is not None for gold in golds)
        sizes = f"{closed:,} items are closed and {len(golds) - closed:,} open."
        ours = " The open-ended scores are ours: the paper's metric is unknown." if closed < len(golds) else ""
        return [sizes + ours, *super().notes(golds, statistics)]

    def verdict(self, gold: ClosedOrOpen, answer: Said | None) -> Verdict:
        if gold.choice and answer:
            return "right" if gold.choice.accepts(answer.letter) else "wrong"
        return super().verdict(gold, answer)

    def show_answer(self, gold: ClosedOrOpen, answer: Said) -> str:
        return gold.choice.shown(answer.letter) if gold.choice and answer.letter else answer.text

    def gist(self, gold: ClosedOrOpen, answer: Said) -> object:
        return gold.choice.options[answer.letter] if gold.choice and answer.letter else plain_words(answer.text)


def _among_closed(golds: Sequence[ClosedOrOpen], picks: Mapping[str, Sequence[str]]) -> dict[str, list[Said | None]]:
    """Spread each strategy's letters for the closed items over all the items."""
    letters = {name: iter(found) for name, found in picks.items()}
    return {
        name: [_picked(g.choice, next(each)) if g.choice else None for g in golds] for name, each in letters.items()
    }


def _saying(gold: ClosedOrOpen, text: str | None) -> Said | None:
    """Return a text as an answer: the option that has it, or else the first, where there is a choice."""
    if not gold.choice:
        return Said(text) if text else None
    offered = (letter for letter, option in gold.choice.options.items() if option == text)
    return _picked(gold.choice, next(offered, gold.choice.letter(0)))


def _picked(choice: Choice, letter: str) -> Said:
    return Said(f"{letter}: {choice.options.get(letter, '')}", letter)
