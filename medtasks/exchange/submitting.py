"""From a run to a submission. Only what is listed here goes in: the rest of a run may hold paths, keys or reports."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from pydantic import TypeAdapter

from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.files import validated
from medtasks.core.reply import Reply
from medtasks.exchange.public import MODEL_NAME, PublicResult, public_name, with_public_tasks
from medtasks.exchange.sealing import Seal
from medtasks.exchange.submission import (
    FORMAT,
    Submission,
    Wording,
    is_plain,
    public_settings,
    shown_digest,
    with_quotes,
)
from medtasks.protocol.hooks import Stamp
from medtasks.runs.groups import group_values
from medtasks.runs.identity import Model
from medtasks.runs.record import TaskRecord
from medtasks.runs.run import Run
from medtasks.runs.task_run import RELEASE, TaskRun
from medtasks.scoring.judge_client import JudgeOptions

_STATED_APART = ("data_dir", "shard", "regime", "item_version", "trained_on", *get_args(Wording))


def submission_of(
    run: Run, model: str | None, revision: str | None, seen: Mapping[str, str], share_embeddings: bool
) -> Submission:
    """Return a run's submission. `model` and `revision` replace the run's own, and `seen` answers for each source."""
    if not share_embeddings:
        _refuse_embeddings(run)
    run, record = replace(run, tasks={name: _as_submitted(task) for name, task in run.tasks.items()}), run.record
    if not model and not re.fullmatch(MODEL_NAME, public_name(run.model)):
        raise OptionError(f"{run.origin} records no name for its model that can be published. Pass --model NAME.")
    content = {
        "format": FORMAT,
        "name": model or public_name(run.model),
        "model": _public_model(run, model, revision),
        "torch_seed": record.torch_seed,
        "versions": {"medtasks": RELEASE} | {name: each for name, each in record.versions.items() if is_plain(each)},
        "seen_in_training": _seen(run, seen),
        "tasks": {name: _task(run, name) for name in run.tasks},
        "groups": group_values(with_public_tasks([run])[0].tasks),
    }
    return validated(TypeAdapter(Submission), content, f"{run.origin} cannot be submitted")


def _public_model(run: Run, name: str | None, revision: str | None) -> Model:
    """Return the model without its paths. With an adapter, `name` is the submission's, and the base keeps its own."""
    model = run.identity
    base, adapter = public_name(model.name), model.adapter and public_name(model.adapter.partition("@")[0])
    if not re.fullmatch(MODEL_NAME, base) or (name and not adapter):
        base = name or public_name(run.model)
    if adapter and not re.fullmatch(MODEL_NAME, adapter):
        adapter = "unnamed"
    plain = {field: value for field, value in model if is_plain(value)}
    stated = {"revision": revision, "commit": None} if revision else {}
    return Model.model_validate(plain | {"name": base, "adapter": adapter} | stated)


def _as_submitted(task: TaskRun) -> TaskRun:
    """Return a task with the scores that a verifier can recompute: this release's, and none from outside."""
    task.setup.scorer()  # without it, the gold's text could not be kept out of the replies
    return replace(task, outside={}, saved=None) if task.outside else task


def _seen(run: Run, given: Mapping[str, str]) -> dict[str, str]:
    sources = sorted({source for task in run.tasks.values() for source in task.setup.sources})
    for name in given.keys() - {*sources, "all"}:
        raise OptionError(f"The run has no source {name!r}.{did_you_mean(name, sources)} It has: {', '.join(sources)}.")
    return {source: given.get(source, given.get("all", "unknown")) for source in sources}


def _task(run: Run, name: str) -> dict[str, Any]:
    task, settings = run.tasks[name], run.record.settings.get(name)
    setup = task.setup
    options = {k: v for k, v in setup.options.items() if k not in {*_STATED_APART, *JudgeOptions.model_fields}}
    public = {name: value for name, value in options.items() if setup.role(name) != "location" and is_plain(value)}
    stamps = [stamp for stamp in setup.stamps if stamp in get_args(Stamp)]
    return {
        "version": setup.task.version,
        "regime": setup.options["regime"],
        "shots": setup.shots,
        "options": public,
        "withheld_options": [name for name, value in options.items() if value is not None and name not in public],
        "training": {"sets": sets, "stamps": stamps} if (sets := setup.facts.get("training")) else None,
        "settings": settings and public_settings(settings),
        "hides_answers": setup.challenge is not None,
        "selected": len(task.items) + len(setup.skipped),
        "fingerprint": setup.fingerprint,
        **(_sealed_replies(task) if setup.is_confidential else _replies(task)),
        "scores": PublicResult(run, name).assessment.metrics,
        "wording": {name: text for name in get_args(Wording) if (text := setup.options.get(name)) is not None},
    }


def _replies(task: TaskRun) -> dict[str, Any]:
    quoting = with_quotes(task.items, task.replies)
    return {
        "skipped": sorted(task.setup.skipped),
        "shown": shown_digest(task.items),
        "replies": [
            {"id": item.id, "fingerprint": item.fingerprint, "reply": parts, "finish": reply.finish}
            | {"probabilities": reply.probabilities and dict(reply.probabilities)}
            for item, reply, parts in zip(task.items, map(Reply.of, task.replies), quoting, strict=True)
        ],
        "judge": _judging(task, range(len(task.items))),
    }


def _sealed_replies(task: TaskRun) -> dict[str, Any]:
    """Return the same under aliases and in their order, with each reply encrypted."""
    seal, skipped = Seal(task.items), set(task.setup.skipped)
    selected = sorted([*skipped, *(item.id for item in task.items)])
    positions = task.setup.facts.get("positions") or range(len(selected))
    rows = [
        {"id": seal.alias(item.id), "fingerprint": seal.alias(item.fingerprint), "finish": Reply.of(reply).finish}
        | {"reply": {"sealed": seal.sealed(item.id, json.dumps([reply, Reply.of(reply).probabilities]))}}
        for item, reply in zip(task.items, task.replies, strict=True)
    ]
    order = sorted(range(len(rows)), key=lambda at: str(rows[at]["id"]))
    return {
        "positions": [at for at, id_ in zip(positions, selected, strict=True) if id_ not in skipped],
        "skipped": sorted(map(seal.alias, skipped)),
        "shown": seal.alias(shown_digest(task.items)),
        "replies": [rows[at] for at in order],
        "judge": _judging(task, order),
    }


def _judging(task: TaskRun, order: Sequence[int]) -> dict[str, Any] | None:
    if not (model := task.setup.options.get("judge_model")):
        return None
    columns = TaskRecord.of(task).model_dump(mode="json")["consulted"]
    verdicts = {name: [column[at] for at in order] for name, column in columns.items()}
    return {"model": public_name(model), "both_orders": task.setup.options["judge_both_orders"], "verdicts": verdicts}


def _refuse_embeddings(run: Run) -> None:
    for name, task in run.tasks.items():
        if (
            task.setup.task.method == "embedding"
            and any(item.credentialed for item in task.items)
            and not task.setup.is_confidential
        ):
            raise OptionError(
                f"The replies to {name} are embeddings of credentialed images and reports, from which these can be "
                "partly recovered. Leave it out with --tasks, or pass --share-embeddings if the recipient is "
                "credentialed too."
            )
