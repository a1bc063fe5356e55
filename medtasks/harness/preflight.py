"""Refuses, before any inference, a run that its back end would crash on or answer wrongly."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lm_eval.api.task import Task

from medtasks.backends import HF, STOCK
from medtasks.backends.lazy_image import refuse_surplus_images
from medtasks.core.errors import OptionError, some
from medtasks.core.messages import warn_once

if TYPE_CHECKING:
    from medtasks.harness.evaluation import Evaluation


UNCHECKED = (
    "medtasks cannot see this harness's model or output folder, so it has not checked that the back end can run the "
    "task, that no image is dropped, or that the results can be saved. Use lm-eval {tested} through `lm_eval`."
)


def check_backend(run: "Evaluation", task: str, backends: Sequence[str]) -> None:
    """Refuse a back end that cannot run a task, or the run's mix of tasks."""
    if run.backend not in backends:
        wanted = " or ".join(f"--model {name}" for name in backends)
        raise OptionError(f"This back end cannot run {task}. Use {wanted}.")
    if run.model is not run.lm:
        warn_once("--use_cache cannot tell models apart. Give each model, and each of its settings, its own file.")
    if any(kind.__name__ == "HFMultimodalLM" for kind in type(run.lm).__mro__) and run.backend == STOCK:
        _refuse_mixed(run.tasks)


def check_images(run: "Evaluation", task: str, requests: Iterable[Sequence[Any]]) -> None:
    """Refuse requests with more images than the back end would show."""
    lists = (request[-1].get("visual", ()) for request in requests if isinstance(request[-1], dict))
    most = max(map(len, lists), default=0)
    refuse_surplus_images(f"An item of {task}", most, getattr(run.model, "max_images", None))


def _refuse_mixed(tasks: Mapping[str, Task]) -> None:
    """Refuse tasks with images beside tasks without. The stock class sends all the way of the first."""
    generating = {name: task for name, task in tasks.items() if task.OUTPUT_TYPE == "generate_until"}
    text_only = [name for name, task in generating.items() if not getattr(task, "MULTIMODAL", False)]
    if 0 < len(text_only) < len(generating):
        raise OptionError(
            f"{STOCK} cannot mix tasks with images and tasks without ({some(text_only)}). "
            f"Run them apart, or use --model {HF}."
        )
