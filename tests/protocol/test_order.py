from collections import Counter

from medtasks.protocol.hooks import Order


def test_every_prefix_is_balanced_over_positions():
    positions = Counter()
    for turn in range(41):
        options, right = Order(7, "s", turn).place("right", ["a", "b", "c"])
        assert options[right] == "right"
        assert sorted(options) == ["a", "b", "c", "right"]
        positions[right] += 1
        assert max(positions.values()) - min(positions[index] for index in range(4)) <= 1


def test_the_seed_changes_the_order():
    orders = [[Order(seed, "s", turn).place("right", "abc") for turn in range(8)] for seed in (1, 1, 2)]
    assert orders[0] == orders[1] != orders[2]


def test_rotation_moves_every_option_on_by_one():
    (plain, _), (rotated, right) = (Order(rotation=rotation).place("right", "abc") for rotation in (0, 1))
    assert rotated == plain[-1:] + plain[:-1]
    assert rotated[right] == "right"
    assert (Order(seed=5).keep("abc"), Order(rotation=1).keep("abc")) == (list("abc"), list("cab"))
