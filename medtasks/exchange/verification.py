"""Opens a run or a submission. A submission's scores are recomputed from its replies and the verifier's own data."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Json, TypeAdapter

from medtasks.core.errors import DataError, OptionError, some
from medtasks.core.files import read_json, validated
from medtasks.core.notices import Notice
from medtasks.core.options import refuse_unknown
from medtasks.exchange.hiding import Seal
from medtasks.exchange.public import public_name
from medtasks.exchange.rebuild import rebuild
from medtasks.exchange.submission import (
    MAX_BYTES,
    Judging,
    Sealed,
    SubmittedTask,
    read_submission,
    shown_digest,
    without_quotes,
)
from medtasks.metrics.intervals import Estimate
from medtasks.protocol.catalog import catalog, declared_options, is_yaml, option_roles, select
from medtasks.protocol.pipeline import Pipeline, Prepared
from medtasks.protocol.setup import Setup
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.assessment import number
from medtasks.runs.groups import group_values
from medtasks.runs.identity import RunRecord
from medtasks.runs.run import Run
from medtasks.runs.storage import read_run, with_secret_seed_hidden
from medtasks.runs.task_run import RELEASE, TaskRun, both_figures, changed_scores, estimates
from medtasks.scoring.judge import REFERENCE, REPLY, JudgedScorer
from medtasks.scoring.judge_client import JudgeOptions

_SEALED = TypeAdapter[tuple[str, dict[str, float] | None]](Json[tuple[str, dict[str, float] | None]])
_OF_A_PROGRAM = "meteor"  # needs Java, which either side may lack
_JUDGE = JudgeOptions.model_fields.keys()
_TOLERANCE = 0.02
_DISAGREEMENT = 0.01  # the p-value below which two sets of verdicts differ by more than a judge's own noise
_NO_ADDRESS = "http://withheld.invalid"  # a judge's options need one; with its verdicts given, none is called


@dataclass(frozen=True)
class Verifier:
    metadata: Mapping[str, Any] = field(default_factory=dict)  # the data root, a judge, and any withheld option
    tasks: Mapping[str, TaskSpec] = field(default_factory=dict)  # declared beside the catalog's

    @classmethod
    def of(cls, tasks: Iterable[str], metadata: Mapping[str, Any]) -> Self:
        """Return a verifier that also knows the tasks of the YAML files among these names."""
        own = select(filter(is_yaml, tasks)).tasks
        refuse_unknown(metadata, declared_options(*own.values()))
        return cls(metadata, own)

    def verify(self, path: Path) -> Run:
        """Return the submission as a run on our items, or an error that names the first cause against it."""
        submission = read_submission(path)
        known = {**catalog().tasks, **self.tasks}
        if unknown := sorted(submission.tasks.keys() - known.keys()):
            raise OptionError(
                f"{path} has unknown tasks: {some(unknown)}. Upgrade medtasks, or pass --tasks FILE.yaml."
            )
        release = submission.release
        places = {name: f"{path}: {name}" for name in submission.tasks}
        tasks = {
            name: self._checked(known[name], task, release, places[name]) for name, task in submission.tasks.items()
        }
        if release == RELEASE:
            groups = group_values({n: task for n, task in tasks.items() if submission.tasks[n].positions is None})
            for name in sorted({*groups, *submission.groups}):
                _refuse_edits(
                    changed_scores(submission.groups.get(name, {}), groups.get(name, {}), True), f"{path}: {name}"
                )
        for name, task in submission.tasks.items():
            if task.judge:
                tasks[name] = _confirmed(tasks[name], task.judge, self.metadata, places[name])
        sources = sorted({source for task in tasks.values() for source in task.setup.sources})
        seen = {source: submission.seen_in_training.get(source, "unknown") for source in sources}
        record = RunRecord(
            name=submission.name,
            model=submission.model,
            settings={name: task.settings for name, task in submission.tasks.items() if task.settings},
            torch_seed=submission.torch_seed,
            versions={name: version for name, version in submission.versions.items() if name != "medtasks"},
            seen_in_training=seen,
        )
        return Run(path, tasks, record)

    def _checked(self, spec: TaskSpec, submitted: SubmittedTask, release: str, place: str) -> TaskRun:
        task, submitted = _rebuilt(spec, submitted, self.metadata, place)
        if submitted.judge:
            task = _with_submitted_verdicts(task, submitted.judge, place)
        claimed, ours = dict(submitted.scores), task.scored.values | task.scored.counts
        if claimed.get(_OF_A_PROGRAM) is None:
            ours.pop(_OF_A_PROGRAM, None)
        elif task.setup.options.get(_OF_A_PROGRAM) and math.isnan(ours.get(_OF_A_PROGRAM, math.nan)):
            note = f"The claimed {_OF_A_PROGRAM} of {claimed.pop(_OF_A_PROGRAM):.4g} cannot be computed here."
            task = task.with_notices(Notice.of("scoring", note))
        if submitted.positions is not None:  # its scores are rounded
            printed = {name: task.scored.metrics[name].text for name in ours.keys() & claimed.keys()}
            ours |= {n: claimed[n] or 0 for n, text in printed.items() if _may_print_as(text, ours[n], claimed[n])}
        changes = changed_scores(claimed, ours, release == RELEASE)
        if release == RELEASE:
            _refuse_edits(changes, place)
        elif changes:  # another release may read replies differently, so this proves no edit
            task = task.with_notices(both_figures(changes, release, spec.metrics))
        return task


def _may_print_as(text: Callable[[float], str], value: float, claimed: float | None) -> bool:
    """Whether a value rounds to the claim, on this machine or on one whose last digits differ."""
    return any(float(text(value * (1 + error))) == claimed for error in (-1e-9, 1e-9))


def _refuse_edits(changes: Mapping[str, tuple[float | None, float | None]], place: str) -> None:
    shown = {name: ["none" if value is None else f"{value:.7g}" for value in pair] for name, pair in changes.items()}
    if edited := [f"{name} is claimed as {a}, and the replies give {b}" for name, (a, b) in shown.items()]:
        raise DataError(f"{place} has an edited score or reply: {some(edited, 3, '; ')}.")


def _rebuilt(
    spec: TaskSpec, submitted: SubmittedTask, metadata: Mapping[str, Any], place: str
) -> tuple[TaskRun, SubmittedTask]:
    """Return the submitted replies on the verifier's items, with no judge, and the submitted task unsealed."""
    roles = option_roles(spec)
    allowed = {name for name, role in roles.items() if role != "location"} - _JUDGE - {"shard", "regime"}
    if refused := sorted(submitted.options.keys() - allowed):
        raise DataError(f"{place} sets {some(refused)}, which no submission to this task may. Submit the run again.")
    stated = dict([*submitted.wording.items(), *submitted.options.items(), ("regime", submitted.regime)])
    own = {name: value for name, value in metadata.items() if name in roles and name not in _JUDGE}
    recipe = submitted.model_copy(update={"options": stated})
    choose = partial(_ids if submitted.positions is None else _at_positions, submitted, place)
    _, prepared = rebuild(recipe, spec, own, choose, place, hides_answers=submitted.hides_answers)
    if submitted.positions is not None:
        submitted = _unsealed(submitted, prepared, place)
    _require_same_items(prepared, submitted, place)
    if submitted.skipped:
        prepared = replace(prepared, setup=_with_skipped(prepared.setup, submitted))
    task = TaskRun.joined(prepared, without_quotes(prepared.items, submitted.replies, place), place)
    return with_secret_seed_hidden(task) if submitted.settings is None else task, submitted


def _at_positions(submitted: SubmittedTask, place: str, pipeline: Pipeline) -> list[str]:
    ids, positions = list(pipeline.cases), sorted(set(submitted.positions or ()))
    if not positions or len(positions) + len(submitted.skipped) != submitted.selected:
        raise DataError(f"{place} has missing or repeated items: it says that {submitted.selected:,} were selected.")
    if positions[-1] >= len(ids):
        raise DataError(f"{place} was run on other data: it has more items than your {len(ids):,}.")
    return [ids[at] for at in positions]


def _unsealed(submitted: SubmittedTask, prepared: Prepared, place: str) -> SubmittedTask:
    """Return a sealed task with our items' ids in place of their aliases, and its replies as they were written."""
    if prepared.setup.fingerprint != submitted.fingerprint:
        raise DataError(
            f"{place} was run on other data: a name, question, answer or file differs from yours. Use an exact copy "
            f"of {', '.join(prepared.setup.sources)}."
        )
    seal, replies = Seal(prepared.items), []
    items = {seal.alias(item.id): item for item in prepared.items}
    if sorted(items) != sorted(row.id for row in submitted.replies):
        raise DataError(f"{place} has missing or repeated items: its ids are not those of the {len(items):,} it names.")
    for row in submitted.replies:
        item = items[row.id]
        text = seal.opened(item.id, row.reply.sealed) if isinstance(row.reply, Sealed) else None
        if text is None or row.fingerprint != seal.alias(item.fingerprint):
            raise DataError(f"{place} has an edited score or reply: the reply to {row.id} is not as it was sealed.")
        reply, probabilities = validated(_SEALED, text, place)
        opened = {"id": item.id, "fingerprint": item.fingerprint, "reply": reply, "probabilities": probabilities}
        replies.append(row.model_copy(update=opened))
    shown, judge = shown_digest(prepared.items), submitted.judge
    if judge:
        by_alias = dict(zip(sorted(items), range(len(items)), strict=True))
        order = [by_alias[alias] for alias in items]
        verdicts = {name: [c[at] for at in order] if len(c) == len(order) else c for name, c in judge.verdicts.items()}
        judge = judge.model_copy(update={"verdicts": verdicts})
    is_shown = seal.alias(shown) == submitted.shown
    return submitted.model_copy(update={"replies": replies, "shown": shown * is_shown, "judge": judge})


def _ids(submitted: SubmittedTask, place: str, pipeline: Pipeline) -> list[str]:
    answered = [reply.id for reply in submitted.replies]
    given = Counter([*answered, *submitted.skipped])
    if repeated := [id_ for id_, count in given.items() if count > 1]:
        raise DataError(f"{place} has repeated items: {some(repeated, 3)}.")
    if unknown := [id_ for id_ in given if id_ not in pipeline.cases]:
        raise DataError(
            f"{place} was run on other data: {len(unknown):,} of its items are not in yours ({some(unknown, 3)})."
        )
    if len(given) < submitted.selected:
        missing = [id_ for id_ in list(pipeline.cases)[: submitted.selected] if id_ not in given]
        raise DataError(
            f"{place} has missing items: {len(given):,} of {submitted.selected:,} are there. {some(missing, 3)}"
        )
    if len(given) > submitted.selected:
        raise DataError(f"{place} has {len(given):,} items, but says that {submitted.selected:,} were selected.")
    return sorted(answered)


def _require_same_items(prepared: Prepared, submitted: SubmittedTask, place: str) -> None:
    ours = {item.id: item.fingerprint for item in prepared.items}
    if unlike := [reply.id for reply in submitted.replies if ours.get(reply.id) != reply.fingerprint]:
        raise DataError(
            f"{place} was run on other data: the question, answer or files of {len(unlike):,} items differ from "
            f"yours ({some(unlike, 3)}). Use the same release of {', '.join(prepared.setup.sources)}."
        )
    if prepared.setup.fingerprint != submitted.fingerprint:
        raise DataError(f"{place} has missing or added items: its fingerprint is not that of the items it holds.")
    if shown_digest(prepared.items) != submitted.shown or prepared.setup.shots != submitted.shots:
        raise DataError(
            f"{place}: the model was not shown the prompts and pictures that the stated seed, shots and control give. "
            "One of those was edited, or the examples came from other data."
        )


def _with_skipped(setup: Setup, submitted: SubmittedTask) -> Setup:
    """Count the items that were not built as skipped, and not as beyond a limit."""
    notices = [each for each in setup.notices if each.kind != "limited" or submitted.selected < setup.total]
    notices.append(Notice.of("partial", f"The submitter skipped {len(submitted.skipped):,} items."))
    return setup.model_copy(update={"skipped": tuple(submitted.skipped), "notices": tuple(notices)})


def open_runs(paths: Iterable[Path], tasks: Iterable[str], options: Mapping[str, Any]) -> list[Run]:
    """Open runs and verify submissions. One that is named twice is opened once.

    The YAML files among `tasks` declare the user's own tasks, and `options` are those that verifying takes.
    """
    verifier = Verifier.of(tasks, options)
    runs = [open_run(path, verifier) for path in {path.resolve(): path for path in paths}.values()]
    others = options.keys() - declared_options(*verifier.tasks.values(), role="location")
    if others and not any(run.is_submission for run in runs):
        raise OptionError("Here --metadata serves only submissions. Rescore a run with `medtasks score RUN --out NEW`.")
    return runs


def open_run(path: Path, verifier: Verifier | None = None) -> Run:
    """Open a run or a submission. A submission holds no items, so it is verified, which needs the data."""
    return (verifier or Verifier()).verify(path) if _is_submission(path) else read_run(path)


def _is_submission(path: Path) -> bool:
    if not path.is_file():
        return False
    content = read_json(path, MAX_BYTES)
    return not (isinstance(content, dict) and "configs" in content)  # the harness's results file names a run too


def _with_submitted_verdicts(task: TaskRun, judging: Judging, place: str) -> TaskRun:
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
    setup = task.setup.model_copy(update={"options": task.setup.options | options})
    return replace(task, setup=setup, consulted=verdicts)


def _confirmed(task: TaskRun, judging: Judging, metadata: Mapping[str, Any], place: str) -> TaskRun:
    """Return the task under the verifier's own judge or, with none, marked as resting on the submitter's word."""
    assert isinstance(task.scored.scorer, JudgedScorer)
    metric = task.scored.scorer.judged
    own = {name: value for name, value in metadata.items() if name in _JUDGE}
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
    return replace(again, consulted=again.scored.consulted).with_notices(Notice.of("scoring", note))


def _disagree(theirs: Estimate, ours: Estimate) -> bool:
    if math.isclose(theirs.value, ours.value, rel_tol=_TOLERANCE):
        return False
    p = (theirs - ours).p_value
    return p is None or p < _DISAGREEMENT


def _unconfirmed(task: TaskRun, metric: str) -> TaskRun:
    values = task.scored.values
    headline = next((name for name in task.setup.task.metrics if not np.isnan(values.get(name, np.nan))), None)
    note = f"{metric} rests on the submitter's verdicts. To check them, pass --metadata judge_url=URL judge_model=NAME."
    return task.with_notices(Notice.of("unconfirmed verdicts" if headline == metric else "scoring", note))
