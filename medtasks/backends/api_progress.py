"""Keeps a served run's replies as they come, and decides when the run must stop."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from medtasks.backends.api_calls import Call
from medtasks.backends.api_options import KEY_VARIABLES
from medtasks.chat.client import CallError, RefusedError, RejectedError
from medtasks.chat.completion import Completion
from medtasks.chat.dispatch import Outcome
from medtasks.core.errors import some
from medtasks.core.store import ReplyStore

CHECK = f"Check the server, base_url (most end in /v1), model and the key in {' or '.join(KEY_VARIABLES)}"


class Progress:
    """The outcomes so far of some calls, which are given in the order in which they are sent."""

    def __init__(self, calls: Sequence[Call], store: ReplyStore | None, stop_after: int, model: str | None) -> None:
        self.completions: dict[str, Completion] = {}
        self.errors: dict[str, CallError] = {}
        self.model = model  # as the server names it
        self.obstacle = ""  # why no more calls are to be made
        self._store, self._stop_after = store, stop_after
        self._queues: dict[str, list[Call]] = defaultdict(list)
        self._places: dict[str, int] = {}
        for call in calls:
            self._places[call.key] = len(self._queues[call.task])
            self._queues[call.task].append(call)
        for key, stored in (store.read(self._places) if store else {}).items():
            self._accept(key, Completion.model_validate(stored))

    def receive(self, outcomes: Iterable[tuple[Call, Outcome]]) -> bool:
        """Store the replies and note the errors. Return whether the run goes on."""
        made = {}
        for call, outcome in outcomes:
            if isinstance(outcome, CallError):
                self.errors[call.key] = outcome
                self.obstacle = self.obstacle or self._obstacle_of(call, outcome)
            elif self._accept(call.key, outcome) and call.is_repeatable:
                made[call.key] = outcome.model_dump(exclude_none=True)
        if self._store and made:
            self._store.write(made)
        return not self.obstacle

    @property
    def refusals(self) -> list[CallError]:
        return [error for error in self.errors.values() if isinstance(error, RefusedError)]

    @property
    def failures(self) -> list[CallError]:
        return [error for error in self.errors.values() if not isinstance(error, RefusedError)]

    def _accept(self, key: str, completion: Completion) -> bool:
        self.model = self.model or completion.model
        if completion.model in (None, "", self.model):
            self.completions[key] = completion
            return True
        self.obstacle = (
            f"has named two models, {self.model} and {completion.model}, whose replies would be mixed in one score. "
            "Serve the first again, or add revision=LABEL to --model_args to start afresh with the second"
        )
        return False

    def _obstacle_of(self, call: Call, error: CallError) -> str:
        """Judge by the order of sending and not of arrival, since errors come back sooner than replies."""
        if isinstance(error, RejectedError):
            return f"cannot be used ({error}). {CHECK}"
        if not self._stop_after:
            return ""
        queue, first = self._queues[call.task], self._places[call.key]
        last = first
        while first > 0 and queue[first - 1].key in self.errors:
            first -= 1
        while last + 1 < len(queue) and queue[last + 1].key in self.errors:
            last += 1
        streak = queue[first : last + 1]
        items = len({call.item for call in streak})
        refuses_all = len(streak) == len(queue) and all(isinstance(self.errors[c.key], RefusedError) for c in streak)
        if items < self._stop_after and not refuses_all:
            return ""
        return (
            f"gave no reply to {'any item' if refuses_all else f'{items} items in a row'} of {call.task} ({error}). "
            f"{CHECK}. If the fault lies with these items, add stop_after=0 to --model_args"
        )


def tallied(errors: Iterable[CallError]) -> str:
    """Return the commonest errors, each with its count."""
    return some((f"{count:,} × {error}" for error, count in Counter(map(str, errors)).most_common()), 3, "; ")
