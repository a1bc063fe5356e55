"""The task class that every YAML file names: the pipeline, in the shape that lm_eval calls."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from time import time
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.task import Task, TaskConfig
from lm_eval.filters import build_filter_ensemble
from lm_eval.models.api_models import TemplateAPI
from lm_eval.utils import hash_string

from medtasks.backends.lazy_image import refuse_surplus_images
from medtasks.backends.prompting import DefaultBudget, Prompter
from medtasks.core.errors import NoItemsError, OptionError
from medtasks.core.folders import TASKS
from medtasks.core.item import Item
from medtasks.core.notices import Notice, notify
from medtasks.core.options import CLIP, HF, refuse_near_misses
from medtasks.core.reply import Reply
from medtasks.harness import discovery
from medtasks.harness.command_line import require_supported_harness
from medtasks.harness.methods import Backend, method_type
from medtasks.protocol.catalog import declared_options, open_task, read_yaml, task_spec
from medtasks.protocol.pipeline import Prepared
from medtasks.runs.operating_points import threshold_options
from medtasks.runs.run import Run
from medtasks.runs.storage import read_run
from medtasks.runs.task_run import CARRIER, ReplyRecord, TaskRecord, TaskRun, carried, item_to_doc
from medtasks.scoring.protocols import ModelAware, check_external
from medtasks.scoring.scored import COUNTS, Scored

Doc = dict[str, Any]


class MedTask(Task):
    """A task that is answered by the method that its YAML file names. Constructing it reads no data."""

    def __init__(self, config: Mapping[str, Any]) -> None:  # Task's own would download a data set
        require_supported_harness()
        discovery.extend_now()  # which is not yet done under MEDTASKS_DISCOVERY=0
        self.spec = task_spec(config, f"The YAML file of {config.get('task')}")
        self._metadata = dict(config.get("metadata") or {})
        if (file := Path(self._metadata.get("config_source", ""))).is_file() and not file.is_relative_to(TASKS):
            read_yaml(file)  # the harness's reader lets two keys become one
        self._may_be_absent = config.get("members_may_be_absent", False)
        refuse_near_misses(self._metadata, declared_options(self.spec))
        self._pipeline = open_task(self.spec, self._metadata)
        self._method_type = method_type(self.spec)
        self.OUTPUT_TYPE = self._method_type.output_type
        self.VERSION = self._pipeline.context.version
        self.MULTIMODAL = self._pipeline.hooks.shows_images
        generation = {"until": [], "do_sample": False, "max_gen_toks": DefaultBudget(self.spec.max_gen_toks)}
        self._config = TaskConfig(
            task=self.spec.name,
            output_type=self.OUTPUT_TYPE,
            generation_kwargs=generation if self.OUTPUT_TYPE == "generate_until" else None,
            num_fewshot=self._pipeline.hooks.shots(None) or None,  # a 0 here would overrule --num_fewshot
            metric_list=[],  # the loggers read it
            metadata={"version": self.VERSION},
        )
        self._filters = [build_filter_ensemble("none", [("take_first", None)])]
        self._instances: list[Instance] = []
        self._docs: dict[int, Doc] = {}
        self._items: dict[str, Item[Any]] = {}
        self.absence = ""  # why it has no items
        self._prepared: tuple[object, Prepared] | None = None  # the last items built, after what they depend on
        self._facts: dict[str, Any] = {}  # of the last run, for its results file
        self._is_spare = False
        self._predict_only = False
        self.recorder: Recorder | None = None

    def override_metric(self, metric_name: str) -> None:
        """Keep the replies without scoring them. The harness calls this for --predict_only."""
        self._predict_only = True

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        """Use the harness's `--seed`, unless the option `seed` is given."""
        if seed is not None and "seed" not in self._metadata and seed != self._pipeline.context.common.seed:
            self._pipeline = open_task(self.spec, {"seed": seed} | self._metadata)

    def test_docs(self) -> list[Doc]:
        """Return the items' ids alone, which the harness counts before it knows the limit."""
        try:
            return [{"id": id_} for id_ in self._pipeline.cases]
        except NoItemsError as error:
            if not self._may_be_absent:
                raise
            self.absence = str(error)
            notify("task_left_out", f"{self.spec.name} is left out, so its group's score is partial. {error}")
            return []

    def prepare(self, limit: float | None, samples: Sequence[int] | None) -> Prepared | None:
        """Return the items that `--limit` or `--samples` selects, building them only once. None if it is left out."""
        if not self.test_docs():
            return None
        ids, shots = self._selected(limit, samples), self._pipeline.hooks.shots(self.config.num_fewshot)
        key = self._pipeline, ids, shots
        if not (self._prepared and self._prepared[0] == key):
            self._prepared = key, self._pipeline.prepare(ids, self.config.num_fewshot)
        return self._prepared[1]

    @property
    def is_guarded(self) -> bool:
        """Whether the items that were last built hold private or credentialed data."""
        return any(item.private or item.credentialed for item in (self._prepared[1].items if self._prepared else ()))

    @cached_property
    def validation(self) -> Run | None:
        """The run that the option `thresholds_from` names."""
        given = self._metadata.get("thresholds_from") or None
        return given if isinstance(given, Run | None) else read_run(given)

    def build_all_requests(
        self,
        *,
        limit: int | None = None,
        samples: Sequence[int] | None = None,
        rank: int = 0,
        world_size: int = 1,
        system_instruction: str | None = None,
        fewshot_as_multiturn: bool = False,
        chat_template: Callable[..., Any] | None = None,
        backend: Backend | None = None,
        **_: Any,
    ) -> None:
        """Make the requests for `backend`, which our wrapper of the harness's `evaluate` gives."""
        backend = backend or self._backend_behind(chat_template, fewshot_as_multiturn)
        if backend.name not in self._method_type.backends:
            wanted = " or ".join(f"--model {name}" for name in self._method_type.backends)
            raise OptionError(f"This back end cannot run {self.spec.name}. Use {wanted}.")
        text = backend.template_text if backend.template else None
        self._facts = {"chat_template_sha": text and hash_string(text), "fewshot_as_multiturn": backend.as_turns}
        if not (prepared := self.prepare(limit, samples)):
            return
        self.config.num_fewshot = prepared.setup.shots
        self._check(backend, prepared)
        setup = prepared.setup if backend.template else prepared.setup.with_notices(Notice.of("no_chat_template"))
        validation = self.validation
        chosen = threshold_options(self._metadata, validation.tasks if validation else None, setup, prepared.items)
        setup = setup.with_options(chosen)
        self.recorder = Recorder(replace(prepared, setup=setup), self._predict_only, backend.family)
        prompter = Prompter(system_instruction, backend.template, backend.as_turns)
        self._method = self._method_type(prompter, self.config.generation_kwargs or {}, self._pipeline, backend)
        position = {id_: doc_id for doc_id, id_ in enumerate(self._selected(limit, samples))}
        _refuse_repeated_ranks(rank, world_size)
        # The harness hangs if a rank has nothing to do, so such a rank repeats an item, whose reply is not counted.
        self._is_spare = rank >= len(prepared.items)
        mine = prepared.items[:1] if self._is_spare else prepared.items[rank::world_size]
        self._items = {item.id: item for item in mine}
        self._docs, self._instances = {}, []
        for item in mine:
            doc_id = position[item.id]
            doc = self._docs[doc_id] = item_to_doc(self.spec, item)
            self._instances += [
                Instance(self.OUTPUT_TYPE, doc, arguments, index, metadata=(self.spec.name, doc_id, 1))
                for index, arguments in enumerate(self._method.requests(item))
            ]
        self._facts["asked_at"] = time()

    def apply_filters(self) -> None:
        self._facts["answered_at"] = time()
        if not self._instances:  # a shard with no item: the harness still reads the first request's filters
            self._instances = [Instance(self.OUTPUT_TYPE, {}, (), 0)]
            return
        for instance in self._instances:  # as a Reply, any text can be saved
            instance.resps = [Reply.of(each) if isinstance(each, str) else each for each in instance.resps]
        super().apply_filters()
        for instance in self._instances:
            # Otherwise --log_samples encodes every image as PNG, only to hash it.
            if isinstance(last := instance.arguments[-1], dict) and "visual" in last:
                references = [repr(image) for image in last["visual"]]
                instance.arguments = (*instance.arguments[:-1], last | {"visual": references})

    def doc_iterator(self, **_: Any) -> Iterator[tuple[int, Doc]]:
        return iter(self._docs.items())

    def process_results(self, doc: Doc, results: Sequence[Any]) -> dict[str, Any]:
        assert self.recorder is not None
        entry = self.recorder.entry(doc["id"], self._method.reply(self._items[doc["id"]], results))
        return dict.fromkeys(entry) if self._is_spare else entry

    def aggregation(self) -> Mapping[str, Callable[[list[Any]], float]]:
        return self.recorder.aggregators if self.recorder else {}

    def higher_is_better(self) -> dict[str, bool]:
        return self.recorder.higher_is_better if self.recorder else {}

    def dump_config(self) -> dict[str, Any]:
        record = {"medtasks": self.recorder.record.model_dump(mode="json")} if self.recorder else {}
        return {**super().dump_config(), **self._facts, **record}

    def doc_to_text(self, doc: Doc) -> Any:
        return doc["prompt"]

    def doc_to_target(self, doc: Doc) -> Any:
        return doc["target"]

    def has_test_docs(self) -> bool:
        return True

    def has_training_docs(self) -> bool:
        return False

    has_validation_docs = has_training_docs

    def construct_requests(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("build_all_requests makes them, with the examples' images")

    def _backend_behind(self, chat_template: object, wants_turns: bool) -> Backend:
        """Return the back end of a program that makes the requests itself. Only ours are right with no help."""
        lm = getattr(chat_template, "__self__", None)
        if not hasattr(lm, "backend_name"):
            raise OptionError(
                f"The requests of {self.spec.name} are being made where medtasks cannot see the back end, which could "
                "cut a prompt or drop an image unnoticed. Call lm_eval.simple_evaluate or medtasks.evaluate, or pass "
                f"the apply_chat_template of one of our back ends, such as {HF}, as chat_template."
            )
        return Backend(lm, True, wants_turns)

    def _check(self, backend: Backend, prepared: Prepared) -> None:
        """Refuse what the back end would answer wrongly."""
        if backend.name == CLIP and prepared.setup.shots:
            raise OptionError(f"A dual encoder cannot learn from examples. Run {CLIP} with --num_fewshot 0.")
        if backend.name == CLIP and self._pipeline.is_reworded:
            raise OptionError(f"A dual encoder reads no prompt. Run {CLIP} without instruction or prompt_file.")
        if isinstance(backend.lm, TemplateAPI):  # which gets finished messages, whatever its `max_images`
            backend.warn_of_stock_server(self.config.generation_kwargs or {})
        else:
            most = max((len(item.all_images) for item in prepared.items), default=0)
            refuse_surplus_images(f"An item of {self.spec.name}", most, getattr(backend.lm, "max_images", None))
        if hasattr(backend.lm, "preflight"):
            backend.lm.preflight(self.spec.name, self.spec.method, prepared.items)

    def _selected(self, limit: float | None, samples: Sequence[int] | None) -> list[str]:
        if samples is None:
            return self._pipeline.first(limit)
        ids = list(self._pipeline.cases)
        if not samples or len(set(samples)) < len(samples) or not all(0 <= index < len(ids) for index in samples):
            raise OptionError(f"--samples for {self.spec.name} must list distinct numbers from 0 to {len(ids) - 1}.")
        return [ids[index] for index in samples]


class Recorder:
    """Carries one task's replies through the harness's per-item metrics, and scores them once, over all items.

    The harness gathers each metric's per-item values from all ranks, and aggregates them in `entry`'s order.
    """

    def __init__(self, prepared: Prepared, predict_only: bool, model: str) -> None:
        """`model` is its architecture and name, for a Scorer that reads replies by the habits of its family."""
        self._prepared, self._model = prepared, model
        self.record = TaskRecord(setup=prepared.setup)
        self.scored: TaskRun | None = None
        self._replies: dict[str, str] = {}
        self._scorer = prepared.setup.scorer()
        self._scores = not predict_only and "shard" not in prepared.setup.stamps
        self._weight = len(prepared.items)  # a group weighs a task by the length of a metric's list, so each is cut
        self.higher_is_better = self._rehearse() if self._scores else {}
        self.aggregators = {CARRIER: self._score} | {name: partial(self._value, name) for name in self.higher_is_better}

    def entry(self, id_: str, reply: str) -> dict[str, Any]:
        self._replies[id_] = reply
        return carried(id_, reply) | dict.fromkeys(self.higher_is_better)

    def unscored(self) -> TaskRun | None:
        """Return the task with its replies, if this process has them all."""
        is_whole = len(self._replies) == len(self._prepared.items)
        return TaskRun.joined(self._prepared, self._replies.items(), "The replies") if is_whole else None

    def _rehearse(self) -> dict[str, bool]:
        """Score empty replies before inference, which shows that scoring works. Return each metric's direction."""
        task, items = self._prepared.setup.task, self._prepared.items
        check_external(self._scorer, items)
        blank = Scored.of(self._scorer, items, [Reply("", "stop")] * len(items))
        blank.main(task.metrics)
        is_choice = task.method == "likelihood" and "options" in self._scorer.methods
        metrics = [*blank.values, *blank.counts, *["ties"] * is_choice]
        if task.group_weight:
            if weight := int(blank.counted(task.group_weight).sum()):
                self._weight = weight
            else:
                metrics.remove(task.group_weight)  # its NaN would spread to a group that is defined without this task
        lower = {each.name for each in (*COUNTS, *blank.metrics.values()) if each.lower_is_better}
        return {metric: metric not in lower for metric in metrics}

    def _score(self, entries: list[Any]) -> float:
        replies = [ReplyRecord(**entry).row() for entry in entries if entry]
        run = TaskRun.joined(self._prepared, replies, "The ranks' replies (for several nodes, use `medtasks launch`)")
        self._replies = dict(replies)
        if self._scores:
            if isinstance(self._scorer, ModelAware):
                run = replace(run, setup=run.setup.with_options(self._scorer.options_for(self._model, run.replies)))
            self.record, self.scored = TaskRecord.of(run), run
        del entries[self._weight :]
        return len(replies)

    def _value(self, metric: str, entries: list[Any]) -> float:
        assert self.record.assessment is not None
        del entries[self._weight :]
        value = self.record.assessment.metrics.get(metric)
        return math.nan if value is None else value


def _refuse_repeated_ranks(rank: int, world_size: int) -> None:
    """Refuse the ranks that the stock back ends give on several nodes. All processes raise, so none waits."""
    if world_size == 1:
        return
    from torch import distributed

    if distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() == world_size:
        ranks = [rank] * world_size
        distributed.all_gather_object(ranks, rank)
        if sorted(ranks) != list(range(world_size)):
            raise OptionError(
                f"The {world_size} processes have the ranks {ranks}, so they would repeat some items and omit others. "
                f"The harness numbers them on each node alone. Use --model {HF}, or `medtasks launch`."
            )
