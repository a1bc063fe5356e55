"""Makes many calls side by side, in an order that a server's prefix cache can serve."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

from medtasks.chat.client import CallError, ChatClient
from medtasks.chat.completion import Completion
from medtasks.core.messages import log

T = TypeVar("T")

Outcome = Completion | CallError


def dispatch(
    client: ChatClient,
    families: Iterable[Sequence[T]],
    ask: Callable[[T], Completion],
    receive: Callable[[list[tuple[T, Outcome]]], bool],
    concurrency: int,
) -> None:
    """Run `ask` on each call, `concurrency` at a time, and hand the outcomes to `receive` as they come.

    A family's calls share a prefix. Its first goes alone, since calls that arrive together would each compute the
    prefix, and the rest follow before a new family starts. Families are drawn only as needed.

    A call starts only once `receive` has had all earlier outcomes, so a kill loses at most those under way. If it
    returns False, or anything raises, no more start, and the replies under way are still received.
    """
    waiting, followers = iter(families), deque[T]()
    running: dict[Future[Outcome], Sequence[T]] = {}

    def start() -> None:
        while len(running) < concurrency and (family := [followers.popleft()] if followers else next(waiting, None)):
            running[pool.submit(_outcome, ask, family[0])] = family

    def collect() -> tuple[bool, list[BaseException]]:
        done = {call: running.pop(call) for call in wait(running, return_when=FIRST_COMPLETED).done}
        followers.extend(follower for family in done.values() for follower in family[1:])
        goes_on = receive([(family[0], call.result()) for call, family in done.items() if not call.exception()])
        return goes_on, [error for call in done if (error := call.exception())]

    with ThreadPoolExecutor(concurrency) as pool:
        try:
            start()
            while running:
                goes_on, errors = collect()
                if errors:
                    raise errors[0]
                if not goes_on:
                    break
                start()
        except KeyboardInterrupt:
            log.warning(f"medtasks: Waiting for the {len(running)} replies under way, to keep them.")
            raise
        finally:
            if running:
                client.stop()
            while running:
                collect()


def _outcome(ask: Callable[[T], Completion], call: T) -> Outcome:
    try:
        return ask(call)
    except CallError as error:
        error.__context__ = None  # it and the traceback hold the request, with its images
        return error.with_traceback(None)
