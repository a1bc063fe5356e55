import pytest

from medtasks.protocol.spec import GroupSpec
from medtasks.runs.groups import assess_group, groups_in
from tests.support.results import quiz

RIGHT = [number % 3 > 0 for number in range(60)]


def assessed(*tasks, weighted=False, absent=()):
    named = {task.setup.task.name: task for task in tasks}
    metrics = [{"metric": "accuracy", "weight_by_size": weighted}]
    group = GroupSpec(name="group", tasks=(*named, *absent), metrics=metrics)
    return assess_group(group, named, {name: task.assessment for name, task in named.items()})


def width(assessment):
    low, high = assessment.intervals["accuracy"]
    return high - low


def test_a_patient_in_two_tasks_counts_once():
    shared = assessed(quiz(RIGHT, name="a"), quiz(RIGHT, name="b"))
    apart = assessed(quiz(RIGHT, name="a"), quiz(RIGHT, range(60, 120), name="b"))
    assert (shared.patients, apart.patients) == (60, 120)
    assert width(shared) == pytest.approx(width(quiz(RIGHT).assessment), rel=0.03)
    assert width(shared) / width(apart) == pytest.approx(2**0.5, rel=0.1)


def test_a_weighted_group_is_its_items_pooled():
    group = assessed(quiz(RIGHT, name="a"), quiz([False] * 20, range(60, 80), name="b"), weighted=True)
    assert group.values == {"accuracy": pytest.approx(50)}
    assert group.intervals["accuracy"] == pytest.approx(quiz(RIGHT + [False] * 20).assessment.intervals["accuracy"])


def test_one_tiny_task_leaves_an_unweighted_mean_without_an_interval():
    group = assessed(quiz(RIGHT, name="a"), quiz([True] * 8, [99] * 8, name="b"))
    assert "too few patients (1)" in group.no_interval["accuracy"]


def test_absent_members_are_named():
    assert assessed(quiz(RIGHT, name="a"), absent=["b"]).warnings[0].message == "This score is partial: it lacks b."


def test_one_member_makes_a_group_only_if_the_group_was_asked_for():
    tasks = {"med_mim_rad": quiz(RIGHT)}
    assert groups_in(tasks) == []
    assert [group.name for group in groups_in(tasks, asked=["med_mim"])] == ["med_mim"]
