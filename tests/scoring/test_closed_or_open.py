import math

import pytest

from medtasks.scoring.choice import Choice
from medtasks.scoring.closed_or_open import ClosedOrOpen, ClosedOrOpenScorer
from medtasks.scoring.judge import JudgeOptions
from tests.support import scoring

TWINS = ClosedOrOpen("What?", "C: normal", Choice({"A": "normal", "B": "a cataract", "C": "normal"}, "C"))
OPEN = ClosedOrOpen("Is the lesion larger?", "The lesion is larger.")


def scored(golds, replies):
    return scoring.scored(ClosedOrOpenScorer(JudgeOptions()), golds, replies)


@pytest.mark.parametrize(
    ("reply", "acc", "exact", "unparsed"),
    [(" c: Normal\n", 1, 1, 0), ("C", 1, 0, 0), ("A: normal", 1, 0, 0), ("B", 0, 0, 0), ("Hard to say.", 0, 0, 1)],
)
def test_accuracy_compares_texts_and_exact_match_strings(reply, acc, exact, unparsed):
    result = scored([TWINS], [reply])
    assert (result.values["closed_acc"], result.values["closed_exact"]) == (acc, exact)
    assert result.counts["unparsed"] == unparsed
    assert all(math.isnan(value) for name, value in result.values.items() if name.startswith("open"))


def test_closed_and_open_items_are_scored_apart():
    values = scored([TWINS, TWINS, OPEN], ["C", "B. The lesion is larger.", "<think>is</think>LARGER lesion!"]).values
    assert values["closed_acc"] == 0.5
    assert values["open_word_recall"] == 2 / 4
    precision, recall = 1 / 2, 1 / 4
    assert values["open_rouge_l"] == pytest.approx(2.44 * precision * recall / (recall + 1.44 * precision))
    assert values["open_bleu_1"] == pytest.approx(math.exp(1 - 4 / 2))


def test_floors_count_twin_options_and_an_echo():
    floors = scored([TWINS, OPEN], ["", ""]).floors()
    assert floors["chance"] == {"closed_acc": pytest.approx(2 / 3)}
    assert floors["the longest option"]["closed_acc"] == 0
    assert floors["repeating the question"]["open_word_recall"] == 1
