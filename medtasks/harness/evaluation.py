"""The harness's `simple_evaluate` and `evaluate`, for a run that holds our tasks. Other tasks are left alone."""

import gc
import logging
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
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

from medtasks.backends import HF, STOCK
from medtasks.backends.patching import wrapped
from medtasks.core.arguments import as_mapping, without_keys
from medtasks.core.errors import NoItemsError, OptionError
from medtasks.core.folders import cache_folder
from medtasks.core.messages import say
from medtasks.core.notices import notify
from medtasks.harness.backend import Backend
from medtasks.harness.discovery import add_backends
from medtasks.harness.recording import conclude
from medtasks.harness.saving import Saving
from medtasks.harness.task import MedTask

Call = dict[str, Any]  # the arguments that were given, by name

_DECLINED = ("false", "no", "0", "none")  # as values of --apply_chat_template
_NEEDLESS = ("HF model type is neither marked as CausalLM", "Overwriting default num_fewshot")
_outer: ContextVar[tuple[Call, Saving, Callable[[str], None]] | None] = ContextVar("outer", default=None)


def from_command(
    original: Callable[..., Any], call: Call, is_only_ours: bool, config: Any, close_with: Callable[[str], None]
) -> Any:
    """Run what the `lm_eval` command asks for. With no --output_path, save the run in the cache folder."""
    in_a_file = config.load_yaml_config(config.config) if config.config else {}
    if not (config.apply_chat_template or "apply_chat_template" in in_a_file):
        del call["apply_chat_template"]
    elif str(config.apply_chat_template).lower() in _DECLINED:
        call["apply_chat_template"] = False
    if config.log_samples and _uploads_samples(config):
        _refuse_guarded(_prepared(call))
    tracker = call["evaluation_tracker"]
    if not tracker.output_path:
        name = f"{datetime.now():%Y-%m-%dT%H-%M}-{token_hex(3)}"
        tracker.output_path = str(cache_folder("runs") / name / "results.json")
    try:
        with _quick_start() if is_only_ours else nullcontext():
            results = simple_evaluate(original, call, is_only_ours, close_with)
    finally:
        if not config.output_path:
            with suppress(OSError):  # the harness makes it again when it saves
                Path(tracker.output_path).parent.rmdir()
    if results is not None:
        path = Path(tracker.output_path)
        folder = quote(str(path.parent if path.suffix == ".json" else path))
        close_with(f"The replies are in {folder}. Next: medtasks report {folder}")
    return results


def simple_evaluate(
    original: Callable[..., Any], call: Call, is_only_ours: bool, close_with: Callable[[str], None] = say
) -> Any:
    """Build our items, then load the model and run. A run that is saved always has our replies."""
    ours, given, tracker = _prepared(call), dict(call), call.get("evaluation_tracker")
    if ours and is_only_ours and not any(task.eval_docs for task in ours):
        raise NoItemsError(f"No task of this run has any items. {ours[0].task_name}: {ours[0].absence}")
    if is_only_ours:
        has_template = bool(call.setdefault("apply_chat_template", True))
        call["fewshot_as_multiturn"] = has_template and call.get("fewshot_as_multiturn") is not False
    if stands_in := is_only_ours and call["model"] == STOCK:  # which takes the same arguments, and honours them all
        add_backends()
        call |= {"model": HF, "use_cache": None}
    config = {"model": given["model"], "model_args": as_mapping(call.get("model_args"))}
    saving = Saving(tracker, config | {"gen_kwargs": call.get("gen_kwargs")})
    token = _outer.set((given, saving, close_with))
    try:
        with wrapped(evaluator, "get_git_commit_hash", _git_commit), _without_needless_warnings():
            results = original(**call | {"log_samples": call.get("log_samples", True) or saving.is_on})
    finally:
        _outer.reset(token)
    if results is None:
        return None
    results["config"] = without_keys(results["config"])
    if stands_in:
        results["config"]["model"] = STOCK
        if tracker:
            tracker.general_config_tracker.model_source = STOCK
    if saving.is_on and not (call.get("log_samples", True) or call.get("predict_only")):
        saving.keep(results.pop("samples"))  # the caller must not get them, since it would also upload them
    return results


def evaluate(original: Callable[..., Any], call: Call) -> Any:
    """Tell our tasks their back end, send their requests to it, and add standard errors to the results."""
    tasks = list(_tasks_in(call["task_dict"]))
    if not (ours := {task.task_name: task for task in tasks if isinstance(task, MedTask)}):
        return original(**call)
    given, saving, close_with = _outer.get() or (call, Saving(None, {"model": type(call["lm"]).__name__}), say)
    model, backend = call["lm"], Backend.of(call["lm"])
    if isinstance(model, CachingLM):
        notify("backend", "--use_cache cannot tell models apart, so it serves only the other packages' tasks.")
    template = backend.chat_template if given.get("apply_chat_template", True) else None
    if not backend.chat_template and len(ours) == len(tasks):
        call["apply_chat_template"] = False
    saving.watch({name: task.unscored for name, task in ours.items()})
    for task in ours.values():
        task.attach(backend, template, given.get("fewshot_as_multiturn", True) is not False, saving.rescuing)

    def route(kind: str, for_others: Callable[..., Any], requests: list[Any]) -> list[Any]:
        mine, others = ([each for each in requests if (each.task_name in ours) == is_] for is_ in (True, False))
        replies = iter(backend.answer(kind, mine) if mine else ()), iter(for_others(others) if others else ())
        return [next(replies[each.task_name not in ours]) for each in requests]

    with ExitStack() as stack:
        if backend.engine or model is not backend.lm:
            for kind in {task.OUTPUT_TYPE for task in ours.values()} & {"generate_until", "loglikelihood"}:
                stack.enter_context(wrapped(model, kind, partial(route, kind)))
        results = original(**call)
    if backend.engine:  # the harness asks for this after the run
        stock_info, info = type(backend.lm).get_model_info, backend.engine.info()
        backend.lm.get_model_info = lambda: stock_info(backend.lm) | info
    if results is not None:
        runs = {name: task.scored for name, task in ours.items() if task.scored}
        for text in conclude(results, runs):
            close_with(text)
    return results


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


def _refuse_guarded(tasks: list[MedTask]) -> None:
    for task in tasks:
        if task.is_guarded:
            raise OptionError(
                f"With --log_samples, this command would upload the items of {task.task_name}, whose data is private "
                "or credentialed. Leave it out: the scores are still logged, and the replies saved on this machine."
            )


def _git_commit(_: object) -> str | None:
    """Return what the harness's own function does, without git's complaint outside a checkout."""
    try:
        return subprocess.check_output(["git", "describe", "--always"], stderr=subprocess.DEVNULL, text=True).strip()
    except (subprocess.CalledProcessError, OSError):
        commit: str | None = get_commit_from_path(Path.cwd())
        return commit


@contextmanager
def _quick_start() -> Iterator[None]:
    """Collect garbage seldom until the model has loaded. That takes a seventh of the time that the imports do."""
    usual = gc.get_threshold()

    def as_usual(evaluate: Callable[..., Any], **call: Any) -> Any:
        gc.set_threshold(*usual)
        return evaluate(**call)

    gc.set_threshold(100_000)
    try:
        with wrapped(evaluator, "evaluate", as_usual):
            yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def _without_needless_warnings() -> Iterator[None]:
    """Drop the harness's warnings of what is normal for our tasks and for every vision-language model."""
    loggers = [logging.getLogger(f"lm_eval.{name}") for name in ("evaluator", "models.huggingface")]

    def is_needed(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith(_NEEDLESS)

    with ExitStack() as stack:
        for logger in loggers:
            logger.addFilter(is_needed)
            stack.callback(logger.removeFilter, is_needed)
        yield
