import gc
import threading
import weakref

import pytest

from medtasks.chat.client import ChatClient, dispatch
from medtasks.chat.completion import Completion
from tests.support.servers import error, stub

DONE = Completion(text="", finish="stop")


@pytest.fixture
def client():
    with stub(lambda _: error(400)) as server, ChatClient(server.url, "stub", [], 5, 1) as connected:
        yield connected


def test_a_family_s_first_call_goes_alone_and_the_rest_side_by_side(client):
    received, together = [], threading.Barrier(3, timeout=10)

    def ask(number):
        if number:
            assert received == [0]
            together.wait()
        return DONE

    dispatch([[0, 1, 2, 3]], ask, lambda outcomes: not received.extend(n for n, _ in outcomes), 8, client.stop)
    assert sorted(received) == [0, 1, 2, 3]


def test_families_are_drawn_only_as_needed(client):
    received, ahead = [], []

    def families():
        for number in range(100):
            ahead.append(number - len(received) // 2)
            yield [number, number]

    dispatch(families(), lambda _: DONE, lambda outcomes: not received.extend(outcomes), 4, client.stop)
    assert len(received) == 200
    assert max(ahead) <= 4


def test_an_error_that_is_kept_does_not_keep_its_request(client):
    class Turn(dict):
        pass

    kept, turns = [], []

    def ask(_):
        turn = Turn(role="user", content="Pixels")
        turns.append(weakref.ref(turn))
        return client.complete([turn], {})

    dispatch([[0]], ask, lambda outcomes: not kept.extend(outcomes), 1, client.stop)
    gc.collect()
    assert (kept[0][1].reason, turns[0]()) == ("HTTP 400", None)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_replies_under_way_are_received_after_an_error(client, fault):
    received, failed = [], threading.Event()

    def ask(number):
        if number == 0:
            raise fault
        assert failed.wait(10)
        return DONE

    def receive(outcomes):
        failed.set()
        return not received.extend(number for number, _ in outcomes)

    with pytest.raises(fault):
        dispatch(([number] for number in range(50)), ask, receive, 3, client.stop)
    assert sorted(received) == [1, 2]


def test_few_prefixes_wait_for_their_use_however_many_calls_may_run(client):
    open_families, most = set(), []

    def families():
        for number in range(100):
            open_families.add(number)
            most.append(len(open_families))
            yield [number] * 14

    def receive(outcomes):
        open_families.difference_update(number for number, _ in outcomes)
        return True

    dispatch(families(), lambda _: DONE, receive, 500, client.stop)
    assert 16 <= max(most) <= 20
