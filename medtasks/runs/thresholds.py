"""Chooses each label's threshold on a validation run, for use on the test."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from medtasks.core.errors import OptionError, some
from medtasks.core.item import Item
from medtasks.metrics.ranking import threshold_at
from medtasks.protocol.setup import Setup, scorer_type
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.label_table import NAMES
from medtasks.scoring.labels import LabelOptions


def threshold_options(
    given: Mapping[str, Any],
    validation: Mapping[str, TaskRun] | None,
    setup: Setup,
    items: Sequence[Item[Any]],
    basis: str | None = None,
) -> dict[str, Any]:
    """Return the options `thresholds` and `at` that the `given` ones lead to, for a task with these items.

    `validation` holds the tasks of the run `thresholds_from`. `basis` is that of the test's replies, if known.
    """
    if not issubclass(scorer_type(setup.task).options_type, LabelOptions):
        return {}
    if validation is None:
        if given.get("at"):
            raise OptionError("`at` says how a threshold is chosen. Add thresholds_from=RUN, a run with split=val.")
        return {"at": None, "thresholds": given.get("thresholds")} if given.keys() & {"threshold", "thresholds"} else {}
    name, rule = setup.task.name, LabelOptions.pick(given).at or "youden"
    if not (task := validation.get(name) or (len(validation) == 1 and next(iter(validation.values())))):
        raise OptionError(f"thresholds_from has no {name}. It has {some(validation)}. Run {name} with split=val.")
    _refuse_the_test(task, setup, items)
    scored, wanted = task.scored, items[0].gold.present
    labels, its_basis = scored.display.label_scores(scored.statistics), scored.scorer.basis(scored.statistics)
    if lacking := [label for label in wanted if label not in labels]:
        raise OptionError(f"thresholds_from has no scores for {some(lacking)}. Run {name} with split=val.")
    if its_basis == NAMES or basis not in (None, its_basis):
        raise OptionError(
            f"thresholds_from holds {its_basis}, and the test {basis or 'is yet to run'}. Give both the same kind of "
            "scores: probabilities, as `method: likelihood` gives, or ranking scores."
        )
    known = {label: (labels[label], ~np.isnan(labels[label].truth)) for label in wanted}
    thresholds = {
        label: threshold_at(each.truth[rows], each.score[rows], rule)
        for label, (each, rows) in known.items()
        if len(set(each.truth[rows])) == 2
    }
    if not thresholds:
        raise OptionError("thresholds_from has no label with both positives and negatives. Validate on more items.")
    return {"at": rule, "thresholds": thresholds}


def _refuse_the_test(validation: TaskRun, setup: Setup, items: Sequence[Item[Any]]) -> None:
    patients = {item.patient for item in validation.items}
    shared = {item.patient for item in items} & patients
    is_test = (validation.setup.task.name, validation.setup.options.get("split", "test")) == (setup.task.name, "test")
    if shared or is_test or validation.setup.fingerprint == setup.fingerprint:
        whose = f"{len(shared):,} of the test's patients" if shared else "the test's own items"
        raise OptionError(
            f"thresholds_from holds {whose}, so thresholds chosen there would flatter {setup.task.name}. Give a run "
            "with split=val, whose patients are not in the test."
        )
