from collections import Counter

from medtasks.benchmarks.common import balanced, held_out, in_turns


def test_a_fifth_of_each_label_is_held_out_in_any_file_order():
    labels = {f"p{n}": "common" if n < 100 else "rare" if n < 102 else "single" for n in range(103)}
    tested = held_out(labels)
    assert Counter(map(labels.get, tested)) == {"common": 20, "rare": 1}
    assert held_out(dict(reversed(labels.items()))) == tested


def test_a_lone_patient_is_tested():
    assert held_out({"p": ""}) == {"p"}


def test_groups_take_turns_until_each_runs_out():
    assert "".join(in_turns(["abc", "", "x", "12"])) == "ax1b2c"


def test_no_label_gets_more_than_the_median_label_has():
    chosen = balanced({"a": range(100), "b": range(10), "c": range(2), "d": []}, str)
    assert Counter(label for label, _ in chosen) == {"a": 10, "b": 10, "c": 2}


def test_a_triplet_has_4040_items_at_most():
    chosen = balanced({"a": range(5000), "b": range(3000)}, str)
    assert Counter(label for label, _ in chosen) == {"a": 2020, "b": 2020}


def test_every_patient_is_taken_before_any_is_taken_twice():
    chosen = balanced({"a": range(100), "b": range(10)}, lambda view: str(view // 10))
    assert sorted(view // 10 for label, view in chosen if label == "a") == list(range(10))
