"""What the commands print for each result of a public function."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from medtasks.analysis.comparison import CHANGED
from medtasks.analysis.outcomes import outcomes
from medtasks.analysis.replicates import Replicates
from medtasks.analysis.subgroups import Breakdown, breakdowns
from medtasks.analysis.tables import Cell, Table
from medtasks.api.results import Study
from medtasks.api.running import Workload
from medtasks.core.messages import aligned
from medtasks.core.metric import Metric
from medtasks.protocol.catalog import catalog, option_types
from medtasks.protocol.spec import TaskSpec
from medtasks.runs.assessment import number
from medtasks.runs.run import Run
from medtasks.sources.root import DataRoot

if TYPE_CHECKING:
    from pandas import DataFrame

Row = dict[Any, Any]


class Output(NamedTuple):
    lines: Sequence[object]
    json: Any = None  # printed in their place under --json
    remarks: Sequence[str] = ()  # for standard error
    has_failed: bool = False


def task_table(specs: Sequence[TaskSpec], root: DataRoot) -> Iterator[str]:
    rows = [(spec.name, spec.fidelity, spec.metrics[0], _sources(spec, root)) for spec in specs]
    yield from aligned([("TASK", "FIDELITY", "HEADLINE", "SOURCES"), *rows])
    yield f"\nGroups, with an aggregate: {', '.join(catalog().groups)}\nLists, with none: {', '.join(catalog().lists)}"
    licences = {name: licence for spec in specs for name, licence in spec.licences.items()}
    citations = {(spec.benchmark, spec.citation) for spec in specs if spec.citation}
    yield from ("", *aligned([("SOURCE", "LICENCE"), *sorted(licences.items())]))
    yield from ("", *aligned([("BENCHMARK", "CITATION"), *sorted(citations)]))


def task_details(specs: Sequence[TaskSpec], root: DataRoot) -> Iterator[str]:
    for spec in specs:
        yield f"{spec.name} v{spec.version} ({spec.fidelity}): {spec.summary}"
        yield f"  Metrics: {', '.join(spec.metrics)}\n  Sources: {_sources(spec, root)}"
        for name in spec.sources:
            yield f"    {name}: licence: {spec.licences.get(name, 'not stated')}. {root.source(name).citation}".rstrip()
        yield f"  Citation: {spec.citation or 'none given'}\n  Options:"
        options = {name: field for kind in option_types(spec) for name, field in kind.model_fields.items()}.items()
        yield from aligned([(f"    {name}={_typed(each.default)}", each.description or "") for name, each in options])


def _sources(spec: TaskSpec, root: DataRoot) -> str:
    def described(name: str) -> str:
        state = "sample" if root.is_sample(name) else "present" if root.has(name) else "missing"
        return f"{name} ({DataRoot(None, spec.access).source(name).access}, {state})"

    return ", ".join(map(described, spec.sources))


def _typed(default: object) -> str:
    """Return a default as `--metadata` takes it, cut short where it would push the descriptions off the screen."""
    text = "+".join(default) if isinstance(default, tuple) else "" if default is None else str(default)
    return text if len(text) <= 24 else f"{text[:23]}…"


def headlines(run: Run) -> list[str]:
    table = [["TASK", "METRIC", "SCORE", "95% INTERVAL", "BASELINE", "ITEMS"]]
    for name, task in run.tasks.items():
        found, metric = task.assessment, task.scored.metrics[task.assessment.headline]
        score, interval = metric.with_unit(found.values[metric.name]), _span(metric, found.intervals.get(metric.name))
        baseline = metric.with_unit(best[1]) if (best := found.baseline(metric.name)) else "-"
        table.append([name, metric.name, score, interval, baseline, f"{found.items:,}"])
    return aligned(table)


def scored(run: Run, by: Sequence[str] = (), with_readers: bool = False) -> Output:
    """Show every metric of a run and, if asked, its subgroups and its readers."""
    lines, details = [], {}
    for name, each in outcomes(run).items():
        lines.append(each.summary())
        setup = {} if each.group else each.tasks[name].setup.model_dump(mode="json")
        figures = each.assessment.model_dump(exclude={"values", "counts"})
        details[name] = setup | {"stamps": each.stamps, "settings": each.settings} | figures
    json: Row = {"results": run.results, "details": details, "model": run.identity.model_dump()}
    if by:
        found = breakdowns(run, by, with_rates=True)
        lines += _subgroup_lines(run, found)
        json["subgroups"] = list(map(_breakdown_json, found))
    if with_readers:
        json["readers"] = _rows(run.against_readers())
        lines += _reader_lines(json["readers"])
    return Output(lines, json)


def _subgroup_lines(run: Run, found: Sequence[Breakdown]) -> Iterator[str]:
    for each in found:
        metric, gaps = run.tasks[each.task].scored.metrics[each.metric], {}
        for gap in each.gaps:
            test = "not tested" if gap.p_holm is None else f"{metric.span(gap.interval)}, p = {gap.p_holm:.2g}"
            gaps[gap.subgroup] = f"{metric.text(gap.difference)}{_points(metric)} ({test})"
        rows = [(each.attribute, each.metric, "95% interval", "items", "patients", f"gap to {each.reference}")]
        for group in _breakdown_json(each)["subgroups"]:
            scores = metric.with_unit(group["value"]), _span(metric, group["interval"])
            remark = group["no_interval"] or gaps.get(group["name"], "")
            size = f"{group['items']:,}", f"{group['patients']:,}"
            rows.append((" ".join(group["name"].split()), *scores, *size, remark))
        yield "\n  ".join([f"{each.task} by {each.attribute}", *aligned(rows), *_notes(each.notes)])
    if (tests := sum(gap.p is not None for each in found for gap in each.gaps)) > 1:
        yield f"The p-values are Holm-corrected for these {tests} gaps. The intervals are not."


def _breakdown_json(each: Breakdown) -> Row:
    subgroups = []
    for group in each.subgroups:
        estimate = group.estimates.get(each.metric)
        spread = {"interval": estimate and estimate.interval, "no_interval": group.why_no_interval(each.metric)}
        size = {"items": group.items, "patients": group.patients, "too_small": group.is_too_small}
        subgroups.append(
            {"name": group.name, "value": group.values[each.metric], **spread, **size, "values": group.values}
        )
    return vars(each) | {"subgroups": subgroups, "gaps": list(map(asdict, each.gaps))}


def _reader_lines(rows: Sequence[Row]) -> Iterator[str]:
    headings = [f"{rate} {whose}" for rate in ("SENS.", "SPEC.") for whose in ("READER", "MODEL", "GAIN")]
    table = [["LABEL", "READER", *headings, "CURVE"]]
    for row in rows:
        cells = []
        for rate in "sensitivity", "specificity":
            low, high = row[f"{rate}_low"], row[f"{rate}_high"]
            gain = f"{row[f'{rate}_gain']:+.3f}" + ("" if low is None else f" ({low:.3f} to {high:.3f})")
            cells += [f"{row[rate]:.3f}", f"{row[f'model_{rate}']:.3f}", gain]
        table.append([row["label"], row["reader"], *cells, "under" if row["under_curve"] else "above"])
    labels, readers = ({row[column] for row in rows} for column in ("label", "reader"))
    under = sum(row["under_curve"] for row in rows) / len(labels)
    yield from ("", *aligned(table))
    yield "The model's sensitivity is at the reader's specificity, and the reverse. Gains have paired 95% intervals."
    yield f"Readers on or under the model's curve: {under:.1f} of {len(readers)}, as a mean over labels."


def verified(run: Run) -> Output:
    found = outcomes(run).items()
    unrankable = {name: each.stamps for name, each in found if each.stamps}
    notes = {name: each.assessment.notes for name, each in found}
    warnings = {name: [warning.model_dump() for warning in each.assessment.warnings] for name, each in found}
    lines = [each.summary() for _, each in found]
    lines.append(f"Verified: these scores follow from the replies. That {run.model} wrote them cannot be checked.")
    if rescored := [name for name, own in warnings.items() if any(each["kind"] == "earlier_release" for each in own)]:
        lines.append(f"Its own figures, from another release, differ for {', '.join(rescored)}. Use those shown here.")
    lines += [f"{name} is unrankable: {', '.join(reasons)}." for name, reasons in unrankable.items()]
    return Output(lines, {"results": run.results, "unrankable": unrankable, "notes": notes, "warnings": warnings})


def study(found: Study) -> Output:
    if found.tables:
        tables = {table.name: table.records() for table in found.tables}
        return Output(["\n\n".join(map(_table_text, found.tables))], {"tables": tables})
    parts = list(map(_replicates, found.replicates))
    for run in found.runs:
        alone = scored(run)
        parts.append(Output([f"{run.model} in {run.origin}", *alone.lines], {"run": str(run.origin)} | alone.json))
    if len(parts) == 1:
        return parts[0]
    apart = (
        "These runs differ in more than their seed, so they are shown apart. `medtasks compare` tests their "
        "differences, and --replicates averages the checkpoints of one experiment."
    )
    lines = [line for part in parts for line in (*part.lines, "")]
    return Output([*lines, apart], {"runs": [part.json for part in parts]})


def _table_text(table: Table) -> str:
    def shown(column: str, cell: Cell, metric: Metric) -> str:
        if isinstance(cell, float):
            return f"{cell:.2g}" if column == "p_holm" else metric.with_unit(cell)
        return "-" if cell is None else str(cell)

    records = table.records()
    columns = [name for name in table.columns if name != "notes" and any(each[name] is not None for each in records)]
    pairs = zip(records, table.metrics, strict=True)
    rows = aligned([columns, *([shown(name, row[name], metric) for name in columns] for row, metric in pairs)])
    notes = dict.fromkeys(each["notes"] for each in records if each.get("notes"))
    return "\n  ".join([table.caption, *rows, *_notes(notes)])


def _replicates(found: Replicates) -> Output:
    models, notes = ", ".join(dict.fromkeys(run.model for run in found.runs)), [*found.notes, *found.warnings]
    lines = [f"Mean ± standard deviation over {len(found.runs)} runs ({found.kind}) of {models}"]
    means, spreads = {}, {}
    for name, metrics in found.spreads.items():
        means[name] = {metric: spread.mean for metric, spread in metrics.items()}
        spreads[name] = {metric: asdict(spread) for metric, spread in metrics.items()}
        lines.append(name)
        for metric, spread in metrics.items():
            declared = outcomes(found.runs[0])[name].metric(metric)
            shown = number if declared.scale == "count" else declared.with_unit  # a mean of counts is no whole number
            mean = shown(spread.mean) + ("" if spread.sd is None else f" ± {shown(spread.sd)}")
            lines.append(f"  {metric} {mean} ({', '.join(map(shown, spread.values))})")
    about = {"kind": found.kind, "runs": [str(run.origin) for run in found.runs], "spreads": spreads, "notes": notes}
    return Output([*lines, *_notes(notes)], {"results": means, "replicates": about})


def comparison(table: "DataFrame", margin: float | None = None) -> Output:
    """Show each pair's differences. Given a margin, fail where a headline is shown to be worse by more."""
    lines, comparisons, gains = [], [], []
    by_pair = itemgetter("first_run", "first_task", "second_run", "second_task", "better_input")
    for _, of_pair in groupby(_rows(table), by_pair):
        rows = list(of_pair)
        row, notes = rows[0], rows[0]["notes"].splitlines()
        first, second = _side(row, "first"), _side(row, "second")
        title = f"{first['task']} in {first['run']}"
        if better := row["better_input"]:
            lines += [f"{title}: both inputs against the better one alone, the {better}", _difference_line(row)]
            gains.append({"both": first, "better": second, "input": better, **_difference_json(row)})
        else:
            lines += [f"{title} against {second['task']} in {second['run']}", *map(_difference_line, rows)]
            lines += [f"  Note: {note}" for note in notes]
            differences = list(map(_difference_json, rows))
            comparisons.append({"first": first, "second": second, "differences": differences, "notes": notes})
    if (table["p_holm"] > table["p"]).any():
        lines.append("The p-values are Holm-corrected over the pairs on each task and metric. The intervals are not.")
    if alone := table.attrs["unpaired"]:
        lines.append(f"Not compared, since only one run has them: {', '.join(alone)}.")
    untested, worse = [], []
    for row in _rows(table[table["is_headline"]]) if margin is not None else ():
        if not row["tested"]:
            untested.append(f"{row['task']} was not tested, so it may be worse: {row['why_not_tested']}.")
        elif row["worse_by"] is not None and row["worse_by"] >= margin:
            loss = f"{row['worse_by']:.3g}{_points(_metric(row))}"
            worse.append(f"{row['task']} is worse: {row['metric']} by at least {loss}.")
    return Output(lines, {"comparisons": comparisons, "joint_gains": gains}, untested + worse, bool(worse))


def _side(row: Row, side: str) -> Row:
    return {"run": row[f"{side}_run"], "model": row[side], "task": row[f"{side}_task"]}


def _difference_line(row: Row) -> str:
    metric = _metric(row)
    is_plain = metric.label.casefold() == metric.name.replace("_", " ")
    name = metric.name if is_plain else f"{metric.name} ({metric.label})"
    both = f"{metric.with_unit(row['first_value'])} against {metric.with_unit(row['second_value'])}"
    line = f"  {name} {both}: difference {metric.text(row['difference'])}{_points(metric, row['difference'])}"
    if not row["tested"]:
        return f"{line}, {row['verdict']}: {row['why_not_tested'] or 'one of its tests could not be made'}"
    size = f"{row['items']:,} items, {row['patients']:,} patients"
    return f"{line}, 95% interval {metric.span(_interval(row))}, p = {row['p_holm']:.2g}, {row['verdict']} ({size})"


def _difference_json(row: Row) -> Row:
    values = {"metric": row["metric"], "first": row["first_value"], "second": row["second_value"]}
    spread = {"interval": _interval(row), "no_interval": row["why_not_tested"] or None}
    return values | spread | {name: row[name] for name in ("difference", "items", "patients", "p", "p_holm", "verdict")}


def plan(work: Workload, minutes: float, width: float | None) -> Output:
    if width:
        lines = []
        for each in work.patients:
            need = f"needs about {each.patients:,} patients" if each.patients else f"cannot be planned: {each.why_not}"
            lines.append(f"{each.task}: an interval of {each.metric} {width:g} wide {need}.")
            if each.pilot_width:
                lines.append(f"  The pilot's {each.pilot_patients:,} patients give one {each.pilot_width:.3g} wide.")
        return Output(lines, {"width": width, "studies": list(map(asdict, work.patients))})
    table = [["TASK", "ITEMS", "IMAGES", "DISTINCT", "REQUESTS", "TOKENS A REPLY", "TOKENS AT MOST"]]
    for size in work.sizes:
        most = size.budget and size.budget * size.items
        counts = size.items, size.images, size.distinct_images, size.requests, size.budget, most
        table.append([size.task, *("-" if count is None else f"{count:,}" for count in counts)])
    lines = aligned(table)
    if forecast := work.forecast:
        spent, start_up = (timedelta(seconds=round(each)) for each in (forecast.seconds, forecast.start_up))
        tokens = {"read": forecast.prompt_tokens, "written": forecast.completion_tokens}
        counted = ", ".join(f"{count:,} {kind}" for kind, count in tokens.items() if count is not None)
        lines.append(f"\nAt the short run's pace, inference takes {spent}, and starting takes {start_up}.")
        lines.append(f"Tokens: {counted or 'the short run did not count them'}.")
        lines += [
            f"For jobs of {minutes:g} minutes: medtasks launch --shards {forecast.shards}",
            *_notes(forecast.notes),
        ]
    return Output(lines, {"tasks": list(map(asdict, work.sizes)), "estimate": forecast and asdict(forecast)})


def judge_check(figures: "DataFrame") -> Output:
    rows, table = _rows(figures), [["MARKER", "METRIC", "VALUE", "95% INTERVAL", "REPLIES"]]
    for row in rows:
        metric = Metric(row["metric"], "", scale="correlation" if row["metric"] == "kappa" else "percent")
        value = "-" if row["value"] is None else metric.with_unit(row["value"])
        table.append([row["marker"], metric.name, value, _span(metric, _interval(row)), f"{row['items']:,}"])
    lines = aligned(table)
    if unjudged := rows[0]["unjudged"]:
        lines.append(f"{unjudged:,} replies got no verdict, and count against the judge.")
    return Output(lines, {"rows": rows})


def stress(effects: "DataFrame") -> Output:
    rows, notes = _rows(effects), effects.attrs["notes"]
    table = [["TASK", "METRIC", "CONTROL", "SCORE", "CHANGE", "95% INTERVAL", "TEST", "CHANGED"]]
    for row in rows:
        metric = _metric(row)
        change = "" if row["change"] is None else metric.signed(row["change"]) + _points(metric)
        changed = "" if row["changed"] is None else CHANGED.with_unit(row["changed"])
        figures = metric.with_unit(row["value"]), change, metric.span(_interval(row)), row["verdict"], changed
        table.append([row["task"], metric.label, row["control"], *figures])
    meanings = [f"{row['task']}: {row['meaning']}" for row in rows if row["meaning"]]
    return Output([*aligned(table), "", *meanings, *_notes(notes)], {"rows": rows, "notes": notes})


def _rows(table: "DataFrame") -> list[Row]:
    """Return a frame's rows, with None for NaN."""
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def _metric(row: Row) -> Metric:
    return Metric(row["metric"], row["label"], scale=row["scale"])


def _interval(row: Row) -> tuple[float, float] | None:
    return None if row["low"] is None else (row["low"], row["high"])


def _span(metric: Metric, interval: tuple[float, float] | None) -> str:
    return " to ".join(map(metric.with_unit, interval)) if interval else "-"


def _points(metric: Metric, difference: float | None = 0) -> str:
    """Return the unit of a difference. A % would read as a share of the score."""
    return " points" if metric.is_percentage and difference is not None else ""


def _notes(notes: Iterable[str]) -> list[str]:
    return [f"Note: {note}" for note in notes]
