"""A model's reply to a typed answer. No parser guesses or raises: what cannot be read is None."""

from medtasks.parsing.answer import answer_text, parse_report
from medtasks.parsing.boxes import Boxes, parse_boxes, read_boxes
from medtasks.parsing.choice import parse_choice, parse_choices
from medtasks.parsing.findings import parse_findings
from medtasks.parsing.number import parse_coordinate_rows, parse_coordinates, parse_number
from medtasks.parsing.reasoning import MAX_REPLY_CHARS, final_answer, reasoning_is_unclosed
from medtasks.parsing.yes_no import parse_yes_no

__all__ = [
    "MAX_REPLY_CHARS",
    "Boxes",
    "answer_text",
    "final_answer",
    "parse_boxes",
    "parse_choice",
    "parse_choices",
    "parse_coordinate_rows",
    "parse_coordinates",
    "parse_findings",
    "parse_number",
    "parse_report",
    "parse_yes_no",
    "read_boxes",
    "reasoning_is_unclosed",
]
