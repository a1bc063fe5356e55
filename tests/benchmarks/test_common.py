from collections import Counter

from medtasks.benchmarks.common import held_out


def test_a_fifth_of_each_label_is_held_out_in_any_file_order():
    labels = {f"p{n}": "common" if n < 100 else "rare" if n < 102 else "single" for n in range(103)}
    tested = held_out(labels)
    assert Counter(map(labels.get, tested)) == {"common": 20, "rare": 1}
    assert held_out(dict(reversed(labels.items()))) == tested


def test_a_lone_patient_is_tested():
    assert held_out({"p": ""}) == {"p"}
