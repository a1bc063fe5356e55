"""Fills the page's templates, and writes its opening: who leads, on what, and whether the lead is real."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from medtasks.core.errors import some
from medtasks.core.metric import Metric
from medtasks.core.notices import declared_kind
from medtasks.metrics.confusion import COLUMNS
from medtasks.report import glossary
from medtasks.report.browser import Browser
from medtasks.report.contents import Contents
from medtasks.report.entries import COLOURS, MARKERS
from medtasks.report.formats import cell_text, notes_apart, numeric_columns
from medtasks.report.glossary import ABOUT_THE_BASELINE, counted, listed
from medtasks.report.methods import Methods
from medtasks.report.overview import Column, Overview, Row
from medtasks.report.plots import Figure
from medtasks.report.scores import Reading, fidelity, main_metrics, patients
from medtasks.report.tasks import TaskView
from medtasks.runs.task_run import RELEASE
from medtasks.scoring.scored import COUNTS

_FILTERS = (
    *(cell_text, notes_apart, numeric_columns, fidelity, main_metrics, patients),
    *(glossary.words, glossary.counted, declared_kind),
)

_SURENESS = {  # the first standing that a rival has decides
    "not told apart": "may be chance",
    "not tested": "was not tested",
    "below the best": "holds in paired tests against every rival",
}


def as_html(
    contents: Contents,
    overview: Overview,
    tasks: Sequence[TaskView],
    studies: Sequence[Figure],
    drawings: Mapping[str, bytes],
    browser: Browser | None,
) -> str:
    """Return the page. `drawings` holds each chart's SVG, by its name."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {function.__name__: function for function in _FILTERS} | {"thousands": "{:,}".format}
    templates.globals |= {
        "drawings": {name: "data:image/svg+xml," + quote(svg, " /=:;,()'") for name, svg in drawings.items()},
        "metrics": _declared(contents),
        "COLUMNS": COLUMNS,
        "Reading": Reading,
        "glossary": glossary,
    }
    templates.globals |= {"contents": contents, "overview": overview, "tasks": tasks, "studies": studies}

    def filled(name: str, **values: object) -> Markup:
        return Markup(templates.get_template(name).render(values))

    sections = {name: filled(f"{name}.html") for name in ("tasks", "gains", "studies")}
    sections = {"overview": filled("overview.html", summary=list(summary(overview)))} | sections
    sections["methods"] = filled("methods.html", methods=Methods.of(contents, overview))
    sections["items"] = filled("items.html", browser=browser) if browser else Markup()
    style = filled("page.css", colours=COLOURS)
    script = Markup(files(__package__).joinpath("templates", "page.js").read_text("utf-8"))
    page = partial(filled, "page.html", version=RELEASE, markers=MARKERS.values(), style=style, script=script)
    policy = f"default-src 'none'; img-src data: 'self' file:; style-src {_hash(style)}; script-src {_hash(script)}"
    return str(page(sections=sections, browser=browser, policy=f"{policy}; base-uri 'none'; form-action 'none'"))


def _declared(contents: Contents) -> dict[str, Metric]:
    """Return the metrics of all the page's tasks, for the tables that span several."""
    return {each.name: each for each in COUNTS} | {n: m for each in contents.outcomes for n, m in each.declared.items()}


def _hash(asset: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"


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
