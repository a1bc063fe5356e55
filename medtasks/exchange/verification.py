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
from medtasks.core.reply import Reply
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
from medtasks.media.images import check_file
from medtasks.protocol.catalog import catalog, declared_options, is_yaml, option_roles, select
from medtasks.protocol.pipeline import Pipeline, Prepared
from medtasks.protocol.setup import Setup
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.groups import group_values
from medtasks.runs.identity import RunRecord
from medtasks.runs.run import Run
from medtasks.runs.storage import read_run, with_secret_seed_hidden
from medtasks.runs.task_run import RELEASE, TaskRun, both_figures, estimates, refuse_edits
from medtasks.scoring.judge import AsksJudge, JudgeOptions

_SEALED = TypeAdapter[tuple[str, dict[str, float] | None]](Json[tuple[str, dict[str, float] | None]])
_OF_A_PROGRAM = "meteor"  # needs Java, which either side may lack
_JUDGE = JudgeOptions.model_fields.keys()
_TOLERANCE = 0.02
_DISAGREEMENT = 0.01  # the p-value below which two sets of verdicts differ by more than a judge's own noise
_SUBMIT_AGAIN = "Submit the run again."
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
        release, tasks = submission.release, {}
        for name, submitted in submission.tasks.items():
            task = _rebuilt(known[name], submitted, self.metadata, f"{path}: {name}")
            tasks[name] = _with_scores_checked(task, submitted, release, f"{path}: {name}")
        if release == RELEASE:
            groups = group_values({n: task for n, task in tasks.items() if submission.tasks[n].positions is None})
            for name in sorted({*groups, *submission.groups}):
                refuse_edits(submission.groups.get(name, {}), groups.get(name, {}), f"{path}: {name}", _SUBMIT_AGAIN)
        for name, submitted in submission.tasks.items():
            if submitted.judge:
                tasks[name] = _confirmed(tasks[name], submitted.judge, self.metadata, f"{path}: {name}")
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


def open_runs(paths: Iterable[Path], tasks: Iterable[str], options: Mapping[str, Any]) -> list[Run]:
    """Open runs, and verify submissions, which hold no items and so need the data. Each is opened once.

    The YAML files among `tasks` declare the user's own tasks, and `options` are those that verifying takes.
    """
    verifier, distinct = Verifier.of(tasks, options), {path.resolve(): path for path in paths}.values()
    submissions = set(filter(_is_submission, distinct))
    runs = [verifier.verify(path) if path in submissions else read_run(path) for path in distinct]
    if not submissions and options.keys() - declared_options(*verifier.tasks.values(), role="location"):
        raise OptionError("Here --metadata serves only submissions. Rescore a run with `medtasks score RUN --out NEW`.")
    return runs


def _is_submission(path: Path) -> bool:
    if not path.is_file():
        return False
    content = read_json(path, MAX_BYTES)
    return not (isinstance(content, dict) and "configs" in content)  # the harness's results file names a run too


def _rebuilt(spec: TaskSpec, submitted: SubmittedTask, metadata: Mapping[str, Any], place: str) -> TaskRun:
    """Return the submitted replies and verdicts on the verifier's items. No judge is called."""
    roles = option_roles(spec)
    allowed = {name for name, role in roles.items() if role != "location"} - _JUDGE - {"shard", "regime"}
    if refused := sorted(submitted.options.keys() - allowed):
        raise DataError(f"{place} sets {some(refused)}, which no submission to this task may. {_SUBMIT_AGAIN}")
    stated = dict([*submitted.wording.items(), *submitted.options.items(), ("regime", submitted.regime)])
    own = {name: value for name, value in metadata.items() if name in roles and name not in _JUDGE}
    recipe = submitted.model_copy(update={"options": stated})
    choose = partial(_ids if submitted.positions is None else _at_positions, submitted, place)
    pipeline, prepared = rebuild(recipe, spec, own, choose, place, hides_answers=submitted.hides_answers, decode=False)
    if prepared.setup.fingerprint != submitted.fingerprint:  # only then can a file of ours be damaged
        for file in dict.fromkeys(file for item in prepared.items for file in pipeline.cases[item.id].files):
            check_file(file)
    seal = None if submitted.positions is None else Seal(prepared.items)
    alias = seal.alias if seal else str
    replies = _unsealed(seal, prepared, submitted, place) if seal else _unquoted(prepared, submitted, place)
    if alias(shown_digest(prepared.items)) != submitted.shown or prepared.setup.shots != submitted.shots:
        raise DataError(
            f"{place}: the model was not shown the prompts and pictures that the stated seed, shots and control give. "
            "One of those was edited, or the examples came from other data."
        )
    if submitted.skipped:
        prepared = replace(prepared, setup=_with_skipped(prepared.setup, submitted))
    task = TaskRun.joined(prepared.with_notices(*map(Notice.of, submitted.backend_stamps)), replies, place)
    task = with_secret_seed_hidden(task) if submitted.settings is None else task
    return _with_verdicts(task, submitted.judge, alias, place) if submitted.judge else task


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
        missing = some((id_ for id_ in pipeline.first(submitted.selected) if id_ not in given), 3)
        raise DataError(f"{place} has missing items: {len(given):,} of {submitted.selected:,} are there. {missing}")
    if len(given) > submitted.selected:
        raise DataError(f"{place} has {len(given):,} items, but says that {submitted.selected:,} were selected.")
    return sorted(answered)


def _at_positions(submitted: SubmittedTask, place: str, pipeline: Pipeline) -> list[str]:
    ids, positions = list(pipeline.cases), sorted(set(submitted.positions or ()))
    if not positions or len(positions) + len(submitted.skipped) != submitted.selected:
        raise DataError(f"{place} has missing or repeated items: it says that {submitted.selected:,} were selected.")
    if positions[-1] >= len(ids):
        raise DataError(f"{place} was run on other data: it has more items than your {len(ids):,}.")
    return [ids[at] for at in positions]


def _unquoted(prepared: Prepared, submitted: SubmittedTask, place: str) -> list[tuple[str, str]]:
    """Return the (id, reply) rows of a task that is not sealed, if they answer our items."""
    ours = {item.id: item.fingerprint for item in prepared.items}
    if unlike := [reply.id for reply in submitted.replies if ours.get(reply.id) != reply.fingerprint]:
        raise DataError(
            f"{place} was run on other data: the question, answer or files of {len(unlike):,} items differ from "
            f"yours ({some(unlike, 3)}). Use the same release of {', '.join(prepared.setup.sources)}."
        )
    if prepared.setup.fingerprint != submitted.fingerprint:
        raise DataError(f"{place} has missing or added items: its fingerprint is not that of the items it holds.")
    return without_quotes(prepared.items, submitted.replies, place)


def _unsealed(seal: Seal, prepared: Prepared, submitted: SubmittedTask, place: str) -> list[tuple[str, str]]:
    """Return the same of a sealed task, under our items' ids in place of their aliases."""
    if prepared.setup.fingerprint != submitted.fingerprint:
        raise DataError(
            f"{place} was run on other data: a name, question, answer or file differs from yours. Use an exact copy "
            f"of {', '.join(prepared.setup.sources)}."
        )
    items = {seal.alias(item.id): item for item in prepared.items}
    if sorted(items) != sorted(row.id for row in submitted.replies):
        raise DataError(f"{place} has missing or repeated items: its ids are not those of the {len(items):,} it names.")
    replies: list[tuple[str, str]] = []
    for row in submitted.replies:
        item = items[row.id]
        opened = seal.opened(item.id, row.reply.sealed) if isinstance(row.reply, Sealed) else None
        if opened is None or row.fingerprint != seal.alias(item.fingerprint):
            raise DataError(f"{place} has an edited score or reply: the reply to {row.id} is not as it was sealed.")
        text, probabilities = validated(_SEALED, opened, place)
        replies.append((item.id, Reply(text, row.finish, probabilities=probabilities)))
    return replies


def _with_skipped(setup: Setup, submitted: SubmittedTask) -> Setup:
    """Count the items that were not built as skipped, and not as beyond a limit."""
    notices = [each for each in setup.notices if each.kind != "limited" or submitted.selected < setup.total]
    notices.append(Notice.of("partial", f"The submitter skipped {len(submitted.skipped):,} items."))
    return setup.model_copy(update={"skipped": tuple(submitted.skipped), "notices": tuple(notices)})


def _with_verdicts(task: TaskRun, judging: Judging, alias: Callable[[str], str], place: str) -> TaskRun:
    """Return the task as its submitter says it was judged. A verdict can add a score, and never replace one."""
    options = {"judge_url": _NO_ADDRESS, "judge_model": judging.model, "judge_both_orders": judging.both_orders}
    setup = task.setup.with_options(options)
    if not isinstance(scorer := setup.scorer(), AsksJudge):
        raise DataError(f"{place} names a judge, but the task has no judged score.")
    allowed = set(scorer.external_names([item.gold for item in task.items]))
    if (
        not {scorer.judged, scorer.unjudged, *scorer.columns} <= judging.verdicts.keys() <= allowed
        or any(len(column) != len(task.items) for column in judging.verdicts.values())
        or not set(judging.verdicts[scorer.unjudged]) <= {0, 1}
    ):
        raise DataError(f"{place}: its verdicts are not those that a judge gives these items. {_SUBMIT_AGAIN}")
    rows = np.argsort([alias(item.id) for item in task.items]).argsort()  # each item's place among the aliases
    verdicts = {name: np.array(column, dtype=float)[rows] for name, column in judging.verdicts.items()}
    return replace(task, setup=setup, consulted=verdicts)


def _with_scores_checked(task: TaskRun, submitted: SubmittedTask, release: str, place: str) -> TaskRun:
    """Refuse a claim that the replies do not give. Another release may read them differently, so it gets a warning."""
    claimed, ours = dict(submitted.scores), task.scored.values | task.scored.counts
    if claimed.get(_OF_A_PROGRAM) is None:
        ours.pop(_OF_A_PROGRAM, None)
    elif task.setup.options.get(_OF_A_PROGRAM) and math.isnan(ours.get(_OF_A_PROGRAM, math.nan)):
        note = f"The claimed {_OF_A_PROGRAM} of {claimed.pop(_OF_A_PROGRAM):.4g} cannot be computed here."
        task = task.with_notices(Notice.of("scoring", note))
    if submitted.positions is not None:  # its scores are rounded, on a machine whose last digits may differ from ours
        for name in ours.keys() & claimed.keys():
            printed = (task.scored.metrics[name].text(ours[name] * (1 + error)) for error in (-1e-9, 1e-9))
            if any(float(text) == claimed[name] for text in printed):
                ours[name] = claimed[name] or 0
    if release != RELEASE:
        return task.with_notices(*both_figures(claimed, ours, f"medtasks {release}", task.setup.task.metrics))
    refuse_edits(claimed, ours, place, _SUBMIT_AGAIN)
    return task


def _confirmed(task: TaskRun, judging: Judging, metadata: Mapping[str, Any], place: str) -> TaskRun:
    """Return the task under the verifier's own judge or, with none, marked as resting on the submitter's word."""
    assert isinstance(task.scored.scorer, AsksJudge)
    metric, values = task.scored.scorer.judged, task.scored.values
    shown = task.scored.metrics[metric].with_unit
    own = {name: value for name, value in metadata.items() if name in _JUDGE}
    if not own.get("judge_url"):
        headline = next((name for name in task.setup.task.metrics if not np.isnan(values.get(name, np.nan))), None)
        remedy = "To check them, pass --metadata judge_url=URL judge_model=NAME."
        kind = "unconfirmed verdicts" if headline in judging.verdicts else "claimed_verdicts"
        return task.with_notices(Notice.of(kind, f"{metric} rests on the submitter's verdicts. {remedy}"))
    if public_name(str(own.get("judge_model"))) != judging.model:
        raise OptionError(f"{place} was judged by {judging.model}. Give that as judge_model, or name no judge.")
    again = task.rescored(own | {"judge_both_orders": judging.both_orders})
    claimed, judged = (each.scored.counted(metric) for each in (task, again))
    if (claimed & ~judged).any():
        raise DataError(f"{place}: your judge left {(claimed & ~judged).sum():,} replies unscored. Verify again.")
    theirs, ours = (estimates(each, [metric], claimed).get(metric) for each in (task, again))
    if theirs and ours and not math.isclose(theirs.value, ours.value, rel_tol=_TOLERANCE):
        p = (theirs - ours).p_value
        if p is None or p < _DISAGREEMENT:
            raise DataError(
                f"{place} has edited verdicts or another judge: it claims {metric} {shown(theirs.value)}, and your "
                f"judge gives {shown(ours.value)}."
            )
    note = f"{metric} is from the verifier's judge. The submission claims {shown(values[metric])}."
    return replace(again, consulted=again.scored.consulted).with_notices(Notice.of("scoring", note))
