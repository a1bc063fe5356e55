"""The harness's `simple_evaluate` and `evaluate`, for a run that holds our tasks. Other tasks are left alone."""

import gc
import logging
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from os import environ
from pathlib import Path
from secrets import token_hex
from shlex import quote
from typing import Any

from lm_eval import evaluator
from lm_eval.api.model import CachingLM
from lm_eval.defaults import DEFAULT_OTHER_SEED
from lm_eval.loggers.utils import get_commit_from_path
from more_itertools import map_reduce

from medtasks.backends import wrapped
from medtasks.core.errors import NoItemsError, OptionError, some
from medtasks.core.folders import cache_folder
from medtasks.core.messages import say
from medtasks.core.notices import notify
from medtasks.core.options import HF, STOCK, as_mapping, without_keys
from medtasks.harness.methods import Backend
from medtasks.harness.saving import Saving
from medtasks.harness.task import MedTask
from medtasks.runs.assessment import described
from medtasks.runs.groups import assess_group, group_weights, groups_in
from medtasks.runs.identity import Model
from medtasks.runs.operating_points import require_same_model
from medtasks.runs.task_run import TaskRun, declaration

Call = dict[str, Any]  # the arguments that were given, by name

_DECLINED = ("false", "no", "0", "none")  # as values of --apply_chat_template
_NEEDLESS = ("HF model type is neither marked as CausalLM", "Overwriting default num_fewshot")
_ROUNDING = 1e-9  # where every patient scores the same, an error of 0 would claim too much

running: ContextVar["Evaluation | None"] = ContextVar("running", default=None)


class Evaluation:
    """One run. `close_with` is given the texts that are to follow the harness's table."""

    def __init__(self, call: Call, close_with: Callable[[str], None] = say) -> None:
        self._given, self._close_with = call, close_with
        model = call.get("model", call.get("lm"))
        of_an_object = getattr(getattr(model, "config", None), "_name_or_path", type(model).__name__)
        self._config: dict[str, Any] = {  # as the harness will record it
            "model": model if isinstance(model, str) else of_an_object,
            "model_args": as_mapping(call.get("model_args")),
            "gen_kwargs": call.get("gen_kwargs"),
        }
        self._saving = Saving(call.get("evaluation_tracker"), self._config)
        self._ours: dict[str, MedTask] = {}
        self._loading = ExitStack()  # lasts until the model has loaded

    def from_command(self, original: Callable[..., Any], is_only_ours: bool, config: Any) -> Any:
        """Run what the `lm_eval` command asks for. With no --output_path, save the run in the cache folder."""
        given, tracker = self._given, self._given["evaluation_tracker"]
        in_a_file = config.load_yaml_config(config.config) if config.config else {}
        if not (config.apply_chat_template or "apply_chat_template" in in_a_file):
            del given["apply_chat_template"]
        elif str(config.apply_chat_template).lower() in _DECLINED:
            given["apply_chat_template"] = False
        uploaded = _prepared(given) if config.log_samples and _uploads_samples(config) else []
        if guarded := [task.task_name for task in uploaded if task.is_guarded]:
            raise OptionError(
                f"With --log_samples, this command would upload the items of {some(guarded)}, whose data is private or "
                "credentialed. Leave it out: the scores are still logged, and the replies saved on this machine."
            )
        with self._loading, ExitStack() as stack:
            if is_only_ours:  # collecting garbage as often as usual would take a seventh of the imports' time
                self._loading.callback(gc.set_threshold, *gc.get_threshold())
                gc.set_threshold(100_000)
            if not tracker.output_path:
                folder = cache_folder("runs") / f"{datetime.now():%Y-%m-%dT%H-%M}-{token_hex(3)}"
                tracker.output_path = str(folder / "results.json")
                stack.callback(_remove_if_empty, folder)  # the harness makes it again when it saves
            results = self.simple_evaluate(original, is_only_ours)
        if results is not None:
            path = Path(tracker.output_path)
            quoted = quote(str(path.parent if path.suffix == ".json" else path))
            self._close_with(f"The replies are in {quoted}. Next: medtasks report {quoted}")
        return results

    def simple_evaluate(self, original: Callable[..., Any], is_only_ours: bool) -> Any:
        """Build our items, then load the model and run. A run that is saved always has our replies."""
        call, tracker = dict(self._given), self._given.get("evaluation_tracker")
        ours = _prepared(call)
        if ours and is_only_ours and not any(task.eval_docs for task in ours):
            raise NoItemsError(f"No task of this run has any items. {ours[0].task_name}: {ours[0].absence}")
        if is_only_ours:
            has_template = bool(call.setdefault("apply_chat_template", True))
            call["fewshot_as_multiturn"] = has_template and call.get("fewshot_as_multiturn") is not False
        if stands_in := is_only_ours and call["model"] == STOCK:  # which takes the same arguments, and honours them all
            call |= {"model": HF, "use_cache": None}
        keeps_samples = self._saving.is_on and not (call.get("log_samples", True) or call.get("predict_only"))
        with ExitStack() as stack, wrapped(evaluator, "get_git_commit_hash", _git_commit):
            stack.callback(running.reset, running.set(self))
            stack.enter_context(without_needless_warnings())
            results = original(**call | ({"log_samples": True} if keeps_samples else {}))
        if results is None:
            return None
        results["config"] = without_keys(results["config"])
        if stands_in:
            results["config"]["model"] = STOCK
            if tracker:
                tracker.general_config_tracker.model_source = STOCK
        if keeps_samples:  # the caller must not get them, since it would also upload them
            self._saving.samples = {name: rows for name, rows in results.pop("samples").items() if name in self._ours}
        return results

    def evaluate(self, original: Callable[..., Any], call: Call) -> Any:
        """Tell our tasks their back end, send their requests to it, and add standard errors to the results."""
        self._loading.close()
        tasks, model, given = list(_tasks_in(call["task_dict"])), call["lm"], self._given
        ours = {task.task_name: task for task in tasks if isinstance(task, MedTask)}
        if not ours:
            return original(**call)
        self._ours = ours
        lm = model.lm if isinstance(model, CachingLM) else model
        backend = Backend(lm, given.get("apply_chat_template", True), given.get("fewshot_as_multiturn") is not False)
        if lm is not model:
            notify("backend", "--use_cache cannot tell models apart, so it serves only the other packages' tasks.")
        if backend.template_text is None and len(ours) == len(tasks):
            call["apply_chat_template"] = False
        if validation := next(filter(None, (task.validation for task in ours.values())), None):
            require_same_model(validation.identity, self._identity(backend))
        self._saving.watch(self._answered)

        def build(task: MedTask, build_requests: Callable[..., None], **arguments: Any) -> None:
            build_requests(**arguments, backend=backend)
            if task.is_guarded and hasattr(lm, "require_trust"):  # now, and not after the other tasks' inference
                lm.require_trust()

        def route(kind: str, for_others: Callable[..., Any], requests: list[Any]) -> list[Any]:
            for_ours = backend.engine.answer if backend.engine else getattr(lm, kind)
            by_owner = map_reduce(requests, lambda request: request.task_name in ours)
            replies = {is_ours: iter((for_ours if is_ours else for_others)(own)) for is_ours, own in by_owner.items()}
            return [next(replies[request.task_name in ours]) for request in requests]

        with ExitStack() as stack:
            for task in ours.values():
                task.recorder = None  # an earlier run's
                stack.enter_context(wrapped(task, "build_all_requests", partial(build, task)))
            if backend.engine or lm is not model:
                for kind in {task.OUTPUT_TYPE for task in ours.values()} & {"generate_until", "loglikelihood"}:
                    stack.enter_context(wrapped(model, kind, partial(route, kind)))
            try:
                results = original(**call)
            except BaseException as error:
                if any(task.replies for task in self._answered().values()):
                    error.add_note(self._saving.rescue())
                raise
        if backend.engine:  # the harness asks for this after the run
            info = backend.engine.info()
            lm.get_model_info = lambda: type(lm).get_model_info(lm) | info
        if results is not None:
            self._conclude(results)
        return results

    def _identity(self, backend: Backend) -> Model:
        """Return the model as the run will record it. A served one's `get_model_info` would end the run."""
        facts = getattr(backend.lm, "model_facts", None) or getattr(backend.lm, "get_model_info", dict)
        config = self._config | facts() | (backend.engine.info() if backend.engine else {})
        return Model.from_harness({"config": config}, unnamed=config["model"])

    def _answered(self) -> dict[str, TaskRun]:
        """Return the tasks of which this process has all replies."""
        return {name: run for name, task in self._ours.items() if (run := task.recorder and task.recorder.unscored())}

    def _conclude(self, results: Mapping[str, Any]) -> None:
        """Put standard errors over patients in place of "N/A", and close with a summary of each task and group."""
        runs = {name: run for name, task in self._ours.items() if (run := task.recorder and task.recorder.scored)}
        assessed = {name: run.assessment for name, run in runs.items()}
        for run in runs.values():
            self._close_with(run.summary())
        for group in groups_in(runs, asked := results["results"]):
            if group.name in asked and any(group_weights(group, metric, runs) for metric in group.metrics):
                whole = assessed[group.name] = assess_group(group, runs, assessed)
                members = [runs[name] for name in group.tasks if name in runs]
                metrics = [declaration(name, members) for name in whole.values]
                self._close_with(described(group.name, ["group"], whole, metrics))
        for table in results["results"], results.get("groups", {}):
            for name in table.keys() & assessed.keys():
                values = {key: value for key, value in table[name].items() if value != "N/A"}
                known = {metric: value for metric, value in assessed[name].values.items() if value is not None}
                # Which metrics are the main ones can depend on the replies, so the rehearsal may have missed some.
                values |= {f"{m},none": known[m] for m in assessed[name].main if m in known}
                errors = {metric: error for metric, error in assessed[name].errors.items() if error > _ROUNDING}
                table[name] = values | {f"{metric}_stderr,none": error for metric, error in errors.items()}


def _prepared(call: Call) -> list[MedTask]:
    """Build the items of our tasks, so that a fault in the data stops the run before the model loads."""
    ours = [task for task in _tasks_in(call["tasks"]) if isinstance(task, MedTask)]
    for task in ours:
        task.set_fewshot_seed(call.get("fewshot_random_seed", DEFAULT_OTHER_SEED))
        if call.get("num_fewshot") is not None:
            task.config.num_fewshot = call["num_fewshot"]
        task.prepare(call.get("limit"), (call.get("samples") or {}).get(task.task_name))
    return ours


def _tasks_in(held: Any) -> Iterator[Any]:
    """Yield the tasks in a list, a group, or either form of the harness's dictionaries."""
    if isinstance(held, Mapping):
        held = list(held.get("tasks", held).values())
    if isinstance(held, list):
        for each in held:
            yield from _tasks_in(each)
    else:
        yield from held.get_all_tasks() if hasattr(held, "get_all_tasks") else [held]


def _uploads_samples(config: Any) -> bool:
    mode = config.wandb_args and config.wandb_args.get("mode", environ.get("WANDB_MODE", "online"))
    to_wandb = bool(mode) and mode not in ("offline", "disabled")
    return to_wandb or bool(config.hf_hub_log_args.get("push_samples_to_hub") or config.trackio_args.get("space_id"))


def _git_commit(_: object) -> str | None:
    """Return what the harness's own function does, without git's complaint outside a checkout."""
    try:
        return subprocess.check_output(["git", "describe", "--always"], stderr=subprocess.DEVNULL, text=True).strip()
    except (subprocess.CalledProcessError, OSError):
        commit: str | None = get_commit_from_path(Path.cwd())
        return commit


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def without_needless_warnings() -> Iterator[None]:
    """Hide the harness's warnings of what is normal for our tasks, or for every vision-language model."""

    def is_needed(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith(_NEEDLESS)

    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("lm_eval.evaluator", "lm_eval.models.huggingface")):
            logger.addFilter(is_needed)
            stack.callback(logger.removeFilter, is_needed)
        yield
