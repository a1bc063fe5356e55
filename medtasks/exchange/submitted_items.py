"""A submitted task's items, built again from the verifier's own data and declaration."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from medtasks.core.errors import DataError, OptionError, some
from medtasks.exchange.quotes import without_quotes
from medtasks.exchange.submission import SubmittedTask, shown_digest
from medtasks.protocol.catalog import open_task, option_types
from medtasks.protocol.pipeline import Pipeline, Prepared
from medtasks.protocol.setup import Setup
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.identity import is_of_the_judge, names_a_place
from medtasks.runs.task_run import TaskRun

_LEAVE_THE_ITEMS = ("trained_on",)


def rebuilt(spec: TaskSpec, submitted: SubmittedTask, metadata: Mapping[str, Any], place: str) -> TaskRun:
    """Return the submitted replies on the verifier's items, with no judge.

    The stamps come from the items, not the file.
    """
    if submitted.version > spec.version:
        raise DataError(
            f"{place} was run on task version {submitted.version}, and this medtasks has version {spec.version}. "
            "Upgrade medtasks."
        )
    pipeline = open_task(spec, _options(spec, submitted, metadata, place))
    prepared = pipeline.prepare(_ids(pipeline, submitted, place), submitted.shots)
    _require_same_items(prepared, submitted, place)
    if submitted.skipped:
        prepared = replace(prepared, setup=_with_skipped(prepared, submitted))
    return TaskRun.joined(prepared, without_quotes(prepared.items, submitted.replies, place), place)


def _options(spec: TaskSpec, submitted: SubmittedTask, metadata: Mapping[str, Any], place: str) -> dict[str, Any]:
    declared = {name for kind in option_types(spec) for name in kind.model_fields}
    allowed = {name for name in declared if not names_a_place(name) and not is_of_the_judge(name)} - {"shard", "regime"}
    if refused := sorted(submitted.options.keys() - allowed):
        raise DataError(f"{place} sets {some(refused)}, which no submission to this task may. Submit the run again.")
    claimed: dict[str, Any] = {str(name): text for name, text in submitted.wording.items()}
    claimed |= submitted.options | {"regime": submitted.regime, "item_version": submitted.version}
    own = {name: value for name, value in metadata.items() if name in declared and not is_of_the_judge(name)}
    if clashes := [name for name in own if name in claimed and own[name] != claimed[name]]:
        raise OptionError(f"{place} was run with another {some(clashes)}. Leave that out of --metadata.")
    if lacking := [name for name in submitted.withheld_options if name not in own and name not in _LEAVE_THE_ITEMS]:
        raise OptionError(f"{place} was run with {some(lacking)}, which it withholds. Give yours in --metadata.")
    return claimed | own


def _ids(pipeline: Pipeline, submitted: SubmittedTask, place: str) -> list[str]:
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


def _with_skipped(prepared: Prepared, submitted: SubmittedTask) -> Setup:
    setup = prepared.setup
    stamps = {*setup.stamps, "partial"} - ({"limited"} if submitted.selected == setup.total else set())
    notes = (*setup.notes, f"The submitter skipped {len(submitted.skipped):,} items.")
    return setup.model_copy(
        update={"skipped": tuple(submitted.skipped), "stamps": tuple(sorted(stamps)), "notes": notes}
    )
