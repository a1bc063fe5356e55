"""One option out of several."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.metrics.arrays import Floats
from medtasks.metrics.classes import balanced_mean, quadratic_kappa
from medtasks.metrics.ngrams import text_ids
from medtasks.metrics.weighted import weighted_mean
from medtasks.parsing import parse_choice
from medtasks.scoring.base import Scorer, Statistics
from medtasks.scoring.baselines import options as strategies
from medtasks.scoring.protocols import Classes, Display, FittedBaselines, Likelihood, Resampling, Verdict

INSTRUCTION = "Answer with the letter of the best option."

ACCURACY = Metric("accuracy", "Accuracy", "the share of items answered rightly", "percent")
_TWO_CLASSES = "it needs items of two classes"
_BALANCED = Metric(
    "balanced_accuracy",
    "Balanced accuracy",
    "the mean over the classes of each one's accuracy",
    "percent",
    undefined=_TWO_CLASSES,
)
_KAPPA = Metric(
    "kappa",
    "Quadratic kappa",
    "agreement with ordered grades, where 0 is chance and 1 is perfect",
    "correlation",
    undefined=_TWO_CLASSES,
)


@dataclass(frozen=True)
class Choice:
    options: Mapping[str, str]  # letter to text
    answer: str  # a letter
    # Where the classes are ordered, all of them from the lowest. It is saved only then.
    scale: Annotated[tuple[str, ...], Field(exclude_if=lambda scale: not scale)] = ()

    def __post_init__(self) -> None:
        if self.answer not in self.options:
            raise ValueError(f"The answer {self.answer!r} is none of the options' letters: {', '.join(self.options)}.")

    @classmethod
    def lettered(cls, texts: Sequence[str], right: int) -> Self:
        return cls(dict(zip(ascii_uppercase[: len(texts)], texts, strict=True)), ascii_uppercase[right])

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

    def verdict(self, letter: str | None) -> Verdict:
        return "unread" if letter is None else "right" if self.accepts(letter) else "wrong"

    def classes(self, letter: str | None, part: str = "") -> Classes:
        return Classes(part, list(self.options.values()), self.text, self.options[letter] if letter else None)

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
        "the option most like the others": [c.letter(strategies.most_shared([*c.options.values()])) for c in choices],
    }


def fitted_choice_baselines(choices: Sequence[Choice], items: Sequence[Item[Any]]) -> dict[str, list[str]]:
    """Return the letters that strategies pick once they are fitted on the other patients' items."""
    offers, rights = [[*c.options.values()] for c in choices], [list(c.options).index(c.answer) for c in choices]
    picks = {
        "the options' words": strategies.by_words(offers, rights, [item.patient for item in items]),
        "attributes alone": strategies.by_attributes(offers, rights, items) if choices else None,
    }
    return {name: list(map(Choice.letter, choices, found)) for name, found in picks.items() if found}


class OptionScorer(Scorer[Choice, str], Display[Choice, str], Likelihood[Choice], FittedBaselines[Choice, str]):
    """For questions that each have options of their own."""

    gold_type = Choice
    metrics: ClassVar[tuple[Metric, ...]] = (ACCURACY,)
    unfingerprinted = frozenset({"scale"})
    methods = ("generation", "options")

    def parse(self, reply: str, gold: Choice) -> str | None:
        return parse_choice(reply, gold.options)

    def target(self, gold: Choice) -> str:
        return gold.answer

    def statistics(self, golds: Sequence[Choice], answers: Sequence[str | None]) -> Statistics:
        return {"accuracy": 100.0 * np.array(list(map(Choice.accepts, golds, answers)))}

    def ceiling(self, golds: Sequence[Choice]) -> dict[str, float]:
        return {"accuracy": 100.0}

    def chance(self, golds: Sequence[Choice]) -> dict[str, float]:
        return {"accuracy": 100 * float(np.mean([gold.chance for gold in golds]))}

    def baselines(self, golds: Sequence[Choice]) -> Mapping[str, Sequence[str]]:
        return choice_baselines(golds)

    def item_baselines(self, items: Sequence[Item[Choice]]) -> Mapping[str, Sequence[str]]:
        return fitted_choice_baselines([item.gold for item in items], items)

    def candidates(self, gold: Choice) -> Sequence[str]:
        return list(gold.options)

    def verdict(self, gold: Choice, answer: str | None) -> Verdict:
        return gold.verdict(answer)

    def classes(self, gold: Choice, answer: str | None) -> Classes:
        return gold.classes(answer)

    def show_gold(self, gold: Choice) -> str:
        return gold.shown(gold.answer)

    def show_answer(self, gold: Choice, answer: str) -> str:
        return gold.shown(answer)

    def gist(self, gold: Choice, answer: str) -> object:
        return gold.options[answer]


class ChoiceScorer(OptionScorer, Resampling):
    """For options that are classes. It adds balanced accuracy, and kappa where they are ordered."""

    metrics = (ACCURACY, _BALANCED, _KAPPA)

    def statistics(self, golds: Sequence[Choice], answers: Sequence[str | None]) -> Statistics:
        places = {"places": np.array(list(map(_places, golds, answers)), float)} if _are_ordered(golds) else {}
        return {**super().statistics(golds, answers), "class": _classes(golds), **places}

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        right = statistics["accuracy"]
        means = {"accuracy": weighted_mean(right, weights)}
        means["balanced_accuracy"] = balanced_mean(right, statistics["class"], weights)
        if (places := statistics.get("places")) is not None:
            means["kappa"] = quadratic_kappa(places[:, 0], places[:, 1], weights)
        return means

    def ceiling(self, golds: Sequence[Choice]) -> dict[str, float]:
        has_kappa = _are_ordered(golds) and len({gold.text for gold in golds}) > 1
        return {"accuracy": 100.0, "balanced_accuracy": 100.0} | ({"kappa": 1.0} if has_kappa else {})

    def chance(self, golds: Sequence[Choice]) -> dict[str, float]:
        chances = 100 * np.array([gold.chance for gold in golds])
        [balanced] = balanced_mean(chances, _classes(golds), np.ones((1, len(golds))))
        kappa = {"kappa": 0.0} if _are_ordered(golds) else {}
        return {"accuracy": float(chances.mean()), "balanced_accuracy": float(balanced)} | kappa

    def evidence(self, statistics: Statistics, metric: str) -> Sequence[np.ndarray]:
        if metric != "balanced_accuracy":
            return ()
        return [statistics["class"] == each for each in np.unique(statistics["class"])]


def _classes(golds: Sequence[Choice]) -> Floats:
    return text_ids([gold.text for gold in golds]).astype(float)


def _are_ordered(golds: Sequence[Choice]) -> bool:
    return all(gold.scale for gold in golds)


def _places(gold: Choice, letter: str | None) -> tuple[int, int]:
    """Return the true and the named class's places on the scale. An unread reply names the end that is farther off."""
    truth, top = gold.scale.index(gold.text), len(gold.scale) - 1
    return truth, gold.scale.index(gold.options[letter]) if letter and letter in gold.options else top * (
        2 * truth <= top
    )
