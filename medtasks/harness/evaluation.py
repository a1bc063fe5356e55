"""Finds the harness's evaluation in progress: its model, its tasks and where it will save."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from lm_eval.api.model import CachingLM
from lm_eval.api.task import Task

from medtasks.backends import STOCK
from medtasks.runs.identity import as_mapping

_INNER, _OUTER = ("lm", "eval_tasks"), ("model", "model_args", "gen_kwargs", "evaluation_tracker")


@dataclass(frozen=True)
class Evaluation:
    model: Any
    tasks: Mapping[str, Task]
    config: Mapping[str, Any]  # the back end's name and arguments, as the results file will have them
    tracker: Any  # saves the results; None if the caller will

    @classmethod
    def find(cls) -> Self | None:
        """Read it from the callers' frames, since the harness tells a task none of this. None if that fails."""
        inner, outer = _locals_of("evaluate"), _locals_of("simple_evaluate")
        if inner is None or not inner.keys() >= {*_INNER} or (outer is not None and not outer.keys() >= {*_OUTER}):
            return None
        model, arguments, generation, tracker = (outer[name] if outer else None for name in _OUTER)
        name = model if isinstance(model, str) else type(inner["lm"]).__name__
        config = {"model": name, "model_args": as_mapping(arguments), "gen_kwargs": generation}
        return cls(inner["lm"], inner["eval_tasks"], config, tracker)

    @property
    def backend(self) -> str:
        """The back end's name. Any that is not ours counts as the stock one, which only generates."""
        return getattr(self.model, "backend_name", STOCK)

    @property
    def lm(self) -> Any:
        """The back end itself, without the wrapper that `--use_cache` puts around it."""
        return self.model.lm if isinstance(self.model, CachingLM) else self.model


def _locals_of(function: str) -> dict[str, Any] | None:
    frame = inspect.currentframe()
    while frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) != ("lm_eval.evaluator", function):
        frame = frame.f_back
    return dict(frame.f_locals) if frame else None
