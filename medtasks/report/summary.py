"""The sentences that open the page: who leads, on what, and whether the lead is real."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from medtasks.core.errors import some
from medtasks.report.glossary import ABOUT_THE_BASELINE, counted, listed
from medtasks.report.overview import Column, Overview, Row

_SURENESS = {  # the first standing that a rival has decides
    "not told apart": "may be chance",
    "not tested": "was not tested",
    "below the best": "holds in paired tests against every rival",
}


def summary(overview: Overview) -> Iterator[str]:
    columns = [column for column in overview.columns if not column.is_group]
    ranks, leads = overview.mean_ranks, defaultdict(list)
    for column in columns:
        if len(column.ranks) > 1:
            leads[tuple(row for row in column.ranks if column.cells[row].standing == "best")].append(column)
    if ranks:
        first = [row.label for row in ranks if ranks[row] == min(ranks.values())]
        rank = f"a mean rank of {min(ranks.values()):.2f} over {len(overview.ranked_columns)} tasks"
        yield f"{listed(first)} {'leads' if len(first) == 1 else 'share the lead'}, with {rank}."
    for best, own in sorted(leads.items(), key=lambda each: -len(each[1])):
        if len(best) > 1:
            yield f"{listed(row.label for row in best)} tie for the best score on {_titles(own)}."
        else:
            yield f"{best[0].label} has the best score on {_titles(own)}. {_how_sure(own)}"
    if not leads and len(overview.rows) > 1:
        yield " ".join(["No model leads, since no two are ranked together.", *overview.shared_cautions])
    for row in overview.best_first[:1] if leads or len(overview.rows) == 1 else ():
        if own := [each for each in columns if each.baseline and row in each.cells]:
            yield _against_baselines(row, own)


def _how_sure(columns: Sequence[Column]) -> str:
    """Say on which of the tasks that a model leads the tests tell it from every other."""
    found = defaultdict(list)
    for column in columns:
        others = {column.cells[row].standing for row in column.ranks}
        found[next(said for standing, said in _SURENESS.items() if standing in others)].append(column)
    said = (each + f" on {_titles(found[each])}" * (len(found) > 1) for each in _SURENESS.values() if each in found)
    return f"The lead {'; it '.join(reversed(list(said)))}."


def _against_baselines(row: Row, columns: Sequence[Column]) -> str:
    doubtful = [
        column
        for column in columns
        for outcome in row.outcomes(column.task)[:1]
        if not column.cells[row].interval
        or any(each.kind in ABOUT_THE_BASELINE for each in outcome.assessment.warnings)
    ]
    if doubtful:
        return f"{row.label} is not shown to beat the baseline, which sees no image, on {_titles(doubtful)}."
    return f"{row.label} beats the baseline, which sees no image, on {_titles(columns)}."


def _titles(columns: Sequence[Column]) -> str:
    titles = list(dict.fromkeys(column.title for column in columns))
    return listed(titles) if len(titles) < 4 else f"{counted(len(titles), 'task')} ({some(titles, 3, '; ')})"
