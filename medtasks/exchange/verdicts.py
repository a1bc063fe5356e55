"""A submission's judged scores. Only a judge that the verifier names can confirm them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from medtasks.core.errors import DataError, OptionError
from medtasks.exchange.submission import Judging
from medtasks.exchange.submitting import public_name
from medtasks.metrics.intervals import Estimate
from medtasks.runs.estimates import estimates
from medtasks.runs.identity import is_of_the_judge
from medtasks.runs.summary import number
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.judge import REFERENCE, REPLY, JudgedScorer

UNCONFIRMED = "unconfirmed verdicts"
_TOLERANCE = 0.02
_DISAGREEMENT = 0.01  # the p-value below which two sets of verdicts differ by more than a judge's own noise
_NO_ADDRESS = "http://withheld.invalid"  # a judge's options need one; with its verdicts given, none is called


def with_submitted_verdicts(task: TaskRun, judging: Judging, place: str) -> TaskRun:
    """Return the task as its submitter says it was judged. A verdict can add a score, and never replace one."""
    verdicts = {name: np.array(column, dtype=float) for name, column in judging.verdicts.items()}
    if not isinstance(scorer := task.scored.scorer, JudgedScorer):
        raise DataError(f"{place} names a judge, but the task has no judged score.")
    judged = scorer.judged
    by_topic = {name for name in verdicts if name.startswith(f"{judged}_")}
    if (
        verdicts.keys() - by_topic != {judged, REPLY, REFERENCE, "unscored"}
        or any(len(column) != len(task.items) for column in verdicts.values())
        or not np.isin(verdicts["unscored"], (0, 1)).all()
    ):
        raise DataError(f"{place}: its verdicts are not those that a judge gives these items. Submit the run again.")
    options = {"judge_url": _NO_ADDRESS, "judge_model": judging.model, "judge_both_orders": judging.both_orders}
    return replace(task.amended(options=task.setup.options | options), consulted=verdicts)


def confirmed(task: TaskRun, judging: Judging, metadata: Mapping[str, Any], place: str) -> TaskRun:
    """Return the task under the verifier's own judge or, with none, marked as resting on the submitter's word."""
    assert isinstance(task.scored.scorer, JudgedScorer)
    metric = task.scored.scorer.judged
    own = {name: value for name, value in metadata.items() if is_of_the_judge(name)}
    if not own.get("judge_url"):
        return _unconfirmed(task, metric)
    if public_name(str(own.get("judge_model"))) != judging.model:
        raise OptionError(f"{place} was judged by {judging.model}. Give that as judge_model, or name no judge.")
    again = task.rescored(own | {"judge_both_orders": judging.both_orders})
    claimed, judged = (each.scored.counted(metric) for each in (task, again))
    if (claimed & ~judged).any():
        raise DataError(f"{place}: your judge left {(claimed & ~judged).sum():,} replies unscored. Verify again.")
    theirs, ours = (estimates(each, [metric], claimed).get(metric) for each in (task, again))
    if theirs and ours and _disagree(theirs, ours):
        raise DataError(
            f"{place} has edited verdicts or another judge: it claims {metric} {number(theirs.value)}, and your "
            f"judge gives {number(ours.value)}."
        )
    note = f"{metric} is from the verifier's judge. The submission claims {number(task.scored.values[metric])}."
    return replace(again.amended(notes=(*again.setup.notes, note)), consulted=again.scored.consulted)


def _disagree(theirs: Estimate, ours: Estimate) -> bool:
    if math.isclose(theirs.value, ours.value, rel_tol=_TOLERANCE):
        return False
    p = (theirs - ours).p_value
    return p is None or p < _DISAGREEMENT


def _unconfirmed(task: TaskRun, metric: str) -> TaskRun:
    values = task.scored.values
    headline = next((name for name in task.setup.task.metrics if not np.isnan(values.get(name, np.nan))), None)
    note = f"{metric} rests on the submitter's verdicts. To check them, pass --metadata judge_url=URL judge_model=NAME."
    stamps = (*task.setup.stamps, UNCONFIRMED) if headline == metric else task.setup.stamps
    return task.amended(notes=(*task.setup.notes, note), stamps=stamps)
