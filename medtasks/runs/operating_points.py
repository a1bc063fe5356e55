"""Points on a model's ROC curves: beside human readers, and the thresholds that a validation run gives the test."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.files import validated
from medtasks.core.item import Item
from medtasks.core.options import API, VLLM
from medtasks.metrics.arrays import Floats
from medtasks.metrics.intervals import MIN_PATIENTS
from medtasks.metrics.label_table import NAMES
from medtasks.metrics.ranking import against_reader, threshold_at
from medtasks.protocol.setup import Setup, scorer_type
from medtasks.runs.identity import Model
from medtasks.runs.rows import Rows, matches
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.labels import LabelOptions
from medtasks.sources.rows import Row

Tables = Sequence[Any]  # paths or DataFrames
_CALLS = {"": np.nan} | dict.fromkeys(("1", "true", "yes", "y", "present", "positive"), 1.0)
_CALLS |= dict.fromkeys(("0", "false", "no", "n", "absent", "negative"), 0.0)
_SERVED = {API, VLLM}  # their hashes and commits are not of the kind that other back ends give


class Reading(BaseModel):
    """One reader on one label. `model_sensitivity` is the model's at the reader's specificity, and the reverse."""

    label: str
    reader: str
    sensitivity: float
    specificity: float
    under_curve: bool  # or on it
    model_sensitivity: float
    sensitivity_gain: float  # the model's less the reader's
    sensitivity_low: float | None  # the gain's 95% interval, where there are enough patients
    sensitivity_high: float | None
    model_specificity: float
    specificity_gain: float
    specificity_low: float | None
    specificity_high: float | None
    items: int  # those that the reader read, on which the model is taken too


def readings_of(task: TaskRun) -> list[Reading]:
    """Return the readings that `with_readers` left in a task."""
    return validated(TypeAdapter(list[Reading]), task.setup.facts.get("readers", []), "The run's readers")


def with_readers(task: TaskRun, files: Tables) -> TaskRun:
    """Return the task with each reader's figures, which hold nothing of any one patient."""
    scored, setup = task.scored, task.setup
    labels = scored.display.label_scores(scored.statistics)
    if not labels or scored.scorer.basis(scored.statistics) == NAMES:
        raise OptionError(
            f"Readers are set beside a ROC curve, and {setup.task.name} has none here. Score a task of `kind: labels` "
            "from probabilities or ranking scores."
        )
    readings, patients = [], np.array([item.patient for item in task.items])
    for reader, label, called in _calls(task, list(labels), files):
        truth, scores = labels[label].truth, labels[label].score
        if len(set(truth[read := ~np.isnan(truth + called)])) == 2:
            numbers = np.unique(patients[read], return_inverse=True)[1]
            figures = against_reader(truth[read], scores[read], called[read], numbers)
            few = min(len(set(numbers[truth[read] == kind])) for kind in (0, 1)) < MIN_PATIENTS
            withheld = dict.fromkeys(name for name in figures if few and name.endswith(("_low", "_high")))
            about: dict[str, Any] = {"label": label, "reader": reader, "items": int(read.sum())}
            about["under_curve"] = figures["sensitivity_gain"] > -1e-9
            readings.append(Reading.model_validate(figures | withheld | about))
    if not readings:
        raise DataError("No reader read both a positive and a negative of any label. Check the readers' ids.")
    saved = [each.model_dump() for each in sorted(readings, key=lambda each: list(labels).index(each.label))]
    return replace(task, setup=setup.model_copy(update={"facts": setup.facts | {"readers": saved}}))


def _calls(task: TaskRun, labels: Sequence[str], files: Tables) -> Iterator[tuple[str, str, Floats]]:
    """Yield each reader's 1, 0 or NaN for each item, label by label. A file with no `reader` is one reader's."""
    seen, items = set(), {item.id: item for item in task.items}
    for file in files:
        table = Rows.read(file, list(filter(None, [task.setup.facts.get("id_column")])))
        if not (columns := table.score_columns(labels, task.setup.facts.get("label_columns", {}))):
            raise DataError(f"{table.origin} needs a column of 1 or 0 for one or more of {some(labels, 20)}. Add it.")
        readers: dict[str, list[Row]] = defaultdict(list)
        for row in table.by_task([task.setup.task.name])[task.setup.task.name]:
            readers[row.text(column) if (column := table.column("reader")) else table.origin.stem].append(row)
        for reader, rows in readers.items():
            if reader in seen:
                raise DataError(f"{table.origin} has the reader {reader!r} again. Give each a name under `reader`.")
            seen.add(reader)
            found = matches(rows, items, f"{table.origin}: the ids of {reader}", partial=True)
            for label, column in columns.items():
                calls = [found[id_].choice(column, _CALLS) if id_ in found else np.nan for id_ in items]
                if 1 in calls and 0 not in calls and not all(row[column] for row in rows):
                    raise DataError(
                        f"{table.origin}: {reader} never says that {label} is absent, so a blank may mean that. Write "
                        "0 for absent. A blank is a film that was not read."
                    )
                yield reader, label, np.array(calls)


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


def require_same_model(validation: Model, test: Model) -> None:
    """Raise if thresholds come from a model that is known to be another. Its back end and dtype may differ."""
    if not (validation.backend and test.backend):  # predictions do not say whose they are
        return
    if validation.weights_hash and validation.weights_hash == test.weights_hash:  # under whatever name or path
        return
    ignored = ["backend", "dtype"]
    if validation.backend != test.backend and {validation.backend, test.backend} & _SERVED:
        ignored += ["weights_hash", "commit"]
    elif validation.dtype != test.dtype:
        ignored += ["weights_hash"]
    if unlike := validation.differences(test, but=ignored):
        raise OptionError(
            f"thresholds_from is a run of another model: the two differ in {', '.join(unlike)}. Run this model with "
            "split=val, and give that run. To use another's thresholds on purpose, give them as `thresholds`."
        )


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
