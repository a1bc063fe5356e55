"""Requests with their keys and what they have in common, their batches, and the answering of each batch."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, Self

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from more_itertools import chunked, flatten, map_reduce

from medtasks.backends.hf.decoding import (
    Decoding,
    Draft,
    Transcriber,
    continue_from,
    forced_logits,
    generate,
    likelihoods,
)
from medtasks.backends.hf.encoding import Encoder, Plain, Prompt, Repeats, Shared, unpadded
from medtasks.backends.hf.sharing import Reader
from medtasks.backends.lazy_image import image_digests, images_of
from medtasks.backends.prompting import samples
from medtasks.backends.tensors import float32_head, input_device, placed, prepared_ahead
from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.hashing import digest
from medtasks.core.messages import log
from medtasks.core.reply import Reply


@dataclass(slots=True)
class Request(Prompt):
    instance: Instance
    key: str
    image_keys: tuple[str, ...]
    generation: Mapping[str, Any]  # empty for a likelihood

    @property
    def name(self) -> str:
        """The request as a message names it."""
        task = self.instance.task_name
        return f"Item {self.instance.doc_id} of {task}" if task else "A request"

    @property
    def kind(self) -> tuple[bool, str]:
        """What requests must have in common to share a batch."""
        return bool(self.images), _json(self.generation)


Batch = Sequence[Sequence[Request]]
"""Families of requests. A family's images are encoded once for all."""
Job = Callable[[], Mapping[str, Any]]
"""Runs the model on a prepared batch, and gives the replies by their requests' keys."""


def keyed(instances: Sequence[Instance]) -> list[Request]:
    """Give each request a key. Equal requests get equal keys, unless they sample: each is then a draw of its own."""
    digests = image_digests(flatten(map(images_of, instances)))
    requests, no_repeats = [], Repeats()
    for number, instance in enumerate(instances):
        text, second = instance.args[:2]
        images, generation = images_of(instance), {} if isinstance(second, str) else second
        image_keys = tuple(digests[id(image)] for image in images)
        key = digest(_json([text, second]), image_keys, number if samples(generation) else None)[:32]
        requests.append(Request(text, images, no_repeats, instance, key, image_keys, generation))
    return requests


def mark_repeats(requests: Sequence[Request], encoder: Encoder) -> None:
    """Set what each request has in common with the others."""
    beginnings: dict[str, list[str]] = {}  # a name for each request's text up to each of its images
    starts: dict[object, Request] = {}
    for request in requests:
        names = beginnings[request.key] = [""]
        for text, image in zip(encoder.marked(request.text).split(encoder.mark), request.image_keys, strict=False):
            names.append(digest(names[-1], text, image))
        starts[request.kind, names[-1]] = request
    shown = Counter(image for request in starts.values() for image in set(request.image_keys))
    begun = Counter(name for request in starts.values() for name in beginnings[request.key][:-1])
    for request in requests:
        names = beginnings[request.key]
        lead = max((count for count, name in enumerate(names[:-1]) if begun[name] > 1), default=0)
        request.repeats = Repeats(tuple(shown[image] > 1 for image in request.image_keys), lead, names[lead])


@dataclass(frozen=True)
class Size:
    families: int
    members: int = 32  # holds a Yes and a No for each of 14 labels

    def below(self, batch: Batch) -> Self:
        """Return half of a batch that did not fit."""
        if len(batch) > 1:
            return replace(self, families=len(batch) // 2)
        if len(batch[0]) > 1:
            return replace(self, families=1, members=len(batch[0]) // 2)
        raise MedtasksError(
            "A single request exhausts the memory. Give the model fewer pixels (image_max_side=N), a smaller dtype or "
            "more devices (parallelize=True) in --model_args, or lower --num_fewshot."
        )


@dataclass(frozen=True)
class Jobs:
    """The work of one call of the back end."""

    lm: HFLM
    model: Any  # `lm.model` and `lm.max_length` walk every module under `accelerate launch`
    window: int
    encoder: Encoder
    transcriber: Transcriber
    reader: Reader
    shares: bool

    def answered(self, requests: Mapping[str, Request], size: Size) -> Iterator[Mapping[str, Any]]:
        """Yield the replies of each batch, as soon as it has run.

        A batch that exhausts the memory is halved. Since the largest prompts run first, the size before it is tried
        again after some batches: after one at first, and twice as many after each failure.
        """
        waiting, larger, patience = dict(requests), list[Size](), 1
        on_a_cpu = input_device(self.model).type == "cpu"
        while waiting:
            batches = prepared_ahead(self._planned(waiting.values(), size), self.prepare, on_a_cpu)
            for done, (batch, job) in enumerate(batches, 1):
                replies = _within_memory(job)
                if replies is None:
                    if not self.reader.cached.release():
                        larger, size, patience = [*larger, size], size.below(batch), 2 * patience
                    clear_device_cache(garbage_collection=True)
                    log.warning(f"medtasks: out of memory. Going on with batches of {size.families} × {size.members}.")
                    break
                for key in replies:
                    del waiting[key]
                yield replies
                if larger and 2 * done >= patience:
                    size = larger.pop()
                    break

    def _planned(self, requests: Iterable[Request], size: Size) -> Iterator[Batch]:
        """Yield batches, the largest first, so that a prompt that is too long or too large shows early.

        The plan depends on content alone, and what is left of it after some batches is planned the same again. A
        resumed run thus has the same batches, and so the same rounding.
        """

        def order(request: Request) -> tuple[Any, ...]:
            """Prompts that begin alike run one after another."""
            return -len(request.images), request.repeats.lead_key, -len(request.text), request.text, request.key

        for _, alike in sorted(map_reduce(requests, lambda request: request.kind).items()):
            kin = attrgetter("image_keys") if self._may_share(alike[0]) else attrgetter("image_keys", "text")
            by_kin = map_reduce(sorted(alike, key=order), kin)
            families = [family for members in by_kin.values() for family in chunked(members, size.members)]
            yield from chunked(sorted(families, key=lambda family: order(family[0])), size.families)

    def prepare(self, batch: Batch) -> Job:
        """Encode a batch, perhaps in another thread. The job that this returns runs in the main one."""
        requests = list(flatten(batch))
        weighs = isinstance(requests[0].instance.args[1], str)
        if not requests[0].images:
            return partial(self._text_likelihood if weighs else self._text_generation, requests)
        return self._likelihood(batch) if weighs else partial(self._generation, requests, self._encoded(batch))

    def _generation(self, requests: Sequence[Request], encoded: Plain | Shared) -> Mapping[str, Reply]:
        decoding, drafts = Decoding(requests[0].generation, self.lm, self.model), []
        for request, row in zip(requests, encoded.rows, strict=True):
            self._refuse_long(request, len(row), 1 if decoding.fits_window else decoding.budget)
            drafts.append(Draft(decoding, self.transcriber, len(row), self.window - len(row)))
        if isinstance(encoded, Shared):
            continue_from(self.model, self.reader.before_last_tokens(encoded), encoded.rows, drafts)
        else:
            generate(self.model, placed(encoded.inputs, self.model), drafts)
        return {request.key: draft.reply() for request, draft in zip(requests, drafts, strict=True)}

    def _likelihood(self, batch: Batch) -> Job:
        rows: dict[tuple[int, str, tuple[int, ...]], int] = {}  # one for all continuations that differ only at the end
        scored: dict[str, tuple[int, tuple[int, ...]]] = {}  # each request's row and tokens
        families: list[list[Request]] = [[] for _ in batch]
        answers: list[tuple[int, ...]] = []
        for number, family in enumerate(batch):
            for request in family:
                prompt, tokens = self.encoder.split(*request.instance.args[:2])
                if not tokens:
                    raise OptionError(f"{request.name} asks for the likelihood of no text. Give a continuation.")
                row = rows.setdefault((number, prompt, tokens[:-1]), len(rows))
                scored[request.key] = row, tokens
                if row == len(answers):
                    families[number].append(replace(request, text=prompt))
                    answers.append(tokens)
        encoded = self._encoded(families)
        for request, row_tokens, answer in zip(flatten(families), encoded.rows, answers, strict=True):
            self._refuse_long(request, len(row_tokens), len(answer))

        def job() -> Mapping[str, tuple[float, bool]]:
            if isinstance(encoded, Shared):
                logits = self.reader.logits(encoded, answers)
            else:
                logits = forced_logits(self.model, placed(encoded.inputs, self.model), answers)
            return dict(zip(scored, likelihoods(logits, list(scored.values())), strict=True))

        return job

    def _text_generation(self, requests: Sequence[Request]) -> Mapping[str, Reply]:
        """Tokenize as the stock text back end does, so that other tasks score as they do there."""
        ids, mask = self.lm.tok_batch_encode([request.text for request in requests])
        inputs = {"input_ids": ids, "attention_mask": mask}
        return self._generation(requests, Plain(inputs, unpadded(inputs)))

    def _text_likelihood(self, requests: Sequence[Request]) -> Mapping[str, tuple[float, bool]]:
        lm, texts = self.lm, [request.instance.args[:2] for request in requests]
        for request, (context, continuation) in zip(requests, texts, strict=True):
            self._refuse_long(request, len(lm.tok_encode(context)), len(lm.tok_encode(continuation, False)))
        instances = [Instance("loglikelihood", {}, pair, 0) for pair in texts]
        with float32_head(self.model):
            results = HFLM.loglikelihood(lm, instances, disable_tqdm=True)
        return {request.key: result for request, result in zip(requests, results, strict=True)}

    def _encoded(self, batch: Batch) -> Plain | Shared:
        return (self._may_share(batch[0][0]) and self.encoder.shared(batch)) or self.encoder.plain(batch)

    def _may_share(self, request: Request) -> bool:
        return self.shares and bool(request.images) and Decoding(request.generation, self.lm, self.model).is_row_by_row

    def _refuse_long(self, request: Request, prompt: int, reply: int) -> None:
        if prompt + reply > self.window:
            raise OptionError(
                f"{request.name} has a prompt of {prompt:,} tokens and needs {reply:,} for its reply, but the model "
                f"takes {self.window:,} in all. Lower --num_fewshot or the tokens of an image (image_max_side=N "
                "or processor options in --model_args), or raise max_length if the model allows it."
            )


def _within_memory(job: Job) -> Mapping[str, Any] | None:
    """Run a job, or return None if memory runs out. Raising would keep the tensors that the traceback holds."""
    try:
        with torch.inference_mode():
            return job()
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or should_reduce_batch_size(error):
            return None
        raise


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=repr)
