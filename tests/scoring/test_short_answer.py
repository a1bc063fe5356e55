import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medtasks.core.item import Item
from medtasks.core.options import Options
from medtasks.scoring.scored import Scored
from medtasks.scoring.short_answer import ShortAnswer, ShortAnswerScorer

GOLDS = [
    ShortAnswer("Is there a mass?", "Yes", True, "a"),
    ShortAnswer("Is it normal?", "no", True, "a"),
    ShortAnswer("CT or MRI?", "CT", True, "b"),
    ShortAnswer("Which organ?", "Liver", False, "b"),
]


def scored(golds, replies):
    items = [Item(str(n), str(n), "", (), gold, gold.answer) for n, gold in enumerate(golds)]
    return Scored.of(ShortAnswerScorer(Options()), items, replies)


def test_closed_and_open_questions_and_each_set_are_scored_apart():
    result = scored(GOLDS, ["Yes, there is.", "yes", "<think>MRI?</think>Answer: **CT**", "spleen"])
    defined = {name: value for name, value in result.values.items() if not math.isnan(value)}
    assert defined == pytest.approx(
        {"accuracy": 50, "closed_accuracy": 200 / 3, "open_accuracy": 0, "token_f1": 50, "open_recall": 0}
        | {"accuracy_a": 50, "closed_accuracy_a": 50, "accuracy_b": 50, "closed_accuracy_b": 100, "open_accuracy_b": 0}
    )
    assert result.floors()["always yes"]["accuracy"] == 25
    assert result.floors()["the commonest answer of each kind"]["accuracy"] == 75


@pytest.mark.parametrize(
    ("reply", "unparsed"), [("", 4), ("...", 4), ("<think>yes", 4), ("yes no CT MRI liver", 2), ("yes or no", 2)]
)
def test_empty_and_hedged_replies_earn_nothing(reply, unparsed):
    result = scored(GOLDS, [reply] * 4)
    assert (result.values["accuracy"], result.counts["unparsed"]) == (0, unparsed)


@given(st.sampled_from(["Location: left", "YES.", "?", "<think>"]) | st.text(min_size=1).map(str.strip).filter(bool))
def test_any_target_is_right(answer):
    assert scored([ShortAnswer("What?", answer, False)], [answer]).values["accuracy"] == 100


@pytest.mark.parametrize(
    ("question", "answer", "reply", "accuracy"),
    [
        ("Which organ is largest?", "Liver", "The largest organ is the liver.", 100),
        ("Which organ is largest?", "Liver", "Liver, spleen, kidney", 0),
        ("Which organ is largest?", "Liver", "Not the liver", 0),
        ("Is this CT or MRI?", "CT", "CT or MRI", 0),
        ("Which organs are shown?", "Liver, Spleen", "spleen and liver", 100),
        ("Where is the mass?", "right upper lobe", "right lung", 0),
        ("What is the modality?", "CT", "It is a computed tomography (CT) scan.", 100),
    ],
)
def test_a_reply_gives_the_whole_answer_and_no_more(question, answer, reply, accuracy):
    assert scored([ShortAnswer(question, answer, False)], [reply]).values["accuracy"] == accuracy


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "FALSE"), ("Y", "N"), ("yes", "no")])
def test_any_spelling_of_yes_and_no_is_read_with_its_question(yes, no):
    golds = [ShortAnswer("Is there a mass?", answer, True) for answer in (yes, no, no, no)]
    result = scored(golds, ["Yes, on the left.", "No", "There is no mass.", "Yes"])
    assert list(result.statistics["accuracy"]) == [100, 100, 100, 0]
