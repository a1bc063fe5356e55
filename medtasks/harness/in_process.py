"""Runs a model through the harness in this process, for `evaluate`, `stress` and the training callback."""

import random
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from lm_eval import evaluator
from lm_eval.api.model import LM
from lm_eval.api.registry import get_model, model_registry
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager

from medtasks.backends.function import FunctionBackend
from medtasks.core.errors import OptionError
from medtasks.core.folders import TASKS, cache_folder
from medtasks.core.options import API, CLIP, HF, refuse_unknown
from medtasks.harness.discovery import extend_now
from medtasks.harness.evaluation import without_needless_warnings
from medtasks.harness.saving import require_writable
from medtasks.protocol.catalog import declared_options, is_yaml, select
from medtasks.runs.run import Run
from medtasks.runs.storage import run_in_memory

UNFINISHED = "unfinished"  # the folder that marks a run that is not yet whole, and holds a function's replies
_SAVING = "saving"  # a file in it, once the run's own files are being written


@dataclass(frozen=True, kw_only=True)
class Call:
    """How to load a model and ask it: the keywords of `medtasks.evaluate` that are not the tasks' options."""

    limit: float | None = None
    num_fewshot: int | None = None
    name: str | None = None
    processor: Any = None
    backend: str | None = None
    model_args: Mapping[str, Any] | None = None
    device: str | None = None
    batch_size: int = 1
    gen_kwargs: Mapping[str, Any] | None = None
    system_instruction: str | None = None
    apply_chat_template: bool = True

    @classmethod
    def split(cls, keywords: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Return the call among some keywords, and the others."""
        own = {field.name: keywords[field.name] for field in fields(cls) if field.name in keywords}
        return cls(**own), {name: value for name, value in keywords.items() if name not in own}


class Tasks(TaskManager):
    """Some tasks under some options. They are built once, however often they are run."""

    def __init__(self, names: Sequence[str], options: Mapping[str, Any]) -> None:
        extend_now()
        specs = select(names).tasks.values()
        refuse_unknown(options, declared_options(*specs))
        super().__init__(include_path=TASKS, include_defaults=False, metadata=dict(options))
        self.default_backend = CLIP if any(spec.method == "embedding" for spec in specs) else HF
        self.names = [found for name in names for found in ([name] if is_yaml(name) else self.match_tasks([name]))]
        self._built: dict[str, Any] = {}

    def load(self, task_list: Any) -> Any:
        if (key := repr(task_list)) not in self._built:
            self._built[key] = super().load(task_list)
        return self._built[key]

    def require_data(self) -> None:
        """Raise now if a task cannot list its items."""
        for name in self.names:
            for task in self.load([name])["tasks"].values():
                task.test_docs()


@dataclass(frozen=True)
class Loaded:
    """A back end that several runs share."""

    lm: LM
    keywords: Mapping[str, Any]  # those with which `simple_evaluate` would have loaded it


def loaded_once(model: Any, tasks: Tasks, call: Call) -> Any:
    """Load a name or a folder, for several calls of `evaluate`. Any other model is in memory already."""
    if not isinstance(model, str | Path):
        return model
    given = _by_name(model, call, tasks.default_backend)
    place = {name: given[name] for name in ("device", "batch_size")}
    with without_needless_warnings():
        return Loaded(get_model(given["model"]).create_from_arg_obj(dict(given["model_args"]), place), given)


def evaluate(model: Any, tasks: Tasks, call: Call, out: Path | None = None) -> Run:
    """Run and score the tasks."""
    if (run := evaluate_on_rank(model, tasks, call, out)) is None:
        raise OptionError("medtasks.evaluate runs in one process. For several, use `lm_eval` or `medtasks launch`.")
    return run


def evaluate_on_rank(model: Any, tasks: Tasks, call: Call, out: Path | None = None) -> Run | None:
    """Do as `evaluate` does, but return None in all of torchrun's processes save the first."""
    tracker = EvaluationTracker(output_path=str(out / "results.json") if out else None)
    with ExitStack() as stack:
        stack.enter_context(_random_state_kept())
        if out:
            stack.enter_context(_claimed(out))
        given = _backend(model, call, tasks.default_backend, out, stack)
        results = evaluator.simple_evaluate(
            **given,
            tasks=tasks.names,
            task_manager=tasks,
            evaluation_tracker=tracker,
            limit=call.limit,
            num_fewshot=call.num_fewshot,
            gen_kwargs=dict(call.gen_kwargs or {}) or None,
            system_instruction=call.system_instruction,
            apply_chat_template=call.apply_chat_template,
            fewshot_as_multiturn=not isinstance(given["model"], FunctionBackend),
        )
        if results is None:
            return None
        if isinstance(model, Loaded):  # the harness names an object by its class
            results["config"]["model"] = tracker.general_config_tracker.model_source = model.keywords["model"]
        samples = results.pop("samples")
        tracker.general_config_tracker.model_name = call.name or tracker.general_config_tracker.model_name
        if out:
            (out / UNFINISHED / _SAVING).touch()
        tracker.save_results_aggregated(results, samples)
        for task, rows in samples.items():
            tracker.save_results_samples(task, rows)
    harness = results | asdict(tracker.general_config_tracker)
    return run_in_memory(out or Path(harness["model_name"]), harness, samples)


def _by_name(model: str | Path, call: Call, default: str) -> dict[str, Any]:
    """Return the keywords with which `simple_evaluate` loads a name or a folder."""
    arguments = dict(call.model_args or {})
    if call.backend is None and model in model_registry:
        backend = str(model)
    elif "base_url" in arguments:
        backend, arguments = call.backend or API, {"model": str(model), **arguments}
    else:
        backend, arguments = call.backend or default, {"pretrained": str(model), **arguments}
    device = call.device or ("cuda" if torch.cuda.is_available() else "cpu")
    return {"model": backend, "model_args": arguments, "device": device, "batch_size": call.batch_size}


def _backend(model: Any, call: Call, default: str, out: Path | None, stack: ExitStack) -> dict[str, Any]:
    """Return the keywords of `simple_evaluate` that say which model to run."""
    if isinstance(model, str | Path):
        return _by_name(model, call, default)
    if isinstance(model, Loaded):
        return {**model.keywords, "model": model.lm}
    if isinstance(model, LM):
        name = call.name or getattr(getattr(model, "config", None), "_name_or_path", None) or type(model).__name__
        return {"model": model, "model_args": {"model": name}}
    if isinstance(model, torch.nn.Module):
        if call.processor is None:
            raise OptionError("A model in memory needs its processor too: pass processor=.")
        stack.enter_context(_in_evaluation_mode(model))
        backend, arguments = call.backend or default, call.model_args or {}
        lm = get_model(backend)(model, processor=call.processor, batch_size=call.batch_size, **arguments)
        name = call.name or getattr(model, "name_or_path", None) or type(model).__name__
        return {"model": lm, "model_args": {"pretrained": name, **arguments}}
    if not callable(model):
        raise OptionError(
            f"Cannot run a {type(model).__name__}. Give a model's name or folder, a transformers model, a harness back "
            "end, or a function of a prompt and images."
        )
    name = call.name or getattr(model, "__name__", type(model).__name__).strip("<>")
    revision = (call.model_args or {}).get("revision")
    return {"model": stack.enter_context(_function(model, revision, out)), "model_args": {"model": name}}


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Take a folder that is empty or holds an unfinished run, and mark it as unfinished until the block ends well."""
    require_writable(out)
    if (mark := out / UNFINISHED / _SAVING).exists():
        for torn in [*out.glob("results_*.json"), *out.glob("samples_*.jsonl"), mark]:
            torn.unlink()
    if any(path.name != UNFINISHED for path in out.iterdir()):
        raise OptionError(f"{out} is not empty. Give `out` a new folder.")
    mark.parent.mkdir(0o700, exist_ok=True)
    try:
        yield
        mark.unlink(missing_ok=True)
    finally:
        with suppress(OSError):
            mark.parent.rmdir()


@contextmanager
def _function(function: Any, revision: object, out: Path | None) -> Iterator[FunctionBackend]:
    """Keep a function's replies until its run is whole. Only `out` finds them again."""
    if out is None:
        cache_folder(UNFINISHED).mkdir(parents=True, exist_ok=True)
    folder = out or Path(tempfile.mkdtemp(dir=cache_folder(UNFINISHED)))
    backend = FunctionBackend(function, folder / UNFINISHED, revision)
    try:
        yield backend
        shutil.rmtree(backend.store_folder)
    except BaseException as error:
        if any(backend.store_folder.iterdir()):
            error.add_note(
                f"The replies so far are in {folder / UNFINISHED}. To ask for only the rest, call evaluate again with "
                f"out={str(folder)!r}."
            )
        raise
    finally:
        for empty in (backend.store_folder, *backend.store_folder.parents[: 1 if out else 3]):
            with suppress(OSError):
                empty.rmdir()


@contextmanager
def _in_evaluation_mode(model: Any) -> Iterator[None]:
    """Switch dropout off, and afterwards put each module back as it was: some may have been frozen."""
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        yield
    finally:
        for module, training in modes.items():
            module.training = training


@contextmanager
def _random_state_kept() -> Iterator[None]:
    """Put the random generators back afterwards. The harness seeds them, which would repeat a loop's draws."""
    python, numpy = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus), torch.set_grad_enabled(torch.is_grad_enabled()):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
