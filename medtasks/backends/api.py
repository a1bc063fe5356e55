"""`--model medtasks-api`: a model behind an OpenAI-compatible chat server."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.models.api_models import JsonChatStr
from tqdm import tqdm

from medtasks.backends import first_token
from medtasks.backends.api_calls import Call, Pictures, as_turns, ask, calls_of, families, in_sending_order, is_guarded
from medtasks.backends.api_options import KEY_VARIABLES, ApiOptions
from medtasks.backends.api_progress import CHECK, Progress, tallied
from medtasks.backends.served import API, Likelihood
from medtasks.chat.address import require_trust
from medtasks.chat.client import CallError, ChatClient, RefusedError, Turns
from medtasks.chat.completion import Completion
from medtasks.chat.dispatch import Outcome, dispatch
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.folders import cache_folder
from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.core.messages import log, warn_once
from medtasks.core.store import ReplyStore

PROBE = "Is snow white? Answer Yes or No."
_REFUSAL = Completion(text="", finish="refused")


class MedtasksAPI(LM):
    """Takes `base_url`, `model` and the other arguments of docs/servers.md. The key comes from the environment."""

    backend_name = API
    MULTIMODAL = True
    tokenizer_name = API

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.options = ApiOptions.of(arguments)
        self.chat_template_args = self.options.extra_fields.get("chat_template_kwargs")  # a thought raises the budget
        self._served_model: str | None = None
        self._sent: dict[str, Mapping[str, Any]] = {}
        self._first_tokens: dict[str, Mapping[str, int]] = {}
        self._counts = {"replies_made": 0, "replies_reused": 0}
        self._has_likelihoods = False

    def preflight(self, task: str, method: str, items: Sequence[Item[Any]]) -> None:
        """Refuse, before any item is sent, data that may not go to this server, or likelihoods that it cannot give."""
        if any(item.credentialed or item.private for item in items):
            require_trust(self.options.base_url, self.options.trusted_url, "trusted_url", "--model_args")
        if method == "likelihood" and not self._has_likelihoods:
            self._probe(task)
            self._has_likelihoods = True

    def generate_until(self, requests: list[Instance]) -> list[str]:
        return [completion.reply for _, completion in self._completions(requests)]

    def loglikelihood(self, requests: list[Instance]) -> list[Likelihood]:
        weighed: dict[str, dict[str, Likelihood]] = {}
        by_task: dict[str, dict[object, list[Likelihood]]] = defaultdict(dict)
        results = []
        for request, (call, completion) in zip(requests, self._completions(requests), strict=True):
            if call.key not in weighed:
                weighed[call.key] = first_token.likelihoods(completion, call.answers)
            results.append(weighed[call.key][request.args[1]])
            by_task[request.task_name].setdefault((request.doc_id, call.key), []).append(results[-1])
        self._first_tokens |= {task: first_token.counted(task, asked.values()) for task, asked in by_task.items()}
        return results

    def loglikelihood_rolling(self, requests: list[Instance]) -> NoReturn:
        raise OptionError(f"A chat server gives no perplexity. Run that task apart, on another back end than {API}.")

    def apply_chat_template(self, chat_history: Turns, add_generation_prompt: bool = True) -> JsonChatStr:
        if not add_generation_prompt:
            raise OptionError(f"{API} cannot continue a reply that a task has begun. Use another back end for it.")
        return as_turns(chat_history)

    def set_cache_hook(self, cache_hook: Any) -> None:
        raise OptionError(f"Leave out --use_cache, which cannot tell models apart. {API} stores its replies itself.")

    def get_model_info(self) -> dict[str, Any]:
        """Return what the harness saves in the results file, under `config`."""
        given = self.options.model_dump(mode="json", exclude_defaults=True)
        learnt = {"served_model": self._served_model, "sent": self._sent, "first_tokens": self._first_tokens}
        return {"model": API, "model_args": given, **learnt, **self._counts}

    def _completions(self, requests: Sequence[Instance]) -> list[tuple[Call, Completion]]:
        """Return each request's call with its completion, or raise if any is still missing."""
        if any(map(is_guarded, requests)):
            require_trust(self.options.base_url, self.options.trusted_url, "trusted_url", "--model_args")
        calls = calls_of(requests, self.options)
        progress = self._complete(calls)
        if progress.obstacle:
            raise MedtasksError(f"The server at {self.options.base_url} {progress.obstacle}. {self._kept(calls)}")
        if failures := progress.failures:
            raise MedtasksError(
                f"There is no score, since {len(failures):,} requests to {self.options.base_url} failed at every "
                f"attempt: {tallied(failures)}. Look at the server's log, and run the same command again; for a slow "
                f"or busy server, raise timeout or attempts, or lower concurrency, in --model_args. {self._kept(calls)}"
            )
        if refusals := progress.refusals:
            warn_once(f"The server refused {len(refusals):,} requests, whose items are wrong: {tallied(refusals)}.")
        answered = [(call, progress.completions.get(call.key, _REFUSAL)) for call in calls]
        self._note_sent(requests, [completion for _, completion in answered])
        return answered

    def _complete(self, calls: Sequence[Call]) -> Progress:
        """Read the stored replies, and ask the server for the others."""
        ordered, store = in_sending_order(calls), self._store()
        if store and not all(call.is_repeatable for call in ordered):
            warn_once("Sampled replies are stored only if they have a seed. Add seed=N to --gen_kwargs.")
        progress = Progress(ordered, store, self.options.stop_after, self._served_model)
        missing = [call for call in ordered if call.key not in progress.completions]
        if store and (reused := len(progress.completions)):
            log.warning(
                f"medtasks: {reused:,} replies come from {store.folder}; {len(missing):,} are to make. If the server's "
                "weights or settings have changed, add revision=LABEL to --model_args."
            )

        def receive(outcomes: list[tuple[tuple[Call, Pictures], Outcome]]) -> bool:
            bar.update(len(outcomes))
            return progress.receive((call, outcome) for (call, _), outcome in outcomes)

        self._counts["replies_reused"] += (before := len(progress.completions))
        if missing and not progress.obstacle:
            with self._connect() as client, tqdm(total=len(missing), desc=f"Running {API}") as bar:
                dispatch(client, families(missing), lambda each: ask(client, *each), receive, self.options.concurrency)
        self._counts["replies_made"] += len(progress.completions) - before
        self._served_model = progress.model
        return progress

    def _note_sent(self, requests: Sequence[Instance], completions: Sequence[Completion]) -> None:
        """Record the fields that each task's requests carried: the commonest, if the server made them differ."""
        variants: dict[str, Counter[str]] = defaultdict(Counter)
        for request, completion in zip(requests, completions, strict=True):
            if completion is not _REFUSAL:
                variants[request.task_name][json.dumps(completion.sent, sort_keys=True)] += 1
        for task, counts in variants.items():
            (commonest, _), *others = counts.most_common()
            self._sent[task] = json.loads(commonest)
            for fields, count in others:
                warn_once(f"{task}: {count:,} requests were sent with {fields}, and most with {commonest}.")

    def _probe(self, task: str) -> None:
        """Ask one question that holds no data. A pass is stored, so that a finished run needs no server."""
        store, fields = self._store(), self.options.likelihood_fields()
        if store and store.read({key := digest(PROBE, fields)[:32]}):
            return
        server, remedy = f"The server at {self.options.base_url}", "Or run the task without _ll."
        lacks = f"{server} gives no log-probabilities, which {task} needs"
        try:
            with self._connect() as client:
                completion = client.complete([{"role": "user", "content": PROBE}], fields)
        except RefusedError as error:
            fewer = "If it lists fewer than 20 tokens, give extra_body.top_logprobs=N in --model_args."
            raise OptionError(f"{lacks} ({error}). {fewer} {remedy}") from None
        except CallError as error:
            raise MedtasksError(f"{server} cannot be used ({error}). {CHECK}.") from None
        if not completion.top_tokens:
            raise OptionError(f"{lacks}. Serve the model with vLLM or llama-server. {remedy}")
        if first_token.thinks_first(first_token.for_answers(completion, ())):
            raise OptionError(
                f"{self.options.model} begins with a thought, where {task} expects the answer. Give "
                f"chat_template_kwargs.enable_thinking=false in --model_args. {remedy}"
            )
        if store:
            store.write({key: True})

    def _kept(self, calls: Sequence[Call]) -> str:
        if self.options.reply_store and all(call.is_repeatable for call in calls):
            return "The replies so far are stored, and the same command asks only for the rest."
        return "Replies that are sampled with no seed, or made under reply_store=False, are not stored."

    def _store(self) -> ReplyStore | None:
        options = self.options
        if options.reply_store is False:
            return None
        root = cache_folder("replies") if options.reply_store is True else Path(options.reply_store).expanduser()
        return ReplyStore(root, digest(API, options.base_url, options.model, options.revision))

    def _connect(self) -> ChatClient:
        options = self.options
        return ChatClient(options.base_url, options.model, KEY_VARIABLES, options.timeout, options.attempts)
