"""The task class that every YAML file names: the pipeline, in the shape that lm_eval calls."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from time import time
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.task import Task, TaskConfig
from lm_eval.filters import build_filter_ensemble

from medtasks.backends import CLIP
from medtasks.backends.budgets import default_generation
from medtasks.backends.served import API, warn_of_stock_backend
from medtasks.core.errors import NoItemsError, OptionError
from medtasks.core.folders import TASKS
from medtasks.core.item import Item
from medtasks.core.messages import warn_once
from medtasks.core.options import refuse_near_misses
from medtasks.core.reply import Reply
from medtasks.harness.evaluation import Evaluation
from medtasks.harness.methods import method_type, warn_of_ignored_arguments
from medtasks.harness.preflight import UNCHECKED, check_backend, check_images
from medtasks.harness.prompting import Prompter
from medtasks.harness.ranks import share
from medtasks.harness.recording import Recorder
from medtasks.harness.saving import Saving
from medtasks.harness.support import TESTED_HARNESS, require_supported_harness
from medtasks.protocol.catalog import declared_options, open_task, read_yaml, task_spec
from medtasks.runs.record import item_to_doc
from medtasks.runs.task_run import TaskRun

Doc = dict[str, Any]


class MedTask(Task):
    """A task that is answered by the method that its YAML file names. Constructing it reads no data."""

    def __init__(self, config: Mapping[str, Any]) -> None:  # Task's own would download a data set
        require_supported_harness()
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
        generation = default_generation(self.spec.max_gen_toks)
        self._config = TaskConfig(
            task=self.spec.name,
            output_type=self.OUTPUT_TYPE,
            generation_kwargs=generation if self.OUTPUT_TYPE == "generate_until" else None,
            num_fewshot=self._pipeline.hooks.shots(None) or None,  # a 0 here would overrule --num_fewshot
            metadata={"version": self.VERSION},
        )
        self._filters = [build_filter_ensemble("none", [("take_first", None)])]
        self._instances: list[Instance] = []
        self._docs: dict[int, Doc] = {}
        self._items: dict[str, Item[Any]] = {}
        self._absence = ""
        self._times: dict[str, float] = {}
        self._is_spare = False
        self._predict_only = False
        self._recorder: Recorder | None = None

    def override_metric(self, metric_name: str) -> None:
        """Keep the replies without scoring them. The harness calls this for --predict_only."""
        self._predict_only = True

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        """Use the harness's `--seed`, unless the option `seed` is given."""
        if seed is not None:
            self._pipeline = open_task(self.spec, {"seed": seed} | self._metadata)

    def test_docs(self) -> list[Doc]:
        """Return the items' ids alone, which the harness counts before it knows the limit."""
        try:
            return [{"id": id_} for id_ in self._pipeline.cases]
        except NoItemsError as error:
            if not self._may_be_absent:
                raise
            self._absence = str(error)
            warn_once(f"{self.spec.name} is left out, so its group's score is partial. {error}")
            return []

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
        **_: Any,
    ) -> None:
        if run := Evaluation.find():
            check_backend(run, self.spec.name, self._method_type.backends)
            warn_of_ignored_arguments(run.lm, run.config["model_args"])
            saving = Saving(run, partial(_replies_so_far, run.tasks))
            saving.watch()
        else:
            warn_once(message := UNCHECKED.format(tested=TESTED_HARNESS))
            self._pipeline.context.warn("unchecked_backend", message)
        if not self.test_docs():
            if run and not any(len(task.eval_docs) for task in run.tasks.values()):
                raise NoItemsError(f"No task of this run has any items. {self.spec.name}: {self._absence}")
            return
        ids = self._pipeline.first(limit) if samples is None else self._sampled(samples)
        prepared = self._pipeline.prepare(ids, self.config.num_fewshot)
        self.config.num_fewshot = prepared.setup.shots
        prompter = Prompter(system_instruction, chat_template, fewshot_as_multiturn)
        if run and run.backend == CLIP:
            if prepared.setup.shots:
                raise OptionError(f"A dual encoder cannot learn from examples. Run {CLIP} with --num_fewshot 0.")
            if self._pipeline.is_reworded:
                raise OptionError(f"A dual encoder reads no prompt. Run {CLIP} without instruction or prompt_file.")
            prompter = Prompter(None, run.model.apply_chat_template, False)  # so that none warns of its absence
        if run and run.backend == API:  # a server applies its chat template in any case
            prompter = Prompter(system_instruction, run.model.apply_chat_template, fewshot_as_multiturn)
        self._recorder = Recorder(prepared, self._predict_only)
        if run:
            self._recorder.guard = saving.rescuing
            warn_of_stock_backend(run.lm, self.config.generation_kwargs or {})
            if hasattr(run.lm, "preflight"):
                run.lm.preflight(self.spec.name, self.spec.method, prepared.items)
        generation = self.config.generation_kwargs or {}
        self._method = self._method_type(prompter, generation, self._pipeline, run.model if run else None)
        position = {id_: doc_id for doc_id, id_ in enumerate(ids)}
        mine, self._is_spare = share(prepared.items, rank, world_size)
        self._items = {item.id: item for item in mine}
        self._docs, self._instances = {}, []
        for item in mine:
            doc_id = position[item.id]
            doc = self._docs[doc_id] = item_to_doc(self.spec, item)
            self._instances += [
                Instance(self.OUTPUT_TYPE, doc, arguments, index, metadata=(self.spec.name, doc_id, 1))
                for index, arguments in enumerate(self._method.requests(item))
            ]
        if run:
            check_images(run, self.spec.name, (instance.args for instance in self._instances))
        self._times["asked_at"] = time()

    def apply_filters(self) -> None:
        self._times["answered_at"] = time()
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
        assert self._recorder is not None
        entry = self._recorder.entry(doc["id"], self._method.reply(self._items[doc["id"]], results))
        return dict.fromkeys(entry) if self._is_spare else entry

    def aggregation(self) -> dict[str, Callable[[list[Any]], float]]:
        return self._recorder.aggregators() if self._recorder else {}

    def higher_is_better(self) -> dict[str, bool]:
        return self._recorder.higher_is_better() if self._recorder else {}

    def dump_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().dump_config()
        return (
            config
            | self._times
            | ({"medtasks": self._recorder.record.model_dump(mode="json")} if self._recorder else {})
        )

    def doc_to_text(self, doc: Doc) -> Any:
        return doc["prompt"]

    def doc_to_target(self, doc: Doc) -> Any:
        return doc["target"]

    def has_test_docs(self) -> bool:
        return True

    def has_training_docs(self) -> bool:
        return False

    def has_validation_docs(self) -> bool:
        return False

    def construct_requests(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("build_all_requests makes them, with the examples' images")

    def unscored(self) -> TaskRun | None:
        """Return the task with its replies, once it has them all."""
        return self._recorder.unscored() if self._recorder else None

    def _sampled(self, samples: Sequence[int]) -> list[str]:
        ids = list(self._pipeline.cases)
        if not samples or len(set(samples)) < len(samples) or not all(0 <= index < len(ids) for index in samples):
            raise OptionError(f"--samples for {self.spec.name} must list distinct numbers from 0 to {len(ids) - 1}.")
        return [ids[index] for index in samples]


def _replies_so_far(tasks: Mapping[str, Task]) -> dict[str, TaskRun]:
    return {name: run for name, task in tasks.items() if isinstance(task, MedTask) and (run := task.unscored())}
