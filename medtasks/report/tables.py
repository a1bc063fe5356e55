"""A paper's table, and those beside the page. A released table keeps its columns and words, and may gain more."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from medtasks.analysis import tables
from medtasks.analysis.comparison import CHANGED
from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.tables import Table
from medtasks.core.errors import OptionError, some
from medtasks.core.metric import Metric
from medtasks.core.notices import KINDS, declared_kind
from medtasks.exchange.public import public_texts
from medtasks.report.contents import Contents
from medtasks.report.formats import Printed, Span, as_csv, as_latex, as_markdown, cell_text
from medtasks.report.glossary import UNSET, apart_from, fidelity, main_metrics, words
from medtasks.report.overview import Cell, Column, Overview, Row
from medtasks.report.tasks import TaskView
from medtasks.runs.run import Run

FORMATS = ("latex", "markdown", "csv")

_Row = Sequence[tables.Cell | Metric]
_Rows = Iterator[_Row]

_RELEASED_FLAGS = {
    "near_baseline": "near floor",
    "baseline_not_beaten": "floor not beaten",
    "unclosed_reasoning": "cut short",
}
_BY_FLAG = {_RELEASED_FLAGS.get(name, kind.title): kind for name, kind in KINDS.items()}
_HEADINGS = {"floor": "baseline", "stamps": "not ranked", "flags": "warnings", "p_holm": "corrected p"}
_HEADINGS |= {"low": "95% low", "high": "95% high"}
_ALWAYS_STATED = ("method", "regime", "shots", "judge_model")
_NO_INTERVAL = (None, None)
_SCORES = "run task metric value low high floor items patients fidelity stamps flags"


def paper_table(
    runs: Sequence[Run],
    format: str = "markdown",
    *,
    metrics: Sequence[str] = (),
    replicates: bool = False,
    published: bool = False,
) -> str:
    """Return a table with a row for each model and a column for each task, as "latex", "markdown" or "csv".

    A column holds the task's headline, unless `metrics` names others. `replicates` says that the runs repeat one
    experiment, whatever their models are called. `published` adds the papers' rows.
    """
    if format not in FORMATS:
        raise OptionError(f"There is no format {format!r}. Choose one of {some(FORMATS)}.")
    overview = Overview(Contents(runs, replicates), metrics, published)
    if format == "csv":
        return as_csv(_by_model(overview))
    return as_latex([models_by_tasks(overview)]) if format == "latex" else as_markdown(models_by_tasks(overview))


def models_by_tasks(overview: Overview) -> Printed:
    def score(row: Row, column: Column) -> list[Span]:
        if (cell := column.cells.get(row)) is None:
            return [Span("–")]
        spans = [Span(column.metric.text(cell.value), overview.cell_marks(row, column), cell.standing == "best")]
        if cell.interval:
            spans.append(Span(f"({', '.join(map(column.metric.text, cell.interval))})", width=24))
        return spans if cell.sd is None else [*spans, Span(f"± {column.metric.text(cell.sd)}")]

    columns, ranks = overview.columns, overview.mean_ranks
    head = [
        [Span("Model")],
        *([Span(f"{c.title}:"), Span(c.metric.heading, overview.marks(column=c))] for c in columns),
    ]
    body, foot = [], []
    for row in overview.rows:
        rank = [Span(f"{ranks[row]:.2f}")] if row in ranks else []
        body.append([[Span(row.label, overview.marks(row), width=24)], *(score(row, each) for each in columns), rank])
    for label, values in (overview.reported | {"Baseline": [each.baseline for each in columns]}).items():
        cells = [[] if v is None else [Span(c.metric.text(v))] for c, v in zip(columns, values, strict=True)]
        foot += [[[Span(label, width=24)], *cells, []]] if any(cells) else []
    if ranks:
        head.append([Span("Mean rank", width=4)])
    body, foot = ([row[: len(head)] for row in rows] for rows in (body, foot))
    said = " ".join([*overview.shared_cautions, *overview.key(), *overview.differences, *overview.sources])
    notes = [[Span(said)]] * bool(said) + [[Span("", letter), Span(each)] for each, letter in overview.letters.items()]
    return Printed("Scores by model and task", "l".ljust(len(head), "c"), head, body, foot, notes)


def _by_model(overview: Overview) -> Table:
    def fields(cells: Iterable[Cell | None]) -> Iterator[tables.Cell]:
        for cell in (each or Cell(None, (), None) for each in cells):
            yield from (cell.value, *(cell.interval or _NO_INTERVAL), cell.sd, cell.standing, " ".join(cell.cautions))

    columns, ends = overview.columns, ("", " low", " high", " sd", " standing", " notes")
    names = (c.task + f" ({', '.join(c.part)})" * bool(c.part) + f" {c.metric.name}" for c in columns)
    rows = [
        [row.label, *fields(each.cells.get(row) for each in columns), overview.mean_ranks.get(row)]
        for row in overview.rows
    ]
    for label, values in overview.reported.items():
        rows.append(
            [label, *fields(None if v is None else Cell(v, overview.sources, "reported") for v in values), None]
        )
    rows.append(["baseline", *fields(Cell(each.baseline, [each.strategy], None) for each in columns), None])
    return Table("models", "", ["model", *(name + end for name in names for end in ends), "mean_rank"], rows)


def in_plain_words(table: Table) -> Printed:
    """Return a table for print. Each warning gets its title, with its sentence in the notes, and empty columns go."""
    records, notes = table.records(), list[str]()
    for record, metric in zip(records, table.metrics, strict=True):
        record |= {"metric": metric.heading} if "metric" in record else {}
        notes += (record.pop("notes", None) or "").splitlines()
        for name in filter(record.get, ("stamps", "flags")):
            kinds = [_BY_FLAG.get(each) or declared_kind(each) for each in record[name].split(", ")]
            record[name] = ", ".join(kind.title for kind in kinds)
            notes += [f"{kind.title.capitalize()}: {kind.sentence}" for kind in kinds if kind in KINDS.values()]
    kept = [name for name in records[0] if any(each[name] not in (None, "") for each in records)]
    alignment = "".join("l" if any(isinstance(each[name], str) for each in records) else "r" for name in kept)
    head = [[Span(_HEADINGS.get(name, words(name)))] for name in kept]
    rows = zip(records, table.metrics, strict=True)
    body = [[[Span(_shown(name, each[name], metric))] for name in kept] for each, metric in rows]
    keys = min(4, f"{alignment}r".index("r"))
    return Printed(table.caption, alignment, head, body, notes=[[Span(n)] for n in dict.fromkeys(notes)], keys=keys)


def _shown(column: str, cell: tables.Cell, metric: Metric) -> str:
    if not isinstance(cell, float) or column == "fraction":
        return cell_text(cell)
    if column == "p_holm":
        return "< 0.001" if cell < 0.001 else cell_text(cell)
    return (CHANGED if column == CHANGED.name else metric).text(cell)


def for_people(contents: Contents) -> list[Table]:
    """Return the tables that are printed, as well as saved. Those that the runs do not call for have no rows."""
    controls = "run task metric control value control_value gain low high stamps p_holm changed notes"
    inputs = "run task metric better_input value better_value gain low high p_holm stamps"
    return [
        _table("scores", _SCORES, _scores(contents, main_metrics), "Scores, with 95% intervals"),
        _table("controls", controls, _control_gains(contents), "Gain over the control"),
        _table("inputs", inputs, _joint_gains(contents), "Gain of image and text together over the better one alone"),
        _table("seeds", "runs varying task metric mean sd stamps", _spreads(contents), "Means over replicates"),
        *contents.study_tables,
    ]


def for_programs(contents: Contents, tasks: Iterable[TaskView]) -> list[Table]:
    """Return the tables that are only saved. That of the scores has every metric, and replaces the printed one."""
    places = "task class rank run metric value low high tied_with seen_in_training unranked rank_best rank_worst tested"
    subgroups = "run task attribute subgroup metric value low high items patients gap p_holm"
    return [
        _table("leaderboard", places, _places(contents)),
        _table("scores", _SCORES, _scores(contents, lambda outcome: outcome.assessment.metrics)),
        _table("subgroups", subgroups, _subgroups(tasks)),
        _table("items", "run task id verdict scores withheld patient gold answer reply source_id", _items(contents)),
    ]


def _table(name: str, columns: str, rows: _Rows, caption: str = "") -> Table:
    """Return a table of rows in which a `Metric` stands for its name."""
    listed = list(rows)
    metrics = [cell for row in listed for cell in row if isinstance(cell, Metric)]
    cells = [[cell.name if isinstance(cell, Metric) else cell for cell in row] for row in listed]
    return Table(name, caption, columns.split(), cells, metrics)


def _scores(contents: Contents, metrics: Callable[[Outcome], Iterable[str]]) -> _Rows:
    for outcome in contents.outcomes:
        assessment, label = outcome.assessment, contents.entry(outcome.run).label
        about = assessment.items, assessment.patients, fidelity(outcome), ", ".join(outcome.stamps)
        others = (each for each in assessment.warnings if each.kind not in outcome.stamps)
        warned = ", ".join(_RELEASED_FLAGS.get(each.kind, each.title) for each in others)
        for metric in metrics(outcome):
            flags = warned if metric == assessment.headline else "outside" * (metric in assessment.outside)
            _, baseline = assessment.baseline(metric) or (None, None)
            yield label, outcome.name, *_figures(outcome, metric), baseline, *about, flags


def _places(contents: Contents) -> _Rows:
    def about(outcome: Outcome, ties: Sequence[Outcome] = ()) -> _Row:
        entry, tied = contents.entry(outcome.run), "; ".join(contents.entry(each.run).label for each in ties)
        seen = {source: entry.seen.get(source, "unknown") for source in entry.outcomes[outcome.name].sources}
        return entry.label, *_figures(outcome, outcome.assessment.headline), tied, _listed(seen)

    for board in contents.boards:
        chief = public_texts({name: value for name, value in board.settings.items() if name in _ALWAYS_STATED})
        apart = apart_from(board, [other for other in contents.boards if other.name == board.name])
        kind = _listed(chief | {name: value for name, value in apart.items() if value != UNSET})
        for place in board.places:
            tests = place.rank_best, place.rank_worst, str(place.tested).lower()
            yield board.name, kind, place.rank, *about(place.outcome, place.tied_with), "", *tests
    for each in contents.outcomes:
        if each.why_unranked and len(contents.entries) > 1:
            yield each.name, "", None, *about(each), ", ".join(each.why_unranked), None, None, "false"


def _control_gains(contents: Contents) -> _Rows:
    for each in contents.controls[0]:
        outcome, gain, label = each.run, each.gain, contents.entry(each.run.run).label
        scores = each.change.second, each.change.first, gain.difference, *(gain.interval or _NO_INTERVAL)
        found = ", ".join(outcome.stamps), gain.p_holm, each.changed, each.meaning
        yield label, outcome.name, outcome.metric(gain.metric), each.control, *scores, *found


def _joint_gains(contents: Contents) -> _Rows:
    for each in contents.comparisons.joint_gains():
        gain, label = each.gain, contents.entry(each.both.run).label
        scores = gain.first, gain.second, gain.difference, *(gain.interval or _NO_INTERVAL), gain.p_holm
        about = label, each.both.name, each.both.metric(gain.metric), each.better_input
        yield *about, *scores, ", ".join(each.both.stamps)


def _spreads(contents: Contents) -> _Rows:
    for replicates in contents.replicates:
        entries = list(map(contents.entry, replicates.runs))
        labels = "; ".join(entry.label for entry in entries)
        for name, spreads in replicates.spreads.items():
            outcome = entries[0].outcomes[name]
            for metric in main_metrics(outcome):
                figures = outcome.metric(metric), spreads[metric].mean, spreads[metric].sd
                yield labels, replicates.kind, name, *figures, ", ".join(outcome.stamps)


def _subgroups(tasks: Iterable[TaskView]) -> _Rows:
    for task, entry, own in ((t, *pair) for t in tasks for split in t.splits for pair in split.items()):
        for name, each in own.scores.items():
            about = entry.label, task.name, own.attribute, name, own.metric.name
            yield *about, each.value, *(each.interval or _NO_INTERVAL), each.items, each.patients, each.gap, each.p_holm


def _items(contents: Contents) -> _Rows:
    for entry, row in contents.rows:
        shown = row.disclosed
        texts = ("no", shown.patient, shown.gold, shown.answer, shown.reply) if shown else ("yes", "", "", "", "")
        scores = _listed({metric: f"{value:.4g}" for metric, value in row.scores.items()})
        yield entry.label, row.task, row.id, row.verdict, scores, *texts, shown.source_id if shown else None


def _figures(outcome: Outcome, metric: str) -> _Row:
    found = outcome.assessment
    return outcome.metric(metric), found.metrics.get(metric), *found.intervals.get(metric, _NO_INTERVAL)


def _listed(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
