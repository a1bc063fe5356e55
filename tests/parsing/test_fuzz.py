"""No parser raises on any string, and what it returns has the promised shape."""

import math
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medtasks import parsing
from medtasks.parsing.findings import FINDINGS, label_report
from medtasks.parsing.reasoning import open_thought
from medtasks.parsing.short_answer import gives_answer

FRAGMENTS = [
    *"ABIa \n.,:;?()[]{}\"'*-|%\\1٣İß\ue000\ue001\ud800", "<think>", "</think>", "<answer>", "<location>", '"answer":',
    "Answer: ", "not ", " or ", " and ", "Wait, ", "yes", "no", "mass", "normal", " is absent", "0.5", "1e999",
    "[1,2,3,4]", "1 2 3\n", "Therefore, ", " is the best", " is:\n", "Why the others:\n", "A. ", "\nB. ", " (B)",
    "if ", " but ", "none of the options", "+", " cm", " years 6 months", "IIIa", "one", "1:2", "/", "<x1><y2>", "ı",
    "There is no mass", "<|channel>thought", "(CT)", "²", "T2*", "<|begin_of_box|>", "<|end_of_box|>",
    "是", "没有", "答案是", "肝", "。",
    "Sure! ", ", which is ", ", specifically ", "left ", "hepatic ", "70%", " than ", "\n### ", "e.g. ", "\n- ",
]  # fmt: skip
TEXTS = st.one_of(st.text(), st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))


@settings(max_examples=400, derandomize=True)
@given(TEXTS, st.dictionaries(st.sampled_from("ABI"), TEXTS))
def test_any_reply(reply, options):
    assert parsing.parse_choice(reply, options) in {None, *options}
    assert (parsing.parse_choices(reply, options) or set()) <= options.keys()
    assert parsing.parse_yes_no(reply) in (True, False, None)
    assert parsing.answer_text(reply) != ""
    assert all(0 <= x1 <= x2 <= 1 and 0 <= y1 <= y2 <= 1 for x1, y1, x2, y2 in parsing.parse_boxes(reply))
    assert all(0 <= score <= 1 for score in (parsing.parse_findings(reply, ["Mass", "No Finding"]) or {}).values())
    assert label_report(reply) <= set(FINDINGS)
    assert math.isfinite(parsing.parse_number(reply) or 0)
    points = parsing.parse_coordinates(reply)
    assert points is None or (points.shape[1] == 3 and np.isfinite(points).all())


@settings(max_examples=300, derandomize=True)
@given(TEXTS, TEXTS, TEXTS | st.sampled_from(["Is there a mass?", "How wide, in mm?", "Age (months)?", "CT or MRI?"]))
def test_any_reply_to_any_question(reply, answer, question):
    assert parsing.parse_yes_no(reply, question) in (True, False, None)
    assert math.isfinite(parsing.parse_number(reply, question) or 0)
    assert gives_answer(reply, answer, question) in (True, False)
    assert gives_answer(answer, answer, question)


@settings(max_examples=200, derandomize=True)
@given(TEXTS)
def test_a_reply_that_continues_an_open_thought_has_no_answer_until_it_closes(prompt):
    thought = open_thought(prompt + "<think>\n")
    assert parsing.reasoning_is_unclosed(thought.opening + "The answer is A.")
    assert open_thought(prompt + "<think>\n" + thought.closing) is None


OPTIONS = {"A": "Atelectasis", "B": "Pneumonia"}
READERS = {
    "choice": lambda reply: parsing.parse_choice(reply, OPTIONS),
    "choices": lambda reply: parsing.parse_choices(reply, OPTIONS),
    "yes or no": lambda reply: parsing.parse_yes_no(reply, "Is there a mass?"),
    "short answer": lambda reply: gives_answer(parsing.answer_text(reply) or "", "left lung", "Where is the mass?"),
    "findings": lambda reply: parsing.parse_findings(reply, ["Mass", "Edema"]),
    "report": lambda reply: label_report(parsing.answer_text(reply) or ""),
    "number": lambda reply: parsing.parse_number(reply, "How wide, in mm?"),
    "boxes": parsing.parse_boxes,
    "coordinates": parsing.parse_coordinates,
}


@pytest.mark.slow
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_the_longest_reply_is_read_within_a_second(read):
    loop = "Wait, the 2 cm mass (A) is not in the left lung, or is it?\n- Edema: 0.5, [1, 2, 3, 4]\n"
    start = time.process_time()
    read(loop * (parsing.MAX_REPLY_CHARS // len(loop)))
    assert time.process_time() - start < 1


def test_the_answer_at_either_end_of_a_very_long_reply_is_read():
    filler = "The film is well exposed. " * 20_000
    assert parsing.parse_choice(f"{filler}The answer is B.", OPTIONS) == "B"
    assert parsing.parse_choice(f"B. Pneumonia\n{filler}", OPTIONS) == "B"
