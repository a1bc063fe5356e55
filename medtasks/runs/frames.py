"""A run's scores and items as data frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from medtasks.core.reply import Reply
from medtasks.runs.assessment import Assessment
from medtasks.runs.subgroups import attributes_of, subgroups, tasks_with
from medtasks.runs.task_run import TaskRun

if TYPE_CHECKING:
    from pandas import DataFrame

_FIGURES = ("value", "low", "high", "baseline")
_NO_INTERVAL = (None, None)


def frame(rows: Iterable[Sequence[Any]], columns: Sequence[str], floats: Sequence[str] = ()) -> "DataFrame":
    """Return rows as a frame. The columns in `floats` hold NaN where a row has None."""
    import pandas as pd

    return pd.DataFrame(list(rows), columns=list(columns)).astype(dict.fromkeys(floats, float))


def scores(assessments: Mapping[str, Assessment]) -> "DataFrame":
    rows = []
    for name, each in assessments.items():
        for metric, value in each.metrics.items():
            figures = value, *each.intervals.get(metric, _NO_INTERVAL), (each.baseline(metric) or _NO_INTERVAL)[1]
            size = each.items_counted.get(metric, each.items), each.patients_counted.get(metric, each.patients)
            rows.append((name, metric, *figures, *size))
    return frame(rows, ["task", "metric", *_FIGURES, "items", "patients"], _FIGURES)


def subgroup_scores(tasks: Mapping[str, TaskRun], attributes: Sequence[str]) -> "DataFrame":
    """Return a row for each subgroup and metric. Each attribute is taken alone, so a row fills one's column."""
    rows = []
    for attribute in attributes:
        for name, (task, spelt) in tasks_with(tasks, attribute).items():
            for group in subgroups(task, spelt):
                which = [group.name if each == attribute else None for each in attributes]
                for metric, value in group.values.items():
                    estimate = group.estimates.get(metric)
                    figures = value, *((estimate and estimate.interval) or _NO_INTERVAL), group.baselines.get(metric)
                    remark = "too small" if group.is_too_small else ""
                    rows.append((name, *which, metric, *figures, group.items, group.patients, remark))
    return frame(rows, ["task", *attributes, "metric", *_FIGURES, "items", "patients", "remark"], _FIGURES)


def items(task: TaskRun) -> "DataFrame":
    import pandas as pd

    replies = list(map(Reply.of, task.replies))
    said: dict[str, Any] = {"reply": list(map(str, replies)), "finish": [reply.finish for reply in replies]}
    said |= _answers(task)
    for name in ("prompt_tokens", "completion_tokens", "probabilities"):
        if any(getattr(reply, name) is not None for reply in replies):
            said[name] = [getattr(reply, name) for reply in replies]
    columns = {name: [getattr(item, name) for item in task.items] for name in ("id", "source_id", "patient")}
    for name in attributes_of(task):
        column = f"attribute_{name}" if name in columns or name in said else name
        columns[column] = [item.attributes.get(name) for item in task.items]
    return pd.DataFrame(columns | said)


def _answers(task: TaskRun) -> dict[str, Any]:
    """Return the columns that a Scorer gives. Without it, only the saved scores are known."""
    if not task.setup.has_scorer:
        saved = task.saved and task.saved.by_item
        return {"answer": None, "gold": [item.target for item in task.items], **(saved or {})}
    scored, scorer = task.scored, task.scored.display
    pairs = zip(scored.golds, scored.answers, strict=True)
    columns = {
        "answer": [None if answer is None else scorer.show_answer(gold, answer) for gold, answer in pairs],
        "gold": list(map(scorer.show_gold, scored.golds)),
        **scored.item_scores,
    }
    for label, each in scorer.label_scores(scored.statistics).items():
        columns |= {f"gold_{label}": each.truth, f"score_{label}": each.score}
    return columns
