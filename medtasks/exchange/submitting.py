"""From a run to a submission. Only what is listed here goes in: the rest of a run may hold paths, keys or reports."""

import re
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from medtasks.core.errors import OptionError, did_you_mean
from medtasks.core.files import validated
from medtasks.core.reply import Reply
from medtasks.exchange.quotes import with_quotes
from medtasks.exchange.submission import FORMAT, MODEL_NAME, Setting, Submission, Wording, shown_digest
from medtasks.runs.groups import group_values
from medtasks.runs.identity import as_mapping, is_of_the_judge, names_a_place
from medtasks.runs.record import TaskRecord
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun

SETTINGS = {
    "config": (
        "model_dtype",
        "model_num_parameters",
        "peft_sha",
        "batch_size",
        "random_seed",
        "torch_seed",
        "weights_hash",
    ),
    "model_args": (
        "dtype",
        "max_length",
        "max_images",
        "min_pixels",
        "max_pixels",
        "load_in_4bit",
        "load_in_8bit",
        "enable_thinking",
    ),
    "gen_kwargs": ("max_gen_toks", "do_sample", "temperature", "top_p", "top_k", "num_beams", "repetition_penalty"),
    "harness": ("chat_template_sha", "system_instruction_sha", "fewshot_as_multiturn"),
}
_STATED_APART = ("data_dir", "shard", "regime", "item_version", *get_args(Wording))
_SETTING: TypeAdapter[Any] = TypeAdapter(Setting)


def submission_of(
    run: Run, model: str | None, revision: str | None, seen: Mapping[str, str], share_embeddings: bool
) -> Submission:
    if not share_embeddings:
        _refuse_embeddings(run)
    run = replace(run, tasks={name: _as_submitted(task) for name, task in run.tasks.items()})
    identity = run.identity
    versions = {name: run.harness.get(f"{name}_version") for name in ("lm_eval", "transformers")}
    content = {
        "format": FORMAT,
        "model": {
            "name": model or _model_name(run),
            "revision": revision or _passable(identity.commit) or _passable(identity.revision),
            "backend": _passable(identity.backend),
            "adapter": _adapter_name(identity.adapter),
            "settings": _model_settings(run.harness),
        },
        "versions": {"medtasks": version("medtasks")} | {name: v for name, v in versions.items() if _passable(v)},
        "seen_in_training": _seen(run, seen),
        "tasks": {name: _task(task, run.settings(name).get("generation", {})) for name, task in run.tasks.items()},
        "groups": group_values(run.tasks),
    }
    return validated(TypeAdapter(Submission), content, f"{run.origin} cannot be submitted")


def public_name(model: str) -> str:
    """Return a hub id whole, and of a local path or an address only the last part."""
    if re.fullmatch(MODEL_NAME, model) and not Path(model).exists():
        return model
    return re.split(r"[/\\]", model.partition("?")[0].rstrip("/\\"))[-1]


def _model_name(run: Run) -> str:
    name = public_name(str(run.harness.get("model_name") or ""))
    if not re.fullmatch(MODEL_NAME, name):
        raise OptionError(f"{run.origin} records no name for its model that can be published. Pass --model NAME.")
    return name


def _model_settings(harness: Mapping[str, Any]) -> dict[str, Any]:
    config = harness.get("config", {})
    parts = {"harness": harness, "config": config} | {key: config.get(key) for key in ("model_args", "gen_kwargs")}
    return {
        name: value
        for part, names in SETTINGS.items()
        for name, value in as_mapping(parts[part]).items()
        if name in names and _passable(value) is not None
    }


def _adapter_name(adapter: str | None) -> str | None:
    name = public_name(adapter.partition("@")[0]) if adapter else ""
    return name if re.fullmatch(MODEL_NAME, name) else None


def _as_submitted(task: TaskRun) -> TaskRun:
    """Return a task with the scores that a verifier can recompute: this release's, and none from outside."""
    task.setup.scorer()  # without it, the gold's text could not be kept out of the replies
    return replace(task, outside={}, saved=None) if task.outside else task.current()


def _seen(run: Run, given: Mapping[str, str]) -> dict[str, str]:
    sources = sorted({source for task in run.tasks.values() for source in task.setup.sources})
    for name in given.keys() - {*sources, "all"}:
        raise OptionError(f"The run has no source {name!r}.{did_you_mean(name, sources)} It has: {', '.join(sources)}.")
    return {source: given.get(source, given.get("all", "unknown")) for source in sources}


def _task(task: TaskRun, generation: Mapping[str, Any]) -> dict[str, Any]:
    setup, judge = task.setup, task.setup.options.get("judge_model")
    options = {k: v for k, v in setup.options.items() if k not in _STATED_APART and not is_of_the_judge(k)}
    withheld = [k for k, v in options.items() if v is not None and (names_a_place(k) or _passable(v) is None)]
    return {
        "version": setup.task.version,
        "regime": setup.options["regime"],
        "shots": setup.shots,
        "options": {k: v for k, v in options.items() if k not in withheld and not names_a_place(k)},
        "withheld_options": withheld,
        "judge": _judging(task) if judge else None,
        "selected": len(task.items) + len(setup.skipped),
        "skipped": sorted(setup.skipped),
        "fingerprint": setup.fingerprint,
        "shown": shown_digest(task.items),
        "replies": [
            {"id": item.id, "fingerprint": item.fingerprint, "reply": quoting, "finish": Reply.of(reply).finish}
            for item, reply, quoting in zip(
                task.items, task.replies, with_quotes(task.items, task.replies), strict=True
            )
        ],
        "scores": task.assessment.metrics,
        "generation": {k: v for k, v in generation.items() if k in SETTINGS["gen_kwargs"] and _passable(v) is not None},
        "wording": {name: text for name in get_args(Wording) if (text := setup.options.get(name)) is not None},
    }


def _judging(task: TaskRun) -> dict[str, Any]:
    return {
        "model": public_name(task.setup.options["judge_model"]),
        "both_orders": task.setup.options["judge_both_orders"],
        "verdicts": TaskRecord.of(task).model_dump(mode="json")["consulted"],
    }


def _passable(value: object) -> Any:
    """Return the value if it is a number or plain words, and otherwise None."""
    try:
        return _SETTING.validate_python(value, strict=True)
    except ValidationError:
        return None


def _refuse_embeddings(run: Run) -> None:
    for name, task in run.tasks.items():
        if task.setup.task.method == "embedding" and any(item.credentialed for item in task.items):
            raise OptionError(
                f"The replies to {name} are embeddings of credentialed images and reports, from which these can be "
                "partly recovered. Leave it out with --tasks, or pass --share-embeddings if the recipient is "
                "credentialed too."
            )
