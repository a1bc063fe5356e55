"""One option out of several."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.core.reply import Reply
from medtasks.metrics.arrays import Floats, mean_of_defined, weighted_mean
from medtasks.metrics.confusion import BALANCED_ACCURACY, balanced_mean, quadratic_kappa
from medtasks.metrics.overlap import text_ids
from medtasks.metrics.ranking import AUROC, areas, rank_tally
from medtasks.parsing import parse_choice
from medtasks.parsing.findings import parse_scores
from medtasks.parsing.options import nested_names
from medtasks.scoring.base import G, Scorer, Statistics
from medtasks.scoring.baselines import by_attributes, by_words, most_shared
from medtasks.scoring.protocols import Classes, Display, FittedBaselines, Likelihood, Resampling, Verdict

INSTRUCTION = "Answer with the letter of the best option."
HISTORY = "Clinical history: "

ACCURACY = Metric("accuracy", "Accuracy", "the share of items answered rightly", "percent")
CLOSED_ACC = Metric(
    "closed_acc",
    "Closed accuracy",
    "the share of closed questions answered rightly",
    "fraction",
    undefined="no closed item was run",
)
A_SCORE = Metric("a_score", "Answer accuracy", "the share of questions answered rightly, whatever the boxes", "percent")
_KAPPA = Metric(
    "kappa",
    "Quadratic kappa",
    "agreement with ordered grades, where 0 is chance and 1 is perfect",
    "correlation",
    undefined=BALANCED_ACCURACY.undefined,
)
_AUROC = replace(AUROC, meaning="the chance that an item of a class outscores another for it, averaged over classes")
_SCORES = "class_scores"


@dataclass(frozen=True)
class Choice:
    options: Mapping[str, str]  # letter to text
    answer: str  # a letter
    # Where the classes are ordered, all of them from the lowest. It is saved only then.
    scale: Annotated[tuple[str, ...], Field(exclude_if=lambda scale: not scale)] = ()
    # The classes that are not offered, and whose names hold an option's.
    unoffered: Annotated[tuple[str, ...], Field(exclude_if=lambda names: not names)] = ()

    def __post_init__(self) -> None:
        if self.answer not in self.options:
            raise ValueError(f"The answer {self.answer!r} is none of the options' letters: {', '.join(self.options)}.")

    @classmethod
    def lettered(cls, texts: Sequence[str], right: int) -> Self:
        return cls(dict(zip(ascii_uppercase[: len(texts)], texts, strict=True)), ascii_uppercase[right])

    def among(self, classes: Sequence[str]) -> Self:
        """Return the choice as a part of these classes, so that a reply of "memory B cell" is not read as "B cell"."""
        shown = set(self.options.values())
        longer = (name for name, held in nested_names(tuple(classes)).items() if name not in shown and held & shown)
        return replace(self, unoffered=tuple(longer))

    @property
    def text(self) -> str:
        return self.options[self.answer]

    @property
    def chance(self) -> float:
        return sum(map(self.accepts, self.options)) / len(self.options)

    def accepts(self, letter: str | None) -> bool:
        """Whether a letter is right. Texts are compared, because a release may offer one under two letters."""
        return letter is not None and self.options.get(letter, "").strip().lower() == self.text.strip().lower()

    def letter(self, position: int) -> str:
        return list(self.options)[position]

    def listed(self) -> str:
        return "\n".join(f"{letter}. {text}" for letter, text in self.options.items())

    def asked(self, question: str) -> str:
        """Return the usual wording of a multiple-choice prompt."""
        return f"{question}\n{self.listed()}\n{INSTRUCTION}"

    def classes(self, letter: str | None, part: str = "") -> Classes:
        return Classes(
            part, list(self.options.values()), self.text, self.options[letter] if letter else None, self.scale
        )

    def shown(self, letter: str) -> str:
        return f"{letter}. {self.options[letter]}"


def choice_baselines(choices: Sequence[Choice]) -> dict[str, list[str]]:
    """Return the letters that strategies pick from the options alone."""
    if not choices:
        return {}
    [(letter, _)] = Counter(choice.answer for choice in choices).most_common(1)
    [(text, _)] = Counter(choice.text for choice in choices).most_common(1)
    return {
        "the commonest answer": [next((k for k, v in c.options.items() if v == text), letter) for c in choices],
        "the commonest letter": [letter] * len(choices),
        "the longest option": [max(c.options.items(), key=lambda option: len(option[1]))[0] for c in choices],
        "the option most like the others": [c.letter(most_shared(tuple(c.options.values()))) for c in choices],
    }


def fitted_choice_baselines(choices: Sequence[Choice], items: Sequence[Item[Any]]) -> dict[str, list[str]]:
    """Return the letters that strategies pick once they are fitted on the other patients' items."""
    if not choices:
        return {}
    offers, rights = [tuple(c.options.values()) for c in choices], [list(c.options).index(c.answer) for c in choices]
    picks = {
        "the options' words": by_words(offers, rights, [item.patient for item in items]),
        "attributes alone": by_attributes(offers, rights, items),
    }
    return {name: list(map(Choice.letter, choices, found)) for name, found in picks.items() if found}


class LetterScorer(Scorer[G, str], Display[G, str], Likelihood[G], FittedBaselines[G, str]):
    """The base of the Scorers whose answer is an option's letter."""

    methods = ("generation", "options")

    @abstractmethod
    def choice(self, gold: G) -> Choice: ...

    def target(self, gold: G) -> str:
        return self.choice(gold).answer

    def candidates(self, gold: G) -> Sequence[str]:
        return list(self.choice(gold).options)

    def verdict(self, gold: G, answer: str | None) -> Verdict:
        return "unread" if answer is None else "right" if self.choice(gold).accepts(answer) else "wrong"

    def show_gold(self, gold: G) -> str:
        return self.show_answer(gold, self.target(gold))

    def show_answer(self, gold: G, answer: str) -> str:
        return self.choice(gold).shown(answer)


class OptionScorer(LetterScorer[Choice]):
    """For questions that each have options of their own."""

    gold_type = Choice
    metrics: ClassVar[tuple[Metric, ...]] = (ACCURACY,)
    unfingerprinted = frozenset({"scale", "unoffered"})
    accuracy: ClassVar[Metric] = ACCURACY  # under the benchmark's own name, and on its scale

    def choice(self, gold: Choice) -> Choice:
        return gold

    def parse(self, reply: str, gold: Choice) -> str | None:
        """Return the letter. Where the reply has a number for each option, it is a `Reply` that holds them."""
        if (scores := parse_scores(reply, tuple(gold.options.values()))) is not None:
            by_letter = {letter: scores[text] for letter, text in gold.options.items() if text in scores}
            # A tie goes to the first class in the alphabet, so that the options' order does not decide it.
            best = max(sorted(by_letter, key=gold.options.__getitem__), key=by_letter.__getitem__, default="")
            return Reply(best, probabilities=by_letter) if len(by_letter) == len(gold.options) else None
        letter, given = parse_choice(reply, gold.options, gold.unoffered), Reply.of(reply).probabilities or {}
        return Reply(letter, probabilities=given) if letter and given.keys() == gold.options.keys() else letter

    def statistics(self, golds: Sequence[Choice], answers: Sequence[str | None]) -> Statistics:
        right = np.array(list(map(Choice.accepts, golds, answers)), float)
        return {self.accuracy.name: self.accuracy.bounds[1] * right}

    def chance(self, golds: Sequence[Choice]) -> dict[str, float]:
        percent = 100 * float(np.mean([gold.chance for gold in golds]))
        return {self.accuracy.name: percent if self.accuracy.is_percentage else percent / 100}

    def baselines(self, golds: Sequence[Choice]) -> Mapping[str, Sequence[str]]:
        return choice_baselines(golds)

    def item_baselines(self, items: Sequence[Item[Choice]]) -> Mapping[str, Sequence[str]]:
        return fitted_choice_baselines([item.gold for item in items], items)

    def classes(self, gold: Choice, answer: str | None) -> Classes:
        return gold.classes(answer)

    def gist(self, gold: Choice, answer: str) -> object:
        return gold.options[answer]


class ClosedAccuracyScorer(OptionScorer):
    accuracy = CLOSED_ACC
    metrics = (CLOSED_ACC,)


class AScoreScorer(OptionScorer):
    accuracy = A_SCORE
    metrics = (A_SCORE,)


class ChoiceScorer(OptionScorer, Resampling):
    """For options that are classes. It adds balanced accuracy, kappa if they are ordered, and AUROC from scores."""

    metrics = (ACCURACY, BALANCED_ACCURACY, _KAPPA, _AUROC)

    def statistics(self, golds: Sequence[Choice], answers: Sequence[str | None]) -> Statistics:
        columns = {**super().statistics(golds, answers), "class": _classes(golds), **_class_scores(golds, answers)}
        if _are_ordered(golds):
            columns["places"] = np.array(list(map(_places, golds, answers)), float)
        return columns

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        right = statistics["accuracy"]
        means = {"accuracy": weighted_mean(right, weights)}
        means["balanced_accuracy"] = balanced_mean(right, statistics["class"], weights)
        if (places := statistics.get("places")) is not None:
            means["kappa"] = quadratic_kappa(places[:, 0], places[:, 1], weights)
        if (pairs := statistics.get(_SCORES)) is not None:
            by_class = [areas(rank_tally(truth, scores), weights)["auroc"] for truth, scores in pairs.T]
            means["auroc"] = mean_of_defined(np.column_stack(by_class))
        return means

    def main_metrics(self, named: Sequence[str], statistics: Statistics) -> Sequence[str]:
        return list(dict.fromkeys([*named, "auroc" if _SCORES in statistics else "accuracy"]))

    def ceiling(self, golds: Sequence[Choice]) -> dict[str, float]:
        has_kappa = _are_ordered(golds) and len({gold.text for gold in golds}) > 1
        return {"accuracy": 100.0, "balanced_accuracy": 100.0} | ({"kappa": 1.0} if has_kappa else {})

    def chance(self, golds: Sequence[Choice]) -> dict[str, float]:
        chances = 100 * np.array([gold.chance for gold in golds])
        [balanced] = balanced_mean(chances, _classes(golds), np.ones((1, len(golds))))
        kappa = {"kappa": 0.0} if _are_ordered(golds) else {}
        return {"accuracy": float(chances.mean()), "balanced_accuracy": float(balanced), "auroc": 0.5} | kappa

    def evidence(self, statistics: Statistics, metric: str) -> Sequence[np.ndarray]:
        if metric not in ("balanced_accuracy", "auroc"):
            return ()
        return [statistics["class"] == each for each in np.unique(statistics["class"])]


class HistoryScorer(ChoiceScorer):
    """For prompts that state a patient's history, from which a baseline learns to pick the class."""

    def guesses(self, training: Iterator[Item[Choice]], items: Sequence[Item[Choice]]) -> Mapping[str, Sequence[str]]:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        solved = list(training)
        known = list(map(_history, solved))
        if len({item.gold.text for item in solved}) < 2 or len(set(known)) < 2:
            return {}
        model = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000))
        model.fit(known, [item.gold.text for item in solved])
        picks = []
        for item, row in zip(items, model.predict_proba(list(map(_history, items))), strict=True):
            chances = dict(zip(model.classes_, row, strict=True))
            picks.append(max((chances.get(text, 0), letter) for letter, text in item.gold.options.items())[1])
        return {"the history's words": picks}


def _history(item: Item[Choice]) -> str:
    return item.prompt.partition(HISTORY)[2].partition("\n")[0]


def _class_scores(golds: Sequence[Choice], answers: Sequence[str | None]) -> Statistics:
    """Return each item's truth and score for each class, if all are offered and every answer has their scores.

    Scores of which some are negative are logits, and go through a softmax. An unread reply ranks as badly as it can.
    """
    from scipy.special import log_softmax

    classes = sorted(golds[0].options.values())
    given = [answer.probabilities if isinstance(answer, Reply) else None for answer in answers]
    if not any(given) or any(a and not own for a, own in zip(answers, given, strict=True)):
        return {}
    if any(sorted(gold.options.values()) != classes for gold in golds):
        return {}
    letters = (sorted(gold.options, key=gold.options.__getitem__) for gold in golds)
    scores = np.array([[own[k] if own else np.nan for k in keys] for own, keys in zip(given, letters, strict=True)])
    if np.isin(scores[~np.isnan(scores)], (0, 1)).all():  # calls, which rank nothing
        return {}
    scores = log_softmax(scores, axis=1) if (scores < 0).any() else scores
    truth = np.array([[text == gold.text for text in classes] for gold in golds])
    worst = np.where(truth, np.nanmin(scores) - 1, np.nanmax(scores) + 1)
    return {_SCORES: np.stack([truth, np.where(np.isnan(scores), worst, scores)], axis=1)}


def _classes(golds: Sequence[Choice]) -> Floats:
    return text_ids([gold.text for gold in golds]).astype(float)


def _are_ordered(golds: Sequence[Choice]) -> bool:
    return all(gold.scale for gold in golds)


def _places(gold: Choice, letter: str | None) -> tuple[int, int]:
    """Return the true and the named class's places on the scale. An unread reply names the end that is farther off."""
    truth, top = gold.scale.index(gold.text), len(gold.scale) - 1
    named = gold.options.get(letter or "")
    return truth, gold.scale.index(named) if named else top * (2 * truth <= top)
