from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medtasks.core.errors import OptionError
from medtasks.protocol.hooks import Case
from medtasks.protocol.pipeline import limit_to_count, shard_of


def cases_showing(*images):
    return {
        f"{number:03}": Case(str(number), "patient", (), tuple(Path(str(name)) for name in names), None)
        for number, names in enumerate(images)
    }


def parts(cases, count):
    return [shard_of(cases, f"{index}/{count}") for index in range(count)]


@pytest.mark.parametrize(("limit", "count"), [(None, 10), (3, 3), (3.9, 3), (1, 1), (0.25, 3), (0.001, 1), (99, 10)])
def test_a_limit_is_a_number_or_a_share(limit, count):
    assert limit_to_count(limit, 10) == count


@pytest.mark.parametrize("limit", [0, -1, float("nan"), float("inf")])
def test_a_limit_that_selects_nothing_is_refused(limit):
    with pytest.raises(OptionError, match="--limit"):
        limit_to_count(limit, 10)


@given(st.lists(st.lists(st.integers(0, 30), max_size=3), max_size=40), st.integers(1, 6))
def test_shards_hold_each_case_once_and_share_no_image(images, count):
    cases = cases_showing(*images)
    shards = parts(cases, count)
    assert sorted(id_ for shard in shards for id_ in shard) == list(cases)
    shown = [{file for id_ in shard for file in cases[id_].files} for shard in shards]
    assert sum(map(len, shown)) == len(set().union(*shown))


def test_cases_linked_through_a_third_stay_together():
    assert parts(cases_showing("a", "b", "c", "ab"), 2) == [["000", "001", "003"], ["002"]]


def test_shards_are_even_and_keep_the_order():
    shards = parts(cases_showing(*([number] for number in range(10))), 3)
    assert list(map(len, shards)) == [4, 3, 3]
    assert all(shard == sorted(shard) for shard in shards)


def test_cases_in_one_archive_are_parted_by_their_pictures():
    cases = {name: Case(name, name, (), (Path("all.npz"),), None, pictures=(name,)) for name in "abcd"}
    assert parts(cases, 2) == [["a", "c"], ["b", "d"]]
