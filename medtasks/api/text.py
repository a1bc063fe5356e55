"""What the public functions return, in lines of text or as JSON values, for the commands to print."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import timedelta
from itertools import groupby
from typing import TYPE_CHECKING, Any

from medtasks.analysis.controls import CHANGED
from medtasks.analysis.outcomes import Outcome, outcomes
from medtasks.analysis.replicates import Replicates
from medtasks.analysis.subgroups import Breakdown, Gap
from medtasks.analysis.tables import Cell, Table
from medtasks.api.results import Study
from medtasks.api.running import Workload
from medtasks.api.tasks import TaskList
from medtasks.core.messages import aligned
from medtasks.core.metric import Metric
from medtasks.metrics.intervals import Interval
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.assessment import number
from medtasks.runs.run import Run
from medtasks.runs.subgroups import Subgroup
from medtasks.runs.task_run import RESCORED

if TYPE_CHECKING:
    from pandas import DataFrame


def task_table(found: TaskList) -> Iterator[str]:
    rows = [(spec.name, spec.fidelity, spec.metrics[0], _sources(found, spec)) for spec in found.tasks]
    yield from aligned([("TASK", "FIDELITY", "HEADLINE", "SOURCES"), *rows])
    yield f"\nGroups, with an aggregate: {', '.join(found.groups)}\nLists, with none: {', '.join(found.lists)}"
    licences = {name: licence for spec in found.tasks for name, licence in spec.licences.items()}
    citations = {(spec.benchmark, spec.citation) for spec in found.tasks if spec.citation}
    yield from ("", *aligned([("SOURCE", "LICENCE"), *sorted(licences.items())]))
    yield from ("", *aligned([("BENCHMARK", "CITATION"), *sorted(citations)]))


def task_details(found: TaskList) -> Iterator[str]:
    for spec in found.tasks:
        yield f"{spec.name} v{spec.version} ({spec.fidelity}): {spec.summary}"
        yield f"  Metrics: {', '.join(spec.metrics)}\n  Sources: {_sources(found, spec)}"
        for source, _ in found.sources(spec):
            licence = spec.licences.get(source.name, "not stated")
            yield f"    {source.name}: licence: {licence}. {source.citation}".rstrip()
        yield f"  Citation: {spec.citation or 'none given'}\n  Options:"
        options = found.options(spec).items()
        yield from aligned([(f"    {name}={_typed(each.default)}", each.description or "") for name, each in options])


def _sources(found: TaskList, spec: TaskSpec) -> str:
    return ", ".join(f"{source.name} ({source.access}, {state})" for source, state in found.sources(spec))


def _typed(default: object) -> str:
    """A default as `--metadata` takes it, cut short where it would push the descriptions off the screen."""
    text = "+".join(default) if isinstance(default, tuple) else "" if default is None else str(default)
    return text if len(text) <= 24 else f"{text[:23]}…"


def run_text(run: Run) -> str:
    return "\n".join(outcome.summary() for outcome in outcomes(run).values())


def run_json(run: Run) -> dict[str, Any]:
    details = {name: _details(each) for name, each in outcomes(run).items()}
    return {"results": run.results, "details": details, "model": run.identity.model_dump()}


def verified_text(run: Run) -> str:
    found = outcomes(run).items()
    lines = [
        run_text(run),
        f"Verified: these scores follow from the replies. That {run.model} wrote them cannot be checked.",
    ]
    if rescored := [name for name, each in found if any(warning.kind in RESCORED for warning in each.warnings)]:
        lines.append(f"Its own figures, from another release, differ for {', '.join(rescored)}. Use those shown here.")
    lines += [f"{name} is unrankable: {', '.join(each.barred_by)}." for name, each in found if each.barred_by]
    return "\n".join(lines)


def verified_json(run: Run) -> dict[str, Any]:
    found = outcomes(run).items()
    return {
        "results": run.results,
        "unrankable": {name: each.barred_by for name, each in found if each.barred_by},
        "notes": {name: each.assessment.notes for name, each in found},
        "warnings": {name: [warning.model_dump() for warning in each.warnings] for name, each in found},
    }


def study_text(study: Study) -> str:
    if study.tables:
        return "\n\n".join(map(_table_text, study.tables))
    parts = [
        *map(_replicates_text, study.replicates),
        *(f"{run.model} in {run.origin}\n{run_text(run)}" for run in study.runs),
    ]
    if len(parts) > 1:
        parts.append(
            "These runs differ in more than their seed, so they are shown apart. `medtasks compare` tests their "
            "differences, and --replicates averages the checkpoints of one experiment."
        )
    return "\n\n".join(parts)


def study_json(study: Study) -> dict[str, Any]:
    if study.tables:
        return {"tables": {table.name: table.records() for table in study.tables}}
    parts = [
        *map(_replicates_json, study.replicates),
        *({"run": str(run.origin)} | run_json(run) for run in study.runs),
    ]
    return {"runs": parts} if len(parts) > 1 else parts[0]


def _table_text(table: Table) -> str:
    def shown(column: str, cell: Cell) -> str:
        if isinstance(cell, float):
            return f"{cell:.2g}" if column == "p_holm" else number(cell)
        return "-" if cell is None else str(cell)

    records = table.records()
    columns = [name for name in table.columns if name != "notes" and any(each[name] is not None for each in records)]
    rows = aligned([columns, *([shown(name, each[name]) for name in columns] for each in records)])
    notes = dict.fromkeys(each["notes"] for each in records if each.get("notes"))
    return "\n  ".join([table.caption, *rows, *(f"Note: {note}" for note in notes)])


def comparison_text(table: "DataFrame") -> str:
    lines = []
    for rows in _by_pair(table):
        first, second = (f"{rows[0][f'{side}_task']} in {rows[0][f'{side}_run']}" for side in ("first", "second"))
        if better := rows[0]["better_input"]:
            lines += [f"{first}: both inputs against the better one alone, the {better}", _difference_text(rows[0])]
        else:
            lines += [f"{first} against {second}", *map(_difference_text, rows)]
            lines += [f"  Note: {note}" for note in rows[0]["notes"].splitlines()]
    if (table["p_holm"] > table["p"]).any():
        lines.append("The p-values are Holm-corrected over the pairs on each task and metric. The intervals are not.")
    if alone := table.attrs["unpaired"]:
        lines.append(f"Not compared, since only one run has them: {', '.join(alone)}.")
    return "\n".join(lines)


def comparison_json(table: "DataFrame") -> dict[str, Any]:
    comparisons, gains = [], []
    for rows in _by_pair(table):
        row = rows[0]
        first, second = (
            {"run": row[f"{s}_run"], "model": row[s], "task": row[f"{s}_task"]} for s in ("first", "second")
        )
        if row["better_input"]:
            gains.append({"both": first, "better": second, "input": row["better_input"], **_difference_json(row)})
        else:
            found = {"differences": list(map(_difference_json, rows)), "notes": row["notes"].splitlines()}
            comparisons.append({"first": first, "second": second, **found})
    return {"comparisons": comparisons, "joint_gains": gains}


def records(table: "DataFrame") -> list[dict[Any, Any]]:
    """Return a frame's rows, with None for NaN."""
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def plan_json(work: Workload, width: float | None) -> dict[str, Any]:
    if width:
        return {"width": width, "studies": list(map(asdict, work.patients))}
    estimate = work.forecast and asdict(work.forecast) | {"shards": work.shards}
    return {"tasks": list(map(asdict, work.sizes)), "estimate": estimate}


def plan_text(work: Workload, minutes: float, width: float | None) -> str:
    if width:
        return "\n".join(_patients(work, width))
    rows = [["TASK", "ITEMS", "IMAGES", "DISTINCT", "REQUESTS", "TOKENS A REPLY", "TOKENS AT MOST"]]
    for size in work.sizes:
        most = size.budget and size.budget * size.items
        counts = size.items, size.images, size.distinct_images, size.requests, size.budget, most
        rows.append([size.task, *("-" if count is None else f"{count:,}" for count in counts)])
    return "\n".join([*aligned(rows), *_estimate(work, minutes)])


def _patients(work: Workload, width: float) -> Iterator[str]:
    for each in work.patients:
        needs = f"needs about {each.patients:,} patients" if each.patients else f"cannot be planned: {each.why_not}"
        yield f"{each.task}: an interval of {each.metric} {width:g} wide {needs}."
        if each.pilot_width:
            yield f"  The pilot's {each.pilot_patients:,} patients give one {each.pilot_width:.3g} wide."


def _estimate(work: Workload, minutes: float) -> Iterator[str]:
    if not (forecast := work.forecast):
        return
    spent, start_up = (timedelta(seconds=round(each)) for each in (forecast.seconds, forecast.start_up))
    yield f"\nAt the short run's pace, inference takes {spent}, and starting takes {start_up}."
    tokens = {"read": forecast.prompt_tokens, "written": forecast.completion_tokens}
    counted = ", ".join(f"{count:,} {kind}" for kind, count in tokens.items() if count is not None)
    yield f"Tokens: {counted or 'the short run did not count them'}."
    yield f"For jobs of {minutes:g} minutes: medtasks launch --shards {work.shards}"
    yield from (f"Note: {note}" for note in forecast.notes)


def judge_check_text(rows: Sequence[dict[str, Any]]) -> str:
    lines = [["MARKER", "METRIC", "VALUE", "95% INTERVAL", "REPLIES"]]
    for row in rows:
        shown = "{:.3f}" if row["metric"] == "kappa" else "{:.1f}%"
        value, low, high = ("-" if row[name] is None else shown.format(row[name]) for name in ("value", "low", "high"))
        lines.append([row["marker"], row["metric"], value, low + f" to {high}" * (high != "-"), f"{row['items']:,}"])
    unjudged = rows[0]["unjudged"]
    said = [f"{unjudged:,} replies got no verdict, and count against the judge."] * bool(unjudged)
    return "\n".join([*aligned(lines), *said])


def stress_text(rows: Sequence[dict[str, Any]], notes: Sequence[str]) -> str:
    lines = [["TASK", "METRIC", "CONTROL", "SCORE", "CHANGE", "95% INTERVAL", "TEST", "CHANGED"]]
    for row in rows:
        metric = _metric(row)
        change = "" if row["change"] is None else metric.signed(row["change"])
        bounds = metric.span(None if row["low"] is None else (row["low"], row["high"]))
        changed = "" if row["changed"] is None else f"{CHANGED.text(row['changed'])}%"
        figures = metric.text(row["value"]), change, bounds, row["verdict"], changed
        lines.append([row["task"], metric.label, row["control"], *figures])
    said = [f"{row['task']}: {row['meaning']}" for row in rows if row["meaning"]]
    return "\n".join([*aligned(lines), "", *said, *(f"Note: {note}" for note in notes)])


def _metric(row: dict[str, Any]) -> Metric:
    return Metric(row["metric"], row["label"], scale=row["scale"])


def _by_pair(table: "DataFrame") -> list[list[dict[Any, Any]]]:
    pair = ("first_run", "first_task", "second_run", "second_task", "better_input")
    return [list(each) for _, each in groupby(records(table), lambda row: [row[name] for name in pair])]


def _difference_text(row: dict[str, Any]) -> str:
    metric = _metric(row)
    first, second, difference = (metric.text(row[name]) for name in ("first_value", "second_value", "difference"))
    is_plain = metric.label.casefold() == metric.name.replace("_", " ")
    line = f"  {metric.name}{f' ({metric.label})' * (not is_plain)} {first} against {second}: difference {difference}"
    if not row["tested"]:
        return f"{line}, {row['verdict']}: {row['why_not_tested'] or 'one of its tests could not be made'}"
    size = f"{row['items']:,} items, {row['patients']:,} patients"
    bounds = metric.span((row["low"], row["high"]))
    return f"{line}, 95% interval {bounds}, p = {row['p_holm']:.2g}, {row['verdict']} ({size})"


def _difference_json(row: dict[str, Any]) -> dict[str, Any]:
    values = {"metric": row["metric"], "first": row["first_value"], "second": row["second_value"]}
    spread = {
        "interval": None if row["low"] is None else [row["low"], row["high"]],
        "no_interval": row["why_not_tested"] or None,
    }
    return values | spread | {name: row[name] for name in ("difference", "items", "patients", "p", "p_holm", "verdict")}


def _replicates_text(replicates: Replicates) -> str:
    models = ", ".join(dict.fromkeys(run.model for run in replicates.runs))
    lines = [f"Mean ± standard deviation over {len(replicates.runs)} runs ({replicates.kind}) of {models}"]
    for name, metrics in replicates.spreads.items():
        lines.append(name)
        outcome = outcomes(replicates.runs[0])[name]
        for metric, spread in metrics.items():
            declared = outcome.metric(metric)
            shown = number if declared.scale == "count" else declared.text  # a mean of counts is no whole number
            mean = shown(spread.mean) + ("" if spread.sd is None else f" ± {shown(spread.sd)}")
            lines.append(f"  {metric} {mean} ({', '.join(map(shown, spread.values))})")
    return "\n".join(lines + [f"Note: {note}" for note in (*replicates.notes, *replicates.warnings)])


def _replicates_json(replicates: Replicates) -> dict[str, Any]:
    spreads = replicates.spreads.items()
    return {
        "results": {name: {metric: each.mean for metric, each in metrics.items()} for name, metrics in spreads},
        "replicates": {
            "kind": replicates.kind,
            "runs": [str(each.origin) for each in replicates.runs],
            "spreads": {name: {metric: asdict(each) for metric, each in metrics.items()} for name, metrics in spreads},
            "notes": [*replicates.notes, *replicates.warnings],
        },
    }


def readers_text(rows: Sequence[dict[str, Any]]) -> str:
    lines = [
        ["LABEL", "READER", *(f"{r} {c}" for r in ("SENS.", "SPEC.") for c in ("READER", "MODEL", "GAIN")), "CURVE"]
    ]
    for row in rows:
        cells = []
        for rate in "sensitivity", "specificity":
            low, high = row[f"{rate}_low"], row[f"{rate}_high"]
            gain = f"{row[f'{rate}_gain']:+.3f}" + ("" if low is None else f" ({_span((low, high))})")
            cells += [number(row[rate]), number(row[f"model_{rate}"]), gain]
        lines.append([row["label"], row["reader"], *cells, "under" if row["under_curve"] else "above"])
    under = sum(row["under_curve"] for row in rows)
    labels, readers = ({row[column] for row in rows} for column in ("label", "reader"))
    said = (
        "The model's sensitivity is at the reader's specificity, and the reverse. Gains have paired 95% intervals.",
        f"Readers on or under the model's curve: {under / len(labels):.1f} of {len(readers)}, as a mean over labels.",
    )
    return "\n".join(["", *aligned(lines), *said])


def subgroups_text(breakdowns: Sequence[Breakdown]) -> str:
    lines = [line for each in breakdowns for line in _breakdown_lines(each)]
    if (tests := sum(gap.p is not None for each in breakdowns for gap in each.gaps)) > 1:
        lines.append(f"The p-values are Holm-corrected for these {tests} gaps. The intervals are not.")
    return "\n".join(lines)


def subgroups_json(breakdowns: Sequence[Breakdown]) -> list[dict[str, Any]]:
    def subgroup(group: Subgroup, metric: str) -> dict[str, Any]:
        size = {"items": group.items, "patients": group.patients, "too_small": group.is_too_small}
        spread = {"interval": _interval(group, metric), "no_interval": group.why_no_interval(metric)}
        return {"name": group.name, "value": group.values[metric], **spread, **size, "values": group.values}

    return [
        {"task": each.task, "attribute": each.attribute, "metric": each.metric, "reference": each.reference}
        | {"subgroups": [subgroup(group, each.metric) for group in each.subgroups]}
        | {"gaps": list(map(asdict, each.gaps)), "notes": each.notes}
        for each in breakdowns
    ]


def _details(outcome: Outcome) -> dict[str, Any]:
    setup = {} if outcome.group else outcome.tasks[outcome.name].setup.model_dump(mode="json")
    about = {"stamps": outcome.stamps, "settings": outcome.settings}
    warnings = {"warnings": [warning.model_dump() for warning in outcome.warnings]}
    return setup | about | outcome.assessment.model_dump(exclude={"values", "counts"}) | warnings


def _breakdown_lines(each: Breakdown) -> Iterator[str]:
    gaps = {gap.subgroup: gap for gap in each.gaps}
    rows = [(each.attribute, each.metric, "95% interval", "items", "patients", f"gap to {each.reference}")]
    for group in each.subgroups:
        scores = number(group.values[each.metric]), _span(_interval(group, each.metric))
        remark = group.why_no_interval(each.metric) or (_gap(gaps[group.name]) if group.name in gaps else "")
        rows.append((" ".join(group.name.split()), *scores, f"{group.items:,}", f"{group.patients:,}", remark))
    yield f"{each.task} by {each.attribute}"
    yield from (f"  {line}" for line in aligned(rows))
    yield from (f"  Note: {note}" for note in each.notes)


def _gap(gap: Gap) -> str:
    test = "not tested" if gap.p_holm is None else f"{_span(gap.interval)}, p = {gap.p_holm:.2g}"
    return f"{number(gap.difference)} ({test})"


def _interval(group: Subgroup, metric: str) -> Interval | None:
    return group.estimates[metric].interval if metric in group.estimates else None


def _span(bounds: Interval | None) -> str:
    return f"{number(bounds[0])} to {number(bounds[1])}" if bounds else "-"
