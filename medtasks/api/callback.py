"""Evaluates a model while transformers' Trainer tunes it."""

import gc
import math
from dataclasses import replace
from typing import Any

from accelerate.utils import broadcast_object_list
from transformers import Trainer, TrainerCallback

from medtasks.analysis.outcomes import outcomes
from medtasks.api.arguments import Names, as_names, as_options
from medtasks.core.errors import OptionError
from medtasks.core.messages import silenced
from medtasks.harness import in_process
from medtasks.runs.run import Run


class EvaluationCallback(TrainerCallback):
    """Scores the model in memory whenever the Trainer evaluates or, if it never does, after each epoch.

    Each main metric is logged as `eval_TASK_METRIC`, which `metric_for_best_model` and early stopping can name. The
    items are built once. The model's modes and the random generators are put back, so training goes on as without it.

    Parameters
    ----------
    tasks, **keywords
        As for `evaluate`: `limit`, `batch_size`, `gen_kwargs`, `data_dir` and so on.
    processor : optional
        By default, the Trainer's `processing_class`.
    split : str, default "val"
    quiet : bool, default True

    Attributes
    ----------
    run : Run or None
        The latest evaluation, in the first process.
    """

    def __init__(self, tasks: Names, *, split: str = "val", quiet: bool = True, **keywords: Any) -> None:
        self.run: Run | None = None
        self._quiet = quiet
        if not keywords.get("backend"):  # these weights do not come again
            keywords["model_args"] = {"reply_store": False, **(keywords.get("model_args") or {})}
        self._call, options = in_process.Call.split(keywords)
        with silenced(quiet):
            self._tasks = in_process.Tasks(as_names(tasks), as_options(options) | {"split": split})
            self._tasks.require_data()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Go before the other callbacks, so that early stopping sees these metrics."""
        _trainer_of(state).callback_handler.callbacks.sort(key=lambda each: each is not self)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **given: Any) -> None:
        metrics.update(self._logged(args, state, given["model"], given["processing_class"]))

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if args.eval_strategy == "no":
            self._logged(args, state, given["model"], given["processing_class"])

    def _logged(self, args: Any, state: Any, model: Any, processor: Any) -> dict[str, float]:
        """Evaluate in every process, since sharded weights need them all, and log the first one's figures."""
        call = replace(self._call, processor=self._call.processor or processor)
        with silenced(self._quiet):
            self.run = in_process.evaluate_on_rank(model, self._tasks, call)
        [found] = broadcast_object_list([self.run and _figures(self.run)])
        best = f"eval_{(args.metric_for_best_model or '').removeprefix('eval_')}"
        if best in found and found[best][1] != args.greater_is_better:
            raise OptionError(f"The Trainer would keep the worst {best}. Give it greater_is_better={found[best][1]}.")
        values = {key: value for key, (value, _) in found.items()}
        Trainer.log(_trainer_of(state), dict(values))  # a subclass's `log` would flush its own running means
        return values


def _figures(run: Run) -> dict[str, tuple[float, bool]]:
    """Return each main metric's value, and whether more of it is better."""
    return {
        f"eval_{name}_{metric}": (math.nan if value is None else value, not outcome.metric(metric).lower_is_better)
        for name, outcome in outcomes(run).items()
        for metric, value in outcome.assessment.values.items()
        if metric in outcome.metrics
    }


def _trainer_of(state: Any) -> Any:
    """Return the Trainer that holds this state. A callback is given no other way to reach TensorBoard or W&B."""
    trainers = (each for each in gc.get_objects() if issubclass(type(each), Trainer))
    return next(each for each in trainers if getattr(each, "state", None) is state)
