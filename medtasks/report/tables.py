"""A report's contents as rows and columns. A released table keeps its columns and words, and may gain more."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from medtasks.analysis.outcomes import Outcome
from medtasks.analysis.tables import Cell, Table
from medtasks.core.notices import KINDS, declared_kind
from medtasks.metrics.intervals import Interval
from medtasks.report.contents import Contents
from medtasks.report.glossary import class_of, words
from medtasks.report.scores import Reading, fidelity, main_metrics
from medtasks.report.subgroups import Split

_Rows = Iterator[Sequence[Cell]]

_RELEASED_FLAGS = {
    "near_baseline": "near floor",
    "baseline_not_beaten": "floor not beaten",
    "unclosed_reasoning": "cut short",
}
_BY_FLAG = {_RELEASED_FLAGS.get(name, kind.title): kind for name, kind in KINDS.items()}
_HEADINGS = {"floor": "baseline", "stamps": "not ranked", "flags": "warnings", "p_holm": "corrected p"}


def summaries(contents: Contents) -> list[Table]:
    """Return the tables that are short enough to print. Those that the runs do not call for have no rows."""
    return [
        _table(
            "leaderboard",
            "Leaderboard: ranks hold within a task and class",
            "task class rank run metric value low high tied_with seen_in_training unranked rank_best rank_worst tested",
            _places(contents),
        ),
        _scores(contents, main_metrics),
        _table(
            "controls",
            "Gain over the control",
            "run task metric control value control_value gain low high stamps p_holm changed notes",
            _control_gains(contents),
        ),
        _table(
            "inputs",
            "Gain of image and text together over the better one alone",
            "run task metric better_input value better_value gain low high p_holm stamps",
            _joint_gains(contents),
        ),
        _table("seeds", "Means over replicates", "runs varying task metric mean sd stamps", _spreads(contents)),
        *contents.study_tables,
    ]


def in_plain_words(table: Table) -> Table:
    """Return a table for print. Each warning gets its title, with its sentence in the notes, and empty columns go."""
    rows = []
    for record in table.records():
        notes = [record.pop("notes", "")]
        for name in (each for each in ("stamps", "flags", "unranked") if record.get(each)):
            kinds = [_BY_FLAG.get(each) or declared_kind(each) for each in record[name].split(", ")]
            record[name] = ", ".join(kind.title for kind in kinds)
            notes += [f"{kind.title.capitalize()}: {kind.sentence}" for kind in kinds if kind in KINDS.values()]
        rows.append({**record, "notes": "\n".join(filter(None, notes))})
    kept = [name for name in rows[0] if name == "notes" or any(row[name] not in (None, "") for row in rows)]
    headings = [_HEADINGS.get(name, words(name)) for name in kept]
    return Table(table.name, table.caption, headings, [[row[name] for name in kept] for row in rows])


def every_score(contents: Contents) -> Table:
    return _scores(contents, lambda outcome: outcome.assessment.metrics)


def every_item(contents: Contents) -> Table:
    return _table(
        "items", "Items", "run task id verdict scores withheld patient gold answer reply source_id", _items(contents)
    )


def every_subgroup(splits: Iterable[Split]) -> Table:
    def rows() -> _Rows:
        for split in splits:
            for entry, scores in split.scores.items():
                for name, each in scores.items():
                    about = entry.label, split.task, split.attribute, name, split.metric.name
                    yield *about, each.value, *_ends(each.interval), each.items, each.patients, each.gap, each.p_holm

    columns = "run task attribute subgroup metric value low high items patients gap p_holm"
    return _table("subgroups", "Subgroups", columns, rows())


def _table(name: str, caption: str, columns: str, rows: _Rows) -> Table:
    return Table(name, caption, columns.split(), list(rows))


def _scores(contents: Contents, metrics: Callable[[Outcome], Iterable[str]]) -> Table:
    def rows() -> _Rows:
        for entry in contents.entries:
            for name, outcome in entry.outcomes.items():
                assessment = outcome.assessment
                about = assessment.items, assessment.patients, fidelity(outcome), ", ".join(outcome.stamps)
                others = (each for each in assessment.warnings if each.kind not in outcome.stamps)
                warned = ", ".join(_RELEASED_FLAGS.get(each.kind, each.title) for each in others)
                for metric in metrics(outcome):
                    flags = warned if metric == assessment.headline else "outside" * (metric in assessment.outside)
                    _, baseline = assessment.baseline(metric) or (None, None)
                    yield entry.label, name, *_cells(outcome, metric), baseline, *about, flags

    columns = "run task metric value low high floor items patients fidelity stamps flags"
    return _table("scores", "Scores, with 95% intervals", columns, rows())


def _places(contents: Contents) -> _Rows:
    def seen(outcome: Outcome) -> str:
        entry = contents.entry(outcome.run)
        return _listed({source: entry.seen.get(source, "unknown") for source in entry.outcomes[outcome.name].sources})

    boards, unranked = contents.ranking
    for board in boards:
        labels = [contents.entry(place.outcome.run).label for place in board.places]
        kind = _listed(class_of(board, boards))
        for label, place in zip(labels, board.places, strict=True):
            ties = "; ".join(labels[position] for position in place.tied_with)
            tests = place.rank_best, place.rank_worst, str(place.tested).lower()
            yield board.name, kind, place.rank, label, *_cells(place.outcome), ties, seen(place.outcome), "", *tests
    for each in unranked:
        outcome, label, reasons = each.outcome, contents.entry(each.outcome.run).label, ", ".join(each.reasons)
        yield outcome.name, "", None, label, *_cells(outcome), "", seen(outcome), reasons, None, None, "false"


def _control_gains(contents: Contents) -> _Rows:
    for each in contents.control_effects:
        outcome, gain, label = each.run, each.gain, contents.entry(each.run.run).label
        scores = each.change.second, each.change.first, gain.difference, *_ends(gain.interval)
        found = ", ".join(outcome.stamps), gain.p_holm, each.changed, each.meaning
        yield label, outcome.name, gain.metric, each.control, *scores, *found


def _joint_gains(contents: Contents) -> _Rows:
    for each in contents.joint_gains:
        gain, label = each.gain, contents.entry(each.both.run).label
        scores = gain.first, gain.second, gain.difference, *_ends(gain.interval), gain.p_holm
        yield label, each.both.name, gain.metric, each.better_input, *scores, ", ".join(each.both.stamps)


def _spreads(contents: Contents) -> _Rows:
    for replicates in contents.replicates:
        entries = list(map(contents.entry, replicates.runs))
        labels = "; ".join(entry.label for entry in entries)
        for name, spreads in replicates.spreads.items():
            outcome = entries[0].outcomes[name]
            for metric in main_metrics(outcome):
                spread = spreads[metric]
                yield labels, replicates.kind, name, metric, spread.mean, spread.sd, ", ".join(outcome.stamps)


def _items(contents: Contents) -> _Rows:
    for entry, row in contents.rows:
        shown = row.disclosed
        texts = ("no", shown.patient, shown.gold, shown.answer, shown.reply) if shown else ("yes", "", "", "", "")
        scores = _listed({metric: f"{value:.4g}" for metric, value in row.scores.items()})
        yield entry.label, row.task, row.id, row.verdict, scores, *texts, shown.source_id if shown else None


def _cells(outcome: Outcome, metric: str | None = None) -> tuple[Cell, ...]:
    reading = Reading.of(outcome, metric)
    return reading.metric.name, reading.value, *_ends(reading.interval)


def _ends(interval: Interval | None) -> tuple[Cell, Cell]:
    return interval or (None, None)


def _listed(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
