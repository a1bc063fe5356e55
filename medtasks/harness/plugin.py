"""What `discovery` adds to the harness. A run that names none of our tasks passes through unchanged."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from importlib.metadata import distribution
from inspect import signature
from pathlib import Path
from types import ModuleType
from typing import Any

from medtasks.backends import wrapped
from medtasks.core.errors import MedtasksError
from medtasks.core.folders import TASKS


@dataclass
class _Command:
    """The `lm_eval` command that is running."""

    config: Any = None
    closing: list[str] = field(default_factory=list)  # printed after the harness's table


_command: ContextVar[_Command | None] = ContextVar("command", default=None)


def extend(module: ModuleType) -> None:
    """Extend a module of the harness that has just been executed."""
    match module.__name__:
        case "lm_eval.tasks.manager":
            _wrap(module.TaskManager, "__init__", _index_ours_too)
        case "lm_eval.evaluator":  # the harness tells a task nothing of its model
            _wrap(module, "simple_evaluate", _simple_evaluate)
            _wrap(module, "evaluate", _evaluate)
        case "lm_eval._cli.harness":
            _wrap(module.HarnessCLI, "execute", _execute)
        case "lm_eval.models" if hasattr(module, "MODEL_MAPPING"):  # which older releases lack
            registry = sys.modules["lm_eval.api.registry"].model_registry
            for entry in distribution("medtasks").entry_points.select(group="lm_eval.models"):
                if entry.name not in registry:
                    registry.register(entry.name, target=entry.value)


def _wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Send calls of `owner.name` to `around`, which gets the original and the given arguments by their names."""
    original = getattr(owner, name)

    @wraps(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return around(original, **signature(original).bind(*arguments, **keywords).arguments)

    if not hasattr(original, "wrapped_by_medtasks"):
        vars(call)["wrapped_by_medtasks"] = True
        setattr(owner, name, call)


def _index_ours_too(original: Callable[..., None], **call: Any) -> None:
    """Index our folder wherever the harness indexes its own."""
    if call.get("include_defaults", True):
        call["include_path"] = _with_our_folder(call.get("include_path"))
    original(**call)


def _execute(original: Callable[..., None], **call: Any) -> None:
    """Run the `lm_eval` command, and let it end on one of our errors with its message and no traceback."""
    from lm_eval.config.evaluate_config import EvaluatorConfig

    token = _command.set(command := _Command())
    try:
        with wrapped(EvaluatorConfig, "process_tasks", partial(_process_tasks, command)):
            original(**call)
    except MedtasksError as error:
        ours, message, previous = error, error.explained, sys.excepthook
        sys.excepthook = lambda *raised: print(message, file=sys.stderr) if raised[1] is ours else previous(*raised)
        raise
    finally:
        _command.reset(token)
    for text in command.closing:
        print(text)


def _process_tasks(command: _Command, original: Callable[..., Any], config: Any, metadata: Any = None) -> Any:
    """Resolve `--tasks`, without indexing the harness's own 14,000 where only ours are named."""
    from lm_eval import tasks

    command.config = config
    given = [config.tasks] if isinstance(config.tasks, str) else config.tasks
    ours = _our_manager(config.include_path, metadata or config.metadata or {})
    if not all(_names_only_ours(name, ours) for names in given for name in names.split(",")):
        return original(config, metadata)
    with wrapped(tasks, "TaskManager", lambda *_, **__: ours):
        return original(config, metadata)


def _names_only_ours(name: str, ours: Any) -> bool:
    """Whether a name, file or pattern selects only our tasks. A pattern must begin with a benchmark's name."""
    if not (found := ours.match_tasks([name])) or found == [name]:
        return set(_are_ours(name, ours.task_index)) == {True}
    folders = tuple(f"{folder.name}_" for folder in TASKS.iterdir() if folder.is_dir())
    return name.startswith(folders) and all(all(_are_ours(each, ours.task_index)) for each in found)


def _simple_evaluate(original: Callable[..., Any], **call: Any) -> Any:
    from lm_eval.utils import simple_parse_args_string

    given = call.get("model_args") or {}
    metadata = (simple_parse_args_string(given) if isinstance(given, str) else given) | (call.get("metadata") or {})
    manager, named = call.get("task_manager") or _our_manager(None, metadata), call.get("tasks") or []
    named = named if isinstance(named, list) else [named]
    owners = [set(_are_ours(each, manager.task_index)) for each in named]
    if not any(map(any, owners)):
        return original(**call)
    from medtasks.harness.evaluation import Evaluation

    if is_only_ours := all(map(all, owners)):
        call["task_manager"] = manager
    loaded = [_loaded(each, manager) if all(are) else [each] for each, are in zip(named, owners, strict=True)]
    call["tasks"] = [each for group in loaded for each in group]
    if command := _command.get():
        return Evaluation(call, command.closing.append).from_command(original, is_only_ours, command.config)
    return Evaluation(call).simple_evaluate(original, is_only_ours)


def _evaluate(original: Callable[..., Any], **call: Any) -> Any:
    if "medtasks.harness.task" not in sys.modules:
        return original(**call)
    from medtasks.harness.evaluation import Evaluation, running

    return (running.get() or Evaluation(dict(call))).evaluate(original, call)


def _loaded(named: Any, manager: Any) -> list[Any]:
    """Return the group or the tasks that a name stands for, so that their data can be read before the model."""
    loaded = manager.load([named])
    inner = {name for group in loaded["groups"].values() for name in group.child_names}
    return [each for name, each in (loaded["groups"] | loaded["tasks"]).items() if name not in inner]


def _are_ours(named: Any, index: Mapping[str, Any]) -> Iterator[bool]:
    """Yield, for each task that a name, file, configuration or object stands for, whether it is one of ours."""
    from lm_eval.tasks._yaml_loader import load_yaml

    members: Any = None
    if isinstance(named, str) and named in index:
        entry = index[named]
        members = entry.tags if entry.cfg is None else [entry.cfg]
    elif isinstance(named, str) and Path(named).expanduser().is_file():
        members = [load_yaml(Path(named).expanduser(), resolve_func=False)]
    elif isinstance(named, dict) and "medtasks" not in named:
        listed = named.get("task")  # a group's members, or the name of a task whose settings this changes
        is_itself = isinstance(listed, str) and listed in index and index[listed].cfg is named
        members = None if is_itself else listed if isinstance(listed, list) else [listed]
    elif hasattr(named, "get_all_tasks"):
        members = named.get_all_tasks()
    if members:
        yield from (is_ours for member in members for is_ours in _are_ours(member, index))
    elif isinstance(named, dict):
        yield "medtasks" in named
    else:
        yield any(kind.__module__ == "medtasks.harness.task" for kind in type(named).__mro__)


def _our_manager(include_path: Any, metadata: Mapping[str, Any]) -> Any:
    from lm_eval.tasks import TaskManager

    return TaskManager(include_path=_with_our_folder(include_path), include_defaults=False, metadata=metadata)


def _with_our_folder(include_path: Any) -> list[Any]:
    paths = list(include_path) if isinstance(include_path, list | tuple) else [include_path] if include_path else []
    return paths if TASKS in (Path(path).resolve() for path in paths) else [TASKS, *paths]
