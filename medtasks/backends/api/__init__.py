"""`--model medtasks-api`: a model behind an OpenAI-compatible chat server."""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.models.api_models import JsonChatStr
from more_itertools import map_reduce

from medtasks.backends.api import first_token
from medtasks.backends.api.calls import ApiOptions, Call, Fields, as_turns, calls_of, is_guarded
from medtasks.backends.api.server import Server, tallied
from medtasks.backends.prompting import THINKING, is_default
from medtasks.backends.served import Likelihood
from medtasks.chat.client import Turns, require_trust
from medtasks.chat.completion import Completion
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.folders import cache_folder
from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.core.notices import Notice, notify
from medtasks.core.options import API
from medtasks.core.store import Receive, ReplyStore, answer_missing
from medtasks.parsing.reasoning import thought_start

Completions = dict[str, Completion]  # by the key of their call

_REFUSAL = Completion(text="", finish="refused")


class MedtasksAPI(LM):
    """Takes the arguments that `ApiOptions` declares. The key comes from the environment."""

    backend_name = API
    MULTIMODAL = True
    tokenizer_name = API
    opens_thought: bool | None = None  # whether the chat template does; None until a reply has shown it

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.options = ApiOptions.of(arguments)
        self.server = Server(self.options)
        self.chat_template_args = self.options.extra_fields.get("chat_template_kwargs")  # a thought raises the budget
        self._sent: dict[str, Fields] = {}
        self._first_tokens: dict[str, Mapping[str, int]] = {}
        self._notices: dict[str, list[Notice]] = {}
        self._counts = {"replies_made": 0, "replies_reused": 0}
        self._refusals: dict[str, object] = {}
        self._unprobed: str | None = None  # a task that needs likelihoods, until the server has shown that it has them
        self._unfinished: list[Path] = []

    def preflight(self, task: str, method: str, items: Sequence[Item[Any]]) -> None:
        """Take note of a task that is about to be run."""
        if method == "likelihood":
            self._unprobed = task

    def require_trust(self) -> None:
        """Raise unless this server may see credentialed or private data."""
        require_trust(self.options.base_url, self.options.trusted_url, "trusted_url", "--model_args")

    def generate_until(self, requests: list[Instance]) -> list[str]:
        return [completion.reply for _, completion in self._completions(requests)]

    def loglikelihood(self, requests: list[Instance]) -> list[Likelihood]:
        weighed: dict[str, tuple[dict[str, Likelihood], list[str]]] = {}
        lacks: dict[str, dict[object, list[str]]] = defaultdict(dict)
        results = []
        for request, (call, completion) in zip(requests, self._completions(requests), strict=True):
            if call.key not in weighed:
                weighed[call.key] = first_token.likelihoods(completion, call.answers)
            likelihoods, lacks[request.task_name][request.doc_id, call.key] = weighed[call.key]
            results.append(likelihoods[request.args[1]])
        for task, of_calls in lacks.items():
            counts = Counter(name for names in of_calls.values() for name in names)
            self._first_tokens[task] = {name: counts[name] for name in first_token.COUNTS}
            self._notices[task] = first_token.notices(task, counts)
        return results

    def loglikelihood_rolling(self, requests: list[Instance]) -> NoReturn:
        raise OptionError("A chat server gives no perplexity. Run that task apart, on another back end.")

    def apply_chat_template(self, chat_history: Turns, add_generation_prompt: bool = True) -> JsonChatStr:
        if not add_generation_prompt:
            raise OptionError("A chat server cannot continue a reply that a task has begun. Use another back end.")
        return as_turns(chat_history)

    def set_cache_hook(self, cache_hook: Any) -> None:
        raise OptionError("Leave out --use_cache, which cannot tell models apart. This back end stores its replies.")

    def get_model_info(self) -> dict[str, Any]:
        """Return what the harness saves in the results file, under `config`. It asks once the run is scored."""
        while self._unfinished:
            shutil.rmtree(self._unfinished.pop(), ignore_errors=True)
        return self.model_facts()

    def model_facts(self) -> dict[str, Any]:
        """Return the same at any time, and leave the run as it is."""
        given = self.options.model_dump(mode="json", exclude_defaults=True)
        notices = {task: [each.model_dump() for each in of_task] for task, of_task in self._notices.items() if of_task}
        learnt = {"served_model": self.server.model, "sent": self._sent, "first_tokens": self._first_tokens}
        return {"model": API, "model_args": given, **learnt, **self._counts, "task_notices": notices}

    def _fields(self, generation: Fields, answers: Sequence[str]) -> Fields:
        return self.options.likelihood_fields() if answers else self.options.generation_fields(generation)

    def _weights(self) -> Sequence[object]:
        """Return what tells this model from all others, for the reply store."""
        return API, self.options.base_url, self.options.model, self.options.revision

    def _completions(self, requests: Sequence[Instance]) -> list[tuple[Call, Completion]]:
        """Return each request's call with its completion, or raise. All that is sent passes here."""
        if any(map(is_guarded, requests)):
            self.require_trust()
        calls = calls_of(requests, self._fields)
        distinct = {call.key: call for call in calls}
        store = self._store(distinct)
        try:
            done = self._answer(distinct.values(), store, checked=True)
            done |= self._whole_thoughts(distinct, done, store)
        except MedtasksError as error:
            if store and any(store.folder.glob("*")):
                error.add_note("The replies so far are stored, and the same command asks only for the rest.")
            raise
        for task, asked in map_reduce(zip(requests, calls, strict=True), lambda pair: pair[0].task_name).items():
            self._refuse_unanswered(task, asked, done)
            self._note_sent(task, [done[call.key] for _, call in asked if done[call.key] is not _REFUSAL])
        return [(call, done[call.key]) for call in calls]

    def _store(self, calls: Mapping[str, Call]) -> ReplyStore | None:
        """Open the store. With no `revision`, nothing says whose replies it holds, so it lasts until the run ends."""
        options = self.options
        if options.reply_store is False:
            return None
        if not all(call.is_repeatable for call in calls.values()):
            notify("backend", "Sampled replies are stored only if they have a seed. Add seed=N to --gen_kwargs.")
        root = cache_folder("replies") if options.reply_store is True else Path(options.reply_store).expanduser()
        names = [*self._weights(), *filter(None, [options.image_max_side])]
        store = ReplyStore(root, digest(*names) if options.revision else digest(*names, sorted(calls)))
        stored = store.read(calls)
        self.server.model = self.server.model or next((each.get("model") for each in stored.values()), None)
        if not options.revision:
            self.server.require_same_weights(calls, stored)
            self._unfinished.append(store.folder)
        return store

    def _answer(self, calls: Collection[Call], store: ReplyStore | None, checked: bool = False) -> Completions:
        def ask(missing: dict[str, Call], receive: Receive) -> None:
            if self._unprobed:
                self.server.require_likelihoods(self._unprobed, self._fields({}, ("Yes", "No")))
                self._unprobed = None
            if checked:
                self.server.require_whole_prompts(missing.values())
            self._refusals |= self.server.answer(missing.values(), receive)

        sampled = {call.key for call in calls if not call.is_repeatable}
        answers = answer_missing({call.key: call for call in calls}, store, ask, sampled)
        self._counts["replies_made"] += answers.made
        self._counts["replies_reused"] += answers.reused
        done = {key: Completion.model_validate(reply) for key, reply in answers.replies.items()}
        return {call.key: done.get(call.key, _REFUSAL) for call in calls}

    def _whole_thoughts(self, calls: Mapping[str, Call], done: Completions, store: ReplyStore | None) -> Completions:
        """Return better completions for those that were cut in a thought.

        A default budget is for the answer alone, so such a call is made again with room for the thought. A thought
        that the chat template opened gets its opening tag, or one that was cut would be read as an answer.
        """
        cut = [c for key, c in calls.items() if done[key].finish == "length" and c.is_ours and not c.answers]
        untagged = [call for call in cut if done[call.key].text.strip() and not thought_start(done[call.key].text)]
        if untagged and self.opens_thought is None:
            self.opens_thought = _opens_thought(done.values())
        if untagged and self.opens_thought is None:
            self.opens_thought = _opens_thought(self._answer([untagged[0].with_room_to_think()], store).values())
        if self.opens_thought is None:
            for task in {call.task for call in untagged}:
                unknown = f"{task}: no reply ended within its budget, so none can be told from a thought that was cut."
                self._notices[task] = [notify("unanswered", unknown)]
        answers = set() if self.opens_thought else {call.key for call in untagged}
        thoughts = [call for call in cut if call.key not in answers]
        roomier = {
            call.key: call.with_room_to_think()
            for call in thoughts
            if is_default(call.fields) and call.fields["max_tokens"] <= THINKING
        }
        again, better = self._answer(roomier.values(), store), {}
        for key in (call.key for call in thoughts):
            whole = again[roomier[key].key] if key in roomier else _REFUSAL
            whole = done[key] if whole is _REFUSAL else whole
            opening = "<think>" if self.opens_thought and not thought_start(whole.text) else ""
            better[key] = whole.model_copy(update={"text": opening + whole.text, "sent": done[key].sent})
        return better

    def _refuse_unanswered(self, task: str, asked: Sequence[tuple[Instance, Call]], done: Completions) -> None:
        """Raise if the server, and not the model, is why many of a task's items have no answer."""
        items = len({request.doc_id for request, _ in asked})
        refused = {request.doc_id: call.key for request, call in asked if done[call.key].finish == "refused"}
        reasons = tallied(self._refusals.get(key, "a content filter") for key in refused.values())
        if len(refused) > items / 2:
            raise self.server.failure(
                f"refused {len(refused):,} of the {items:,} items of {task}, so there is no score: {reasons}. "
                f"{self.server.check}."
            )
        if refused:
            notify("backend", f"The server refused {len(refused):,} items of {task}, which count as wrong: {reasons}.")
        ended = (done[call.key] for _, call in asked if not call.answers and done[call.key].finish == "stop")
        count = sum(each.text.startswith("<think>") and each.text.endswith("</think>") for each in ended)
        if count > items / 10:
            raise self.server.failure(
                f"gave {count:,} of the {items:,} replies of {task} as reasoning, with no answer. Its reasoning parser "
                "does not fit this model. Start it without one (vLLM's --reasoning-parser), and give a new "
                "revision=LABEL in --model_args."
            )

    def _note_sent(self, task: str, completions: Sequence[Completion]) -> None:
        """Record the fields that a task's requests carried: the commonest, if the server made them differ."""
        variants = Counter(json.dumps(completion.sent, sort_keys=True) for completion in completions)
        (commonest, _), *others = variants.most_common()
        self._sent[task] = json.loads(commonest)
        for fields, count in others:
            notify("backend", f"{task}: {count:,} requests were sent with {fields}, and most with {commonest}.")


def _opens_thought(completions: Collection[Completion]) -> bool | None:
    """Return whether replies show that the chat template opens a thought, or None if they do not tell."""
    starts = [
        start for each in completions if (start := thought_start(each.text)) or each.finish in ("stop", "unknown")
    ]
    return starts.count("prompt") > len(starts) / 2 if starts else None
