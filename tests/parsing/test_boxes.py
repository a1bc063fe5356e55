import pytest

from medtasks.core.errors import MedtasksError
from medtasks.parsing import Boxes, answer_text, parse_boxes, read_boxes
from medtasks.scoring.grounded import Convention


@pytest.mark.parametrize(
    "reply",
    [
        "[10, 20, 30, 40]",
        "[10 20 30 40]",
        "[\n  10.0,\n  2e1,\n  30,\n  40\n]",
        '["10", "20", "30", "40"]',
        "[[10, 20], [30, 40]]",
        "from (10, 20) to (30, 40)",
        "<box>10 20 30 40</box>",
        "<location> 10, 20, 30, 40",
        '{"x1": 10, "y1": 20, "x2": 30, "y2": 40}',
        "ymin=20, xmin=10, ymax=40, xmax=30",
        "<think>[1, 1, 2, 2]</think>[10, 20, 30, 40]",
        "<reason> See [10, 20, 30, 40]. <location> [[10, 20, 30, 40]]",
    ],
)
def test_forms_of_one_box(reply):
    assert parse_boxes(reply, scale=100) == [(0.1, 0.2, 0.3, 0.4)]


@pytest.mark.parametrize(
    "reply",
    ["[1, 2, 3]", "[1, 2, 3, 1e999]", "[x1, y1, x2, y2]", "<think>[1, 2, 3, 4]", "<box>1234</box>", "[1, 2, 3, 4"],
)
def test_no_box(reply):
    assert parse_boxes(reply) == []


def test_maira_2_means_the_centre_of_each_cell():
    reply = "<obj> A nodule.<box><x55><y45><x70><y56></box><box><x0><y0><x99><y99></box></obj>"
    assert Convention.named("maira-2").read(reply) == Boxes(
        [(0.555, 0.455, 0.705, 0.565), (0.005,) * 2 + (0.995,) * 2], 0
    )
    assert answer_text(reply) == "A nodule."


def test_a_frame_that_is_not_square():
    assert parse_boxes("[20, 20, 100, 100]", "xy", (200, 100)) == [(0.1, 0.2, 0.5, 1.0)]
    assert parse_boxes("[10, 20, 50, 200]", "yx", (200, 100)) == [(0.1, 0.1, 1.0, 0.5)]


def test_clipped_boxes_are_counted():
    assert read_boxes("[[-5, 0, 150, 50], [0, 0, 100, 100]]", "xy", 100) == Boxes([(0, 0, 1, 0.5), (0, 0, 1, 1)], 1)


@pytest.mark.parametrize(("order", "scale"), [("xyxy", 224), ("xy", 0), ("xy", (224, -1))])
def test_a_bad_convention_is_named(order, scale):
    with pytest.raises(MedtasksError, match="positive scale"):
        parse_boxes("", order, scale)
